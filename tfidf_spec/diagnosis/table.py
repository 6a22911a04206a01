"""Diagnose a stored table. It cannot run new cases, so every test uses its one recorded result."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cache
from itertools import batched

import numpy as np

from tfidf_spec.comparison.mismatch import Mismatch
from tfidf_spec.core.case import Case
from tfidf_spec.core.counting import get_term_counts
from tfidf_spec.core.result import ErrorResult, TransformResult
from tfidf_spec.core.rules import RULES, UNKNOWN_CAUSE_RULE
from tfidf_spec.diagnosis.analyzer_rules import describe_term_mismatch
from tfidf_spec.diagnosis.classification import (
    MAX_ROUNDING_ERROR,
    NONZERO_CELLS,
    NORM,
    TF,
    classify_mismatch,
)
from tfidf_spec.diagnosis.column_mapping import infer_table_column_mutations
from tfidf_spec.diagnosis.formula_search import (
    create_formula_hypothesis,
    generate_candidate_formulas,
)
from tfidf_spec.diagnosis.grouping import ANALYZER_STAGES
from tfidf_spec.diagnosis.idf_estimation import generate_table_idf_mutations
from tfidf_spec.diagnosis.mutations.catalogue import get_option_rule, list_mutations
from tfidf_spec.diagnosis.mutations.idf_factors import generate_recomputed_idf_mutations
from tfidf_spec.diagnosis.mutations.matching import (
    Observation,
    attribute_by_ablation,
    count_mismatching_rows,
    filter_reproducing_mutations,
    select_mutations,
)
from tfidf_spec.diagnosis.mutations.mutation import Mutation
from tfidf_spec.diagnosis.mutations.weight_mutations import create_scaling_mutation
from tfidf_spec.diagnosis.quantity_solver import solve_for_quantity
from tfidf_spec.diagnosis.table_hypotheses import (
    drop_empty_columns,
    find_constant_factor,
    generate_pooled_column_formulas,
)
from tfidf_spec.diagnosis.verification import Hypothesis, verify_hypothesis
from tfidf_spec.reference.vocabulary import Counts, compute_document_frequency
from tfidf_spec.runner.executor import CaseExecutor
from tfidf_spec.runner.finding import Finding

MAX_REFIT_CHARACTERS = 400_000  # a larger corpus is not refitted for each catalogued mutation
ROWS_PER_BLOCK = 1000  # that are searched at a time for the largest difference
SPARSE_TABLE_RATIO = 20  # a table with under 1/20 of the expected weights is probably an excerpt


def diagnose_table(
    executor: CaseExecutor, case: Case, result: TransformResult | ErrorResult, mismatch: Mismatch
) -> Counter[Finding]:
    """Return the findings that explain `mismatch` in a table's `result`, with no new request.

    There is one per required mutation, and one for any remaining mismatch. An error, a baseline
    without the reference, or a suspected excerpt gives a single finding. Each count is a number of
    mismatching rows, or 1 if the mismatch names no row.
    """
    if isinstance(result, ErrorResult) or not executor.baseline.uses_reference:
        finding = create_table_finding(mismatch.rule or UNKNOWN_CAUSE_RULE, case, mismatch)
        return Counter({finding: len(mismatch.rows) or 1})
    observation = Observation.from_result(executor, case, result)
    if note := describe_suspected_excerpt(observation):
        finding = create_table_finding("transform.rows", case, mismatch, note)
        return Counter({finding: len(mismatch.rows) or 1})

    if pooled_formula := next(generate_pooled_column_formulas(observation), None):
        variant, pooling = pooled_formula
        mutations = (*create_formula_hypothesis(observation, variant).mutations, pooling)
        residual = None
        observation = drop_empty_columns(observation)
    else:
        mutations, residual = _select_table_mutations(observation, mismatch)

    @cache
    def compare_table(*mutations: Mutation) -> Mismatch | None:
        """Return the table's mismatch with the reference under `mutations`, or None. Cached."""
        return observation.find_mismatch(*mutations) if mutations else mismatch

    findings = Counter[Finding]()
    for mutation, attributed_mismatch in attribute_by_ablation(
        compare_table, mutations, residual
    ).items():
        ablated = observation.with_mutations(
            *(other for other in mutations if other is not mutation)
        )
        example = _select_largest_difference(ablated, attributed_mismatch)
        finding = create_table_finding(mutation.rule, case, example)
        finding.hint = mutation.description
        finding.mutation_id = mutation.id if mutation.is_general else None
        findings[finding] = len(attributed_mismatch.rows) or 1
    if residual:
        finding = _diagnose_residual(observation.with_mutations(*mutations), residual)
        findings[finding] = len(residual.rows) or 1
    return findings


