"""The correct implementations and fitted models from which the drawn faults are derived."""

import math
import re
from collections import Counter
from functools import cache, cached_property
from itertools import chain
from typing import NamedTuple

import numpy as np
from scipy import sparse

DEFAULT_TOKEN_PATTERN = r"(?u)\b\w\w+\b"


class Fault(NamedTuple):
    """A faulty implementation, the CLI flags that check it, and the stages of its cause."""

    target: str
    arguments: tuple[str, ...]
    correct_target: str
    stages: tuple[str, ...]


def build_matrix(rows, column_count):
    """Convert `rows`, which map column indices to weights, to a float64 CSR matrix."""
    row_offsets = np.cumsum([0, *map(len, rows)])
    weights = list(chain.from_iterable(row.values() for row in rows))
    columns = list(chain.from_iterable(rows))
    return sparse.csr_matrix((weights, columns, row_offsets), (len(rows), column_count), float)


def validate_documents(documents):
    """Return `documents` as a list. Raise ValueError unless it has one or more strings."""
    if isinstance(documents, str | bytes):
        raise ValueError("documents must be an iterable of strings, not one string")
    documents = list(documents)
    if not documents or not all(isinstance(document, str) for document in documents):
        raise ValueError("documents must contain at least one item, and only strings")
    return documents


class ProfilePort:
    """A word unigram vectorizer. Each subclass defines compute_tf and compute_idf."""

    def __init__(self, lowercase=True, token_pattern=DEFAULT_TOKEN_PATTERN, stop_words=None):
        self.lowercase = lowercase
        self.token_pattern = token_pattern
        self.stop_words = stop_words

    def validate_options(self):
        if re.compile(self.token_pattern).groups > 1:
            raise ValueError("token_pattern must have at most one capturing group")

    def resolve_stop_words(self):
        if self.stop_words == "english":
            from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

            return ENGLISH_STOP_WORDS
        return frozenset(self.stop_words or ())

    def tokenize_text(self, text):
        return re.findall(self.token_pattern, text.lower() if self.lowercase else text)

    def count_terms(self, text):
        tokens = self.tokenize_text(text)
        return Counter(token for token in tokens if token not in self.stop_word_set)

    def count_documents(self, corpus_counts):
        return len(corpus_counts)

    def compute_length(self, text, counts):
        """Return L for the document `text`, whose term counts are `counts`."""
        return counts.total()

    def compute_mean_length(self, lengths):
        return sum(lengths) / self.n

    def learn_vocabulary(self):
        return sorted(self.df)

    def normalize_row(self, row):
        return row

    def compute_row(self, text):
        counts = self.count_terms(text)
        length = self.compute_length(text, counts)
        row = {}
        for term, c in counts.items():
            column = self.vocabulary_.get(term)
            if column is not None:
                row[column] = self.compute_tf(c, length) * self.idf_[column]
        return self.normalize_row(row)

    def fit(self, documents, y=None):
        self.validate_options()
        documents = validate_documents(documents)
        self.stop_word_set = self.resolve_stop_words()
        corpus_counts = list(map(cache(self.count_terms), documents))
        self.n = self.count_documents(corpus_counts)
        self.df = Counter(chain.from_iterable(corpus_counts))
        if not self.df:
            raise ValueError("empty vocabulary: the documents contain no terms")
        self.terms = self.learn_vocabulary()
        self.vocabulary_ = {term: column for column, term in enumerate(self.terms)}
        self.idf_ = [self.compute_idf(self.n, self.df[term]) for term in self.terms]
        lengths = list(map(self.compute_length, documents, corpus_counts))
        self.mean_length = self.compute_mean_length(lengths)
        return self

    def transform(self, documents):
        rows = list(map(cache(self.compute_row), validate_documents(documents)))
        return build_matrix(rows, len(self.terms))

    def fit_transform(self, documents, y=None):
        documents = validate_documents(documents)
        return self.fit(documents).transform(documents)

    def get_feature_names_out(self):
        return self.terms


class Textbook(ProfilePort):
    """The profile textbook."""

    def compute_tf(self, c, length):
        return c / length

    def compute_idf(self, n, df):
        return math.log(n / df)


class TextbookAdjusted(Textbook):
    """The profile textbook-adjusted."""

    def compute_idf(self, n, df):
        return math.log(n / (1 + df))


class Gensim(ProfilePort):
    """The profile gensim."""

    def compute_tf(self, c, length):
        return c

    def compute_idf(self, n, df):
        return math.log2(n / df)

    def normalize_row(self, row):
        norm = math.hypot(*row.values()) or 1
        return {column: weight / norm for column, weight in row.items()}


class Bm25(ProfilePort):
    """The profile bm25-lucene."""

    def __init__(
        self, k1=1.2, b=0.75, lowercase=True, token_pattern=DEFAULT_TOKEN_PATTERN, stop_words=None
    ):
        super().__init__(lowercase, token_pattern, stop_words)
        self.k1 = k1
        self.b = b

    def validate_options(self):
        super().validate_options()
        if not (0 <= self.k1 < math.inf and 0 <= self.b <= 1):
            raise ValueError(f"expected k1 >= 0 and 0 <= b <= 1, got k1={self.k1}, b={self.b}")

    def compute_length_factor(self, length):
        return 1 - self.b + self.b * length / self.mean_length

    def compute_tf(self, c, length):
        return c / (c + self.k1 * self.compute_length_factor(length))

    def compute_idf(self, n, df):
        return math.log(1 + (n - df + 0.5) / (df + 0.5))


class Bm25Robertson(Bm25):
    """The profile bm25-robertson."""

    def compute_idf(self, n, df):
        return max(0.0, math.log((n - df + 0.5) / (df + 0.5)))


