"""Attribute a shrunk failure in the columns or the weights to a rule."""

from collections import Counter
from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace
from math import isclose, isfinite

from tfidf_spec.cases.generators.known_terms import find_unknown_word
from tfidf_spec.core.case import Case
from tfidf_spec.core.errors import Unsupported
from tfidf_spec.core.formula_metadata import UNKNOWN_TERM_VARIABLES, get_formula_metadata
from tfidf_spec.core.options import get_stage_options
from tfidf_spec.core.rules import UNKNOWN_CAUSE_RULE
from tfidf_spec.diagnosis.case_edits import (
    FILLER_WORD,
    SECOND_FILLER_WORD,
    UNRELATED_DOCUMENTS,
    remove_repeated_words,
)
from tfidf_spec.diagnosis.causes import (
    RuleAttribution,
    find_required_options,
    needs_vocabulary_option,
)
from tfidf_spec.diagnosis.classification import (
    IDF,
    NO_ROWS,
    NONZERO_CELLS,
    NORM,
    ROUNDING,
    TF,
    TF_OR_IDF,
    VOCABULARY,
)
from tfidf_spec.diagnosis.column_mapping import is_altered_by_tokenizer
from tfidf_spec.diagnosis.context import DiagnosisContext, Row
from tfidf_spec.diagnosis.control_cases import get_vocabulary_words
from tfidf_spec.diagnosis.dimensions import (
    FIT_SIZE,
    MAX_SMALL_COUNT,
    TERM_FREQUENCY,
    VOCABULARY_SIZE,
    find_large_dimensions,
)
from tfidf_spec.diagnosis.failures import Failure, probe_failure
from tfidf_spec.diagnosis.mutations.catalogue import get_option_rule
from tfidf_spec.reference import norms
from tfidf_spec.runner.finding import CAUSE_UNKNOWN_NOTE

# By stage, an option whose value selects the rule of the stage's formula.
FORMULA_OPTION_BY_STAGE = {TF: "binary", IDF: "smooth_idf", NORM: "norm"}
# By stage, the rule of a failure that needs an option which removes terms from the vocabulary.
PRUNING_RULE_BY_STAGE = {IDF: "idf.pruned", NORM: "norm.vocabulary-only"}
# By stage, the dimensions in which a large case is attributed to the rule "<stage>.large".
DIMENSIONS_BY_STAGE = {
    TF: {TERM_FREQUENCY},
    IDF: {FIT_SIZE},
    NORM: {VOCABULARY_SIZE, TERM_FREQUENCY},
}

# The relative tolerance within which two weights, or two ratios of weights, are equal.
WEIGHT_TOLERANCE = 1e-5
# The relative tolerance within which a row has length 1.
UNIT_LENGTH_TOLERANCE = 1e-6
# The relative amount by which a dropped weight may exceed the smallest weight that was kept.
DROPPED_WEIGHT_TOLERANCE = 1e-6
# A normalized weight below this is too small for its removal to change the others measurably.
NEGLIGIBLE_WEIGHT = 0.01
# The mismatching terms, and the vocabulary terms, in the probe for an idf that varies by term.
IDF_PROBE_MISMATCHING_TERM_COUNT = 2
IDF_PROBE_VOCABULARY_TERM_COUNT = 5
# A row with more terms than this is not probed for wrong counts.
MAX_PROBED_TERMS = 100
# Separates the terms of a probe for character n-grams. Few vocabularies have it.
UNKNOWN_CHARACTER = "`"
COUNT_MISMATCH_NOTE = (
    "these terms get correct weights in other text, so it counts them wrongly here"
)


