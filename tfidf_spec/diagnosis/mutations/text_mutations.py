"""Mutations of text analysis: preprocessing, tokenization and n-grams."""

import html
import re
import unicodedata
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from string import punctuation
from urllib.parse import unquote

from tfidf_spec.core.options import DEFAULTS, OptionValues, load_english_stop_words
from tfidf_spec.diagnosis.mutations.mutation import (
    Mutation,
    RowMethod,
    create_init_mutation,
    create_option_mutation,
)
from tfidf_spec.reference import Model, Tfidf, text
from tfidf_spec.reference.norms import Row
from tfidf_spec.reference.vocabulary import Counts

type TextTransform = Callable[[str], str]

WITH_LOWERCASE = {"lowercase": True}
WITH_WORD_ANALYZER = {"analyzer": "word"}
WITH_DEFAULT_PATTERN = WITH_WORD_ANALYZER | {"token_pattern": DEFAULTS["token_pattern"]}


def _create_substitution(pattern: str, replacement: str = "") -> TextTransform:
    """Return a function that replaces every match of `pattern` with `replacement`."""
    return partial(re.compile(pattern).sub, replacement)


def _create_misdecoder(encoding: str) -> TextTransform:
    """Return a function that encodes text as UTF-8 and decodes the bytes as `encoding`."""
    return lambda document: document.encode(errors="replace").decode(encoding, "replace")


def _lowercase_ascii(document: str) -> str:
    """Return `document` with A to Z lowercased and every other character unchanged."""
    return "".join(char.lower() if char.isascii() else char for char in document)


# The id, the description, and the function that replaces str.lower.
LOWERCASE_FUNCTIONS: list[tuple[str, str, TextTransform]] = [
    ("lowercase:casefold", "case is folded, not lowercased", str.casefold),
    ("lowercase:ascii", "only A to Z are lowercased", _lowercase_ascii),
    (
        "lowercase:per-character",
        "characters are lowercased one by one, so a final Σ becomes σ and not ς",
        lambda document: "".join(char.lower() for char in document),
    ),
    (
        "lowercase:simple-mapping",
        "each character is lowercased to one character, so İ becomes i and a final Σ becomes σ",
        lambda document: document.replace("İ", "i").replace("Σ", "σ").lower(),
    ),
    (
        "lowercase:dotted-i",
        "İ becomes a plain i",
        lambda document: document.replace("İ", "i").lower(),
    ),
    (
        "lowercase:turkish",
        "I becomes ı, as in Turkish",
        lambda document: document.replace("I", "ı").lower(),
    ),
]
# Transforms that a service applies before its vectorizer, and that the training code did not.
INPUT_TRANSFORMS: list[tuple[str, str, TextTransform]] = [
    ("decode-as:latin-1", "UTF-8 is read as Latin-1", _create_misdecoder("latin-1")),
    ("decode-as:windows-1252", "UTF-8 is read as Windows-1252", _create_misdecoder("cp1252")),
    ("unescape:html", "HTML entities are decoded", html.unescape),
    ("unescape:percent", "percent escapes are decoded", unquote),
    ("remove:tags", "tags are removed", _create_substitution("<[^>]*>")),
    ("tags-to-spaces", "tags become spaces", _create_substitution("<[^>]*>", " ")),
    ("remove:digits", "digits are removed", _create_substitution(r"\d")),
    ("remove:apostrophes", "apostrophes are removed", _create_substitution("['’]")),
    (
        "remove:ascii-punctuation",
        "ASCII punctuation is removed",
        _create_substitution(f"[{re.escape(punctuation)}]"),
    ),
    (
        "remove:non-word",
        "all but word characters and whitespace is removed",
        _create_substitution(r"[^\w\s]"),
    ),
    (
        "non-word-to-spaces",
        "all but word characters becomes spaces",
        _create_substitution(r"\W", " "),
    ),
    ("line-endings:lf", "CRLF becomes LF", _create_substitution("\r\n", "\n")),
    (
        "escape:whitespace",
        "a tab or line end becomes its escape sequence, such as \\n",
        lambda document: document.translate({9: r"\t", 10: r"\n", 13: r"\r"}),
    ),
    ("remove:non-ascii", "all that is not ASCII is removed", _create_substitution(r"[^\0-\x7f]")),
]
# The id, the rule, the description, and the patterns that may replace the default token_pattern.
TOKEN_PATTERNS = [
    (
        "min-token-length:3",
        "tokenize.min-length",
        "a token needs three characters",
        [r"(?u)\w{3,}"],
    ),
    (
        "word-characters:no-underscore",
        "tokenize.word-characters",
        "the underscore is no word character",
        [r"(?u)[^\W_]{2,}"],
    ),
    (
        "word-characters:no-digits",
        "tokenize.word-characters",
        "digits are no word characters",
        [r"(?u)[^\W\d]{2,}"],
    ),
    (
        "word-characters:letters",
        "tokenize.word-characters",
        "only letters are word characters",
        [r"(?u)[^\W\d_]{2,}"],
    ),
    (
        "split-at:whitespace",
        "tokenize.separators",
        "text is split at whitespace only",
        [r"\S+", r"\S\S+"],
    ),
    ("split-at:spaces", "tokenize.separators", "text is split at spaces only", [r"[^ ]+"]),
]
# Replacements for the whitespace handling of analyzer="char".
WHITESPACE_TRANSFORMS: list[tuple[str, str, TextTransform]] = [
    ("whitespace:keep", "whitespace runs are kept", lambda document: document),
    (
        "whitespace:collapse",
        "a lone tab or newline becomes a space too",
        _create_substitution(r"\s+", " "),
    ),
    (
        "whitespace:trim-and-collapse",
        "whitespace is trimmed and evened out",
        lambda document: " ".join(document.split()),
    ),
    (
        "whitespace:trim",
        "the ends are trimmed",
        lambda document: re.sub(r"\s\s+", " ", document.strip()),
    ),
]


