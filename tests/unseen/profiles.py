"""Faults in ports of BM25 and other profiles."""

import math
from itertools import batched
from statistics import fmean

import numpy as np

from unseen.support import Bm25, Bm25Atire, Bm25Robertson, Elasticsearch, Lucene, Textbook


class K1OmittedFromLengthTerm(Bm25):
    """Computes k1 * (1 - b) + b * L / avg_L instead of k1 * (1 - b + b * L / avg_L)."""

    def compute_tf(self, c, length):
        return c / (c + self.k1 * (1 - self.b) + self.b * length / self.mean_length)


class MeanLengthOfShardMeans(Bm25Atire):
    """Computes avg_L as the unweighted mean of the mean lengths of shards of 50 documents."""

    def compute_mean_length(self, lengths):
        return fmean(map(fmean, batched(lengths, 50, strict=False)))


class LengthByteRoundedToNearest(Lucene):
    """Rounds L to the nearest one-byte length instead of rounding it down."""

    def quantize_length(self, length):
        if length <= 24:
            return length
        step = 1 << max((length - 24).bit_length() - 4, 0)
        return super().quantize_length(length + step // 2)


class IdfOffsetInNumerator(Elasticsearch):
    """Adds the 1 of the idf to the numerator, giving ln((1 + n - df + 0.5) / (df + 0.5))."""

    def compute_idf(self, n, df):
        return math.log((1 + n - df + 0.5) / (df + 0.5))


class WeightsStoredAsFloat16(Bm25Robertson):
    """Rounds each final weight to half precision."""

    def compute_row(self, text):
        row = super().compute_row(text)
        return {column: float(np.float16(weight)) for column, weight in row.items()}


class LongTokensDiscarded(Bm25):
    """Discards each token of more than 40 characters, as a default length filter does."""

    def tokenize_text(self, text):
        return [token for token in super().tokenize_text(text) if len(token) <= 40]


class LengthCountsWhitespaceFields(Textbook):
    """The L of c / L is the number of whitespace-separated fields, not the number of terms."""

    def compute_length(self, text, counts):
        return max(len(text.split()), 1)
