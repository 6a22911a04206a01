"""A pass requires evidence, all outputs agree on the verdict, and no user's file is overwritten."""

import json
import shutil
import subprocess
import sys
from textwrap import dedent

import pytest
from prerequisites import ROOT

from tfidf_spec import Declaration
from tfidf_spec.core.formula import FormulaConfig
from tfidf_spec.targets.loading import load_local_target

slow = pytest.mark.slow


@slow
@pytest.mark.parametrize(
    ("class_name", "reason"),
    [
        ("DeclinesWideText", "because of the documents"),
        ("DeclinesIdf", "its default options"),
        ("DeclinesSublinear", "every case that could break tf.sublinear"),
    ],
)
def test_declining_required_cases_is_an_error(cli, class_name, reason):
    result = cli("check", f"small:{class_name}")
    assert (result.exit_code, result.rules) == (2, [])
    assert any(reason in declined["note"] for declined in result.report["declined"])


@slow
def test_declined_cases_can_be_known_deviations(cli, tmp_path):
    cli("check", "small:DeclinesWideText", "--config=c.toml", "--write-deviations")
    config_path = tmp_path / "c.toml"
    config = config_path.read_text("utf-8")
    config_path.write_text(config.replace('reason = ""', 'reason = "logs"'), "utf-8")
    assert cli("check", "small:DeclinesWideText", "--config=c.toml").exit_code == 0


@slow
def test_declining_unusual_option_combination_passes(cli):
    result = cli("check", "small:DeclinesAnOddMix")
    assert "declined: nobody needs this" in result.stdout
    assert f"all {len(result.report['checked'])} rules that apply checked" in result.stdout
    assert result.exit_code == 0
    assert {"idf.monotonic", "norm.cosine", "idf.smooth"} <= set(result.report["inapplicable"])


@slow
@pytest.mark.parametrize(
    ("corrupted_file", "class_name"),
    [
        # Minimal reports no idf, and the golden idf value must be verified all the same.
        ("fixtures/golden.json", "Minimal"),
        ("spec_tests/test_01_worked_example.py", "Dense"),
    ],
)
def test_wrong_golden_value_is_an_internal_error(tmp_path, corrupted_file, class_name):
    package_copy = shutil.copytree(ROOT / "tfidf_spec", tmp_path / "tfidf_spec")
    for directory in ("reference", "fixtures", "spec_tests"):
        shutil.copytree(ROOT / directory, package_copy / directory)
    path = package_copy / corrupted_file
    path.write_text(path.read_text("utf-8").replace('"1.2877"', '"9.9999"'), "utf-8")

    command = [sys.executable, "-m", "tfidf_spec", "check", f"{ROOT}/tests/right.py:{class_name}"]
    command += ["--", "-k", "messages-idf or 1_2877"]
    process = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert process.returncode == 2
    assert "error: a fault in the suite" in process.stdout


@slow
def test_verdict_within_declared_limits(cli):
    result = cli("check", "small:Limited")
    assert (result.exit_code, result.report["limits"]["max_documents"]) == (0, 300)
    assert "within max_documents=300, max_terms=2000" in result.stdout.splitlines()[-1]
    assert cli("check", "small:LimitedAndWrong", "--", "-x").rules == ["tokenize.unicode"]


def test_too_small_limit_is_rejected():
    with pytest.raises(ValueError, match="max_documents=5 is too small"):
        Declaration(max_documents=5)


def test_kwargs_declare_every_option_despite_unrelated_base_class():
    class Base:
        def __init__(self, verbose=False):
            self.verbose = verbose

    class Wrapper(Base):
        def __init__(self, **options):
            self.fit = self.transform = self.get_feature_names_out = None

    assert (
        "ngram_range"
        in load_local_target(Wrapper, FormulaConfig(), "text", lambda: None)
        .get_info()
        .declaration.options
    )


@pytest.mark.parametrize(
    ("statement", "message"),
    [("os._exit(0)", "terminated its process"), ("raise MemoryError", "out of memory")],
)
@pytest.mark.parametrize("command", ["check", "compare"])
def test_crashed_run_replaces_earlier_report(cli, tmp_path, command, statement, message):
    source = f"""
        import os
        from port import Port

        class Crashes(Port):
            def compute_row(self, text):
                if "oak" in text:
                    {statement}
                return super().compute_row(text)
    """
    (tmp_path / "crashes.py").write_text(dedent(source))
    (tmp_path / "c.txt").write_text("oak elm")
    earlier_report = {"format": 1, "verdict": "conforms", "versions": {"tfidf-spec": "0.1.0"}}
    (tmp_path / "r.json").write_text(json.dumps(earlier_report))

    corpus_arguments = ["c.txt"] if command == "compare" else []
    result = cli(command, "crashes:Crashes", *corpus_arguments, "--report=r.json", report=False)
    report = json.loads((tmp_path / "r.json").read_text())
    assert (result.exit_code, report["verdict"]) == (2, "error")
    assert message in report["error"]


def test_stdout_write_error_is_recorded_in_report(tmp_path):
    (tmp_path / "c.txt").write_text("oak elm")
    command = [sys.executable, "-m", "tfidf_spec", "compare", "sklearn", "c.txt", "--report=r.json"]
    with open("/dev/full", "w") as full_device:
        process = subprocess.run(
            command, cwd=tmp_path, stdout=full_device, stderr=subprocess.PIPE, text=True
        )
    assert (process.returncode, len(process.stderr.splitlines())) == (2, 1)
    assert json.loads((tmp_path / "r.json").read_text())["verdict"] == "error"


@pytest.mark.parametrize("command", ["check", "compare", "identify"])
@pytest.mark.parametrize("content", ["print('mine')", '{"format": 1}', "[1]"])
def test_report_never_overwrites_other_file(cli, tmp_path, command, content):
    (tmp_path / "mine").write_text(content)
    result = cli(command, "sklearn", "--report", "mine", report=False)
    assert (result.exit_code, (tmp_path / "mine").read_text()) == (2, content)
    assert "is not an earlier report" in result.stderr


@slow
def test_formula_undefined_everywhere_is_an_error(cli):
    result = cli("check", "sklearn", "--idf", "ln((df - n) / df)", "--set=analyzer=word")
    assert result.exit_code == 2
    assert "has no value" in result.report["error"]


@pytest.mark.parametrize(
    ("body", "arguments", "message"),
    [
        # The forked child keeps the pipes open after the worker exits.
        ("os.fork() or time.sleep(60); os._exit(3)", [], "terminated its process"),
        ("time.sleep(60)", ["--timeout=5"], "sent no reply in 5 s"),
    ],
)
def test_python_target_cannot_hang_command(cli, tmp_path, body, arguments, message):
    source = f"""
        import os, time
        from small import Right

        class Hangs(Right):
            def run(self, request):
                {body}
    """
    (tmp_path / "hangs.py").write_text(dedent(source))
    (tmp_path / "c.txt").write_text("oak elm")
    result = cli("compare", "hangs:Hangs", "c.txt", *arguments, cold_start=True)
    assert result.exit_code == 2
    assert message in result.stderr
    assert "(15 s)" not in result.stderr  # the first progress line of a long run
