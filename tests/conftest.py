"""The `cli` fixture, which runs the command line in a subprocess."""

import json
import os
import subprocess
import sys
from functools import cache
from itertools import count
from pathlib import Path
from typing import NamedTuple

import pytest
from fork_server import ForkServer

from tfidf_spec.cases import sms

TESTS_DIRECTORY = Path(__file__).parent
REPORTING_COMMANDS = ("check", "compare", "identify")
# Forks inherit their server's hash seed. Consecutive commands of a test use different servers,
# so that a file that one writes and the next reads cannot depend on the seed unnoticed.
SERVER_COUNT = 2


class CommandResult(NamedTuple):
    exit_code: int
    stdout: str
    stderr: str
    report: dict | None  # None if the command wrote no JSON report

    @property
    def rules(self):
        """The rule id of each finding in the report."""
        return [finding["rule"] for finding in self.report["findings"]]


@pytest.fixture(scope="session")
def get_fork_server(request, tmp_path_factory):
    """A function that returns the fork server with the given index, and starts it on first use."""
    session_directory = tmp_path_factory.getbasetemp()
    if hasattr(request.config, "workerinput"):
        session_directory = session_directory.parent  # common to all pytest-xdist workers
    cache_directory = session_directory / "expected"
    cache_directory.mkdir(exist_ok=True)

    @cache
    def get_server(index):
        server = ForkServer(cache_directory)
        request.addfinalizer(server.close)
        return server

    return get_server


@pytest.fixture
def cli(tmp_path, get_fork_server):
    """A function that runs `tfidf-spec` in `tmp_path`, with the modules of tests/ importable."""
    call_indices = count()

    def run_cli(*arguments, report=True, cold_start=False, **variables) -> CommandResult:
        """Run `tfidf-spec *arguments`, and assert that it prints no traceback.

        `report` adds --report, with a path outside `tmp_path`. `variables` are added to the
        environment. With `cold_start` or any `variables`, the command starts a new interpreter
        and uses no cached results; otherwise it is forked from a server.
        """
        call_index = next(call_indices)
        report_path = tmp_path.with_name(f"{tmp_path.name}-{call_index}.json")
        arguments = [str(argument) for argument in arguments]
        if report and arguments[0] in REPORTING_COMMANDS:
            arguments[1:1] = ["--report", str(report_path)]
        environment = {
            **os.environ,
            "PYTHONPATH": str(TESTS_DIRECTORY),
            "XDG_CACHE_HOME": str(tmp_path),
            sms.PATH_ENVIRONMENT_VARIABLE: "",
            **variables,
        }

        if cold_start or variables or sys.platform != "linux":
            process = subprocess.run(
                [sys.executable, "-m", "tfidf_spec", *arguments],
                cwd=tmp_path,
                env=environment,
                capture_output=True,
                encoding="utf-8",
            )
        else:
            server = get_fork_server(call_index % SERVER_COUNT)
            process = server.run_command(arguments, cwd=tmp_path, env=environment)

        if "--cmd" not in arguments:  # the output may quote an external program's traceback
            assert "Traceback (most recent" not in process.stdout + process.stderr
        saved_report = json.loads(report_path.read_text()) if report_path.exists() else None
        return CommandResult(process.returncode, process.stdout, process.stderr, saved_report)

    return run_cli
