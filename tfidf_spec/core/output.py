"""An output of the steps after a vectorizer: labels, scores or the features of a later step."""

import re
from collections.abc import Mapping, Sequence
from math import nan
from typing import Any, Literal, NamedTuple

import numpy as np

from tfidf_spec.core.errors import MalformedResult

OutputKind = Literal["features", "labels", "scores"]
OUTPUT_KINDS: tuple[OutputKind, ...] = ("features", "labels", "scores")
# The methods of a scikit-learn model. The `predict` of a regressor returns scores.
MODEL_METHODS: dict[str, OutputKind] = {
    "predict": "labels",
    "predict_proba": "scores",
    "decision_function": "scores",
    "transform": "features",
}
METHOD_SYNTAX = (
    "predict, predict_proba, predict_proba:CLASS, max_proba, decision_function, transform,"
    " transform:STEP or ignore"
)
METHOD_PATTERN = "predict|max_proba|ignore|(?:predict_proba|decision_function|transform)(?::.+)?"


class Output(NamedTuple):
    """One named output of an artefact for a batch of documents."""

    name: str  # of the method, graph output, table column or reply field
    kind: OutputKind
    values: Any  # a dense or sparse matrix with one row per document
    classes: tuple[Any, ...] = ()  # the artefact's class name for each column, if it gives any
    printed_digits: tuple[int | None, int] = (None, 17)  # decimals and significant digits
    # Set by the output mapping:
    method: str = ""  # the model's method that it is compared with
    columns: tuple[int, ...] | None = None  # the columns of that method's result; None for all

    def select_rows(self, rows: Any) -> "Output":
        """Return a copy with only the rows of `values` at the indices `rows`."""
        return self._replace(values=self.values[rows])


def parse_output(name: str, kind: OutputKind, values: Any, classes: Sequence[Any] = ()) -> Output:
    """Convert one value, list or class-to-score mapping per document to an Output.

    Mappings give the kind "scores", with their keys as classes. Otherwise `classes` is kept only
    if it has one item per column. Raise MalformedResult if `values` is not a valid matrix.
    """
    try:
        if isinstance(values, list) and values and isinstance(values[0], Mapping):
            return _parse_scores_by_class(name, values)
        matrix = to_matrix(values, object if kind == "labels" else np.float64)
    except (ValueError, TypeError, AttributeError) as error:
        raise MalformedResult(
            get_output_rule(kind), f"{name} that are not a table: {error}"
        ) from None
    return Output(name, kind, matrix, tuple(classes) if len(classes) == matrix.shape[1] else ())


def parse_output_assignment(assignment: str) -> tuple[str, str]:
    """Split the NAME=METHOD argument of --output into (name, method).

    NAME and the CLASS of a method may contain "=". Raise ValueError if no valid METHOD follows.
    """
    match = re.fullmatch(f"(.+?)=({METHOD_PATTERN})", assignment)
    if match is None:
        raise ValueError(
            f"an output needs NAME=METHOD, not {assignment!r}; METHOD is {METHOD_SYNTAX}"
        )
    return match[1], match[2]


def get_output_rule(kind: OutputKind) -> str:
    """Return the rule id "predict.label" for the `kind` "labels", otherwise "predict.score"."""
    return "predict.label" if kind == "labels" else "predict.score"


def to_matrix(values: Any, dtype: Any) -> Any:
    """Return `values` as a 2-D array of `dtype`, with one row per item along its first axis.

    A list of matrices, one per target, is concatenated horizontally. A sparse matrix becomes CSR
    and keeps its own dtype, unless `dtype` is object.
    """
    if hasattr(values, "tocsr"):
        return values.toarray().astype(object) if dtype is object else values.tocsr()
    if isinstance(values, list) and values and np.ndim(values[0]) == 2:
        values = np.hstack(values)
    array = np.asarray(values, dtype)
    return array.reshape(len(array), array[:1].size)


def _parse_scores_by_class(name: str, rows: list[Mapping[Any, Any]]) -> Output:
    """Return a "scores" Output with a column per class in any row, and NaN where a row lacks it.

    Raise ValueError if every row is empty.
    """
    classes = tuple(dict.fromkeys(key for row in rows for key in row))
    if not classes:
        raise ValueError("no document has a score")
    values = np.array([[row.get(key, nan) for key in classes] for row in rows], np.float64)
    return Output(name, "scores", values, classes)
