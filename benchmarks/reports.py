"""Run `tfidf-spec check` in a subprocess, for the other scripts in this directory."""

import json
import os
import sys
import time
from pathlib import Path
from subprocess import DEVNULL, PIPE, Popen
from tempfile import TemporaryDirectory
from typing import Any

ROOT = Path(__file__).resolve().parent.parent

Report = dict[str, Any]


def run_check(*arguments: str) -> Report:
    """Run `tfidf-spec check` in an empty directory, with tests/ on the import path.

    Return its JSON report, with its standard output under "output", the elapsed time under
    "seconds", and the time until the first line of output under "first_line_seconds".
    """
    command = [sys.executable, "-m", "tfidf_spec", "check", "--report=report.json", *arguments]
    environment = os.environ | {"PYTHONPATH": str(ROOT / "tests")}
    with TemporaryDirectory() as directory:
        start_time = time.monotonic()
        with Popen(
            command, cwd=directory, env=environment, stdout=PIPE, stderr=DEVNULL, encoding="utf-8"
        ) as process:
            assert process.stdout
            first_line = process.stdout.readline()
            first_line_seconds = time.monotonic() - start_time
            output = first_line + process.stdout.read()
        report: Report = json.loads(Path(directory, "report.json").read_text())
        return report | {
            "output": output,
            "seconds": time.monotonic() - start_time,
            "first_line_seconds": first_line_seconds,
        }
