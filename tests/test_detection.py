"""A default check detects each planted fault in its stage, and passes each correct variant.

Each fault runs against one group of cases only. That a default check includes every group is
asserted once.
"""

import re

import faults
import pytest
import right
import tuned

from tfidf_spec import replay
from tfidf_spec.cases.catalogue import CASE_GROUPS

slow = pytest.mark.slow

# For each fault family, the first group that detects the instance whose seed is the family's index.
FAMILY_GROUPS = {
    "capital_missed_on_a_fast_path": "long-carriers",
    "width_checked_on_a_prefix": "lone-characters",
    "one_lane_of_a_block_not_lowercased": "ascii-case",
    "gap_in_the_case_table": "characters",
    "gap_in_the_accent_table": "characters-accents-ascii",
    "separator_taken_for_a_letter": "all-ascii-punctuation",
    "gap_in_the_letter_table": "characters",
    "token_buffer": "characters",
    "read_in_chunks": "lone-characters",
    "last_token_lost_at_a_full_block": "lone-characters",
    "stop_words_by_hash": "seemingly-idle",
    "ring_of_tokens_too_short": "long-ngrams",
    "ngrams_stop_at_a_shard": "every-gap-between-words",
    "whitespace_missed_on_a_fast_path": "long-carriers",
    "terms_by_hash": "colliding-words",
    "key_leaves_out_a_position": "twin-terms",
    "table_stops_growing": "large-vocabulary-66000",
    "bound_skipped_in_a_triple": "triples",
    "log_table_off_by_one": "every-count",
    "counts_saturate": "slp-tf",
    "idf_table_off_by_one": "every-df",
    "last_shard_left_out_of_df": "every-df",
    "n_rounded_when_large": "every-df",
    "tail_of_the_vector_loop_skipped": "sms-from-df",
    "wide_rows_summed_in_float32": "large-vocabulary-5000",
    "row_cache_keyed_by_a_sample": "lone-characters",
    "first_row_of_a_chunk_is_stale": "large-batch-5000",
}


@pytest.mark.parametrize(
    ("arguments", "excluded_categories"),
    [
        pytest.param(["port:Port"], {"predict", "thorough"}, id="default"),
        pytest.param(["port:Port", "--thorough"], {"predict"}, id="thorough"),
        pytest.param(["families:SERVICE", "--model=families:MODEL"], {"thorough"}, id="model"),
    ],
)
def test_check_collects_every_group(cli, arguments, excluded_categories):
    output = cli("check", *arguments, "--", "--collect-only").stdout
    parameter_ids = set(re.findall(r"(?m)::test_\w+\[(.+)\]$", output))
    expected = {
        group.id for group in CASE_GROUPS.values() if group.category not in excluded_categories
    }
    assert parameter_ids & CASE_GROUPS.keys() == expected


def assert_detected(cli, target, stage, group_id):
    """Assert that the default group `group_id` fails `target`, with a first finding in `stage`.

    Also assert that the finding's replay snippet reproduces the failure.
    """
    assert not CASE_GROUPS[group_id].is_thorough
    result = cli("check", target, "--", "-x", "-k", f"[{group_id}]")
    assert result.exit_code == 1
    finding = result.report["findings"][0]
    assert finding["stage"] == stage
    if finding["rule"] != "transform.independent":  # which also needs the preceding requests
        with pytest.raises(AssertionError, match="expected"):
            exec(finding["replay"], {"replay": replay})


@slow
@pytest.mark.parametrize("target", faults.STAGES)
def test_planted_fault_is_detected(cli, target):
    assert_detected(cli, target, faults.STAGES[target], faults.DETECTING_GROUPS[target])


@slow
@pytest.mark.parametrize("family_name", tuned.FAMILIES)
def test_generated_fault_is_detected(cli, family_name):
    seed = list(tuned.FAMILIES).index(family_name)
    stage = tuned.FAMILIES[family_name].stage
    assert_detected(cli, f"tuned:Drawn_{seed}_1", stage, FAMILY_GROUPS[family_name])


@slow
@pytest.mark.parametrize("name", right.NAMES)
def test_correct_variant_conforms(cli, name):
    result = cli("check", f"right:{name}")
    assert (result.exit_code, result.report["verdict"], result.rules) == (0, "conforms", [])
    assert result.report["column_order"] == ("own" if name == "ColumnsReversed" else "sklearn")
    assert result.report["precision"] == ("float32" if name == "HonestFloat32" else "float64")


