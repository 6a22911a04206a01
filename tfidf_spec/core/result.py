"""The result of a request, normalized from any of the formats that a target may return."""

from array import array
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, pairwise
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tfidf_spec.core.errors import MalformedResult
from tfidf_spec.core.output import Output

FloatArray = NDArray[np.float64]
IntArray = NDArray[np.integer[Any]]


def index_terms(terms: Sequence[str]) -> dict[str, int]:
    """Return {term: its index in `terms`}."""
    return dict(zip(terms, range(len(terms)), strict=True))


class SparseRows(NamedTuple):
    """A matrix in CSR format: row i has the entries from starts[i] up to starts[i + 1]."""

    starts: IntArray
    columns: IntArray
    weights: FloatArray

    @staticmethod
    def from_mappings(
        rows: Iterable[Mapping[str, Any]], column_by_term: Mapping[str, int]
    ) -> "SparseRows":
        """Return a CSR matrix of the {term: weight} `rows`, with columns from `column_by_term`.

        Zero weights are stored too. Raise KeyError for a term that is not in `column_by_term`.
        """
        starts = [0]
        columns = array("i")
        weights = array("d")
        for row in rows:
            columns.fromlist(list(map(column_by_term.__getitem__, row)))
            weights.fromlist(list(row.values()))
            starts.append(len(columns))
        return SparseRows(np.array(starts), np.asarray(columns), np.asarray(weights))

    @staticmethod
    def from_matrix(matrix: Any) -> tuple["SparseRows", int | None]:
        """Return (a dense or sparse `matrix` copied to SparseRows, its column count).

        `[]` gives no rows and the count None. Raise MalformedResult if any other `matrix` is not
        two-dimensional, or has a column index out of range.
        """
        is_sparse = hasattr(matrix, "tocsr")
        matrix = matrix.tocsr() if is_sparse else np.asarray(matrix)
        if matrix.shape == (0,):
            return SparseRows.from_mappings([], {}), None
        if len(matrix.shape) != 2:
            raise MalformedResult(
                "transform.rows", f"output of shape {matrix.shape}; expected 2 dimensions"
            )
        row_count, column_count = matrix.shape
        if is_sparse:
            starts, columns, weights = matrix.indptr, matrix.indices, matrix.data
            if len(columns) and not 0 <= columns.min() <= columns.max() < column_count:
                raise MalformedResult("vocabulary.columns", "a column index outside the matrix")
        else:
            flat_indices = np.flatnonzero(matrix != 0)
            starts = np.searchsorted(flat_indices, np.arange(row_count + 1) * column_count)
            columns = flat_indices % max(column_count, 1)
            weights = matrix.ravel()[flat_indices]
        rows = SparseRows(starts.astype(np.int64), columns.astype(np.int32), weights.astype(float))
        return rows, column_count

    def extract_cells(
        self, start: int = 0, stop: int | None = None
    ) -> tuple[IntArray, IntArray, FloatArray]:
        """Return the row index, column index and weight of each stored cell, as parallel arrays.

        Only the rows from `start` up to `stop` (default: the end) are included.
        """
        offsets = self.starts[start : None if stop is None else stop + 1]
        rows = np.arange(start, start + len(offsets) - 1).repeat(offsets[1:] - offsets[:-1])
        entries = slice(offsets[0], offsets[-1])
        return rows, self.columns[entries], self.weights[entries]

    def select_rows(self, row_indices: Sequence[int] | IntArray) -> "SparseRows":
        """Return the rows at `row_indices`, in that order. An index may repeat."""
        row_lengths = np.diff(self.starts)[row_indices]
        starts = np.concatenate([[0], np.cumsum(row_lengths)])
        row_offsets = self.starts[row_indices] - starts[:-1]
        entry_indices = np.arange(starts[-1]) + np.repeat(row_offsets, row_lengths)
        return SparseRows(starts, self.columns[entry_indices], self.weights[entry_indices])


