"""Faults in preprocessing, tokenization and n-grams."""

import re
from unicodedata import category, combining, normalize

from port import DEFAULT_TOKEN_PATTERN, Port

from faults.registry import register_fault


class WrongDefaultPattern(Port):
    """Tokenizes with `wrong_pattern` where `token_pattern` has its default value."""

    wrong_pattern: str

    def tokenize_text(self, text):
        if self.token_pattern == DEFAULT_TOKEN_PATTERN:
            return re.findall(self.wrong_pattern, text)
        return super().tokenize_text(text)


@register_fault("preprocess", group="ascii-case")
class LowercaseIgnored(Port):
    def lowercase_text(self, text):
        return text


@register_fault("preprocess", group="case-kept")
class AlwaysLowercases(Port):
    def lowercase_text(self, text):
        return text.lower()


@register_fault("preprocess", group="no-compatibility")
class Casefolds(Port):
    def lowercase_text(self, text):
        return text.casefold() if self.lowercase else text


@register_fault("preprocess", group="case-outside-ascii")
class LowercasesAsciiOnly(Port):
    def lowercase_text(self, text):
        if not self.lowercase:
            return text
        return re.sub("[A-Z]+", lambda match: match[0].lower(), text)


@register_fault("preprocess", group="final-sigma")
class LowercasesEachCharacter(Port):
    def lowercase_text(self, text):
        return "".join(map(str.lower, text)) if self.lowercase else text


@register_fault("preprocess", group="ascii-case")
class LowercasesInTurkish(Port):
    def lowercase_text(self, text):
        return super().lowercase_text(text.replace("I", "ı") if self.lowercase else text)


@register_fault("preprocess", group="case-in-characters")
class LowercasesWordsOnly(Port):
    def lowercase_text(self, text):
        return super().lowercase_text(text) if self.analyzer == "word" else text


@register_fault("preprocess", group="capitals-survive-unicode")
class StripsBeforeLowercasing(Port):
    def preprocess_text(self, text):
        return self.lowercase_text(self.remove_accents(text))


@register_fault("preprocess", group="unicode-compatibility")
class StripsWithNfd(Port):
    def remove_accents(self, text):
        if self.strip_accents == "unicode":
            return "".join(char for char in normalize("NFD", text) if not combining(char))
        return super().remove_accents(text)


@register_fault("preprocess", group="combining-class")
class StripsCategoryMn(Port):
    def remove_accents(self, text):
        if self.strip_accents == "unicode":
            return "".join(char for char in normalize("NFKD", text) if category(char) != "Mn")
        return super().remove_accents(text)


@register_fault("preprocess", group="ascii-accents")
class StripsAsciiWithoutDecomposing(Port):
    def remove_accents(self, text):
        if self.strip_accents == "ascii":
            return text.encode("ascii", "ignore").decode()
        return super().remove_accents(text)


@register_fault("preprocess", group="accents-with-case-kept")
class StripsOnlyWhenLowercasing(Port):
    def remove_accents(self, text):
        return super().remove_accents(text) if self.lowercase else text


@register_fault("preprocess", group="marks-split")
class NormalisesToNfc(Port):
    def preprocess_text(self, text):
        return super().preprocess_text(normalize("NFC", text))


@register_fault("tokenize", group="latin-letters")
class AsciiWordCharacters(WrongDefaultPattern):
    wrong_pattern = r"(?a)\w\w+"


@register_fault("tokenize", group="short-words")
class KeepsOneLetterWords(WrongDefaultPattern):
    wrong_pattern = r"\w+"


@register_fault("tokenize", group="inflected-words")
class NeedsThreeLetters(WrongDefaultPattern):
    wrong_pattern = r"\w{3,}"


@register_fault("tokenize", group="underscores")
class SplitsAtUnderscore(WrongDefaultPattern):
    wrong_pattern = r"[^\W_]{2,}"


@register_fault("tokenize", group="digits")
class DropsNumbers(WrongDefaultPattern):
    wrong_pattern = r"\b(?!\d+\b)\w\w+"


@register_fault("tokenize", group="inside-words")
class KeepsApostrophes(WrongDefaultPattern):
    wrong_pattern = r"\w[\w']+"


@register_fault("tokenize", group="inside-words")
class KeepsHyphens(WrongDefaultPattern):
    wrong_pattern = r"\w\w+(?:-\w+)*"


@register_fault("tokenize", group="marks-split")
class MarksAreLetters(WrongDefaultPattern):
    wrong_pattern = r"[\w\u0300-\u036f]{2,}"


@register_fault("tokenize", group="punctuation")
class SplitsAtWhitespace(WrongDefaultPattern):
    wrong_pattern = r"\S+"


@register_fault("tokenize", group="one-wide-letter")
class LengthInBytes(Port):
    def tokenize_text(self, text):
        if self.token_pattern != DEFAULT_TOKEN_PATTERN:
            return super().tokenize_text(text)
        return [token for token in re.findall(r"\w+", text) if len(token.encode()) > 1]


@register_fault("tokenize", group="one-wide-letter")
class LengthInUtf16(Port):
    def tokenize_text(self, text):
        if self.token_pattern != DEFAULT_TOKEN_PATTERN:
            return super().tokenize_text(text)
        return [token for token in re.findall(r"\w+", text) if len(token.encode("utf-16-le")) > 2]


