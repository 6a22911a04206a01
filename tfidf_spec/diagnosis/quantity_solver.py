"""Treat one quantity of the formula as unknown, and solve for values that give the weights."""

from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import replace
from functools import partial
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np

from tfidf_spec.core.formula_metadata import get_formula_metadata
from tfidf_spec.core.result import TransformResult
from tfidf_spec.diagnosis.mutations.matching import Observation
from tfidf_spec.diagnosis.mutations.mutation import Mutation, RowMethod
from tfidf_spec.diagnosis.verification import Hypothesis, allow_fitting_error, verify_hypothesis
from tfidf_spec.reference import Model, Tfidf
from tfidf_spec.reference.norms import Row
from tfidf_spec.reference.vocabulary import Counts

MAX_ROWS = 20
MAX_CELLS = 60
MIN_CELLS_PER_ROW = 3
MAX_DESCRIBED_VALUES = 3
BISECTION_ITERATIONS = 70
# Of two equally simple solutions, that for the earlier quantity wins.
QUANTITY_NAMES = ("n", "L", "df", "c", "avg_L")
# The rule of each quantity of the idf. The others are specified by the rule of the tf.
IDF_QUANTITY_RULES = {"n": "idf.n", "df": "idf.df"}


class QuantitySolution(NamedTuple):
    """The values that a target uses for one quantity, where they are not the expected ones."""

    quantity: str
    rule: str
    actual_by_expected: dict[float, float]
    # The expected values that were tested, including those that the target has correct.
    tested_values: frozenset[float]
    is_from_example: bool = True  # False if it was solved on a larger case than the one shown

    def __str__(self) -> str:
        """Return "L is taken as 3 where it is 4" or similar, for up to MAX_DESCRIBED_VALUES."""
        examples = [
            f"as {actual:.6g} where it is {expected:.6g}"
            for expected, actual in self.actual_by_expected.items()
        ]
        return f"{self.quantity} is taken {', and '.join(examples[:MAX_DESCRIBED_VALUES])}"


class Cell(NamedTuple):
    """One observed weight, and the function that computes it from the formula's quantities."""

    row_index: int
    quantities: dict[str, float]  # the expected value of each
    compute_weight: Callable[[dict[str, float]], float]
    actual_weight: float
    tolerance: float


def solve_for_quantity(
    observation: Observation,
    quantity_names: Collection[str] = QUANTITY_NAMES,
    *,
    is_quantity_confirmed: bool = False,
) -> QuantitySolution | None:
    """Find one of `quantity_names` for which other values give a sample of the mismatching rows.

    Return the verified solution with the fewest changed values, or None if there is none. Also
    return None if the baseline does not use the reference, or under a norm, which hides the scale
    of each row. With `is_quantity_confirmed`, another case has verified the quantity, so the
    solution need not predict a further weight.
    """
    reference = observation.build_reference()
    if reference.options.norm or not observation.executor.baseline.uses_reference:
        return None
    used_names = {"c", *get_formula_metadata(reference.tf_function).variables}
    if reference.options.use_idf and observation.case.fit and observation.oracle.target_fits:
        used_names |= {"n", "df"}
    cells = list(_sample_cells(observation))
    tf_rule = get_formula_metadata(reference.tf_function).rule_ids[0]
    solutions = [
        _solve_for(name, IDF_QUANTITY_RULES.get(name, tf_rule), cells)
        for name in quantity_names
        if name in used_names
    ]
    for solution in sorted(filter(None, solutions), key=lambda item: len(item.actual_by_expected)):
        if _verify_solution(observation, solution, is_quantity_confirmed):
            return solution
    return None


