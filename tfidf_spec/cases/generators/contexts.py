"""Cases for text that a target may tokenize correctly in isolation but not in context.

A port or a service may split camelCase, join a hyphenated line break, keep 3.14 as one token, or
end n-grams at a sentence boundary. These cases enumerate the short sequences that such rules match.
"""

import re
from collections.abc import Sequence
from itertools import batched, product
from string import ascii_lowercase, digits, punctuation
from typing import Any

from tfidf_spec.cases.adaptation import adapt_cases
from tfidf_spec.cases.constraints import CaseConstraints
from tfidf_spec.cases.generators.known_terms import TERM_SEPARATOR
from tfidf_spec.core.case import Case

SEPARATORS = punctuation.replace("_", "") + " \t\r\n"
HTML_TAGS = ("script", "style", "head", "title", "code", "pre", "blockquote", "table", "p", "div")
# TEXT is replaced with a word. These extend the templates of the "in-markup" group, which cannot
# change because stored digests depend on them.
MARKUP_TEMPLATES = [
    *(f"<{tag}>TEXT</{tag}>" for tag in HTML_TAGS),
    *(f"{scheme}TEXT.org/TEXT?TEXT=TEXT" for scheme in ("http://", "ftp://", "mailto:", "")),
    *(f"\n{header}: TEXT\n" for header in ("From", "To", "Subject", "Date", "Fwd")),
    *("<![CDATA[TEXT]]>", '<img alt="TEXT">', "[quote]TEXT[/quote]", "[TEXT](TEXT)", "[[TEXT]]"),
    *("\n```\nTEXT\n```\n", "\n# TEXT\n", "\n1. TEXT\n", "/* TEXT */", "\\emph{TEXT}", "$TEXT$"),
    *("{{TEXT}}", "${TEXT}", ":TEXT:", "\x1b[31mTEXT\x1b[0m", "/TEXT/TEXT.txt", "C:\\TEXT\\TEXT"),
    *("\nOn Monday, TEXT wrote:\n", "\n-----Original Message-----\n", "192.0.2.1", "2024-01-02"),
]
# Text that a JSON, CSV, YAML or SQL parser may convert to a null, a boolean or a number.
LITERALS = [
    *("NA", "N/A", "<NA>", "#N/A", "NaN", "NaT", "None", "Null", "Nil", "Undefined", "\\N"),
    *("True", "False", "Yes", "No", "On", "Off", "Inf", "Infinity", "-Infinity"),
    *("00", "10", "010", "+10", "10.0", "10.50", "1,000", "1_000", "1e10", "0x1F", "0b11", "10%"),
    *("2024-01-02", "01/02/2024", "12:30:00", "=10+20", '"10"', "[10]", '{"aa": 10}'),
]


def _build_text_cases(
    constraints: CaseConstraints, texts: Sequence[str], texts_per_document: int = 50, **options: Any
) -> dict[str, Case]:
    """Return {"": a case of `texts`}, or {} if it is unsupported or the target takes no text.

    A document joins `texts_per_document` texts (one under binary=True) and ends with an anchor
    word, so that a norm cannot hide a wrong count. Where allowed, the case sets ngram_range=(1, 2),
    use_idf=False, norm=None and `options`.
    """
    if constraints.declaration.input != "text":
        return {}
    if constraints.get_effective_options({}).get("binary"):
        texts_per_document = 1  # binary=True hides a term's second occurrence
    anchor = _select_four_words(constraints)[-1]
    documents = [
        TERM_SEPARATOR.join([*batch, anchor])
        for batch in batched(texts, texts_per_document, strict=False)
    ]
    case = Case.from_documents(
        *documents, **constraints.filter_options({"ngram_range": (1, 2), **options})
    )
    return adapt_cases({"": case}, constraints, tf_only=True, substitute_words=False)


def _select_four_words(constraints: CaseConstraints) -> list[str]:
    """Return four words: the simplest terms of the fixed vocabulary, if there is one.

    Any remaining items are taken from "oak", "elm", "fir" and "ash", in that order.
    """
    return [*constraints.term_source.substitute_terms[:4], "oak", "elm", "fir", "ash"][:4]


def _select_word_pair(constraints: CaseConstraints) -> list[str]:
    """Return the two words of a bigram of the fixed vocabulary, or else two simple words."""
    bigram = next(constraints.term_source.iter_bigrams(), None)
    return bigram.split() if bigram else _select_four_words(constraints)[:2]


def build_separator_pair_cases(constraints: CaseConstraints) -> dict[str, Case]:
    """Return a case with each pair of ASCII punctuation or whitespace marks between two words.

    The underscore is excluded. Return {} if the case is unsupported or the target takes no text.
    """
    first, second = _select_word_pair(constraints)
    texts: list[str] = []
    for separator in map("".join, product(SEPARATORS, repeat=2)):
        texts += [
            f"{first}{separator}{second}",
            f"{first}{separator}{separator}{second}",
            f"{first} {separator} {second}",
            f"{first}{separator} {second.capitalize()}",
        ]
    return _build_text_cases(constraints, texts)


