"""Faulty targets whose symptoms resemble those of another fault. Each has exactly one fault."""

import copy
import re
from collections import Counter

import families
import numpy as np
from port import Port
from sklearn.feature_extraction.text import TfidfVectorizer

from tfidf_spec import Declaration, Reply
from tfidf_spec.reference.formulas import quantize_length


class CharacterNgramsOfBytes(Port):
    """Takes character n-grams over UTF-8 bytes."""

    def build_char_ngrams(self, text):
        encoded = text.encode("utf-8", "surrogatepass")
        return [
            bytes(window).decode("utf-8", "replace")
            for size in self.get_ngram_sizes()
            for window in self.iter_windows(encoded, size)
        ]


class TruncatesUnseenTerms(Port):
    """Looks terms up in a fixed-width array, which cuts them to the longest known term."""

    def compute_weights(self, counts):
        width = self.max_term_length
        truncated = type(counts)()
        for term, c in counts.items():
            truncated[term[:width]] += c
        return super().compute_weights(truncated)

    def fit(self, documents, y=None):
        super().fit(documents)
        self.max_term_length = max(map(len, self.terms))
        return self


class SkipsEmptyDocuments(Port):
    """Does not fit on documents that are empty or blank."""

    def fit(self, documents, y=None):
        self.validate_input(documents)
        return super().fit([text for text in documents if text.strip()])


class TakesCounts(Port):
    """Expects a matrix of counts, and so rejects any text."""

    def validate_input(self, documents):
        raise ValueError("could not convert string to float")


class Bm25MeanOfQuantizedLengths(families.Bm25):
    def compute_mean_length(self, corpus_counts):
        lengths = [quantize_length(counts.total()) for counts in corpus_counts]
        return sum(lengths) / len(lengths)


class Bm25LengthOfKnownTerms(families.Bm25):
    def compute_document_length(self, counts):
        return sum(c for term, c in counts.items() if term in self.vocabulary_)


class Bm25LengthOfDistinctTerms(families.Bm25):
    def compute_document_length(self, counts):
        return len(counts)

    def compute_mean_length(self, corpus_counts):
        return sum(map(len, corpus_counts)) / len(corpus_counts)


class Bm25Negated(families.Bm25):
    def normalize_row(self, row):
        return {column: -weight for column, weight in row.items()}


class Bm25Presence(families.Bm25):
    """Uses c = 1 for every term of a document, with the correct L."""

    def compute_weights(self, counts):
        saturation = self.k1 * self.compute_length_factor(counts) if counts else 0
        columns = [self.vocabulary_[term] for term in counts if term in self.vocabulary_]
        return {column: self.idf_by_column[column] / (1 + saturation) for column in columns}


class Bm25WithoutIdfValues(families.Bm25):
    """A correct BM25 that does not report its idf."""

    def fit(self, documents, y=None):
        super().fit(documents)
        del self.idf_
        return self


class Bm25DfCountsOccurrences(Bm25WithoutIdfValues):
    def compute_df(self, corpus_counts):
        return self.compute_term_totals(corpus_counts)


class Bm25DfOneTooHigh(Bm25WithoutIdfValues):
    """Also rejects a corpus whose terms are in every document, since their df exceeds n."""

    def compute_df(self, corpus_counts):
        df = super().compute_df(corpus_counts)
        return df + Counter(df.keys())


class Bm25ZeroBAsUnset(families.Bm25):
    def __init__(self, k1=1.2, b=0.75):
        super().__init__(k1, b or 0.75)


class ScalesWeights(Port):
    def build_matrix(self, rows):
        return 100 * super().build_matrix(rows)


class PrintsFloat32(Port):
    def compute_row(self, text):
        row = super().compute_row(text)
        return {column: float(f"{np.float32(weight):.9g}") for column, weight in row.items()}


class RefitsIdfOnEachBatch(Port):
    def transform(self, documents):
        refitted = copy.copy(self)
        refitted.vocabulary = self.terms
        return Port.transform(refitted.fit(documents), documents)


class RemovesInnermostTags(Port):
    """Differs from the known mutation that removes tags only on nested angle brackets."""

    def preprocess_text(self, text):
        return super().preprocess_text(re.sub("<[^<>]*>", " ", text))


class JoinsLines(Port):
    def preprocess_text(self, text):
        return super().preprocess_text(text.replace("\n", ""))


class StopWordsMatchPrefixes(Port):
    """Also removes each token that a stop word starts with."""

    def remove_stop_words(self, tokens):
        words = self.resolve_stop_words()
        prefixes = {word[:length] for word in words for length in range(len(word) + 1)}
        return [token for token in tokens if token not in prefixes]


class IdfOfUnprunedColumns(Port):
    """Reads the idf of all sorted terms at the column indices of the pruned vocabulary."""

    def fit(self, documents, y=None):
        super().fit(documents)
        if self.use_idf and self.vocabulary is None:
            unpruned_terms = sorted(self.df)[: len(self.terms)]
            self.idf_by_column[:] = [self.compute_idf(self.n, self.df[t]) for t in unpruned_terms]
        return self


