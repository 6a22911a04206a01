"""The decorators with which a spec test declares its rule or its groups of cases.

They are not pytest marks, which each user's project would have to register.
"""

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import pytest

from tfidf_spec.cases.catalogue import CASE_GROUPS, CaseGroup

type SpecFunction = Callable[..., None]
type Decorator = Callable[[SpecFunction], SpecFunction]

SPEC_TESTS_ATTRIBUTE = "spec_tests"
GROUP_INDEX_BY_ID = {group_id: index for index, group_id in enumerate(CASE_GROUPS)}


class SpecTest(NamedTuple):
    """One pytest item of a spec function: its rule, and its parameter if it has one."""

    function: SpecFunction
    rule_id: str
    parameters: Mapping[str, str]
    is_thorough: bool = False

    @property
    def group(self) -> CaseGroup | None:
        """The case group that its `group` parameter names, or None if it has no such parameter."""
        return CASE_GROUPS.get(self.parameters.get("group", ""))

    @property
    def uses_target(self) -> bool:
        """Whether the function takes `implementation`. If not, it tests the reference itself."""
        return "implementation" in inspect.signature(self.function).parameters

    @property
    def sort_key(self) -> int:
        """The catalogue index of its group, or the number of groups if it has none, to run last."""
        return GROUP_INDEX_BY_ID[self.group.id] if self.group else len(GROUP_INDEX_BY_ID)

    def is_selected(self, thorough: bool, has_model_argument: bool) -> bool:
        """Return whether a check with these settings includes the test.

        A test of a "predict" group depends only on `has_model_argument`. Any other is included
        unless it `is_thorough` and `thorough` is False.
        """
        if self.group and self.group.category == "predict":
            return has_model_argument
        return thorough or not self.is_thorough


def rule(rule_id: str, *, thorough: bool = False) -> Decorator:
    """Return a decorator that makes a function a spec test of the rule `rule_id`.

    With `thorough`, only a thorough check runs it.
    """
    return lambda function: attach_spec_tests(function, [SpecTest(function, rule_id, {}, thorough)])


def parametrize_rules(parameter_name: str, rule_by_value: Mapping[str, str]) -> Decorator:
    """Return a decorator that makes one spec test per {value: rule id} item of `rule_by_value`.

    Each passes its value as the argument `parameter_name`, and checks that value's rule.
    """

    def attach_tests(function: SpecFunction) -> SpecFunction:
        """Return `function` with one spec test attached for each item of `rule_by_value`."""
        spec_tests = [
            SpecTest(function, rule_id, {parameter_name: value})
            for value, rule_id in rule_by_value.items()
        ]
        return attach_spec_tests(function, spec_tests)

    return attach_tests


def parametrize_groups(*names: str) -> Decorator:
    """Return a decorator that makes one spec test per case group whose id or category is named.

    Each passes the group's id as the argument `group`, and has its rule and its `is_thorough`.
    """

    def attach_tests(function: SpecFunction) -> SpecFunction:
        """Return `function` with one spec test attached for each group that `names` selects."""
        spec_tests = [
            SpecTest(function, group.rule_id, {"group": group.id}, group.is_thorough)
            for group in CASE_GROUPS.values()
            if group.id in names or group.category in names
        ]
        return attach_spec_tests(function, spec_tests)

    return attach_tests


def attach_spec_tests(function: SpecFunction, spec_tests: Sequence[SpecTest]) -> SpecFunction:
    """Store the non-empty `spec_tests` on `function`, and return it.

    If they have a parameter, also mark `function` so that pytest collects one item for each.
    """
    setattr(function, SPEC_TESTS_ATTRIBUTE, spec_tests)
    for name in spec_tests[0].parameters:
        values = [spec_test.parameters[name] for spec_test in spec_tests]
        function = pytest.mark.parametrize(name, values)(function)
    return function


def list_spec_tests(function: object) -> Sequence[SpecTest]:
    """Return the spec tests that are attached to `function`; none if it is any other object."""
    return getattr(function, SPEC_TESTS_ATTRIBUTE, ())


def find_spec_test(item: pytest.Item) -> SpecTest | None:
    """Return the spec test that the pytest `item` runs, or None if it is another test."""
    item_parameters = item.callspec.params if hasattr(item, "callspec") else {}
    for spec_test in list_spec_tests(getattr(item, "function", None)):
        if all(item_parameters[name] == value for name, value in spec_test.parameters.items()):
            return spec_test
    return None
