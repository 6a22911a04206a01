"""Identify a mutation of the reference that reproduces the target's results."""

from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from itertools import chain, islice

from tfidf_spec.cases.adaptation import adapt_case
from tfidf_spec.cases.generators import known_terms
from tfidf_spec.comparison.mismatch import Mismatch
from tfidf_spec.core.case import Case
from tfidf_spec.core.errors import Unsupported
from tfidf_spec.core.options import build_reference
from tfidf_spec.diagnosis.case_edits import find_special_characters
from tfidf_spec.diagnosis.classification import TF_OR_IDF
from tfidf_spec.diagnosis.column_mapping import infer_artefact_column_mutations
from tfidf_spec.diagnosis.context import SMALL_CASE_SIZE, DiagnosisContext
from tfidf_spec.diagnosis.failures import ANALYZER, Failure, split_into_failures
from tfidf_spec.diagnosis.held_out import (
    FORMULA_PROBE_DOCUMENTS,
    affects_weighting,
    score_mutation,
    verify_mutation,
)
from tfidf_spec.diagnosis.identification import identify_by_probing
from tfidf_spec.diagnosis.idf_estimation import estimate_artefact_idf
from tfidf_spec.diagnosis.mutations.formulas import FormulaVariant
from tfidf_spec.diagnosis.mutations.matching import filter_reproducing_mutations
from tfidf_spec.diagnosis.mutations.mutation import Mutation
from tfidf_spec.diagnosis.shrinking import Shrinker
from tfidf_spec.diagnosis.table_hypotheses import measure_constant_factor
from tfidf_spec.diagnosis.truncation_search import detect_truncation

# Above this case size, no mutation is searched for.
MAX_SIZE_TO_IDENTIFY_MUTATION = 20 * SMALL_CASE_SIZE
# Of the mutations that reproduce a failure, the number that are scored on other cases.
MAX_SCORED_CANDIDATES = 40
# The rows of a model's probe case that may yield no mutation before the search ends.
MAX_UNIDENTIFIED_ROWS = 20
# The additional corpora on which a formula that fits the first probes is confirmed.
CONFIRMATION_CORPUS_COUNT = 3

# Pairs of a mutation and a shrunk failure that shows it.
type Discoveries = Iterator[tuple[Mutation, Failure]]


def run_initial_probes(context: DiagnosisContext) -> tuple[FormulaVariant | None, Discoveries]:
    """Return (the other formula that the target follows or None, mutations that probes reveal).

    The formula is always None for a fitted model. The iterator lazily yields (mutation, failure)
    pairs. The caller must confirm each mutation in `context` before it advances.
    """
    if context.executor.oracle.fitted_model:
        return None, _discover_model_mutations(context)
    return _discover_formula_mutations(context)


def identify_mutation(context: DiagnosisContext, failure: Failure) -> Mutation | None:
    """Return a new mutation that reproduces `failure` and is verified on other cases, or None.

    Prefer the candidate that the probe cases support best. If none is verified, try mutations whose
    parameters are measured from the target. Return None without a search if the case exceeds
    MAX_SIZE_TO_IDENTIFY_MUTATION, its call is not "fit", the baseline does not use the reference,
    or the confirmed mutations leave no mismatch or only one of labels.
    """
    case = failure.case
    if case.size > MAX_SIZE_TO_IDENTIFY_MUTATION or case.call != "fit":
        return None
    if not context.executor.baseline.uses_reference:
        return None
    confirmed = context.get_applicable_mutations(case)
    compare_with_mutation = partial(context.compare_case, case, *confirmed)
    mismatch = compare_with_mutation()
    if mismatch is None or mismatch.kind == "label":  # many mutations give the same label
        return None

    confirmed_descriptions = {mutation.description for mutation in context.confirmed_mutations}
    candidates = [
        mutation
        for mutation in context.get_candidate_mutations(case)
        if mutation.description not in confirmed_descriptions
    ]
    column_mutations = []
    if failure.kind == ANALYZER:
        # The control case has shown that the weighting is not the cause.
        candidates = [mutation for mutation in candidates if not affects_weighting(mutation)]
    elif context.executor.oracle.fitted_model and mismatch.kind == "weight":
        # A missing column can look like many analyzer mutations, so it competes with them.
        column_mutations = infer_artefact_column_mutations(context, *confirmed)

    reproducing = filter_reproducing_mutations(
        compare_with_mutation, chain(column_mutations, candidates)
    )
    scores = {
        mutation: score_mutation(context, mutation, case)
        for mutation in islice(reproducing, MAX_SCORED_CANDIDATES)
    }
    supported = [mutation for mutation, score in scores.items() if score > 0]
    supported.sort(key=scores.__getitem__, reverse=True)
    measured = chain(column_mutations, _measure_mutations(context, failure, mismatch, confirmed))
    with suppress(Unsupported):
        for mutation in chain(supported, measured):
            if verify_mutation(context, mutation, case):
                return mutation
    return None


