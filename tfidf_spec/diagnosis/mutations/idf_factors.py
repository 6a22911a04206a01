"""Mutations that multiply the idf values of a fitted model by per-term factors."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from math import inf, log

from tfidf_spec.comparison.tolerance import Precision
from tfidf_spec.core.display import format_count, format_value_pair, quote_text, truncate_text
from tfidf_spec.core.formula_metadata import get_formula_metadata
from tfidf_spec.diagnosis.mutations.mutation import Mutation
from tfidf_spec.reference import Model, Tfidf
from tfidf_spec.reference.norms import Row

type IdfFactors = dict[str, float]  # the target's idf over the model's; 1 for an absent term

MAX_DESCRIBED_TERMS = 3
MAX_TERM_WIDTH = 40
# Errors in recomputing an idf of the form ln(x) + 1: the id, the description, and the function
# from the correct idf to the incorrect one.
RECOMPUTATION_ERRORS: list[tuple[str, str, Callable[[float], float]]] = [
    ("model-idf:log10", "its logarithm has base 10", lambda idf: (idf - 1) / log(10) + 1),
    ("model-idf:log2", "its logarithm has base 2", lambda idf: (idf - 1) / log(2) + 1),
    ("model-idf:minus-one", "it lacks the + 1", lambda idf: idf - 1),
]


def generate_recomputed_idf_mutations(model: Model) -> Iterator[Mutation]:
    """Yield three mutations of the idf of `model`: log base 10, log base 2, and no + 1.

    Yield nothing unless its idf expression ends in "+ 1".
    """
    if not get_formula_metadata(model.steps.idf_function).expression.endswith("+ 1"):
        return
    for mutation_id, detail, recompute in RECOMPUTATION_ERRORS:
        factors = {term: recompute(idf) / idf for term, idf in model.idf.items() if idf}
        yield _create_factor_mutation(mutation_id, f"its idf is not the model's: {detail}", factors)


def are_positive_and_finite(ratios: Iterable[float]) -> bool:
    """Return whether all `ratios` are in (0, inf). No other weight ratio measures an idf."""
    return all(0 < ratio < inf for ratio in ratios)


def select_significant_factors(factors: IdfFactors, precision: Precision) -> IdfFactors:
    """Return the factors that differ from 1 by more than half the relative tolerance."""
    threshold = precision.get_relative_tolerance() / 2
    return {term: factor for term, factor in factors.items() if abs(factor - 1) > threshold}


def create_measured_idf_mutation(
    model: Model, factors: IdfFactors, *, from_rounded_weights: bool = False
) -> Mutation:
    """Return a model-specific mutation that multiplies the idf of `model` by `factors`.

    Its description lists up to MAX_DESCRIBED_TERMS terms whose factors are furthest from 1, and
    calls the values estimates if `from_rounded_weights`.
    """
    worst_terms = sorted(factors, key=lambda term: -abs(factors[term] - 1))[:MAX_DESCRIBED_TERMS]
    examples = []
    for term in worst_terms:
        actual, expected = format_value_pair(model.idf[term] * factors[term], model.idf[term])
        examples.append(
            f"{truncate_text(quote_text(term), MAX_TERM_WIDTH)} has {actual}, not {expected}"
        )
    extent = f"{len(factors):,} of {format_count(len(model.terms), 'term')}"
    description = f"its idf is wrong for {extent}: {'; '.join(examples)}"
    if normalizes_after_idf(model):
        description += ", up to a common factor that the norm hides"
    if from_rounded_weights:
        description += " (estimated from rounded weights)"
    return replace(_create_factor_mutation("measured-idf", description, factors), is_general=False)


def normalizes_after_idf(model: Model) -> bool:
    """Return whether `model` normalizes tf * idf, so that a row shows only ratios of idf values."""
    return bool(model.steps.options.norm) and not model.steps.formula.norm_before_idf


def _create_factor_mutation(mutation_id: str, description: str, factors: IdfFactors) -> Mutation:
    """Return a mutation that multiplies each term's idf by its value in `factors`."""

    def apply_idf(
        tfidf: Tfidf, original: Callable[[Model, Row], Row], model: Model, row: Row
    ) -> Row:
        """Multiply each tf by its term's value in `factors` (default 1), then call `original`."""
        return original(model, {term: tf * factors.get(term, 1) for term, tf in row.items()})

    return Mutation(mutation_id, "idf.product", description, Tfidf.multiply_by_idf, apply_idf)
