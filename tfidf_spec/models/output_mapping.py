"""Decide which method of the model each output of an artefact is compared with.

The mapping comes from --output, or else from the output's name, type and shape. The artefact's
values never choose it. An output that cannot be mapped is an error that names the flag to add.
"""

import shlex
from collections.abc import Mapping
from dataclasses import replace
from typing import NoReturn

import numpy as np
from scipy.sparse import diags

from tfidf_spec.core.display import escape_unprintable, truncate_text
from tfidf_spec.core.errors import MalformedResult, SpecError
from tfidf_spec.core.output import MODEL_METHODS, Output, get_output_rule, parse_output
from tfidf_spec.core.result import SparseRows, TransformResult, index_terms
from tfidf_spec.models.loading import FittedModel
from tfidf_spec.models.output_names import classify_output_name, find_class_in_name
from tfidf_spec.models.predictor import Predictor

IGNORE = "ignore"
FEATURES = "features"  # stands for the output of the vectorizers, which is compared term by term
SCORE_METHODS = ("predict_proba", "decision_function")


class MappingError(SpecError):
    """An output has no method of the model with its name, type and shape."""


def format_output_flag(name: str, method: str) -> str:
    """Return "--output NAME=METHOD", shell-quoted and with unprintable characters escaped."""
    return escape_unprintable(f"--output {shlex.quote(f'{name}={method}')}")


