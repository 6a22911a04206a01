"""Transformers of count matrices: a correct one that shares no code with the reference, and faults.

Run as a program, this file serves `CountAdapter` over the wire protocol.
"""

import json
import sys
from math import log

import numpy as np
from scipy import sparse

from tfidf_spec import Declaration, Reply, Request


class Transformer:
    def __init__(self, norm="l2", smooth_idf=True, sublinear_tf=False):
        self.norm = norm
        self.smooth_idf = smooth_idf
        self.sublinear_tf = sublinear_tf

    def fit(self, matrix):
        self.idf_ = self.compute_idf(matrix.shape[0], self.compute_df(matrix))
        return self

    def transform(self, matrix):
        weights = self.convert_to_floats(matrix)
        if self.sublinear_tf:
            weights.data = 1 + np.log(weights.data)
        weights.data *= self.idf_[weights.indices]
        return self.normalize_rows(weights) if self.norm else weights

    def compute_df(self, matrix):
        return np.asarray((matrix > 0).sum(axis=0)).ravel()

    def compute_idf(self, n, df):
        return np.log((n + self.smooth_idf) / (df + self.smooth_idf)) + 1

    def convert_to_floats(self, matrix):
        return sparse.csr_matrix(matrix, dtype=float, copy=True)

    def compute_lengths(self, weights):
        power = 2 if self.norm == "l2" else 1
        return np.asarray(weights.power(power).sum(axis=1)).ravel() ** (1 / power)

    def normalize_rows(self, weights):
        weights.data /= np.repeat(self.compute_lengths(weights), np.diff(weights.indptr))
        return weights


class DenseOnly(Transformer):
    """Correct, but raises TypeError on a sparse matrix."""

    def compute_df(self, matrix):
        if sparse.issparse(matrix):
            raise TypeError("pass an array")
        return super().compute_df(matrix)


class SmoothsOnlyDf(Transformer):
    def compute_idf(self, n, df):
        return np.log(n / (df + self.smooth_idf)) + 1


class WeighsInPlace(Transformer):
    """Makes no copy of a sparse matrix that already has floats."""

    def convert_to_floats(self, matrix):
        return sparse.csr_matrix(matrix, dtype=float, copy=False)


class DenseDfSumsCounts(Transformer):
    def compute_df(self, matrix):
        return super().compute_df(matrix) if sparse.issparse(matrix) else matrix.sum(axis=0)


class ZeroColumnHasIdfZero(Transformer):
    def compute_idf(self, n, df):
        return np.where(df > 0, super().compute_idf(n, df), 0)


class DropsLastZeroColumn(Transformer):
    def compute_df(self, matrix):
        return np.bincount(sparse.csr_matrix(matrix).indices)


class ZeroRowIsNan(Transformer):
    def normalize_rows(self, weights):
        has_no_weight = np.diff(weights.indptr) == 0
        normalized = super().normalize_rows(weights).tolil()
        normalized[np.flatnonzero(has_no_weight), 0] = np.nan
        return normalized


class SkipsZeroRows(Transformer):
    def fit(self, matrix):
        return super().fit(matrix[np.asarray(matrix.sum(axis=1)).ravel() > 0])


class CastsToInt32(Transformer):
    def convert_to_floats(self, matrix):
        return super().convert_to_floats(matrix.astype(np.int32))


class CountAdapter:
    """The profile textbook, on lists of counts."""

    declaration = Declaration(input="counts")

    def run(self, request):
        n = len(request.fit)
        idf = [log(n / sum(map(bool, column))) for column in zip(*request.fit, strict=True)]
        rows = []
        for counts in request.transform:
            length = sum(counts) or 1
            rows.append([c / length * factor for c, factor in zip(counts, idf, strict=True)])
        return Reply(rows=rows, idf=idf)


if __name__ == "__main__":
    input()
    print(json.dumps({"protocol": 1, "declaration": {"input": "counts"}}), flush=True)
    for line in sys.stdin:
        fields = json.loads(line)
        request_id = fields.pop("id")
        reply = CountAdapter().run(Request(**fields))
        print(json.dumps({"id": request_id, "rows": reply.rows, "idf": reply.idf}), flush=True)
