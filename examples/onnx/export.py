"""Export a fitted word-level model to ONNX, with the same features as scikit-learn computes.

    python examples/onnx/export.py MODEL.joblib OUT.onnx

This replaces skl2onnx's converters for the text steps, and uses its converters for all other steps.
Stop words are removed before n-grams are formed, any Unicode letter is a word character, and
sublinear tf is 1 + ln(c). onnxruntime lowercases one character at a time, so "İ" and a final "Σ"
still differ from scikit-learn.

The graph has the input "text" or, for a model that takes a table, one input for each column that
the model uses. If the columns have no string names, an input is named by its zero-based position.
"""

import sys
from collections.abc import Iterator
from copy import deepcopy
from itertools import accumulate, count
from pathlib import Path
from typing import Any

import joblib
import numpy as np
from onnx.helper import make_node, np_dtype_to_tensor_dtype
from scipy import sparse
from skl2onnx import convert_sklearn, update_registered_converter
from skl2onnx._parse import sklearn_parsers_map
from skl2onnx.common.data_types import FloatTensorType, Int64TensorType, StringTensorType
from sklearn.compose import ColumnTransformer
from sklearn.feature_extraction.text import CountVectorizer, TfidfTransformer, TfidfVectorizer
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import FeatureUnion, Pipeline
from sklearn.svm import SVC, LinearSVC, NuSVC

# Each supported token_pattern, and its equivalent in RE2, where \w matches only ASCII.
RE2_TOKEN_PATTERNS = {
    r"(?u)\b\w\w+\b": r"[\pL\pN_]{2,}",
    r"(?u)\b\w+\b": r"[\pL\pN_]+",
    r"\w+": r"[\pL\pN_]+",
}
REQUIRED_OPTIONS = {
    "analyzer": "word",
    "strip_accents": None,
    "tokenizer": None,
    "preprocessor": None,
    "input": "content",
}
PADDING_TOKEN = "#"  # which no supported pattern matches
DROPPED_ID = 0  # the token id of padding and stop words
UNKNOWN_ID = 1  # the token id of out-of-vocabulary words
OPSETS = {"": 18, "ai.onnx.ml": 3}
OPERATOR_DOMAINS = {
    "Tokenizer": ("com.microsoft", 1),
    "LabelEncoder": ("ai.onnx.ml", 2),
    "Normalizer": ("ai.onnx.ml", 1),
}
# skl2onnx passes zipmap to each classifier that has no options, and LinearSVC rejects it.
CONVERTER_OPTIONS = {LinearSVC: {"nocl": False}}
InputTypes = dict[str, Any]  # the tensor type of each graph input, by name


class GraphBuilder:
    """Adds nodes and constants to the graph that skl2onnx is building."""

    def __init__(self, scope: Any, container: Any) -> None:
        self.scope = scope
        self.container = container

    def add_node(self, op_type: str, *inputs: Any, output_count: int = 1, **attributes: Any) -> str:
        """Add a node, and return the name of its last output.

        Each of `inputs` is the name of a tensor, or an array to store as a constant.
        """
        input_names = [
            value if isinstance(value, str) else self.add_constant(value) for value in inputs
        ]
        output_names = [
            self.scope.get_unique_variable_name(op_type.lower()) for _ in range(output_count)
        ]
        domain, version = OPERATOR_DOMAINS.get(op_type, ("", OPSETS[""]))
        node_name = self.scope.get_unique_operator_name(op_type)
        self.container.add_node(
            op_type, input_names, output_names, domain, version, node_name, **attributes
        )
        return str(output_names[-1])

    def add_constant(self, values: Any) -> str:
        """Store the array `values` as an initializer, and return its name."""
        array = np.asarray(values)
        name = self.scope.get_unique_variable_name("constant")
        element_type = np_dtype_to_tensor_dtype(array.dtype)
        self.container.add_initializer(name, element_type, array.shape, array.ravel().tolist())
        return str(name)


def check_supported_options(vectorizer: Any) -> None:
    """Raise ValueError if `vectorizer` has an option that the graph cannot reproduce."""
    for name, required_value in REQUIRED_OPTIONS.items():
        if getattr(vectorizer, name) != required_value:
            raise ValueError(f"the graph cannot follow {name}={getattr(vectorizer, name)!r}")
    if vectorizer.token_pattern not in RE2_TOKEN_PATTERNS:
        raise ValueError(f"the graph cannot follow token_pattern={vectorizer.token_pattern!r}")


