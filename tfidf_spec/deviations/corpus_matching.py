"""Which mismatches on a corpus the known deviations accept. No diagnosis decides that.

A deviation accepts the rows that its mutation reproduces exactly, and the rows whose fingerprint
it stores. A changed label and invalid output are never accepted.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import combinations, islice, product
from math import asinh, isclose
from zlib import crc32

from tfidf_spec.comparison.mismatch import Mismatch
from tfidf_spec.core.config import Deviation
from tfidf_spec.core.result import TransformResult
from tfidf_spec.deviations.fingerprints import compute_hash
from tfidf_spec.diagnosis.mutations.lookup import find_mutations
from tfidf_spec.diagnosis.mutations.matching import Observation
from tfidf_spec.diagnosis.mutations.mutation import Mutation
from tfidf_spec.runner.executor import CaseExecutor
from tfidf_spec.runner.results import CaseOutcome

VOCABULARY = -1  # in place of a row index, stands for a mismatch in the terms or the idf
MAX_ALTERNATIVES = 16  # combinations of mutations that share their ids
# How far a fingerprint's checksum may move, since the last bits differ between machines.
CHECKSUM_TOLERANCE = {"float64": 1e-7, "float32": 1e-5}


@dataclass
class OutcomeMatch:
    """The result of matching one mismatch with the known deviations."""

    remaining_rows: set[int]  # that no deviation accepts
    deviations: list[Deviation] = field(default_factory=list)  # that accept the other rows


class CorpusDeviationMatcher:
    """`list_mutation_names` returns the ids or descriptions of a deviation's mutations."""

    def __init__(
        self,
        deviations: Sequence[Deviation],
        list_mutation_names: Callable[[Deviation], list[str]],
    ) -> None:
        """Store `deviations`, and the function that lists a deviation's mutation names."""
        self.deviations = deviations
        self.list_mutation_names = list_mutation_names

    def match_outcome(self, executor: CaseExecutor, outcome: CaseOutcome) -> OutcomeMatch:
        """Return the rows of `outcome` that no deviation accepts, and the deviations that matched.

        VOCABULARY among the rows stands for a mismatch in the terms or the idf. `executor` must
        still hold the case and its result.
        """
        mismatch = outcome.mismatch
        match = OutcomeMatch(set(mismatch.rows))
        if not mismatch.is_row_level:
            match.remaining_rows.add(VOCABULARY)
        observation = _observe_if_acceptable(executor, outcome) if self.deviations else None
        if observation is None:
            return match
        for selection in self._iter_mutation_selections(observation):
            mutations = [mutation for _, mutation in selection]
            reproduced = _find_reproduced_rows(observation, match.remaining_rows, mutations)
            if reproduced:
                match.remaining_rows -= reproduced
                match.deviations += [deviation for deviation, _ in selection]
            if not match.remaining_rows:
                return match
        if self._stored_checksums and observation.result.has_features:
            self._match_fingerprints(observation, mismatch, match)
        return match

    def _iter_mutation_selections(
        self, observation: Observation
    ) -> Iterator[tuple[tuple[Deviation, Mutation], ...]]:
        """Yield the combinations of the deviations' mutations to try on `observation`.

        Each is a tuple of (deviation, mutation) pairs: first for all mutation ids, then for all but
        one, then for each alone. An id may have several mutations; at most MAX_ALTERNATIVES tuples
        are yielded per subset of ids. Yield nothing if the baseline does not use the reference.
        """
        oracle = observation.oracle
        model = oracle.fitted_model.model if oracle.fitted_model else None
        alternatives: list[list[tuple[Deviation, Mutation]]] = []
        for deviation in self.deviations if observation.executor.baseline.uses_reference else ():
            for name in self.list_mutation_names(deviation):
                if mutations := find_mutations(name, oracle.formula, observation.options, model):
                    if all(mutations[0].id != other[0][1].id for other in alternatives):
                        alternatives.append([(deviation, mutation) for mutation in mutations])
        sizes = {len(alternatives), len(alternatives) - 1, 1}
        for size in sorted((size for size in sizes if size > 0), reverse=True):
            for subset in combinations(alternatives, size):
                yield from islice(product(*subset), MAX_ALTERNATIVES)

    def _match_fingerprints(
        self, observation: Observation, mismatch: Mismatch, match: OutcomeMatch
    ) -> None:
        """Remove from `match.remaining_rows` each row whose fingerprint a deviation stores.

        Append those deviations to `match.deviations`. Checksums match within CHECKSUM_TOLERANCE.
        """
        tolerance = CHECKSUM_TOLERANCE[observation.precision.dtype]
        fingerprints = _compute_fingerprints(observation, mismatch, match.remaining_rows)
        for row, (key, checksum) in fingerprints.items():
            for deviation, stored in self._stored_checksums.get(key, ()):
                if isclose(checksum, stored, rel_tol=tolerance, abs_tol=tolerance):
                    match.remaining_rows.discard(row)
                    if deviation not in match.deviations:
                        match.deviations.append(deviation)

    @cached_property
    def _stored_checksums(self) -> dict[str, list[tuple[Deviation, float]]]:
        """The (deviation, checksum) pairs from the deviations' `rows`, by the hash of the row."""
        checksums: dict[str, list[tuple[Deviation, float]]] = {}
        for deviation in self.deviations:
            for fingerprint in deviation.rows.split():
                key, _, checksum = fingerprint.partition(":")
                checksums.setdefault(key, []).append((deviation, float(checksum)))
        return checksums