def build_word_distance_cases(constraints: CaseConstraints) -> dict[str, Case]:
    """Return a case with filler of increasing length between two words, and attached to them.

    Return {} if the target takes tokens.
    """
    first, second = _select_word_pair(constraints)
    stop_word = max(sorted(constraints.text_analyzer.stop_words), key=len, default="the")
    fillers = [".", "\n", "x ", f"{stop_word} ", "7", "ж", "中", "😀"]
    repeat_counts = [*range(2, 20), 70, 300]
    texts = [f"{first} {filler * count} {second}" for filler in fillers for count in repeat_counts]
    texts += [f"{'q' * count}{first} {second}{'q' * count}" for count in range(1, 300)]
    texts.append(first + " x.\n\n" * 33_000 + second)  # more than 2^16 lines
    return _build_text_cases(constraints, texts, texts_per_document=1, stop_words=[stop_word])


def build_misspelling_cases(constraints: CaseConstraints) -> dict[str, Case]:
    """Return a case of vocabulary words with one inner letter deleted, doubled or replaced.

    It exposes spelling correction, with one word per letter. Return {} if the target takes tokens,
    or if no fixed vocabulary has a word of four or more lowercase ASCII letters.
    """
    vocabulary = constraints.term_source.vocabulary
    words = [term for term in vocabulary if re.fullmatch("[a-z]{4,}", term)]
    word_by_inner_letter = {letter: word for word in words for letter in word[1:-1]}
    texts = [
        word[0] + word[1:].replace(letter, replacement, 1)
        for letter, word in sorted(word_by_inner_letter.items())
        for replacement in ["", letter * 2, *ascii_lowercase, *digits, *punctuation]
    ]
    return _build_text_cases(constraints, texts, texts_per_document=10) if texts else {}


def build_pattern_stop_word_cases(constraints: CaseConstraints) -> dict[str, Case]:
    """Return a case whose stop words would match other words if interpreted as patterns.

    They contain punctuation, as in "oa.k" and "elm*". If that list is not allowed, an allowed
    non-default stop_words value replaces it. Return {} if the case is still unsupported.
    """
    stop_words = [f"oa{mark}k" for mark in punctuation] + [f"elm{mark}" for mark in punctuation]
    case = Case.from_documents("oak oaak ok oaxk elm elms el fir", stop_words=stop_words)
    return adapt_cases({"": case}, constraints, tf_only=True, substitute_words=False)


def build_fragment_sequence_cases(constraints: CaseConstraints) -> dict[str, Case]:
    """Return a case with every sequence of four fragments: words, letters, a digit, punctuation.

    The character analyzers get sequences of three, because they produce more terms. Return {} if
    the target takes tokens.
    """
    first, second, third, _ = _select_four_words(constraints)
    fragments = [first, second.capitalize(), third.upper(), *"xX7_.,-'\n"]
    sequence_length = 4 if constraints.get_effective_options({})["analyzer"] == "word" else 3
    texts = list(map("".join, product(fragments, repeat=sequence_length)))
    return _build_text_cases(constraints, texts)


def build_long_number_cases(constraints: CaseConstraints) -> dict[str, Case]:
    """Return a case with pairs of numbers of 2 to 41 digits that differ only in the last digit.

    The longest exceed a 128-bit integer. Return {} if the target takes tokens.
    """
    repeated_digits = digits * 5
    prefixes = [
        repeated_digits[first_digit : first_digit + length]
        for length in range(1, 41)
        for first_digit in (0, 1, 9)
    ]
    texts = [f"{prefix}1 {prefix}3 {prefix}3" for prefix in prefixes]
    return _build_text_cases(constraints, texts, texts_per_document=1)


def build_markup_cases(constraints: CaseConstraints) -> dict[str, Case]:
    """Return a case with words inside and around markup that a service may strip.

    Return {} if the target takes tokens.
    """
    first, second = _select_word_pair(constraints)
    markup_texts = [template.replace("TEXT", second) for template in MARKUP_TEMPLATES]
    embedded_texts = [f"{first} {markup} {second}" for markup in markup_texts]
    return _build_text_cases(constraints, embedded_texts + markup_texts, texts_per_document=1)


def build_literal_document_cases(constraints: CaseConstraints) -> dict[str, Case]:
    """Return a case whose documents look like nulls, booleans, numbers or dates."""
    documents = dict.fromkeys(
        document for literal in LITERALS for document in (literal, literal.lower(), literal.upper())
    )
    case = Case.from_documents(*documents, *_select_four_words(constraints))
    return adapt_cases({"": case}, constraints, tf_only=True, substitute_words=False)
