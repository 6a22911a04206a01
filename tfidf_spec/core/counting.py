"""Term counts of the documents of a case, cached across cases and across weighting options."""

import sys
from collections.abc import Hashable, Iterable
from functools import lru_cache
from typing import cast

from tfidf_spec.core.case import Case
from tfidf_spec.core.count_document import CountDocument
from tfidf_spec.reference import Options, Tfidf
from tfidf_spec.reference.vocabulary import Counts

# The names of the methods of Tfidf that determine the term counts of a document.
COUNTING_METHOD_NAMES = tuple(
    method.__name__
    for method in (Tfidf.preprocess, Tfidf.tokenize, Tfidf.extract_terms, Tfidf.count_terms)
)

# Only a case below this size, in characters, uses the cache that is shared between cases.
SHARED_CACHE_SIZE_LIMIT = 100_000
# A case with few documents has a higher limit, since a diagnosis is likely to reuse its counts.
FEW_DOCUMENTS = 10
SHARED_CACHE_SIZE_LIMIT_FEW_DOCUMENTS = 400_000
MAX_SHARED_CACHE_DOCUMENTS = 5000
# The counts of a case with more term occurrences than this are not cached at all.
MAX_CACHED_OCCURRENCES = 12_000_000
# When more documents than this are counted at once, their terms are interned to save memory.
MAX_DOCUMENTS_WITHOUT_INTERNING = 20_000

CHARACTERS_PER_WORD = 5
MAX_ESTIMATED_NGRAM_LENGTHS = 100


def get_term_counts(steps: Tfidf, case: Case) -> dict[str, Counts]:
    """Return a mapping from each document of `case` to its term counts under `steps`.

    The mapping is a shared cache, which a later call may clear: do not modify or iterate it. It may
    hold the documents of other cases, and for a very large case it is empty and counts a document
    on each lookup. A CountDocument has its own counts, whatever `steps` is.
    """
    if case.has_counts:
        documents = cast(tuple[CountDocument, ...], case.documents)
        return {document: document.counts for document in documents}
    if estimate_term_occurrences(case.size, steps.options) > MAX_CACHED_OCCURRENCES:
        return _UncachedCounts(steps)

    if len(case.documents) < FEW_DOCUMENTS:
        uses_shared_cache = case.size < SHARED_CACHE_SIZE_LIMIT_FEW_DOCUMENTS
    else:
        uses_shared_cache = case.size < SHARED_CACHE_SIZE_LIMIT
    analyzer_key = _build_analyzer_key(steps)
    if uses_shared_cache:
        cache = _get_shared_cache(analyzer_key)
    else:
        cache = _get_large_case_cache(case.fit or case.documents, analyzer_key)

    uncounted = [document for document in case.documents if document not in cache]
    if not uncounted:
        return cache
    if uses_shared_cache and len(cache) > MAX_SHARED_CACHE_DOCUMENTS:
        cache.clear()
        uncounted = list(case.documents)
    counts: Iterable[Counts]
    if len(uncounted) > MAX_DOCUMENTS_WITHOUT_INTERNING:
        counts = (_count_interned_terms(steps, document) for document in uncounted)
    else:
        counts = steps.count_terms(uncounted)
    cache.update(zip(uncounted, counts, strict=True))
    return cache


def estimate_term_occurrences(character_count: int, options: Options) -> int:
    """Estimate the number of term occurrences, n-grams included, in that many characters."""
    min_n, max_n = options.ngram_range
    characters_per_unit = CHARACTERS_PER_WORD if options.analyzer == "word" else 1
    ngram_length_count = min(max_n - min_n + 1, MAX_ESTIMATED_NGRAM_LENGTHS)
    return character_count // characters_per_unit * ngram_length_count


def _build_analyzer_key(steps: Tfidf) -> Hashable:
    """Return a cache key of the methods and options of `steps` that affect term counts."""
    options = steps.options
    return (
        tuple(getattr(type(steps), name) for name in COUNTING_METHOD_NAMES),
        steps.stop_words,
        options.lowercase,
        options.strip_accents,
        options.token_pattern,
        options.analyzer,
        *options.ngram_range,
    )


@lru_cache(maxsize=256)
def _get_shared_cache(analyzer_key: Hashable) -> dict[str, Counts]:
    """Return the mutable {document: term counts} cache that small cases share for `analyzer_key`.

    It starts empty, and the caller fills it. Only the 256 most recently used caches are kept.
    """
    return {}


@lru_cache(maxsize=1)
def _get_large_case_cache(documents: Hashable, analyzer_key: Hashable) -> dict[str, Counts]:
    """Return the mutable {document: term counts} cache of one large case, for the caller to fill.

    The arguments are only its key: if they differ from the last call's, a new empty dict is used.
    """
    return {}


def _count_interned_terms(steps: Tfidf, document: str) -> Counts:
    """Return the term counts of `document`, with each term passed through sys.intern."""
    [counts] = steps.count_terms([document])
    return dict(zip(map(sys.intern, counts), counts.values(), strict=True))


class _UncachedCounts(dict[str, Counts]):
    """Counts the terms of a document on every lookup and stores nothing, to save memory."""

    def __init__(self, steps: Tfidf) -> None:
        """Create an empty mapping that counts terms with `steps` on each lookup."""
        self.steps = steps

    def __missing__(self, document: str) -> Counts:
        """Return the term counts of `document` without storing them."""
        return self.steps.count_terms([document])[0]
