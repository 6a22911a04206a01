"""`compare` on stored tables of weights, against the reference and against a fitted model."""

import re
from copy import deepcopy

import numpy as np
import pandas as pd
import pytest
from prerequisites import ROOT, require_module
from scipy import sparse
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import normalize

from tfidf_spec.cases.generators.volume import generate_zipf_corpus
from tfidf_spec.cases.synthetic import generate_words
from tfidf_spec.commands.cli import main
from tfidf_spec.commands.compare import compare
from tfidf_spec.core.config import Config

# An empty document is replaced, since the corpus reader skips blank lines.
DOCUMENTS = [document or "zq" for document in generate_zipf_corpus("models", 200, 30)]


@pytest.fixture(autouse=True)
def corpus_file(tmp_path):
    """Write DOCUMENTS to c.txt in `tmp_path`."""
    (tmp_path / "c.txt").write_text("\n".join(DOCUMENTS), "utf-8")


@pytest.fixture
def vectorizer():
    """A vectorizer with default options, fitted on DOCUMENTS."""
    return TfidfVectorizer().fit(DOCUMENTS)


@pytest.fixture
def long_table(vectorizer):
    """The correct weights of DOCUMENTS, with one row per non-zero weight."""
    return build_long_table(vectorizer.fit_transform(DOCUMENTS), vectorizer)


@pytest.fixture
def wide_table(vectorizer):
    """The correct weights of DOCUMENTS, with one row per document and one column per term."""
    weights = vectorizer.fit_transform(DOCUMENTS).toarray()
    return pd.DataFrame(weights, columns=vectorizer.get_feature_names_out())


def build_long_table(matrix, vectorizer):
    """Return the cells of a sparse `matrix` as (doc, term, weight), with `vectorizer`'s terms."""
    cells = matrix.tocoo()
    terms = vectorizer.get_feature_names_out()
    return pd.DataFrame({"doc": cells.row, "term": terms[cells.col], "weight": cells.data})


def run_compare_command(directory, table_name, *arguments):
    """Run `compare` on `table_name` and c.txt in `directory`, and return the exit status."""
    paths = [directory / table_name, directory / "c.txt"]
    return main(["compare", *map(str, [*paths, *arguments])])


def diagnose_matrix(directory, matrix, model, documents=DOCUMENTS):
    """Save `matrix` as .npz in `directory`, compare it with `model`, and return the one finding."""
    sparse.save_npz(directory / "t.npz", matrix)
    [finding] = compare(str(directory / "t.npz"), documents, Config(), model).findings
    return finding


def diagnose_rounded_matrix(directory, matrix, model, decimals):
    """As `diagnose_matrix`, but save a long CSV table with the weights rounded to `decimals`."""
    build_long_table(matrix, model).round(decimals).to_csv(directory / "t.csv", index=False)
    [finding] = compare(str(directory / "t.csv"), DOCUMENTS, Config(), model).findings
    return finding


def test_correct_table_conforms_in_every_format(tmp_path, long_table, wide_table, capsys):
    long_table.to_csv(tmp_path / "long.csv", index=False)
    long_table.rename(columns=str.upper).to_csv(tmp_path / "german.csv", sep=";", decimal=",")
    long_table.astype({"weight": "float32"}).to_csv(tmp_path / "float32.tsv", sep="\t")
    wide_table.to_csv(tmp_path / "wide.csv")
    wide_table.to_csv(tmp_path / "named.csv", index_label="doc")
    spaced_csv = long_table.to_csv(index=False).replace(",", ", ")
    (tmp_path / "spaced.csv").write_text(spaced_csv, "utf-8")
    for name in ("long.csv", "german.csv", "float32.tsv", "wide.csv", "named.csv", "spaced.csv"):
        assert run_compare_command(tmp_path, name) == 0, capsys.readouterr()


def test_npz_matrix_requires_terms_file(tmp_path, vectorizer):
    sparse.save_npz(tmp_path / "matrix.npz", vectorizer.fit_transform(DOCUMENTS))
    (tmp_path / "terms.txt").write_text("\n".join(vectorizer.get_feature_names_out()), "utf-8")
    assert run_compare_command(tmp_path, "matrix.npz", "--terms", tmp_path / "terms.txt") == 0
    assert run_compare_command(tmp_path, "matrix.npz") == 2


def test_rounded_table_is_compared_at_its_precision(tmp_path, long_table, capsys):
    def compare_table(table):
        table.to_csv(tmp_path / "t.csv")
        return run_compare_command(tmp_path, "t.csv")

    rounded_table = long_table.round(3)
    assert compare_table(rounded_table) == 0
    assert "at most 3 decimals" in capsys.readouterr().out

    perturbed_table = rounded_table.copy()
    perturbed_table.loc[99, "weight"] += 0.002
    assert compare_table(perturbed_table.round(3)) == 1
    assert compare_table(rounded_table.drop(99)) == 1

    assert compare_table(rounded_table.assign(doc=rounded_table.doc + 2)) == 2
    assert "the corpus has documents 0 to 199" in capsys.readouterr().err


