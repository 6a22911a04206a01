"""Layouts, document ids and excerpts of stored tables of weights."""

import gzip
import shlex

import numpy as np
import pandas as pd
import pytest
from prerequisites import require_module
from sklearn.feature_extraction.text import TfidfVectorizer

from tfidf_spec.commands.cli import main
from tfidf_spec.readers.corpus import Corpus
from tfidf_spec.readers.document_index import DocumentIndex

CORPUS = "it is a a test\nit is other other case case case\n"
FORMULA_FLAGS = ["--profile=textbook", "--set=log_base=10", r"--set=token_pattern=\w+"]
DOCUMENT_ROWS = "doc,it,is,a,test,other,case\n{},0,0,0.120,0.060,0,0\n{},0,0,0,0,0.086,0.129\n"
TERM_ROWS = "{},d1,d2\nit,0,0\nis,0,0\na,0.120,0\ntest,0.060,0\nother,0,0.086\ncase,0,0.129\n"
TREES = ["oak elm", "oak", "ash elm elm", "fir oak", "yew ash"]
PERMUTATION = [2, 0, 3, 4, 1]


@pytest.fixture
def run_cli(tmp_path, monkeypatch, capsys):
    """Provide a function that runs `command` on a table and a corpus, both given as text.

    It returns the exit code, and the output with each run of whitespace replaced by one space.
    """
    monkeypatch.chdir(tmp_path)

    def run_command(command, table, *flags, corpus=CORPUS, table_name="t.csv"):
        (tmp_path / "c.txt").write_text(corpus)
        content = table.encode()
        if table_name.endswith(".gz"):
            content = gzip.compress(content)
        (tmp_path / table_name).write_bytes(content)
        exit_code = main([command, table_name, "c.txt", *flags])
        return exit_code, " ".join("".join(capsys.readouterr()).split())

    return run_command


def compute_wide_table(texts):
    """Return the default TF-IDF weights of the Series `texts` as a DataFrame with its index."""
    vectorizer = TfidfVectorizer()
    weights = vectorizer.fit_transform(texts).toarray()
    return pd.DataFrame(weights, texts.index, vectorizer.get_feature_names_out())


def match_ids(directory, key_columns, ids, id_column):
    """Return the document indices of `ids` in a CSV corpus that has these `key_columns`."""
    pd.DataFrame({**key_columns, "text": "oak"}).to_csv(directory / "c.csv", index=False)
    corpus = Corpus(directory / "c.csv", "text")
    indices, _ = DocumentIndex(tuple(corpus), corpus.key_columns).match_ids(
        list(map(str, ids)), id_column=id_column
    )
    return indices


@pytest.mark.parametrize(
    ("table", "expected_note"),
    [
        (
            DOCUMENT_ROWS.format("d1", "d2"),
            "a row for each document, and its documents were counted from 1",
        ),
        (DOCUMENT_ROWS.format(1, 2), "counted from 1"),
        (DOCUMENT_ROWS.format("1.0", "2.0"), "counted from 1"),
        (DOCUMENT_ROWS.format("first", "second"), "taken in the order"),
        (TERM_ROWS.format("term"), "a row for each term"),
        (TERM_ROWS.format(""), "a row for each term"),
        ("doc,term,weight\n2,case,0.129\n1,a,0.120\n1,test,0.060\n2,other,0.086", "from 1"),
    ],
)
@pytest.mark.parametrize("table_name", ["t.csv", "t.csv.gz"])
def test_layout_is_detected_and_reported(run_cli, table, expected_note, table_name):
    exit_code, output = run_cli("compare", table, *FORMULA_FLAGS, table_name=table_name)
    assert exit_code == 0, output
    assert expected_note in output


def test_documents_are_matched_by_file_name(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "books").mkdir()
    for name, text in zip(["zeta", "alpha"], CORPUS.splitlines(), strict=True):
        (tmp_path / f"books/{name}.txt").write_text(text)
    for names, expected_exit_code in [(["zeta", "alpha"], 0), (["alpha", "zeta"], 1)]:
        (tmp_path / "t.csv").write_text(DOCUMENT_ROWS.format(*names))
        assert main(["compare", "t.csv", "books", *FORMULA_FLAGS]) == expected_exit_code


