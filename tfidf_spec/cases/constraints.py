"""The cases that a target can run, given its declaration and the user's option values."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import msgspec

from tfidf_spec.cases.splitting import split_case
from tfidf_spec.cases.term_source import TermSource
from tfidf_spec.cases.unicode import MAX_UNICODE_VERSION
from tfidf_spec.core.case import Case
from tfidf_spec.core.display import format_keyword_arguments, truncate_text
from tfidf_spec.core.errors import SpecError, Unsupported
from tfidf_spec.core.options import (
    OPTIONS,
    TEXT_OPTIONS,
    TF_ONLY_OPTIONS,
    TOKEN_OPTIONS,
    OptionValues,
    build_reference,
    convert_json_value,
    expand_stop_words,
    get_default_options,
    get_stage_options,
    is_non_default,
    is_same_value,
)
from tfidf_spec.core.protocol import Declaration
from tfidf_spec.core.rules import RULES, Rule
from tfidf_spec.reference import Formula, Tfidf

CATALOGUE_REVISION = 6  # the current revision of the case catalogue
# The options for which an int is a count, and an equal float is a proportion or is invalid.
COUNT_OPTIONS = ("min_df", "max_df", "max_features")


@dataclass(frozen=True, eq=False)
class CaseConstraints:
    """The options, calls, terms and sizes that cases for one target may use."""

    declaration: Declaration
    formula: Formula
    # By option name, the list of values to which the user restricts that option.
    configured_values: OptionValues = field(default_factory=dict)
    extra_calls: Sequence[str] = ()  # call sequences that the target supports beyond those declared
    unicode_version: int = MAX_UNICODE_VERSION  # the Unicode version of the target's runtime
    # The catalogue revision. It is earlier if the known deviations were recorded at an earlier one.
    revision: int = CATALOGUE_REVISION
    # False if the target declines use_idf=False together with norm=None.
    supports_tf_only: bool = True
    # Options that are sent even at their default value, because libraries' defaults differ.
    explicit_options: tuple[str, ...] = ("k1", "b")
    # The words that a fitted baseline model knows. With a model, cases only transform.
    model_vocabulary: Sequence[str] | None = None

    @staticmethod
    def create_unrestricted(formula: Formula, configured_values: OptionValues) -> "CaseConstraints":
        """Return the constraints of a text target that declares any value of every option.

        `configured_values`, a list of values by option name, still restricts those options.
        """
        declaration = Declaration(options=dict.fromkeys(OPTIONS, "any"))
        return CaseConstraints(declaration, formula, configured_values)

    @cached_property
    def default_options(self) -> OptionValues:
        """The default value of every option that has a meaning under the formula."""
        return get_default_options(self.formula)

    @property
    def is_for_model(self) -> bool:
        """Whether the baseline is a fitted model, so that cases only transform."""
        return self.model_vocabulary is not None

    @property
    def is_python_class(self) -> bool:
        """Whether the target is a Python class, which alone can be passed a string as a corpus."""
        return "string" in self.extra_calls

    @property
    def takes_counts(self) -> bool:
        """Whether the target receives a count matrix, and never text or tokens."""
        return self.declaration.input == "counts"

    @property
    def takes_sparse_counts(self) -> bool:
        """Whether the target is a Python class that accepts a sparse count matrix."""
        return "sparse_float" in self.extra_calls

    @cached_property
    def supported_calls(self) -> set[str]:
        """The values of `Case.call` that the target supports: "fit", `extra_calls` and declared.

        The declared calls are included only if the target fits its own vocabulary.
        """
        declared_calls = self.declaration.calls if self.declaration.learns_vocabulary else []
        return {"fit", *declared_calls, *self.extra_calls}

    @cached_property
    def delegated_options(self) -> set[str]:
        """The names of the options that the reference applies on behalf of the target.

        These are lowercase, strip_accents and token_pattern unless the target takes text,
        `vocabulary` if it takes counts, and the fit-only options if it does not fit and the
        baseline is not a fitted model.
        """
        names = set() if self.declaration.input == "text" else set(TOKEN_OPTIONS)
        if self.takes_counts:
            names.add("vocabulary")
        if not self.declaration.learns_vocabulary and not self.is_for_model:
            names |= {name for name, option in OPTIONS.items() if option.is_fit_only}
        return names

    @cached_property
    def allowed_values(self) -> dict[str, list[Any] | None]:
        """By option name, the values that a case may use, or None if it may use any value.

        Configured values take precedence over declared ones. An undeclared option allows only its
        default, unless the reference applies it. Against a fitted model, each option allows only
        its configured values or else its default. Raises SpecError if a declared value is invalid
        or a configured value is unsupported.
        """
        allowed_values: dict[str, list[Any] | None] = {}
        for name, default in self.default_options.items():
            declared_values = self.declaration.options.get(name, [default])
            if name in self.delegated_options or declared_values == "any":
                allowed_values[name] = None
            else:
                allowed_values[name] = self._parse_declared_values(name, declared_values)
        for name, values in self.configured_values.items():
            # A target that does not accept an option may have one value of it hard-coded.
            is_hard_coded = not self.accepts_option(name) and len(values) == 1
            unsupported_values = [
                value for value in values if not _is_allowed(name, value, allowed_values[name])
            ]
            if unsupported_values and not is_hard_coded:
                assignment = truncate_text(format_keyword_arguments({name: unsupported_values[0]}))
                raise SpecError(f"the implementation does not support {assignment}")
            allowed_values[name] = values
        if self.is_for_model:
            defaults = self.default_options
            return {name: self.configured_values.get(name, [defaults[name]]) for name in defaults}
        return allowed_values

    @cached_property
    def base_options(self) -> OptionValues:
        """The option values that are added to every case that does not set those options.

        An option whose default is not allowed gets its first allowed value. Any other is included,
        at its default, only if the target accepts it and it is configured or in `explicit_options`.
        """
        base_options = {}
        for name, default in self.default_options.items():
            if not self.allows_value(name, default):
                base_options[name] = self.get_test_values(name, [])[0]
            elif self.accepts_option(name) and (
                name in self.configured_values or name in self.explicit_options
            ):
                base_options[name] = default
        return base_options

    def relax_configured_values(self) -> "CaseConstraints":
        """Return constraints that allow every declared value, whatever the user configured.

        A configured value is kept if the target does not accept its option. The configured names
        are added to `explicit_options`. If the baseline is a fitted model, return `self`.
        """
        if self.is_for_model:
            return self
        hard_coded = {
            name: values
            for name, values in self.configured_values.items()
            if not self.accepts_option(name)
        }
        return replace(
            self,
            configured_values=hard_coded,
            explicit_options=(*self.explicit_options, *self.configured_values),
        )

    def accepts_option(self, name: str) -> bool:
        """Return whether the target declares option `name`, or the reference applies it instead."""
        return name in self.declaration.options or name in self.delegated_options

    def _parse_declared_values(self, name: str, json_values: Any) -> list[Any]:
        """Return the declared `json_values` of option `name` as a list of Python values.

        Raise SpecError if there are none, or if the reference rejects one under the formula.
        """
        values = [convert_json_value(name, value) for value in json_values]
        try:
            for value in values:
                build_reference(self.formula, {name: value})
        except ValueError as error:
            raise SpecError(f"in the declaration, {error}") from None
        if not values:
            raise SpecError(f"in the declaration, the option {name} lists no value")
        return values

    def allows_value(self, name: str, value: Any) -> bool:
        """Return whether a case may set option `name` to `value`."""
        return name in self.allowed_values and _is_allowed(name, value, self.allowed_values[name])

    def get_test_values(self, name: str, samples: list[Any]) -> list[Any]:
        """Return the allowed values of option `name`, or `samples` if any value is allowed.

        Return [] if the formula has no such option. For an unrestricted tokenization option that
        the reference applies, return [default]: other values would merely change the tokens sent.
        """
        allowed_values = self.allowed_values.get(name, [])
        if allowed_values is not None:
            return allowed_values
        if name in TOKEN_OPTIONS and name in self.delegated_options:
            return [self.default_options[name]]
        return samples

    def filter_options(self, options: OptionValues) -> dict[str, Any]:
        """Return the items of `options` whose values are allowed."""
        return {name: value for name, value in options.items() if self.allows_value(name, value)}

    @cached_property
    def tf_only_options(self) -> OptionValues:
        """Those of use_idf=False and norm=None that are allowed; {} unless `supports_tf_only`."""
        return self.filter_options(TF_ONLY_OPTIONS) if self.supports_tf_only else {}

    @cached_property
    def text_analyzer(self) -> Tfidf:
        """The reference, configured with only the text options among the base options."""
        text_options = {
            name: value for name, value in self.base_options.items() if name in TEXT_OPTIONS
        }
        return build_reference(self.formula, text_options)

    @cached_property
    def term_source(self) -> TermSource:
        """The TermSource that supplies words which produce terms under the base options.

        Its vocabulary is the model's, else the `vocabulary` base option, else empty (not fixed).
        """
        vocabulary = self.model_vocabulary or self.base_options.get("vocabulary") or ()
        return TermSource(vocabulary, self.text_analyzer)

    @cached_property
    def prunes_vocabulary(self) -> bool:
        """Whether most synthetic words would be excluded from the vocabulary.

        True against a fitted model, or if the base options give min_df, max_features or
        `vocabulary` a non-default value. max_df is ignored.
        """
        options = self.get_effective_options({})
        names = (name for name in get_stage_options("vocabulary") if name != "max_df")
        return self.is_for_model or any(is_non_default(name, options[name]) for name in names)

    def is_rule_applicable(self, rule: Rule) -> bool:
        """Return whether `rule` holds under the formula and covers a step that the target runs."""
        return rule.applies_to_formula(self.formula) and self.has_capabilities(rule)

    def has_capabilities(self, rule: Rule) -> bool:
        """Return whether the target has each capability in `rule.needs`, such as "text" or "fits".

        No target has the capability "reference".
        """
        declaration = self.declaration
        capabilities = {
            "text": declaration.input == "text",
            "terms": not self.takes_counts,
            "counts": self.takes_counts,
            "fits": declaration.learns_vocabulary,
            "rejects": declaration.can_reject,
            "new": declaration.new_documents,
            "class": self.is_python_class,
            "reference": False,
        }
        return all(capabilities[need] for need in rule.needs)

    def is_rule_required(self, rule_id: str, case: Case) -> bool:
        """Return whether the rule applies to the target under the effective options of `case`."""
        rule = RULES[rule_id]
        options = self.get_effective_options(case.options)
        return self.is_rule_applicable(rule) and rule.applies_to_options(self.formula, options)

    def require_fitting(self) -> None:
        """Raise Unsupported if the baseline is a fitted model, so that cases cannot fit."""
        if self.is_for_model:
            raise Unsupported("fitting, since the model is given")

    def can_adapt_example(self, rule: str, example: Case) -> bool:
        """Return whether the golden case `example` still tests `rule` once it is adapted.

        Always True without a model. With one, `rule` must apply under the model's options, and
        `example` must have transform documents.
        """
        if not self.is_for_model:
            return True
        return self.is_rule_required(rule, Case((), ())) and bool(example.transform)

    def get_effective_options(self, options: OptionValues) -> dict[str, Any]:
        """Return the value of every option: from `options`, else the base options, else default."""
        return {**self.default_options, **self.base_options, **options}

    @cached_property
    def limits_description(self) -> str:
        """The declared size limits as text, such as "max_terms=200"; empty if there are none."""
        return format_keyword_arguments(self.declaration.limits)

    @cached_property
    def without_limits(self) -> "CaseConstraints":
        """These constraints without the declared size limits."""
        if not self.limits_description:
            return self
        cleared_limits = dict.fromkeys(self.declaration.limits)
        declaration = msgspec.structs.replace(self.declaration, **cleared_limits)
        return replace(self, declaration=declaration)

    def split_to_limits(self, case: Case) -> list[Case]:
        """Return [case] if it is within the declared size limits, else zero or more parts of it."""
        return (
            split_case(case, self.declaration, self.formula) if self.limits_description else [case]
        )

    def validate_case(self, case: Case) -> Case:
        """Return `case` with the base options added and its documents normalized for the target.

        Raise Unsupported if its call or an option value is not allowed, or if it exceeds a
        declared size limit.
        """
        if case.call not in self.supported_calls:
            raise Unsupported(f"the call {case.call}")
        for name, value in case.options.items():
            if not self.allows_value(name, value):
                raise Unsupported(truncate_text(format_keyword_arguments({name: value})))
        if not self.base_options.keys() <= case.options.keys():
            case = replace(case, options={**self.base_options, **case.options})
        case = self._normalize_documents(case)
        if self.split_to_limits(case) != [case]:
            raise Unsupported(
                f"the documents exceed the declared limits, {self.limits_description}"
            )
        return case

    def _normalize_documents(self, case: Case) -> Case:
        """Return `case` with its fit and transform documents adjusted to the target and the call.

        Against a fitted model, `fit` is emptied. Otherwise, if the two differ: for a target that
        transforms only its fit documents, both become `fit` plus the new transform documents; for
        another target's fit_transform call, `transform` becomes `fit`.
        """
        if self.is_for_model:
            return replace(case, fit=()) if case.fit else case
        if not self.declaration.new_documents and case.fit != case.transform:
            fit_documents = set(case.fit)
            new_documents = (text for text in case.transform if text not in fit_documents)
            return case.with_documents(*case.fit, *new_documents)
        if case.call == "fit_transform" and case.fit != case.transform:
            return case.as_fit_transform()
        return case


def _is_allowed(name: str, value: Any, allowed_values: list[Any] | None) -> bool:
    """Return whether `value` of option `name` is in `allowed_values`, where None allows any.

    For min_df, max_df and max_features the type must match too, so 2 differs from 2.0. The value
    "english" is also allowed if the list of English stop words is.
    """
    if allowed_values is None:
        return True
    if name in COUNT_OPTIONS:
        allowed_values = [allowed for allowed in allowed_values if type(allowed) is type(value)]
    if any(is_same_value(value, allowed) for allowed in allowed_values):
        return True
    # stop_words="english" is sent as its list of words, so that list allows it too.
    return (
        value == "english"
        and expand_stop_words({"stop_words": value})["stop_words"] in allowed_values
    )
