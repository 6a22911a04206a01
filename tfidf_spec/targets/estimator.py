"""The adapter for any class with scikit-learn's estimator interface."""

import inspect
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from copy import copy
from typing import Any, NamedTuple

import numpy as np

from tfidf_spec.core.errors import MalformedResult, SpecError
from tfidf_spec.core.formula import FormulaConfig
from tfidf_spec.core.options import get_default_options
from tfidf_spec.core.protocol import Call, Declaration, Reply, Request

PROBE_DOCUMENTS = ["aa bb bb", "aa cc", "dd ee aa", "bb cc"]
NAME_ATTRIBUTES = ("get_feature_names_out", "vocabulary_")
Factory = Callable[..., Any]


class ClassAdapter(ABC):
    """An adapter that runs each request on a new instance from `factory`, a class or function."""

    def __init__(
        self,
        factory: Factory,
        instance: Any,
        formula_config: FormulaConfig,
        reload_factory: Callable[[], Factory] | None,
    ) -> None:
        """Set `declaration` from the signature of `factory`, and by fitting `instance`.

        `instance` is a new result of `factory`. `reload_factory` returns the factory from a new
        copy of its module, or is None if that is impossible. Raise SpecError if `instance` lacks
        `fit` or `transform`, if `factory` returns it again, or if `_probe_instance` refuses it.
        """
        self._factory = factory
        self._reload_factory = reload_factory
        self._formula_arguments = get_formula_arguments(factory, formula_config)
        applicable_options = get_default_options(formula_config.build_formula())
        accepted_options = _inspect_parameters(factory, applicable_options).accepted_options
        self._options = [name for name in applicable_options if name in accepted_options]
        if not (hasattr(instance, "fit") and hasattr(instance, "transform")):
            raise SpecError("it has neither transform nor declaration and run")
        if instance is self._create_estimator():
            raise SpecError("it returns the same object each time, which fitting would change")

        # The calls that only a Python object has, and that a Declaration cannot list.
        self.extra_calls = ["string", "fresh"] if reload_factory else ["string"]
        self.notes: list[str] = []  # for the verdict
        self.passes_probe = False  # whether it fitted and transformed a small input without error
        self.remedy: str | None = None  # for a class that does not pass the probe
        self.declaration = self._probe_instance(instance)

    @abstractmethod
    def run(self, request: Request) -> Reply:
        """Execute `request` on a new instance, whose own exceptions propagate."""

    @abstractmethod
    def _probe_instance(self, instance: Any) -> Declaration:
        """Fit and transform a small input with `instance`, and return its class's declaration.

        Set `passes_probe` to whether that raised no exception.
        """

    def _create_estimator(self) -> Any:
        """Return a new instance with the formula's arguments and no options."""
        return self._factory(**self._formula_arguments)

    def _list_calls(self, instance: Any) -> list[Call]:
        """Return the names of the call sequences to declare for `instance`.

        They are "refit", "reuse" and "interleave", plus "fit_transform" and "after_fit_transform"
        if it has `fit_transform`.
        """
        calls: list[Call] = ["refit", "reuse", "interleave"]
        if hasattr(instance, "fit_transform"):
            calls += ["fit_transform", "after_fit_transform"]
        return calls

    def _detect_reconfiguration(self, instance: Any) -> None:
        """Add "reconfigure" to `extra_calls` if `instance` can change its options after a fit.

        It must have `set_params`, and its `get_params` must list every option that the factory
        accepts. Any Exception is suppressed.
        """
        with suppress(Exception):
            if hasattr(instance, "set_params") and instance.get_params().keys() >= {*self._options}:
                self.extra_calls.append("reconfigure")

    def _run_call_sequence(
        self, call: str, fit: Any, transform: Any, prior_documents: Any, options: dict[str, Any]
    ) -> tuple[Any, Any]:
        """Create an estimator with `options`, fit it on `fit`, and return (it, the result rows).

        The rows are those of `transform`, or of `fit` if `call` is "fit_transform". To expose
        leaked state, "refit" and "reconfigure" first fit on `prior_documents`, "interleave" fits a
        second estimator on them, and "reuse" also transforms them. "fresh" reloads the factory's
        module, "after_fit_transform" fits with `fit_transform`, and "string" fits on `fit[0]`.
        """
        arguments = dict(options)
        if "dtype" in arguments:
            arguments["dtype"] = np.dtype(arguments["dtype"]).type
        factory = self._factory
        if call == "fresh" and self._reload_factory:
            factory = self._reload_factory()
        if call == "reconfigure":
            estimator = factory(**self._formula_arguments)
            _fit_and_discard_result(estimator, prior_documents)
            estimator.set_params(**arguments)
        else:
            estimator = factory(**self._formula_arguments | arguments)

        if call == "refit":
            _fit_and_discard_result(estimator, prior_documents)
        if call in ("fit_transform", "after_fit_transform"):
            rows = estimator.fit_transform(fit)
        else:
            estimator.fit(fit[0] if call == "string" else fit)

        if call == "interleave":
            _fit_and_discard_result(factory(**self._formula_arguments), prior_documents)
        if call == "reuse":
            estimator.transform(prior_documents.copy())
        if call != "fit_transform":
            rows = estimator.transform(transform)
        if call == "reuse":
            estimator.transform(prior_documents.copy())  # must not overwrite `rows`
        return estimator, rows


