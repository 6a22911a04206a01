"""Cases that combine options, on corpora where each option affects the result."""

from collections.abc import Iterable, Iterator
from itertools import combinations, product
from typing import Any

from tfidf_spec.cases.adaptation import adapt_cases
from tfidf_spec.cases.constraints import CaseConstraints
from tfidf_spec.core.case import Case
from tfidf_spec.core.options import (
    ENUMERATED_OPTIONS,
    OPTIONS,
    TEXT_OPTIONS,
    OptionValues,
    build_reference,
    is_same_value,
)

MAX_NAMED_LIST_LENGTH = 8  # a longer list appears as "listed" in a case id

BASIC_CORPUS = (
    "the oak the oak the Oak café",
    "the oak,  Café øre\tøre",
    "elm the oak,  Café",
    "",
    "Oak caf cafe elm",
)
BASIC_HELD_OUT = ("oak oak oak CAFÉ yew øre the oak",)

# For three or more options. Words, n-grams and characters all have several df values and counts,
# stop words occur inside n-grams, and the sample token_pattern splits "elm-fir ash" into the
# tokens "elm" and "fir ash".
EXTENDED_CORPUS = (
    "Oak the elm, oak the elm, oak the elm-fir ash, CAFÉ café, yew",
    "oak of elm,  the, café øre øre, x, fir ash",
    "the oak the elm, cafe, Café, yew yew yew yew",
    "",
    "fir ash, the, oak\tcafé",
    "zq, oak, elm, the",
)
EXTENDED_HELD_OUT = ("oak, the, elm, elm, elm, box CAFÉ fir ash, fir ash, øre, yew",)
EXTENDED_VOCABULARY = [
    *("yew", "oak elm", "fir ash", "the", "café", "cafe", "Café", "oak the", "elm", "Oak"),
    *("the elm", "oak the elm", "elm oak", "øre", "re", "e", "é", "O", " o", "fé", "ak ", "x"),
]
# The option values to use with the extended corpus, in place of the option table's samples.
EXTENDED_SAMPLES: dict[str, list[Any]] = {
    "stop_words": [["the", "of", "fir ash"]],
    "token_pattern": [r"\w+(?: \w+)?"],
    "min_df": [2],
    "max_df": [0.6],
    "max_features": [5],
    "vocabulary": [EXTENDED_VOCABULARY],
    "log_base": [2],
    "b": [0.4],
    "dtype": [],
}
# Option values under which a port may wrongly assume that another step has no effect.
SHORTCUT_OPTION_SETS: dict[str, OptionValues] = {
    # No term has a stop word, a capital or an accent, yet each of those steps changes the counts.
    "plain-terms": {"vocabulary": ["oak", "elm", "cafe", "oak elm", "elm oak", "elm cafe", "yew"]},
    "only-pairs": {"vocabulary": ["oak elm", "elm oak", "yew yew"], "ngram_range": (2, 2)},
    "plain-pattern": {"token_pattern": "[a-z]+"},
    "absent-stop-words": {"stop_words": ["zz", "Elm"]},
    # Each of these keeps every term, but the other bounds still apply.
    "all-features": {"max_features": 1000},
    "lowest-df": {"min_df": 0.0},
    "highest-df": {"max_df": len(EXTENDED_CORPUS)},
    "no-length": {"b": 0.0},
}
# The options whose steps such a port may skip.
SKIPPABLE_OPTIONS: OptionValues = {
    "lowercase": False,
    "strip_accents": "unicode",
    "stop_words": ["the", "of"],
    "ngram_range": (1, 2),
    "min_df": 2,
    "max_df": 0.6,
    "max_features": 5,
}
# By option, the options that have no effect once it has a non-default value.
DISABLED_OPTIONS = {
    "analyzer": ("stop_words", "token_pattern"),
    "vocabulary": ("min_df", "max_df", "max_features"),
    "use_idf": ("smooth_idf", "log_base"),
}
TEXT_FLAGS = ("analyzer", "lowercase", "strip_accents")


