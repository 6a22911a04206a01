"""A run: one target, its baselines, and the outcomes and findings of the compared cases."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property, partial

from tfidf_spec.cases.catalogue import CaseGroup, ConformanceCase
from tfidf_spec.cases.constraints import CATALOGUE_REVISION, CaseConstraints
from tfidf_spec.comparison.baseline import Baseline
from tfidf_spec.runner.diagnoser import Diagnoser, DiagnoserFactory
from tfidf_spec.runner.executor import CaseExecutor
from tfidf_spec.runner.finding import Finding
from tfidf_spec.runner.probing import probe_constraints
from tfidf_spec.runner.request_queue import RequestQueue, Submission
from tfidf_spec.runner.results import CaseOutcome, RunResults
from tfidf_spec.runner.total_failure import ERROR_KINDS, find_total_failure
from tfidf_spec.targets.target import Target


class Run:
    """`baselines` has one for a formula, or one for each vectorizer of a model.

    Cases are built as in the catalogue's `revision`. Outcomes are added to `results`.
    """

    def __init__(
        self,
        target: Target,
        baselines: Sequence[Baseline],
        create_diagnoser: DiagnoserFactory = Diagnoser,
        revision: int = CATALOGUE_REVISION,
        results: RunResults | None = None,
    ) -> None:
        """Wait until `target` has loaded, and create an executor and a diagnoser per baseline.

        `baselines` must not be empty: the first determines `self.baseline` and `self.dtype`.
        """
        self.target_info = target.get_info()
        self.queue = RequestQueue(target)
        self.baseline = baselines[0]
        self.executors = [CaseExecutor(self.queue, self.target_info, b) for b in baselines]
        self.diagnosers = [
            create_diagnoser(executor, partial(self.get_constraints, index))
            for index, executor in enumerate(self.executors)
        ]
        self.dtype = self.executors[0].default_precision.dtype
        self.results = results or RunResults()
        # Whether a diagnosis has found that the target fails on any input, which ends a check.
        self.has_total_failure = False
        self._revision = revision
        self._constraints: dict[int, CaseConstraints] = {}
        self._cases_by_group: dict[str, list[ConformanceCase]] = {}
        self._findings: dict[CaseOutcome, Counter[Finding]] = {}
        self._declined_findings: dict[str, Finding] = {}  # by the outcome's unsupported_reason
        self._property_findings: dict[str, Finding] = {}  # by rule id

    def get_constraints(self, vectorizer_index: int = 0) -> CaseConstraints:
        """Return the probed constraints of a vectorizer. Its first call sends a few probe cases."""
        if vectorizer_index not in self._constraints:
            executor = self.executors[vectorizer_index]
            self._constraints[vectorizer_index] = probe_constraints(executor, self._revision)
        return self._constraints[vectorizer_index]

    def get_cases(self, group: CaseGroup) -> list[ConformanceCase]:
        """Return the cases of `group` for every vectorizer, cached after the first call.

        The case ids of the vectorizer at index N >= 1 end in ":@N".
        """
        if group.id not in self._cases_by_group:
            cases = []
            for index, executor in enumerate(self.executors):
                for case in executor.baseline.build_cases(group, self.get_constraints(index)):
                    case_id = f"{case.id}:@{index}" if index else case.id
                    cases.append(case._replace(id=case_id, vectorizer_index=index))
            self._cases_by_group[group.id] = cases
        return self._cases_by_group[group.id]

    def prefetch_groups(self, groups: Iterable[CaseGroup], may_stop_early: bool) -> None:
        """Plan the cases of `groups`, in order, for `queue.send_planned_requests` to send early.

        Replace any earlier plan. With `may_stop_early`, only a few are prefetched at a time.
        """
        cases = (case for group in groups for case in self.get_cases(group))
        self.queue.plan_requests(self._iter_submissions(cases), may_stop_early)

    def compare_case(
        self, conformance_case: ConformanceCase, results: RunResults
    ) -> list[CaseOutcome]:
        """Execute the case, and return an outcome per mismatch in its features or predictions.

        Update `case_count` and `has_other_column_order` of `results`; the caller records the
        outcomes. Raise Unsupported if the target declines the case or it has no expected result.
        """
        executor, case = self.executors[conformance_case.vectorizer_index], conformance_case.case
        mismatches = []
        if mismatch := executor.compare_case(case, conformance_case.expects_rejection):
            mismatches.append(mismatch)
        else:
            results.has_other_column_order |= executor.has_other_column_order(case)
        mismatches += executor.compare_outputs(case)
        results.case_count += 1
        return [CaseOutcome(conformance_case, mismatch) for mismatch in mismatches]

    def diagnose_outcome(self, outcome: CaseOutcome) -> Counter[Finding]:
        """Return the causes of `outcome` with their failure counts, cached after the first call.

        A required decline or a violated property gives one finding. So does a rejection or crash of
        a target that fails on any input, which sets `has_total_failure`. Anything else goes to the
        vectorizer's diagnoser, which may send more cases. Each finding gets `vectorizer_index`.
        """
        if outcome not in self._findings:
            conformance_case = outcome.conformance_case
            if reason := outcome.unsupported_reason:
                finding = Finding(
                    conformance_case.rule_id, conformance_case.case, outcome.mismatch, reason
                )
                findings = Counter([self._declined_findings.setdefault(reason, finding)])
            elif outcome.mismatch.kind == "property":
                # Each result agrees with the reference, so no experiment can find a cause.
                rule_id = conformance_case.rule_id
                finding = Finding(rule_id, conformance_case.case, outcome.mismatch)
                finding.can_be_known_deviation = False
                finding.replay_subject = None
                findings = Counter([self._property_findings.setdefault(rule_id, finding)])
            elif outcome.mismatch.kind in ERROR_KINDS and self._total_failure:
                self.has_total_failure = True
                findings = Counter([self._total_failure])
            else:
                diagnoser = self.diagnosers[conformance_case.vectorizer_index]
                findings = diagnoser.diagnose_failure(conformance_case, outcome.mismatch)
            for finding in findings:
                finding.vectorizer_index = conformance_case.vectorizer_index
                finding.group_root.vectorizer_index = conformance_case.vectorizer_index
            self._findings[outcome] = findings
        return self._findings[outcome]

    def record_outcome(self, outcome: CaseOutcome, findings: Counter[Finding]) -> None:
        """Add `outcome` to the results, with `findings` as its diagnosis."""
        self.results.outcomes.append(outcome)
        self._findings[outcome] = findings

    def forget_diagnosis(self, outcome: CaseOutcome) -> None:
        """Delete the cached findings of `outcome`. Raise KeyError if it has none.

        This frees the memory of an outcome that was diagnosed but is not in the results.
        """
        del self._findings[outcome]

    def record_finding(self, finding: Finding, count: int) -> Finding:
        """Record a failed outcome whose diagnosis is a copy of `finding`, with `count` failures.

        Return the copy, which no known deviation can accept.
        """
        conformance_case = ConformanceCase(finding.rule, finding.rule, finding.case)
        recorded = replace(finding, can_be_known_deviation=False)
        outcome = CaseOutcome(conformance_case, finding.mismatch)
        self.record_outcome(outcome, Counter({recorded: count}))
        return recorded

    def count_findings(self) -> Counter[Finding]:
        """Return the failure count of each finding of the recorded and diagnosed outcomes."""
        total: Counter[Finding] = Counter()
        for outcome in self.results.outcomes:
            total.update(self._findings.get(outcome, {}))
        return total

    @cached_property
    def _total_failure(self) -> Finding | None:
        """The finding of a target that fails on any input, or None. It may send two cases."""
        return find_total_failure(self.executors[0])

    def _iter_submissions(self, cases: Iterable[ConformanceCase]) -> Iterator[Submission]:
        """Yield a callable that sends each case, after computing its expected result.

        Skip a case with invalid input, unless it expects rejection and the target fits.
        """
        for conformance_case in cases:
            executor = self.executors[conformance_case.vectorizer_index]
            is_valid = not isinstance(executor.get_expected(conformance_case.case), ValueError)
            can_reject = executor.constraints.declaration.fits
            if is_valid or (conformance_case.expects_rejection and can_reject):
                yield partial(executor.submit_case, conformance_case.case)
