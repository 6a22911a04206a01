"""The exit code and the number of flips that the gate must report. It imports none of the gate."""

from dataclasses import dataclass
from fractions import Fraction

import numpy as np
import scipy.sparse

from differential.models import compute_outputs, get_threshold_classifier, remove_feature_steps

PASS, DEVIATES, ERROR = 0, 1, 2

# A scenario has no relative error near this value, so the gate's tolerances do not matter.
MAX_EQUAL_ERROR = 1e-4


@dataclass
class Measurement:
    """How an artefact's outputs differ from the model's. None means that it cannot be measured.

    `relative_errors` has the largest error of the features and of the scores, if they are given.
    `flip_margins` has an item for each flip: the model's score of its own label, minus its score
    of the artefact's label.
    """

    is_valid: bool
    relative_errors: list[float]
    score_error: float | None = None
    flip_count: int | None = None
    flip_margins: tuple[float, ...] = ()

    @property
    def is_equal(self):
        return not self.flip_count and max(self.relative_errors, default=0) <= MAX_EQUAL_ERROR


def compute_relative_error(expected, actual):
    """Return the largest difference, relative to the largest expected magnitude if that is over 1.

    It is infinite if the shapes differ.
    """
    if expected.shape != actual.shape:
        return np.inf
    return np.abs(actual - expected).max() / max(1, np.abs(expected).max())


def to_class_scores(model, scores):
    """Return a column per class, such that the decision rule of `model` is the argmax of a row."""
    if scores.shape[1] == 1:
        scores = np.hstack([-scores, scores])
    classifier = get_threshold_classifier(model.estimator)
    if classifier is None:
        return scores
    if hasattr(classifier, "best_threshold_"):
        threshold, positive_column = classifier.best_threshold_, 1
    else:
        threshold, positive_column = classifier.threshold, model.classes.index(classifier.pos_label)
    distance = scores[:, [positive_column]] - threshold
    return np.hstack([-distance, distance] if positive_column == 1 else [distance, -distance])


def apply_decision_rule(model, scores):
    return [model.classes[column] for column in to_class_scores(model, scores).argmax(axis=1)]


def apply_final_estimator(model, features, method):
    """Return the result of `method` of the model, with `features` in place of its own."""
    estimator = remove_feature_steps(model.estimator)
    return getattr(estimator, method)(scipy.sparse.csr_matrix(features))


def derive_labels(model, expected, artefact):
    """Return the artefact's labels, or those that its valid scores or features imply, or None."""
    actual = artefact.outputs
    if actual.labels is not None:
        return actual.labels
    if actual.scores is None:
        return apply_final_estimator(model, actual.features, "predict").tolist()
    if artefact.gives_max_proba or apply_decision_rule(model, expected.scores) != expected.labels:
        return None
    return apply_decision_rule(model, actual.scores)


def measure_artefact(model, score_method, artefact):
    """Compare the outputs of `artefact` with those of `model`, whose scores are `score_method`."""
    expected = compute_outputs(model.estimator, model.documents, score_method)
    actual = artefact.outputs
    pairs = []
    if actual.features is not None:
        pairs.append((expected.features, actual.features))
    if actual.scores is not None and artefact.gives_max_proba:
        pairs.append((expected.scores.max(axis=1), actual.scores.max(axis=1)))
    elif actual.scores is not None:
        pairs.append((expected.scores, actual.scores))

    is_finite = all(np.isfinite(values).all() for _, values in pairs)
    is_valid = is_finite and all(label in model.classes for label in actual.labels or [])
    measurement = Measurement(is_valid, [compute_relative_error(*pair) for pair in pairs])
    if is_finite and actual.scores is not None:
        expected_scores, actual_scores = pairs[-1]
        measurement.score_error = float(np.abs(actual_scores - expected_scores).max())
    if model.classes is None or (actual.labels is None and not is_finite):
        return measurement

    labels = derive_labels(model, expected, artefact)
    if labels is not None:
        rows = [row for row, label in enumerate(labels) if label != expected.labels[row]]
        measurement.flip_count = len(rows)
        if is_valid:
            scores, get_column = to_class_scores(model, expected.scores), model.classes.index
            measurement.flip_margins = tuple(
                scores[row, get_column(expected.labels[row])] - scores[row, get_column(labels[row])]
                for row in rows
            )
    return measurement


def compute_exit_code(artefact, measurement, max_flips, max_score_error, document_count):
    """Return the exit code for `measurement` under the bounds, of which either may be None."""
    if artefact.has_unmapped_output:
        return ERROR
    if not measurement.is_valid:
        return DEVIATES
    if max_flips is None and max_score_error is None:
        return PASS if measurement.is_equal else DEVIATES

    if isinstance(max_flips, str):
        max_flips = Fraction(max_flips.removesuffix("%")) * document_count / 100
    limits = [(measurement.flip_count, max_flips), (measurement.score_error, max_score_error)]
    limits = [(value, bound) for value, bound in limits if bound is not None]
    if any(value is not None and value > bound for value, bound in limits):
        return DEVIATES
    if any(value is None for value, _ in limits):
        return ERROR
    if max_flips is None and max(measurement.flip_margins, default=0) > 2 * max_score_error:
        return DEVIATES
    return PASS
