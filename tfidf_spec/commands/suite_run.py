"""The execution of spec tests on one target, shared by `check`, the plugin and test classes."""

import secrets
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

import pytest

from tfidf_spec.cases.catalogue import CASE_GROUPS
from tfidf_spec.commands.check_verdict import conclude_check
from tfidf_spec.commands.session import Session
from tfidf_spec.core.errors import SpecError, Unsupported
from tfidf_spec.pytest_plugin.implementation import (
    Implementation,
    SearchSettings,
    describe_difference,
)
from tfidf_spec.pytest_plugin.marks import SpecTest
from tfidf_spec.reporting.finding_report import FindingReport
from tfidf_spec.reporting.verdict import Verdict
from tfidf_spec.runner.finding import Finding
from tfidf_spec.runner.results import RunResults
from tfidf_spec.runner.verdict import DeviationMatch, decide_verdict

# The number of examples that each property draws.
DEFAULT_EXAMPLE_COUNT = 10
SLOW_TARGET_EXAMPLE_COUNT = 3
THOROUGH_FACTOR = 10
MAX_SEED = 10**9


def select_seed(seed: int | None, thorough: bool) -> int | None:
    """Return `seed` if it is given, a random one for a thorough run, and otherwise None."""
    return secrets.randbelow(MAX_SEED) if thorough and seed is None else seed


def is_xdist_worker(pytest_config: pytest.Config) -> bool:
    """Return whether this process is a worker of pytest-xdist."""
    return hasattr(pytest_config, "workerinput")


