"""The forms in which an implementation is passed to the gate.

Each `build_*` function takes a random generator, an `Implementation` and a directory for its
files, and returns an `Artefact`. It raises `RejectedDraw` if the form cannot hold that
implementation.
"""

import csv
import json
import socketserver
import sys
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Thread
from types import SimpleNamespace

import numpy as np
import scipy.sparse

from differential.corruptions import require_condition
from differential.models import Outputs, compute_outputs, get_feature_steps, unwrap_estimator
from tfidf_spec import Declaration, Reply

# Forwards each line of stdin to the Unix socket argv[1], and each line of the reply to stdout.
RELAY_PROGRAM = """
import socket, sys
connection = socket.socket(socket.AF_UNIX)
connection.connect(sys.argv[1])
replies = connection.makefile("rb")
for line in sys.stdin.buffer:
    connection.sendall(line)
    sys.stdout.buffer.write(replies.readline())
    sys.stdout.buffer.flush()
"""


@dataclass
class Artefact:
    """A target for the gate, with the outputs that it gives on the model's corpus.

    Entering `target_context` returns the target. `output_mapping` is the gate's `outputs` setting.
    If `gives_max_proba` is true, the target gives only the maximum of each row of `outputs.scores`.
    If `has_unmapped_output` is true, `output_mapping` lacks an entry that the gate needs.
    """

    description: str
    target_context: AbstractContextManager
    outputs: Outputs
    output_mapping: dict[str, str] = field(default_factory=dict)
    gives_max_proba: bool = False
    has_unmapped_output: bool = False
    is_float32: bool = False


@dataclass
class ScoreFormat:
    """How a reply or a table presents a matrix of scores.

    `layout` is "number" (one column), "max" (the maximum of each row), "array", or "mapping" (by
    class). `columns` has the indices of the columns that are given, in their order. `method` is
    the METHOD that the gate needs to be told, or None if its default applies.
    """

    layout: str
    columns: list[int]
    method: str | None = None


def draw_parts(random, implementation):
    """Return a non-empty subset of "features", "labels" and "scores" that the model has."""
    probabilities = {"features": 0.35}
    if implementation.model.classes:
        probabilities["labels"] = 0.55
    if implementation.score_method:
        probabilities["scores"] = 0.65
    while True:
        parts = [part for part, chance in probabilities.items() if random.random() < chance]
        if parts:
            return parts


def select_outputs(implementation, parts):
    """Return the outputs of `implementation` on the model's corpus that are named in `parts`."""
    outputs = implementation.compute_outputs(implementation.model.documents)
    if "features" in parts:
        parts = [*parts, "terms"]
    return Outputs(**{part: getattr(outputs, part) for part in parts})


def has_derived_features(model):
    """Return whether the final estimator's input differs in shape from the vectorizer's output."""
    return model.targets is not None and "svd" in get_feature_steps(model.estimator).named_steps


def draw_score_format(random, implementation):
    """Return a random format for the scores of `implementation`."""
    model, method = implementation.model, implementation.score_method
    if method == "predict":
        return ScoreFormat("number", [0], "predict")
    explicit_method = None if method == model.score_methods[0] else method
    is_binary = len(model.classes) == 2
    if is_binary and method == "decision_function":
        return ScoreFormat("number", [0], explicit_method)
    columns = list(range(len(model.classes)))
    formats = [ScoreFormat("mapping", random.sample(columns, len(columns)), explicit_method)] * 2
    if implementation.omits_nan_scores:
        return formats[0]
    formats.append(ScoreFormat("array", columns, explicit_method))
    if method == "predict_proba":
        formats.append(ScoreFormat("max", columns, "max_proba"))
    if is_binary:
        formats += [ScoreFormat("number", [1])] * 3
        formats.append(ScoreFormat("number", [0], f"predict_proba:{model.classes[0]}"))
        formats.append(ScoreFormat("mapping", [random.choice(columns)]))
    return random.choice(formats)


def format_scores(scores, score_format, implementation):
    """Return the matrix `scores` in `score_format`, as a list with an item per document."""
    if score_format.layout == "number":
        return scores[:, score_format.columns[0]].tolist()
    if score_format.layout == "max":
        return scores.max(axis=1).tolist()
    if score_format.layout == "array":
        return scores.tolist()
    return [
        {
            implementation.model.classes[column]: row[column]
            for column in score_format.columns
            if not (implementation.omits_nan_scores and np.isnan(row[column]))
        }
        for row in scores.tolist()
    ]


def build_pipeline(random, implementation, directory):
    """Return the scikit-learn estimator itself, or only its steps that compute features."""
    model, estimator = implementation.model, implementation.estimator
    if model.targets is None or random.random() < 0.2:
        require_condition(not has_derived_features(model))
        steps = get_feature_steps(estimator)
        target = steps[0] if len(steps) == 1 else steps
        return Artefact(
            "features", nullcontext(target), select_outputs(implementation, ["features"])
        )
    require_condition(implementation.score_method == model.score_methods[0])
    outputs = select_outputs(implementation, ["features", "labels", "scores"])
    return Artefact("all outputs", nullcontext(estimator), outputs)


