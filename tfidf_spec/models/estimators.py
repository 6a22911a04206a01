"""Classify the objects inside a fitted model without importing scikit-learn."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from tfidf_spec.core.output import MODEL_METHODS
from tfidf_spec.targets.inspection import is_pipeline

LIBRARY_PACKAGES = ("sklearn", "imblearn", "xgboost", "lightgbm", "catboost", "tfidf_spec")
NUMERIC_PACKAGES = ("numpy", "scipy", "builtins", "abc", "typing")
# These run during training only, so they cannot change a prediction.
TRAINING_METHODS = ("fit", "fit_transform", "partial_fit", "get_params", "set_params")
TRAINING_OPTIONS = ("score_func", "scoring", "cv", "refit", "init", "inverse_func", "eval_metric")
TEXT_CALLABLES = ("tokenizer", "preprocessor", "analyzer", "strip_accents")


def is_instance_of(value: Any, class_name: str) -> bool:
    """Return whether `value` is an instance of a class with this name, or of a subclass."""
    return any(base.__name__ == class_name for base in type(value).__mro__)


def is_vectorizer(value: Any) -> bool:
    """Return whether `value` is a hashing vectorizer, or a transformer with a `vocabulary_`.

    False for a DictVectorizer, and for an unfitted vectorizer that needs a vocabulary.
    """
    if not hasattr(value, "transform") or is_instance_of(value, "DictVectorizer"):
        return False
    is_hashing = hasattr(value, "build_analyzer") and hasattr(value, "n_features")
    return is_hashing or "vocabulary_" in getattr(value, "__dict__", ())


def is_container(value: Any) -> bool:
    """Return whether `value` is a pipeline or a scikit-learn object, but not a vectorizer.

    Only these are searched for vectorizers, since they pass each batch on unsplit.
    """
    is_sklearn = type(value).__module__.startswith("sklearn.") and hasattr(value, "__dict__")
    return (is_sklearn or is_pipeline(value)) and not is_vectorizer(value)


def is_active_step(step: Any) -> bool:
    """Return whether a pipeline `step` is neither None nor a string, such as "passthrough"."""
    return step is not None and not isinstance(step, str)


def get_classes(model: Any) -> list[Any]:
    """Return the classes of a classifier with one target, and [] for any other model."""
    classes = getattr(model, "classes_", [])
    if len(classes) == 0 or np.ndim(classes[0]) > 0:
        return []
    return list(np.asarray(classes).tolist())


def iter_estimators(value: Any) -> Iterator[Any]:
    """Yield `value` if it is an estimator, and the estimators nested in it, outermost first.

    Only lists, tuples and objects that satisfy `is_container` are searched.
    """
    if isinstance(value, list | tuple):
        for item in value:
            if not isinstance(item, str | int | float):
                yield from iter_estimators(item)
    elif is_container(value):
        yield value
        yield from iter_estimators(list(vars(value).values()))
    elif not isinstance(value, type) and any(hasattr(type(value), m) for m in MODEL_METHODS):
        yield value


def find_user_code(model: Any) -> str | None:
    """Describe the first callable option or user-defined method that `model` runs, or None."""
    for estimator in [model, *iter_estimators(model)]:
        if methods := find_user_methods(estimator):
            return f"{type(estimator).__name__} has its own {methods[0]}"
        if option := find_callable_option(estimator):
            return f"the {option} of {type(estimator).__name__} is a function"
    return None


def find_user_methods(estimator: Any) -> list[str]:
    """Return the names of the methods and properties of `estimator` that the user defined.

    Those come from classes outside the known ML and numeric libraries, or are prediction or
    transform methods set on the instance. Training, dunder and *_request methods are omitted.
    """
    attributes = getattr(estimator, "__dict__", {})
    names = [name for name in MODEL_METHODS if name in attributes]
    for base in type(estimator).__mro__:
        if _get_package(base) not in LIBRARY_PACKAGES + NUMERIC_PACKAGES:
            names += [
                name
                for name, member in vars(base).items()
                if hasattr(member, "__get__") and _is_inference_method(name)
            ]
    return names


def find_callable_option(estimator: Any) -> str | None:
    """Return the name of the first parameter of `estimator` that is a custom callable, or None.

    Training-only parameters, such as `scoring`, are ignored. A class, a ufunc or a callable of a
    known ML library counts only as the tokenizer, preprocessor, analyzer or strip_accents.
    """
    for name, value in getattr(estimator, "__dict__", {}).items():
        is_option = not name.startswith("_") and not name.endswith("_")
        if not is_option or name in TRAINING_OPTIONS or not callable(value):
            continue
        if name in TEXT_CALLABLES:
            return str(name)
        is_library_code = isinstance(value, np.ufunc) or _get_package(value) in LIBRARY_PACKAGES
        if not isinstance(value, type) and not is_library_code:
            return str(name)
    return None


def _is_inference_method(name: str) -> bool:
    """Return whether the method `name` may affect a prediction.

    False only for training methods, such as fit and set_params, and for __* and *_request names.
    """
    # scikit-learn adds a set_*_request method to each subclass.
    is_generated = name.startswith("__") or name.endswith("_request")
    return not is_generated and name not in TRAINING_METHODS


def _get_package(value: Any) -> str:
    """Return the top-level package name of `value.__module__`, or "" if it has none."""
    return str(getattr(value, "__module__", "")).partition(".")[0]
