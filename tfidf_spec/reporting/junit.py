"""Write a verdict as JUnit XML, for commands that do not run under pytest."""

import re
import time
from collections import Counter
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

from tfidf_spec.core.display import escape_unprintable
from tfidf_spec.core.errors import SpecError
from tfidf_spec.core.files import write_atomically
from tfidf_spec.reporting.verdict import Verdict

HEADER_SIZE_BYTES = 200  # the prefix of an existing file that is searched for the root element
OUTCOME_BY_EXIT_CODE = {0: None, 1: "failure", 2: "error"}
VERDICT_TEST_NAME = "verdict"


class JUnitTestCase(NamedTuple):
    name: str
    outcome: str | None  # "failure", "error", "skipped", or None for a pass
    text: str
    seconds: float = 0


class JUnitFile:
    """The --junitxml output file. If its path is None, nothing is written."""

    def __init__(self, path: str | None) -> None:
        """Write an `error` result to `path`, so that a killed run cannot leave a stale verdict.

        Start the run's timer. Write nothing if `path` is None, a pipe or a device. Raise SpecError
        if it is a non-empty file that is not JUnit XML.
        """
        self.path = Path(path) if path else None
        self._start_time = time.monotonic()
        if self.path and self.path.is_file() and self.path.stat().st_size:
            with self.path.open("rb") as file:
                if b"<testsuite" not in file.read(HEADER_SIZE_BYTES):
                    raise SpecError(f"{path} exists and is not a JUnit file; name another file")
        if self.path and not (self.path.is_fifo() or self.path.is_char_device()):
            self.write_error("the run did not finish")

    def write_error(self, message: str) -> None:
        """Overwrite the file, if there is a path, with one test case: an error with `message`."""
        self._write_test_cases([self._create_verdict_test_case("error", message)])

    def write_verdict(self, verdict: Verdict) -> None:
        """Overwrite the file with one test case per finding, and one for the verdict.

        A new finding is a failure if the exit code is nonzero. Every other finding, such as one
        that a known deviation or a bound accepts, is reported as skipped. Repeated titles are
        numbered, and the verdict has the whole duration of the run.
        """
        failing_findings = verdict.new_findings if verdict.exit_code else []
        test_cases = []
        names = _number_repeated_names([finding.title for finding in verdict.findings])
        for name, finding in zip(names, verdict.findings, strict=True):
            outcome = "failure" if finding in failing_findings else "skipped"
            test_cases.append(JUnitTestCase(name, outcome, str(finding)))
        verdict_outcome = OUTCOME_BY_EXIT_CODE[verdict.exit_code]
        test_cases.append(self._create_verdict_test_case(verdict_outcome, str(verdict)))
        self._write_test_cases(test_cases)

    def _create_verdict_test_case(self, outcome: str | None, text: str) -> JUnitTestCase:
        """Return the verdict's test case, timed from the creation of this object."""
        return JUnitTestCase(VERDICT_TEST_NAME, outcome, text, time.monotonic() - self._start_time)

    def _write_test_cases(self, test_cases: list[JUnitTestCase]) -> None:
        """Atomically write `test_cases` as one <testsuite>. Do nothing if the path is None."""
        if not self.path:
            return
        outcome_counts = Counter(test_case.outcome for test_case in test_cases)
        total_time = f"{sum(test_case.seconds for test_case in test_cases):.3f}"
        root = ElementTree.Element("testsuites", time=total_time)
        suite = ElementTree.SubElement(
            root,
            "testsuite",
            failures=str(outcome_counts["failure"]),
            errors=str(outcome_counts["error"]),
            skipped=str(outcome_counts["skipped"]),
            name="tfidf-spec",
            tests=str(len(test_cases)),
            time=total_time,
        )
        for name, outcome, text, seconds in test_cases:
            element = ElementTree.SubElement(
                suite, "testcase", classname="tfidf_spec", name=name, time=f"{seconds:.3f}"
            )
            if outcome:
                lines = [escape_unprintable(line) for line in text.split("\n")]
                # A verdict is summarized by its last line, and a finding by its first.
                message = lines[-1] if name == VERDICT_TEST_NAME else lines[0]
                ElementTree.SubElement(element, outcome, message=message).text = "\n".join(lines)
        write_atomically(self.path, ElementTree.tostring(root, "utf-8", xml_declaration=True))


def _number_repeated_names(names: list[str]) -> list[str]:
    """Return `names` with " (2)", " (3)" and so on appended to each that repeats an earlier one.

    Characters other than ASCII letters and digits count as equal. GitLab has keyed its tests in
    that way, and a test replaces an earlier one with the same key.
    """
    name_by_key: dict[str, str] = {}
    for name in names:
        numbered_name, number = name, 1
        while (key := re.sub("[^0-9A-Za-z]", "-", numbered_name)) in name_by_key:
            number += 1
            numbered_name = f"{name} ({number})"
        name_by_key[key] = numbered_name
    return list(name_by_key.values())
