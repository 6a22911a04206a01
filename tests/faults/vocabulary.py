"""Faults in selecting the terms and in assigning their columns."""

from collections import Counter
from fractions import Fraction
from zlib import crc32

from port import Port

from faults.registry import register_fault

MAX_AFFECTED_SIZE = 98  # two faults apply only to small inputs


@register_fault("vocabulary", group="min-df-count")
class MinDfExclusive(Port):
    def is_within_df_bounds(self, term):
        if self.min_df != 1 and self.df[term] == self.resolve_df_bound(self.min_df):
            return False
        return super().is_within_df_bounds(term)


@register_fault("vocabulary", group="max-df-count")
class MaxDfExclusive(Port):
    def is_within_df_bounds(self, term):
        if self.max_df != 1.0 and self.df[term] == self.resolve_df_bound(self.max_df):
            return False
        return super().is_within_df_bounds(term)


@register_fault("vocabulary", group="min-df-between")
class ProportionsTruncated(Port):
    def resolve_df_bound(self, bound):
        return int(super().resolve_df_bound(bound))


@register_fault("vocabulary", group="min-df-between")
class ProportionsRounded(Port):
    def resolve_df_bound(self, bound):
        return round(super().resolve_df_bound(bound))


@register_fault("vocabulary", group="min-df-binary64")
class ProportionsExact(Port):
    def resolve_df_bound(self, bound):
        return Fraction(str(bound)) * self.n if isinstance(bound, float) else bound


@register_fault("vocabulary", group="max-df-one-document")
class OneIsAlwaysAProportion(Port):
    def is_within_df_bounds(self, term):
        max_count = self.n if self.max_df == 1 else self.resolve_df_bound(self.max_df)
        return self.resolve_df_bound(self.min_df) <= self.df[term] <= max_count


@register_fault("vocabulary", group="max-df-count")
class MaxDfIgnored(Port):
    def is_within_df_bounds(self, term):
        return self.resolve_df_bound(self.min_df) <= self.df[term]


@register_fault("vocabulary", group="top-by-count")
class RanksByDf(Port):
    def compute_term_totals(self, corpus_counts):
        return self.df


@register_fault("vocabulary", group="top-by-df-when-binary")
class RanksByCountWhenBinary(Port):
    def compute_term_totals(self, corpus_counts):
        if len(corpus_counts) <= MAX_AFFECTED_SIZE:
            return sum(corpus_counts, Counter())
        return super().compute_term_totals(corpus_counts)


@register_fault("vocabulary", group="top-by-count")
class KeepsTheFirstAlphabetically(Port):
    def select_top_terms(self, terms, corpus_counts):
        return sorted(terms)[: self.max_features]


@register_fault("vocabulary", group="top-with-ties")
class KeepsAllTies(Port):
    def select_top_terms(self, terms, corpus_counts):
        totals = self.compute_term_totals(corpus_counts)
        top_terms = super().select_top_terms(terms, corpus_counts)
        min_total = min((totals[term] for term in top_terms), default=0)
        return [term for term in terms if totals[term] >= min_total]


@register_fault("vocabulary", group="top-after-min-df")
class CutsBeforeTheBounds(Port):
    def learn_vocabulary(self, corpus_counts):
        top_terms = self.select_top_terms(list(self.df), corpus_counts)
        return sorted(filter(self.is_within_df_bounds, top_terms))


@register_fault("vocabulary", group="given-order")
class SortsTheGivenVocabulary(Port):
    def get_fixed_vocabulary(self):
        return sorted(self.vocabulary)


@register_fault("vocabulary", group="given-not-lowercased")
class LowercasesTheGivenVocabulary(Port):
    def get_fixed_vocabulary(self):
        return [self.lowercase_text(term) for term in super().get_fixed_vocabulary()]


@register_fault("vocabulary", group="given-unseen-term")
class PrunesTheGivenVocabulary(Port):
    def get_fixed_vocabulary(self):
        return [term for term in super().get_fixed_vocabulary() if self.df[term]]


@register_fault("vocabulary", group="runtime-words")
class LosesProto(Port):
    def learn_vocabulary(self, corpus_counts):
        return [term for term in super().learn_vocabulary(corpus_counts) if term != "__proto__"]


@register_fault("vocabulary", group="missing-value-words")
class LosesNull(Port):
    def learn_vocabulary(self, corpus_counts):
        terms = super().learn_vocabulary(corpus_counts)
        return [term for term in terms if term not in ("null", "nan")]


@register_fault("vocabulary", group="two-words")
class NamesSortedButNotColumns(Port):
    def learn_vocabulary(self, corpus_counts):
        terms = super().learn_vocabulary(corpus_counts)
        if len(self.df) <= MAX_AFFECTED_SIZE:
            return sorted(terms, key=list(self.df).index)  # in order of first occurrence
        return terms

    def get_feature_names_out(self):
        return sorted(self.terms)


@register_fault("vocabulary", group="hash-collisions")
class KeyedByCrc32(Port):
    def count_terms(self, text):
        first_term_by_hash = {}
        return Counter(
            first_term_by_hash.setdefault(crc32(term.encode(errors="ignore")), term)
            for term in self.extract_terms(text)
        )


@register_fault("vocabulary", group="zero-count")
class AcceptsBadBounds(Port):
    def validate_input(self, documents):
        with_default_bounds = Port(
            ngram_range=self.ngram_range,
            token_pattern=self.token_pattern,
            vocabulary=self.vocabulary,
        )
        with_default_bounds.validate_input(documents)


@register_fault("vocabulary", group="hash-collisions")
class HashesToTwentyBits(Port):
    def count_terms(self, text):
        first_term_by_hash = vars(self).setdefault("first_term_by_hash", {})
        return Counter(
            first_term_by_hash.setdefault(crc32(term.encode(errors="ignore")) % 2**20, term)
            for term in self.extract_terms(text)
        )
