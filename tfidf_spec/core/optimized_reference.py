"""A subclass of the reference that is faster on large cases and gives identical results."""

from functools import cached_property, lru_cache
from itertools import chain

from tfidf_spec.reference import Tfidf, text

_extract_padded_ngrams = lru_cache(maxsize=2**14)(text.extract_padded_ngrams)  # words repeat


class OptimizedTfidf(Tfidf):
    """Tfidf with cached idf values and character n-grams, and a fast path for unigrams."""

    def extract_terms(self, document: str) -> list[str]:
        """Return the n-grams of the preprocessed `document`, with repeats, as Tfidf does."""
        options = self.options
        min_n, max_n = options.ngram_range
        if options.analyzer == "char_wb":
            ngrams_by_word = [
                _extract_padded_ngrams(word, min_n, max_n) for word in document.split()
            ]
            return list(chain.from_iterable(ngrams_by_word))
        if options.analyzer == "char" or min_n > 1:
            return super().extract_terms(document)
        # The unigrams are the tokens themselves.
        tokens = self.tokenize(document)
        if self.stop_words:
            tokens = self.remove_stop_words(tokens)
        if max_n == 1:
            return tokens
        return tokens + text.extract_word_ngrams(tokens, 2, max_n)

    def compute_idf(self, n: int, df: int) -> float:
        """Return the idf, cached by (n, df) since many terms have the same df."""
        try:
            return self._idf_cache[n, df]
        except KeyError:
            return self._idf_cache.setdefault((n, df), super().compute_idf(n, df))

    @cached_property
    def _idf_cache(self) -> dict[tuple[int, int], float]:
        """The idf values that this instance has computed, by (n, df)."""
        return {}
