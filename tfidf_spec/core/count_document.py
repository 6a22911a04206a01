"""A document that is given as term counts, and has no text to analyze."""

import json
from collections.abc import Iterable, Sequence
from typing import Self

from tfidf_spec.core.options import TEXT_OPTIONS, get_stage_options
from tfidf_spec.core.result import index_terms
from tfidf_spec.reference.vocabulary import Counts

# The options that determine the count matrix of a text, and so mean nothing to a transformer.
COUNTING_OPTIONS = (*TEXT_OPTIONS, *get_stage_options("vocabulary"))
# The values of `Case.call` that pass a count matrix to a class in one format: int64 or float64.
MATRIX_FORMAT_CALLS = ("sparse_float", "dense", "dense_float")


class CountDocument(str):
    """One row of a count matrix. Its string value is `counts` as a JSON object.

    A case can therefore hash, measure and print it like any other document. Its terms come from
    `get_term_counts`, never from tokenizing that string.
    """

    counts: Counts  # only the positive ones

    @classmethod
    def from_counts(cls, counts: Counts) -> Self:
        """Return a document whose string value is the JSON of `counts`, and that stores `counts`.

        The counts must be positive. They are neither validated nor copied.
        """
        document = cls(json.dumps(counts, ensure_ascii=False))
        document.counts = counts
        return document


def build_dense_rows(documents: Iterable[CountDocument], terms: Sequence[str]) -> list[list[int]]:
    """Return a count matrix with one row per document and one column per item of `terms`.

    An absent term has the count 0. Raise KeyError if a document has a term not in `terms`.
    """
    column_by_term = index_terms(terms)
    rows = []
    for document in documents:
        row = [0] * len(terms)
        for term, count in document.counts.items():
            row[column_by_term[term]] = count
        rows.append(row)
    return rows
