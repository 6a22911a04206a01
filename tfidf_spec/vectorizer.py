"""The reference implementation as a scikit-learn estimator.

Users' pickles store the path of this module and the name of its class, so neither may change.
"""

from collections import Counter
from collections.abc import Collection, Iterable
from typing import Any, Self

import numpy as np
from scipy.sparse import csr_matrix
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from tfidf_spec.core.formula import FormulaConfig
from tfidf_spec.core.options import (
    DEFAULTS,
    LEGACY_OPTIONS,
    OPTIONS,
    build_reference,
    convert_python_options,
)
from tfidf_spec.core.result import SparseRows
from tfidf_spec.legacy_pickles import migrate_state, register_stored_names
from tfidf_spec.reference import Model
from tfidf_spec.reference.options import is_applicable
from tfidf_spec.reference.vocabulary import Counts

AUTO = "auto"

register_stored_names()


class ReferenceVectorizer(TransformerMixin, BaseEstimator, auto_wrap_output_keys=None):  # type: ignore[misc,call-arg]
    """TF-IDF by the specification, with TfidfVectorizer's options.

    `tf` and `idf` are expressions that replace the profile's. An option left at "auto" takes the
    profile's default, which under the profile "sklearn" is TfidfVectorizer's.
    """

    def __init__(
        self,
        profile: str = "sklearn",
        *,
        tf: str | None = None,
        idf: str | None = None,
        lowercase: bool = DEFAULTS["lowercase"],
        strip_accents: str | None = None,
        token_pattern: str = DEFAULTS["token_pattern"],
        stop_words: Collection[str] | None = None,
        analyzer: str = DEFAULTS["analyzer"],
        ngram_range: tuple[int, int] = DEFAULTS["ngram_range"],
        min_df: float = DEFAULTS["min_df"],
        max_df: float = DEFAULTS["max_df"],
        max_features: int | None = None,
        vocabulary: Collection[str] | None = None,
        binary: bool | str = AUTO,
        sublinear_tf: bool | str = AUTO,
        use_idf: bool = DEFAULTS["use_idf"],
        smooth_idf: bool | str = AUTO,
        log_base: float | str = AUTO,
        k1: float | str = AUTO,
        b: float | str = AUTO,
        discount_overlaps: bool | str = AUTO,
        norm: str | None = AUTO,
        dtype: Any = np.float64,
        **unknown_options: Any,
    ) -> None:
        """Store the parameters, which `fit` validates. Raise ValueError for `unknown_options`."""
        arguments = locals()
        for name in ("profile", "tf", "idf", *OPTIONS):
            setattr(self, name, arguments[name])
        if unknown_options:
            raise ValueError(f"unknown option {', '.join(map(repr, unknown_options))}")

    def fit(self, raw_documents: Iterable[str], y: Any = None) -> Self:
        """Learn the vocabulary and the idf from `raw_documents`. `y` is ignored."""
        self._fit_documents(raw_documents)
        return self

    def fit_transform(self, raw_documents: Iterable[str], y: Any = None) -> Any:
        """Fit on `raw_documents` and return their weights as a CSR matrix. `y` is ignored."""
        return self._build_matrix(self._fit_documents(raw_documents))

    def transform(self, raw_documents: Iterable[str]) -> Any:
        """Return the weights of `raw_documents` as a CSR matrix with one row per document."""
        check_is_fitted(self, "model_")
        return self._build_matrix(self.model_.steps.count_terms(raw_documents))

    def get_feature_names_out(self, input_features: Any = None) -> Any:
        """Return the terms in column order, as an array. `input_features` is ignored."""
        check_is_fitted(self, "model_")
        return np.array(self.model_.terms, dtype=object)

    @property
    def idf_(self) -> Any:
        """The idf of each column. Raises AttributeError if fitted with use_idf=False."""
        check_is_fitted(self, "model_")
        if not self.model_.steps.options.use_idf:
            raise AttributeError("there is no idf_ under use_idf=False")
        return np.array(list(self.model_.idf.values()), dtype=self.dtype)

    def __sklearn_tags__(self) -> Any:
        """Return scikit-learn's estimator tags, declaring strings and not 2-D arrays as input."""
        tags = super().__sklearn_tags__()
        tags.input_tags.string = True
        tags.input_tags.two_d_array = False
        return tags

    def __getstate__(self) -> dict[str, Any]:
        """Return the attributes, with `choice_` and `model_` replaced by plain data.

        The key "fitted_state" and all keys under it are stored in users' pickles. The formula and
        options of the fit are stored too, since set_params may have changed the parameters since.
        """
        state = dict(super().__getstate__())
        if "model_" not in state:
            return state
        formula_config: FormulaConfig = state.pop("choice_")
        model: Model = state.pop("model_")
        state["fitted_state"] = {
            "formula": formula_config._asdict(),
            "options": model.steps.options._asdict(),
            "terms": model.terms,
            "idf": model.idf,
            "n": model.n,
            "df": dict(model.df or {}),
            "avg_L": model.avg_L,
            "avg_unique_L": model.avg_unique_L,
        }
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Restore the attributes from `state`, which may have the layout of an earlier release."""
        state = {"discount_overlaps": AUTO} | migrate_state(state)
        fitted_state = state.pop("fitted_state", None)
        super().__setstate__(state)
        if fitted_state is None:
            return
        self.choice_ = FormulaConfig(**fitted_state["formula"])
        formula = self.choice_.build_formula()
        options = {
            name: value
            for name, value in (LEGACY_OPTIONS | fitted_state["options"]).items()
            if is_applicable(name, formula)
        }
        self.model_ = Model(
            build_reference(formula, options),
            fitted_state["terms"],
            fitted_state["idf"],
            fitted_state["n"],
            Counter(fitted_state["df"]),
            fitted_state["avg_L"],
            fitted_state.get("avg_unique_L", 0),
        )

    def _fit_documents(self, documents: Iterable[str]) -> list[Counts]:
        """Fit on `documents`, and return the term counts of each.

        Set `choice_` (the formula), `model_` and `vocabulary_`, unless the fit raises.
        """
        options = {}
        for name in OPTIONS:
            value = getattr(self, name)
            if not (isinstance(value, str) and value == AUTO):
                options[name] = value
        # A norm such as "l2-before-idf" is part of the formula, whereas None is only an option.
        norm = options.pop("norm") if isinstance(options.get("norm"), str) else None
        formula_config = FormulaConfig(self.profile, self.tf, self.idf, norm)
        steps = build_reference(formula_config.build_formula(), convert_python_options(options))
        counts = steps.count_terms(documents)
        self.model_ = steps.fit_counts(counts)
        self.choice_ = formula_config  # only now, so that it matches model_ if the fit raises
        self.vocabulary_ = {term: column for column, term in enumerate(self.model_.terms)}
        return counts

    def _build_matrix(self, counts: list[Counts]) -> Any:
        """Return the weights for the term `counts` of some documents, as a CSR matrix."""
        model = self.model_
        weights = (model.steps.compute_row(model, document_counts) for document_counts in counts)
        rows = SparseRows.from_mappings(weights, self.vocabulary_)
        shape = (len(counts), len(self.vocabulary_))
        matrix = csr_matrix((rows.weights, rows.columns, rows.starts), shape, dtype=self.dtype)
        matrix.eliminate_zeros()
        matrix.sort_indices()
        return matrix
