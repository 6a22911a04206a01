"""`create_test_class`: the spec tests as an ordinary test class in the user's own file."""

import inspect
import pkgutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, chdir, suppress
from importlib import import_module
from os import PathLike, fspath
from typing import Any

import pytest

from tfidf_spec.commands.arguments import build_python_config
from tfidf_spec.commands.session import Session
from tfidf_spec.commands.suite_run import SuiteRun, select_seed
from tfidf_spec.core.config import load_config
from tfidf_spec.core.errors import SpecError
from tfidf_spec.pytest_plugin.marks import (
    SpecFunction,
    SpecTest,
    attach_spec_tests,
    find_spec_test,
    list_spec_tests,
)
from tfidf_spec.pytest_plugin.selection import is_rule_applicable

SPEC_TESTS_PACKAGE = "tfidf_spec.spec_tests"
TEST_OUTCOMES = (Exception, pytest.fail.Exception, pytest.skip.Exception)


def create_test_class(
    target: Any,
    /,
    *,
    profile: str | None = None,
    tf: str | None = None,
    idf: str | None = None,
    model: Any = None,
    outputs: Mapping[str, str] | None = None,
    input: str | None = None,
    config: str | PathLike[str] | None = None,
    thorough: bool = False,
    **options: Any,
) -> type:
    """Return a pytest class that checks `target`. Assign it to a name that starts with `Test`.

    `target`, the formula, `model`, `outputs`, `input` and `options` are as in `assert_matches`.
    `config` is a TOML file, by default pyproject.toml. Relative paths start at pytest's root
    directory. `thorough` adds tests and examples, from a random seed that each failure prints.

    The class has a method for each function of the spec tests, and `test_whole_run`. Nothing is
    loaded or validated until its first test runs, so an invalid argument is an error of its tests.
    """
    spec_tests = [
        spec_test
        for spec_test in _discover_spec_tests()
        if spec_test.is_selected(thorough, has_model_argument=model is not None)
    ]

    def open_session() -> Session:
        """Return an unstarted Session for the config file and the keyword arguments.

        Raise SpecError if either is invalid.
        """
        file_config = load_config(None if config is None else fspath(config))
        run_config = build_python_config(file_config, profile, tf, idf, outputs, input, options)
        return Session(target, run_config, model)

    def start_run(request: pytest.FixtureRequest) -> Iterator[ClassRun]:
        """Load the target, yield the ClassRun of the test class, and close the target afterwards.

        A SpecError while loading becomes a pytest failure without traceback.
        """
        seed = select_seed(request.config.getoption("tfidf_seed", None), thorough)
        with ExitStack() as stack:
            try:
                with chdir(request.config.rootpath):
                    session = stack.enter_context(open_session())
                    session.get_run()
            except SpecError as error:
                raise pytest.fail.Exception(f"tfidf-spec: {error}", pytrace=False) from None
            yield ClassRun(SuiteRun(session, thorough, seed), spec_tests, request)

    def test_whole_run(self: object, conformance_run: ClassRun) -> None:
        """No rule lacks evidence because of declined cases, and no deviation is outdated."""
        __tracebackhide__ = True
        conformance_run.check_whole_run()

    create_fixture = pytest.fixture(scope="class", name="conformance_run")
    members: dict[str, object] = {"start_run": create_fixture(staticmethod(start_run))}
    for function in dict.fromkeys(spec_test.function for spec_test in spec_tests):
        function_tests = [test for test in spec_tests if test.function is function]
        members[function.__name__] = _create_test_method(function, function_tests)
    members[test_whole_run.__name__] = test_whole_run
    return type("TestConformance", (), members)