@pytest.mark.slow
@pytest.mark.parametrize(
    ("sql_logarithm", "suffix", "expected_rules", "expected_logarithm"),
    [("ln", "parquet", [], "ln"), ("log", "csv", ["idf.smooth"], "log10")],
    ids=["ln-parquet", "log-csv"],
)
def test_sql_example_in_duckdb(
    cli, tmp_path, sql_logarithm, suffix, expected_rules, expected_logarithm
):
    require_module("duckdb")
    import duckdb

    database = duckdb.connect()
    database.register("documents", pd.DataFrame({"doc": range(len(DOCUMENTS)), "text": DOCUMENTS}))
    query = (ROOT / "examples/tfidf.sql").read_text().replace("ln(", f"{sql_logarithm}(")
    database.execute(f"COPY ({query}) TO '{tmp_path}/t.{suffix}'")
    result = cli("compare", f"t.{suffix}", "c.txt")
    assert result.rules == expected_rules
    assert ("base 10" in result.stdout) == (expected_logarithm == "log10")
    idf_expression = cli("identify", f"t.{suffix}", "c.txt").report["formula"]["idf"]
    assert idf_expression == f"{expected_logarithm}((1 + n) / (1 + df)) + 1"


@pytest.mark.parametrize("norm", ["l2", None])
@pytest.mark.parametrize(
    ("modify_idf", "expected_hint"),
    [
        (lambda idf: (idf - 1) / np.log(10) + 1, "its logarithm has base 10"),
        (lambda idf: idf - 1, "it lacks the + 1"),
        (lambda idf: np.where(idf == idf.min(), 2.5, idf), "has 2.5, not"),
        (lambda idf: idf**1.1, "its idf is wrong for"),
    ],
)
def test_idf_that_differs_from_model_is_diagnosed(tmp_path, norm, modify_idf, expected_hint):
    model = TfidfVectorizer(min_df=2, norm=norm).fit(DOCUMENTS)
    faulty_model = deepcopy(model)
    faulty_model.idf_ = modify_idf(model.idf_)
    finding = diagnose_matrix(tmp_path, faulty_model.transform(DOCUMENTS), model)
    assert finding.rule == "idf.product"
    assert expected_hint in finding.hint


@pytest.mark.parametrize("decimals", [3, 4, 6])
@pytest.mark.parametrize("norm", ["l2", "l1", None])
@pytest.mark.parametrize("idf_rank", [0, 30])
def test_single_incorrect_idf_is_identified_in_rounded_table(tmp_path, decimals, norm, idf_rank):
    model = TfidfVectorizer(min_df=2, norm=norm).fit(DOCUMENTS)
    column = model.idf_.argsort()[idf_rank]
    faulty_model = deepcopy(model)
    faulty_model.idf_ = np.where(np.arange(len(model.idf_)) == column, 2.5, model.idf_)
    finding = diagnose_rounded_matrix(tmp_path, faulty_model.transform(DOCUMENTS), model, decimals)
    term, idf = re.search(r'for 1 of \d+ terms: "(.*)" has ([\d.]+)', finding.hint).groups()
    assert finding.rule == "idf.product"
    assert term == model.get_feature_names_out()[column]
    assert float(idf) == pytest.approx(2.5, abs=0.01)


@pytest.mark.parametrize("decimals", [2, 3, 6])
def test_incorrect_tf_in_rounded_table_is_not_attributed_to_idf(tmp_path, decimals):
    model = TfidfVectorizer(min_df=2).fit(DOCUMENTS)
    counts = CountVectorizer(vocabulary=model.vocabulary_).transform(DOCUMENTS)
    matrix = normalize(counts.power(0.83).multiply(model.idf_))
    assert diagnose_rounded_matrix(tmp_path, matrix, model, decimals).note == "cause unknown"


def test_underdetermined_mismatch_is_not_attributed_to_idf(tmp_path):
    documents = ["oak elm", "fir ash"]  # one weight per term, so some idf fits any weights
    model = TfidfVectorizer(norm=None).fit(documents)
    matrix = model.transform(documents)
    matrix.data *= [1.1, 1.7, 2.3, 0.4]
    assert diagnose_matrix(tmp_path, matrix, model, documents).note == "cause unknown"


def test_swapped_columns_are_identified(tmp_path, vectorizer):
    swapped_columns = vectorizer.idf_.argsort()[:2]
    column_order = np.arange(len(vectorizer.idf_))
    column_order[swapped_columns] = swapped_columns[::-1]
    matrix = vectorizer.transform(DOCUMENTS)[:, column_order]
    finding = diagnose_matrix(tmp_path, matrix, vectorizer)
    swapped_terms = vectorizer.get_feature_names_out()[swapped_columns]
    first_term, second_term = sorted(swapped_terms, key=lambda term: (len(term), term))
    expected_hint = f'"{first_term}" lands in the column of "{second_term}", and at least 2 terms'
    assert finding.rule == "vocabulary.columns"
    assert expected_hint in finding.hint


