"""`create_test_class` in a scratch project, where it must behave as any other pytest class."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path
from textwrap import dedent
from xml.etree import ElementTree

import pytest
import small
from prerequisites import require_module

from tfidf_spec.commands.session import Session
from tfidf_spec.commands.suite_run import SuiteRun
from tfidf_spec.core.config import Config
from tfidf_spec.pytest_plugin.marks import list_spec_tests, rule
from tfidf_spec.pytest_plugin.strategies import for_all

slow = pytest.mark.slow

TESTS_DIRECTORY = Path(__file__).parent
PYPROJECT = """
[tool.pytest.ini_options]
addopts = ["--strict-markers"]
filterwarnings = ["error"]
pythonpath = ["."]
"""
CORRECT_TF = "1 + math.log(c)"
WRONG_TF = "math.log(1 + c)"
OWN_TEST_ID = "tests/test_library.py::test_own"
WHOLE_RUN_ID = "tests/test_library.py::TestConformance::test_whole_run"


class Project:
    """A library with one test of its own, and a test class for each of `class_sources`."""

    def __init__(self, directory):
        self.directory = directory
        (directory / "tests").mkdir()
        (directory / "pyproject.toml").write_text(PYPROJECT)
        self.write_library(CORRECT_TF)
        self.write_tests(TestConformance="library.Weighter")

    def write_library(self, tf_expression):
        source = f"""
            import math
            import small

            class Weighter(small.Right):
                def compute_sublinear_tf(self, c):
                    return {tf_expression}
        """
        (self.directory / "library.py").write_text(dedent(source))

    def write_tests(self, imports="", **arguments_by_class):
        lines = ["import library, small", "from tfidf_spec import create_test_class", imports]
        lines += [
            f"{name} = create_test_class({text})" for name, text in arguments_by_class.items()
        ]
        lines.append("def test_own(): assert library.Weighter().compute_sublinear_tf(1) > 0")
        (self.directory / "tests/test_library.py").write_text("\n".join(lines))

    def run_pytest(self, *arguments, subdirectory="", stdin_text="", **variables):
        environment = os.environ | {
            "PYTHONPATH": str(TESTS_DIRECTORY),
            "PYTHONDONTWRITEBYTECODE": "1",
            "PYTEST_ADDOPTS": "",
            "COLUMNS": "200",
            **variables,
        }
        return subprocess.run(
            [sys.executable, "-m", "pytest", "-q", *arguments],
            cwd=self.directory / subdirectory,
            env=environment,
            input=stdin_text,
            capture_output=True,
            text=True,
        )


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)


def list_failed_ids(process):
    return re.findall(r"(?m)^FAILED (\S+)", process.stdout)


def assert_summary(process, exit_code, summary_pattern):
    assert process.returncode == exit_code, process.stdout
    assert re.match(summary_pattern, process.stdout.splitlines()[-1]), process.stdout


def test_id_of_own_test(project):
    assert_summary(project.run_pytest(OWN_TEST_ID), 0, "1 passed in")


def test_collect_only_loads_no_target(project):
    project.write_tests(TestConformance="'missing_module:Class'")
    process = project.run_pytest("--collect-only")
    assert_summary(process, 0, r"\d+ tests collected")
    assert WHOLE_RUN_ID in process.stdout.splitlines()


@slow
def test_failed_id_and_last_failed_rerun_one_test(project):
    project.write_library(WRONG_TF)
    first_run = project.run_pytest("-x")
    assert_summary(first_run, 1, "1 failed")
    [failed_id] = list_failed_ids(first_run)
    assert failed_id.startswith("tests/test_library.py::TestConformance::")
    assert_summary(project.run_pytest(failed_id), 1, "1 failed in")

    project.write_library(CORRECT_TF)
    assert_summary(project.run_pytest("--lf"), 0, r"1 passed(, \d+ deselected)? in")


@slow
def test_keyword_selection_fails_on_a_wrong_result(project):
    """Each row has unit length, but its weights are wrong."""
    project.write_library(WRONG_TF)
    assert_summary(project.run_pytest("-k", "unit_length and l2"), 1, r"1 failed, \d+ deselected")


@slow
def test_thorough_failures_print_the_seed(project):
    project.write_library(WRONG_TF)
    project.write_tests(TestConformance="library.Weighter, thorough=True")
    process = project.run_pytest("-k", "fixture_case", "--maxfail=2", "-rN")
    assert_summary(process, 1, "2 failed")
    assert ", as in test_" in process.stdout  # the second failure is a single line
    first_seed, second_seed = re.findall(r"with --tfidf-seed (\d+)", process.stdout)
    assert first_seed == second_seed


@slow
def test_pdb_stops_in_the_failing_spec_test(project):
    project.write_library(WRONG_TF)
    commands = "p type(implementation).__name__\ncontinue\n"
    process = project.run_pytest("--pdb", "-x", "-k", "fixture_case", stdin_text=commands)
    assert_summary(process, 1, "1 failed")
    assert re.search(r"(?m)^> .*spec_tests.test_\w+\.py\(\d+\)test_", process.stdout)
    assert "(Pdb) 'Implementation'" in process.stdout


def test_violated_property_is_a_finding_of_its_rule():
    """The results match the reference, so only the property's own assertion fails."""

    @rule("tf.word-order")
    @for_all
    def test_rows_are_empty(implementation, generator):
        assert not any(implementation.fit(generator.draw_ascii_corpus()).rows)

    [spec_test] = list_spec_tests(test_rows_are_empty)
    with Session(small.Right(), Config()) as session:
        run = SuiteRun(session, thorough=False, seed=None, example_count=1)
        implementation = run.create_implementation(spec_test)
        with (
            pytest.raises(AssertionError, match="the property: rows are empty"),
            run.evaluate_test(implementation, "test_rows_are_empty"),
        ):
            spec_test.function(implementation)
        verdict = run.conclude_run(incomplete_reason=None)
    assert verdict.exit_code == 1
    findings = verdict.to_json()["findings"]
    assert [(finding["rule"], finding["kind"]) for finding in findings] == [
        ("tf.word-order", "property")
    ]


