"""Comparison of actual with expected results, and the computation of expected results."""

import numpy as np
import pytest

from tfidf_spec.comparison.mismatch import compare_results
from tfidf_spec.comparison.oracle import Oracle
from tfidf_spec.comparison.tolerance import Precision
from tfidf_spec.core import counting
from tfidf_spec.core.case import Case
from tfidf_spec.core.errors import MalformedResult
from tfidf_spec.core.result import TransformResult
from tfidf_spec.reference import PROFILES

ORACLE = Oracle(PROFILES["sklearn"])
TF_ONLY_OPTIONS = {"use_idf": False, "norm": None}
EXPECTED = ORACLE.compute_expected(Case(("aa bb bb",), ("aa bb bb", "aa"), TF_ONLY_OPTIONS))


def compare_rows(expected, terms, rows, precision):
    return compare_results(
        expected, TransformResult.from_rows(terms, None, rows), Precision(precision)
    )


def get_mismatch_kind(terms, rows, precision="float64"):
    """Return the kind of mismatch between EXPECTED and these `rows`, or None if they agree."""
    mismatch = compare_rows(EXPECTED, terms, rows, precision)
    return mismatch.kind if mismatch else None


def test_weights_are_matched_by_term():
    assert not get_mismatch_kind(["bb", "aa"], [[2, 1], [0, 1]])
    assert not get_mismatch_kind(["aa", "bb"], [{"bb": 2, "aa": 1}, {"aa": 1, "bb": 0}])
    assert get_mismatch_kind(["aa", "bb"], [[2, 1], [0, 1]]) == "weight"


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf, 1e-9])
def test_nonzero_weight_in_zero_cell_is_mismatch(value):
    assert get_mismatch_kind(["aa", "bb"], [{"aa": 1, "bb": 2}, {"aa": 1, "bb": value}]) == "weight"


def test_shape_and_term_mismatches():
    assert get_mismatch_kind(["aa", "bb"], [[1, 2]]) == "rows"
    assert get_mismatch_kind(["aa", "bb", "cc"], [[1, 2, 0], [1, 0, 0]]) == "terms"
    assert get_mismatch_kind(["aa", "bb"], [{"aa": 1, "bb": 2}, {"aa": 1, "zz": 1}]) == "weight"
    with pytest.raises(MalformedResult, match="'aa' names two columns"):
        get_mismatch_kind(["aa", "aa"], [[1, 2], [1, 0]])
    with pytest.raises(MalformedResult, match="1 columns for 2 terms"):
        get_mismatch_kind(["aa", "bb"], [[1], [1]])


@pytest.mark.parametrize(("precision", "error"), [("float64", 1e-12), ("float32", 1e-6)])
def test_relative_tolerance_depends_on_precision(precision, error):
    assert not get_mismatch_kind(["aa", "bb"], [[1 + error / 2, 2], [1, 0]], precision)
    assert get_mismatch_kind(["aa", "bb"], [[1 + error * 2, 2], [1, 0]], precision)


def test_preferred_terms_win_only_ties_at_cutoff():
    case = Case(("aa aa aa bb bb cc cc dd",), ("aa",), {"max_features": 2})
    assert ORACLE.compute_expected(case, preferred_terms=["aa", "cc"]).terms == ["aa", "cc"]
    assert ORACLE.compute_expected(case, preferred_terms=["aa", "dd"]).terms == ["aa", "bb"]
    assert ORACLE.compute_expected(case, preferred_terms=["bb", "cc"]).terms == ["aa", "bb"]


def test_mismatches_are_collected_from_every_block(monkeypatch):
    monkeypatch.setattr(f"{compare_results.__module__}.CELLS_PER_BLOCK", 100)
    documents = ("aa",) * 201
    rows = np.ones((201, 1))
    rows[[99, 100, -1]] = [[2], [4], [3]]
    mismatch = compare_rows(
        ORACLE.compute_expected(Case(documents, documents, TF_ONLY_OPTIONS)),
        ["aa"],
        rows,
        "float64",
    )
    assert mismatch.row == 99
    assert mismatch.rows == (99, 100, 200)
    assert mismatch.terms == ("aa",)
    assert mismatch.max_error == 3


def test_tolerance_of_long_document_is_capped():
    expected = ORACLE.compute_expected(
        Case.from_documents("aa " * 800_000 + "bb", **TF_ONLY_OPTIONS)
    )
    assert compare_rows(expected, ["aa", "bb"], [[800_000, 1.01]], "float32")
    assert not compare_rows(expected, ["aa", "bb"], [[800_000, 1.001]], "float32")


def test_uncached_counts_give_same_result(monkeypatch):
    case = Case.from_documents(
        "ab ab c", "", "c d", analyzer="char", ngram_range=(1, 2), max_features=4
    )
    cached = ORACLE.compute_expected(case)
    monkeypatch.setattr(counting, "MAX_CACHED_OCCURRENCES", 0)
    uncached = ORACLE.compute_expected(case)
    assert (uncached.terms, uncached.rows) == (cached.terms, cached.rows)