def _verify_solution(
    observation: Observation, solution: QuantitySolution, is_quantity_confirmed: bool
) -> bool:
    """Return whether `solution` reproduces a sample of the rows, including the correct weights.

    Only cells whose expected quantity is in `solution.tested_values` are compared. Unless
    `is_quantity_confirmed`, the distinct weights (for n, the distinct df values) must outnumber the
    values that `solution` changes.
    """
    sample = observation.sample_rows(observation.find_mismatch())
    model = sample.build_model()
    df = model.df or Counter()
    counts_by_document = sample.count_terms()
    tested_rows = []
    for text, row in zip(sample.case.transform, sample.result.rows, strict=True):
        counts = counts_by_document[text]
        document = model.steps.build_document(model, counts)
        row_values = {"n": model.n, "L": document.L, "avg_L": document.avg_L}
        tested_row = {}
        for term in row.keys() & counts.keys() & model.idf.keys():
            values = row_values | {"c": counts[term], "df": df[term]}
            if values[solution.quantity] in solution.tested_values:
                tested_row[term] = row[term]
        tested_rows.append(tested_row)
    excerpt = TransformResult.from_rows(model.terms, None, tested_rows)

    # Within one df, a wrong n cannot be told from any other error in the idf or a constant factor.
    evidence_count = None
    if solution.quantity == "n":
        evidence_count = len({df[term] for row in tested_rows for term in row})
    hypothesis = Hypothesis(
        [_create_solution_mutation(solution, _get_reported_idf(observation))],
        parameter_count=0 if is_quantity_confirmed else len(solution.actual_by_expected),
        evidence_count=evidence_count,
    )
    tested = sample.with_result(replace(excerpt, is_partial=True))
    return verify_hypothesis(allow_fitting_error(tested), hypothesis)


def _create_solution_mutation(solution: QuantitySolution, reported_idf: Row) -> Mutation:
    """Return a mutation that computes unnormalized weights with the values of `solution`.

    A solved n or df recomputes the idf. Otherwise `reported_idf` overrides the model's, by term.
    """

    def substitute_quantity(name: str, value: float) -> Any:
        """Return the solved replacement for `value` of the quantity `name`, or else `value`."""
        if name != solution.quantity:
            return value
        return solution.actual_by_expected.get(value, value)

    def compute_row(tfidf: Tfidf, original: RowMethod, model: Model, counts: Counts) -> Row:
        """Return unnormalized tf * idf under the solved values, with NaN where it is undefined."""
        document = tfidf.build_document(model, counts)
        vars(document).update(
            L=substitute_quantity("L", document.L),
            avg_L=substitute_quantity("avg_L", document.avg_L),
        )
        row = {}
        for term in counts.keys() & model.idf.keys():
            idf = reported_idf.get(term, model.idf[term])
            try:
                if solution.quantity in ("n", "df") and model.df:
                    n, df = (
                        substitute_quantity("n", model.n),
                        substitute_quantity("df", model.df[term]),
                    )
                    idf = tfidf.compute_idf(n, df)
                row[term] = (
                    tfidf.tf_function(substitute_quantity("c", counts[term]), document) * idf
                )
            except (ArithmeticError, ValueError):
                row[term] = np.nan
        return row

    return Mutation(
        "solved-quantity",
        solution.rule,
        str(solution),
        Tfidf.compute_row,
        compute_row,
        is_general=False,
    )


def _get_reported_idf(observation: Observation) -> Row:
    """Return the idf that the target reports, by term. It is empty if the target reports none."""
    result = observation.result
    if result.idf is None:
        return {}
    return dict(zip(result.terms, result.idf.tolist(), strict=True))


def is_explained_by_lengths(observation: Observation | None, min_cell_count: int) -> bool:
    """Return whether each sampled mismatching row is reproduced by some document length L.

    At least one such row must have `min_cell_count` sampled weights. Return False if
    `observation` is None or has a norm.
    """
    if observation is None or observation.build_reference().options.norm:
        return False
    cells_by_row = groupby(_sample_cells(observation), key=lambda cell: cell.row_index)
    rows = [list(cells) for _, cells in cells_by_row]
    for cells in rows:
        length = _find_root("L", cells[0])
        if not all(abs(_compute_error("L", cell, length)) <= 2 * cell.tolerance for cell in cells):
            return False
    return any(len(cells) >= min_cell_count for cells in rows)