def generate_preprocess_mutations() -> Iterator[Mutation]:
    """Yield the mutations of lowercasing, and those that alter a document before analysis."""
    for mutation_id, description, lowercase in LOWERCASE_FUNCTIONS:
        yield _create_lowercase_mutation(mutation_id, description, lowercase)
    yield Mutation(
        "accents-before-lowercase",
        "preprocess.order",
        "accents are stripped before lowercasing",
        Tfidf.preprocess,
        _lowercase_after_preprocessing,
        WITH_LOWERCASE,
    )
    for form in ("NFC", "NFD", "NFKC", "NFKD"):
        yield create_input_mutation(
            f"normalize:{form.lower()}",
            "preprocess.verbatim",
            f"text is normalised to {form}",
            partial(unicodedata.normalize, form),
        )
    yield create_input_mutation(
        "cut-at:nul",
        "tokenize.separators",
        "a document ends at NUL",
        lambda document: document.split("\0")[0],
    )
    yield create_input_mutation(
        "cut-at:non-bmp",
        "tokenize.unicode",
        "the text ends at any character past U+FFFF",
        _create_substitution(r"(?s)[^\0-\uffff].*"),
    )
    for mutation_id, description, transform in INPUT_TRANSFORMS:
        yield create_input_mutation(mutation_id, "preprocess.verbatim", description, transform)


def create_input_mutation(
    mutation_id: str, rule: str, description: str, transform: TextTransform
) -> Mutation:
    """Return a mutation that applies `transform` to each document before preprocessing."""

    def preprocess(tfidf: Tfidf, original: TextTransform, document: str) -> str:
        """Apply `transform` to `document` before the original preprocessing."""
        return original(transform(document))

    return Mutation(mutation_id, rule, description, Tfidf.preprocess, preprocess)


def _create_lowercase_mutation(
    mutation_id: str, description: str, lowercase: TextTransform
) -> Mutation:
    """Return a mutation that calls `lowercase` in place of str.lower."""

    def preprocess(tfidf: Tfidf, original: TextTransform, document: str) -> str:
        """Apply the function `lowercase`, then `original` with the lowercase option disabled."""
        saved_options = tfidf.options
        tfidf.options = saved_options._replace(lowercase=False)
        try:
            return original(lowercase(document))
        finally:
            tfidf.options = saved_options

    rule = "preprocess.lowercase"
    return Mutation(mutation_id, rule, description, Tfidf.preprocess, preprocess, WITH_LOWERCASE)


