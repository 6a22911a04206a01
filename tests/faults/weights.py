"""Faults in tf, idf, the norm and the arithmetic."""

from collections import Counter
from math import hypot, log, log10

import numpy as np
from port import Port

from faults.registry import register_fault


@register_fault("tf", group="two-words")
class DividesByLength(Port):
    def compute_tf(self, c, counts):
        return super().compute_tf(c, counts) / self.document_length

    def compute_weights(self, counts):
        self.document_length = counts.total()
        return super().compute_weights(counts)


@register_fault("tf", group="sublinear")
class SublinearIsLog1p(Port):
    def compute_tf(self, c, counts):
        c = 1 if self.binary else c
        return log(1 + c) if self.sublinear_tf else c


@register_fault("tf", group="sublinear")
class SublinearInBase10(Port):
    def compute_tf(self, c, counts):
        c = 1 if self.binary else c
        return 1 + log10(c) if self.sublinear_tf else c


@register_fault("tf", group="sublinear")
class SublinearSkipsTwo(Port):
    def compute_tf(self, c, counts):
        return c if c == 2 and not self.binary else super().compute_tf(c, counts)


@register_fault("tf", group="sublinear")
class SublinearIgnoredWithoutIdf(Port):
    def compute_tf(self, c, counts):
        return super().compute_tf(c, counts) if self.use_idf or self.binary else c


@register_fault("tf", group="flags")
class SublinearIgnoredWithL1(Port):
    def compute_tf(self, c, counts):
        return c if self.norm == "l1" and not self.binary else super().compute_tf(c, counts)


@register_fault("tf", group="sublinear-before-idf")
class SublinearAfterIdf(Port):
    def compute_tf(self, c, counts):
        return 1 if self.binary else c

    def compute_weights(self, counts):
        row = super().compute_weights(counts)
        if self.sublinear_tf:
            return {column: 1 + log(weight) for column, weight in row.items()}
        return row


@register_fault("tf", group="binary")
class BinaryIgnored(Port):
    def compute_tf(self, c, counts):
        return 1 + log(c) if self.sublinear_tf else c


@register_fault("tf", group="flags")
class BinaryIgnoredForCharacters(Port):
    def compute_tf(self, c, counts):
        if self.analyzer == "word" or self.sublinear_tf:
            return super().compute_tf(c, counts)
        return c


@register_fault("tf", group="binary-then-sublinear")
class SublinearBeatsBinary(Port):
    def compute_tf(self, c, counts):
        return 1 + log(c) if self.sublinear_tf else super().compute_tf(c, counts)


@register_fault("tf", group="all-ascii-punctuation")
class CountsStopAtTen(Port):
    def compute_tf(self, c, counts):
        return super().compute_tf(min(c, 10), counts)


@register_fault("idf", group="smooth")
class IdfLacksPlusOne(Port):
    def compute_idf(self, n, df):
        return super().compute_idf(n, df) - 1

    def compute_norm(self, weights):
        return super().compute_norm(weights) or 1


@register_fault("idf", group="smooth")
class IdfInBase2(Port):
    def compute_idf(self, n, df):
        return (super().compute_idf(n, df) - 1) / log(2) + 1


@register_fault("idf", group="smooth")
class SmoothsOnlyDf(Port):
    def compute_idf(self, n, df):
        return log(n / (df + self.smooth_idf)) + 1


@register_fault("idf", group="smooth")
class SmoothsOnlyN(Port):
    def compute_idf(self, n, df):
        return log((n + self.smooth_idf) / max(df, 1)) + 1


@register_fault("idf", group="unsmoothed")
class AlwaysSmooths(Port):
    def compute_idf(self, n, df):
        return log((n + 1) / (df + 1)) + 1


@register_fault("idf", group="smooth")
class PlusOneInsideTheLog(Port):
    def compute_idf(self, n, df):
        return log((n + self.smooth_idf) / (df + self.smooth_idf) + 1)


