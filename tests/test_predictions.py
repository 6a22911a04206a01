"""Comparison of the labels and scores that Python objects, adapters and programs return."""

import sys
from copy import deepcopy

import numpy as np
import pytest
from shipping import (
    LABELS,
    MODEL_FLAG,
    MULTILABEL_TARGETS,
    TERNARY_LABELS,
    TEXT_LENGTHS,
    TEXTS,
    Service,
    fill_reasons,
    fit_pipeline,
    get_rules,
    save_inputs,
)
from sklearn.cluster import KMeans
from sklearn.decomposition import TruncatedSVD
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.multiclass import OneVsRestClassifier
from sklearn.naive_bayes import BernoulliNB
from sklearn.preprocessing import MaxAbsScaler

from tfidf_spec import Declaration, Reply, assert_matches
from tfidf_spec.commands.compare import compare
from tfidf_spec.core.config import Config

slow = pytest.mark.slow


@pytest.fixture(scope="module")
def model():
    return fit_pipeline()


def compare_with_model(artefact, model, texts=TEXTS, config=None):
    """Return the Verdict of `compare` for `artefact`, with `model` as the baseline."""
    return compare(artefact, texts, config or Config(), model)


def test_inverted_labels_with_correct_features(model):
    def predict_inverted(texts):
        return np.where(model.predict(texts) == "ham", "spam", "ham")

    service = Service(transform=model[0].transform, predict=predict_inverted)
    verdict = compare_with_model(service, model)
    report = verdict.to_json()
    assert (get_rules(verdict), report["flips"]) == (["predict.label"], len(TEXTS))
    assert report["compared"] == ["features", "labels"]


def test_classifier_fault_is_reported_along_with_a_feature_fault(model):
    artefact = deepcopy(model).set_params(tfidfvectorizer__lowercase=False)
    assert get_rules(compare_with_model(artefact, model)) == ["preprocess.lowercase"]

    artefact[-1].intercept_ += 0.001
    verdict = compare_with_model(artefact, model)
    assert get_rules(verdict) == ["preprocess.lowercase", "predict.score"]
    report = verdict.to_json()
    errors = abs(artefact.predict_proba(TEXTS) - model.predict_proba(TEXTS))
    assert report["largest_score_error"] == pytest.approx(errors.max())
    with pytest.raises(AssertionError, match="expected"):
        exec(report["findings"][1]["replay"], {"implementation": artefact, "model": model})


def test_nan_among_float32_scores_is_the_only_wrong_row(model):
    def predict_float32(texts):
        scores = model.predict_proba(texts).astype(np.float32).astype(np.float64)
        scores[np.array(texts) == TEXTS[0]] = np.nan
        return scores

    verdict = compare_with_model(Service(predict_proba=predict_float32), model)
    assert verdict.name == "deviates"
    assert f"\n1 of {len(TEXTS)} documents differs" in str(verdict)


def test_prediction_table_with_trailing_separators_or_a_totals_row(model, tmp_path):
    path = tmp_path / "predictions.csv"
    lines = ["prediction,,", *(f"{label},," for label in model.predict(TEXTS))]
    path.write_text("\n".join(lines))
    verdict = compare_with_model(str(path), model)
    assert verdict.name == "conforms"
    assert "not compared" not in str(verdict)
    path.write_text("\n".join([*lines, "Total,,"]))
    with pytest.raises(ValueError, match="remove any row of units or totals"):
        compare_with_model(str(path), model)


def test_score_example_shrinks_to_the_affected_term(model):
    column = 7
    wrong_intercept_model = deepcopy(model)
    wrong_intercept_model[-1].intercept_ += 0.001
    wrong_coefficient_model = deepcopy(model)
    wrong_coefficient_model[-1].coef_[0, column] *= 1.01
    for artefact, expected_document in [
        (wrong_intercept_model, ""),
        (wrong_coefficient_model, model[0].get_feature_names_out()[column]),
    ]:
        [document] = compare_with_model(artefact, model).to_json()["findings"][0]["transform"]
        assert document.lower().strip(",") == expected_document


