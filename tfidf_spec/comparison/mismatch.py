"""Compares an actual result with the expected one, matching columns by term."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple

import numpy as np

from tfidf_spec.comparison.oracle import ExpectedResult
from tfidf_spec.comparison.tolerance import Precision
from tfidf_spec.core.result import FloatArray, IntArray, TransformResult, index_terms

CELLS_PER_BLOCK = 1 << 18  # compared at a time, which bounds the working memory

# These values are stored data. They are hashed into the digests in users' lists of known
# deviations, and they are the "kind" of the JSON report. Never change their spelling.
type MismatchKind = Literal[
    "terms",  # a term has no column, or has an unexpected one
    "order",  # the columns are not in the required order
    "idf",  # an idf value differs
    "weight",  # a cell of the matrix differs
    "label",  # a predicted label differs
    "score",  # a predicted score differs
    "rows",  # the number of rows differs
    "accepted",  # invalid input was not rejected
    "rejected",  # valid input was rejected
    "crash",  # the implementation raised an exception or reported an error
    "malformed",  # the result has an invalid structure
    "declined",  # a required case was reported as unsupported
    "property",  # a relation between several results does not hold
]


@dataclass(frozen=True)
class Mismatch:
    """The first mismatch between two results, with a summary of all their mismatches."""

    kind: MismatchKind
    expected: Any
    actual: Any
    term: str | None = None
    row: int | None = None
    rule: str | None = None
    rows: tuple[int, ...] = ()  # the indices of all mismatching rows
    terms: tuple[str, ...] = ()  # all mismatching terms
    max_error: float = 0.0
    max_relative_error: float = 0.0
    total_error: float = 0.0  # a signed, position-weighted sum of errors, stored in digests

    @property
    def is_feature_mismatch(self) -> bool:
        """Whether two feature matrices were compared, and differ in terms, idf or weights."""
        return self.kind in ("terms", "order", "idf", "weight")

    @property
    def is_prediction_mismatch(self) -> bool:
        """Whether a predicted label or score differs."""
        return self.kind in ("label", "score")

    @property
    def is_value_mismatch(self) -> bool:
        """Whether features or predictions were compared, as opposed to an error or a bad shape."""
        return self.is_feature_mismatch or self.is_prediction_mismatch

    @property
    def is_invalid(self) -> bool:
        """Whether the result has NaN, infinity, no score for a class, or a label of no class."""
        return self.max_error == np.inf

    @property
    def is_tolerable(self) -> bool:
        """Whether a prediction bound may permit it: a value mismatch with valid output."""
        return self.is_value_mismatch and not self.is_invalid

    @property
    def is_row_level(self) -> bool:
        """Whether only individual rows differ, and not the vocabulary or the idf."""
        return self.kind == "weight" or self.is_prediction_mismatch

    @property
    def is_term_presence_mismatch(self) -> bool:
        """Whether terms are missing, extra or reordered, as opposed to having another weight.

        A weight mismatch counts if either weight is 0. So does a rejection, since missing terms
        can leave the vocabulary empty.
        """
        has_zero_weight = self.kind == "weight" and 0 in (self.expected, self.actual)
        return has_zero_weight or self.kind in ("terms", "order", "rejected")


class _MismatchingCells(NamedTuple):
    """Parallel arrays with one element per cell, ordered by row and then by column."""

    rows: IntArray
    columns: IntArray
    expected: FloatArray
    actual: FloatArray


class _MismatchingValues(NamedTuple):
    """Parallel arrays of the idf values or weights that are outside the tolerance."""

    expected: FloatArray
    actual: FloatArray


@np.errstate(all="ignore")  # NaN and infinity are reported as mismatches, not as warnings
def compare_results(
    expected: ExpectedResult, actual: TransformResult, precision: Precision
) -> Mismatch | None:
    """Return the first mismatch of `actual` with `expected`, or None if within `precision`.

    A wrong row count is returned at once. Otherwise the terms come first, then the idf and the
    weights, and the mismatch also has all mismatching rows and terms and their error statistics.
    Columns are matched by term, so their order matters only if `expected.is_ordered`.
    """
    if len(actual) != len(expected):
        return Mismatch("rows", f"{len(expected)} rows", f"{len(actual)} rows")
    all_terms, column_map = _align_columns(expected, actual)
    first_mismatch, mismatching_terms = _compare_terms(expected, actual, column_map)
    mismatching_values: list[_MismatchingValues] = []

    if idf_mismatches := _compare_idf(expected, actual, column_map, precision):
        terms, values = idf_mismatches
        if first_mismatch is None:
            first_mismatch = Mismatch(
                "idf", values.expected[0].item(), values.actual[0].item(), terms[0]
            )
        mismatching_terms.update(terms)
        mismatching_values.append(values)

    mismatching_rows: list[int] = []
    for cells in _iter_mismatching_cells(expected, actual, column_map, len(all_terms), precision):
        if first_mismatch is None:
            first_mismatch = _build_weight_mismatch(cells, all_terms)
        is_first_in_row = np.diff(cells.rows, prepend=-1) > 0
        mismatching_rows += cells.rows[is_first_in_row].tolist()
        distinct_columns = np.flatnonzero(np.bincount(cells.columns)).tolist()
        mismatching_terms.update(map(all_terms.__getitem__, distinct_columns))
        mismatching_values.append(_MismatchingValues(cells.expected, cells.actual))

    if first_mismatch is None:
        return None
    mismatch = replace(
        first_mismatch, rows=tuple(mismatching_rows), terms=tuple(sorted(mismatching_terms))
    )
    return _add_error_statistics(mismatch, mismatching_values) if mismatching_values else mismatch


def _align_columns(
    expected: TransformResult, actual: TransformResult
) -> tuple[list[str], IntArray | None]:
    """Return the terms of both results, the expected ones first, and a column map.

    The map gives the index in that list of each column of `actual`, followed by those of its
    unmapped terms. It is None if both results have the same columns in the same order.
    """
    if actual.terms is expected.terms or actual.terms == expected.terms:
        all_terms = (
            [*expected.terms, *actual.unmapped_terms] if actual.unmapped_terms else expected.terms
        )
        return all_terms, None
    index_by_term = index_terms(expected.terms)
    column_map = [
        index_by_term.setdefault(term, len(index_by_term))
        for term in (*actual.terms, *actual.unmapped_terms)
    ]
    return list(index_by_term), np.array(column_map, np.int64)


def _compare_terms(
    expected: ExpectedResult, actual: TransformResult, column_map: IntArray | None
) -> tuple[Mismatch | None, set[str]]:
    """Return (the first vocabulary mismatch, the terms involved), or (None, set()).

    Missing terms take precedence over extra ones, then column order if `expected.is_ordered`.
    Unless it is ordered, a term whose idf is 0 may be missing. `column_map` comes from
    `_align_columns`, and is None if the vocabularies are equal.
    """
    if column_map is None:
        return None, set()
    columns = column_map[: len(actual.terms)]
    is_expected = columns < len(expected.terms)
    is_missing = np.ones(len(expected.terms), bool)
    is_missing[columns[is_expected]] = False
    if expected.idf is not None and not expected.is_ordered:
        is_missing &= expected.idf != 0  # a term whose weight is always 0 may be omitted
    missing_terms = [expected.terms[index] for index in np.flatnonzero(is_missing).tolist()]
    extra_terms = sorted(actual.terms[index] for index in np.flatnonzero(~is_expected).tolist())
    if missing_terms:
        description = f"no column, but one for {extra_terms[0]!r}" if extra_terms else "no column"
        mismatch = Mismatch("terms", "a column", description, missing_terms[0])
        return mismatch, {*missing_terms, *extra_terms}
    if extra_terms:
        return Mismatch("terms", "no column", "a column", extra_terms[0]), set(extra_terms)
    if expected.is_ordered:
        index = int(np.argmax(columns != np.arange(len(columns))))
        term = actual.terms[index]
        return Mismatch("order", f"column {columns[index]}", f"column {index}", term), {term}
    return None, set()


def _compare_idf(
    expected: ExpectedResult,
    actual: TransformResult,
    column_map: IntArray | None,
    precision: Precision,
) -> tuple[list[str], _MismatchingValues] | None:
    """Return the common terms whose idf differs, in expected column order, with their values.

    Return None if there are none, or if either result has no idf.
    """
    if expected.idf is None or actual.idf is None:
        return None
    term_count = len(actual.terms)
    columns = np.arange(term_count) if column_map is None else column_map[:term_count]
    actual_columns = np.flatnonzero(columns < len(expected.terms))
    actual_columns = actual_columns[columns[actual_columns].argsort()]
    expected_columns = columns[actual_columns]
    expected_idf = expected.idf[expected_columns]
    actual_idf = actual.idf[actual_columns]
    is_mismatch = precision.find_idf_mismatches(expected_idf, actual_idf)
    if not is_mismatch.any():
        return None
    terms = [expected.terms[column] for column in expected_columns[is_mismatch].tolist()]
    return terms, _MismatchingValues(expected_idf[is_mismatch], actual_idf[is_mismatch])


def _iter_mismatching_cells(
    expected: ExpectedResult,
    actual: TransformResult,
    column_map: IntArray | None,
    column_count: int,
    precision: Precision,
) -> Iterator[_MismatchingCells]:
    """Yield the cells that are outside the tolerance, for each block of rows that has any.

    An absent cell has the weight 0. If `actual.is_partial`, only its stored cells are compared.
    """
    condition_numbers = None
    if expected.condition_numbers is not None:
        condition_numbers = np.pad(expected.condition_numbers, (0, column_count))
    cell_count = max(len(actual.matrix.columns), 1)
    rows_per_block = max(1, CELLS_PER_BLOCK * len(expected) // cell_count)
    for start in range(0, len(expected), rows_per_block):
        stop = start + rows_per_block
        # The key of a cell is its index in the flattened matrix.
        rows, columns, expected_weights = expected.matrix.extract_cells(start, stop)
        expected_keys = rows * column_count + columns
        rows, columns, actual_weights = actual.matrix.extract_cells(start, stop)
        if column_map is not None:
            columns = column_map[columns]
        actual_keys = rows * column_count + columns

        keys, expected_weights, actual_weights = _join_on_keys(
            expected_keys, expected_weights, actual_keys, actual_weights
        )
        if actual.is_partial:
            is_stored = np.isin(keys, actual_keys)
            keys = keys[is_stored]
            expected_weights = expected_weights[is_stored]
            actual_weights = actual_weights[is_stored]

        rows, columns = np.divmod(keys, max(column_count, 1))
        amplification = 0 if condition_numbers is None else condition_numbers[columns]
        is_mismatch = precision.find_weight_mismatches(
            expected_weights, actual_weights, expected.rounding_counts[rows], amplification
        )
        if is_mismatch.any():
            yield _MismatchingCells(
                rows[is_mismatch],
                columns[is_mismatch],
                expected_weights[is_mismatch],
                actual_weights[is_mismatch],
            )


def _join_on_keys(
    expected_keys: IntArray,
    expected_weights: FloatArray,
    actual_keys: IntArray,
    actual_weights: FloatArray,
) -> tuple[IntArray, FloatArray, FloatArray]:
    """Return the sorted union of the keys, with the expected and the actual weight of each.

    A key that one side lacks has the weight 0 there. The weights of a repeated key are summed.
    """
    if len(expected_keys) == len(actual_keys):  # fast path for the usual case of equal keys
        expected_order = expected_keys.argsort()
        actual_order = actual_keys.argsort()
        sorted_keys = expected_keys[expected_order]
        if np.array_equal(sorted_keys, actual_keys[actual_order]):
            return sorted_keys, expected_weights[expected_order], actual_weights[actual_order]
    all_keys = np.concatenate([expected_keys, actual_keys])
    order = all_keys.argsort(kind="stable")  # the stable sort merges sorted runs quickly
    group_starts = np.flatnonzero(np.diff(all_keys[order], prepend=-1))
    padded_expected = np.concatenate([expected_weights, np.zeros(len(actual_keys))])
    padded_actual = np.concatenate([np.zeros(len(expected_keys)), actual_weights])
    return (
        all_keys[order[group_starts]],
        np.add.reduceat(padded_expected[order], group_starts),
        np.add.reduceat(padded_actual[order], group_starts),
    )


def _build_weight_mismatch(cells: _MismatchingCells, terms: list[str]) -> Mismatch:
    """Return a "weight" mismatch for one cell in the first row of `cells`.

    It is that row's first cell whose expected or actual weight is 0, or else its first cell. Such a
    missing or extra term changes the norm, and so the rest of the row. `terms` names the columns.
    """
    is_missing_or_extra = (cells.expected == 0) | (cells.actual == 0)
    index = (is_missing_or_extra & (cells.rows == cells.rows[0])).argmax()
    row, column, expected, actual = (array[index].item() for array in cells)
    return Mismatch("weight", expected, actual, terms[column], row)


def _add_error_statistics(mismatch: Mismatch, blocks: list[_MismatchingValues]) -> Mismatch:
    """Return a copy of `mismatch` with the error statistics of the values in `blocks`.

    `max_error` and `max_relative_error` are infinite if an actual value is NaN. `total_error` is a
    fingerprint for digests: a signed, position-weighted sum of arcsinh of the relative errors.
    """
    expected = np.concatenate([block.expected for block in blocks])
    actual = np.concatenate([block.actual for block in blocks])
    is_nan = np.isnan(actual)
    relative_errors = (actual - expected) / np.where(expected == 0, 1, abs(expected))
    # Stored digests depend on the exact form of total_error.
    finite_errors = np.where(np.isfinite(relative_errors), relative_errors, 1)
    position_weights = 2 + np.sin(np.arange(len(expected)))
    return replace(
        mismatch,
        max_error=np.where(is_nan, np.inf, abs(actual - expected)).max().item(),
        max_relative_error=np.where(is_nan, np.inf, abs(relative_errors)).max().item(),
        total_error=(np.arcsinh(finite_errors) * position_weights).sum().item(),
    )
