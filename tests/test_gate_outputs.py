"""The model gate maps each output by --output, name, type and shape, and never by its values."""

from copy import deepcopy

import joblib
import numpy as np
import pandas as pd
import pytest
from shipping import (
    LABELS,
    MODEL_FLAG,
    TERNARY_LABELS,
    TEXT_LENGTHS,
    TEXTS,
    ReplyAdapter,
    Service,
    collapse_whitespace,
    fit_pipeline,
    get_rules,
    save_inputs,
)
from sklearn.decomposition import TruncatedSVD
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import FeatureUnion, make_pipeline
from sklearn.preprocessing import Normalizer

from tfidf_spec import assert_matches
from tfidf_spec.commands.compare import compare
from tfidf_spec.core.config import Config

IS_SPAM = LABELS == "spam"


@pytest.fixture(scope="module")
def model():
    return fit_pipeline()


@pytest.fixture(scope="module")
def ternary_model():
    return fit_pipeline(targets=TERNARY_LABELS)


@pytest.fixture
def compare_table(cli, tmp_path):
    """A function that writes `columns` to a CSV file, and compares that with `model` on TEXTS."""

    def run_compare(model, columns, *flags, index=False):
        save_inputs(tmp_path, model=model)
        pd.DataFrame(columns).to_csv(tmp_path / "t.csv", index=index)
        return cli("compare", "t.csv", "c.txt", MODEL_FLAG, *flags)

    return run_compare


def test_logits_fail_as_probabilities_with_a_mapping_hint(compare_table, model):
    result = compare_table(model, {"score": model.decision_function(TEXTS)})
    assert (result.exit_code, result.rules[0]) == (1, "predict.score")
    assert "add --output score=decision_function" in collapse_whitespace(result.stdout)


def test_output_flag_maps_a_column(compare_table, model):
    columns = {"score": model.decision_function(TEXTS)}
    result = compare_table(model, columns, "--output=score=decision_function")
    assert (result.exit_code, result.report["outputs"]) == (0, {"score": "decision_function"})


def test_outputs_table_maps_a_column_unless_the_flag_overrides_it(compare_table, tmp_path, model):
    (tmp_path / "c.toml").write_text('[outputs]\nscore = "decision_function"')
    columns = {"score": model.decision_function(TEXTS)}
    assert compare_table(model, columns, "--config=c.toml").exit_code == 0
    result = compare_table(model, columns, "--config=c.toml", "--output=score=predict_proba")
    assert (result.exit_code, result.rules[0]) == (1, "predict.score")


def test_outputs_argument_maps_a_reply_field(model):
    service = ReplyAdapter(scores=model.decision_function)
    with pytest.raises(AssertionError, match=r"predict\.score"):
        assert_matches(service, TEXTS, model=model)
    assert_matches(service, TEXTS, model=model, outputs={"scores": "decision_function"})


@pytest.mark.parametrize(
    ("mapping", "expected_message"),
    [
        ("score", "NAME=METHOD"),
        ("score=sigmoid", "sigmoid"),
        ("absent=predict", "there is no output 'absent' to map"),
        ("score=transform", "the model has no transform"),
        ("score=predict_proba:junk", "the model's classes are ['ham', 'spam']"),
        ("score=ignore", "none of its columns is left to compare"),
    ],
)
def test_invalid_mapping_is_an_error(compare_table, model, mapping, expected_message):
    columns = {"score": model.predict_proba(TEXTS)[:, 1]}
    result = compare_table(model, columns, f"--output={mapping}")
    assert result.exit_code == 2
    assert expected_message in collapse_whitespace(result.stderr)


def test_first_class_probability_requires_its_class_in_the_mapping(compare_table, model):
    columns = {"score": model.predict_proba(TEXTS)[:, 0]}
    result = compare_table(model, columns)
    assert (result.exit_code, result.rules[0]) == (1, "predict.score")
    assert "--output score=predict_proba:ham" in collapse_whitespace(result.stdout)
    assert compare_table(model, columns, "--output=score=predict_proba:ham").exit_code == 0


