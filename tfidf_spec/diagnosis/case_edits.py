"""Extract the words and characters of a case, and replace them with simpler ones."""

import re
from collections.abc import Collection, Iterator
from dataclasses import replace
from functools import partial

from tfidf_spec.cases.synthetic import generate_words
from tfidf_spec.core.case import Case
from tfidf_spec.core.options import WORD_LIST_OPTIONS

# Tokens for padding a document. They are unlikely to be stop words or vocabulary terms.
FILLER_WORD = "zq"
SECOND_FILLER_WORD = "zr"
# Fitted with a few other documents, they give those a positive idf under any formula.
UNRELATED_DOCUMENTS = ("zsa", "zsb", "zsc", "zsd", "zse")
VARIATION_TEMPLATES = ("{0} zq", "zq {0}", "{0} zq {0}", "{0}{0}")  # {0} is the document
# The maximum number of distinct words that `substitute_words` replaces.
MAX_SUBSTITUTED_WORDS = 26**2 * 10

WORD_PATTERN = re.compile(r"\w+")
LOWERCASE_WORD_PATTERN = re.compile("[a-z]{2,}")


def extract_words(case: Case) -> list[str]:
    """Return the distinct runs of word characters in the documents, in order of appearance."""
    return list(dict.fromkeys(WORD_PATTERN.findall(" ".join(case.documents))))


def extract_lowercase_words(case: Case) -> set[str]:
    """Return the runs of word characters in the documents of `case`, converted to lowercase."""
    return {word.lower() for word in extract_words(case)}


def filter_words(case: Case, kept_words: Collection[str]) -> Case:
    """Return `case` with only the whitespace-delimited words that are in `kept_words`.

    A word also matches in lowercase and without surrounding commas and periods. A non-empty
    document with no match becomes FILLER_WORD, so that no new empty document appears.
    """

    def filter_document(text: str) -> str:
        """Return the words of `text` that match `kept_words`, else FILLER_WORD; "" stays ""."""
        if not text:
            return text
        matching_words = [
            word
            for word in text.split()
            if word in kept_words or word.lower().strip(",.") in kept_words
        ]
        return " ".join(matching_words) or FILLER_WORD

    return case.map_documents(filter_document)


def substitute_words(case: Case) -> Case:
    """Return `case` with runs of two or more letters a-z replaced by others of equal length.

    Only the first MAX_SUBSTITUTED_WORDS distinct runs of the documents are replaced. Equal runs
    get equal replacements, in the documents and in the word-list options.
    """
    original_words = dict.fromkeys(LOWERCASE_WORD_PATTERN.findall(" ".join(case.documents)))
    replacements = dict(
        zip(original_words, generate_words(MAX_SUBSTITUTED_WORDS)[::-1], strict=False)
    )

    def replace_match(match: re.Match[str]) -> str:
        """Return the matched word's replacement, cut or padded to its length, or else the word."""
        word = match[0]
        if word not in replacements:
            return word
        return replacements[word].ljust(len(word), "q")[: len(word)]

    return case.map_documents(
        lambda text: LOWERCASE_WORD_PATTERN.sub(replace_match, text), WORD_LIST_OPTIONS
    )


def generate_variations(case: Case) -> Iterator[Case]:
    """Yield up to five variations of `case`, with other neighbouring words, counts, n and df.

    Four edit each non-blank document d, to "d zq", "zq d", "d zq d" and "dd". The fifth adds a
    document to the fit, and is omitted if `case` fits on nothing.
    """
    for template in VARIATION_TEMPLATES:
        yield case.map_documents(partial(_apply_template, template))
    if case.fit:
        yield replace(case, fit=(*case.fit, f"{FILLER_WORD} {SECOND_FILLER_WORD}"))


def _apply_template(template: str, document: str) -> str:
    """Return `template` with `document` in place of each {0}. A blank document stays unchanged."""
    return template.format(document) if document.strip() else document


def remove_repeated_words(document: str) -> str:
    """Return the first occurrence of each whitespace-delimited word, joined by single spaces."""
    return " ".join(dict.fromkeys(document.split()))


def find_special_characters(case: Case) -> set[str]:
    """Return the characters of the documents other than a-z.

    The space is included only if a document has a leading, trailing or repeated space.
    """
    characters = set(re.sub("[a-z ]+", "", "".join(case.documents)))
    if any(text.startswith(" ") or text.endswith(" ") or "  " in text for text in case.documents):
        characters.add(" ")
    return characters


def simplify_characters(case: Case, characters: Collection[str]) -> Case:
    """Return `case` with each of `characters` replaced: a word character by "q", others by " ".

    Spaces are then collapsed and stripped in each text that changed, or in every text if
    `characters` includes the space. The word-list options are edited like the documents.
    """
    translation = {
        ord(character): "q" if character.isalnum() or character == "_" else " "
        for character in characters
    }

    def simplify_text(text: str) -> str:
        """Replace `characters` in `text`; normalize spaces if it changed or they include " "."""
        translated = text.translate(translation)
        if translated == text and " " not in characters:
            return text
        return re.sub(" +", " ", translated).strip(" ")

    return case.map_documents(simplify_text, WORD_LIST_OPTIONS)
