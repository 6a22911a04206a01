"""Faults in services that serve one fitted model."""

from copy import copy, deepcopy
from itertools import pairwise
from urllib.parse import unquote

from scipy.special import log_expit

from unseen.support import FeatureService, PredictionService


class DocumentPercentDecoded(FeatureService):
    """Percent-decodes each document, although it is already decoded."""

    def decode_document(self, text):
        return unquote(text)


document_percent_decoded = DocumentPercentDecoded()


class NumericTermsLoadedAsIntegers(FeatureService):
    """Loads each all-digit vocabulary term as an integer key, which no token matches."""

    def load_vectorizer(self):
        model = deepcopy(super().load_vectorizer())
        model.vocabulary_ = {
            int(term) if term.isdecimal() else term: column
            for term, column in model.vocabulary_.items()
        }
        return model


numeric_terms_loaded_as_integers = NumericTermsLoadedAsIntegers()


class BigramSpansDocuments(FeatureService):
    """Does not reset the previous token between documents of a batch, so a bigram spans two."""

    def compute_features(self, documents):
        preprocess_text = self._vectorizer.build_preprocessor()
        tokenize_text = self._vectorizer.build_tokenizer()
        previous_tokens = []

        def extract_terms(text):
            tokens = tokenize_text(preprocess_text(text))
            sequence = previous_tokens + tokens
            previous_tokens[:] = sequence[-1:]
            return tokens + [" ".join(pair) for pair in pairwise(sequence)]

        model = copy(self._vectorizer)
        model.build_analyzer = lambda: extract_terms
        return model.transform(documents)


bigram_spans_documents = BigramSpansDocuments()


class IdfOffsetAddedTwice(FeatureService):
    """Adds 1 to the exported idf values, which already include that offset."""

    def load_vectorizer(self):
        model = deepcopy(super().load_vectorizer())
        model.idf_ = model.idf_ + 1
        return model


idf_offset_added_twice = IdfOffsetAddedTwice()


class OneVsRestProbabilities(PredictionService):
    """Normalizes one sigmoid per class to a sum of 1, instead of computing the softmax."""

    def compute_logits(self, features, coefficients, intercepts):
        return log_expit(super().compute_logits(features, coefficients, intercepts))


one_vs_rest_probabilities = OneVsRestProbabilities()