class ClassRun:
    """The run of one test class. `spec_tests` are all its tests, whichever of them are selected."""

    def __init__(
        self, suite_run: SuiteRun, spec_tests: Sequence[SpecTest], request: pytest.FixtureRequest
    ) -> None:
        """Record which spec tests pytest has selected among the children of `request.node`."""
        self._suite_run = suite_run
        self._spec_tests = spec_tests
        self._config = request.config
        self._selected_tests = [
            spec_test
            for item in request.session.items
            if item.parent is request.node and (spec_test := find_spec_test(item))
        ]
        self._executed_tests: list[SpecTest] = []

    def run_test(self, spec_test: SpecTest) -> None:
        """Run `spec_test`. Return if it passes, and otherwise raise its failure, xfail or skip.

        Fail at once after an error of the run. Skip if its rule does not apply to the formula.
        """
        __tracebackhide__ = True
        run = self._suite_run
        self._executed_tests.append(spec_test)
        if error := run.session.results.error:
            pytest.fail(error, pytrace=False)
        if not is_rule_applicable(spec_test, run.session):
            pytest.skip(f"the rule {spec_test.rule_id} does not apply to this formula")
        with run.fail_on_error():
            implementation = run.create_implementation(spec_test)
            run.start_run(self._config, self._selected_tests)
        with run.evaluate_test(implementation, _format_test_name(spec_test)):
            spec_test.function(implementation, **spec_test.parameters)

    def check_whole_run(self) -> None:
        """Run the tests that this process has not run, and fail unless the verdict passes.

        Tests remain to be run under pytest-xdist, --lf, a random order, or when this one is
        selected alone. Their failures are not raised, and show only in the verdict.
        Skip at once if some but not all spec tests are selected, except under --lf. Skip after
        running them if all are selected and one fails.
        """
        __tracebackhide__ = True
        are_all_selected = len(self._selected_tests) == len(self._spec_tests)
        is_rerun = self._config.getoption("lf", False)
        if self._selected_tests and not are_all_selected and not is_rerun:
            pytest.skip("some tests of the class are deselected")
        for spec_test in self._spec_tests:
            if spec_test not in self._executed_tests:
                with suppress(*TEST_OUTCOMES):  # the run has recorded it
                    self.run_test(spec_test)
        if are_all_selected and self._suite_run.failed_test_count:
            pytest.skip("other tests of the class fail")
        verdict = self._suite_run.conclude_run(incomplete_reason=None)
        if verdict.exit_code:
            pytest.fail(str(verdict), pytrace=False)


def _discover_spec_tests() -> list[SpecTest]:
    """Import the test modules, and return the spec tests that use a target, simplest first."""
    spec_tests: list[SpecTest] = []
    for module_info in pkgutil.iter_modules(import_module(SPEC_TESTS_PACKAGE).__path__):
        if module_info.name.startswith("test_"):
            module = import_module(f"{SPEC_TESTS_PACKAGE}.{module_info.name}")
            for member in vars(module).values():
                function_tests = list_spec_tests(member)
                if function_tests and function_tests[0].uses_target:
                    spec_tests += function_tests
    return sorted(spec_tests, key=lambda spec_test: spec_test.sort_key)


def _create_test_method(function: SpecFunction, spec_tests: Sequence[SpecTest]) -> SpecFunction:
    """Return a test method with one pytest item for each of the `spec_tests` of `function`."""

    def run_spec_test(self: object, conformance_run: ClassRun, **parameters: str) -> None:
        """Run the one of `spec_tests` that has these `parameters`."""
        __tracebackhide__ = True
        [spec_test] = [test for test in spec_tests if test.parameters == parameters]
        conformance_run.run_test(spec_test)

    # pytest reads the names of fixtures and parameters from the signature.
    names = ["self", "conformance_run", *spec_tests[0].parameters]
    kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
    signature = inspect.Signature([inspect.Parameter(name, kind) for name in names])
    vars(run_spec_test)["__signature__"] = signature
    run_spec_test.__name__ = function.__name__
    run_spec_test.__doc__ = function.__doc__
    return attach_spec_tests(run_spec_test, spec_tests)


def _format_test_name(spec_test: SpecTest) -> str:
    """Return the name of the function of `spec_test`, followed by "[value]" for each parameter."""
    suffix = "".join(f"[{value}]" for value in spec_test.parameters.values())
    return spec_test.function.__name__ + suffix
