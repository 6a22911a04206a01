"""ONNX exports of complete pipelines: correct ones conform, and faulty ones deviate."""

from copy import deepcopy

import numpy as np
import pytest
from prerequisites import require_module
from shipping import (
    LABELS,
    MODEL_FLAG,
    MULTILABEL_TARGETS,
    TERNARY_LABELS,
    TEXT_LENGTHS,
    TEXTS,
    export_onnx,
    fill_reasons,
    fit_pipeline,
    save_inputs,
)
from sklearn.calibration import CalibratedClassifierCV
from sklearn.cluster import KMeans
from sklearn.decomposition import TruncatedSVD
from sklearn.ensemble import GradientBoostingClassifier, RandomForestClassifier
from sklearn.feature_extraction.text import CountVectorizer, TfidfTransformer, TfidfVectorizer
from sklearn.feature_selection import SelectKBest, chi2
from sklearn.linear_model import LogisticRegression, Ridge, SGDClassifier
from sklearn.multiclass import OneVsRestClassifier
from sklearn.multioutput import MultiOutputClassifier
from sklearn.naive_bayes import BernoulliNB, MultinomialNB
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import MaxAbsScaler
from sklearn.svm import SVC

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore")]
ALL_OUTPUT_KINDS = ["features", "labels", "scores"]


def compare_export(cli, *flags):
    """Compare model.onnx with model.joblib on c.txt, and return the command's result."""
    return cli("compare", "model.onnx", "c.txt", MODEL_FLAG, *flags)


def assert_all_outputs_conform(result):
    assert result.exit_code == 0, result.stdout + result.stderr
    assert result.report["compared"] == ALL_OUTPUT_KINDS


def create_svd():
    return TruncatedSVD(8, random_state=0)


MODEL_FACTORIES = {
    "ternary": lambda: fit_pipeline(targets=TERNARY_LABELS),
    "svd": lambda: fit_pipeline(create_svd(), LogisticRegression()),
    "feature-selection": lambda: fit_pipeline(SelectKBest(chi2, k=50), LogisticRegression()),
    "scaler-and-sgd": lambda: fit_pipeline(MaxAbsScaler(), SGDClassifier(random_state=0)),
    "bernoulli": lambda: fit_pipeline(BernoulliNB(), targets=TERNARY_LABELS),
    "counts": lambda: make_pipeline(CountVectorizer(), MultinomialNB()).fit(TEXTS, LABELS),
    "svc": lambda: fit_pipeline(SVC()),
    "forest": lambda: fit_pipeline(RandomForestClassifier(10, random_state=0)),
    "boosting": lambda: fit_pipeline(GradientBoostingClassifier(n_estimators=10)),
    "calibrated": lambda: fit_pipeline(CalibratedClassifierCV(LogisticRegression())),
    "one-vs-rest": lambda: fit_pipeline(
        OneVsRestClassifier(LogisticRegression()), targets=MULTILABEL_TARGETS
    ),
    "multi-output": lambda: fit_pipeline(
        MultiOutputClassifier(LogisticRegression()), targets=MULTILABEL_TARGETS
    ),
    "clusterer": lambda: fit_pipeline(KMeans(4, random_state=0)),
    "union": lambda: make_pipeline(
        make_union(TfidfVectorizer(), TfidfVectorizer(norm="l1")), LogisticRegression()
    ).fit(TEXTS, LABELS),
}


@pytest.mark.parametrize("name", MODEL_FACTORIES)
def test_correct_export_conforms_in_every_output(cli, tmp_path, name):
    model = MODEL_FACTORIES[name]()
    save_inputs(tmp_path, model=model)
    export_onnx(model, tmp_path / "model.onnx")
    assert_all_outputs_conform(compare_export(cli))


@pytest.mark.parametrize(
    ("batch_size", "classifier_options", "flags"),
    [
        (7, {}, []),
        (None, {"zipmap": "columns"}, []),
        (None, {"zipmap": False, "output_class_labels": True}, []),
        (None, {"raw_scores": True}, ["--output=output_probability=decision_function"]),
    ],
    ids=["fixed-batch-size", "class-columns", "class-labels", "raw-scores"],
)
def test_graph_input_and_output_layouts(cli, tmp_path, batch_size, classifier_options, flags):
    model = fit_pipeline()
    save_inputs(tmp_path, model=model)
    options = {LogisticRegression: classifier_options}
    export_onnx(model, tmp_path / "model.onnx", batch_size=batch_size, options=options)
    assert_all_outputs_conform(compare_export(cli, *flags))


def test_quantized_graph_passes_only_by_a_bound(cli, tmp_path):
    model = fit_pipeline(MLPClassifier((16,), random_state=0, max_iter=60))
    scaled_model = deepcopy(model)
    scaled_model[-1].coefs_[-1] *= 0.25
    save_inputs(tmp_path, model=model)
    for exported_model, expected_code in [(model, 0), (scaled_model, 1)]:
        export_onnx(exported_model, tmp_path / "float.onnx")
        from onnxruntime.quantization import quantize_dynamic

        options = {"DefaultTensorType": 1}
        quantize_dynamic(tmp_path / "float.onnx", tmp_path / "model.onnx", extra_options=options)
        result = compare_export(cli)
        assert result.exit_code == 1
        # Dynamic quantization depends on the batch, which may add transform.rows.
        assert "predict.score" in result.rules
        assert compare_export(cli, "--max-score-error=0.02").exit_code == expected_code


