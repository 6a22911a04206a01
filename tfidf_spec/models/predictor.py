"""The steps of the baseline model after its vectorizers: its labels, scores and decision rules."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import numpy as np
from scipy.sparse import csr_matrix, issparse

from tfidf_spec.core.errors import SpecError, describe_error
from tfidf_spec.core.output import to_matrix
from tfidf_spec.core.result import FloatArray, IntArray
from tfidf_spec.models.decision_rules import (
    DEFAULT_THRESHOLDS,
    BestScoreRule,
    DecisionRule,
    MultiLabelRule,
    find_threshold_rule,
)
from tfidf_spec.models.estimators import get_classes, iter_estimators
from tfidf_spec.models.instrumentation import Inference, InstrumentedModel
from tfidf_spec.models.labels import LabelEncoder
from tfidf_spec.targets.inspection import is_pipeline


class BaselineInference(Inference):
    """An inference of the baseline model, whose failure is an error and never a finding."""

    def get_features(self, index: int) -> Any:
        """Return the features of the vectorizer at `index`. Raise SpecError if the model fails."""
        with _wrap_model_errors("transform"):
            return super().get_features(index)

    def get_output(self, method: str) -> Any:
        """Return the output of the model's `method`. Raise SpecError if the model fails."""
        with _wrap_model_errors(method):
            return super().get_output(method)


