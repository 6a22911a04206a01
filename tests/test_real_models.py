"""Production-style models: tabular input, meta-estimators, HTTP services and bounds."""

import json
import re
import subprocess
import sys
from copy import deepcopy
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread
from xml.etree import ElementTree

import joblib
import numpy as np
import pandas as pd
import pytest
from prerequisites import ROOT, require_module
from shipping import (
    LABELS,
    MODEL_FLAG,
    TERNARY_LABELS,
    TEXT_LENGTHS,
    TEXTS,
    Service,
    export_onnx,
    fill_reasons,
    fit_pipeline,
    get_rules,
    save_inputs,
)
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import ColumnTransformer
from sklearn.feature_extraction.text import CountVectorizer, TfidfTransformer, TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from tfidf_spec import assert_matches
from tfidf_spec.commands.cli import main
from tfidf_spec.commands.compare import compare
from tfidf_spec.core.bounds import Bounds
from tfidf_spec.core.config import Config
from tfidf_spec.pytest_plugin.sms_data import require_sms_data, sms

slow = pytest.mark.slow
FRAME = pd.DataFrame(
    {"title": TEXTS[::-1], "body": TEXTS, "size": TEXT_LENGTHS % 7, "kind": TERNARY_LABELS}
)
# These labels are hard to learn, so a small change in the features flips some predictions.
PARITY_LABELS = TEXT_LENGTHS % 2
README_OPTIONS = {"ngram_range": (1, 2), "min_df": 2, "sublinear_tf": True, "stop_words": "english"}


@pytest.fixture(scope="module")
def grid_search():
    """A GridSearchCV that is fitted on FRAME, with a vectorizer for each of two text columns."""
    transformers = [
        ("short", TfidfVectorizer(max_features=99), "title"),
        ("long", TfidfVectorizer(max_features=99, sublinear_tf=True), "body"),
        ("number", StandardScaler(), ["size"]),
        ("category", OneHotEncoder(), ["kind"]),
    ]
    pipeline = make_pipeline(ColumnTransformer(transformers), LogisticRegression())
    search = GridSearchCV(pipeline, {"logisticregression__alpha": [1, 0.1]}, cv=2)
    return search.fit(FRAME, PARITY_LABELS)


@pytest.fixture(scope="module")
def model():
    return fit_pipeline(sublinear_tf=True, targets=PARITY_LABELS)


@pytest.fixture(scope="module")
def case_sensitive_model(model):
    """A copy of `model` that does not lowercase its input."""
    return deepcopy(model).set_params(tfidfvectorizer__lowercase=False)


def run_exporter(directory):
    """Convert model.joblib in `directory` to model.onnx with examples/onnx/export.py."""
    require_module("skl2onnx")
    command = [sys.executable, ROOT / "examples/onnx/export.py", "model.joblib", "model.onnx"]
    return subprocess.run(command, cwd=directory, capture_output=True, text=True)


def test_finding_names_the_input_column(grid_search):
    assert_matches(deepcopy(grid_search), FRAME, model=grid_search)
    artefact = deepcopy(grid_search.best_estimator_)
    artefact[0].named_transformers_["short"].lowercase = False
    report = compare(artefact, FRAME.to_dict("records"), Config(), grid_search).to_json()
    [finding] = report["findings"]
    assert (finding["rule"], finding["column"]) == ("preprocess.lowercase", "title")
    assert report["flips"] == (artefact.predict(FRAME) != grid_search.predict(FRAME)).sum()
    with pytest.raises(AssertionError, match="expected"):
        exec(finding["replay"], {"implementation": artefact, "model": grid_search})


@pytest.mark.parametrize("suffix", ["csv", "jsonl", pytest.param("parquet", marks=slow)])
def test_corpus_formats_for_a_tabular_model(cli, tmp_path, grid_search, suffix):
    save_inputs(tmp_path, model=grid_search)
    frame = FRAME.assign(note="unused").iloc[:, ::-1]
    corpus_path = tmp_path / f"c.{suffix}"
    if suffix == "jsonl":
        frame.to_json(corpus_path, orient="records", lines=True)
    else:
        getattr(frame.rename(columns=str.title), f"to_{suffix}")(corpus_path)
    result = cli("compare", "model.joblib", corpus_path.name, MODEL_FLAG)
    assert (result.exit_code, result.report["corpus"]["documents"]) == (0, len(FRAME))


