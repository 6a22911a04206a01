"""The adapter for an .onnx file: every output of its graph, and the features inside it."""

from collections.abc import Iterator, Mapping, Sequence
from math import isnan
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
from scipy import sparse

from tfidf_spec.core.errors import SpecError, describe_error
from tfidf_spec.core.output import Output, parse_output, to_matrix
from tfidf_spec.core.protocol import Declaration, Reply, Request
from tfidf_spec.core.result import SparseRows
from tfidf_spec.models import onnx_graph
from tfidf_spec.models.instrumentation import concatenate_features
from tfidf_spec.models.sample import ModelSample
from tfidf_spec.targets.target import ArtefactReply

MAX_DENSE_CELLS = 1_000_000  # of the features in one run of the graph
MISSING_LOCALE = (
    'this machine lacks its locale; export it with the converter option locale="C.UTF-8"'
)


class OnnxAdapter:
    def __init__(self, path: str, sample: ModelSample | None) -> None:
        """Load the graph at `path`, and find its feature tensors with the baseline's `sample`.

        Raise SpecError if the file is invalid, `sample` is None, or the graph's inputs do not fit.
        """
        model = _load_graph(path)
        if sample is None:
            raise SpecError("it is already fitted; pass its baseline with --model")
        graph = model.graph
        initializers = {tensor.name for tensor in graph.initializer}
        self.input_types = {
            value.name: value.type.tensor_type
            for value in graph.input
            if value.name not in initializers
        }
        self.input_columns = _match_input_columns(self.input_types, sample)
        self.unused_columns = {n for n, column in sample.columns.items() if column.type == "unused"}
        self.fixed_batch_size = max(
            (
                tensor.shape.dim[0].dim_value
                for tensor in self.input_types.values()
                if tensor.shape.dim
            ),
            default=0,
        )
        width = sum(vectorizer.features.shape[1] for vectorizer in sample.vectorizers)
        self.batch_size = self.fixed_batch_size or max(1, MAX_DENSE_CELLS // max(width, 1000))
        self.has_libsvm_sign = onnx_graph.has_libsvm_sign(graph)

        constant_names = onnx_graph.find_constant_outputs(graph)
        self.output_names = [o.name for o in graph.output if o.name not in constant_names]
        self.rows_name: str | None = None
        if not sample.has_later_steps and len(self.output_names) == 1:
            self.rows_name = self.output_names.pop()
            self.feature_names = [self.rows_name]
        else:
            tensors = self._compute_float_matrices(model, sample.inputs)
            self.feature_names = onnx_graph.find_feature_tensors(
                graph, tensors, sample.vectorizers, self.input_columns
            )
            if sample.predicts or not sample.has_later_steps:
                self.output_names = [n for n in self.output_names if n not in self.feature_names]
        self.session = _create_session(model, self.feature_names)
        self.classes = self._read_class_list(constant_names, sample.inputs)
        self.declaration = Declaration(
            built_in=True, features=bool(self.feature_names), precision="float32"
        )

    def run(self, request: Request) -> Reply:
        """Return the graph's outputs for `request.transform`, with any features as the rows."""
        features: dict[str, list[Any]] = {name: [] for name in self.feature_names}
        outputs: dict[str, list[Any]] = {name: [] for name in self.output_names}
        for values in self._run_batches(self.session, [*features | outputs], request.transform):
            for name, chunks in features.items():
                chunks.append(_to_sparse(values[name]))
            for name, chunks in outputs.items():
                chunks.append(values[name])
        matrices = [sparse.vstack(features[name]) for name in self.feature_names]
        return ArtefactReply(
            rows=concatenate_features(matrices) if matrices else None,
            rows_name=self.rows_name,
            outputs=tuple(self._to_output(name, chunks) for name, chunks in outputs.items()),
        )

    def _compute_float_matrices(self, model: Any, inputs: list[Any]) -> dict[str, Any]:
        """Run the graph. Return, by name, each 2-D float tensor with a row for each of `inputs`."""
        names = [name for node in model.graph.node for name in node.output if name]
        batches = list(self._run_batches(_create_session(model, names), names, inputs))
        matrices = {}
        for name in names:
            chunks = [batch[name] for batch in batches]
            if all(map(_is_float_matrix, chunks)) and len({c.shape[1] for c in chunks}) == 1:
                if sum(map(len, chunks)) == len(inputs):
                    matrices[name] = np.concatenate(chunks)
        return matrices

    def _read_class_list(self, constant_names: list[str], inputs: list[Any]) -> list[Any]:
        """Return the classes that the graph gives as its one constant tensor, or []."""
        if len(constant_names) != 1:
            return []
        [value] = self.session.run(constant_names, self._build_feed(inputs[: self.batch_size]))
        # With several targets, it is a list of tensors.
        return list(value.ravel().tolist()) if isinstance(value, np.ndarray) else []

    def _run_batches(
        self, session: Any, names: list[str], inputs: Sequence[Any]
    ) -> Iterator[dict[str, Any]]:
        """Yield the tensors `names` for each batch of `inputs`, without the rows of padding."""
        for start in range(0, len(inputs), self.batch_size):
            batch = inputs[start : start + self.batch_size]
            row_count = len(batch) if self.fixed_batch_size else None
            values = session.run(names, self._build_feed(batch))
            yield {
                name: _to_rows(value)[:row_count] for name, value in zip(names, values, strict=True)
            }

    def _build_feed(self, batch: Sequence[Any]) -> dict[str, Any]:
        """Return {graph input name: array} for `batch`, in each input's element type and rank.

        A fixed batch size is reached by repeating the last input. In a numeric input for a column
        that the model does not use, NaN or a non-numeric value becomes 0.
        """
        padded = [*batch, *[batch[-1]] * (self.fixed_batch_size - len(batch))]
        feed = {}
        for name, tensor_type in self.input_types.items():
            column = self.input_columns.get(name)
            values = [item[column] if column else item for item in padded]
            if tensor_type.elem_type == onnx.TensorProto.STRING:
                values = list(map(str, values))
            elif column in self.unused_columns:  # whose type the exporter had to guess
                values = [v if isinstance(v, int | float) and not isnan(v) else 0 for v in values]
            array = np.array(values, onnx.helper.tensor_dtype_to_np_dtype(tensor_type.elem_type))
            feed[name] = array if len(tensor_type.shape.dim) == 1 else array.reshape(-1, 1)
        return feed

    def _to_output(self, name: str, chunks: list[Any]) -> Output:
        """Concatenate the batches of output `name`: as scores if lists or floats, else as labels.

        Scores are negated if `has_libsvm_sign` is set.
        """
        if isinstance(chunks[0], list):
            output = parse_output(name, "scores", [row for chunk in chunks for row in chunk])
        else:
            values = np.concatenate(chunks)
            kind: Any = "scores" if values.dtype.kind == "f" else "labels"
            output = parse_output(name, kind, values, self.classes)
        if self.has_libsvm_sign and output.kind == "scores":
            return output._replace(values=-output.values)
        return output


def _load_graph(path: str) -> Any:
    """Return the ONNX ModelProto at `path` with its external data, or raise SpecError."""
    if not Path(path).is_file():
        raise SpecError(f"there is no file {path}")
    try:
        model = onnx.load(path, load_external_data=False)
    except Exception:
        raise SpecError("it is not an ONNX file") from None
    if not model.graph.node:
        raise SpecError("it is not an ONNX file")
    try:
        onnx.load_external_data_for_model(model, str(Path(path).parent))
    except Exception as error:
        raise SpecError(f"its external data cannot be read: {describe_error(error)}") from None
    return model


def _create_session(model: Any, extra_outputs: list[str]) -> Any:
    """Return a single-threaded ONNX Runtime session that also outputs the `extra_outputs` tensors.

    `model` is left unchanged. Raise SpecError if the graph needs a locale that is not installed.
    """
    outputs = model.graph.output
    original_names = [output.name for output in outputs]
    outputs.extend(onnx.ValueInfoProto(name=name) for name in {*extra_outputs} - {*original_names})
    serialized = model.SerializeToString()
    del outputs[len(original_names) :]
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    options.intra_op_num_threads = 1
    try:
        return onnxruntime.InferenceSession(serialized, options)
    except Exception as error:
        if "locale" in str(error):
            raise SpecError(MISSING_LOCALE) from None
        raise


def _match_input_columns(input_types: Mapping[str, Any], sample: ModelSample) -> dict[str, str]:
    """Return the model's column name by graph input name, or {} for a model over plain text.

    Raise SpecError if an input matches no column, or for plain text, unless there is exactly one
    input and it is a string.
    """
    if not sample.columns:
        if [tensor.elem_type for tensor in input_types.values()] != [onnx.TensorProto.STRING]:
            raise SpecError("its graph must have one input, which is text")
        return {}
    columns: dict[str, str] = {}
    for name in sample.columns:
        # skl2onnx replaces other characters than letters and digits, and prefixes a digit.
        sanitized = "".join(character if character.isalnum() else "_" for character in name)
        columns |= dict.fromkeys([sanitized, f"_{sanitized}"], name)
    columns |= {name: name for name in sample.columns}
    for name in input_types:
        if name not in columns:
            raise SpecError(
                f"its input {name!r} is none of the model's columns, {[*sample.columns]}"
            )
    return {name: columns[name] for name in input_types}


def _is_float_matrix(value: Any) -> bool:
    """Return whether `value` is a 2-D NumPy array with a floating-point dtype."""
    return isinstance(value, np.ndarray) and value.ndim == 2 and value.dtype.kind == "f"


def _to_rows(value: Any) -> Any:
    """Return a graph value with one item per input. A list of matrices is concatenated."""
    if not isinstance(value, list):
        return np.atleast_1d(value)
    return to_matrix(value, None) if value and np.ndim(value[0]) == 2 else value


def _to_sparse(dense: Any) -> Any:
    """Return the 2-D array `dense` as a SciPy CSR matrix."""
    rows, _ = SparseRows.from_matrix(dense)
    return sparse.csr_matrix((rows.weights, rows.columns, rows.starts), dense.shape)
