"""Build and compare control cases, which have the term counts of a case in simple ASCII words.

Any analyzer handles such words correctly. So if a case fails and its control case passes, the
analyzer is the cause.
"""

from collections.abc import Mapping
from dataclasses import replace
from functools import lru_cache
from statistics import median
from string import ascii_lowercase
from typing import NamedTuple

from tfidf_spec.cases.adaptation import accepts_plain_words
from tfidf_spec.cases.constraints import CaseConstraints
from tfidf_spec.cases.generators.known_terms import find_unknown_word
from tfidf_spec.cases.synthetic import generate_random_words
from tfidf_spec.core.case import Case
from tfidf_spec.core.counting import get_term_counts
from tfidf_spec.core.options import TEXT_OPTIONS
from tfidf_spec.core.result import TransformResult
from tfidf_spec.diagnosis.case_edits import FILLER_WORD
from tfidf_spec.diagnosis.context import DiagnosisContext, Row
from tfidf_spec.reference import Tfidf

# The tolerance between two results of the target, as a multiple of that against the reference.
SELF_TOLERANCE_FACTOR = 4
# The spaces appended to a rearranged document whose words cannot be changed.
REARRANGED_PADDING_LENGTH = 8
# The first of these that occurs in no vocabulary term replaces all such characters.
PLACEHOLDER_CHARACTERS = "q~^|`{}"


class ControlCase(NamedTuple):
    """A case that must give the same weights as another, after its terms are mapped back."""

    case: Case
    substitutions: Mapping[str, str]  # from each replaced term to its word in `case`


class ControlMismatch(NamedTuple):
    """Where the target's results for a case and its control case differ.

    Both fields are empty if the results differ in their error kind or their row count.
    """

    row_indices: tuple[int, ...]
    terms: tuple[str, ...]


def build_control_case(
    context: DiagnosisContext, case: Case, *, rearrange: bool = False
) -> ControlCase:
    """Return a case with the term counts of `case` and simpler text, and its term substitutions.

    If the target's terms cannot be replaced by generated words, the text is only preprocessed or
    pretokenized, and there are no substitutions. `rearrange` gives a variant with other words,
    word order or spacing, on which no weight may depend; it has no effect on character n-grams that
    cannot be replaced. Raise Unsupported if the target cannot execute the substituted case.
    """
    constraints = context.constraints
    reference = context.build_reference(case)
    default_options = constraints.get_effective_options({})
    if (
        default_options["analyzer"] == "word"
        and default_options["ngram_range"] == (1, 1)
        and accepts_plain_words(constraints)
    ):
        return _substitute_terms(constraints, reference, case, rearrange)

    # The terms cannot be replaced, so only preprocessing and tokenization are done in advance.
    if reference.options.analyzer != "word":
        preprocessed_case = case.map_documents(reference.preprocess)
        return ControlCase(_replace_unknown_characters(constraints, preprocessed_case), {})
    return ControlCase(_pretokenize_documents(constraints, reference, case, rearrange), {})


def use_default_call(case: Case) -> Case:
    """Return `case` as one fit and one transform, with no prior documents and no dtype option."""
    return replace(case, call="fit", prior_documents=()).without_options("dtype")


def compare_with_control(
    context: DiagnosisContext, case: Case, control: ControlCase, *, ignore_norm_scale: bool = True
) -> ControlMismatch | None:
    """Return the rows and terms in which the target's results for `case` and `control` differ.

    Return None if they are equivalent, as two errors of one kind are. Other errors or unequal row
    counts give a mismatch with empty fields. With `ignore_norm_scale`, normalized rows may differ
    by a common factor, since the order of summation can change the norm.
    """
    result = context.executor.execute_case(case)
    control_result = context.executor.execute_case(control.case)
    if not (isinstance(result, TransformResult) and isinstance(control_result, TransformResult)):
        error_kind = None if isinstance(result, TransformResult) else result.kind
        control_error_kind = (
            None if isinstance(control_result, TransformResult) else control_result.kind
        )
        return None if error_kind == control_error_kind else ControlMismatch((), ())
    if len(result) != len(control_result):
        return ControlMismatch((), ())

    term_by_word = {word: term for term, word in control.substitutions.items()}
    control_terms = {term_by_word.get(word, word) for word in control_result.terms}
    differing_terms = set(result.terms) ^ control_terms
    tolerance = compute_self_tolerance(context, case)
    ignore_scale = ignore_norm_scale and bool(
        context.constraints.get_effective_options(case.options).get("norm")
    )
    rows_with_other_terms = []
    rows_with_other_weights = []
    row_pairs = zip(result.rows, control_result.rows, strict=True)
    for row_index, (row, row_by_word) in enumerate(row_pairs):
        control_row = {term_by_word.get(word, word): weight for word, weight in row_by_word.items()}
        if row == control_row:
            continue
        if terms := find_differing_terms(row, control_row, tolerance, ignore_scale=ignore_scale):
            differing_terms |= terms
            if row.keys() == control_row.keys():
                rows_with_other_weights.append(row_index)
            else:
                rows_with_other_terms.append(row_index)
    if not differing_terms:
        return None
    # Rows that lost or gained a term come first. The others may differ only through its idf.
    row_indices = (*rows_with_other_terms, *rows_with_other_weights)
    return ControlMismatch(row_indices, tuple(sorted(differing_terms)))


