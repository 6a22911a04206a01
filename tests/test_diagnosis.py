"""Each cause gets one finding, and the finding's rule, hint and note are correct."""

from textwrap import dedent

import families
import pytest

pytestmark = pytest.mark.slow

SMALL_CASES = "fixture_case or flags or pairs or carriers or every-term or terms-for"


@pytest.fixture
def write_target(tmp_path):
    """A function that writes `source`, which defines `Mine`, to a module and returns the target."""

    def write_module(source):
        imports = "import re\nimport families\nfrom port import Port\n"
        (tmp_path / "mine.py").write_text(imports + dedent(source), "utf-8")
        return "mine:Mine"

    return write_module


def format_explanation(finding):
    """Return the hint and the note of `finding` as one string."""
    return f"{finding['hint']}; {finding['note']}"


def get_stages(result):
    """Return the stage of each finding in the report of the command `result`."""
    return [finding["stage"] for finding in result.report["findings"]]


def check_family(cli, family_name):
    """Check the first instance of the fault family `family_name` on the small cases."""
    seed = list(families.FAMILIES).index(family_name)
    flags = families.FAMILIES[family_name].flags
    return cli("check", f"families:Drawn_{seed}", *flags, "--", "-k", SMALL_CASES)


@pytest.mark.parametrize(
    ("family_name", "rule", "expected_text"),
    [
        ("column_0_is_false", "vocabulary.terms", "never gets a weight; it is column 0"),
        ("integer_keys_come_first", "vocabulary.columns", "lands in the column of"),
        ("terms_read_in_another_encoding", "vocabulary.terms", "terms outside ASCII"),
        ("text_ends_at_a_wide_character", "tokenize.unicode", "ends at any character past U+FFFF"),
        ("text_is_escaped", "preprocess.verbatim", '"&" gives ["amp"], and should give []'),
        ("length_of_distinct_terms", "tf.bm25", "L is taken as 2 where it is 3"),
        ("n_is_off", "idf.n", "n is taken as"),
    ],
)
def test_single_finding_reports_measurement(cli, family_name, rule, expected_text):
    [finding] = check_family(cli, family_name).report["findings"]
    assert finding["rule"] == rule
    assert expected_text in format_explanation(finding)


def test_wrong_length_factor_suggests_no_other_formula(cli):
    result = check_family(cli, "damping_has_b_twice")
    assert get_stages(result) == ["tf"]
    assert "another formula" not in result.stdout


def test_document_length_quantized_to_one_byte(cli, write_target):
    target = write_target("""
        from tfidf_spec.reference.formulas import quantize_length

        class Mine(families.Bm25):
            def compute_document_length(self, counts):
                return quantize_length(counts.total())
    """)
    [finding] = cli("check", target, *families.BM25_FLAGS, "--", "-x").report["findings"]
    assert finding["stage"] == "tf"
    assert "L is taken as" in format_explanation(finding)


def test_four_bm25_faults_get_four_findings(cli, write_target):
    target = write_target(r"""
        class Mine(families.Bm25):
            def compute_idf(self, n, df):
                return super().compute_idf(n + 1, df)

            def compute_document_length(self, counts):
                return len(counts)

            def tokenize_text(self, text):
                return re.findall(r"(?a)\w\w+", text.replace("\n", ""))
    """)
    rules = cli("check", target, *families.BM25_FLAGS, "--", "-k", SMALL_CASES).rules
    assert sorted(rules) == ["idf.n", "preprocess.verbatim", "tf.bm25", "tokenize.unicode"]


def test_length_in_characters_is_attributed_to_tf(cli, write_target):
    target = write_target("""
        class Mine(families.Bm25):
            def compute_document_length(self, counts):
                return sum(len(term) * c for term, c in counts.items())
    """)
    result = cli("check", target, *families.BM25_FLAGS, "--", "-k", "fixture_case")
    assert get_stages(result) == ["tf"]


def test_capped_relative_length_is_attributed_to_tf(cli, write_target):
    target = write_target("""
        class Mine(families.Bm25):
            def compute_document_length(self, counts):
                return min(counts.total(), 50 * self.mean_length)
    """)
    result = cli("check", target, *families.BM25_FLAGS, "--", "-k", "every-length or every-count")
    assert get_stages(result) == ["tf"]


def test_number_parsed_as_float_is_not_attributed_to_token_length(cli, write_target):
    target = write_target("""
        class Mine(Port):
            def tokenize_text(self, text):
                text = re.sub("[1-9][0-9]+", lambda match: f"{float(match[0]):.0f}", text)
                return super().tokenize_text(text)
    """)
    assert cli("check", target, "--", "-k", "long-numbers").rules == ["tokenize.word-characters"]


