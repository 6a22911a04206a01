"""Parse CSV and TSV files, detecting the delimiter and the header line.

A file that has more than one valid interpretation raises ValueError.
"""

import csv
import re
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice
from typing import NamedTuple

from tfidf_spec.core.display import format_count, truncate_text

# In order of priority. The comma is last because a decimal comma also splits a line into fields.
DELIMITERS = ("\t", ";", "|", ",")
SINGLE_COLUMN_DELIMITER = "\ufdd0"  # a Unicode noncharacter, so no line is split
HEADER_SEARCH_LINE_COUNT = 30
MAX_TITLE_DISTANCE = 3  # lines between the header and a title that equals a column name
SAMPLE_LINE_COUNT = 1000  # lines that are buffered to detect the dialect
SAMPLE_RECORD_COUNT = 500  # records that must have equal field counts in a file with no header
HEADER_SUGGESTION_COUNT = 12  # header candidates that an error message chooses from
MAX_FIELD_LENGTH = 256_000_000
LINE_BREAK = re.compile(r"\r\n|\r|\n")
SEPARATOR_DIRECTIVE = re.compile(r'"?sep=(.)"?(?:\r\n|\r|\n)', re.IGNORECASE)  # written by Excel


class Dialect(NamedTuple):
    """The format of a delimited file."""

    delimiter: str
    start_index: int = 0  # zero-based index of the first line to parse
    has_header: bool = True
    is_quoted: bool = True  # False if a double quote is an ordinary character
    is_padded: bool = False  # True if a space follows every delimiter


class Record(NamedTuple):
    """One row of a file, with the one-based number of its first line."""

    line_number: int
    fields: list[str]


class HeaderCandidate(NamedTuple):
    """A line that may be the header, split at one delimiter."""

    line_index: int
    delimiter: str
    names: list[str]


def find_column_index(names: list[str], column_name: str) -> int | None:
    """Return the index of `column_name` in the header `names`, or None if it is absent.

    An exact match takes priority. Otherwise letter case and surrounding whitespace are ignored.
    Raise ValueError if several columns match equally well.
    """
    normalized_name = column_name.strip().lower()
    matches = [index for index, name in enumerate(names) if name.strip().lower() == normalized_name]
    exact_matches = [index for index in matches if names[index] == column_name]
    best_matches = exact_matches or matches
    if len(best_matches) > 1:
        raise ValueError(f"two columns are named {column_name!r}")
    return best_matches[0] if best_matches else None


def format_missing_column_message(names: list[str], column_name: str | None) -> str:
    """Return the error message for a `column_name` that is unset or not in the header `names`."""
    if column_name:
        problem = f"there is no column {column_name!r}"
    else:
        problem = "specify the text column with --column"
    return f"{problem}; found {truncate_text(', '.join(map(repr, names)))}"


