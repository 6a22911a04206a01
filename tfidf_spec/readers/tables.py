"""A stored table as a target, which has the recorded result of one case: the corpus."""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from tfidf_spec.core.display import escape_unprintable
from tfidf_spec.core.errors import MalformedResult, SpecError, describe_error
from tfidf_spec.core.options import OPTIONS
from tfidf_spec.core.protocol import Declaration, Request
from tfidf_spec.core.result import ErrorResult, TransformResult
from tfidf_spec.readers.document_index import DocumentIndex
from tfidf_spec.readers.numbers import ParsedTable
from tfidf_spec.readers.sheets import Sheet, list_parquet_files, read_sheet
from tfidf_spec.readers.weights import read_weights
from tfidf_spec.targets.target import PrintedDigits, TargetInfo

MAX_TABLE_BYTES = 1_000_000_000


class TableSource(NamedTuple):
    path: Path
    documents: DocumentIndex
    terms_path: Path | None  # of the file that names the columns of a .npz matrix
    strips_terms: bool  # whether spaces at the ends of a term are padding

    @property
    def is_matrix(self) -> bool:
        """Whether `path` has the suffix .npz, of a SciPy sparse matrix."""
        return is_matrix_file(self.path)

    def read_weights(self, sheet: Sheet) -> ParsedTable:
        """Parse `sheet` as weights, with a row for each of `documents`, or raise ValueError."""
        return read_weights(sheet, self.documents, self.strips_terms)


class RecordedTarget:
    """Returns the result in `table` for its first request, and declines every other one.

    With `is_built_in`, it stands for a fitted model and not for a fit on the corpus.
    """

    max_pending_requests = 1

    def __init__(self, path: Path, table: ParsedTable, is_built_in: bool) -> None:
        """Name the target after `path`, and derive its features and precision from `table`.

        `is_built_in` means that the table is the output of a fitted model, not of a fit on the
        corpus. The target declares any option value, but no idf, rejections or new documents.
        """
        self.__name__ = str(path)
        self._result: TransformResult | None = table.result
        declaration = Declaration(
            built_in=is_built_in,
            features=table.result.has_features,
            precision="float32" if table.is_float32 else "float64",
            options=dict.fromkeys(OPTIONS, "any"),
            idf=False,
            rejects=False,
            new_documents=False,
        )
        notes = table.notes + _describe_precision(table)
        self._info = TargetInfo(declaration, (), notes, table.digits, is_live=False)

    def get_info(self) -> TargetInfo:
        """Return a description with the table's precision and notes, and with `is_live` false."""
        return self._info

    def send_request(self, request: Request) -> None:
        """Do nothing, since the result does not depend on `request`."""

    def receive_result(self) -> TransformResult | ErrorResult:
        """Return the table's result on the first call, and an "unsupported" ErrorResult later."""
        result, self._result = self._result, None
        if result is None:
            return ErrorResult("unsupported", "a table has no rows for other documents")
        return result

    def close(self) -> None:
        """Do nothing, since the file was read at the start."""


def open_weight_table(source: TableSource) -> RecordedTarget:
    """Read a table of weights that was fitted on the corpus, and return it as a target.

    Raise SpecError if it is unreadable or invalid, or is a .npz matrix whose columns neither
    `terms_path` nor a corpus of counts names.
    """
    if source.is_matrix and not (source.terms_path or source.documents.terms):
        problem = "its columns have no names; give them with --terms FILE, or use --model"
        raise SpecError(escape_unprintable(f"{source.path}: {problem}"))
    table = load_table(source, source.read_weights)
    if source.is_matrix:  # a term whose weight is always zero may have no column
        matrix, terms = table.result.matrix, tuple(table.result.terms)
        table = table._replace(result=TransformResult([], None, matrix, terms, is_named=False))
    return RecordedTarget(source.path, table, is_built_in=False)


def load_table(source: TableSource, parse_sheet: Callable[[Sheet], ParsedTable]) -> ParsedTable:
    """Return the table at `source.path`: a .npz matrix, or any other file through `parse_sheet`.

    Raise SpecError if it is unreadable, invalid or over MAX_TABLE_BYTES, if its row count is not
    the number of documents, or if `source.terms_path` is set for a file that is not .npz.
    """
    path = source.path
    if source.terms_path and not source.is_matrix:
        raise SpecError("--terms is for a table in a .npz file")
    with convert_read_errors(str(path), "UTF-8"):
        if measure_table_bytes(path) > MAX_TABLE_BYTES:
            raise ValueError(f"it is over the limit of {MAX_TABLE_BYTES:,} bytes; use a sample")
        table = _read_matrix(source) if source.is_matrix else parse_sheet(read_sheet(path))
    row_count, document_count = len(table.result), len(source.documents)
    if row_count != document_count:
        raise SpecError(f"{path} has {row_count:,} rows for {document_count:,} documents")
    return table


@contextmanager
def convert_read_errors(name: str, encoding: str) -> Iterator[None]:
    """Re-raise an error from reading, decoding or parsing the file `name` as a SpecError."""
    try:
        yield
    except (OSError, EOFError) as error:
        raise SpecError(f"cannot read {name}: {getattr(error, 'strerror', '') or error}") from None
    except UnicodeError:
        raise SpecError(f"{name} is not {encoding}") from None
    except (ValueError, LookupError, MalformedResult) as error:
        raise SpecError(escape_unprintable(f"{name}: {error}")) from None


def measure_table_bytes(path: Path) -> int:
    """Return the size of the file at `path`, or of a directory's Parquet part files."""
    return sum(file.stat().st_size for file in list_parquet_files(path))


def is_matrix_file(path: Path) -> bool:
    """Return whether `path` has the suffix .npz, of a SciPy sparse matrix."""
    return path.suffix.lower() == ".npz"


def load_sparse_matrix(path: Path) -> Any:
    """Return the SciPy sparse matrix in the .npz file at `path`, or raise ValueError."""
    from scipy.sparse import load_npz

    try:
        return load_npz(path)
    except Exception:
        raise ValueError("it is not a sparse matrix from scipy.sparse.save_npz") from None


def _read_matrix(source: TableSource) -> ParsedTable:
    """Return the matrix in a .npz file, with the terms of `terms_path` or of a corpus of counts.

    It has no terms if neither has any. Raise ValueError if it does not load as a sparse matrix.
    """
    matrix = load_sparse_matrix(source.path)
    terms = read_terms(source.terms_path) if source.terms_path else source.documents.terms
    result = TransformResult.from_rows(terms, None, matrix)
    return ParsedTable(result, matrix.dtype == np.float32, PrintedDigits(), [])


def read_terms(path: Path) -> list[str]:
    """Return the terms in the file at `path`, in column order, or raise SpecError.

    A .json file has a list, or an object from term to column. Any other has one term per line.
    """
    try:
        text = path.read_text("utf-8-sig")
        if path.suffix.lower() != ".json":
            return text.rstrip("\n").split("\n")
        terms = json.loads(text)
        return sorted(terms, key=terms.__getitem__) if isinstance(terms, dict) else list(terms)
    except (OSError, ValueError, TypeError) as error:
        raise SpecError(f"cannot read the terms in {path}: {describe_error(error)}") from None


def _describe_precision(table: ParsedTable) -> list[str]:
    """Return a note if `table` is float32, and one if its numbers were rounded; otherwise []."""
    notes = ["Compared at float32 precision."] if table.is_float32 else []
    decimals, significant_digits = table.digits
    if decimals is not None:
        digits = f"{decimals} decimals and {significant_digits} significant digits"
        notes.append(f"The numbers have at most {digits}, and were judged at those digits.")
    return notes
