"""Known deviations: which failures a config accepts, and how --write-deviations edits it."""

import errno
import re
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path
from xml.etree import ElementTree

import families
import pytest
from msgspec.structs import replace
from prerequisites import ROOT, require_module
from shipping import MODEL_FLAG, fill_reasons

from tfidf_spec.core.config import Deviation, load_config
from tfidf_spec.core.errors import SpecError
from tfidf_spec.deviations.config_writer import DeviationChange, apply_changes

slow = pytest.mark.slow
# Configs that earlier releases wrote. The number in each name is its revision of the cases.
STORED_DIRECTORY = ROOT / "tests/stored"
DEVIATION = Deviation("tf.binary", "why", None, ["binary"], "2:a:b:0")


def has_junit_failure(junit_path):
    return ElementTree.parse(junit_path).find(".//failure") is not None


@slow
def test_known_deviation_passes_until_it_is_fixed(cli, tmp_path):
    config_path = tmp_path / "pyproject.toml"
    config_path.write_text('[project]\nname = "mine"  # keep me\n')
    assert cli("check", "small:Log1p", "--write-deviations").exit_code == 1
    assert "needs a reason" in cli("check", "small:Log1p").stderr

    fill_reasons(config_path, "as released")
    result = cli("check", "small:Log1p", "--", "--junitxml=out.xml")
    assert (result.exit_code, result.report["verdict"]) == (0, "known-deviations")
    assert result.report["findings"][0]["known"] == "as released"
    assert not has_junit_failure(tmp_path / "out.xml")

    result = cli("check", "small:Right", "--write-deviations")
    assert result.exit_code == 2
    assert "tf.sublinear no longer fails" in result.stdout
    content = config_path.read_text()
    assert tomllib.loads(content) == {"project": {"name": "mine"}}
    assert "# keep me" in content
    assert '# reason = "as released"' in content


@slow
@pytest.mark.parametrize(
    ("config_name", "target", "expected_code", "expected_verdict"),
    [
        ("log1p", "Log1p", 0, "known-deviations"),
        ("odd", "Odd", 0, "known-deviations"),
        ("log1p", "Odd", 1, "deviates"),
        ("log1p", "Log1pAndWrongLength", 1, "deviates"),
        ("log1p", "Log1pAndCrashes", 1, "deviates"),
        ("odd", "OddAndOtherWhenLarge", 1, "deviates"),
    ],
)
def test_revision_2_config_accepts_only_its_fault(
    cli, tmp_path, config_name, target, expected_code, expected_verdict
):
    config_path = STORED_DIRECTORY / f"config-2-{config_name}.toml"
    result = cli("check", f"small:{target}", "--config", config_path, "--", "--junitxml=out.xml")
    assert (result.exit_code, result.report["verdict"]) == (expected_code, expected_verdict)
    assert has_junit_failure(tmp_path / "out.xml") == bool(expected_code)


@slow
def test_config_is_verified_against_the_cases_of_its_revision(cli):
    config_path = STORED_DIRECTORY / "config-2-characters.toml"
    result = cli("check", "faults.weights:SmoothsOnlyN", "--config", config_path)
    assert (result.exit_code, result.report["verdict"]) == (0, "known-deviations")
    # The entry vocabulary.empty has the same cause, on input that is valid with these options.
    assert result.rules == ["idf.smooth"]


@slow
@pytest.mark.parametrize(
    ("config_name", "target"),
    [("hyphens", "faults.text:KeepsHyphens"), ("declines", "small:DeclinesWideText")],
)
def test_revision_3_config_accepts_its_fault(cli, config_name, target):
    result = cli("check", target, "--config", STORED_DIRECTORY / f"config-3-{config_name}.toml")
    assert (result.exit_code, result.report["verdict"]) == (0, "known-deviations")


@slow
def test_revision_4_config_accepts_a_service_fault(cli):
    seed = list(families.FAMILIES).index("text_is_escaped")
    flags = [*families.MODEL_FLAGS, "--config", STORED_DIRECTORY / "config-4-service.toml"]
    assert cli("check", f"families:Drawn_{seed}", *flags).report["verdict"] == "known-deviations"


@slow
def test_revision_3_config_accepts_the_faults_of_an_export(cli, tmp_path):
    require_module("skl2onnx")
    script = re.search(r"(?s)# train\.py\n(.*?)```", (ROOT / "docs/models.md").read_text())[1]
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    flags = [MODEL_FLAG, "--config", STORED_DIRECTORY / "config-3-onnx.toml"]
    assert cli("check", "model.onnx", *flags).report["verdict"] == "known-deviations"


