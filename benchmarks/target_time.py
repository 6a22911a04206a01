"""Print the seconds that a target needs to load and to execute the fixed cases.

python benchmarks/target_time.py (TARGET | --cmd=COMMAND) [--set=OPTION=VALUE ...]

No result is compared, so this is a lower bound for the duration of `tfidf-spec check`.
"""

import sys
import time

from tfidf_spec.cases.catalogue import CASE_GROUPS
from tfidf_spec.commands.session import Session
from tfidf_spec.core.config import load_config


def main() -> None:
    name, *options = sys.argv[1:]
    target = name.removeprefix("--cmd=").split() if name.startswith("--cmd=") else name
    settings = [option.removeprefix("--set=") for option in options]
    start_time = time.perf_counter()
    with Session(target, load_config("", settings), use_subprocess=False) as session:
        run = session.get_run()
        [executor] = run.executors
        total_seconds = time.perf_counter() - start_time
        for group in CASE_GROUPS.values():
            if not group.revision:
                continue
            for conformance_case in run.get_cases(group):
                start_time = time.perf_counter()
                executor.execute_case(conformance_case.case)
                total_seconds += time.perf_counter() - start_time
                executor.release_case(conformance_case.case)
    print(total_seconds)


if __name__ == "__main__":
    main()
