"""In `compare`, a known deviation accepts only the rows that it reproduces."""

import tomllib
from copy import deepcopy
from pathlib import Path

import numpy as np
import pytest
from shipping import MODEL_FLAG, Service, collapse_whitespace, fill_reasons, save_inputs
from sklearn.feature_extraction.text import TfidfVectorizer

from tfidf_spec.commands.compare import compare
from tfidf_spec.core.config import load_config

# Written by `compare --write-deviations` of release 0.4.1, before mutations had ids.
STORED_MISTAKE_CONFIG = Path(__file__).parent / "stored/config-5-mistake.toml"
TREE_TEXTS = ["oak oak elm", "oak fir fir ash", "elm ash", "yew fir", "yew yew yew oak"]


@pytest.fixture(scope="module")
def model():
    return TfidfVectorizer(sublinear_tf=True).fit(TREE_TEXTS)


def scale_idf(model, **factor_by_term):
    """Return a copy of `model` with the idf of each term multiplied by its factor."""
    scaled_model = deepcopy(model)
    factors = [factor_by_term.get(term, 1) for term in model.get_feature_names_out()]
    scaled_model.idf_ = model.idf_ * factors
    return scaled_model


def disable_sublinear_tf(model):
    """Return a copy of `model` that uses raw counts as its tf."""
    linear_model = deepcopy(model)
    linear_model._tfidf.sublinear_tf = False
    return linear_model


@pytest.fixture
def accept_deviations(cli, tmp_path, model):
    """A function that lists the findings of `artefact` in c.toml, and returns the loaded config."""

    def write_config(artefact):
        save_inputs(tmp_path, TREE_TEXTS, model=model, artefact=artefact)
        flags = [MODEL_FLAG, "--config=c.toml", "--write-deviations"]
        assert cli("compare", "artefact.joblib", "c.txt", *flags).exit_code == 1
        fill_reasons(tmp_path / "c.toml")
        return load_config(str(tmp_path / "c.toml"))

    return write_config


def test_mutation_accepts_other_documents_and_a_retrained_model(accept_deviations, model):
    config = accept_deviations(disable_sublinear_tf(model))
    [deviation] = config.deviations
    assert (deviation.rule, bool(deviation.mistake), deviation.rows) == ("tf.sublinear", True, "")
    texts = ["ash ash ash pine", "pine pine elm", "elm"]
    for baseline in (model, TfidfVectorizer(sublinear_tf=True).fit(texts)):
        verdict = compare(disable_sublinear_tf(baseline), [*texts, "ash ash elm"], config, baseline)
        assert (verdict.exit_code, verdict.name) == (0, "known-deviations")


def test_mutation_does_not_accept_a_second_fault(accept_deviations, model):
    config = accept_deviations(disable_sublinear_tf(model))
    # Only the rows that the accepted fault already changes get the second one.
    texts = ["oak oak elm", "yew fir"]
    verdict = compare(scale_idf(disable_sublinear_tf(model), elm=1.001), texts, config, model)
    assert verdict.exit_code == 1
    assert "do not reproduce 1 differing row." in collapse_whitespace(str(verdict))


def test_fingerprints_accept_the_stored_rows(accept_deviations, model):
    artefact = scale_idf(model, elm=1.01)
    config = accept_deviations(artefact)
    [deviation] = config.deviations
    assert (deviation.rule, len(deviation.rows.split())) == ("idf.product", 2)
    verdict = compare(artefact, TREE_TEXTS[::-1], config, model)
    assert (verdict.exit_code, verdict.name) == (0, "known-deviations")


@pytest.mark.parametrize(
    ("factor_by_term", "added_texts", "expected_message"),
    [
        ({"elm": 1.01, "yew": 3}, [], "do not reproduce 2 differing rows."),
        ({"elm": 1.01, "ash": 1.001}, [], "do not reproduce 2 differing rows."),
        ({"elm": 1.02}, [], "do not reproduce 2 differing rows."),
        ({"elm": 1.01}, ["elm yew"], "do not reproduce 1 differing row."),
    ],
    ids=["fault-in-other-rows", "fault-in-a-stored-row", "larger-error", "new-document"],
)
def test_fingerprints_accept_nothing_else_of_the_same_rule(
    accept_deviations, model, factor_by_term, added_texts, expected_message
):
    config = accept_deviations(scale_idf(model, elm=1.01))
    verdict = compare(scale_idf(model, **factor_by_term), TREE_TEXTS + added_texts, config, model)
    assert (verdict.exit_code, verdict.name) == (1, "deviates")
    assert expected_message in collapse_whitespace(str(verdict))


def test_known_deviation_does_not_accept_nan(accept_deviations, model):
    config = accept_deviations(disable_sublinear_tf(model))

    def transform(texts):
        """Apply the accepted fault, and return NaN for the first term of TREE_TEXTS[0]."""
        rows = disable_sublinear_tf(model).transform(texts).toarray()
        rows[np.array(texts) == TREE_TEXTS[0], model.vocabulary_["oak"]] = np.nan
        return rows

    verdict = compare(Service(transform=transform), TREE_TEXTS, config, model)
    assert (verdict.exit_code, verdict.name) == (1, "deviates")


@pytest.mark.parametrize(
    ("target", "expected_code", "expected_verdict"),
    [
        ("Log1p", 0, "known-deviations"),
        ("Odd", 1, "deviates"),
        ("Log1pAndWrongLength", 1, "deviates"),
    ],
)
def test_stored_mistake_sentence_accepts_only_its_mutation(
    cli, tmp_path, target, expected_code, expected_verdict
):
    [entry] = tomllib.loads(STORED_MISTAKE_CONFIG.read_text("utf-8"))["deviations"]
    assert entry["mistake"] == "tf is ln(1 + c); the rule is 1 + ln(c)"
    save_inputs(tmp_path, TREE_TEXTS)
    flags = ["--set=sublinear_tf=true", "--config", STORED_MISTAKE_CONFIG]
    result = cli("compare", f"small:{target}", "c.txt", *flags)
    assert (result.exit_code, result.report["verdict"]) == (expected_code, expected_verdict)
