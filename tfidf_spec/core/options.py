"""The table of options, the parsing of their values, and the reference that they configure."""

from collections.abc import Mapping
from functools import cache
from math import e
from typing import Any, NamedTuple

from tfidf_spec.core.files import load_fixture
from tfidf_spec.core.optimized_reference import OptimizedTfidf
from tfidf_spec.reference import Formula, Options, Tfidf
from tfidf_spec.reference.options import is_applicable

OptionValues = Mapping[str, Any]


class Option(NamedTuple):
    """The stage that an option affects, and the values with which it is tested."""

    stage: str
    values: list[Any]  # all values of an enumerated option; otherwise representative ones
    is_enumerated: bool = False  # whether it is enumerated, with a finite set of values
    is_fit_only: bool = False  # whether it has an effect only during the fit


OPTIONS = {
    "analyzer": Option("ngrams", ["word", "char", "char_wb"], is_enumerated=True),
    "strip_accents": Option("preprocess", [None, "ascii", "unicode"], is_enumerated=True),
    "lowercase": Option("preprocess", [True, False], is_enumerated=True),
    "norm": Option("norm", ["l2", "l1", None], is_enumerated=True),
    "use_idf": Option("idf", [True, False], is_enumerated=True),
    "smooth_idf": Option("idf", [True, False], is_enumerated=True, is_fit_only=True),
    "sublinear_tf": Option("tf", [False, True], is_enumerated=True),
    "binary": Option("tf", [False, True], is_enumerated=True),
    "ngram_range": Option("ngrams", [(1, 2), (2, 3)]),
    "stop_words": Option("tokenize", [["the", "oak"]]),
    "token_pattern": Option("tokenize", ["[^ ]+"]),
    "min_df": Option("vocabulary", [2, 0.3], is_fit_only=True),
    "max_df": Option("vocabulary", [2, 0.6], is_fit_only=True),
    "max_features": Option("vocabulary", [3], is_fit_only=True),
    "vocabulary": Option(
        "vocabulary",
        [["the oak", "oak", "e", "café", "cafe", "caf", "Oak", " o"]],
        is_fit_only=True,
    ),
    "log_base": Option("idf", [2, 10], is_fit_only=True),
    "k1": Option("tf", [1.5, 0.0]),
    "b": Option("tf", [0.0, 1.0, 0.4]),
    # Not enumerated: it needs ngram_range to have an effect, and the stored id of a case that
    # combines enumerated options names every one of them.
    "discount_overlaps": Option("tf", [False]),
    "dtype": Option("transform", ["float32"]),
}
DEFAULTS: OptionValues = {**Options._field_defaults, "dtype": "float64"}
# The values in effect before these options existed, for a stored model that does not have them.
LEGACY_OPTIONS: dict[str, Any] = {"discount_overlaps": False}


def get_stage_options(*stages: str) -> tuple[str, ...]:
    """Return the names of the options that belong to any of `stages`."""
    return tuple(name for name, option in OPTIONS.items() if option.stage in stages)


ENUMERATED_OPTIONS = {
    name: option.values for name, option in OPTIONS.items() if option.is_enumerated
}
TEXT_OPTIONS = get_stage_options("preprocess", "tokenize", "ngrams")
TOKEN_OPTIONS = (*get_stage_options("preprocess"), "token_pattern")  # these determine the tokens
WORD_LIST_OPTIONS = ("stop_words", "vocabulary")
# With these options a weight equals its tf, so idf and norm cannot affect a case.
TF_ONLY_OPTIONS: OptionValues = {"use_idf": False, "norm": None}


@cache
def load_english_stop_words() -> list[str]:
    """Return scikit-learn's English stop words, sorted. The list is shared: do not modify it."""
    return list(load_fixture("english")["words"])


def has_english_stop_words(options: OptionValues) -> bool:
    """Return whether `options` has stop_words="english"."""
    stop_words = options.get("stop_words")
    return isinstance(stop_words, str) and stop_words == "english"


def expand_stop_words(options: OptionValues) -> dict[str, Any]:
    """Return a copy of `options` with stop_words="english" replaced by the list of words."""
    return (
        {**options, "stop_words": load_english_stop_words()}
        if has_english_stop_words(options)
        else dict(options)
    )