def format_case_name(options: OptionValues) -> str:
    """Return `options` as the comma-separated `name=value` text that is part of a case id.

    A list of more than MAX_NAMED_LIST_LENGTH items appears as `name=listed`.
    """
    assignments = []
    for name, value in options.items():
        is_long_list = isinstance(value, list) and len(value) > MAX_NAMED_LIST_LENGTH
        assignments.append(f"{name}=listed" if is_long_list else f"{name}={value}")
    return ",".join(assignments)


def _build_basic_cases(
    constraints: CaseConstraints, option_sets: Iterable[OptionValues]
) -> dict[str, Case]:
    """Return a case on BASIC_CORPUS for each of `option_sets`, keyed by its `name=value` text.

    Each transforms two fit documents and an unseen one. It is adapted to `constraints`, or omitted
    if it is unsupported.
    """
    transform = BASIC_CORPUS[:2] + BASIC_HELD_OUT
    cases = {
        format_case_name(options): Case(BASIC_CORPUS, transform, options) for options in option_sets
    }
    return adapt_cases(cases, constraints)


def _build_extended_cases(
    constraints: CaseConstraints, option_sets: Iterable[OptionValues]
) -> dict[str, Case]:
    """Return a case on EXTENDED_CORPUS for each of `option_sets`, keyed by its `name=value` text.

    Each is adapted to `constraints`, or omitted if it is unsupported. If any `vocabulary` is
    allowed, its terms that occur in no fit document are removed, except under smooth_idf.
    """
    transform = EXTENDED_CORPUS[:2] + EXTENDED_HELD_OUT
    cases = {
        format_case_name(options): Case(EXTENDED_CORPUS, transform, options)
        for options in option_sets
    }
    if constraints.allowed_values["vocabulary"] is None:
        cases = {name: _remove_absent_terms(case, constraints) for name, case in cases.items()}
    return adapt_cases(cases, constraints)


def _remove_absent_terms(case: Case, constraints: CaseConstraints) -> Case:
    """Return `case` without the terms of its `vocabulary` option that are in no fit document.

    Most formulas have no idf for df = 0. With smooth_idf, `case` is returned unchanged.
    """
    options = constraints.get_effective_options(case.options)
    if not options["vocabulary"] or options.get("smooth_idf"):
        return case
    reference = build_reference(constraints.formula, {name: options[name] for name in TEXT_OPTIONS})
    present_terms = {term for counts in reference.count_terms(case.fit) for term in counts}
    vocabulary = [term for term in options["vocabulary"] if term in present_terms]
    return case.with_options(vocabulary=vocabulary)


def _iter_flag_combinations(constraints: CaseConstraints) -> Iterator[dict[str, Any]]:
    """Yield {name: value} for every combination of allowed values of the enumerated options.

    These have a finite set of values, such as analyzer, norm and binary. An unrestricted
    tokenization option that the reference applies for the target stays at its default.
    """
    values_by_flag = {}
    for name, all_values in ENUMERATED_OPTIONS.items():
        if values := constraints.get_test_values(name, all_values):
            values_by_flag[name] = values
    for combination in product(*values_by_flag.values()):
        yield dict(zip(values_by_flag, combination, strict=True))


def _list_option_changes(
    constraints: CaseConstraints, samples: OptionValues
) -> list[tuple[str, Any]]:
    """Return each (name, value) to test that differs from the base options, enumerated ones last.

    `samples` overrides the sample values of options that allow any value.
    """
    base_options = constraints.get_effective_options({})
    return [
        (name, value)
        for name in sorted(OPTIONS, key=lambda name: name in ENUMERATED_OPTIONS)
        for value in constraints.get_test_values(name, samples.get(name, OPTIONS[name].values))
        if not is_same_value(value, base_options[name])
    ]


