"""Graphs from examples/onnx/export.py, run in onnxruntime and compared with the model."""

import runpy

import numpy as np
import pandas as pd
import pytest
from prerequisites import ROOT, require_module
from sklearn.compose import ColumnTransformer, make_column_selector, make_column_transformer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression, Perceptron, RidgeClassifier, SGDClassifier
from sklearn.multiclass import OneVsOneClassifier, OneVsRestClassifier
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import SVC, LinearSVC, NuSVC

pytestmark = pytest.mark.slow

ROW_COUNT = 60
GENERATOR = np.random.default_rng(0)
WORDS = ["oak", "elm", "ash", "fir", "yew", "pine", "birch", "café", "Maple"]
TEXTS = [" ".join(GENERATOR.choice(WORDS, 7)) for _ in range(ROW_COUNT)]
FRAME = pd.DataFrame(
    {
        "unused": GENERATOR.choice(["a", "b"], ROW_COUNT),
        "text": TEXTS,
        "links": GENERATOR.normal(size=ROW_COUNT),
        "replies": GENERATOR.normal(size=ROW_COUNT),
        "channel": GENERATOR.choice(["app", "web"], ROW_COUNT),
        "priority": GENERATOR.integers(1, 4, ROW_COUNT),
    }
)
TENSOR_DTYPES = {"tensor(string)": object, "tensor(float)": np.float32, "tensor(int64)": np.int64}


@pytest.fixture(scope="module")
def export_model():
    """Provide the exporter's function, and afterwards restore skl2onnx's own converters."""
    require_module("skl2onnx")
    from skl2onnx._supported_operators import sklearn_operator_name_map

    original_aliases = dict(sklearn_operator_name_map)
    yield runpy.run_path(str(ROOT / "examples/onnx/export.py"))["export_model"]
    sklearn_operator_name_map.update(original_aliases)


def create_labels(class_count):
    return np.resize(["ham", "spam", "work"][:class_count], ROW_COUNT)


def assert_graph_matches(graph, model, model_input, columns):
    """Assert that `graph` takes exactly `columns`, and returns the labels and scores of `model`.

    `columns` maps each expected input name to its values.
    """
    from onnxruntime import InferenceSession

    session = InferenceSession(graph)
    assert [tensor.name for tensor in session.get_inputs()] == list(columns)
    feed = {
        tensor.name: np.array(columns[tensor.name], TENSOR_DTYPES[tensor.type]).reshape(-1, 1)
        for tensor in session.get_inputs()
    }
    labels, scores = session.run(None, feed)
    if isinstance(scores, list):
        scores = np.array([[row[label] for label in model.classes_] for row in scores])
    if hasattr(model, "predict_proba"):
        expected_scores = model.predict_proba(model_input)
    else:
        expected_scores = model.decision_function(model_input)
    if expected_scores.ndim == 1:
        scores = scores[:, -1]
    assert labels.ravel().tolist() == model.predict(model_input).tolist()
    np.testing.assert_allclose(scores, expected_scores, atol=1e-5)


def assert_table_export_matches(export_model, steps, expected_inputs):
    """Fit `steps` and a classifier on FRAME, and compare their export with them."""
    model = make_pipeline(*steps, LogisticRegression()).fit(FRAME, create_labels(2))
    columns = {name: FRAME[name] for name in expected_inputs}
    assert_graph_matches(export_model(model), model, FRAME, columns)


@pytest.mark.parametrize("class_count", [2, 3])
@pytest.mark.parametrize(
    "classifier",
    [
        LinearSVC(),
        LinearSVC(fit_intercept=False),
        SVC(),
        NuSVC(nu=0.9),
        RidgeClassifier(),
        SGDClassifier(random_state=0),
        Perceptron(),
        OneVsRestClassifier(LinearSVC()),
        OneVsRestClassifier(SVC(kernel="linear")),
        OneVsRestClassifier(LogisticRegression()),
        OneVsOneClassifier(LinearSVC()),
    ],
    ids=str,
)
def test_classifier_labels_and_scores(export_model, classifier, class_count):
    model = make_pipeline(TfidfVectorizer(), classifier).fit(TEXTS, create_labels(class_count))
    assert_graph_matches(export_model(model), model, TEXTS, {"text": TEXTS})