class SuiteRun:
    """Gives each spec test its `implementation`, and derives the test's status from its results.

    `example_count` overrides the number of examples that each property draws.
    """

    def __init__(
        self, session: Session, thorough: bool, seed: int | None, example_count: int | None = None
    ) -> None:
        """Store the settings without loading the target. A `seed` of None is 0, but not printed."""
        self.session = session
        self.thorough = thorough
        self.seed = seed
        self.seed_flag = "--tfidf-seed"  # the command-line option that sets `seed`
        # Called with the findings that no known deviation accepts, as soon as they are known.
        self.on_findings: Callable[[list[FindingReport]], None] = lambda findings: None
        self.failed_test_count = 0
        self._example_count = example_count
        self._is_started = False
        self._first_test_by_finding: dict[Finding, str] = {}

    def start_run(
        self, pytest_config: pytest.Config, selected_tests: Iterable[SpecTest] = ()
    ) -> None:
        """Load the target, record the faults of any model, and plan the prefetch of test cases.

        The plan has the cases of `selected_tests`. It is empty in a pytest-xdist worker, and few
        cases are prefetched at a time under --maxfail. Pass the findings so far to `on_findings`.
        Raise SpecError if loading fails. Every call after the first does nothing.
        """
        if self._is_started:
            return
        self._is_started = True
        run = self.session.get_run()
        if self.session.model:
            from tfidf_spec.commands.model_check import record_model_faults

            group_ids = [group.id for group in CASE_GROUPS.values() if group.category == "settings"]
            record_model_faults(self.session, group_ids)
        self.on_findings(self._report_findings(run.count_findings()))
        # A worker does not know which tests it will receive.
        planned_tests = () if is_xdist_worker(pytest_config) else selected_tests
        groups = [test.group for test in planned_tests if test.group]
        run.prefetch_groups(groups, may_stop_early=bool(pytest_config.getoption("maxfail")))

    @contextmanager
    def fail_on_error(self) -> Iterator[None]:
        """Record an Exception of the block as the run's error, and fail the test without traceback.

        The failure has the message of the run's first error, and any seed.
        """
        __tracebackhide__ = True
        try:
            yield
        except Exception as error:
            message = "\n".join([self.session.record_error(error), *self._list_seed_notes()])
            raise pytest.fail.Exception(message, pytrace=False) from None

    def create_implementation(self, spec_test: SpecTest) -> Implementation:
        """Return a new `implementation` fixture for the rule of `spec_test`.

        Unless overridden, its example count is lower for a slow target and higher if `thorough`.
        Load the target if necessary, and raise SpecError if that fails.
        """
        run = self.session.get_run()
        example_count = DEFAULT_EXAMPLE_COUNT
        if run.get_constraints().declaration.slow:
            example_count = SLOW_TARGET_EXAMPLE_COUNT
        if self.thorough:
            example_count *= THOROUGH_FACTOR
        settings = SearchSettings(
            self.seed or 0, self.thorough, self._example_count or example_count
        )
        return Implementation(run, spec_test.rule_id, settings, self.session.check_bounds)

    @contextmanager
    def evaluate_test(self, implementation: Implementation, test_name: str) -> Iterator[None]:
        """Merge the results of the test in this context into the session's, and raise its status.

        It fails on any mismatch, which increments `failed_test_count`, and is xfailed if known
        deviations or a bound accept them all. It is skipped if it raises Unsupported or compared
        nothing. A SpecError, a MemoryError or an exception without a mismatch is an error of the
        run (see `fail_on_error`). Nothing is raised if it passes.
        """
        __tracebackhide__ = True
        results = implementation.results
        exception: BaseException | None = None
        try:
            with implementation.discard_evidence_if_skipped():
                yield
        except Unsupported as error:
            exception = pytest.skip.Exception(f"does not apply: {error}")
        except (Exception, pytest.skip.Exception) as error:
            exception = error

        with self.fail_on_error():
            self.session.results.merge_results(results)
            if isinstance(exception, SpecError | MemoryError):
                raise exception
            if isinstance(exception, Exception) and not results.outcomes:
                raise RuntimeError(f"a test fails on the reference's own results: {exception!r}")
            new_findings, known_reasons = self._classify_findings(results)
            failure = self._create_failure(results, new_findings, exception, test_name)
        if failure:
            self.failed_test_count += 1
            raise failure from None
        if results.outcomes:
            pytest.xfail("; ".join(known_reasons))
        if exception:
            raise exception
        if not results.case_count:
            pytest.skip("no case applies")

    def conclude_run(self, incomplete_reason: str | None) -> Verdict:
        """Return the session's verdict, with a note of any seed. Nothing is printed.

        `incomplete_reason` says why not every test ran, and is None if each did.
        """
        return conclude_check(self.session, incomplete_reason, self._list_seed_notes())

    def _list_seed_notes(self) -> list[str]:
        """Return one sentence on how to repeat the run with `seed`, or [] if `seed` is None."""
        if self.seed is None:
            return []
        return [f"Seed {self.seed}; repeat the search with {self.seed_flag} {self.seed}."]

    def _classify_findings(self, results: RunResults) -> tuple[list[Finding], list[str]]:
        """Diagnose `results`. Return (group roots of new findings, reasons that accept the others).

        A finding is new if no known deviation accepts it. Each reason is "rule: reason". If
        --max-score-error tolerates every failure, none is new and that is the only reason.
        """
        run = self.session.get_run()
        findings = dict.fromkeys(
            finding for outcome in results.outcomes for finding in run.diagnose_outcome(outcome)
        )
        if not findings:
            return [], []
        decision = decide_verdict(results, DeviationMatch(), self.session.check_bounds)
        if decision.name == "within-bounds":
            return [], ["within --max-score-error"]
        reasons = self.session.get_known_deviations().match_outcomes(is_complete=False).reasons
        new_findings = dict.fromkeys(
            finding.group_root for finding in findings if finding not in reasons
        )
        known_reasons = [
            f"{finding.rule}: {reasons[finding]}" for finding in findings if finding in reasons
        ]
        return list(new_findings), known_reasons

    def _create_failure(
        self,
        results: RunResults,
        findings: list[Finding],
        exception: BaseException | None,
        test_name: str,
    ) -> BaseException | None:
        """Return the exception that fails a test with these new `findings`; None if it has none.

        Pass their reports to `on_findings`. A finding that no earlier test had is shown in full, as
        a note on `exception` or a new AssertionError, and is recorded under `test_name`. Without
        one, the result is a one-line failure that names the earlier test. Both show any seed.
        """
        if not findings:
            return None
        reports = self._report_findings(findings)
        self.on_findings(reports)
        difference = describe_difference(results.outcomes[0])
        first_tests = self._first_test_by_finding
        new_reports = {
            finding: report
            for finding, report in zip(findings, reports, strict=True)
            if finding not in first_tests
        }
        if not new_reports:
            rule_ids = ", ".join(dict.fromkeys(finding.rule for finding in findings))
            summary = f"{rule_ids}, as in {first_tests[findings[0]]}: {difference}"
            message = ". ".join([summary, *self._list_seed_notes()])
            return pytest.fail.Exception(message, pytrace=False)

        first_tests |= dict.fromkeys(new_reports, test_name)
        failure = exception if isinstance(exception, Exception) else AssertionError(difference)
        paragraphs = [*map(str, new_reports.values()), *self._list_seed_notes()]
        failure.add_note("\n\n".join(["", *paragraphs]))
        return failure

    def _report_findings(self, findings: Iterable[Finding]) -> list[FindingReport]:
        """Return a FindingReport for each of `findings`, without printing it."""
        reporter = self.session.create_reporter()
        return [reporter.report_finding(finding) for finding in findings]
