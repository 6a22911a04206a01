"""The options, terms and idf of one vectorizer of a model, as the reference takes them."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from tfidf_spec.core.errors import SpecError
from tfidf_spec.core.formula import FormulaConfig
from tfidf_spec.core.options import (
    OPTIONS,
    OptionValues,
    build_reference,
    convert_python_options,
    get_default_options,
    load_english_stop_words,
)
from tfidf_spec.models.estimators import find_callable_option, find_user_methods, is_instance_of
from tfidf_spec.models.instrumentation import VectorizerHook
from tfidf_spec.reference import Model, Tfidf
from tfidf_spec.targets.estimator import get_dtype_name

# A subclass that overrides one of these makes its terms in a way that no option describes.
ANALYSIS_METHODS = ("build_analyzer", "build_tokenizer", "build_preprocessor", "decode")
COUNT_VECTORIZER_DEFAULTS = {"use_idf": False, "norm": None}
WORD_ANALYZER_OPTIONS = ("token_pattern", "stop_words")  # no other analyzer uses these


@dataclass(frozen=True)
class VectorizerSpec:
    reference_model: Model
    formula_config: FormulaConfig = field(default_factory=FormulaConfig)
    options: OptionValues = field(default_factory=dict)  # all that affect a transform
    dtype: str = "float64"
    undescribed_reason: str | None = None  # why the reference cannot compute its features
    user_method: str | None = None  # a method of the user's that the options may not describe
    is_idf_missing: bool = False
    words: list[str] = field(default_factory=list)  # that it knows, if columns are not terms
    label: str = ""  # its name in findings, if the model has several inputs or vectorizers
    column: str | None = None  # the table column that supplies its text

    @property
    def terms(self) -> list[str]:
        """The vocabulary in column order, or placeholder names if the columns are not terms."""
        return self.reference_model.terms

    def without_description(self, reason: str) -> "VectorizerSpec":
        """Return a copy with default formula, no options, idf 1 and `undescribed_reason` set."""
        model = Model(Tfidf(), self.terms, map_idf_to_terms(self.terms, None))
        return replace(
            self,
            reference_model=model,
            formula_config=FormulaConfig(),
            options={},
            undescribed_reason=reason,
            is_idf_missing=False,
        )


def create_unreachable_spec(column: str | None) -> VectorizerSpec:
    """Return a spec with no terms, for a model in which no vectorizer was found."""
    reason = "no vectorizer can be reached inside it"
    model = Model(Tfidf(), [], {})
    return VectorizerSpec(
        model, undescribed_reason=reason, words=load_english_stop_words(), column=column
    )


def describe_vectorizer(hook: VectorizerHook, features: Any) -> VectorizerSpec:
    """Return the options, terms and idf of `hook.steps`. `features` is a sample of its output.

    If the reference cannot reproduce it, the spec has `undescribed_reason` and no options or idf.
    """
    dtype = "float32" if get_dtype_name(features) == "float32" else "float64"
    vectorizer, weighting = hook.steps[0], hook.steps[-1]
    terms = hook.get_terms()
    reason = _find_undescribed_reason(hook)
    if reason or terms is None:
        names = terms or [f"column {index}" for index in range(np.shape(features)[1])]
        words = list(map(str, getattr(vectorizer, "vocabulary_", ())))
        spec = VectorizerSpec(Model(Tfidf(), names, {}), dtype=dtype, words=words)
        return spec.without_description(reason or "its columns are not the terms of a vocabulary")
    user_method = _describe_user_method(hook)
    reference_model = getattr(vectorizer, "model_", None)
    if isinstance(reference_model, Model) and vectorizer is weighting:
        formula_config = vectorizer.choice_
        options = read_options(formula_config, reference_model.steps.options._asdict().get)
        return VectorizerSpec(
            reference_model, formula_config, options, dtype, user_method=user_method
        )

    def get_option(name: str, default: Any) -> Any:
        """Return attribute `name` of the last step, else of the vectorizer, else `default`.

        If the last step is a CountVectorizer, use_idf defaults to False and norm to None.
        """
        if is_instance_of(weighting, "CountVectorizer"):
            default = COUNT_VECTORIZER_DEFAULTS.get(name, default)
        return getattr(weighting, name, getattr(vectorizer, name, default))

    options = read_options(FormulaConfig(), get_option)
    idf = _read_idf(weighting) if options["use_idf"] else None
    model = Model(
        build_reference(FormulaConfig().build_formula(), options),
        terms,
        map_idf_to_terms(terms, idf),
    )
    is_idf_missing = options["use_idf"] and idf is None
    return VectorizerSpec(
        model,
        FormulaConfig(),
        options,
        dtype,
        user_method=user_method,
        is_idf_missing=is_idf_missing,
    )


def read_options(
    formula_config: FormulaConfig, get_option: Callable[[str, Any], Any]
) -> dict[str, Any]:
    """Return the options that affect a transform, each from `get_option(name, default)`.

    dtype is omitted. token_pattern and stop_words get their defaults unless analyzer is "word".
    """
    default_values = get_default_options(formula_config.build_formula())
    names = [name for name in default_values if not OPTIONS[name].is_fit_only and name != "dtype"]
    options = convert_python_options(
        {name: get_option(name, default_values[name]) for name in names}
    )
    if options["analyzer"] != "word":
        options |= {name: default_values[name] for name in WORD_ANALYZER_OPTIONS}
    if isinstance(options["stop_words"], set | frozenset):
        options["stop_words"] = sorted(options["stop_words"])
    return options


def map_idf_to_terms(terms: list[str], idf: Any) -> dict[str, float]:
    """Return {term: idf}, with 1.0 if `idf` is None. Raise SpecError if the lengths differ."""
    if idf is None:
        return dict.fromkeys(terms, 1.0)
    if len(idf) != len(terms):
        raise SpecError(f"it has {len(idf)} idf values for {len(terms)} terms")
    return dict(zip(terms, map(float, idf), strict=True))


def _read_idf(weighting: Any) -> Any:
    """Return the idf of each column of the fitted step `weighting`, or None if it has none.

    It is `idf_`, or the diagonal of the matrix that scikit-learn stored before 1.5.
    """
    if (idf := getattr(weighting, "idf_", None)) is not None:
        return idf
    diagonal_matrix = getattr(getattr(weighting, "_tfidf", weighting), "_idf_diag", None)
    return None if diagonal_matrix is None else diagonal_matrix.diagonal()


def _find_undescribed_reason(hook: VectorizerHook) -> str | None:
    """Return why options cannot describe the vectorizer of `hook`, or None if they can."""
    vectorizer = hook.steps[0]
    if not hook.is_direct:
        return "another step handles the text before its vectorizer"
    if option := find_callable_option(vectorizer):
        return f"its {option} is a function"
    for name in find_user_methods(vectorizer):
        if name in ANALYSIS_METHODS:
            return f"{type(vectorizer).__name__} has its own {name}"
    if len(hook.steps) > 1 and hasattr(vectorizer, "use_idf"):
        return "a TfidfTransformer follows its TfidfVectorizer"
    return None


def _describe_user_method(hook: VectorizerHook) -> str | None:
    """Return "CLASS has its own METHOD" for the first user-defined method in `hook`, or None."""
    for step in hook.steps:
        if names := find_user_methods(step):
            return f"{type(step).__name__} has its own {names[0]}"
    return None