def build_object(random, implementation, directory):
    """Return an object that has some of an estimator's methods, and no steps to inspect."""
    parts = draw_parts(random, implementation)
    require_condition("features" not in parts or not has_derived_features(implementation.model))

    def transform(documents):
        return implementation.compute_outputs(documents).features

    def predict(documents):
        return np.array(implementation.compute_outputs(documents).labels)

    def compute_scores(documents):
        scores = implementation.compute_outputs(documents).scores
        return scores[:, 0] if scores.shape[1] == 1 else scores

    methods = {}
    if "features" in parts:
        methods["transform"] = transform
    if "labels" in parts:
        methods["predict"] = predict
    if "scores" in parts:
        methods[implementation.score_method] = compute_scores
    require_condition(list(methods) != ["decision_function"])  # which is not a documented target
    target = SimpleNamespace(**methods)
    return Artefact(", ".join(methods), nullcontext(target), select_outputs(implementation, parts))


class Service:
    """An adapter with the model built in, whose replies have the outputs named in `parts`.

    `row_layout` is "array", "sparse", or "mapping" (by term).
    """

    def __init__(self, implementation, parts, row_layout, score_format):
        self.declaration = Declaration(built_in=True, features="features" in parts)
        self.implementation = implementation
        self.parts = parts
        self.row_layout = row_layout
        self.score_format = score_format

    def compute_reply_fields(self, documents):
        outputs = self.implementation.compute_outputs(documents)
        fields = {}
        if "features" in self.parts:
            fields["rows"] = outputs.features.tolist()
            if self.row_layout == "sparse":
                fields["rows"] = scipy.sparse.csr_matrix(outputs.features)
            elif self.row_layout == "mapping":
                fields["terms"] = outputs.terms
                fields["rows"] = [
                    {term: value for term, value in zip(outputs.terms, row, strict=True) if value}
                    for row in fields["rows"]
                ]
        if "labels" in self.parts:
            fields["labels"] = outputs.labels
        if "scores" in self.parts:
            fields["scores"] = format_scores(outputs.scores, self.score_format, self.implementation)
        return fields

    def run(self, request):
        return Reply(**self.compute_reply_fields(request.transform))


def draw_service(random, implementation, row_layouts, open_target):
    """Return an artefact for a random `Service`, whose context is `open_target(service)`."""
    model = implementation.model
    parts = draw_parts(random, implementation)
    outputs = select_outputs(implementation, parts)
    row_layout = random.choice(row_layouts if outputs.terms is None else [*row_layouts, "mapping"])
    score_format = draw_score_format(random, implementation) if "scores" in parts else None
    service = Service(implementation, parts, row_layout, score_format)
    artefact = Artefact(
        f"{parts}, {row_layout} rows, {score_format}", open_target(service), outputs
    )
    if "features" in parts and has_derived_features(model):
        artefact.output_mapping["rows"] = "transform:scale"
    if score_format is not None:
        artefact.gives_max_proba = score_format.layout == "max"
        if artefact.gives_max_proba and len(model.classes) > 2 and random.random() < 0.5:
            artefact.has_unmapped_output = True
        elif score_format.method is not None:
            artefact.output_mapping["scores"] = score_format.method
    return artefact


def build_service(random, implementation, directory):
    """Return a Python adapter."""
    return draw_service(random, implementation, ["array", "sparse"], nullcontext)


@contextmanager
def serve_protocol(service):
    """Serve `service` from a thread, and yield the command of a program that relays to it."""

    class RequestHandler(socketserver.StreamRequestHandler):
        def handle(self):
            for line in self.rfile:
                request = json.loads(line)
                if "protocol" in request:
                    declaration = {"built_in": True, "features": "features" in service.parts}
                    reply = {"protocol": 1, "declaration": declaration}
                else:
                    reply = service.compute_reply_fields(request["transform"])
                    reply["id"] = request["id"]
                self.wfile.write(json.dumps(reply).replace("NaN", "null").encode() + b"\n")

    # pytest's tmp_path can exceed the maximum length of a socket path.
    with TemporaryDirectory() as directory:
        socket_path = str(Path(directory, "socket"))
        with socketserver.ThreadingUnixStreamServer(socket_path, RequestHandler) as server:
            server.daemon_threads = True
            Thread(target=server.serve_forever, kwargs={"poll_interval": 0.01}).start()
            try:
                yield [sys.executable, "-I", "-S", "-c", RELAY_PROGRAM, socket_path]
            finally:
                server.shutdown()


def build_program(random, implementation, directory):
    """Return a program on the wire protocol."""
    artefact = draw_service(random, implementation, ["array"], serve_protocol)
    scores = artefact.outputs.scores
    require_condition(scores is None or not np.isinf(scores).any())  # JSON has no infinity
    return artefact


def write_csv(path, header, rows):
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([header, *rows])


