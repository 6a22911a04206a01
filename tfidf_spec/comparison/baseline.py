"""The source of expected results: a formula here, or a fitted model in the package models."""

from collections.abc import Sequence
from typing import Any

from tfidf_spec.cases.catalogue import CaseGroup, ConformanceCase
from tfidf_spec.cases.constraints import CaseConstraints
from tfidf_spec.comparison.mismatch import Mismatch, compare_results
from tfidf_spec.comparison.oracle import ExpectedResult, Oracle
from tfidf_spec.comparison.tolerance import Precision
from tfidf_spec.core.bounds import PredictionMetrics
from tfidf_spec.core.case import Case
from tfidf_spec.core.config import Config
from tfidf_spec.core.errors import MalformedResult
from tfidf_spec.core.output import OutputKind
from tfidf_spec.core.result import TransformResult
from tfidf_spec.reference import Tfidf
from tfidf_spec.targets.target import TargetInfo


class Baseline:
    """The formula and options of `config`, as the reference computes them for one target."""

    label = ""  # the name of the vectorizer, in a model that has several
    column: str | None = None  # the table column that holds the text
    dtype = "float64"  # to which the expected results are exact
    uses_reference = True  # whether the reference describes it, so that mutations apply

    def __init__(self, config: Config, target_info: TargetInfo) -> None:
        """Derive the oracle and the case constraints from `config` and the target's declaration."""
        declaration = target_info.declaration
        self.config = config
        self.oracle = Oracle(config.formula, target_fits=declaration.learns_vocabulary)
        self.constraints = CaseConstraints(
            declaration, config.formula, config.options, target_info.extra_calls
        )

    def build_cases(self, group: CaseGroup, constraints: CaseConstraints) -> list[ConformanceCase]:
        """Return the cases of `group` that a check runs against this baseline."""
        return group.build_cases(constraints)

    def convert_case(self, case: Case) -> Case:
        """Return `case` in the form that the target receives: by default, unchanged."""
        return case

    def get_inputs(self, case: Case) -> Sequence[Any]:
        """Return the inputs that the target transforms: `case.transform`.

        A subclass may return the records of a table instead.
        """
        return case.transform

    def compute_expected(
        self, case: Case, reference_class: type[Tfidf] = Tfidf, preferred_terms: Sequence[str] = ()
    ) -> ExpectedResult:
        """Return the expected result of `case`, or that of a mutated `reference_class`.

        `preferred_terms` win any tie at max_features. Raise ValueError for invalid input.
        """
        return self.oracle.compute_expected(case, reference_class, preferred_terms)

    def compute_corpus_expected(self, case: Case) -> ExpectedResult:
        """Return the expected result of a `case` of the user's own documents.

        The default is `compute_expected(case)`. A subclass may treat a large corpus differently.
        """
        return self.compute_expected(case)

    def parse_result(self, result: TransformResult, case: Case) -> TransformResult:
        """Return the part of `result` that this baseline compares: by default, `result` unchanged.

        Raise MalformedResult if it has no feature matrix.
        """
        if not result.has_features:
            raise MalformedResult("transform.rows", "an answer with no rows")
        return result

    def compare_result(
        self, case: Case, expected: ExpectedResult, result: TransformResult, precision: Precision
    ) -> Mismatch | None:
        """Return how the features in `result` differ from `expected`, or None if they agree.

        The row count, terms, idf and weights are compared, within `precision`. A result that does
        not name its columns is given the expected terms.
        """
        if not result.is_named:  # a table names only the terms that it holds
            result = result.with_terms(expected.terms)
        return compare_results(expected, result, precision)

    def compare_outputs(
        self, case: Case, expected: ExpectedResult, result: TransformResult, precision: Precision
    ) -> list[Mismatch]:
        """Return the mismatches in the outputs after the vectorizer, such as labels.

        The default is [], since a formula has no such outputs.
        """
        return []

    def can_substitute_features(self, result: TransformResult) -> bool:
        """Return whether the steps after the vectorizer can run on the features in `result`.

        The default is False, since a formula has no such steps.
        """
        return False

    def compute_metrics(
        self, case: Case, expected: ExpectedResult, result: TransformResult
    ) -> PredictionMetrics | None:
        """Return the label changes and score error of `result`, or None if it has no predictions.

        The default is None, since a formula predicts nothing.
        """
        return None

    def filter_checked_rules(self, rule_ids: set[str]) -> set[str]:
        """Return the ids of the rules to report as checked, given that cases tested `rule_ids`.

        The default is `rule_ids` unchanged.
        """
        return rule_ids

    def get_check_limitation(self) -> str | None:
        """Return why generated cases are insufficient for a pass, or None (the default)."""
        return None

    def describe_comparison(self, target_name: str) -> str:
        """Return what the target was compared with, for the last line of a verdict.

        The default is the configured formula, such as "profile sklearn", and ignores `target_name`.
        """
        return str(self.config.formula_config)

    def describe_compared_kinds(self) -> str | None:
        """Return the verdict's phrase on which of features, labels and scores were compared.

        The default is None, since a formula compares only features.
        """
        return None

    def list_compared_kinds(self) -> list[OutputKind]:
        """Return which of "features", "labels" and "scores" are compared. Default: ["features"]."""
        return ["features"]

    def list_notes(self) -> list[str]:
        """Return the sentences that the baseline adds to a verdict. Default: []."""
        return []

    def get_report_fields(self) -> dict[str, Any]:
        """Return the baseline's fields of the JSON report. Default: {"compared": ["features"]}."""
        return {"compared": self.list_compared_kinds()}
