"""Run a fitted model with a hook on each vectorizer. The model is never refitted or changed.

    input  ->  one or more vectorizers  ->  later steps  ->  labels and scores

The hooks are set on a shallow copy. They record the features of each vectorizer, and let other
features replace them, whatever the structure of the model around them.
"""

import warnings
from collections.abc import Mapping, Sequence
from contextlib import suppress
from copy import copy
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from tfidf_spec.core.columns import Columns, to_model_input
from tfidf_spec.core.errors import SpecError, describe_error
from tfidf_spec.core.output import MODEL_METHODS, to_matrix
from tfidf_spec.models.estimators import (
    find_user_code,
    is_active_step,
    is_container,
    is_instance_of,
    is_vectorizer,
)
from tfidf_spec.targets.estimator import get_feature_names
from tfidf_spec.targets.inspection import is_fitted, is_pipeline

CHUNK_SIZE = 2000  # rows per call of the model, since a later step may make them dense
NOT_FITTED = "it is not fitted; fit it first, or name its class to check how it fits"


@dataclass(eq=False)
class VectorizerHook:
    """One vectorizer of a model, with the TfidfTransformer after it if there is one."""

    steps: tuple[Any, ...] = ()
    path: tuple[str, ...] = ()  # the names of the enclosing union or column branches
    weight: float = 1.0  # the product of their transformer_weights
    follows_user_code: bool = False
    column: str | None = None  # the table column that supplies its text
    is_direct: bool = False  # whether it receives that text unchanged
    documents: Any = None  # received in the current call of the model
    features: Any = None  # returned in the current call of the model

    def get_terms(self) -> list[str] | None:
        """Return the vectorizer's feature names, or None if it has no readable vocabulary."""
        if hasattr(self.steps[0], "vocabulary_"):
            with suppress(Exception):
                return get_feature_names(self.steps[0])
        return None

    def compute_features(self, documents: Any) -> Any:
        """Return `documents` transformed by each of `steps` in turn, without recording anything."""
        for step in self.steps:
            documents = step.transform(documents)
        return documents

    def transform(self, documents: Any) -> Any:
        """Return a copy of `features`. If it is None, first compute it and record `documents`.

        This replaces the `transform` method of the hooked vectorizer.
        """
        if self.features is None:
            self.documents = documents
            self.features = self.compute_features(documents)
        return self.features.copy()  # a later step may work in place


