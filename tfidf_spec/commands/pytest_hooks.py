"""The pytest hooks that make a session a strict gate: for `check` and for --tfidf-impl."""

import gc
import pickle
from collections.abc import Generator, Sequence
from dataclasses import replace
from typing import Any

import pytest

from tfidf_spec.commands.session import Session
from tfidf_spec.commands.suite_run import SuiteRun, is_xdist_worker, select_seed
from tfidf_spec.core.config import OVERRIDE_KEYS, load_config
from tfidf_spec.core.errors import SpecError
from tfidf_spec.pytest_plugin import SUITE_PLUGIN_NAME
from tfidf_spec.pytest_plugin.implementation import Implementation
from tfidf_spec.pytest_plugin.selection import ItemMetadata, ItemSelector
from tfidf_spec.reporting.json_report import ReportFile
from tfidf_spec.reporting.verdict import Verdict
from tfidf_spec.runner.results import RunResults
from tfidf_spec.targets.resolution import parse_target

IMPLEMENTATION_KEY = pytest.StashKey[Implementation]()
OPTION_PREFIX = "tfidf_"


def register_gate(config: pytest.Config) -> None:
    """Start the target of the --tfidf-* options, and register a GatePlugin for it.

    Do nothing if one is registered, as under `check`. Make garbage collection less frequent.
    On SpecError, write it to any report file and exit pytest with status 2.
    """
    if config.pluginmanager.has_plugin(SUITE_PLUGIN_NAME):
        return
    options = {
        name.removeprefix(OPTION_PREFIX): value
        for name, value in vars(config.option).items()
        if name.startswith(OPTION_PREFIX)
    }
    report_file = None
    try:
        report_path = None if is_xdist_worker(config) else options["report"]
        report_file = ReportFile(report_path, options["impl"] or options["cmd"], options["profile"])
        overrides = {key: options[key] for key in (*OVERRIDE_KEYS, "max_score_error")}
        run_config = load_config(
            options["config"], options["set"], False, options["output"], **overrides
        )
        source = parse_target(options["impl"], options["cmd"])
        session = Session(source, run_config, options["model"])
        session.start_target()
    except SpecError as error:
        if report_file:
            report_file.write_error(str(error))
        pytest.exit(f"error: {error}", 2)
    # Most of what a run allocates lives to its end, so frequent collections only cost time.
    gc.freeze()
    gc.set_threshold(200_000, 20, 100)
    gate = GatePlugin([session], options["thorough"], options["seed"], report_file)
    config.pluginmanager.register(gate, SUITE_PLUGIN_NAME)


