"""Check the faults of tests/unseen, one at a time, for docs/detection.md and docs/speed.md.

python benchmarks/unseen_faults.py [FILTER ...]

The findings of each fault go to stderr, below its description, so that they can be reviewed.
"""

import sys
from collections.abc import Sequence
from contextlib import chdir
from functools import cache
from importlib import import_module
from pkgutil import resolve_name
from statistics import median, quantiles
from tempfile import TemporaryDirectory
from typing import Any

from reports import ROOT, Report, run_check
from speed import create_sklearn_tests_benchmark

sys.path.insert(0, str(ROOT / "tests"))  # the faulty implementations are defined there


@cache
def measure_passing_check(target: str, *arguments: str) -> float:
    """Return the seconds that a check of `target` takes, and print its verdict."""
    report = run_check(target, *arguments)
    print(f"| Correct: {target} | {report['verdict']} in {report['seconds']:.1f} s |", flush=True)
    return float(report["seconds"])


def check_fault(fault: Any) -> Report:
    """Check `fault`, log its output, and return the report with two more keys.

    "is_exact" is whether it has one finding, in a true stage. "slowdown" is its duration over that
    of the same check on the correct target.
    """
    report = run_check(fault.target, *fault.arguments)
    stages = [finding["stage"] for finding in report["findings"]]
    report["is_exact"] = len(stages) == 1 and stages[0] in fault.stages
    passing_seconds = measure_passing_check(fault.correct_target, *fault.arguments)
    report["slowdown"] = report["seconds"] / passing_seconds
    print(
        f"== {fault.target}, in {' or '.join(fault.stages)}: {resolve_name(fault.target).__doc__}",
        f"== exact: {report['is_exact']}; {report['slowdown']:.2f}× a pass;"
        f" first line after {report['first_line_seconds']:.1f} s",
        report["output"],
        sep="\n",
        file=sys.stderr,
    )
    return report


def print_summary(reports: Sequence[Report]) -> None:
    """Print table rows with the detection rates and the time ratios of `reports`."""
    detected = [report for report in reports if report["verdict"] == "deviates"]
    exact_count = sum(report["is_exact"] for report in reports)
    print(f"| Detected | {len(detected)} of {len(reports)} |")
    print(f"| Exactly one finding, in the true stage | {exact_count} of {len(reports)} |")
    slowdowns = [report["slowdown"] for report in detected]
    summary = f"median {median(slowdowns):.2f}×, maximum {max(slowdowns):.2f}×"
    print(f"| Failing over passing check | {summary} |")
    with TemporaryDirectory() as directory, chdir(directory):  # which has no pytest config
        baseline_seconds = median(create_sklearn_tests_benchmark()().seconds for _ in range(3))
    ratios = [report["first_line_seconds"] / baseline_seconds for report in detected]
    percentile_90 = quantiles(ratios, n=10, method="inclusive")[-1]
    print(
        f"| First finding over test_text.py, {baseline_seconds:.1f} s"
        f" | median {median(ratios):.2f}×, 90th percentile {percentile_90:.2f}× |"
    )


def main() -> None:
    filters = sys.argv[1:] or [""]
    faults = import_module("unseen").FAULTS
    selected = [fault for fault in faults if any(text in fault.target for text in filters)]
    print_summary([check_fault(fault) for fault in selected])


if __name__ == "__main__":
    main()
