"""The rules of the specification, from fixtures/rules.json."""

from typing import Any, Literal

import msgspec

from tfidf_spec.core.files import load_fixture
from tfidf_spec.core.formula_metadata import FUNCTION_BY_OPTION, get_formula_metadata
from tfidf_spec.core.options import OptionValues, build_reference, is_non_default
from tfidf_spec.reference import Formula

STAGES = (
    "preprocess",
    "tokenize",
    "ngrams",
    "vocabulary",
    "tf",
    "idf",
    "norm",
    "transform",
    "predict",
)
UNKNOWN_CAUSE_RULE = "transform.answer"  # the rule of a finding whose cause is unknown

Capability = Literal["text", "terms", "counts", "fits", "rejects", "new", "class", "reference"]


class Rule(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """One entry of fixtures/rules.json. The field names are the keys of that file."""

    id: str
    statement: str
    needs: tuple[Capability, ...] = ()  # the capabilities of an implementation that it applies to
    when: dict[str, Literal["set", "default"] | list[Any]] = {}  # the option values it requires
    of_formula: bool = False  # whether it applies only to the tf or idf functions that list it

    @property
    def stage(self) -> str:
        """The part of the id before the dot, which is one of STAGES."""
        return self.id.partition(".")[0]

    def applies_to_formula(self, formula: Formula) -> bool:
        """Return whether this rule can apply to `formula` under some option values.

        True if the rule is not specific to a tf or idf function (`of_formula` is False). Otherwise
        a tf or idf that `formula` can use must have this rule's id in its metadata.
        """
        if not self.of_formula:
            return True
        alternatives = [
            FUNCTION_BY_OPTION[name] for name in formula.options if name in FUNCTION_BY_OPTION
        ]
        functions = (formula.tf, formula.idf, *alternatives)
        return any(self.id in get_formula_metadata(function).rule_ids for function in functions)

    def applies_to_options(self, formula: Formula, options: OptionValues) -> bool:
        """Return whether `options`, which include the defaults, satisfy every condition in `when`.

        With `of_formula`, the tf or idf that they select in `formula` must also list this rule.
        """
        for name, condition in self.when.items():
            value = options.get(name, formula.norm if name == "norm" else None)
            if isinstance(condition, list):
                is_satisfied = value in condition
            else:
                is_satisfied = is_non_default(name, value) == (condition == "set")
            if not is_satisfied:
                return False
        if not self.of_formula:
            return True
        steps = build_reference(formula, {name: options[name] for name in formula.options})
        return (
            self.id
            in get_formula_metadata(steps.tf_function).rule_ids
            + get_formula_metadata(steps.idf_function).rule_ids
        )


RULES = {rule.id: rule for rule in msgspec.convert(load_fixture("rules"), list[Rule])}
