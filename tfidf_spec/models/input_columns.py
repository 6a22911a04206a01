"""Find out which columns a model takes, of which types, and which vectorizer reads each."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from importlib.util import find_spec
from itertools import combinations, islice
from typing import Any

import numpy as np

from tfidf_spec.core.columns import (
    TEXT,
    Columns,
    InputColumn,
    build_inputs,
    get_text_columns,
    to_model_input,
)
from tfidf_spec.models.estimators import is_container, is_vectorizer, iter_estimators
from tfidf_spec.models.instrumentation import InstrumentedModel, VectorizerHook
from tfidf_spec.targets.estimator import PROBE_DOCUMENTS
from tfidf_spec.targets.inspection import is_pipeline

MARKER = "Café, <b>42</b> Marker"  # which most text processing would change
MAX_DISCOVERED_COLUMNS = 50
MAX_TRIALS = 200  # assignments of text to the columns that the user's code reads
# For each input position of a step, the model's column that it derives from, if any single one.
Sources = list[str | None]


def activate_with_inferred_columns(model: InstrumentedModel) -> None:
    """Infer the input columns of `model`, activate it, and set the text column of each hook.

    This runs `model` on probe documents. Raise SpecError if it is not fitted or fails on them.
    """
    columns = _infer_columns(model)
    model.activate_hooks(columns, build_inputs(PROBE_DOCUMENTS, columns))
    _locate_text_columns(model)


def _infer_columns(model: InstrumentedModel) -> Columns:
    """Return the columns that `model` takes, with types found by tracing and running it.

    Return {} for a model over plain text, or if it declares no columns and none can be discovered.
    """
    labels = _get_declared_labels(model.estimator)
    if not labels:
        if _try_model(model, {}) is None or not find_spec("pandas"):
            return {}
        return _discover_columns(model)
    columns = {str(label): InputColumn("unused") for label in labels}
    _trace_step(model.estimator, list(columns), columns)
    if isinstance(labels[0], int):
        columns = {name: replace(column, position=int(name)) for name, column in columns.items()}
    for candidate in _iter_type_assignments(columns):
        if _try_model(model, candidate) is None:
            return _add_text_columns(model, candidate)
    return columns


def _get_declared_labels(estimator: Any) -> list[Any]:
    """Return the input column names or indices that `estimator` recorded in training, or []."""
    if hasattr(estimator, "feature_names_in_"):
        return list(estimator.feature_names_in_)
    for inner in iter_estimators(estimator):
        if is_vectorizer(inner):
            break
        if hasattr(inner, "transformers_"):
            return list(getattr(inner, "feature_names_in_", range(inner.n_features_in_)))
    return []


def _trace_step(step: Any, sources: Sources, columns: dict[str, InputColumn]) -> Sources:
    """Record in `columns` the type with which `step` uses each of its input `sources`.

    Return the model's column (or None) for each of its output columns, or [] if none is traceable.
    """
    if step is None or step == "passthrough" or _is_identity(step):
        return sources
    if is_pipeline(step):
        for _, inner in step.steps:
            sources = _trace_step(inner, sources, columns)
        return sources
    names = getattr(step, "feature_names_in_", ())
    if any(name in columns for name in names) and (not sources or set(names) <= set(columns)):
        sources = [name if name in columns else None for name in names]
    if hasattr(step, "transformers_"):
        return _trace_column_transformer(step, sources, columns)
    if inner_models := _get_inner_models(step):
        for inner in inner_models:
            _record_use(_trace_step(inner, sources, columns), InputColumn("number"), columns)
        return []
    if is_vectorizer(step):
        _record_use(sources, TEXT, columns)
    elif hasattr(step, "categories_"):
        for source, categories in zip(sources, step.categories_, strict=False):
            _record_use([source], InputColumn("category", tuple(categories.tolist())), columns)
    elif hasattr(step, "statistics_"):  # an imputer, which keeps the type of each column
        _record_use(sources, InputColumn("unknown"), columns)
        return sources
    elif is_container(step) and not hasattr(step, "func"):
        _record_use(sources, InputColumn("number"), columns)
    else:
        _record_use(sources, InputColumn("unknown"), columns)
    return []


def _trace_column_transformer(
    transformer: Any, sources: Sources, columns: dict[str, InputColumn]
) -> Sources:
    """Record in `columns` the types that the branches of a ColumnTransformer use as input.

    Return the model's column for each of its output columns, or None where that is not traceable.
    """
    import pandas as pd

    names = getattr(transformer, "feature_names_in_", range(transformer.n_features_in_))
    if len(sources) != len(names):
        sources = [None] * len(names)
    by_name = pd.Series(sources, index=names, dtype=object)
    output: Sources = []
    for name, step, selector in transformer.transformers_:
        if step == "drop":
            continue
        selected = [s if isinstance(s, str) else None for s in _apply_selector(by_name, selector)]
        passed_on = _trace_step(step, selected, columns)
        _record_use(passed_on, InputColumn("unknown"), columns)
        span = transformer.output_indices_[name]
        width = span.stop - span.start
        output += passed_on if len(passed_on) == width else [None] * width
    return output


def _apply_selector(values: Any, selector: Any) -> list[Any]:
    """Apply a ColumnTransformer's selector (names, positions, a mask or a slice) to a Series."""
    if isinstance(selector, slice):
        is_by_name = isinstance(selector.start or selector.stop, str)
    else:
        selector = list(selector) if np.ndim(selector) else [selector]
        is_by_name = any(isinstance(item, str) for item in selector)
    return list(values.loc[selector] if is_by_name else values.iloc[selector])