def test_stop_words_matched_as_glob_patterns(cli, write_target):
    target = write_target("""
        from fnmatch import fnmatch

        class Mine(Port):
            def remove_stop_words(self, tokens):
                patterns = self.resolve_stop_words()
                return [
                    token
                    for token in tokens
                    if not any(fnmatch(token, pattern) for pattern in patterns)
                ]
    """)
    assert cli("check", target, "--", "-k", "odd-stop-words").rules == ["tokenize.stop-words"]


def test_order_dependent_count_is_attributed_to_tf(cli, write_target):
    target = write_target("""
        from itertools import groupby

        class Mine(Port):
            def count_terms(self, text):
                return {term: len(list(run)) for term, run in groupby(self.extract_terms(text))}
    """)
    assert cli("check", target, "--", "-k", "fixture_case").rules == ["tf.word-order"]


def test_unseen_word_rewritten_to_known_term_is_attributed_to_preprocess(cli, write_target):
    target = write_target("""
        class Service(families.Service):
            def sanitize_text(self, text):
                return text.replace("42", "00")

        Mine = Service()
    """)
    result = cli("check", target, *families.MODEL_FLAGS, "--", "-k", SMALL_CASES)
    assert get_stages(result) == ["preprocess"]


def test_single_missing_term_is_attributed_to_vocabulary(cli, write_target):
    target = write_target("""
        class Mine(Port):
            def __init__(self):
                super().__init__()

            def learn_vocabulary(self, corpus_counts):
                terms = super().learn_vocabulary(corpus_counts)
                return [term for term in terms if term != "__proto__"]
    """)
    assert cli("check", target, "--", "-k", "fixture_case").rules == ["vocabulary.terms"]


@pytest.mark.parametrize(
    ("instance", "keyword", "rules"),
    [
        ("63008_5", "twin-documents or every-length", "tokenize.long-document transform.rows"),
        (
            "71000_5",
            "every-length or accents-ascii",
            "tokenize.long-document preprocess.accents-ascii",
        ),
        ("71005_4", "every-count or large-batch-300", "transform.large-batch tf.large"),
    ],
)
def test_cause_masked_by_earlier_cause_is_found(cli, instance, keyword, rules):
    result = cli("check", f"tuned:Drawn_{instance}", "--", "-k", keyword)
    assert set(rules.split()) <= set(result.rules)


def test_note_lists_every_affected_unicode_category(cli, write_target):
    target = write_target("""
        from unicodedata import category

        class Mine(Port):
            def tokenize_text(self, text):
                chars = (" " if category(char) in ("No", "Nl") else char for char in text)
                return super().tokenize_text("".join(chars))
    """)
    [finding] = cli("check", target, "--", "-x").report["findings"]
    assert "No " in finding["note"]
    assert "Nl " in finding["note"]


def test_finding_for_token_adapter_shows_tokens(cli, write_target):
    target = write_target("""
        from tfidf_spec import Declaration, Reply

        class Mine:
            declaration = Declaration(input="tokens", fits=False)

            def run(self, request):
                rows = [
                    {token: 2.0 for token in tokens if token in request.vocabulary}
                    for tokens in request.transform
                ]
                return Reply(rows=rows)
    """)
    output_before_replay = cli("check", target, "--", "-x").stdout.partition("replay")[0]
    assert '[["' in output_before_replay
    assert "token_pattern" not in output_before_replay


def test_skipping_apparently_redundant_step_is_detected(cli, write_target):
    target = write_target("""
        class Mine(Port):
            def remove_stop_words(self, tokens):
                words = " ".join(self.vocabulary or ()).split()
                if words and set(words).isdisjoint(self.resolve_stop_words()):
                    return tokens
                return super().remove_stop_words(tokens)
    """)
    result = cli("check", target, "--", "-k", "seemingly-idle")
    assert result.exit_code == 1
    assert "stop_words" in result.report["findings"][0]["options"]


def test_identify_reports_nearest_formula_and_difference(cli, write_target):
    target = write_target("""
        class Mine(families.Bm25):
            def compute_document_length(self, counts):
                return min(counts.total(), 100)
    """)
    result = cli("identify", target)
    assert (result.exit_code, result.report["formula"]) == (1, None)
    assert result.report["nearest"]["command"].endswith("--profile bm25-lucene")
    assert "L is taken as 100 where it is" in result.stdout
