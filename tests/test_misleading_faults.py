"""A fault whose symptoms resemble those of other faults gets one finding, which is true."""

import pytest

pytestmark = pytest.mark.slow

BM25_FLAGS = ["--profile=bm25-lucene"]


def check_fault(cli, name, keyword, *flags):
    """Check the target `name` on the tests that match `keyword`, and return its only finding."""
    result = cli("check", f"misleading:{name}", *flags, "--", "-k", keyword)
    assert result.exit_code == 1
    [finding] = result.report["findings"]
    assert "the diagnosis failed" not in str(finding["note"])
    return finding


def test_character_ngrams_of_utf8_bytes(cli):
    result = cli("check", "misleading:CharacterNgramsOfBytes", "--", "-x", "-k", "fixture_case")
    assert (result.exit_code, result.rules) == (1, ["ngrams.code-points"])


def test_vocabulary_option_is_not_named_for_an_unseen_term(cli):
    finding = check_fault(cli, "TruncatesUnseenTerms", "fixture_case or pairs or triples")
    assert finding["rule"] == "transform.unseen"


def test_analyzer_is_not_named_for_skipped_documents(cli):
    finding = check_fault(cli, "SkipsEmptyDocuments", "fixture_case or flags or pairs or triples")
    assert finding["rule"] == "idf.n"


def test_target_that_rejects_all_text_gets_one_finding(cli):
    finding = check_fault(cli, "TakesCounts", "fixture_case or pairs")
    assert (finding["rule"], finding["kind"]) == ("transform.answer", "rejected")


@pytest.mark.parametrize(
    ("service", "model", "keyword", "stage"),
    [
        ("LINE_ENDING_SERVICE", "CHARACTER_MODEL", "fixture_case or terms-for", "preprocess"),
        (
            "LONGEST_NGRAM_SERVICE",
            "BIGRAM_MODEL",
            "fixture_case or every-term or terms-for",
            "ngrams",
        ),
        ("SENTENCE_SERVICE", "BIGRAM_MODEL", "terms-for", "ngrams"),
    ],
)
def test_stage_of_wrong_counts_in_a_service(cli, service, model, keyword, stage):
    finding = check_fault(cli, service, keyword, f"--model=misleading:{model}")
    assert finding["stage"] == stage


def test_tokenizer_of_a_service_without_features(cli):
    finding = check_fault(cli, "SCORE_ONLY_SERVICE", "inside-words", "--model=families:MODEL")
    assert finding["stage"] == "tokenize"


@pytest.mark.parametrize(
    ("name", "rule", "explanation"),
    [
        ("ScalesWeights", "norm.none", "every weight is multiplied by 100"),
        ("PrintsFloat32", "transform.precision", "float32 with 9 digits"),
        ("RefitsIdfOnEachBatch", "transform.fitted", "a new fit on each batch"),
        ("JoinsLines", "preprocess.verbatim", "and should give"),
        ("StopWordsMatchPrefixes", "tokenize.stop-words", ""),
        ("IdfOfUnprunedColumns", "idf.pruned", ""),
        ("DfCountsEachLetterCase", "idf.df", "its counts are right"),
    ],
)
def test_rule_and_explanation(cli, name, rule, explanation):
    finding = check_fault(cli, name, "fixture_case or test_05")
    assert finding["rule"] == rule
    assert explanation in f"{finding['hint']} {finding['note']}"


@pytest.mark.parametrize(
    ("name", "keyword", "rule", "explanation"),
    [
        ("Bm25Presence", "fixture_case", "tf.bm25", "a term counts once"),
        ("Bm25DfCountsOccurrences", "fixture_case", "idf.df", "df counts occurrences"),
        ("Bm25ZeroBAsUnset", "pairs", "tf.bm25", "b=0.0 acts as b=0.75"),
        ("Bm25EmptyDocumentHasLength1", "fixture_case", "tf.bm25", ""),
        ("Bm25DropsLongTerms", "long-word", "vocabulary.terms", "counts toward L"),
    ],
)
def test_rule_and_explanation_under_bm25(cli, name, keyword, rule, explanation):
    finding = check_fault(cli, name, keyword, *BM25_FLAGS)
    assert finding["rule"] == rule
    assert explanation in f"{finding['hint']} {finding['note']}"


@pytest.mark.parametrize(
    ("name", "flags", "rule"),
    [
        ("FitsEachDocumentOnce", [], "idf.n"),
        ("LastTermCountsOnce", [], "tf.count"),
        ("AbsentTermHasDf1", [], "idf.smooth"),
        ("ZeroRowBecomesNan", ["--profile=gensim"], "norm.zero-row"),
        ("Bm25MeanLengthOfBatch", BM25_FLAGS, "transform.rows"),
        ("CountsSubstrings", [], "tf.count"),
    ],
)
def test_one_cause_with_several_symptoms(cli, name, flags, rule):
    assert check_fault(cli, name, "fixture_case", *flags)["rule"] == rule


def test_max_features_is_not_named_for_wrong_counts_of_bigrams(cli):
    assert check_fault(cli, "LastTermCountsOnce", "[pairs]")["stage"] == "tf"


def test_inexact_hint_leaves_no_second_finding(cli):
    finding = check_fault(cli, "RemovesInnermostTags", "markup or every-gap-between-words")
    assert finding["hint"] == "tags become spaces"


def test_rejection_is_no_evidence_of_a_wrong_tokenizer(cli):
    result = cli("check", "misleading:Bm25DfOneTooHigh", *BM25_FLAGS, "--", "-k", "fixture_case")
    first_finding, *other_findings = result.report["findings"]
    assert first_finding["note"] == "df is taken as 2 where it is 1"
    assert [finding["kind"] for finding in other_findings] == ["rejected"]
    assert not any(rule.startswith("tokenize") for rule in result.rules)


def test_large_count_is_not_named_for_a_long_document(cli):
    finding = check_fault(cli, "Bm25MeanOfQuantizedLengths", "every-length", *BM25_FLAGS)
    assert finding["rule"] == "tf.bm25"


def test_length_of_known_terms_is_attributed_to_tf(cli):
    finding = check_fault(
        cli, "Bm25LengthOfKnownTerms", "fixture_case", *BM25_FLAGS, "--set=k1=1.5"
    )
    assert finding["stage"] == "tf"
    assert "known_L" in finding["hint"]
    assert "k1=1.5" in finding["replay"]


def test_length_of_distinct_terms(cli):
    finding = check_fault(cli, "Bm25LengthOfDistinctTerms", "fixture_case", *BM25_FLAGS)
    assert (finding["hint"], finding["note"]) == ("L and avg_L count distinct terms", None)


def test_negated_weights(cli):
    finding = check_fault(cli, "Bm25Negated", "fixture_case", *BM25_FLAGS)
    assert finding["hint"] == "every weight is negated"
