"""Read a table of weights that has a row per weight (long), per document or per term."""

from tfidf_spec.core.display import truncate_text
from tfidf_spec.core.result import TransformResult
from tfidf_spec.readers.document_index import ID_COLUMN_NAMES, DocumentIndex
from tfidf_spec.readers.layouts import (
    TERM_COLUMN_NAMES,
    Cell,
    CellArrays,
    SampledTable,
    TableLayout,
)
from tfidf_spec.readers.numbers import (
    BLANK_VALUES,
    NumberParser,
    ParsedTable,
    normalize_column_name,
)
from tfidf_spec.readers.sheets import Sheet

# Normalized column names, in order of priority.
WEIGHT_COLUMN_NAMES = ("weight", "tfidf", "score", "value")


def read_weights(sheet: Sheet, documents: DocumentIndex, strip_terms: bool) -> ParsedTable:
    """Detect the layout of `sheet`, and return its weights with a row for each of `documents`.

    The result has the inferred precision and a note on the layout. If `documents.is_partial`, it
    has only the non-blank cells. `strip_terms` removes the whitespace around each term. Raise
    ValueError if the table is empty, malformed or ambiguous, or does not match `documents`.
    """
    layout = _detect_layout(SampledTable(sheet, WEIGHT_COLUMN_NAMES, strip_terms), documents)
    parser = NumberParser()

    def parse_weight(cell: Cell) -> float:
        """Return the weight in `cell`. Raise ValueError, naming the layout, if it is no number."""
        line_number, _, term, weight = cell
        try:
            return parser.parse_number(weight, line_number)
        except ValueError as error:
            raise ValueError(
                f"{error} for the term {truncate_text(str(term), 40)!r}; the table was read with"
                f" {layout.description}, and a long table must name its columns doc, term and"
                " weight"
            ) from None

    listed_cells = layout.cells
    if documents.is_partial:
        listed_cells = (cell for cell in listed_cells if cell[-1] not in BLANK_VALUES)
    cells = CellArrays(listed_cells, parse_weight, strip_terms)
    ids = list(map(str, cells.id_indices))
    if not ids:
        raise ValueError("the table contains no weights")
    if layout.lists_all_documents and not documents.is_partial and len(ids) != len(documents):
        raise ValueError(
            f"it has {len(ids):,} documents, and the corpus has {len(documents):,}; for an excerpt,"
            " add --partial"
        )
    if layout.id_column is None:  # the ids are generated row numbers, which no corpus key matches
        documents = DocumentIndex(documents.inputs, is_partial=documents.is_partial)
    indices, method = documents.match_ids(ids, cells.get_nonzero_terms, layout.id_column)
    matrix = cells.build_matrix(indices, len(documents))
    terms = tuple(cells.term_indices)
    result = TransformResult(
        [], None, matrix, terms, is_named=False, is_partial=documents.is_partial
    )
    note = f"The table was read with {layout.description}, and its documents were {method}."
    if documents.is_partial:
        note += f" Only its {len(cells.values):,} cells were compared."
    is_float32, digits = parser.infer_precision(matrix.weights)
    term_columns = None if documents.is_partial else layout.term_columns
    return ParsedTable(result, is_float32, digits, [note], term_columns)


def _detect_layout(table: SampledTable, documents: DocumentIndex) -> TableLayout:
    """Return the layout of `table`: a row per weight (long), per term or per document.

    Raise ValueError if it is ambiguous, or a column that is read has lists or structs.
    """
    if long_layout := table.read_long():
        return long_layout
    term_index = _find_term_column(table, documents)
    if term_index is not None:
        return table.read_term_rows(term_index, skipped_indices=range(term_index))
    id_indices = documents.find_id_columns(table.header, table.sample)
    return table.read_document_rows(id_indices, keep_zeros=documents.is_partial)


def _find_term_column(table: SampledTable, documents: DocumentIndex) -> int | None:
    """Return the index, 0 or 1, of the term column of a wide table; None if its rows are documents.

    The column's header decides, or else whether the row or the column labels occur in the corpus.
    Raise ValueError if both do, and there is both a row and a column per document.
    """
    header = table.header
    leading_indices = range(min(len(header), 2))
    text_indices = [index for index in leading_indices if not table.is_numeric_column(index)]
    if not text_indices:
        # The terms themselves may be numbers, such as the column numbers of a count matrix.
        is_term_label = normalize_column_name(header[0]) in TERM_COLUMN_NAMES
        return 0 if is_term_label and not documents.has_term(header[0]) else None
    label_index = text_indices[0]
    name = normalize_column_name(header[label_index])
    if name in ID_COLUMN_NAMES:
        return None
    if name in TERM_COLUMN_NAMES:
        return label_index
    row_labels = table.get_sample_values(label_index)
    column_labels = header[label_index + 1 :]
    rows_are_terms = _are_mostly_terms(row_labels, documents)
    columns_are_terms = _are_mostly_terms(column_labels, documents)
    has_column_per_document = len(column_labels) == len(documents)
    has_row_per_document = len(row_labels) == len(documents)
    if rows_are_terms and columns_are_terms and has_column_per_document and has_row_per_document:
        raise ValueError(
            "both the row labels and the column labels are words of the corpus; write doc or term"
            " in the first header field to specify what the rows are"
        )
    if rows_are_terms and (has_column_per_document or not columns_are_terms):
        return label_index
    return None


def _are_mostly_terms(labels: list[str], documents: DocumentIndex) -> bool:
    """Return whether over half of `labels` occur in the corpus."""
    return sum(map(documents.has_term, labels)) > len(labels) / 2
