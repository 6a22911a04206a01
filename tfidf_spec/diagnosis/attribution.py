"""Build the finding for a shrunk failure: the narrowest rule that it violates, and the evidence."""

from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace

from tfidf_spec.cases.catalogue import ConformanceCase
from tfidf_spec.comparison.mismatch import Mismatch
from tfidf_spec.core.case import Case
from tfidf_spec.core.errors import Unsupported
from tfidf_spec.core.options import OptionValues
from tfidf_spec.core.rules import RULES
from tfidf_spec.diagnosis.analyzer_rules import attribute_analyzer_failure, describe_term_mismatch
from tfidf_spec.diagnosis.black_box import attribute_black_box_failure
from tfidf_spec.diagnosis.case_edits import (
    extract_lowercase_words,
    find_special_characters,
    substitute_words,
)
from tfidf_spec.diagnosis.causes import (
    Cause,
    RuleAttribution,
    SizeTrigger,
    find_required_options,
    needs_vocabulary_option,
)
from tfidf_spec.diagnosis.character_sweep import find_affected_characters
from tfidf_spec.diagnosis.classification import IDF, NONZERO_CELLS, TF, TF_OR_IDF, VOCABULARY
from tfidf_spec.diagnosis.context import SMALL_CASE_SIZE, DiagnosisContext
from tfidf_spec.diagnosis.control_cases import build_control_case
from tfidf_spec.diagnosis.dimensions import (
    DIMENSIONS,
    DOCUMENT_LENGTH,
    FIT_SIZE,
    WORD_LENGTH,
    find_large_dimensions,
)
from tfidf_spec.diagnosis.failures import ANALYZER, BLACK_BOX, Failure, find_failure, probe_failure
from tfidf_spec.diagnosis.mutations.mutation import Mutation
from tfidf_spec.diagnosis.numeric_rules import attribute_numeric_failure
from tfidf_spec.diagnosis.quantity_solver import (
    QUANTITY_NAMES,
    QuantitySolution,
    solve_for_quantity,
)
from tfidf_spec.diagnosis.rule_triggers import select_rule
from tfidf_spec.reference.formulas import BM25_OPTIONS
from tfidf_spec.runner.finding import Finding

# From this case size on, words are not substituted to test whether their spelling is the trigger.
MAX_SIZE_TO_TEST_SPELLING = 1000
# From this case size on, the formula is not solved for a wrong quantity.
MAX_SIZE_TO_SOLVE = 50 * SMALL_CASE_SIZE
# Every df from 1 to n, with counts of 1, which few errors in the tf affect.
DF_PROBE_DOCUMENTS = ("aa bb cc dd", "aa bb cc", "aa bb", "aa")

# By stage, the dimensions that take precedence as the size trigger of a failure in the text.
PREFERRED_DIMENSIONS = {"tokenize": [WORD_LENGTH, DOCUMENT_LENGTH], "ngrams": [DOCUMENT_LENGTH]}
# The failure kinds whose trigger can be a character or a word.
TEXT_TRIGGERED_KINDS = (ANALYZER, BLACK_BOX)


