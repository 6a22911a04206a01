"""The model gate counts flips from end to end, and never tolerates invalid output."""

from copy import deepcopy

import numpy as np
import pytest
from shipping import (
    LABELS,
    MODEL_FLAG,
    TERNARY_LABELS,
    TEXTS,
    ReplyAdapter,
    Service,
    collapse_whitespace,
    fit_pipeline,
    get_rules,
    save_inputs,
)
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline

from tfidf_spec import Declaration, Reply, assert_matches
from tfidf_spec.commands.compare import compare
from tfidf_spec.core.bounds import Bounds
from tfidf_spec.core.config import Config

WIDEST_BOUNDS = Bounds(max_flips="100%", max_score_error=1.0)


@pytest.fixture(scope="module")
def model():
    return fit_pipeline()


def compare_with_bounds(artefact, model, bounds):
    return compare(artefact, TEXTS, Config(bounds=bounds), model)


def count_flips(model, labels):
    """Return the number of TEXTS for which `model` predicts another label than `labels`."""
    return int((model.predict(TEXTS) != labels).sum())


@pytest.mark.slow
def test_flips_from_scores_use_the_models_threshold():
    classifier = LogisticRegression(alpha=1 / 30)
    model = fit_pipeline(FixedThresholdClassifier(classifier, threshold=0.8, pos_label="spam"))
    # No score crosses 0.5, so a default threshold would count no flip.
    service = ReplyAdapter(scores=lambda texts: model.predict_proba(texts)[:, 1].clip(max=0.7))
    flip_count = count_flips(model, "ham")
    verdict = compare_with_bounds(service, model, Bounds(max_flips=0))
    assert (verdict.exit_code, verdict.to_json()["flips"]) == (1, flip_count)
    assert f"{flip_count} flips, over --max-flips 0" in str(verdict)
    assert compare_with_bounds(service, model, Bounds(flip_count)).name == "within-bounds"


def test_max_flips_is_an_error_if_scores_do_not_determine_the_labels(model):
    def predict_above_threshold(texts):
        return np.where(model.predict_proba(texts)[:, 1] > 0.8, "spam", "ham")

    wrapper = Service(
        predict=predict_above_threshold, predict_proba=model.predict_proba, classes_=model.classes_
    )
    verdict = compare_with_bounds(ReplyAdapter(scores=model.predict_proba), wrapper, Bounds(0))
    assert verdict.exit_code == 2
    assert "its scores do not determine the model's labels" in verdict.reason


@pytest.mark.parametrize("bounds", [Bounds(max_flips=0), WIDEST_BOUNDS], ids=["zero", "widest"])
def test_missing_class_is_never_within_bounds(bounds):
    model = fit_pipeline(targets=TERNARY_LABELS)

    def score_without_last_class(texts):
        return [{"low": row[0], "mid": row[1]} for row in model.predict_proba(texts)]

    verdict = compare_with_bounds(ReplyAdapter(scores=score_without_last_class), model, bounds)
    assert (verdict.exit_code, get_rules(verdict)[0]) == (1, "predict.score")
    assert verdict.to_json()["flips"] == (model.predict(TEXTS) == "top").sum() > 0


