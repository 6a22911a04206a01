"""Hypothesis strategies for the documents and options of the property tests."""

import inspect
from collections.abc import Callable, Sequence
from functools import cache
from itertools import product
from math import prod
from typing import Any

import hypothesis
from hypothesis import strategies as st

from tfidf_spec.cases.unicode import MIN_UNICODE_VERSION, get_version_characters
from tfidf_spec.core.errors import SpecError, Unsupported
from tfidf_spec.core.options import DEFAULTS, ENUMERATED_OPTIONS, OPTIONS, is_same_value
from tfidf_spec.pytest_plugin.implementation import Implementation

# The largest number of alternatives in one draw. For larger ranges Hypothesis also draws constants
# from the source of loaded modules, so the examples would depend on what else was imported.
MAX_CHOICES = 99
MAX_TOKENS_PER_DOCUMENT = 8
UNICODE_SAMPLE_SIZE = 13_000  # the number of code points that --thorough draws from
FATAL_ERRORS = (SpecError, MemoryError)

WORDS = ["oak", "elm", "fir", "ash", "the", "yew"]
EDGE_CASE_TOKENS = ["Oak", "a", "42", "x_y", "café", "cafe\u0301", "ΟΣ", "™", "😀", "東京"]
SEPARATORS = [" ", ", ", "\t", "-", "\n\u00a0", ""]
TOKEN_PATTERNS = [DEFAULTS["token_pattern"], DEFAULTS["token_pattern"], r"(?u)\b\w+\b", "[^ ]+"]
# The candidate values of each option. A value is repeated to raise its probability.
OPTION_VALUES: dict[str, list[Any]] = {
    **ENUMERATED_OPTIONS,
    **{
        name: [DEFAULTS[name], *OPTIONS[name].values]
        for name in ("log_base", "k1", "b", "discount_overlaps")
    },
    "ngram_range": [(1, 1), (1, 1), (1, 2), (2, 2), (1, 3), (3, 4)],
    "stop_words": [None, None, ["the"], ["oak", "42"]],
    "token_pattern": TOKEN_PATTERNS,
    "min_df": [1, 1, 1, 2, 0.3],
    "max_df": [1.0, 1.0, 1.0, 3, 0.8],
    "max_features": [None, None, None, 2, 5],
}
# Option values under which each of WORDS is exactly one token.
WORD_TOKEN_OPTIONS: dict[str, list[Any]] = {
    "analyzer": ["word"],
    "token_pattern": TOKEN_PATTERNS,
    "vocabulary": [None],
}
# Option values under which, in addition, the terms are exactly the tokens.
WORD_TERM_OPTIONS = WORD_TOKEN_OPTIONS | {
    name: [DEFAULTS[name]]
    for name in ("ngram_range", "stop_words", "min_df", "max_df", "max_features")
}


def _build_text_strategy(
    tokens: list[str], separators: list[str], min_tokens: int
) -> st.SearchStrategy[str]:
    """Return a strategy for texts of `min_tokens` to MAX_TOKENS_PER_DOCUMENT of `tokens`.

    Each token is followed by one of `separators`.
    """
    # A token and its separator share one draw, since draws dominate the generation time.
    pieces = st.sampled_from([token + separator for separator in separators for token in tokens])
    return st.lists(pieces, min_size=min_tokens, max_size=MAX_TOKENS_PER_DOCUMENT).map("".join)


ASCII_TEXT = _build_text_strategy(WORDS, [" "], min_tokens=1).map(str.strip)
ASCII_CORPUS = st.lists(ASCII_TEXT, min_size=2, max_size=6)
MIXED_TEXT = _build_text_strategy([*WORDS[:5], *EDGE_CASE_TOKENS], SEPARATORS, min_tokens=0)


@cache
def _build_index_strategy(*sizes: int) -> st.SearchStrategy[tuple[int, ...]]:
    """Return a strategy for tuples whose i-th item is in range(sizes[i]).

    Consecutive items share a draw while it has at most MAX_CHOICES combinations.
    """
    groups: list[list[int]] = [[]]
    for size in sizes:
        if prod(groups[-1]) * size > MAX_CHOICES:
            groups.append([])
        groups[-1].append(size)
    group_strategies = [st.sampled_from(list(product(*map(range, group)))) for group in groups]
    return st.tuples(*group_strategies).map(lambda group_indices: sum(group_indices, ()))


