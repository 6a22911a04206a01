"""Load a Python target in this process: a name, a class, a function, an adapter or a model."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, cast

import msgspec

from tfidf_spec.core.errors import SpecError, describe_error
from tfidf_spec.core.formula import FormulaConfig
from tfidf_spec.core.output import MODEL_METHODS
from tfidf_spec.core.protocol import Adapter, Declaration
from tfidf_spec.targets.estimator import Factory, VectorizerAdapter, get_formula_arguments
from tfidf_spec.targets.inspection import is_adapter, is_factory, is_fitted
from tfidf_spec.targets.resolution import (
    BUILT_IN_TARGETS,
    TABLE_SUFFIXES,
    describe_target,
    has_suffix,
    record_version_warnings,
    reload_target,
    resolve_target,
)
from tfidf_spec.targets.target import LocalTarget
from tfidf_spec.targets.transformer import TransformerAdapter

ADAPTER_BY_INPUT: dict[str, type[VectorizerAdapter | TransformerAdapter]] = {
    "text": VectorizerAdapter,
    "counts": TransformerAdapter,
}
EXTRAS = ("onnx", "gensim", "spark")
# Returns the adapter for a target that is already fitted: an object, or the path of an .onnx file.
ArtefactAdapterFactory = Callable[[Any], Adapter]


def load_local_target(
    source: Any,
    formula_config: FormulaConfig,
    input_kind: str,
    adapt_artefact: ArtefactAdapterFactory,
) -> LocalTarget:
    """Load the target that `source` names or is in this process, or raise SpecError.

    An estimator class is fitted once as a probe, on `input_kind`: "text" or "counts". A fitted
    model is wrapped by `adapt_artefact`. Warnings are suppressed, except that a pickle from another
    scikit-learn version adds a note. Closing the target closes its adapter, unless it is `source`.
    """
    name = describe_target(source)
    try:
        with record_version_warnings(name) as notes:
            adapter = _create_adapter(source, formula_config, input_kind, adapt_artefact)
        # Constructing a Declaration checks no types; converting one does.
        msgspec.convert(msgspec.structs.asdict(adapter.declaration), Declaration)
        return LocalTarget(adapter, owns_adapter=adapter is not source, notes=notes)
    except (Exception, SystemExit) as error:
        cause = describe_error(error)
        extra = "onnx" if has_suffix(source, ".onnx") else name
        if isinstance(error, ImportError) and extra in EXTRAS:
            cause += f"; install tfidf-spec with its [{extra}] extra"
        raise SpecError(f"cannot load {name}: {cause}") from None


def _create_adapter(
    source: Any,
    formula_config: FormulaConfig,
    input_kind: str,
    adapt_artefact: ArtefactAdapterFactory,
) -> Adapter:
    """Return the adapter for `source`, which is an object, or a name or path that is loaded.

    A class or factory function is called first. An adapter is returned as it is, an unfitted
    estimator from a factory gets a ClassAdapter, and anything else, or an .onnx path, goes to
    `adapt_artefact`. Raise SpecError for a table, a .json file or a factory that raises.
    """
    if has_suffix(source, ".onnx"):
        return adapt_artefact(source)
    if has_suffix(source, *TABLE_SUFFIXES):
        raise SpecError("a table cannot run new cases; use compare or identify, with a corpus")
    if has_suffix(source, ".json"):
        raise SpecError("a model in JSON computes nothing; name it with --model")
    loaded = resolve_target(source) if isinstance(source, str) else source
    if is_adapter(loaded):
        return cast(Adapter, loaded() if isinstance(loaded, type) else loaded)
    if not is_factory(loaded):
        return adapt_artefact(loaded)

    try:
        instance = loaded(**get_formula_arguments(loaded, formula_config))
    except Exception as error:
        raise SpecError(f"calling it raised {describe_error(error)}") from None
    if is_adapter(instance):
        return cast(Adapter, instance)
    if _is_fitted_model(instance, is_from_class=isinstance(loaded, type)):
        return adapt_artefact(instance)
    is_users_module = isinstance(source, str) and source not in BUILT_IN_TARGETS
    reload_factory = partial(reload_target, source) if is_users_module else None
    adapter = ADAPTER_BY_INPUT[input_kind](loaded, instance, formula_config, reload_factory)
    if not adapter.passes_probe:
        adapter.remedy = _suggest_other_input(loaded, formula_config, input_kind)
    return adapter


def _suggest_other_input(
    factory: Factory, formula_config: FormulaConfig, input_kind: str
) -> str | None:
    """Return the advice to use the other kind of input if `factory` works with it, or else None."""
    other_kind = "counts" if input_kind == "text" else "text"
    with suppress(Exception):
        instance = factory(**get_formula_arguments(factory, formula_config))
        if ADAPTER_BY_INPUT[other_kind](factory, instance, formula_config, None).passes_probe:
            return f'it accepts {other_kind}, so use --input {other_kind}, or input="{other_kind}"'
    return None


def _is_fitted_model(instance: Any, is_from_class: bool) -> bool:
    """Return whether a new `instance` must be used as it is, and not be fitted on each case.

    It must if it has a non-empty `idf_` (or `vocabulary_`, unless `is_from_class`), or any of
    MODEL_METHODS, not counting `transform` if it also has `fit`.
    """
    # A class may set a fixed vocabulary before it is fitted.
    if is_fitted(instance, ("idf_",) if is_from_class else ("idf_", "vocabulary_")):
        return True
    methods = {method for method in MODEL_METHODS if hasattr(instance, method)}
    if hasattr(instance, "fit"):
        methods.discard("transform")
    return bool(methods)