def compute_self_tolerance(context: DiagnosisContext, case: Case) -> float:
    """Return the relative error allowed between two of the target's results for `case`."""
    max_length = max(map(len, case.transform), default=0)
    return float(
        SELF_TOLERANCE_FACTOR
        * context.executor.get_precision(case).get_relative_tolerance(max_length)
    )


def find_differing_terms(
    row: Row, other_row: Row, relative_tolerance: float, *, ignore_scale: bool
) -> set[str]:
    """Return the terms that only one row has or, if there are none, those whose weights differ.

    With `ignore_scale`, the ratios of the weights are first divided by their median.
    """
    if row.keys() != other_row.keys():
        return row.keys() ^ other_row.keys()
    ratios = {term: row[term] / other_row[term] for term in row}
    scale = 1.0
    if ignore_scale and ratios:
        scale = median(ratios.values()) or 1.0
    return {term for term, ratio in ratios.items() if abs(ratio / scale - 1) > relative_tolerance}


def _substitute_terms(
    constraints: CaseConstraints, reference: Tfidf, case: Case, rearrange: bool
) -> ControlCase:
    """Return `case` with one generated word per term, and without its analyzer options.

    The vocabulary option is rewritten too. `rearrange` uses other words, in reverse order and with
    extra spaces. Raise Unsupported if `constraints` do not allow the new case.
    """
    counts_by_document = get_term_counts(reference, case)
    vocabulary = case.options.get("vocabulary") or ()
    # Terms and words are both sorted, so each term keeps its column and its rank in a tie.
    terms = sorted(set(vocabulary).union(*(counts_by_document[text] for text in case.documents)))
    substitutions = dict(zip(terms, _generate_sorted_words(len(terms), rearrange), strict=True))

    def rewrite_document(document: str) -> str:
        """Return the substitute word of each term of `document`, repeated by the term's count."""
        counts = counts_by_document[document]
        runs = [f"{substitutions[term]} " * count for term, count in counts.items()]
        if rearrange:
            return " ".join(reversed(runs))
        return "".join(runs).removesuffix(" ")

    control_case = case.map_documents(rewrite_document).without_options(*TEXT_OPTIONS)
    if vocabulary and isinstance(vocabulary, Mapping):
        columns = {substitutions[term]: column for term, column in vocabulary.items()}
        control_case = control_case.with_options(vocabulary=columns)
    elif vocabulary:
        control_case = control_case.with_options(
            vocabulary=[substitutions[term] for term in vocabulary]
        )
    return ControlCase(constraints.validate_case(control_case), substitutions)


def _pretokenize_documents(
    constraints: CaseConstraints, reference: Tfidf, case: Case, rearrange: bool
) -> Case:
    """Return `case` with each document replaced by its space-separated tokens, without stop words.

    Under a fixed vocabulary, tokens outside it become one placeholder word, provided that
    FILLER_WORD is a token. `rearrange` doubles the separators and appends spaces.
    """
    can_replace_unknown = bool(constraints.term_source.is_fixed) and (
        reference.tokenize(FILLER_WORD) == [FILLER_WORD]
    )
    vocabulary_words = get_vocabulary_words(constraints)
    placeholder = find_unknown_word(vocabulary_words)
    separator = "  " if rearrange else " "
    padding = " " * REARRANGED_PADDING_LENGTH if rearrange else ""

    def rewrite_document(document: str) -> str:
        """Return the tokens of the preprocessed `document`, without stop words, joined and padded.

        If `can_replace_unknown`, each one-word token outside the vocabulary becomes `placeholder`.
        """
        tokens = reference.remove_stop_words(reference.tokenize(reference.preprocess(document)))
        if can_replace_unknown:
            tokens = [
                token if token in vocabulary_words or " " in token else placeholder
                for token in tokens
            ]
        return separator.join(tokens) + padding

    return case.map_documents(rewrite_document)


def _replace_unknown_characters(constraints: CaseConstraints, case: Case) -> Case:
    """Replace each non-space character that is in no fixed vocabulary term by one placeholder.

    Return `case` unchanged if there is no fixed vocabulary or no unused placeholder.
    """
    alphabet = _get_vocabulary_characters(constraints)
    placeholders = [character for character in PLACEHOLDER_CHARACTERS if character not in alphabet]
    if not (alphabet and placeholders):
        return case
    translation = {
        ord(character): placeholders[0]
        for character in set("".join(case.documents))
        if character not in alphabet and not character.isspace()
    }
    return case.map_documents(lambda text: text.translate(translation))


@lru_cache(maxsize=8)
def _get_vocabulary_characters(constraints: CaseConstraints) -> set[str]:
    """Return the characters of the fixed vocabulary's terms, except the space; empty if none."""
    return set("".join(get_vocabulary_words(constraints)))


@lru_cache(maxsize=8)
def get_vocabulary_words(constraints: CaseConstraints) -> set[str]:
    """Return the words of the fixed vocabulary, with each n-gram split into its words."""
    return {word for term in constraints.term_source.vocabulary for word in term.split(" ")}


@lru_cache(maxsize=64)
def _generate_sorted_words(count: int, use_alternate_set: bool) -> list[str]:
    """Return `count` distinct lowercase words in sorted order, from one of two fixed sets."""
    if count <= len(ascii_lowercase) and not use_alternate_set:
        return [2 * letter for letter in ascii_lowercase[:count]]
    count_with_margin = count * 11 // 10 + 9  # since a few random words repeat
    # The seed determines the words, and through them the reported examples.
    generated_words = generate_random_words(f"twin {use_alternate_set}", count_with_margin)
    return sorted(list(dict.fromkeys(generated_words))[:count])
