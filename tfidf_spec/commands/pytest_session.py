"""Run the spec tests in a pytest session that ignores the user's configuration and plugins."""

import gc
import io
import os
import sys
from collections.abc import Sequence
from contextlib import redirect_stdout
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

from tfidf_spec.commands.progress import Progress
from tfidf_spec.commands.pytest_hooks import GatePlugin
from tfidf_spec.commands.session import Session
from tfidf_spec.core.errors import SpecError
from tfidf_spec.pytest_plugin.selection import SPEC_TESTS_DIRECTORY
from tfidf_spec.reporting.finding_report import FindingReport
from tfidf_spec.reporting.json_report import ReportFile
from tfidf_spec.reporting.verdict import Verdict

IGNORED_ENVIRONMENT_VARIABLES = ("PYTEST_ADDOPTS", "PYTEST_PLUGINS", "HYPOTHESIS_PROFILE")


class CommandLineSuite(GatePlugin):
    """The pytest plugin of `tfidf-spec check`.

    It displays progress and prints findings as they occur. The caller prints the verdict.
    """

    def __init__(
        self,
        session: Session,
        thorough: bool,
        seed: int | None,
        report: ReportFile,
        pytest_arguments: Sequence[str],
    ) -> None:
        """Create the plugin that checks `session`, prints its findings, and writes `report`.

        `thorough` runs more cases, with a random seed if `seed` is None. If the user passed
        `pytest_arguments`, pytest's output replaces the progress display and the early findings.
        """
        super().__init__([session], thorough, seed, report)
        self.runs[0].on_findings = self._print_findings
        self.runs[0].seed_flag = "--seed"
        self._session = session
        self._pytest_arguments = pytest_arguments
        self._progress = Progress(quiet=bool(pytest_arguments))
        self._stdout = sys.stdout  # saved before it is redirected
        # What the verdict need not repeat: the advice text, and (rule, case) of each finding.
        self.printed_keys: list[object] = []

    def _print_findings(self, findings: list[FindingReport]) -> None:
        """Print any formula suggestion and `findings`, except those already in `printed_keys`.

        Add what is printed to `printed_keys`. Do nothing if `findings` is empty, pytest's output
        is displayed, or the config has known deviations, which are matched only at the end.
        """
        if not findings or self._pytest_arguments or self._session.deviations:
            return
        advice_text = self._session.create_reporter().suggest_formula()
        blocks: dict[object, object] = {advice_text: advice_text}
        blocks |= {(finding.rule, finding.case): finding for finding in findings}
        for key, block in blocks.items():
            if block and key not in self.printed_keys:
                print(f"{block}\n", file=self._stdout, flush=True)
                self.printed_keys.append(key)

    def pytest_runtest_setup(self, item: pytest.Item) -> None:
        """Show the number of completed tests and the running one in the status line."""
        self._progress.set_status(
            f"{self.completed_count} of {len(item.session.items)} tests, running {item.name}"
        )

    def pytest_terminal_summary(self, terminalreporter: object) -> None:
        """Suppress the base class's summary, since the command prints the verdict."""

    def run_tests(self, worker_options: Sequence[str]) -> Verdict:
        """Run the spec tests in this process, printing progress and any seed; return the verdict.

        `worker_options` are the --tfidf-* options from which pytest-xdist workers recreate the
        run. Modify os.environ. Raise SpecError if pytest exits without producing a verdict.
        """
        if self.seed is not None:
            print(f"seed {self.seed}", file=sys.stderr)
        with TemporaryDirectory() as temporary_directory:
            _isolate_environment(temporary_directory)
            config_path = Path(temporary_directory, "pytest.ini")
            config_path.write_text("[pytest]\n")
            arguments = self._build_pytest_arguments(worker_options, config_path)
            output = sys.stdout if self._pytest_arguments else io.StringIO()
            with self._progress.display_status("loading"), redirect_stdout(output):
                gc.freeze()  # spare later collections the objects of the imported modules
                exit_status = pytest.main(arguments, plugins=[self])
        if not self.verdicts:
            raise SpecError(f"pytest did not run the suite (status {int(exit_status)})")
        return self.verdicts[0]

    def _build_pytest_arguments(
        self, worker_options: Sequence[str], config_path: Path
    ) -> list[str]:
        """Return pytest's command line, with the user's arguments last.

        The session reads `config_path`, and keeps its cache in that file's directory.
        """
        directory = str(SPEC_TESTS_DIRECTORY)
        arguments = [directory, "--rootdir", directory, "--confcutdir", directory]
        arguments += ["--import-mode=importlib", "-p", "tfidf_spec.plugin", "--assert=plain"]
        arguments += ["-q", "--tb=no", "-rN", "--disable-warnings", "-p", "no:unraisableexception"]
        arguments += worker_options
        if not self._pytest_arguments:
            arguments += ["-p", "no:logging", "-p", "no:cacheprovider", "-s"]
        elif find_spec("xdist"):
            arguments += ["-p", "xdist.plugin"]
        arguments += ["-c", str(config_path), "-o", f"cache_dir={config_path.parent}"]
        return [*arguments, *self._pytest_arguments]


def _isolate_environment(temporary_directory: str) -> None:
    """Disable the user's pytest and Hypothesis settings, plugins and bytecode in os.environ.

    Hypothesis then stores its files in `temporary_directory`.
    """
    for name in IGNORED_ENVIRONMENT_VARIABLES:
        os.environ.pop(name, None)
    os.environ["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    os.environ["PYTHONDONTWRITEBYTECODE"] = "1"
    os.environ["HYPOTHESIS_STORAGE_DIRECTORY"] = temporary_directory
