"""Parse the numbers of a stored table, and infer the precision that they were written with."""

import re
from decimal import Decimal, InvalidOperation
from typing import Any, NamedTuple

import numpy as np

from tfidf_spec.comparison.tolerance import Precision
from tfidf_spec.core.display import truncate_text
from tfidf_spec.core.result import FloatArray, TransformResult
from tfidf_spec.targets.target import PrintedDigits

FLOAT64_DIGITS = 15  # a table with this many significant digits was not rounded
FLOAT32_DIGITS = (8, 9)  # the maximum over many float32 values, each in its shortest form
FLOAT32_SAMPLE_SIZE = 1000
MAX_COINCIDENCE_PROBABILITY = 1e-6
BLANK_VALUES = ("", "-", "–", "—", None)
NUMERIC_TEXT = re.compile(r"[-+−.,\de]*|nan|-?inf", re.IGNORECASE)


class ParsedTable(NamedTuple):
    """The parsed contents of a stored table, and the precision of its numbers."""

    result: TransformResult
    is_float32: bool
    digits: PrintedDigits
    notes: list[str]  # how the table was interpreted, for the report
    term_columns: list[str] | None = None  # the terms in order, if the table has a column for each


def is_number(field: Any) -> bool:
    """Return whether `field` is blank, NaN, infinity, or has only the characters of a number."""
    return field in BLANK_VALUES or NUMERIC_TEXT.fullmatch(str(field).strip()) is not None


def normalize_column_name(name: Any) -> str:
    """Return the column `name` in lowercase, with only its ASCII letters and digits."""
    return re.sub("[^a-z0-9]", "", str(name).lower())


class NumberParser:
    """Parses numbers, and tracks their maximum counts of decimals and of significant digits."""

    def __init__(self) -> None:
        """Start the maximum counts of decimals and of significant digits at 0."""
        self.decimal_count = 0
        self.significant_digit_count = 0

    def parse_number(self, field: Any, line_number: int) -> float:
        """Return `field` as a float, accepting a decimal comma, and update the digit counts.

        Raise ValueError, which cites `line_number`, if it is not a number.
        """
        text = str(field).strip().replace(",", ".").replace("−", "-")
        try:
            if (
                self.significant_digit_count >= FLOAT64_DIGITS
            ):  # more digits cannot change the precision
                return float(text)
            number = Decimal(text)
        except (InvalidOperation, ValueError):
            raise ValueError(
                f"line {line_number} has {truncate_text(str(field), 40)!r}, expected a number"
            ) from None
        _, digits, exponent = number.as_tuple()
        if number.is_finite() and number != 0:
            self.decimal_count = max(self.decimal_count, -int(exponent))
            self.significant_digit_count = max(self.significant_digit_count, len(digits))
        return float(number)

    def infer_precision(self, values: FloatArray) -> tuple[bool, PrintedDigits]:
        """Return (whether the parsed `values` are float32, the digits that they were rounded to).

        The digits are the default, full precision, for integers, for float32 values in their
        shortest form, and if any parsed number had FLOAT64_DIGITS or more significant digits.
        """
        if not self.decimal_count:  # integers are exact counts
            return False, PrintedDigits()
        if self.significant_digit_count >= FLOAT64_DIGITS:
            return np.array_equal(
                values.astype(np.float32), values, equal_nan=True
            ), PrintedDigits()
        sample = values[:FLOAT32_SAMPLE_SIZE]
        if self.significant_digit_count in FLOAT32_DIGITS:
            round_tripped = sample.astype(np.float32).astype(str).astype(np.float64)
            if (round_tripped == sample).all():
                return True, PrintedDigits()
        digits = PrintedDigits(self.decimal_count, self.significant_digit_count)
        return _are_rounded_float32_values(sample, digits), digits


@np.errstate(all="ignore")
def _are_rounded_float32_values(values: FloatArray, digits: PrintedDigits) -> bool:
    """Return whether each of `values` is a float32 that was rounded to `digits`.

    Return False if other numbers would appear so with more than MAX_COINCIDENCE_PROBABILITY.
    """
    values = np.unique(values[np.isfinite(values) & (values != 0)])
    nearest = values.astype(np.float32)
    tolerances = Precision("float64", *digits).get_printing_tolerance(values)
    probabilities = np.minimum(2 * tolerances / np.spacing(abs(nearest)), 1)
    are_all_within_tolerance = (abs(nearest - values) <= tolerances + np.spacing(abs(values))).all()
    return bool(are_all_within_tolerance and probabilities.prod() < MAX_COINCIDENCE_PROBABILITY)
