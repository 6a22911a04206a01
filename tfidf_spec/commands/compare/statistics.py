"""How much differs in one split of a corpus, and how much there was to compare."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from math import isfinite
from typing import Any

import numpy as np

from tfidf_spec.comparison.mismatch import Mismatch
from tfidf_spec.comparison.tolerance import Precision
from tfidf_spec.core.display import format_count
from tfidf_spec.core.result import FloatArray
from tfidf_spec.reporting.verdict import Summary


@dataclass
class ComparisonStatistics:
    document_count: int = 0
    differing_count: int = 0
    differing_terms: set[str] = field(default_factory=set)
    max_error: float = 0.0  # of a weight
    has_rows: bool = True  # False if the target gave an error for a batch
    has_feature_mismatch: bool = False
    column_count: int = 0
    weight_count: int = 0  # that were compared and are not 0
    visible_weight_count: int = 0  # those that do not round to 0 at a table's printed digits

    def add_weights(self, weights: FloatArray, column_count: int, precision: Precision) -> None:
        """Add the non-zero `weights` to `weight_count`, and raise `column_count` to the maximum.

        Also add to `visible_weight_count` those that do not round to 0 at `precision`.
        """
        self.column_count = max(self.column_count, column_count)
        self.weight_count += int(np.count_nonzero(weights))
        is_visible = abs(weights) > precision.get_printing_tolerance(weights)
        self.visible_weight_count += int(np.count_nonzero(is_visible))

    def add_batch(self, document_count: int, mismatches: Sequence[Mismatch]) -> None:
        """Add `document_count` documents, and the differing rows and terms of `mismatches`.

        Update `max_error`. If the batch gave an error in place of rows, all its documents differ.
        """
        self.document_count += document_count
        if all(mismatch.is_value_mismatch for mismatch in mismatches):
            self.differing_count += len({row for mismatch in mismatches for row in mismatch.rows})
        else:
            self.differing_count += document_count
            self.has_rows = False
        for mismatch in mismatches:
            if mismatch.is_feature_mismatch:
                self.has_feature_mismatch = True
                self.differing_terms.update(mismatch.terms)
                self.max_error = max(self.max_error, mismatch.max_error)

    def get_inconclusive_reason(self) -> str | None:
        """Return why the compared weights are no evidence, or None if they are.

        They are none if there are columns and every weight is 0, or if more than half of the
        non-zero weights round to 0 at the table's digits.
        """
        if self.column_count and not self.weight_count:
            return "every weight that was compared is 0, as when no document holds a known term"
        if 2 * self.visible_weight_count < self.weight_count:
            rounded_count = self.weight_count - self.visible_weight_count
            return (
                f"{rounded_count:,} of the {self.weight_count:,} weights round to 0 at the table's"
                " digits; store more of them"
            )
        return None

    def to_json(self) -> dict[str, Any]:
        """Return the counts documents, differing_documents and differing_terms, and largest_error.

        A non-finite error is the string "inf".
        """
        return {
            "documents": self.document_count,
            "differing_documents": self.differing_count,
            "differing_terms": len(self.differing_terms),
            "largest_error": self.max_error if isfinite(self.max_error) else "inf",
        }

    def __str__(self) -> str:
        """Return a one-line summary of how many documents differ, and in what."""
        documents = format_count(self.document_count, "document")
        terms = format_count(len(self.differing_terms), "term")
        verb = "differs" if self.differing_count == 1 else "differ"
        differing = f"{self.differing_count:,} of {documents} {verb}"
        if not self.has_rows:
            return f"There were no rows to compare for {self.differing_count:,} of {documents}."
        if self.differing_count and self.differing_terms:
            return f"{differing}, in {terms}. The largest error is {self.max_error:.3g}."
        if self.differing_count and self.has_feature_mismatch:
            return f"{differing}, in the number of columns."
        if self.differing_count:
            return f"{differing}, in labels, scores or other outputs."
        if self.differing_terms:
            rows = f"The weights of {documents} are right."
            return f"The vocabulary or its idf differs in {terms}. {rows}"
        return f"No difference in {documents}."


def summarize_splits(statistics: Mapping[str, ComparisonStatistics]) -> Summary:
    """Return a summary with a line for each split, labelled by name if there are several."""
    lines = [
        f"{name:<14} {split}" if len(statistics) > 1 else str(split)
        for name, split in statistics.items()
    ]
    parts = {name: split.to_json() for name, split in statistics.items()}
    return Summary("on this corpus", lines, details={"parts": parts})