class DelimitedReader:
    """A single-pass reader of the data rows of a CSV or TSV file.

    `header` is the list of column names, and is empty if the file has no header. `notes` lists
    the parsing decisions to report to the user, and is complete after iteration.
    """

    def __init__(
        self,
        open_lines: Callable[[], Iterator[str]],
        column: str | None,
        delimiter: str | None,
        default_delimiter: str,
    ) -> None:
        """Detect the dialect and read the header. Raise ValueError if either is ambiguous.

        `open_lines` returns a new iterator over the lines, with untranslated line terminators.
        `column` is a name that the header contains, or a one-based column number if there is no
        header; if None, the header is the first line with as many fields as the data rows.
        If `delimiter` is None it is detected, and `default_delimiter` is tried first.
        """
        csv.field_size_limit(MAX_FIELD_LENGTH)
        self.notes: list[str] = []
        self._open_lines = open_lines
        lines = open_lines()
        sample = list(islice(lines, SAMPLE_LINE_COUNT))
        self._dialect = self._detect_dialect(sample, column, delimiter, default_delimiter)
        table_lines = islice(chain(sample, lines), self._dialect.start_index, None)
        self._records = self._parse_lines(table_lines)
        self.header = next(self._records).fields if self._dialect.has_header else []

    def __iter__(self) -> Iterator[Record | None]:
        """Yield each data row, or None for a row whose fields are all blank.

        In a single-column table, a quoted empty field is a data row. At the end, add a note if any
        field spans lines. Raise ValueError for malformed quoting, a wrong number of fields, or a
        row that repeats a header of several columns.
        """
        column_count = len(self.header)
        multiline_count = 0
        first_multiline_number = 0
        for record in self._records:
            line_number, fields = record
            # In a single-column table, the row "" is an empty document and not a blank line.
            is_empty_document = fields == [""] and column_count <= 1
            if not any(map(str.strip, fields)) and not is_empty_document:
                yield None
                continue
            column_count = column_count or len(fields)
            if len(fields) != column_count:
                raise ValueError(
                    f"line {line_number} has {format_count(len(fields), 'field')}, expected"
                    f" {column_count}; a field that contains {self._dialect.delimiter!r} must be"
                    " quoted"
                )
            if fields == self.header and column_count > 1:
                raise ValueError(f"line {line_number} repeats the header")
            text = "".join(fields)
            if "\n" in text or "\r" in text:
                multiline_count += 1
                first_multiline_number = first_multiline_number or line_number
            yield record
        if multiline_count:
            self.notes.append(
                f"A quoted field spans lines in {format_count(multiline_count, 'row')},"
                " first at line"
                f" {first_multiline_number}."
            )

    def _detect_dialect(
        self, sample: list[str], column: str | None, delimiter: str | None, default_delimiter: str
    ) -> Dialect:
        """Return the dialect of the file whose first lines are `sample`, and append to `notes`.

        The other parameters are those of `__init__`. Quoting is not detected here. Raise ValueError
        if `sample` is blank, or if the header or the delimiter cannot be determined.
        """
        directive = SEPARATOR_DIRECTIVE.fullmatch(sample[0]) if sample else None
        start_index = 0
        if directive:
            start_index = 1
            delimiter = delimiter or directive[1]
        if not any(map(str.strip, sample[start_index:])):
            raise ValueError("the file contains no documents")

        if column and column.isdecimal():
            if int(column) < 1:
                raise ValueError("column numbers start at 1")
            self.notes.append("The column is given by number, so no line was taken as a header.")
            delimiter = delimiter or _detect_delimiter(sample, int(column), default_delimiter)
            return Dialect(delimiter, start_index, has_header=False)

        if column:
            delimiters = [delimiter] if delimiter else [default_delimiter, *DELIMITERS]
            dialect = _find_header_by_name(sample, start_index, column, delimiters)
        else:
            delimiters = [delimiter] if delimiter else list(DELIMITERS)
            dialect = _find_header_by_field_count(sample, start_index, delimiters)
        skipped_lines = sample[start_index : dialect.start_index]
        title_count = sum(bool(line.strip(' \t\r\n,;|"')) for line in skipped_lines)
        if title_count:
            self.notes.append(f"Skipped {format_count(title_count, 'line')} above the header.")
        header_line = sample[dialect.start_index]
        delimiter_count = header_line.count(dialect.delimiter)
        padded_count = header_line.count(f"{dialect.delimiter} ")
        return dialect._replace(is_padded=delimiter_count > 0 and padded_count == delimiter_count)

    def _parse_lines(self, lines: Iterator[str]) -> Iterator[Record]:
        """Yield the records of `lines`, which begin at the dialect's `start_index`.

        TSV is often written without quoting, so its quoting is detected at the first double quote.
        """
        dialect = self._dialect
        if dialect.delimiter == "\t":
            for line in lines:
                if '"' in line:
                    dialect = dialect._replace(is_quoted=self._detect_quoting())
                    lines = chain([line], lines)
                    break
                yield from _parse_records([line], dialect)
                dialect = dialect._replace(start_index=dialect.start_index + 1)
        yield from _parse_records(lines, dialect)

    def _detect_quoting(self) -> bool:
        """Scan the whole file, and return whether its double quotes delimit fields.

        Return False, and add a note, only if it parses with quotes as text and not with quoting.
        Raise ValueError if it is valid both ways, and a quoted record would span 3 or more lines.
        """
        try:
            multiline_numbers = [
                record.line_number
                for record in self._reparse_file(is_quoted=True)
                if len(LINE_BREAK.findall("\t".join(record.fields))) > 1
            ]
            if not multiline_numbers:
                return True
        except ValueError:
            multiline_numbers = []
        unquoted_records = self._reparse_file(is_quoted=False)
        field_counts = {len(record.fields) for record in unquoted_records if any(record.fields)}
        if len(field_counts) > 1:
            return True
        if multiline_numbers:
            raise ValueError(
                f"the quote on line {multiline_numbers[0]} may join several lines that are each a"
                " valid row; save the file as .csv or .jsonl"
            )
        self.notes.append("Each line is one row, so quotes were read as text.")
        return False

    def _reparse_file(self, *, is_quoted: bool) -> Iterator[Record]:
        """Open the file again and return its records, including the header."""
        lines = islice(self._open_lines(), self._dialect.start_index, None)
        return _parse_records(lines, self._dialect._replace(is_quoted=is_quoted))