def _lowercase_after_preprocessing(tfidf: Tfidf, original: TextTransform, document: str) -> str:
    """Return `original(document)`, lowercased again after its accents have been stripped."""
    return original(document).lower()


def generate_tokenize_mutations() -> Iterator[Mutation]:
    """Yield the mutations that change the token pattern or the stop words."""
    for required_options in (WITH_WORD_ANALYZER, WITH_DEFAULT_PATTERN):
        yield create_init_mutation(
            "word-characters:ascii",
            "tokenize.unicode",
            "only ASCII letters and digits are word characters",
            partial(_edit_token_pattern, "(?u)", "(?a)"),
            required_options,
        )
    one_letter_tokens = create_init_mutation(
        "min-token-length:1",
        "tokenize.min-length",
        "one-letter words are tokens",
        partial(_edit_token_pattern, r"\w\w+", r"\w+"),
        WITH_DEFAULT_PATTERN,
    )
    yield replace(one_letter_tokens, fixed_vocabulary_rule="ngrams.bridge")
    for mutation_id, rule, description, patterns in TOKEN_PATTERNS:
        for pattern in patterns:
            yield create_option_mutation(
                mutation_id, rule, description, {"token_pattern": pattern}, WITH_DEFAULT_PATTERN
            )
    yield create_option_mutation(
        "english-stop-words",
        "tokenize.words",
        "scikit-learn's English stop words are dropped unasked",
        forced_options={"stop_words": load_english_stop_words()},
        required_options={"stop_words": None},
    )


def _edit_token_pattern(old: str, new: str, tfidf: Tfidf, passed_options: OptionValues) -> None:
    """Replace the substring `old` with `new` in the token pattern of `tfidf`.

    Edits compose, unlike whole patterns, and an export with one such bug often has another.
    """
    pattern = tfidf.options.token_pattern.replace(old, new)
    tfidf.options = tfidf.options._replace(token_pattern=pattern)


def generate_ngram_mutations() -> Iterator[Mutation]:
    """Yield the mutations of word n-grams, and of whitespace in character n-grams."""
    yield Mutation(
        "stop-words-after-ngrams",
        "ngrams.stop-words",
        "stop words stay between their neighbours, so no n-gram bridges them",
        Tfidf.extract_terms,
        _build_ngrams_then_remove_stop_words,
        WITH_WORD_ANALYZER,
    )
    yield Mutation(
        "ngrams-require-unigrams",
        "ngrams.pruned",
        "an n-gram is not found unless each of its words is in the vocabulary",
        Tfidf.compute_tf,
        _drop_ngrams_with_unknown_words,
        WITH_WORD_ANALYZER,
    )
    for mutation_id, description, transform in WHITESPACE_TRANSFORMS:
        yield Mutation(
            mutation_id,
            "ngrams.char-whitespace",
            description,
            Tfidf.extract_terms,
            partial(_build_char_ngrams, transform),
            {"analyzer": "char"},
        )


def _build_ngrams_then_remove_stop_words(
    tfidf: Tfidf, original: object, document: str
) -> list[str]:
    """Build word n-grams from all tokens, then drop each n-gram that contains a stop word."""
    ngrams = text.extract_word_ngrams(tfidf.tokenize(document), *tfidf.options.ngram_range)
    return [ngram for ngram in ngrams if tfidf.stop_words.isdisjoint(ngram.split(" "))]


def _drop_ngrams_with_unknown_words(
    tfidf: Tfidf, original: RowMethod, model: Model, counts: Counts
) -> Row:
    """Return the tf values without the n-grams that contain an out-of-vocabulary word.

    Nothing is dropped if ngram_range excludes unigrams.
    """
    row = original(model, counts)
    if tfidf.options.ngram_range[0] > 1:
        return row
    is_in_vocabulary = model.idf.__contains__
    return {
        term: tf
        for term, tf in row.items()
        if " " not in term or all(map(is_in_vocabulary, term.split(" ")))
    }


def _build_char_ngrams(
    normalize_whitespace: TextTransform, tfidf: Tfidf, original: object, document: str
) -> list[str]:
    """Return the character n-grams of `document` after `normalize_whitespace` is applied to it.

    This replaces Tfidf.extract_terms, so `original` is not called.
    """
    return text.extract_windows(normalize_whitespace(document), *tfidf.options.ngram_range)
