"""Loading and validating the config, and running `check` with configured option values."""

import pytest

from tfidf_spec.core.config import load_config
from tfidf_spec.core.errors import SpecError


def load_config_text(directory, toml_text, *assignments):
    """Write `toml_text` to c.toml in `directory`, and load it with the --set `assignments`."""
    path = directory / "c.toml"
    path.write_bytes(toml_text.encode())
    return load_config(str(path), assignments)


def test_equivalent_file_layouts_give_same_options(tmp_path):
    options_text = (
        'ngram_range = [1, 2]\nnorm = ["none", "l2"]\nmax_df = 1.0\nstop_words = ["the", "none"]\n'
    )
    expected_options = {
        "ngram_range": [(1, 2)],
        "norm": [None, "l2"],
        "max_df": [1.0],
        "stop_words": [["the", "none"]],
    }
    top_level = f"[options]\n{options_text}"
    with_other_tool = f"{top_level}[tool.ruff]\nfix = true"
    with_bom_and_crlf = f"\ufeff[tool.tfidf-spec.options]\n{options_text}".replace("\n", "\r\n")
    for toml_text in (top_level, with_other_tool, with_bom_and_crlf):
        assert load_config_text(tmp_path, toml_text).options == expected_options


def test_summary_includes_file_settings_and_assignments(tmp_path):
    config = load_config_text(
        tmp_path, "[formula]\ntf = 'sqrt(c)'\n[options]\nmin_df = 3", "stop_words=English"
    )
    assert "profile sklearn, tf sqrt(c), min_df=3, stop_words='english'" in str(config)


@pytest.mark.parametrize(
    ("toml_text", "message_pattern"),
    [
        ("[[deviations]]\nrule = 'tf.sublinar'\nreason = 'x'", "'tf.sublinar' names no rule"),
        ("[[deviations]]\nrule = 'tf.binary'\nreason = ' '", "tf.binary needs a reason"),
        ("[[deviations]]\nrule = 'tf.binary'", "missing required field `reason`"),
        ("tolerance = 0.1", "unknown field `tolerance`"),
        ("profile = 'bm25'", "unknown profile"),
        ("timeout = 0", "timeout"),
        ("[tool.tfidf_spec]", r"write \[tool.tfidf-spec\]"),
        ("[tool.tfidfspec.options]", r"write \[tool.tfidf-spec\]"),
        ("[tfidf-spec.options]", r"write \[tool.tfidf-spec\]"),
        ("[tool.ruff]", r"has no \[tool.tfidf-spec\]"),
        ("[options]\nmin_df = 2\n[tool.tfidf-spec]", "`options` belongs under"),
        ("[options]\nngram-range = [1, 2]", "unknown option 'ngram-range'"),
        ("[options]\nprofile = 'gensim'", r"write it above \[options\]"),
        ("[options]\nvocabulary = ['aa', 'aa']", "repeats a term"),
        ("[formula]\nnorm = 'max'", "the norm must be one of"),
        ("options = [", "c.toml: "),
    ],
)
def test_invalid_config_raises_specific_error(tmp_path, toml_text, message_pattern):
    with pytest.raises(SpecError, match=message_pattern):
        load_config_text(tmp_path, toml_text)


def test_get_single_values_rejects_option_with_several_values(tmp_path):
    config = load_config_text(tmp_path, "options.ngram_range = [[1, 2], [1, 3]]")
    with pytest.raises(SpecError, match="lists 2 values for ngram_range"):
        config.get_single_values()


# The body of the [options] table, by preset name.
OPTION_PRESETS = {
    "production": "ngram_range = [1, 3]\nmin_df = 2\nmax_df = 0.9\nstop_words = 'english'",
    "vocabulary": "vocabulary = ['invoice', 'refund', 'shipping']",
    "high-min-df": "min_df = 40\nmax_features = 500\nngram_range = [2, 2]",
    "long-words": "token_pattern = '[a-z]{4,}'\nmin_df = 0.1",
}
# Faults that violate a rule under every preset.
PRESET_INDEPENDENT_FAULTS = [
    "text:LowercaseIgnored",
    "weights:SublinearSkipsTwo",
    "weights:SmoothsOnlyN",
    "weights:NLeavesOutEmptyDocuments",
    "weights:NoSquareRoot",
    "state:SortsTheBatch",
    "state:SecondFitAddsToDf",
]


@pytest.fixture
def check_with_preset(cli, tmp_path):
    """A function that writes a preset's options to pyproject.toml and runs `check` on a target."""

    def run_check(preset, target, *arguments):
        toml_text = f"[tool.tfidf-spec.options]\nanalyzer = 'word'\n{OPTION_PRESETS[preset]}"
        (tmp_path / "pyproject.toml").write_text(toml_text)
        return cli("check", target, *arguments)

    return run_check


@pytest.mark.slow
@pytest.mark.parametrize("preset", OPTION_PRESETS)
def test_correct_implementation_conforms_under_every_preset(check_with_preset, preset):
    report = check_with_preset(preset, "right:TiesToTheLastName").report
    assert report["verdict"] == "conforms"
    assert "ngrams.char-wb" in report["inapplicable"]
    assert {"idf.smooth", "tf.sublinear", "preprocess.lowercase"} <= set(report["checked"])


@pytest.mark.slow
@pytest.mark.parametrize("preset", OPTION_PRESETS)
@pytest.mark.parametrize("fault", PRESET_INDEPENDENT_FAULTS)
def test_fault_is_detected_under_every_preset(check_with_preset, preset, fault):
    assert check_with_preset(preset, f"faults.{fault}", "--", "-x").exit_code == 1


@pytest.mark.slow
@pytest.mark.parametrize(
    ("preset", "fault"),
    [
        ("production", "text:MarksAreLetters"),
        ("production", "text:OnlyTheEndsOfTheRange"),
        ("production", "vocabulary:MinDfExclusive"),
        ("production", "vocabulary:MaxDfExclusive"),
        ("production", "size:CountsStopAt65535"),
        ("vocabulary", "text:AsciiWordCharacters"),
        ("vocabulary", "text:DropsPlurals"),
        ("vocabulary", "state:RowCacheSurvivesARefit"),
        ("vocabulary", "size:ReadsOnlyAMegabyte"),
        ("high-min-df", "vocabulary:RanksByDf"),
    ],
)
def test_preset_specific_fault_is_detected(check_with_preset, preset, fault):
    assert check_with_preset(preset, f"faults.{fault}", "--", "-x").exit_code == 1


@pytest.mark.slow
def test_all_zero_rows_deviate_with_fixed_vocabulary(check_with_preset, tmp_path):
    source = "from port import Port\nclass Zeros(Port):\n  def compute_row(self, text): return {}"
    (tmp_path / "zeros.py").write_text(source)
    assert check_with_preset("vocabulary", "zeros:Zeros", "--", "-x").exit_code == 1


@pytest.mark.slow
def test_hard_coded_option_conforms_only_if_configured(cli, tmp_path):
    source = "class Fixed(Port):\n  def __init__(self): super().__init__(ngram_range=(1, 2))"
    (tmp_path / "fixed.py").write_text(f"from port import Port\n{source}")
    assert cli("check", "fixed:Fixed", "--", "-x").report["findings"][0]["stage"] == "ngrams"
    assert cli("check", "fixed:Fixed", "--set=ngram_range=1,2").report["verdict"] == "conforms"
