"""Term statistics, and the selection of the vocabulary."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain

Counts = Mapping[str, int]


def compute_document_frequency(documents: Sequence[Counts]) -> Counter[str]:
    """Return, for each term, the number of documents that contain it."""
    return Counter(chain.from_iterable(documents))


def compute_total_counts(documents: Sequence[Counts]) -> Counter[str]:
    """Return, for each term, its number of occurrences in all documents."""
    total: Counter[str] = Counter()
    for counts in documents:
        total.update(counts)
    return total


def resolve_df_bound(bound: float, n: int) -> float:
    """Return min_df or max_df as a number of documents.

    An int is one already. A float is a proportion of `n`, and the product is not rounded.
    """
    return bound if isinstance(bound, int) else bound * n


def select_terms_within_bounds(df: Counts, low: float, high: float) -> list[str]:
    """Return the terms with low <= df <= high. Raise ValueError if high < low."""
    if high < low:
        raise ValueError(f"max_df allows {high:g} documents, fewer than min_df needs ({low:g})")
    return [term for term in df if low <= df[term] <= high]


def select_most_frequent(terms: Iterable[str], frequency: Counts, limit: int) -> list[str]:
    """Return the `limit` most frequent `terms`.

    Ties are broken alphabetically here; the specification allows any choice.
    """
    return sorted(terms, key=lambda term: (-frequency[term], term))[:limit]


def list_fixed_terms(vocabulary: Iterable[str]) -> list[str]:
    """Return the terms of a fixed `vocabulary` in column order.

    A list keeps its order, a mapping gives the column of each term, and a set is sorted. Raise
    ValueError if it is empty, repeats a term or skips a column.
    """
    terms = sorted(vocabulary) if isinstance(vocabulary, set | frozenset) else list(vocabulary)
    if not terms:
        raise ValueError("the given vocabulary is empty")
    if len(set(terms)) < len(terms):
        raise ValueError("the given vocabulary repeats a term")
    if isinstance(vocabulary, Mapping):
        if set(vocabulary.values()) != set(range(len(terms))):
            raise ValueError("the given vocabulary must number its columns 0, 1, 2... with no gap")
        terms.sort(key=vocabulary.__getitem__)
    return terms