def attribute_numeric_failure(context: DiagnosisContext, failure: Failure) -> RuleAttribution:
    """Return the rule, with an optional note, for a shrunk `failure` in the columns or weights.

    Further probes may be sent. The rule is the analyzer's if they show wrong counts, and
    UNKNOWN_CAUSE_RULE for a NO_ROWS failure that requires no option.
    """
    if failure.kind == ROUNDING:
        error = failure.mismatch.max_relative_error
        return RuleAttribution("transform.precision", f"the relative error here is {error:.1g}")
    required_options = find_required_options(context, failure.case)
    if failure.kind not in (VOCABULARY, NONZERO_CELLS, NO_ROWS):
        rule = _select_weighting_rule(context, failure, required_options)
        if failure.kind != NORM and _has_count_mismatch(context, failure):
            rule = get_option_rule("analyzer", context.build_reference(failure.case))
            return RuleAttribution(rule, COUNT_MISMATCH_NOTE)
        return RuleAttribution(rule)

    reference = context.build_reference(failure.case)
    vocabulary_options = [
        name for name in required_options if name in get_stage_options("vocabulary")
    ]
    if vocabulary_options:
        return RuleAttribution(get_option_rule(vocabulary_options[-1], reference))
    if failure.kind != NO_ROWS:
        return _attribute_term_failure(context, failure)
    if required_options:
        return RuleAttribution(get_option_rule(required_options[-1], reference))
    return RuleAttribution(UNKNOWN_CAUSE_RULE, CAUSE_UNKNOWN_NOTE)


def get_first_mismatching_row(context: DiagnosisContext, failure: Failure) -> tuple[Row, Row]:
    """Return the expected and actual weights of the first mismatching row, or two empty rows."""
    expected_rows, actual_rows = context.get_expected_and_actual_rows(failure.case)
    if not (failure.mismatch.rows and expected_rows):
        return {}, {}
    row_index = failure.mismatch.rows[0]
    return expected_rows[row_index], actual_rows[row_index]


def _select_weighting_rule(
    context: DiagnosisContext, failure: Failure, required_options: list[str]
) -> str:
    """Return the rule id for a `failure` with the correct terms and wrong weights. May probe.

    Once the stage (tf, idf or norm) is determined, the first that applies is: the rule of use_idf,
    if the idf is disabled or not learned; the stage's pruning rule, if a vocabulary option is
    needed; "<stage>.large", if the size is the trigger; the rule of the stage's formula.
    """
    reference = context.build_reference(failure.case)
    # Terms with equal counts are also out of proportion if the target miscounts one of them.
    is_ambiguous = failure.kind == TF_OR_IDF or (
        failure.kind == IDF and failure.mismatch.kind != "idf"
    )
    stage = _distinguish_tf_from_idf(context, failure) if is_ambiguous else failure.kind
    if stage == TF and not reference.options.norm and _normalizes_rows(context, failure):
        stage = NORM
    if (
        stage == IDF
        and is_ambiguous
        and not set(required_options).isdisjoint(get_stage_options("tf"))
    ):
        stage = TF  # the reported idf is correct, and so is the row under the default tf
    if stage == IDF and not (
        reference.options.use_idf and context.constraints.declaration.learns_vocabulary
    ):
        return get_option_rule("use_idf", reference)
    if stage in PRUNING_RULE_BY_STAGE and needs_vocabulary_option(context, failure.case):
        # A term that no fitted document contains has no idf without that option.
        fitted_terms = set[str]().union(*reference.count_terms(failure.case.fit or [""]))
        if stage == NORM or failure.mismatch.term in fitted_terms:
            return PRUNING_RULE_BY_STAGE[stage]
    if not DIMENSIONS_BY_STAGE[stage].isdisjoint(find_large_dimensions(context, failure.case)):
        if not (stage == TF and _fails_without_large_count(context, failure.case)):
            return f"{stage}.large"
    return get_option_rule(FORMULA_OPTION_BY_STAGE[stage], reference)


def _fails_without_large_count(context: DiagnosisContext, case: Case) -> bool:
    """Return whether `case` still fails at the same lengths with no count above MAX_SMALL_COUNT.

    Shrinking leaves one repeated word in a document that only needs to be long. Return False if
    the tf does not depend on L, or if the probe is unsupported.
    """
    if "L" not in get_formula_metadata(context.build_reference(case).tf_function).variables:
        return False

    def replace_repetitions(document: str) -> str:
        """Replace each occurrence of a word beyond MAX_SMALL_COUNT with a distinct filler word."""
        counts = Counter[str]()
        words = document.split()
        for index, word in enumerate(words):
            counts[word] += 1
            if counts[word] > MAX_SMALL_COUNT:
                words[index] = f"{FILLER_WORD}{index}"
        return " ".join(words)

    with suppress(Unsupported):
        probe_case = context.constraints.validate_case(case.map_documents(replace_repetitions))
        return context.find_unexplained_mismatch(probe_case) is not None
    return False


