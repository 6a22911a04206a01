"""--input counts: classes, adapters and programs that take a count matrix."""

import sys

import count_transformers
import numpy as np
import pytest
from scipy import sparse
from sklearn.feature_extraction.text import TfidfTransformer, TfidfVectorizer

from tfidf_spec import Declaration, assert_matches, replay
from tfidf_spec.core.errors import SpecError

TRANSFORMER = "sklearn.feature_extraction.text:TfidfTransformer"
COUNTS = [[3, 0, 1, 0], [2, 0, 0, 0], [0, 0, 0, 0], [4, 1, 0, 0], [3, 10**9, 2, 0]]
# Each fault, the rule of its one finding, and a selection of the tests that it fails.
FAULTS = [
    ("SmoothsOnlyDf", "idf.smooth", "zero-rows or huge-counts"),
    ("WeighsInPlace", "transform.inputs", "matrix-formats"),
    ("DenseDfSumsCounts", "transform.matrix-format", "matrix-formats"),
    ("ZeroColumnHasIdfZero", "idf.zero-column", "zero-columns or matrix-formats"),
    ("DropsLastZeroColumn", "idf.zero-column", "zero-columns"),
    ("ZeroRowIsNan", "norm.zero-row", "zero-rows"),
    ("SkipsZeroRows", "idf.n", "zero-rows"),
    ("CastsToInt32", "tf.large", "huge-counts"),
]


@pytest.mark.slow
def test_tfidf_transformer_conforms(cli):
    result = cli("check", TRANSFORMER, "--input", "counts")
    assert result.report["verdict"] == "conforms"
    assert {"idf.zero-column", "transform.matrix-format"} <= set(result.report["checked"])
    stages = {rule_id.partition(".")[0] for rule_id in result.report["checked"]}
    assert stages == {"vocabulary", "tf", "idf", "norm", "transform"}


def test_tfidf_transformer_keeps_its_idf_after_use_idf_is_unset():
    """Once this fails, the adapter need no longer decline that call."""
    transformer = TfidfTransformer().fit(COUNTS).set_params(use_idf=False).fit(COUNTS)
    assert hasattr(transformer, "idf_")


@pytest.mark.slow
@pytest.mark.parametrize(("name", "rule_id", "selection"), FAULTS)
def test_fault_gets_one_finding_that_replays(cli, name, rule_id, selection):
    result = cli("check", f"count_transformers:{name}", "--input=counts", "--", "-k", selection)
    assert result.rules == [rule_id]
    [finding] = result.report["findings"]
    assert all(isinstance(row, dict) for row in finding["fit"])
    assert "gives" not in (finding["note"] or "")
    with pytest.raises(AssertionError, match="columns"):
        exec(finding["replay"])
    exec(finding["replay"].replace(name, "Transformer"))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("arguments", "remedy"),
    [
        ([TRANSFORMER], "--input counts"),
        (["sklearn", "--input", "counts"], "--input text"),
    ],
)
def test_wrong_input_gets_one_finding_at_once(cli, arguments, remedy):
    result = cli("check", *arguments)
    assert (result.exit_code, result.rules) == (1, ["transform.answer"])
    assert remedy in result.report["findings"][0]["remedy"]
    assert result.report["cases"] <= 2


def test_class_that_fails_on_any_input_gets_no_remedy():
    class Broken(count_transformers.Transformer):
        def transform(self, matrix):
            raise RuntimeError("not implemented")

    with pytest.raises(AssertionError, match="it fails on the worked example") as raised:
        assert_matches(Broken, ["aa bb", "aa"])
    assert "remedy" not in str(raised.value)


@pytest.mark.parametrize(
    "documents",
    [
        COUNTS,
        np.array(COUNTS, float),
        sparse.coo_matrix(COUNTS),
        [{"New York": 2, "a": 1}, {}, {"a": 3}],
        ["aa bb bb", "aa cc", "dd"],
    ],
    ids=["lists", "array", "sparse", "mappings", "texts"],
)
def test_assert_matches_takes_any_form_of_counts(documents):
    assert_matches(TfidfTransformer, documents, input="counts", sublinear_tf=True)
    with pytest.raises(AssertionError, match=r"idf\.smooth"):
        assert_matches(count_transformers.SmoothsOnlyDf, documents, input="counts")


def test_target_receives_the_zero_columns_of_a_corpus():
    with pytest.raises(AssertionError, match=r"idf\.zero-column"):
        assert_matches(count_transformers.ZeroColumnHasIdfZero, COUNTS, input="counts")


def test_class_that_takes_only_dense_input_is_given_that():
    assert_matches(count_transformers.DenseOnly, COUNTS, input="counts")


@pytest.mark.parametrize(
    "target", [count_transformers.CountAdapter, [sys.executable, count_transformers.__file__]]
)
def test_adapter_and_program_get_lists_of_counts(target):
    """The held-out document has an unknown word, which has no column and so is not part of L."""
    assert_matches(target, ["aa bb bb", "aa cc", "dd", "aa", "bb zz zz"], "textbook")
    with pytest.raises(AssertionError, match="expected idf"):
        replay(target, [[1, 2], [1, 0]], input="counts", profile="spark")


@pytest.mark.parametrize(
    ("target", "documents", "message"),
    [
        (TfidfTransformer, [[1, 0.5]], "the term '1' of document 0 has '0.5'"),
        (TfidfTransformer, [[1, 2], [3]], "not a matrix of counts"),
        (TfidfVectorizer().fit(["aa"]), [[1]], "takes text, and cannot be given counts"),
    ],
)
def test_invalid_use_is_an_error(target, documents, message):
    with pytest.raises(SpecError, match=message):
        assert_matches(target, documents, input="counts")


def test_declaration_rejects_an_option_for_text():
    with pytest.raises(ValueError, match="min_df is not an option"):
        Declaration(input="counts", options={"min_df": "any"})