def build_cause(
    context: DiagnosisContext,
    original_failure: Failure,
    shrunk_failure: Failure,
    prior_attribution: RuleAttribution | None,
    conformance_case: ConformanceCase,
) -> Cause:
    """Probe the target, and return the finding and triggers of `shrunk_failure` as a Cause.

    No mutation reproduces the failure. `original_failure` is the failure in `conformance_case`
    before shrinking. A `prior_attribution` replaces the search for a rule, but the rule may still
    be refined. A VOCABULARY failure that comes from a wrong idf is replaced by that IDF failure.
    """
    failure = _find_underlying_idf_failure(context, shrunk_failure) or shrunk_failure
    case = failure.case
    solution = None
    # Under pruning, another term's idf can look like a wrong df.
    if prior_attribution is None and not needs_vocabulary_option(context, case):
        solution = _solve_for_quantity(context, original_failure, failure)

    characters: set[str] = set()
    character_note = None
    if failure.kind == ANALYZER and prior_attribution is None:
        characters, character_note = find_affected_characters(context, case)
    elif failure.kind in TEXT_TRIGGERED_KINDS:
        characters = find_special_characters(case) - {" "}

    attribution = prior_attribution or _attribute_failure(context, failure, solution)
    size_trigger = _find_size_trigger(context, failure, attribution.rule)
    depends_on_spelling = not characters and _depends_on_spelling(context, failure)

    notes = [attribution.note]
    if solution and solution.is_from_example:
        notes.append(str(solution))
    if failure.kind in (ANALYZER, NONZERO_CELLS) and size_trigger is None:
        notes.append(_describe_example_terms(context, case))
    if size_trigger and not depends_on_spelling:
        unit = DIMENSIONS[size_trigger.dimension].unit
        notes.append(f"the smallest failing case found has {size_trigger.value:,} {unit}")
    notes.append(character_note)

    rule = select_rule(context, attribution.rule, conformance_case, failure)
    finding = _build_finding(context, rule, _restore_bm25_parameters(context, failure))
    finding.note = "; ".join(filter(None, notes)) or None
    finding.stage = attribution.stage or finding.stage
    return Cause(
        finding,
        failure,
        required_options=find_required_options(context, case),
        size_trigger=None if depends_on_spelling else size_trigger,
        trigger_characters=characters,
        trigger_words=extract_lowercase_words(case) if depends_on_spelling else set(),
        failure_kinds={original_failure.kind, failure.kind},
    )


def build_mutation_finding(
    context: DiagnosisContext, mutation: Mutation, failure: Failure
) -> Finding:
    """Return the finding with the rule and description of `mutation`, and `failure` as example.

    If `mutation` alone does not reproduce the shrunk case, the example is its control case,
    provided that this fails and `mutation` alone reproduces it.
    """
    with suppress(Unsupported):
        example_case = failure.case
        if context.compare_case(example_case, mutation):
            example_case = build_control_case(context, example_case).case
        mismatch = context.compare_case(example_case)
        if mismatch and not context.compare_case(example_case, mutation):
            failure = Failure(failure.kind, example_case, mismatch)

    failure = _restore_bm25_parameters(context, failure, mutation)
    rule = mutation.rule
    if mutation.fixed_vocabulary_rule and not context.constraints.declaration.learns_vocabulary:
        rule = mutation.fixed_vocabulary_rule
    finding = _build_finding(context, rule, failure)
    finding.hint = mutation.description
    finding.mutation_id = mutation.id if mutation.is_general else None
    if failure.mismatch.is_term_presence_mismatch:
        finding.note = _describe_example_terms(context, failure.case)
    elif "one_byte(" in mutation.id:  # a quantized length, whose value is worth reporting
        if solution := _solve_case(context, TF, failure.case, ["L"], is_quantity_confirmed=True):
            finding.note = str(solution)
    return finding


def _describe_example_terms(context: DiagnosisContext, case: Case) -> str | None:
    """Return a note on the first document of `case` whose terms are not the unmutated reference's.

    Return None if there is none, or if the target returned no rows.
    """
    _, actual_rows = context.get_expected_and_actual_rows(case)
    expected_rows = context.executor.require_expected(case).rows
    return describe_term_mismatch(case.transform, expected_rows, actual_rows)


