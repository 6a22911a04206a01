"""Execute cases on a target, and compare each result with one baseline."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from tfidf_spec.comparison.baseline import Baseline
from tfidf_spec.comparison.mismatch import Mismatch
from tfidf_spec.comparison.oracle import ExpectedResult
from tfidf_spec.comparison.tolerance import Precision
from tfidf_spec.core.bounds import PredictionMetrics
from tfidf_spec.core.case import Case
from tfidf_spec.core.errors import Declined, MalformedResult, NoExpectedResult, SpecError
from tfidf_spec.core.result import ErrorResult, TransformResult, index_terms
from tfidf_spec.reference import Tfidf
from tfidf_spec.runner.request_queue import RequestQueue
from tfidf_spec.runner.requests import build_request
from tfidf_spec.targets.target import TargetInfo


class CaseExecutor:
    """Caches the actual and the expected result of each case until the case is released."""

    def __init__(self, queue: RequestQueue, target_info: TargetInfo, baseline: Baseline) -> None:
        """Prepare to send cases through `queue` and to compare their results with `baseline`.

        `default_precision` is float32 if the target or the baseline is. Raise SpecError if the
        target does not support a configured option value.
        """
        self.queue = queue
        self.target_info = target_info
        self.baseline = baseline
        self.constraints = baseline.constraints
        self.oracle = baseline.oracle
        _ = self.constraints.allowed_values  # which validates them
        is_float32 = "float32" in (target_info.declaration.precision, baseline.dtype)
        dtype = "float32" if is_float32 else "float64"
        self.default_precision = Precision(dtype, *target_info.printed_digits)
        self.passed_keys: set[Hashable] = set()  # of released cases whose result was correct
        self._results: dict[Hashable, TransformResult | ErrorResult] = {}
        self._expected: dict[Hashable, ExpectedResult | ValueError] = {}
        self._submitted_keys: set[Hashable] = set()
        # The terms that a target with a fixed vocabulary last reported, with their column indices.
        self._reported_columns: tuple[list[str], dict[str, int]] | None = None

    def build_case(self, inputs: Sequence[Any]) -> Case:
        """Return the case that transforms `inputs`, after fitting on them if the target fits.

        If the baseline reads a column, `inputs` are records and the documents are that column.
        The case has the configured options. Raise Unsupported if it exceeds the target's limits.
        """
        if column := self.baseline.column:
            texts = tuple(record[column] for record in inputs)
            return self.constraints.validate_case(Case((), texts, records=tuple(inputs)))
        return self.constraints.validate_case(Case.from_documents(*inputs))

    def get_precision(self, case: Case) -> Precision:
        """Return `default_precision`, with dtype float32 if the options of `case` set that."""
        if case.options.get("dtype") == "float32":
            return self.default_precision._replace(dtype="float32")
        return self.default_precision

    def get_expected(
        self, case: Case, reference_class: type[Tfidf] = Tfidf
    ) -> ExpectedResult | ValueError:
        """Return the expected result, or the ValueError for input that must be rejected.

        It is computed once and cached. With a mutated `reference_class`, return what that mutation
        gives, which is not cached.
        """
        if reference_class is not Tfidf:
            return _catch_rejection(partial(self.baseline.compute_expected, case, reference_class))
        if case.key not in self._expected:
            compute = partial(self.baseline.compute_expected, case)
            self._expected[case.key] = _catch_rejection(compute)
        return self._expected[case.key]

    def get_cached_expected(self, case: Case) -> ExpectedResult | None:
        """Return the cached expected result of `case`, or None if it has none or is a rejection."""
        expected = self._expected.get(case.key)
        return expected if isinstance(expected, ExpectedResult) else None

    def require_expected(self, case: Case) -> ExpectedResult:
        """Return the expected result. Raise NoExpectedResult if the input must be rejected."""
        expected = self.get_expected(case)
        if isinstance(expected, ValueError):
            raise NoExpectedResult(str(expected)) from expected
        return expected

    def prepare_corpus_expected(self, case: Case) -> ExpectedResult:
        """Return the expected result for a `case` of the user's own documents, and cache it.

        Unless it is cached, the baseline's `compute_corpus_expected` computes it. Raise
        NoExpectedResult if the input must be rejected.
        """
        if case.key not in self._expected:
            compute = partial(self.baseline.compute_corpus_expected, case)
            self._expected[case.key] = _catch_rejection(compute)
        return self.require_expected(case)

    def submit_case(self, case: Case) -> None:
        """Send `case` to the target without waiting for its result, unless it was sent already.

        A target with no vocabulary of its own is sent the expected one: raise NoExpectedResult if
        there is none. Raise Unsupported if the baseline cannot convert `case` for the target.
        """
        if case.key in self._submitted_keys:
            return
        declaration = self.constraints.declaration
        has_own_vocabulary = declaration.fits or declaration.built_in
        fitted = None if has_own_vocabulary else self.require_expected(case)
        sent_case = self.baseline.convert_case(case)
        inputs = self.baseline.get_inputs(sent_case)
        request = build_request(sent_case, inputs, self.constraints, fitted)
        self.queue.send_request(request, partial(self.store_result, case))
        self._submitted_keys.add(case.key)

    def execute_case(self, case: Case) -> TransformResult | ErrorResult:
        """Return the target's result for `case`; unless it is cached, send the case and wait.

        Raise Unsupported, or its subclass NoExpectedResult, if no request can be built for `case`.
        """
        self.submit_case(case)
        while case.key not in self._results:
            self.queue.receive_result()
        return self._results[case.key]

    def store_result(self, case: Case, result: TransformResult | ErrorResult) -> None:
        """Parse `result` with the baseline, fill in omitted terms, and cache it for `case`.

        A malformed one is cached as an ErrorResult. `case` then counts as already sent.
        """
        try:
            if isinstance(result, TransformResult):
                result = self._complete_result(self.baseline.parse_result(result, case), case)
        except MalformedResult as error:
            result = ErrorResult("malformed", str(error), error.rule)
        self._results[case.key] = result
        self._submitted_keys.add(case.key)

    def release_case(self, case: Case) -> None:
        """Drop the cached actual and expected results of `case`; a later use sends it again.

        A request that is still pending is not affected.
        """
        if self._results.pop(case.key, None) is not None:
            self._submitted_keys.discard(case.key)
        self._expected.pop(case.key, None)

    def mark_passed(self, case: Case) -> None:
        """Drop the cached results of `case`, and add its key to `passed_keys`."""
        self.passed_keys.add(case.key)
        self.release_case(case)

    def compare_case(
        self, case: Case, expects_rejection: bool = False, reference_class: type[Tfidf] = Tfidf
    ) -> Mismatch | None:
        """Execute `case`, and return its mismatch with the result of `reference_class`, or None.

        Raise Declined if the target declines `case`, and NoExpectedResult if its input is invalid
        and `expects_rejection` is False.
        """
        if not expects_rejection:
            self.require_expected(case)
        expected = self.get_expected(case, reference_class)
        return self.compare_with_expected(case, expected, reference_class)

    def compare_with_expected(
        self,
        case: Case,
        expected: ExpectedResult | ValueError,
        reference_class: type[Tfidf] = Tfidf,
    ) -> Mismatch | None:
        """Execute `case`, and return how its features or error differ from `expected`, or None.

        A ValueError means that a rejection is expected; one is also allowed if `case` transforms
        nothing. Omitting a declared idf is a mismatch. If the target chose other terms in a tie at
        max_features, `reference_class` recomputes `expected`. Raise Declined if it declines `case`.
        """
        actual = self.execute_case(case)
        if isinstance(actual, ErrorResult):
            return _compare_error(case, expected, actual)
        if isinstance(expected, ValueError):
            return Mismatch("accepted", f"a rejection ({expected})", "an answer")
        if expected.has_tied_terms and actual.terms != expected.terms:
            chosen_terms = actual.terms or actual.unmapped_terms
            expected = self.baseline.compute_expected(case, reference_class, chosen_terms)
        mismatch = self.baseline.compare_result(case, expected, actual, self.get_precision(case))
        if mismatch:
            return mismatch
        declaration = self.constraints.declaration
        expects_idf = case.options.get("use_idf", True) and expected.idf is not None
        if declaration.idf and declaration.learns_vocabulary and expects_idf and actual.idf is None:
            return Mismatch("malformed", "idf values", "none", rule="idf.product")
        return None

    def compare_outputs(self, case: Case) -> list[Mismatch]:
        """Return the mismatches in the labels and scores that wrong features do not account for.

        Return [] also if either result is an error, or the target's row count is wrong.
        """
        results = self._get_comparable_results(case)
        if results is None:
            return []
        return self.baseline.compare_outputs(case, *results, self.get_precision(case))

    def compute_metrics(self, case: Case) -> PredictionMetrics | None:
        """Return the label flips and score error of the target's predictions for `case`.

        Return None if there are no predictions, either result is an error, or the target's row
        count is wrong.
        """
        results = self._get_comparable_results(case)
        return None if results is None else self.baseline.compute_metrics(case, *results)

    def has_other_column_order(self, case: Case) -> bool:
        """Return whether the target's list of terms for `case` differs from the expected list.

        For a result that already passed, that normally means another column order. Return False for
        an error, a result without named features, a tie at max_features, or an expected result that
        is not cached.
        """
        actual, expected = self.execute_case(case), self.get_cached_expected(case)
        if not isinstance(actual, TransformResult) or expected is None or expected.has_tied_terms:
            return False
        return actual.has_features and actual.is_named and actual.terms != expected.terms

    def _get_comparable_results(self, case: Case) -> tuple[ExpectedResult, TransformResult] | None:
        """Execute `case` unless its result is cached, and return (expected, actual).

        Return None if either is an error or the target's row count is wrong.
        """
        actual, expected = self.execute_case(case), self.get_expected(case)
        if isinstance(actual, ErrorResult) or isinstance(expected, ValueError):
            return None
        return (expected, actual) if len(actual) == len(case.transform) else None

    def _complete_result(self, result: TransformResult, case: Case) -> TransformResult:
        """Return `result` with any omitted terms filled in, and with no idf if use_idf=False.

        A target that does not fit may omit them: they are then those that it last reported, or the
        baseline's. Reported terms of a fixed vocabulary are stored for this. A result without
        features is returned unchanged. Raise MalformedResult if the idf and terms differ in length,
        and SpecError if a built-in model gives rows by term before any `terms`.
        """
        if not result.has_features:
            return result
        if result.idf is not None and not case.options.get("use_idf", True):
            result = replace(result, idf=None)
        if result.idf is not None and len(result.idf) != len(result.terms):
            message = f"{len(result.idf)} idf values for {len(result.terms)} terms"
            raise MalformedResult("idf.pruned", message)
        declaration = self.constraints.declaration
        if declaration.learns_vocabulary or result.terms:
            return self._record_terms(result, case)
        if self._reported_columns:
            return result.with_terms(*self._reported_columns)
        if declaration.built_in and result.unmapped_terms:
            raise SpecError(
                "rows by term say nothing of the columns: the first reply needs `terms`"
            )
        if fitted := self.oracle.fitted_model:
            return result.with_terms(fitted.model.terms, fitted.column_by_term)
        return result.with_terms(self.require_expected(case).terms)

    def _record_terms(self, result: TransformResult, case: Case) -> TransformResult:
        """Return `result`, sharing the baseline's list of terms if its own is equal.

        Store the terms of a fixed vocabulary, for later results that omit them.
        """
        fitted = self.oracle.fitted_model
        if fitted and result.terms == fitted.model.terms:
            self._reported_columns = fitted.model.terms, fitted.column_by_term
            return replace(result, terms=fitted.model.terms)
        if self.constraints.declaration.built_in:
            self._reported_columns = result.terms, index_terms(result.terms)
        expected = self.get_cached_expected(case)
        if expected is not None and result.terms == expected.terms:
            return replace(result, terms=expected.terms)
        return result


def _catch_rejection(compute: Callable[[], ExpectedResult]) -> ExpectedResult | ValueError:
    """Return the result of `compute`, or the ValueError that it raises. A SpecError propagates."""
    try:
        return compute()
    except SpecError:
        raise
    except ValueError as error:
        return error.with_traceback(None)


def _compare_error(
    case: Case, expected: ExpectedResult | ValueError, error: ErrorResult
) -> Mismatch | None:
    """Return the mismatch for the target's `error`, or None if it is an allowed rejection.

    A rejection is allowed if `expected` is a ValueError or `case` transforms no documents.
    Raise Declined if the kind of `error` is "unsupported".
    """
    if error.kind == "unsupported":
        raise Declined(error.message or "no reason given")
    is_invalid_input = isinstance(expected, ValueError)
    if error.kind == "rejected" and (is_invalid_input or not case.transform):
        return None
    description = f"a rejection: {expected}" if is_invalid_input else "an answer"
    return Mismatch(error.kind, description, error.message, rule=error.rule)
