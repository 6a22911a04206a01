"""Split a case into parts that satisfy the size limits that a target declares."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from math import inf

from tfidf_spec.core.case import Case
from tfidf_spec.core.counting import get_term_counts
from tfidf_spec.core.options import TEXT_OPTIONS, build_reference
from tfidf_spec.core.protocol import Declaration
from tfidf_spec.reference import Formula
from tfidf_spec.reference.vocabulary import Counts

MAX_PARTS_PER_CASE = 12
MAX_UTF8_BYTES_PER_CHARACTER = 4


def split_case(case: Case, declaration: Declaration, formula: Formula) -> list[Case]:
    """Return [case] if it is within the declared limits, else smaller cases of its documents.

    Each part transforms one of at most MAX_PARTS_PER_CASE evenly spaced batches. It fits the last
    fit batch, or its own batch if `case.fit == case.transform`. Return [] if the `vocabulary`
    option exceeds max_terms, or if no fit or no transform document is within the limits.
    A case with invalid text options is not split.
    """
    text_options = {name: value for name, value in case.options.items() if name in TEXT_OPTIONS}
    try:
        counts_by_document = get_term_counts(build_reference(formula, text_options), case)
    except ValueError:  # the target must reject this case
        return [case]
    if len(case.options.get("vocabulary") or ()) > (declaration.max_terms or inf):
        return []

    fit_batches = list(_iter_batches(case.fit, counts_by_document, declaration))
    transform_batches = list(_iter_batches(case.transform, counts_by_document, declaration))
    first_fit_batch = fit_batches[0] if fit_batches else ()
    first_transform_batch = transform_batches[0] if transform_batches else ()
    if first_fit_batch == case.fit and first_transform_batch == case.transform:
        return [case]
    if case.fit and not fit_batches:
        return []

    sampled_batches = transform_batches[:: len(transform_batches) // MAX_PARTS_PER_CASE + 1]
    if case.fit == case.transform:
        return [case.with_documents(*batch) for batch in sampled_batches]
    last_fit_batch = fit_batches[-1] if fit_batches else ()
    return [replace(case, fit=last_fit_batch, transform=batch) for batch in sampled_batches]


def _iter_batches(
    documents: Sequence[str], counts_by_document: dict[str, Counts], declaration: Declaration
) -> Iterator[tuple[str, ...]]:
    """Yield consecutive batches of `documents`, each as large as the declared limits allow.

    A document that exceeds a limit by itself is skipped.
    """
    max_terms = declaration.max_terms or inf
    max_term_length = declaration.max_term_length or inf
    batch: list[str] = []
    batch_terms: set[str] = set()
    for document in documents:
        counts = counts_by_document[document]
        may_have_long_term = MAX_UTF8_BYTES_PER_CHARACTER * len(document) > max_term_length
        if may_have_long_term and any(_count_utf8_bytes(term) > max_term_length for term in counts):
            continue
        if len(counts) > max_terms:
            continue
        new_terms = counts.keys() - batch_terms if declaration.max_terms else set()
        if len(batch) == declaration.max_documents or len(batch_terms) + len(new_terms) > max_terms:
            yield tuple(batch)
            batch = []
            batch_terms = set()
            new_terms = set(counts)
        batch.append(document)
        batch_terms |= new_terms
    if batch:
        yield tuple(batch)


def _count_utf8_bytes(term: str) -> int:
    """Return the length of `term` in UTF-8, where a lone surrogate counts as one byte."""
    return len(term.encode(errors="replace"))