def _split_line(line: str, delimiter: str) -> list[str]:
    """Return the CSV fields of one `line`, unquoted and without leading spaces; [] if empty."""
    return next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])


def _list_header_lines(sample: list[str], start_index: int) -> list[tuple[int, str]]:
    """Return (index, text) of each non-blank line in `sample` that may be the header.

    The indices range from `start_index` to below HEADER_SEARCH_LINE_COUNT.
    """
    lines = enumerate(sample[start_index:HEADER_SEARCH_LINE_COUNT], start_index)
    return [(line_index, line) for line_index, line in lines if line.strip()]


def _find_header_by_name(
    sample: list[str], start_index: int, column: str, delimiters: list[str]
) -> Dialect:
    """Return a dialect that starts at the first line of `sample` with a field named `column`.

    A match with several fields up to MAX_TITLE_DISTANCE lines later takes priority; without one,
    the file has a single column. Raise ValueError if none of the first HEADER_SEARCH_LINE_COUNT
    lines matches for any of `delimiters`.
    """
    candidates = [
        HeaderCandidate(line_index, delimiter, _split_line(line, delimiter))
        for line_index, line in _list_header_lines(sample, start_index)
        for delimiter in dict.fromkeys(delimiters)
    ]
    matches = [
        candidate
        for candidate in candidates
        if find_column_index(candidate.names, column) is not None
    ]
    if not matches:
        suggestions = [candidate.names for candidate in candidates[:HEADER_SUGGESTION_COUNT]]
        raise ValueError(
            format_missing_column_message(max(suggestions, key=len, default=[]), column)
        )
    # A title may equal the column name, so a nearby match with several fields takes priority.
    first_index = matches[0].line_index
    for match in matches:
        if len(match.names) > 1 and match.line_index <= first_index + MAX_TITLE_DISTANCE:
            return Dialect(match.delimiter, match.line_index)
    return Dialect(SINGLE_COLUMN_DELIMITER, first_index)


def _find_header_by_field_count(
    sample: list[str], start_index: int, delimiters: list[str]
) -> Dialect:
    """Return a dialect that starts at the first line with as many fields as the data rows.

    Use the first of `delimiters` that splits the data rows, or the last one if none does. Only the
    first HEADER_SEARCH_LINE_COUNT lines are examined; raise ValueError if they are all blank.
    """
    lines = _list_header_lines(sample, start_index)
    if not lines:
        raise ValueError(f"there is no header in the first {HEADER_SEARCH_LINE_COUNT} lines")
    first_index = lines[0][0]
    for delimiter in delimiters:
        rows = _split_leading_rows(sample, start_index, delimiter)
        column_count = min(len(fields) for _, fields in rows[-2:])
        if column_count > 1:
            # A title row may be padded with delimiters, but only its first field is non-empty.
            header_indices = (
                line_index
                for line_index, fields in rows
                if len(fields) >= column_count and any(fields[1:])
            )
            return Dialect(delimiter, next(header_indices, first_index))
    return Dialect(delimiters[-1], first_index)


