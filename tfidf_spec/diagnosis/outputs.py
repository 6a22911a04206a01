"""Findings about labels or scores that are invalid, or that the features do not account for."""

from contextlib import suppress
from dataclasses import replace

from tfidf_spec.comparison.mismatch import Mismatch
from tfidf_spec.core.case import Case
from tfidf_spec.core.errors import Unsupported
from tfidf_spec.core.result import TransformResult
from tfidf_spec.diagnosis.mutations.catalogue import list_mutations
from tfidf_spec.diagnosis.mutations.matching import Observation
from tfidf_spec.runner.executor import CaseExecutor
from tfidf_spec.runner.finding import Finding

INVALID_OUTPUT = (
    "NaN, infinity, a missing class and a label that is no class are never within bounds"
)
AFTER_FEATURES = "its features do not account for this, so the cause comes after them"
FOREIGN_FEATURES = "the model cannot take its features, so the cause may be in them or after them"
NO_FEATURES = "it shows no features, so the cause may be in them or after them"
PROBE_WORD_COUNT = 12
MAX_WORD_COUNT = 200  # of a document, that are sent one by one


def find_root_mismatch(executor: CaseExecutor, case: Case, mismatch: Mismatch) -> Mismatch:
    """Return the score mismatch of `case` that covers every row of a label `mismatch`.

    Return `mismatch` unchanged if there is none, or if its kind is not "label".
    """
    if mismatch.kind == "label":
        for other in executor.compare_outputs(case):
            if other.kind == "score" and set(mismatch.rows) <= set(other.rows):
                return other
    return mismatch


def fails_without_text_analysis(executor: CaseExecutor) -> bool:
    """Return whether a target's predictions are wrong where no known mutation could be the cause.

    The probe is an empty document and up to PROBE_WORD_COUNT single words. Return True if the empty
    document fails, or if most words fail and no mutation reduces their number. Return False if the
    probe is unsupported or its mismatch is not in the predictions.
    """
    words = executor.constraints.term_source.substitute_terms[:PROBE_WORD_COUNT]
    with suppress(Unsupported):
        probe = executor.constraints.validate_case(Case((), ("", *words)))
        mismatch, result = executor.compare_case(probe), executor.execute_case(probe)
        if (
            mismatch is None
            or not mismatch.is_prediction_mismatch
            or not isinstance(result, TransformResult)
        ):
            return False
        if 0 in mismatch.rows:
            return True
        if 2 * len(mismatch.rows) > len(words):
            return not _is_reduced_by_mutation(
                Observation.from_result(executor, probe, result), mismatch
            )
    return False


def _is_reduced_by_mutation(observation: Observation, mismatch: Mismatch) -> bool:
    """Return whether some catalogued mutation leaves fewer mismatching rows than `mismatch` has.

    Return False if the baseline does not use the reference.
    """
    if not observation.executor.baseline.uses_reference:
        return False
    tried_weights = {observation.compute_expected().matrix.weights.round(6).tobytes()}
    for mutation in list_mutations(observation.oracle.formula, observation.options):
        with suppress(ValueError):
            weights = (
                observation.with_mutations(mutation)
                .compute_expected()
                .matrix.weights.round(6)
                .tobytes()
            )
            if weights not in tried_weights:
                tried_weights.add(weights)
                remaining = observation.find_mismatch(mutation)
                if remaining is None or 0 < len(remaining.rows) < len(mismatch.rows):
                    return True
    return False


def create_output_finding(executor: CaseExecutor, case: Case, mismatch: Mismatch) -> Finding:
    """Return a finding for a label or score `mismatch`, with one document as its example.

    For valid outputs of a live target on text, an empty document (a wrong intercept) or one word
    (a wrong coefficient) replaces the mismatching document if it violates the same rule. The note
    says whether the features can be the cause. The finding cannot be a known deviation.
    """
    result = executor.execute_case(case)
    if mismatch.is_invalid:
        note = INVALID_OUTPUT
    elif isinstance(result, TransformResult) and executor.baseline.can_substitute_features(result):
        note = AFTER_FEATURES
    elif isinstance(result, TransformResult) and (
        result.has_features or result.foreign_width is not None
    ):
        note = FOREIGN_FEATURES
    else:
        note = NO_FEATURES
    example = case.select_rows([mismatch.row or 0])
    words = tuple(dict.fromkeys(example.transform[0].split()))[:MAX_WORD_COUNT]
    if words and not case.records and not mismatch.is_invalid and executor.target_info.is_live:
        for documents in (("",), words):
            simpler_case = replace(example, transform=documents)
            if simpler := _find_similar_mismatch(executor, simpler_case, mismatch):
                example, mismatch = simpler_case.select_rows([simpler.row or 0]), simpler
                break
    shown = replace(mismatch, rows=(), row=None)
    return Finding(str(mismatch.rule), example, shown, note, can_be_known_deviation=False)


def _find_similar_mismatch(executor: CaseExecutor, case: Case, other: Mismatch) -> Mismatch | None:
    """Return the first mismatch of `case` that violates the same rule as `other`.

    Return None if there is none, or if `case` is unsupported.
    """
    with suppress(Unsupported):
        for mismatch in [*executor.compare_outputs(case), executor.compare_case(case)]:
            if mismatch and mismatch.rule == other.rule:
                return mismatch
    return None