def _select_table_mutations(
    observation: Observation, mismatch: Mismatch
) -> tuple[tuple[Mutation, ...], Mismatch | None]:
    """Return (the mutations that explain `mismatch`, the mismatch that remains or None).

    Analyzer mutations are selected first, and may explain only a part. Mutations of the weights, or
    of the scores in a table with no features, are included only if they leave no mismatch. The
    first element is () if none is selected.
    """
    if not observation.result.has_features:
        mutations = _select_score_mutations(observation, mismatch)
        return mutations, None if mutations else mismatch
    mutations = select_analyzer_mutations(observation, mismatch)
    residual = observation.find_mismatch(*mutations) if mutations else mismatch
    if residual:
        mutated = observation.with_mutations(*mutations)
        if weight_mutations := next(_generate_weight_explanations(mutated, residual), ()):
            return mutations + weight_mutations, None
    return mutations, residual


def _select_largest_difference(observation: Observation, mismatch: Mismatch) -> Mismatch:
    """Return `mismatch` with the cell of the largest absolute error as its example.

    Return it unchanged if it is about a missing or extra term, an invalid value, or not a weight.
    """
    if mismatch.kind != "weight" or mismatch.is_term_presence_mismatch or mismatch.is_invalid:
        return mismatch
    expected = observation.compute_expected()
    mismatching_terms = set(mismatch.terms)
    example = mismatch
    max_error = abs(mismatch.actual - mismatch.expected)
    for row_indices in batched(mismatch.rows, ROWS_PER_BLOCK, strict=False):
        if max_error >= mismatch.max_error:
            break
        expected_rows = expected.select_rows(row_indices).rows
        actual_rows = observation.result.select_rows(row_indices).rows
        for row, expected_row, actual_row in zip(
            row_indices, expected_rows, actual_rows, strict=True
        ):
            terms = set(actual_row)
            if not observation.result.is_partial:
                terms.update(expected_row)
            for term in sorted(terms & mismatching_terms):
                expected_weight = expected_row.get(term, 0.0)
                actual_weight = actual_row.get(term, 0.0)
                if abs(actual_weight - expected_weight) > max_error:
                    max_error = abs(actual_weight - expected_weight)
                    example = replace(
                        mismatch, expected=expected_weight, actual=actual_weight, term=term, row=row
                    )
    return example


def describe_suspected_excerpt(observation: Observation) -> str | None:
    """Return a note that suggests --partial if the table looks like an excerpt, or else None.

    It does if it has under 1 / SPARSE_TABLE_RATIO of the expected nonzero weights, or under half
    and all correct. Return None if it is already marked as partial, or has no nonzero weight.
    """
    result = observation.result
    if result.is_partial:
        return None
    actual_count = np.count_nonzero(result.matrix.weights)
    if not actual_count:
        return None
    expected_count = np.count_nonzero(observation.compute_expected().matrix.weights)
    if 2 * actual_count >= expected_count:
        return None
    note = (
        f"it has only {actual_count:,} of the {expected_count:,} weights; "
        "if it is an excerpt, add --partial"
    )
    if not observation.with_result(replace(result, is_partial=True)).find_mismatch():
        return f"all that it has is right, but {note}"
    return note if SPARSE_TABLE_RATIO * actual_count < expected_count else None


def select_analyzer_mutations(
    observation: Observation, mismatch: Mismatch | None
) -> tuple[Mutation, ...]:
    """Return the text-analysis mutations that best reproduce which terms each row contains.

    Weights are ignored. `mismatch` is that of `observation`, and directs the sampling of rows. Only
    mutations that give more sampled rows exactly their terms are kept. Return () if over half of
    the sampled cells still have a term that the mutated reference does not find.
    """
    catalogue = list_mutations(observation.oracle.formula, observation.options)
    candidates = [
        mutation for mutation in catalogue if RULES[mutation.rule].stage in ANALYZER_STAGES
    ]
    selected = select_mutations(observation, mismatch, candidates, _count_term_mismatches)
    # A mutation that merely empties the rows also lowers the count, but explains nothing.
    sample = observation.with_mutations(*selected).sample_rows(mismatch)
    if 2 * _count_unexpected_terms(sample) > len(sample.result.matrix.columns):
        return ()
    return tuple(
        mutation
        for mutation in selected
        if _corrects_some_row(observation, mismatch, selected, mutation)
    )