def add_tokenizer(
    builder: GraphBuilder, text: str, vectorizer: Any, token_ids: dict[str, int]
) -> str:
    """Add nodes that map the tensor `text` to a row of token ids per document; return its name.

    Stop words and padding are moved to the end of each row, so that n-grams skip them.
    """
    text = builder.add_node("Reshape", text, [-1])
    if vectorizer.lowercase:
        text = builder.add_node(
            "StringNormalizer", text, case_change_action="LOWER", locale="C.UTF-8"
        )
    pattern = RE2_TOKEN_PATTERNS[vectorizer.token_pattern]
    tokens = builder.add_node(
        "Tokenizer", text, tokenexp=pattern, pad_value=PADDING_TOKEN, mark=0, mincharnum=1
    )
    ids = builder.add_node(
        "LabelEncoder",
        tokens,
        default_int64=UNKNOWN_ID,
        keys_strings=list(token_ids),
        values_int64s=list(token_ids.values()),
    )
    ids = builder.add_node("Pad", ids, [0, 0, 0, 1])  # a batch without tokens needs one column
    # TopK is a stable sort, so the kept tokens stay in order.
    is_kept = builder.add_node("Min", ids, [1])
    row_length = builder.add_node("Shape", ids, start=1)
    order = builder.add_node("TopK", is_kept, row_length, output_count=2)
    return builder.add_node("GatherElements", ids, order, axis=1)


def add_term_counts(builder: GraphBuilder, text: str, vectorizer: Any) -> str:
    """Add nodes that map the tensor `text` to the count matrix of `vectorizer`; return its name."""
    check_supported_options(vectorizer)
    vocabulary = vectorizer.vocabulary_
    min_n, max_n = vectorizer.ngram_range
    token_ids = dict.fromkeys([PADDING_TOKEN, *(vectorizer.get_stop_words() or ())], DROPPED_ID)
    words = sorted({word for term in vocabulary for word in term.split(" ")} - set(token_ids))
    token_ids.update(zip(words, count(UNKNOWN_ID + 1)))

    # pools[n - 1] lists the n-grams as (token ids, column). The operator needs an n-gram of each
    # length and for each column, so the placeholders have negative ids, which match no token.
    placeholder_ids = count(-1, -1)
    pools = [[([next(placeholder_ids)] * n, 0)] for n in range(1, max_n + 1)]
    for term, column in vocabulary.items():
        ngram = [token_ids[word] for word in term.split(" ")]
        if DROPPED_ID in ngram or len(ngram) > max_n:
            ngram = [next(placeholder_ids)]
        pools[len(ngram) - 1].append((ngram, int(column)))
    pool_sizes = [n * len(pool) for n, pool in enumerate(pools, 1)]
    counts = builder.add_node(
        "TfIdfVectorizer",
        add_tokenizer(builder, text, vectorizer, token_ids),
        mode="TF",
        min_gram_length=min_n,
        max_gram_length=max_n,
        max_skip_count=0,
        pool_int64s=[token_id for pool in pools for ngram, _ in pool for token_id in ngram],
        ngram_counts=[0, *accumulate(pool_sizes[:-1])],
        ngram_indexes=[column for pool in pools for _, column in pool],
    )
    if vectorizer.binary:
        return builder.add_node("Min", counts, np.float32(1))
    return counts


def add_weighting(builder: GraphBuilder, counts: str, transformer: Any) -> str:
    """Add nodes that apply the tf, idf and norm of `transformer`; return the result's name."""
    weights = counts
    if transformer.sublinear_tf:  # 1 + ln(c), and 0 where c is 0
        logarithm = builder.add_node("Log", builder.add_node("Max", counts, np.float32(1)))
        weights = builder.add_node("Add", logarithm, builder.add_node("Min", counts, np.float32(1)))
    if transformer.use_idf:
        weights = builder.add_node("Mul", weights, transformer.idf_.astype(np.float32))
    if transformer.norm:
        weights = builder.add_node("Normalizer", weights, norm=transformer.norm.upper())
    return weights