class InstrumentedModel:
    """A copy of `model` with hooks. Call `activate_hooks` before running it."""

    def __init__(self, model: Any) -> None:
        """Hook each vectorizer in a copy of `model`, or of its `best_estimator_` if it has one.

        A vectorizer, or a transformer with none inside, gets a single hook around the whole. Raise
        SpecError if it has no prediction or transform method, or a vectorizer takes files as input.
        """
        self.original = model
        self.estimator = getattr(model, "best_estimator_", model)
        self.methods = [name for name in MODEL_METHODS if hasattr(self.estimator, name)]
        if not self.methods:
            raise SpecError(_describe_non_model(self.estimator))
        self.columns: Columns = {}
        self.hooks: list[VectorizerHook] = []
        self.hooked = self.estimator
        if is_container(self.estimator):
            self.hooked = self._insert_hooks(self.estimator, VectorizerHook())
        self.has_inner_hooks = bool(self.hooks)
        if not self.hooks and self.methods[-1] == "transform":
            if is_vectorizer(self.estimator) or not self.predicts:
                self.hooks = [VectorizerHook((self.estimator,), is_direct=True)]
        if any(getattr(hook.steps[0], "input", 0) in ("file", "filename") for hook in self.hooks):
            raise SpecError("it reads files, and a document here is a string")

    @property
    def predicts(self) -> bool:
        """Whether the model has `predict`, `predict_proba` or `decision_function`."""
        return self.methods != ["transform"]

    @property
    def step_methods(self) -> list[str]:
        """ "transform:STEP" for each transformer of its Pipeline, in order; [] if it has none."""
        pipeline = self._get_pipeline()
        if pipeline is None:
            return []
        steps = pipeline.steps if hasattr(pipeline, "transform") else pipeline.steps[:-1]
        return [f"transform:{name}" for name, step in steps if is_active_step(step)]

    def activate_hooks(self, columns: Columns, inputs: Sequence[Any]) -> None:
        """Set its input `columns`, run it on `inputs`, and keep the hooks that were called.

        Raise SpecError if it is not fitted or fails.
        """
        self.columns = columns
        try:
            self.call_method(self.methods[0], to_model_input(inputs, columns))
        except Exception as error:
            raise SpecError(self._describe_failure(error)) from None
        if self.has_inner_hooks:
            self.hooks = [hook for hook in self.hooks if hook.features is not None]

    def call_method(self, method: str, model_input: Any, features: Sequence[Any] = ()) -> Any:
        """Return the result of the model's `method`, or one of `step_methods`, on `model_input`.

        `features` has a matrix per hook that replaces its output. If it is empty, or an item is
        None, the hook computes and records its own.
        """
        for index, hook in enumerate(self.hooks):
            hook.features = features[index] if features else None
        model = self._get_method_owner(method)
        with warnings.catch_warnings(action="ignore"):
            if method == "transform" and self.hooks and not self.has_inner_hooks:
                return self.hooks[0].transform(model_input)
            return getattr(model, method.partition(":")[0])(model_input)

    def predict_from_step(self, method: str, step_output: Any) -> Any:
        """Return `predict` of the steps after the step `method`, with `step_output` as input."""
        pipeline = self._get_pipeline()
        later_steps = pipeline[len(self._get_method_owner(method)) :]
        if pipeline is not self.hooked:
            wrapper = copy(self.hooked)
            wrapper.estimator_, later_steps = later_steps, wrapper
        with warnings.catch_warnings(action="ignore"):
            return later_steps.predict(step_output)

    def returns_features(self, method: str) -> bool:
        """Return whether the transform `method` only concatenates the weighted hook features.

        False if a hook has weight 0 or there is none. True if the whole model is its one hook.
        """
        if not self.has_inner_hooks:
            return bool(self.hooks)
        return _ends_in_hooks(self._get_method_owner(method)) and all(
            hook.weight for hook in self.hooks
        )

    def _get_pipeline(self) -> Any:
        """Return the hooked Pipeline, unwrapped from any threshold classifier, or else None."""
        is_threshold = hasattr(self.hooked, "response_method")
        pipeline = getattr(self.hooked, "estimator_", None) if is_threshold else self.hooked
        return pipeline if is_pipeline(pipeline) else None

    def _get_method_owner(self, method: str) -> Any:
        """Return the hooked model, or for "transform:STEP" its Pipeline up to that step."""
        step_name = method.partition(":")[2]
        if not step_name:
            return self.hooked
        pipeline = self._get_pipeline()
        return pipeline[: list(pipeline.named_steps).index(step_name) + 1]

    def _describe_failure(self, error: Exception) -> str:
        """Return a message that the model is not fitted, if so, or else one that quotes `error`."""
        is_unfitted_object = (
            hasattr(self.estimator, "fit")
            and not is_container(self.estimator)
            and not is_fitted(self.estimator)
        )
        if "NotFitted" in type(error).__name__ or is_unfitted_object:
            return NOT_FITTED
        return f"its {self.methods[0]} fails on plain input: {describe_error(error)}"

    def _insert_hooks(self, value: Any, context: VectorizerHook) -> Any:
        """Return a shallow copy of `value` with a hook on each vectorizer in it, recursively.

        Anything but a vectorizer, a scikit-learn container, a named branch or a list of containers
        or tuples is returned itself. Each new hook inherits the fields of `context` and is appended
        to `hooks`. The copy of a union or ColumnTransformer has n_jobs=None.
        """
        if is_vectorizer(value):
            return self._attach_hook((value,), context)
        if type(value) is list and value and (is_container(value[0]) or type(value[0]) is tuple):
            return [self._insert_hooks(item, context) for item in value]
        if _is_named_branch(value):
            name, step, *selector = value
            context = replace(context, path=(*context.path, name))
            return (name, self._insert_hooks(step, context), *selector)
        if not is_container(value):
            return value
        clone = copy(value)
        for name, attribute in vars(value).items():
            if name == "steps" and is_pipeline(value):
                clone.steps = self._instrument_steps(attribute, context)
            elif name in ("transformer_list", "transformers_"):
                vars(clone)[name] = self._instrument_branches(value, attribute, context)
            else:
                vars(clone)[name] = self._insert_hooks(attribute, context)
        if hasattr(value, "transformer_weights"):
            clone.n_jobs = None  # a hook in another process would record nothing
        return clone

    def _instrument_branches(self, union: Any, branches: Any, context: VectorizerHook) -> Any:
        """Return `branches` instrumented, scaling hook weights by `union.transformer_weights`."""
        weights = union.transformer_weights or {}
        return [
            self._insert_hooks(
                tuple(branch), replace(context, weight=context.weight * weights.get(branch[0], 1))
            )
            for branch in branches
        ]

    def _instrument_steps(self, steps: Any, context: VectorizerHook) -> list[tuple[str, Any]]:
        """Return a Pipeline's active `steps`, instrumented, as (name, step) pairs.

        A vectorizer and the TfidfTransformer after it become one step, with the latter's name.
        Hooks after a step that runs user code get `follows_user_code`.
        """
        remaining = [(name, step) for name, step in steps if is_active_step(step)]
        instrumented = []
        while remaining:
            name, step = remaining.pop(0)
            next_step = remaining[0][1] if remaining else None
            if is_vectorizer(step) and is_instance_of(next_step, "TfidfTransformer"):
                name, _ = remaining.pop(0)
                instrumented.append((name, self._attach_hook((step, next_step), context)))
            else:
                instrumented.append((name, self._insert_hooks(step, context)))
            if remaining and find_user_code(step):
                context = replace(context, follows_user_code=True)
        return instrumented

    def _attach_hook(self, steps: tuple[Any, ...], context: VectorizerHook) -> Any:
        """Append a hook for `steps` to `hooks`. Return a copy of `steps[0]` that calls it."""
        hook = replace(context, steps=steps)
        self.hooks.append(hook)
        clone = copy(steps[0])
        clone.transform = hook.transform
        return clone


