"""Export a pipeline with skl2onnx's own converters, and run the graph."""

from copy import deepcopy

import numpy as np
import onnxruntime
from skl2onnx import to_onnx
from skl2onnx.common.data_types import FloatTensorType, StringTensorType
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.naive_bayes import MultinomialNB
from sklearn.svm import LinearSVC

from differential.corruptions import list_steps, require_condition
from differential.models import unwrap_estimator

# Trees and nearest neighbours are discontinuous, so float32 rounding can change their scores.
EXPORTABLE_ESTIMATORS = (LogisticRegression, LinearSVC, MultinomialNB, Ridge)


def build_inputs(model):
    """Return the model's corpus as a column tensor for each input name."""
    records = model.documents if model.is_tabular else [{"text": text} for text in model.documents]
    return {
        name: np.array(
            [[record[name]] for record in records],
            dtype=object if isinstance(value, str) else np.float32,
        )
        for name, value in records[0].items()
    }


def export_graph(pipeline, model, use_zipmap=False):
    """Return the ONNX graph of `pipeline`, less any threshold, with the inputs of `model`.

    `use_zipmap` returns probabilities as mappings by class. Raise RejectedDraw if the pipeline has
    a step that is not exported.
    """
    vectorizers = [step for step in list_steps(pipeline) if isinstance(step, CountVectorizer)]
    for vectorizer in vectorizers:
        require_condition(vectorizer.analyzer == "word")
        # onnxruntime cannot load a graph whose vocabulary has no n-gram of the maximum length.
        max_length = max(len(term.split()) for term in vectorizer.vocabulary_)
        require_condition(max_length == vectorizer.ngram_range[1])
    pipeline = deepcopy(pipeline)
    options = {kind: {"locale": "C.UTF-8"} for kind in (CountVectorizer, TfidfVectorizer)}
    if hasattr(pipeline, "predict"):
        estimator = unwrap_estimator(pipeline[-1])
        require_condition(type(estimator) in EXPORTABLE_ESTIMATORS)
        pipeline.steps[-1] = ("final", estimator)
        if isinstance(estimator, LinearSVC):
            # Without options of its own it inherits the pipeline's `zipmap`, which it rejects.
            options[LinearSVC] = {"nocl": False}
        elif hasattr(estimator, "predict_proba"):
            options[type(estimator)] = {"zipmap": use_zipmap}
    input_types = [
        (name, (StringTensorType if tensor.dtype == object else FloatTensorType)([None, 1]))
        for name, tensor in build_inputs(model).items()
    ]
    opsets = {"": 18, "ai.onnx.ml": 3}
    return to_onnx(pipeline, initial_types=input_types, options=options, target_opset=opsets)


def remove_post_transform(graph):
    """Remove the sigmoid or softmax of the linear classifier in `graph`."""
    for node in graph.graph.node:
        for attribute in node.attribute:
            if attribute.name == "post_transform":
                attribute.s = b"NONE"


def run_graph(graph, model):
    """Return the list of the outputs of `graph` on the corpus of `model`."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 3  # errors only
    session = onnxruntime.InferenceSession(graph.SerializeToString(), options)
    return session.run(None, build_inputs(model))


def to_score_matrix(scores, model):
    """Return a graph's scores with the columns that the model's own scores have."""
    if isinstance(scores, list):
        scores = [[row[label] for label in model.classes] for row in scores]
    matrix = np.array(scores, dtype=float)
    if model.score_methods == ["decision_function"] and len(model.classes) == 2:
        return matrix[:, -1:]
    return matrix
