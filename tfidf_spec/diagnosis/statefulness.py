"""Detect a target whose results depend on earlier requests, which invalidates every experiment."""

from contextlib import suppress
from dataclasses import replace

from tfidf_spec.cases.adaptation import adapt_case
from tfidf_spec.cases.constraints import CaseConstraints
from tfidf_spec.comparison.mismatch import Mismatch
from tfidf_spec.core.case import Case
from tfidf_spec.core.errors import Unsupported
from tfidf_spec.runner.executor import CaseExecutor

# The documents of the request that is sent between two executions of the failing case.
INTERLEAVED_DOCUMENTS = ("qaa qaa qab", "qac qab", "qac")
# The significant digits to which two errors must agree. The rest may vary with summation order.
COMPARED_ERROR_DIGITS = 3


def depends_on_earlier_requests(
    executor: CaseExecutor, constraints: CaseConstraints, case: Case
) -> bool:
    """Return whether the failing `case` passes on a fresh import, or changes when it is repeated.

    An unrelated request precedes the repetition. A change does not count if the expected result
    has tied terms. Return False if a request is unsupported.
    """
    with suppress(Unsupported):
        first_mismatch = executor.compare_case(case)
        if "fresh" in constraints.supported_calls and case.call == "fit":
            if executor.compare_case(replace(case, call="fresh")) is None:
                return True
        # A new value of `repetition` bypasses the result cache.
        interleaved_case = adapt_case(Case.from_documents(*INTERLEAVED_DOCUMENTS), constraints)
        executor.compare_case(replace(interleaved_case, repetition=len(case.documents) + case.size))
        second_mismatch = executor.compare_case(replace(case, repetition=case.repetition + 2))
        if _summarize_mismatch(first_mismatch) == _summarize_mismatch(second_mismatch):
            return False
        return not executor.require_expected(case).has_tied_terms
    return False


def _summarize_mismatch(mismatch: Mismatch | None) -> object:
    """Return a comparison key that is equal for two mismatches that differ only by rounding.

    It is (kind, terms, rounded max_error) for a feature mismatch, else the kind, or None for None.
    """
    if mismatch is None:
        return None
    if not mismatch.is_feature_mismatch:
        return mismatch.kind
    return mismatch.kind, mismatch.terms, f"{mismatch.max_error:.{COMPARED_ERROR_DIGITS}g}"