class Inference:
    """The features and outputs of a model for one batch, each computed once, when first requested.

    `features` replaces the output of some vectorizers, by index.
    """

    def __init__(
        self,
        model: InstrumentedModel,
        inputs: Sequence[Any],
        features: Mapping[int, Any] | None = None,
    ) -> None:
        """Defer running `model`. `features` has precomputed feature matrices by hook index."""
        self.model = model
        self.inputs = inputs
        self._features = [(features or {}).get(index) for index in range(len(model.hooks))]
        self._outputs: dict[str, Any] = {}

    def get_features(self, index: int) -> Any:
        """Return the feature matrix of hook `index`, computing and caching it on first use.

        Unless the hook receives its text unchanged, that runs the whole model.
        """
        hook = self.model.hooks[index]
        if self._features[index] is None and hook.is_direct:
            documents = [item if hook.column is None else item[hook.column] for item in self.inputs]
            with warnings.catch_warnings(action="ignore"):
                self._features[index] = hook.compute_features(documents)
        if self._features[index] is None:
            self.get_output(self.model.methods[0])
        return self._features[index]

    def get_output(self, method: str) -> Any:
        """Return the model's result for `method` as a matrix, computed once and then cached.

        `method` is the name of a method of the model, or "transform:STEP" for a Pipeline step.
        """
        if method not in self._outputs:
            self._outputs[method] = self._compute_output(method)
        return self._outputs[method]

    def _compute_output(self, method: str) -> Any:
        """Return the result of `method` as a matrix, and cache the features that hooks recorded.

        A model with inner hooks is called on at most CHUNK_SIZE inputs at a time.
        """
        outputs, recorded_features = [], []
        is_chunked = len(self.inputs) > CHUNK_SIZE and self.model.has_inner_hooks
        chunk_size = CHUNK_SIZE if is_chunked else len(self.inputs)
        for start in range(0, len(self.inputs), chunk_size):
            rows = slice(start, start + chunk_size)
            preset = [m[rows] if is_chunked and m is not None else m for m in self._features]
            model_input = to_model_input(self.inputs[rows], self.model.columns)
            outputs.append(to_matrix(self.model.call_method(method, model_input, preset), None))
            recorded_features.append([hook.features for hook in self.model.hooks])
        for index, chunks in enumerate(zip(*recorded_features, strict=True)):
            if self._features[index] is None and chunks[0] is not None:
                self._features[index] = _stack_rows(chunks)
        return _stack_rows(outputs)


def concatenate_features(matrices: Sequence[Any]) -> Any:
    """Stack dense or sparse `matrices` horizontally, as CSR. Return a single one unchanged."""
    if len(matrices) == 1:
        return matrices[0]
    return sparse.hstack([sparse.csr_matrix(matrix) for matrix in matrices], "csr")


def _stack_rows(matrices: Sequence[Any]) -> Any:
    """Stack `matrices` vertically, as CSR if the first is sparse. Return a single one unchanged."""
    if len(matrices) == 1:
        return matrices[0]
    return sparse.vstack(matrices, "csr") if sparse.issparse(matrices[0]) else np.vstack(matrices)


def _is_named_branch(value: Any) -> bool:
    """Return whether `value` is a plain tuple of 2 or 3 items, of which the first is a string.

    That is the form of (name, estimator) and of (name, transformer, columns).
    """
    return type(value) is tuple and len(value) in (2, 3) and isinstance(value[0], str)


def _ends_in_hooks(step: Any) -> bool:
    """Return whether every column of the instrumented `step` comes directly from a hook."""
    if is_pipeline(step):
        return _ends_in_hooks(step.steps[-1][1])
    branches = getattr(step, "transformers_", getattr(step, "transformer_list", None))
    if branches is not None:
        return all(branch[1] == "drop" or _ends_in_hooks(branch[1]) for branch in branches)
    return is_vectorizer(step)


def _describe_non_model(value: Any) -> str:
    """Return the error message for a `value` that has no transform or predict method."""
    type_name = type(value).__name__
    if isinstance(value, tuple | list | dict):
        return (
            f"it is a {type_name}, not one model; save make_pipeline(vectorizer, classifier) of the"
            " fitted objects in it, which needs no new fit"
        )
    return f"it is a {type_name} object, which has no transform or predict"
