"""Adapt a case to a target's constraints, so that it still tests the same behaviour."""

import re
from collections.abc import Sequence
from dataclasses import replace
from math import ceil
from typing import Any

from tfidf_spec.cases.constraints import CaseConstraints
from tfidf_spec.cases.term_source import IDENTITY_TEMPLATE, TermSource
from tfidf_spec.core.case import Case
from tfidf_spec.core.errors import Unsupported
from tfidf_spec.core.options import OPTIONS, OptionValues, build_reference, is_same_value
from tfidf_spec.reference import Undefined

WORD_PATTERN = re.compile(r"[A-Za-z]{2,}")
MAX_PADDED_NGRAM_LENGTH = 20
MAX_PADDED_MIN_DF = 0.9
MIN_PADDED_MAX_DF = 0.001
MAX_EMPTY_DOCUMENTS = 100_000
# In characters: the bounds on one min_df padding document, and the budget for all its copies.
MIN_PADDING_LENGTH = 40
MAX_PADDING_LENGTH = 10_000
TOTAL_PADDING_LENGTH = 400_000


def adapt_case(
    case: Case, constraints: CaseConstraints, tf_only: bool = False, substitute_words: bool = True
) -> Case:
    """Return `case` with its options and documents adjusted to satisfy `constraints`.

    Documents get filler words to reach a configured minimum n-gram length. Fit documents are
    appended so that the configured df bounds keep the case's terms, and their idf is usable.
    `tf_only` sets use_idf=False and norm=None where they are allowed and `case` does not set them.
    `substitute_words` replaces the case's words with ones that produce terms under `constraints`.
    Raise Unsupported if no such case exists.
    """
    options = dict(constraints.tf_only_options) if tf_only else {}
    substituted_options = {}
    for name, value in case.options.items():
        options[name] = _select_option_value(name, value, constraints)
        if options[name] is not value:
            substituted_options[name] = options[name]
    # The values that come from the constraints, and for which the documents were not written.
    imposed_options = {
        name: value for name, value in constraints.base_options.items() if name not in options
    } | substituted_options

    adapted = constraints.validate_case(replace(case, options=options))
    if substitute_words:
        adapted = _substitute_words(adapted, constraints.term_source, imposed_options)
    adapted = _pad_to_ngram_length(adapted, constraints.term_source, imposed_options)

    tests_idf = "use_idf" in case.options or not tf_only
    fit = adapted.fit + _build_min_df_padding(adapted, imposed_options)
    fit += _build_idf_padding(len(fit), adapted, constraints, allow_nonpositive_idf=tests_idf)
    fit += _build_max_df_padding(len(fit), imposed_options)
    if len(fit) == len(adapted.fit):
        return adapted
    return constraints.validate_case(replace(adapted, fit=fit))


def adapt_cases(
    cases: dict[str, Case],
    constraints: CaseConstraints,
    *,
    tf_only: bool = False,
    substitute_words: bool = True,
) -> dict[str, Case]:
    """Return the result of `adapt_case` for each of `cases`, by name, omitting unsupported ones."""
    adapted_cases = {}
    for name, case in cases.items():
        try:
            adapted_cases[name] = adapt_case(case, constraints, tf_only, substitute_words)
        except Unsupported:
            continue
    return adapted_cases


def get_substitute_terms(constraints: CaseConstraints) -> Sequence[str]:
    """Return up to MAX_SUBSTITUTE_TERMS terms of the fixed vocabulary; empty if it is not fixed.

    ASCII, alphabetic and short terms come first.
    """
    return constraints.term_source.substitute_terms


def accepts_plain_words(constraints: CaseConstraints) -> bool:
    """Return whether an arbitrary word of ASCII letters is a token and can become a term."""
    return constraints.term_source.accepts_plain_words


def uses_compact_character_cases(constraints: CaseConstraints) -> bool:
    """Return whether generators shorten their text because the analyzer is char or char_wb.

    Each word then produces many terms. Catalogue revisions before 3 do not shorten the text.
    """
    return constraints.revision >= 3 and constraints.get_effective_options({})["analyzer"] != "word"


def _select_option_value(name: str, value: Any, constraints: CaseConstraints) -> Any:
    """Return the last allowed non-default value of option `name` if `value` is not allowed.

    Return `value` itself if it is allowed, if the option is enumerated, or if no such value exists.
    """
    if OPTIONS[name].is_enumerated or constraints.allows_value(name, value):
        return value
    alternatives = [
        candidate
        for candidate in constraints.get_test_values(name, [])
        if not is_same_value(candidate, constraints.default_options[name])
    ]
    return alternatives[-1] if alternatives else value