@pytest.mark.parametrize(
    "selector",
    [
        ["links", "replies"],
        ["replies", "links"],
        pd.Index(["links", "replies"]),
        [2, 3],
        [-3, -4],
        np.array([2, 3]),
        slice(2, 4),
        slice(-4, -2),
        slice("links", "replies"),
        [False, False, True, True, False, False],
        FRAME.dtypes == "float64",
        make_column_selector(dtype_include="float64"),
        lambda frame: frame.columns.isin(["links", "replies"]),
    ],
)
def test_column_selectors_and_dropped_columns(export_model, selector):
    transformer = make_column_transformer(
        (TfidfVectorizer(), 1), (StandardScaler(), selector), (StandardScaler(), [])
    )
    assert_table_export_matches(export_model, [transformer], ["text", "links", "replies"])


def test_categories_and_passthrough_remainder(export_model):
    transformer = make_column_transformer(
        (TfidfVectorizer(), "text"),
        (OneHotEncoder(), ["channel", "priority"]),
        ("drop", ["unused"]),
        remainder="passthrough",
    )
    assert_table_export_matches(export_model, [transformer], FRAME.columns.drop("unused"))


def test_column_that_is_both_category_and_number(export_model):
    transformer = make_column_transformer(
        (TfidfVectorizer(), "text"),
        (OneHotEncoder(), ["priority"]),
        (StandardScaler(), ["links", "priority"]),
    )
    assert_table_export_matches(export_model, [transformer], ["text", "links", "priority"])


@pytest.mark.parametrize("wrap", [lambda transformer: transformer, make_pipeline])
def test_nested_column_transformer(export_model, wrap):
    inner = make_column_transformer((TfidfVectorizer(), 2), (OneHotEncoder(), ["channel"]))
    outer = ColumnTransformer(
        [
            ("inner", wrap(inner), ["channel", "unused", "text"]),
            ("numbers", "passthrough", ["links"]),
        ],
        transformer_weights={"numbers": 0.5},
    )
    assert_table_export_matches(export_model, [outer], ["text", "links", "channel"])


def test_union_of_column_transformers(export_model):
    union = make_union(
        make_column_transformer((StandardScaler(), ["replies"])),
        make_column_transformer((TfidfVectorizer(), "text")),
    )
    assert_table_export_matches(export_model, [union], ["text", "replies"])


def test_chained_column_transformers(export_model):
    first = make_column_transformer((TfidfVectorizer(), "text"), ("passthrough", ["links"]))
    second = make_column_transformer((StandardScaler(), slice(-2, None)), remainder="passthrough")
    assert_table_export_matches(export_model, [first, second], ["text", "links"])


def test_integer_column_names(export_model):
    frame = FRAME.set_axis(range(len(FRAME.columns)), axis="columns")
    transformer = make_column_transformer((TfidfVectorizer(), 1), (StandardScaler(), [3]))
    model = make_pipeline(transformer, LinearSVC()).fit(frame, create_labels(2))
    assert_graph_matches(export_model(model), model, frame, {"1": frame[1], "3": frame[3]})


def test_vectorizer_in_second_column_transformer_is_rejected(export_model):
    first = make_column_transformer(("passthrough", ["links", "text"]))
    model = make_pipeline(first, make_column_transformer((TfidfVectorizer(), 1))).fit(FRAME)
    with pytest.raises(ValueError, match="must be in the first ColumnTransformer"):
        export_model(model)


def test_nonlinear_one_vs_rest_is_rejected(export_model):
    model = make_pipeline(TfidfVectorizer(), OneVsRestClassifier(SVC()))
    with pytest.raises(ValueError, match="must be linear"):
        export_model(model.fit(TEXTS, create_labels(2)))