def test_max_proba_is_selected_by_flag_or_column_name(compare_table, ternary_model):
    max_probabilities = ternary_model.predict_proba(TEXTS).max(axis=1)
    result = compare_table(ternary_model, {"score": max_probabilities})
    assert result.exit_code == 2
    assert "--output score=max_proba" in collapse_whitespace(result.stderr)
    flag = "--output=score=max_proba"
    assert compare_table(ternary_model, {"score": max_probabilities}, flag).exit_code == 0
    assert compare_table(ternary_model, {"confidence": max_probabilities}).exit_code == 0
    result = compare_table(ternary_model, {"score": max_probabilities * 0.99}, flag)
    assert (result.exit_code, result.rules) == (1, ["predict.score"])


def test_table_without_every_class_column_requires_a_mapping(compare_table, ternary_model):
    columns = {"p_low": ternary_model.predict_proba(TEXTS)[:, 0]}
    result = compare_table(ternary_model, columns)
    assert result.exit_code == 2
    assert "add --output p_low=predict_proba:low" in collapse_whitespace(result.stderr)
    assert compare_table(ternary_model, columns, "--output=p_low=predict_proba:low").exit_code == 0


def test_artefact_without_the_last_step_fails_unless_mapped_to_an_earlier_one():
    model = fit_pipeline(TruncatedSVD(4, random_state=0), Normalizer())
    service = Service(transform=model[:-1].transform)
    verdict = compare(service, TEXTS, Config(), model)
    assert (verdict.exit_code, get_rules(verdict)) == (1, ["predict.score"])
    assert "--output transform=transform:truncatedsvd" in collapse_whitespace(str(verdict))
    assert_matches(service, TEXTS, model=model, outputs={"transform": "transform:truncatedsvd"})


def test_every_label_column_is_compared(compare_table, model):
    labels = model.predict(TEXTS)
    columns = {"label": labels, "y_pred": np.where(labels == "ham", "spam", "ham")}
    result = compare_table(model, columns)
    assert (result.exit_code, result.rules) == (1, ["predict.label"])
    assert result.report["flips"] == len(TEXTS)
    assert "add --output y_pred=ignore" in collapse_whitespace(result.stdout)
    result = compare_table(model, columns, "--output=y_pred=ignore")
    assert result.exit_code == 0
    assert "Columns not compared: y_pred." in result.stdout


def test_columns_that_are_not_outputs_are_listed(compare_table, model):
    columns = {"prediction": model.predict(TEXTS), "region": "eu", "attempts": TEXT_LENGTHS}
    result = compare_table(model, columns)
    assert (result.exit_code, result.report["outputs"]) == (0, {"prediction": "predict"})
    assert "Columns not compared: region, attempts." in result.stdout


def test_ambiguous_numeric_column_is_an_error(compare_table, model):
    columns = {"prediction": model.predict(TEXTS), "latency": TEXT_LENGTHS / 7}
    result = compare_table(model, columns)
    assert result.exit_code == 2
    flags = "--output latency=predict_proba or --output latency=ignore"
    assert flags in collapse_whitespace(result.stderr)
    assert compare_table(model, columns, "--output=latency=ignore").exit_code == 0


@pytest.mark.parametrize(
    ("targets", "negative_label", "positive_label"),
    [(IS_SPAM.astype(int), "0.0", "1.0"), (IS_SPAM, "FALSE", "TRUE"), (IS_SPAM, "false", "true")],
    ids=["spark", "r", "duckdb"],
)
def test_label_formats_of_other_tools(compare_table, targets, negative_label, positive_label):
    model = fit_pipeline(targets=targets)
    labels = np.where(model.predict(TEXTS), positive_label, negative_label)
    assert compare_table(model, {"prediction": labels}).exit_code == 0
    labels = np.where(model.predict(TEXTS), negative_label, positive_label)
    result = compare_table(model, {"prediction": labels})
    assert (result.exit_code, result.report["flips"]) == (1, len(TEXTS))


