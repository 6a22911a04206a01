"""Measure the duration and memory of commands relative to baselines, for docs/speed.md.

python benchmarks/speed.py [checks] [settings] [corpora] [tables] [models] [large_models] [python]

Use the Python of a non-editable install with the onnx extra, whose bytecode is precompiled.
"""

import os
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np

ROOT = Path(__file__).resolve().parent.parent
PYTHON = sys.executable
CLI = str(Path(sys.executable).with_name("tfidf-spec"))
PYTEST_COMMAND = (PYTHON, "-m", "pytest", "-qp", "no:cacheprovider", "--pyargs")
ENVIRONMENT = os.environ | {"PYTHONPATH": f"{ROOT / 'tests'}{os.pathsep}."}
# The exit status of a comparison, by the name of the generated artefact.
EXIT_STATUSES = {"correct": 0, "faulty": 1}
OPTION_FLAGS = [
    ["--set=min_df=40"],
    ["--set=min_df=2000"],
    ["--set=max_df=0.5"],
    ["--set=max_features=5000"],
    ["--set=ngram_range=1,3"],
    ["--set=analyzer=char_wb", "--set=ngram_range=2,5"],
]

# Inputs are generated in subprocesses, since a child's peak memory starts at its parent's.
CORPUS_SCRIPT = """
import sys, speed
print(*speed.generate_documents(int(sys.argv[1])), sep="\\n")
"""
EXPORT_PRELUDE = """
import joblib
from skl2onnx import to_onnx
from skl2onnx.common.data_types import StringTensorType
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
texts = open("100000.txt", encoding="utf-8").read().splitlines()
def export_model(name, texts, pattern=r"[\\pL\\pN_]{2,}", **options):
    model = make_pipeline(TfidfVectorizer(**options), LogisticRegression())
    joblib.dump(model.fit(texts, [len(text) > 60 for text in texts]), f"{name}.joblib")
    settings = {TfidfVectorizer: {"locale": "C.UTF-8", "tokenexp": pattern}}
    graph = to_onnx(model, initial_types=[("x", StringTensorType([None, 1]))], options=settings)
    open(f"{name}.onnx", "wb").write(graph.SerializeToString())
"""
MODELS_SCRIPT = f"""{EXPORT_PRELUDE}
export_model("correct", texts[:20_000], min_df=2)
export_model("faulty", texts[:20_000], pattern=None, min_df=2, sublinear_tf=True)
"""
LARGE_MODELS_SCRIPT = f"""{EXPORT_PRELUDE}
export_model("wide", texts[:40_000], max_features=50_000)
model = TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 5), min_df=2).fit(texts[:40_000])
joblib.dump(model, "char.joblib")
model.lowercase = False
model._tfidf.sublinear_tf = True
joblib.dump(model, "faulty-char.joblib")
"""
TABLES_SCRIPT = """
import math, os, re, pandas
from collections import Counter
from sklearn.feature_extraction.text import TfidfVectorizer
texts = open("300000.txt", encoding="utf-8").read().splitlines()
for name, smooth_idf in [("correct", True), ("faulty", False)]:
    vectorizer = TfidfVectorizer(smooth_idf=smooth_idf)
    cells = vectorizer.fit_transform(texts).tocoo()
    terms = vectorizer.get_feature_names_out()
    table = pandas.DataFrame({"doc": cells.row, "term": terms[cells.col], "weight": cells.data})
    table.to_csv(f"{name}.csv", index=False)
os.mkdir("books")
rows = ["doc,term,weight"]
for index in range(6):
    book = " ".join(texts[index:60_000:6]) + f" hero{index} hero{index} foe{index}" * (50 + index)
    open(f"books/{index}.txt", "w", encoding="utf-8").write(book)
    counts = Counter(re.findall(r"\\w\\w+", book.lower()))
    for term in (f"hero{index}", f"foe{index}"):
        rows.append(f"{index},{term},{counts[term] / counts.total() * math.log(6):.5g}")
open("excerpt.csv", "w").write("\\n".join(rows[:11]))
"""

