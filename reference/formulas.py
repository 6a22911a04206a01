"""The published formulas for tf and idf, and the profiles that combine them.

c  the count of a term in a document
n  the number of fitted documents
df how many of those contain the term
"""

from collections.abc import Callable, Container
from dataclasses import dataclass
from functools import cached_property
from math import log, log2, log10
from typing import NamedTuple

from .text import count_start_positions
from .vocabulary import Counts


@dataclass
class Document:
    """The quantities, other than c, that a tf formula may use for one document."""

    counts: Counts
    vocabulary: Container[str]
    n: int
    avg_L: float  # the mean number of term occurrences in the fitted documents
    k1: float
    b: float
    avg_unique_L: float = 0  # the mean unique_L of the fitted documents
    ngrams_per_position: int = 1  # how many n-grams of different sizes count once in L

    @cached_property
    def L(self) -> int:
        """The number of positions at which a term starts, even a term outside the vocabulary.

        Unless n-grams share a position, that is the number of term occurrences.
        """
        return count_start_positions(sum(self.counts.values()), self.ngrams_per_position)

    @cached_property
    def unique_L(self) -> int:
        """The number of distinct terms, including those outside the vocabulary."""
        return len(self.counts)

    @cached_property
    def known_L(self) -> int:
        """The number of occurrences of terms in the vocabulary."""
        return sum(c for term, c in self.counts.items() if term in self.vocabulary)

    @cached_property
    def max_c(self) -> int:
        """The largest count of any term, or 0 for an empty document."""
        return max(self.counts.values(), default=0)


def compute_raw_tf(c: int, d: Document) -> float:
    """Return the count c unchanged."""
    return c


def compute_binary_tf(c: int, d: Document) -> float:
    """Return 1. A tf function is called only for c >= 1."""
    return 1


def compute_sublinear_tf(c: int, d: Document) -> float:
    """Return 1 + ln(c)."""
    return 1 + log(c)


def compute_log10_tf(c: int, d: Document) -> float:
    """Return 1 + log10(c)."""
    return 1 + log10(c)


def compute_relative_tf(c: int, d: Document) -> float:
    """Return c / L."""
    return c / d.L


def compute_bm25_tf(c: int, d: Document) -> float:
    """Return c / (c + k1 (1 - b + b L / avg_L)), without a factor k1 + 1."""
    return c / (c + d.k1 * (1 - d.b + d.b * d.L / d.avg_L))


def compute_atire_tf(c: int, d: Document) -> float:
    """Return (k1 + 1) c / (c + k1 (1 - b + b L / avg_L))."""
    return (d.k1 + 1) * compute_bm25_tf(c, d)


def quantize_length(length: float) -> float:
    """Round `length` down to a value that Lucene can store in one byte.

    Of the excess over 24, only the four most significant bits are kept.
    """
    excess = max(int(length) - 24, 0)
    dropped_bits = max(excess.bit_length() - 4, 0)
    return length - excess % (1 << dropped_bits)


def compute_lucene_tf(c: int, d: Document) -> float:
    """Return c / (c + k1 (1 - b + b L / avg_L)), with L rounded down by `quantize_length`."""
    return c / (c + d.k1 * (1 - d.b + d.b * quantize_length(d.L) / d.avg_L))


def compute_elasticsearch_tf(c: int, d: Document) -> float:
    """Return k1 + 1 times Lucene's BM25 tf, which has a quantized L."""
    return (d.k1 + 1) * compute_lucene_tf(c, d)


def compute_smooth_idf(n: int, df: int) -> float:
    """Return ln((1 + n) / (1 + df)) + 1."""
    return log((1 + n) / (1 + df)) + 1


def compute_unsmoothed_idf(n: int, df: int) -> float:
    """Return ln(n / df) + 1."""
    return log(n / df) + 1


def compute_textbook_idf(n: int, df: int) -> float:
    """Return ln(n / df)."""
    return log(n / df)


def compute_adjusted_idf(n: int, df: int) -> float:
    """Return ln(n / (1 + df))."""
    return log(n / (1 + df))


def compute_slp_idf(n: int, df: int) -> float:
    """Return log10(n / df)."""
    return log10(n / df)


def compute_gensim_idf(n: int, df: int) -> float:
    """Return log2(n / df)."""
    return log2(n / df)


def compute_spark_idf(n: int, df: int) -> float:
    """Return ln((n + 1) / (df + 1))."""
    return log((n + 1) / (df + 1))


def compute_lucene_idf(n: int, df: int) -> float:
    """Return Lucene's BM25 idf, ln(1 + (n - df + 0.5) / (df + 0.5))."""
    return log(1 + (n - df + 0.5) / (df + 0.5))


def compute_robertson_idf(n: int, df: int) -> float:
    """Return max(0, ln((n - df + 0.5) / (df + 0.5)))."""
    return max(0, log((n - df + 0.5) / (df + 0.5)))


def compute_atire_idf(n: int, df: int) -> float:
    """Return ln(n / df)."""
    return log(n / df)


Tf = Callable[[int, Document], float]
Idf = Callable[[int, int], float]


class Formula(NamedTuple):
    """A named combination of a tf function, an idf function and a default norm."""

    name: str
    tf: Tf
    idf: Idf
    norm: str | None = None
    options: tuple[str, ...] = ()  # the formula-specific options that it accepts
    norm_before_idf: bool = False
    skips_empty: bool = False  # whether n and avg_L exclude documents with no term


BM25_OPTIONS = ("k1", "b")
LUCENE_OPTIONS = (*BM25_OPTIONS, "discount_overlaps")
PROFILES = {
    formula.name: formula
    for formula in [
        Formula(
            "sklearn",
            compute_raw_tf,
            compute_smooth_idf,
            "l2",
            ("binary", "sublinear_tf", "smooth_idf"),
        ),
        Formula("textbook", compute_relative_tf, compute_textbook_idf, None, ("log_base",)),
        Formula(
            "textbook-adjusted", compute_relative_tf, compute_adjusted_idf, None, ("log_base",)
        ),
        Formula("slp", compute_log10_tf, compute_slp_idf),
        Formula("gensim", compute_raw_tf, compute_gensim_idf, "l2", ("binary",)),
        Formula("spark", compute_raw_tf, compute_spark_idf, None, ("binary",)),
        Formula("bm25-lucene", compute_bm25_tf, compute_lucene_idf, None, BM25_OPTIONS),
        Formula("bm25-robertson", compute_bm25_tf, compute_robertson_idf, None, BM25_OPTIONS),
        Formula("bm25-atire", compute_atire_tf, compute_atire_idf, None, BM25_OPTIONS),
        Formula(
            "lucene", compute_lucene_tf, compute_lucene_idf, None, LUCENE_OPTIONS, skips_empty=True
        ),
        Formula(
            "elasticsearch",
            compute_elasticsearch_tf,
            compute_lucene_idf,
            None,
            LUCENE_OPTIONS,
            skips_empty=True,
        ),
    ]
}
