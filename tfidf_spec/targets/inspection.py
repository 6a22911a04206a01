"""Tell adapters, factories and fitted models apart by their attributes."""

from contextlib import suppress
from typing import Any

from tfidf_spec.core.output import MODEL_METHODS


def is_adapter(value: Any) -> bool:
    """Return whether `value` has `run`, and either `declaration` or no model method.

    The model methods are those in MODEL_METHODS, such as `transform` and `predict`.
    """
    return hasattr(value, "run") and (hasattr(value, "declaration") or not _has_model_method(value))


def is_factory(value: Any) -> bool:
    """Return whether `value` is a class, or a callable with no model method such as `transform`."""
    return isinstance(value, type) or (callable(value) and not _has_model_method(value))


def is_pipeline(value: Any) -> bool:
    """Return whether the class of `value` has `named_steps`, as scikit-learn's Pipeline does."""
    return hasattr(type(value), "named_steps")


def is_fitted(model: Any, attributes: tuple[str, ...] = ("idf_", "vocabulary_")) -> bool:
    """Return whether `model`, or a step of it, has one of `attributes` with any content."""
    if is_pipeline(model):
        return any(is_fitted(step, attributes) for _, step in model.steps)
    for name in attributes:
        with suppress(Exception):  # an unfitted object may raise anything
            if len(getattr(model, name)):
                return True
    return False


def _has_model_method(value: Any) -> bool:
    """Return whether `value` has an attribute named in MODEL_METHODS, such as `transform`."""
    return any(hasattr(value, method) for method in MODEL_METHODS)