# Baselines: the work that a comparison cannot avoid.
SKLEARN_BASELINE_TEMPLATE = """
import sys
from sklearn.feature_extraction.text import TfidfVectorizer
documents = open(sys.argv[1], encoding="utf-8").read().splitlines()
TfidfVectorizer({options}).fit(documents).transform(documents)
"""
ONNX_BASELINE_SCRIPT = """
import sys, joblib, numpy, onnxruntime
texts = open("100000.txt", encoding="utf-8").read().splitlines()
joblib.load(f"{sys.argv[1]}.joblib").predict(texts)
session = onnxruntime.InferenceSession(f"{sys.argv[1]}.onnx")
for start in range(0, len(texts), 200):
    session.run(None, {"x": numpy.array(texts[start : start + 200], object).reshape(-1, 1)})
"""
PYTHON_BASELINE_SCRIPT = """
import sys, joblib, artefacts
texts = open("100000.txt", encoding="utf-8").read().splitlines()
joblib.load("correct.joblib").predict(texts)
getattr(artefacts, sys.argv[1]).transform(texts)
"""

# Modules that are written to the working directory, as targets.
ARTEFACTS_MODULE = """
import joblib
correct = joblib.load("correct.joblib")[0]
faulty = joblib.load("correct.joblib")[0]
faulty.lowercase = False
"""
TARGETS_MODULE = """
import faults
from port import Port

class NineFaults(
    faults.text.AsciiWordCharacters, faults.text.Casefolds, faults.text.PadsOneSide,
    faults.vocabulary.MinDfExclusive, faults.weights.SublinearIsLog1p, faults.weights.SmoothsOnlyN,
    faults.weights.L1IsL2, faults.size.CountsStopAt65535, faults.state.SecondFitAddsToDf,
): pass

class ComputedVocabulary:
    def __init__(self, **options): self.port = Port(**options)
    def fit(self, documents): self.port.fit(documents)
    def transform(self, documents): return self.port.transform(documents)
    vocabulary_ = property(lambda self: dict(self.port.vocabulary_))
"""


class Measurement(NamedTuple):
    seconds: float
    peak_megabytes: float = 0  # of the largest process; 0 if not measured


Benchmark = Callable[[], Measurement]


def generate_documents(document_count: int) -> list[str]:
    """Return reproducible sentences whose words follow Zipf's law, so the vocabulary is open."""
    generator = np.random.default_rng(document_count)
    syllables = [consonant + vowel for consonant in "bdfgklmnprstvz" for vowel in "aeioué"]

    def spell_word(rank: int) -> str:
        """Write `rank` in the positional system whose digits are `syllables`."""
        quotient, remainder = divmod(rank, len(syllables))
        prefix = spell_word(quotient) if quotient else ""
        return prefix + syllables[remainder]

    documents = []
    for length in generator.integers(3, 30, document_count).tolist():
        ranks = (generator.zipf(1.25, length) % 10**8).tolist()
        documents.append(" ".join(map(spell_word, ranks)).capitalize() + ".")
    return documents


def write_corpus(document_count: int) -> str:
    """Write generated documents to <document_count>.txt, one per line, and return that path."""
    path = f"{document_count}.txt"
    command = [PYTHON, "-X", "utf8", "-c", CORPUS_SCRIPT, str(document_count)]
    with open(path, "wb") as file:
        subprocess.run(command, stdout=file, cwd=ROOT / "benchmarks", check=True)
    return path


def run_script(source: str) -> None:
    """Execute the Python `source` in a subprocess, with warnings suppressed."""
    subprocess.run([PYTHON, "-W", "ignore", "-c", source], check=True)


def format_file_size(path: str) -> str:
    return f"{Path(path).stat().st_size / 1e6:.0f} MB"


def create_process_benchmark(*command: str, expected_status: int = 0) -> Benchmark:
    """Return a benchmark that runs `command`, and exits unless it ends with `expected_status`."""

    def measure_process() -> Measurement:
        start_time = time.perf_counter()
        process = subprocess.Popen(
            command,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            env=ENVIRONMENT,
        )
        _, wait_status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(wait_status)
        if process.returncode != expected_status:
            sys.exit(f"{command} exited with {process.returncode}, expected {expected_status}")
        return Measurement(time.perf_counter() - start_time, usage.ru_maxrss / 1000)

    return measure_process


create_check_benchmark = partial(create_process_benchmark, CLI, "check")
create_compare_benchmark = partial(create_process_benchmark, CLI, "compare")


def create_sklearn_benchmark(corpus_path: str, options: str = "") -> Benchmark:
    """Return a benchmark of TfidfVectorizer on a corpus. `options` is its argument list as code."""
    script = SKLEARN_BASELINE_TEMPLATE.format(options=options)
    return create_process_benchmark(PYTHON, "-c", script, corpus_path)