def convert_text_step(scope: Any, operator: Any, container: Any) -> None:
    """The skl2onnx converter for CountVectorizer, TfidfVectorizer and TfidfTransformer."""
    builder = GraphBuilder(scope, container)
    step = operator.raw_operator
    tensor = operator.inputs[0].full_name
    if isinstance(step, CountVectorizer):
        tensor = add_term_counts(builder, tensor, step)
    if isinstance(step, TfidfVectorizer | TfidfTransformer):
        tensor = add_weighting(builder, tensor, step)
    node_name = scope.get_unique_operator_name("Identity")
    container.add_node("Identity", [tensor], [operator.outputs[0].full_name], name=node_name)


def set_output_shape(operator: Any) -> None:
    """The skl2onnx shape calculator for the text steps: a float matrix with a column per term."""
    step = operator.raw_operator
    if isinstance(step, CountVectorizer):
        column_count = len(step.vocabulary_)
    else:
        column_count = operator.inputs[0].type.shape[1]
    operator.outputs[0].type = FloatTensorType([None, column_count])


def resolve_selector(transformer: Any, selector: Any) -> list[int]:
    """Return the positions of the input columns that a ColumnTransformer's `selector` selects.

    `selector` is a name, a position, a list or slice of either, or a boolean mask. A callable
    selector was replaced with one of these during fit.
    """
    names = list(getattr(transformer, "feature_names_in_", ()))
    positions = np.arange(transformer.n_features_in_)
    if isinstance(selector, slice):
        start, stop = selector.start, selector.stop
        if isinstance(start, str):
            start = names.index(start)
        if isinstance(stop, str):
            stop = names.index(stop) + 1  # a slice of names includes its end
        return [int(position) for position in positions[start : stop : selector.step]]
    keys = np.ravel(selector).tolist()
    if keys and isinstance(keys[0], str):
        return [names.index(key) for key in keys]
    return [int(position) for position in positions[keys]]


def iterate_steps(estimator: Any) -> Iterator[Any]:
    """Yield `estimator` and, depth first, the steps of its pipelines and feature unions."""
    yield estimator
    children = getattr(estimator, "steps", getattr(estimator, "transformer_list", []))
    for _, child in children:
        yield from iterate_steps(child)


def infer_input_types(branch: Any, names: list[str]) -> InputTypes:
    """Return the tensor type of each column in `names`, from the transformer that reads them."""
    dtype_kinds = ["f"] * len(names)
    for step in iterate_steps(branch):
        if isinstance(step, CountVectorizer):
            dtype_kinds = ["O"] * len(names)
            break
        if len(getattr(step, "categories_", ())) == len(names):
            dtype_kinds = [categories.dtype.kind for categories in step.categories_]
            break
    tensor_types = {"O": StringTensorType, "U": StringTensorType, "i": Int64TensorType}
    return {
        name: tensor_types.get(kind, FloatTensorType)([None, 1])
        for name, kind in zip(names, dtype_kinds, strict=True)
    }


def find_input_transformers(estimator: Any) -> list[Any]:
    """Return the ColumnTransformers that receive the input of `estimator` unchanged."""
    if isinstance(estimator, ColumnTransformer):
        return [estimator]
    if isinstance(estimator, Pipeline):
        return find_input_transformers(estimator.steps[0][1])
    if isinstance(estimator, FeatureUnion):
        branches = [branch for _, branch in estimator.transformer_list]
        return [step for branch in branches for step in find_input_transformers(branch)]
    return []


def bind_columns(estimator: Any, names: list[str]) -> InputTypes:
    """Rewrite the column selectors of `estimator` in place, as lists of graph input names.

    `names` are the columns that `estimator` receives. Return the types of those that it uses.
    """
    transformers = find_input_transformers(estimator)
    if not transformers:
        return infer_input_types(estimator, names)
    input_types: InputTypes = {}
    for transformer in transformers:
        branches = []
        for branch_name, branch, selector in transformer.transformers_:
            selected_names = [names[index] for index in resolve_selector(transformer, selector)]
            if branch == "drop" or not selected_names:
                continue
            branch_types = bind_columns(branch, selected_names)
            branches.append((branch_name, branch, list(branch_types)))
            for name, tensor_type in branch_types.items():
                if name not in input_types or not isinstance(tensor_type, FloatTensorType):
                    input_types[name] = tensor_type
        transformer.transformers_ = branches
    return {name: input_types[name] for name in names if name in input_types}


