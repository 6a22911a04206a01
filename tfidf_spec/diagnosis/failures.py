"""Split the mismatch of a case into independent failures.

The first three kinds compare two results of the target with each other:

CALL         The result differs from that of the default call.
BATCH_ORDER  A row changes when the batch is reversed.
ANALYZER     The result differs from that of the control case, so text is analyzed incorrectly.
BLACK_BOX    The reference cannot describe the model, or the target outputs no features.

A mismatch in the control case itself is classified by its weights, as VOCABULARY, TF, IDF etc.
"""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from math import isfinite
from typing import NamedTuple

from tfidf_spec.comparison.mismatch import Mismatch
from tfidf_spec.core.case import Case
from tfidf_spec.core.errors import Unsupported
from tfidf_spec.core.formula_metadata import get_formula_metadata
from tfidf_spec.core.options import TF_ONLY_OPTIONS, get_stage_options
from tfidf_spec.core.result import TransformResult
from tfidf_spec.diagnosis.classification import IDF, NO_ROWS, NONZERO_CELLS, NORM, VOCABULARY
from tfidf_spec.diagnosis.context import SMALL_CASE_SIZE, DiagnosisContext
from tfidf_spec.diagnosis.control_cases import (
    ControlCase,
    ControlMismatch,
    build_control_case,
    compare_with_control,
    compute_self_tolerance,
    find_differing_terms,
    use_default_call,
)
from tfidf_spec.runner.total_failure import ERROR_KINDS

CALL = "call"
BATCH_ORDER = "order"
ANALYZER = "text"
BLACK_BOX = "opaque"


class Failure(NamedTuple):
    """A case with the part of its mismatch that belongs to one failure kind."""

    kind: str
    case: Case
    mismatch: Mismatch


class _AnalyzerSplit(NamedTuple):
    """A mismatch, separated into what comes after the analyzer and what the analyzer causes."""

    # A case with correct counts and wrong weights or columns, or None if there is none.
    numeric_case: Case | None
    # The evidence that the text is analyzed incorrectly, or None if there is none.
    analyzer_mismatch: Mismatch | None


def split_into_failures(context: DiagnosisContext, case: Case) -> list[Failure]:
    """Return the independent failures in `case` that the confirmed mutations do not explain.

    A failure may refer to a derived case: the control case, or a default call on its documents.
    Raise Unsupported if the target cannot execute `case`.
    """
    mismatch = context.find_unexplained_mismatch(case)
    if mismatch is None:
        return []

    if prior_case := _find_failing_prior_call(context, case, mismatch):
        return split_into_failures(context, prior_case)
    default_call_case = use_default_call(case)
    if default_call_case.key != case.key:
        try:
            failures = split_into_failures(
                context, context.constraints.validate_case(default_call_case)
            )
        except Unsupported:
            failures = []
        if not failures or _depends_on_call(context, case):
            failures.append(Failure(CALL, case, mismatch))
        return failures

    if mismatch.is_prediction_mismatch or not context.executor.baseline.uses_reference:
        return [Failure(BLACK_BOX, case, mismatch)]

    try:
        numeric_case, analyzer_mismatch = _isolate_analyzer(context, case, mismatch)
    except Unsupported:
        numeric_case, analyzer_mismatch = case, None
    failures = []
    if numeric_case is not None:
        for kind, numeric_mismatch in context.classify_case(numeric_case).items():
            failures.append(Failure(kind, numeric_case, numeric_mismatch))
    if analyzer_mismatch is not None:
        failures.append(Failure(ANALYZER, case, analyzer_mismatch))
    return failures


def find_failure(context: DiagnosisContext, kind: str, case: Case) -> Failure | None:
    """Return the unexplained failure of `kind` in `case` itself, or None if it has none.

    Raise Unsupported if the target cannot execute `case`.
    """
    case = context.constraints.validate_case(case)
    mismatch = context.find_unexplained_mismatch(case)
    if mismatch is None:
        return None
    if kind == CALL:
        mismatch = mismatch if _depends_on_call(context, case) else None
    elif kind == BATCH_ORDER:
        mismatch = _find_batch_order_mismatch(context, case, mismatch)
    elif kind == ANALYZER:
        mismatch = _isolate_analyzer(context, case, mismatch).analyzer_mismatch
    elif kind != BLACK_BOX:
        mismatch = context.classify_case(case).get(kind)
    return None if mismatch is None else Failure(kind, case, mismatch)


def probe_failure(context: DiagnosisContext, kind: str, case: Case) -> bool | None:
    """Return whether `case` has an unexplained failure of `kind`, or None if it is unsupported."""
    try:
        return find_failure(context, kind, case) is not None
    except Unsupported:
        return None


def find_underlying_failure(context: DiagnosisContext, failure: Failure) -> Failure | None:
    """Return a failure of another kind, in a derived case, that causes the shrunk `failure`.

    Return None if the probes of the analyzer, the raw counts and the unpruned case show none.
    """
    return (
        _find_analyzer_failure(context, failure)
        or _find_count_failure(context, failure)
        or _find_unpruned_failure(context, failure)
    )


