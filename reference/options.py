"""The options, their defaults, and their validation."""

import re
from collections.abc import Callable, Collection
from math import e, inf
from typing import Any, NamedTuple

from .formulas import Formula


class Options(NamedTuple):
    """The value of every option. Old pickles store these by position: add new ones at the end."""

    norm: str | None  # the default depends on the formula
    lowercase: bool = True
    strip_accents: str | None = None
    token_pattern: str = r"(?u)\b\w\w+\b"
    stop_words: Collection[str] | None = None
    analyzer: str = "word"
    ngram_range: tuple[int, int] = (1, 1)
    min_df: float = 1
    max_df: float = 1.0
    max_features: int | None = None
    vocabulary: Collection[str] | None = None
    binary: bool = False
    sublinear_tf: bool = False
    use_idf: bool = True
    smooth_idf: bool = True
    log_base: float = e
    k1: float = 1.2
    b: float = 0.75
    discount_overlaps: bool = True


FORMULA_SPECIFIC_OPTIONS = (
    "binary",
    "sublinear_tf",
    "smooth_idf",
    "log_base",
    "k1",
    "b",
    "discount_overlaps",
)


def is_positive_int(value: Any) -> bool:
    """Return whether `value` is at least 1 and its type is exactly int, which excludes bool."""
    return type(value) is int and value >= 1


def is_number(value: Any) -> bool:
    """Return whether `value` is an int or a float, and not a bool."""
    return isinstance(value, int | float) and not isinstance(value, bool)


def is_df_bound(value: Any) -> bool:
    """Return whether `value` is a positive int or a float from 0.0 to 1.0."""
    return is_positive_int(value) or (isinstance(value, float) and 0 <= value <= 1)


def is_ngram_range(value: Any) -> bool:
    """Return whether `value` is a pair of ints (min_n, max_n) with 1 <= min_n <= max_n."""
    is_pair = isinstance(value, tuple | list) and len(value) == 2
    return is_pair and all(map(is_positive_int, value)) and value[0] <= value[1]


def is_optional_word_list(value: Any) -> bool:
    """Return whether `value` is None or a collection of strings. A string itself is neither."""
    is_collection = isinstance(value, Collection) and not isinstance(value, str)
    return value is None or (is_collection and all(isinstance(word, str) for word in value))


def is_regular_expression(value: Any) -> bool:
    """Return whether `value` is a string that compiles as a regular expression."""
    try:
        return isinstance(value, str) and bool(re.compile(value))
    except re.error:
        return False


# A predicate, and a description of the values that it accepts.
Validator = tuple[Callable[[Any], bool], str]
BOOLEAN: Validator = (lambda value: isinstance(value, bool), "True or False")
DF_BOUND: Validator = (is_df_bound, "a positive integer or a proportion from 0.0 to 1.0")
VALIDATORS: dict[str, Validator] = {
    "norm": (lambda value: value in ("l1", "l2", None), "'l1', 'l2' or None"),
    "lowercase": BOOLEAN,
    "strip_accents": (
        lambda value: value in ("ascii", "unicode", None),
        "'ascii', 'unicode' or None",
    ),
    "token_pattern": (is_regular_expression, "a regular expression"),
    "stop_words": (is_optional_word_list, "a list of words or None"),
    "analyzer": (lambda value: value in ("word", "char", "char_wb"), "'word', 'char' or 'char_wb'"),
    "ngram_range": (is_ngram_range, "(low, high) with 1 <= low <= high"),
    "min_df": DF_BOUND,
    "max_df": DF_BOUND,
    "max_features": (
        lambda value: value is None or is_positive_int(value),
        "a positive integer or None",
    ),
    "vocabulary": (
        is_optional_word_list,
        "a list of terms, a mapping from term to column, or None",
    ),
    "binary": BOOLEAN,
    "sublinear_tf": BOOLEAN,
    "use_idf": BOOLEAN,
    "smooth_idf": BOOLEAN,
    "log_base": (lambda value: is_number(value) and 1 < value < inf, "a number above 1"),
    "k1": (lambda value: is_number(value) and 0 <= value < inf, "a non-negative number"),
    "b": (lambda value: is_number(value) and 0 <= value <= 1, "a number from 0 to 1"),
    "discount_overlaps": BOOLEAN,
}


def is_applicable(name: str, formula: Formula) -> bool:
    """Return whether the option `name` may be set under `formula`.

    False only for a formula-specific option that it lacks, and for norm if that precedes the idf.
    """
    if name in FORMULA_SPECIFIC_OPTIONS:
        return name in formula.options
    return not (name == "norm" and formula.norm_before_idf)


def resolve_options(formula: Formula, overrides: dict[str, Any]) -> Options:
    """Return the default options of `formula` with `overrides` applied.

    Raise ValueError if an option is unknown, is not applicable or has an invalid value.
    """
    for name, value in overrides.items():
        if name not in VALIDATORS:
            raise ValueError(
                f"unknown option {name!r}; choose from {', '.join(sorted(VALIDATORS))}"
            )
        if not is_applicable(name, formula):
            raise ValueError(f"{name} has no meaning under the profile {formula.name!r}")
        is_valid, description = VALIDATORS[name]
        if not is_valid(value):
            raise ValueError(f"{name} must be {description}, not {value!r}")
    options = Options(formula.norm)._replace(**overrides)
    if options.analyzer == "word" and re.compile(options.token_pattern).groups > 1:
        raise ValueError("token_pattern must have at most one capturing group")
    return options