def _sample_cells(observation: Observation) -> Iterator[Cell]:
    """Yield cells from up to MAX_ROWS evenly spaced mismatching rows, mismatching terms first.

    Each row gives up to an equal part of MAX_CELLS, or MIN_CELLS_PER_ROW if that is more, of the
    terms that are both expected and present. Yield nothing without a feature mismatch.
    """
    mismatch = observation.find_mismatch()
    if not (mismatch and mismatch.is_feature_mismatch):
        return
    reference = observation.build_reference()
    result = observation.result
    precision = observation.precision
    counts_by_document = observation.count_terms()
    model = observation.build_model()
    df = model.df or Counter()
    # A reported or provided idf is used as it is, so that an error in it masks no other.
    fixed_idf = _get_reported_idf(observation)
    if not fixed_idf and observation.oracle.fitted_model:
        fixed_idf = model.idf

    def compute_weight(counts: Counts, term: str, quantities: Mapping[str, Any]) -> float:
        """Return tf * idf of `term` at `quantities`. An idf in `fixed_idf` is not recomputed."""
        document = reference.build_document(model, counts)
        vars(document).update(L=quantities["L"], avg_L=quantities["avg_L"])
        if term in fixed_idf:
            idf = fixed_idf[term]
        else:
            idf = reference.compute_idf(quantities["n"], quantities["df"])
        return reference.tf_function(quantities["c"], document) * idf

    row_indices = mismatch.rows[:: len(mismatch.rows) // MAX_ROWS + 1]
    mismatching_terms = set(mismatch.terms)
    for row_index in row_indices:
        counts = counts_by_document[observation.case.transform[row_index]]
        row = result.rows[row_index]
        document = reference.build_document(model, counts)
        row_quantities = {"L": document.L, "avg_L": document.avg_L, "n": model.n}
        terms = sorted(
            row.keys() & counts.keys() & model.idf.keys(),
            key=lambda term: (term not in mismatching_terms, term),
        )
        for term in terms[: max(MAX_CELLS // len(row_indices), MIN_CELLS_PER_ROW)]:
            weight = row[term]
            tolerance = 2 * precision.get_relative_tolerance(document.L) * abs(weight)
            tolerance += 2 * precision.get_printing_tolerance(weight)
            quantities = row_quantities | {"c": counts[term], "df": df[term]}
            weight_function = partial(compute_weight, counts, term)
            yield Cell(row_index, quantities, weight_function, weight, tolerance)


def _solve_for(name: str, rule: str, cells: list[Cell]) -> QuantitySolution | None:
    """Return other values of the quantity `name` that reproduce all `cells`, under `rule`.

    Each expected value must map to one actual value, which is an integer except for avg_L. Return
    None if none do, if the expected values fit, or for avg_L with only one distinct weight.
    """
    actual_by_expected: dict[float, float] = {}
    tested_values = dict.fromkeys(cell.quantities[name] for cell in cells)
    for expected in tested_values:
        group = [cell for cell in cells if cell.quantities[name] == expected]
        if _reproduces_cells(name, group, expected):
            continue
        # The largest weight has the least relative rounding error.
        root = _find_root(name, max(group, key=lambda cell: abs(cell.actual_weight)))
        actual = root if name == "avg_L" else round(root)
        if not _reproduces_cells(name, group, actual):
            return None
        actual_by_expected[expected] = actual
    if not actual_by_expected:
        return None
    # Any single weight fits some avg_L, so a second distinct weight must confirm it.
    if name == "avg_L" and len({cell.actual_weight for cell in cells}) < 2:
        return None
    return QuantitySolution(name, rule, actual_by_expected, frozenset(tested_values))


def _reproduces_cells(name: str, cells: list[Cell], value: float) -> bool:
    """Return whether all `cells` are within tolerance when the quantity `name` is `value`."""
    return all(abs(_compute_error(name, cell, value)) <= cell.tolerance for cell in cells)


def _compute_error(name: str, cell: Cell, value: float) -> float:
    """Return computed minus actual weight when the quantity `name` is `value`; NaN if undefined."""
    try:
        return cell.compute_weight(cell.quantities | {name: value}) - cell.actual_weight
    except (ValueError, ArithmeticError):
        return np.nan


def _find_root(name: str, cell: Cell) -> float:
    """Bisect for the value of the quantity `name` that gives the actual weight of `cell`.

    A weight is monotonic in each quantity. If there is no root, the result is not meaningful.
    """
    scaled_expected = 8 * cell.quantities[name]
    if name == "L":  # a length may be counted in another unit, and so be far from the expected one
        low, high = 1e-3, scaled_expected + 1e6
    else:
        low, high = 0.5, scaled_expected + 8
    is_positive_at_low = _compute_error(name, cell, low) > 0
    for _ in range(BISECTION_ITERATIONS):
        middle = (low + high) / 2
        if (_compute_error(name, cell, middle) > 0) == is_positive_at_low:
            low = middle
        else:
            high = middle
    return low
