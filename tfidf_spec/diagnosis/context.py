"""Cached comparisons of the target with the reference under the mutations confirmed so far."""

from collections.abc import Hashable
from itertools import combinations

from tfidf_spec.cases.constraints import CaseConstraints
from tfidf_spec.comparison.mismatch import Mismatch
from tfidf_spec.core.case import Case
from tfidf_spec.core.options import build_reference
from tfidf_spec.core.result import TransformResult
from tfidf_spec.diagnosis.classification import NO_ROWS, VOCABULARY, classify_mismatch
from tfidf_spec.diagnosis.mutations.catalogue import list_mutations
from tfidf_spec.diagnosis.mutations.matching import Observation
from tfidf_spec.diagnosis.mutations.mutation import Mutation, apply_mutations
from tfidf_spec.diagnosis.quantity_solver import is_explained_by_lengths
from tfidf_spec.reference import Tfidf, Undefined
from tfidf_spec.runner.executor import CaseExecutor

# The `Case.size`, in characters, below which a case is cheap enough for repeated experiments.
SMALL_CASE_SIZE = 20_000
# The weights that one row needs to confirm a wrong L. A single weight fits some L by chance.
MIN_WEIGHTS_TO_CONFIRM_LENGTH = 2

type Row = dict[str, float]


class DiagnosisContext:
    """The state that the experiments on one target share.

    Any method that needs the target's result for a case executes it, and may raise Unsupported.
    """

    def __init__(self, executor: CaseExecutor, constraints: CaseConstraints) -> None:
        """Store `executor` and `constraints`; start with no confirmed mutation and empty caches."""
        self.executor = executor
        self.constraints = constraints
        # The mutations that the target has been shown to have. Callers only append to it.
        self.confirmed_mutations: list[Mutation] = []
        # Whether `detect_length_mismatch` has shown that the target uses a wrong document length.
        self.is_length_mismatch_confirmed = False
        self._classification_cache: dict[Hashable, dict[str, Mismatch]] = {}
        self._comparison_cache: dict[Hashable, Mismatch | None] = {}
        self._candidate_cache: dict[Hashable, list[Mutation]] = {}

    def compare_case(self, case: Case, *mutations: Mutation) -> Mismatch | None:
        """Compare the target's result for `case` with the reference under `mutations`.

        Return None if they match. The comparison is cached.
        """
        key = (case.key, mutations)
        if key not in self._comparison_cache:
            self._comparison_cache[key] = self.executor.compare_case(
                case, reference_class=apply_mutations(*mutations)
            )
        return self._comparison_cache[key]

    def get_candidate_mutations(self, case: Case) -> list[Mutation]:
        """Return every built-in mutation that applies to the options of `case`.

        Equal options give identical objects, so comparisons that use them hit the cache.
        """
        key = Case((), (), case.options).key
        if key not in self._candidate_cache:
            options = self.constraints.get_effective_options(case.options)
            self._candidate_cache[key] = list_mutations(self.constraints.formula, options)
        return self._candidate_cache[key]

    def get_applicable_mutations(self, case: Case) -> list[Mutation]:
        """Return the confirmed mutations that apply to the options of `case`."""
        options = self.constraints.get_effective_options(case.options)
        return [
            mutation for mutation in self.confirmed_mutations if mutation.is_applicable(options)
        ]

    def build_reference(self, case: Case) -> Tfidf:
        """Return the reference with the options of `case` and its applicable mutations."""
        return build_reference(
            self.constraints.formula,
            case.options,
            apply_mutations(*self.get_applicable_mutations(case)),
        )

    def find_reproducing_mutations(self, case: Case) -> tuple[Mutation, ...] | None:
        """Return confirmed mutations that together reproduce the target's result for `case`.

        All applicable ones are tried together and, below SMALL_CASE_SIZE, also all but one and each
        alone. Return () if the result is correct, and None if no tried subset reproduces it.
        """
        if self.compare_case(case) is None:
            return ()
        mutations = self.get_applicable_mutations(case)
        subset_sizes = [len(mutations)]
        if case.size < SMALL_CASE_SIZE:
            # A target may have a bug in one code path and not in another.
            subset_sizes += [len(mutations) - 1, 1]
        for subset_size in subset_sizes:
            if subset_size <= 0:
                continue
            for subset in combinations(mutations, subset_size):
                if self.compare_case(case, *subset) is None:
                    return subset
        return None

    def find_unexplained_mismatch(self, case: Case) -> Mismatch | None:
        """Return the mismatch in `case` that remains under the confirmed mutations, or None.

        Return None also if the mutated formula is undefined for `case`, or each row is correct
        either with or without the mutations. Raise Unsupported if the target cannot execute `case`.
        """
        if self.find_reproducing_mutations(case) is not None:
            return None
        mutations = self.get_applicable_mutations(case)
        mismatch = self.compare_case(case, *mutations)
        if mismatch is None:
            return None
        if mismatch.kind == "accepted":
            # The mutated formula is undefined here, as at df = 0, so any output is consistent.
            if isinstance(self.executor.get_expected(case, apply_mutations(*mutations)), Undefined):
                return None
        # The mutations may affect only some documents, while the other rows are correct.
        if mutations and (unmutated_mismatch := self.compare_case(case)):
            are_by_row = mismatch.is_row_level and unmutated_mismatch.is_row_level
            if are_by_row and set(mismatch.rows).isdisjoint(unmutated_mismatch.rows):
                return None
        return mismatch

    def observe_case(self, case: Case) -> Observation | None:
        """Return the target's result for `case` as an observation under the confirmed mutations.

        Return None if the target returned an error or a wrong number of rows.
        """
        result = self.executor.execute_case(case)
        if not isinstance(result, TransformResult) or len(result) != len(case.transform):
            return None
        return Observation.from_result(self.executor, case, result).with_mutations(
            *self.get_applicable_mutations(case)
        )

    def classify_case(self, case: Case) -> dict[str, Mismatch]:
        """Split the unexplained mismatch of `case` by failure kind (VOCABULARY, TF, IDF, ...).

        A wrong rejection or acceptance is VOCABULARY, and any other mismatch outside the features
        is NO_ROWS. Return {} if nothing is unexplained. Cached until another mutation is confirmed.
        """
        key = (case.key, len(self.confirmed_mutations))
        if key not in self._classification_cache and (
            mismatch := self.find_unexplained_mismatch(case)
        ):
            if mismatch.is_feature_mismatch and (observation := self.observe_case(case)):
                self._classification_cache[key] = classify_mismatch(observation, mismatch)
            elif mismatch.kind in ("rejected", "accepted"):
                self._classification_cache[key] = {VOCABULARY: mismatch}
            else:
                self._classification_cache[key] = {NO_ROWS: mismatch}
        return self._classification_cache.get(key, {})

    def detect_length_mismatch(self, case: Case) -> bool:
        """Return whether another document length L reproduces each mismatching row of `case`.

        The first detection sets `is_length_mismatch_confirmed`. From then on, rows with a single
        weight are sufficient evidence.
        """
        min_weight_count = 1 if self.is_length_mismatch_confirmed else MIN_WEIGHTS_TO_CONFIRM_LENGTH
        if not is_explained_by_lengths(self.observe_case(case), min_weight_count):
            return False
        self.is_length_mismatch_confirmed = True
        return True

    def get_expected_and_actual_rows(self, case: Case) -> tuple[list[Row], list[Row]]:
        """Return the expected rows of `case` under the confirmed mutations, and the actual rows.

        Both lists are empty if either side is an error or the row counts differ. Raise Unsupported
        if the target cannot execute `case` or the unmutated reference rejects it.
        """
        case = self.constraints.validate_case(case)
        self.executor.require_expected(case)  # raises if the reference rejects the case
        expected = self.executor.get_expected(
            case, apply_mutations(*self.get_applicable_mutations(case))
        )
        actual = self.executor.execute_case(case)
        if isinstance(expected, TransformResult) and isinstance(actual, TransformResult):
            if len(expected) == len(actual):
                return expected.rows, actual.rows
        return [], []
