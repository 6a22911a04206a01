"""Identify a target's formula: send probe cases, and keep the formulas that give its results."""

from dataclasses import dataclass, field

import numpy as np

from tfidf_spec.cases.adaptation import adapt_case
from tfidf_spec.cases.constraints import CaseConstraints
from tfidf_spec.cases.synthetic import generate_uniform_numbers
from tfidf_spec.core.case import Case
from tfidf_spec.core.display import format_documents_literal, format_value_pair, truncate_text
from tfidf_spec.core.errors import Unsupported
from tfidf_spec.core.result import ErrorResult
from tfidf_spec.diagnosis.formula_search import (
    WeightSample,
    count_fitted_parameters,
    create_formula_hypothesis,
    find_matching_idfs,
    generate_candidate_formulas,
    reproduces_result,
)
from tfidf_spec.diagnosis.mutations.formulas import FormulaVariant
from tfidf_spec.diagnosis.mutations.matching import Observation
from tfidf_spec.diagnosis.verification import verify_hypothesis
from tfidf_spec.runner.executor import CaseExecutor

# Lowercase ASCII words that no stop list or stemmer changes.
WORDS = ("oak", "elm", "fir", "yew", "gum", "teak", "larch", "birch")
VALIDATION_CORPUS_COUNT = 8
VALIDATION_CORPUS_SIZES = (13, 120, 4)
VALIDATION_TERM_COUNTS = (1, 1, 2, 9, 40, 300)
MAX_VALIDATION_ROWS = 10
MAX_EVIDENCE_WEIGHTS = 9


def _build_document(*counts: int) -> str:
    """Return a document in which WORDS[i] occurs `counts[i]` times."""
    return " ".join(word for word, c in zip(WORDS, counts, strict=False) for _ in range(c))


# Counts from 1 to 11 and df from 1 to n, with equal counts at unequal df.
PROBE_CORPUS = (
    _build_document(1, 2, 3, 5, 7),
    _build_document(0, 1, 1, 1, 1),
    _build_document(0, 0, 4, 1, 1, 1),
    _build_document(0, 0, 0, 1, 2),
    _build_document(0, 0, 0, 11, 1, 0, 3),
    _build_document(0, 0, 0, 0, 1, 1, 1, 0),
    _build_document(0, 0, 0, 0, 1),
    _build_document(0, 0, 2, 0, 2, 2),
    _build_document(0, 0, 0, 0, 3),
)
# Only an out-of-vocabulary word distinguishes tf = c / L from an L1 norm before the idf.
OUT_OF_VOCABULARY_CASE = Case(PROBE_CORPUS, (_build_document(2, 1, 0, 0, 0, 0, 0, 3),))


@dataclass
class Identification:
    """The result of a formula search."""

    # The formulas that give every observed weight, the preferred one first.
    matching_formulas: list[FormulaVariant] = field(default_factory=list)
    # The idf expressions that fit, if no complete formula does.
    idf_expressions: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    # The dependencies that the observed weights are too uniform to determine.
    undetermined: list[str] = field(default_factory=list)
    evidence_lines: list[str] = field(default_factory=list)  # printed if no formula fits
    validation_count: int = 0  # the number of further corpora that confirmed the formulas
    # A formula that fits the first probe, and the observation that refutes it.
    nearest: tuple[FormulaVariant, Observation] | None = None


def _observe_case(executor: CaseExecutor, constraints: CaseConstraints, case: Case) -> Observation:
    """Run `case` on the target, adapted to the user's options if there are any.

    Raise Unsupported if the case cannot be run or the target returns an error.
    """
    case = (
        adapt_case(case, constraints)
        if constraints.configured_values
        else constraints.validate_case(case)
    )
    result = executor.execute_case(case)
    if isinstance(result, ErrorResult):
        raise Unsupported(result.message)
    return Observation.from_result(executor, case, result)