def test_columns_shifted_by_missing_term_are_identified(tmp_path):
    model = TfidfVectorizer(norm=None).fit(DOCUMENTS)
    matrix = model.transform(DOCUMENTS)
    zero_column = 0 * matrix[:, :1]
    shifted_matrix = sparse.hstack([matrix[:, :40], matrix[:, 41:], zero_column]).tocsr()
    finding = diagnose_matrix(tmp_path, shifted_matrix, model)
    assert finding.rule == "vocabulary.columns"
    assert "terms go astray" in finding.hint


@pytest.mark.parametrize(
    ("compute_weights", "norm", "expected_rule", "expected_text"),
    [
        (lambda c, idf, df: normalize(c.power(0.83).multiply(idf)), "l2", "tf.count", ""),
        (lambda c, idf, df: normalize(c.multiply(idf)) * 1.02, "l2", "norm.l2", ""),
        (lambda c, idf, df: normalize(c.multiply(idf**1.1)), "l2", "idf.product", "idf is wrong"),
        (lambda c, idf, df: c.multiply(np.log(251 / (df + 1)) + 1), None, "idf.n", "as 250 where"),
    ],
)
def test_fault_without_known_mutation_is_attributed_to_its_rule(
    tmp_path, vectorizer, compute_weights, norm, expected_rule, expected_text
):
    counts = CountVectorizer().fit_transform(DOCUMENTS)
    matrix = compute_weights(counts, vectorizer.idf_, counts.getnnz(axis=0))
    build_long_table(matrix, vectorizer).to_csv(tmp_path / "t.csv", index=False)
    config = Config().with_options({"norm": norm})
    [finding] = compare(str(tmp_path / "t.csv"), DOCUMENTS, config).findings
    assert finding.rule == expected_rule
    assert expected_text in str(finding)


def test_table_whose_weights_mostly_round_to_zero_is_error(tmp_path, capsys):
    words = generate_words(1000)
    documents = [" ".join(words[start : start + 400]) for start in range(0, 600, 100)]
    documents.append("oak elm")
    (tmp_path / "c.txt").write_text("\n".join(documents))
    l1_vectorizer = TfidfVectorizer(norm="l1")
    table = build_long_table(l1_vectorizer.fit_transform(documents), l1_vectorizer)
    table.round(2).query("weight > 0").to_csv(tmp_path / "t.csv", index=False)
    assert run_compare_command(tmp_path, "t.csv", "--set=norm=l1") == 2
    assert "2,400 of the 2,402 weights round to 0" in capsys.readouterr().out


def test_rounded_weights_that_change_labels_deviate(tmp_path):
    model = make_pipeline(TfidfVectorizer(), LogisticRegression())
    model.fit(DOCUMENTS, [len(document) % 2 for document in DOCUMENTS])
    rounded_weights = model[0].transform(DOCUMENTS).toarray().round(1)
    table = pd.DataFrame(rounded_weights, columns=model[0].get_feature_names_out())
    table.to_csv(tmp_path / "t.csv")
    report = compare(str(tmp_path / "t.csv"), DOCUMENTS, Config(), model).to_json()
    expected_flip_count = (model[1].predict(rounded_weights) != model.predict(DOCUMENTS)).sum()
    assert expected_flip_count > 0
    assert report["flips"] == expected_flip_count
    assert report["verdict"] == "deviates"


def test_corpus_without_vocabulary_terms_is_error(tmp_path):
    model = TfidfVectorizer().fit(["oak elm"])
    (tmp_path / "t.csv").write_text(",elm,oak\n0,0,0\n1,0,0\n")
    assert compare(str(tmp_path / "t.csv"), ["fir", "ash"], Config(), model).name == "error"


@pytest.mark.slow
@pytest.mark.parametrize("index_label", [None, "doc", "doc_id", "Message no."])
def test_wide_table_index_maps_rows_to_documents(tmp_path, wide_table, index_label):
    def compare_table(table):
        table.to_csv(tmp_path / "t.csv", index_label=index_label)
        return run_compare_command(tmp_path, "t.csv")

    index = wide_table.index
    assert compare_table(wide_table.sample(frac=1, random_state=0)) == 0  # shuffled rows
    assert compare_table(wide_table.set_axis(index[::-1])) == 1  # reversed ids
    assert compare_table(wide_table.set_axis(index + 5000)) in (1, 2)  # ids out of range
    assert compare_table(wide_table.set_axis([0, *index[:-1]])) in (1, 2)  # a duplicate id