class OutputMapper:
    """Maps the outputs of one artefact. Its first result fixes which outputs it has.

    `predictor` is None if the model cannot be run. `declared` has the user's method by output name.
    """

    def __init__(
        self, model: FittedModel, predictor: Predictor | None, declared: Mapping[str, str]
    ) -> None:
        """Start with no mapping; the first result that `map_result` maps determines it.

        `predictor` is None if `model` cannot be run. `declared` is {output name: --output method}.
        """
        self.model = model
        self.predictor = predictor
        self.declared = declared
        self.feature_count = sum(len(spec.terms) for spec in model.vectorizers)
        self.methods: dict[str, str] = {}  # by output name, from the first result
        self.first_result: TransformResult | None = None  # after mapping
        self._first_names: list[str] = []
        self._row_terms: list[str] = []

    def map_result(self, result: TransformResult, document_count: int) -> TransformResult:
        """Return `result` with only vectorizer features as its rows, and a method on each output.

        The first result fixes `methods` for all later ones. Ignored outputs are dropped. Return
        `result` unchanged if its own row count is not `document_count`. Raise MalformedResult if
        that of an output is not. If it cannot be mapped, raise MappingError for the first result
        and MalformedResult for later ones, which must have the same outputs.
        """
        for output in result.outputs:
            if (row_count := output.values.shape[0]) != document_count:
                problem = f"{row_count:,} rows of {output.name} for {document_count:,} documents"
                raise MalformedResult("transform.rows", problem)
        if len(result) != document_count:
            return result
        if self.first_result is None:
            self._first_names = _get_output_names(result)
            self._row_terms = result.terms
            self.methods = self._choose_methods(result)
            self.first_result = self._apply_methods(result)
            self._validate_labels(self.first_result)
            return self.first_result
        self._require_same_outputs(result)
        try:
            return self._apply_methods(result)
        except MappingError as error:
            raise MalformedResult(
                "transform.rows", f"an output that changes its form: {error}"
            ) from None

    def list_methods(self) -> list[str]:
        """Return the METHODs of --output that the model can evaluate; [] if it cannot be run.

        They are its own methods, each "transform:STEP", and "max_proba" if it has class
        probabilities. "ignore" and the per-class forms, such as predict_proba:CLASS, are omitted.
        """
        if self.predictor is None:
            return []
        methods = [*self.predictor.model.methods, *self.predictor.model.step_methods]
        if "predict_proba" in methods and self.predictor.classes:
            methods.append("max_proba")
        return methods

    def apply_method(self, output: Output, method: str) -> Output:
        """Return `output` with its method, kind and class columns set for the model's `method`.

        Raise MappingError if the model lacks `method`, or the width or classes do not fit, and
        MalformedResult if the values cannot be converted to labels or scores.
        """
        base_method, _, class_name = method.partition(":")
        if base_method not in SCORE_METHODS:
            base_method, class_name = method, ""
        if self.predictor is None or base_method not in self.list_methods():
            self._raise_mapping_error(output, f"the model has no {base_method}")
        if method == "predict" and self.predictor.has_labels:
            labels = parse_output(output.name, "labels", output.values)
            return self._require_width(labels._replace(method=method))
        if output.kind == "labels":
            output = output._replace(
                values=parse_output(output.name, "scores", output.values).values
            )
        # A clusterer's transform returns distances.
        is_step = (
            base_method.startswith("transform") and method not in self.predictor.decision_rules
        )
        output = output._replace(kind="features" if is_step else "scores", method=base_method)
        if base_method in SCORE_METHODS:
            output = self._select_classes(
                output, [class_name] if class_name else list(output.classes)
            )
        return self._require_width(output)

    def _choose_methods(self, result: TransformResult) -> dict[str, str]:
        """Return the declared or inferred method for the named rows and each output, by name.

        Raise MappingError if an output cannot be mapped, or --output maps one that is absent.
        """
        methods = {}
        if result.has_features and result.rows_name:
            methods[result.rows_name] = self._choose_rows_method(result, result.rows_name)
        for output in result.outputs:
            methods[output.name] = self.declared.get(output.name) or self._infer_method(output)
        for name, method in self.declared.items():
            if name not in methods and method != IGNORE:
                names = ", ".join(map(repr, methods)) or "only features"
                raise MappingError(
                    escape_unprintable(f"there is no output {name!r} to map; it has {names}")
                )
        self._require_every_class_column(methods)
        return methods

    def _choose_rows_method(self, result: TransformResult, name: str) -> str:
        """Return "features" if the rows `name` are the vectorizers' output, or else their method.

        The method is the declared one, else "transform" if the model only transforms, else its last
        transform of that width. With none, return "features", or "ignore" if it has no features.
        """
        method = self.declared.get(name)
        if self.predictor is None:
            return FEATURES if method in (None, "transform") else method
        model = self.predictor.model
        if method is None and not model.predicts:
            method = "transform"
        if method is None:
            if self.feature_count and (result.terms or result.width in (None, self.feature_count)):
                return FEATURES
            steps = self._find_transforms(result.width)
            method = steps[-1] if steps else FEATURES if self.feature_count else IGNORE
        is_transform = method.startswith("transform") and method in self.list_methods()
        return FEATURES if is_transform and model.returns_features(method) else method

    def _infer_method(self, output: Output) -> str:
        """Return the model's method for `output`, inferred from its name, kind and width.

        Raise MappingError if the model cannot be run.
        """
        if self.predictor is None:
            self._raise_mapping_error(output, "the model has only features")
        width = output.values.shape[1]
        if output.name in MODEL_METHODS and output.name != "transform":
            return output.name
        if not self.predictor.model.predicts:
            return "predict" if output.kind == "labels" else "transform"
        transforms = self._find_transforms(width)
        if output.kind == "features":
            return transforms[-1] if transforms else "transform"
        if output.kind == "labels":
            return "predict"
        methods = [m for m in (*SCORE_METHODS, "transform") if m in self.predictor.model.methods]
        if self.predictor.has_labels or "predict" not in self.predictor.model.methods:
            method = self._infer_score_method(output, methods[0] if methods else "predict_proba")
        else:
            method = "predict"
        if transforms and width > 1 and not output.classes and not self._has_width(method, width):
            return transforms[-1]
        return method

    def _infer_score_method(self, output: Output, default_method: str) -> str:
        """Return the method that the name of a score `output` indicates, or `default_method`.

        For a single column that is named after a class, return "`default_method`:CLASS".
        """
        assert self.predictor is not None
        meaning = classify_output_name(output.name)
        is_one_number = output.values.shape[1] == 1 and not output.classes
        encoder = self.predictor.label_encoder
        class_index = find_class_in_name(output.name, encoder) if is_one_number else None
        if class_index is not None:
            return f"{default_method}:{encoder.names[class_index]}"
        if meaning == "decision_function" or (
            is_one_number and meaning in ("predict", "max_proba")
        ):
            return str(meaning)
        return default_method

    def _apply_methods(self, result: TransformResult) -> TransformResult:
        """Return `result` with each output converted for its entry in `methods`, or dropped.

        Rows of a later step become an output. Unnamed features of the wrong width are replaced by
        `foreign_width`, and any union weights are divided out of other features. Raise MappingError
        if an output does not fit or nothing is left to compare.
        """
        outputs = list(result.outputs)
        rows_method = self.methods.get(result.rows_name or "", FEATURES)
        has_features = result.has_features and rows_method == FEATURES
        if result.has_features and rows_method not in (FEATURES, IGNORE):
            outputs.append(self._convert_rows(result, rows_method))
        mapped = tuple(
            self.apply_method(output, self.methods[output.name])
            for output in outputs
            if self.methods[output.name] != IGNORE
        )
        if not has_features:
            if not mapped:
                raise MappingError("it has no output that can be compared with the model's")
            return TransformResult.from_outputs(mapped)
        is_named = bool(result.terms or self._row_terms) and len(self.model.vectorizers) == 1
        if not is_named and result.width not in (None, self.feature_count):
            return replace(
                TransformResult.from_outputs(mapped, len(result)), foreign_width=result.width
            )
        return replace(self._remove_union_weights(result), outputs=mapped)

    def _convert_rows(self, result: TransformResult, method: str) -> Output:
        """Return the rows of `result` as the output of the later step `method`.

        Rows keyed by term get that step's column order; raise MappingError if that is impossible.
        """
        name = str(result.rows_name)
        if not (self._row_terms or result.unmapped_terms):
            width = result.width or (self.predictor.get_width(method) if self.predictor else None)
            return Output(name, "features", replace(result, width=width).to_sparse())
        named = (
            result if result.terms or not self._row_terms else result.with_terms(self._row_terms)
        )
        column_names = self.predictor.get_column_names(method) if self.predictor else []
        try:
            matrix = SparseRows.from_mappings(named.rows, index_terms(column_names))
        except KeyError:
            matrix = None
        if matrix is None or not column_names or result.is_partial:
            output = Output(name, "features", named.to_sparse())
            self._raise_mapping_error(
                output, f"its columns are terms, and those of the model's {method} are not"
            )
        return Output(name, "features", TransformResult(column_names, None, matrix).to_sparse())

    def _remove_union_weights(self, result: TransformResult) -> TransformResult:
        """Return `result` with each vectorizer's columns divided by its nonzero union weight.

        Return it unchanged if all weights are 0 or 1, if it has unmapped terms, or if it has no
        `rows_name`.
        """
        hooks = self.predictor.model.hooks if self.predictor and result.rows_name else []
        if all(hook.weight in (0, 1) for hook in hooks) or result.unmapped_terms:
            return result
        widths = [len(spec.terms) for spec in self.model.vectorizers]
        factors = np.repeat([1 / (hook.weight or 1) for hook in hooks], widths)
        unweighted = replace(result, width=self.feature_count).to_sparse() @ diags(factors)
        return replace(result, matrix=SparseRows.from_matrix(unweighted)[0])

    def _select_classes(self, output: Output, class_names: list[object]) -> Output:
        """Return `output`, whose columns are `class_names`, aligned with the model's classes.

        A single column usually sets `columns`; unnamed, it is the second of two classes. Otherwise
        named columns are reordered, with NaN for an absent class. Raise MappingError for an unknown
        or repeated name. If the model has no score per class, only clear `classes`.
        """
        assert self.predictor is not None
        classes = self.predictor.classes
        is_multilabel = self.predictor.has_labels and self.predictor.get_width("predict") != 1
        if is_multilabel or len(classes) != self.predictor.get_width(output.method):
            return output._replace(classes=())
        if not class_names:
            is_second_class = len(classes) == 2 and output.values.shape[1] == 1
            return output._replace(columns=(1,)) if is_second_class else output
        indices = [self.predictor.label_encoder.find_class(name) for name in class_names]
        columns = tuple(index for index in indices if index is not None)
        if len(set(columns)) < len(class_names):
            self._raise_mapping_error(
                output, f"the model's classes are {truncate_text(str(classes), 80)}"
            )
        if len(columns) == 1 and (len(classes) == 2 or not output.classes):
            return output._replace(columns=columns)
        values = np.full((output.values.shape[0], len(classes)), np.nan)
        values[:, columns] = output.values
        return output._replace(values=values)

    def _require_width(self, output: Output) -> Output:
        """Return `output`. Raise MappingError unless it has the width of its columns or method."""
        assert self.predictor is not None
        width = len(output.columns) if output.columns else self.predictor.get_width(output.method)
        if output.values.shape[1] != width:
            self._raise_mapping_error(output, f"the model's {output.method} has width {width}")
        return output

    def _require_every_class_column(self, methods: Mapping[str, str]) -> None:
        """Raise MappingError if per-class outputs omit a class of a model with over two classes.

        Do nothing if the user declared all of those outputs with --output.
        """
        by_class = {
            name: method
            for name, method in methods.items()
            if ":" in method and method.startswith(SCORE_METHODS)
        }
        inferred = [name for name in by_class if name not in self.declared]
        class_count = len(self.predictor.classes) if self.predictor else 0
        if inferred and class_count > max(2, len(set(by_class.values()))):
            flags = " ".join(format_output_flag(name, by_class[name]) for name in inferred)
            raise MappingError(
                f"it has scores for only {len(by_class)} of the model's {class_count} classes; to"
                f" compare just those, add {flags}"
            )

    def _validate_labels(self, result: TransformResult) -> None:
        """Raise MappingError if an output of labels has none of the model's classes."""
        for output in result.outputs:
            if self.predictor and output.kind == "labels":
                encoder = self.predictor.label_encoder
                if not encoder.is_valid(encoder.encode_labels(output.values)).any():
                    labels = list(dict.fromkeys(map(str, output.values.ravel())))[:5]
                    classes = encoder.names[: min(encoder.class_count, 5)]
                    problem = f"has the labels {labels}, and the model's are {classes}"
                    flag = format_output_flag(output.name, IGNORE)
                    raise MappingError(
                        f"its output {output.name!r} {problem}; to leave it out, add {flag}"
                    )

    def _require_same_outputs(self, result: TransformResult) -> None:
        """Raise MalformedResult unless `result` has the same output names as the first result."""
        assert self.first_result is not None
        names = _get_output_names(result)
        kinds = {output.name: output.kind for output in self.first_result.outputs}
        for name in self._first_names:
            if name not in names:
                rule = get_output_rule(kinds[name]) if name in kinds else "transform.rows"
                raise MalformedResult(rule, f"an answer with no {name}")
        for name in names:
            if name not in self._first_names:
                raise MalformedResult("transform.rows", f"an answer with {name}, after one without")

    def _find_transforms(self, width: int | None) -> list[str]:
        """Return the model's transform methods that have `width` columns, earliest step first."""
        methods = [method for method in self.list_methods() if method.startswith("transform")]
        methods.sort(key=lambda method: method == "transform")
        return [method for method in methods if self._has_width(method, width)]

    def _has_width(self, method: str, width: int | None) -> bool:
        """Return whether the model has `method` and its result has exactly `width` columns."""
        if self.predictor is None or method not in self.list_methods():
            return False
        return width is not None and self.predictor.get_width(method) == width

    def _raise_mapping_error(self, output: Output, reason: str) -> NoReturn:
        """Raise MappingError with `reason`, and a flag for each method of the output's width."""
        width = output.values.shape[1]
        shape = f"the classes {list(output.classes)[:5]}" if output.classes else f"width {width:,}"
        methods = [
            method
            for method in self.list_methods()
            if self._has_width(method, width) and not output.classes
        ]
        if self.predictor and self.predictor.has_labels and output.kind != "labels":
            methods = [method for method in methods if method != "predict"]
        if width == 1 and "predict_proba" in self.list_methods() and output.kind != "labels":
            methods.insert(0, "predict_proba:CLASS")
        flags = " or ".join(format_output_flag(output.name, m) for m in [*methods, IGNORE])
        raise MappingError(
            escape_unprintable(
                f"its output {output.name!r}, with {shape}, cannot be compared: {reason}."
            )
            + f" Add {flags}"
        )


def _get_output_names(result: TransformResult) -> list[str]:
    """Return the names of the outputs, after `rows_name` or "rows" if `result` has features."""
    names = [output.name for output in result.outputs]
    return [result.rows_name or "rows", *names] if result.has_features else names
