"""Attribute a shrunk analyzer failure to a rule.

The probes perform the analyzer's steps in advance, one more at a time, until the target passes.
"""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import combinations
from string import digits

from tfidf_spec.core.case import Case
from tfidf_spec.core.display import quote_text, truncate_text
from tfidf_spec.core.errors import Unsupported
from tfidf_spec.core.formula_metadata import get_formula_metadata
from tfidf_spec.core.options import OPTIONS, get_stage_options, is_non_default
from tfidf_spec.diagnosis.case_edits import (
    FILLER_WORD,
    SECOND_FILLER_WORD,
    UNRELATED_DOCUMENTS,
    extract_words,
    find_special_characters,
    simplify_characters,
    substitute_words,
)
from tfidf_spec.diagnosis.causes import RuleAttribution, find_required_options
from tfidf_spec.diagnosis.context import DiagnosisContext, Row
from tfidf_spec.diagnosis.control_cases import ControlCase, compare_with_control
from tfidf_spec.diagnosis.dimensions import (
    DOCUMENT_LENGTH,
    MAX_SMALL_COUNT,
    VOCABULARY_SIZE,
    WORD_LENGTH,
    find_large_dimensions,
)
from tfidf_spec.diagnosis.failures import ANALYZER, Failure, find_failure, probe_failure
from tfidf_spec.diagnosis.mutations.catalogue import get_option_rule

# A shrunk document longer than this violates tokenize.long-document, whatever its characters.
MAX_SHORT_DOCUMENT_LENGTH = 30
# With more than MAX_SMALL_COUNT terms, the mismatching terms that are tested for a collision,
# and the total number of pairs.
MAX_COLLISION_TERMS = 2
MAX_COLLISION_PAIRS = 80

# If a row has more expected terms than this, a note omits those that are correct.
MAX_TERMS_WITHOUT_OMISSION = 6
# The terms in one list of a note.
MAX_LISTED_TERMS = 20
# The characters that a note uses for one list of terms, one term and one document.
MAX_TERM_LIST_WIDTH = 80
MAX_TERM_WIDTH = 60
MAX_DOCUMENT_WIDTH = 40


def attribute_analyzer_failure(context: DiagnosisContext, failure: Failure) -> RuleAttribution:
    """Probe the target to find the rule that a shrunk ANALYZER `failure` violates.

    Return it with an optional note. It may be a later stage's rule. If no probe is conclusive,
    it is the tokenize rule that fits the case.
    """
    case = failure.case
    reference = context.build_reference(case)
    options = reference.options
    required_options = find_required_options(context, case)

    # A later stage may fail only in combination with an analyzer option.
    later_options = [
        name for name in required_options if OPTIONS[name].stage in ("vocabulary", "tf")
    ]
    if later_options:
        with suppress(Unsupported):
            simpler_case = case.with_documents(*case.documents).without_options(*later_options)
            if simpler_failure := find_failure(context, ANALYZER, simpler_case):
                return attribute_analyzer_failure(context, simpler_failure)
        return RuleAttribution(get_option_rule(later_options[0], reference))

    if _fails_only_with_idf(context, case):
        return RuleAttribution("idf.df", "its counts are right, since it passes with use_idf=False")
    if colliding_terms := _find_colliding_terms(context, failure):
        pair = " and ".join(
            truncate_text(quote_text(term), MAX_TERM_WIDTH) for term in colliding_terms
        )
        note = f"{pair} are each right alone, and share a column"
        return RuleAttribution("vocabulary.terms", note)
    if _moves_counts_between_columns(context, case):
        return RuleAttribution("vocabulary.terms", "a term is counted in another term's column")
    if VOCABULARY_SIZE in find_large_dimensions(context, case):
        if _fails_with_one_word_per_document(context, case):
            return RuleAttribution("vocabulary.large")
    if preprocessing_rule := _find_preprocessing_rule(context, case):
        return RuleAttribution(preprocessing_rule)
    if "stop_words" in required_options:
        has_ngrams = is_non_default("ngram_range", options.ngram_range)
        return RuleAttribution("ngrams.stop-words" if has_ngrams else "tokenize.stop-words")
    needs_ngrams = "ngram_range" in required_options or _differs_only_in_ngrams(context, case)
    if options.analyzer != "word" or needs_ngrams:
        if options.analyzer == "word" and find_special_characters(case):
            return RuleAttribution("ngrams.bridge")
        return RuleAttribution(get_option_rule("analyzer", reference))
    if evidence := _find_token_evidence(context, case):
        return RuleAttribution("vocabulary.terms", f"it is a token, since it {evidence}")
    if failure.mismatch.kind == "weight" and _depends_on_word_order(context, case):
        note = "it has the right terms, and other weights in another order"
        return RuleAttribution("tf.word-order", note)
    takes_tokens = context.constraints.declaration.input == "tokens"
    if takes_tokens and failure.mismatch.kind == "weight" and failure.mismatch.actual:
        note = "the same counts of other tokens get the right weights"
        return RuleAttribution(get_option_rule("binary", reference), note)
    if takes_tokens or _is_reserved_word(context, case):
        return RuleAttribution("vocabulary.terms")
    return RuleAttribution(_select_tokenization_rule(context, case))


