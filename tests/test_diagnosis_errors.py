"""An exception in the diagnosis leaves the verdict unchanged and the cause unknown."""

import json

import pytest

from tfidf_spec.commands.cli import main
from tfidf_spec.core.errors import SpecError
from tfidf_spec.diagnosis import driver

# A pytest plugin that makes the diagnosis of every case raise.
FAILING_DIAGNOSIS_PLUGIN = """
from tfidf_spec.diagnosis.case_diagnoser import CaseDiagnoser

def raise_error(*arguments):
    raise ZeroDivisionError("planted")

CaseDiagnoser.diagnose_case = CaseDiagnoser.is_reproduced_exactly = raise_error
"""


@pytest.fixture
def compare_with_error(tmp_path, monkeypatch):
    """A function that compares a deviating table while its diagnosis raises `error`."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "corpus.txt").write_text("oak\nelm\n")
    (tmp_path / "table.csv").write_text("oak,elm\n0.512345,0\n0,0.312345\n")

    def run_compare(error):
        def raise_error(*arguments):
            raise error

        monkeypatch.setattr(driver, "diagnose_table", raise_error)
        return main(["compare", "table.csv", "corpus.txt", "--report", "report.json"])

    return run_compare


@pytest.mark.parametrize("error", [KeyError("planted"), ValueError("planted"), MemoryError()])
def test_compare_reports_unknown_cause(compare_with_error, tmp_path, error):
    assert compare_with_error(error) == 1
    [finding] = json.loads((tmp_path / "report.json").read_text())["findings"]
    assert (finding["rule"], finding["failures"]) == ("transform.answer", 2)
    assert finding["note"].startswith("cause unknown; the diagnosis failed with ")


def test_transport_error_still_ends_the_run(compare_with_error, capsys):
    assert compare_with_error(SpecError("the target exited")) == 2
    assert "the target exited" in "".join(capsys.readouterr())


def test_check_reports_unknown_cause(cli, tmp_path):
    (tmp_path / "failing_diagnosis.py").write_text(FAILING_DIAGNOSIS_PLUGIN)
    result = cli("check", "small:Log1p", "--", "-p", "failing_diagnosis", "-k", "[flags]")
    assert (result.exit_code, result.rules) == (1, ["transform.answer"])
    assert "ZeroDivisionError: planted" in result.report["findings"][0]["note"]