def build_weight_table(random, implementation, directory):
    """Return a long or wide CSV file of features."""
    outputs = select_outputs(implementation, ["features"])
    require_condition(outputs.terms and not any(term != term.strip() for term in outputs.terms))
    path = directory / "weights.csv"
    layout = random.choice(["long", "wide"])
    if layout == "long":
        rows = [
            (row, outputs.terms[column], outputs.features[row, column])
            for row, column in np.argwhere(outputs.features)
        ]
        write_csv(path, ["doc", "term", "weight"], rows)
    else:
        rows = [(index, *row) for index, row in enumerate(outputs.features.tolist())]
        write_csv(path, ["", *outputs.terms], rows)
    return Artefact(f"{layout} weights", nullcontext(str(path)), outputs)


def draw_label_formatter(random, classes):
    """Return a function that writes a label as Python, R, Spark or DuckDB does."""
    formatters = [str]
    if isinstance(classes[0], bool):
        formatters += [lambda label: str(label).upper(), lambda label: str(label).lower()]
    elif isinstance(classes[0], int):
        formatters.append(lambda label: f"{label:.1f}")
    return random.choice(formatters)


def build_prediction_table(random, implementation, directory, parts):
    """Return a CSV file with the labels or scores that `parts` names."""
    model = implementation.model
    path = directory / "predictions.csv"
    artefact = Artefact("", nullcontext(str(path)), select_outputs(implementation, parts))
    columns = {}
    if random.random() < 0.3:
        columns["id"] = range(len(model.documents))
    if "labels" in parts:
        format_label = draw_label_formatter(random, model.classes)
        name = random.choice(["label", "prediction", "y_pred"])
        if name != "label" and random.random() < 0.3:
            # A second column of classes: either unrelated and ignored, or the model's own labels.
            if random.random() < 0.5:
                other_labels = random.choices(model.classes, k=len(model.documents))
                artefact.output_mapping["label"] = "ignore"
            else:
                other_labels = model.predict_labels()
            columns["label"] = map(format_label, other_labels)
        columns[name] = map(format_label, artefact.outputs.labels)
    if "scores" in parts:
        score_format = draw_score_format(random, implementation)
        scores = format_scores(artefact.outputs.scores, score_format, implementation)
        require_condition(score_format.layout != "array")
        artefact.gives_max_proba = score_format.layout == "max"
        if score_format.layout == "mapping":
            require_condition(implementation.score_method == "predict_proba")
            columns |= {f"p_{label}": [row[label] for row in scores] for label in scores[0]}
        elif score_format.method == "predict":
            columns["prediction"] = scores
        else:
            columns["score"] = scores
            if score_format.method is not None:
                artefact.output_mapping["score"] = score_format.method
    write_csv(path, columns, zip(*columns.values(), strict=True))
    artefact.description = f"columns {list(columns)}"
    return artefact


def build_table(random, implementation, directory):
    """Return a table of weights or of predictions."""
    parts = draw_parts(random, implementation)
    if parts == ["features"]:
        return build_weight_table(random, implementation, directory)
    parts = [part for part in parts if part != "features"]
    return build_prediction_table(random, implementation, directory, parts)


def build_onnx(random, implementation, directory):
    """Return skl2onnx's export of the features, or of the pipeline with labels, scores or both.

    The export has skl2onnx's own deviations, so its outputs are obtained by running it. The gate
    reads features inside the graph, so they are always among the outputs.
    """
    from differential import graphs  # needs the onnx extra

    model = implementation.model
    parts = draw_parts(random, implementation)
    feature_steps = get_feature_steps(implementation.estimator)
    graph = graphs.export_graph(feature_steps, model)
    outputs = Outputs(features=graphs.run_graph(graph, model)[0].astype(float))
    if parts == ["features"]:
        require_condition(not has_derived_features(model))
        # The only output is mapped by its shape, so another width could also be an error.
        baseline_outputs = compute_outputs(model.estimator, model.documents, None)
        require_condition(outputs.features.shape == baseline_outputs.features.shape)
    else:
        require_condition(implementation.score_method == model.score_methods[0])
        graph = graphs.export_graph(
            unwrap_estimator(implementation.estimator), model, use_zipmap=random.random() < 0.5
        )
        if not implementation.has_sigmoid:
            require_condition(
                "labels" in parts
            )  # logits of both classes have no single decision rule
            graphs.remove_post_transform(graph)
        if model.classes is None:
            outputs.scores = graphs.run_graph(graph, model)[0].astype(float)
        else:
            labels, scores = graphs.run_graph(graph, model)
            label_output, score_output = graph.graph.output
            if "labels" in parts:
                outputs.labels = labels.tolist()
            else:
                graph.graph.output.remove(label_output)
            if "scores" in parts:
                outputs.scores = graphs.to_score_matrix(scores, model)
            else:
                graph.graph.output.remove(score_output)
    path = directory / "model.onnx"
    path.write_bytes(graph.SerializeToString())
    description = f"outputs {[output.name for output in graph.graph.output]}"
    return Artefact(description, nullcontext(str(path)), outputs, is_float32=True)


ARTEFACT_BUILDERS = {
    "pipeline": build_pipeline,
    "object": build_object,
    "service": build_service,
    "program": build_program,
    "table": build_table,
    "onnx": build_onnx,
}
