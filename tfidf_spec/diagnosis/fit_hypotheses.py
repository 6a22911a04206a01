"""Hypotheses that a target fits on other documents than it was given, which no mutation can say."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from tfidf_spec.comparison.oracle import ExpectedResult, Oracle
from tfidf_spec.core.case import Case
from tfidf_spec.core.errors import Unsupported
from tfidf_spec.core.result import ErrorResult, TransformResult
from tfidf_spec.diagnosis.case_edits import generate_variations
from tfidf_spec.diagnosis.causes import RuleAttribution
from tfidf_spec.diagnosis.context import SMALL_CASE_SIZE, DiagnosisContext
from tfidf_spec.diagnosis.failures import Failure
from tfidf_spec.reference import Tfidf
from tfidf_spec.runner.executor import CaseExecutor


class FitHypothesis(NamedTuple):
    """A rule with a note, and the function that computes a target's result if the note is true."""

    attribution: RuleAttribution
    # Returns None if the hypothesis does not apply to the case. May raise ValueError.
    predict_result: Callable[[CaseExecutor, Case], ExpectedResult | None]


def find_fit_attribution(context: DiagnosisContext, failure: Failure) -> RuleAttribution | None:
    """Attribute `failure` to a fit without blank or duplicate documents, or to a refit; else None.

    The hypothesis must reproduce the case and each variation of it, of which at least one must
    fail. One variation has no duplicates. Return None without a probe if the case size reaches
    SMALL_CASE_SIZE, its call is not "fit", or the baseline does not use the reference.
    """
    case = failure.case
    if case.size >= SMALL_CASE_SIZE or case.call != "fit":
        return None
    if not context.executor.baseline.uses_reference:
        return None
    for hypothesis in FIT_HYPOTHESES:
        if not _test_hypothesis(context, hypothesis, case):
            continue
        distinct_fit = tuple(text + " " * index for index, text in enumerate(case.fit))
        variations = [*generate_variations(case), replace(case, fit=distinct_fit)]
        outcomes = [_test_hypothesis(context, hypothesis, other) for other in variations]
        predicts_failure = any(
            outcome and context.compare_case(other)
            for other, outcome in zip(variations, outcomes, strict=True)
        )
        if predicts_failure and False not in outcomes:
            return hypothesis.attribution
    return None


def _test_hypothesis(
    context: DiagnosisContext, hypothesis: FitHypothesis, case: Case
) -> bool | None:
    """Return whether `hypothesis` gives the target's result for `case`, or None if undecidable.

    It is undecidable if `case` is unsupported, invalid or changed by validation, the hypothesis
    does not apply, or its result has tied terms. If it makes the input invalid, as with df = 0,
    return True if the target returns an error, and otherwise None.
    """
    executor = context.executor
    with suppress(Unsupported, ValueError):
        if context.constraints.validate_case(case).key != case.key:
            return None
        executor.require_expected(case)
        try:
            expected = hypothesis.predict_result(executor, case)
        except ValueError:
            return isinstance(executor.execute_case(case), ErrorResult) or None
        if expected is not None and not expected.has_tied_terms:
            return executor.compare_with_expected(case, expected) is None
    return None


def _fit_without_blank_documents(executor: CaseExecutor, case: Case) -> ExpectedResult | None:
    """Return the result of `case` without its blank fit documents, as `_fit_on_subset` does."""
    return _fit_on_subset(executor, case, tuple(text for text in case.fit if text.strip()))


def _fit_without_duplicates(executor: CaseExecutor, case: Case) -> ExpectedResult | None:
    """Return the result of `case` with each fit document once, as `_fit_on_subset` does."""
    return _fit_on_subset(executor, case, tuple(dict.fromkeys(case.fit)))


def _fit_on_subset(
    executor: CaseExecutor, case: Case, fit: tuple[str, ...]
) -> ExpectedResult | None:
    """Return the result of `case` if only `fit` is fitted. The target's terms win any tie.

    Return None if the target does not learn its vocabulary.
    """
    if not executor.constraints.declaration.learns_vocabulary:
        return None
    result = executor.execute_case(case)
    target_terms = result.terms if isinstance(result, TransformResult) else ()
    expected = executor.baseline.compute_expected(replace(case, fit=fit), Tfidf, target_terms)
    return replace(expected, has_tied_terms=False)


def _refit_on_batch(executor: CaseExecutor, case: Case) -> ExpectedResult:
    """Return the expected result of `case` with the weights of a second fit on its batch.

    That fit keeps the vocabulary of the first.
    """
    expected = executor.require_expected(case)
    refit_case = case.with_documents(*case.transform).with_options(vocabulary=expected.terms)
    refit_result = Oracle(executor.oracle.formula).compute_expected(refit_case)
    return replace(expected, matrix=refit_result.matrix)


FIT_HYPOTHESES = [
    FitHypothesis(
        RuleAttribution("idf.n", "the result is that of a fit without the blank documents"),
        _fit_without_blank_documents,
    ),
    FitHypothesis(
        RuleAttribution("idf.n", "the result is that of a fit without duplicate documents"),
        _fit_without_duplicates,
    ),
    FitHypothesis(
        RuleAttribution("transform.fitted", "the weights are those of a new fit on each batch"),
        _refit_on_batch,
    ),
]
