"""Convert the fields of a row to a document: one text, or the record that a model takes."""

import json
from collections.abc import Hashable, Sequence
from math import nan
from typing import Any

from tfidf_spec.core.columns import Columns, InputColumn
from tfidf_spec.core.display import truncate_text
from tfidf_spec.readers.delimited import find_column_index, format_missing_column_message

# In lowercase, what pandas.read_csv takes for a missing value.
MISSING_VALUES = frozenset(["", "na", "n/a", "#n/a", "#na", "<na>", "nan", "-nan", "null", "none"])
BOOLEANS = {"true": True, "false": False}


class FieldSelector:
    """Selects the text `column` of each row, or else the `columns` of a model.

    With no header, `column` is a number from 1. Raise ValueError if a required column is absent.
    """

    def __init__(self, header: list[str], column: str | None, columns: Columns) -> None:
        """Find the indices of the model's `columns` or, if there are none, of `column`.

        If `header` is empty, `column` is a 1-based number. Raise ValueError for a missing column.
        """
        self.columns = columns
        if columns:
            self.indices = _find_model_columns(header, columns)
        else:
            name = column or ""
            index = find_column_index(header, name) if header else int(name) - 1
            if index is None or not name:
                raise ValueError(format_missing_column_message(header, name))
            self.indices = {name: index}

    def parse_document(self, line: int, fields: Sequence[Any]) -> Any:
        """Return the text in `fields`, or for a model's columns a dict from name to parsed value.

        Raise ValueError, which cites the line number `line`, if a field is absent or invalid.
        """
        try:
            if max(self.indices.values()) >= len(fields):
                raise ValueError(f"there is no column {max(self.indices)}")
            values = {name: fields[index] for name, index in self.indices.items()}
            if not self.columns:
                return _require_text("the document", *values.values())
            return {
                name: _parse_field(name, values.get(name, column.default_value), column)
                for name, column in self.columns.items()
            }
        except ValueError as error:
            raise ValueError(f"line {line}: {error}") from None


def _find_model_columns(header: list[str], columns: Columns) -> dict[str, int]:
    """Return {name: index in `header`} for the model's `columns`, omitting absent unused ones.

    Positional columns are matched in order to the headers that are integers, if there are as many.
    Raise ValueError if a required column is absent.
    """
    numbered = [index for index, name in enumerate(header) if name.strip().isdecimal()]
    if len(numbered) == len(columns) and all(c.position is not None for c in columns.values()):
        return dict(zip(columns, numbered, strict=True))
    required = [name for name, column in columns.items() if column.type != "unused"]
    indices = {}
    for name in columns:
        index = find_column_index(header, name)
        if index is not None:
            indices[name] = index
        elif name in required:
            names = ", ".join(map(repr, required))
            raise ValueError(
                f"{format_missing_column_message(header, name)}; the model takes {names}"
            )
    return indices


def _require_text(description: str, value: Any) -> str:
    """Return `value` if it is a string. Otherwise raise ValueError that cites `description`."""
    if not isinstance(value, str):
        raise ValueError(f"{description} is {json.dumps(value, default=str)[:40]}, not a string")
    return value


def _parse_field(name: str, value: Any, column: InputColumn) -> Any:
    """Convert `value` to the type that the model was fitted on, since CSV fields are all text.

    A text `column` requires a string. In any other, a string becomes a known category, a missing
    value, a bool or a float, or else stays a string if the column allows that. None is missing, an
    unhashable value becomes a string, and any other is unchanged. Raise ValueError, which cites the
    column `name`, if `value` is invalid.
    """
    if column.type == "text":
        return _require_text(f"its {name!r}", value)
    if value is None:
        return _get_missing_value(column)
    if not isinstance(value, str):
        return value if isinstance(value, Hashable) else str(value)
    for category in column.categories:
        if str(category) == value:
            return category
    word = value.strip().lower()
    if word in MISSING_VALUES:
        return _get_missing_value(column)
    if column.has_text_categories:
        return value
    if word in BOOLEANS:
        return BOOLEANS[word]
    try:
        return float(word)
    except ValueError:
        if column.type in ("unknown", "unused"):
            return value
        problem = f"{truncate_text(value, 40)!r} in the column {name!r} is not a number"
        raise ValueError(f"{problem}; write it as 1234.5") from None


def _get_missing_value(column: InputColumn) -> Any:
    """Return the value for a missing field: None if that is a category of `column`, else NaN."""
    return None if None in column.categories else nan