class GatePlugin:
    """Runs the spec tests on each of `sessions`, and sets pytest's exit status from the verdicts.

    `is_self_test` is for the project's checkout, where the tests of the reference run too and a
    filtered run has no verdict. `example_count` overrides that of each property.
    """

    __name__ = SUITE_PLUGIN_NAME

    def __init__(
        self,
        sessions: Sequence[Session],
        thorough: bool,
        seed: int | None,
        report_file: ReportFile | None = None,
        is_self_test: bool = False,
        example_count: int | None = None,
    ) -> None:
        """Create a SuiteRun per session. If `thorough` and `seed` is None, use a random seed."""
        self.seed = select_seed(seed, thorough)
        self.runs = [SuiteRun(session, thorough, self.seed, example_count) for session in sessions]
        self.verdicts: list[Verdict] = []
        self.completed_count = 0
        self.selected_count = 0
        self._is_filtered = False
        self._report_file = report_file
        self._is_self_test = is_self_test
        self._selector = ItemSelector(sessions, thorough, is_self_test)
        self._worker_results: list[tuple[ItemMetadata, RunResults]] = []

    def pytest_configure(self, config: pytest.Config) -> None:
        """Register the item selector. In a pytest-xdist worker, adopt the main process's seed."""
        self._is_worker = is_xdist_worker(config)
        if self._is_worker:
            self.seed = config.workerinput["tfidf_seed"]  # type: ignore[attr-defined]
            for run in self.runs:
                run.seed = self.seed
        config.pluginmanager.register(self._selector)

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        """Pass the seed to the pytest-xdist worker `node`."""
        node.workerinput["tfidf_seed"] = self.seed

    def pytest_report_header(self) -> list[str]:
        """Return a header line with the seed, or [] if there is no seed."""
        return [] if self.seed is None else [f"tfidf-spec seed: {self.seed}"]

    def create_implementation(self, item: pytest.Item) -> Implementation:
        """Return a new `implementation` fixture for `item`, and store it in the item's stash.

        The first call for a run starts it. An error fails the test and stops the pytest session.
        """
        run_index = self._selector.item_metadata[item].run_index
        run = self.runs[run_index]
        selected_tests = self._selector.iter_tests(item.session, run_index)
        try:
            with run.fail_on_error():
                implementation = run.create_implementation(self._selector.spec_tests[item])
                run.start_run(item.config, selected_tests)
        finally:
            _stop_on_error(item, run)
        item.stash[IMPLEMENTATION_KEY] = implementation
        return implementation

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self, item: pytest.Function) -> Generator[None]:
        """Derive the status of a test that uses `implementation` from its recorded results.

        Stop the pytest session after an error of the run. Any other test runs unchanged.
        """
        if IMPLEMENTATION_KEY not in item.stash:
            return (yield)
        implementation = item.stash[IMPLEMENTATION_KEY]
        run = self.runs[self._selector.item_metadata[item].run_index]
        try:
            with run.evaluate_test(implementation, item.name):
                yield
        finally:
            implementation.results.error = run.session.results.error
            _stop_on_error(item, run)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        """Set `report.tfidf` for the call phase of a test that uses `implementation`.

        It is (payload, selected count, is filtered). In a pytest-xdist worker the payload is the
        pickled item metadata and results, and otherwise None.
        """
        report = yield
        if call.when == "call" and IMPLEMENTATION_KEY in item.stash:
            # pytest-xdist sends a report's attributes to the main process, if they are plain data.
            content = (self._selector.item_metadata[item], item.stash[IMPLEMENTATION_KEY].results)
            payload = pickle.dumps(content) if self._is_worker else None
            vars(report)["tfidf"] = (payload, *self._selector.selection_summary)
        return report

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        """Count a completed spec test, and store its selection summary and any worker results.

        Do nothing in a pytest-xdist worker, or if `report` has no attribute `tfidf`.
        """
        if not self._is_worker and hasattr(report, "tfidf"):
            payload, self.selected_count, self._is_filtered = report.tfidf
            if payload:
                self._worker_results.append(pickle.loads(payload))
            self.completed_count += 1

    def pytest_keyboard_interrupt(self, excinfo: pytest.ExceptionInfo[BaseException]) -> None:
        """Set an error on every run after a KeyboardInterrupt, but not after `pytest.exit`."""
        if excinfo.type is KeyboardInterrupt:
            for run in self.runs:
                run.session.results.error = "no verdict, because the run was interrupted"

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        """Set `verdicts`, one for each run, and write them to any JSON and JUnit report.

        A non-zero exit code of a verdict replaces pytest's exit status.
        Do nothing in a pytest-xdist worker or an incomplete self-test.
        """
        if self._is_worker or (self._is_self_test and self._get_incomplete_reason()):
            return
        self.verdicts = [self._conclude_run(index, session) for index in range(len(self.runs))]
        for verdict in self.verdicts:
            session.exitstatus = verdict.exit_code or session.exitstatus
            _add_to_junit(session.config, verdict)

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        """Print the verdicts in a "tfidf-spec" section, if there are any."""
        if self.verdicts:
            terminalreporter.section("tfidf-spec")
            terminalreporter.line("\n".join(map(str, self.verdicts)))

    def pytest_unconfigure(self) -> None:
        """Close the target of every run."""
        for run in self.runs:
            run.session.close()

    def _get_incomplete_reason(self) -> str | None:
        """Return why not every applicable spec test ran, or None if each did."""
        if not self.completed_count:
            return "no test of tfidf_spec.spec_tests ran"
        if self._is_filtered:
            return f"the run was filtered to {self.completed_count} of its tests"
        if self.completed_count < self.selected_count:
            return f"the run stopped after {self.completed_count} of {self.selected_count} tests"
        return None

    def _merge_worker_results(self, run_index: int, config: pytest.Config) -> None:
        """Merge the pytest-xdist workers' results into those of run `run_index`, if there are any.

        First start the run in this process, recording any exception as its error. The results are
        merged in the suite's order, so that the findings are those of a serial run.
        """
        run = self.runs[run_index]
        entries = [entry for entry in self._worker_results if entry[0].run_index == run_index]
        try:
            if entries:
                run.start_run(config)
        except Exception as error:
            run.session.record_error(error)
        for _, results in sorted(entries, key=lambda entry: entry[0]):
            run.session.results.merge_results(results)

    def _conclude_run(self, run_index: int, session: pytest.Session) -> Verdict:
        """Merge the worker results of one run, and return its verdict after writing any report.

        It becomes "error" if the report cannot be written or, outside a self-test, if it passes but
        pytest's exit status is not OK.
        """
        self._merge_worker_results(run_index, session.config)
        verdict = self.runs[run_index].conclude_run(self._get_incomplete_reason())
        has_other_failure = session.exitstatus != pytest.ExitCode.OK and verdict.exit_code == 0
        if has_other_failure and not self._is_self_test:
            reason = f"pytest itself ended with status {int(session.exitstatus)}"
            verdict = replace(verdict, name="error", reason=reason)
        try:
            if self._report_file:
                self._report_file.write_report(verdict.to_json())
        except SpecError as error:
            verdict = replace(verdict, name="error", reason=str(error))
        return verdict


def _stop_on_error(item: pytest.Item, run: SuiteRun) -> None:
    """Make pytest run no further test if `run` has ended in an error."""
    if error := run.session.results.error:
        item.session.shouldfail = error


def _add_to_junit(config: pytest.Config, verdict: Verdict) -> None:
    """Add `verdict` to pytest's JUnit report as a test, failed if its exit code is non-zero.

    Do nothing without --junitxml.
    """
    outcome: Any = "failed" if verdict.exit_code else "passed"
    text = str(verdict) if verdict.exit_code else None
    location = ("tfidf_spec", None, "verdict")
    for plugin in config.pluginmanager.get_plugins():
        if type(plugin).__name__ == "LogXML":
            report = pytest.TestReport("tfidf_spec::verdict", location, {}, outcome, text, "call")
            plugin.pytest_runtest_logreport(report)
            plugin.finalize(report)