def _attribute_failure(
    context: DiagnosisContext, failure: Failure, solution: QuantitySolution | None
) -> RuleAttribution:
    """Return the rule and note for the shrunk `failure`, from the probes for its kind.

    Unless the kind is BLACK_BOX, a mismatch that already has a rule keeps it. `solution`, the wrong
    formula quantity if one was found, refines the rule of a numeric failure.
    """
    if failure.kind == BLACK_BOX:
        return attribute_black_box_failure(context, failure)
    if failure.mismatch.rule:
        return RuleAttribution(failure.mismatch.rule)
    if failure.kind == ANALYZER:
        return attribute_analyzer_failure(context, failure)
    if solution is None:
        return attribute_numeric_failure(context, failure)

    if solution.quantity in ("L", "avg_L"):
        return RuleAttribution(solution.rule)
    solved_stage = solution.rule.partition(".")[0]
    attribution = attribute_numeric_failure(context, failure._replace(kind=solved_stage))
    if solution.quantity in ("n", "df") and "large" not in attribution.rule:
        return RuleAttribution(solution.rule)
    return attribution


def _find_size_trigger(
    context: DiagnosisContext, failure: Failure, rule: str
) -> SizeTrigger | None:
    """Return a dimension in which the shrunk `failure` is large, with its value; None if none is.

    For an ANALYZER or BLACK_BOX failure, a tokenize `rule` prefers word length, then document
    length, and an ngrams `rule` prefers document length. Otherwise DIMENSIONS gives the order.
    """
    large_dimensions = find_large_dimensions(context, failure.case)
    preferred_names = []
    if failure.kind in TEXT_TRIGGERED_KINDS:
        preferred_names = PREFERRED_DIMENSIONS.get(RULES[rule].stage, [])
    for name in [*preferred_names, *large_dimensions]:
        if name in large_dimensions:
            return SizeTrigger(name, large_dimensions[name])
    return None


def _depends_on_spelling(context: DiagnosisContext, failure: Failure) -> bool:
    """Return whether `failure` disappears when its words are replaced by others of equal length.

    Return False without a probe if its kind is neither ANALYZER nor BLACK_BOX, the vocabulary is
    fixed, or the case size reaches MAX_SIZE_TO_TEST_SPELLING.
    """
    if failure.kind not in TEXT_TRIGGERED_KINDS or context.constraints.term_source.is_fixed:
        return False
    if failure.case.size >= MAX_SIZE_TO_TEST_SPELLING:
        return False
    return probe_failure(context, failure.kind, substitute_words(failure.case)) is False


def _solve_for_quantity(
    context: DiagnosisContext, original_failure: Failure, shrunk_failure: Failure
) -> QuantitySolution | None:
    """Return the one wrong quantity (n, df, c, L or avg_L) that explains the weights, or None.

    The original case selects the quantity, since it is too large to fit by chance. The shrunk case
    supplies the reported values where it can, and is used alone if the original's size reaches
    MAX_SIZE_TO_SOLVE. Return None if both reach it, or the kind is not TF, IDF or TF_OR_IDF.
    """
    kind = shrunk_failure.kind
    if kind not in (TF, IDF, TF_OR_IDF):
        return None
    shrunk_case = shrunk_failure.case
    if shrunk_failure.mismatch.kind == "idf":
        # The rows of the shrunk case may have no weight for the term whose idf is wrong.
        shrunk_case = replace(shrunk_case, transform=(str(shrunk_failure.mismatch.term),))

    if original_failure.case.size >= MAX_SIZE_TO_SOLVE:
        if shrunk_case.size >= MAX_SIZE_TO_SOLVE:
            return None
        return _solve_case(context, kind, shrunk_case, QUANTITY_NAMES)
    original_solution = _solve_case(context, kind, original_failure.case, QUANTITY_NAMES)
    if original_solution is None:
        # The original case may have a single df, which cannot verify a wrong n.
        probe_case = shrunk_case.with_documents(*DF_PROBE_DOCUMENTS)
        if kind != TF and _solve_case(context, kind, probe_case, ["n"]):
            return _solve_case(context, kind, shrunk_case, ["n"], is_quantity_confirmed=True)
        return None
    shrunk_solution = _solve_case(
        context, kind, shrunk_case, [original_solution.quantity], is_quantity_confirmed=True
    )
    return shrunk_solution or original_solution._replace(is_from_example=False)


