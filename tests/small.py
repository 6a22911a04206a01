"""Adapters with few options, for tests that need a complete check but not every option.

`Right` and its subclasses take tokens and only transform, so a check of them is quick.
"""

import math
from collections import Counter

from port import Port

from tfidf_spec import Declaration, Reply, Unsupported


class Right:
    """A correct adapter, which receives the vocabulary and the idf values in each request."""

    declaration = Declaration(
        input="tokens",
        fits=False,
        options={"sublinear_tf": "any", "use_idf": "any", "norm": ["l2", None]},
    )

    def compute_sublinear_tf(self, c):
        return 1 + math.log(c)

    def compute_norm(self, weights):
        return math.hypot(*weights)

    def weight_tokens(self, tokens, idf_by_term, sublinear_tf=False, norm="l2", use_idf=True):
        """Return one document's weights by term. Tokens outside `idf_by_term` are ignored."""
        row = {}
        for term, c in Counter(tokens).items():
            if term in idf_by_term:
                tf = self.compute_sublinear_tf(c) if sublinear_tf else c
                row[term] = tf * idf_by_term[term]
        row_norm = self.compute_norm(row.values()) if norm and row else 1
        return {term: weight / row_norm for term, weight in row.items()}

    def run(self, request):
        idf_values = request.idf or [1] * len(request.vocabulary)
        idf_by_term = dict(zip(request.vocabulary, idf_values, strict=True))
        rows = [
            self.weight_tokens(tokens, idf_by_term, **request.options)
            for tokens in request.transform
        ]
        return Reply(rows=rows)


class Log1p(Right):
    def compute_sublinear_tf(self, c):
        return math.log(1 + c)


class Odd(Right):
    """Has a sublinear tf that no known mutation reproduces."""

    def compute_sublinear_tf(self, c):
        return c**0.45


class OddAndOtherWhenLarge(Odd):
    def compute_sublinear_tf(self, c):
        tf = super().compute_sublinear_tf(c)
        return tf + 1 if c == 1500 else tf


class Log1pAndWrongLength(Log1p):
    def compute_norm(self, weights):
        return super().compute_norm(weights) * (1.04 if len(weights) == 3 else 1)


class Log1pAndCrashes(Log1p):
    def compute_sublinear_tf(self, c):
        return super().compute_sublinear_tf(c) / (0 if c == 999 else 1)


class DeclinesWideText(Right):
    def run(self, request):
        if not "".join(request.vocabulary).isascii():
            raise Unsupported("ASCII only")
        return super().run(request)


class DeclinesIdf(Right):
    def run(self, request):
        if request.idf:
            raise Unsupported("no idf")
        return super().run(request)


class DeclinesSublinear(Right):
    def run(self, request):
        if request.options.get("sublinear_tf"):
            raise Unsupported("not yet")
        return super().run(request)


class DeclinesAnOddMix(Right):
    def run(self, request):
        if request.options == {"sublinear_tf": True, "use_idf": False, "norm": "l2"}:
            raise Unsupported("nobody needs this")
        return super().run(request)


MAX_DOCUMENTS = 300
MAX_TERMS = 2000
MAX_TERM_BYTES = 255


class Limited:
    """Crashes on input beyond its declared limits, as a library for small corpora may."""

    declaration = Declaration(
        idf=False, max_documents=MAX_DOCUMENTS, max_terms=MAX_TERMS, max_term_length=MAX_TERM_BYTES
    )
    vectorizer_class = Port

    def run(self, request):
        vectorizer = self.vectorizer_class().fit(request.fit)
        document_count = max(len(request.fit), len(request.transform))
        if document_count > MAX_DOCUMENTS or len(vectorizer.terms) > MAX_TERMS:
            raise RuntimeError("too many documents or terms")
        if any(len(term.encode()) > MAX_TERM_BYTES for term in vectorizer.terms):
            raise RuntimeError(f"a term is longer than {MAX_TERM_BYTES} bytes")
        return Reply(terms=vectorizer.terms, rows=vectorizer.transform(request.transform))


class SplitsAtThaiLetter(Port):
    def tokenize_text(self, text):
        return super().tokenize_text(text.replace("\u0e01", " "))


class LimitedAndWrong(Limited):
    vectorizer_class = SplitsAtThaiLetter


class OnlyTransform:
    """A fitted object whose only method is the given `transform` function."""

    def __init__(self, transform):
        self.transform = transform
