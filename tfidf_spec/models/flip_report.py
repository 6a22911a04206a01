"""The changed labels of a corpus: their directions, and the clearest examples with their terms."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from scipy.sparse import csr_matrix, hstack

from tfidf_spec.core.bounds import PredictionMetrics
from tfidf_spec.core.display import escape_unprintable, format_count, quote_text, truncate_text
from tfidf_spec.models.loading import FittedModel
from tfidf_spec.models.predictions import PredictionMeasurement
from tfidf_spec.models.predictor import Predictor

EXAMPLE_COUNT = 5
TERM_COUNT = 3  # per example
DIRECTION_COUNT = 6
MIN_WEIGHT_CHANGE = 1e-6
LABELS_FROM_FEATURES = (
    "It gives no labels, so these are those of the model's own classifier on its features."
)


class FlipReport:
    def __init__(self, model: FittedModel, predictor: Predictor) -> None:
        """Start a report on the labels of `model` that an artefact changes, with none counted."""
        self.model = model
        self.predictor = predictor
        self.directions: Counter[tuple[str, str]] = Counter()
        self.examples: list[dict[str, Any]] = []  # in the form of the JSON report
        self.has_labels_from_features = False

    def add_flips(
        self, measurement: PredictionMeasurement, documents: Mapping[int, tuple[int, str]]
    ) -> None:
        """Count a batch's label changes, and keep the EXAMPLE_COUNT largest margins as examples.

        `documents` maps each row whose label changed to its (corpus index, text). An infinite
        margin is stored as 1. Also record whether the labels were predicted from features.
        """
        self.has_labels_from_features |= measurement.label_source == "features"
        directions = {row: self.format_labels(measurement, row) for row in documents}
        self.directions.update(directions.values())
        for row in sorted(documents, key=lambda row: -measurement.margins[row])[:EXAMPLE_COUNT]:
            old_label, new_label = directions[row]
            example = {
                "document": documents[row][0],
                "text": documents[row][1],
                "from": old_label,
                "to": new_label,
                "margin": float(np.nan_to_num(measurement.margins[row], posinf=1)),
                "terms": self._find_top_contributions(measurement, row),
            }
            self.examples.append(example)
        self.examples.sort(key=lambda example: -example["margin"])
        del self.examples[EXAMPLE_COUNT:]

    def format_labels(self, measurement: PredictionMeasurement, row: int) -> tuple[str, str]:
        """Return the model's and the artefact's label in `row`, as the model spells them."""
        format_row = self.predictor.label_encoder.format_row
        return format_row(measurement.expected_labels[row]), format_row(
            measurement.actual_labels[row]
        )

    def to_json(self, metrics: PredictionMetrics) -> dict[str, Any]:
        """Return the report fields flips, flip_directions, flip_examples and largest_score_error.

        "flips" is None if labels were not compared. An infinite score error is the string "inf".
        """
        directions = self.directions.most_common()
        error = metrics.max_score_error
        return {
            "flips": None if metrics.missing_labels_reason else metrics.flip_count,
            "flip_directions": [{"from": a, "to": b, "count": n} for (a, b), n in directions],
            "flip_examples": self.examples,
            "largest_score_error": "inf" if error == np.inf else error,
        }

    def format_lines(self, metrics: PredictionMetrics, are_all_ties: bool) -> list[str]:
        """Return report lines on changed labels and the largest score error, each if applicable.

        `are_all_ties` adds a note that rounding can explain every changed label.
        """
        lines = self._format_flips(metrics, are_all_ties) if self.predictor.has_labels else []
        if metrics.max_score_error is not None:
            lines.append(f"The largest score error is {metrics.max_score_error:.3g}.")
        return lines

    def _format_flips(self, metrics: PredictionMetrics, are_all_ties: bool) -> list[str]:
        """Return lines with the count of changed labels, their commonest directions and examples.

        If none changed, or they could not be counted, return one line that says so.
        """
        if metrics.missing_labels_reason:
            return [f"flips: not counted, because {metrics.missing_labels_reason}."]
        if not metrics.flip_count and self.has_labels_from_features:
            return ["flips: 0. Given its features, the model's own classifier changes no label."]
        if not metrics.flip_count:
            return ["flips: 0. No label changes."]
        directions = ", ".join(
            f"{count:,} from {old} to {new}"
            for (old, new), count in self.directions.most_common(DIRECTION_COUNT)
        )
        changed = format_count(metrics.flip_count, "changed label")
        lines = [escape_unprintable(f"flips: {metrics.flip_count:,}. Of {changed}, {directions}.")]
        if self.has_labels_from_features:
            lines.append(f"  {LABELS_FROM_FEATURES}")
        if are_all_ties:
            lines.append("  Each is at a tie, where rounding may go either way.")
        for example in self.examples:
            change = escape_unprintable(f"{example['from']} to {example['to']}")
            text = truncate_text(quote_text(example["text"]), 70)
            lines.append(f"  document {example['document']}, {change}: {text}")
            for term in example["terms"]:
                weights = f"{term['actual']:.3f}, not {term['expected']:.3f}"
                lines.append(f"    {truncate_text(quote_text(term['term']), 40)} is {weights}")
        return lines

    def _find_top_contributions(
        self, measurement: PredictionMeasurement, row: int
    ) -> list[dict[str, Any]]:
        """Return {"term", "expected", "actual"} for up to TERM_COUNT changed weights in `row`.

        For a linear classifier, they are those that favour the new label most; otherwise, those
        that changed most. Return [] if `measurement` has no features.
        """
        if not measurement.features:
            return []
        inference, features = measurement.inference, measurement.features
        expected = hstack([csr_matrix(inference.get_features(i)[row : row + 1]) for i in features])
        expected = expected.tocsr()
        actual = hstack([matrix[row] for matrix in features.values()], "csr")
        change = (actual - expected).tocoo()
        labels = [measurement.expected_labels[row, 0], measurement.actual_labels[row, 0]]
        coefficients = self._get_coefficient_differences(expected.shape[1], change.col, labels)
        contributions = abs(change.data) if coefficients is None else change.data * coefficients
        terms = [term for spec in self.model.vectorizers for term in spec.terms]
        return [
            {
                "term": terms[change.col[index]],
                "expected": float(expected[0, change.col[index]]),
                "actual": float(actual[0, change.col[index]]),
            }
            for index in np.argsort(-contributions)[:TERM_COUNT]
            if contributions[index] > 0 and MIN_WEIGHT_CHANGE < abs(change.data[index]) < np.inf
        ]

    def _get_coefficient_differences(self, width: int, columns: Any, labels: Sequence[int]) -> Any:
        """Return how much each of `columns` favours the second of `labels` over the first.

        Return None if either label code is not a class, or unless the model is a Pipeline that
        ends in a linear or Naive Bayes classifier over `width` features.
        """
        classifier = getattr(self.predictor.model.estimator, "steps", [("", None)])[-1][1]
        coefficients = getattr(classifier, "coef_", getattr(classifier, "feature_log_prob_", None))
        class_count = len(self.predictor.classes)
        if coefficients is None or max(labels) >= class_count:
            return None
        coefficients = csr_matrix(coefficients)
        if coefficients.shape not in ((1, width), (class_count, width)):
            return None
        selected = coefficients[:, columns].toarray()
        if len(selected) == 1:
            selected = np.vstack([np.zeros_like(selected), selected])
        return selected[labels[1]] - selected[labels[0]]
