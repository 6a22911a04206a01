"""--counts: a table of counts as the corpus of `compare`, `identify` and `explain`."""

import json
from math import log

import numpy as np
import pytest
from scipy import sparse

from tfidf_spec.commands.cli import main
from tfidf_spec.core.errors import SpecError
from tfidf_spec.readers.count_tables import read_count_table

DOCUMENTS = [{"A": 3, "New York": 1}, {}, {"A": 2, "c": 10**9}]
TERM_ROWS = "term,d0,d1,d2\nA,3,0,2\nNew York,1,0,0\nc,0,0,1000000000\n"
TABLES = {
    "term rows": TERM_ROWS,
    "term rows, unnamed": TERM_ROWS.removeprefix("term"),
    "term rows, with df": "word,x,y,z,df\nA,3,,2,2\nNew York,1,-,,1\nc,,,1e9,1\n",
    "term rows, after an index": ",term,a,b,c\n0,A,3,0,2\n1,New York,1,0,0\n2,c,0,0,1e9\n",
    "document rows": "doc,A,New York,c\nx,3,1,0\ny,0,0,0\nz,2,0,1000000000\n",
    "document rows, no ids": "A,New York,c\n3,1,0\n0,0,0\n2,0,1000000000\n",
    "document rows, pandas": ",A,New York,c\n0,3.0,1.0,0.0\n1,0.0,0.0,0.0\n2,2.0,0.0,1e+09\n",
    "ids last, with classes": "class,A,New York,c,doc\nham,3,1,0,x\nspam,0,0,0,y\n"
    "ham,2,0,1 000 000 000,z\n",
    "terms last, fenced": "```csv\nx,y,z,term\n3,0,2,A\n1,0,0,New York\n0,0,1e9,c\n```\n",
    "long, unsorted": "doc,term,count\n2,A,2\n2,c,1000000000\n1,A,0\n0,A,3\n0,New York,1\n",
    "spreadsheet": "\ufeffCounts;;;\r\n\r\nID;A ;New York;c\r\n1;3,0;1;\r\n2;;;\r\n3;2;;1E9\r\n",
    "markdown": "| term | d1 | d2 | d3 |\n|---|---|---|---|\n| A | 3 | 0 | 2 |\n"
    "| New York | 1 | 0 | 0 |\n| c | 0 | 0 | 1000000000 |\n",
}
# The rows of DOCUMENTS under the profile spark, whose idf is ln((n + 1) / (df + 1)).
SPARK_WEIGHTS = [[3 * log(4 / 3), log(2), 0], [0, 0, 0], [2 * log(4 / 3), 0, 1e9 * log(2)]]


def read_counts(text):
    corpus = read_count_table(text.encode(), None, None, "utf-8", strip_terms=True)
    return [document.counts for document in corpus]