@register_fault("tokenize", group="nul-and-controls")
class EndsAtNul(Port):
    def preprocess_text(self, text):
        return super().preprocess_text(text.split("\0")[0])


@register_fault("tokenize", group="ascii-whitespace")
class ReadsOneLine(Port):
    def tokenize_text(self, text):
        return super().tokenize_text(text.split("\n")[0])


@register_fault("tokenize", group="two-words")
class LosesTheLastToken(Port):
    def tokenize_text(self, text):
        tokens = super().tokenize_text(text)
        return tokens[:-1] if text[-1:].isalnum() else tokens


@register_fault("tokenize", group="inflected-words")
class DropsPlurals(Port):
    def tokenize_text(self, text):
        tokens = super().tokenize_text(text)
        return [token.removesuffix("s") if len(token) > 3 else token for token in tokens]


@register_fault("tokenize", group="pattern-one-letter")
class PatternIgnored(Port):
    def tokenize_text(self, text):
        return re.findall(DEFAULT_TOKEN_PATTERN, text)


@register_fault("tokenize", group="pattern-group")
class PatternGroupIgnored(Port):
    def tokenize_text(self, text):
        return [match[0] for match in re.finditer(self.token_pattern, text)]


@register_fault("tokenize", group="stop-words")
class StopWordsIgnored(Port):
    def remove_stop_words(self, tokens):
        return tokens


@register_fault("tokenize", group="stop-list-not-lowercased")
class StopListLowercased(Port):
    def resolve_stop_words(self):
        return [word.lower() for word in super().resolve_stop_words()]


@register_fault("tokenize", group="stop-words")
class StopWordsByPrefix(Port):
    def remove_stop_words(self, tokens):
        prefixes = tuple(self.resolve_stop_words())
        return [token for token in tokens if not token.startswith(prefixes)]


@register_fault("tokenize", group="english-list")
class AnotherEnglishList(Port):
    def resolve_stop_words(self):
        return [word for word in super().resolve_stop_words() if word != "whereupon"]


@register_fault("ngrams", group="words-and-bigrams")
class ExclusiveUpperBound(Port):
    def get_ngram_sizes(self):
        min_size, max_size = self.ngram_range
        return range(min_size, max(max_size, min_size + 1))


@register_fault("ngrams", group="bigrams-only")
class LowerBoundIgnored(Port):
    def get_ngram_sizes(self):
        return range(1, self.ngram_range[1] + 1)


@register_fault("ngrams", group="one-to-three")
class OnlyTheEndsOfTheRange(Port):
    def get_ngram_sizes(self):
        return sorted(set(self.ngram_range))


@register_fault("ngrams", group="bigrams-only")
class LosesTheLastWindow(Port):
    def iter_windows(self, items, size):
        windows = list(super().iter_windows(items, size))
        return windows[:-1] if size > 1 else windows


@register_fault("ngrams", group="bigrams-only")
class JoinsWithUnderscore(Port):
    def build_word_ngrams(self, tokens):
        return [ngram.replace(" ", "_") for ngram in super().build_word_ngrams(tokens)]


@register_fault("ngrams", group="bridge-stop-words")
class StopWordsAfterNgrams(Port):
    def remove_stop_words(self, tokens):
        return tokens

    def build_word_ngrams(self, tokens):
        stop_words = set(self.resolve_stop_words())
        ngrams = super().build_word_ngrams(tokens)
        return [ngram for ngram in ngrams if stop_words.isdisjoint(ngram.split(" "))]


@register_fault("ngrams", group="whitespace-runs")
class KeepsWhitespaceRuns(Port):
    def collapse_whitespace(self, text):
        return text


@register_fault("ngrams", group="lone-whitespace")
class SqueezesLoneWhitespace(Port):
    def collapse_whitespace(self, text):
        return re.sub(r"\s+", " ", text)


@register_fault("ngrams", group="all-whitespace-runs")
class AsciiWhitespace(Port):
    def collapse_whitespace(self, text):
        return re.sub(r"(?a)\s\s+", " ", text)

    def split_words(self, text):
        return re.findall(r"(?a)\S+", text)


@register_fault("ngrams", group="not-whitespace-splits")
class ByteOrderMarkIsWhitespace(Port):
    def split_words(self, text):
        return text.replace("\ufeff", " ").split()


@register_fault("ngrams", group="graphemes")
class NgramsOfUtf16Units(Port):
    def build_char_ngrams(self, text):
        units = memoryview(text.encode("utf-16-le", "surrogatepass")).cast("H")
        return super().build_char_ngrams("".join(map(chr, units)))


@register_fault("ngrams", group="padded-words")
class PadsOneSide(Port):
    def build_padded_ngrams(self, word):
        return self.build_char_ngrams(f" {word}") or [f" {word}"]


@register_fault("ngrams", group="word-below-range")
class DropsShortPaddedWords(Port):
    def build_padded_ngrams(self, word):
        return self.build_char_ngrams(f" {word} ")


@register_fault("ngrams", group="short-word-once")
class RepeatsShortPaddedWords(Port):
    def build_padded_ngrams(self, word):
        padded_word = f" {word} "
        repeats = [padded_word for size in self.get_ngram_sizes() if size > len(padded_word)]
        return self.build_char_ngrams(padded_word) + repeats


@register_fault("preprocess", group="markup")
class DecodesEntities(Port):
    def preprocess_text(self, text):
        return super().preprocess_text(text.replace("&amp;", "&"))
