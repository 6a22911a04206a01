"""Migration of a fitted ReferenceVectorizer that release 0.4.1 pickled.

Such a pickle refers to internal classes and functions by module path and name. Every string in
this module is stored data: never change one when the code is renamed or moved.

A pickle imports ReferenceVectorizer's module before it resolves any other of these names, and that
module calls `register_stored_names`. So plain pickle.load and joblib.load work.
"""

import sys
from importlib import import_module
from types import ModuleType
from typing import Any, Self


class StoredObject:
    """Placeholder for a pickled object or function. Unpickling fills its __dict__."""

    def __init__(self, *arguments: Any) -> None:
        """Accept and ignore any `arguments`."""
        pass


class StoredTuple(tuple[Any, ...]):
    """Placeholder for a pickled named tuple."""

    def __new__(cls, *fields: Any) -> Self:
        """Return a tuple of `fields`, which pickle passes as separate arguments."""
        return super().__new__(cls, fields)


_TF_NAMES = "raw binary sublinear log10 relative bm25 atire lucene elasticsearch"
_IDF_NAMES = "smooth unsmoothed textbook adjusted slp gensim spark lucene robertson atire"

# For each module path, the names that a pickle may look up in it, each with its placeholder.
STORED_NAMES: dict[str, dict[str, type]] = {
    "tfidf_spec.core.expression": {"Expression": StoredObject},
    "tfidf_spec.core.formula": {"Choice": StoredTuple},
    "tfidf_spec.core.quick": {"Quick": StoredObject},
    "tfidf_spec.reference.formulas": {
        "Formula": StoredTuple,
        **{f"{name}_tf": StoredObject for name in _TF_NAMES.split()},
        **{f"{name}_idf": StoredObject for name in _IDF_NAMES.split()},
    },
    "tfidf_spec.reference.model": {"Model": StoredObject},
    "tfidf_spec.reference.options": {"Options": StoredTuple},
}
# The fields of the two named tuples that the migration reads, in their stored order.
STORED_FORMULA_FIELDS = ("profile", "tf", "idf", "norm")
STORED_OPTION_FIELDS = (
    "norm",
    "lowercase",
    "strip_accents",
    "token_pattern",
    "stop_words",
    "analyzer",
    "ngram_range",
    "min_df",
    "max_df",
    "max_features",
    "vocabulary",
    "binary",
    "sublinear_tf",
    "use_idf",
    "smooth_idf",
    "log_base",
    "k1",
    "b",
)


def register_stored_names() -> None:
    """Add a placeholder to its module for each removed name that old pickles refer to.

    Existing names are kept. A module that no longer exists is created in sys.modules.
    """
    for module_name, placeholders in STORED_NAMES.items():
        try:
            module = import_module(module_name)
        except ModuleNotFoundError:
            module = sys.modules[module_name] = ModuleType(module_name)
        for name, placeholder in placeholders.items():
            vars(module).setdefault(name, placeholder)


def migrate_state(state: dict[str, Any]) -> dict[str, Any]:
    """Return the pickled `state` of a ReferenceVectorizer in the current, plain-data layout.

    A state that already has that layout is returned as an equal copy.
    """
    state = dict(state)
    formula_config = state.pop("choice_", None)
    model = state.pop("model_", None)
    if model is None:
        return state
    model_fields = vars(model)
    options = vars(model_fields["steps"])["options"]
    # Not strict: if a stored class still exists, it may have gained fields at its end.
    state["fitted_state"] = {
        "formula": dict(zip(STORED_FORMULA_FIELDS, formula_config, strict=False)),
        "options": dict(zip(STORED_OPTION_FIELDS, options, strict=False)),
        **{name: model_fields[name] for name in ("terms", "idf", "n", "df", "avg_L")},
    }
    return state