def _get_inner_models(step: Any) -> list[Any]:
    """Return the estimators that `step` passes its input to unchanged, or [] if there are none.

    These are the undropped branches of a FeatureUnion, or a container's first fitted pipeline.
    """
    if hasattr(step, "transformer_list"):
        return [inner for _, inner in step.transformer_list if inner != "drop"]
    if not is_container(step):
        return []
    return [inner for inner in iter_estimators(step) if is_pipeline(inner) and _is_fitted(inner)][
        :1
    ]


def _is_fitted(pipeline: Any) -> bool:
    """Return whether the scikit-learn `pipeline` reports that it is fitted."""
    return bool(pipeline.__sklearn_is_fitted__())


def _is_identity(step: Any) -> bool:
    """Return whether `step` is a FunctionTransformer with func=None, which returns its input."""
    return is_container(step) and getattr(step, "func", "") is None


def _record_use(sources: Sources, use: InputColumn, columns: dict[str, InputColumn]) -> None:
    """Set `columns[name]` to `use` for each name in `sources` whose type has lower precedence.

    In ascending precedence: unused, unknown, number, category, text.
    """
    precedence = ["unused", "unknown", "number", "category", "text"]
    for name in sources:
        if name and precedence.index(use.type) > precedence.index(columns[name].type):
            columns[name] = use


def _iter_type_assignments(columns: Columns) -> Iterator[Columns]:
    """Yield copies of `columns` with each subset of the "unknown" ones as text, smallest first.

    Each copy has at least one text column. Stop after MAX_TRIALS copies.
    """
    unknown = [name for name, column in columns.items() if column.type == "unknown"]
    min_size = 0 if get_text_columns(columns) else 1
    sizes = range(min_size, len(unknown) + 1)
    subsets = (subset for size in sizes for subset in combinations(unknown, size))
    for subset in islice(subsets, MAX_TRIALS):
        yield _with_text_columns(columns, subset)


def _add_text_columns(model: InstrumentedModel, columns: Columns) -> Columns:
    """Return `columns` with each unknown one as text if its text reaches a vectorizer."""
    for name in [name for name, column in columns.items() if column.type == "unknown"]:
        candidate = _with_text_columns(columns, [name])
        if _try_model(model, candidate, build_inputs([MARKER], candidate, name)) is None:
            if any(MARKER.lower() in _get_received_text(hook).lower() for hook in model.hooks):
                columns = candidate
    return columns


def _discover_columns(model: InstrumentedModel) -> Columns:
    """Return the columns that `model` looks up in a DataFrame, inferred from its exceptions.

    Return {} if no attempt succeeds, or if it looks up none or over MAX_DISCOVERED_COLUMNS.
    """
    columns: Columns = {"": TEXT}  # so that the first call passes a DataFrame
    while len(columns) <= MAX_DISCOVERED_COLUMNS:
        missing_names: list[str] = []
        for candidate in _iter_type_assignments(columns):
            error = _try_model(model, candidate)
            if error is None:
                return {} if "" in columns else _add_text_columns(model, candidate)
            missing_names = [name for name in _get_missing_names(error) if name not in columns]
            if missing_names:
                break
        if not missing_names:
            break
        columns = {name: InputColumn("unknown") for name in [*columns, *missing_names] if name}
    return {}


def _get_missing_names(error: Exception) -> list[str]:
    """Return the quoted names in a KeyError, or the attribute in a DataFrame's AttributeError.

    These are taken to be missing columns. Return [] for any other `error`.
    """
    if isinstance(error, AttributeError) and "DataFrame" in str(error) and error.name:
        return [error.name]
    if not isinstance(error, KeyError):
        return []
    return re.findall(r"'([^']+)'", str(error).partition("dtype=")[0])


def _locate_text_columns(model: InstrumentedModel) -> None:
    """Run `model` with a distinct marker per text column, to set each hook's `column`.

    That is the first text column if no marker reaches the hook, and None for plain text. For a hook
    inside a container, also set `is_direct`: whether the marker arrived unchanged, after no user
    code. An exception from `model` is ignored.
    """
    texts: dict[str | None, str] = {
        name: f"{MARKER}{index}z" for index, name in enumerate(get_text_columns(model.columns))
    }
    if texts:
        inputs = [build_inputs([""], model.columns)[0] | texts]
    else:
        texts, inputs = {None: MARKER}, [MARKER]
    _try_model(model, model.columns, inputs)
    for hook in model.hooks:
        received = _get_received_text(hook)
        matches = [name for name, text in texts.items() if text.lower() in received.lower()]
        hook.column = (matches or list(texts))[0]
        if model.has_inner_hooks:
            hook.is_direct = received == texts[hook.column] and not hook.follows_user_code


def _get_received_text(hook: VectorizerHook) -> str:
    """Return the documents that `hook` received in the last call, concatenated."""
    return "" if hook.features is None else "".join(map(str, hook.documents))


def _with_text_columns(columns: Columns, names: Sequence[str]) -> Columns:
    """Return a copy of `columns` in which those in `names` have the type "text"."""
    return {**columns, **{name: replace(columns[name], type="text") for name in names}}


def _try_model(
    model: InstrumentedModel, columns: Columns, inputs: Sequence[Any] = ()
) -> Exception | None:
    """Run `model.methods[0]` on `inputs`, or on fixed probe documents if `inputs` is empty.

    The input is a table with `columns`, or plain text if there are none. Return the exception
    that is raised, or None on success. The hooks keep what they recorded.
    """
    try:
        model_input = to_model_input(inputs or build_inputs(PROBE_DOCUMENTS, columns), columns)
        model.call_method(model.methods[0], model_input)
    except Exception as error:
        return error
    return None