def _find_unpruned_failure(context: DiagnosisContext, failure: Failure) -> Failure | None:
    """Return the first failure of a case without its vocabulary options, if it has the same error.

    Return None unless `failure` is of the kind ANALYZER, in a weight, with such an option.
    """
    if failure.kind != ANALYZER or failure.mismatch.kind != "weight":
        return None
    with suppress(Unsupported):
        unpruned_case = failure.case.without_options(*get_stage_options("vocabulary"))
        unpruned_case = context.constraints.validate_case(unpruned_case)
        mismatch = context.find_unexplained_mismatch(unpruned_case)
        if mismatch and unpruned_case.key != failure.case.key:
            if (mismatch.term, mismatch.actual) == (failure.mismatch.term, failure.mismatch.actual):
                return next(iter(split_into_failures(context, unpruned_case)), None)
    return None


def _find_analyzer_failure(context: DiagnosisContext, failure: Failure) -> Failure | None:
    """Return an ANALYZER failure in the documents of a numeric `failure`, or None.

    A fitted document that is analyzed incorrectly changes the terms or weights of other rows. Its
    own row shows the cause, so every document is both fitted and transformed. Return None also for
    the kinds CALL, BATCH_ORDER, ANALYZER and BLACK_BOX, and for a case above SMALL_CASE_SIZE.
    """
    if failure.kind in (CALL, BATCH_ORDER, ANALYZER, BLACK_BOX):
        return None
    if failure.case.size > SMALL_CASE_SIZE:
        return None
    with suppress(Unsupported):
        return find_failure(context, ANALYZER, failure.case.with_documents(*failure.case.documents))
    return None


def _find_count_failure(context: DiagnosisContext, failure: Failure) -> Failure | None:
    """Return a failure in the raw counts that explains the wrong terms of `failure`, or None.

    The target's terms must be those that max_features keeps by the target's own counts. Return None
    also if the case has no max_features, or the target cannot output the raw counts of all terms.
    """
    case = failure.case
    result = context.executor.execute_case(case)
    if failure.mismatch.kind != "terms" or not case.options.get("max_features"):
        return None
    count_case = case.with_documents(*case.fit).without_options(*get_stage_options("vocabulary"))
    with suppress(Unsupported):
        count_case = context.constraints.validate_case(count_case.with_options(**TF_ONLY_OPTIONS))
        if count_case.options.get("max_features"):
            return None  # the target has that value built in
        failures = split_into_failures(context, count_case)
        totals = Counter[str]()
        for row in context.get_expected_and_actual_rows(count_case)[1]:
            totals.update({term: round(count) for term, count in row.items() if isfinite(count)})
        if failures and isinstance(result, TransformResult):
            highest_totals = [
                total for _, total in totals.most_common(case.options["max_features"])
            ]
            if sorted((totals[term] for term in result.terms), reverse=True) == highest_totals:
                return failures[0]
    return None


def find_batch_dependent_rows(
    context: DiagnosisContext, case: Case, row_indices: Sequence[int]
) -> list[int] | None:
    """Return those of `row_indices` whose rows change in a batch of only these, in this order.

    Return None if the target does not return one row per document for either batch.
    """
    original = context.observe_case(case)
    rebatched = context.observe_case(case.select_rows(row_indices))
    if original is None or rebatched is None:
        return None
    tolerance = compute_self_tolerance(context, case)
    original_rows = original.result.select_rows(row_indices).rows
    return [
        row_index
        for row_index, original_row, rebatched_row in zip(
            row_indices, original_rows, rebatched.result.rows, strict=True
        )
        if original_row != rebatched_row
        and find_differing_terms(original_row, rebatched_row, tolerance, ignore_scale=False)
    ]


def _find_failing_prior_call(
    context: DiagnosisContext, case: Case, mismatch: Mismatch
) -> Case | None:
    """Return a default call on the prior documents of `case` that raises its error too, or None.

    The error then comes from those documents, and not from the sequence of calls.
    """
    if mismatch.kind not in ERROR_KINDS or not case.prior_documents:
        return None
    default_call_case = use_default_call(case)
    for prior_case in (
        replace(default_call_case, transform=case.prior_documents),
        default_call_case.with_documents(*case.prior_documents),
    ):
        with suppress(Unsupported):
            prior_case = context.constraints.validate_case(prior_case)
            prior_mismatch = context.find_unexplained_mismatch(prior_case)
            if prior_mismatch and prior_mismatch.kind == mismatch.kind:
                return prior_case
    return None


def _depends_on_call(context: DiagnosisContext, case: Case) -> bool:
    """Return whether the default call passes, or gives another result than the failing `case`.

    The results are not compared if there is a max_features tie. May raise Unsupported.
    """
    default_call_case = context.constraints.validate_case(use_default_call(case))
    if not context.find_unexplained_mismatch(default_call_case):
        return True
    if context.executor.require_expected(case).has_tied_terms:
        return False  # another call may break the max_features tie differently
    control = ControlCase(default_call_case, {})
    return compare_with_control(context, case, control, ignore_norm_scale=False) is not None


