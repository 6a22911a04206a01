"""The model gate on ONNX graphs that lack a step, are quantized, or have an unusual layout."""

from copy import deepcopy

import pytest
from prerequisites import require_module
from shipping import (
    MODEL_FLAG,
    MULTILABEL_TARGETS,
    TEXTS,
    collapse_whitespace,
    export_onnx,
    fit_pipeline,
    save_inputs,
)
from sklearn.decomposition import TruncatedSVD
from sklearn.linear_model import LogisticRegression
from sklearn.multioutput import MultiOutputClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.preprocessing import Normalizer

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore")]
COMPARE_COMMAND = ["compare", "model.onnx", "c.txt", MODEL_FLAG]


@pytest.fixture
def onnx():
    require_module("onnx")
    import onnx

    return onnx


def test_graph_without_its_sigmoid_fails(cli, tmp_path, onnx):
    model = fit_pipeline()
    save_inputs(tmp_path, model=model)
    options = {LogisticRegression: {"raw_scores": True, "zipmap": False}}
    export_onnx(model, tmp_path / "model.onnx", options=options)
    result = cli(*COMPARE_COMMAND)
    assert (result.exit_code, result.rules) == (1, ["predict.score"])
    assert "add --output probabilities=decision_function" in collapse_whitespace(result.stdout)
    assert cli(*COMPARE_COMMAND, "--output=probabilities=decision_function").exit_code == 0


def test_graph_without_its_last_step_fails(cli, tmp_path):
    model = fit_pipeline(TruncatedSVD(4, random_state=0), Normalizer())
    save_inputs(tmp_path, model=model)
    export_onnx(model[:-1], tmp_path / "model.onnx")
    result = cli(*COMPARE_COMMAND)
    assert (result.exit_code, result.rules) == (1, ["predict.score"])
    assert "add --output variable=transform:truncatedsvd" in collapse_whitespace(result.stdout)
    assert cli(*COMPARE_COMMAND, "--output=variable=transform:truncatedsvd").exit_code == 0


def test_quantization_does_not_hide_a_wrong_intercept(cli, tmp_path):
    model = fit_pipeline(MLPClassifier((16,), random_state=0, max_iter=60))
    shifted_model = deepcopy(model)
    shifted_model[-1].intercepts_[-1] += 0.15  # changes a probability by less than 0.04
    save_inputs(tmp_path, model=model)
    export_onnx(shifted_model, tmp_path / "float.onnx")
    from onnxruntime.quantization import quantize_dynamic

    options = {"DefaultTensorType": 1}
    quantize_dynamic(tmp_path / "float.onnx", tmp_path / "model.onnx", extra_options=options)
    for flags in ([], ["--max-score-error=0.02"]):
        result = cli(*COMPARE_COMMAND, *flags)
        assert result.exit_code == 1
        assert "predict.score" in result.rules


def test_multi_output_graph_with_class_labels(cli, tmp_path):
    def fit_multi_output(targets):
        classifier = MultiOutputClassifier(LogisticRegression(alpha=1 / 30))
        return fit_pipeline(classifier, targets=targets)

    model = fit_multi_output(MULTILABEL_TARGETS)
    save_inputs(tmp_path, model=model)
    options = {MultiOutputClassifier: {"zipmap": False, "output_class_labels": True}}
    export_onnx(model, tmp_path / "model.onnx", options=options)
    result = cli(*COMPARE_COMMAND)
    assert (result.exit_code, result.report["compared"]) == (0, ["features", "labels", "scores"])

    export_onnx(fit_multi_output(1 - MULTILABEL_TARGETS), tmp_path / "model.onnx", options=options)
    result = cli(*COMPARE_COMMAND)
    assert (result.exit_code, result.report["flips"]) == (1, len(TEXTS))


def test_external_data_is_loaded_or_reported_as_missing(cli, tmp_path, onnx):
    model = fit_pipeline(TruncatedSVD(4, random_state=0))
    save_inputs(tmp_path, model=model)
    graph_path = tmp_path / "model.onnx"
    export_onnx(model, graph_path)
    graph = onnx.load(graph_path)
    for tensor in graph.graph.initializer:  # only raw data can be stored externally
        tensor.CopyFrom(
            onnx.numpy_helper.from_array(onnx.numpy_helper.to_array(tensor), tensor.name)
        )
    onnx.save(graph, graph_path, save_as_external_data=True, location="weights.bin")
    assert cli(*COMPARE_COMMAND).exit_code == 0

    (tmp_path / "weights.bin").unlink()
    result = cli(*COMPARE_COMMAND)
    assert result.exit_code == 2
    assert "its external data cannot be read" in result.stderr
    assert "weights.bin" in result.stderr
