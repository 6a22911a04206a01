"""Attribute a failure with no features, or against a model that the reference cannot describe.

No rule can be shown to be broken then, so only the stage and its evidence are reported.
"""

import re
from collections.abc import Callable
from math import isclose

from tfidf_spec.core.case import Case
from tfidf_spec.core.rules import UNKNOWN_CAUSE_RULE
from tfidf_spec.diagnosis.case_edits import find_special_characters, remove_repeated_words
from tfidf_spec.diagnosis.causes import RuleAttribution
from tfidf_spec.diagnosis.context import DiagnosisContext, Row
from tfidf_spec.diagnosis.dimensions import find_large_dimensions
from tfidf_spec.diagnosis.failures import BLACK_BOX, Failure, probe_failure
from tfidf_spec.diagnosis.numeric_rules import WEIGHT_TOLERANCE, get_first_mismatching_row
from tfidf_spec.reference.text import strip_accents_unicode
from tfidf_spec.runner.finding import CAUSE_UNKNOWN_NOTE

# Edits that may leave a model's features unchanged: the stage that each performs in advance, or ""
# if it implies none, a description and the function.
EQUIVALENT_EDITS: list[tuple[str, str, Callable[[str], str]]] = [
    ("preprocess", "in lowercase", str.lower),
    ("preprocess", "without accents", strip_accents_unicode),
    ("tokenize", "with a space for each separator", lambda text: re.sub(r"\W+", " ", text)),
    ("", "with its words sorted", lambda text: " ".join(sorted(text.split()))),
]


def attribute_black_box_failure(context: DiagnosisContext, failure: Failure) -> RuleAttribution:
    """Return the attribution of a shrunk BLACK_BOX `failure`, with a stage if a probe isolates one.

    Without a stage, a wrong label or score keeps the rule of its mismatch. Any other failure gets
    the unknown-cause rule.
    """
    if attribution := _find_equivalent_edit(context, failure.case):
        return attribution
    if failure.mismatch.is_prediction_mismatch:
        note = "it shows no features, so the cause may be in them or after them"
        return RuleAttribution(str(failure.mismatch.rule), note)
    return _isolate_stage(context, failure) or RuleAttribution(
        UNKNOWN_CAUSE_RULE, CAUSE_UNKNOWN_NOTE
    )


def _find_equivalent_edit(context: DiagnosisContext, case: Case) -> RuleAttribution | None:
    """Attribute `case` by the first text edit that makes it pass, or return None.

    The edits lowercase, strip accents, replace separators by spaces, or sort the words. An edit
    must leave the model's features unchanged, so that no later stage can be the cause. The result
    has the unknown-cause rule, and the stage that the edit performs in advance, if any.
    """
    for stage, description, edit_text in EQUIVALENT_EDITS:
        edited_case = case.map_documents(edit_text)
        if _is_passing(context, edited_case):
            expected, edited_expected = map(context.executor.require_expected, (case, edited_case))
            if edited_expected.rows == expected.rows:
                evidence = (
                    f"the model gives the same row for the text {description}, and then it is right"
                )
                return _attribute_to_stage(stage, evidence)
    return None


def _isolate_stage(context: DiagnosisContext, failure: Failure) -> RuleAttribution | None:
    """Attribute `failure` to a stage by its first mismatching row, or return None.

    Wrong nonzero columns suggest tokenize or ngrams, and wrong weights tf, idf or norm. Return None
    if the expected and actual row are both empty, or if the probes are inconclusive.
    """
    case = failure.case
    expected_row, actual_row = get_first_mismatching_row(context, failure)
    if not (expected_row or actual_row):
        return None
    if expected_row.keys() != actual_row.keys():
        return _isolate_analyzer_stage(context, case)
    return _isolate_weighting_stage(context, case, expected_row, actual_row)


def _isolate_analyzer_stage(context: DiagnosisContext, case: Case) -> RuleAttribution | None:
    """Attribute wrong nonzero columns in `case` to the tokenize or ngrams stage, or return None.

    It is tokenize if `case` has a large dimension or special characters, and otherwise ngrams if
    the first transformed document has several words that each pass alone.
    """
    if find_large_dimensions(context, case) or find_special_characters(case):
        return _attribute_to_stage(
            "tokenize", "other columns have weights only with these characters or this length"
        )
    # A word that fails alone may be stemmed differently, so its stage is uncertain.
    tokens = case.transform[0].split()
    if len(tokens) > 1 and all(
        _is_passing(context, case.with_documents(token)) for token in tokens
    ):
        return _attribute_to_stage("ngrams", "each word is right alone")
    return None


def _isolate_weighting_stage(
    context: DiagnosisContext, case: Case, expected_row: Row, actual_row: Row
) -> RuleAttribution | None:
    """Attribute wrong weights in the correct columns to a stage, or return None.

    The first match applies. norm: several terms are all off by one factor. tf: the target passes
    `case` without repeated words. idf: the row has several terms. norm: the only expected weight
    is 1 or -1.
    """
    ratios = [actual_row[term] / expected_row[term] for term in expected_row]
    has_several_terms = len(ratios) > 1
    if has_several_terms:
        if all(isclose(ratio, ratios[0], rel_tol=WEIGHT_TOLERANCE) for ratio in ratios):
            return _attribute_to_stage("norm", "the whole row is off by one factor")
    if _is_passing(context, case.map_documents(remove_repeated_words)):
        return _attribute_to_stage("tf", "it is right when no word is repeated")
    if has_several_terms:
        return _attribute_to_stage("idf", "the right columns have weights, but out of proportion")
    [expected_weight] = expected_row.values()
    if isclose(abs(expected_weight), 1, rel_tol=WEIGHT_TOLERANCE):
        return _attribute_to_stage("norm", "the one weight of the row is not 1")
    return None


def _attribute_to_stage(stage: str, evidence: str) -> RuleAttribution:
    """Return an attribution to the unknown-cause rule whose note gives `stage` and `evidence`.

    An empty `stage` stands for any stage of the vectorizer.
    """
    claim = f"its stage is {stage}" if stage else "the cause is in its features"
    return RuleAttribution(UNKNOWN_CAUSE_RULE, f"{claim}, since {evidence}", stage)


def _is_passing(context: DiagnosisContext, case: Case) -> bool:
    """Return whether `case` is supported and has no unexplained mismatch."""
    return probe_failure(context, BLACK_BOX, case) is False
