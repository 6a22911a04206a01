"""The cells of a table that has a row per cell (long), per document or per term."""

from array import array
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import Any, NamedTuple

import numpy as np

from tfidf_spec.core.result import SparseRows
from tfidf_spec.readers.document_index import ID_COLUMN_NAMES
from tfidf_spec.readers.numbers import BLANK_VALUES, is_number, normalize_column_name
from tfidf_spec.readers.sheets import Sheet

# Normalized column names, in order of priority.
TERM_COLUMN_NAMES = ("term", "token", "word", "feature", "terms", "words")
STATISTIC_NAMES = ("df", "idf")  # ignored in a table with a row per term
MAX_CELL_COUNT = 50_000_000
MAX_LONG_COLUMN_COUNT = 5  # a table with more columns and only numeric terms is not long
SAMPLE_ROW_COUNT = 200  # rows that the layout is detected from
ZERO_VALUES = frozenset(["0", "0.0", 0, *BLANK_VALUES])
Cell = tuple[int, Any, Any, Any]  # line number, document id, term, value


class TableLayout(NamedTuple):
    """The detected layout of a table, and an iterator over its cells."""

    description: str
    cells: Iterable[Cell]
    id_column: str | None  # the header of the document ids; None if the table has no ids
    lists_all_documents: bool = True  # False if a document with only zeros may be absent
    term_columns: list[str] | None = None  # the terms in order, if the table has a column for each


class SampledTable:
    """A sheet whose first rows are buffered in `sample`. One `read_*` method consumes it."""

    def __init__(self, sheet: Sheet, value_names: Sequence[str], strip_terms: bool) -> None:
        """Buffer SAMPLE_ROW_COUNT rows of `sheet`, or raise ValueError if it has none.

        `value_names` are the normalized names that the value column of a long table may have, in
        order of priority. Messages use the first. `strip_terms` strips the header's names.
        """
        self.sample = list(islice(sheet.records, SAMPLE_ROW_COUNT))
        if not self.sample:
            raise ValueError(f"the table contains no {value_names[0]}s")
        self.header = [name.strip() for name in sheet.header] if strip_terms else sheet.header
        self._records = chain(self.sample, sheet.records)
        self._value_names = value_names

    def get_sample_values(self, index: int) -> list[Any]:
        """Return field `index` of each row of `sample`."""
        return [record.fields[index] for record in self.sample]

    def is_numeric_column(self, index: int) -> bool:
        """Return whether field `index` of each row of `sample` is blank or looks like a number."""
        return all(map(is_number, self.get_sample_values(index)))

    def read_long(self) -> TableLayout | None:
        """Return the layout with a row per cell, or None, consuming nothing, if the table is wide.

        Raise ValueError if a column that either layout reads holds lists or structs.
        """
        indices = self._find_long_columns()
        self._check_scalar_columns(indices or range(len(self.header)))
        if indices is None:
            return None
        id_index, term_index, value_index = indices
        cells = (
            (line_number, fields[id_index], fields[term_index], fields[value_index])
            for line_number, fields in self._records
        )
        description = f"a row for each {self._value_names[0]}"
        return TableLayout(description, cells, self.header[id_index], lists_all_documents=False)

    def read_term_rows(self, term_index: int, skipped_indices: Collection[int]) -> TableLayout:
        """Return the layout with a row per term, whose name is in column `term_index`.

        Each other column, except `skipped_indices`, df and idf, is a document whose id is its
        header. Raise ValueError if two of them have the same header.
        """
        header = self.header
        value_indices = [
            index
            for index in range(len(header))
            if index != term_index
            and index not in skipped_indices
            and normalize_column_name(header[index]) not in STATISTIC_NAMES
        ]
        _check_unique_names([header[index] for index in value_indices], "document")
        cells = (
            (line_number, header[index], fields[term_index], fields[index])
            for line_number, fields in self._records
            for index in value_indices
        )
        return TableLayout("a row for each term", cells, id_column="")

    def read_document_rows(self, id_indices: list[int], *, keep_zeros: bool) -> TableLayout:
        """Return the layout with a row per document, and a term in each column but `id_indices`.

        The document id is in column `id_indices[0]`, or is the row index if `id_indices` is empty.
        Unless `keep_zeros`, zero and blank cells are omitted, except for one in a row that has no
        others. Raise ValueError for a repeated term or, during iteration, a repeated id.
        """
        header = self.header
        value_indices = [index for index in range(len(header)) if index not in id_indices]
        terms = [header[index] for index in value_indices]
        _check_unique_names(terms, "term")

        def generate_cells() -> Iterator[Cell]:
            """Yield the cells of each row. Raise ValueError for a repeated document id."""
            seen_ids = set()
            for row_index, (line_number, fields) in enumerate(self._records):
                document_id = fields[id_indices[0]] if id_indices else row_index
                if document_id in seen_ids:
                    raise ValueError(f"line {line_number} repeats the document {document_id}")
                seen_ids.add(document_id)
                indices = value_indices
                if not keep_zeros:
                    nonzero = [index for index in indices if fields[index] not in ZERO_VALUES]
                    indices = nonzero or value_indices[:1]
                for index in indices:
                    yield line_number, document_id, header[index], fields[index]

        id_column = header[id_indices[0]] if id_indices else None
        return TableLayout(
            "a row for each document", generate_cells(), id_column, term_columns=terms
        )

    def _find_long_columns(self) -> list[int] | None:
        """Return the indices of the document, term and value columns, found by their header names.

        Return None, for a wide table, if one is absent, or if there are over MAX_LONG_COLUMN_COUNT
        columns and the term column is numeric in `sample`.
        """
        names = list(map(normalize_column_name, self.header))
        indices = []
        for aliases in (ID_COLUMN_NAMES, TERM_COLUMN_NAMES, self._value_names):
            name = next((alias for alias in aliases if alias in names), None)
            if name is None:
                return None
            indices.append(names.index(name))
        # A wide table may have the terms "doc", "term" and "weight", but it has only numbers.
        _, term_index, _ = indices
        if len(names) > MAX_LONG_COLUMN_COUNT and self.is_numeric_column(term_index):
            return None
        return indices

    def _check_scalar_columns(self, indices: Iterable[int]) -> None:
        """Raise ValueError if a column in `indices` holds Parquet lists or structs."""
        noun = self._value_names[0]
        for index in indices:
            if any(isinstance(value, (list, dict)) for value in self.get_sample_values(index)):
                raise ValueError(
                    f"the column {self.header[index]!r} holds lists or structs; write one {noun}"
                    f" per row, in the columns doc, term and {noun}"
                )