@slow
@pytest.mark.parametrize(
    ("seed", "rule"),
    [
        (11024, "tokenize.long-document"),  # a token split at a chunk boundary resembles a tf fault
        (11033, "vocabulary.min-df"),  # so does a bound that is ignored with binary=True
        (11035, "tf.large"),  # a saturated count resembles an n-gram fault
    ],
)
def test_fault_resembling_another_stage(cli, seed, rule):
    assert cli("check", f"tuned:Drawn_{seed}_1", "--", "-x").rules == [rule]


def check_combined_faults(
    cli, directory, *fault_names, body="pass", keyword="fixture_case or flags"
):
    """Check a class that inherits from all `fault_names`, on the tests that match `keyword`.

    The class is written to `directory`, with the source `body`.
    """
    bases = ", ".join(f"faults.{name}" for name in fault_names)
    (directory / "combined.py").write_text(f"import faults\nclass Combined({bases}):\n  {body}")
    return cli("check", "combined:Combined", "--", "-k", keyword)


@slow
@pytest.mark.parametrize(
    ("first_fault", "second_fault", "rules"),
    [
        ("text.AsciiWordCharacters", "weights.SublinearIsLog1p", "tokenize.unicode tf.sublinear"),
        ("text.KeepsHyphens", "weights.SmoothsOnlyN", "tokenize.separators idf.smooth"),
        ("weights.IdfInBase2", "weights.NLeavesOutEmptyDocuments", "idf.smooth idf.n"),
        ("weights.SublinearSkipsTwo", "weights.L1IsL2", "tf.sublinear norm.l1"),
        ("text.PadsOneSide", "vocabulary.KeepsAllTies", "ngrams.char-wb vocabulary.max-features"),
        ("weights.NoSquareRoot", "state.DropsEmptyRows", "norm.l2 transform.rows"),
        ("text.LosesTheLastToken", "weights.SkipsRowsOfOneTerm", "tokenize.words norm.l2"),
    ],
)
def test_two_faults_get_separate_findings(cli, tmp_path, first_fault, second_fault, rules):
    result = check_combined_faults(cli, tmp_path, first_fault, second_fault)
    assert set(rules.split()) <= set(result.rules)


@slow
def test_frequent_failures_do_not_exhaust_diagnosis_budget(cli, tmp_path):
    fault_names = ("text.PadsOneSide", "weights.SmoothsOnlyN", "size.CountsStopAt65535")
    result = check_combined_faults(cli, tmp_path, *fault_names, keyword="test")
    assert result.rules == ["idf.smooth", "ngrams.char-wb", "tf.large"]


@slow
@pytest.mark.parametrize(
    ("fault_name", "stage"),
    [
        ("text.AsciiWordCharacters", "tokenize"),
        ("text.Casefolds", "preprocess"),
        ("weights.CountsStopAtTen", "tf"),
        ("weights.SmoothsOnlyN", "idf"),
        ("weights.IdfTwice", "idf"),
        ("weights.NormBeforeIdf", "norm"),
        ("weights.SkipsRowsOfOneTerm", "norm"),
    ],
)
def test_stage_of_fault_in_class_without_options(cli, tmp_path, fault_name, stage):
    body = "def __init__(self): super().__init__()"
    result = check_combined_faults(cli, tmp_path, fault_name, body=body)
    assert result.report["findings"][0]["stage"] == stage


@slow
@pytest.mark.parametrize(
    ("fault_name", "field", "expected_text"),
    [
        ("weights:SublinearIsLog1p", "hint", "tf is ln(1 + c); the rule is 1 + ln(c)"),
        ("weights:NormBeforeIdf", "hint", "before idf"),
        ("weights:IntegerDivision", "hint", "idf is ln((1 + n) // (1 + df)) + 1"),
        ("text:LowercasesEachCharacter", "note", ", and should give "),
        ("vocabulary:KeyedByCrc32", "note", "are each right alone, and share a column"),
        ("size:ReadsOnly10000Tokens", "hint", "cut after 10,000 tokens"),
        ("size:TokensCutAt32", "note", "has 33 characters in one word"),
    ],
)
def test_finding_text(cli, fault_name, field, expected_text):
    target = f"faults.{fault_name}"
    result = cli("check", target, "--", "-x", "-k", f"[{faults.DETECTING_GROUPS[target]}]")
    assert expected_text in result.report["findings"][0][field]
