"""Find the tensors inside an ONNX graph that hold the features of each vectorizer.

They serve the diagnosis and add a comparison. They never replace the comparison of an output.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from tfidf_spec.models.sample import VectorizerSample

NORM_OPERATORS = ("Normalizer", "LpNormalization")
# What converters build tf, idf and norm from. Any other operator belongs to a later step.
WEIGHTING_OPERATORS = (
    *NORM_OPERATORS,
    *("Identity", "Reshape", "Flatten", "Cast", "Where", "Less", "Greater", "Not"),
    *("Add", "Mul", "Div", "Min", "Max", "Log", "Abs", "Sqrt", "Pow"),
    *("ReduceSum", "ReduceSumSquare", "ReduceL1", "ReduceL2"),
)


def find_feature_tensors(
    graph: Any,
    tensors: Mapping[str, Any],
    vectorizers: Sequence[VectorizerSample],
    input_columns: Mapping[str, str],
) -> list[str]:
    """Return the name of the feature tensor for each of `vectorizers`, or [] if one has none.

    It is a tensor equal to the vectorizer's features, else the weighted output of a TfIdfVectorizer
    node, whatever its values. `tensors` has the graph's float matrices for the sample, in graph
    order, and `input_columns` the table column of each graph input.
    """
    counters = [node.output[0] for node in graph.node if node.op_type == "TfIdfVectorizer"]
    counters = [name for name in counters if name in tensors]
    names = []
    for vectorizer in vectorizers:
        width = vectorizer.features.shape[1]
        inputs = [name for name, column in input_columns.items() if column == vectorizer.column]
        reachable = _find_descendants(graph, inputs)
        counter = max(
            counters,
            key=lambda name: (name in reachable, tensors[name].shape[1] == width),
            default=None,
        )
        name = _find_equal_tensor(tensors, vectorizer.features)
        if name is None and counter is not None:
            name = _find_last_weighting_tensor(graph, tensors, counter, vectorizer.has_norm)
        if name is None:
            return []
        names.append(name)
        counters = [other for other in counters if name not in _find_descendants(graph, [other])]
    return names


def find_constant_outputs(graph: Any) -> list[str]:
    """Return the outputs that do not depend on the input, such as a list of the classes."""
    variable = {value.name for value in graph.input}
    for node in graph.node:
        if node.op_type in ("If", "Loop", "Scan") or not variable.isdisjoint(node.input):
            variable.update(node.output)
    return [output.name for output in graph.output if output.name not in variable]


def has_libsvm_sign(graph: Any) -> bool:
    """Return whether its scores are [d, -d] for the decision function d of a binary SVC.

    That is the convention of the operator SVMClassifier, unless the graph negates them.
    """
    for node in graph.node:
        if node.op_type == "SVMClassifier":
            attributes = {attribute.name: attribute for attribute in node.attribute}
            has_probabilities = "prob_a" in attributes and attributes["prob_a"].floats
            scores = _find_descendants(graph, node.output[1:], ("Identity", "Cast", "ZipMap"))
            is_output = any(output.name in scores for output in graph.output)
            return len(attributes["rho"].floats) == 1 and not has_probabilities and is_output
    return False


def _find_equal_tensor(tensors: Mapping[str, Any], features: Any) -> str | None:
    """Return the first tensor that equals `features` up to float32 rounding, or None."""
    expected = features.toarray()
    for name, tensor in tensors.items():
        if tensor.shape == expected.shape and np.allclose(tensor, expected, rtol=1e-4, atol=1e-7):
            return name
    return None


def _find_last_weighting_tensor(
    graph: Any, tensors: Mapping[str, Any], counter: str, has_norm: bool
) -> str:
    """Return the name of the tensor with the final weights for the counts in tensor `counter`.

    Of the same-shaped tensors derived from it by tf, idf and norm operators, it is the first
    normalized one if `has_norm` and there is one, else the last without NaN, else `counter` itself.
    """
    weighting = _find_descendants(graph, [counter], WEIGHTING_OPERATORS)
    names = [n for n in tensors if n in weighting and tensors[n].shape == tensors[counter].shape]
    normalized = {node.output[0] for node in graph.node if node.op_type in NORM_OPERATORS}
    for name in names:
        if has_norm and name in normalized:
            return name
    return [name for name in names if not np.isnan(tensors[name]).any() or name == counter][-1]


def _find_descendants(graph: Any, roots: Sequence[str], operators: Sequence[str] = ()) -> set[str]:
    """Return `roots` and the tensors computed from them, through only `operators` if given."""
    descendants = set(roots)
    for node in graph.node:
        if not descendants.isdisjoint(node.input) and (not operators or node.op_type in operators):
            descendants.update(node.output)
    return descendants
