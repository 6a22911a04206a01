"""The tolerances of every comparison. docs/spec.md derives the figures."""

from typing import Any, NamedTuple

import numpy as np

BASE_TOLERANCE = {"float64": 1e-12, "float32": 1e-6}
# Summing k numbers one by one can cost k roundings, each of half a unit in the last place.
UNIT_ROUNDOFF = {"float64": 2.0**-53, "float32": 2.0**-24}
MAX_RELATIVE_TOLERANCE = 0.004  # float32 reaches it in a row of about 2^16 terms
SCORE_ROUNDING_COUNT = 1024


class Precision(NamedTuple):
    """The precision of a target's weights and idf values."""

    dtype: str = "float64"
    # For numbers that were stored as text, the most decimals and significant digits in any.
    decimals: int | None = None
    significant_digits: int = 17
    last_digit_units: float = 0.5  # only the diagnosis allows more

    def get_relative_tolerance(self, rounding_count: Any = 0) -> Any:
        """Return the relative error allowed in a row that accumulates `rounding_count` errors.

        It is BASE_TOLERANCE plus one UNIT_ROUNDOFF per rounding, at most MAX_RELATIVE_TOLERANCE.
        """
        tolerance = BASE_TOLERANCE[self.dtype] + UNIT_ROUNDOFF[self.dtype] * rounding_count
        return np.minimum(tolerance, MAX_RELATIVE_TOLERANCE)

    def get_printing_tolerance(self, expected: Any) -> Any:
        """Return the absolute error that rounding to text may add to each `expected` value.

        It is `last_digit_units` of the last printed digit, by `decimals` or `significant_digits`,
        whichever is coarser. Return the scalar 0 if `decimals` is None.
        """
        if self.decimals is None:
            return 0
        exponent = np.floor(np.log10(np.maximum(abs(expected), 1e-300)))
        last_significant_digit = 10.0 ** (exponent - self.significant_digits + 1)
        return self.last_digit_units * np.maximum(10.0**-self.decimals, last_significant_digit)

    def find_weight_mismatches(
        self, expected: Any, actual: Any, rounding_counts: Any, condition_numbers: Any = 0
    ) -> Any:
        """Return a boolean mask of the `actual` weights outside the tolerance. NaN always is.

        The tolerance is relative to `expected`, and grows with the `rounding_counts` of each row
        and with `condition_numbers`, the factor by which each idf amplifies a rounding error. Where
        `expected` is 0, it is BASE_TOLERANCE. Any error from printing with `decimals` is added.
        """
        relative = self.get_relative_tolerance(rounding_counts)
        relative = relative + UNIT_ROUNDOFF[self.dtype] * condition_numbers
        tolerance = np.where(expected == 0, BASE_TOLERANCE[self.dtype], relative * abs(expected))
        tolerance = tolerance + self.get_printing_tolerance(expected)
        return np.logical_not(abs(actual - expected) <= tolerance)

    def find_idf_mismatches(self, expected: Any, actual: Any) -> Any:
        """Return a boolean mask of the `actual` idf values outside the tolerance. NaN always is.

        The tolerance is BASE_TOLERANCE times max(|expected|, 1).
        """
        tolerance = BASE_TOLERANCE[self.dtype] * np.maximum(abs(expected), 1)
        return np.logical_not(abs(actual - expected) <= tolerance)


class ScorePrecision(NamedTuple):
    """The precision of the steps after the vectorizer."""

    dtype: str
    term_count: int = 0  # in a sum that runs over every column

    def compute_tolerance(self, expected: Any, score_range: Any, is_distance: bool = False) -> Any:
        """Return the absolute error allowed in each of the `expected` scores.

        It is 4 * BASE_TOLERANCE * |expected| plus a proportion of `score_range`, since a small
        score may be a sum of large terms that cancelled. The proportion grows with `term_count` up
        to MAX_RELATIVE_TOLERANCE. `is_distance` raises it to at least sqrt(32 * UNIT_ROUNDOFF).
        """
        base, unit = BASE_TOLERANCE[self.dtype], UNIT_ROUNDOFF[self.dtype]
        rounding_count = SCORE_ROUNDING_COUNT + 4 * self.term_count
        proportion = min(base + unit * rounding_count, MAX_RELATIVE_TOLERANCE)
        if is_distance:  # near 0, a distance has the square root of its square's error
            proportion = max(proportion, (32 * unit) ** 0.5)
        return proportion * score_range + 4 * base * abs(expected)