def _discover_model_mutations(context: DiagnosisContext) -> Discoveries:
    """Yield (mutation, shrunk failure) from the mismatching rows of a fitted model's probe case.

    Each of its rows triggers few bugs, whereas a real document can trigger several at once. The
    caller must confirm each mutation before advancing. Stop when no mismatch is unexplained, or the
    unsuccessful attempts reach MAX_UNIDENTIFIED_ROWS or the number of mismatching rows.
    """
    probe_case = known_terms.build_probe_case(context.constraints)
    unidentified_count = 0
    unidentified_triggers: list[set[str]] = []  # the special characters of those attempts
    while unidentified_count < MAX_UNIDENTIFIED_ROWS:
        mismatch = context.find_unexplained_mismatch(probe_case)
        if mismatch is None or len(mismatch.rows) <= unidentified_count:
            return
        # The attempts are spread evenly over the mismatching rows.
        row_index = mismatch.rows[unidentified_count * len(mismatch.rows) // MAX_UNIDENTIFIED_ROWS]
        if failures := split_into_failures(context, probe_case.select_rows([row_index])):
            shrunk_failure = Shrinker(context, failures[0]).shrink_failure()
            trigger = find_special_characters(shrunk_failure.case) - {" "}
            if trigger not in unidentified_triggers:
                if mutation := identify_mutation(context, shrunk_failure):
                    yield mutation, shrunk_failure
                    unidentified_triggers.clear()  # which the mutation may have masked
                    continue
                if trigger:
                    unidentified_triggers.append(trigger)
        unidentified_count += 1


def _discover_formula_mutations(
    context: DiagnosisContext,
) -> tuple[FormulaVariant | None, Discoveries]:
    """Return (the other formula that the target follows or None, the mutations that form it).

    The formula is also None if it contradicts an option that the target was sent. The iterator
    yields (mutation, example failure) pairs only if there are several mutations, since then none
    reproduces a result alone, and only if together they reproduce the probe case.
    """
    constraints = context.constraints
    formulas = identify_by_probing(
        context.executor, constraints, validation_corpus_count=CONFIRMATION_CORPUS_COUNT
    ).matching_formulas
    probe_case = adapt_case(Case(FORMULA_PROBE_DOCUMENTS, FORMULA_PROBE_DOCUMENTS), constraints)
    reference = build_reference(constraints.formula, probe_case.options)
    if not formulas:
        return None, iter(())
    formula = formulas[0]
    default_options = constraints.get_effective_options({})
    mutations = formula.build_mutations(reference, default_options)
    if not mutations:
        return None, iter(())
    mismatch = context.compare_case(probe_case)
    if mismatch is None:
        return None, iter(())

    # A formula that contradicts an option that the target was sent is a bug, not an alternative.
    sent_options = {
        name: value for name, value in default_options.items() if constraints.accepts_option(name)
    }
    is_consistent = all(
        sent_options.get(name, value) == value for name, value in formula.parameters
    )
    alternative_formula = formula if is_consistent else None
    if len(mutations) == 1 or context.compare_case(probe_case, *mutations):
        return alternative_formula, iter(())

    def build_example(mutation: Mutation) -> Failure:
        """Return a shrunk failure that remains when all mutations but `mutation` are applied.

        If none remains, return the unshrunk failure of the whole probe case.
        """
        ablated_context = DiagnosisContext(context.executor, constraints)
        ablated_context.confirmed_mutations = [
            other for other in mutations if other is not mutation
        ]
        failures = split_into_failures(ablated_context, probe_case)
        if not failures:
            return Failure(TF_OR_IDF, probe_case, mismatch)
        return Shrinker(ablated_context, failures[0]).shrink_failure()

    return alternative_formula, ((mutation, build_example(mutation)) for mutation in mutations)


def _measure_mutations(
    context: DiagnosisContext, failure: Failure, mismatch: Mismatch, confirmed: list[Mutation]
) -> Iterator[Mutation]:
    """Lazily yield mutations with measured parameters: a factor, idf values, then a truncation.

    The first two are tried only if `mismatch` is row-level and not about a missing or extra term.
    """
    if mismatch.is_row_level and not mismatch.is_term_presence_mismatch:
        if scaling_mutation := _measure_constant_factor(context, failure.case):
            yield scaling_mutation
        if idf_mutation := estimate_artefact_idf(context, *confirmed):
            yield idf_mutation
    if truncation_mutation := detect_truncation(context, failure.case):
        yield truncation_mutation


def _measure_constant_factor(context: DiagnosisContext, case: Case) -> Mutation | None:
    """Return a mutation that multiplies every weight by the factor that `case` shows, or None.

    It is None too if the probe cases do not support that factor.
    """
    observation = context.observe_case(case)
    mutation = measure_constant_factor(observation) if observation else None
    return mutation if mutation and score_mutation(context, mutation, case) > 0 else None
