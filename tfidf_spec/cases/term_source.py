"""The source of the words in generated documents: a free choice, or a fixed vocabulary."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from tfidf_spec.reference import Tfidf

MAX_SUBSTITUTE_TERMS = 5000
IDENTITY_TEMPLATE = "{0}"
# Ways to rewrite a word for a token_pattern that rejects "aa". {0} is the word, and {1} a number.
WORD_TEMPLATES = (
    IDENTITY_TEMPLATE,
    "{0}{0}",
    "{0}{0}{0}{0}{0}",
    "#{0}",
    "@{0}",
    "{1}{1}",
    "{0}{1}",
    "{0}-{0}",
)


@dataclass(frozen=True, eq=False)
class TermSource:
    """Supplies words that produce terms under a target's options."""

    vocabulary: Sequence[str]  # the fixed terms; empty if each case fits its own vocabulary
    text_analyzer: Tfidf  # the reference, with the text options that all cases share

    @property
    def is_fixed(self) -> bool:
        """Whether only the terms of `vocabulary` can have a weight."""
        return bool(self.vocabulary)

    @property
    def accepts_plain_words(self) -> bool:
        """Whether an arbitrary word of ASCII letters is a token and can become a term."""
        return not self.is_fixed and self.word_template == IDENTITY_TEMPLATE

    @cached_property
    def word_template(self) -> str:
        """A format string that turns a word ({0}) and a number ({1}) into a token, such as "#{0}".

        It is "{0}" if a plain word is a token, the analyzer is not "word", or no template works.
        """
        analyzer = self.text_analyzer
        if analyzer.options.analyzer != "word":
            return IDENTITY_TEMPLATE
        for template in WORD_TEMPLATES:
            word = analyzer.preprocess(template.format("aa", 11))
            if len(analyzer.tokenize(f"{word} {word}")) > 1:
                return template
        return IDENTITY_TEMPLATE

    @cached_property
    def substitute_terms(self) -> Sequence[str]:
        """The vocabulary terms that replace synthetic words: ASCII, alphabetic and short first.

        Only the first MAX_SUBSTITUTE_TERMS are candidates. Those that the analyzer cannot produce
        are omitted, unless that would leave none. Empty if the vocabulary is not fixed.
        """
        analyzer = self.text_analyzer
        simplest_terms = sorted(
            self.vocabulary, key=lambda term: (not term.isascii(), not term.isalpha(), len(term))
        )[:MAX_SUBSTITUTE_TERMS]
        reachable_terms = [
            term
            for term in simplest_terms
            if term in analyzer.extract_terms(analyzer.preprocess(term))
        ]
        return reachable_terms or simplest_terms

    def get_usable_terms(self, *default_words: str) -> Sequence[str]:
        """Return up to MAX_SUBSTITUTE_TERMS terms of the fixed vocabulary, simplest first.

        Return `default_words` if the vocabulary is not fixed.
        """
        return self.substitute_terms or default_words

    def substitute_word(self, word: str, word_index: int) -> str:
        """Return the text that replaces `word`, the distinct word number `word_index` of a case.

        With a fixed vocabulary this is a substitute term in the letter case of `word`. The terms
        are reused cyclically, and one word per cycle is returned unchanged as an unknown word.
        Otherwise it is `word` formatted with the word template.
        """
        terms = self.substitute_terms
        if not terms:
            return self.word_template.format(word, word_index + 10)  # at least two digits
        term_index = word_index % (len(terms) + 1)
        if term_index == len(terms):
            return word
        term = terms[term_index]
        if word.islower():
            return term
        return term.upper() if word.isupper() else term.capitalize()

    def sample_terms(self, max_per_kind: int) -> list[str]:
        """Return up to `max_per_kind` evenly spaced vocabulary terms of each kind.

        Terms are of one kind if they have the same number of words and are all ASCII or all not.
        """
        terms_by_kind: dict[tuple[int, bool], list[str]] = {}
        for term in sorted(self.vocabulary, key=lambda term: not term.replace(" ", "").isalpha()):
            terms_by_kind.setdefault((term.count(" "), term.isascii()), []).append(term)
        sample = []
        for terms in terms_by_kind.values():
            sample += terms[:: len(terms) // max_per_kind + 1]
        return sample

    def iter_bigrams(self) -> Iterator[str]:
        """Yield the vocabulary terms that consist of two lowercase ASCII words."""
        return (term for term in self.vocabulary if re.fullmatch("[a-z]+ [a-z]+", term))