def test_flips_of_a_features_only_artefact_are_attributed_to_the_models_classifier(model):
    verdict = compare_with_model(model[0], model)
    assert "the model's own classifier changes no label" in str(verdict)
    assert str(verdict).endswith("compared features only)")
    assert verdict.to_json()["largest_score_error"] is None


PREDICTOR_FACTORIES = {
    "regressor": lambda: fit_pipeline(Ridge(), targets=TEXT_LENGTHS),
    "small-scale-regressor": lambda: fit_pipeline(Ridge(), targets=1e-9 * TEXT_LENGTHS),
    "large-offset-regressor": lambda: fit_pipeline(Ridge(), targets=1e6 + TEXT_LENGTHS),
    "multilabel": lambda: fit_pipeline(
        OneVsRestClassifier(LogisticRegression(alpha=1 / 30)), targets=MULTILABEL_TARGETS
    ),
    "clusterer": lambda: fit_pipeline(KMeans(3, random_state=0)),
}


@pytest.mark.parametrize("name", PREDICTOR_FACTORIES)
def test_predictor_types_are_compared_by_their_predictions(name):
    model = PREDICTOR_FACTORIES[name]()
    assert_matches(deepcopy(model), TEXTS, model=model)
    reversing_service = Service(
        transform=model[0].transform, predict=lambda texts: model.predict(texts)[::-1]
    )
    assert get_rules(compare_with_model(reversing_service, model))[0].startswith("predict")


class ScoreAdapter:
    """Replies with `format_scores` of each document's dict from class to probability."""

    declaration = Declaration(built_in=True, features=False)

    def __init__(self, model, format_scores):
        self.model = model
        self.format_scores = format_scores

    def run(self, request):
        rows = self.model.predict_proba(request.transform)
        scores_by_class = [dict(zip(self.model.classes_, row, strict=True)) for row in rows]
        return Reply(scores=list(map(self.format_scores, scores_by_class)))


@slow
@pytest.mark.parametrize(
    "format_scores",
    [
        lambda scores: scores["spam"],
        lambda scores: {"spam": scores["spam"], "ham": scores["ham"]},
        lambda scores: {"ham": scores["ham"]},
    ],
    ids=["one-number", "reversed-order", "first-class-only"],
)
def test_scores_are_matched_by_class(model, format_scores):
    report = compare_with_model(ScoreAdapter(model, format_scores), model).to_json()
    assert (report["verdict"], report["compared"]) == ("conforms", ["scores"])
    swapping_adapter = ScoreAdapter(
        model, lambda scores: {"spam": scores["ham"], "ham": scores["spam"]}
    )
    assert get_rules(compare_with_model(swapping_adapter, model))[0] == "predict.score"


@pytest.mark.parametrize(
    ("create_artefact", "expected_message"),
    [
        (
            lambda model: ScoreAdapter(model, lambda scores: {"junk": scores["spam"]}),
            "'scores', with the classes",
        ),
        (
            lambda model: ScoreAdapter(
                fit_pipeline(targets=TERNARY_LABELS), lambda scores: list(scores.values())
            ),
            "'scores', with width 3",
        ),
        (lambda model: Service(predict=lambda texts: [0] * len(texts)), "'predict' has the labels"),
    ],
    ids=["unknown-class", "wrong-width", "unknown-labels"],
)
def test_unmappable_output_is_an_error_that_names_it(model, create_artefact, expected_message):
    with pytest.raises(ValueError, match=expected_message):
        compare_with_model(create_artefact(model), model)


def test_output_missing_from_a_later_reply_is_a_finding(model):
    class OmitsLabelsInLargeBatches:
        declaration = Declaration(built_in=True)

        def run(self, request):
            labels = model.predict(request.transform) if len(request.transform) < 100 else None
            return Reply(rows=model[0].transform(request.transform), labels=labels)

    assert get_rules(compare_with_model(OmitsLabelsInLargeBatches(), model)) == ["predict.label"]


