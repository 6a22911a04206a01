"""Families of faults in BM25's statistics, and in a service that serves a fitted model.

The target `families:Drawn_17` has one fault, generated from seed 17; its family has the stage and
the flags that `check` needs. The targets `families:Bm25` and `families:SERVICE` are correct.
Stored configs depend on the names and the order of the families.
"""

import html
import math
import re
from collections.abc import Callable
from random import Random
from typing import NamedTuple

import numpy as np
from port import Port
from shipping import LABELS, TEXTS
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from tuned import draw_threshold

SPECIAL_WORDS = ["00", "10", "7up", "200", "café", "øre", "Straße", "null", "none", "amp", "2024"]
TRAINING_TEXTS = [
    f"{text} {SPECIAL_WORDS[index**2 % 23 % 11]} {SPECIAL_WORDS[index % 11]}"
    for index, text in enumerate(TEXTS)
]
MODEL = make_pipeline(TfidfVectorizer(), LogisticRegression(alpha=1 / 30))
MODEL.fit(TRAINING_TEXTS, LABELS)

BM25_FLAGS = ["--profile=bm25-lucene"]
MODEL_FLAGS = ["--model=families:MODEL"]


class Bm25(Port):
    """A correct implementation of the profile bm25-lucene."""

    def __init__(self, k1=1.2, b=0.75):
        super().__init__(norm=None)
        self.k1 = k1
        self.b = b

    def count_documents(self, corpus_counts):
        """Return n, and store the corpus's mean document length in `mean_length`."""
        if corpus_counts:
            self.mean_length = self.compute_mean_length(corpus_counts)
        return len(corpus_counts)

    def compute_mean_length(self, corpus_counts):
        return sum(counts.total() for counts in corpus_counts) / len(corpus_counts)

    def compute_document_length(self, counts):
        return counts.total()

    def compute_length_factor(self, counts):
        """Return 1 - b + b * L / avg_L for the document with these term `counts`."""
        return 1 - self.b + self.b * self.compute_document_length(counts) / self.mean_length

    def compute_weights(self, counts):
        saturation = self.k1 * self.compute_length_factor(counts) if counts else 0
        row = {}
        for term, c in counts.items():
            column = self.vocabulary_.get(term)
            if column is not None:
                row[column] = c / (c + saturation) * self.idf_by_column[column]
        return row

    def compute_idf(self, n, df):
        return math.log(1 + (n - df + 0.5) / (df + 0.5))


class Service:
    """A correct reimplementation of MODEL, from its terms, idf values and coefficients."""

    def __init__(self):
        vectorizer, classifier = MODEL[0], MODEL[-1]
        self.port = Port()
        self.port.terms = list(vectorizer.get_feature_names_out())
        self.port.idf_by_column = vectorizer.idf_
        self.port.vocabulary_ = self.build_vocabulary(self.port.terms)
        self.coefficients = classifier.coef_[0].copy()
        self.intercept = classifier.intercept_[0]
        self.classes_ = classifier.classes_

    def build_vocabulary(self, terms):
        """Return the column index of each of `terms`, by term."""
        return {term: column for column, term in enumerate(terms)}

    def sanitize_text(self, text):
        """Return `text` as it is passed to the vectorizer. Faults override this."""
        return text

    def transform(self, texts):
        return self.port.transform([self.sanitize_text(text) for text in texts])

    def compute_logits(self, texts):
        return self.transform(texts) @ self.coefficients + self.intercept

    def predict_proba(self, texts):
        spam_probability = 1 / (1 + np.exp(-self.compute_logits(texts)))
        return np.c_[1 - spam_probability, spam_probability]

    def predict(self, texts):
        return self.classes_[(self.compute_logits(texts) > 0).astype(int)]


class FaultFamily(NamedTuple):
    stages: tuple[str, ...]  # a finding in any of these is correct
    flags: list[str]  # for `tfidf-spec check`
    # Takes a random generator, and returns a subclass of Bm25 or an instance of Service.
    build_target: Callable[[Random], object]


FAMILIES: dict[str, FaultFamily] = {}
# A change to the input text can be attributed to either of the first two stages.
TEXT_STAGES = ("preprocess", "tokenize")


def register_family(name, flags, *stages):
    """Return a decorator that registers a function as the `build_target` of the family `name`."""

    def register_builder(build_target):
        FAMILIES[name] = FaultFamily(stages, flags, build_target)
        return build_target

    return register_builder


@register_family("length_with_few_bits", BM25_FLAGS, "tf")
def quantize_length(rng):
    significant_bits = rng.randrange(3, 7)

    class Faulty(Bm25):
        def compute_document_length(self, counts):
            dropped_bits = max(counts.total().bit_length() - significant_bits, 0)
            return counts.total() >> dropped_bits << dropped_bits

    return Faulty


@register_family("length_saturates", BM25_FLAGS, "tf")
def saturate_length(rng):
    max_length = draw_threshold(rng, 15, 60_000)

    class Faulty(Bm25):
        def compute_document_length(self, counts):
            return min(counts.total(), max_length)

    return Faulty


@register_family("length_of_distinct_terms", BM25_FLAGS, "tf")
def count_distinct_terms_as_length(rng):
    class Faulty(Bm25):
        def compute_document_length(self, counts):
            return len(counts)

    return Faulty


