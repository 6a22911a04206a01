"""Checks of real libraries, and of the examples in other languages."""

import subprocess
from pathlib import Path

import pytest
from prerequisites import ROOT, require_available, require_module, require_program

pytestmark = pytest.mark.slow

JAVASCRIPT_DIRECTORY = ROOT / "examples/javascript"
GSON_JAR = Path("/usr/share/java/gson.jar")
ONNX_DEVIATIONS = [
    "ngrams.bridge",
    "ngrams.char-whitespace",
    "ngrams.pruned",
    "ngrams.stop-words",
    "preprocess.lowercase",
    "tf.sublinear",
    "tokenize.unicode",
]
TYPICAL_OPTIONS = ["ngram_range=1,2", "min_df=2", "sublinear_tf=true", "stop_words=english"]


@pytest.mark.parametrize("options", [[], TYPICAL_OPTIONS], ids=["all-options", "fixed-options"])
def test_onnx_deviations_on_golden_cases(cli, options):
    require_module("skl2onnx")
    set_arguments = [f"--set={option}" for option in options]
    result = cli("check", "onnx", *set_arguments, "--", "-k", "fixture_case")
    assert sorted(result.rules) == ONNX_DEVIATIONS


def test_gensim_profile_conforms_and_is_suggested(cli):
    require_module("gensim")
    assert cli("check", "gensim", "--profile=gensim").report["verdict"] == "conforms"
    assert cli("identify", "gensim").report["profiles"] == ["gensim"]
    result = cli("check", "gensim", "--", "-x")
    assert (result.exit_code, result.rules) == (1, ["idf.smooth"])
    assert "  tfidf-spec check gensim --profile gensim" in result.stdout.splitlines()


def test_spark_matches_golden_values(cli, tmp_path):
    """A complete check takes minutes, so only benchmarks/conformance.py runs one."""
    require_module("pyspark")
    require_program("java")
    keyword = "spark-idf or messages-spark or l1"
    result = cli("check", "spark", "--profile=spark", "--", "-k", keyword, cold_start=True)
    assert result.rules == []
    assert "filtered" in result.report["error"]
    assert {"idf.spark", "norm.l1"} <= set(result.report["checked"])
    assert not list(tmp_path.iterdir())


def test_java_example_conforms_and_reports_unicode_version(cli, tmp_path):
    require_program("javac")
    require_available(GSON_JAR.exists(), f"Gson at {GSON_JAR}")
    sources = (ROOT / "examples/java").glob("*.java")
    subprocess.run(["javac", "-cp", GSON_JAR, "-d", tmp_path, *sources], check=True)
    report = cli("check", "--cmd", f"java -cp {GSON_JAR}:. Adapter", LC_ALL="C").report
    assert report["verdict"] == "conforms"
    assert report["unicode"] == (13 if report["name"].endswith(" 17") else 14)


@pytest.fixture(scope="module")
def lucene_command(tmp_path_factory):
    """The command that runs the compiled Lucene adapter."""
    require_program("javac")
    lucene_jars = sorted(GSON_JAR.parent.glob("lucene-core-8*.jar"))
    require_available(GSON_JAR.exists() and lucene_jars, f"Gson and Lucene 8 in {GSON_JAR.parent}")
    analyzers_jar = str(lucene_jars[-1]).replace("-core-", "-analyzers-common-")
    class_directory = tmp_path_factory.mktemp("lucene")
    classpath = f"{lucene_jars[-1]}:{analyzers_jar}:{GSON_JAR}:{class_directory}"
    source = ROOT / "examples/lucene/Adapter.java"
    subprocess.run(["javac", "-cp", classpath, "-d", class_directory, source], check=True)
    return f"java -cp {classpath} Adapter"


def test_lucene_profile_conforms_and_is_identified(cli, lucene_command):
    """A check with every ngram_range is much slower, so only benchmarks/conformance.py runs one."""
    result = cli("check", "--cmd", lucene_command, "--profile=lucene", "--set=ngram_range=1,1")
    assert result.report["verdict"] == "conforms"
    assert cli("identify", "--cmd", lucene_command).report["profiles"] == ["lucene"]
    result = cli("identify", "--cmd", f"{lucene_command} elasticsearch")
    assert result.report["profiles"] == ["elasticsearch"]


def test_lucene_shingles_conform_with_and_without_discount_overlaps(cli, lucene_command):
    keyword = "shingles or pair"
    result = cli("check", "--cmd", lucene_command, "--profile=lucene", "--", "-k", keyword)
    assert result.rules == []
    assert "tf.lucene" in result.report["checked"]


def test_javascript_example_conforms(cli):
    require_program("node")
    result = cli("check", "--cmd", f"node {JAVASCRIPT_DIRECTORY}/adapter.mjs")
    assert (result.exit_code, result.report["verdict"]) == (0, "conforms")


@pytest.mark.parametrize(
    ("sublinear_tf_source", "exit_code"), [("1 + Math.log(c)", 0), ("Math.log(1 + c)", 1)]
)
def test_exported_vectors_check_javascript_example(cli, tmp_path, sublinear_tf_source, exit_code):
    require_program("node")
    assert cli("vectors", "vectors").exit_code == 0
    for name in ("tfidf.mjs", "vectors.test.mjs"):
        source = (JAVASCRIPT_DIRECTORY / name).read_text()
        (tmp_path / name).write_text(source.replace("1 + Math.log(c)", sublinear_tf_source))
    command = ["node", "--test", "vectors.test.mjs"]
    process = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert process.returncode == exit_code, process.stdout
