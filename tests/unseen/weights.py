"""Faults in the vocabulary, the tf, the idf and the norm."""

import math
from collections import Counter
from itertools import batched

from port import Port


class DfBoundsPruneFixedVocabulary(Port):
    """Applies min_df and max_df to the terms of a fixed vocabulary that occur in the corpus."""

    def get_fixed_vocabulary(self):
        terms = super().get_fixed_vocabulary()
        return [term for term in terms if term not in self.df or self.is_within_df_bounds(term)]


class MaxFeaturesMergesShardTopTerms(Port):
    """Ranks for max_features by the sum of only the top counts of each 100-document shard."""

    def select_top_terms(self, terms, corpus_counts):
        if self.max_features is None:
            return terms
        candidates = set(terms)
        merged_totals = Counter()
        for shard in batched(corpus_counts, 100, strict=False):
            totals = self.compute_term_totals(shard)
            eligible = Counter({term: c for term, c in totals.items() if term in candidates})
            merged_totals.update(dict(eligible.most_common(self.max_features)))
        return [term for term, _ in merged_totals.most_common(self.max_features)]


class SublinearTfTruncatedToInteger(Port):
    """Writes 1 + ln(c) back to the integer count array, which truncates the sublinear tf."""

    def compute_tf(self, c, counts):
        return int(super().compute_tf(c, counts))


class SublinearTfRequiresIdf(Port):
    """Ignores sublinear_tf when use_idf is False."""

    def compute_tf(self, c, counts):
        if self.use_idf:
            return super().compute_tf(c, counts)
        return 1 if self.binary else c


class DfDocumentMarkerWraps(Port):
    """The idf's df skips a document whose index equals the term's previous index modulo 256."""

    def compute_df(self, corpus_counts):
        self.marker_df = Counter()
        marker_by_term = {}
        for index, counts in enumerate(corpus_counts):
            marker = index % 256
            for term in counts:
                if marker_by_term.get(term) != marker:
                    marker_by_term[term] = marker
                    self.marker_df[term] += 1
        return super().compute_df(corpus_counts)

    def fit(self, documents, y=None):
        super().fit(documents, y)
        if self.use_idf:
            self.idf_ = [self.compute_idf(self.n, self.marker_df[term]) for term in self.terms]
            self.idf_by_column = self.idf_
        return self


class PartialBatchCountedAsFull(Port):
    """The n of the idf is the batch count times the batch size, which is min(n, 128)."""

    def compute_idf(self, n, df):
        batch_size = min(n, 128)
        return super().compute_idf(math.ceil(n / batch_size) * batch_size, df)


class NormOverDistinctWeights(Port):
    """Computes the norm over the distinct weights of a row, as an SQL UNION deduplicates them."""

    def compute_norm(self, weights):
        return super().compute_norm(list(dict.fromkeys(weights)))


class L1NormSquareRooted(Port):
    """Applies the final square root of the L2 norm to the L1 norm too."""

    def compute_norm(self, weights):
        norm = super().compute_norm(weights)
        return math.sqrt(norm) if self.norm == "l1" else norm
