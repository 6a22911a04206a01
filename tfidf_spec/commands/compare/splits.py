"""The cases that a corpus is turned into, each with the name of its split."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

from tfidf_spec.cases.constraints import CaseConstraints
from tfidf_spec.core.case import Case
from tfidf_spec.core.options import OptionValues, build_reference, get_stage_options, is_non_default
from tfidf_spec.readers.count_corpus import CountCorpus
from tfidf_spec.readers.limits import load_documents
from tfidf_spec.reference import Tfidf, Undefined
from tfidf_spec.runner.executor import CaseExecutor

MIN_SAMPLE_SIZE = 5000  # documents in the held-out and fit_transform splits; under twice as many
HELD_OUT_STEP = 5  # every fifth document of the sample is held out
MAX_BATCH_DOCUMENTS = 2000
MAX_BATCH_CHARACTERS = 1_000_000
CorpusSplits = Iterator[tuple[str, Case]]


def split_corpus(executor: CaseExecutor, corpus: Iterable[Any]) -> CorpusSplits:
    """Yield (split name, case) pairs for `corpus`.

    A stored table gives one "stored" case, and a live target against a model one "transformed"
    case per batch. Any other gives "fitted", then "held out" and "fit_transform" if supported; it
    raises SpecError past the corpus size limits, and Unsupported past the target's constraints.
    """
    constraints = executor.constraints
    if not executor.target_info.is_live:
        yield "stored", executor.build_case(tuple(corpus))
    elif constraints.is_for_model:
        max_documents = constraints.declaration.max_documents or MAX_BATCH_DOCUMENTS
        batches = _iter_batches(corpus, min(max_documents, MAX_BATCH_DOCUMENTS))
        for index, batch in enumerate(batches):
            # Equal batches are distinct cases, so that each is sent.
            yield "transformed", replace(executor.build_case(batch), repetition=-1 - index)
    else:
        config = executor.baseline.config
        reference = build_reference(config.formula, config.get_single_values())
        options = _keep_zero_columns(corpus, reference) if isinstance(corpus, CountCorpus) else {}
        yield from _iter_fits(constraints, load_documents(corpus, reference.options), options)


def _keep_zero_columns(corpus: CountCorpus, reference: Tfidf) -> OptionValues:
    """Return {"vocabulary": corpus.terms}, under which a target receives even all-zero columns.

    Return {} if the options of `reference` select the columns, or it has no idf for df = 0.
    """
    options = reference.options._asdict()
    if any(is_non_default(name, options[name]) for name in get_stage_options("vocabulary")):
        return {}
    try:
        reference.compute_idf(len(corpus.documents), 0)
    except Undefined:
        return {}
    return {"vocabulary": corpus.terms}


def _iter_fits(
    constraints: CaseConstraints, documents: tuple[str, ...], options: OptionValues
) -> CorpusSplits:
    """Yield ("fitted", case) for all `documents`, then the other splits that the target supports.

    "held out" and "fit_transform" use an evenly spaced sample of under 2 * MIN_SAMPLE_SIZE; the
    first transforms every HELD_OUT_STEP-th document and fits on the rest. Each case has `options`.
    Raise Unsupported if a case violates `constraints`.
    """
    yield "fitted", constraints.validate_case(Case(documents, documents, options))
    sample = documents[:: len(documents) // MIN_SAMPLE_SIZE or 1]
    if constraints.declaration.new_documents:
        step = min(HELD_OUT_STEP, len(sample) or 1)
        held_out = sample[step - 1 :: step]
        fit = tuple(document for index, document in enumerate(sample, 1) if index % step)
        yield "held out", constraints.validate_case(Case(fit, held_out, options))
    if "fit_transform" in constraints.supported_calls:
        case = Case(sample, sample, options, call="fit_transform")
        yield "fit_transform", constraints.validate_case(case)


def _iter_batches(inputs: Iterable[Any], max_documents: int) -> Iterator[list[Any]]:
    """Yield consecutive lists that end at `max_documents` or past MAX_BATCH_CHARACTERS."""
    batch: list[Any] = []
    character_count = 0
    for item in inputs:
        batch.append(item)
        character_count += len(str(item))
        if len(batch) == max_documents or character_count > MAX_BATCH_CHARACTERS:
            yield batch
            batch, character_count = [], 0
    if batch:
        yield batch