def _has_fixed_ngram_vocabulary(context: DiagnosisContext, case: Case) -> bool:
    """Return whether terms are n-grams of a fixed vocabulary, which no control case can replace."""
    options = context.build_reference(case).options
    has_ngrams = options.analyzer != "word" or options.ngram_range[1] > 1
    return has_ngrams and bool(context.constraints.term_source.is_fixed)


def _has_count_mismatch(context: DiagnosisContext, failure: Failure) -> bool:
    """Return whether probes show that the target miscounted the first mismatching row's terms.

    Each term is sent at its expected count, with a second term that fixes the scale. If all get
    correct weights, the row was computed from other counts. Return False if that cannot be tested:
    the terms are not n-grams of a fixed vocabulary, the tf uses L or max_c, the row has no unigrams
    or more than MAX_PROBED_TERMS, no second term is available, or a probe is unsupported.
    """
    case = failure.case
    reference = context.build_reference(case)
    if not (_has_fixed_ngram_vocabulary(context, case) and failure.mismatch.rows):
        return False
    if not set(UNKNOWN_TERM_VARIABLES).isdisjoint(
        get_formula_metadata(reference.tf_function).variables
    ):
        return False
    vocabulary = context.constraints.term_source.vocabulary
    if reference.options.analyzer == "word":
        separator = f" {find_unknown_word(get_vocabulary_words(context.constraints))} "
        simple_terms = [term for term in vocabulary if " " not in term]
    else:
        separator = UNKNOWN_CHARACTER
        simple_terms = [term for term in vocabulary if len(term) == 1]
    [counts] = reference.count_terms([case.transform[failure.mismatch.rows[0]]])
    probed_terms = sorted(counts.keys() & simple_terms)
    anchor = next((term for term in simple_terms if term not in counts and term.isalpha()), None)
    if anchor is None or not 0 < len(probed_terms) <= MAX_PROBED_TERMS:
        return False

    documents = [separator.join([anchor, *[term] * counts[term], ""]) for term in probed_terms]
    # A longer n-gram brings its parts into the row, so only its own weight is compared.
    ngrams = sorted((counts.keys() & vocabulary).difference(probed_terms))
    ngram_counts = {term: counts[term] for term in ngrams}
    with suppress(Unsupported):
        probe_case = context.constraints.validate_case(case.with_documents(*documents))
        if context.find_unexplained_mismatch(probe_case):
            return False
        return _have_correct_weights(context, case, ngram_counts, anchor, separator)
    return False


def _have_correct_weights(
    context: DiagnosisContext, case: Case, counts: dict[str, int], anchor: str, separator: str
) -> bool:
    """Return whether each term, sent at its count, has the expected weight ratio to `anchor`.

    Each probe document joins `anchor` and the repeated term with `separator`. Return True if
    `counts` is empty, and False if either weight is missing.
    """
    if not counts:
        return True
    documents = [separator.join([anchor, *[term] * c, ""]) for term, c in counts.items()]
    expected_rows, actual_rows = context.get_expected_and_actual_rows(
        case.with_documents(*documents)
    )
    for term, expected, actual in zip(counts, expected_rows, actual_rows, strict=False):
        if not {term, anchor} <= expected.keys() & actual.keys():
            return False
        expected_ratio = expected[term] / expected[anchor]
        if not isclose(actual[term] / actual[anchor], expected_ratio, rel_tol=WEIGHT_TOLERANCE):
            return False
    return bool(actual_rows)


def _have_own_columns(context: DiagnosisContext, case: Case, terms: Collection[str]) -> bool:
    """Return whether each of `terms` gets a weight in its column when it is a whole document.

    Return False if the probe is unsupported or returns no rows.
    """
    with suppress(Unsupported):
        _, actual_rows = context.get_expected_and_actual_rows(case.with_documents(*terms))
        pairs = zip(terms, actual_rows, strict=False)
        return bool(actual_rows) and all(term in row for term, row in pairs)
    return False


