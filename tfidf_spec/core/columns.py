"""The input of a model: documents, or one record per row for a model over a table."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

# "unknown": read by the user's own code. "unused": present in training, but dropped by the model.
ColumnType = Literal["text", "number", "category", "unknown", "unused"]


@dataclass(frozen=True)
class InputColumn:
    type: ColumnType
    categories: tuple[Any, ...] = ()
    # Set if the model was fitted on columns that have integers for names.
    position: int | None = field(default=None, compare=False)

    @property
    def default_value(self) -> Any:
        """The value in a generated record: "" for text, else the first category, else 1.0."""
        if self.type == "text":
            return ""
        return self.categories[0] if self.categories else 1.0

    @property
    def has_text_categories(self) -> bool:
        """Whether at least one of `categories` is a string."""
        return any(isinstance(category, str) for category in self.categories)


TEXT = InputColumn("text")
Columns = Mapping[str, InputColumn]  # empty for a model over plain text


def get_text_columns(columns: Columns) -> list[str]:
    """Return the names of the `columns` whose type is "text"."""
    return [name for name, column in columns.items() if column.type == "text"]


def build_inputs(
    documents: Sequence[str], columns: Columns, text_column: str | None = None
) -> list[Any]:
    """Return one model input per document: the document itself, or a record if there are `columns`.

    A record has the document in `text_column`, or in every text column if that is None, and
    default values elsewhere.
    """
    if not columns:
        return list(documents)
    defaults = {name: column.default_value for name, column in columns.items()}
    names = [text_column] if text_column else get_text_columns(columns)
    return [defaults | dict.fromkeys(names, document) for document in documents]


def to_model_input(inputs: Sequence[Any], columns: Columns) -> Any:
    """Return `inputs` for a Python model: a list, or a DataFrame if there are `columns`."""
    if not columns:
        return list(inputs)
    import pandas as pd

    series = {}
    for name, column in columns.items():
        # With an inferred dtype, a batch of only missing categories would become numeric.
        dtype = object if column.has_text_categories else None
        label = name if column.position is None else column.position
        series[label] = pd.Series([record[name] for record in inputs], dtype=dtype)
    return pd.DataFrame(series)
