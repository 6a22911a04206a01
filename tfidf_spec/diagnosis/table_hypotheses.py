"""Hypotheses whose parameters are measured in a table: a constant factor, and a pooled column."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from math import isfinite

from tfidf_spec.core.display import quote_text, truncate_text
from tfidf_spec.core.options import OptionValues
from tfidf_spec.core.result import TransformResult
from tfidf_spec.diagnosis.formula_search import (
    create_formula_hypothesis,
    generate_candidate_formulas,
)
from tfidf_spec.diagnosis.mutations.catalogue import get_option_rule
from tfidf_spec.diagnosis.mutations.formulas import FormulaVariant
from tfidf_spec.diagnosis.mutations.matching import Observation
from tfidf_spec.diagnosis.mutations.mutation import Mutation, create_init_mutation
from tfidf_spec.diagnosis.mutations.weight_mutations import create_scaling_mutation
from tfidf_spec.diagnosis.verification import Hypothesis, allow_fitting_error, verify_hypothesis
from tfidf_spec.reference import Model, Tfidf
from tfidf_spec.reference.norms import Row
from tfidf_spec.reference.vocabulary import Counts

MAX_COLUMN_NAME_WIDTH = 40


def find_constant_factor(observation: Observation, sample: Observation) -> Mutation | None:
    """Return a verified mutation that multiplies all weights by one factor, or None.

    The factor is measured on `sample`, a subset of the rows of `observation`.
    """
    mutation = measure_constant_factor(sample)
    if mutation is None:
        return None
    hypothesis = Hypothesis([mutation], parameter_count=1)
    is_verified = all(
        verify_hypothesis(allow_fitting_error(rows), hypothesis) for rows in (sample, observation)
    )
    return mutation if is_verified else None


def measure_constant_factor(sample: Observation) -> Mutation | None:
    """Return an unverified mutation that multiplies all weights by one factor, or None.

    The factor is actual / expected at the largest actual weight of `sample`, and the rule is that
    of the norm. Return None if no weight is both expected and present, or that one is not finite.
    """
    row_pairs = zip(sample.compute_expected().rows, sample.result.rows, strict=False)
    weight_pairs = [
        (actual_row[term], expected_row[term])
        for expected_row, actual_row in row_pairs
        for term in actual_row.keys() & expected_row.keys()
    ]
    if not weight_pairs:
        return None
    actual, expected = max(weight_pairs, key=lambda pair: abs(pair[0]))
    if not isfinite(actual):
        return None
    rule = get_option_rule("norm", sample.build_reference())  # which specifies the scale of a row
    return replace(create_scaling_mutation(actual / expected), rule=rule)


def generate_pooled_column_formulas(
    observation: Observation,
) -> Iterator[tuple[FormulaVariant, Mutation]]:
    """Yield each formula that reproduces the table if one extra column pools the unknown terms.

    Items are (formula, mutation that adds the column); the configured formula is tried first. Yield
    nothing for an excerpt or a fitted model, or unless exactly one column is no term of the corpus.
    """
    column_name = _find_extra_column(observation)
    if column_name is None:
        return
    observation = drop_empty_columns(observation)
    configured = FormulaVariant.from_tfidf(observation.build_reference())
    for variant in dict.fromkeys([configured, *generate_candidate_formulas(observation)]):
        formula_hypothesis = create_formula_hypothesis(observation, variant)
        mutated = observation.with_mutations(*formula_hypothesis.mutations)
        idf = _measure_pooled_idf(mutated, column_name)
        if idf is None:
            continue
        mutation = _create_pooling_mutation(observation.result.terms, column_name, idf)
        pooled_weights = {row.get(column_name, 0) for row in observation.result.rows} - {0}
        hypothesis = Hypothesis([mutation], parameter_count=1, evidence_count=len(pooled_weights))
        if verify_hypothesis(allow_fitting_error(mutated), hypothesis):
            yield variant, mutation


def drop_empty_columns(observation: Observation) -> Observation:
    """Return a copy of `observation` whose columns are the sorted terms that have a weight.

    Its result keeps only the weights; any reported idf is dropped.
    """
    rows = observation.result.rows
    columns = sorted(set[str]().union(*rows))
    return observation.with_result(TransformResult.from_rows(columns, None, rows))


def _find_extra_column(observation: Observation) -> str | None:
    """Return the name of the only column that is no term of the corpus.

    Return None if there is not exactly one, if the table is an excerpt, or for a fitted model.
    """
    result = observation.result
    if result.is_partial or observation.oracle.fitted_model:
        return None
    columns = {*result.terms, *result.unmapped_terms}
    extra_columns = columns.difference(*observation.count_terms().values())
    return extra_columns.pop() if len(extra_columns) == 1 else None


def _measure_pooled_idf(observation: Observation, column_name: str) -> float | None:
    """Return the idf that gives the largest weight of `column_name`, if it pools unknown terms.

    Under a norm, only rows with another weight are used. Return None if it cannot be measured.
    """
    normalizes = bool(observation.build_reference().options.norm)
    # Under a norm, only a row with another weight shows the scale.
    pooled_weights = {
        index: abs(row[column_name])
        for index, row in enumerate(observation.result.rows)
        if column_name in row and (len(row) > 1 or not normalizes)
    }
    if not pooled_weights:
        return None
    single_row = observation.select_rows([max(pooled_weights, key=pooled_weights.__getitem__)])
    unit_idf_mutation = _create_pooling_mutation(observation.result.terms, column_name, 1)
    [actual_row] = single_row.result.rows
    try:
        [expected_row] = single_row.with_mutations(unit_idf_mutation).compute_expected().rows
        idf = actual_row[column_name] / expected_row[column_name]
        if normalizes:
            term = max(actual_row.keys() - {column_name}, key=lambda term: abs(actual_row[term]))
            idf *= expected_row[term] / actual_row[term]
    except (KeyError, ValueError):
        return None
    return idf


def _create_pooling_mutation(columns: Sequence[str], column_name: str, idf: float) -> Mutation:
    """Return a mutation whose vocabulary is `columns`, and that counts every other term as one.

    That term is `column_name`, which is among `columns`, and its idf is `idf`.
    """

    def pool_unknown_terms(tfidf: Tfidf, passed_options: OptionValues) -> None:
        """Patch `tfidf` in place to keep only `columns` and count other terms as `column_name`."""
        original_fit_counts = tfidf.fit_counts
        original_compute_tf = tfidf.compute_tf

        def fit_counts(counts: Sequence[Counts]) -> Model:
            """Fit, add the term `column_name` with `idf`, and keep only `columns`, in order."""
            model = original_fit_counts(counts)
            all_idf = model.idf | {column_name: idf}
            kept_idf = {term: all_idf[term] for term in columns if term in all_idf}
            return replace(model, terms=list(kept_idf), idf=kept_idf)

        def compute_tf(model: Model, counts: Counts) -> Row:
            """Return the tf row, counting every out-of-vocabulary term as `column_name`."""
            pooled_counts = Counter[str]()
            for term, c in counts.items():
                pooled_counts[term if term in model.idf else column_name] += c
            return original_compute_tf(model, pooled_counts)

        vars(tfidf).update(fit_counts=fit_counts, compute_tf=compute_tf)

    quoted_name = truncate_text(quote_text(column_name), MAX_COLUMN_NAME_WIDTH)
    description = (
        f"the column {quoted_name} pools all terms that have no column, with idf {idf:.6g}"
    )
    mutation = create_init_mutation(
        "pooled-column", "vocabulary.terms", description, pool_unknown_terms, {}
    )
    return replace(mutation, is_general=False)