def _attribute_term_failure(context: DiagnosisContext, failure: Failure) -> RuleAttribution:
    """Attribute a VOCABULARY or NONZERO_CELLS `failure` that needs no vocabulary option.

    Probes may select a rule of the norm, n-grams, tokenizer, pruning, tf or idf, or
    vocabulary.large. Otherwise it is vocabulary.columns for permuted columns or a NONZERO_CELLS
    failure with finite weights, and vocabulary.terms for a VOCABULARY failure.
    """
    case = failure.case
    expected_row, actual_row = get_first_mismatching_row(context, failure)
    large_dimensions = find_large_dimensions(context, case)
    reference = context.build_reference(case)
    term = failure.mismatch.term or ""
    is_finite = all(map(isfinite, actual_row.values()))

    if failure.kind == NONZERO_CELLS and reference.options.norm:
        if _drops_smallest_weights(context, case, expected_row, actual_row):
            return RuleAttribution("norm.large", "the smallest weights of the row are dropped")
        if not expected_row:
            has_token = any(reference.count_terms(case.transform))
            fails_without_norm = probe_failure(context, NONZERO_CELLS, case.with_options(norm=None))
            divides_by_zero = fails_without_norm is None and not is_finite
            if fails_without_norm is False or divides_by_zero or not has_token:
                return RuleAttribution("norm.zero-row")

    if failure.kind == NONZERO_CELLS and _has_fixed_ngram_vocabulary(context, case):
        unshared_terms = sorted(expected_row.keys() ^ actual_row.keys())
        if unshared_terms and not large_dimensions:
            if _have_own_columns(context, case, unshared_terms):
                return RuleAttribution(get_option_rule("analyzer", reference))

    is_permuted = expected_row and sorted(expected_row.values()) == sorted(actual_row.values())
    if failure.mismatch.kind == "order" or is_permuted:
        return RuleAttribution("vocabulary.large" if large_dimensions else "vocabulary.columns")
    if reference.options.analyzer != "word" or " " in term:
        return RuleAttribution(get_option_rule("analyzer", reference))
    if (
        context.constraints.term_source.is_fixed
        and term not in actual_row
        and is_altered_by_tokenizer(context, term)
    ):
        return RuleAttribution("tokenize.stop-words" if term.isalpha() else "tokenize.words")
    configured_options = [
        name for name in get_stage_options("vocabulary") if name in context.constraints.base_options
    ]
    if configured_options and context.constraints.prunes_vocabulary:
        return RuleAttribution(get_option_rule(configured_options[-1], reference))
    if large_dimensions.keys() & {VOCABULARY_SIZE, FIT_SIZE}:
        return RuleAttribution("vocabulary.large")
    if failure.kind != NONZERO_CELLS:
        return RuleAttribution("vocabulary.terms")
    if TERM_FREQUENCY in large_dimensions:
        return RuleAttribution("tf.large")
    if not is_finite:
        return RuleAttribution(UNKNOWN_CAUSE_RULE, CAUSE_UNKNOWN_NOTE)
    if actual_row.keys() < expected_row.keys() and _passes_at_higher_idf(context, case):
        return RuleAttribution("idf.product", "the term gets its weight in a larger corpus")
    return RuleAttribution("vocabulary.columns")


def _passes_at_higher_idf(context: DiagnosisContext, case: Case) -> bool:
    """Return whether `case` has no NONZERO_CELLS failure once unrelated documents join the fit.

    They raise the idf of its terms. Return False if `case` uses no idf or the probe is unsupported.
    """
    if not context.build_reference(case).options.use_idf:
        return False
    larger_case = replace(case, fit=case.fit + UNRELATED_DOCUMENTS)
    return probe_failure(context, NONZERO_CELLS, larger_case) is False


def _drops_smallest_weights(
    context: DiagnosisContext, case: Case, expected_row: Row, actual_row: Row
) -> bool:
    """Return whether `actual_row` lacks only the smallest weights, as a result of normalization.

    The norm is the cause if the failure disappears in a probe with norm=None. If that is
    unsupported, it is inferred from the weights. Return False if `actual_row` is empty.
    """
    if not (actual_row and actual_row.keys() < expected_row.keys()):
        return False
    max_dropped = max(abs(expected_row[term]) for term in expected_row.keys() - actual_row.keys())
    min_kept = min(abs(expected_row[term]) for term in actual_row)
    if max_dropped > min_kept * (1 + DROPPED_WEIGHT_TOLERANCE):
        return False
    fails_without_norm = probe_failure(context, NONZERO_CELLS, case.with_options(norm=None))
    if fails_without_norm is not None:
        return not fails_without_norm

    # The norm cannot be disabled. A term dropped before it would have made the others larger.
    is_dropped_after_norm = max_dropped > NEGLIGIBLE_WEIGHT and all(
        isclose(weight, expected_row[term], rel_tol=WEIGHT_TOLERANCE)
        for term, weight in actual_row.items()
    )
    return (
        is_dropped_after_norm
        or len(actual_row) > MAX_SMALL_COUNT
        or max_dropped < NEGLIGIBLE_WEIGHT
    )