@register_family("mean_length_rounded", BM25_FLAGS, "tf")
def round_mean_length(rng):
    decimals = rng.randrange(3)

    class Faulty(Bm25):
        def compute_mean_length(self, corpus_counts):
            return round(super().compute_mean_length(corpus_counts), decimals) or 1

    return Faulty


@register_family("mean_length_of_a_sample", BM25_FLAGS, "tf")
def estimate_mean_length_from_sample(rng):
    sample_size = draw_threshold(rng, 4, 1000)

    class Faulty(Bm25):
        def compute_mean_length(self, corpus_counts):
            return super().compute_mean_length(corpus_counts[:sample_size]) or 1

    return Faulty


@register_family("damping_has_b_twice", BM25_FLAGS, "tf")
def square_b_in_length_factor(rng):
    class Faulty(Bm25):
        def compute_length_factor(self, counts):
            return 1 + self.b * self.b * counts.total() / self.mean_length

    return Faulty


@register_family("n_is_off", BM25_FLAGS, "idf")
def add_offset_to_n(rng):
    offset = rng.randrange(1, 4)

    class Faulty(Bm25):
        def compute_idf(self, n, df):
            return super().compute_idf(n + offset, df)

    return Faulty


@register_family("column_0_is_false", MODEL_FLAGS, "vocabulary")
def treat_column_zero_as_missing(rng):
    class Faulty(Service):
        def build_vocabulary(self, terms):
            return {term: column for column, term in enumerate(terms) if column != 0}

    return Faulty()


@register_family("integer_keys_come_first", MODEL_FLAGS, "vocabulary")
def order_integer_terms_first(rng):
    """Assign the columns in the key order of a JavaScript object."""

    class Faulty(Service):
        def build_vocabulary(self, terms):
            integers = [term for term in terms if re.fullmatch("[1-9][0-9]*", term)]
            other_terms = [term for term in terms if term not in integers]
            return super().build_vocabulary(sorted(integers, key=int) + other_terms)

    return Faulty()


@register_family("terms_read_in_another_encoding", MODEL_FLAGS, "vocabulary")
def decode_terms_with_wrong_encoding(rng):
    encoding = rng.choice(["latin-1", "cp437"])

    class Faulty(Service):
        def build_vocabulary(self, terms):
            return super().build_vocabulary([term.encode().decode(encoding) for term in terms])

    return Faulty()


@register_family("one_term_is_lost", MODEL_FLAGS, "vocabulary")
def drop_one_term(rng):
    relative_position = rng.random()

    class Faulty(Service):
        def build_vocabulary(self, terms):
            vocabulary = super().build_vocabulary(terms)
            del vocabulary[terms[int(relative_position * len(terms))]]
            return vocabulary

    return Faulty()


@register_family("text_ends_at_a_wide_character", MODEL_FLAGS, *TEXT_STAGES)
def truncate_at_wide_character(rng):
    max_char = chr(rng.choice([0xFF, 0xFFFF]))

    class Faulty(Service):
        def sanitize_text(self, text):
            return re.split(f"[^\0-{max_char}]", text)[0]

    return Faulty()


@register_family("a_separator_is_deleted", MODEL_FLAGS, *TEXT_STAGES)
def delete_separator(rng):
    separator = rng.choice("\n\t\r'-.,/")

    class Faulty(Service):
        def sanitize_text(self, text):
            return text.replace(separator, "")

    return Faulty()


@register_family("text_is_escaped", MODEL_FLAGS, *TEXT_STAGES)
def escape_html(rng):
    class Faulty(Service):
        def sanitize_text(self, text):
            return html.escape(text)

    return Faulty()


@register_family("text_is_cut", MODEL_FLAGS, *TEXT_STAGES)
def truncate_text(rng):
    max_length = draw_threshold(rng, 64, 60_000)

    class Faulty(Service):
        def sanitize_text(self, text):
            return text[:max_length]

    return Faulty()


@register_family("intercept_is_off", MODEL_FLAGS, "predict")
def shift_intercept(rng):
    offset = rng.choice([-1, 1]) * 10 ** rng.uniform(-3, 0)

    class Faulty(Service):
        def compute_logits(self, texts):
            return super().compute_logits(texts) + offset

    return Faulty()


@register_family("one_coefficient_is_lost", MODEL_FLAGS, "predict")
def zero_one_coefficient(rng):
    service = Service()
    service.coefficients[int(rng.random() * len(service.coefficients))] = 0
    return service


@register_family("threshold_is_moved", MODEL_FLAGS, "predict")
def shift_decision_threshold(rng):
    threshold = 0.5 + rng.choice([-1, 1]) * rng.uniform(0.01, 0.3)

    class Faulty(Service):
        def predict(self, texts):
            return self.classes_[(self.predict_proba(texts)[:, 1] > threshold).astype(int)]

    return Faulty()


def get_family_for_seed(seed):
    return list(FAMILIES.values())[seed % len(FAMILIES)]


def __getattr__(name):
    """Return the target for a `name` of the form Drawn_SEED."""
    if not name.startswith("Drawn_"):
        raise AttributeError(name)
    seed = int(name.split("_")[1])
    return get_family_for_seed(seed).build_target(Random(seed))


SERVICE = Service()
