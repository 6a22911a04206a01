"""How a model's labels follow from its scores. Labels are the codes of a LabelEncoder."""

from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from tfidf_spec.core.result import FloatArray, IntArray

DEFAULT_THRESHOLDS = {"predict_proba": 0.5, "decision_function": 0.0}


class DecisionRule(Protocol):
    def choose_labels(self, scores: FloatArray) -> IntArray:
        """Return a row of labels for each row of `scores`."""

    def compute_preferences(self, scores: FloatArray, labels: IntArray) -> FloatArray:
        """Return, for each of the valid `labels`, a number that is highest for the chosen one."""


@dataclass(frozen=True)
class BestScoreRule:
    """The class with the highest score, or with `sign` -1 the nearest cluster."""

    sign: int = 1

    def choose_labels(self, scores: FloatArray) -> IntArray:
        """Return a column with the index of each row's highest `sign` * score. NaN ranks last."""
        ranked = np.where(np.isnan(scores), -np.inf, self.sign * scores)
        return np.asarray(ranked.argmax(axis=1, keepdims=True))

    def compute_preferences(self, scores: FloatArray, labels: IntArray) -> FloatArray:
        """Return `sign` times the score of each class index in `labels`, row by row."""
        return self.sign * np.take_along_axis(scores, labels, axis=1)


@dataclass(frozen=True)
class ThresholdRule:
    """Of two classes, the one at `positive_index` if its score reaches `threshold`."""

    threshold: float
    positive_index: int

    def choose_labels(self, scores: FloatArray) -> IntArray:
        """Return a column of class indices: `positive_index` where its score >= `threshold`."""
        is_positive = scores[:, [self.positive_index]] >= self.threshold
        return np.where(is_positive, self.positive_index, 1 - self.positive_index)

    def compute_preferences(self, scores: FloatArray, labels: IntArray) -> FloatArray:
        """Return the positive class's score minus `threshold`, negated for the other label."""
        excess = scores[:, [self.positive_index]] - self.threshold
        return np.where(labels == self.positive_index, excess, -excess)


@dataclass(frozen=True)
class MultiLabelRule:
    """For each column, the label 1 if its score is above `threshold`, and otherwise 0."""

    threshold: float

    def choose_labels(self, scores: FloatArray) -> IntArray:
        """Return an indicator array: 1 where a score exceeds `threshold`, and 0 elsewhere."""
        return (scores > self.threshold).astype(np.int64)

    def compute_preferences(self, scores: FloatArray, labels: IntArray) -> FloatArray:
        """Return `scores` - `threshold` where the label is 1, and its negation elsewhere."""
        return np.where(labels == 1, scores - self.threshold, self.threshold - scores)


def find_threshold_rule(
    estimators: list[Any], method: str, classes: list[Any]
) -> ThresholdRule | None:
    """Return the rule of the first of `estimators` with a fixed or tuned threshold on `method`.

    Return None if there is none, or unless there are exactly two `classes`.
    """
    for estimator in estimators:
        if not hasattr(estimator, "response_method") or len(classes) != 2:
            continue
        threshold = getattr(estimator, "best_threshold_", getattr(estimator, "threshold", None))
        response_method = estimator.response_method
        if response_method == "auto":
            has_proba = hasattr(estimator, "predict_proba")
            response_method = "predict_proba" if has_proba else "decision_function"
        if threshold is None or response_method != method:
            continue
        if isinstance(threshold, str):  # "auto"
            threshold = DEFAULT_THRESHOLDS[method]
        return ThresholdRule(float(threshold), _get_positive_index(estimator, classes))
    return None


def _get_positive_index(estimator: Any, classes: list[Any]) -> int:
    """Return the index in `classes` of the estimator's positive label, or 1 if it is not there."""
    label = getattr(estimator, "pos_label", None)
    if hasattr(estimator, "_curve_scorer"):  # a tuned threshold takes it from its scorer
        label = estimator._curve_scorer._get_pos_label()
    return classes.index(label) if label in classes else 1
