"""Estimate, from its weights, the idf values that a model's artefact or a table uses."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator
from functools import lru_cache
from statistics import median

import numpy as np

from tfidf_spec.cases.generators import known_terms
from tfidf_spec.core.case import Case
from tfidf_spec.core.result import FloatArray, IntArray, SparseRows, index_terms
from tfidf_spec.diagnosis.context import DiagnosisContext
from tfidf_spec.diagnosis.mutations.idf_factors import (
    IdfFactors,
    are_positive_and_finite,
    create_measured_idf_mutation,
    generate_recomputed_idf_mutations,
    normalizes_after_idf,
    select_significant_factors,
)
from tfidf_spec.diagnosis.mutations.matching import Observation, filter_reproducing_mutations
from tfidf_spec.diagnosis.mutations.mutation import Mutation
from tfidf_spec.reference import Model

type WeightRatios = list[dict[str, float]]  # for each row and term, actual over expected weight

REFINEMENT_ITERATIONS = 30
# Estimated factors may miss a weight by this many units of its last printed digit, because an
# estimate from rounded weights adds its own error to theirs.
ESTIMATE_TOLERANCE_UNITS = 2
MIN_CELLS_PER_FACTOR = 2  # with one free factor per cell, any table would fit


@lru_cache(maxsize=1)
def estimate_artefact_idf(
    context: DiagnosisContext, *confirmed_mutations: Mutation
) -> Mutation | None:
    """Probe the target, and return a mutation that gives its idf in place of the model's, or None.

    Known recomputation errors are tried first. Otherwise the idf is estimated on one case that
    contains every term, and validated on another with `confirmed_mutations` applied. Return None
    if the baseline has no model with an idf, no difference can be measured, all terms are off by
    one common factor, or a quarter or more of the affected validation rows still mismatch.
    """
    baseline_fit = context.executor.oracle.fitted_model
    if not (baseline_fit and baseline_fit.model.steps.options.use_idf):
        return None
    model = baseline_fit.model
    anchor, term_groups, estimation_case = known_terms.build_term_group_case(
        context.constraints, strided=False
    )
    _, _, validation_case = known_terms.build_term_group_case(context.constraints, strided=True)
    for mutation in generate_recomputed_idf_mutations(model):
        if context.compare_case(validation_case, *confirmed_mutations, mutation) is None:
            return mutation

    observation = context.observe_case(estimation_case)
    if not observation:
        return None
    # Keep only each row's own group. The words of an n-gram may occur twice in the row, and
    # their ratios would include any error in the tf.
    ratios = [
        {term: row[term] for term in (anchor, *terms) if term in row and anchor in row}
        for terms, row in zip(term_groups, _compute_weight_ratios(observation), strict=True)
    ]
    factors = _estimate_factors(observation, model, ratios)
    if not factors:
        return None
    cell_factors = [factors.get(term, 1) for row in ratios for term in row]
    if np.allclose(
        cell_factors, cell_factors[0], rtol=observation.precision.get_relative_tolerance(), atol=0
    ):
        return None  # a factor common to all terms may equally be in the tf

    mutation = create_measured_idf_mutation(model, factors)
    affected_rows = _find_affected_rows(context, validation_case, model, factors)
    residual = context.compare_case(validation_case, *confirmed_mutations, mutation)
    # Another bug may affect a few of those rows, whereas swapped columns affect all of them.
    mismatching_rows = affected_rows.intersection(residual.rows if residual else ())
    return mutation if 4 * len(mismatching_rows) < len(affected_rows) else None


def _find_affected_rows(
    context: DiagnosisContext, case: Case, model: Model, factors: IdfFactors
) -> set[int]:
    """Return the indices of the expected rows of `case` that contain a term of `factors`.

    If every count is 1 in some of them, return only those, since they depend least on the tf.
    """
    rows = context.executor.require_expected(case).rows
    counts = model.steps.count_terms(case.transform)
    affected = {index for index, row in enumerate(rows) if any(map(factors.__contains__, row))}
    with_unit_counts = {
        index for index in affected if all(counts[index][term] == 1 for term in rows[index])
    }
    return with_unit_counts or affected


def generate_table_idf_mutations(observation: Observation) -> Iterator[Mutation]:
    """Yield mutations of the idf values that reproduce every value in the observed table.

    Known recomputation errors of a fitted model come first, then at most one mutation with measured
    factors, if it has MIN_CELLS_PER_FACTOR cells per factor. Yield nothing under use_idf=False.
    """
    model = observation.build_model()
    if not model.steps.options.use_idf:
        return
    if observation.oracle.fitted_model:
        yield from filter_reproducing_mutations(
            observation.find_mismatch, generate_recomputed_idf_mutations(model)
        )
    ratios = _compute_weight_ratios(observation)
    factors = _estimate_factors(observation, model, ratios)
    supporting_cell_count = sum(term in factors for row in ratios if len(row) > 1 for term in row)
    if not factors or supporting_cell_count < MIN_CELLS_PER_FACTOR * len(factors):
        return
    if _reproduces_weights(observation, model, factors):
        is_rounded = observation.precision.decimals is not None
        yield create_measured_idf_mutation(model, factors, from_rounded_weights=is_rounded)


def _compute_weight_ratios(observation: Observation) -> WeightRatios:
    """Return one {term: actual / expected weight} per row, for the terms that have both weights."""
    row_pairs = zip(observation.compute_expected().rows, observation.result.rows, strict=True)
    return [
        {term: actual[term] / expected[term] for term in expected if term in actual}
        for expected, actual in row_pairs
    ]


def _estimate_factors(observation: Observation, model: Model, ratios: WeightRatios) -> IdfFactors:
    """Return the target's idf over the model's, for each term where they differ.

    Return {} if any of `ratios` is not positive and finite.
    """
    if not all(are_positive_and_finite(row.values()) for row in ratios):
        return {}
    is_normalized = normalizes_after_idf(model)
    if is_normalized:
        factors = _estimate_from_shared_terms(ratios)
    else:
        factors = _estimate_from_largest_weights(observation, ratios)
    if factors and observation.precision.decimals is not None:
        estimator = _RoundedWeightEstimator(observation, ratios, factors, is_normalized)
        factors = _select_fewest_factors(observation, model, estimator)
    return select_significant_factors(factors, observation.precision)


def _reproduces_weights(observation: Observation, model: Model, factors: IdfFactors) -> bool:
    """Return whether the idf of `model` times `factors` reproduces the observed result.

    A printed weight may be off by ESTIMATE_TOLERANCE_UNITS units of its last digit.
    """
    precision = observation.precision._replace(last_digit_units=ESTIMATE_TOLERANCE_UNITS)
    mutation = create_measured_idf_mutation(model, factors)
    return not observation._replace(precision=precision).find_mismatch(mutation)


def _select_fewest_factors(
    observation: Observation, model: Model, estimator: "_RoundedWeightEstimator"
) -> IdfFactors:
    """Return factors for the shortest prefix of the ranked outliers that reproduces the weights.

    Rounding makes some rare terms look like outliers too, but the table fits without them.
    If no prefix suffices, return factors for all outliers.
    """
    outliers = estimator.rank_outliers()

    def is_sufficient(count: int) -> bool:
        """Return whether factors for the first `count` outliers reproduce the weights."""
        return _reproduces_weights(observation, model, estimator.estimate_factors(outliers[:count]))

    # Exponential search, since very few factors are usually needed.
    upper_bound = 1
    while upper_bound < len(outliers) and not is_sufficient(upper_bound):
        upper_bound *= 2
    counts = range(min(upper_bound, len(outliers)))
    count = bisect_left(counts, True, lo=upper_bound // 2, key=is_sufficient)
    return estimator.estimate_factors(outliers[:count])


def _estimate_from_largest_weights(observation: Observation, ratios: WeightRatios) -> IdfFactors:
    """Return each term's ratio at its largest weight, which has the least relative rounding error.

    The ratio is the idf factor only if no norm follows the idf.
    """
    factors: IdfFactors = {}
    largest_weights: dict[str, float] = {}
    for row_ratios, row in zip(ratios, observation.result.rows, strict=True):
        for term, ratio in row_ratios.items():
            if abs(row[term]) > largest_weights.get(term, 0):
                factors[term] = ratio
                largest_weights[term] = abs(row[term])
    return factors


def _estimate_from_shared_terms(ratios: WeightRatios) -> IdfFactors:
    """Return {term: idf factor}, estimated from normalized rows that each have an unknown scale.

    A breadth-first search carries the scale from row to row through the terms that they share.
    Each connected component is then scaled so that its median factor is 1.
    """
    row_indices_by_term: dict[str, list[int]] = defaultdict(list)
    for index, row in enumerate(ratios):
        for term in row:
            row_indices_by_term[term].append(index)
    factors: IdfFactors = {}
    unvisited_rows = set(range(len(ratios)))
    for start_term in row_indices_by_term:
        if start_term in factors:
            continue
        component = {start_term: 1.0}
        queue = [start_term]
        for term in queue:
            for index in unvisited_rows.intersection(row_indices_by_term[term]):
                unvisited_rows.remove(index)
                row_scale = ratios[index][term] / component[term]
                for neighbour, ratio in ratios[index].items():
                    if neighbour not in component:
                        component[neighbour] = ratio / row_scale
                        queue.append(neighbour)
        median_factor = median(component.values())
        factors |= {term: factor / median_factor for term, factor in component.items()}
    return factors


class _RoundedWeightEstimator:
    """Estimates idf factors from a table of rounded weights, by pooling all cells of each term."""

    def __init__(
        self,
        observation: Observation,
        ratios: WeightRatios,
        initial_factors: IdfFactors,
        is_normalized: bool,
    ) -> None:
        """Store the cells of `ratios` as arrays, and refine `initial_factors` into `factors`.

        `is_normalized` means that a norm follows the idf; the median factor is then scaled to 1.
        """
        self.terms = list(initial_factors)
        self.is_normalized = is_normalized
        # These arrays have one entry per cell.
        row_starts, self.term_indices, cell_ratios = SparseRows.from_mappings(
            ratios, index_terms(self.terms)
        )
        self.row_indices = np.arange(len(ratios)).repeat(np.diff(row_starts))
        row_pairs = zip(ratios, observation.result.rows, strict=True)
        self.actual = np.array(
            [abs(row[term]) for row_ratios, row in row_pairs for term in row_ratios]
        )
        self.expected = self.actual / cell_ratios
        self.rounding_errors = observation.precision.get_printing_tolerance(self.actual)
        # This one has an entry per term.
        self.factors = self._refine_factors(
            np.array(list(initial_factors.values())), np.arange(len(self.terms))
        )
        if is_normalized:
            self.factors /= np.median(self.factors)

    def rank_outliers(self) -> IntArray:
        """Return the indices of terms whose error exceeds rounding, the most significant first."""
        total_errors = abs(self.factors - 1) * np.bincount(self.term_indices, self.actual)
        total_rounding = np.bincount(self.term_indices, self.rounding_errors)
        significance = total_errors / total_rounding * np.bincount(self.term_indices) ** 0.5
        return np.argsort(-significance)[: np.count_nonzero(significance > 1)]

    def estimate_factors(self, term_indices: IntArray) -> IdfFactors:
        """Return {term: idf factor} for `term_indices`, assuming a factor of 1 for all others."""
        factors = self._refine_factors(self.factors, term_indices)
        return {self.terms[index]: factors[index].item() for index in term_indices}

    def _refine_factors(self, initial_factors: FloatArray, free_indices: IntArray) -> FloatArray:
        """Return factors for all terms: fitted at `free_indices`, and 1 elsewhere.

        Under a norm, row scales and factors depend on each other, so they are fitted alternately.
        Without one, the values of `initial_factors` are kept.
        """
        factors = np.ones(len(initial_factors))
        factors[free_indices] = initial_factors[free_indices]
        if not self.is_normalized:
            return factors
        actual_row_sums = np.bincount(self.row_indices, self.actual)
        actual_term_sums = np.bincount(self.term_indices, self.actual)
        expected = self.expected
        for _ in range(REFINEMENT_ITERATIONS):
            row_sums = np.bincount(self.row_indices, expected * factors[self.term_indices])
            expected = expected * actual_row_sums[self.row_indices] / row_sums[self.row_indices]
            term_sums = np.bincount(self.term_indices, expected)
            factors[free_indices] = (actual_term_sums / term_sums)[free_indices]
        return factors