@slow
def test_coverage_includes_the_target(project):
    require_module("pytest_cov")
    arguments = ["--cov=library", "--cov-report=json", "-k", "unit_length and l2"]
    assert_summary(project.run_pytest(*arguments), 0, "1 passed")
    report = json.loads((project.directory / "coverage.json").read_text())
    assert report["totals"]["percent_covered"] == 100


@slow
def test_each_of_four_faults_is_printed_once(project):
    imports = """
        from faults import text, vocabulary, weights

        class Faulty(
            text.AsciiWordCharacters,
            vocabulary.KeepsAllTies,
            weights.SublinearIsLog1p,
            weights.L1IsL2,
        ):
            pass
    """
    project.write_tests(imports=dedent(imports), TestConformance="Faulty")
    process = project.run_pytest("-k", "fixture_case", "-rN")
    printed_rules = re.findall(r"(?m)^E +([a-z]+\.[a-z0-9-]+)  ", process.stdout)
    expected_rules = ["norm.l1", "tf.sublinear", "tokenize.unicode", "vocabulary.max-features"]
    assert sorted(printed_rules) == expected_rules

    failure_texts = re.split(r"(?m)^_+ TestConformance\S+ _+\n", process.stdout)[1:-1]
    repeated_failures = [text for text in failure_texts if ", as in test_" in text]
    assert len(repeated_failures) >= len(failure_texts) - len(expected_rules) > 0
    assert all(len(text.splitlines()) == 1 for text in repeated_failures)


@slow
@pytest.mark.parametrize("arguments", [[], ["-n", "2"]], ids=["serial", "xdist"])
def test_several_classes_from_another_directory(project, arguments):
    if arguments:
        require_module("xdist")
    project.write_tests(TestConformance="library.Weighter", TestDeclining="small.DeclinesSublinear")
    process = project.run_pytest("--junitxml=out.xml", *arguments, subdirectory="tests")
    assert process.returncode == 1
    assert all("::TestDeclining::" in test_id for test_id in list_failed_ids(process))

    test_cases = ElementTree.parse(project.directory / "tests/out.xml").iter("testcase")
    children_by_class = {
        test_case.get("classname"): [child.tag for child in test_case]
        for test_case in test_cases
        if test_case.get("name") == "test_whole_run"
    }
    assert children_by_class["tests.test_library.TestConformance"] == []
    assert children_by_class["tests.test_library.TestDeclining"] != []


@slow
def test_outdated_deviation_fails_the_whole_run_test(project, cli):
    project.write_library(WRONG_TF)
    cli("check", "library:Weighter", "--config=known.toml", "--write-deviations")
    config_path = project.directory / "known.toml"
    config_path.write_text(config_path.read_text().replace('reason = ""', 'reason = "intended"'))
    project.write_tests(TestConformance="library.Weighter, config='known.toml'")
    assert_summary(project.run_pytest(subdirectory="tests"), 0, r"\d+ passed, .*xfailed")

    project.write_library(CORRECT_TF)
    assert list_failed_ids(project.run_pytest()) == [WHOLE_RUN_ID]
    assert_summary(project.run_pytest("--lf"), 1, "1 failed")
    assert_summary(project.run_pytest("-k", "whole_run or unit_length"), 0, r"1 passed, 2 skipped")


@slow
def test_whole_run_test_alone_runs_every_case(project):
    project.write_library(WRONG_TF)
    process = project.run_pytest(WHOLE_RUN_ID)
    assert_summary(process, 1, "1 failed in")
    assert "tf.sublinear" in process.stdout


@slow
def test_tests_without_an_assertion_are_skipped(project):
    """`Limited` reports no idf, and an adapter receives copies of the lists."""
    project.write_tests(TestConformance="small.Limited")
    keyword = "idf_falls or idf_lies or raises_its_idf or callers_lists"
    assert_summary(project.run_pytest("-k", keyword), 0, r"4 skipped, \d+ deselected")


@slow
def test_scikit_learn_with_options_and_no_plugin(project):
    project.write_tests(
        imports="from sklearn.feature_extraction.text import TfidfVectorizer",
        TestConformance="TfidfVectorizer, ngram_range=(1, 2)",
    )
    process = project.run_pytest("-k", "stop or unit_length", PYTEST_DISABLE_PLUGIN_AUTOLOAD="1")
    assert_summary(process, 0, r"\d+ passed")


def test_invalid_option_is_a_short_error(project):
    project.write_tests(TestConformance="library.Weighter, sublinear=True")
    process = project.run_pytest("-x")
    assert_summary(process, 1, "1 error in")
    assert re.search(r"tfidf-spec: .*sublinear", process.stdout)
    assert len(process.stdout.splitlines()) < 12
