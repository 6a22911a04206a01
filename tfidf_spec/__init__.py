"""The executable specification and conformance suite for TF-IDF."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tfidf_spec.commands.conformance_class import create_test_class as create_test_class
    from tfidf_spec.commands.python_api import assert_matches as assert_matches
    from tfidf_spec.commands.python_api import replay as replay
    from tfidf_spec.core.errors import Unsupported as Unsupported
    from tfidf_spec.core.protocol import Declaration as Declaration
    from tfidf_spec.core.protocol import Reply as Reply
    from tfidf_spec.core.protocol import Request as Request
    from tfidf_spec.vectorizer import ReferenceVectorizer as ReferenceVectorizer

# Loaded on first use: the pytest plugin imports this package in every run of its users.
_MODULE_BY_NAME = {
    "Declaration": ".core.protocol",
    "ReferenceVectorizer": ".vectorizer",
    "Reply": ".core.protocol",
    "Request": ".core.protocol",
    "Unsupported": ".core.errors",
    "assert_matches": ".commands.python_api",
    "create_test_class": ".commands.conformance_class",
    "replay": ".commands.python_api",
}
__all__ = list(_MODULE_BY_NAME)


def __getattr__(name: str) -> Any:
    """Import the public attribute `name` lazily. Raise AttributeError if it is unknown."""
    if name not in _MODULE_BY_NAME:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_MODULE_BY_NAME[name], __name__), name)
