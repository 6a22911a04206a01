"""Select and order the spec tests of a session, and detect whether the user deselected any."""

from collections.abc import Generator, Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple, Protocol

import pytest

from tfidf_spec.core.config import Config
from tfidf_spec.core.files import FIXTURES_DIRECTORY
from tfidf_spec.core.rules import RULES
from tfidf_spec.pytest_plugin.marks import SpecTest, find_spec_test, list_spec_tests

SPEC_TESTS_DIRECTORY = (FIXTURES_DIRECTORY.parent / "spec_tests").resolve()
_resolve_path = cache(Path.resolve)


class RunDescription(Protocol):
    """What is known of a run before its target has loaded."""

    name: str
    config: Config
    has_model_argument: bool


class ItemMetadata(NamedTuple):
    """A spec test's index in the execution order, and the index of its run."""

    item_index: int
    run_index: int


class ItemSelector:
    """A pytest plugin that keeps the spec tests that apply to `runs`, and orders them.

    `is_self_test` is for the project's own checkout: each test is then parametrized over all
    `runs`, and the tests of the reference, which use no target, are included.
    """

    def __init__(self, runs: Sequence[RunDescription], thorough: bool, is_self_test: bool) -> None:
        """Store the settings of the selection, which stays empty until pytest has collected.

        `thorough` includes the thorough tests. `is_self_test` repeats each test for all `runs`,
        and includes the tests that use no target.
        """
        self._runs = runs
        self._thorough = thorough
        self._is_self_test = is_self_test
        self.spec_tests: dict[pytest.Item, SpecTest] = {}
        # Every applicable spec test that uses a target, including those that the user deselects.
        self.item_metadata: dict[pytest.Item, ItemMetadata] = {}
        # (the number of those tests that will run, whether the user filtered the suite)
        self.selection_summary = (0, False)

    @pytest.hookimpl(tryfirst=True)
    def pytest_pycollect_makeitem(self, obj: object) -> list[pytest.Item] | None:
        """Return [] to collect nothing from `obj`, or None to let pytest collect it as usual.

        It is [] for a spec function that uses no target, except in a self-test.
        """
        spec_tests = list_spec_tests(obj)
        if spec_tests and not spec_tests[0].uses_target and not self._is_self_test:
            return []
        return None

    def pytest_generate_tests(self, metafunc: pytest.Metafunc) -> None:
        """In a self-test, parametrize the `implementation` fixture with the index of each run."""
        if self._is_self_test and _uses_target(metafunc) and _is_spec_test(metafunc.definition):
            ids = [
                f"{run.name}-{run.config.formula_config.tf or run.config.formula_config.profile}"
                for run in self._runs
            ]
            metafunc.parametrize("implementation", range(len(ids)), ids=ids, indirect=True)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_collection_modifyitems(
        self, config: pytest.Config, items: list[pytest.Item]
    ) -> Generator[None]:
        """Drop inapplicable spec tests from `items`, and sort the rest before all other items.

        Set `spec_tests` and `item_metadata`. After other plugins deselect items, set
        `selection_summary` to (the number of remaining spec tests that use a target, whether the
        user filtered the suite by a deselection, a subset of the files, a node id or --lf).
        """
        self.spec_tests = {
            item: spec_test
            for item in items
            if _is_spec_test(item) and (spec_test := find_spec_test(item))
        }
        other_items = [item for item in items if item not in self.spec_tests]
        collected_files = {item.path.name for item in self.spec_tests}
        spec_items = sorted(
            filter(self._is_applicable, self.spec_tests),
            key=lambda item: self.spec_tests[item].sort_key,
        )
        items[:] = spec_items + other_items
        for item in filter(_uses_target, spec_items):
            self.item_metadata[item] = ItemMetadata(len(self.item_metadata), _get_run_index(item))

        yield  # -k, -m and --deselect take effect here

        selected_count = sum(item in self.item_metadata for item in items)
        is_filtered = (
            selected_count < len(self.item_metadata)
            or collected_files != {path.name for path in SPEC_TESTS_DIRECTORY.glob("test_*.py")}
            or any("::" in argument for argument in config.args)
            or bool(config.getoption("lf", False))
        )
        self.selection_summary = (selected_count, is_filtered)

    def iter_tests(self, session: pytest.Session, run_index: int) -> Iterator[SpecTest]:
        """Yield, in order, the selected spec tests that use the target of run `run_index`."""
        for item in session.items:
            if item in self.item_metadata and _get_run_index(item) == run_index:
                yield self.spec_tests[item]

    def _is_applicable(self, item: pytest.Item) -> bool:
        """Return whether the spec test `item` applies to its run's formula, model and mode.

        One that uses no target always does. In a self-test, a group without a golden case applies
        only to the target "sklearn".
        """
        if not _uses_target(item):
            return True
        spec_test, run = self.spec_tests[item], self._runs[_get_run_index(item)]
        if not spec_test.is_selected(self._thorough, run.has_model_argument):
            return False
        # In a self-test, every target but sklearn is the reference. Comparing that with itself
        # proves nothing, so only golden cases and properties run on it.
        group = spec_test.group
        if self._is_self_test and run.name != "sklearn" and group and not group.golden_case:
            return False
        return is_rule_applicable(spec_test, run)


def is_rule_applicable(spec_test: SpecTest, run: RunDescription) -> bool:
    """Return whether the test's rule applies to the run's formula.

    Always True for a test of a case group, and for a run with --model.
    """
    # A group adapts its own cases, and the formula of a model is unknown until it has loaded.
    if spec_test.group or run.has_model_argument:
        return True
    return RULES[spec_test.rule_id].applies_to_formula(run.config.formula)


def _is_spec_test(item: pytest.Item) -> bool:
    """Return whether the file of `item` is directly in SPEC_TESTS_DIRECTORY."""
    return bool(_resolve_path(item.path.parent) == SPEC_TESTS_DIRECTORY)


def _uses_target(item: pytest.Item | pytest.Metafunc) -> bool:
    """Return whether the test requests the `implementation` fixture."""
    return "implementation" in getattr(item, "fixturenames", ())


def _get_run_index(item: pytest.Item) -> int:
    """Return the index of the test's run, which is 0 except in a self-test."""
    parameters = item.callspec.params if hasattr(item, "callspec") else {}
    return int(parameters.get("implementation", 0))