class DfCountsEachLetterCase(Port):
    """Computes df from the distinct tokens of each document before they are lowercased."""

    def fit(self, documents, y=None):
        super().fit(documents)
        if self.use_idf and self.lowercase and self.analyzer == "word":
            tokens = (token for text in documents for token in set(self.tokenize_text(text)))
            df = Counter(map(str.lower, tokens)) | self.df
            self.idf_by_column[:] = [self.compute_idf(self.n, df[term]) for term in self.terms]
        return self


class Bm25EmptyDocumentHasLength1(families.Bm25):
    def compute_mean_length(self, corpus_counts):
        return sum(counts.total() or 1 for counts in corpus_counts) / len(corpus_counts)


class Bm25DropsLongTerms(families.Bm25):
    """Gives no column to a term of over 64 characters, which still counts toward L."""

    def learn_vocabulary(self, corpus_counts):
        return [term for term in super().learn_vocabulary(corpus_counts) if len(term) <= 64]


class FitsEachDocumentOnce(Port):
    def fit(self, documents, y=None):
        self.validate_input(documents)
        return super().fit(list(dict.fromkeys(documents)))


class LastTermCountsOnce(Port):
    """Gives the alphabetically last term of each document the count 1."""

    def count_terms(self, text):
        counts = super().count_terms(text)
        if counts:
            counts[max(counts)] = 1
        return counts


class AbsentTermHasDf1(Port):
    def compute_idf(self, n, df):
        return super().compute_idf(n, df or self.smooth_idf)


class ZeroRowBecomesNan(Port):
    """Has gensim's formula with no options, and divides a row of zero weights by its length."""

    def __init__(self):
        super().__init__()

    def compute_idf(self, n, df):
        return np.log2(n / df)

    def normalize_row(self, row):
        return super().normalize_row(row) if any(row.values()) else dict.fromkeys(row, np.nan)


class Bm25MeanLengthOfBatch(families.Bm25):
    def transform(self, documents):
        if mean_length := self.compute_mean_length([*map(self.count_terms, documents or [""])]):
            self.mean_length = mean_length
        return super().transform(documents)


class CountsSubstrings:
    """A token adapter that counts a term in each token that contains it."""

    declaration = Declaration(input="tokens", fits=False, options={"norm": [None]})

    def run(self, request):
        idf_by_term = dict(zip(request.vocabulary, request.idf, strict=True))
        rows = [
            {
                term: sum(term in token for token in tokens) * idf_by_term[term]
                for term in set(tokens) & idf_by_term.keys()
            }
            for tokens in request.transform
        ]
        return Reply(rows=rows)


class ScoreOnlyService:
    """Exposes only the scores of the model, and takes the hyphen for a word character."""

    def __init__(self):
        service = families.Service()
        service.port.tokenize_text = lambda text: re.findall(r"[\w-]{2,}", text)
        self.predict_proba = service.predict_proba
        self.classes_ = service.classes_


SCORE_ONLY_SERVICE = ScoreOnlyService()
TRAINING_TEXTS = [*families.TRAINING_TEXTS, "one line\r\nand the next\r\n", "a line\nand more\n"]
CHARACTER_MODEL = TfidfVectorizer(analyzer="char", ngram_range=(1, 2)).fit(TRAINING_TEXTS)
BIGRAM_MODEL = TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True).fit(TRAINING_TEXTS)


class FittedPort(Port):
    """A correct port with the terms and the idf of the fitted vectorizer `model`."""

    def __init__(self, model):
        super().__init__(
            analyzer=model.analyzer, ngram_range=model.ngram_range, sublinear_tf=model.sublinear_tf
        )
        self.terms = list(model.get_feature_names_out())
        self.vocabulary_ = dict(model.vocabulary_)
        self.idf_by_column = model.idf_


class ConvertsLineEndings(FittedPort):
    def preprocess_text(self, text):
        return super().preprocess_text(text.replace("\r\n", "\n"))


class MatchesLongestNgram(FittedPort):
    """Counts only the longest known n-gram that starts at each token."""

    def build_word_ngrams(self, tokens):
        terms = []
        for index, token in enumerate(tokens):
            bigram = " ".join(tokens[index : index + 2])
            terms.append(bigram if bigram in self.vocabulary_ else token)
        return terms


class SplitsBigramsAtPeriods(FittedPort):
    def extract_terms(self, text):
        sentences = text.split(". ")
        return [term for part in sentences for term in FittedPort.extract_terms(self, part)]


class TransformService:
    """Exposes only the `transform` method of `port`."""

    def __init__(self, port):
        self.transform = port.transform


LINE_ENDING_SERVICE = TransformService(ConvertsLineEndings(CHARACTER_MODEL))
SENTENCE_SERVICE = TransformService(SplitsBigramsAtPeriods(BIGRAM_MODEL))
LONGEST_NGRAM_SERVICE = TransformService(MatchesLongestNgram(BIGRAM_MODEL))