@dataclass(frozen=True, eq=False)
class TransformResult:
    """The vocabulary, idf, feature matrix and model outputs of one request."""

    terms: list[str]
    idf: FloatArray | None
    matrix: SparseRows
    # Terms that have a weight but are not in `terms`. Their columns follow those of `terms`.
    unmapped_terms: tuple[str, ...] = ()
    # The column count, if the rows were returned as a matrix and not as mappings.
    width: int | None = None
    # False if the target reported no vocabulary and `with_terms` has not supplied one.
    is_named: bool = True
    # True for an excerpt of a table, of which only the stored cells are compared.
    is_partial: bool = False
    # Labels, scores and other outputs of the steps after the vectorizer.
    outputs: tuple[Output, ...] = ()
    # False if the result has only `outputs`. Every row of `matrix` is then empty.
    has_features: bool = True
    # The name of the feature matrix for --output; None if it was captured at each vectorizer.
    rows_name: str | None = "rows"
    # The column count of features that were discarded because it differs from the model's.
    foreign_width: int | None = None
    # If this result has the features of one vectorizer, the result with those of all of them.
    combined: "TransformResult | None" = None

    @staticmethod
    def from_rows(terms: Iterable[str] | None, idf: Any, rows: Any) -> "TransformResult":
        """Build a result from `rows`: {term: weight} mappings, or a dense or sparse matrix.

        `idf` is None, a sequence in the order of `terms`, or a mapping by term. If `terms` is None,
        `idf` is ignored, and `with_terms` supplies the terms later. Keys of `rows` that are not in
        `terms` become `unmapped_terms`. Raise MalformedResult if a term repeats, or if the matrix
        is not two-dimensional with one column per term.
        """
        term_list = [] if terms is None else list(map(str, terms))
        if isinstance(idf, Mapping):
            idf = list(map(idf.get, term_list))
        idf = None if idf is None or terms is None else np.array(idf, np.float64).ravel()
        if len(set(term_list)) < len(term_list):
            duplicate = Counter(term_list).most_common(1)[0][0]
            raise MalformedResult("vocabulary.columns", f"the term {duplicate!r} names two columns")

        if isinstance(rows, list):
            rows = _normalize_empty_rows(rows)
        if isinstance(rows, list) and rows and isinstance(rows[0], Mapping):
            column_by_term = index_terms(term_list)
            weighted_terms = set(chain.from_iterable(rows))
            unmapped_terms = tuple(sorted(weighted_terms.difference(column_by_term)))
            for column, term in enumerate(unmapped_terms, len(term_list)):
                column_by_term[term] = column
            matrix = SparseRows.from_mappings(rows, column_by_term)
            return TransformResult(
                term_list, idf, matrix, unmapped_terms, is_named=terms is not None
            )

        matrix, width = SparseRows.from_matrix(rows)
        result = TransformResult(term_list, idf, matrix, width=width, is_named=False)
        return result if terms is None else result.with_terms(term_list)

    @staticmethod
    def from_outputs(
        outputs: tuple[Output, ...], row_count: int | None = None
    ) -> "TransformResult":
        """Return a result with `outputs`, no terms, has_features=False and `row_count` empty rows.

        `row_count` defaults to that of the first output.
        """
        if row_count is None:
            row_count = outputs[0].values.shape[0]
        matrix = SparseRows(np.zeros(row_count + 1, np.int64), np.zeros(0, np.int32), np.zeros(0))
        return TransformResult([], None, matrix, outputs=outputs, has_features=False)

    def to_sparse(self) -> Any:
        """Return a copy of the weights as a SciPy CSR matrix, with `unmapped_terms` last."""
        from scipy.sparse import csr_matrix

        starts, columns, weights = self.matrix
        shape = (len(self), self.width or len(self.terms) + len(self.unmapped_terms))
        return csr_matrix((weights, columns, starts), shape, copy=True)

    def select_rows(self, row_indices: Sequence[int]) -> "TransformResult":
        """Return a copy with only the features and outputs at `row_indices`, in that order."""
        index_array = np.array(row_indices, int)
        return replace(
            self,
            outputs=tuple(output.select_rows(index_array) for output in self.outputs),
            combined=self.combined.select_rows(row_indices) if self.combined else None,
            matrix=self.matrix.select_rows(index_array),
        )

    def with_terms(
        self, terms: list[str], column_by_term: Mapping[str, int] | None = None
    ) -> "TransformResult":
        """Return a copy of this unnamed result with the vocabulary `terms`.

        The weights of `unmapped_terms` that are in `terms` move to their columns.
        `column_by_term` is `index_terms(terms)`, if the caller has already computed it.
        Raise MalformedResult if `width` is known and differs from the number of terms.
        """
        if self.width not in (None, len(terms)):
            raise MalformedResult(
                "vocabulary.columns", f"{self.width:,} columns for {len(terms):,} terms"
            )
        if not self.unmapped_terms:
            return replace(self, terms=terms, is_named=True)

        column_by_term = column_by_term or index_terms(terms)
        unmapped_terms: list[str] = []
        new_columns = []
        for term in self.unmapped_terms:
            if term in column_by_term:
                new_columns.append(column_by_term[term])
            else:
                new_columns.append(len(terms) + len(unmapped_terms))
                unmapped_terms.append(term)
        matrix = self.matrix._replace(columns=np.array(new_columns)[self.matrix.columns])
        return replace(
            self, terms=terms, matrix=matrix, unmapped_terms=tuple(unmapped_terms), is_named=True
        )

    def __len__(self) -> int:
        """Return the number of rows."""
        return len(self.matrix.starts) - 1

    @cached_property
    def rows(self) -> list[dict[str, float]]:
        """{term: weight} for each row. Zero entries are omitted and duplicates are summed."""
        column_terms = [*self.terms, *self.unmapped_terms] if self.unmapped_terms else self.terms
        starts, columns, weights = (component.tolist() for component in self.matrix)
        rows: list[dict[str, float]] = []
        for start, end in pairwise(starts):
            row: dict[str, float] = {}
            for column, weight in zip(columns[start:end], weights[start:end], strict=True):
                if weight:
                    term = column_terms[column]
                    row[term] = row.get(term, 0) + weight
            rows.append(row)
        return rows


def _normalize_empty_rows(rows: list[Any]) -> list[Any]:
    """Return `rows` with each `[]` or `{}` as a zero row in the first non-empty row's format.

    If every row is empty, each becomes `{}`.
    """
    is_empty_by_row = [isinstance(row, list | Mapping) and not row for row in rows]
    if not any(is_empty_by_row):
        return rows
    template_row = {} if all(is_empty_by_row) else rows[is_empty_by_row.index(False)]
    zero_row = {} if isinstance(template_row, Mapping) else [0] * len(template_row)
    return [
        zero_row if is_empty else row for row, is_empty in zip(rows, is_empty_by_row, strict=True)
    ]


class ErrorResult(NamedTuple):
    """The outcome of a request that produced no valid result."""

    kind: Literal["rejected", "crash", "malformed", "unsupported"]
    message: str
    rule: str | None = None  # the id of the rule that a malformed result violates
