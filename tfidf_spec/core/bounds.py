"""How far an artefact's predictions are from the model's, and how far the user allows."""

import re
from fractions import Fraction
from math import floor, inf
from typing import NamedTuple

from msgspec import Struct

from tfidf_spec.core.display import format_count


class PredictionMetrics(NamedTuple):
    document_count: int = 0
    flip_count: int = 0  # documents whose label changes
    missing_labels_reason: str | None = None  # why flip_count is incomplete
    max_flip_margin: float = 0.0  # of the model's own scores between its label and a changed one
    max_score_error: float | None = None  # None if the artefact gives no scores

    def merge_metrics(self, other: "PredictionMetrics") -> "PredictionMetrics":
        """Return the metrics of both sets of documents: counts are summed, maxima take the larger.

        The first `missing_labels_reason` that is set is kept.
        """
        errors = [m.max_score_error for m in (self, other) if m.max_score_error is not None]
        return PredictionMetrics(
            self.document_count + other.document_count,
            self.flip_count + other.flip_count,
            self.missing_labels_reason or other.missing_labels_reason,
            max(self.max_flip_margin, other.max_flip_margin),
            max(errors, default=None),
        )


class Bounds(Struct, frozen=True, forbid_unknown_fields=True, rename="kebab"):
    """The table [bounds] of a config. The field names are stored data."""

    max_flips: int | str | None = None  # a count, or a percentage such as "0.1%"
    max_score_error: float | None = None

    def __post_init__(self) -> None:
        """Raise ValueError if `max_flips` is malformed, or `max_score_error` is not in [0, inf)."""
        flips, error = self.max_flips, self.max_score_error
        if flips is not None and not re.fullmatch(r"\d+|\d*\.?\d+ ?%", str(flips), re.ASCII):
            raise ValueError(
                f"max-flips must be a count such as 3 or a share such as 0.1%, not {flips}"
            )
        if error is not None and not 0 <= error < inf:
            raise ValueError(f"max-score-error must be a number from 0 up, not {error}")

    @property
    def are_given(self) -> bool:
        """Whether `max_flips` or `max_score_error` is set."""
        return self != Bounds()

    def describe_violation(self, metrics: PredictionMetrics) -> str | None:
        """Return a message on the first bound that `metrics` exceeds, or None if it exceeds none.

        Without `max_flips`, a label change whose margin is over twice `max_score_error` is also a
        violation. `max_score_error` is ignored if `metrics` has no scores.
        """
        max_error = self.max_score_error
        if self.max_flips is not None and metrics.flip_count > self._get_flip_limit(metrics):
            return f"{format_count(metrics.flip_count, 'flip')}, over --max-flips {self.max_flips}"
        if max_error is None or metrics.max_score_error is None:
            return None
        if metrics.max_score_error > max_error:
            error = f"{metrics.max_score_error:.3g}"
            return f"a score is off by {error}, over --max-score-error {max_error:g}"
        if self.max_flips is None and metrics.max_flip_margin > 2 * max_error:
            return f"a label changes that no score error of {max_error:g} would change"
        return None

    def describe_missing_metric(self, metrics: PredictionMetrics) -> str | None:
        """Return why a bound that is set cannot be checked on `metrics`, or None if all can.

        `max_flips` needs labels for every document, and `max_score_error` needs scores.
        """
        if self.max_flips is not None and metrics.missing_labels_reason:
            return f"--max-flips needs labels to count, and {metrics.missing_labels_reason}"
        if self.max_score_error is not None and metrics.max_score_error is None:
            return "--max-score-error needs scores, and it gives none"
        return None

    def _get_flip_limit(self, metrics: PredictionMetrics) -> int:
        """Return `max_flips` as a count. A percentage is of `document_count`, rounded down."""
        number, percent_sign, _ = str(self.max_flips).partition("%")
        if percent_sign:
            return floor(Fraction(number) * metrics.document_count / 100)
        return int(number)