def bind_inputs(model: Any) -> InputTypes:
    """Return the graph inputs of `model`, and rewrite its column selectors to refer to them."""
    transformers = [step for step in iterate_steps(model) if isinstance(step, ColumnTransformer)]
    if not transformers:
        return {"text": StringTensorType([None, 1])}
    input_transformers = find_input_transformers(model)
    if not input_transformers:
        raise ValueError("a ColumnTransformer must be the first step of the pipeline")
    for transformer in transformers:
        if transformer not in input_transformers:
            bind_positions(transformer)
    positions = range(input_transformers[0].n_features_in_)
    names = getattr(input_transformers[0], "feature_names_in_", positions)
    return bind_columns(model, [str(name) for name in names])


def bind_positions(transformer: Any) -> None:
    """Rewrite the selectors of a ColumnTransformer that follows another step as position lists.

    Its input is one numeric tensor, so raise ValueError if it has a vectorizer.
    """
    branches = []
    for branch_name, branch, selector in transformer.transformers_:
        if any(isinstance(step, CountVectorizer) for step in iterate_steps(branch)):
            raise ValueError("a vectorizer must be in the first ColumnTransformer of the pipeline")
        branches.append((branch_name, branch, resolve_selector(transformer, selector)))
    transformer.transformers_ = branches


def parse_column_transformer(scope: Any, transformer: Any, inputs: Any, **options: Any) -> Any:
    """Call skl2onnx's parser, after setting the column count of an earlier step's output."""
    if len(inputs) == 1 and inputs[0].get_second_dimension() is None:
        inputs[0].type = FloatTensorType([None, transformer.n_features_in_])
    return sklearn_parsers_map[ColumnTransformer](scope, transformer, inputs, **options)


def merge_one_vs_rest(classifier: Any) -> Any:
    """Return a LinearSVC with the decision function of a OneVsRestClassifier of linear models.

    skl2onnx's converter treats decision values as probabilities, which changes labels. Raise
    ValueError if `classifier` is multilabel or not linear.
    """
    estimators = classifier.estimators_
    if classifier.multilabel_ or not all(hasattr(estimator, "coef_") for estimator in estimators):
        raise ValueError(
            "a OneVsRestClassifier without predict_proba must be linear and not multilabel"
        )
    merged = LinearSVC()
    merged.classes_ = classifier.classes_
    rows = [sparse.csr_matrix(estimator.coef_) for estimator in estimators]
    merged.coef_ = sparse.vstack(rows).toarray()
    merged.intercept_ = np.hstack([estimator.intercept_ for estimator in estimators])
    return merged


def negate_scores(graph: Any) -> None:
    """Negate the last output of `graph` in place, keeping its name."""
    output_name = graph.output[-1].name
    original_name = f"{output_name}_before_negation"
    for node in graph.node:
        for names in (node.input, node.output):
            names[:] = [original_name if name == output_name else name for name in names]
    graph.node.append(make_node("Neg", [original_name], [output_name]))


def export_model(model: Any) -> bytes:
    """Return the serialized ONNX graph of the fitted `model`, which is not modified."""
    for step_class in (CountVectorizer, TfidfVectorizer, TfidfTransformer):
        alias = f"Exact{step_class.__name__}"
        update_registered_converter(step_class, alias, set_output_shape, convert_text_step)
    model = deepcopy(getattr(model, "best_estimator_", model))
    last_step = model[-1] if isinstance(model, Pipeline) else None
    has_probabilities = hasattr(model, "predict_proba")
    if isinstance(last_step, OneVsRestClassifier) and not has_probabilities:
        model.steps[-1] = (model.steps[-1][0], merge_one_vs_rest(last_step))
    initial_types = list(bind_inputs(model).items())
    exported = convert_sklearn(
        model,
        name=f"ONNX({type(model).__name__})",
        initial_types=initial_types,
        target_opset=OPSETS,
        options=deepcopy(CONVERTER_OPTIONS),  # skl2onnx adds entries to it
        custom_parsers={ColumnTransformer: parse_column_transformer},
    )
    if isinstance(last_step, SVC | NuSVC) and len(model.classes_) == 2 and not has_probabilities:
        # For decision values d, skl2onnx gives [d, -d] here, and [-d, d] for other classifiers.
        negate_scores(exported.graph)
    return bytes(exported.SerializeToString())


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit("usage: python export.py MODEL.joblib OUT.onnx")
    try:
        Path(sys.argv[2]).write_bytes(export_model(joblib.load(sys.argv[1])))
    except Exception as error:
        message = str(error).partition("\n")[0] or type(error).__name__
        sys.exit(f"error: cannot export {sys.argv[1]}: {message}")
