"""Test mutations against a target's recorded results, and attribute mismatches to them."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import accumulate
from typing import NamedTuple

from tfidf_spec.comparison.mismatch import Mismatch
from tfidf_spec.comparison.oracle import ExpectedResult, Oracle
from tfidf_spec.comparison.tolerance import Precision
from tfidf_spec.core.case import Case
from tfidf_spec.core.counting import get_term_counts
from tfidf_spec.core.options import OptionValues, build_reference
from tfidf_spec.core.result import TransformResult
from tfidf_spec.diagnosis.mutations.mutation import Mutation, apply_mutations
from tfidf_spec.reference import Model, Tfidf
from tfidf_spec.reference.vocabulary import Counts
from tfidf_spec.runner.executor import CaseExecutor

# Limits for each half of a sample: the mismatching rows, and all rows.
MAX_SAMPLE_ROWS = 150
MAX_SAMPLE_CHARACTERS = 200_000
MIN_SAMPLE_ROWS = 3  # takes precedence over MAX_SAMPLE_CHARACTERS

# Takes mutations as positional arguments, and returns the mismatch that remains with them applied.
type CompareFunction = Callable[..., Mismatch | None]


def filter_reproducing_mutations(
    compare: CompareFunction, candidates: Iterable[Mutation]
) -> Iterator[Mutation]:
    """Lazily yield each of `candidates` for which `compare` reports no mismatch."""
    return (mutation for mutation in candidates if compare(mutation) is None)


def attribute_by_ablation(
    compare: CompareFunction, mutations: Sequence[Mutation], residual: Mismatch | None = None
) -> dict[Mutation, Mismatch]:
    """Map each of `mutations` to the mismatch that appears when only that one is left out.

    `residual` is the mismatch with all of them applied. A mutation is omitted if leaving it out
    gives no mismatch, or gives `residual`.
    """
    attributed = {}
    for mutation in mutations:
        mismatch = compare(*(other for other in mutations if other is not mutation))
        if mismatch and mismatch != residual:
            attributed[mutation] = mismatch
    return attributed


def select_mutations(
    observation: "Observation",
    mismatch: Mismatch | None,
    candidates: Sequence[Mutation],
    count_errors: Callable[["Observation"], int],
) -> tuple[Mutation, ...]:
    """Greedily select the candidates that minimize `count_errors` on a sample of the rows.

    `mismatch` is that of `observation` before any is selected; None gives (). Stop when no mismatch
    remains, or the best candidate does not lower the count both on the sample and on all rows.
    """
    selected: tuple[Mutation, ...] = ()
    while mismatch:
        sample = observation.with_mutations(*selected).sample_rows(mismatch)
        current_count = count_errors(sample)
        if not current_count:
            break
        error_counts = {
            mutation: count_errors(sample.with_mutations(mutation)) for mutation in candidates
        }
        best = min(error_counts, key=error_counts.__getitem__)
        if error_counts[best] >= current_count:
            break
        # Each round has another sample, so only the count on all rows guarantees termination.
        before = observation.with_mutations(*selected)
        if count_errors(before.with_mutations(best)) >= count_errors(before):
            break
        selected += (best,)
        mismatch = observation.find_mismatch(*selected)
    return selected


def count_mismatching_rows(observation: "Observation") -> int:
    """Return the number of mismatching rows. A mismatch that names no row counts as all rows."""
    mismatch = observation.find_mismatch()
    if not mismatch:
        return 0
    return len(mismatch.rows) or len(observation.result)


class Observation(NamedTuple):
    """A case and the target's result, against which mutations are tested with no new request."""

    executor: CaseExecutor
    case: Case
    result: TransformResult
    precision: Precision
    mutations: tuple[Mutation, ...] = ()  # applied to the reference in every method

    @staticmethod
    def from_result(executor: CaseExecutor, case: Case, result: TransformResult) -> "Observation":
        """Return an observation with no mutations, at the target's precision for `case`."""
        return Observation(executor, case, result, executor.get_precision(case))

    @property
    def oracle(self) -> Oracle:
        """The executor's source of expected results."""
        return self.executor.oracle

    @property
    def options(self) -> OptionValues:
        """The effective options of the case, including the defaults."""
        return self.executor.constraints.get_effective_options(self.case.options)

    def with_mutations(self, *mutations: Mutation) -> "Observation":
        """Return a copy that applies `mutations` in addition to the current ones."""
        return self._replace(mutations=(*self.mutations, *mutations))

    def with_result(self, result: TransformResult) -> "Observation":
        """Return a copy with `result` in place of the target's result."""
        return Observation(self.executor, self.case, result, self.precision, self.mutations)

    def select_rows(self, row_indices: Sequence[int]) -> "Observation":
        """Return a copy with only these transformed documents and their rows. The fit is kept."""
        selected = self._replace(case=self.case.select_rows(row_indices))
        return selected.with_result(self.result.select_rows(row_indices))

    def sample_rows(self, mismatch: Mismatch | None) -> "Observation":
        """Return a copy with only a sample of the transformed documents and their rows.

        It is the union of two evenly spaced samples: of the rows of `mismatch`, and of all rows.
        Each has at most MAX_SAMPLE_ROWS rows and, beyond MIN_SAMPLE_ROWS, MAX_SAMPLE_CHARACTERS.
        """
        mismatching_rows = mismatch.rows if mismatch else ()
        row_indices: set[int] = set()
        for population in (mismatching_rows, range(len(self.result))):
            spaced = population[:: len(population) // MAX_SAMPLE_ROWS + 1]
            running_sizes = accumulate(len(self.case.transform[index]) for index in spaced)
            count_within_limit = sum(size < MAX_SAMPLE_CHARACTERS for size in running_sizes)
            row_indices.update(spaced[: max(MIN_SAMPLE_ROWS, count_within_limit)])
        return self.select_rows(sorted(row_indices))

    def without_idf(self) -> "Observation":
        """Return a copy without the reported idf values, so that only weights are compared."""
        return self.with_result(replace(self.result, idf=None))

    def build_reference(self) -> Tfidf:
        """Return the reference under the case's options, with this observation's mutations."""
        return build_reference(
            self.oracle.formula, self.case.options, apply_mutations(*self.mutations)
        )

    def count_terms(self) -> Mapping[str, Counts]:
        """Map each document of the case to its term counts under the mutated reference."""
        return get_term_counts(self.build_reference(), self.case)

    def build_model(self) -> Model:
        """Return the mutated reference fitted on the case, or with the baseline model's fit."""
        if self.oracle.fitted_model:
            return replace(self.oracle.fitted_model.model, steps=self.build_reference())
        counts = self.count_terms()
        return self.build_reference().fit_counts([counts[document] for document in self.case.fit])

    def compute_expected(self) -> ExpectedResult:
        """Return the mutated reference's result. The target's terms win ties at max_features.

        Raise ValueError if the mutated reference rejects the case.
        """
        if not self.mutations:
            cached = self.executor.get_cached_expected(self.case)
            if cached and not cached.has_tied_terms:
                return cached
        target_terms = self.result.terms or self.result.unmapped_terms
        return self.executor.baseline.compute_expected(
            self.case, apply_mutations(*self.mutations), target_terms
        )

    def find_mismatch(self, *mutations: Mutation) -> Mismatch | None:
        """Return the mismatch with the reference, applying `mutations` after the current ones.

        Return None if the results agree or, without a fitted model, a missing or extra column
        changes no value. If the mutated reference rejects the case, the kind is "accepted".
        """
        try:
            expected = self.with_mutations(*mutations).compute_expected()
        except ValueError as error:
            return Mismatch("accepted", f"a rejection ({error})", "an answer")
        baseline = self.executor.baseline
        mismatch = baseline.compare_result(self.case, expected, self.result, self.precision)
        # A target that fits its own vocabulary may omit the column of an all-zero term.
        if mismatch and mismatch.kind == "terms":
            if not mismatch.max_error and not self.oracle.fitted_model:
                return None
        return mismatch
