"""Name a rule that is narrower than its stage only if the shrunk failure has that rule's trigger.

Shrinking removes whatever a failure does not need, so a trigger that remains is a necessary one.
"""

import re
from collections.abc import Callable
from functools import partial

from tfidf_spec.cases.catalogue import ConformanceCase
from tfidf_spec.core.options import has_english_stop_words
from tfidf_spec.core.rules import RULES, UNKNOWN_CAUSE_RULE
from tfidf_spec.diagnosis.batch_rules import has_unseen_term
from tfidf_spec.diagnosis.case_edits import extract_words, find_special_characters
from tfidf_spec.diagnosis.context import DiagnosisContext
from tfidf_spec.diagnosis.dimensions import DOCUMENT_LENGTH, VOCABULARY_SIZE, find_large_dimensions
from tfidf_spec.diagnosis.failures import Failure, probe_failure
from tfidf_spec.diagnosis.mutations.catalogue import get_option_rule
from tfidf_spec.diagnosis.numeric_rules import FORMULA_OPTION_BY_STAGE

# From this case size on, a case is not assumed to test only the rule that it cites.
MAX_GOLDEN_CASE_SIZE = 2000
SHORT_WORD_PATTERN = re.compile(r"\b\w{1,2}\b")
# Rules that are selected by the characters of the shrunk case, never by the rule of a golden case.
CHARACTER_RULES = ("tokenize.separators", "tokenize.unicode", "tokenize.word-characters")
# By stage, an option whose value selects the rule that any failure in that stage violates.
OPTION_BY_STAGE = {"ngrams": "analyzer", **FORMULA_OPTION_BY_STAGE}
GENERAL_RULE_BY_STAGE = {
    "preprocess": "preprocess.verbatim",
    "tokenize": "tokenize.words",
    "vocabulary": "vocabulary.terms",
}


def select_rule(
    context: DiagnosisContext, rule: str, conformance_case: ConformanceCase, failure: Failure
) -> str:
    """Return the rule id to report for the shrunk `failure`, for which experiments chose `rule`.

    A small golden case's own rule in the same stage takes precedence if it is required and
    `failure` has its trigger, unless `rule` is a tokenize rule that was selected by characters.
    A `rule` whose trigger is absent becomes the general rule of its stage. One that does not apply
    to the target becomes idf.product if it is an idf rule, and otherwise the unknown-cause rule.
    """
    cited_rule = conformance_case.rule_id
    is_golden = conformance_case.revision == 1 and conformance_case.case.size < MAX_GOLDEN_CASE_SIZE
    is_same_stage = rule != UNKNOWN_CAUSE_RULE and RULES[cited_rule].stage == RULES[rule].stage
    if is_golden and is_same_stage and cited_rule in TRIGGER_TESTS and rule not in CHARACTER_RULES:
        is_required = context.constraints.is_rule_required(cited_rule, failure.case)
        if is_required and TRIGGER_TESTS[cited_rule](context, failure):
            return cited_rule
    if rule in TRIGGER_TESTS and not TRIGGER_TESTS[rule](context, failure):
        rule = _get_general_rule(context, RULES[rule].stage, failure)
    if context.constraints.is_rule_applicable(RULES[rule]):
        return rule
    return "idf.product" if rule.startswith("idf") else UNKNOWN_CAUSE_RULE


def _get_general_rule(context: DiagnosisContext, stage: str, failure: Failure) -> str:
    """Return the rule that specifies the whole of `stage` under the options of `failure`."""
    if stage in GENERAL_RULE_BY_STAGE:
        return GENERAL_RULE_BY_STAGE[stage]
    return get_option_rule(OPTION_BY_STAGE[stage], context.build_reference(failure.case))


def _depends_on_case(context: DiagnosisContext, failure: Failure) -> bool:
    """Return whether a case mapping changes the text, or lowercase=False removes the failure."""
    text = "".join(failure.case.documents)
    if text != text.lower() or text != text.upper().casefold():
        return True
    return probe_failure(context, failure.kind, failure.case.with_options(lowercase=False)) is False


def _depends_on_preprocessing_order(context: DiagnosisContext, failure: Failure) -> bool:
    """Return whether stripping accents leaves an uppercase letter in the lowercased text."""
    text = context.build_reference(failure.case).preprocess("".join(failure.case.documents))
    return text != text.lower()


def _needs_short_word(context: DiagnosisContext, failure: Failure) -> bool:
    """Return whether `failure` disappears when its words of one or two characters are extended."""
    extended_case = failure.case.map_documents(partial(SHORT_WORD_PATTERN.sub, r"\g<0>qq"))
    return probe_failure(context, failure.kind, extended_case) is False


def _has_english_stop_words(context: DiagnosisContext, failure: Failure) -> bool:
    """Return whether the case has stop_words="english", and not a list."""
    return has_english_stop_words(failure.case.options)


def _has_long_document(context: DiagnosisContext, failure: Failure) -> bool:
    """Return whether a document of `failure` exceeds the character limit of a small case."""
    return DOCUMENT_LENGTH in find_large_dimensions(context, failure.case)


def _has_many_words(context: DiagnosisContext, failure: Failure) -> bool:
    """Return whether the documents of `failure` have more than MAX_SMALL_COUNT distinct words."""
    return VOCABULARY_SIZE in find_large_dimensions(context, failure.case)


def _has_non_token(context: DiagnosisContext, failure: Failure) -> bool:
    """Return whether the text has a one-character word, or a character other than a-z.

    A single space between words does not count as such a character.
    """
    words = extract_words(failure.case)
    return bool(find_special_characters(failure.case)) or any(len(word) == 1 for word in words)


def _has_special_whitespace(context: DiagnosisContext, failure: Failure) -> bool:
    """Return whether the text has whitespace other than single spaces between words."""
    return any(map(str.isspace, find_special_characters(failure.case)))


def _has_multibyte_character(context: DiagnosisContext, failure: Failure) -> bool:
    """Return whether the text has a character outside ASCII that is not whitespace."""
    characters = find_special_characters(failure.case)
    return any(not (character.isascii() or character.isspace()) for character in characters)


def _has_unseen_term(context: DiagnosisContext, failure: Failure) -> bool:
    """Return whether a transformed document has a term outside the vocabulary."""
    return has_unseen_term(context, failure.case)


def _has_zero_row(context: DiagnosisContext, failure: Failure) -> bool:
    """Return whether some mismatching row is expected to have no weight."""
    expected_rows = context.executor.require_expected(failure.case).rows
    return any(not expected_rows[index] for index in failure.mismatch.rows)


TRIGGER_TESTS: dict[str, Callable[[DiagnosisContext, Failure], bool]] = {
    "preprocess.lowercase": _depends_on_case,
    "preprocess.order": _depends_on_preprocessing_order,
    "tokenize.min-length": _needs_short_word,
    "tokenize.english": _has_english_stop_words,
    "tokenize.long-document": _has_long_document,
    "ngrams.bridge": _has_non_token,
    "ngrams.pruned": _has_unseen_term,
    "ngrams.char-whitespace": _has_special_whitespace,
    "ngrams.code-points": _has_multibyte_character,
    "vocabulary.large": _has_many_words,
    "norm.zero-row": _has_zero_row,
    "norm.vocabulary-only": _has_unseen_term,
}
