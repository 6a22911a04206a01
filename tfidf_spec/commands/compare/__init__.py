"""`tfidf-spec compare`: an implementation, an artefact or a table, on the user's own documents."""

from argparse import Namespace
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from tfidf_spec.commands.arguments import build_config, get_target_terms_file, open_corpus
from tfidf_spec.commands.compare.loop import Comparison
from tfidf_spec.commands.progress import Progress
from tfidf_spec.commands.report_files import open_report_files
from tfidf_spec.commands.session import Session
from tfidf_spec.core.columns import Columns
from tfidf_spec.core.config import Config
from tfidf_spec.core.errors import SpecError
from tfidf_spec.core.options import build_reference
from tfidf_spec.models.loading import load_model
from tfidf_spec.models.tables import open_model_table
from tfidf_spec.readers.corpus import Corpus
from tfidf_spec.readers.count_corpus import CountCorpus
from tfidf_spec.readers.document_index import DocumentIndex
from tfidf_spec.readers.limits import load_documents
from tfidf_spec.readers.tables import TableSource, open_weight_table
from tfidf_spec.reference import Tfidf
from tfidf_spec.reporting.verdict import Verdict
from tfidf_spec.targets.resolution import TABLE_SUFFIXES, has_suffix, parse_target

# Returns the documents, or one record per row if the model has input columns.
CorpusReader = Callable[[Columns], Iterable[Any]]


def run(arguments: Namespace) -> int:
    """Run `compare`, print the verdict, and return its exit status.

    Write the report files and known deviations that `arguments` request. Raise SpecError for
    invalid arguments or a corpus that cannot be compared.
    """
    if arguments.cmd and not arguments.corpus:
        arguments.target, arguments.corpus = None, arguments.target
    with open_report_files(arguments) as (report_file, junit_file):
        if not arguments.corpus:
            raise SpecError("name an implementation and a corpus")
        source = parse_target(arguments.target, arguments.cmd)
        config = build_config(arguments, arguments.write_deviations)
        read_corpus = partial(open_corpus, arguments)
        terms_file = get_target_terms_file(arguments)
        progress = Progress()
        with (
            progress.display_status("loading"),
            open_comparison(
                source, read_corpus, config, arguments.model, terms_file, arguments.partial
            ) as (session, corpus),
        ):
            comparison = Comparison(session, progress)
            verdict = comparison.compare_corpus(corpus)
        verdict.summary.details["corpus"] = corpus.get_counts()
        report_file.write_report(verdict.to_json())
        junit_file.write_verdict(verdict)
        print(corpus.format_summary(), verdict, sep="\n")
        if arguments.write_deviations:
            from tfidf_spec.commands.write_deviations import write_deviations

            new_entries = comparison.deviations.list_new_entries()
            write_deviations(arguments.config, session, verdict, new_entries, superseded_entries=[])
        return verdict.exit_code


def compare(
    source: Any, documents: Iterable[Any] | CorpusReader, config: Config, model: Any = None
) -> Verdict:
    """Return the verdict of the target `source` on `documents`, and print nothing.

    `documents` may be a function that returns them, given the model's input columns. The baseline
    is `model` if it is given, and otherwise the formula of `config`. Raise SpecError if the target
    cannot be loaded, or the documents cannot be compared.
    """
    read_corpus = documents if callable(documents) else lambda columns: documents
    with open_comparison(source, read_corpus, config, model) as (session, corpus):
        return Comparison(session, Progress(quiet=True)).compare_corpus(corpus)


@contextmanager
def open_comparison(
    source: Any,
    read_corpus: CorpusReader,
    config: Config,
    model_source: Any,
    terms_file: str | None = None,
    is_partial: bool = False,
) -> Iterator[tuple[Session, Any]]:
    """Yield (session, corpus) for the target `source`. Close a live target afterwards.

    The corpus is from `read_corpus`, which takes the input columns of the model `model_source`.
    If `source` is a stored table, both are read in full now and its rows are matched to the
    documents. `terms_file` and `is_partial` are its --terms and --partial. Raise SpecError if
    either is given for any other target, or if the target, model or corpus is invalid.
    """
    options = config.get_single_values()
    if not has_suffix(source, *TABLE_SUFFIXES):
        if terms_file or is_partial:
            raise SpecError("--terms and --partial are for a table")
        with Session(source, config, model_source) as session:
            yield session, read_corpus(session.get_input_columns())
        return

    # The rows of a table are matched with the documents, so the corpus is read first.
    model = None if model_source is None else load_model(model_source, config)
    corpus = read_corpus(model.columns if model else {})
    if model:
        spec = model.vectorizers[0]
        reference = build_reference(
            spec.formula_config.build_formula(), {**options, **spec.options}
        )
    else:
        reference = build_reference(config.formula, options)
    inputs = load_documents(corpus, reference.options)
    is_rereadable = isinstance(corpus, Corpus | CountCorpus)
    key_columns = corpus.key_columns if isinstance(corpus, Corpus | CountCorpus) else ()
    terms = corpus.terms if isinstance(corpus, CountCorpus) else None
    table_source = TableSource(
        Path(source),
        DocumentIndex(inputs, key_columns, is_partial, terms),
        Path(terms_file) if terms_file else None,
        strips_terms=_has_unpadded_terms(reference, terms),
    )
    table = (
        open_model_table(table_source, model, config.outputs)
        if model
        else open_weight_table(table_source)
    )
    yield Session(table, config, model), corpus if is_rereadable else inputs


def _has_unpadded_terms(reference: Tfidf, count_terms: list[str] | None) -> bool:
    """Return whether no term can have outer whitespace, so that a table's terms can be stripped.

    `count_terms` are those of a corpus of counts. If it is None, the analyzer must be "word" and
    the tokens of a sample text decide.
    """
    if count_terms is not None:
        return all(term == term.strip() for term in count_terms)
    tokens = reference.tokenize(" aa  bb, 11 ")
    return reference.options.analyzer == "word" and all(token == token.strip() for token in tokens)
