"""The `implementation` fixture of a spec test."""

import reprlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from hashlib import sha256
from typing import Any, NamedTuple, Self

import pytest

from tfidf_spec.cases.catalogue import CASE_GROUPS, CaseOrigin, ConformanceCase
from tfidf_spec.cases.golden import ExpectedValues
from tfidf_spec.comparison.mismatch import Mismatch, compare_results
from tfidf_spec.comparison.tolerance import BASE_TOLERANCE, Precision
from tfidf_spec.core.bounds import Bounds
from tfidf_spec.core.case import Case
from tfidf_spec.core.display import escape_unprintable, truncate_text
from tfidf_spec.core.errors import Declined, NoExpectedResult, Unsupported
from tfidf_spec.core.formula import FormulaConfig
from tfidf_spec.core.formula_metadata import get_formula_metadata
from tfidf_spec.core.options import is_same_value
from tfidf_spec.core.result import TransformResult
from tfidf_spec.reference import PROFILES, Formula, Undefined
from tfidf_spec.runner.evidence import explain_decline, is_discriminating
from tfidf_spec.runner.results import CaseOutcome, RunResults
from tfidf_spec.runner.run import Run

SHORT_REPR = reprlib.Repr(maxstring=80, maxother=80)


class SearchSettings(NamedTuple):
    """How the tests of a run generate their inputs."""

    seed: int
    thorough: bool
    example_count: int  # that each property draws


@dataclass
class FitResult:
    """The terms, and each document's non-zero weights by term."""

    terms: list[str]
    rows: list[dict[str, float]]
    reported_idf: dict[str, float] | None = field(repr=False)

    @classmethod
    def from_transform_result(cls, result: TransformResult) -> Self:
        """Return the terms, rows and idf by term of `result`. `reported_idf` is None if absent."""
        if result.idf is None:
            return cls(result.terms, result.rows, None)
        idf = dict(zip(result.terms, result.idf.tolist(), strict=True))
        return cls(result.terms, result.rows, idf)

    @property
    def idf(self) -> dict[str, float]:
        """The idf by term. Raises Unsupported, which skips the test, if it is not reported."""
        if self.reported_idf is None:
            raise Unsupported("reporting idf values")
        return self.reported_idf


