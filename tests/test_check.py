"""End-to-end tests of `tfidf-spec check` and the pytest plugin."""

import json
import os
import subprocess
import sys
from textwrap import dedent, indent
from xml.etree import ElementTree

import pytest
from prerequisites import ROOT

slow = pytest.mark.slow


@slow
def test_complete_finding_despite_user_pytest_config(cli, tmp_path):
    files = {
        "pytest.ini": "[pytest]\naddopts = -k nothing --bogus\n",
        "conftest.py": "raise SystemExit(7)",
        "mine.py": "from faults.weights import SublinearIsLog1p as Mine",
    }
    for name, content in files.items():
        (tmp_path / name).write_text(content)
    result = cli("check", "mine:Mine", PYTEST_ADDOPTS="-k nothing", PYTHONDONTWRITEBYTECODE="")
    assert result.exit_code == 1
    assert (result.report["verdict"], result.report["profile"]) == ("deviates", "sklearn")
    [finding] = result.report["findings"]
    expected = {
        "rule": "tf.sublinear",
        "stage": "tf",
        "options": {"sublinear_tf": True, "norm": None},
        "fit": ["aa"],
        "transform": ["aa"],
        "term": "aa",
        "expected": 1.0,
        "actual": pytest.approx(0.693147),
    }
    assert {key: finding[key] for key in expected} == expected
    assert '"aa"       expected 1.0, got 0.693147' in result.stdout
    assert {path.name for path in tmp_path.iterdir()} == set(files)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["nowhere:Thing"], "No module named 'nowhere'"),
        (["port:Thing"], "has no attribute 'Thing'"),
        (["absent.py:Thing"], "there is no file absent.py"),
        (["sklern"], "name reference, sklearn"),
        (["json:JSONDecoder"], "neither transform nor declaration"),
        (["math:pi"], "it is a float object"),
        (["sklearn.feature_extraction.text:HashingVectorizer"], "its columns have no names"),
        (["sklearn", "--tf", "c" * 400], "longer than 300"),
        ([], "name one implementation"),
        (["sklearn", "--config", "absent.toml"], "cannot read absent.toml"),
    ],
)
def test_load_error_prints_one_line(cli, arguments, message):
    result = cli("check", *arguments)
    assert (result.exit_code, result.report["verdict"], result.stdout) == (2, "error", "")
    [line] = result.stderr.splitlines()
    assert message in line


@pytest.mark.parametrize(
    "pytest_arguments",
    [
        ["-k", "golden"],
        pytest.param(["-k", "nothing_at_all"], marks=slow),
        pytest.param(["--collect-only"], marks=slow),
        pytest.param(["--setup-only"], marks=slow),
        pytest.param(["--ignore-glob=/*size*"], marks=slow),
        pytest.param(["--deselect", "test_05_state.py"], marks=slow),
        pytest.param(["-n", "2", "-k", "golden"], marks=slow),
        pytest.param(["--no-such-option"], marks=slow),
    ],
    ids=" ".join,
)
def test_partial_run_is_an_error(cli, pytest_arguments):
    result = cli("check", "right:Port", "--", *pytest_arguments)
    assert (result.exit_code, result.report["verdict"]) == (2, "error")


@pytest.mark.parametrize(
    ("fault_name", "rule"),
    [("SublinearIsLog1p", "tf.sublinear"), ("SmoothsOnlyN", "idf.smooth"), ("L1IsL2", "norm.l1")],
)
def test_check_detects_wrong_weight(cli, fault_name, rule):
    result = cli("check", f"faults.weights:{fault_name}", "--", "-x", cold_start=True)
    assert (result.exit_code, result.report["verdict"], result.rules) == (1, "deviates", [rule])


@pytest.mark.parametrize("fault_name", ["NoSquareRoot", "SmoothsOnlyN"])
def test_property_fails_on_any_wrong_result(cli, tmp_path, fault_name):
    """A wrong idf keeps each row at unit length, and still fails the test."""
    pytest_arguments = ["-k", "unit_length and l2", "--junitxml=out.xml"]
    assert cli("check", f"faults.weights:{fault_name}", "--", *pytest_arguments).exit_code == 1
    test_case = next(ElementTree.parse(tmp_path / "out.xml").iter("testcase"))
    [failure] = test_case.iter("failure")
    assert "AssertionError" in failure.text


@slow
def test_exitfirst_reports_first_finding(cli, tmp_path):
    result = cli("check", "faults.weights:SublinearIsLog1p", "--", "-x", "--junitxml=out.xml")
    assert (result.exit_code, result.rules) == (1, ["tf.sublinear"])
    failure, verdict = ElementTree.parse(tmp_path / "out.xml").iter("failure")
    assert "deviates" in verdict.text
    assert "tf is ln(1 + c)" in failure.text