@pytest.mark.parametrize("invalid_score", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize(
    "bounds", [Bounds(), Bounds(max_flips="100%"), WIDEST_BOUNDS], ids=["none", "flips", "both"]
)
def test_one_non_finite_score_is_never_within_bounds(model, invalid_score, bounds):
    def score_documents(texts):
        is_invalid = np.array(texts) == TEXTS[5]
        return np.where(is_invalid, invalid_score, model.predict_proba(texts)[:, 1])

    verdict = compare_with_bounds(ReplyAdapter(scores=score_documents), model, bounds)
    assert (verdict.exit_code, get_rules(verdict)[0]) == (1, "predict.score")


def test_one_label_that_is_no_class_is_never_within_bounds(model):
    def predict(texts):
        return np.where(np.array(texts) == TEXTS[5], "ERROR", model.predict(texts))

    verdict = compare_with_bounds(ReplyAdapter(labels=predict), model, Bounds("100%"))
    assert (verdict.exit_code, get_rules(verdict)) == (1, ["predict.label"])
    assert "ERROR" in str(verdict)


@pytest.mark.parametrize(
    ("label_at_tie", "expected_rules"),
    [("tied class", []), ("other class", ["predict.label"]), ("ERROR", ["predict.label"])],
)
def test_label_at_a_tie_must_be_a_tied_class(label_at_tie, expected_rules):
    model = fit_pipeline(KNeighborsClassifier(2), targets=TERNARY_LABELS)
    # Two neighbours of different classes give a tie. The model resolves it to the first class.
    scores = model.predict_proba(TEXTS)
    is_tie = scores.max(axis=1) == 0.5
    assert is_tie.any()
    replacements = {
        "tied class": model.classes_[::-1][scores[:, ::-1].argmax(axis=1)],
        "other class": model.classes_[scores.argmin(axis=1)],
        "ERROR": "ERROR",
    }
    labels = np.where(is_tie, replacements[label_at_tie], model.predict(TEXTS))
    label_by_text = dict(zip(TEXTS, labels.tolist(), strict=True))

    def predict(texts):
        default_labels = model.predict(texts).tolist()
        return list(map(label_by_text.get, texts, default_labels))

    verdict = compare(ReplyAdapter(labels=predict), TEXTS, Config(), model)
    assert (verdict.exit_code, get_rules(verdict)) == (int(bool(expected_rules)), expected_rules)
    assert verdict.to_json()["flips"] == is_tie.sum()


@pytest.mark.slow
@pytest.mark.parametrize(
    "options",
    [{"ngram_range": (1, 2), "binary": True, "norm": "l1"}, {"max_features": 40}],
    ids=str,
)
def test_retrained_model_with_another_vocabulary_is_gated_by_flips(model, options):
    retrained_model = fit_pipeline(**options)
    flip_count = count_flips(model, retrained_model.predict(TEXTS))
    verdict = compare_with_bounds(retrained_model, model, Bounds(flip_count))
    assert (verdict.name, verdict.to_json()["flips"]) == ("within-bounds", flip_count)
    assert compare_with_bounds(retrained_model, model, Bounds(flip_count - 1)).exit_code == 1


@pytest.mark.parametrize("bounds", [Bounds(), Bounds(max_flips=0)], ids=["none", "zero"])
def test_resent_documents_expose_a_dependence_on_batch_size(model, bounds):
    def predict(texts):
        """Invert the label of a corpus document that is sent alone."""
        labels = model.predict(texts)
        if len(texts) == 1 and texts[0] in TEXTS:
            return np.where(labels == "ham", "spam", "ham")
        return labels

    verdict = compare_with_bounds(ReplyAdapter(labels=predict), model, bounds)
    assert (verdict.exit_code, verdict.to_json()["flips"]) == (1, 1)
    assert "transform.rows" in get_rules(verdict)
    assert "sent again in another batch" in collapse_whitespace(str(verdict))


def test_resent_documents_are_not_counted_twice(model):
    inverted_model = fit_pipeline(targets=np.where(LABELS == "ham", "spam", "ham"))
    verdict = compare_with_bounds(Service(predict=inverted_model.predict), model, Bounds("100%"))
    assert verdict.name == "within-bounds"
    assert verdict.to_json()["flips"] == count_flips(model, inverted_model.predict(TEXTS))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("max_score_error", "expected_code", "expected_verdict"),
    [(1e-3, 0, "within-bounds"), (1e-4, 1, "deviates")],
)
def test_check_applies_max_score_error(
    cli, tmp_path, max_score_error, expected_code, expected_verdict
):
    model = fit_pipeline(max_features=20)
    shifted_model = deepcopy(model)
    shifted_model[-1].intercept_ += 0.002  # changes a probability by up to 0.0005
    save_inputs(tmp_path, model=model, shifted=shifted_model)
    result = cli("check", "shifted.joblib", MODEL_FLAG, f"--max-score-error={max_score_error}")
    assert (result.exit_code, result.report["verdict"]) == (expected_code, expected_verdict)
    assert "predict.score" in result.rules


def test_batch_dependence_in_both_resent_batches_is_one_finding(model):
    sent_texts = set()

    def predict(texts):
        """Invert the label of each corpus document that an earlier batch had."""
        labels = model.predict(texts)
        is_repeated = [text in sent_texts for text in texts]
        if len(texts) == len(TEXTS):
            sent_texts.update(texts)
        return np.where(is_repeated, np.where(labels == "ham", "spam", "ham"), labels)

    verdict = compare_with_bounds(ReplyAdapter(labels=predict), model, Bounds())
    assert get_rules(verdict) == ["transform.rows"]


def test_score_follows_features_that_are_within_tolerance():
    """In a long document, float32 features may be off by more than the score's own tolerance."""
    corpus = ["aa bb", "bb cc", "cc dd", "dd aa"]
    model = make_pipeline(TfidfVectorizer(), Ridge(alpha=0.01)).fit(corpus, [1, -1, 1, -1])

    class Adapter:
        declaration = Declaration(built_in=True, precision="float32")

        def run(self, request):
            features = model[0].transform(list(request.transform)).toarray()
            is_long = [[len(text) > 100_000] for text in request.transform]
            features *= 1 + np.array(is_long) * 0.0035 * np.sign(model[1].coef_)
            return Reply(rows=features, scores=model[1].predict(features))

    assert_matches(Adapter(), [*corpus, "aa bb cc dd " * 20_000], model=model)