class VectorizerAdapter(ClassAdapter):
    """The adapter for a class that takes a list of strings."""

    def _probe_instance(self, instance: Any) -> Declaration:
        """Fit and transform four texts with `instance`, and return its class's declaration.

        If that raises, suppress the exception. Otherwise set `passes_probe`, add "reconfigure" to
        `extra_calls` if it is supported, and raise SpecError if the columns have no names.
        """
        has_idf, is_float32 = True, False
        with suppress(Exception, SystemExit):  # the first case will report the same crash
            instance.fit(list(PROBE_DOCUMENTS))
            has_idf = hasattr(instance, "idf_")
            is_float32 = get_dtype_name(instance.transform(list(PROBE_DOCUMENTS))) == "float32"
            self.passes_probe = True
            self._detect_reconfiguration(instance)
        if self.passes_probe and not any(hasattr(instance, name) for name in NAME_ATTRIBUTES):
            raise SpecError(
                "its columns have no names, since it has neither get_feature_names_out nor"
                " vocabulary_. Such a model can still be the baseline of an export, with --model"
            )
        return Declaration(
            idf=has_idf,
            precision="float32" if is_float32 else "float64",
            options=dict.fromkeys(self._options, "any"),
            calls=self._list_calls(instance),
        )

    def run(self, request: Request) -> Reply:
        """Execute `request` on a new estimator, and return its rows, terms and `idf_` (or None).

        Raise MalformedResult if the estimator modifies its documents or options, or numbers its
        columns inconsistently. The estimator's own exceptions propagate.
        """
        fit = list(request.fit or ())
        transform = list(request.transform)
        options = {name: copy(value) for name, value in request.options.items()}
        estimator, rows = self._run_call_sequence(
            request.call, fit, transform, request.other or [], options
        )
        if (fit, transform, options) != (request.fit, request.transform, request.options):
            raise MalformedResult("transform.inputs", "an answer that modified its input")
        return Reply(
            rows=rows, terms=get_feature_names(estimator), idf=getattr(estimator, "idf_", None)
        )


def get_formula_arguments(factory: Factory, formula_config: FormulaConfig) -> dict[str, Any]:
    """Return the keyword arguments that pass `formula_config` to `factory`.

    They are `profile` and each overridden tf, idf or norm that it takes, with "none" as None.
    Return {} if `factory` has no parameter `profile`.
    """
    parameter_names = _inspect_parameters(
        factory, get_default_options(formula_config.build_formula())
    ).names
    if "profile" not in parameter_names:
        return {}
    arguments: dict[str, Any] = {"profile": formula_config.profile}
    for name, text in formula_config.get_overrides().items():
        if name in parameter_names:
            arguments[name] = None if text == "none" else text
    return arguments


def get_dtype_name(rows: Any) -> str:
    """Return the name of the dtype of `rows`, a sparse matrix, an array or nested lists."""
    return str(rows.dtype if hasattr(rows, "dtype") else np.asarray(rows).dtype)


def get_feature_names(vectorizer: Any) -> list[str]:
    """Return the terms of a fitted `vectorizer` in column order.

    Raise MalformedResult if it has a `vocabulary_` mapping that does not map exactly these terms
    to 0, 1, 2 and so on.
    """
    vocabulary: Any = getattr(vectorizer, "vocabulary_", None)  # read once: it may be a property
    if hasattr(vectorizer, "get_feature_names_out"):
        terms = list(vectorizer.get_feature_names_out())
    else:
        terms = sorted(vocabulary, key=vocabulary.__getitem__)
    if isinstance(vocabulary, Mapping):
        columns = list(map(vocabulary.get, terms))
        if len(vocabulary) != len(terms) or columns != list(range(len(terms))):
            raise MalformedResult(
                "vocabulary.columns", "vocabulary_ does not number the columns as named"
            )
    return terms


def _fit_and_discard_result(estimator: Any, documents: Any) -> None:
    """Fit and transform `documents`, only to expose any state that `estimator` keeps from it.

    A ValueError is suppressed.
    """
    with suppress(ValueError):  # a rejected fit must leave no state either
        estimator.fit(documents.copy())
        estimator.transform(documents.copy())


class _Parameters(NamedTuple):
    names: set[str]
    accepted_options: set[str]


def _inspect_parameters(factory: Factory, options: Collection[str]) -> _Parameters:
    """Return the parameter names of `factory`, and which of `options` it accepts.

    With **kwargs it also accepts the options of a base class that names some. If no signature in
    that chain is without **kwargs, it accepts every option, but dtype only if that is named.
    """
    constructors = [factory]
    if isinstance(factory, type):
        constructors += [base for base in factory.__mro__[1:-1] if "__init__" in vars(base)]
    names: set[str] = set()
    for constructor in constructors:
        try:
            parameters = inspect.signature(constructor).parameters
        except ValueError:  # a compiled class may have no signature
            break
        if constructor is not factory and parameters.keys().isdisjoint(options):
            continue
        names |= parameters.keys()
        if all(parameter.kind != parameter.VAR_KEYWORD for parameter in parameters.values()):
            return _Parameters(names, names & set(options))
    return _Parameters(names, {name for name in options if name != "dtype" or name in names})
