"""Cases built from the terms of a fixed vocabulary and from spelling variants of those terms."""

import unicodedata
from collections import Counter
from collections.abc import Callable, Container, Iterator
from functools import lru_cache
from itertools import groupby
from math import ceil

from tfidf_spec.cases.adaptation import adapt_cases
from tfidf_spec.cases.constraints import CaseConstraints
from tfidf_spec.core.case import Case

TERMS_PER_DOCUMENT = 12
MAX_SINGLE_TERM_DOCUMENTS = 200
MAX_ANCHOR_CANDIDATES = 500
DEFAULT_SAMPLE_SIZE = 150
THOROUGH_SAMPLE_SIZE = 5000
TERM_SEPARATOR = " zq "  # an unknown word, so that adjacent terms form no known n-gram
TO_ACCENTED = str.maketrans("aeioucn", "áèïôüçñ")
TO_FULL_WIDTH = {code_point: code_point + 0xFEE0 for code_point in range(0x21, 0x7F)}

type TermVariant = Callable[[str], str]  # maps a term to a modified spelling of it


def _create_separator_variant(separator: str) -> TermVariant:
    """Return a function that replaces each space in a term with `separator`.

    For a term with no space, the function returns term + `separator` + term.
    """
    return lambda term: term.replace(" ", separator) if " " in term else f"{term}{separator}{term}"


def _create_escape_variant(escape_template: str) -> TermVariant:
    """Return a function that replaces a term's first character with its formatted code point."""
    return lambda term: escape_template.format(ord(term[0])) + term[1:]


VARIANTS_BY_RULE: dict[str, list[TermVariant]] = {
    "preprocess.lowercase": [
        str.upper,
        str.title,
        lambda term: term.replace("i", "İ"),
        lambda term: term.replace("k", "\u212a").replace("s", "ſ", 1),
        lambda term: term.replace("ss", "ß"),
    ],
    "preprocess.verbatim": [
        lambda term: term.translate(TO_ACCENTED),
        lambda term: unicodedata.normalize("NFD", term.translate(TO_ACCENTED)),
        lambda term: term.translate(TO_FULL_WIDTH),
        lambda term: term.translate(TO_FULL_WIDTH).upper(),
    ],
    "tokenize.words": [("{0}" + suffix).format for suffix in ("s", "ing", "1", "_", "'s", "-x")],
    "tokenize.unicode": [(affix + "{0} zq {0}" + affix).format for affix in "é中😀—’\u0301"],
    "tokenize.separators": [
        _create_separator_variant(separator)
        for separator in ("  ", "\t", "\r\n", "\u00a0", "\0", ", ", "-")
    ],
    "ngrams.bridge": [
        _create_separator_variant(separator)
        for separator in (" x ", " é ", " 7 ", ". ", " 😀 ", " zq ")
    ],
    "tf.monotonic": [(("{0}" + TERM_SEPARATOR) * count).format for count in (2, 3, 11)],
}
# Markup that a service may decode or strip before it vectorizes the text. {0} is the term.
MARKUP_TEMPLATES = [
    *("({0})", "[{0}]", "{{{0}}}", '"{0}"', "*{0}*", "`{0}`", "> {0}", "-- \n{0}", "Re: {0}"),
    *("<{0}>", "<b>{0}</b>", '<a href="{0}">', "<!-- {0} -->", "{0}<br>{0}"),
    *("{0}&amp;{0}", "{0}&nbsp;{0}", "{0}%20{0}", "{0}=\n{0}", "{0}\\n{0}"),
    *("https://{0}.com/{0}", "www.{0}.com", "{0}@{0}.com", "@{0}", "#{0}", "${0}", "RT {0}"),
    *("{0}n't", "{0}'{0}", "{0}.{0}", "{0} :-)", "{0}7{0}", "{0} 555-0100 12:30 £1.50 {0}"),
]
MARKUP_VARIANTS: list[TermVariant] = [  # these require a non-empty term
    *(template.format for template in MARKUP_TEMPLATES),
    *map(_create_escape_variant, ["&#{:d};", "%{:02X}", "={:02X}", "\\u{:04x}"]),
    lambda term: term + term[-1] * 3,
]


