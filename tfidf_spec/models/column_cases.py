"""Records that vary every column of a model over a table, so that no column goes unchecked."""

from collections.abc import Sequence
from itertools import batched
from math import nan
from random import Random
from typing import Any

from tfidf_spec.core.case import Case
from tfidf_spec.core.columns import InputColumn, get_text_columns
from tfidf_spec.core.errors import SpecError
from tfidf_spec.models.predictor import Predictor

# Whole numbers from 0 up, which every numeric type of an artefact's input can hold.
SMALL_NUMBERS = (0.0, 1.0, 2.0, 3.0, 5.0, 8.0, 13.0)
LARGE_NUMBERS = (30.0, 100.0, 300.0, 1e3, 1e4, 1e5, 1e6)
UNSEEN_CATEGORY = "unseen category"
MAX_CATEGORY_COUNT = 1000
RANDOM_RECORD_COUNT = 200
RECORDS_PER_CASE = 48  # within the smallest max_documents that an artefact may declare
BASE_RECORD_COUNT = 3  # each has other texts, so that some are near a decision


def build_column_cases(predictor: Predictor, text_column: str) -> dict[str, Case]:
    """Return cases, keyed by batch number, that vary each non-text column alone, then all at once.

    `text_column` supplies the documents of each case. Values that the model rejects are left out.
    The records that vary all columns are random, with a fixed seed.
    """
    columns, sample = predictor.model.columns, predictor.sample.inputs
    bases = sample[:BASE_RECORD_COUNT]
    values_by_column = {
        name: _select_accepted_values(predictor, name, _list_values(column))
        for name, column in columns.items()
        if column.type != "text"
    }
    records = [
        base | {name: value}
        for name, values in values_by_column.items()
        for value in values
        for base in bases
    ]
    random = Random(0)
    for index in range(RANDOM_RECORD_COUNT):
        # A large number decides the label by itself, so most records have none.
        excluded = LARGE_NUMBERS if index % 4 else ()
        record = {name: random.choice(sample[:8])[name] for name in get_text_columns(columns)}
        for name, values in values_by_column.items():
            candidates = [value for value in values if value not in excluded]
            record[name] = random.choice(candidates or [columns[name].default_value])
        records.append({name: record[name] for name in columns})
    return {
        str(number): Case((), tuple(record[text_column] for record in batch), records=batch)
        for number, batch in enumerate(batched(records, RECORDS_PER_CASE, strict=False))
    }


def _list_values(column: InputColumn) -> list[Any]:
    """Return the test values for a non-text `column`.

    For a category: an evenly spaced sample of at most MAX_CATEGORY_COUNT categories, and an unseen
    one if they are strings. Otherwise: fixed floats from 0 to 1e6, and NaN if its type is "number".
    """
    if column.type != "category":
        missing = [nan] if column.type == "number" else []
        return [*SMALL_NUMBERS, *LARGE_NUMBERS, *missing]
    step = len(column.categories) // MAX_CATEGORY_COUNT + 1
    unseen = [UNSEEN_CATEGORY] if column.has_text_categories else []
    return [*column.categories[::step], *unseen]


def _select_accepted_values(predictor: Predictor, name: str, values: Sequence[Any]) -> list[Any]:
    """Return those of `values` in the column `name` for which the model raises no error."""
    base = predictor.sample.inputs[0]
    try:
        inference = predictor.create_inference([base | {name: value} for value in values])
        inference.get_output(predictor.model.methods[0])
    except SpecError:
        if len(values) == 1:
            return []
        middle = len(values) // 2
        halves = (values[:middle], values[middle:])
        return [
            value for half in halves for value in _select_accepted_values(predictor, name, half)
        ]
    return list(values)