def _corrects_some_row(
    observation: Observation,
    mismatch: Mismatch | None,
    selected: tuple[Mutation, ...],
    mutation: Mutation,
) -> bool:
    """Return whether `mutation` raises the number of sampled rows with exactly the expected terms.

    All of `selected` is compared with `selected` minus `mutation`.
    """
    sample = observation.sample_rows(mismatch)
    others = [other for other in selected if other is not mutation]
    errors_with = _count_term_mismatches_by_row(sample.with_mutations(*selected))
    errors_without = _count_term_mismatches_by_row(sample.with_mutations(*others))
    return errors_with.count(0) > errors_without.count(0)


def list_token_length_mutations(observation: Observation) -> list[Mutation]:
    """Return the mutations of the minimum token length for an excerpt, or [] for a whole table.

    Most tokenizers keep one-letter words, and an excerpt may show that only in its weights.
    """
    if not observation.result.is_partial:
        return []
    catalogue = list_mutations(observation.oracle.formula, observation.options)
    return [mutation for mutation in catalogue if mutation.rule == "tokenize.min-length"]


def _count_row_terms(observation: Observation) -> list[Counts]:
    """Return the term counts of each transformed document, under the mutated reference."""
    batch = replace(observation.case, fit=())
    counts_by_document = get_term_counts(observation.build_reference(), batch)
    return [counts_by_document[document] for document in batch.transform]


def _count_unexpected_terms(observation: Observation) -> int:
    """Count the cells whose term the mutated reference does not find in the row's document."""
    rows = observation.result.rows
    document_counts = _count_row_terms(observation)
    pairs = zip(rows, document_counts, strict=True)
    return sum(len(row.keys() - counts.keys()) for row, counts in pairs)


def _count_term_mismatches(observation: Observation) -> int:
    """Count the unexpected and the missing terms, summed over the rows."""
    return sum(_count_term_mismatches_by_row(observation))


def _count_term_mismatches_by_row(observation: Observation) -> list[int]:
    """Count the unexpected and the missing terms of each row.

    An excerpt has no missing terms. A term that is absent from every row is not missing if it
    may have been pruned, or is so frequent that its idf may be 0.
    """
    rows = observation.result.rows
    document_counts = _count_row_terms(observation)
    required_terms: set[str] = set()
    if not observation.result.is_partial:
        required_terms.update(*rows)
        options = observation.options
        is_pruned = (
            observation.oracle.fitted_model or options["min_df"] != 1 or options["max_features"]
        )
        if not is_pruned:
            df = compute_document_frequency(document_counts)
            required_terms.update(term for term in df if df[term] < max(2, len(rows) / 2))
    return [
        len(row.keys() - counts.keys()) + len((required_terms & counts.keys()) - row.keys())
        for row, counts in zip(rows, document_counts, strict=True)
    ]


def _select_score_mutations(observation: Observation, mismatch: Mismatch) -> tuple[Mutation, ...]:
    """Return mutations that together reproduce every score of a table with no features, or ().

    A mismatch of labels selects none, because many mutations give the same labels.
    """
    if mismatch.kind != "score":
        return ()
    candidates = list_mutations(observation.oracle.formula, observation.options)
    candidates += generate_recomputed_idf_mutations(observation.build_model())
    selected = select_mutations(observation, mismatch, candidates, count_mismatching_rows)
    if selected and not observation.find_mismatch(*selected):
        return selected
    return ()