def _normalizes_rows(context: DiagnosisContext, failure: Failure) -> bool:
    """Return whether the target gives two probe rows both L1 length 1 or both L2 length 1.

    The probe uses the options of `failure`. Return False if it is unsupported or yields no rows.
    """
    document = failure.case.transform[failure.mismatch.rows[0]]
    probe_case = failure.case.with_documents(
        f"{document} {document} {FILLER_WORD}", f"{FILLER_WORD} {SECOND_FILLER_WORD}"
    )
    with suppress(Unsupported):
        _, actual_rows = context.get_expected_and_actual_rows(probe_case)
        for compute_length in (norms.compute_l1_norm, norms.compute_l2_norm):
            lengths = (compute_length(row.values()) for row in actual_rows)
            if all(isclose(length, 1, rel_tol=UNIT_LENGTH_TOLERANCE) for length in lengths):
                return bool(actual_rows)
    return False


def _distinguish_tf_from_idf(context: DiagnosisContext, failure: Failure) -> str:
    """Return TF or IDF, whichever stage further probes show to be the cause of `failure`.

    If every count is 1, only the idf can put terms out of proportion. Only the idf depends on n.
    """
    case = failure.case
    declaration = context.constraints.declaration
    if context.is_length_mismatch_confirmed and context.detect_length_mismatch(case):
        return TF

    documents = tuple(map(remove_repeated_words, case.transform))
    if declaration.new_documents:
        unit_count_case = replace(case, transform=documents)
    else:
        unit_count_case = case.with_documents(*documents)
    is_disproportionate = probe_failure(context, IDF, unit_count_case)
    if not is_disproportionate and probe_failure(context, TF_OR_IDF, unit_count_case) is False:
        return TF
    if not declaration.learns_vocabulary:
        return IDF if _error_varies_by_term(context, failure) else TF
    if is_disproportionate:
        return IDF

    # Additional documents of the same lengths change n and leave avg_L unchanged.
    reference = context.build_reference(case)
    token_lists = (reference.tokenize(reference.preprocess(text)) for text in case.fit)
    filler_documents = tuple(
        " ".join(FILLER_WORD for _ in reference.remove_stop_words(tokens)) for tokens in token_lists
    )
    doubled_case = replace(case, fit=case.fit + filler_documents)
    ratio = _compute_weight_ratio(context, failure, case)
    doubled_ratio = _compute_weight_ratio(context, failure, doubled_case)
    return TF if isclose(ratio, doubled_ratio, rel_tol=WEIGHT_TOLERANCE) else IDF


def _compute_weight_ratio(context: DiagnosisContext, failure: Failure, case: Case) -> float:
    """Return actual / expected in `case` for the mismatching cell of `failure`, or 1 if absent."""
    with suppress(Unsupported, LookupError):
        expected_rows, actual_rows = context.get_expected_and_actual_rows(case)
        row_index = failure.mismatch.rows[0]
        term = str(failure.mismatch.term)
        return actual_rows[row_index][term] / expected_rows[row_index][term]
    return 1


def _error_varies_by_term(context: DiagnosisContext, failure: Failure) -> bool:
    """Return whether a few mismatching and vocabulary terms are out of proportion at count 1.

    They are sent as one document. Return False if the probe is unsupported.
    """
    terms = [
        str(failure.mismatch.term),
        *failure.mismatch.terms[:IDF_PROBE_MISMATCHING_TERM_COUNT],
        *context.constraints.term_source.vocabulary[:IDF_PROBE_VOCABULARY_TERM_COUNT],
    ]
    document = f" {FILLER_WORD} ".join(dict.fromkeys(terms))
    return bool(probe_failure(context, IDF, replace(failure.case, transform=(document,))))
