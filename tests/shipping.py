"""Training data, small fitted models, and helpers that turn them into artefacts.

The functions and classes at the end stand for a user's code inside a model. They are defined
here so that a `tfidf-spec` subprocess can unpickle the models that refer to them.
"""

import re

import joblib
import numpy as np
from prerequisites import require_module
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from tfidf_spec import Declaration, Reply
from tfidf_spec.cases.generators.volume import generate_zipf_corpus

TEXTS = [text or "zq" for text in generate_zipf_corpus("shipping", 300, 30)]
TEXT_LENGTHS = np.array([len(text) for text in TEXTS])
LABELS = np.where(TEXT_LENGTHS > 40, "spam", "ham")
TERNARY_LABELS = np.array(["low", "mid", "top"])[np.digitize(TEXT_LENGTHS, [20, 70])]
MULTILABEL_TARGETS = np.c_[LABELS == "spam", TEXT_LENGTHS % 2, TEXT_LENGTHS % 3 == 0].astype(int)
# The RE2 equivalent of scikit-learn's default token_pattern.
UNICODE_TOKEN_PATTERN = r"[\pL\pN_]{2,}"
MODEL_FLAG = "--model=model.joblib"


def fit_pipeline(*steps, targets=LABELS, **vectorizer_options):
    """Fit a TfidfVectorizer and then `steps` (default: a logistic regression) on TEXTS."""
    steps = steps or [LogisticRegression(alpha=1 / 30)]
    return make_pipeline(TfidfVectorizer(**vectorizer_options), *steps).fit(TEXTS, targets)


def save_inputs(directory, texts=TEXTS, **objects):
    """Write `texts` to c.txt in `directory`, and each of `objects` to <its name>.joblib."""
    (directory / "c.txt").write_text("\n".join(texts), "utf-8")
    for name, value in objects.items():
        joblib.dump(value, directory / f"{name}.joblib")


def export_onnx(
    model,
    path,
    tokenexp=UNICODE_TOKEN_PATTERN,
    inputs=None,
    batch_size=None,
    options=None,
    **converter_arguments,
):
    """Convert `model` with skl2onnx and write the graph to `path`.

    `tokenexp=None` selects skl2onnx's default tokenization. `inputs` defaults to one string column
    of `batch_size` rows (None: any number). `options` are skl2onnx's, by estimator class.
    """
    require_module("skl2onnx")
    from skl2onnx import to_onnx
    from skl2onnx.common.data_types import StringTensorType

    text_options = {"locale": "C.UTF-8", "tokenexp": tokenexp}
    options = {TfidfVectorizer: text_options, CountVectorizer: text_options, **(options or {})}
    inputs = inputs or [("text", StringTensorType([batch_size, 1]))]
    graph = to_onnx(model, initial_types=inputs, options=options, **converter_arguments)
    path.write_bytes(graph.SerializeToString())


def fill_reasons(config_path, reason="known"):
    """Set each empty `reason` that --write-deviations left in the config at `config_path`."""
    content = config_path.read_text("utf-8")
    config_path.write_text(content.replace('reason = ""', f'reason = "{reason}"'), "utf-8")


def get_rules(verdict):
    """Return the rule id of each finding of `verdict`, in the order of its JSON report."""
    return [finding["rule"] for finding in verdict.to_json()["findings"]]


def collapse_whitespace(text):
    """Return `text` on one line, so that a substring test does not depend on line wrapping."""
    return " ".join(text.split())


class Service:
    """An object whose only methods are the functions in `methods`."""

    def __init__(self, **methods):
        vars(self).update(methods)


class ReplyAdapter:
    """An adapter whose `Reply` has a field for each of `functions`, called with the documents."""

    def __init__(self, **functions):
        self.functions = functions
        self.declaration = Declaration(built_in=True, features="rows" in functions)

    def run(self, request):
        documents = list(request.transform)
        return Reply(**{field: function(documents) for field, function in self.functions.items()})


class PlainCountVectorizer(CountVectorizer):
    """A subclass that overrides nothing."""


class CustomStopWordsVectorizer(TfidfVectorizer):
    def get_stop_words(self):
        return frozenset({"red"})


def tokenize_words(text):
    return re.findall(r"\w\w+", text)


def tokenize_lemmas(text):
    """Return the words of `text`, with "mice" replaced by "mouse"."""
    return ["mouse" if word == "mice" else word for word in tokenize_words(text)]


def select_body(frame):
    return frame["body"]


def select_size(frame):
    """A ColumnTransformer selector: return the names of the columns to pass to its step."""
    return [name for name in frame.columns if name == "size"]