@pytest.mark.parametrize("classes", [(-1, 1), ("норма", "спам"), ("正常", "迷惑")], ids=ascii)
def test_score_columns_named_by_class(compare_table, classes):
    model = fit_pipeline(targets=np.array(classes)[IS_SPAM.astype(int)])
    scores = pd.DataFrame(model.predict_proba(TEXTS), columns=[f"p_{name}" for name in classes])
    assert compare_table(model, scores.iloc[:, ::-1]).exit_code == 0
    result = compare_table(model, scores.set_axis(scores.columns[::-1], axis="columns"))
    assert (result.exit_code, result.rules[0]) == (1, "predict.score")


def test_rounded_regression_is_compared_at_its_decimals(compare_table):
    model = fit_pipeline(Ridge(), targets=TEXT_LENGTHS)
    predictions = model.predict(TEXTS)
    result = compare_table(model, {"prediction": predictions.round(3)})
    assert result.exit_code == 0
    assert "compared at its 3 decimals" in result.stdout
    predictions[1] += 0.002
    result = compare_table(model, {"prediction": predictions.round(3)})
    assert (result.exit_code, result.rules) == (1, ["predict.score"])


def test_table_and_corpus_share_a_shuffled_index(cli, tmp_path, model):
    save_inputs(tmp_path, model=model)
    frame = pd.DataFrame({"text": TEXTS, "prediction": model.predict(TEXTS)})
    frame.sample(frac=1, random_state=0)[["text"]].to_csv(tmp_path / "c.csv")
    frame.sample(frac=1, random_state=1)[["prediction"]].to_csv(tmp_path / "t.csv")
    result = cli("compare", "t.csv", "c.csv", "--column=text", MODEL_FLAG)
    assert (result.exit_code, result.report["flips"]) == (0, 0)


def test_prediction_header_that_is_also_a_term(compare_table):
    model = make_pipeline(TfidfVectorizer(), LogisticRegression(alpha=1 / 30))
    model.fit([*TEXTS, "prediction"], [*IS_SPAM.astype(int), 0])
    result = compare_table(model, {"prediction": model.predict(TEXTS)}, index=True)
    assert (result.exit_code, result.report["compared"]) == (0, ["labels"])


@pytest.mark.slow
def test_weighted_union_output_includes_its_weights():
    branches = [("word", TfidfVectorizer()), ("char", TfidfVectorizer(analyzer="char"))]
    union = FeatureUnion(branches, transformer_weights={"char": 0.25})
    model = make_pipeline(union, LogisticRegression(alpha=1 / 30)).fit(TEXTS, LABELS)
    assert_matches(ReplyAdapter(rows=union.transform, labels=model.predict), TEXTS, model=model)

    unweighted_union = deepcopy(union).set_params(transformer_weights=None)
    service = ReplyAdapter(rows=unweighted_union.transform, labels=model.predict)
    assert compare(service, TEXTS, Config(), model).exit_code == 1


@pytest.mark.slow
def test_diagnosis_of_a_constant_score_offset_terminates(cli, tmp_path):
    """Each sample of rows suggests another mutation, though none explains the whole table."""
    random = np.random.default_rng(0)
    words = ["".join(random.choice(list("abcdefgH"), size)) for size in random.integers(1, 8, 900)]
    texts = [" ".join(random.choice(words, size)) + "," for size in random.integers(1, 15, 300)]
    regressor = make_pipeline(TfidfVectorizer(), Ridge()).fit(texts, list(map(len, texts)))
    joblib.dump(regressor, tmp_path / "model.joblib")
    (tmp_path / "c.txt").write_text("\n".join(texts))
    predictions = (regressor.predict(texts) + 0.01).round(3)
    pd.DataFrame({"prediction": predictions}).to_csv(tmp_path / "t.csv", index=False)

    result = cli("compare", "t.csv", "c.txt", MODEL_FLAG)
    assert (result.exit_code, result.rules) == (1, ["predict.score"])
