"""Read a corpus from lines of text, CSV, TSV, JSON Lines, Parquet, or a directory of text files."""

import io
import json
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Any

from tfidf_spec.core.columns import TEXT, Columns
from tfidf_spec.core.display import escape_unprintable, format_count, quote_text, truncate_text
from tfidf_spec.core.errors import SpecError
from tfidf_spec.readers.delimited import DelimitedReader, Record
from tfidf_spec.readers.document_index import KeyCollector, KeyColumn
from tfidf_spec.readers.fields import FieldSelector
from tfidf_spec.readers.limits import MAX_CORPUS_BYTES, MAX_DOCUMENT_COUNT, check_limit
from tfidf_spec.readers.sheets import (
    PARQUET_SUFFIX,
    list_data_files,
    list_parquet_files,
    open_text,
    read_parquet,
)

TEXT_SUFFIXES = (".txt", ".text", ".md", "")
UNSUPPORTED_SUFFIXES = (
    ".json", ".xlsx", ".xls", ".gz", ".zip", ".pdf", ".docx", ".joblib", ".onnx",
)  # fmt: skip
NO_DELIMITER = ""
DELIMITER_ALIASES = {"tab": "\t", "\\t": "\t", "none": NO_DELIMITER}
PREFETCH_COUNT = 1000  # documents that a streamed corpus reads up front, to report errors early
PREVIEW_LENGTH = 60  # characters of the first document in the summary
MAX_TAB_LINE_PROPORTION = 0.8  # above this, a text file is probably TSV