@pytest.mark.parametrize(("exports_zero_as_nan", "expected_code"), [(True, 0), (False, 1)])
def test_xgboost_export_must_treat_zeros_as_missing(
    cli, tmp_path, exports_zero_as_nan, expected_code
):
    require_module("xgboost")
    require_module("onnxmltools")
    from onnxmltools.convert.xgboost.operator_converters.XGBoost import convert_xgboost
    from skl2onnx import update_registered_converter
    from skl2onnx.common.shape_calculator import calculate_linear_classifier_output_shapes
    from xgboost import XGBClassifier

    update_registered_converter(
        XGBClassifier,
        "XGB",
        calculate_linear_classifier_output_shapes,
        convert_xgboost,
        options={"nocl": [True, False], "zipmap": [True, False]},
    )
    model = make_pipeline(CountVectorizer(), TfidfTransformer(), XGBClassifier(n_estimators=10))
    save_inputs(tmp_path, model=model.fit(TEXTS, LABELS == "spam"))
    export_onnx(
        model,
        tmp_path / "model.onnx",
        options={TfidfTransformer: {"nan": exports_zero_as_nan}},
        target_opset={"": 18, "ai.onnx.ml": 3},
    )
    result = compare_export(cli)
    assert result.exit_code == expected_code, result.stdout + result.stderr
    assert all(rule.startswith("predict") for rule in result.rules)


def test_stale_classifier_is_detected_with_custom_output_names(cli, tmp_path):
    require_module("skl2onnx")
    from skl2onnx.common.data_types import FloatTensorType, StringTensorType

    model = fit_pipeline()
    stale_model = fit_pipeline(targets=np.where(TEXT_LENGTHS > 55, "spam", "ham"))
    save_inputs(tmp_path, model=model)
    output_types = [("verdict", StringTensorType([None])), ("belief", FloatTensorType([None, 2]))]
    options = {LogisticRegression: {"zipmap": False}}
    export_onnx(stale_model, tmp_path / "model.onnx", final_types=output_types, options=options)
    result = compare_export(cli)
    assert (result.exit_code, result.rules) == (1, ["predict.label", "predict.score"])
    assert result.report["flips"] == (model.predict(TEXTS) != stale_model.predict(TEXTS)).sum() > 0


def scale_coefficients(model, factor):
    """Return a copy of `model` with coef_ times `factor` and intercept_ times abs(`factor`)."""
    scaled_model = deepcopy(model)
    scaled_model[-1].coef_ *= factor
    scaled_model[-1].intercept_ *= abs(factor)
    return scaled_model


@pytest.mark.parametrize(
    ("fit_model", "corrupt_model", "expected_rules"),
    [
        (fit_pipeline, lambda model: scale_coefficients(model, 0.25), ["predict.score"]),
        (fit_pipeline, lambda model: scale_coefficients(model, 1.002), ["predict.score"]),
        (
            lambda: fit_pipeline(Ridge(), targets=TEXT_LENGTHS),
            lambda model: scale_coefficients(model, -1),
            ["predict.score"],
        ),
        (
            lambda: fit_pipeline(KMeans(4, random_state=0)),
            lambda model: fit_pipeline(KMeans(4, random_state=1)),
            ["predict.label", "predict.score"],
        ),
    ],
    ids=["scaled-by-0.25", "scaled-by-1.002", "negated", "other-clusters"],
)
def test_wrong_predictions_from_correct_features(
    cli, tmp_path, fit_model, corrupt_model, expected_rules
):
    model = fit_model()
    save_inputs(tmp_path, model=model)
    export_onnx(corrupt_model(model), tmp_path / "model.onnx")
    result = compare_export(cli)
    assert (result.exit_code, result.rules) == (1, expected_rules)


@pytest.mark.parametrize(
    "create_step",
    [create_svd, lambda: SelectKBest(chi2, k=50), MaxAbsScaler],
    ids=["svd", "feature-selection", "scaler"],
)
def test_feature_fault_is_not_attributed_to_a_later_step(cli, tmp_path, create_step):
    model = fit_pipeline(create_step(), LogisticRegression(), sublinear_tf=True)
    save_inputs(tmp_path, model=model)
    export_onnx(model, tmp_path / "model.onnx")
    [finding] = compare_export(cli).report["findings"]
    assert finding["rule"] == "tf.sublinear"
    assert finding["term"] in model[0].vocabulary_


def test_known_deviation_accepts_features_but_no_classifier_fault(cli, tmp_path):
    model = fit_pipeline(sublinear_tf=True, lowercase=False)
    long_texts = [f"{text} {text}" for text in TEXTS if len(text) > 100]
    save_inputs(tmp_path, long_texts, model=model)
    export_onnx(model, tmp_path / "model.onnx")
    cli("check", "model.onnx", MODEL_FLAG, "--config=c.toml", "--write-deviations")
    fill_reasons(tmp_path / "c.toml")
    assert compare_export(cli, "--config=c.toml").report["verdict"] == "known-deviations"

    model[-1].classes_ = model[-1].classes_[::-1]
    export_onnx(model, tmp_path / "model.onnx")
    result = compare_export(cli, "--config=c.toml")
    assert (result.exit_code, result.report["flips"]) == (1, len(long_texts))
    assert "predict.label" in result.rules
