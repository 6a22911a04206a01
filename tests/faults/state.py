"""Faults in batch handling, in alternative code paths, and in state shared between calls."""

import re
from collections import Counter
from copy import copy
from typing import ClassVar

from port import Port

from faults.registry import register_fault


@register_fault("transform", group="empty-documents")
class DropsEmptyRows(Port):
    def build_matrix(self, rows):
        return super().build_matrix([row for row in rows if row])


@register_fault("transform", group="empty-documents")
class MergesDuplicateRows(Port):
    def transform(self, documents):
        return super().transform(list(dict.fromkeys(documents)))


@register_fault("transform", group="two-words")
class SortsTheBatch(Port):
    def transform(self, documents):
        return super().transform(sorted(documents, key=len))


@register_fault("transform", group="empty-documents")
class EmptyRowRepeatsThePrevious(Port):
    def build_matrix(self, rows):
        rows = list(rows)
        for index in range(1, len(rows)):
            rows[index] = rows[index] or rows[index - 1]
        return super().build_matrix(rows)


@register_fault("transform", group="zero-row-l2")
class CrashesOnAnUnseenDocument(Port):
    """Raises StopIteration for a document whose terms are all unseen."""

    def transform(self, documents):
        for counts in map(self.count_terms, documents):
            if counts:
                next(term for term in counts if term in self.df or term in self.vocabulary_)
        return super().transform(documents)


@register_fault("transform", group="runtime-words-unseen")
class UnseenWordsGoToColumnZero(Port):
    def compute_weights(self, counts):
        remapped_counts = Counter()
        for term, c in counts.items():
            is_known = term in self.df or term in self.vocabulary_
            remapped_counts[term if is_known else self.terms[0]] += c
        return super().compute_weights(remapped_counts)


@register_fault("transform", group="fitted-idf")
class IdfFromTheBatch(Port):
    def transform(self, documents):
        df = self.compute_df(map(self.count_terms, documents))
        if self.use_idf:
            n = len(documents) or 1
            self.idf_by_column = [self.compute_idf(n, df[term] or 1) for term in self.terms]
        return super().transform(documents)


@register_fault("transform", group="l2")
class FitTransformSkipsTheNorm(Port):
    def fit_transform(self, documents, y=None):
        self.fit(documents)
        rows = [self.compute_weights(self.count_terms(text)) for text in documents]
        return self.build_matrix(rows)


@register_fault("transform", group="sublinear")
class TransformIgnoresSublinear(Port):
    def transform(self, documents):
        linear_copy = copy(self)
        linear_copy.sublinear_tf = False
        return Port.transform(linear_copy, documents)

    def fit_transform(self, documents, y=None):
        self.fit(documents)
        return super().transform(documents)


@register_fault("transform", group="refit")
class SecondFitAddsToDf(Port):
    def compute_df(self, corpus_counts):
        return super().compute_df(corpus_counts) + vars(self).get("df", Counter())


@register_fault("transform", group="refit")
class SecondFitKeepsTheVocabulary(Port):
    def learn_vocabulary(self, corpus_counts):
        return vars(self).get("terms") or super().learn_vocabulary(corpus_counts)


@register_fault("transform", group="refit")
class RowCacheSurvivesARefit(Port):
    def compute_row(self, text):
        row_cache = vars(self).setdefault("row_cache", {})
        if not row_cache.get(text):
            row_cache.setdefault(text, super().compute_row(text))
        return row_cache[text]


@register_fault("transform", group="flags")
class CountCacheSharedByInstances(Port):
    count_cache: ClassVar = {}

    def count_terms(self, text):
        if not self.count_cache.get(text):
            self.count_cache.setdefault(text, super().count_terms(text))
        return self.count_cache[text]


@register_fault("transform", group="two-words")
class DfSharedByInstances(Port):
    shared_df: ClassVar = Counter()

    def compute_df(self, corpus_counts):
        self.shared_df.update(super().compute_df(corpus_counts))
        return self.shared_df

    def is_within_df_bounds(self, term):
        """Limit the vocabulary, which would otherwise grow with every fit."""
        return len(self.shared_df) < 5000 or term < "b"


@register_fault("transform", group="interleave")
class IdfSharedByInstances(Port):
    shared_idf: ClassVar = []

    def fit(self, documents, y=None):
        super().fit(documents)
        self.shared_idf[:] = self.idf_by_column
        self.idf_by_column = self.shared_idf
        return self


@register_fault("transform", group="reuse")
class ReusesItsOutputBuffer(Port):
    def transform(self, documents):
        if hasattr(self, "last_matrix"):
            self.last_matrix.data[:] = 0
        self.last_matrix = super().transform(documents)
        return self.last_matrix


@register_fault("transform", group="after_fit_transform")
class TransformUpdatesN(Port):
    def transform(self, documents):
        rows = super().transform(documents)
        self.n += len(documents)
        if self.use_idf:
            self.idf_by_column = [self.compute_idf(self.n, self.df[term]) for term in self.terms]
        return rows


@register_fault("transform", group="ascii-case")
class LowercasesTheCallersList(Port):
    def transform(self, documents):
        documents[:] = map(self.lowercase_text, documents)
        return super().transform(documents)


@register_fault("transform", group="runtime-words-unseen")
class TransformRefits(Port):
    def transform(self, documents):
        self.fit(documents)
        return super().transform(documents)


@register_fault("transform", group="inflected-words")
class OneDocumentTakesAnotherPath(Port):
    def transform(self, documents):
        return super().transform(documents) * (2 if len(documents) == 1 else 1)


@register_fault("transform", group="pattern-one-letter")
class FirstPatternSharedByInstances(Port):
    compiled_pattern = None

    def tokenize_text(self, text):
        if self.compiled_pattern is None:
            type(self).compiled_pattern = re.compile(self.token_pattern)
        return self.compiled_pattern.findall(text)