class Bm25Atire(Bm25):
    """The profile bm25-atire."""

    def compute_tf(self, c, length):
        return (self.k1 + 1) * super().compute_tf(c, length)

    def compute_idf(self, n, df):
        return math.log(n / df)


class Lucene(Bm25):
    """The profile lucene."""

    def count_documents(self, corpus_counts):
        return sum(1 for counts in corpus_counts if counts)

    def quantize_length(self, length):
        """Return `length` with only the four most significant bits of its excess over 24."""
        if length <= 24:
            return length
        shift = max((length - 24).bit_length() - 4, 0)
        return 24 + ((length - 24) >> shift << shift)

    def compute_length_factor(self, length):
        return super().compute_length_factor(self.quantize_length(length))


class Elasticsearch(Lucene):
    """The profile elasticsearch."""

    def compute_boost(self):
        return self.k1 + 1

    def compute_tf(self, c, length):
        return self.compute_boost() * super().compute_tf(c, length)


SENTENCES_BY_LABEL = {
    "billing": [
        "My card was charged twice for the same order",
        "Please send the invoice for March to our accountant",
        "The refund has not reached my bank account",
        "Why did the monthly price go up by 15 percent?",
        "I want to cancel my plan and get a refund",
        "The invoice shows the wrong tax number",
        "Can I pay by bank transfer instead of by card?",
        "Our café was billed for 20 seats, but we use 12",
        "The discount code was rejected at checkout",
        "Payment failed, and then the payment failed again",
        "I need a receipt for the annual subscription",
        "Please update the billing address to Zürich",
        "There is a late fee that I don't recognize",
        "How do I switch from monthly to annual billing?",
        "The trial ended early and my card was charged",
        "José approved the budget for the larger plan",
        "Is tax included in the listed price?",
        "My credit balance disappeared after the renewal",
    ],
    "delivery": [
        "The parcel has not arrived after 10 days",
        "Tracking says delivered, but there is no parcel",
        "Can you ship the order to São Paulo?",
        "The box was crushed and the lamp is broken",
        "Please leave the parcel with my neighbor",
        "I entered the wrong address for my order",
        "The courier came while I was at work",
        "Two items are missing from the box",
        "How long does express shipping take?",
        "My order is still held at customs",
        "The tracking number does not work",
        "I received a blue jacket instead of a green jacket",
        "Please send a return label by email",
        "The delivery was very, very late",
        "Can I collect the order at the München depot?",
        "The driver could not find our street",
        "Do you deliver on Saturday morning?",
        "The replacement arrived without a power cable",
        "Half of the order was shipped last week",
        "Nobody told me that the delivery date had changed",
    ],
    "software": [
        "The app crashes when I open the settings",
        "I cannot log in with my new password",
        "The password reset email never arrives",
        "Error 500 appears on every page",
        "Uploading my résumé freezes the browser",
        "Search returns no results after the update",
        "The export button does nothing",
        "Sync is slow on my phone and slow on my tablet",
        "How do I enable two-factor authentication?",
        "The API rejects my access_token as expired",
        "Dark mode makes the text unreadable",
        "Notifications stopped working on Monday",
        "The installer fails on an older laptop",
        "My account is locked after three attempts",
        "The report shows dates in the wrong time zone",
        "Version 42 deleted all of my saved filters",
        "The page keeps loading and never finishes",
        "Images are blurry in the mobile app",
        "I get a timeout when I save a large file",
        "The calendar does not sync with my email",
        "Keyboard shortcuts do not work in the editor",
        "The app logs me out every five minutes",
    ],
}
SENTENCES = list(chain.from_iterable(SENTENCES_BY_LABEL.values()))
LABELS = [label for label, sentences in SENTENCES_BY_LABEL.items() for _ in sentences]


@cache
def fit_vectorizer():
    """Return the model `vectorizer`: word unigrams and bigrams with sublinear tf."""
    from sklearn.feature_extraction.text import TfidfVectorizer

    return TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True).fit(SENTENCES)


@cache
def fit_pipeline():
    """Return the model `pipeline`: a default TfidfVectorizer and a LogisticRegression."""
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline

    return make_pipeline(TfidfVectorizer(), LogisticRegression(alpha=0.1)).fit(SENTENCES, LABELS)


def __getattr__(name):
    """Fit the models `vectorizer` and `pipeline` on first access."""
    if name == "vectorizer":
        return fit_vectorizer()
    if name == "pipeline":
        return fit_pipeline()
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


class FeatureService:
    """Serves the feature matrix of the model `vectorizer`."""

    @cached_property
    def _vectorizer(self):
        return self.load_vectorizer()

    def load_vectorizer(self):
        return fit_vectorizer()

    def decode_document(self, text):
        return text

    def compute_features(self, documents):
        return self._vectorizer.transform(documents)

    def transform(self, documents):
        documents = validate_documents(documents)
        return self.compute_features(list(map(self.decode_document, documents)))


class PredictionService:
    """Serves the probabilities and the labels of the model `pipeline`."""

    def compute_logits(self, features, coefficients, intercepts):
        return features @ coefficients.T + intercepts

    def predict_proba(self, documents):
        pipeline = fit_pipeline()
        features = pipeline[0].transform(validate_documents(documents))
        logits = self.compute_logits(features, pipeline[-1].coef_, pipeline[-1].intercept_)
        exponentials = np.exp(logits - logits.max(axis=1, keepdims=True))
        return exponentials / exponentials.sum(axis=1, keepdims=True)

    def predict(self, documents):
        return fit_pipeline().classes_[self.predict_proba(documents).argmax(axis=1)]


feature_service = FeatureService()
prediction_service = PredictionService()
