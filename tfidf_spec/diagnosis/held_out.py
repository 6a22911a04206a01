"""Verify a mutation on a live target, with cases that were not used to select it."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from itertools import chain
from typing import NamedTuple

from tfidf_spec.cases.adaptation import adapt_case
from tfidf_spec.cases.constraints import CaseConstraints
from tfidf_spec.cases.generators import known_terms
from tfidf_spec.cases.golden import load_golden_cases
from tfidf_spec.comparison.mismatch import Mismatch, compare_results
from tfidf_spec.comparison.oracle import ExpectedResult
from tfidf_spec.core.case import Case
from tfidf_spec.core.errors import Unsupported
from tfidf_spec.core.options import OPTIONS, TF_ONLY_OPTIONS, is_same_value
from tfidf_spec.core.rules import RULES, STAGES
from tfidf_spec.diagnosis.case_edits import generate_variations
from tfidf_spec.diagnosis.context import DiagnosisContext
from tfidf_spec.diagnosis.grouping import ANALYZER_STAGES
from tfidf_spec.diagnosis.mutations.mutation import Mutation, apply_mutations

WEIGHTING_STAGES = STAGES[4:]  # tf and every later stage

# In a mutation's score, the value of a case that it explains. One that it only changes costs 1.
EXPLAINED_CASE_SCORE = 2
# In a mutation's score against a fitted model, the cost of a passing row that it makes fail.
BROKEN_ROW_PENALTY = 10
MAX_WIDE_PROBE_ROWS = 30

# Counts and df values that are varied enough to distinguish all known formulas.
FORMULA_PROBE_DOCUMENTS = (
    "aa bb bb cc cc cc dd dd dd dd dd " + "hh " * 12,
    "aa aa bb ee",
    "aa ff",
    "aa bb ee gg",
    "aa",
    "aa cc ff ff",
    "ii",
)
# Tokens added to two probe documents, since a quantized length is exact in short documents.
LONG_PROBE_PADDING_COUNTS = (39, 299)


class Predictions(NamedTuple):
    """Of the cases whose expected result a mutation changes, the number with each outcome."""

    explained_count: int = 0  # they fail without the mutation, and pass with it
    unexplained_count: int = 0  # they fail either way, possibly through another bug
    # Whether the mutation makes a case fail that passes, or changes terms that are correct.
    is_refuted: bool = False
    has_other_terms: bool = False  # whether an unexplained case has terms that it does not give


def affects_weighting(mutation: Mutation) -> bool:
    """Return whether the rule of `mutation` belongs to the tf stage or a later one."""
    return RULES[mutation.rule].stage in WEIGHTING_STAGES


def score_mutation(context: DiagnosisContext, mutation: Mutation, example: Case) -> int:
    """Score how well other cases support `mutation`, which reproduces `example`; <= 0 rejects it.

    Against a fitted model, the rows of its probe case are scored. Otherwise `example` and each
    golden case of the stage that it explains add 2, and each that it only changes subtracts 1. The
    score is 0 if one refutes it, or if it affects the weighting and fails the formula probe.
    """
    if context.executor.oracle.fitted_model:
        return _score_mutation_on_model(
            context, mutation, *context.get_applicable_mutations(example)
        )
    if affects_weighting(mutation) and not _reproduces_formula_probe(context, mutation, example):
        return 0
    predictions = _test_predictions(
        context, mutation, _generate_golden_cases(context.constraints, mutation, example)
    )
    if predictions.is_refuted:
        return 0
    # Another bug may keep some of the changed cases failing, but not most of them.
    explained_count = 1 + predictions.explained_count  # including `example`
    return EXPLAINED_CASE_SCORE * explained_count - predictions.unexplained_count


def verify_mutation(context: DiagnosisContext, mutation: Mutation, example: Case) -> bool:
    """Return whether `mutation` reproduces `example`, acts alone too, and predicts new cases.

    The new cases are `example` with other text or option values or, if the mutation changes none
    of those, the golden cases of its stage. It must explain at least one and no fewer than it
    leaves unexplained, be refuted by none, and give the target's terms in each variation.
    """
    if context.compare_case(example, *context.get_applicable_mutations(example), mutation):
        return False
    if not _has_effect_alone(context, mutation, example):
        return False  # it only compensates for an inexact mutation that was confirmed earlier
    variations = chain(generate_variations(example), _vary_option_values(example))
    predictions = _test_predictions(context, mutation, variations)
    if predictions.has_other_terms:
        return False
    if predictions == Predictions():
        golden_cases = _generate_golden_cases(context.constraints, mutation, example)
        predictions = _test_predictions(context, mutation, golden_cases)
    min_explained_count = max(predictions.unexplained_count, 1)
    return not predictions.is_refuted and predictions.explained_count >= min_explained_count


def _has_effect_alone(context: DiagnosisContext, mutation: Mutation, example: Case) -> bool:
    """Return whether `mutation`, with no other, changes how `example` or a probe case compares.

    The probe is that of a fitted model, or else the golden cases of the stage of `mutation`.
    """
    probe_cases: Iterable[Case]
    if context.executor.oracle.fitted_model:
        probe_cases = [known_terms.build_probe_case(context.constraints)]
    else:
        probe_cases = _generate_golden_cases(context.constraints, mutation, example)
    for case in chain([example], probe_cases):
        with suppress(Unsupported):
            if context.compare_case(case, mutation) != context.compare_case(case):
                return True
    return False


def _vary_option_values(case: Case) -> Iterator[Case]:
    """Yield `case` with each other test value of each numeric option that it sets."""
    for name, value in case.options.items():
        if not OPTIONS[name].is_enumerated and isinstance(value, int | float):
            for other_value in OPTIONS[name].values:
                if not is_same_value(other_value, value):
                    yield case.with_options(**{name: other_value})


def _test_predictions(
    context: DiagnosisContext, mutation: Mutation, cases: Iterator[Case]
) -> Predictions:
    """Execute `cases`, and count the failing ones that `mutation` explains or only changes.

    Skip those that are unsupported or that it does not apply to. If it makes any mismatch more
    severe, or a passing case fail, stop and return only is_refuted=True, with zero counts.
    """
    explained_count = unexplained_count = 0
    has_other_terms = False
    for case in cases:
        with suppress(Unsupported):
            case = context.constraints.validate_case(case)
            if not mutation.is_applicable(context.constraints.get_effective_options(case.options)):
                continue
            mismatch_before = context.find_unexplained_mismatch(case)
            mismatch_after = context.compare_case(
                case, *context.get_applicable_mutations(case), mutation
            )
            if _get_severity(mismatch_after) > _get_severity(mismatch_before):
                return Predictions(is_refuted=True)
            if mismatch_before is None:
                continue
            if mismatch_after is None:
                explained_count += 1
            elif mismatch_after != mismatch_before:
                unexplained_count += 1
                has_other_terms |= mismatch_after.is_term_presence_mismatch
    return Predictions(explained_count, unexplained_count, has_other_terms=has_other_terms)


def _get_severity(mismatch: Mismatch | None) -> int:
    """Return 0 for no mismatch, 1 for other values of the expected terms, and 2 for any other."""
    if mismatch is None:
        return 0
    return 1 if mismatch.is_value_mismatch and not mismatch.is_term_presence_mismatch else 2


@lru_cache(maxsize=256)
def _score_mutation_on_model(
    context: DiagnosisContext, mutation: Mutation, *confirmed: Mutation
) -> int:
    """Score `mutation` by the rows of the model's probe case; 0 or less rejects it.

    Many terms have one idf, so a row of two terms can fit by chance. A mutation is therefore also
    rejected if it affects the weighting and scores below 0 on rows with many distinct terms.
    `confirmed` are the mutations that `context` applies, passed only as part of the cache key.
    """
    score = _score_rows(context, known_terms.build_probe_case(context.constraints), mutation)
    if score > 0 and affects_weighting(mutation):
        if _score_rows(context, _build_wide_probe(context.constraints), mutation) < 0:
            return 0
    return score


@lru_cache(maxsize=2)
def _build_wide_probe(constraints: CaseConstraints) -> Case:
    """Return a case of up to MAX_WIDE_PROBE_ROWS documents, sampled evenly from the term groups.

    Each document contains several distinct terms of the model's vocabulary. The result is cached.
    """
    _, _, case = known_terms.build_term_group_case(constraints, strided=True)
    row_count = len(case.transform)
    return case.select_rows(range(0, row_count, row_count // MAX_WIDE_PROBE_ROWS + 1))


def _score_rows(context: DiagnosisContext, probe_case: Case, mutation: Mutation) -> int:
    """Return explained - changed - BROKEN_ROW_PENALTY * broken, counting rows of `probe_case`.

    With `mutation` added to the confirmed ones, an explained row starts to pass, a changed row
    fails with other values, and a broken row starts to fail. Return 0 if the reference rejects the
    case with or without it. A model's options cannot be disabled, so other bugs affect some rows.
    """
    confirmed = context.get_applicable_mutations(probe_case)
    expected_before, failing_before = _compare_rows(context, probe_case, *confirmed)
    expected_after, failing_after = _compare_rows(context, probe_case, *confirmed, mutation)
    if isinstance(expected_before, ValueError) or isinstance(expected_after, ValueError):
        return 0
    change = compare_results(
        expected_before, expected_after, context.executor.get_precision(probe_case)
    )
    changed_rows = set(change.rows) if change else set()
    explained_rows = failing_before - failing_after
    still_failing_rows = failing_before & failing_after & changed_rows
    broken_rows = failing_after - failing_before
    return len(explained_rows) - len(still_failing_rows) - BROKEN_ROW_PENALTY * len(broken_rows)


@lru_cache(maxsize=4)
def _compare_rows(
    context: DiagnosisContext, probe_case: Case, *mutations: Mutation
) -> tuple[ExpectedResult | ValueError, set[int]]:
    """Return the expected result of `probe_case` under `mutations`, and the failing row indices.

    All row indices are returned if the target's result has no values to compare.
    """
    expected = context.executor.get_expected(probe_case, apply_mutations(*mutations))
    mismatch = context.executor.compare_with_expected(probe_case, expected)
    if mismatch is None:
        return expected, set()
    if mismatch.is_value_mismatch:
        return expected, set(mismatch.rows)
    return expected, set(range(len(probe_case.transform)))


def _reproduces_formula_probe(context: DiagnosisContext, mutation: Mutation, case: Case) -> bool:
    """Return whether `mutation` reproduces the formula probe with the weighting options of `case`.

    Return True if the target does not support that probe.
    """
    options = {
        name: value
        for name, value in case.options.items()
        if OPTIONS[name].stage in WEIGHTING_STAGES
    }
    documents = [*FORMULA_PROBE_DOCUMENTS, "aa bb bb zz"]
    if "b" in context.constraints.default_options:  # the formula uses the document length
        documents += ["aa bb " + "zz " * count for count in LONG_PROBE_PADDING_COUNTS]
    with suppress(Unsupported):
        probe_case = adapt_case(
            Case(FORMULA_PROBE_DOCUMENTS, tuple(documents), options), context.constraints
        )
        return (
            context.compare_case(
                probe_case, *context.get_applicable_mutations(probe_case), mutation
            )
            is None
        )
    return True


def _generate_golden_cases(
    constraints: CaseConstraints, mutation: Mutation, case: Case
) -> Iterator[Case]:
    """Yield the golden edge cases of the stage of `mutation`.

    The analyzer stages count as one. Each case is built with all options of `case`, and again with
    only its use_idf and norm; the golden case's options take precedence. Cases that are
    unsupported, apply only to Python classes or expect a rejection are skipped. If `case` is ASCII,
    only ASCII cases are yielded, since an unknown bug may cancel this one on other text.
    """
    is_ascii_case = "".join(case.documents).isascii()
    stage = RULES[mutation.rule].stage
    stages = ANALYZER_STAGES if stage in ANALYZER_STAGES else (stage,)
    idf_and_norm_options = {
        name: value for name, value in case.options.items() if name in TF_ONLY_OPTIONS
    }
    option_sets = [case.options]
    if idf_and_norm_options != case.options:
        option_sets.append(idf_and_norm_options)
    for example in load_golden_cases("edges"):
        if RULES[example.rule].stage not in stages or example.python or example.expect.rejected:
            continue
        golden_case = example.build_original_case(tf_only=False)
        for options in option_sets:
            merged_options = {**options, **golden_case.options}
            with suppress(Unsupported):
                related_case = adapt_case(replace(golden_case, options=merged_options), constraints)
                if not is_ascii_case or "".join(related_case.documents).isascii():
                    yield related_case