class CellArrays:
    """The cells of a table in coordinate format, with ids and terms indexed in order of arrival."""

    def __init__(
        self, cells: Iterable[Cell], parse_cell: Callable[[Cell], float], strip_terms: bool
    ) -> None:
        """Store `cells` in the arrays `rows`, `columns` and `values`, indexing their ids and terms.

        A value in ZERO_VALUES is stored as 0, and any other as `parse_cell` returns it.
        `strip_terms` removes the whitespace around each term. Raise ValueError if there are over
        MAX_CELL_COUNT cells, or if `parse_cell` raises it.
        """
        self.id_indices: dict[Any, int] = {}
        self.term_indices: dict[str, int] = {}
        self.rows = array("i")
        self.columns = array("i")
        self.values = array("d")
        for cell in cells:
            _, document_id, term, value = cell
            if len(self.rows) == MAX_CELL_COUNT:
                raise ValueError(f"it is over the limit of {MAX_CELL_COUNT:,} cells; use a sample")
            term = str(term).strip() if strip_terms else str(term)
            self.rows.append(self.id_indices.setdefault(document_id, len(self.id_indices)))
            self.columns.append(self.term_indices.setdefault(term, len(self.term_indices)))
            self.values.append(0 if value in ZERO_VALUES else parse_cell(cell))

    def get_nonzero_terms(self, id_index: int) -> list[str]:
        """Return the terms with a non-zero value for the table's `id_index`-th document id."""
        terms = list(self.term_indices)
        cells = zip(self.rows, self.columns, self.values, strict=True)
        return [terms[column] for row, column, value in cells if row == id_index and value]

    def build_matrix(self, document_indices: Sequence[int], document_count: int) -> SparseRows:
        """Return a CSR matrix in which the cells of the i-th id are in row `document_indices[i]`.

        Raise ValueError if two cells have the same document and term.
        """
        term_count = len(self.term_indices)
        columns = np.asarray(self.columns)
        flat_indices = np.array(document_indices)[np.asarray(self.rows)] * term_count + columns
        order = flat_indices.argsort()
        flat_indices.sort()
        duplicates = order[1:][flat_indices[1:] == flat_indices[:-1]]
        if len(duplicates) > 0:
            document_id = list(self.id_indices)[self.rows[duplicates[0]]]
            term = list(self.term_indices)[self.columns[duplicates[0]]]
            raise ValueError(f"it repeats the term {term!r} of document {document_id}")
        row_starts = np.searchsorted(flat_indices, np.arange(document_count + 1) * term_count)
        return SparseRows(row_starts, columns[order], np.asarray(self.values)[order])


def _check_unique_names(names: list[str], noun: str) -> None:
    """Raise ValueError if the column `names` have a duplicate; `noun` is "term" or "document"."""
    for name, count in Counter(names).items():
        if count > 1:
            raise ValueError(f"the {noun} {name!r} names two columns")