class Predictor:
    """`sample_inputs` are ordinary inputs, which show the shape and range of each output."""

    def __init__(self, model: InstrumentedModel, sample_inputs: list[Any]) -> None:
        """Collect the estimators and classes of `model`. It runs on `sample_inputs` on demand."""
        self.model = model
        self.sample = BaselineInference(model, sample_inputs)
        self.estimators = list(iter_estimators(model.estimator))
        self.classes = get_classes(model.original)  # empty unless it has one target

    @cached_property
    def has_labels(self) -> bool:
        """Whether the model has a `predict` that returns labels, and not a regressor's numbers."""
        if "predict" not in self.model.methods:
            return False
        is_float = self.sample.get_output("predict").dtype.kind == "f"
        return hasattr(self.model.original, "classes_") or not is_float

    @cached_property
    def label_encoder(self) -> LabelEncoder:
        """An encoder of the labels that `predict` can return, or of `classes` without labels."""
        return LabelEncoder(self._list_valid_labels() if self.has_labels else self.classes)

    @cached_property
    def decision_rules(self) -> dict[str, DecisionRule]:
        """By score method, each rule that reproduces `predict` on the sample."""
        rules = {}
        for method in self.model.methods:
            rule = self._propose_rule(method) if self.has_labels and method != "predict" else None
            if rule and self.is_reproduced_by(rule, method, self.sample).all():
                rules[method] = rule
        return rules

    def create_inference(
        self, inputs: Sequence[Any], features: Mapping[int, Any] | None = None
    ) -> BaselineInference:
        """Return a lazy inference on `inputs`. Sparse `features` replace those of the vectorizers.

        They are keyed by vectorizer index, and their NaN and infinite values become 0.
        """
        converted = {
            index: _convert_features(matrix, self.sample.get_features(index))
            for index, matrix in (features or {}).items()
        }
        return BaselineInference(self.model, inputs, converted)

    def predict_from_step(self, method: str, step_output: Any) -> Any:
        """Return the model's raw labels with `step_output` as the result of "transform:STEP".

        `method` names that step. NaN and infinity become 0. Raise SpecError if the model fails.
        """
        converted = _convert_features(csr_matrix(step_output), self.sample.get_output(method))
        with _wrap_model_errors("predict"):
            return self.model.predict_from_step(method, converted)

    def get_column_names(self, method: str) -> list[str]:
        """Return the feature names of the transform `method`, or [] if it has none."""
        step_name = method.partition(":")[2]
        estimator = self.model.estimator
        try:
            if step_name:
                estimator = estimator[: list(estimator.named_steps).index(step_name) + 1]
            return list(map(str, estimator.get_feature_names_out()))
        except (AttributeError, ValueError):
            return []

    def get_labels(self, inference: Inference) -> IntArray:
        """Return the codes of the model's labels, with one column for each target."""
        return self.label_encoder.encode_labels(to_matrix(inference.get_output("predict"), object))

    def get_scores(
        self, inference: Inference, method: str, columns: Sequence[int] | None = None
    ) -> Any:
        """Return the model's result for `method` as a matrix: only `columns`, unless that is None.

        A binary decision_function d has the columns [-d, d], and max_proba has one column.
        """
        if method == "max_proba":
            return self.get_scores(inference, "predict_proba").max(axis=1, keepdims=True)
        scores = inference.get_output(method)
        scores = scores if issparse(scores) else np.asarray(scores, np.float64)
        if method == "decision_function" and len(self.classes) == 2 and scores.shape[1] == 1:
            scores = np.hstack([-scores, scores])
        return scores if columns is None else scores[:, list(columns)]

    def get_width(self, method: str) -> int | None:
        """Return the number of columns for `method`, or None for a step that returns text."""
        if method == "predict":
            return int(self.sample.get_output(method).shape[1])
        try:
            return int(self.get_scores(self.sample, method).shape[1])
        except (ValueError, TypeError):
            return None

    def is_reproduced_by(self, rule: DecisionRule, method: str, inference: Inference) -> Any:
        """Return a mask of the rows where `rule` gives `predict` from the model's own scores."""
        derived = rule.choose_labels(self.get_scores(inference, method))
        return (derived == self.get_labels(inference)).all(axis=1)

    def compute_margins(
        self, inference: Inference, labels: IntArray, method: str | None = None
    ) -> FloatArray:
        """Return how far the model's scores favour its own label over each of `labels`.

        The scores are those of `method`, or of the first method with a decision rule. The margin
        is infinite for an invalid label, and where no rule reproduces the model's label.
        """
        method = method or next(iter(self.decision_rules), "")
        if method not in self.decision_rules:
            return np.full(labels.shape, np.inf)
        rule, scores = self.decision_rules[method], self.get_scores(inference, method)
        own_labels = rule.choose_labels(scores)
        is_known = self.label_encoder.is_valid(labels)
        is_known &= self.is_reproduced_by(rule, method, inference)[:, None]
        other_labels = np.where(is_known, labels, own_labels)
        margins = rule.compute_preferences(scores, own_labels)
        margins = margins - rule.compute_preferences(scores, other_labels)
        return np.where(is_known, margins, np.inf)

    def _list_valid_labels(self) -> list[Any]:
        """Return every label that `predict` can give, or [] if they are unknown."""
        classes = getattr(self.model.original, "classes_", [])
        if len(classes) and not self.classes:  # a list of classes for each target
            return list(np.unique(np.concatenate(classes)).tolist())
        if self.classes:
            return self.classes if self.get_width("predict") == 1 else [0, 1]
        last_step = self.model.estimator
        while is_pipeline(last_step):
            last_step = last_step[-1]
        centers = getattr(last_step, "cluster_centers_", getattr(last_step, "means_", []))
        return list(range(len(centers)))

    def _propose_rule(self, method: str) -> DecisionRule | None:
        """Return an unverified rule from the scores of `method` to labels, or None if none fits.

        For one target, it is the nearest cluster, the model's threshold or the highest score.
        For a score per binary target, it is a default threshold on each.
        """
        target_count, width = self.get_width("predict"), self.get_width(method)
        class_count = self.label_encoder.class_count
        if target_count == 1 and width == class_count:
            if method == "transform":
                return BestScoreRule(sign=-1)
            return find_threshold_rule(self.estimators, method, self.classes) or BestScoreRule()
        if width == target_count and class_count == 2 and method in DEFAULT_THRESHOLDS:
            return MultiLabelRule(DEFAULT_THRESHOLDS[method])
        return None


@contextmanager
def _wrap_model_errors(method: str) -> Iterator[None]:
    """Re-raise any exception but SpecError as a SpecError that the model's `method` failed."""
    try:
        yield
    except SpecError:
        raise
    except Exception as error:
        raise SpecError(f"the model's own {method} failed: {describe_error(error)}") from None


def _convert_features(matrix: Any, example: Any) -> Any:
    """Return a float copy of the sparse `matrix`, with 0 for NaN and infinity.

    It is dense, or of the same sparse class, as `example` is; and float32 only if `example` is.
    """
    matrix = matrix.astype(np.float32 if example.dtype == np.float32 else np.float64)
    matrix.data = np.nan_to_num(matrix.data, posinf=0, neginf=0)
    matrix.sum_duplicates()
    matrix.eliminate_zeros()  # some trees tell a stored 0 from an absent one
    return type(example)(matrix) if issparse(example) else matrix.toarray()