def build_reference(
    formula: Formula, options: OptionValues, reference_class: type[Tfidf] = Tfidf
) -> Tfidf:
    """Return an instance of `reference_class` for `formula` and `options`.

    Tfidf itself is replaced by its optimized subclass. The option dtype is validated and then
    ignored, since the reference computes in float64. Raise ValueError for an invalid option.
    """
    arguments = expand_stop_words(options)
    dtype = arguments.pop("dtype", "float64")
    if dtype not in ("float32", "float64"):
        raise ValueError(f"dtype must be 'float32' or 'float64', not {dtype!r}")
    if reference_class is Tfidf:
        return OptimizedTfidf(formula, **arguments)
    return reference_class(formula, **arguments)


def get_default_options(formula: Formula) -> dict[str, Any]:
    """Return the default value of every option that is applicable under `formula`."""
    all_defaults = {"norm": formula.norm, **DEFAULTS}
    return {name: value for name, value in all_defaults.items() if is_applicable(name, formula)}


def is_same_value(a: Any, b: Any) -> bool:
    """Return whether two option values are equal, where values equal to 1 must also share a type.

    So the count 1 differs from the proportion 1.0, but 2 equals 2.0 and 0 equals 0.0.
    """
    return a is b or (bool(a == b) and (a != 1 or type(a) is type(b)))


def is_non_default(name: str, value: Any) -> bool:
    """Return whether `value` differs from the default of the option `name`.

    The default of norm depends on the formula, so norm is compared with None instead.
    """
    return not is_same_value(value, DEFAULTS.get(name))


def convert_json_value(name: str, value: Any) -> Any:
    """Return the `value` of the option `name`, read from JSON or TOML, in its Python type.

    ngram_range becomes a tuple, and k1 and b become floats.
    """
    if name in ("k1", "b") and type(value) is int:
        return float(value)
    return tuple(value) if name == "ngram_range" and isinstance(value, list) else value


def convert_python_options(options: OptionValues) -> dict[str, Any]:
    """Return a copy of scikit-learn style `options` with NumPy values as built-in types.

    Tuples become lists, except that ngram_range becomes a tuple. k1 and b become floats, and dtype
    the name of its type. Raise ValueError if dtype is not a NumPy dtype.
    """
    import numpy as np

    def convert_to_builtin(value: Any) -> Any:
        """Recursively convert NumPy values to built-ins, mappings to dicts and tuples to lists."""
        if isinstance(value, np.generic | np.ndarray):
            return value.tolist()
        if isinstance(value, Mapping):
            return {key: convert_to_builtin(item) for key, item in value.items()}
        if isinstance(value, tuple | list):
            return [convert_to_builtin(item) for item in value]
        return value

    converted = {
        name: convert_json_value(name, convert_to_builtin(value)) for name, value in options.items()
    }
    if "dtype" in converted:
        dtype = converted["dtype"]
        try:
            converted["dtype"] = np.dtype(dtype).name
        except TypeError:
            raise ValueError(f"dtype must be float32 or float64, not {dtype!r}") from None
    return converted


def parse_assignment(assignment: str) -> tuple[str, Any]:
    """Parse the OPTION=VALUE argument of --set into (name, value), without validating them.

    Hyphens in the name become underscores. The value is a scalar, or a tuple if it has commas;
    token_pattern stays verbatim. stop_words and vocabulary give a list of words or None, and
    stop_words also "english". Raise ValueError if `assignment` has no equals sign.
    """
    name, separator, text = assignment.partition("=")
    name = name.strip().replace("-", "_")
    if not separator:
        raise ValueError(f"--set needs OPTION=VALUE, not {assignment!r}")
    if name == "token_pattern":
        return name, text
    words = [word.strip().strip("'\"") for word in text.strip().strip("()[]").split(",")]
    values = tuple(map(_parse_scalar, words))
    if name not in WORD_LIST_OPTIONS:
        return name, convert_json_value(name, values[0] if len(values) == 1 else values)
    # In brackets, "none" and "english" are ordinary words.
    if not text.strip().startswith(("[", "(")):
        if values == (None,):
            return name, None
        if name == "stop_words" and values == ("english",):
            return name, "english"
    return name, [word for word in words if word]


def _parse_scalar(text: str) -> Any:
    """Return the number, boolean, None or constant e in `text`, or else `text` in lowercase."""
    for number_type in (int, float):
        try:
            return number_type(text)
        except ValueError:
            continue
    constants = {"true": True, "false": False, "none": None, "null": None, "e": e}
    return constants.get(text.lower(), text.lower())
