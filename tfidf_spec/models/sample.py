"""What the adapter of an artefact knows of the model. It is pickled to the artefact's process."""

from typing import Any, NamedTuple

from tfidf_spec.core.columns import Columns

SAMPLE_SIZE = 24
TERMS_PER_DOCUMENT = 4


class VectorizerSample(NamedTuple):
    features: Any  # a sparse matrix with a row for each sample input
    has_norm: bool
    column: str | None


class ModelSample(NamedTuple):
    inputs: list[Any]
    columns: Columns
    vectorizers: list[VectorizerSample]  # empty if none can be reached
    predicts: bool
    has_later_steps: bool  # whether anything comes after the vectorizers


def build_sample_documents(terms: list[str]) -> list[str]:
    """Return SAMPLE_SIZE documents, each with evenly spaced `terms` repeated 1 to 3 times.

    Only terms of ASCII letters are used, if there are any. `terms` must not be empty.
    """
    plain_terms = [term for term in terms if term.isascii() and term.isalpha()] or terms
    count = TERMS_PER_DOCUMENT * SAMPLE_SIZE
    selected = [plain_terms[index * len(plain_terms) // count] for index in range(count)]
    rows = [selected[index::SAMPLE_SIZE] for index in range(SAMPLE_SIZE)]
    return [" ".join(row + row[:2] + row[:1]) for row in rows]