class Implementation:
    """The target, as one test of the rule `rule_id` calls it.

    Each result is also compared with the reference and recorded in `results`, from which the
    verdict and the findings are derived.
    """

    def __init__(self, run: Run, rule_id: str, settings: SearchSettings, bounds: Bounds) -> None:
        """Use the constraints and the first executor of `run`, with a new, empty RunResults."""
        self.settings = settings
        self.constraints = run.get_constraints()
        self.formula = self.constraints.formula
        self.results = RunResults()
        self._run = run
        self._rule_id = rule_id
        self._bounds = bounds
        self._executor = run.executors[0]
        self._last_case: Case | None = None

    def fit(
        self,
        documents: Sequence[str],
        transform: Sequence[str] | None = None,
        call: str = "fit",
        other: Sequence[str] = (),
        **options: Any,
    ) -> FitResult:
        """Fit `documents`, and return the terms, idf and rows of `transform` (default: the same).

        `call` names a sequence of calls, which may first use the `other` documents. A difference
        from the reference is recorded, not raised. Raise Unsupported if the target cannot run the
        case, and AssertionError if it does not return one row for each document.
        """
        self.require_fitting()
        batch = tuple(documents if transform is None else transform)
        case = Case(tuple(documents), batch, options, call, tuple(other))
        case = self.constraints.validate_case(case)
        if len(case.fit) != len(documents):
            raise Unsupported("new documents")
        self._compare_case(self._identify_case(case))
        actual = self._executor.execute_case(case)
        if not isinstance(actual, TransformResult) or len(actual) != len(case.transform):
            raise AssertionError("expected one row for each document")
        result = FitResult.from_transform_result(actual)
        if case.transform == batch:
            return result
        row_by_document = dict(zip(case.transform, result.rows, strict=True))
        return replace(result, rows=[row_by_document[document] for document in batch])

    def fit_with_defaults(
        self, documents: Sequence[str], transform: Sequence[str] | None = None
    ) -> FitResult:
        """As `fit`. Raise Unsupported unless the run has scikit-learn's formula and defaults."""
        defaults = self.constraints.default_options
        has_default_options = all(
            is_same_value(value, defaults[name])
            for name, value in self.constraints.base_options.items()
        )
        if self.formula != PROFILES["sklearn"] or not has_default_options:
            raise Unsupported("scikit-learn's formula and default options")
        return self.fit(documents, transform)

    def modifies_inputs(self, fit: Sequence[str], transform: Sequence[str], **options: Any) -> bool:
        """Return whether the target changes the lists of documents or options that it receives.

        Run the case, and record any mismatch. Raise Unsupported if the target cannot run it or is
        not a Python class, since any other target receives copies.
        """
        self.require_fitting()
        if not self.constraints.is_python_class:
            raise Unsupported("a Python class")
        case = self.constraints.validate_case(Case(tuple(fit), tuple(transform), options))
        outcomes = self._compare_case(self._identify_case(case))
        return any(outcome.mismatch.rule == "transform.inputs" for outcome in outcomes)

    def list_cases(self, group_id: str) -> list[ConformanceCase]:
        """Return the cases of a catalogue group, adapted to the options that the target has.

        Raise Unsupported if the target is known to fail on any input.
        """
        self._require_working_target()
        return self._run.get_cases(CASE_GROUPS[group_id])

    def identify_cases(self, cases: Iterable[Case]) -> list[ConformanceCase]:
        """Return `cases` as random cases of this test's rule, with "drawn:" ids. None is run.

        Raise Unsupported as `require_fitting` does.
        """
        self.require_fitting()
        return [self._identify_case(case) for case in cases]

    def assert_matches_reference(self, cases: Iterable[ConformanceCase]) -> None:
        """Compare the terms, idf and weights of each case with those of the reference.

        Skip the cases that the target declines or that have no expected result. Run all others,
        then raise AssertionError with the first difference that this test has recorded, if any.
        """
        __tracebackhide__ = True
        for conformance_case in cases:
            self._run.queue.send_planned_requests()
            executor = self._run.executors[conformance_case.vectorizer_index]
            with suppress(Unsupported):
                outcomes = self._compare_case(conformance_case)
                # A golden test reads the result again. Any other is released.
                group = CASE_GROUPS.get(conformance_case.id.partition(":")[0])
                if not outcomes and not (group and group.golden_case):
                    executor.mark_passed(conformance_case.case)
        if self.results.outcomes:
            raise AssertionError(describe_difference(self.results.outcomes[0]))

    def get_golden_result(self, group_id: str) -> tuple[FitResult, ExpectedValues] | None:
        """Return the target's result for the golden case of `group_id`, and the golden values.

        Return None if the group has no such case or it expects rejection, the formula differs, the
        case was adapted, counts cannot represent it, or the target gave an error or chose other
        tied terms. Nothing is compared or recorded, but the case becomes the last case.
        If the target reports no idf, the result has the reference's. Its terms are sorted if their
        order is unspecified. Raise RuntimeError if the reference rejects the case.
        """
        group, cases = CASE_GROUPS[group_id], self.list_cases(group_id)
        golden_case = group.golden_case
        if not (golden_case and cases) or golden_case.expect.rejected:
            return None
        case = cases[0].case
        golden_formula = FormulaConfig(golden_case.profile, **golden_case.formula).build_formula()
        if _get_formula_key(golden_formula) != _get_formula_key(self.formula):
            return None
        if not golden_case.matches_original_case(case, self.constraints, group.category == "edges"):
            return None
        expected = self._executor.get_expected(case)
        if isinstance(expected, ValueError):
            raise RuntimeError(f"the reference rejects a golden case: {expected}")
        if self.constraints.takes_counts:
            text_expected = self._executor.oracle.compute_expected(case)
            if compare_results(text_expected, expected, Precision()):
                return None  # the golden values depend on terms that have no column
        actual = self._executor.execute_case(case)
        self._last_case = case
        if not isinstance(actual, TransformResult):
            return None
        if expected.has_tied_terms and sorted(actual.terms) != golden_case.expect.terms:
            return None  # another valid choice among the tied terms
        idf = FitResult.from_transform_result(expected if actual.idf is None else actual)
        terms = list(actual.terms) if expected.is_ordered else sorted(actual.terms)
        return FitResult(terms, actual.rows, idf.reported_idf), golden_case.expect

    def require_fitting(self) -> None:
        """Raise Unsupported if the baseline is a fitted model, or the target fails on any input."""
        self._require_working_target()
        self.constraints.require_fitting()

    def require_no_tie(self) -> None:
        """Raise Unsupported if terms of the last case are tied at the max_features cutoff."""
        if self._executor.require_expected(self._get_last_case()).has_tied_terms:
            raise Unsupported("a tie")

    def get_relative_tolerance(self) -> float:
        """Return the relative difference allowed between two values computed for the last case."""
        case = self._get_last_case()
        expected = self._executor.require_expected(case)
        rounding_count = expected.rounding_counts.max(initial=0)
        if expected.condition_numbers is not None:
            rounding_count = rounding_count + expected.condition_numbers.max()
        return float(2 * self._executor.get_precision(case).get_relative_tolerance(rounding_count))

    def approx(self, value: Any) -> Any:
        """Return pytest.approx of a number or a row, with the tolerance of the last case."""
        dtype = self._executor.get_precision(self._get_last_case()).dtype
        relative_tolerance = self.get_relative_tolerance()
        return pytest.approx(value, rel=relative_tolerance, abs=2 * BASE_TOLERANCE[dtype])

    def approx_printed(self, value: str | float) -> Any:
        """Return pytest.approx of `value`, with the tolerance of the last case.

        A string is a rounded decimal number: also allow half a unit of its last digit.
        """
        if not isinstance(value, str):
            return self.approx(value)
        half_unit = 0.5 * 10.0 ** -len(value.partition(".")[2])
        tolerance = half_unit + self.get_relative_tolerance() * abs(float(value))
        return pytest.approx(float(value), rel=0, abs=tolerance)

    @contextmanager
    def discard_evidence_if_skipped(self) -> Iterator[None]:
        """Restore `results.passed_rules` and re-raise if the block raises Unsupported or skips."""
        passed_rules = set(self.results.passed_rules)
        try:
            yield
        except (Unsupported, pytest.skip.Exception):
            self.results.passed_rules = passed_rules
            raise

    def record_property_violation(self, description: str) -> None:
        """Record a failed outcome on the last case, for the violated property in `description`."""
        mismatch = Mismatch("property", description, "results that violate it", rule=self._rule_id)
        conformance_case = self._identify_case(self._get_last_case())
        self.results.outcomes.append(CaseOutcome(conformance_case, mismatch, True))

    def _require_working_target(self) -> None:
        """Raise Unsupported if an earlier test found that the target fails on any input."""
        if self._run.has_total_failure:
            raise Unsupported("the target fails on the worked example")

    def _get_last_case(self) -> Case:
        """Return the case that was last compared or read. Raise RuntimeError if there is none."""
        if self._last_case is None:
            raise RuntimeError("the test has not run a case yet")
        return self._last_case

    def _identify_case(self, case: Case) -> ConformanceCase:
        """Wrap `case` for this test's rule, with the id "drawn:" and a hash of its content.

        Known deviations store the id.
        """
        content = ascii((case.fit, case.transform, sorted(case.options.items()), case.call))
        case_id = f"drawn:{sha256(content.encode()).hexdigest()[:12]}"
        return ConformanceCase(case_id, self._rule_id, case, origin=CaseOrigin.RANDOM)

    def _compare_case(self, conformance_case: ConformanceCase) -> list[CaseOutcome]:
        """Compare one case with the baseline, and return its failures; [] if it passes.

        Record them in `results`, with any evidence for its rule and, under a bound, its metrics.
        It becomes the last case. Raise Unsupported if the target declines it, which is recorded,
        or if it has no expected result.
        """
        try:
            outcomes = self._run.compare_case(conformance_case, self.results)
        except NoExpectedResult as error:
            self.results.undefined_count += isinstance(error.__cause__, Undefined)
            raise
        except Declined as error:
            self._record_decline(conformance_case, str(error))
            raise
        if self._bounds.are_given:
            executor = self._run.executors[conformance_case.vectorizer_index]
            self.results.add_metrics(executor.compute_metrics(conformance_case.case))
        self._last_case = conformance_case.case
        is_evidence = self._is_new_evidence(conformance_case)
        if outcomes and not outcomes[0].mismatch.is_prediction_mismatch:
            outcomes[0] = replace(outcomes[0], is_discriminating=is_evidence)
        elif is_evidence:
            self.results.passed_rules.add(conformance_case.rule_id)
        self.results.outcomes += outcomes
        return outcomes

    def _is_new_evidence(self, conformance_case: ConformanceCase) -> bool:
        """Return whether the case could break its rule, and no such case has passed yet."""
        rule_id = conformance_case.rule_id
        if rule_id in self.results.passed_rules or rule_id in self._run.results.passed_rules:
            return False
        diagnoser = self._run.diagnosers[conformance_case.vectorizer_index]
        return is_discriminating(diagnoser, conformance_case)

    def _record_decline(self, conformance_case: ConformanceCase, message: str) -> None:
        """Count the decline under `message`, and record an outcome if the verdict needs the case.

        Otherwise store it in `declined_by_rule`, if it is the first that could break its rule.
        """
        self.results.decline_counts[message] += 1
        index = conformance_case.vectorizer_index
        unsupported_reason = None
        if not conformance_case.expects_rejection:
            unsupported_reason = explain_decline(
                self._run.executors[index], self._run.get_constraints(index), conformance_case.case
            )
        mismatch = Mismatch("declined", "an answer", f"a refusal: {message}")
        is_evidence = self._is_new_evidence(conformance_case)
        outcome = CaseOutcome(conformance_case, mismatch, is_evidence, unsupported_reason)
        if unsupported_reason:
            self.results.outcomes.append(outcome)
        elif is_evidence:
            self.results.declined_by_rule.setdefault(conformance_case.rule_id, outcome)


def describe_difference(outcome: CaseOutcome) -> str:
    """Return one line with the case's id, the location of its first mismatch, and both values."""
    mismatch = outcome.mismatch
    location: str = mismatch.kind
    if mismatch.term is not None:
        location += f" of {SHORT_REPR.repr(mismatch.term)}"
    if mismatch.row is not None:
        location += f" in row {mismatch.row}"
    expected, actual = (
        truncate_text(value) if isinstance(value, str) else SHORT_REPR.repr(value)
        for value in (mismatch.expected, mismatch.actual)
    )
    case_id = truncate_text(outcome.conformance_case.id)
    return escape_unprintable(f"{location}: expected {expected}, got {actual} (case {case_id})")


def _get_formula_key(formula: Formula) -> tuple[object, ...]:
    """Return a value that is equal for formulas with the same expressions and norm."""
    return (
        get_formula_metadata(formula.tf).expression,
        get_formula_metadata(formula.idf).expression,
        formula.norm,
        formula.norm_before_idf,
    )