def create_sklearn_tests_benchmark() -> Benchmark:
    """Return a benchmark of scikit-learn's own test_text.py."""
    return create_process_benchmark(*PYTEST_COMMAND, "sklearn.feature_extraction.tests.test_text")


def create_call_benchmark(function: Callable[[], object]) -> Benchmark:
    """Return a benchmark that calls `function` in this process."""

    def measure_call() -> Measurement:
        start_time = time.perf_counter()
        function()
        return Measurement(time.perf_counter() - start_time)

    return measure_call


def create_first_finding_benchmark(target: str) -> Benchmark:
    """Return a benchmark of the time until a check of `target` prints its first line."""

    def measure_first_line() -> Measurement:
        start_time = time.perf_counter()
        command = [CLI, "check", target]
        with subprocess.Popen(
            command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, env=ENVIRONMENT
        ) as process:
            assert process.stdout
            process.stdout.readline()
            seconds = time.perf_counter() - start_time
            process.terminate()
        return Measurement(seconds)

    return measure_first_line


def compute_median(measurements: Sequence[Measurement]) -> Measurement:
    return Measurement(
        median(measurement.seconds for measurement in measurements),
        median(measurement.peak_megabytes for measurement in measurements),
    )


def print_ratios(baseline: Benchmark, benchmarks: dict[str, Benchmark], repeats: int = 3) -> None:
    """Run `baseline` and `benchmarks` alternately, and print a table row of medians for each."""
    baseline_samples = []
    samples: dict[str, list[Measurement]] = {name: [] for name in benchmarks}
    for _ in range(repeats):
        baseline_samples.append(baseline())
        for name, benchmark in benchmarks.items():
            samples[name].append(benchmark())
    baseline_seconds, baseline_megabytes = compute_median(baseline_samples)
    for name, measurements in samples.items():
        seconds, megabytes = compute_median(measurements)
        ratio = seconds / baseline_seconds
        row = f"| {name} | {seconds:.2f} s | {baseline_seconds:.2f} s | {ratio:.2f}× |"
        if megabytes:
            row += f" {megabytes:,.0f} MB, {baseline_megabytes:,.0f} MB |"
        print(row, flush=True)


def print_target_time(*arguments: str) -> None:
    """Print a table row with the lower bound that target_time.py measures for `arguments`."""
    command = [PYTHON, "-W", "ignore", str(ROOT / "benchmarks/target_time.py"), *arguments]
    seconds = float(subprocess.check_output(command, env=ENVIRONMENT))
    print(f"| Lower bound for {' '.join(arguments)} | {seconds:.2f} s |", flush=True)


def measure_checks() -> None:
    """Measure `check` on several targets, and the start-up time of the command line."""
    node_flag = f"--cmd=node {ROOT}/examples/javascript/adapter.mjs"
    faulty_target = "faults.weights:SmoothsOnlyN"
    print_ratios(
        create_sklearn_tests_benchmark(),
        {
            "sklearn": create_check_benchmark("sklearn"),
            "the plugin": create_process_benchmark(
                *PYTEST_COMMAND, "tfidf_spec.spec_tests", "--tfidf-impl=sklearn"
            ),
            "JavaScript": create_check_benchmark(node_flag),
            "first finding": create_first_finding_benchmark(faulty_target),
            "verdict": create_check_benchmark(faulty_target, expected_status=1),
        },
    )
    print_target_time("sklearn")
    print_target_time(node_flag)

    Path("classes.py").write_text(TARGETS_MODULE)
    benchmarks = {
        "nine faults": create_check_benchmark("classes:NineFaults", expected_status=1),
        "computed vocabulary": create_check_benchmark("classes:ComputedVocabulary"),
    }
    print_ratios(create_check_benchmark("port:Port"), benchmarks, repeats=1)
    print_target_time("port:Port")

    benchmarks = {name: create_process_benchmark(CLI, name) for name in ("--help", "explain")}
    print_ratios(create_process_benchmark(PYTHON, "-c", "import pytest"), benchmarks, repeats=11)


def measure_settings() -> None:
    """Measure `check` with each of OPTION_FLAGS and with --thorough, against a default check."""
    benchmarks = {
        " ".join(flags): create_check_benchmark("sklearn", *flags)
        for flags in [*OPTION_FLAGS, ["--thorough"]]
    }
    print_ratios(create_check_benchmark("sklearn"), benchmarks, repeats=1)
    for flags in OPTION_FLAGS:
        print_target_time("sklearn", *flags)