@cache
def _build_unicode_text_strategy() -> st.SearchStrategy[str]:
    """Return a strategy for two MIXED_TEXT strings with up to six sampled characters between.

    Those come from the first UNICODE_SAMPLE_SIZE characters of the oldest covered Unicode version.
    """
    alphabet = get_version_characters(MIN_UNICODE_VERSION)[:UNICODE_SAMPLE_SIZE]

    def select_character(high_digit: int, low_digit: int) -> str:
        """Return the character of `alphabet` at the relative position that the two digits give.

        They form a number in base MAX_CHOICES, which is scaled to the length of `alphabet`.
        """
        number = MAX_CHOICES * high_digit + low_digit
        return alphabet[number * len(alphabet) // MAX_CHOICES**2]

    digit = st.integers(0, MAX_CHOICES - 1)
    characters = st.lists(st.builds(select_character, digit, digit), max_size=6).map("".join)
    return st.tuples(MIXED_TEXT, characters, MIXED_TEXT).map("".join)


class ExampleGenerator:
    """The `generator` argument of a property test. Each method draws one value."""

    def __init__(self, implementation: Implementation, data: st.DataObject) -> None:
        """Prepare to draw from `data`, within the constraints of `implementation`.

        Arbitrary texts mix fixed words and edge-case tokens; a thorough check also inserts sampled
        Unicode characters.
        """
        self._constraints = implementation.constraints
        self._draw = data.draw
        self._texts = (
            _build_unicode_text_strategy() if implementation.settings.thorough else MIXED_TEXT
        )

    def draw_ascii_corpus(self) -> list[str]:
        """Draw two to six documents of lowercase ASCII words, separated by single spaces."""
        return self._draw(ASCII_CORPUS)

    def draw_corpus(self) -> list[str]:
        """Draw one to four arbitrary documents, followed by one of lowercase ASCII words."""
        documents = self._draw(st.lists(self._texts, min_size=1, max_size=4))
        return [*documents, self._draw(ASCII_TEXT)]

    def draw_text(self) -> str:
        """Draw one document, possibly empty, of fixed words, edge-case tokens and separators.

        A thorough check also inserts up to six sampled Unicode characters.
        """
        return self._draw(self._texts)

    def draw_item(self, values: Sequence[Any]) -> Any:
        """Draw one item of `values`."""
        return self._draw(st.sampled_from(values))

    def draw_permutation(self, items: Sequence[Any]) -> list[Any]:
        """Draw a permutation of `items`."""
        return list(self._draw(st.permutations(items)))

    def draw_options(self, **allowed_values: list[Any]) -> dict[str, Any]:
        """Draw and return {option name: value}, with only values that the target supports.

        A default value is omitted unless the user configured that option. `allowed_values` gives
        the candidates of the options that it names. Raise Unsupported if the target supports none
        of an option's candidates, or if it names `norm` and the formula has no such option.
        """
        constraints = self._constraints
        candidates: dict[str, list[Any]] = {}
        for name, default in constraints.default_options.items():
            values = constraints.get_test_values(name, OPTION_VALUES.get(name, [default]))
            if name in allowed_values:
                values = [
                    value for value in allowed_values[name] if constraints.allows_value(name, value)
                ]
            if not values:
                raise Unsupported(f"{name} in {allowed_values[name]}")
            candidates[name] = values
        if "norm" in allowed_values and "norm" not in candidates:
            raise Unsupported("a norm that is applied after the idf")

        indices = self._draw(_build_index_strategy(*map(len, candidates.values())))
        options = {}
        for name, index in zip(candidates, indices, strict=True):
            value = candidates[name][index]
            if name in constraints.base_options or not is_same_value(
                value, constraints.default_options[name]
            ):
                options[name] = value
        return options


def for_all(test: Callable[..., None]) -> Callable[..., None]:
    """Decorate `test(implementation, generator, ...)` so that it runs on many generated examples.

    An example that raises Unsupported is skipped. A failure does not stop the other examples, and
    the first is raised at the end; a SpecError or MemoryError stops them and is raised instead.
    The decorated test raises Unsupported if the baseline is a fitted model, if the target fails on
    any input, or if every example was skipped.
    """

    def run_examples(implementation: Implementation, **parameters: Any) -> None:
        """Run `test` on each generated example, then raise a fatal error or else the first one.

        Raise Unsupported if the baseline is a fitted model, if the target fails on any input, or if
        every example was skipped.
        """
        __tracebackhide__ = True
        errors: list[Exception] = []
        skip_reasons: list[Unsupported] = []
        passed_count = 0

        # The name of a property test, and the names and values of its parameters, are stored data.
        # They seed the examples, whose `drawn:` ids are in users' lists of known deviations.
        @hypothesis.seed(f"{implementation.settings.seed} {test.__name__} {parameters}")
        @hypothesis.settings(
            hypothesis.settings.get_profile("default"),
            max_examples=implementation.settings.example_count,
            phases=[hypothesis.Phase.generate],
            suppress_health_check=list(hypothesis.HealthCheck),
            database=None,
            deadline=None,
            derandomize=False,
        )
        @hypothesis.given(st.data())
        def run_example(data: st.DataObject) -> None:
            """Run `test` on one example, and record its pass, skip or error without raising.

            Do nothing after a fatal error. An AssertionError on results that match the reference
            is also recorded as a property violation.
            """
            nonlocal passed_count
            if any(isinstance(error, FATAL_ERRORS) for error in errors):
                return
            outcome_count = len(implementation.results.outcomes)
            try:
                with implementation.discard_evidence_if_skipped():
                    test(implementation, ExampleGenerator(implementation, data), **parameters)
                passed_count += 1
            except Unsupported as reason:
                skip_reasons.append(reason)
            except Exception as error:  # deferred, so that later examples can reveal other causes
                errors.append(error)
                matches_reference = len(implementation.results.outcomes) == outcome_count
                if isinstance(error, AssertionError) and matches_reference:
                    description = test.__name__.removeprefix("test_").replace("_", " ")
                    implementation.record_property_violation(f"the property: {description}")

        implementation.require_fitting()
        run_example()
        if errors:
            raise errors[-1] if isinstance(errors[-1], FATAL_ERRORS) else errors[0]
        if not passed_count:
            raise skip_reasons[0]

    # Hide `generator` from pytest, which would look for a fixture of that name.
    signature = inspect.signature(test)
    fixtures = [
        parameter for name, parameter in signature.parameters.items() if name != "generator"
    ]
    vars(run_examples)["__signature__"] = signature.replace(parameters=fixtures)
    run_examples.__name__ = test.__name__
    run_examples.__doc__ = test.__doc__
    return run_examples
