"""Faults that only large inputs trigger."""

from math import sqrt

from port import Port

from faults.registry import register_fault


@register_fault("tokenize", group="long-carriers")
class TokensCutAt32(Port):
    def tokenize_text(self, text):
        return [token[:32] for token in super().tokenize_text(text)]


@register_fault("tokenize", group="long-carriers")
class DropsTokensOver255(Port):
    def tokenize_text(self, text):
        return [token for token in super().tokenize_text(text) if len(token) < 256]


@register_fault("tokenize", group="lone-characters")
class ReadsOnly65535Characters(Port):
    def preprocess_text(self, text):
        return super().preprocess_text(text[:65535])


@register_fault("tokenize", group="chunk-edges")
class ReadsOnly10000Tokens(Port):
    def tokenize_text(self, text):
        return super().tokenize_text(text)[:10_000]


@register_fault("tokenize", group="lone-characters")
class TokenizesInChunks(Port):
    def tokenize_text(self, text):
        tokens = []
        for start in range(0, len(text) + 1, 4096):
            tokens += super().tokenize_text(text[start : start + 4096])
        return tokens


@register_fault("ngrams", group="many-ngrams-5000")
class NgramsInChunks(Port):
    def build_word_ngrams(self, tokens):
        ngrams = []
        for start in range(0, len(tokens), 1024):
            ngrams += super().build_word_ngrams(tokens[start : start + 1024])
        return ngrams


@register_fault("tf", group="slp-tf")
class CountsIn8Bits(Port):
    def compute_tf(self, c, counts):
        return super().compute_tf(c % 256 or 256, counts)


@register_fault("tf", group="every-count")
class CountsStopAt65535(Port):
    def compute_tf(self, c, counts):
        return super().compute_tf(min(c, 65535), counts)


@register_fault("tf", group="large-damped-count-5000")
class LogTableOf1024(Port):
    def compute_tf(self, c, counts):
        return super().compute_tf(min(c, 1023) if self.sublinear_tf else c, counts)


@register_fault("idf", group="sms-from-df")
class DfIn8Bits(Port):
    def compute_idf(self, n, df):
        return super().compute_idf(n, df % 256 or df)


@register_fault("idf", group="every-df")
class DfStopsAt65535(Port):
    def compute_idf(self, n, df):
        return super().compute_idf(n, min(df, 65535))


@register_fault("idf", group="every-df")
class NIn16Bits(Port):
    def compute_idf(self, n, df):
        return super().compute_idf(n % 65536, df)


@register_fault("vocabulary", group="sms-from-df")
class LearnsFrom1000Documents(Port):
    def learn_vocabulary(self, corpus_counts):
        sampled_terms = {term for counts in corpus_counts[:1000] for term in counts}
        return sorted(sampled_terms & set(super().learn_vocabulary(corpus_counts)))


@register_fault("vocabulary", group="large-vocabulary-66000")
class AtMost50000Terms(Port):
    def learn_vocabulary(self, corpus_counts):
        return super().learn_vocabulary(corpus_counts)[:50_000]


@register_fault("vocabulary", group="large-vocabulary-66000")
class ColumnsIn16Bits(Port):
    def compute_weights(self, counts):
        return {
            column % 65536: weight for column, weight in super().compute_weights(counts).items()
        }


@register_fault("vocabulary", group="ranking-of-large-counts-66000")
class RanksByTotalsIn16Bits(Port):
    def compute_term_totals(self, corpus_counts):
        return {
            term: total % 65536
            for term, total in super().compute_term_totals(corpus_counts).items()
        }


@register_fault("norm", group="small-weight-5000")
class SquaresIn32Bits(Port):
    def compute_norm(self, weights):
        if self.norm == "l2":
            return sqrt(sum(weight * weight % 2**32 for weight in weights))
        return sum(weights)


@register_fault("norm", group="large-vocabulary-5000")
class LengthOfTheFirst1024Terms(Port):
    def compute_norm(self, weights):
        return super().compute_norm(weights[:1024])


@register_fault("transform", group="sms-from-df")
class LosesTheLastPartialBatch(Port):
    def transform(self, documents):
        if len(documents) >= 1000:
            documents = documents[: len(documents) // 1000 * 1000]
        return super().transform(documents)


@register_fault("transform", group="every-gap")
class RowNumbersIn16Bits(Port):
    def transform(self, documents):
        return super().transform([documents[index % 65536] for index in range(len(documents))])


@register_fault("tokenize", group="long-document-66000")
class ReadsOnlyAMegabyte(Port):
    def preprocess_text(self, text):
        return super().preprocess_text(text[: 2**20])


@register_fault("ngrams", group="long-carriers")
class PaddedWordsCutAt64(Port):
    def build_padded_ngrams(self, word):
        return super().build_padded_ngrams(word[:64])


@register_fault("vocabulary", group="large-limit-300")
class MaxFeaturesIn8Bits(Port):
    def select_top_terms(self, terms, corpus_counts):
        top_terms = super().select_top_terms(terms, corpus_counts)
        if self.max_features is None:
            return top_terms
        return top_terms[: self.max_features % 256]


@register_fault("transform", group="lone-characters")
class LargeBatchesSkipLowercasing(Port):
    def transform(self, documents):
        if len(documents) >= 1000:
            self.lowercase = False
        return super().transform(documents)
