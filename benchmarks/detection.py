"""Measure the detection rates of docs/detection.md.

python benchmarks/detection.py catalogue [CONFIG]   the planted faults and the correct variants
python benchmarks/detection.py single SEED COUNT    COUNT random single faults, starting at SEED
python benchmarks/detection.py others SEED COUNT    COUNT random faults of BM25 or of a service
python benchmarks/detection.py several SEED COUNT   COUNT ports with three to five random faults
python benchmarks/detection.py rare SEED COUNT      COUNT rare faults, with and without --thorough
"""

import sys
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

from reports import ROOT, Report, run_check

from tfidf_spec import replay

sys.path.insert(0, str(ROOT / "tests"))  # the faulty implementations are defined there

WORKER_COUNT = 2
STOP_AT_FIRST_FAILURE = ("--", "-x")


class PlantedFault(NamedTuple):
    arguments: Sequence[str]  # for `check`, starting with the target
    stages: Sequence[str]  # the stages to which a finding may correctly attribute the fault


def run_checks(argument_lists: Iterable[Sequence[str]]) -> list[Report]:
    """Run a check for each argument list in parallel, and return the reports in order."""
    with ThreadPoolExecutor(WORKER_COUNT) as pool:
        return list(pool.map(lambda arguments: run_check(*arguments), argument_lists))


def get_finding_stages(report: Report) -> list[str]:
    return [finding["stage"] for finding in report["findings"]]


def print_slowest_check(reports: list[Report]) -> None:
    slowest = max(reports, key=lambda report: report["seconds"])
    print(f"| Slowest check | {slowest['seconds']:.0f} s, {slowest['target']} |")


def measure_catalogue(config_path: str | None = None) -> None:
    """Print how many planted faults are detected and located, and how many correct variants pass.

    Each check of a fault stops at its first failing test, which yields the same first finding.
    """
    options = [f"--config={Path(config_path).resolve()}"] if config_path else []
    stage_by_target = import_module("faults").STAGES
    reports = run_checks([target, *options, *STOP_AT_FIRST_FAILURE] for target in stage_by_target)
    detected_count = located_count = 0
    for (target, stage), report in zip(stage_by_target.items(), reports, strict=True):
        is_detected = report["verdict"] == "deviates"
        detected_count += is_detected
        if is_detected and get_finding_stages(report)[0] == stage:
            located_count += 1
        else:
            rules = [finding["rule"] for finding in report["findings"]]
            print(target, stage, report["verdict"], *rules)
    print(f"| Detected | {detected_count} of {len(reports)} |")
    print(f"| First finding in the fault's stage | {located_count} of {len(reports)} |")

    correct_targets = [f"right:{name}" for name in import_module("right").NAMES] + ["tuned:Port"]
    verdicts = [run_check(target, *options)["verdict"] for target in correct_targets]
    print(f"| Correct variants that conform | {verdicts.count('conforms')} of {len(verdicts)} |")


def measure_single_faults(seeds: range) -> None:
    """Print the detection rates for one random fault of optimized code per seed."""
    generator = import_module("tuned")
    faults = []
    for seed in seeds:
        [family_name] = generator.select_family_names(seed, 1)
        stage = generator.FAMILIES[family_name][0]
        faults.append(PlantedFault([f"tuned:Drawn_{seed}_1"], [stage]))
    measure_attribution(faults)


def measure_other_faults(seeds: range) -> None:
    """Print the detection rates for one random fault of BM25 or of a service per seed."""
    faults = []
    for seed in seeds:
        family = import_module("families").get_family_for_seed(seed)
        faults.append(PlantedFault([f"families:Drawn_{seed}", *family.flags], family.stages))
    measure_attribution(faults)