def describe_term_mismatch(
    documents: Sequence[str], expected_rows: list[Row], actual_rows: list[Row]
) -> str | None:
    """Return a note with the actual and expected terms of the first document where they differ.

    Shared terms are omitted if more than MAX_TERMS_WITHOUT_OMISSION are expected, and long lists
    are truncated. Return None if there are no rows or each has the expected terms.
    """
    rows = zip(documents, expected_rows, actual_rows, strict=False)
    for document, expected_row, actual_row in rows:
        if expected_row.keys() == actual_row.keys():
            continue
        omitted_terms: set[str] = set()
        if len(expected_row) > MAX_TERMS_WITHOUT_OMISSION:
            omitted_terms = expected_row.keys() & actual_row.keys()
        actual = _format_terms(actual_row.keys() - omitted_terms)
        expected = _format_terms(expected_row.keys() - omitted_terms)
        suffix = ", among others" if omitted_terms else ""
        quoted_document = truncate_text(quote_text(document), MAX_DOCUMENT_WIDTH)
        return f"{quoted_document} gives [{actual}], and should give [{expected}]{suffix}"
    return None


def _format_terms(terms: Iterable[str]) -> str:
    """Return the first MAX_LISTED_TERMS sorted `terms`, quoted, comma-separated and truncated."""
    return truncate_text(
        ", ".join(map(quote_text, sorted(terms)[:MAX_LISTED_TERMS])), MAX_TERM_LIST_WIDTH
    )


def _find_preprocessing_rule(context: DiagnosisContext, case: Case) -> str | None:
    """Probe the target for the id of the preprocess rule that `case` violates, or return None.

    It is the rule of lowercase or strip_accents, or "preprocess.verbatim" for any other change.
    """

    def is_passing(probe_case: Case) -> bool:
        """Return whether `probe_case` is supported and has no unexplained ANALYZER failure."""
        return probe_failure(context, ANALYZER, probe_case) is False

    reference = context.build_reference(case)
    options = reference.options
    special_characters = find_special_characters(case) - {" "}
    special_text = "".join(special_characters)
    preprocessed_case = case.map_documents(reference.preprocess).without_options(
        "strip_accents", "lowercase"
    )
    if preprocessed_case.documents != case.documents and is_passing(preprocessed_case):
        has_accents = options.strip_accents and not special_text.isascii()
        return get_option_rule("strip_accents" if has_accents else "lowercase", reference)
    if not special_characters:
        return None

    # The target may also change characters that preprocessing must preserve.
    if options.strip_accents and is_passing(case.without_options("strip_accents")):
        return get_option_rule("strip_accents", reference)
    if options.lowercase and is_passing(preprocessed_case.with_options(lowercase=False)):
        return "preprocess.lowercase"

    # A change that also affects analyzer="char" happens before tokenization.
    is_size_triggered = special_characters == {"."} and find_large_dimensions(context, case)
    if options.analyzer != "word" or is_size_triggered:
        return None
    character_case = case.without_options(*get_stage_options("tokenize", "ngrams")).with_options(
        analyzer="char"
    )
    fails_as_characters = probe_failure(context, ANALYZER, character_case)
    if fails_as_characters is False:
        return None
    if fails_as_characters and not special_text.isspace():
        if is_passing(character_case.with_documents("aa bb")):
            return "preprocess.verbatim"
    return "preprocess.verbatim" if _has_invented_token(context, case) else None


def _differs_only_in_ngrams(context: DiagnosisContext, case: Case) -> bool:
    """Return whether some terms are missing or extra in `case`, and each has several words."""
    row_pairs = zip(*context.get_expected_and_actual_rows(case), strict=True)
    terms = [term for expected, actual in row_pairs for term in expected.keys() ^ actual.keys()]
    return bool(terms) and all(" " in term for term in terms)