def _iter_option_sets(
    constraints: CaseConstraints, option_counts: Iterable[int], samples: OptionValues
) -> Iterator[OptionValues]:
    """Yield each way to change k of the base options, as a dict, for k in `option_counts`.

    Changes to only enumerated options are omitted. `samples` overrides the sample values of options
    that allow any value.
    """
    all_changes = _list_option_changes(constraints, samples)
    for option_count in option_counts:
        for changes in combinations(all_changes, option_count):
            options = dict(changes)
            first_name, _ = changes[0]  # flags are last, so this is a flag only if all are
            if len(options) == option_count and first_name not in ENUMERATED_OPTIONS:
                yield options


def _has_disabled_option(options: OptionValues) -> bool:
    """Return whether `options` has an option together with one that it can make ineffective.

    An example is vocabulary with min_df. Only the names are compared, not the values.
    """
    return any(
        disabled_name in options
        for name in options
        for disabled_name in DISABLED_OPTIONS.get(name, ())
    )


def build_flag_cases(constraints: CaseConstraints) -> dict[str, Case]:
    """Return a case for every combination of allowed values of the enumerated options (flags)."""
    return _build_basic_cases(constraints, _iter_flag_combinations(constraints))


def build_reduced_flag_cases(constraints: CaseConstraints) -> dict[str, Case]:
    """Return a case for a subset of the combinations of enumerated option values.

    A combination is kept if it differs from the base options in at most two options, or in none
    of analyzer, lowercase and strip_accents.
    """
    base_options = constraints.get_effective_options({})
    option_sets = []
    for options in _iter_flag_combinations(constraints):
        changed_names = {name for name, value in options.items() if value != base_options[name]}
        if len(changed_names) <= 2 or changed_names.isdisjoint(TEXT_FLAGS):
            option_sets.append(options)
    return _build_basic_cases(constraints, option_sets)


def build_pair_cases(constraints: CaseConstraints) -> dict[str, Case]:
    """Return a case for the base options, and for each way to change one or two of them.

    Changes to only enumerated options are omitted, since `build_flag_cases` covers them.
    """
    return _build_basic_cases(constraints, [{}, *_iter_option_sets(constraints, (1, 2), {})])


def build_triple_cases(constraints: CaseConstraints) -> dict[str, Case]:
    """Return a case on the extended corpus for each way to change one to three base options.

    Changes to only enumerated options are omitted, as are those in which one option disables
    another: the flag and pair cases cover them.
    """
    option_sets = [
        options
        for options in _iter_option_sets(constraints, (1, 2, 3), EXTENDED_SAMPLES)
        if not _has_disabled_option(options)
    ]
    return _build_extended_cases(constraints, option_sets)


def build_quadruple_cases(constraints: CaseConstraints) -> dict[str, Case]:
    """Return a case on the extended corpus for each way to change four of the base options.

    Changes to only enumerated options are omitted, since `build_flag_cases` covers them.
    """
    option_sets = _iter_option_sets(constraints, (4,), EXTENDED_SAMPLES)
    return _build_extended_cases(constraints, option_sets)


def build_shortcut_cases(constraints: CaseConstraints) -> dict[str, Case]:
    """Return cases that expose a target which skips a step that only appears to have no effect.

    Each allowed option set that invites this, such as max_features=1000 on a small corpus, is
    combined with zero to two allowed options whose step may be skipped, such as stop_words.
    """
    cases = {}
    for shortcut_name, shortcut_options in SHORTCUT_OPTION_SETS.items():
        if constraints.filter_options(shortcut_options) != shortcut_options:
            continue
        skippable_items = [
            (name, value)
            for name, value in constraints.filter_options(SKIPPABLE_OPTIONS).items()
            if name not in shortcut_options
        ]
        option_sets = [
            {**shortcut_options, **dict(items)}
            for item_count in (0, 1, 2)
            for items in combinations(skippable_items, item_count)
        ]
        for case_name, case in _build_extended_cases(constraints, option_sets).items():
            cases[f"{shortcut_name}/{case_name}"] = case
    return cases
