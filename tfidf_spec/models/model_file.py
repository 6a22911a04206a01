"""model.json: one vectorizer as plain data. The field names are a stored format."""

from math import isfinite
from typing import Any, Literal

import msgspec

from tfidf_spec.core.errors import SpecError
from tfidf_spec.core.formula import FormulaConfig
from tfidf_spec.core.formula_metadata import get_formula_metadata
from tfidf_spec.core.options import LEGACY_OPTIONS, build_reference, expand_stop_words
from tfidf_spec.core.protocol import WireOptions, encode_options
from tfidf_spec.models.vectorizer_spec import VectorizerSpec, map_idf_to_terms, read_options
from tfidf_spec.reference import Model


class ModelFile(msgspec.Struct, kw_only=True, omit_defaults=True, forbid_unknown_fields=True):
    format: Literal["tfidf-spec-model"]
    version: Literal[1]
    profile: str
    formula: dict[Literal["tf", "idf", "norm"], str] = {}
    options: WireOptions
    terms: list[str]
    idf: list[float] | None
    n: int = 0
    avg_L: float = 0
    avg_unique_L: float = 0


def to_model_file(spec: VectorizerSpec) -> ModelFile:
    """Return the model.json content for `spec`, with stop_words expanded to a list.

    `idf` is None unless use_idf is set, and each mean length is 0 unless the tf function uses it.
    """
    model = spec.reference_model
    formula: Any = spec.formula_config.get_overrides()
    tf_variables = get_formula_metadata(model.steps.tf_function).variables
    return ModelFile(
        format="tfidf-spec-model",
        version=1,
        profile=spec.formula_config.profile,
        formula=formula,
        options=encode_options(expand_stop_words(spec.options)),
        terms=model.terms,
        idf=list(model.idf.values()) if spec.options["use_idf"] else None,
        n=model.n,
        avg_L=model.avg_L if "avg_L" in tf_variables else 0,
        avg_unique_L=model.avg_unique_L if "avg_unique_L" in tf_variables else 0,
    )


def parse_model_file(content: Any) -> VectorizerSpec:
    """Return the vectorizer in `content`, a decoded model.json. Raise SpecError if invalid."""
    try:
        stored = msgspec.convert(content, ModelFile)
    except msgspec.MsgspecError as error:
        raise SpecError(
            f"it is not the model.json that `vectors --model` writes: {error}"
        ) from None
    formula_config = FormulaConfig(stored.profile, **stored.formula)
    options = read_options(formula_config, {**LEGACY_OPTIONS, **stored.options}.get)
    if len(set(stored.terms)) < len(stored.terms):
        raise SpecError("it repeats a term")
    idf = map_idf_to_terms(stored.terms, (stored.idf or []) if options["use_idf"] else None)
    if not all(map(isfinite, [*idf.values(), stored.avg_L, stored.avg_unique_L])):
        raise SpecError("it has a number that is not finite")
    steps = build_reference(formula_config.build_formula(), options)
    model = Model(steps, stored.terms, idf, stored.n, None, stored.avg_L, stored.avg_unique_L)
    return VectorizerSpec(model, formula_config, options)
