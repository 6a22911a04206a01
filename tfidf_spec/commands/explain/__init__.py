"""`tfidf-spec explain`: show each step of the calculation of a document's weights."""

import json
import os
import select
import stat
import sys
from argparse import Namespace
from collections.abc import Iterable
from contextlib import suppress

from tfidf_spec.commands.arguments import (
    build_formula_config,
    get_target_terms_file,
    open_corpus,
    reject_overwriting_inputs,
)
from tfidf_spec.commands.explain.blocks import build_blocks
from tfidf_spec.commands.explain.calculation import DocumentSelection, WeightCalculation
from tfidf_spec.commands.explain.render import print_blocks, render_markdown
from tfidf_spec.commands.progress import Progress
from tfidf_spec.core.config import Config
from tfidf_spec.core.errors import SpecError
from tfidf_spec.core.files import load_fixture
from tfidf_spec.readers.corpus import Corpus
from tfidf_spec.readers.count_corpus import CountCorpus

DEFAULT_TOP = 15
DEFAULT_TABLE_TOP = 40  # with --doc all
STDIN_TIMEOUT_SECONDS = 1


def run(arguments: Namespace) -> int:
    """Print the explanation in --format, write the --plot file if requested, and return 0.

    Raise SpecError for invalid arguments, or if the documents cannot be fitted.
    """
    reject_overwriting_inputs(arguments, arguments.plot)
    limit = _get_limit(arguments)
    config = build_formula_config(arguments)
    documents = _load_documents(arguments)
    try:
        with Progress().display_status("counting"):
            calculation = _create_calculation(documents, config, arguments.model)
            selection = _parse_document_selection(arguments.doc, len(calculation.documents))
            query = arguments.query
            if query is not None and isinstance(documents, CountCorpus):
                query = documents.count_query(query)
            explanation = calculation.build_explanation(selection, query, limit)
    except ValueError as error:
        raise SpecError(str(error)) from None
    if isinstance(documents, Corpus | CountCorpus):
        explanation["corpus"] = documents.get_counts() | {"summary": documents.format_summary()}
    if arguments.plot:
        from tfidf_spec.commands.explain.plot import save_heat_map

        save_heat_map(calculation, explanation, arguments.plot)
    if arguments.format == "json":
        print(json.dumps(explanation, indent=2))
    elif arguments.format == "markdown":
        print(render_markdown(build_blocks(explanation, limit)))
    else:
        print_blocks(build_blocks(explanation, limit))
    return 0


def _get_limit(arguments: Namespace) -> int:
    """Return --top, the maximum number of rows to show. Raise SpecError if it is less than 1.

    The default is DEFAULT_TABLE_TOP with --doc all, and otherwise DEFAULT_TOP.
    """
    if arguments.top is None:
        return DEFAULT_TABLE_TOP if str(arguments.doc).lower() == "all" else DEFAULT_TOP
    if arguments.top < 1:
        raise SpecError("--top must be at least 1")
    return int(arguments.top)


def _load_documents(arguments: Namespace) -> Iterable[str]:
    """Return the documents of --text, the corpus argument or stdin, or else the tutorial's.

    For piped stdin, set `arguments.corpus` to "-". Raise SpecError if both --text and a corpus are
    passed, if --counts or --terms has no table to apply to, or if the corpus is invalid.
    """
    if arguments.text and arguments.corpus:
        raise SpecError("pass the documents either with --text or as a corpus, not both")
    if not (arguments.text or arguments.corpus) and _has_piped_input():
        arguments.corpus = "-"
    if get_target_terms_file(arguments):
        raise SpecError("--terms is for counts in a .npz file")
    if arguments.corpus:
        return open_corpus(arguments)
    if arguments.counts:
        raise SpecError("--counts needs a table of counts as the corpus")
    return list(arguments.text or load_fixture("golden")[0]["fit"])


def _has_piped_input() -> bool:
    """Return whether stdin is a pipe or a regular file with data to read.

    A CI runner may leave a pipe open without writing to it, so after STDIN_TIMEOUT_SECONDS print
    a notice and return False.
    """
    with suppress(OSError, ValueError, AttributeError):
        mode = os.fstat(sys.stdin.fileno()).st_mode
        if stat.S_ISFIFO(mode):
            readable, _, _ = select.select([sys.stdin], [], [], STDIN_TIMEOUT_SECONDS)
            if not readable:
                print(
                    "No data arrived on standard input. To wait for it, pass - as the corpus.",
                    file=sys.stderr,
                )
                return False
        if stat.S_ISFIFO(mode) or stat.S_ISREG(mode):
            return bool(sys.stdin.buffer.peek(1))  # type: ignore[union-attr]
    return False


def _create_calculation(
    documents: Iterable[str], config: Config, model_source: str | None
) -> WeightCalculation:
    """Return the WeightCalculation for `documents`, with the formula and options of `config`.

    It is fitted on `documents`, unless the --model `model_source` supplies the settings, vocabulary
    and idf. That model is first verified against the reference, which may raise SpecError.
    """
    if not model_source:
        return WeightCalculation(documents, config)
    from tfidf_spec.commands.model_check import QUICK_GROUP_IDS, get_verified_vectorizer
    from tfidf_spec.models.loading import apply_model_settings, load_model

    model = load_model(model_source, config)
    spec = get_verified_vectorizer(model, "explained", QUICK_GROUP_IDS)
    return WeightCalculation(
        documents, apply_model_settings(config, spec, model.name), spec.reference_model, model.notes
    )


def _parse_document_selection(value: str | None, document_count: int) -> DocumentSelection:
    """Parse the `value` of --doc as an index or "all"; None if the option is absent.

    Raise SpecError if it is neither "all" nor an index below `document_count`.
    """
    if value is None:
        return None
    if value.lower() == "all":
        return "all"
    if not (value.isdecimal() and int(value) < document_count):
        raise SpecError(f"--doc must be from 0 to {document_count - 1} or all, not {value}")
    return int(value)
