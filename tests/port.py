"""A correct implementation that shares no code with the reference, with one method per step.

Each planted fault and each correct variant overrides one or two of the methods.

Throughout, `counts` is a Counter of one document's terms, `corpus_counts` has one such Counter per
fitted document, and a `row` maps column indices to weights.
"""

import math
import re
import unicodedata
from collections import Counter
from functools import cache
from itertools import chain

import numpy as np
from scipy import sparse

from tfidf_spec.core.options import load_english_stop_words

DEFAULT_TOKEN_PATTERN = r"(?u)\b\w\w+\b"


class Port:
    """A vectorizer with the interface and the options of scikit-learn's TfidfVectorizer."""

    def __init__(
        self,
        lowercase=True,
        strip_accents=None,
        token_pattern=DEFAULT_TOKEN_PATTERN,
        stop_words=None,
        analyzer="word",
        ngram_range=(1, 1),
        min_df=1,
        max_df=1.0,
        max_features=None,
        vocabulary=None,
        binary=False,
        sublinear_tf=False,
        use_idf=True,
        smooth_idf=True,
        norm="l2",
    ):
        self.lowercase = lowercase
        self.strip_accents = strip_accents
        self.token_pattern = token_pattern
        self.stop_words = stop_words
        self.analyzer = analyzer
        self.ngram_range = ngram_range
        self.min_df = min_df
        self.max_df = max_df
        self.max_features = max_features
        self.vocabulary = vocabulary
        self.binary = binary
        self.sublinear_tf = sublinear_tf
        self.use_idf = use_idf
        self.smooth_idf = smooth_idf
        self.norm = norm

    def lowercase_text(self, text):
        return text.lower() if self.lowercase else text

    def remove_accents(self, text):
        if not self.strip_accents:
            return text
        text = unicodedata.normalize("NFKD", text)
        if self.strip_accents == "ascii":
            return text.encode("ascii", "ignore").decode()
        return "".join(char for char in text if unicodedata.combining(char) == 0)

    def preprocess_text(self, text):
        return self.remove_accents(self.lowercase_text(text))

    def tokenize_text(self, text):
        return re.findall(self.token_pattern, text)

    def resolve_stop_words(self):
        """Return the words that the `stop_words` option stands for."""
        if self.stop_words == "english":
            return load_english_stop_words()
        return self.stop_words or ()

    def remove_stop_words(self, tokens):
        stop_words = set(self.resolve_stop_words())
        if not stop_words:
            return tokens
        return [token for token in tokens if token not in stop_words]

    def get_ngram_sizes(self):
        min_size, max_size = self.ngram_range
        return range(min_size, max_size + 1)

    def iter_windows(self, items, size):
        """Return an iterator over every tuple of `size` consecutive `items`."""
        return zip(*(items[offset:] for offset in range(size)), strict=False)

    def join_windows(self, items, separator):
        """Return the windows of `items` for each n-gram size, each joined with `separator`."""
        ngrams = []
        for size in self.get_ngram_sizes():
            ngrams += map(separator.join, self.iter_windows(items, size))
        return ngrams

    def build_word_ngrams(self, tokens):
        return self.join_windows(tokens, " ")

    def collapse_whitespace(self, text):
        """Replace each run of two or more whitespace characters with one space."""
        return re.sub(r"\s\s+", " ", text)

    def build_char_ngrams(self, text):
        return self.join_windows(text, "")

    def split_words(self, text):
        """Split `text` at whitespace, for the char_wb analyzer."""
        return text.split()

    def build_padded_ngrams(self, word):
        """Return the character n-grams of `word` between spaces, or all of it if it has none."""
        return self.build_char_ngrams(f" {word} ") or [f" {word} "]

    def extract_terms(self, text):
        """Return a list with every occurrence of a term in `text`."""
        text = self.preprocess_text(text)
        if self.analyzer == "char":
            return self.build_char_ngrams(self.collapse_whitespace(text))
        if self.analyzer == "char_wb":
            words = self.split_words(text)
            return [ngram for word in words for ngram in self.build_padded_ngrams(word)]
        return self.build_word_ngrams(self.remove_stop_words(self.tokenize_text(text)))

    def count_terms(self, text):
        return Counter(self.extract_terms(text))

    def count_documents(self, corpus_counts):
        """Return n, the number of fitted documents."""
        return len(corpus_counts)

    def compute_df(self, corpus_counts):
        """Return a Counter of the number of documents that contain each term."""
        return Counter(chain.from_iterable(corpus_counts))

    def resolve_df_bound(self, bound):
        """Convert a min_df or max_df to a number of documents. A float is a proportion of n."""
        return bound * self.n if isinstance(bound, float) else bound

    def is_within_df_bounds(self, term):
        min_count = self.resolve_df_bound(self.min_df)
        max_count = self.resolve_df_bound(self.max_df)
        return min_count <= self.df[term] <= max_count

    def compute_term_totals(self, corpus_counts):
        """Return each term's total count, or its df if `binary`. max_features ranks by this."""
        totals = Counter()
        for counts in corpus_counts:
            totals.update(dict.fromkeys(counts, 1) if self.binary else counts)
        return totals

    def select_top_terms(self, terms, corpus_counts):
        """Return the `max_features` most frequent of `terms`. An earlier term wins a tie."""
        if self.max_features is None:
            return terms
        totals = self.compute_term_totals(corpus_counts)
        return sorted(terms, key=totals.get, reverse=True)[: self.max_features]

    def learn_vocabulary(self, corpus_counts):
        """Return the terms that min_df, max_df and max_features retain, in column order."""
        candidates = [term for term in self.df if self.is_within_df_bounds(term)]
        return sorted(self.select_top_terms(candidates, corpus_counts))

    def get_fixed_vocabulary(self):
        """Return the terms of the `vocabulary` option, in column order."""
        if isinstance(self.vocabulary, dict):
            return sorted(self.vocabulary, key=self.vocabulary.get)
        return list(self.vocabulary)

    def compute_idf(self, n, df):
        return math.log((n + self.smooth_idf) / (df + self.smooth_idf)) + 1

    def compute_tf(self, c, counts):
        """Return the tf of a term that occurs `c` times in the document with these `counts`."""
        c = 1 if self.binary else c
        return 1 + math.log(c) if self.sublinear_tf else c

    def compute_weights(self, counts):
        """Return the row of tf * idf values, before normalization."""
        row = {}
        for term, c in counts.items():
            column = self.vocabulary_.get(term)
            if column is not None:
                row[column] = self.compute_tf(c, counts) * self.idf_by_column[column]
        return row

    def compute_norm(self, weights):
        """Return the L1 norm of the list `weights` if `norm` is "l1", and otherwise its L2 norm."""
        if self.norm == "l1":
            return sum(weights)
        return math.sqrt(sum(weight * weight for weight in weights))

    def normalize_row(self, row):
        norm = self.compute_norm(list(row.values())) if self.norm and row else 1
        return {column: weight / norm for column, weight in row.items()}

    def compute_row(self, text):
        """Return the final, normalized row of the document `text`."""
        return self.normalize_row(self.compute_weights(self.count_terms(text)))

    def build_matrix(self, rows):
        """Convert `rows` to a float64 CSR matrix."""
        row_offsets = np.cumsum([0, *map(len, rows)])
        weights = list(chain.from_iterable(row.values() for row in rows))
        columns = list(chain.from_iterable(rows))
        shape = (len(rows), len(self.terms))
        return sparse.csr_matrix((weights, columns, row_offsets), shape, float)

    def validate_input(self, documents):
        """Raise ValueError if `documents` is one string, or if an option is invalid."""
        columns = self.vocabulary.values() if isinstance(self.vocabulary, dict) else []
        df_bounds = (self.min_df, self.max_df)
        if (
            isinstance(documents, str)
            or self.ngram_range[0] > self.ngram_range[1]
            or re.compile(self.token_pattern).groups > 1
            or any(bound > 1 if isinstance(bound, float) else bound < 1 for bound in df_bounds)
            or sorted(columns) != list(range(len(columns)))
            or len(set(self.vocabulary or ())) < len(self.vocabulary or ())
        ):
            raise ValueError("invalid input")

    def fit(self, documents, y=None):
        self.validate_input(documents)
        # The large cases repeat a few documents many times.
        corpus_counts = list(map(cache(self.count_terms), documents))
        self.n = self.count_documents(corpus_counts)
        self.df = self.compute_df(corpus_counts)
        if self.vocabulary is None:
            self.terms = self.learn_vocabulary(corpus_counts)
        else:
            self.terms = self.get_fixed_vocabulary()
        if not self.terms:
            raise ValueError("no terms")
        self.vocabulary_ = {term: column for column, term in enumerate(self.terms)}
        if self.use_idf:
            self.idf_by_column = [self.compute_idf(self.n, self.df[term]) for term in self.terms]
            self.idf_ = self.idf_by_column
        else:
            self.idf_by_column = [1.0] * len(self.terms)
        return self

    def transform(self, documents):
        return self.build_matrix(list(map(cache(self.compute_row), documents)))

    def fit_transform(self, documents, y=None):
        return self.fit(documents).transform(documents)

    def get_feature_names_out(self):
        return self.terms
