"""Correct variants: implementations that differ from scikit-learn only in permitted ways."""

import math

import numpy as np
from port import Port
from scipy import sparse


class SumsBackwards(Port):
    def compute_norm(self, weights):
        return super().compute_norm(weights[::-1])


class AddsIdfOncePerOccurrence(Port):
    def compute_weights(self, counts):
        if self.binary or self.sublinear_tf:
            return super().compute_weights(counts)
        row = {}
        for term in counts.elements():
            if term in self.vocabulary_:
                column = self.vocabulary_[term]
                row[column] = row.get(column, 0) + self.idf_by_column[column]
        return row


class OtherAlgebra(Port):
    """Uses algebraically equivalent formulas, which round differently."""

    def compute_idf(self, n, df):
        log = math.log1p if self.smooth_idf else math.log
        return 1 - log(df) + log(n)

    def compute_tf(self, c, counts):
        if self.sublinear_tf and not self.binary:
            return math.log2(c * math.e) * math.log(2)
        return super().compute_tf(c, counts)

    def compute_norm(self, weights):
        return math.fsum(weights) if self.norm == "l1" else math.hypot(*weights)


class Dense(Port):
    def build_matrix(self, rows):
        return super().build_matrix(rows).toarray()


class NestedLists(Port):
    def build_matrix(self, rows):
        return super().build_matrix(rows).toarray().tolist()


class CooInHalves(Port):
    """Stores each weight as two duplicate COO entries, which the format sums."""

    def build_matrix(self, rows):
        matrix = super().build_matrix(rows).tocoo()
        halves = np.tile(matrix.data / 2, 2)
        coordinates = (np.tile(matrix.row, 2), np.tile(matrix.col, 2))
        return sparse.coo_array((halves, coordinates), matrix.shape)


class CscWithStoredZeros(Port):
    def build_matrix(self, rows):
        return super().build_matrix([{0: 0.0} | row for row in rows]).tocsc()


class ColumnsReversed(Port):
    def learn_vocabulary(self, corpus_counts):
        return super().learn_vocabulary(corpus_counts)[::-1]


class TiesToTheLastName(Port):
    """Breaks a tie at max_features in favour of the term that sorts last."""

    def select_top_terms(self, terms, corpus_counts):
        return super().select_top_terms(sorted(terms, reverse=True), corpus_counts)


class HonestFloat32(Port):
    """Computes every step in float32, sums sequentially, and returns a float32 matrix."""

    def compute_idf(self, n, df):
        return np.log(np.float32(n + self.smooth_idf) / np.float32(df + self.smooth_idf)) + 1

    def compute_tf(self, c, counts):
        return np.float32(super().compute_tf(c, counts))

    def compute_norm(self, weights):
        weights = np.array(weights, np.float32)
        if self.norm == "l1":
            return weights.cumsum()[-1]
        return np.sqrt((weights**2).cumsum()[-1])

    def build_matrix(self, rows):
        return super().build_matrix(rows).astype(np.float32)


class Minimal:
    """Has no options, idf_, fit_transform or get_feature_names_out, and `fit` returns None."""

    def fit(self, documents):
        self.port = Port().fit(documents)
        self.vocabulary_ = self.port.vocabulary_

    def transform(self, documents):
        return self.port.transform(documents)


class IdfByTerm(Port):
    """Exposes `idf_` as a dict keyed by term."""

    def fit(self, documents, y=None):
        super().fit(documents)
        self.idf_ = dict(zip(self.terms, self.idf_by_column, strict=True)) if self.use_idf else []
        return self


class PassesKeywordsOn(Port):
    def __init__(self, verbose=False, **options):
        super().__init__(**options)


# Port, and every class that this module defines.
NAMES = ["Port"] + [
    name for name, value in list(globals().items()) if getattr(value, "__module__", "") == __name__
]
