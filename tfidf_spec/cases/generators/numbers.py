"""Cases for every count, df, n and row width up to a limit, and around larger powers of two.

These values include the boundary of any lookup table, narrow integer type or chunk size.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from tfidf_spec.cases.adaptation import adapt_cases, uses_compact_character_cases
from tfidf_spec.cases.constraints import CaseConstraints
from tfidf_spec.cases.synthetic import generate_words, list_power_of_two_boundaries
from tfidf_spec.cases.unicode import FIRST_CJK_CODE_POINT
from tfidf_spec.core.case import Case

DENSE_LIMIT = 2100  # every value up to this one is tested
REDUCED_DENSE_LIMIT = 300  # for df, where each value is more expensive
BATCH_DENSE_LIMIT = 130
ROUND_NUMBERS = [100, 200, 250, 500, 1000, 2000, 5000, 10_000]


def _build_count_case(constraints: CaseConstraints, counts: Sequence[int], **options: Any) -> Case:
    """Return a case that transforms one document per count, in which one term occurs that often.

    Each document has a second term once, so that a norm cannot hide a wrong count. The case sets
    those of `options` that are allowed.
    """
    term, anchor = [*constraints.term_source.get_usable_terms("aa", "bb"), "zq"][:2]
    documents = tuple(f"{term} " * count + anchor for count in counts)
    return Case((f"{term} {term} {anchor}",), documents, constraints.filter_options(options))


def build_count_cases(
    constraints: CaseConstraints, dense_limit: int = DENSE_LIMIT
) -> dict[str, Case]:
    """Return cases that transform one document per term count, omitting unsupported cases.

    "dense" has counts 1 to `dense_limit` and "beyond" boundary counts up to 2^16 + 1, both with
    sublinear_tf=True. "raw" has 1 to 299 and boundaries up to 2^13 + 1, with norm="l2". These
    options are set only where allowed.
    """
    large_counts = [*list_power_of_two_boundaries(12, 16), *(count + 1 for count in ROUND_NUMBERS)]
    raw_counts = [*range(1, 300), *list_power_of_two_boundaries(9, 13)]
    cases = {
        "dense": _build_count_case(constraints, range(1, dense_limit + 1), sublinear_tf=True),
        "beyond": _build_count_case(constraints, large_counts, sublinear_tf=True),
        "raw": _build_count_case(constraints, raw_counts, norm="l2"),
    }
    return adapt_cases(cases, constraints, tf_only=True, substitute_words=False)


def _build_df_case(
    constraints: CaseConstraints, n: int, dfs: Sequence[int], **options: Any
) -> Case:
    """Return a case that fits `n` documents with one term for each of `dfs`.

    A term is in the last df documents. The case transforms the last one, which has every term. It
    sets use_idf=True and `options` where they are allowed.
    """
    terms = generate_words(len(dfs))
    if uses_compact_character_cases(constraints) and not constraints.prunes_vocabulary:
        if constraints.text_analyzer.preprocess(chr(FIRST_CJK_CODE_POINT)):  # unless stripped
            terms = [chr(FIRST_CJK_CODE_POINT + index) for index in range(len(dfs))]
    term_by_first_index = {n - df: term for df, term in zip(dfs, terms, strict=True)}
    fit = []
    document = ""
    for index in range(n):
        if index in term_by_first_index:
            document = f"{document} {term_by_first_index[index]}".lstrip()
        fit.append(document or "zq")
    return Case(tuple(fit), (document,), constraints.filter_options({"use_idf": True, **options}))


def build_df_cases(constraints: CaseConstraints, dense_limit: int = DENSE_LIMIT) -> dict[str, Case]:
    """Return cases with every df up to `dense_limit`, and boundary df values around 2^9 to 2^16.

    Two more test smooth_idf=False, and terms that are in nearly every document. `dense_limit` is
    capped at 300 if the target transforms only its fit documents or the options prune the
    vocabulary. Unsupported cases are omitted. Return {} if the target does not fit.
    """
    if not constraints.declaration.learns_vocabulary:
        return {}
    if not constraints.declaration.new_documents or constraints.prunes_vocabulary:
        dense_limit = min(dense_limit, REDUCED_DENSE_LIMIT)
    large_dfs = list_power_of_two_boundaries(9, 16)
    unsmoothed_dfs = [*range(1, 300), *list_power_of_two_boundaries(9, 11)]
    common_terms_case = _build_df_case(constraints, 10_001, [10_000, 9_999, 9_990], norm="l2")
    common_terms = tuple(common_terms_case.transform[0].split())
    cases = {
        # A row with only one such term has a norm very close to 1 or 0 before normalization.
        "nearly-everywhere": replace(common_terms_case, transform=common_terms),
        "dense": _build_df_case(constraints, dense_limit + 3, range(1, dense_limit + 1)),
        "beyond": _build_df_case(constraints, large_dfs[-1] + 2, large_dfs),
        "unsmoothed": _build_df_case(
            constraints, unsmoothed_dfs[-1] + 2, unsmoothed_dfs, smooth_idf=False
        ),
    }
    return adapt_cases(cases, constraints, tf_only=True)


def _build_corpus(n: int) -> tuple[str, ...]:
    """Return `n` documents. Adjacent ones differ, and the first and last have a unique word."""
    period = ("aa", "aa bb", "cc cc bb", "dd", "aa ee", "bb", "cc aa")
    inner_documents = (period * (n // len(period) + 1))[: max(n - 2, 0)]
    return ("first aa", *inner_documents, "last bb")[:n]


def _list_corpus_sizes(dense_limit: int) -> list[int]:
    """Return 1 to `dense_limit` and the boundary sizes up to 10,000, sorted and distinct.

    Boundary sizes are at or next to a power of two or a round number such as 500.
    """
    boundary_sizes = [
        *list_power_of_two_boundaries(8, 12),
        *ROUND_NUMBERS,
        *(size + 1 for size in ROUND_NUMBERS[:-2]),
        8192,
    ]
    return sorted({*range(1, dense_limit + 1), *boundary_sizes})


def build_batch_size_cases(constraints: CaseConstraints) -> dict[str, Case]:
    """Return cases that fit and transform n documents, keyed by str(n).

    n takes every value up to BATCH_DENSE_LIMIT, and boundary values up to 10,000.
    """
    options = constraints.filter_options({"use_idf": True})
    cases = {
        str(n): Case.from_documents(*_build_corpus(n), **options)
        for n in _list_corpus_sizes(BATCH_DENSE_LIMIT)
    }
    return adapt_cases(cases, constraints, tf_only=True)


def build_corpus_size_cases(constraints: CaseConstraints) -> dict[str, Case]:
    """Return cases that fit n documents and transform the last three, for n up to DENSE_LIMIT.

    Larger boundary values are included. There are no cases if the target does not fit.
    """
    if not constraints.declaration.learns_vocabulary:
        return {}
    options = constraints.filter_options({"use_idf": True})
    cases = {}
    for n in _list_corpus_sizes(DENSE_LIMIT):
        fit = _build_corpus(n)
        cases[str(n)] = Case(fit, fit[-3:], options)
    return adapt_cases(cases, constraints, tf_only=True)


def build_document_distance_cases(constraints: CaseConstraints) -> dict[str, Case]:
    """Return a case with terms that recur after exactly 2^k documents, or occur at index 2^k.

    k is 7 to 16. It exposes a document index that wraps around in a narrow integer type. Return {}
    if the case is unsupported.
    """
    documents = ["zq"] * (2**16 + 3)
    terms = iter(generate_words(100))
    for exponent in range(7, 17):
        power = 2**exponent
        index_pairs = [(0, power), (1, power + 1), (power - 1, power - 1), (power, power)]
        for first_index, second_index in index_pairs:
            term = next(terms)
            documents[first_index] += f" {term}"
            documents[second_index] += f" {term} {term}"
    case = Case.from_documents(*documents, **constraints.filter_options({"use_idf": True}))
    return adapt_cases({"": case}, constraints, tf_only=True)


def build_row_width_cases(constraints: CaseConstraints) -> dict[str, Case]:
    """Return cases with rows of 1 to 199 terms, and of widths within 1 of 2^8 to 2^12.

    There is one case for norm="l2" and one for "l1"; a norm that is not allowed is left unset.
    Every third term occurs twice, so that the weights in a row are unequal.
    """
    widths = [*range(1, 200), *list_power_of_two_boundaries(8, 12)]
    terms = generate_words(widths[-1])
    documents = tuple(" ".join(terms[:width] + terms[:width:3]) for width in widths)
    fit = (documents[-1], *documents[:5])
    cases = {}
    for norm in ("l2", "l1"):
        options = constraints.filter_options({"norm": norm})
        cases[f"norm={options.get('norm')}"] = Case(fit, documents, options)
    return adapt_cases(cases, constraints, tf_only=True)