def _find_batch_order_mismatch(
    context: DiagnosisContext, case: Case, mismatch: Mismatch
) -> Mismatch | None:
    """Return `mismatch` restricted to the rows that change when the batch is reversed, or None.

    Return None also if the batch has fewer than two documents, the target cannot transform new
    documents, `mismatch` is not in the features, or there is a max_features tie.
    """
    can_reverse = context.constraints.declaration.new_documents and len(case.transform) > 1
    if not (can_reverse and mismatch.is_feature_mismatch):
        return None
    reversed_indices = range(len(case.transform))[::-1]
    changed_rows = find_batch_dependent_rows(context, case, reversed_indices) or []
    row_indices = sorted(set(mismatch.rows).intersection(changed_rows))
    has_tie = context.executor.require_expected(
        case
    ).has_tied_terms  # then each fit may keep other terms
    if has_tie or not row_indices:
        return None
    return replace(mismatch, rows=tuple(row_indices))


def _isolate_analyzer(context: DiagnosisContext, case: Case, mismatch: Mismatch) -> _AnalyzerSplit:
    """Split `mismatch` into (numeric_case, analyzer_mismatch) with the control case of `case`.

    `numeric_case` is `case` or its control case, if it fails despite correct counts.
    `analyzer_mismatch` is the part that text analysis causes. Either may be None, but not both.
    Raise Unsupported if the target cannot execute a control case.
    """
    if _is_length_failure(context, case):
        return _AnalyzerSplit(case, None)
    if case.size > SMALL_CASE_SIZE and _has_correct_counts(context, case):
        return _AnalyzerSplit(case, None)

    control = build_control_case(context, case)
    if not context.find_unexplained_mismatch(control.case):
        return _AnalyzerSplit(None, mismatch)
    if context.classify_case(case).keys() <= {NORM}:
        return _AnalyzerSplit(case, None)  # proportional weights imply correct counts

    control_mismatch = None
    if control.case.key != case.key:
        control_mismatch = compare_with_control(context, case, control)

    # Truncation or hashing can affect the control case too, but not two control cases equally.
    has_tie = context.executor.require_expected(case).has_tied_terms
    if not has_tie and not _passes_without_idf(context, control.case):
        if instability := _compare_control_variants(context, case, control):
            evidence = control_mismatch or ControlMismatch(instability.row_indices, ())
            return _AnalyzerSplit(None, _restrict_mismatch(mismatch, evidence))

    if control_mismatch is None:
        return _AnalyzerSplit(control.case, None)
    return _AnalyzerSplit(control.case, _restrict_mismatch(mismatch, control_mismatch))


def _compare_control_variants(
    context: DiagnosisContext, case: Case, control: ControlCase
) -> ControlMismatch | None:
    """Return where the target's results for `control` and the rearranged control of `case` differ.

    Return None if they are equivalent.
    """
    rearranged = build_control_case(context, case, rearrange=True)
    substitutions = {
        word: rearranged.substitutions[term] for term, word in control.substitutions.items()
    }
    return compare_with_control(context, control.case, ControlCase(rearranged.case, substitutions))


def _has_correct_counts(context: DiagnosisContext, case: Case) -> bool:
    """Return whether the target's result proves that it counted every document correctly.

    It does if every fitted document is also transformed, the only failures are NORM or IDF, and
    each row is proportional to the one that follows from the reported idf.
    """
    mismatches = context.classify_case(case)
    follows_reported_idf = IDF not in mismatches or not mismatches[IDF].rows
    return (
        mismatches.keys() <= {NORM, IDF}
        and follows_reported_idf
        and set(case.fit) <= set(case.transform)
    )


def _is_length_failure(context: DiagnosisContext, case: Case) -> bool:
    """Return whether the tf uses L, `case` has the correct terms, and a wrong L explains it.

    A document length L in characters, for example, differs in the control case although the
    analyzer is correct. A positive result is recorded in `context`.
    """
    if "L" not in get_formula_metadata(context.constraints.formula.tf).variables:
        return False
    if context.classify_case(case).keys() & {VOCABULARY, NONZERO_CELLS, NO_ROWS}:
        return False
    return context.detect_length_mismatch(case)


def _passes_without_idf(context: DiagnosisContext, case: Case) -> bool:
    """Return whether the documents of `case` pass with use_idf=False; False if unsupported."""
    with suppress(Unsupported):
        unweighted_case = case.with_documents(*case.documents).with_options(use_idf=False)
        return not context.find_unexplained_mismatch(
            context.constraints.validate_case(unweighted_case)
        )
    return False


def _restrict_mismatch(mismatch: Mismatch, evidence: ControlMismatch) -> Mismatch:
    """Return `mismatch` with the rows and the terms of `evidence`, where those are not empty."""
    return replace(
        mismatch,
        rows=evidence.row_indices or mismatch.rows,
        terms=evidence.terms or mismatch.terms,
    )