def _filter_by_weights(
    variants: list[FormulaVariant], observation: Observation
) -> list[FormulaVariant]:
    """Return the `variants` that give the observed weights, ignoring any reported idf values."""
    weights_only = observation.without_idf()
    return [variant for variant in variants if reproduces_result(weights_only, variant)]


def identify_from_observation(observation: Observation) -> Identification:
    """Return the simplest known formulas that give the observed weights, with no new request.

    Reported idf values are ignored. If no formula fits, the result holds a table of some weights
    and, for a target that fits its own idf, the idf expressions that match.
    """
    weights_only = observation.without_idf()
    variants = [
        variant
        for variant in generate_candidate_formulas(observation)
        if verify_hypothesis(weights_only, create_formula_hypothesis(observation, variant))
    ]
    if variants:
        return rank_formulas(observation, variants)
    return Identification(
        idf_expressions=find_matching_idfs(observation) if observation.oracle.target_fits else [],
        evidence_lines=_format_weight_table(observation),
    )


def rank_formulas(observation: Observation, variants: list[FormulaVariant]) -> Identification:
    """Return an Identification of those verified `variants` with the fewest fitted parameters.

    The configured formula comes first, then profiles, with BM25 last in each group. The result
    also names what the weights are too uniform to determine. `variants` must not be empty.
    """
    counts = {variant: count_fitted_parameters(observation, variant) for variant in variants}
    min_count = min(counts.values())
    simplest = [variant for variant in variants if counts[variant] == min_count]
    configured = FormulaVariant.from_tfidf(observation.build_reference())
    simplest.sort(
        key=lambda variant: (
            variant != configured,
            not variant.find_profiles(),
            bool(variant.parameters),
        )
    )
    return Identification(simplest, undetermined=_describe_constant_quantities(observation))


def _describe_constant_quantities(observation: Observation) -> list[str]:
    """Return a phrase for each of c and df that has one known value in all nonzero weights.

    Return [] if the weight sample does not cover every nonzero weight.
    """
    sample = WeightSample(observation)
    if len(sample.weights) < np.count_nonzero(observation.result.matrix.weights):
        return []  # the other weights may have further values
    phrases = []
    for stage, name in (("tf", "c"), ("idf", "df")):
        values = set(sample.get_quantity(name).tolist())
        if len(values) == 1 and 0 not in values:  # df is 0 if it is unknown
            phrases.append(
                f"how {stage} depends on {name}, since every nonzero weight has"
                f" {name} = {values.pop():g}"
            )
    return phrases


def identify_by_probing(
    executor: CaseExecutor,
    constraints: CaseConstraints,
    validation_corpus_count: int = VALIDATION_CORPUS_COUNT,
) -> Identification:
    """Identify the target's formula on a probe corpus, and validate it on further corpora.

    If nothing fits the probe corpus, try BM25 on rare terms, without validation. If no formula
    remains, the result has `evidence_lines` and no `matching_formulas`. Raise Unsupported if the
    target cannot run a probe, other than the one with an out-of-vocabulary word.
    """
    observations = [_observe_case(executor, constraints, Case(PROBE_CORPUS, PROBE_CORPUS))]
    identification = identify_from_observation(observations[0])
    if not identification.matching_formulas:
        return _identify_bm25_on_rare_terms(executor, constraints) or identification

    variants = identification.matching_formulas
    for seed in range(validation_corpus_count):
        observation = _observe_case(executor, constraints, _build_validation_case(seed))
        observations.append(observation)
        remaining = _filter_by_weights(variants, observation)
        if not remaining:
            evidence_lines = _format_counterexample(variants[0], observation)
            return Identification(evidence_lines=evidence_lines, nearest=(variants[0], observation))
        variants = remaining

    notes = []
    matching_reported_idf = [
        variant
        for variant in variants
        if all(reproduces_result(observation, variant) for observation in observations)
    ]
    if matching_reported_idf:
        variants = matching_reported_idf
    else:
        notes.append("the idf that it reports is not the one in its weights")

    try:
        observation = _observe_case(executor, constraints, OUT_OF_VOCABULARY_CASE)
    except Unsupported:
        notes.append("it does not transform documents with unseen words")
    else:
        if remaining := _filter_by_weights(variants, observation):
            variants = remaining
        else:
            notes.append("unseen words change its rows in a way that the formula does not")
    return Identification(variants, notes=notes, validation_count=validation_corpus_count)