@pytest.mark.parametrize(
    ("key_columns", "ids", "id_column", "expected"),
    [
        # A shared index.
        ({"": [2, 0, 1]}, [2, 0, 1], "", [0, 1, 2]),
        ({"": [2, 0, 1]}, [2, 0, 1], None, [0, 1, 2]),
        ({"": [2, 0, 1]}, [1, 0, 2], "", [2, 1, 0]),
        ({"": [2, 0, 1]}, [2, 0, 1], "doc", [0, 1, 2]),
        ({"": [70, 5, 31]}, [5, 31, 70], "", [1, 2, 0]),
        ({"": [0, 1, 2], "Unnamed: 0": [2, 0, 1]}, [2, 0, 1], "", [0, 1, 2]),
        ({"ID": [2, 0, 1]}, [0, 1, 2], "id", [1, 2, 0]),
        ({"id": [3, 1, 2]}, ["1.0", "2.0", "3.0"], "id", [1, 2, 0]),
        ({"message_no": [2, 0, 1]}, [0, 1, 2], "message_no", [1, 2, 0]),
        ({"id": ["aB", "Ab", "c"]}, ["c", "Ab", "aB"], "id", [2, 1, 0]),
        ({"rank": [10, 30, 20], "id": [30, 20, 10]}, [10, 20, 30], "doc", [2, 1, 0]),
        # Row numbers, though a column of the corpus is a permutation of them.
        ({"rank": [2, 0, 1]}, [0, 1, 2], "doc", [0, 1, 2]),
        ({"rank": [2, 0, 1]}, [2, 0, 1], "", [2, 0, 1]),
        ({"rank": [2, 0, 1]}, [2, 0, 1], None, [2, 0, 1]),
        ({"id": [2, 0, 1]}, [0, 1, 2], "", [0, 1, 2]),
        ({"id": [2, 0, 1]}, [0, 1, 2], "row", [0, 1, 2]),
        ({"id": [1, 2, 3]}, [0, 1, 2], "doc", [0, 1, 2]),
        ({"": [0, 1, 2], "Unnamed: 0": [2, 0, 1]}, [0, 1, 2], "", [0, 1, 2]),
    ],
)
def test_ids_are_matched_by_key_or_row_number(tmp_path, key_columns, ids, id_column, expected):
    assert match_ids(tmp_path, key_columns, ids, id_column) == expected


@pytest.mark.parametrize(
    ("key_columns", "ids", "id_column", "message"),
    [
        ({"": [2, 0, 1]}, [0, 1, 2], "", "row numbers or values of the unnamed index"),
        ({"id": [2, 0, 1]}, [0, 1, 2], "doc", "row numbers or values of the column 'id'"),
        ({"id": [2, 0, 1]}, [0, 1, 2], None, "row numbers or values of the column 'id'"),
        ({"a": [20, 10, 30], "b": [30, 20, 10]}, [10, 20, 30], "doc", "'a' and the column 'b'"),
        ({"id": ["aa", "bb", "cc"]}, ["cc", "bb", "xx"], "id", "'xx' occurs 0 times"),
    ],
)
def test_ambiguous_ids_are_rejected(tmp_path, key_columns, ids, id_column, message):
    with pytest.raises(ValueError, match=message):
        match_ids(tmp_path, key_columns, ids, id_column)


def test_shared_index_of_large_corpus(tmp_path):
    index = np.random.default_rng(0).permutation(12_000)
    indices = match_ids(tmp_path, {"": index, "label": "ham"}, index[::-1], "")
    assert indices == list(reversed(range(12_000)))


@pytest.mark.parametrize("layout", ["document rows", "term rows", "long", "no index"])
@pytest.mark.parametrize(
    "corpus_name", ["c.csv", "c.jsonl", pytest.param("c.parquet", marks=pytest.mark.slow)]
)
def test_weights_are_matched_by_shared_index(tmp_path, monkeypatch, layout, corpus_name):
    monkeypatch.chdir(tmp_path)
    corpus = pd.DataFrame({"text": TREES}, index=PERMUTATION)
    if corpus_name == "c.csv":
        corpus.to_csv(corpus_name)
    elif corpus_name == "c.jsonl":
        corpus.reset_index().to_json(corpus_name, orient="records", lines=True)
    else:
        require_module("pyarrow")
        corpus.to_parquet(corpus_name)
    table = compute_wide_table(corpus["text"])
    if layout == "term rows":
        table = table.T
    elif layout == "long":
        table = table.stack().rename_axis(["doc", "term"]).rename("weight")
    table.to_csv("t.csv", index=layout != "no index")
    assert main(["compare", "t.csv", corpus_name, "--column=text"]) == 0


@pytest.mark.slow
def test_partitioned_parquet_directory_as_table(tmp_path, monkeypatch):
    require_module("pyarrow")
    monkeypatch.chdir(tmp_path)
    (tmp_path / "c.txt").write_text("\n".join(TREES))
    table = compute_wide_table(pd.Series(TREES)).stack().rename_axis(["doc", "term"])
    table.reset_index(name="weight").to_parquet("t.parquet", partition_cols=["doc"])
    assert main(["compare", "t.parquet", "c.txt"]) == 0


@pytest.mark.slow
def test_parquet_vector_column_is_rejected(tmp_path, monkeypatch, capsys):
    require_module("pyarrow")
    monkeypatch.chdir(tmp_path)
    (tmp_path / "c.txt").write_text(CORPUS)
    pd.DataFrame({"id": [0, 1], "features": [[0.5, 0.1], [0.2, 0.3]]}).to_parquet("t.parquet")
    assert main(["compare", "t.parquet", "c.txt"]) == 2
    assert "the column 'features' holds lists" in capsys.readouterr().err


