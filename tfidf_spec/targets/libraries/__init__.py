"""The built-in adapters for third-party libraries."""

from typing import Any

from tfidf_spec.core.options import DEFAULTS


def declare_options(**options: Any) -> dict[str, Any]:
    """Return {option name: supported values} for a Declaration, covering every option.

    Each one that is not in `options` maps to [its default]. If it were left out, it would be taken
    as built in, with whatever value the user sets.
    """
    return {name: [default] for name, default in DEFAULTS.items()} | options