def measure_attribution(faults: list[PlantedFault]) -> None:
    """Print how many of `faults` are detected, and how many get one finding, in their stage."""
    reports = run_checks(fault.arguments for fault in faults)
    detected_count = exact_count = false_finding_count = 0
    for fault, report in zip(faults, reports, strict=True):
        reported_stages = get_finding_stages(report)
        detected_count += report["verdict"] == "deviates"
        false_finding_count += sum(stage not in fault.stages for stage in reported_stages)
        if len(reported_stages) == 1 and reported_stages[0] in fault.stages:
            exact_count += 1
        else:
            print(report["target"], *fault.stages, report["verdict"], *reported_stages, flush=True)
    print(f"| Detected | {detected_count} of {len(faults)} |")
    print(f"| Exactly one finding, in the true stage | {exact_count} of {len(faults)} |")
    print(f"| Findings in a stage without a fault | {false_finding_count} |")
    print_slowest_check(reports)


def is_reproduced_by(finding: dict[str, Any], port: Any) -> bool:
    """Return whether the finding's `replay` call fails when `port` replaces its target."""

    def replay_on_port(_target: object, *arguments: Any, **options: Any) -> None:
        replay(port, *arguments, **options)

    try:
        exec(finding["replay"].splitlines()[-1], {"replay": replay_on_port})
    except AssertionError:
        return True
    return False


def measure_multiple_faults(seeds: range) -> None:
    """Print how many faults are found in ports that have three to five, one port per seed.

    A fault is found if the example of some finding fails on a port with only that fault.
    """
    generator = import_module("tuned")
    fault_counts = {seed: 3 + seed % 3 for seed in seeds}
    reports = run_checks([f"tuned:Drawn_{seed}_{count}"] for seed, count in fault_counts.items())
    missed_count = false_finding_count = 0
    for (seed, fault_count), report in zip(fault_counts.items(), reports, strict=True):
        findings = report["findings"]
        family_names = generator.select_family_names(seed, fault_count)
        missed_families = []
        for name in family_names:
            port = generator.build_faulty_class(seed, [name])
            if not any(is_reproduced_by(finding, port) for finding in findings):
                missed_families.append(name)
        stages = {generator.FAMILIES[name][0] for name in family_names}
        false_rules = [finding["rule"] for finding in findings if finding["stage"] not in stages]
        missed_count += len(missed_families)
        false_finding_count += len(false_rules)
        if missed_families or false_rules:
            print(report["target"], "missed:", missed_families, "false:", false_rules, flush=True)
    total = sum(fault_counts.values())
    finding_count = sum(len(report["findings"]) for report in reports)
    print(f"| Faults found | {total - missed_count} of {total}, in {finding_count} findings |")
    print(f"| Findings in a stage without a fault | {false_finding_count} |")
    print_slowest_check(reports)


def measure_rare_faults(seeds: range) -> None:
    """Print how many rare faults, one per seed, a default and a thorough check detect."""

    def detect_fault(seed: int) -> list[bool]:
        """Return whether [the default check, the thorough check] detects the fault of `seed`."""
        detections = []
        for options in ([], ["--thorough"]):
            report = run_check(f"rare:Drawn_{seed}", *options, *STOP_AT_FIRST_FAILURE)
            detections.append(report["verdict"] == "deviates")
        print(import_module("rare").get_family_for_seed(seed).__name__, *detections, flush=True)
        return detections

    with ThreadPoolExecutor(WORKER_COUNT) as pool:
        results = list(pool.map(detect_fault, seeds))
    default_count, thorough_count = map(sum, zip(*results, strict=True))
    print(
        f"| Detected of {len(seeds)} | {default_count} by default"
        f" | {thorough_count} with --thorough |"
    )


SEEDED_COMMANDS = {
    "single": measure_single_faults,
    "others": measure_other_faults,
    "several": measure_multiple_faults,
    "rare": measure_rare_faults,
}


def main() -> None:
    match sys.argv[1:]:
        case ["catalogue"]:
            measure_catalogue()
        case ["catalogue", config_path]:
            measure_catalogue(config_path)
        case [command, first_seed, count] if command in SEEDED_COMMANDS:
            SEEDED_COMMANDS[command](range(int(first_seed), int(first_seed) + int(count)))
        case _:
            sys.exit(__doc__)


if __name__ == "__main__":
    main()