def _solve_case(
    context: DiagnosisContext,
    kind: str,
    case: Case,
    quantities: Collection[str],
    *,
    is_quantity_confirmed: bool = False,
) -> QuantitySolution | None:
    """Execute `case`, with norm=None if possible, and find which of `quantities` is wrong.

    Return None if `case` is unsupported, the target returns an error, or there is no solution in
    the stage of the failure `kind`. `is_quantity_confirmed` is passed to `solve_for_quantity`.
    """
    with suppress(Unsupported, ValueError):
        case = context.constraints.validate_case(
            case.with_options(**context.constraints.filter_options({"norm": None}))
        )
        if observation := context.observe_case(case):
            if kind != TF:
                observation = observation.without_idf()
            solution = solve_for_quantity(
                observation, quantities, is_quantity_confirmed=is_quantity_confirmed
            )
            if solution and (kind == TF_OR_IDF or solution.rule.startswith(kind)):
                return solution
    return None


def _find_underlying_idf_failure(context: DiagnosisContext, failure: Failure) -> Failure | None:
    """Return the IDF failure that a VOCABULARY `failure` has without min_df and max_df, or None.

    Only a case with more than MAX_SMALL_COUNT fitted documents is probed: a df that is wrong in a
    large corpus makes correct bounds keep the wrong terms.
    """
    if failure.kind == VOCABULARY and FIT_SIZE in find_large_dimensions(context, failure.case):
        unbounded_case = failure.case.without_options("min_df", "max_df").with_options(use_idf=True)
        with suppress(Unsupported):
            return find_failure(context, IDF, unbounded_case)
    return None


def _get_configured_bm25_parameters(context: DiagnosisContext) -> OptionValues:
    """Return the values that the user set for k1 and b, by name."""
    constraints = context.executor.constraints
    options = constraints.get_effective_options({})
    return {name: options[name] for name in BM25_OPTIONS if name in constraints.configured_values}


def _restore_bm25_parameters(
    context: DiagnosisContext, failure: Failure, *mutations: Mutation
) -> Failure:
    """Return `failure` with the user's k1 and b, which shrinking may have reset to the defaults.

    Return it unchanged unless it then fails in the same term, and `mutations` still reproduce it.
    """
    parameters = _get_configured_bm25_parameters(context)
    if all(failure.case.options.get(name) == value for name, value in parameters.items()):
        return failure
    with suppress(Unsupported):
        case = context.constraints.validate_case(failure.case.with_options(**parameters))
        mismatch = context.compare_case(case)
        if mismatch and mismatch.term == failure.mismatch.term:
            if not (mutations and context.compare_case(case, *mutations)):
                return Failure(failure.kind, case, mismatch)
    return failure


def _build_finding(context: DiagnosisContext, rule: str, failure: Failure) -> Finding:
    """Return a finding for `rule` that compares the case of `failure` with the unmutated reference.

    Below SMALL_CASE_SIZE, the example omits each option that affects neither the reported values
    nor whether they are unexplained, except a k1 or b that the user set.
    """
    case = failure.case
    mismatch = context.compare_case(case) or failure.mismatch
    if case.size < SMALL_CASE_SIZE:
        for name in failure.case.options:
            if name in _get_configured_bm25_parameters(context):
                continue
            with suppress(Unsupported):
                simpler_case = context.constraints.validate_case(case.without_options(name))
                simpler_mismatch = context.compare_case(simpler_case)
                if simpler_mismatch and _have_same_reported_values(simpler_mismatch, mismatch):
                    if context.find_unexplained_mismatch(simpler_case):
                        case = simpler_case
    return Finding(rule, case, replace(mismatch, rows=(), terms=()))


def _have_same_reported_values(first: Mismatch, second: Mismatch) -> bool:
    """Return whether the kind, term, expected and actual value are equal, with NaN equal to NaN."""
    first_values = (first.kind, first.term, first.expected, first.actual)
    second_values = (second.kind, second.term, second.expected, second.actual)
    return repr(first_values) == repr(second_values)
