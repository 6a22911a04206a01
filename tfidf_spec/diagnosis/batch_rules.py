"""Attribute failures that depend on the other documents in the batch, or on the call."""

from contextlib import suppress
from dataclasses import replace

from tfidf_spec.cases.catalogue import FIT_TRANSFORM_RULE, RULE_BY_CALL
from tfidf_spec.core.case import Case
from tfidf_spec.core.errors import Unsupported
from tfidf_spec.core.formula_metadata import UNKNOWN_TERM_VARIABLES, get_formula_metadata
from tfidf_spec.diagnosis.causes import RuleAttribution, find_required_options
from tfidf_spec.diagnosis.classification import NORM, ROUNDING, VOCABULARY
from tfidf_spec.diagnosis.context import DiagnosisContext
from tfidf_spec.diagnosis.dimensions import MAX_SMALL_COUNT
from tfidf_spec.diagnosis.failures import (
    ANALYZER,
    BATCH_ORDER,
    CALL,
    Failure,
    find_batch_dependent_rows,
    probe_failure,
)
from tfidf_spec.diagnosis.grouping import VOCABULARY_OPTIONS
from tfidf_spec.diagnosis.mutations.catalogue import get_option_rule


def attribute_batch_failure(context: DiagnosisContext, failure: Failure) -> RuleAttribution | None:
    """Attribute a shrunk `failure` that depends on the call or the batch, or return None.

    A CALL failure always gets a rule. For other kinds, return None if the mismatch already has a
    rule. A wrong row count or a BATCH_ORDER failure gets transform.rows or transform.large-batch.
    The rest give None if they are NORM failures or if probes show no such dependence.
    """
    case = failure.case
    if failure.kind == CALL:
        if case.call == "fit":  # then only dtype distinguishes it from the default call
            return RuleAttribution("transform.precision")
        return RuleAttribution(RULE_BY_CALL.get(case.call, FIT_TRANSFORM_RULE))
    if failure.mismatch.rule:  # a malformed result already has a rule
        return None

    rule = "transform.large-batch" if len(case.transform) > MAX_SMALL_COUNT else "transform.rows"
    if failure.mismatch.kind == "rows":
        return RuleAttribution(rule)
    if failure.kind == BATCH_ORDER:
        return RuleAttribution(rule, "the document gets another row when the batch is reversed")
    if failure.kind == NORM:  # a norm that is computed over the batch still violates a norm rule
        return None
    if failure.kind != VOCABULARY and (condition := _describe_batch_dependence(context, failure)):
        return RuleAttribution(rule, f"the document gets another row {condition}")

    if case.fit != case.transform:
        return _attribute_new_document_failure(context, failure)
    if _is_passing(context, case.as_fit_transform()):
        return RuleAttribution(FIT_TRANSFORM_RULE, "fit_transform is right, and transform is not")
    return None


def _attribute_new_document_failure(
    context: DiagnosisContext, failure: Failure
) -> RuleAttribution | None:
    """Attribute a failure that needs a batch other than the fitted corpus, or return None.

    The rule is transform.unseen (unfitted terms affect the row), that of the n-grams (they affect
    only n-grams) or transform.rows (the batch's statistics do). Return None if the probes show
    none of these, `failure` is ROUNDING, the fit is empty or exceeds MAX_SMALL_COUNT documents, or
    the case sets min_df, max_df, max_features or vocabulary.
    """
    case = failure.case
    if not case.fit or len(case.fit) > MAX_SMALL_COUNT or failure.kind == ROUNDING:
        return None
    for fitted_case in (
        case.with_documents(*case.fit, *case.transform),
        case.with_documents(*case.fit),
    ):
        if probe_failure(context, failure.kind, fitted_case) is not False:
            return None
    if not case.options.keys().isdisjoint(VOCABULARY_OPTIONS):
        return None
    if failure.kind == ANALYZER:
        # A text that is analyzed correctly once it is fitted fails only by its unseen terms.
        fitted_case = case.with_documents(*case.fit, *case.transform)
        has_unseen_weight = has_unseen_term(context, case) and _is_passing(context, fitted_case)
        if has_unseen_weight and "ngram_range" in find_required_options(context, case):
            rule = get_option_rule("ngram_range", context.build_reference(case))
            return RuleAttribution(rule, "the same text is right once it is fitted")
        return RuleAttribution("transform.unseen") if has_unseen_weight else None
    extended_case = replace(case, transform=case.transform + case.fit)
    changed_rows = find_batch_dependent_rows(context, extended_case, range(len(case.transform)))
    fitted_words = set(" ".join(case.fit).split())
    unseen_words = [word for word in " ".join(case.transform).split() if word not in fitted_words]
    if changed_rows or (changed_rows is None and not unseen_words):
        note = "the document gets another result beside the fitted documents"
        return RuleAttribution("transform.rows", note if changed_rows else None)
    if unseen_words and not _affects_only_length(context, case, unseen_words):
        return RuleAttribution("transform.unseen")
    return None


def has_unseen_term(context: DiagnosisContext, case: Case) -> bool:
    """Return whether a transformed document of `case` has a term outside the vocabulary."""
    vocabulary = set(context.executor.require_expected(case).terms)
    document_counts = context.build_reference(case).count_terms(case.transform)
    return not all(vocabulary.issuperset(counts) for counts in document_counts)


def _affects_only_length(context: DiagnosisContext, case: Case, unseen_words: list[str]) -> bool:
    """Return whether the tf uses L or max_c, and a document of only `unseen_words` passes."""
    variables = get_formula_metadata(context.build_reference(case).tf_function).variables
    if set(UNKNOWN_TERM_VARIABLES).isdisjoint(variables):
        return False
    return _is_passing(context, replace(case, transform=(" ".join(unseen_words),)))


def _describe_batch_dependence(context: DiagnosisContext, failure: Failure) -> str | None:
    """Return a phrase that names a batch in which a mismatching row changes, or None.

    Each of the first MAX_SMALL_COUNT such rows is transformed alone or, if it is already alone,
    with a copy of itself. Return None also if the target cannot transform new documents.
    """
    if not context.constraints.declaration.new_documents:
        return None
    case = failure.case
    mismatch = context.find_unexplained_mismatch(case) or failure.mismatch
    is_single_document = len(case.transform) == 1
    has_tie = context.executor.require_expected(case).has_tied_terms
    for row_index in mismatch.rows[:MAX_SMALL_COUNT] or [len(case.transform) - 1]:
        row_indices = [row_index, row_index] if is_single_document else [row_index]
        changed_rows = None if has_tie else find_batch_dependent_rows(context, case, row_indices)
        if changed_rows is None:
            # There are no rows to compare, or each fit may break a tie differently.
            has_changed = _is_passing(context, case.select_rows(row_indices))
        else:
            has_changed = bool(changed_rows)
        if has_changed:
            return "in a batch of two" if is_single_document else "when it is transformed alone"
    return None


def _is_passing(context: DiagnosisContext, case: Case) -> bool:
    """Return whether `case` is supported and has no unexplained mismatch."""
    with suppress(Unsupported):
        return not context.find_unexplained_mismatch(context.constraints.validate_case(case))
    return False
