"""The model gate on tabular models, models with user code, and unusual input files."""

from copy import deepcopy

import numpy as np
import pandas as pd
import pytest
from prerequisites import require_module
from scipy import sparse
from shipping import (
    LABELS,
    MODEL_FLAG,
    TERNARY_LABELS,
    TEXT_LENGTHS,
    TEXTS,
    CustomStopWordsVectorizer,
    PlainCountVectorizer,
    Service,
    get_rules,
    save_inputs,
    select_body,
    select_size,
    tokenize_lemmas,
    tokenize_words,
)
from sklearn.compose import ColumnTransformer, make_column_selector
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler

from tfidf_spec import assert_matches
from tfidf_spec.commands.compare import compare
from tfidf_spec.core.config import Config

FRAME = pd.DataFrame({"body": TEXTS, "size": TEXT_LENGTHS // 20, "age": TEXT_LENGTHS % 5})
ANIMAL_TEXTS = ["red mice eat", "one mouse runs", "big red cat", "cat runs"]


def fit_classifier(frame, *steps):
    """Return a pipeline of `steps` and a logistic regression, fitted on `frame` and LABELS."""
    return make_pipeline(*steps, LogisticRegression(alpha=1 / 30)).fit(frame, LABELS)


def create_column_transformer(text_column, numeric_selector):
    """Return a transformer that vectorizes `text_column` and scales the selected columns."""
    return ColumnTransformer(
        [
            ("text", TfidfVectorizer(max_features=20), text_column),
            ("numbers", StandardScaler(), numeric_selector),
        ]
    )


def fit_chained_model():
    imputer = ColumnTransformer([("imputed", SimpleImputer(), ["size"])], remainder="passthrough")
    transformer = create_column_transformer("remainder__body", ["imputed__size"])
    return fit_classifier(FRAME, imputer.set_output(transform="pandas"), transformer)


def fit_nested_model():
    inner = create_column_transformer("body", ["size"])
    return fit_classifier(FRAME, ColumnTransformer([("inner", inner, ["body", "size"])]))


TABULAR_MODELS = {
    "chained": fit_chained_model,
    "nested": fit_nested_model,
    "function-transformer": lambda: fit_classifier(
        FRAME, FunctionTransformer(select_body), TfidfVectorizer(max_features=20)
    ),
    "callable-selector": lambda: fit_classifier(
        FRAME, create_column_transformer("body", select_size)
    ),
    "dtype-selector": lambda: fit_classifier(
        FRAME, create_column_transformer("body", make_column_selector(dtype_include="number"))
    ),
    "boolean-selector": lambda: fit_classifier(
        FRAME, create_column_transformer("body", [False, True, True])
    ),
}


def assert_gate_matches_direct_comparison(model, frame):
    """Assert that a copy of `model` passes on `frame`, and that a shifted intercept fails."""
    assert_matches(deepcopy(model), frame, model=model)
    shifted_model = deepcopy(model)
    shifted_model[-1].intercept_ += 6
    verdict = compare(shifted_model, frame.rename(columns=str).to_dict("records"), Config(), model)
    flip_count = (shifted_model.predict(frame) != model.predict(frame)).sum()
    assert (verdict.exit_code, get_rules(verdict)) == (1, ["predict.label", "predict.score"])
    assert verdict.to_json()["flips"] == flip_count > 0


@pytest.mark.parametrize("name", TABULAR_MODELS)
def test_column_selection(name):
    assert_gate_matches_direct_comparison(TABULAR_MODELS[name](), FRAME)


def test_integer_column_names():
    frame = FRAME.set_axis(range(3), axis="columns")
    model = fit_classifier(frame, create_column_transformer(0, [1, 2]))
    assert_gate_matches_direct_comparison(model, frame)


def test_model_with_unreachable_vectorizer_is_compared_by_predictions():
    pipeline = fit_nested_model()
    model = Service(predict=lambda frame: pipeline.predict(frame), feature_names_in_=FRAME.columns)
    assert_matches(Service(predict=pipeline.predict), FRAME, model=model)
    service = Service(predict=lambda frame: pipeline.predict(frame.assign(size=0)))
    with pytest.raises(AssertionError, match=r"predict\.label"):
        assert_matches(service, FRAME, model=model)


@pytest.mark.parametrize("missing_value", [np.nan, "NA"], ids=["nan", "text"])
def test_na_category_is_read_as_in_training(cli, tmp_path, missing_value):
    frame = FRAME.assign(kind=pd.Series(TERNARY_LABELS).replace("top", missing_value))
    encoder = ("kind", OneHotEncoder(handle_unknown="ignore"), ["kind"])
    model = fit_classifier(frame, ColumnTransformer([("text", TfidfVectorizer(), "body"), encoder]))
    save_inputs(tmp_path, model=model)
    frame.to_csv(tmp_path / "c.csv", index=False, na_rep="NA")
    scores = pd.DataFrame({"p_spam": model.predict_proba(frame)[:, 1]})
    scores.to_csv(tmp_path / "t.csv", index=False)
    result = cli("compare", "t.csv", "c.csv", MODEL_FLAG)
    assert (result.exit_code, result.rules) == (0, [])


@pytest.mark.slow
def test_check_varies_numeric_columns(cli, tmp_path):
    numbers = ("numbers", "passthrough", ["size", "age"])
    text = ("text", TfidfVectorizer(max_features=20), "body")
    model = fit_classifier(FRAME, ColumnTransformer([text, numbers]))
    swapped_model = deepcopy(model)
    swapped_model[-1].coef_[0, -2:] = model[-1].coef_[0, -2:][::-1]
    save_inputs(tmp_path, model=model, swapped=swapped_model)
    result = cli("check", "swapped.joblib", MODEL_FLAG)
    assert result.exit_code == 1
    assert "predict.score" in result.rules


def test_subclass_without_overrides_conforms_to_itself():
    model = fit_classifier(TEXTS, PlainCountVectorizer())
    assert compare(deepcopy(model), TEXTS, Config(), model).name == "conforms"


def fit_without_lemmatizer():
    """Return a vectorizer with a lemmatizing tokenizer, and a copy that does not lemmatize."""
    model = TfidfVectorizer(tokenizer=tokenize_lemmas, token_pattern=None).fit(ANIMAL_TEXTS)
    return model, deepcopy(model).set_params(tokenizer=tokenize_words)


def fit_without_override():
    """Return a vectorizer that overrides get_stop_words, and a copy without the override."""
    model = CustomStopWordsVectorizer(ngram_range=(1, 2)).fit(ANIMAL_TEXTS)
    port = TfidfVectorizer(ngram_range=(1, 2), vocabulary=model.vocabulary_).fit(ANIMAL_TEXTS)
    port.idf_ = model.idf_
    return model, port


@pytest.mark.parametrize("fit_pair", [fit_without_lemmatizer, fit_without_override])
def test_compare_detects_a_port_without_the_user_code(fit_pair):
    model, port = fit_pair()
    assert compare(deepcopy(model), ANIMAL_TEXTS, Config(), model).name == "conforms"
    verdict = compare(port, ANIMAL_TEXTS, Config(), model)
    assert (verdict.exit_code, len(verdict.findings)) == (1, 1)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("fit_pair", "user_code_name"),
    [(fit_without_lemmatizer, "tokenizer"), (fit_without_override, "get_stop_words")],
)
def test_check_never_passes_a_model_with_user_code(cli, tmp_path, fit_pair, user_code_name):
    model, port = fit_pair()
    save_inputs(tmp_path, model=model, port=port)
    result = cli("check", "port.joblib", MODEL_FLAG)
    assert result.exit_code == 2
    assert user_code_name in result.report["error"]
    assert "run `tfidf-spec compare`" in result.report["error"]


@pytest.mark.slow
def test_check_reports_a_fault_in_a_model_with_user_code(cli, tmp_path):
    model, _ = fit_without_lemmatizer()
    stale_model = deepcopy(model)
    stale_model.idf_ = model.idf_**2
    save_inputs(tmp_path, model=model, stale=stale_model)
    result = cli("check", "stale.joblib", MODEL_FLAG, "--", "-x")
    assert (result.exit_code, result.report["verdict"]) == (1, "deviates")


def test_crlf_inside_a_quoted_csv_field_reaches_the_model(cli, tmp_path):
    texts = ["first line\r\nsecond line", "one\ntwo", "plain"]
    model = TfidfVectorizer(analyzer="char", ngram_range=(1, 2)).fit(texts)
    save_inputs(tmp_path, model=model)
    pd.DataFrame({"text": texts}).to_csv(tmp_path / "c.csv", index=False)
    sparse.save_npz(tmp_path / "t.npz", model.transform(texts))
    assert cli("compare", "t.npz", "c.csv", "--column=text", MODEL_FLAG).exit_code == 0


@pytest.mark.slow
def test_parquet_directory_is_the_corpus_of_a_tabular_model(cli, tmp_path):
    require_module("pyarrow")
    save_inputs(tmp_path, model=fit_nested_model())
    FRAME.to_parquet(tmp_path / "c.parquet", partition_cols=["size"])
    result = cli("compare", "model.joblib", "c.parquet", MODEL_FLAG)
    assert (result.exit_code, result.report["corpus"]["documents"]) == (0, len(FRAME))


def test_partial_table_of_only_zeros_is_an_error(cli, tmp_path):
    save_inputs(tmp_path, ANIMAL_TEXTS)
    (tmp_path / "t.csv").write_text("doc,term,weight\n0,cat,0\n1,red,0\n")
    result = cli("compare", "t.csv", "c.txt", "--partial")
    assert result.exit_code == 2
    assert "every weight that was compared is 0" in result.report["error"]


def test_deeply_nested_config_is_an_error_with_its_file_name(cli, tmp_path):
    save_inputs(tmp_path, ANIMAL_TEXTS)
    depth = 5000
    (tmp_path / "deep.toml").write_text(f"timeout = {'[' * depth}{']' * depth}")
    result = cli("compare", "small:Right", "c.txt", "--config=deep.toml")
    assert result.exit_code == 2
    assert "deep.toml: its tables or arrays are nested too deeply" in result.stderr