@slow
def test_tabular_grid_search_against_its_exports(cli, tmp_path, grid_search):
    require_module("skl2onnx")
    from onnxruntime import InferenceSession
    from skl2onnx.common.data_types import FloatTensorType, StringTensorType

    save_inputs(tmp_path, model=grid_search)
    FRAME.to_csv(tmp_path / "c.csv")
    input_types = {name: StringTensorType([None, 1]) for name in FRAME}
    input_types["size"] = FloatTensorType([None, 1])
    graph_path = tmp_path / "model.onnx"
    export_onnx(grid_search.best_estimator_, graph_path, inputs=list(input_types.items()))
    result = cli("compare", "model.onnx", "c.csv", MODEL_FLAG)

    graph_inputs = {name: FRAME[[name]].to_numpy(object) for name in FRAME}
    graph_inputs["size"] = graph_inputs["size"].astype(np.float32)
    graph_labels = InferenceSession(graph_path).run(None, graph_inputs)[0]
    assert result.report["flips"] == (graph_labels != grid_search.predict(FRAME)).sum()
    [finding] = result.report["findings"]
    assert (finding["rule"], finding["column"]) == ("tf.sublinear", "body")
    assert "examples/onnx/export.py" in finding["remedy"]

    assert run_exporter(tmp_path).returncode == 0
    assert cli("compare", "model.onnx", "c.csv", MODEL_FLAG).exit_code == 0
    assert set(cli("check", "model.onnx", MODEL_FLAG).rules) == {"preprocess.lowercase"}


def test_vectorizers_inside_a_meta_estimator_are_compared():
    model = CalibratedClassifierCV(make_pipeline(TfidfVectorizer(), LogisticRegression()), cv=2)
    artefact = deepcopy(model.fit(TEXTS, LABELS))
    artefact.calibrated_classifiers_[1].estimator[0].lowercase = False
    [finding] = compare(artefact, TEXTS, Config(), model).to_json()["findings"]
    assert (finding["rule"], finding["vectorizer"]) == ("preprocess.lowercase", "2")


def test_opaque_wrapper_is_compared_by_its_predictions():
    pipeline = fit_pipeline()
    wrapper = Service(predict=pipeline.predict)
    assert_matches(Service(predict=pipeline.predict), TEXTS, model=wrapper)
    other_pipeline = fit_pipeline(targets=LABELS[::-1])
    with pytest.raises(AssertionError, match=r"predict\.label"):
        assert_matches(Service(predict=other_pipeline.predict), TEXTS, model=wrapper)


@pytest.mark.parametrize("file_name", ["m.joblib.gz", "m.sav"])
def test_model_file_suffixes(tmp_path, model, file_name):
    joblib.dump(model, tmp_path / file_name)
    assert main(["explain", "--text", TEXTS[0], "--model", str(tmp_path / file_name)]) == 0


@pytest.mark.parametrize(
    "pack_steps",
    [lambda model: (model[0], model[1]), lambda model: {"vectorizer": model[0]}],
    ids=["tuple", "dict"],
)
def test_pickled_container_of_steps_is_rejected(tmp_path, capsys, model, pack_steps):
    joblib.dump(pack_steps(model), tmp_path / "m.pkl")
    assert main(["explain", "--text", TEXTS[0], "--model", str(tmp_path / "m.pkl")]) == 2
    assert "save make_pipeline(" in capsys.readouterr().err


def test_pickle_that_refers_to_main_is_rejected(tmp_path, capsys):
    script = "import pickle\ndef split(text): pass\npickle.dump(split, open('m.pkl', 'wb'))"
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    assert main(["explain", "--text", "oak", "--model", str(tmp_path / "m.pkl")]) == 2
    assert "Move that into a module" in capsys.readouterr().err


@pytest.mark.parametrize("artefact_form", ["service", "table"])
def test_mutation_is_identified_from_scores(tmp_path, model, case_sensitive_model, artefact_form):
    labels = case_sensitive_model.predict(TEXTS)
    if artefact_form == "table":
        target = str(tmp_path / "t.csv")
        scores = case_sensitive_model.predict_proba(TEXTS)[:, 1]
        pd.DataFrame({"label": labels, "score": scores}).round(6).sample(frac=1).to_csv(target)
    else:
        target = Service(predict_proba=case_sensitive_model.predict_proba)
    verdict = compare(target, TEXTS, Config(), model)
    assert get_rules(verdict) == ["preprocess.lowercase"]
    assert verdict.to_json()["flips"] == (model.predict(TEXTS) != labels).sum() > 0