@pytest.fixture
def run_cli(tmp_path, monkeypatch, capsys):
    """Return (exit code, output) of a command in a directory with counts.csv and weights.csv."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "counts.csv").write_text(TERM_ROWS)
    rows = [f"d{index},{','.join(map(repr, row))}" for index, row in enumerate(SPARK_WEIGHTS)]
    (tmp_path / "weights.csv").write_text("\n".join([",A,New York,c", *rows[::-1]]))

    def run_command(*arguments):
        exit_code = main([*arguments, "--counts"])
        return exit_code, "".join(capsys.readouterr())

    return run_command


@pytest.mark.parametrize("layout", TABLES)
def test_every_layout_gives_the_same_documents(layout):
    assert read_counts(TABLES[layout]) == DOCUMENTS


@pytest.mark.parametrize("value", ["-2", "0.5", "nan", "inf", "1e999999", "two", "1,000", "2.000"])
def test_invalid_count_names_its_cell(value):
    with pytest.raises(SpecError, match=f"line 3: the term 'elm' of document d1 has '{value}'"):
        read_counts(f"term;d0;d1\noak;1;2\nelm;0;{value}\n")


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (",Hamlet,Macbeth\nfool,1,2\nwit,3,0\n", "write doc or term in the first header field"),
        ("3,0,1\n2,0,0\n", "add a header that names the terms"),
        ("book,cat\n3,1\n0,2\n", "may be labels or the counts of a term"),
        ("doc,aa,bb\nx,1,2\ny,3,0\nTotal,4,2\n", "'Total' is the sum of the other counts"),
        ("doc,aa,bb,sum\nx,1,2,3\ny,3,0,3\n", "'sum' is the sum of the other counts"),
        ("doc,term,count\n0,aa,1\n0,aa,2\n", "repeats the term 'aa' of document 0"),
        ("doc,term,count\n0,aa,1\n,bb,2\n", "line 3 has a count with no document id"),
        ("doc,term,count\n1,aa,1\n01,bb,2\n", "both '1' and '01' as document ids"),
        ("doc,term,count\n", "contains no counts"),
    ],
)
def test_ambiguous_table_is_rejected(table, message):
    with pytest.raises(SpecError, match=message):
        read_counts(table)


def test_long_table_with_gaps_says_that_they_are_no_documents():
    corpus = read_count_table(b"doc,term,n\n0,aa,1\n2,aa,1\n", None, None, "utf-8", True)
    assert "in 2 documents" in corpus.format_summary()
    assert "document numbers have gaps" in corpus.format_summary()


def test_identify_and_compare_match_documents_by_id(run_cli):
    exit_code, output = run_cli("identify", "weights.csv", "counts.csv")
    assert exit_code == 0
    assert "tfidf-spec compare weights.csv counts.csv --counts --profile spark" in output
    assert run_cli("compare", "weights.csv", "counts.csv", "--profile", "spark")[0] == 0


def test_large_count_does_not_widen_the_tolerance(run_cli, tmp_path):
    weights = np.array(SPARK_WEIGHTS)
    weights[2, 2] *= 1 + 1e-10
    sparse.save_npz(tmp_path / "weights.npz", sparse.csr_matrix(weights))
    exit_code, output = run_cli("compare", "weights.npz", "counts.csv", "--profile", "spark")
    assert exit_code == 1
    assert 'counts     [{"A": 2, "c": 1000000000}]' in output


def test_sparse_matrix_of_counts(run_cli, tmp_path):
    sparse.save_npz(tmp_path / "counts.npz", sparse.csr_matrix([[3, 1, 0], [0, 0, 0], [2, 0, 1e9]]))
    (tmp_path / "terms.txt").write_text("A\nNew York\nc\n")
    arguments = ["weights.csv", "counts.npz", "--terms", "terms.txt", "--profile", "spark"]
    assert run_cli("compare", *arguments)[0] == 0

    sparse.save_npz(tmp_path / "counts.npz", sparse.csr_matrix([[3, 1, 0], [0, -1, 0]]))
    exit_code, output = run_cli("compare", *arguments)
    assert exit_code == 2
    assert "the term 'New York' of document 1 has '-1'" in output


def test_explain_gives_the_figures_of_scikit_learns_user_guide(run_cli, tmp_path):
    (tmp_path / "counts.csv").write_text("a,b,c\n3,0,1\n2,0,0\n3,0,0\n4,0,0\n3,2,0\n3,0,2\n")
    _, output = run_cli("explain", "counts.csv", "--set", "smooth_idf=false", "--format", "json")
    weights = {entry["term"]: entry["weight"] for entry in json.loads(output)["document"]["terms"]}
    assert weights == pytest.approx({"a": 0.81940995, "c": 0.57320793}, abs=5e-9)


def test_query_is_matched_with_the_terms_of_the_table(run_cli):
    _, output = run_cli("explain", "counts.csv", "--query", "new york A a new", "--format", "json")
    explanation = json.loads(output)
    assert json.loads(explanation["query"]["text"]) == {"New York": 1, "A": 2, "new": 1}
    assert explanation["ranking"][0]["document"] == 0


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["explain", "--text", "aa"], "--counts needs a table of counts"),
        (["explain", "counts.csv", "--set", "ngram_range=1,2"], "ngram_range applies to text"),
        (["explain", "counts.csv", "--model", "model.json"], "--model needs a corpus of text"),
        (["compare", "weights.csv", "counts.csv", "--column", "A"], "--column applies to text"),
    ],
)
def test_option_for_text_is_rejected(run_cli, arguments, message):
    exit_code, output = run_cli(*arguments)
    assert exit_code == 2
    assert message in output