def _generate_weight_explanations(
    observation: Observation, mismatch: Mismatch
) -> Iterator[tuple[Mutation, ...]]:
    """Yield tuples of mutations that reproduce every value in the table, the likeliest first.

    The order is: other formulas, catalogued mutations, formulas with fitted parameters, a constant
    factor, moved columns, other idf values. The last two are skipped for an excerpt, or if one
    wrong quantity explains the sample. From MAX_REFIT_CHARACTERS on, the catalogue is limited to
    negation and, for an excerpt, the minimum token length.
    """
    hypotheses = {
        variant: create_formula_hypothesis(observation, variant)
        for variant in generate_candidate_formulas(observation)
    }
    # An L1 norm before the idf is an unusual way to compute c / L, so such formulas come last.
    variants = sorted(
        hypotheses,
        key=lambda variant: ("before" in variant.norm, len(hypotheses[variant].mutations)),
    )
    ranked = [hypotheses[variant] for variant in variants]
    yield from _filter_verified(
        observation, (hypothesis for hypothesis in ranked if not hypothesis.parameter_count)
    )

    if observation.case.size < MAX_REFIT_CHARACTERS:
        candidates = list_mutations(observation.oracle.formula, observation.options)
    else:
        candidates = [*list_token_length_mutations(observation), create_scaling_mutation(-1)]
    sample = observation.sample_rows(mismatch)
    plausible = filter_reproducing_mutations(sample.find_mismatch, candidates)
    yield from _filter_verified(observation, (Hypothesis([mutation]) for mutation in plausible))
    yield from _filter_verified(
        observation, (hypothesis for hypothesis in ranked if hypothesis.parameter_count)
    )
    if scaling_mutation := find_constant_factor(observation, sample):
        yield (scaling_mutation,)

    if observation.result.is_partial or solve_for_quantity(sample):
        return
    column_mutations = infer_table_column_mutations(observation, mismatch)
    yield from _filter_verified(
        observation, (Hypothesis([mutation]) for mutation in column_mutations)
    )
    for mutation in generate_table_idf_mutations(observation):
        yield (mutation,)


def _filter_verified(
    observation: Observation, hypotheses: Iterable[Hypothesis]
) -> Iterator[tuple[Mutation, ...]]:
    """Lazily yield the mutations of each of `hypotheses` that is verified on `observation`."""
    for hypothesis in hypotheses:
        if verify_hypothesis(observation, hypothesis):
            yield tuple(hypothesis.mutations)


def _diagnose_residual(observation: Observation, mismatch: Mismatch) -> Finding:
    """Return a finding for a `mismatch` that no mutation reproduces.

    A mismatch of weights gets UNKNOWN_CAUSE_RULE unless the table is whole, the sampled rows have
    the expected terms, and rounding, one quantity other than c, the tf or the norm explains it.
    Any other mismatch keeps its own rule, if it has one.
    """
    case = observation.case
    if mismatch.kind != "weight":
        return create_table_finding(mismatch.rule or UNKNOWN_CAUSE_RULE, case, mismatch)
    sample = observation.sample_rows(mismatch)
    categories = classify_mismatch(sample, sample.find_mismatch() or mismatch).keys()
    is_whole_table = not observation.result.is_partial
    if NONZERO_CELLS in categories and is_whole_table:
        terms_note = describe_term_mismatch(
            sample.case.transform, sample.compute_expected().rows, sample.result.rows
        )
        return create_table_finding(
            UNKNOWN_CAUSE_RULE, case, mismatch, f"cause unknown; {terms_note}"
        )
    solution = solve_for_quantity(sample)
    mismatch = _select_largest_difference(observation, mismatch)
    rule = UNKNOWN_CAUSE_RULE
    if is_whole_table:
        if mismatch.max_relative_error < MAX_ROUNDING_ERROR[observation.precision.dtype]:
            rule = "transform.precision"
        elif solution:
            # Other counts may come from any stage up to the tf.
            rule = UNKNOWN_CAUSE_RULE if solution.quantity == "c" else solution.rule
        elif categories <= {TF, NORM}:
            # The rule of the option `binary` is that of whichever tf is configured.
            rule = get_option_rule(
                "binary" if TF in categories else "norm", observation.build_reference()
            )
    if solution:
        return create_table_finding(rule, case, mismatch, str(solution))
    return create_table_finding(
        rule, case, mismatch, "cause unknown" if rule == UNKNOWN_CAUSE_RULE else None
    )


def create_table_finding(
    rule: str, case: Case, mismatch: Mismatch, note: str | None = None
) -> Finding:
    """Return a finding whose example is one document of `case`, with no fitted documents.

    That is the document of `mismatch.row`, or else of its first mismatching row, if any. The
    finding's copy of `mismatch` has no `row`, `rows` or `terms`.
    """
    row_indices = mismatch.rows[:1] if mismatch.row is None else [mismatch.row]
    example = replace(case, fit=()).select_rows(row_indices)
    return Finding(rule, example, replace(mismatch, row=None, rows=(), terms=()), note)
