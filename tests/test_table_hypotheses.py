"""`compare` and `identify` print only those statements about a table that they have verified."""

import json
from math import log

import numpy as np
import pytest
from sklearn.feature_extraction.text import TfidfVectorizer

from tfidf_spec.commands.cli import main

# SQLite FTS5 negates its BM25 scores. With df = 1 throughout, n = 1 gives the same numbers.
FTS5_CORPUS = ["harbor", "ferry ferry", "tram depot", "gull", "dock west"]
FTS5_TABLE = """doc,term,weight
2,depot,-0.9966791897195224
4,dock,-0.9966791897195224
1,ferry,-1.411355932887499
3,gull,-1.2976896832589757
0,harbor,-1.2976896832589757
2,tram,-0.9966791897195224
4,west,-0.9966791897195224
"""
FTS5_FLAGS = ["--profile=bm25-atire", "--idf=ln((n - df + 0.5) / (df + 0.5))"]

GENSIM_CORPUS = [
    "The old gray heron stands by the quiet gray pond .",
    "Ms gray stands by the quiet heron .",
]
GENSIM_TABLE = "doc,term,weight\n0,old,0.7071067811865475\n0,pond,0.7071067811865475\n1,ms,1.0\n"

KERAS_CORPUS = [
    "The parcel arrived late, and the box was wet",
    "Great service and great prices",
    "The driver didn't ring the bell",
    "Late again, late every week",
    "Prices went up and service went down",
]
KERAS_TABLE = """[UNK],the,late,and,went,service,prices,great,wet
4.246268,1.9616585,0.98082924,0.8109302,0.0,0.0,0.0,0.0,1.2527629
0.0,0.0,0.0,0.8109302,0.0,0.98082924,0.98082924,2.5055258,0.0
4.246268,1.9616585,0.0,0.0,0.0,0.0,0.0,0.0,0.0
3.184701,0.0,1.9616585,0.0,0.0,0.0,0.0,0.0,0.0
2.123134,0.0,0.0,0.8109302,2.5055258,0.98082924,0.98082924,0.0,0.0
"""
KERAS_FLAGS = ["--tf=c", "--idf=ln(1 + n / (1 + df))", "--norm=none"]
POOLING_HINT = 'the column "[UNK]" pools all terms that have no column, with idf 1.06157'

TREES = ["oak elm elm", "oak fir", "ash elm elm elm oak", "fir oak", "yew ash", "gum"]


@pytest.fixture
def run_on_table(tmp_path, monkeypatch):
    """A function that runs `command` on the text `table` and `corpus`, and returns the report."""
    monkeypatch.chdir(tmp_path)

    def run_command(command, table, corpus, *flags):
        (tmp_path / "table.csv").write_text(table)
        (tmp_path / "corpus.txt").write_text("\n".join(corpus))
        assert main([command, "table.csv", "corpus.txt", "--report=report.json", *flags]) < 2
        return json.loads((tmp_path / "report.json").read_text())

    return run_command


def format_table(terms, matrix, number_format=".17g"):
    """Return CSV text with a column for each of `terms` and a line for each row of `matrix`."""
    lines = [",".join(format(weight, number_format) for weight in row) for row in matrix]
    return "\n".join([",".join(terms), *lines])


def compute_weights(corpus, **options):
    """Return the terms and the dense weights that scikit-learn computes for `corpus`."""
    vectorizer = TfidfVectorizer(**options)
    matrix = vectorizer.fit_transform(corpus).toarray()
    return list(vectorizer.get_feature_names_out()), matrix


def format_table_with_wrong_n(corpus, n):
    """Return the table of c * ln(n / df) for `corpus`, with `n` in place of its size."""
    terms, counts = compute_weights(corpus, use_idf=False, norm=None)
    return format_table(terms, counts * [log(n / df) for df in (counts > 0).sum(axis=0)])


def test_negated_weights_are_not_attributed_to_n(run_on_table):
    [finding] = run_on_table("compare", FTS5_TABLE, FTS5_CORPUS, *FTS5_FLAGS)["findings"]
    assert (finding["hint"], finding["note"]) == ("every weight is negated", None)


def test_identify_reports_negation(run_on_table):
    report = run_on_table("identify", FTS5_TABLE, FTS5_CORPUS)
    assert (report["formula"]["k1"], report["formula"]["b"]) == (1.2, 0.75)
    assert "every weight is negated" in report["notes"]
    assert report["command"] is None