def _identify_bm25_on_rare_terms(
    executor: CaseExecutor, constraints: CaseConstraints
) -> Identification | None:
    """Search for a BM25 formula on a corpus with every df below n / 2. Return None if none fits.

    Robertson's idf is negative for more frequent terms, and each library treats that differently.
    Formulas with a clamped idf are excluded, and the result's note restricts it to such rare terms.
    Raise Unsupported if the target cannot run the corpus.
    """
    corpus = PROBE_CORPUS + tuple(f"zq{letter} zr{letter}" for letter in "abcdefghijklm")
    observation = _observe_case(executor, constraints, Case(corpus, corpus))
    variants = [
        variant
        for variant in identify_from_observation(observation).matching_formulas
        if variant.parameters and "max" not in variant.idf
    ]
    if not variants:
        return None
    note = "this holds only for terms in fewer than half of the documents"
    return Identification(variants, notes=[note])


def _build_validation_case(seed: int) -> Case:
    """Return a pseudo-random case, fixed by `seed`, with other n, df and counts than PROBE_CORPUS.

    It fits on the documents and an empty one, and transforms the first MAX_VALIDATION_ROWS.
    """
    n = VALIDATION_CORPUS_SIZES[seed % len(VALIDATION_CORPUS_SIZES)]
    draws = (
        generate_uniform_numbers(f"identify {seed}", n * len(WORDS) * 2)
        .reshape(n, len(WORDS), 2)
        .tolist()
    )
    documents = []
    for document_draws in draws:
        counts = []
        for word_index, (count_draw, presence_draw) in enumerate(document_draws):
            is_present = presence_draw < (word_index + 1) / len(WORDS)
            count = VALIDATION_TERM_COUNTS[int(len(VALIDATION_TERM_COUNTS) * count_draw)]
            counts.append(count if is_present else 0)
        documents.append(_build_document(*counts))
    return Case((*documents, ""), tuple(documents[:MAX_VALIDATION_ROWS]))


def _format_weight_table(observation: Observation) -> list[str]:
    """Return the lines of a table of up to MAX_EVIDENCE_WEIGHTS weights, with c, L, df and n."""
    sample = WeightSample(observation)
    lines = ["  Some of its weights:", "  document  count   L  df   n  weight"]
    cells = sample.observed_cells[:MAX_EVIDENCE_WEIGHTS]
    for cell, weight in zip(cells, sample.weights, strict=False):
        quantities = "{row:>8} {c:>6g} {L:>3g} {df:>3g} {n:>3g}".format(**cell)
        lines.append(f"  {quantities}  {weight:.9g}")
    return lines


def _format_counterexample(variant: FormulaVariant, observation: Observation) -> list[str]:
    """Return two lines: a weight of `observation` that `variant` does not give, and the corpus.

    The corpus is truncated. `variant` must not reproduce the observed weights.
    """
    mutations = variant.build_mutations(observation.build_reference(), observation.options)
    mismatch = observation.without_idf().find_mismatch(*mutations)
    assert mismatch is not None
    expected, actual = format_value_pair(mismatch.expected, mismatch.actual)
    difference = f"{mismatch.term!r} is {actual}, not {expected}"
    return [
        f"  It fits small inputs, but on a fresh corpus {difference}:",
        f"  {truncate_text(format_documents_literal(observation.case.fit))}",
    ]