@slow
@pytest.mark.parametrize("step", [TruncatedSVD(8, random_state=0), MaxAbsScaler()])
def test_output_mapped_to_a_later_step_is_compared_with_that_step(step):
    model = fit_pipeline(step, LogisticRegression())

    def transform_in_float32(texts):
        return model[1].transform(model[0].transform(texts).astype(np.float32)).astype(np.float32)

    config = Config(outputs={"transform": f"transform:{model.steps[1][0]}"})
    float32_service = Service(transform=transform_in_float32)
    assert compare_with_model(float32_service, model, config=config).name == "conforms"
    scaled_service = Service(transform=lambda texts: model[:2].transform(texts) * 1.001)
    assert get_rules(compare_with_model(scaled_service, model, config=config)) == ["predict.score"]


def test_feature_noise_within_tolerance_must_not_change_labels():
    model = fit_pipeline(BernoulliNB())
    noisy_service = Service(transform=lambda texts: model[0].transform(texts).toarray() + 1e-14)
    assert get_rules(compare_with_model(noisy_service, model)) == ["predict.label"]


@slow
def test_known_deviation_never_accepts_a_flip(cli, tmp_path):
    model = fit_pipeline(sublinear_tf=True)
    repeated_words = [" ".join(text.split()[:1] * 9) for text in TEXTS[:30]]
    texts = np.array([f"{text} {suffix}" for text in TEXTS[:30] for suffix in repeated_words])
    linear_tf_model = deepcopy(model)
    linear_tf_model[0]._tfidf.sublinear_tf = False
    is_flipped = model.predict(texts) != linear_tf_model.predict(texts)
    save_inputs(tmp_path, model=model, artefact=linear_tf_model[0])
    flags = [MODEL_FLAG, "--config=c.toml"]
    cli("check", "artefact.joblib", *flags, "--write-deviations")
    fill_reasons(tmp_path / "c.toml")
    for selected_texts, expected_code in [(texts[~is_flipped], 0), (texts[is_flipped], 1)]:
        save_inputs(tmp_path, selected_texts)
        result = cli("compare", "artefact.joblib", "c.txt", *flags)
        assert result.exit_code == expected_code
        assert ("predict.label" in result.rules) == bool(expected_code)


@slow
def test_check_fails_a_stale_classifier_and_passes_a_copy(cli, tmp_path, model):
    stale_model = fit_pipeline(LogisticRegression(alpha=1 / 3))
    save_inputs(tmp_path, model=model, copy=model, stale=stale_model)
    result = cli("check", "stale.joblib", MODEL_FLAG)
    assert (result.exit_code, result.rules) == (1, ["predict.score"])
    result = cli("check", "copy.joblib", MODEL_FLAG)
    assert (result.exit_code, result.report["compared"]) == (0, ["features", "labels", "scores"])
    assert {"predict.label", "predict.score"} <= set(result.report["checked"])


@slow
@pytest.mark.parametrize("targets", [LABELS, TERNARY_LABELS], ids=["binary", "ternary"])
def test_check_detects_a_small_threshold_shift_from_labels(cli, tmp_path, targets):
    model = fit_pipeline(targets=targets)
    shifted_model = deepcopy(model)
    shifted_model[-1].intercept_[-1] += 0.01
    save_inputs(tmp_path, model=model, shifted=Service(predict=shifted_model.predict))
    result = cli("check", "shifted.joblib", MODEL_FLAG, "--", "-k", "decisions")
    assert result.rules == ["predict.label"]


PROGRAM_SOURCE = """
import json, sys, joblib
model = joblib.load("model.joblib")
input()
print(json.dumps({"protocol": 1, "declaration": {"built_in": True}}), flush=True)
for request in map(json.loads, sys.stdin):
    rows = model[0].transform(request["transform"]).toarray()
    rows = [row.tolist() if row.any() else [] for row in rows]
    labels = model.predict(request["transform"]).tolist()
    print(json.dumps({"id": request["id"], "rows": rows, "labels": labels}), flush=True)
"""


def test_program_returns_labels_and_empty_arrays_for_zero_rows(tmp_path, model, monkeypatch):
    save_inputs(tmp_path, model=model)
    monkeypatch.chdir(tmp_path)
    command = [sys.executable, "-c", PROGRAM_SOURCE]
    report = compare_with_model(command, model, ["?", *TEXTS[:9], "unknown"]).to_json()
    assert (report["verdict"], report["compared"]) == ("conforms", ["features", "labels"])