def measure_corpora() -> None:
    """Measure `compare sklearn` on large corpora, with word and with character terms."""
    corpus = write_corpus(100_000)
    benchmark = create_compare_benchmark("sklearn", corpus)
    name = f"compare, words, {format_file_size(corpus)}"
    print_ratios(create_sklearn_benchmark(corpus), {name: benchmark})

    corpus = write_corpus(300_000)
    flags = ["--set=analyzer=char", "--set=ngram_range=3,5"]
    benchmark = create_compare_benchmark("sklearn", corpus, *flags)
    baseline = create_sklearn_benchmark(corpus, "analyzer='char', ngram_range=(3, 5)")
    print_ratios(baseline, {f"compare, char, {format_file_size(corpus)}": benchmark}, repeats=1)


def measure_tables() -> None:
    """Measure `compare` on complete tables of weights, and on an excerpt of ten cells."""
    corpus = write_corpus(300_000)
    run_script(TABLES_SCRIPT)
    size = format_file_size("correct.csv")
    benchmarks = {
        f"a {name} table of {size}": create_compare_benchmark(
            f"{name}.csv", corpus, expected_status=status
        )
        for name, status in EXIT_STATUSES.items()
    }
    print_ratios(create_sklearn_benchmark(corpus), benchmarks, repeats=1)

    arguments = ["excerpt.csv", "books", "--partial"]
    benchmarks = {
        "compare, correct": create_compare_benchmark(*arguments, "--profile=textbook"),
        "compare, faulty": create_compare_benchmark(*arguments, expected_status=1),
        "identify": create_process_benchmark(CLI, "identify", *arguments),
    }
    print_ratios(create_process_benchmark(CLI, "explain", "books"), benchmarks)


def measure_models() -> None:
    """Measure `compare --model` on ONNX and Python artefacts, against running both directly."""
    corpus = write_corpus(100_000)
    run_script(MODELS_SCRIPT)
    Path("artefacts.py").write_text(ARTEFACTS_MODULE)
    for name, status in EXIT_STATUSES.items():
        for target, model_path, baseline_script in [
            (f"{name}.onnx", f"{name}.joblib", ONNX_BASELINE_SCRIPT),
            (f"artefacts:{name}", "correct.joblib", PYTHON_BASELINE_SCRIPT),
        ]:
            baseline = create_process_benchmark(PYTHON, "-c", baseline_script, name)
            benchmark = create_compare_benchmark(
                target, corpus, f"--model={model_path}", expected_status=status
            )
            print_ratios(baseline, {f"compare {target} --model": benchmark}, repeats=5)


def measure_large_models() -> None:
    """Measure `check --model` on faulty artefacts with large vocabularies."""
    write_corpus(100_000)
    run_script(LARGE_MODELS_SCRIPT)
    for target, model_path in [("wide.onnx", "wide.joblib"), ("faulty-char.joblib", "char.joblib")]:
        benchmark = create_check_benchmark(target, f"--model={model_path}", expected_status=1)
        seconds, megabytes = benchmark()
        print(f"| {target} | {seconds:.2f} s | {megabytes:,.0f} MB |")


def measure_python_api() -> None:
    """Measure ReferenceVectorizer and assert_matches against TfidfVectorizer, in this process."""
    from sklearn.feature_extraction.text import TfidfVectorizer

    from tfidf_spec import ReferenceVectorizer, assert_matches

    documents = generate_documents(50_000)

    def fit_and_transform(vectorizer_class: Any) -> None:
        vectorizer_class().fit(documents).transform(documents)

    calls: dict[str, Callable[[], object]] = {
        "ReferenceVectorizer": partial(fit_and_transform, ReferenceVectorizer),
        "assert_matches": partial(assert_matches, TfidfVectorizer, documents),
    }
    baseline = create_call_benchmark(partial(fit_and_transform, TfidfVectorizer))
    print_ratios(baseline, {name: create_call_benchmark(call) for name, call in calls.items()})


SECTIONS = {
    "checks": measure_checks,
    "settings": measure_settings,
    "corpora": measure_corpora,
    "tables": measure_tables,
    "models": measure_models,
    "large_models": measure_large_models,
    "python": measure_python_api,
}


def main() -> None:
    """Run the sections that the command line names, or all, in a temporary directory."""
    selected_names = sys.argv[1:] or list(SECTIONS)
    with TemporaryDirectory() as directory:
        os.chdir(directory)
        for name, measure_section in SECTIONS.items():
            if name in selected_names:
                measure_section()


if __name__ == "__main__":
    main()