def test_ambiguous_layout_is_rejected(run_cli):
    exit_code, output = run_cli("compare", ",aa,bb\naa,1,0\nbb,0,1", corpus="aa\nbb")
    assert exit_code == 2
    assert "write doc or term in the first header field" in output


def test_markdown_table_from_explain_conforms(run_cli, tmp_path, capsys):
    (tmp_path / "c.txt").write_text(CORPUS)
    main(["explain", "c.txt", "--doc=all", "--format=markdown"])
    table = capsys.readouterr().out.split("\n\n")[-1]
    exit_code, output = run_cli("compare", table, table_name="t.md")
    assert exit_code == 0, output


def test_terms_with_zero_idf_are_not_identified_as_stop_words(run_cli):
    exit_code, output = run_cli("identify", DOCUMENT_ROWS.format("d1", "d2"))
    assert exit_code == 0
    assert "tf c / L idf log10(n / df) norm none" in output
    assert "one-letter words are tokens" in output
    assert "stop" not in output
    suggested_arguments = shlex.split(output.partition("run: tfidf-spec ")[2])
    assert main(suggested_arguments) == 0


# Values from two published tables. The first is the worked example of Wikipedia's "tf–idf".
# The second is a pandas column in github.com/samehamin/Introduction-to-NLP-Brawn-Bag.
PUBLISHED_EXCERPTS = [
    (
        "this is a a sample\nthis is another another example example example",
        ",d1,d2\nthis,0,0\nexample,0,0.129",
        FORMULA_FLAGS,
    ),
    (
        "the house had a tiny little mouse\nthe cat saw the mouse\nthe mouse ran away from the"
        " house\nthe cat finally ate the mouse\nthe end of the mouse story",
        "Unnamed: 0,tfidf\nhad,0.493562\nlittle,0.493562\ntiny,0.493562\nhouse,0.398203\n"
        "mouse,0.235185\nthe,0.235185\nate,0.0\naway,0.0\ncat,0.0\nend,0.0",
        [],
    ),
]


@pytest.mark.parametrize(("corpus", "table", "flags"), PUBLISHED_EXCERPTS)
def test_published_excerpt(run_cli, corpus, table, flags):
    assert run_cli("compare", table, "--partial", *flags, corpus=corpus)[0] == 0
    assert "--partial" in run_cli("compare", table, *flags, corpus=corpus)[1]
    perturbed_table = table.replace("0.129", "0.131").replace("0.398", "0.399")
    assert run_cli("compare", perturbed_table, "--partial", *flags, corpus=corpus)[0] == 1
    zeroed_table = table.replace("0.129", "0").replace("0.398203", "0")
    assert run_cli("compare", zeroed_table, "--partial", *flags, corpus=corpus)[0] == 1


def test_token_pattern_is_inferred_from_excerpt_weights(run_cli):
    table = "doc,term,weight\n0,test,0.060206\n1,case,0.129013\n1,other,0.086009"
    exit_code, output = run_cli("identify", table, "--partial")
    assert exit_code == 0
    assert "one-letter words are tokens" in output
    _, output = run_cli("compare", table, "--partial", *FORMULA_FLAGS[:2])
    assert "one-letter words are tokens" in output


@pytest.mark.parametrize("limit_name", ["tables.MAX_TABLE_BYTES", "layouts.MAX_CELL_COUNT"])
def test_table_over_size_limit_is_rejected(run_cli, monkeypatch, limit_name):
    monkeypatch.setattr(f"tfidf_spec.readers.{limit_name}", 3)
    exit_code, output = run_cli("compare", DOCUMENT_ROWS.format(1, 2), *FORMULA_FLAGS)
    assert exit_code == 2
    assert "over the limit of 3" in output


def test_excerpt_without_partial_flag_gives_one_finding(run_cli):
    exit_code, output = run_cli("compare", "doc,term,weight\n0,a,0.120", *FORMULA_FLAGS)
    assert exit_code == 1
    assert "only 1 of the 4 weights" in output
    assert "1 finding;" in output


def test_uppercase_terms_give_finding_without_hint(run_cli):
    exit_code, output = run_cli("compare", DOCUMENT_ROWS.format(1, 2).upper(), *FORMULA_FLAGS)
    assert exit_code == 1
    assert "1 finding;" in output
    assert "looks like" not in output
    assert 'gives ["A", "TEST"], and should give ["a", "test"]' in output


def test_terms_are_stripped_with_custom_word_pattern(run_cli):
    table = DOCUMENT_ROWS.format(1, 2).replace(",", " ,")
    exit_code, output = run_cli("compare", table, *FORMULA_FLAGS)
    assert exit_code == 0, output
