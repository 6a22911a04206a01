"""Match the document ids of a stored table to the documents of the corpus."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

from tfidf_spec.core.display import truncate_text
from tfidf_spec.readers.delimited import Record
from tfidf_spec.readers.numbers import is_number, normalize_column_name

# Normalized column names. pandas writes an unnamed index as "", "Unnamed: 0" or
# "__index_level_0__".
UNNAMED_INDEX_NAMES = ("", "unnamed0", "indexlevel0")
ID_COLUMN_NAMES = (
    "doc",
    "docid",
    "document",
    "documentid",
    "row",
    "id",
    "index",
    "book",
    "file",
    "name",
)
ROW_NUMBER_COLUMN = "row"
NUMBERED_ID = re.compile(r"(?P<prefix>\D*?)(?P<number>\d+)(?:[.,]0*)?")
ZERO_FRACTION = re.compile(r"(-?\d+)[.,]0*")
MAX_KEY_COLUMN_COUNT = 20  # leading columns that are collected regardless of their names
MAX_KEY_LENGTH = 300
KEY_SAMPLE_ROW_COUNT = 10_000


class KeyColumn(NamedTuple):
    """A corpus column whose values, one per document, may identify the documents."""

    name: str
    values: list[Any]


class KeyMatch(NamedTuple):
    """A key column that contains all ids of a table, and the document index of each id."""

    column_name: str
    indices: list[int]


class KeyCollector:
    """Accumulates the key columns of a corpus while its rows are read."""

    def __init__(self) -> None:
        """Start with no rows and no columns. The first added row determines the columns."""
        self._columns: dict[int, KeyColumn] = {}  # by field index in the first row
        self._header: list[str] = []
        self._row_count = 0

    def add_row(self, header: list[str], fields: Sequence[Any]) -> None:
        """Append one document's `fields` to the key columns. `header` names them, or is empty.

        The first row determines the columns. A long, nested or missing value is stored as None. At
        row KEY_SAMPLE_ROW_COUNT, columns with duplicates are dropped, unless named like an id.
        """
        if self._row_count == 0:
            self._create_columns(header, len(fields))
        values_by_name = None
        if header is not self._header and header != self._header:  # JSON objects may vary
            values_by_name = dict(zip(header, fields, strict=True))
        for index, (name, values) in self._columns.items():
            value = fields[index] if values_by_name is None else values_by_name.get(name)
            if isinstance(value, str):
                values.append(value if len(value) <= MAX_KEY_LENGTH else None)
            else:
                values.append(None if isinstance(value, (list, dict, bytes)) else value)
        self._row_count += 1
        if self._row_count == KEY_SAMPLE_ROW_COUNT:
            self._drop_non_unique_columns()

    def get_columns(self) -> list[KeyColumn]:
        """Return the candidate key columns, with one value per added row; [] before any row."""
        return list(self._columns.values())

    def _create_columns(self, header: list[str], field_count: int) -> None:
        """Start collecting the first MAX_KEY_COLUMN_COUNT columns, and any named like an id.

        Without a header, the first is an unnamed index and the others are named "2", "3" and so on.
        """
        self._header = header
        names = header or ["", *map(str, range(2, field_count + 1))]
        for index, name in enumerate(names):
            if index < MAX_KEY_COLUMN_COUNT or _is_id_column(name):
                self._columns[index] = KeyColumn(name, [])

    def _drop_non_unique_columns(self) -> None:
        """Save memory by discarding each column that has duplicates and is not named like an id."""
        self._columns = {
            index: column
            for index, column in self._columns.items()
            if _is_id_column(column.name) or len(set(column.values)) == len(column.values)
        }


class DocumentIndex:
    """The documents of a corpus, for looking up the ids and terms of a table."""

    def __init__(
        self,
        inputs: Sequence[Any],
        key_columns: Sequence[KeyColumn] = (),
        is_partial: bool = False,
        terms: Sequence[str] | None = None,
    ) -> None:
        """Store a corpus's documents, `inputs`, for matching with the rows of a stored table.

        `key_columns` are the corpus columns that the table's ids may refer to. `is_partial` means
        that the table is an excerpt, which may omit any cell. `terms` are the columns of a corpus
        that is a count matrix, and None for any other.
        """
        self.terms = terms
        self._term_set = frozenset(terms or ())
        self.inputs = inputs
        self.is_partial = is_partial
        self._key_columns = key_columns

    def __len__(self) -> int:
        """Return the number of documents in the corpus."""
        return len(self.inputs)

    def has_term(self, term: Any) -> bool:
        """Return whether `term` has words and the corpus contains each of them, ignoring case.

        For a count matrix, return whether it is one of `terms`.
        """
        if self.terms is not None:
            return not self._term_set.isdisjoint([str(term), str(term).strip()])
        words = _extract_words(term)
        return bool(words) and words <= self._corpus_words

    @cached_property
    def _corpus_words(self) -> set[str]:
        """The distinct lowercase words of all documents."""
        return {word for document in self.inputs for word in _extract_words(document)}

    def find_id_columns(self, header: list[str], sample: list[Record]) -> list[int]:
        """Return the indices of the columns of a wide table that hold document ids, not weights.

        `sample` is the table's first rows. The result is at most one named column, which is the
        column to match by, followed by every unnamed index. It is [] if the table has no ids.
        """
        unnamed_indices = [index for index, name in enumerate(header) if is_unnamed_index(name)]
        for index, name in enumerate(header):
            has_id_name = normalize_column_name(name) in ID_COLUMN_NAMES
            is_first_named = all(previous in unnamed_indices for previous in range(index))
            if index in unnamed_indices or not (is_first_named or has_id_name):
                continue
            values = [str(record.fields[index]).strip() for record in sample]
            # Integers may be ids or the counts of a term. Two of these three indicate ids.
            is_unique = len(values) > 1 and len(set(values)) == len(values)
            indicators = [has_id_name, not self.has_term(name), is_unique]
            has_integer_ids = all(map(str.isdecimal, values)) and sum(indicators) >= 2
            # Values such as "1.0" are more often weights, so they need all three.
            has_float_ids = all(map(ZERO_FRACTION.fullmatch, values)) and all(indicators)
            if has_integer_ids or has_float_ids or not any(map(is_number, values)):
                return [index, *unnamed_indices]
        return unnamed_indices

    def match_ids(
        self,
        ids: list[str],
        get_terms: Callable[[int], list[str]] | None = None,
        id_column: str | None = None,
    ) -> tuple[list[int], str]:
        """Return the corpus index of each of a table's distinct `ids`, and the matching method.

        The method is a phrase for the report, such as "counted from 1". An id is a value of a key
        column of the corpus, or a row number. Failing both, it is matched by its terms in a partial
        table, where `get_terms(i)` returns those of `ids[i]`, or else by its order in `ids`.
        `id_column` is the header of the table's id column, or None if unknown.

        Raise ValueError if the ids cannot be matched, or match in more than one way.
        """
        prefix, numbers = parse_numbered_ids(ids)
        first_number = self._find_first_number(numbers, has_prefix=bool(prefix))
        row_indices = [number - (first_number or 0) for number in numbers]
        if first_number is not None and not prefix:
            match = self._choose_key_or_row_numbers(ids, row_indices, id_column)
        else:
            match = self._choose_key(ids, id_column)
        if match and self.terms is not None:
            return match.indices, "matched by their ids in the table of counts"
        if match:
            return match.indices, f"matched by {_describe_column(match.column_name)} of the corpus"
        if first_number is not None:
            return row_indices, f"counted from {first_number}"
        if numbers and not prefix:
            raise ValueError(
                f"its document numbers range from {min(numbers)} to {max(numbers)}, but the corpus"
                f" has documents 0 to {len(self) - 1}, or 1 to {len(self)}"
            )
        if len(ids) < len(self) and self.is_partial and get_terms:
            candidates = [self._find_documents(get_terms(index)) for index in range(len(ids))]
            if all(len(indices) == 1 for indices in candidates):
                return [indices[0] for indices in candidates], "matched by their terms"
        self._check_ids_are_not_keys(ids, id_column)
        if len(ids) != len(self):
            raise ValueError(
                f"it has {len(ids):,} document ids, such as {truncate_text(ids[0], 40)!r},"
                " and the corpus"
                f" has {len(self):,} documents without those ids; number the documents from 0"
            )
        return list(range(len(ids))), "taken in the order of the table"

    def _find_first_number(self, numbers: list[int], *, has_prefix: bool) -> int | None:
        """Return the base, 0 or 1, at which all `numbers` are valid row numbers, or else None.

        If both are valid, bare numbers start at 0 and prefixed ones, such as "d1", at 1. Also
        return None if `numbers` is empty or has a duplicate.
        """
        if not numbers or len(set(numbers)) < len(numbers):
            return None
        for base in (1, 0) if has_prefix else (0, 1):
            if base <= min(numbers) and max(numbers) < len(self) + base:
                return base
        return None

    def _choose_key(self, ids: list[str], id_column: str | None) -> KeyMatch | None:
        """Return the match of the key column that contains all `ids`, or None if there is none.

        Prefer a column named `id_column`, then one named like an id, then one that has the ids in
        the same order. Raise ValueError if the remaining columns match different documents.
        """
        matches = _match_key_columns(ids, self._key_columns)
        preferences: list[Callable[[KeyMatch], bool]] = [
            lambda match: _have_same_name(match.column_name, id_column),
            lambda match: _is_id_column(match.column_name),
            lambda match: _is_ascending(match.indices),
        ]
        for is_preferred in preferences:
            matches = list(filter(is_preferred, matches)) or matches
        for other in matches[1:]:
            if other.indices != matches[0].indices:
                raise ValueError(
                    f"its document ids match both {_describe_column(matches[0].column_name)} and"
                    f" {_describe_column(other.column_name)} of the corpus, in different rows; give"
                    " the id column the same name in both files, such as 'id'"
                )
        return matches[0] if matches else None

    def _choose_key_or_row_numbers(
        self, ids: list[str], row_indices: list[int], id_column: str | None
    ) -> KeyMatch | None:
        """Return the key match for integer `ids`, or None if they are row numbers.

        `row_indices` are the documents that the ids denote as row numbers. Any numeric column may
        be a permutation of those, so only a column named `id_column`, or named like an id, can be
        the key. Raise ValueError if both interpretations are plausible and they differ.
        """
        same_name = [key for key in self._key_columns if _have_same_name(key.name, id_column)]
        if matches := _match_key_columns(ids, same_name):
            return matches[0]
        if id_column is not None and normalize_column_name(id_column) == ROW_NUMBER_COLUMN:
            return None

        id_columns = [key for key in self._key_columns if _is_id_column(key.name)]
        matches = _match_key_columns(ids, id_columns)
        is_sorted = _is_ascending(row_indices)
        if not is_sorted:
            for match in matches:
                if _is_ascending(match.indices):  # both files have the ids in one shuffled order
                    return match
        if id_column is not None and is_unnamed_index(id_column):
            # pandas writes the name of a named index, so only an unnamed one can be shared.
            matches = [match for match in matches if is_unnamed_index(match.column_name)]
            if any(match.indices == row_indices for match in matches):
                return None
            # A sorted index is ambiguous, since it may be the default index of a new DataFrame.
            if len(matches) == 1 and not is_sorted:
                return matches[0]
        for match in matches:
            if match.indices != row_indices:
                raise ValueError(
                    "its document ids may be row numbers or values of"
                    f" {_describe_column(match.column_name)} of the corpus, and these select"
                    " different documents; give the id column the same name in both files, such as"
                    f" 'id', or name it {ROW_NUMBER_COLUMN!r} in the table for row numbers"
                )
        return None

    def _check_ids_are_not_keys(self, ids: list[str], id_column: str | None) -> None:
        """Raise ValueError if the corpus column named `id_column` matches some `ids` but not all.

        An id matches if it occurs exactly once. Do nothing if there is no such column.
        """
        for column in self._key_columns:
            if not _have_same_name(column.name, id_column):
                continue
            counts = Counter(map(_normalize_key, column.values))
            unmatched = [key for key in ids if counts[_normalize_key(key)] != 1]
            if 0 < len(unmatched) < len(ids):
                occurrences = counts[_normalize_key(unmatched[0])]
                raise ValueError(
                    f"its document id {truncate_text(unmatched[0], 40)!r}"
                    f" occurs {occurrences} times in"
                    f" {_describe_column(column.name)} of the corpus, expected once"
                )

    def _find_documents(self, terms: list[str]) -> list[int]:
        """Return the indices of the documents that contain every word of `terms`."""
        words = _extract_words(" ".join(terms))
        return [
            index for index, document in enumerate(self.inputs) if words <= _extract_words(document)
        ]


def _extract_words(text: Any) -> set[str]:
    """Return the distinct lowercase words of `str(text)`."""
    return set(re.findall(r"\w+", str(text).lower()))


def is_unnamed_index(name: str) -> bool:
    """Return whether `name` is a header that pandas writes for an unnamed index."""
    if not name.strip():
        return True
    normalized_name = normalize_column_name(name)
    return (
        name.startswith(("U", "_"))
        and normalized_name != ""
        and normalized_name in UNNAMED_INDEX_NAMES
    )


def _is_id_column(name: str) -> bool:
    """Return whether `name` is a conventional header of document ids, or an unnamed index."""
    return normalize_column_name(name) in ID_COLUMN_NAMES or is_unnamed_index(name)


def _have_same_name(key_name: str, id_column: str | None) -> bool:
    """Return whether two headers are equal, ignoring case and surrounding whitespace.

    Return False if `id_column` is None or an unnamed index.
    """
    if id_column is None or is_unnamed_index(id_column):
        return False
    return key_name.strip().lower() == id_column.strip().lower()


def _describe_column(name: str) -> str:
    """Return "the unnamed index" or "the column '<name>'", for use in a message."""
    return (
        "the unnamed index" if is_unnamed_index(name) else f"the column {truncate_text(name, 40)!r}"
    )


def _is_ascending(indices: list[int]) -> bool:
    """Return whether `indices` is strictly increasing; True if it has fewer than two items."""
    return all(previous < current for previous, current in pairwise(indices))


def parse_numbered_ids(ids: list[str]) -> tuple[str, list[int]]:
    """Split ids such as "d1" and "d2" into their common prefix, possibly "", and their numbers.

    Return ("", []) unless every id is the same prefix followed by an integer.
    """
    prefixes = set()
    numbers = []
    for document_id in ids:
        match = NUMBERED_ID.fullmatch(document_id.strip())
        if not match:
            return "", []
        prefixes.add(match["prefix"])
        numbers.append(int(match["number"]))
    return (prefixes.pop(), numbers) if len(prefixes) == 1 else ("", [])


def _format_key(value: Any) -> str:
    """Return `value` as a string without surrounding whitespace, and "" for None."""
    return "" if value is None else str(value).strip()


def _normalize_key(value: Any) -> str:
    """Return `value` as a stripped lowercase string, with a number such as "3.0" as "3"."""
    key = _format_key(value).lower()
    match = ZERO_FRACTION.fullmatch(key)
    return match[1] if match else key


def _match_key_columns(ids: list[str], columns: Sequence[KeyColumn]) -> list[KeyMatch]:
    """Return a match for each of `columns` in which every id occurs once, in a row of its own.

    Values are compared exactly, and if that fails, ignoring letter case and a zero fraction.
    """
    matches = []
    for column in columns:
        for to_key in (_format_key, _normalize_key):
            keys = list(map(to_key, column.values))
            counts = Counter(keys)
            if not all(counts[to_key(document_id)] == 1 for document_id in ids):
                continue
            index_by_key = {key: index for index, key in enumerate(keys)}
            indices = [index_by_key[to_key(document_id)] for document_id in ids]
            if len(set(indices)) == len(indices):
                matches.append(KeyMatch(column.name, indices))
                break
    return matches