def _substitute_words(case: Case, term_source: TermSource, imposed_options: OptionValues) -> Case:
    """Return `case` with each run of two or more ASCII letters replaced by `term_source`.

    The case's own stop_words and vocabulary lists are rewritten to match; those in
    `imposed_options` are not. Without a fixed vocabulary, return `case` unchanged if it sets its
    own token_pattern or if plain words are already tokens.
    """
    has_own_pattern = "token_pattern" in case.options and "token_pattern" not in imposed_options
    if not term_source.is_fixed:
        if has_own_pattern or term_source.word_template == IDENTITY_TEMPLATE:
            return case
    word_indices: dict[str, int] = {}

    def substitute_match(match: re.Match[str]) -> str:
        """Return the matched word's substitute, indexing the word by its lowercase form."""
        word = match[0]
        word_index = word_indices.setdefault(word.lower(), len(word_indices))
        return term_source.substitute_word(word, word_index)

    own_option_names = tuple(name for name in case.options if name not in imposed_options)
    return case.map_documents(
        lambda text: WORD_PATTERN.sub(substitute_match, text), own_option_names
    )


def _pad_to_ngram_length(
    case: Case, term_source: TermSource, imposed_options: OptionValues
) -> Case:
    """Return `case` with min_n - 1 filler words appended to each non-blank document.

    min_n is the lower bound of ngram_range in `imposed_options`, at most MAX_PADDED_NGRAM_LENGTH.
    Return `case` unchanged if min_n is 1, or if the vocabulary is fixed (its terms are n-grams).
    """
    min_length = min(imposed_options.get("ngram_range", (1, 1))[0], MAX_PADDED_NGRAM_LENGTH)
    if min_length == 1 or term_source.is_fixed:
        return case
    filler = " " + term_source.word_template.format("zq", 99)
    padding = filler * (min_length - 1)
    return case.map_documents(lambda text: text + padding if text.strip() else text)


def _build_min_df_padding(case: Case, imposed_options: OptionValues) -> tuple[str, ...]:
    """Return the documents to append to `case.fit` to raise a df of 1 to the imposed min_df.

    Each is the distinct fit documents joined, and truncated if long. A proportional min_df is
    capped at MAX_PADDED_MIN_DF. Return () if `case.fit` is empty or no padding is needed.
    """
    min_df = imposed_options.get("min_df", 1)
    max_df = imposed_options.get("max_df", 1.0)
    n = len(case.fit)
    if isinstance(min_df, int):
        copy_count = min_df - 1
    else:
        # The padding for a proportional max_df later increases n by a factor of 1 / max_df.
        proportion = min_df / max_df if isinstance(max_df, float) and max_df else min_df
        proportion = min(proportion, MAX_PADDED_MIN_DF)
        copy_count = ceil((proportion * (n + 3) - 1) / (1 - proportion))
    if copy_count <= 0 or n == 0:
        return ()
    # The text is truncated, because full copies would multiply the size of a large case.
    max_length = max(
        MIN_PADDING_LENGTH,
        min(MAX_PADDING_LENGTH, TOTAL_PADDING_LENGTH // copy_count),
        case.size // copy_count,
    )
    return (" ".join(dict.fromkeys(case.fit))[:max_length],) * copy_count


def _build_idf_padding(
    n: int, case: Case, constraints: CaseConstraints, *, allow_nonpositive_idf: bool
) -> tuple[str, ...]:
    """Return unrelated documents that give a positive idf to a term that is in all `n` documents.

    An idf of 0 would hide the term's tf. With `allow_nonpositive_idf`, any defined idf suffices.
    The result has 2 or else n + 1 documents. It is empty if `n` is 0, `case` uses no idf, or
    padding is not needed or does not help.
    """
    if n == 0 or not constraints.get_effective_options(case.options)["use_idf"]:
        return ()
    idf_options = {
        name: value for name, value in case.options.items() if OPTIONS[name].stage == "idf"
    }
    reference = build_reference(constraints.formula, idf_options)
    for padding_count in (0, 2, n + 1):
        try:
            idf = reference.compute_idf(n + padding_count, n)
        except Undefined:
            continue
        if idf > 0 or allow_nonpositive_idf:
            half_count = padding_count // 2
            return ("zq",) * half_count + ("zr",) * (padding_count - half_count)
    return ()


def _build_max_df_padding(n: int, imposed_options: OptionValues) -> tuple[str, ...]:
    """Return the empty documents that bring a df of `n` below the imposed max_df.

    There are at most MAX_EMPTY_DOCUMENTS, and none unless max_df is a proportion in
    [MIN_PADDED_MAX_DF, 1).
    """
    max_df = imposed_options.get("max_df", 1.0)
    if not (isinstance(max_df, float) and MIN_PADDED_MAX_DF <= max_df < 1):
        return ()
    return ("",) * min(ceil(n / max_df - n + 1), MAX_EMPTY_DOCUMENTS)
