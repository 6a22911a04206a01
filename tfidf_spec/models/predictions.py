"""Measure, from end to end, which labels an artefact changes and how far its scores are off."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from tfidf_spec.core.bounds import PredictionMetrics
from tfidf_spec.core.output import Output, to_matrix
from tfidf_spec.core.result import FloatArray, IntArray
from tfidf_spec.models.instrumentation import Inference
from tfidf_spec.models.output_comparison import find_unequal_cells
from tfidf_spec.models.predictor import Predictor

# The labels are the artefact's own, or follow from its scores, or from its features.
LabelSource = Literal["labels", "scores", "features"]
NO_LABELS = "the model predicts no labels"
NO_DECISION_RULE = "its scores do not determine the model's labels; return the labels too"
NO_USABLE_FEATURES = "it gives no labels, and the model cannot take its features"
INVALID_SCORE_LABEL = "nan"


@dataclass(frozen=True)
class PredictionMeasurement:
    """The predictions of both sides for one batch. Labels are the codes of a LabelEncoder."""

    inference: Inference
    score_error: float | None
    features: Mapping[int, Any] | None  # the artefact's, by vectorizer, if the model can take them
    missing_labels_reason: str | None = None
    label_source: LabelSource | None = None
    expected_labels: Any = None
    actual_labels: Any = None
    margins: Any = None  # for each row; see Predictor.compute_margins

    @property
    def flipped_rows(self) -> list[int]:
        """The indices of the rows in which any label differs; [] also if none were compared."""
        if self.label_source is None:
            return []
        is_flipped = (self.expected_labels != self.actual_labels).any(axis=1)
        return list(np.flatnonzero(is_flipped).tolist())

    def to_metrics(self) -> PredictionMetrics:
        """Return the batch's document and flip counts, largest flip margin and score error.

        The margin is 0 if no label changed, or if the labels were derived from scores.
        """
        flipped_rows = self.flipped_rows
        # A label that follows from a score changes only as far as that score's error allows.
        has_margins = flipped_rows and self.label_source != "scores"
        return PredictionMetrics(
            document_count=len(self.inference.inputs),
            flip_count=len(flipped_rows),
            missing_labels_reason=self.missing_labels_reason,
            max_flip_margin=float(self.margins[flipped_rows].max()) if has_margins else 0.0,
            max_score_error=self.score_error,
        )


def measure_predictions(
    predictor: Predictor,
    inference: Inference,
    outputs: Sequence[Output],
    features: Mapping[int, Any] | None,
) -> PredictionMeasurement:
    """Return the labels and largest score error of the mapped `outputs` against `inference`.

    The artefact's labels are its own, else derived from its scores, else predicted from its
    `features` (by vectorizer index). If there are none, `missing_labels_reason` says why.
    """
    bounded = _select_bounded_outputs(predictor, outputs)
    errors = [_compute_score_error(predictor, inference, output) for output in bounded]
    score_error = max(errors, default=None)
    if not predictor.has_labels:
        return PredictionMeasurement(inference, score_error, features, NO_LABELS)

    expected = predictor.get_labels(inference)
    source: LabelSource
    actual: IntArray | None
    if label_outputs := [output for output in outputs if output.kind == "labels"]:
        source, actual = "labels", _merge_labels(predictor, expected, label_outputs)
    elif any(output.kind == "scores" for output in outputs):
        source, actual = "scores", _derive_labels_from_scores(predictor, inference, outputs)
    else:
        source, actual = "features", _predict_from_features(predictor, inference, outputs, features)
    if actual is None:
        reason = NO_DECISION_RULE if source == "scores" else NO_USABLE_FEATURES
        return PredictionMeasurement(inference, score_error, features, reason)
    margins = np.zeros(len(expected))
    if (expected != actual).any():
        method = bounded[0].method.replace("max_proba", "predict_proba") if bounded else None
        margins = predictor.compute_margins(inference, actual, method).max(axis=1)
    return PredictionMeasurement(
        inference, score_error, features, None, source, expected, actual, margins
    )


def _select_bounded_outputs(predictor: Predictor, outputs: Sequence[Output]) -> list[Output]:
    """Return the outputs that --max-score-error applies to: probabilities, or else all scores.

    For a model that only transforms, return all `outputs`.
    """
    if not predictor.model.predicts:
        return list(outputs)
    scores = [output for output in outputs if output.kind == "scores"]
    return [output for output in scores if output.method.endswith("_proba")] or scores


def _compute_score_error(predictor: Predictor, inference: Inference, output: Output) -> float:
    """Return the largest absolute error of `output`; infinity if only one side has a NaN."""
    expected = predictor.get_scores(inference, output.method, output.columns)
    return float(find_unequal_cells(expected, output.values).compute_errors().max(initial=0))


def _merge_labels(predictor: Predictor, expected: IntArray, outputs: Sequence[Output]) -> IntArray:
    """Return the label codes `expected`, each replaced by that of the last output that differs."""
    merged = expected
    for output in outputs:
        labels = predictor.label_encoder.encode_labels(output.values)
        merged = np.where(labels != expected, labels, merged)
    return merged


def _derive_labels_from_scores(
    predictor: Predictor, inference: Inference, outputs: Sequence[Output]
) -> IntArray | None:
    """Return the label codes that a decision rule of the model gives for the scores in `outputs`.

    An all-NaN row gets the code of the label "nan". Return None unless some rule has scores
    for all classes, and gives every label of `inference` from the model's own scores.
    """
    for method, rule in predictor.decision_rules.items():
        scores = _assemble_scores(predictor, [o for o in outputs if o.method == method])
        if scores is not None and predictor.is_reproduced_by(rule, method, inference).all():
            labels = rule.choose_labels(scores)
            [[invalid_code]] = predictor.label_encoder.encode_labels(
                np.array([[INVALID_SCORE_LABEL]])
            )
            return np.where(np.isnan(scores).all(axis=1, keepdims=True), invalid_code, labels)
    return None


def _assemble_scores(predictor: Predictor, outputs: Sequence[Output]) -> FloatArray | None:
    """Return a matrix with a column per class from `outputs` of one method; None if incomplete.

    Of two classes, a missing one gets 1 - p for a probability, and otherwise the negated score.
    """
    by_column = {}
    for output in outputs:
        if output.columns is None:
            return np.asarray(output.values)
        by_column[output.columns[0]] = output.values[:, 0]
    class_count = len(predictor.classes)
    if class_count == 2 and len(by_column) == 1:
        [(column, scores)] = by_column.items()
        by_column[1 - column] = 1 - scores if outputs[0].method == "predict_proba" else -scores
    if not by_column or len(by_column) < class_count:
        return None
    return np.column_stack([by_column[column] for column in range(class_count)])


def _predict_from_features(
    predictor: Predictor,
    inference: Inference,
    outputs: Sequence[Output],
    features: Mapping[int, Any] | None,
) -> IntArray | None:
    """Return the label codes that the model's later steps give for the artefact's features.

    Use the first of `outputs` that is a Pipeline step's, else `features`; with neither, None.
    """
    for output in outputs:
        if output.method in predictor.model.step_methods:
            labels = predictor.predict_from_step(output.method, output.values)
            return predictor.label_encoder.encode_labels(to_matrix(labels, object))
    if features is None:
        return None
    return predictor.get_labels(predictor.create_inference(inference.inputs, features))
