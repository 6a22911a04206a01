"""Predicates on a formula, which restrict each property test to the formulas that satisfy it."""

from collections.abc import Callable
from itertools import pairwise, product
from math import isclose

from tfidf_spec.core.errors import Unsupported
from tfidf_spec.core.formula_metadata import (
    CORPUS_VARIABLES,
    UNKNOWN_TERM_VARIABLES,
    get_formula_metadata,
)
from tfidf_spec.reference import Formula, Tfidf
from tfidf_spec.reference.formulas import Document

# The numerical predicates sample the sizes that the property tests generate.
MAX_DOCUMENT_COUNT = 8
TERM_COUNTS = range(1, 10)
MAX_OTHER_TOKENS = 8


def require_precondition(predicate: Callable[[Formula], bool], formula: Formula) -> None:
    """Raise Unsupported if `predicate(formula)` is false or numerically undefined."""
    try:
        is_satisfied = predicate(formula)
    except (ValueError, ArithmeticError):
        is_satisfied = False
    if not is_satisfied:
        raise Unsupported(f"a formula that satisfies {predicate.__name__}")


def _compute_tf(formula: Formula, c: int, length: int, max_c: int) -> float:
    """Return the tf of count `c` in a document of `length` tokens whose largest count is `max_c`.

    n, avg_L, unique_L and avg_unique_L are all 4, and the options have their defaults.
    """
    options = Tfidf(formula).options
    document = Document({}, (), n=4, avg_L=4, k1=options.k1, b=options.b, avg_unique_L=4)
    # Preset the cached properties.
    vars(document).update(L=length, known_L=length, unique_L=4, max_c=max_c)
    return formula.tf(c, document)


def is_idf_decreasing_in_df(formula: Formula) -> bool:
    """Return whether the idf strictly decreases with df, for each n up to MAX_DOCUMENT_COUNT."""
    for n in range(2, MAX_DOCUMENT_COUNT + 1):
        idf_values = [Tfidf(formula).compute_idf(n, df) for df in range(1, n + 1)]
        if not all(previous > current for previous, current in pairwise(idf_values)):
            return False
    return True


def is_idf_increasing_in_n(formula: Formula) -> bool:
    """Return whether the idf strictly increases with n, for df <= n <= MAX_DOCUMENT_COUNT."""
    for df in range(1, MAX_DOCUMENT_COUNT):
        idf_values = [Tfidf(formula).compute_idf(n, df) for n in range(df, MAX_DOCUMENT_COUNT + 1)]
        if not all(previous < current for previous, current in pairwise(idf_values)):
            return False
    return True


def is_tf_independent_of_unknown_terms(formula: Formula) -> bool:
    """Return whether the tf uses no variable that counts out-of-vocabulary terms, such as L."""
    return set(UNKNOWN_TERM_VARIABLES).isdisjoint(get_formula_metadata(formula.tf).variables)


def is_tf_function_of_count_only(formula: Formula) -> bool:
    """Return whether the tf uses no quantity other than the term's count."""
    return not get_formula_metadata(formula.tf).variables


def is_tf_proportional_to_count(formula: Formula) -> bool:
    """Return whether tf(c) is close to c × tf(1) within a document, for sampled c from 1 to 9."""
    for c, length, excess in product(TERM_COUNTS, (12, 40), (0, 3)):
        max_c = c + excess
        tf = _compute_tf(formula, c, length, max_c)
        if not isclose(tf, c * _compute_tf(formula, 1, length, max_c)):
            return False
    return True


def is_tf_nondecreasing_in_count(formula: Formula) -> bool:
    """Return whether the tf is non-negative, and does not decrease when an occurrence is added.

    The added occurrence also increases L, and possibly max_c. Only counts from 1 to 9 are tried,
    with up to MAX_OTHER_TOKENS other tokens.
    """
    for c, other_tokens in product(TERM_COUNTS, range(MAX_OTHER_TOKENS + 1)):
        for max_other_count in range(other_tokens + 1):
            before = _compute_tf(formula, c, c + other_tokens, max(c, max_other_count))
            after = _compute_tf(formula, c + 1, c + 1 + other_tokens, max(c + 1, max_other_count))
            if not 0 <= before <= after:
                return False
    return True


def is_tf_independent_of_corpus(formula: Formula) -> bool:
    """Return whether the tf uses no statistic of the corpus, such as n or avg_L."""
    return set(CORPUS_VARIABLES).isdisjoint(get_formula_metadata(formula.tf).variables)
