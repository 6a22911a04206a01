"""Boundary cases for the listed values of min_df, max_df and max_features."""

from fractions import Fraction
from math import ceil

from tfidf_spec.cases.adaptation import adapt_cases
from tfidf_spec.cases.constraints import CaseConstraints
from tfidf_spec.cases.synthetic import generate_words
from tfidf_spec.core.case import Case
from tfidf_spec.core.options import OptionValues

MAX_PROPORTION_DENOMINATOR = 10**5
CORPUS_SIZE_LIMIT = 10**6
MAX_FEATURES_LIMIT = 200_000
EXCESS_TERM_COUNT = 20


def build_df_boundary_cases(option_name: str, constraints: CaseConstraints) -> dict[str, Case]:
    """Return cases with terms whose df is just below, at and just above each allowed bound.

    `option_name` is "min_df" or "max_df". Return {} if it allows any value. Each bound gets four
    corpus sizes, keyed "<bound>,n=<size>", or none if it needs a million documents or more. Raise
    Unsupported if `constraints` disallow a case.
    """
    cases = {}
    for bound in constraints.get_test_values(option_name, []):
        options = constraints.get_effective_options({option_name: bound})
        for n in _select_corpus_sizes(bound, options):
            fit = _build_boundary_corpus(n, bound, options)
            case = Case(fit, fit[:1], {**constraints.tf_only_options, option_name: bound})
            cases[f"{bound},n={n}"] = constraints.validate_case(case)
    return cases


def _select_corpus_sizes(bound: float, options: OptionValues) -> list[int]:
    """Return four corpus sizes n that are large enough for the df bounds in `options`.

    For a proportional `bound`, `bound * n` is an integer at the first and third. Return [] if the
    smallest would reach CORPUS_SIZE_LIMIT.
    """
    max_df = options["max_df"]
    max_proportion = max_df if isinstance(max_df, float) and max_df else 1
    integer_bounds = [df for df in (options["min_df"], max_df) if isinstance(df, int)]
    min_size = ceil((max(integer_bounds, default=0) + 2) / max_proportion)
    denominator = max(Fraction(bound).limit_denominator(MAX_PROPORTION_DENOMINATOR).denominator, 2)
    divisible_size = ceil((min_size + 8) / denominator) * denominator
    if divisible_size >= CORPUS_SIZE_LIMIT:
        return []
    return [divisible_size, divisible_size + 1, 5 * divisible_size, 5 * divisible_size + 3]


def _build_boundary_corpus(n: int, bound: float, options: OptionValues) -> tuple[str, ...]:
    """Return `n` documents with one word for each df near `bound`, near min_df, and at n // 2.

    "Near" is from 1 below to 2 above, after a proportion is multiplied by `n`. A word is repeated
    within each of the first df documents, so the last documents may be empty.
    """
    dfs = {n // 2}
    for limit in (options["min_df"], bound):
        limit_count = round(limit * n) if isinstance(limit, float) else limit
        dfs.update(limit_count + offset for offset in (-1, 0, 1, 2))
    # Each word is repeated, so that it forms its own n-grams and its count differs from its df.
    repeat_count = max(2, options["ngram_range"][0])
    phrases = [f"{word} " * repeat_count for word in generate_words(len(dfs))]
    df_by_phrase = dict(zip(phrases, sorted(dfs), strict=True))
    return tuple(
        "".join(phrase for phrase, df in df_by_phrase.items() if index < df) for index in range(n)
    )


def build_max_features_cases(constraints: CaseConstraints) -> dict[str, Case]:
    """Return a case with more terms than max_features for each allowed value of that option.

    Ranking the terms by total count, by df and alphabetically gives different vocabularies.
    None and values from MAX_FEATURES_LIMIT up are skipped. Return {} if any value is allowed.
    """
    cases = {}
    for max_features in constraints.get_test_values("max_features", []):
        if not max_features or max_features >= MAX_FEATURES_LIMIT:
            continue
        terms = generate_words(max_features + EXCESS_TERM_COUNT)
        high_df_text = " ".join(terms[:EXCESS_TERM_COUNT])
        high_count_text = " ".join(terms[EXCESS_TERM_COUNT:])
        fit = (" ".join([high_count_text] * 3 + [high_df_text]), high_df_text)
        transform = (" ".join(terms[: 2 * EXCESS_TERM_COUNT]),)
        cases[str(max_features)] = Case(fit, transform, {"max_features": max_features})
    return adapt_cases(cases, constraints, tf_only=True)