@register_fault("idf", group="smooth")
class IntegerDivision(Port):
    def compute_idf(self, n, df):
        return log((n + self.smooth_idf) // (df + self.smooth_idf)) + 1


@register_fault("idf", group="sms-from-df")
class IdfCappedAtEight(Port):
    def compute_idf(self, n, df):
        return min(super().compute_idf(n, df), 8)


@register_fault("idf", group="df-counts-documents")
class DfCountsOccurrences(Port):
    def compute_df(self, corpus_counts):
        return Counter(term for counts in corpus_counts for term in counts.elements())

    def compute_idf(self, n, df):
        return super().compute_idf(n, min(df, n))

    def is_within_df_bounds(self, term):
        df = min(self.df[term], self.n)
        return self.resolve_df_bound(self.min_df) <= df <= self.resolve_df_bound(self.max_df)


@register_fault("idf", group="empty-documents")
class NLeavesOutEmptyDocuments(Port):
    def count_documents(self, corpus_counts):
        return sum(map(bool, corpus_counts)) or 1


@register_fault("idf", group="empty-documents")
class DuplicatesCountOnce(Port):
    def fit(self, documents, y=None):
        if not isinstance(documents, str):
            documents = list(dict.fromkeys(documents))
        return super().fit(documents)


@register_fault("idf", group="smooth")
class IdfTwice(Port):
    def compute_weights(self, counts):
        row = super().compute_weights(counts)
        return {column: weight * self.idf_by_column[column] for column, weight in row.items()}


@register_fault("idf", group="two-words")
class UseIdfIgnored(Port):
    def fit(self, documents, y=None):
        self.use_idf = True
        return super().fit(documents)


@register_fault("idf", group="idf-after-max-features")
class IdfInFirstSeenOrder(Port):
    def fit(self, documents, y=None):
        super().fit(documents)
        if self.use_idf and self.vocabulary is None:
            self.idf_by_column[:] = [
                self.compute_idf(self.n, df)
                for term, df in self.df.items()
                if term in self.vocabulary_
            ]
        return self


@register_fault("idf", group="smooth")
class IdfInFloat32(Port):
    def compute_idf(self, n, df):
        return float(np.float32(super().compute_idf(n, df)))


@register_fault("idf", group="smooth")
class EpsilonInIdf(Port):
    def compute_idf(self, n, df):
        return super().compute_idf(n, df + 1e-9)


@register_fault("norm", group="l2")
class NoSquareRoot(Port):
    def compute_norm(self, weights):
        return super().compute_norm(weights) ** (2 if self.norm == "l2" else 1)


@register_fault("norm", group="l1")
class L1IsL2(Port):
    def compute_norm(self, weights):
        return hypot(*weights)


@register_fault("norm", group="two-words")
class NoneIsL2(Port):
    def normalize_row(self, row):
        if self.norm:
            return super().normalize_row(row)
        norm = hypot(*row.values())
        return {column: weight / norm for column, weight in row.items()}


@register_fault("norm", group="l2")
class NormIgnoredWithoutIdf(Port):
    def normalize_row(self, row):
        return super().normalize_row(row) if self.use_idf else row


@register_fault("norm", group="l2-after-idf")
class NormBeforeIdf(Port):
    def compute_row(self, text):
        idf = self.idf_by_column
        row = self.compute_weights(self.count_terms(text))
        tf_row = self.normalize_row(
            {column: weight / idf[column] for column, weight in row.items()}
        )
        return {column: tf * idf[column] for column, tf in tf_row.items()}


@register_fault("norm", group="l2-one-term")
class SkipsRowsOfOneTerm(Port):
    def normalize_row(self, row):
        return super().normalize_row(row) if len(row) > 1 else row


@register_fault("norm", group="l2")
class EpsilonInTheLength(Port):
    def compute_norm(self, weights):
        return super().compute_norm(weights) + 1e-10


@register_fault("norm", group="l2")
class LengthInFloat32(Port):
    def compute_norm(self, weights):
        return float(np.float32(super().compute_norm(weights)))


@register_fault("norm", group="zero-row-l2")
class ZeroRowsAreNan(Port):
    def normalize_row(self, row):
        return super().normalize_row(row) if row or not self.norm else {0: float("nan")}


@register_fault("norm", group="length-without-unseen")
class LengthIncludesUnseenWords(Port):
    def compute_row(self, text):
        counts = self.count_terms(text)
        unseen_counts = {
            term: c
            for term, c in counts.items()
            if term not in self.df and term not in self.vocabulary_
        }
        row = self.normalize_row(self.compute_weights(counts) | unseen_counts)
        return {key: weight for key, weight in row.items() if key not in unseen_counts}


@register_fault("norm", group="l2")
class NormOfTheWholeMatrix(Port):
    def transform(self, documents):
        rows = [self.compute_weights(self.count_terms(text)) for text in documents]
        all_weights = [weight for row in rows for weight in row.values()]
        norm = self.compute_norm(all_weights) if self.norm else 1
        return self.build_matrix(rows) / (norm or 1)


@register_fault("norm", group="small-weight-66000")
class DropsSmallWeights(Port):
    def normalize_row(self, row):
        row = super().normalize_row(row)
        return {column: weight for column, weight in row.items() if weight > 1e-6}


@register_fault("transform", group="smooth")
class RoundsToSixDecimals(Port):
    def compute_row(self, text):
        return {column: round(weight, 6) for column, weight in super().compute_row(text).items()}


@register_fault("transform", group="smooth")
class HiddenFloat32(Port):
    def transform(self, documents):
        return super().transform(documents).astype(np.float32).astype(float)


@register_fault("norm", group="slp-tf")
class DropsWeightsBelowAThousandth(Port):
    def normalize_row(self, row):
        row = super().normalize_row(row)
        return {column: weight for column, weight in row.items() if weight > 1e-3}


@register_fault("transform", group="smooth")
class HiddenHalfPrecision(Port):
    def compute_row(self, text):
        return {
            column: float(np.float16(weight)) if weight < 1000 else weight
            for column, weight in super().compute_row(text).items()
        }
