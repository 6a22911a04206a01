"""The adapter for a Python object that contains its fitted model."""

from typing import Any

import numpy as np

from tfidf_spec.core.columns import build_inputs
from tfidf_spec.core.output import MODEL_METHODS, parse_output
from tfidf_spec.core.protocol import Declaration, Reply, Request
from tfidf_spec.models.estimators import get_classes
from tfidf_spec.models.input_columns import activate_with_inferred_columns
from tfidf_spec.models.instrumentation import Inference, InstrumentedModel, concatenate_features
from tfidf_spec.models.sample import ModelSample
from tfidf_spec.targets.estimator import PROBE_DOCUMENTS, get_dtype_name
from tfidf_spec.targets.target import ArtefactReply


class ObjectAdapter:
    """Replies with the features and the result of each method of `target`.

    `sample` is that of the baseline model. With None, `target` is compared with the reference,
    and only the features of its vectorizers are returned.
    """

    def __init__(self, target: Any, sample: ModelSample | None) -> None:
        """Instrument `target`, and run it on `sample` to derive its declaration and outputs.

        If `sample` is None, infer the input columns, use PROBE_DOCUMENTS and select no outputs.
        """
        self.model = InstrumentedModel(target)
        if sample:
            self.model.activate_hooks(sample.columns, sample.inputs)
        else:
            activate_with_inferred_columns(self.model)
        self.returns_hook_features = self._has_matching_hooks(sample)
        self.rows_method = (
            None if self.returns_hook_features else self._get_transform_method(sample)
        )
        self.output_methods = self._select_output_methods(sample) if sample else {}
        rows = self._run_inference(
            sample.inputs if sample else build_inputs(PROBE_DOCUMENTS, self.model.columns)
        ).rows
        precision: Any = "float32" if get_dtype_name(rows) == "float32" else "float64"
        self.declaration = Declaration(
            built_in=True, features=rows is not None, precision=precision
        )
        self.unsent_terms = self._get_column_terms(rows)

    def run(self, request: Request) -> Reply:
        """Return the features and outputs for `request.transform`. Terms are sent only once."""
        reply = self._run_inference(request.transform)
        reply.terms, self.unsent_terms = self.unsent_terms, None
        return reply

    def _has_matching_hooks(self, sample: ModelSample | None) -> bool:
        """Return whether the target's vectorizers can be compared with the baseline's, one by one.

        The target must have vectorizers nested inside it. If `sample` is given, the baseline must
        also have the same number of vectorizers, and steps after them.
        """
        if not self.model.has_inner_hooks:
            return False
        if sample is None:
            return True
        # Where the model ends in its features, all that the target does to them counts.
        return sample.has_later_steps and len(self.model.hooks) == len(sample.vectorizers)

    def _get_transform_method(self, sample: ModelSample | None) -> str | None:
        """Return "transform" if the target has that method, or else None.

        If a Pipeline target predicts and the baseline does not, return instead the
        "transform:STEP" that gives the input of its final estimator, if a step precedes that.
        """
        if sample and not sample.predicts and self.model.predicts and self.model.step_methods:
            steps = self.model.step_methods
            earlier_steps = steps[:-1] if "transform" in self.model.methods else steps
            if earlier_steps:
                return earlier_steps[-1]
        return "transform" if "transform" in self.model.methods else None

    def _select_output_methods(self, sample: ModelSample) -> dict[str, str]:
        """Return {output name: method of the target to call}.

        It has the target's prediction methods, if the baseline predicts. If hook features are
        the rows, it also has any "transform", unless that repeats them and the baseline predicts.
        """
        methods = {}
        if sample.predicts:
            methods = {name: name for name in self.model.methods if name != "transform"}
        transform_method = self._get_transform_method(sample)
        if self.returns_hook_features and transform_method:
            if not (sample.predicts and self.model.returns_features(transform_method)):
                methods["transform"] = transform_method
        return methods

    def _run_inference(self, inputs: list[Any]) -> ArtefactReply:
        """Run the target on `inputs`, and return a reply with the results of `output_methods`.

        Its rows are the concatenated hook features, else the result of `rows_method`, else None.
        """
        inference = Inference(self.model, inputs)
        classes = get_classes(self.model.original)
        outputs = tuple(
            parse_output(name, MODEL_METHODS[name], inference.get_output(method), classes)
            for name, method in self.output_methods.items()
        )
        if self.returns_hook_features:
            features = [inference.get_features(index) for index in range(len(self.model.hooks))]
            rows = concatenate_features(features)
            return ArtefactReply(rows=rows, rows_name=None, outputs=outputs)
        rows = inference.get_output(self.rows_method) if self.rows_method else None
        return ArtefactReply(rows=rows, rows_name="transform", outputs=outputs)

    def _get_column_terms(self, rows: Any) -> list[str] | None:
        """Return the terms of the target's only vectorizer if they fit `rows`, or else None."""
        terms = self.model.hooks[0].get_terms() if len(self.model.hooks) == 1 else None
        if not terms or rows is None:
            return None
        return terms if isinstance(rows, list) or len(terms) == np.shape(rows)[1] else None