def test_no_mutation_is_reported_for_another_classifier(model):
    classifier = LogisticRegression(alpha=1 / 29)
    other_model = fit_pipeline(classifier, sublinear_tf=True, targets=PARITY_LABELS)
    service = Service(predict_proba=other_model.predict_proba)
    [finding] = compare(service, TEXTS, Config(), model).findings
    assert (finding.rule, finding.hint) == ("predict.score", None)


def test_predictions_decide_the_verdict_under_bounds(model, case_sensitive_model):
    artefact = case_sensitive_model
    flip_count = int((model.predict(TEXTS) != artefact.predict(TEXTS)).sum())
    flip_percentage = 100 * flip_count / len(TEXTS)
    score_error = abs(model.predict_proba(TEXTS) - artefact.predict_proba(TEXTS)).max()
    inverting_service = Service(
        predict=lambda texts: 1 - model.predict(texts), predict_proba=model.predict_proba
    )
    truncating_service = Service(predict=lambda texts: model.predict(texts)[:100])
    for target, bounds, expected_verdict in [
        (artefact, Bounds(flip_count), "within-bounds"),
        (artefact, Bounds(flip_count - 1), "deviates"),
        (artefact, Bounds(f"{flip_percentage + 0.01:.3f}%"), "within-bounds"),
        (artefact, Bounds(f"{flip_percentage - 0.01:.3f}%"), "deviates"),
        (artefact, Bounds(None, score_error * 1.01), "within-bounds"),
        (artefact, Bounds(flip_count, score_error * 0.99), "deviates"),
        (model, Bounds(0, 0.0), "conforms"),
        (inverting_service, Bounds(None, 0.01), "deviates"),
        (truncating_service, Bounds("100%"), "deviates"),
        (Service(predict=artefact.predict), Bounds(flip_count, 0.5), "error"),
    ]:
        assert compare(target, TEXTS, Config(bounds=bounds), model).name == expected_verdict, bounds


def test_bounds_from_config_and_flag_decide_the_junit_file(
    cli, tmp_path, model, case_sensitive_model
):
    save_inputs(tmp_path, model=model, artefact=case_sensitive_model)
    (tmp_path / "pyproject.toml").write_text("[tool.tfidf-spec.bounds]\nmax-flips = '50%'")
    command = ["compare", "artefact.joblib", "c.txt", MODEL_FLAG, "--junitxml=out.xml"]
    for flags, expected_code, expected_text in [
        ([], 0, "within-bounds"),
        (["--max-flips=0"], 1, "--max-flips 0"),
    ]:
        result = cli(*command, *flags)
        assert (result.exit_code, result.rules) == (expected_code, ["preprocess.lowercase"])
        assert expected_text in result.stdout.splitlines()[-1]
        junit_failures = ElementTree.parse(tmp_path / "out.xml").findall(".//failure")
        assert bool(junit_failures) == bool(expected_code)


@slow
def test_known_deviations_apply_after_retraining(cli, tmp_path):
    def train_and_export(texts):
        model = TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True).fit(texts)
        save_inputs(tmp_path, model=model)
        export_onnx(model, tmp_path / "model.onnx", tokenexp=None)

    flags = [MODEL_FLAG, "--config=c.toml"]
    train_and_export(TEXTS[:100])
    cli("check", "model.onnx", *flags, "--write-deviations")
    fill_reasons(tmp_path / "c.toml")
    train_and_export(TEXTS[100:200])
    for command in (["check", "model.onnx"], ["compare", "model.onnx", "c.txt"]):
        assert cli(*command, *flags).report["verdict"] == "known-deviations"

    stale_model = joblib.load(tmp_path / "model.joblib")
    stale_model.idf_ = stale_model.idf_**1.01
    export_onnx(stale_model, tmp_path / "model.onnx", tokenexp=None)
    assert cli("compare", "model.onnx", "c.txt", *flags).exit_code == 1