class Corpus:
    """The documents of a file, a directory or standard input.

    A document is a string or, for a model that takes a table, a dict from column name to value.
    """

    def __init__(
        self,
        source: Path | bytes,
        column: str | None = None,
        delimiter: str | None = None,
        encoding: str = "utf-8",
        in_memory: bool = True,
        columns: Columns | None = None,
    ) -> None:
        """Open `source`, a path or the bytes of stdin. Raise SpecError if it is invalid or empty.

        `column` is the name or one-based number of the text column. `columns` are the input
        columns of a model that takes a table. If `in_memory`, up to MAX_DOCUMENT_COUNT + 1
        documents are read now, within the byte limit. Otherwise they are streamed: the corpus can
        be iterated once, iteration may raise SpecError, and only then are the counts complete.
        """
        self._name = "standard input" if isinstance(source, bytes) else str(source)
        self._source = source
        self._column = column
        self._delimiter = parse_delimiter(delimiter)
        self._encoding = encoding
        self._in_memory = in_memory
        self._columns = columns or {}
        self._text_columns = [name for name, schema in self._columns.items() if schema == TEXT]
        self._notes: list[str] = []
        self._keys = KeyCollector()
        self._document_count = 0
        self._empty_count = 0
        self._blank_line_count = 0
        self._remaining = self._read_and_count_documents()
        prefetch_count = MAX_DOCUMENT_COUNT + 1 if in_memory else PREFETCH_COUNT
        self._prefetched = list(islice(self._remaining, prefetch_count))
        if not self._prefetched:
            raise SpecError(escape_unprintable(f"{self._name}: the corpus contains no documents"))

    def __iter__(self) -> Iterator[Any]:
        """Return an iterator over the documents. A streamed corpus can be iterated only once."""
        return chain(self._prefetched, self._remaining)

    @property
    def key_columns(self) -> list[KeyColumn]:
        """The file names or columns that may identify the documents; empty if streamed."""
        return self._keys.get_columns()

    def get_counts(self) -> dict[str, int]:
        """Return the counts so far, under the keys "documents", "empty" and "blank_lines".

        "documents" includes the empty ones, which have only whitespace. Blank lines are skipped.
        """
        return {
            "documents": self._document_count,
            "empty": self._empty_count,
            "blank_lines": self._blank_line_count,
        }

    def format_summary(self) -> str:
        """Return one line with the counts, the parsing notes and the first document's start."""
        documents = format_count(self._document_count, "document")
        if self._empty_count:
            documents += f" ({self._empty_count:,} empty)"
        counts = f"Read {documents}; skipped {format_count(self._blank_line_count, 'blank line')}."
        text = self._get_text(self._prefetched[0])
        preview = quote_text(text[:PREVIEW_LENGTH])
        if len(text) > PREVIEW_LENGTH:
            preview += " ..."
        return " ".join([counts, *self._notes, f"The first is {preview}"])

    def _get_text(self, document: Any) -> str:
        """Return `document` as a string; for a table row, its text columns joined by spaces."""
        if self._text_columns:
            return " ".join(document[name] for name in self._text_columns)
        return str(document)

    def _read_and_count_documents(self) -> Iterator[Any]:
        """Yield the documents, skipping blank lines, and update the counts of `get_counts`.

        Convert an OSError, ValueError or LookupError to SpecError.
        """
        try:
            for document in self._read_source():
                if document is None:
                    self._blank_line_count += 1
                    continue
                self._document_count += 1
                if not self._get_text(document).strip():
                    self._empty_count += 1
                yield document
        except OSError as error:
            file_name = escape_unprintable(str(error.filename or self._name))
            raise SpecError(f"cannot read {file_name}: {error.strerror or error}") from None
        except (ValueError, LookupError) as error:
            raise SpecError(escape_unprintable(f"{self._name}: {error}")) from None

    def _read_source(self) -> Iterator[Any]:
        """Return an iterator over the documents of the file or directory; None for a blank line.

        A pipe is first buffered, up to MAX_CORPUS_BYTES + 1 bytes, which replace the source.
        """
        if isinstance(self._source, Path):
            if self._source.is_dir():
                if self._is_parquet_directory(self._source):
                    return self._read_parquet(self._source)
                return self._read_text_directory(self._source)
            if not self._source.is_file():
                # A pipe has no size and cannot be read twice, so it is buffered.
                with self._source.open("rb") as pipe:
                    self._source = pipe.read(MAX_CORPUS_BYTES + 1)
        return self._read_file(self._source)

    def _read_lines(self, source: Path | bytes) -> Iterator[str]:
        """Yield the decoded lines of `source`, each with its original LF, CRLF or CR terminator.

        A UTF-8 BOM is removed. Raise ValueError if decoding fails or a line resembles UTF-16.
        """
        stream = io.BytesIO(source) if isinstance(source, bytes) else source.open("rb")
        subject = "the file" if source is self._source else Path(str(source)).name
        try:
            with stream, open_text(stream, self._encoding) as text:
                for line in text:
                    if "\0" in line and _resembles_utf16(line):
                        raise ValueError(
                            f"{subject} has many NUL characters; if it is UTF-16, specify"
                            " --encoding"
                        )
                    yield line
        except UnicodeError:
            raise ValueError(f"{subject} is not {self._encoding}; specify --encoding") from None

    def _read_file(self, source: Path | bytes) -> Iterator[Any]:
        """Return an iterator over the documents of one file, with None for each blank line.

        The suffix and the options select Parquet, JSON Lines, delimited or plain text. Raise
        ValueError for an unsupported suffix, conflicting options or too many bytes.
        """
        suffix = Path(self._name).suffix.lower()
        if suffix in UNSUPPORTED_SUFFIXES:
            raise ValueError(
                f"a {suffix} file is not supported as a corpus; save it as .txt, .csv, .tsv or"
                " .jsonl"
            )
        if isinstance(source, bytes):
            check_limit(len(source), MAX_CORPUS_BYTES, "bytes")
        else:
            self._check_total_size([source])
        if suffix == PARQUET_SUFFIX:
            return self._read_parquet(Path(self._name))
        if suffix in (".jsonl", ".ndjson"):
            numbered_lines = enumerate(self._read_lines(source), 1)
            return (self._parse_json_line(number, line) for number, line in numbered_lines)
        selects_columns = bool(self._column or self._columns)
        if self._delimiter == NO_DELIMITER:
            if selects_columns:
                raise ValueError("--delimiter none cannot be combined with --column")
        elif selects_columns or self._delimiter or suffix in (".csv", ".tsv"):
            return self._read_delimited(source, default_delimiter="," if suffix == ".csv" else "\t")
        return self._read_plain_text(source)

    def _check_total_size(self, files: list[Path]) -> None:
        """Raise SpecError if the corpus is in memory and `files` exceed the byte limit."""
        if self._in_memory:
            check_limit(sum(file.stat().st_size for file in files), MAX_CORPUS_BYTES, "bytes")

    def _read_delimited(self, source: Path | bytes, default_delimiter: str) -> Iterator[Any]:
        """Return an iterator over the documents of a CSV or TSV file, with None for a blank row.

        The header is read now, and the reader's notes become those of the corpus. Detection of the
        delimiter prefers `default_delimiter`. Raise ValueError for a malformed or ambiguous file.
        """
        header_column = self._text_columns[0] if self._text_columns else self._column
        if header_column in self._columns and str(header_column).isdecimal():
            header_column = None  # it names a column, and would be taken for a column number
        open_lines = partial(self._read_lines, source)
        reader = DelimitedReader(open_lines, header_column, self._delimiter, default_delimiter)
        self._notes = reader.notes
        return self._extract_documents(reader.header, reader)

    def _read_parquet(self, path: Path) -> Iterator[Any]:
        """Return an iterator over the documents of a Parquet file or directory.

        Add a note if there are several part files. Raise ValueError if the data is invalid, or if a
        directory that is read into memory exceeds the byte limit.
        """
        if path.is_dir():
            files = list_parquet_files(path)
            self._check_total_size(files)
            if len(files) > 1:
                self._notes.append(f"The {len(files):,} part files were read in order of path.")
        sheet = read_parquet(path)
        return self._extract_documents(sheet.header, sheet.records)

    def _extract_documents(
        self, header: list[str], records: Iterable[Record | None]
    ) -> Iterator[Any]:
        """Yield the document of each record, or None for None. Collect key columns if in memory.

        Raise ValueError if a required column is absent or a field is invalid.
        """
        picker = FieldSelector(header, self._column, self._columns)
        for record in records:
            if record is None:
                yield None
                continue
            if self._in_memory:
                self._keys.add_row(header, record.fields)
            yield picker.parse_document(record.line_number, record.fields)

    def _parse_json_line(self, line_number: int, line: str) -> Any:
        """Return the document in one line of JSON Lines, or None if the line is blank.

        It is a string value, or the selected or only field of an object, or a dict of a model's
        columns. Collect key columns if in memory. Raise ValueError if the line is invalid.
        """
        if not line.strip():
            return None
        try:
            value = json.loads(line)
        except (ValueError, RecursionError):
            raise ValueError(f"line {line_number} is not one complete JSON value") from None
        if value == {}:
            raise ValueError(f"line {line_number} is an object with no fields")
        fields = value if isinstance(value, dict) else {self._column or "text": value}
        names = list(fields)
        values = list(fields.values())
        column = self._column
        if not column and len(names) == 1:
            column = names[0]
        try:
            picker = FieldSelector(names, column, self._columns)
        except ValueError as error:
            raise ValueError(f"line {line_number}: {error}") from None
        if self._in_memory:
            self._keys.add_row(names, values)
        return picker.parse_document(line_number, values)

    def _read_plain_text(self, source: Path | bytes) -> Iterator[str | None]:
        """Return an iterator over the lines without terminators, with None for a blank line.

        If no delimiter was specified, raise ValueError if over MAX_TAB_LINE_PROPORTION of the
        non-blank lines among the first PREFETCH_COUNT contain a tab, since it is probably TSV.
        """
        lines = self._read_lines(source)
        sample = list(islice(lines, PREFETCH_COUNT))
        text_lines = [line for line in sample if line.strip()]
        tab_line_count = sum("\t" in line.strip() for line in text_lines)
        if self._delimiter is None and tab_line_count > MAX_TAB_LINE_PROPORTION * len(text_lines):
            example = truncate_text(quote_text(text_lines[0].rstrip()), 50)
            raise ValueError(
                f"the lines contain tabs, as in {example}. Select the text with --column 2, or read"
                " whole lines with --delimiter none"
            )
        return (line.rstrip("\r\n") if line.strip() else None for line in chain(sample, lines))

    def _is_parquet_directory(self, directory: Path) -> bool:
        """Return whether to read `directory` as Parquet part files and not as text files.

        True if its name ends in .parquet, or if it contains a .parquet file and either no text file
        exists in it or a column is selected.
        """
        if directory.suffix.lower() == PARQUET_SUFFIX:
            return True
        suffixes = {file.suffix.lower() for file in list_data_files(directory)}
        if PARQUET_SUFFIX not in suffixes:
            return False
        return bool(self._column or self._columns) or suffixes.isdisjoint(TEXT_SUFFIXES)

    def _read_text_directory(self, directory: Path) -> Iterator[str]:
        """Return an iterator over the exact contents of the text files below `directory`, by path.

        Skip hidden files, and with a note, those without one of TEXT_SUFFIXES. If in memory,
        collect the file names as key columns. Raise ValueError if no file remains, a column or
        delimiter is set, or the byte limit is exceeded.
        """
        if self._column or self._delimiter or self._columns:
            raise ValueError("a directory of text files has no columns or delimiter")
        files = sorted(
            file
            for file in directory.rglob("*")
            if file.is_file()
            and not any(part.startswith(".") for part in file.relative_to(directory).parts)
        )
        text_files = [file for file in files if file.suffix.lower() in TEXT_SUFFIXES]
        if not text_files:
            raise ValueError("the directory contains no .txt, .text or .md files")
        self._check_total_size(text_files)
        if skipped_count := len(files) - len(text_files):
            self._notes.append(f"Skipped {format_count(skipped_count, 'file')} of other types.")
        if self._in_memory:
            for file in text_files:
                self._keys.add_row(["name", "file"], [file.stem, file.name])
        return ("".join(self._read_lines(file)) for file in text_files)


def parse_delimiter(argument: str | None) -> str | None:
    """Return the character that --delimiter specifies, NO_DELIMITER for "none", or None if unset.

    "tab" and a backslash followed by "t" mean a tab. Raise SpecError for any other value of several
    characters, and for a double quote or a line break.
    """
    if not argument:
        return None
    delimiter = DELIMITER_ALIASES.get(argument.lower(), argument)
    if len(delimiter) > 1 or delimiter in ('"', "\r", "\n"):
        raise SpecError(f"--delimiter takes one character, tab or none, not {argument!r}")
    return delimiter


def _resembles_utf16(line: str) -> bool:
    """Return whether `line` has over 4 characters, of which over a quarter are NUL."""
    return len(line) > 4 and line.count("\0") > len(line) / 4
