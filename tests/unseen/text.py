"""Faults in preprocessing, tokenization and n-gram extraction."""

import re
import unicodedata
from itertools import batched

from port import Port


class TextComposedToNfc(Port):
    """Normalizes each document to NFC before preprocessing, although no option requests it."""

    def preprocess_text(self, text):
        return super().preprocess_text(unicodedata.normalize("NFC", text))


class ApostrophesDeleted(Port):
    """Deletes each ASCII apostrophe before tokenizing, which joins the parts of a contraction."""

    def preprocess_text(self, text):
        return super().preprocess_text(text.replace("'", ""))


class SupplementaryCharactersReplaced(Port):
    """Replaces each character above U+FFFF with a question mark, as a utf8mb3 column does."""

    def preprocess_text(self, text):
        return super().preprocess_text(re.sub("[\U00010000-\U0010ffff]", "?", text))


class TokenPatternIgnoresCase(Port):
    """Compiles token_pattern with the case-insensitive flag."""

    def tokenize_text(self, text):
        return re.findall(self.token_pattern, text, flags=re.IGNORECASE)


class StopWordsExtendEnglishList(Port):
    """Adds a nonempty custom stop_words list to the English list instead of replacing it."""

    def resolve_stop_words(self):
        stop_words = super().resolve_stop_words()
        if not stop_words:
            return stop_words
        return {*stop_words, *Port(stop_words="english").resolve_stop_words()}


class WordNgramsPerTokenBlock(Port):
    """Builds word n-grams in blocks of 512 tokens with no overlap, so none spans two blocks."""

    def build_word_ngrams(self, tokens):
        ngrams = []
        for block in batched(tokens, 512, strict=False):
            ngrams += super().build_word_ngrams(block)
        return ngrams


class IntermediateNgramSizesOmitted(Port):
    """Reads ngram_range as a set of sizes, so the sizes between its two bounds are omitted."""

    def get_ngram_sizes(self):
        return sorted(set(self.ngram_range))


class PaddedNgramsDeduplicatedPerWord(Port):
    """char_wb collects each word's n-grams in a set, so a repeat within one word is omitted."""

    def build_padded_ngrams(self, word):
        return list(dict.fromkeys(super().build_padded_ngrams(word)))