@pytest.mark.parametrize("target", ["Log1p", "Odd"])
def test_deviations_written_by_compare_accept_no_other_fault(cli, tmp_path, target):
    (tmp_path / "c.txt").write_text("aa aa bb\naa cc cc dd\nee\nbb bb bb")
    arguments = ["c.txt", "--set=sublinear_tf=true", "--config=c.toml"]
    assert cli("compare", f"small:{target}", *arguments, "--write-deviations").exit_code == 1
    fill_reasons(tmp_path / "c.toml")
    assert cli("compare", f"small:{target}", *arguments).report["verdict"] == "known-deviations"
    assert cli("compare", "small:Log1pAndWrongLength", *arguments).exit_code == 1


@slow
def test_readme_sms_output_and_conforming_export(cli, tmp_path):
    require_sms_data()
    messages = sms.load_messages()
    texts = [message.text for message in messages]
    labels = ["spam" if message.is_spam else "ham" for message in messages]
    pipeline = make_pipeline(TfidfVectorizer(**README_OPTIONS), LogisticRegression())
    save_inputs(tmp_path, texts, model=pipeline.fit(texts, labels))
    export_onnx(pipeline, tmp_path / "model.onnx", tokenexp=None)
    command = ["compare", "model.onnx", "c.txt", MODEL_FLAG]
    result = cli(*command)
    readme = (ROOT / "README.md").read_text()
    documented_output = re.search(r"(?s)\$ tfidf-spec compare model.onnx SMS.*?\n(.*?)```", readme)
    assert set(documented_output[1].splitlines()) - set(result.stdout.splitlines()) == {"..."}

    assert run_exporter(tmp_path).returncode == 0
    assert cli(*command).report["verdict"] == "conforms"


@slow
@pytest.mark.parametrize(
    "steps",
    [
        [TfidfVectorizer(ngram_range=(2, 4), max_features=50, stop_words="english", binary=True)],
        [CountVectorizer(lowercase=False), TfidfTransformer(sublinear_tf=True, norm="l1")],
        [TfidfVectorizer(vocabulary=["the", "aa the", "aa bb cc", "zq"], stop_words=["the"])],
    ],
    ids=["binary-ngrams", "counts-and-transformer", "fixed-vocabulary"],
)
def test_exporter_output_conforms(cli, tmp_path, steps):
    save_inputs(tmp_path, ["?", *TEXTS, "aa the zq"], model=make_pipeline(*steps).fit(TEXTS))
    process = run_exporter(tmp_path)
    assert process.returncode == 0, process.stderr
    assert cli("compare", "model.onnx", "c.txt", MODEL_FLAG).exit_code == 0


@slow
@pytest.mark.parametrize("options", [{"analyzer": "char"}, {"strip_accents": "ascii"}], ids=str)
def test_exporter_rejects_unsupported_options(tmp_path, options):
    save_inputs(tmp_path, model=make_pipeline(TfidfVectorizer(**options)).fit(TEXTS))
    process = run_exporter(tmp_path)
    assert process.returncode == 1
    assert "cannot follow" in process.stderr


@slow
def test_documented_http_adapter_gates_a_scores_only_service(
    cli, tmp_path, model, case_sensitive_model
):
    model_by_path = {"/correct": model, "/faulty": case_sensitive_model}

    class ScoreHandler(BaseHTTPRequestHandler):
        def do_POST(self):
            texts = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["texts"]
            scores = model_by_path[self.path].predict_proba(texts)[:, 1]
            self.send_response(200)
            self.end_headers()
            self.wfile.write(json.dumps({"scores": scores.tolist()}).encode())

    manual = (ROOT / "docs/models.md").read_text()
    (tmp_path / "service.py").write_text(re.search(r"(?s)# service\.py\n(.*?)```", manual)[1])
    save_inputs(tmp_path, model=model)
    command = ["compare", "service:Service", "c.txt", MODEL_FLAG]
    with HTTPServer(("127.0.0.1", 0), ScoreHandler) as server:
        Thread(target=server.serve_forever, daemon=True).start()
        for path, expected_code, expected_rules in [
            ("/correct", 0, []),
            ("/faulty", 1, ["preprocess.lowercase"]),
        ]:
            url = f"http://127.0.0.1:{server.server_port}{path}"
            result = cli(*command, SERVICE_URL=url, no_proxy="*")
            assert (result.exit_code, result.rules) == (expected_code, expected_rules)
            assert result.report["compared"] == ["scores"]
        server.shutdown()