@slow
def test_parallel_report_equals_serial_report(cli, tmp_path):
    target = "faults.text:KeepsHyphens"
    serial_report = cli("check", target, PYTHONHASHSEED="1").report
    assert cli("check", target, "--", "-n", "2", PYTHONHASHSEED="2").report == serial_report
    assert not list(tmp_path.iterdir())


@slow
def test_printed_seed_reproduces_thorough_run(cli):
    def run_thorough(*arguments):
        target = "faults.weights:L1IsL2"
        return cli("check", target, "--thorough", *arguments, "--", "-k", "unit_length")

    first_result = run_thorough()
    seed = first_result.stderr.split()[1]
    assert run_thorough().stderr.split()[1] != seed
    assert run_thorough("--seed", seed).report == first_result.report


@slow
@pytest.mark.parametrize(
    ("seed", "group", "rule"),
    [(0, "large-batch", "transform.large-batch"), (1, "large-count", "tf.large")],
)
def test_thorough_run_detects_limits_up_to_a_million(cli, seed, group, rule):
    result = cli("check", f"rare:Drawn_{seed}", "--thorough", "--", "-k", f"{group}-1100000")
    assert result.rules == [rule]


def write_port_subclass(directory, method_source):
    """Write `directory`/bad.py, whose class Bad extends Port with `method_source`."""
    source = f"from port import Port\nclass Bad(Port):\n{indent(dedent(method_source), '    ')}"
    (directory / "bad.py").write_text(source)


@slow
@pytest.mark.parametrize("body", ["raise KeyError('x')", "raise SystemExit(0)", "return None"])
def test_transform_without_result_deviates(cli, tmp_path, body):
    write_port_subclass(tmp_path, f"def transform(self, documents): {body}")
    result = cli("check", "bad.py:Bad", "--", "-x")
    assert (result.exit_code, result.report["verdict"]) == (1, "deviates")


@slow
def test_crash_does_not_count_as_rejection(cli, tmp_path):
    method_source = """
        def validate_input(self, documents):
            assert self.ngram_range[0] <= self.ngram_range[1]
            super().validate_input(documents)
    """
    write_port_subclass(tmp_path, method_source)
    assert cli("check", "bad:Bad", "--", "-x").rules == ["ngrams.range"]


@slow
def test_wrong_default_option_is_detected(cli, tmp_path):
    method_source = """
        def __init__(self, smooth_idf=False, **options):
            super().__init__(smooth_idf=smooth_idf, **options)
    """
    write_port_subclass(tmp_path, method_source)
    assert cli("check", "bad:Bad", "--", "-x").rules[0] == "idf.smooth"


def run_pytest(directory, *arguments, addopts=""):
    """Run pytest in `directory`, with PYTEST_ADDOPTS set to `addopts` and tests/ importable."""
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", *arguments]
    environment = os.environ | {"PYTHONPATH": str(ROOT / "tests"), "PYTEST_ADDOPTS": addopts}
    return subprocess.run(command, cwd=directory, env=environment, capture_output=True, text=True)


SUITE_ARGUMENTS = ["--pyargs", "tfidf_spec.spec_tests"]


@slow
@pytest.mark.parametrize(
    ("target", "exit_code", "verdict"),
    [("small:Right", 0, "conforms"), ("small:Log1p", 1, "deviates")],
)
def test_plugin_verdict(tmp_path, target, exit_code, verdict):
    arguments = [*SUITE_ARGUMENTS, "--tfidf-impl", target, "--tfidf-report=r.json"]
    process = run_pytest(tmp_path, *arguments)
    assert process.returncode == exit_code
    assert f"{verdict}: {target}" in process.stdout
    assert json.loads((tmp_path / "r.json").read_text())["verdict"] == verdict


@slow
def test_plugin_target_without_spec_tests_is_an_error(tmp_path):
    (tmp_path / "test_user.py").write_text("def test_user(): assert 1")
    assert run_pytest(tmp_path, "--tfidf-impl=right:Port").returncode == 2


def test_plugin_filter_from_addopts_fails_exit_code_and_junit(tmp_path):
    arguments = [*SUITE_ARGUMENTS, "--tfidf-impl=small:Right", "--junitxml=out.xml"]
    assert run_pytest(tmp_path, *arguments, addopts="-k two-words").returncode == 2
    [failure] = ElementTree.parse(tmp_path / "out.xml").iter("failure")
    assert "no verdict" in failure.text


def test_unused_plugin_imports_nothing(tmp_path):
    source = """
        import sys

        def test_imported_modules():
            prefixes = ("tfidf_spec", "numpy", "sklearn")
            imported = {name for name in sys.modules if name.startswith(prefixes)}
            assert imported == {"tfidf_spec", "tfidf_spec.plugin"}
    """
    (tmp_path / "test_user.py").write_text(dedent(source))
    process = run_pytest(tmp_path)
    assert process.returncode == 0, process.stdout
    assert "tfidf" not in process.stdout