def _has_invented_token(context: DiagnosisContext, case: Case) -> bool:
    """Return whether an unexpected term has a word that no document contains, even in lowercase.

    A tokenizer only selects substrings, so something has then changed the text.
    """
    mismatch = context.find_unexplained_mismatch(case)
    text = " ".join(case.documents)
    spellings = (text, text.lower(), context.build_reference(case).preprocess(text))
    words = [word for term in mismatch.terms for word in term.split(" ")] if mismatch else []
    return any(all(word not in spelling for spelling in spellings) for word in words)


def _fails_only_with_idf(context: DiagnosisContext, case: Case) -> bool:
    """Return whether the documents of `case` mismatch in an idf or weight, but pass without idf.

    Both probes fit and transform its fitted and its new documents. Return False if either is
    unsupported.
    """
    new_documents = sorted(set(case.documents).difference(case.fit))
    fitted_case = case.with_documents(*case.fit, *new_documents)
    with suppress(Unsupported):
        with_idf, without_idf = (
            context.find_unexplained_mismatch(context.constraints.validate_case(probe_case))
            for probe_case in (fitted_case, fitted_case.with_options(use_idf=False))
        )
        return with_idf is not None and with_idf.kind in ("idf", "weight") and without_idf is None
    return False


def _find_colliding_terms(context: DiagnosisContext, failure: Failure) -> tuple[str, str] | None:
    """Return two terms that each get a column alone but only one column together, or None.

    With more than MAX_SMALL_COUNT terms, at most MAX_COLLISION_PAIRS pairs are probed, each with
    one of the first MAX_COLLISION_TERMS mismatching terms.
    """
    case = failure.case
    reference = context.build_reference(case)
    document_counts = reference.count_terms(case.documents)
    terms = list(dict.fromkeys(term for counts in document_counts for term in counts))
    if len(terms) <= MAX_SMALL_COUNT:
        pairs = list(combinations(terms, 2))
    else:
        suspects = [term for term in failure.mismatch.terms[:MAX_COLLISION_TERMS] if term in terms]
        pairs = [(suspect, term) for suspect in suspects for term in terms if term != suspect]
        pairs = pairs[:MAX_COLLISION_PAIRS]
    # A word must be correct in two positions. With character n-grams a suffix would add terms.
    suffixes = ("", f" {FILLER_WORD}") if reference.options.analyzer == "word" else ("",)

    def count_missing(pair: tuple[str, str], *documents: str) -> int:
        """Return how many terms of `pair` are expected for `documents` but in no actual row."""
        expected_rows, actual_rows = context.get_expected_and_actual_rows(
            case.with_documents(*documents)
        )
        expected_terms = set(pair) & set().union(*expected_rows)
        return len(expected_terms.difference(*actual_rows))

    for pair in pairs:
        first, second = pair
        joined_documents = (f"{first} {second}", f"{second}  {FILLER_WORD} {first}")
        with suppress(Unsupported):
            loses_one_term = count_missing(pair, first, second) == 1 or all(
                count_missing(pair, document) == 1 for document in joined_documents
            )
            if loses_one_term and not any(
                count_missing(pair, term + suffix) for term in pair for suffix in suffixes
            ):
                return pair
    return None


def _moves_counts_between_columns(context: DiagnosisContext, case: Case) -> bool:
    """Return whether a target learns the expected terms, but adds one's count to another's.

    Each row of raw counts must have its expected sum. Return False if the weights of `case` are no
    raw counts, or if the target does not learn its vocabulary.
    """
    mismatch = context.find_unexplained_mismatch(case)
    if not (mismatch and mismatch.kind == "weight" and context.executor.oracle.target_fits):
        return False
    expected_rows, actual_rows = context.get_expected_and_actual_rows(case)
    if expected_rows != context.build_reference(case).count_terms(case.transform):
        return False
    return mismatch.actual == 0 and all(
        sum(expected.values()) == sum(actual.values()) and actual.keys() <= expected.keys()
        for expected, actual in zip(expected_rows, actual_rows, strict=True)
    )


def _fails_with_one_word_per_document(context: DiagnosisContext, case: Case) -> bool:
    """Return whether a term is still missing or extra when each word is a separate document.

    Then the number of terms is the trigger, and not the length of a document. Return False if the
    probe is unsupported, or `case` has a required option or a character other than a-z and space.
    """
    if find_special_characters(case) - {" "} or find_required_options(context, case):
        return False
    with suppress(Unsupported):
        options = context.constraints.filter_options({"use_idf": False})
        probe_case = case.with_documents(*extract_words(case)).with_options(**options)
        mismatch = context.find_unexplained_mismatch(context.constraints.validate_case(probe_case))
        return mismatch is not None and mismatch.is_term_presence_mismatch
    return False


