"""The steps in order: preprocess, tokenize, n-grams, vocabulary, tf, idf, norm."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from math import log
from typing import Any

from . import formulas, norms, text, vocabulary
from .formulas import PROFILES, Document, Formula, Idf, Tf
from .norms import Row
from .options import resolve_options
from .vocabulary import Counts


class Undefined(ValueError):
    """The formula is undefined for the input, as when it divides by a df of 0."""


@dataclass(frozen=True, eq=False)
class Model:
    """The result of a fit. One that is imported from another library has only terms and idf."""

    steps: "Tfidf"
    terms: list[str]  # in column order
    idf: dict[str, float]  # 1 under use_idf=False
    n: int = 0
    df: Counts | None = None
    avg_L: float = 0
    avg_unique_L: float = 0

    def transform(self, documents: Iterable[str]) -> list[Row]:
        """Return a mapping from term to weight for each of `documents`."""
        return [
            self.steps.compute_row(self, counts) for counts in self.steps.count_terms(documents)
        ]


class Tfidf:
    """A formula with its options. Each method is one step of the computation."""

    def __init__(self, profile: str | Formula = "sklearn", **options: Any) -> None:
        """Use the formula `profile` (a profile name or a Formula), overriding its default options.

        Raise ValueError for an unknown profile, or an unknown, inapplicable or invalid option.
        """
        if isinstance(profile, str) and profile not in PROFILES:
            raise ValueError(f"unknown profile {profile!r}; choose from {', '.join(PROFILES)}")
        self.formula = PROFILES[profile] if isinstance(profile, str) else profile
        self.options = resolve_options(self.formula, options)

    @cached_property
    def stop_words(self) -> frozenset[str]:
        """The `stop_words` option as a set, which is empty if the option is None."""
        return frozenset(() if self.options.stop_words is None else self.options.stop_words)

    @cached_property
    def tf_function(self) -> Tf:
        """The tf of the formula, unless binary or sublinear_tf replaces it."""
        if self.options.binary:
            return formulas.compute_binary_tf
        if self.options.sublinear_tf:
            return formulas.compute_sublinear_tf
        return self.formula.tf

    @cached_property
    def idf_function(self) -> Idf:
        """The idf of the formula, unless smooth_idf=False replaces it."""
        return self.formula.idf if self.options.smooth_idf else formulas.compute_unsmoothed_idf

    @cached_property
    def ngrams_per_position(self) -> int:
        """How many n-grams share a position: one of each size under discount_overlaps, else 1.

        Only word n-grams overlap. As in Lucene's NGramTokenizer, each character n-gram has its own.
        """
        is_discounted = (
            "discount_overlaps" in self.formula.options and self.options.discount_overlaps
        )
        min_n, max_n = self.options.ngram_range
        return max_n - min_n + 1 if is_discounted and self.options.analyzer == "word" else 1

    def preprocess(self, document: str) -> str:
        """Apply the options lowercase and strip_accents, in that order."""
        if self.options.lowercase:
            document = document.lower()
        if self.options.strip_accents == "unicode":
            return text.strip_accents_unicode(document)
        if self.options.strip_accents == "ascii":
            return text.strip_accents_ascii(document)
        return document

    def tokenize(self, document: str) -> list[str]:
        """Return the matches of token_pattern in `document`."""
        return re.findall(self.options.token_pattern, document)

    def remove_stop_words(self, tokens: list[str]) -> list[str]:
        """Return the `tokens` that are not stop words, in order."""
        return [token for token in tokens if token not in self.stop_words]

    def extract_terms(self, document: str) -> list[str]:
        """Return the n-grams of a preprocessed `document` under the analyzer, with repeats.

        The word analyzer removes stop words first.
        """
        min_n, max_n = self.options.ngram_range
        if self.options.analyzer == "char":
            return text.extract_char_ngrams(document, min_n, max_n)
        if self.options.analyzer == "char_wb":
            return text.extract_char_wb_ngrams(document, min_n, max_n)
        tokens = self.remove_stop_words(self.tokenize(document))
        return text.extract_word_ngrams(tokens, min_n, max_n)

    def count_terms(self, documents: Iterable[str]) -> list[Counts]:
        """Return a mapping from term to count for each of `documents`.

        Raise ValueError unless `documents` is a non-empty iterable of strings.
        """
        if isinstance(documents, str | bytes) or not isinstance(documents, Iterable):
            raise ValueError(f"expected a list of documents, not one {type(documents).__name__}")
        counts: list[Counts] = []
        for document in documents:
            if not isinstance(document, str):
                raise ValueError(f"document {len(counts)} is {type(document).__name__}, not text")
            counts.append(Counter(self.extract_terms(self.preprocess(document))))
        if not counts:
            raise ValueError("there are no documents")
        return counts

    def count_documents(self, counts: Sequence[Counts]) -> int:
        """Return n. Duplicates count, and so do empty documents unless the formula skips them."""
        return sum(map(bool, counts)) if self.formula.skips_empty else len(counts)

    def compute_statistics(self, counts: Sequence[Counts]) -> tuple[int, Counter[str]]:
        """Return n, the number of documents, and each term's document frequency df."""
        return self.count_documents(counts), vocabulary.compute_document_frequency(counts)

    def compute_mean_length(self, counts: Sequence[Counts]) -> float:
        """Return avg_L, the mean number of term occurrences in the n documents."""
        return sum(sum(document.values()) for document in counts) / max(
            self.count_documents(counts), 1
        )

    def compute_mean_unique_length(self, counts: Sequence[Counts]) -> float:
        """Return avg_unique_L, the mean number of distinct terms in the n documents."""
        return sum(map(len, counts)) / max(self.count_documents(counts), 1)

    def select_candidate_terms(self, n: int, df: Counts) -> list[str]:
        """Return the terms whose df is within min_df and max_df."""
        low = vocabulary.resolve_df_bound(self.options.min_df, n)
        high = vocabulary.resolve_df_bound(self.options.max_df, n)
        return vocabulary.select_terms_within_bounds(df, low, high)

    def compute_ranking_frequency(self, counts: Sequence[Counts], df: Counts) -> Counts:
        """Return the frequencies by which max_features ranks: total counts, or df if binary."""
        return df if self.options.binary else vocabulary.compute_total_counts(counts)

    def select_vocabulary(self, counts: Sequence[Counts], n: int, df: Counts) -> list[str]:
        """Return the fixed vocabulary, or else the sorted terms within the df and size limits.

        Raise ValueError if it is empty or invalid.
        """
        if self.options.vocabulary is not None:
            return vocabulary.list_fixed_terms(self.options.vocabulary)
        if not df:
            raise ValueError("empty vocabulary: the documents hold no terms")
        terms = self.select_candidate_terms(n, df)
        if not terms:
            raise ValueError("empty vocabulary: min_df and max_df leave no terms")
        if self.options.max_features:
            frequency = self.compute_ranking_frequency(counts, df)
            terms = vocabulary.select_most_frequent(terms, frequency, self.options.max_features)
        return sorted(terms)

    def compute_idf(self, n: int, df: int) -> float:
        """Return the idf, or 1 if use_idf is False. Raise Undefined if it has no value."""
        if not self.options.use_idf:
            return 1
        try:
            # The divisor is 1 unless a textbook profile has a log_base other than e.
            return self.idf_function(n, df) / log(self.options.log_base)
        except (ArithmeticError, ValueError):
            raise Undefined(f"the idf is undefined at n = {n} and df = {df}") from None

    def build_document(self, model: Model, counts: Counts) -> Document:
        """Return the quantities that a tf formula may use for a document with these `counts`."""
        return Document(
            counts,
            model.idf,
            model.n,
            model.avg_L,
            self.options.k1,
            self.options.b,
            model.avg_unique_L,
            self.ngrams_per_position,
        )

    def compute_tf(self, model: Model, counts: Counts) -> Row:
        """Return the tf of each term of `counts` in the vocabulary. Other terms count toward L.

        Raise Undefined if a tf has no value.
        """
        tf = self.tf_function
        document = self.build_document(model, counts)
        try:
            return {term: tf(c, document) for term, c in counts.items() if term in model.idf}
        except (ArithmeticError, ValueError):
            raise Undefined("the tf is undefined for a document") from None

    def multiply_by_idf(self, model: Model, row: Row) -> Row:
        """Return a new row with each weight of `row` times its term's idf in `model`."""
        return {term: tf * model.idf[term] for term, tf in row.items()}

    def compute_norm(self, row: Row) -> float:
        """Return the L1 norm of `row` if the option norm is "l1", and otherwise its L2 norm."""
        if self.options.norm == "l1":
            return norms.compute_l1_norm(row.values())
        return norms.compute_l2_norm(row.values())

    def normalize_row(self, row: Row) -> Row:
        """Return `row` divided by its norm, or unchanged if that is 0 or the option is None."""
        return norms.divide_row(row, self.compute_norm(row)) if self.options.norm else row

    def compute_row(self, model: Model, counts: Counts) -> Row:
        """Return the final weights of one document, from its term `counts`."""
        tf = self.compute_tf(model, counts)
        if self.formula.norm_before_idf:
            return self.multiply_by_idf(model, self.normalize_row(tf))
        return self.normalize_row(self.multiply_by_idf(model, tf))

    def fit_counts(self, counts: Sequence[Counts]) -> Model:
        """Return the model that is fitted on the term `counts` of the documents."""
        n, df = self.compute_statistics(counts)
        terms = self.select_vocabulary(counts, n, df)
        idf = {term: self.compute_idf(n, df[term]) for term in terms}
        avg_L = self.compute_mean_length(counts)
        return Model(self, terms, idf, n, df, avg_L, self.compute_mean_unique_length(counts))

    def fit(self, documents: Iterable[str]) -> Model:
        """Return the model that is fitted on `documents`. This object is not modified."""
        return self.fit_counts(self.count_terms(documents))
