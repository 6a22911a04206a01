"""A fitted model as the baseline, with one ModelBaseline for each of its vectorizers."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import accumulate
from typing import Any

import numpy as np
from scipy.sparse import csr_matrix, vstack

from tfidf_spec.cases.catalogue import MODEL_CATEGORIES, CaseGroup, ConformanceCase
from tfidf_spec.cases.constraints import CaseConstraints
from tfidf_spec.comparison.baseline import Baseline
from tfidf_spec.comparison.mismatch import Mismatch
from tfidf_spec.comparison.oracle import ExpectedResult, Oracle
from tfidf_spec.comparison.tolerance import Precision
from tfidf_spec.core.bounds import PredictionMetrics
from tfidf_spec.core.case import Case
from tfidf_spec.core.columns import build_inputs
from tfidf_spec.core.config import Config
from tfidf_spec.core.errors import SpecError
from tfidf_spec.core.output import OUTPUT_KINDS, Output, OutputKind, get_output_rule
from tfidf_spec.core.result import SparseRows, TransformResult
from tfidf_spec.models.column_cases import build_column_cases
from tfidf_spec.models.decision_cases import DecisionCases
from tfidf_spec.models.estimators import find_user_code
from tfidf_spec.models.instrumentation import Inference
from tfidf_spec.models.loading import FittedModel, apply_model_settings
from tfidf_spec.models.mapping_hints import MappingHints
from tfidf_spec.models.output_comparison import (
    OutputComparator,
    estimate_rounding_counts,
    find_unequal_cells,
    merge_mismatches,
)
from tfidf_spec.models.output_mapping import FEATURES, OutputMapper
from tfidf_spec.models.predictions import PredictionMeasurement, measure_predictions
from tfidf_spec.models.predictor import Predictor
from tfidf_spec.reference import Tfidf
from tfidf_spec.targets.target import TargetInfo


@dataclass(frozen=True, kw_only=True, eq=False)
class ModelExpected(ExpectedResult):
    inference: Inference  # that gave these features, and gives the labels and scores on request


def create_model_baselines(
    model: FittedModel, config: Config, target_info: TargetInfo
) -> list["ModelBaseline"]:
    """Return one baseline per vectorizer of `model`, with the model's own output as expected.

    If `model` is not instrumented, and so cannot be run, the reference computes that output. In an
    instrumented model, a vectorizer with a user-defined method is never evaluated by the reference.
    """
    if model.instrumented is None:
        return create_reference_baselines(model, config, target_info)
    # The options cannot be trusted to describe a vectorizer that has the user's own methods.
    vectorizers = [
        spec.without_description(spec.user_method) if spec.user_method else spec
        for spec in model.vectorizers
    ]
    model = replace(model, vectorizers=vectorizers)
    predictor = Predictor(model.instrumented, model.sample.inputs) if model.instrumented else None
    return _create_baselines(OutputMapper(model, predictor, config.outputs), config, target_info)


def create_reference_baselines(
    model: FittedModel, config: Config, target_info: TargetInfo
) -> list["ModelBaseline"]:
    """Return one baseline per vectorizer of `model`, without ever running the model.

    The reference computes the expected features from the vectorizer's options, terms and idf.
    """
    return _create_baselines(OutputMapper(model, None, config.outputs), config, target_info)


def _create_baselines(
    mapper: OutputMapper, config: Config, target_info: TargetInfo
) -> list["ModelBaseline"]:
    """Return one baseline per vectorizer of `mapper.model`. They share one MappingHints."""
    hints = MappingHints(mapper)
    indices = range(len(mapper.model.vectorizers))
    return [ModelBaseline(mapper, hints, index, config, target_info) for index in indices]


class ModelBaseline(Baseline):
    """The baseline of the vectorizer at `index`. All of one model share `mapper` and `hints`."""

    def __init__(
        self,
        mapper: OutputMapper,
        hints: MappingHints,
        index: int,
        config: Config,
        target_info: TargetInfo,
    ) -> None:
        """Use the vectorizer at `index` in `mapper.model`, applying its settings to `config`.

        The case constraints get the vectorizer's vocabulary and no extra calls.
        """
        self.mapper = mapper
        self.hints = hints
        self.index = index
        self.model = mapper.model
        self.predictor = mapper.predictor
        self.spec = self.model.vectorizers[index]
        self.label, self.column, self.dtype = self.spec.label, self.spec.column, self.spec.dtype
        self.column_offsets = [0, *accumulate(len(spec.terms) for spec in self.model.vectorizers)]
        self.uses_reference = self.spec.undescribed_reason is None
        super().__init__(apply_model_settings(config, self.spec, self.model.name), target_info)
        self.oracle = Oracle(self.config.formula, self.spec.reference_model)
        self.constraints = replace(
            self.constraints, extra_calls=(), model_vocabulary=self.spec.words or self.spec.terms
        )

    @property
    def has_predictions(self) -> bool:
        """Whether the model can be run, and has steps after its vectorizers."""
        return self.predictor is not None and self.model.sample.has_later_steps

    def describe_comparison(self, target_name: str) -> str:
        """Return the verdict's phrase for the baseline, such as "against the model NAME"."""
        if all(spec.undescribed_reason for spec in self.model.vectorizers):
            return f"against the own output of {self.model.name}"
        if self.model.name == target_name and not self.predictor:
            return "against its own settings, terms and idf"
        return f"against the model {self.model.name}"

    def list_notes(self) -> list[str]:
        """Return the report's notes: those of the model, then the hints on output mapping.

        If the reference cannot describe this vectorizer, a last note gives the reason.
        """
        notes = [*self.model.notes, *self.hints.list_notes()]
        if reason := self.spec.undescribed_reason:
            subject = f"the vectorizer {self.label}" if self.label else "the model"
            notes.append(
                f"The reference cannot describe {subject}, since {reason}. Its output is taken as"
                " correct."
            )
        return notes

    def build_cases(self, group: CaseGroup, constraints: CaseConstraints) -> list[ConformanceCase]:
        """Return the cases of `group`, building those of the "predict" category from the model.

        For another category, return [] unless it is in MODEL_CATEGORIES and the idf is available.
        """
        if group.category == "predict":
            cases = self._build_prediction_cases(group.id)
            valid_cases = {
                name: constraints.without_limits.validate_case(c) for name, c in cases.items()
            }
            return group._replace(builder=lambda _: valid_cases).build_cases(constraints)
        is_included = group.category in MODEL_CATEGORIES and not self.spec.is_idf_missing
        return group.build_cases(constraints) if is_included else []

    def compute_expected(
        self, case: Case, reference_class: type[Tfidf] = Tfidf, preferred_terms: Sequence[str] = ()
    ) -> ExpectedResult:
        """Return the model's features for `case`, with the reference's rounding error estimates.

        Return the result of `reference_class` instead if it is mutated, the model cannot be run or
        the batch is empty. If the reference cannot describe the vectorizer, only the model is used,
        and `reference_class` and `preferred_terms` are ignored.
        """
        if not self.uses_reference:
            return self.compute_corpus_expected(case)
        from_reference = self.oracle.compute_expected(case, reference_class, preferred_terms)
        if self.predictor is None or reference_class is not Tfidf or not case.transform:
            return from_reference
        return replace(
            self.compute_corpus_expected(case),
            rounding_counts=from_reference.rounding_counts,
            condition_numbers=from_reference.condition_numbers,
        )

    def compute_corpus_expected(self, case: Case) -> ExpectedResult:
        """Run the model on `case`, and return this vectorizer's features and the inference.

        Rounding counts are estimated without tokenizing. The rows are empty if the model has no
        vectorizer hooks. If the model cannot be run, return the reference's result instead.
        """
        if self.predictor is None:
            return self.oracle.compute_expected(case)
        inference = self._create_inference(case)
        if inference.model.hooks:
            rows, _ = SparseRows.from_matrix(inference.get_features(self.index))
        else:
            rows = SparseRows.from_mappings([{}] * len(case.transform), {})
        fitted, model = self.oracle.fitted_model, self.spec.reference_model
        return ModelExpected(
            model.terms,
            fitted.idf if fitted and self.spec.options.get("use_idf") else None,
            rows,
            rounding_counts=estimate_rounding_counts(rows.starts, case.transform),
            is_ordered=True,
            n=model.n,
            avg_L=model.avg_L,
            avg_unique_L=model.avg_unique_L,
            inference=inference,
        )

    def get_inputs(self, case: Case) -> Sequence[Any]:
        """Return `case.records` if they match `case.transform`, or else inputs built from it."""
        # The diagnosis edits the documents of a case, which then no longer match its records.
        if case.records and tuple(r[str(self.column)] for r in case.records) == case.transform:
            return case.records
        return build_inputs(case.transform, self.model.columns, self.column)

    def parse_result(self, result: TransformResult, case: Case) -> TransformResult:
        """Return `result` with its outputs mapped, and with only this vectorizer's columns.

        If the model has several vectorizers, `combined` holds the complete result, and features
        with unmapped terms raise SpecError.
        """
        whole = result.combined or self.mapper.map_result(result, len(case.transform))
        if len(self.model.vectorizers) == 1:
            return whole
        if not whole.has_features:
            return replace(whole, combined=whole)
        if whole.unmapped_terms:
            raise SpecError("the model has several vectorizers, so each row must be an array")
        whole = replace(whole, width=self.column_offsets[-1])
        start, end = self.column_offsets[self.index : self.index + 2]
        rows, width = SparseRows.from_matrix(whole.to_sparse()[:, start:end])
        return replace(whole, terms=[], matrix=rows, width=width, is_named=False, combined=whole)

    def list_compared_kinds(self) -> list[OutputKind]:
        """Return the output kinds in the target's first result, or [] before that result."""
        first = self.mapper.first_result
        kinds = {output.kind for output in first.outputs} if first else set()
        if first and first.has_features:
            kinds.add("features")
        return [kind for kind in OUTPUT_KINDS if kind in kinds]

    def describe_compared_kinds(self) -> str | None:
        """Return a phrase such as "compared features and labels", or None if none was compared."""
        kinds = self.list_compared_kinds()
        if len(kinds) > 1:
            return f"compared {', '.join(kinds[:-1])} and {kinds[-1]}"
        return f"compared {kinds[0]} only" if kinds else None

    def get_report_fields(self) -> dict[str, Any]:
        """Return the JSON report's fields "compared" (the compared output kinds) and "outputs".

        "outputs" maps the name of each non-feature output to the model method it is compared with.
        """
        outputs = {name: m for name, m in self.mapper.methods.items() if m != FEATURES}
        return super().get_report_fields() | {"outputs": outputs}

    def filter_checked_rules(self, rule_ids: set[str]) -> set[str]:
        """Return the ids of the rules that the target's first result can verify; none before it.

        They are the rule of each of its label or score outputs, even if not in `rule_ids`, and,
        only if it has features, those of `rule_ids` that do not start with "predict".
        """
        first = self.mapper.first_result
        if first is None:
            return set()
        checked = {get_output_rule(output.kind) for output in first.outputs}
        if first.has_features:
            checked |= {rule_id for rule_id in rule_ids if not rule_id.startswith("predict")}
        return checked

    def get_check_limitation(self) -> str | None:
        """Return advice to run `compare` if the predictor contains user code, or else None."""
        user_code = find_user_code(self.predictor.model.estimator) if self.predictor else None
        if user_code is None:
            return None
        return (
            f"{user_code}, and generated documents cannot cover such code; run `tfidf-spec compare`"
            " with this --model on your own documents"
        )

    def compare_result(
        self, case: Case, expected: ExpectedResult, result: TransformResult, precision: Precision
    ) -> Mismatch | None:
        """Return the mismatch of `result` with `expected`, or None. May update the mapping hints.

        Features are compared if `result` has them or has a wrong row count. Otherwise a foreign
        column count is the mismatch, or else the labels and scores are compared with the model's
        for `expected`. Only the first vectorizer reports a foreign column count, or compares the
        outputs for a case with records against the unmutated model.
        """
        if result.has_features or len(result) != len(expected):
            mismatch = super().compare_result(case, expected, result, precision)
            if mismatch and mismatch.is_feature_mismatch and isinstance(expected, ModelExpected):
                self.hints.examine_rows(expected.inference, result.combined or result, precision)
            return mismatch
        if result.foreign_width is not None:
            return self._describe_foreign_width(result) if self.index == 0 else None
        if case.records and self.index > 0 and isinstance(expected, ModelExpected):
            return None  # the first vectorizer's baseline compares the same records
        mismatches = self._compare_end_to_end(case, expected, result, precision)
        return merge_mismatches(mismatches) if mismatches else None

    def compare_outputs(
        self, case: Case, expected: ExpectedResult, result: TransformResult, precision: Precision
    ) -> list[Mismatch]:
        """Return the label and score mismatches that the target's features do not explain.

        A row with a wrong feature or output is compared with the model's output for the target's
        features. Return [] without comparing if there is no predictor, if `result` has neither
        features nor a foreign width, or if `case` has records and this is not the first vectorizer.
        """
        if self.predictor is None or not (result.has_features or result.foreign_width is not None):
            return []
        if case.records and self.index > 0:
            return []
        mismatches = self._compare_end_to_end(case, expected, result, precision)
        features = self._extract_features(result) if mismatches else None
        if features is None:
            return mismatches
        inference = self._get_inference(case, expected)
        output_rows = [row for mismatch in mismatches for row in mismatch.rows]
        corrected = {
            index: _substitute_rows(inference, index, matrix, precision, output_rows)
            for index, matrix in features.items()
        }
        inference = self.predictor.create_inference(inference.inputs, corrected)
        return OutputComparator(self.predictor).compare_outputs(
            inference, result.outputs, precision
        )

    def can_substitute_features(self, result: TransformResult) -> bool:
        """Return whether the steps after the vectorizer can run on the features in `result`."""
        return self._extract_features(result) is not None

    def measure_predictions(
        self, case: Case, expected: ExpectedResult, result: TransformResult
    ) -> PredictionMeasurement | None:
        """Return the label changes and score error of `result` relative to the model's output.

        Return None if the model cannot be run, or has no steps after its vectorizers.
        """
        if self.predictor is None or not self.has_predictions:
            return None
        inference = self._get_inference(case, expected)
        features = self._extract_features(result)
        return measure_predictions(self.predictor, inference, result.outputs, features)

    def find_unexplained_flips(
        self, measurement: PredictionMeasurement, precision: Precision
    ) -> set[int]:
        """Return the indices of the rows whose features change the label by more than rounding can.

        Return an empty set unless the labels of `measurement` were computed from the features.
        """
        if measurement.label_source != "features" or not measurement.flipped_rows:
            return set()
        assert self.predictor is not None
        labels = np.array(self.predictor.label_encoder.names, object)[measurement.actual_labels]
        output = Output("predict", "labels", labels, method="predict")
        mismatch = OutputComparator(self.predictor).compare_output(
            measurement.inference, output, precision
        )
        return set(mismatch.rows) if mismatch else set()

    def compute_metrics(
        self, case: Case, expected: ExpectedResult, result: TransformResult
    ) -> PredictionMetrics | None:
        """Return the flip and score error metrics of `result`, or None without predictions."""
        measurement = self.measure_predictions(case, expected, result)
        return measurement.to_metrics() if measurement else None

    def _compare_end_to_end(
        self, case: Case, expected: ExpectedResult, result: TransformResult, precision: Precision
    ) -> list[Mismatch]:
        """Return the mismatches between `result.outputs` and the model's outputs for `case`.

        Return [] without a predictor or outputs. Only if `expected` is a ModelExpected, try
        perturbations and, on a mismatch, update the mapping hints.
        """
        if self.predictor is None or not result.outputs:
            return []
        inference = self._get_inference(case, expected)
        # A mutation of the reference has to reproduce the outputs as they are.
        is_from_model = isinstance(expected, ModelExpected)
        comparator = OutputComparator(self.predictor, tries_perturbations=is_from_model)
        mismatches = comparator.compare_outputs(inference, result.outputs, precision)
        if mismatches and is_from_model:
            self.hints.examine_outputs(inference, result.outputs, precision)
        return mismatches

    def _get_inference(self, case: Case, expected: ExpectedResult) -> Inference:
        """Return the model's inference for `case`, with `expected` as this vectorizer's features.

        A ModelExpected supplies its stored inference. A model without inner hooks computes its own
        features, and `expected` is ignored. A predictor is required.
        """
        assert self.predictor is not None
        if isinstance(expected, ModelExpected):
            return expected.inference
        features = (
            {self.index: expected.to_sparse()} if self.predictor.model.has_inner_hooks else {}
        )
        return self.predictor.create_inference(self.get_inputs(case), features)

    def _create_inference(self, case: Case) -> Inference:
        """Return the model's Inference for the inputs of `case`. A predictor is required."""
        assert self.predictor is not None
        return self.predictor.create_inference(self.get_inputs(case))

    def _extract_features(self, result: TransformResult) -> dict[int, Any] | None:
        """Map each vectorizer's index to its columns of the features in `result`, as a matrix.

        Return None if the model cannot be run on substituted features, or if the features are
        absent, partial, or have other terms than this vectorizer's.
        """
        if not (self.predictor and self.predictor.model.has_inner_hooks and result.has_features):
            return None
        if result.is_partial or result.unmapped_terms or result.terms != self.spec.terms:
            return None
        matrix, offsets = (result.combined or result).to_sparse(), self.column_offsets
        return {i: matrix[:, offsets[i] : offsets[i + 1]] for i in range(len(offsets) - 1)}

    def _describe_foreign_width(self, result: TransformResult) -> Mismatch:
        """Return a mismatch, for all rows, of `result.foreign_width` with the model's width."""
        expected, actual = (
            f"{self.column_offsets[-1]:,} columns",
            f"{result.foreign_width:,} columns",
        )
        rows = tuple(range(len(result)))
        return Mismatch("terms", expected, actual, rule="vocabulary.columns", rows=rows)

    def _build_prediction_cases(self, group_id: str) -> dict[str, Case]:
        """Return the cases of the "predict" group `group_id` by name; {} without a predictor.

        "table-columns" varies the input columns, and is empty unless the vectorizer reads a column.
        "decisions" gives cases near a decision boundary, and any other id extreme cases. Both are
        empty unless the model predicts and the target's first result has labels or scores.
        """
        predictor, first_result = self.predictor, self.mapper.first_result
        if predictor is None:
            return {}
        if group_id == "table-columns":
            return build_column_cases(predictor, self.column) if self.column else {}
        if not (predictor.model.predicts and first_result and first_result.outputs):
            return {}
        words = self.constraints.term_source.vocabulary
        cases = DecisionCases(
            predictor, words, lambda texts: self._create_inference(Case((), tuple(texts)))
        )
        return (
            cases.build_boundary_cases() if group_id == "decisions" else cases.build_extreme_cases()
        )


def _substitute_rows(
    inference: Inference, index: int, actual: Any, precision: Precision, rows: list[int]
) -> Any:
    """Return the feature matrix of vectorizer `index` in `inference`, with rows from `actual`.

    The replaced rows are `rows`, and each row in which `actual` differs beyond `precision`.
    """
    expected = csr_matrix(inference.get_features(index))
    cells = find_unequal_cells(expected, actual)
    sizes = estimate_rounding_counts(expected.indptr, inference.inputs)
    with np.errstate(invalid="ignore"):
        is_mismatch = precision.find_weight_mismatches(
            cells.expected, cells.actual, sizes[cells.rows]
        )
    row_count = expected.shape[0]
    order = np.arange(row_count)
    order[np.union1d(cells.rows[is_mismatch], rows).astype(int)] += row_count
    return vstack([expected, actual], "csr")[order]