def _split_leading_rows(
    sample: list[str], start_index: int, delimiter: str
) -> list[tuple[int, list[str]]]:
    """Return (line index, fields) of each non-blank row of `sample` from `start_index` on.

    Only rows that start in the first HEADER_SEARCH_LINE_COUNT lines are included. A quoted field
    may span lines. If the quoting is malformed, each line is one row.
    """
    rows = []
    dialect = Dialect(delimiter, start_index, is_padded=True)
    try:
        for line_number, fields in _parse_records(sample[start_index:], dialect):
            if line_number > HEADER_SEARCH_LINE_COUNT:
                break
            if sample[line_number - 1].strip():
                rows.append((line_number - 1, fields))
    except ValueError:
        lines = _list_header_lines(sample, start_index)
        return [(line_index, _split_line(line, delimiter)) for line_index, line in lines]
    return rows


def _detect_delimiter(sample: list[str], column_number: int, default_delimiter: str) -> str:
    """Return the delimiter of a file with no header and at least `column_number` columns.

    It must give the rows of `sample` equal field counts. A character that is always followed by a
    space counts as punctuation, and a tab takes priority. For column 1 of lines that appear to be
    undelimited, return SINGLE_COLUMN_DELIMITER. Otherwise raise ValueError unless one qualifies.
    """
    min_field_count = max(column_number, 2)
    consistent = [
        delimiter
        for delimiter in DELIMITERS
        if _has_constant_field_count(sample, delimiter, min_field_count)
    ]
    text = "".join(sample)
    plausible = [
        delimiter
        for delimiter in consistent
        if delimiter == "\t" or _occurs_without_space(delimiter, text)
    ]
    if "\t" in plausible or len(plausible) == 1:
        return plausible[0]
    if not plausible and column_number == 1 and default_delimiter not in consistent:
        lines = [line for line in sample if line.strip()]
        if not all(_occurs_without_space(default_delimiter, line) for line in lines):
            return SINGLE_COLUMN_DELIMITER
    if consistent:
        alternatives = " or ".join(map(repr, plausible or consistent))
        raise ValueError(
            f"{alternatives} may be the delimiter or part of the text; specify --delimiter"
        )
    raise ValueError(
        f"no delimiter gives all lines the same {column_number} or more fields; specify --delimiter"
    )


def _has_constant_field_count(sample: list[str], delimiter: str, min_field_count: int) -> bool:
    """Return whether the non-blank rows have one field count, of at least `min_field_count`.

    Only the first SAMPLE_RECORD_COUNT rows are examined. Malformed quoting gives False, but a tab
    `delimiter` is also tried with quotes as text.
    """
    quoting_modes = (True, False) if delimiter == "\t" else (True,)
    for is_quoted in quoting_modes:
        dialect = Dialect(delimiter, is_quoted=is_quoted)
        try:
            records = list(islice(_parse_records(sample, dialect), SAMPLE_RECORD_COUNT))
        except ValueError:
            continue
        field_counts = {len(fields) for _, fields in records if any(map(str.strip, fields))}
        if len(field_counts) == 1 and field_counts.pop() >= min_field_count:
            return True
    return False


def _occurs_without_space(delimiter: str, text: str) -> bool:
    """Return whether `text` has an occurrence of `delimiter` that no space follows."""
    return re.search(f"{re.escape(delimiter)}(?! )", text) is not None


def _parse_records(lines: Iterable[str], dialect: Dialect) -> Iterator[Record]:
    """Yield the records of `lines`, numbered as if `dialect.start_index` lines preceded them.

    Raise ValueError for malformed quoting.
    """
    reader = csv.reader(
        lines,
        delimiter=dialect.delimiter,
        strict=True,
        skipinitialspace=dialect.is_padded,
        quoting=csv.QUOTE_MINIMAL if dialect.is_quoted else csv.QUOTE_NONE,
    )
    line_number = dialect.start_index + 1
    try:
        for fields in reader:
            yield Record(line_number, fields)
            line_number = dialect.start_index + reader.line_num + 1
    except csv.Error:
        raise ValueError(
            f'line {line_number} has a quote that does not close its field; escape " as ""'
        ) from None