def _partition_terms(terms: list[str], *, strided: bool) -> list[list[str]]:
    """Split `terms` into groups of up to TERMS_PER_DOCUMENT: consecutive, or every k-th term."""
    if strided:
        group_count = ceil(len(terms) / TERMS_PER_DOCUMENT)
        return [terms[start::group_count] for start in range(group_count)]
    starts = range(0, len(terms), TERMS_PER_DOCUMENT)
    return [terms[start : start + TERMS_PER_DOCUMENT] for start in starts]


def _append_anchor(text: str, anchor: str) -> str:
    """Return `text` + TERM_SEPARATOR + the term `anchor`, so a norm cannot hide a wrong count."""
    return f"{text}{TERM_SEPARATOR}{anchor}"


def build_every_term_cases(constraints: CaseConstraints) -> dict[str, Case]:
    """Return {"": a case with every term of the fixed vocabulary}; {} if not fixed or unsupported.

    Each term is in at least two documents with different terms and counts, so a norm cannot hide
    an error. Up to MAX_SINGLE_TERM_DOCUMENTS terms are also a document of their own.
    """
    terms = list(constraints.term_source.vocabulary)
    if not terms:
        return {}
    documents = [
        TERM_SEPARATOR.join(terms[start : start + TERMS_PER_DOCUMENT + 1])  # overlapping by one
        for start in range(0, len(terms), TERMS_PER_DOCUMENT)
    ]
    for group in _partition_terms(terms, strided=True):
        documents.append(TERM_SEPARATOR.join([terms[0], *group, *group[::2], *group[::3]]))
    documents += terms[:: len(terms) // MAX_SINGLE_TERM_DOCUMENTS + 1]
    return adapt_cases({"": Case.from_documents(*documents)}, constraints, substitute_words=False)


def iter_vocabulary_bigrams(constraints: CaseConstraints) -> Iterator[str]:
    """Yield the terms of the fixed vocabulary that consist of two lowercase ASCII words."""
    return constraints.term_source.iter_bigrams()


def find_unknown_word(known_words: Container[str]) -> str:
    """Return the first of "zq", "zqq", "zqqq" and so on that is not in `known_words`."""
    word = "zq"
    while word in known_words:
        word += "q"
    return word


def build_term_group_case(
    constraints: CaseConstraints, strided: bool
) -> tuple[str, list[list[str]], Case]:
    """Return an anchor term, a partition of the other terms, and a case with a document per group.

    The vocabulary must be fixed. Each document holds the anchor and one group. A group takes every
    k-th term if `strided`, and otherwise consecutive terms. Its terms have the same number of
    words, so that none is counted twice, and there are at most TERMS_PER_DOCUMENT of them.
    Raise Unsupported if `constraints` do not allow the case.
    """
    term_source = constraints.term_source
    word_counts = Counter(word for term in term_source.vocabulary for word in term.split())
    anchor = min(
        term_source.substitute_terms[:MAX_ANCHOR_CANDIDATES],
        key=lambda term: (" " in term, word_counts[term]),
    )
    other_terms = sorted(
        (term for term in term_source.vocabulary if term != anchor), key=_count_spaces
    )
    groups = []
    for _, equal_length_terms in groupby(other_terms, key=_count_spaces):
        groups += _partition_terms(list(equal_length_terms), strided=strided)
    separator = f" {find_unknown_word(word_counts)} "
    documents = [separator.join([anchor, *group]) for group in groups]
    return anchor, groups, constraints.validate_case(Case.from_documents(*documents))


def _count_spaces(term: str) -> int:
    """Return the number of U+0020 characters in `term`."""
    return term.count(" ")


def build_variant_cases(
    rule_id: str, constraints: CaseConstraints, sample_size: int = DEFAULT_SAMPLE_SIZE
) -> dict[str, Case]:
    """Return {"": a case with a document per sampled term and variant in VARIANTS_BY_RULE}.

    `rule_id` selects the variants, and `sample_size` limits the terms of each kind (see
    `TermSource.sample_terms`). Return {} if the vocabulary is not fixed or the case is unsupported.
    """
    term_source = constraints.term_source
    if not term_source.is_fixed:
        return {}
    anchor = term_source.substitute_terms[0]
    terms = term_source.sample_terms(sample_size)
    documents = [
        _append_anchor(variant(term), anchor)
        for variant in VARIANTS_BY_RULE[rule_id]
        for term in terms
    ]
    return adapt_cases({"": Case.from_documents(*documents)}, constraints, substitute_words=False)


def build_markup_cases(constraints: CaseConstraints) -> dict[str, Case]:
    """Return {"": a tf-only case with sampled terms in HTML, URLs and other MARKUP_VARIANTS}.

    The terms come from the fixed vocabulary, or else are "oak" and "elm fir". Return {} if the
    case is unsupported.
    """
    term_source = constraints.term_source
    terms = [term for term in term_source.sample_terms(6) if term] or ["oak", "elm fir"]
    anchor = term_source.get_usable_terms("ash")[0]
    documents = [
        _append_anchor(variant(term), anchor) for variant in MARKUP_VARIANTS for term in terms
    ]
    return adapt_cases(
        {"": Case.from_documents(*documents)}, constraints, tf_only=True, substitute_words=False
    )


@lru_cache(maxsize=2)
def build_probe_case(constraints: CaseConstraints) -> Case:
    """Return a diagnostic case with sampled terms, unmodified and in every variant and markup.

    The vocabulary must be fixed. Each document holds one variant and at most one other term.
    The last two results are cached. Raise Unsupported if `constraints` do not allow the case.
    """
    variants: list[TermVariant] = [str]  # the unmodified term
    for rule_variants in VARIANTS_BY_RULE.values():
        variants += rule_variants
    for affix in "é中😀":
        variants += [(affix + "{0}").format, ("{0}" + affix).format]
    for stop_word in sorted(constraints.text_analyzer.stop_words)[:3]:
        variants.append(_create_separator_variant(f" {stop_word} "))

    term_source = constraints.term_source
    texts = [variant(term) for term in term_source.sample_terms(12) for variant in variants]
    markup_terms = [term for term in term_source.sample_terms(2) if term]
    texts += [variant(term) for term in markup_terms for variant in MARKUP_VARIANTS]
    anchor = term_source.substitute_terms[0]
    documents = [_append_anchor(text, anchor) for text in texts]
    documents += term_source.sample_terms(MAX_SINGLE_TERM_DOCUMENTS)
    return constraints.validate_case(Case.from_documents(*documents))


def build_stop_word_cases(constraints: CaseConstraints) -> dict[str, Case]:
    """Return {"": a case with each stop word inside an n-gram, as configured and in uppercase}.

    Return {} if no stop words are configured or the case is unsupported.
    """
    stop_words = sorted(constraints.text_analyzer.stop_words)
    if not stop_words:
        return {}
    sampled_terms = constraints.term_source.sample_terms(DEFAULT_SAMPLE_SIZE) or ["aa bb"]
    terms = [term for term in sampled_terms if " " in term] or sampled_terms
    documents = []
    for index, stop_word in enumerate(stop_words):
        term = terms[index % len(terms)]
        for spelling in (stop_word, stop_word.upper()):
            variant = _create_separator_variant(f" {spelling} ")
            documents.append(_append_anchor(variant(term), terms[0]))
    return adapt_cases({"": Case.from_documents(*documents)}, constraints, substitute_words=False)