def _find_token_evidence(context: DiagnosisContext, case: Case) -> str | None:
    """Return a phrase that shows that the one token of `case` gets no column but is a token.

    It "forms n-grams" or "counts toward L". Return None if `case` has several distinct tokens, or
    if the probes show neither.
    """
    reference = context.build_reference(case)
    tokens = {
        token for text in case.documents for token in reference.tokenize(reference.preprocess(text))
    }
    if len(tokens) != 1:
        return None
    [token] = tokens
    document = f"{FILLER_WORD} {token} {SECOND_FILLER_WORD}"
    with suppress(Unsupported):
        bigram_case = case.with_documents(document).with_options(ngram_range=(1, 2))
        _, actual_rows = context.get_expected_and_actual_rows(bigram_case)
        if actual_rows and token not in actual_rows[0]:
            return "forms n-grams" if f"{FILLER_WORD} {token}" in actual_rows[0] else None
    if "L" not in get_formula_metadata(reference.tf_function).variables:
        return None
    with suppress(Unsupported):
        length_case = case.with_documents(document, *UNRELATED_DOCUMENTS)
        mismatch = context.find_unexplained_mismatch(context.constraints.validate_case(length_case))
        without_token = length_case.map_documents(lambda text: text.replace(f" {token}", ""))
        lengths_matter = context.executor.require_expected(length_case).rows[0].get(
            FILLER_WORD
        ) != context.executor.require_expected(without_token).rows[0].get(FILLER_WORD)
        if lengths_matter and mismatch and mismatch.terms == (token,):
            return "counts toward L"
    return None


def _is_reserved_word(context: DiagnosisContext, case: Case) -> bool:
    """Return whether `case` is a single word, such as __proto__, that fails by its exact spelling.

    The word must have a character outside a-z, and another word with the same such characters
    must pass. Return False if the vocabulary is fixed or `case` has a large dimension.
    """
    if context.constraints.term_source.is_fixed or find_large_dimensions(context, case):
        return False
    is_single_word = list(case.documents) == extract_words(case)[:1]
    if not (is_single_word and find_special_characters(case)):
        return False
    return probe_failure(context, ANALYZER, substitute_words(case)) is False


def _depends_on_word_order(context: DiagnosisContext, case: Case) -> bool:
    """Return whether `case` gets the correct terms, and other weights with its words rearranged.

    They are reversed, and sorted. Return False if it is large or has characters other than a-z.
    """
    expected_rows, actual_rows = context.get_expected_and_actual_rows(case)
    if not expected_rows or find_special_characters(case) or find_large_dimensions(context, case):
        return False
    if [row.keys() for row in expected_rows] != [row.keys() for row in actual_rows]:
        return False
    rearranged_cases = (
        case.map_documents(lambda text: " ".join(reversed(text.split()))),
        case.map_documents(lambda text: " ".join(sorted(text.split()))),
    )
    controls = (ControlCase(rearranged_case, {}) for rearranged_case in rearranged_cases)
    return any(compare_with_control(context, case, control) for control in controls)


def _select_tokenization_rule(context: DiagnosisContext, case: Case) -> str:
    """Return the tokenize rule that fits the options, size and characters of the shrunk `case`."""
    if is_non_default(
        "token_pattern", context.constraints.get_effective_options(case.options)["token_pattern"]
    ):
        return "tokenize.pattern"
    special_characters = find_special_characters(case)
    large_dimensions = find_large_dimensions(context, case)
    has_non_ascii = not "".join(special_characters).isascii()
    # Shrinking could replace none of these characters.
    has_many_non_ascii = has_non_ascii and len(special_characters) > MAX_SMALL_COUNT

    if WORD_LENGTH in large_dimensions:
        if not (has_many_non_ascii and len(extract_words(case)) > 1):
            # Without digits, so that a target that parses numbers is not mistaken for a limit.
            letter_case = simplify_characters(case, special_characters.intersection(digits))
            if probe_failure(
                context, ANALYZER, letter_case.map_documents(lambda text: f" {text}  ")
            ):
                return "tokenize.long-word"
    if has_many_non_ascii:
        return "tokenize.unicode"
    is_long = large_dimensions.get(DOCUMENT_LENGTH, 0) > MAX_SHORT_DOCUMENT_LENGTH
    if is_long or (large_dimensions and special_characters <= {" ", "."}):
        return "tokenize.long-document"
    if has_non_ascii:
        return "tokenize.unicode"
    if special_characters - {" "}:
        if all(character.isalnum() or character in "_ " for character in special_characters):
            return "tokenize.word-characters"
        return "tokenize.separators"
    if any(len(word) == 1 for text in case.documents for word in text.split()):
        return "tokenize.min-length"
    return "tokenize.words"
