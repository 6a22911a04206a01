"""Read a corpus from a table of counts, in any layout that a table of weights may have."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from decimal import Decimal, InvalidOperation
from itertools import pairwise
from pathlib import Path

from tfidf_spec.core.display import truncate_text
from tfidf_spec.readers.count_corpus import (
    MAX_COUNT,
    MAX_LABEL_WIDTH,
    CountCorpus,
    build_documents,
    convert_count_matrix,
    describe_invalid_count,
)
from tfidf_spec.readers.document_index import (
    ID_COLUMN_NAMES,
    KeyColumn,
    is_unnamed_index,
    parse_numbered_ids,
)
from tfidf_spec.readers.layouts import (
    TERM_COLUMN_NAMES,
    Cell,
    CellArrays,
    SampledTable,
    TableLayout,
)
from tfidf_spec.readers.limits import MAX_CORPUS_BYTES, check_limit
from tfidf_spec.readers.numbers import BLANK_VALUES, is_number, normalize_column_name
from tfidf_spec.readers.sheets import Sheet, read_sheet
from tfidf_spec.readers.tables import (
    convert_read_errors,
    is_matrix_file,
    load_sparse_matrix,
    measure_table_bytes,
    read_terms,
)

# Normalized column names, in order of priority.
COUNT_COLUMN_NAMES = ("count", "counts", "n", "c", "freq", "frequency", "tf", "value", "weight")
TOTAL_NAMES = ("total", "totals", "sum", "all", "grandtotal")
# Those of ID_COLUMN_NAMES that are also common terms.
AMBIGUOUS_ID_NAMES = ("book", "document", "file", "name")
MAX_PLAIN_DIGITS = 15  # an integer of this many digits is below MAX_COUNT
AMBIGUOUS_NUMBER = r"[1-9]\d{0,2}[.,]\d{3}"  # a thousands separator, or three decimals
GROUPED_DIGITS = (
    r"\d{1,3}(?:(?:[\s']\d{3})+|(?:,\d{3}){2,}|(?:\.\d{3}){2,})"  # as 1 000 or 1,000,000
)
LAYOUT_HINT = "write doc or term in the first header field to specify what the rows are"


def read_count_table(
    source: Path | bytes,
    terms_path: Path | None,
    delimiter: str | None,
    encoding: str,
    strip_terms: bool,
) -> CountCorpus:
    """Return the corpus in the table at a path, or in the bytes of standard input.

    `terms_path` names the columns of a .npz matrix, which are otherwise named by their numbers.
    A `delimiter` of None is detected. `strip_terms` removes the whitespace around each term. Raise
    SpecError if the table is unreadable, too large or ambiguous, or has a value that is no count.
    """
    name = "standard input" if isinstance(source, bytes) else str(source)
    with convert_read_errors(name, encoding):
        if isinstance(source, Path) and not (source.is_file() or source.is_dir()):
            # A pipe has no size and cannot be read twice, so it is buffered.
            with source.open("rb") as pipe:
                source = pipe.read(MAX_CORPUS_BYTES + 1)
        size = len(source) if isinstance(source, bytes) else measure_table_bytes(source)
        check_limit(size, MAX_CORPUS_BYTES, "bytes")
        if isinstance(source, Path) and is_matrix_file(source):
            terms = read_terms(terms_path) if terms_path else None
            corpus = convert_count_matrix(load_sparse_matrix(source), terms)
        else:
            corpus = _parse_sheet(read_sheet(source, delimiter, encoding), strip_terms)
        if not (corpus.documents and corpus.terms):
            raise ValueError("the table contains no counts")
        return corpus


def _parse_sheet(sheet: Sheet, strip_terms: bool) -> CountCorpus:
    """Return the corpus in `sheet`, with its document ids as the key column, or raise ValueError.

    The documents keep their order, except that numbered ones in a long table are sorted.
    """
    table = SampledTable(sheet, COUNT_COLUMN_NAMES, strip_terms)
    notes: list[str] = []
    layout = table.read_long() or _detect_wide_layout(table, notes)
    notes.insert(0, f"The table has {layout.description}.")
    cells = CellArrays(_check_labels(layout.cells), _parse_count, strip_terms)
    ids = list(map(str, cells.id_indices))
    if not ids:
        raise ValueError("the table contains no counts")
    order = range(len(ids)) if layout.lists_all_documents else _sort_numbered_ids(ids, notes)
    matrix = cells.build_matrix(range(len(ids)), len(ids)).select_rows(order)
    ids = [ids[index] for index in order]
    terms = list(cells.term_indices)
    corpus = CountCorpus(build_documents(matrix, terms), layout.term_columns or terms, notes=notes)
    _reject_totals(corpus, ids)
    if layout.id_column is None:
        return corpus
    return replace(corpus, key_columns=[KeyColumn(layout.id_column, ids)])


def _sort_numbered_ids(ids: list[str], notes: list[str]) -> Sequence[int]:
    """Return the indices of `ids`, sorted by the number in each id, as the 2 in "d2".

    Keep the original order unless all ids are one prefix and a number. Append to `notes` if the
    numbers have gaps. Raise ValueError if two ids have the same number.
    """
    _, numbers = parse_numbered_ids(ids)
    if not numbers:
        return range(len(ids))
    order = sorted(range(len(ids)), key=numbers.__getitem__)
    for first, second in pairwise(order):
        if numbers[first] == numbers[second]:
            raise ValueError(f"it has both {ids[first]!r} and {ids[second]!r} as document ids")
    if max(numbers) - min(numbers) >= len(numbers):
        notes.append(
            "Its document numbers have gaps; an empty document counts toward n only if it is listed"
            " with a count of 0."
        )
    return order


def _detect_wide_layout(table: SampledTable, notes: list[str]) -> TableLayout:
    """Return the layout of `table`: a row per term or per document.

    Without a label column, the rows are documents. Otherwise the name of that column decides, or
    else which labels are numbered as documents are. Raise ValueError if neither does, or if the
    header seems to be a row of counts. Other text columns are skipped and named in `notes`.
    """
    header = table.header
    text_indices = [
        index
        for index in range(len(header))
        if not any(map(is_number, table.get_sample_values(index)))
    ]
    unnamed_indices = [index for index, name in enumerate(header) if is_unnamed_index(name)]
    label_index = _find_label_column(table, text_indices, unnamed_indices)
    if label_index is None:
        if all(map(is_number, header)) and header != list(map(str, range(len(header)))):
            raise ValueError("its first row has only numbers; add a header that names the terms")
        return table.read_document_rows(unnamed_indices, keep_zeros=False)

    if names := [header[index] for index in text_indices if index != label_index]:
        notes.append(f"Skipped the text under {truncate_text(', '.join(map(repr, names)))}.")
    skipped_indices = list(dict.fromkeys([label_index, *text_indices, *unnamed_indices]))
    name = normalize_column_name(header[label_index])
    if name in ID_COLUMN_NAMES or (
        name not in TERM_COLUMN_NAMES and _are_numbered(table.get_sample_values(label_index))
    ):
        return table.read_document_rows(skipped_indices, keep_zeros=False)
    column_labels = [label for index, label in enumerate(header) if index not in skipped_indices]
    if name not in TERM_COLUMN_NAMES and not _are_numbered(column_labels):
        raise ValueError(f"either its rows or its columns may be the terms; {LAYOUT_HINT}")
    if label_index > 0 and normalize_column_name(header[0]) in ID_COLUMN_NAMES:
        skipped_indices.append(0)  # it numbers the terms
    return table.read_term_rows(label_index, skipped_indices)


def _find_label_column(
    table: SampledTable, text_indices: list[int], unnamed_indices: list[int]
) -> int | None:
    """Return the index of the column that labels the rows, or None if each named one has counts.

    `text_indices` are the columns with no number. Raise ValueError if the first named column has
    numbers, and may be either labels or the counts of a term such as "word" or "book".
    """
    header = table.header
    for index in text_indices:
        if normalize_column_name(header[index]) in (*TERM_COLUMN_NAMES, *ID_COLUMN_NAMES):
            return index
    first_named = next((index for index in range(len(header)) if index not in unnamed_indices), 0)
    if first_named > 0 and not table.is_numeric_column(0):
        return 0
    name = normalize_column_name(header[first_named])
    values = table.get_sample_values(first_named)
    if name in TERM_COLUMN_NAMES:
        is_label = _are_numbered(header[first_named + 1 :]) or not all(map(is_number, values))
    elif name in AMBIGUOUS_ID_NAMES:
        _, numbers = parse_numbered_ids(list(map(str, values)))
        is_label = not numbers or numbers == list(range(numbers[0], numbers[0] + len(numbers)))
    elif name in ID_COLUMN_NAMES or 2 * sum(map(is_number, values)) < len(values):
        is_label = True
    else:
        return None
    if not is_label:
        raise ValueError(
            f"the column {header[first_named]!r} may be labels or the counts of a term; put a"
            " column doc with the document ids first"
        )
    return first_named


def _are_numbered(labels: Sequence[object]) -> bool:
    """Return whether `labels` are distinct numbers after one optional prefix, as d1 and d2 are."""
    _, numbers = parse_numbered_ids(list(map(str, labels)))
    return bool(numbers) and len(set(numbers)) == len(numbers)


def _check_labels(cells: Iterable[Cell]) -> Iterator[Cell]:
    """Yield `cells` with each document id as a stripped string.

    Skip a cell that lacks an id or a term if its value is blank, and otherwise raise ValueError.
    """
    for line_number, document_id, term, value in cells:
        if term not in ("", None) and document_id not in ("", None):
            yield line_number, str(document_id).strip(), term, value
        elif value not in BLANK_VALUES:
            label = "term" if term in ("", None) else "document id"
            raise ValueError(f"line {line_number} has a count with no {label}")


def _parse_count(cell: Cell) -> float:
    """Return the count in `cell`, written as 3, 3.0, 3,0, 3e0, 3 000 or 3,000,000; 0 if blank.

    Raise ValueError, which names the cell, if it is not an integer from 0 to MAX_COUNT, or is
    ambiguous, as 1,000 and 1.000 are.
    """
    line_number, document_id, term, value = cell
    text = str(value).strip()
    if text.isdecimal() and len(text) <= MAX_PLAIN_DIGITS:
        return int(text)
    if text in BLANK_VALUES:
        return 0
    if re.fullmatch(GROUPED_DIGITS, text):
        text = re.sub(r"\D", "", text)
    hint = ""
    if isinstance(value, str) and re.fullmatch(AMBIGUOUS_NUMBER, text):
        hint = ", written without a thousands separator or decimals"
    else:
        try:
            number = Decimal(text.replace(",", "."))
            if 0 <= number <= MAX_COUNT and number == number.to_integral_value():
                return int(number)
        except InvalidOperation:
            pass
    raise ValueError(f"line {line_number}: {describe_invalid_count(text, document_id, term)}{hint}")


def _reject_totals(corpus: CountCorpus, ids: list[str]) -> None:
    """Raise ValueError if the last document or term is named like a total, and sums the others.

    `ids` are the document ids. With fewer than two others, equal counts are no evidence.
    """
    counts = [document.counts for document in corpus.documents]
    last_id, last_term = ids[-1], corpus.terms[-1]
    label = None
    if normalize_column_name(last_id) in TOTAL_NAMES and len(counts) > 2:
        if 2 * sum(counts[-1].values()) == sum(sum(row.values()) for row in counts):
            label = last_id
    if normalize_column_name(last_term) in TOTAL_NAMES and len(corpus.terms) > 2:
        if all(2 * row.get(last_term, 0) == sum(row.values()) for row in counts):
            label = last_term
    if label:
        label = truncate_text(label, MAX_LABEL_WIDTH)
        raise ValueError(f"{label!r} is the sum of the other counts; remove the totals")