def format_fingerprints(executor: CaseExecutor, outcome: CaseOutcome, rows: set[int]) -> list[str]:
    """Return "HASH:CHECKSUM" for each of `rows` of `outcome`.

    Return [] if the result has no features, or no deviation can accept such a mismatch.
    """
    observation = _observe_if_acceptable(executor, outcome)
    if observation is None or not observation.result.has_features:
        return []
    fingerprints = _compute_fingerprints(observation, outcome.mismatch, rows).values()
    return [f"{key}:{checksum:.9g}" for key, checksum in fingerprints]


def _observe_if_acceptable(executor: CaseExecutor, outcome: CaseOutcome) -> Observation | None:
    """Return the case of `outcome` with its result, or None if no deviation can accept it.

    None is for an error, invalid output, anything but a value mismatch, a changed label, features
    of the wrong width, and a score mismatch in a result that has features.
    """
    mismatch, case = outcome.mismatch, outcome.conformance_case.case
    result = executor.execute_case(case)
    if (
        not isinstance(result, TransformResult)
        or not mismatch.is_value_mismatch
        or mismatch.is_invalid
    ):
        return None
    if mismatch.kind == "label" or result.foreign_width is not None:
        return None
    if mismatch.kind == "score" and result.has_features:  # so its classifier is wrong
        return None
    return Observation.from_result(executor, case, result)


def _find_reproduced_rows(
    observation: Observation, rows: set[int], mutations: Sequence[Mutation]
) -> set[int]:
    """Return the subset of `rows` that the reference with `mutations` reproduces within tolerance.

    `rows` has row indices and possibly the sentinel VOCABULARY. Return an empty set if the
    reference raises ValueError, or if the mismatch is not a value mismatch.
    """
    indices = list(range(len(observation.result))) if VOCABULARY in rows else sorted(rows)
    mutated = observation.select_rows(indices).with_mutations(*mutations)
    try:
        expected = mutated.compute_expected()
    except ValueError:
        return set()
    baseline = observation.executor.baseline
    mismatch = baseline.compare_result(mutated.case, expected, mutated.result, mutated.precision)
    if mismatch is None:
        return set(rows)
    if not mismatch.is_value_mismatch:
        return set()
    unreproduced = {indices[row] for row in mismatch.rows}
    return rows - unreproduced - (set() if mismatch.is_row_level else {VOCABULARY})


def _compute_fingerprints(
    observation: Observation, mismatch: Mismatch, rows: set[int]
) -> dict[int, tuple[str, float]]:
    """Return {row: (hash of its input, checksum of its weight errors)} for `rows`.

    For VOCABULARY, they are of the mismatch's kind and terms, and its total error. Users store
    both values, so their computation must not change.
    """
    fingerprints = {}
    if VOCABULARY in rows:
        key = compute_hash([mismatch.kind, mismatch.terms])
        fingerprints[VOCABULARY] = key, asinh(mismatch.total_error)
    indices = sorted(rows - {VOCABULARY})
    expected_rows = observation.compute_expected().select_rows(indices).rows
    actual_rows = observation.result.select_rows(indices).rows
    for row, expected, actual in zip(indices, expected_rows, actual_rows, strict=True):
        scale = sum(map(abs, expected.values())) or 1
        checksum = sum(
            (1 + crc32(ascii(term).encode()) / 2**32)
            * (actual.get(term, 0) - expected.get(term, 0))
            for term in expected.keys() | actual.keys()
        )
        key = compute_hash([observation.executor.baseline.label, observation.case.transform[row]])
        fingerprints[row] = key, checksum / scale
    return fingerprints
