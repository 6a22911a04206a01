"""Size limits for a corpus that is loaded into memory."""

from collections.abc import Iterable
from typing import Any

from tfidf_spec.core.errors import SpecError
from tfidf_spec.reference import Options

MAX_CORPUS_BYTES = 256_000_000
MAX_DOCUMENT_COUNT = 2_000_000
MAX_TERM_OCCURRENCES = 100_000_000  # including n-grams
CHARACTERS_PER_WORD = 5  # an estimate of the mean, including the separator
CHARACTERS_PER_TERM_OVERHEAD = 200  # characters that use as much memory as one more short term


def check_limit(amount: int, limit: int, unit: str) -> None:
    """Raise SpecError if the corpus size `amount`, measured in `unit`, exceeds `limit`."""
    if amount > limit:
        raise SpecError(f"the corpus is over the limit of {limit:,} {unit}; use a sample of it")


def load_documents(corpus: Iterable[Any], options: Options) -> tuple[Any, ...]:
    """Return all documents of `corpus` as a tuple.

    Raise SpecError if the number of documents, of characters, or of term occurrences that
    `options` would produce exceeds its limit.
    """
    documents = []
    character_count = 0
    for document in corpus:
        documents.append(document)
        character_count += len(str(document))
        if character_count > MAX_CORPUS_BYTES or len(documents) > MAX_DOCUMENT_COUNT:
            break
    check_limit(len(documents), MAX_DOCUMENT_COUNT, "documents")
    check_limit(character_count, MAX_CORPUS_BYTES, "characters")
    max_document_length = max(map(len, documents), default=0)
    term_count = _estimate_term_count(character_count, max_document_length, options)
    check_limit(term_count, MAX_TERM_OCCURRENCES, "terms with these options")
    return tuple(documents)


def _estimate_term_count(character_count: int, max_document_length: int, options: Options) -> int:
    """Estimate a corpus's term occurrences without tokenizing it; long n-grams count as several."""
    token_length = CHARACTERS_PER_WORD if options.analyzer == "word" else 1
    min_n, max_n = options.ngram_range
    max_n = min(max_n, max_document_length // token_length)
    ngram_size_count = max_n - min_n + 1
    memory_factor = 1 + max_n * token_length // CHARACTERS_PER_TERM_OVERHEAD
    return character_count // token_length * ngram_size_count * memory_factor