@slow
def test_entry_for_another_target_is_ignored(cli, tmp_path):
    content = (STORED_DIRECTORY / "config-2-log1p.toml").read_text() + 'target = "other:Port"\n'
    (tmp_path / "c.toml").write_text(content)
    assert cli("check", "small:Log1p", "--config=c.toml", "--", "-x").exit_code == 1


@pytest.mark.parametrize(
    ("target", "expected_code"), [("Log1p", 0), ("Log1pAndWrongLength", 1), ("Odd", 1)]
)
def test_compare_accepts_only_the_fault_that_check_stored(cli, tmp_path, target, expected_code):
    (tmp_path / "c.txt").write_text("aa aa bb\naa cc cc dd\nee\nbb bb bb")
    flags = ["--set=sublinear_tf=true", "--config", STORED_DIRECTORY / "config-2-log1p.toml"]
    assert cli("compare", f"small:{target}", "c.txt", *flags).exit_code == expected_code


@slow
def test_revision_1_config_is_migrated(cli, tmp_path):
    config_path = Path(shutil.copy(STORED_DIRECTORY / "config-1.toml", tmp_path))
    command = ["check", "small:Log1pAndWrongLength", "--config", config_path]
    result = cli(*command, "--write-deviations")
    assert result.exit_code == 1
    assert "may have hidden: norm.l2" in result.stdout
    reasons = [entry["reason"] for entry in tomllib.loads(config_path.read_text())["deviations"]]
    assert reasons == ["The model in production was trained with it.", ""]

    fill_reasons(config_path)
    assert cli(*command).exit_code == 0

    without_last_entry, _, _ = config_path.read_text().rpartition("[[deviations")
    config_path.write_text(without_last_entry)
    assert cli(*command).exit_code == 1


@pytest.mark.parametrize(
    "original",
    [
        "[tool]\ntfidf-spec = { timeout = 30 }  # inline\n",
        "[tool]\ntfidf-spec.timeout = 30\nother.x = 1\n[project]\nname = 'a'",
        "\ufeff# top\r\n[tool.tfidf-spec]\r\ntimeout = 30\r\n[tool.z]\r\na = [\r\n[1],\r\n]\r\n",
        "[tool.tfidf-spec]\ntimeout = 30\ndeviations = []\n",
    ],
    ids=["inline-table", "dotted-keys", "bom-and-crlf", "empty-array"],
)
def test_writing_preserves_other_keys_comments_and_line_endings(tmp_path, original):
    config_path = tmp_path / "pyproject.toml"
    config_path.write_bytes(original.encode())
    apply_changes(config_path, [], [DeviationChange(None, DEVIATION, ["an example"])])
    [old_entry] = load_config(str(config_path)).deviations
    new_entry = replace(DEVIATION, answers="2:c:d:1")
    apply_changes(config_path, [old_entry], [DeviationChange(old_entry, new_entry)])

    config = load_config(str(config_path))
    assert (config.deviations, config.timeout) == ([new_entry], 30)
    written = config_path.read_bytes().decode()
    assert all(comment in written for comment in re.findall("#.*", original))
    assert ("\r\n" in written) == ("\r\n" in original)
    assert written[0] == original[0]  # a byte order mark is preserved


def test_writing_preserves_comments_inside_an_entry(tmp_path):
    config_path = tmp_path / "c.toml"
    config_path.write_text(
        "# why\n[[deviations]]\n# ticket 7\nrule = 'tf.binary'  # here\nreason = 'why'\n"
    )
    [old_entry] = load_config(str(config_path)).deviations
    apply_changes(config_path, [old_entry], [DeviationChange(old_entry, DEVIATION)])
    assert load_config(str(config_path)).deviations == [DEVIATION]
    assert re.findall("#.*", config_path.read_text()) == ["# why", "# ticket 7", "# here"]


def test_failed_write_leaves_the_config_unchanged(tmp_path, monkeypatch):
    def write_to_full_disk(path, content):
        path.write_text("truncated")
        raise OSError(errno.ENOSPC, "No space left on device")

    config_path = tmp_path / "c.toml"
    config_path.write_text("timeout = 30")
    monkeypatch.setattr(Path, "write_bytes", write_to_full_disk)
    with pytest.raises(SpecError, match="No space left"):
        apply_changes(config_path, [], [DeviationChange(None, DEVIATION)])
    assert list(tmp_path.iterdir()) == [config_path]
    assert config_path.read_text() == "timeout = 30"
