"""`compare` and `assert_matches`: a live implementation against the reference, on a corpus."""

import sys

import numpy as np
import pandas as pd
import pytest
import right
from faults import size, state, text, weights
from prerequisites import ROOT, require_module
from sklearn.feature_extraction.text import TfidfVectorizer

from tfidf_spec import Declaration, Reply, Unsupported, assert_matches
from tfidf_spec.cases.synthetic import generate_words
from tfidf_spec.commands.compare import compare
from tfidf_spec.core.config import Config
from tfidf_spec.core.options import convert_python_options

CORPUS = [
    f"{first_word} and {second_word} met {first_word} in the park"
    for first_word, second_word in zip(generate_words(60), generate_words(70)[10:], strict=True)
]
CORPUS[17] += " near a café"  # the only non-ASCII document


def run_compare(implementation, documents=CORPUS, **options):
    """Return the report of `compare` for `implementation` with the vectorizer `options`."""
    config = Config().with_options(convert_python_options(options))
    return compare(implementation, documents, config)


@pytest.mark.parametrize("implementation", [TfidfVectorizer, "sklearn", right.TiesToTheLastName])
def test_correct_implementation_matches_despite_max_features_ties(implementation):
    options = {"ngram_range": (1, 2), "min_df": np.int64(2), "max_features": 20}
    assert_matches(implementation, iter(CORPUS), **options)
    splits = run_compare(implementation, **options).summary.details["parts"]
    assert set(splits) == {"fitted", "held out", "fit_transform"}


def test_mismatch_is_counted_and_shrunk():
    report = run_compare(text.AsciiWordCharacters, min_df=1, ngram_range=(1, 2))
    [finding] = report.findings
    assert finding.rule == "tokenize.unicode"
    assert sum(map(len, finding.case.fit)) <= 5
    assert "1 of 60 documents differs" in str(report)
    with pytest.raises(AssertionError, match=r"tokenize\.unicode"):
        assert_matches(text.AsciiWordCharacters, CORPUS)


def test_report_includes_largest_error():
    report = run_compare(weights.SublinearIsLog1p, ["aa"], sublinear_tf=True, norm=None)
    assert report.to_json()["parts"]["fitted"]["largest_error"] == pytest.approx(1 - np.log(2))


def test_fault_limited_to_held_out_documents_is_detected():
    report = run_compare(weights.LengthIncludesUnseenWords)
    assert report.summary.details["parts"]["fitted"]["differing_documents"] == 0
    assert report.findings[0].rule.startswith("norm.")


def test_fault_limited_to_fit_transform_is_detected():
    report = run_compare(state.FitTransformSkipsTheNorm)
    assert report.findings[0].rule == "transform.fit-transform"


def test_size_dependent_fault_is_shrunk_to_its_threshold():
    documents = [f"the {word}" for word in generate_words(2000)]
    [finding] = run_compare(size.DfIn8Bits, documents).findings
    assert finding.rule == "idf.large"
    assert "has 257 fitted documents" in finding.note


class BigramTransformAdapter:
    """An adapter that only transforms, with ngram_range=(1, 2) hard-coded."""

    declaration = Declaration(fits=False)

    def run(self, request):
        model = TfidfVectorizer(vocabulary=request.vocabulary, ngram_range=(1, 2)).fit([""])
        model.idf_ = np.array(request.idf)
        return Reply(rows=model.transform(request.transform))


def test_hard_coded_option_conforms_only_with_same_value():
    report = run_compare(BigramTransformAdapter(), ngram_range=(1, 2), min_df=2)
    assert report.name == "conforms"
    assert "built in: ngram_range=(1, 2)" in str(report)
    assert run_compare(BigramTransformAdapter(), ngram_range=(1, 3)).name == "deviates"


@pytest.mark.parametrize(
    ("documents", "options", "message_pattern"),
    [
        ("aa bb", {}, "not one str"),
        (pd.DataFrame({"text": ["aa bb"]}), {}, "not one DataFrame; pass its column"),
        ({"aa": "bb"}, {}, "not one dict"),
        (np.array([["aa"]]), {}, "not one ndarray"),
        ([], {}, "no documents"),
        (["aa", None], {}, "document 1 is NoneType"),
        (["aa"], {"min_df": 2}, "fewer than min_df needs"),
        (["aa"], {"nrom": None}, "unknown option"),
    ],
)
def test_invalid_input_raises_value_error(documents, options, message_pattern):
    with pytest.raises(ValueError, match=message_pattern):
        assert_matches(TfidfVectorizer, documents, **options)


def test_compare_command(cli, tmp_path):
    (tmp_path / "c.txt").write_text("\n\n".join(CORPUS), "utf-8")
    result = cli("compare", "faults.text:JoinsWithUnderscore", "--set", "ngram_range=1,2", "c.txt")
    assert (result.exit_code, result.rules) == (1, ["ngrams.word"])
    assert result.stdout.startswith("Read 60 documents; skipped 59 blank lines.")
    assert cli("compare", "faults.text:JoinsWithUnderscore", "c.txt").exit_code == 0
    assert (
        "is an input" in cli("compare", "sklearn", "c.txt", "--report=c.txt", report=False).stderr
    )


def test_every_cause_is_reported():
    class TwoFaults(text.AsciiWordCharacters, weights.SublinearIsLog1p):
        pass

    rules = {finding.rule for finding in run_compare(TwoFaults, sublinear_tf=True).findings}
    assert rules == {"tokenize.unicode", "tf.sublinear"}


def test_sklearn_parameter_validation_stays_enabled():
    class InvalidMinDf(TfidfVectorizer):
        def fit(self, documents, y=None):
            self.min_df = 0 if len(documents) > 10 else 1
            return super().fit(documents)

    assert run_compare(InvalidMinDf).findings[0].mismatch.kind == "rejected"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("target", "module_name", "options"),
    [("gensim", "gensim", {"min_df": 2}), ("onnx", "skl2onnx", {"strip_accents": "unicode"})],
)
def test_unsupported_option_raises_value_error(target, module_name, options):
    require_module(module_name)
    with pytest.raises(ValueError, match="does not support"):
        assert_matches(target, CORPUS, **options)


def test_unsupported_small_cases_do_not_cause_misattribution():
    class LargeCorpusAdapter:
        declaration = Declaration(idf=False)

        def run(self, request):
            if len(request.fit) < 40:
                raise Unsupported("too small")
            model = weights.IdfInBase2().fit(request.fit)
            return Reply(terms=model.terms, rows=model.transform(request.transform))

    documents = [document.title() for document in CORPUS]
    [finding] = run_compare(LargeCorpusAdapter(), documents).findings
    assert finding.rule == "idf.smooth" or "cause unknown" in finding.note


def test_lone_surrogate_in_corpus_is_error_not_deviation(cli, tmp_path):
    (tmp_path / "c.jsonl").write_text('"aa \\ud83d"\n"bb"')
    result = cli("compare", "--cmd", f"{sys.executable} {ROOT}/tests/program.py", "c.jsonl")
    assert (result.exit_code, result.report["verdict"]) == (2, "error")
    assert "is a lone surrogate" in result.stderr
