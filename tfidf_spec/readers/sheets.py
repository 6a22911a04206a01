"""Read a header and rows from delimited text, a Markdown table or Parquet."""

import codecs
import gzip
import io
import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import IO, Any, NamedTuple
from urllib.parse import unquote

from tfidf_spec.readers.delimited import DelimitedReader, Record

PARQUET_SUFFIX = ".parquet"
PARQUET_MAGIC = b"PAR1"
PARQUET_BATCH_SIZE = 4096  # rows
HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"


class Sheet(NamedTuple):
    """The column names of a tabular file, and a single-pass iterator over its rows."""

    header: list[str]
    records: Iterator[Record]


def read_sheet(
    source: Path | bytes, delimiter: str | None = None, encoding: str = "utf-8"
) -> Sheet:
    """Open a Parquet file or directory, or delimited or Markdown text, which a .gz file may hold.

    `source` is a path or the text's bytes. A `delimiter` of None is detected. Blank rows are
    skipped. Raise ValueError, LookupError or OSError, now or while the rows are iterated.
    """
    if isinstance(source, Path) and (source.suffix.lower() == PARQUET_SUFFIX or source.is_dir()):
        return read_parquet(source)
    reader = DelimitedReader(partial(_read_lines, source, encoding), None, delimiter, ",")
    return Sheet(reader.header, filter(None, reader))


def open_text(stream: IO[bytes], encoding: str) -> io.TextIOWrapper:
    """Return `stream` as text with untranslated line terminators, and without a UTF-8 BOM."""
    is_utf8 = codecs.lookup(encoding).name == "utf-8"
    return io.TextIOWrapper(stream, "utf-8-sig" if is_utf8 else encoding, newline="")


def _read_lines(source: Path | bytes, encoding: str) -> Iterator[str]:
    """Yield the decoded lines of `source` with terminators, decompressing a .gz file.

    A Markdown table row becomes "|"-delimited text, and a separator row or code fence a blank line.
    """
    open_binary: Any = io.BytesIO
    if isinstance(source, Path):
        open_binary = gzip.open if source.suffix.lower() == ".gz" else partial(open, mode="rb")
    with open_binary(source) as stream, open_text(stream, encoding) as text:
        yield from map(_convert_markdown_row, text)


def _convert_markdown_row(line: str) -> str:
    """Return a Markdown table row as a "|"-delimited line, and any other `line` unchanged.

    The separator row below the header, and a code fence, become a blank line.
    """
    if line.startswith("```") and re.fullmatch(r"`+\w*\s*", line):
        return "\n"
    if "|" not in line or not re.fullmatch(r"\s*\|.*\|\s*", line):
        return line
    cells = [re.sub(r"\\(.)", r"\1", cell.strip()) for cell in line.strip()[1:-1].split("|")]
    if all(re.fullmatch(":?-{3,}:?", cell) for cell in cells):
        return "\n"
    return "|".join(cells) + "\n"


def list_data_files(directory: Path) -> list[Path]:
    """Return the files below `directory`, sorted by path, without hidden and metadata files.

    A file is omitted if its name, or that of a directory above it, starts with "." or "_", such as
    Spark's `_SUCCESS` and `.crc` files. A partition directory such as `_day=1` is included.
    """

    def is_metadata(name: str) -> bool:
        """Return whether `name` starts with ".", or starts with "_" and contains no "="."""
        return name.startswith(".") or (name.startswith("_") and "=" not in name)

    files = [
        file
        for file in directory.rglob("*")
        if file.is_file() and not any(map(is_metadata, file.relative_to(directory).parts))
    ]
    return sorted(files, key=Path.as_posix)


def list_parquet_files(path: Path) -> list[Path]:
    """Return the Parquet part files below the directory `path` in order, or `[path]` for a file."""
    if not path.is_dir():
        return [path]
    return [file for file in list_data_files(path) if _is_parquet_file(file)]


def _is_parquet_file(path: Path) -> bool:
    """Return whether `path` has the Parquet suffix or, like Hive's part files, only the magic."""
    if path.suffix.lower() == PARQUET_SUFFIX:
        return True
    with path.open("rb") as file:
        return file.read(len(PARQUET_MAGIC)) == PARQUET_MAGIC


def read_parquet(path: Path) -> Sheet:
    """Stream the rows of a Parquet file, or of a directory's part files in order of path.

    Each Hive partition directory, `name=value`, adds a string column. Records are numbered from 1
    across all files. Raise ValueError if there is no part file, or if their columns differ.
    """
    files = list_parquet_files(path)
    if not files:
        raise ValueError("the directory contains no Parquet files")
    with _open_parquet_file(files[0], path) as first_file:
        header = list(first_file.schema_arrow.names)
    header += [name for name in _parse_partition_values(files[0], path) if name not in header]
    rows = (row for file in files for row in _read_parquet_rows(file, path, header))
    return Sheet(header, (Record(number, row) for number, row in enumerate(rows, 1)))


def _open_parquet_file(file: Path, root: Path) -> Any:
    """Return a pyarrow ParquetFile. Raise ValueError if pyarrow is missing or `file` is invalid.

    `root` is the path that the user gave: `file` itself, or a directory above it.
    """
    try:
        from pyarrow.parquet import ParquetFile
    except ImportError:
        raise ValueError(
            "Parquet needs pyarrow; install tfidf-spec with its [parquet] extra"
        ) from None
    try:
        return ParquetFile(file)
    except ValueError as error:
        if file == root:
            raise
        raise ValueError(f"{file.relative_to(root)}: {error}") from None


def _parse_partition_values(file: Path, root: Path) -> dict[str, str | None]:
    """Return {name: value} from the `name=value` directories between `root` and `file`.

    Both are percent-decoded, and HIVE_NULL becomes None.
    """
    values: dict[str, str | None] = {}
    for directory_name in file.relative_to(root).parts[:-1]:
        name, separator, value = directory_name.partition("=")
        if separator:
            values[unquote(name)] = None if value == HIVE_NULL else unquote(value)
    return values


def _read_parquet_rows(file: Path, root: Path, header: list[str]) -> Iterator[list[Any]]:
    """Yield the rows of `file`, with its partition values, in the column order of `header`.

    Raise ValueError if its column names differ from those in `header`.
    """
    with _open_parquet_file(file, root) as parquet_file:
        stored_names = parquet_file.schema_arrow.names
        partition_values = {
            name: value
            for name, value in _parse_partition_values(file, root).items()
            if name not in stored_names
        }
        names = [*stored_names, *partition_values]
        if sorted(names) != sorted(header):
            raise ValueError(
                f"{file.relative_to(root)} has the columns {names}, but the first part file has"
                f" {header}"
            )
        for batch in parquet_file.iter_batches(PARQUET_BATCH_SIZE):
            columns = [column.to_pylist() for column in batch.columns]
            columns += [[value] * batch.num_rows for value in partition_values.values()]
            if names != header:
                columns = [columns[names.index(name)] for name in header]
            yield from map(list, zip(*columns, strict=True))