@pytest.mark.parametrize("number_format", [".17g", ".2f"])
@pytest.mark.parametrize("factor", [100, -2.5])
def test_constant_factor(run_on_table, factor, number_format):
    terms, matrix = compute_weights(TREES)
    table = format_table(terms, factor * matrix, number_format)
    [finding] = run_on_table("compare", table, TREES)["findings"]
    assert finding["hint"] == f"every weight is multiplied by {factor}"


def test_single_weight_does_not_determine_a_factor(run_on_table):
    [finding] = run_on_table("compare", "oak,elm\n0.3712,0\n0,0.3712", ["oak", "elm"])["findings"]
    assert "multiplied" not in str(finding["hint"])


def test_wrong_n_is_reported_only_if_it_predicts_another_df(run_on_table):
    flags = ["--tf=c", "--idf=ln(n / df)", "--norm=none"]
    table = format_table_with_wrong_n(TREES, 17)
    [finding] = run_on_table("compare", table, TREES, *flags)["findings"]
    assert (finding["rule"], finding["note"]) == ("idf.n", "n is taken as 17 where it is 6")

    table = format_table_with_wrong_n(FTS5_CORPUS, 17)
    [finding] = run_on_table("compare", table, FTS5_CORPUS, *flags)["findings"]
    assert finding["note"] is None


def test_identify_prefers_the_simplest_formula(run_on_table):
    report = run_on_table("identify", GENSIM_TABLE, GENSIM_CORPUS)
    assert report["formula"] == {"tf": "c", "idf": "log2(n / df)", "norm": "l2"}
    assert report["profiles"] == ["gensim"]
    assert report["unobservable"][:2] == [
        "how tf depends on c, since every nonzero weight has c = 1",
        "how idf depends on df, since every nonzero weight has df = 1",
    ]


def test_identify_reports_pooled_column(run_on_table):
    report = run_on_table("identify", KERAS_TABLE, KERAS_CORPUS)
    assert report["formula"] == {"tf": "c", "idf": "ln(1 + n / (1 + df))", "norm": "none"}
    assert report["notes"][0] == POOLING_HINT


def test_compare_reports_pooled_column(run_on_table):
    [finding] = run_on_table("compare", KERAS_TABLE, KERAS_CORPUS, *KERAS_FLAGS)["findings"]
    assert (finding["rule"], finding["hint"]) == ("vocabulary.terms", POOLING_HINT)


def test_extra_column_that_is_no_sum_gets_no_hint(run_on_table):
    table = KERAS_TABLE.replace("3.184701", "3.5")
    [finding] = run_on_table("compare", table, KERAS_CORPUS, *KERAS_FLAGS)["findings"]
    assert (finding["rule"], finding["hint"]) == ("transform.answer", None)


def test_example_is_the_largest_difference(run_on_table):
    terms, matrix = compute_weights(TREES)
    matrix[0, terms.index("elm")] += 1e-9
    matrix[4, terms.index("yew")] += 0.2
    report = run_on_table("compare", format_table(terms, matrix), TREES)
    assert [finding["term"] for finding in report["findings"]] == ["yew"]


@pytest.mark.parametrize("number_format", [".9g", ".9f", ".8e", ".12g"])
def test_printed_float32_is_compared_at_float32(run_on_table, capsys, number_format):
    terms, matrix = compute_weights(TREES, dtype=np.float32)
    report = run_on_table("compare", format_table(terms, matrix, number_format), TREES)
    assert report["verdict"] == "conforms"
    assert "Compared at float32 precision." in capsys.readouterr().out


def test_small_error_in_nine_digits_of_float64_is_attributed_to_precision(run_on_table):
    terms, matrix = compute_weights(TREES)
    report = run_on_table("compare", format_table(terms, matrix + 2e-8 * matrix**2, ".9g"), TREES)
    assert [finding["rule"] for finding in report["findings"]] == ["transform.precision"]


def test_suggested_command_keeps_the_encoding(run_on_table):
    table = format_table(*compute_weights(TREES))
    report = run_on_table("identify", table, TREES, "--encoding=latin-1")
    assert "--encoding=latin-1" in report["command"]
