"""Accent stripping and n-gram extraction."""

import re
from math import ceil
from unicodedata import combining, normalize


def strip_accents_unicode(text: str) -> str:
    """Return the NFKD form of `text` without the characters of non-zero combining class."""
    return "".join(c for c in normalize("NFKD", text) if not combining(c))


def strip_accents_ascii(text: str) -> str:
    """Return the NFKD form of `text` without its non-ASCII characters."""
    return "".join(c for c in normalize("NFKD", text) if c.isascii())


def extract_windows[Items: (str, list[str])](items: Items, min_n: int, max_n: int) -> list[Items]:
    """Return every slice of n consecutive `items`, for each n from `min_n` to `max_n`."""
    lengths = range(min_n, min(max_n, len(items)) + 1)
    return [items[i : i + n] for n in lengths for i in range(len(items) - n + 1)]


def count_start_positions(ngram_count: int, size_count: int) -> int:
    """Return at how many positions the `ngram_count` n-grams of `extract_windows` start.

    `size_count` is max_n - min_n + 1. One n-gram starts at the last position, two at the one before
    it, and so on. At every earlier position, one of each size starts.
    """
    position_count = 0
    while ngram_count > 0 and position_count < size_count:
        position_count += 1
        ngram_count -= min(position_count, ngram_count)
    return position_count + ceil(ngram_count / size_count)


def extract_word_ngrams(tokens: list[str], min_n: int, max_n: int) -> list[str]:
    """Return the n-grams of `tokens`, each joined by single spaces."""
    return [" ".join(window) for window in extract_windows(tokens, min_n, max_n)]


def extract_char_ngrams(text: str, min_n: int, max_n: int) -> list[str]:
    """Return the character n-grams, after two or more whitespace characters become one space."""
    return extract_windows(re.sub(r"\s{2,}", " ", text), min_n, max_n)


def extract_padded_ngrams(word: str, min_n: int, max_n: int) -> list[str]:
    """Return the character n-grams of `word` padded with one space on each side.

    A padded word that is shorter than `min_n` is its own only n-gram.
    """
    return extract_windows(f" {word} ", min_n, max_n) or [f" {word} "]


def extract_char_wb_ngrams(text: str, min_n: int, max_n: int) -> list[str]:
    """Return the padded character n-grams of each whitespace-separated word of `text`."""
    return [ngram for word in text.split() for ngram in extract_padded_ngrams(word, min_n, max_n)]
