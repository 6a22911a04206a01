"""Find the terms that never get a weight, or whose weight appears in another term's column."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any, NamedTuple

from tfidf_spec.cases.adaptation import get_substitute_terms
from tfidf_spec.cases.generators.known_terms import iter_vocabulary_bigrams
from tfidf_spec.comparison.mismatch import Mismatch
from tfidf_spec.core.case import Case
from tfidf_spec.core.display import quote_text, truncate_text
from tfidf_spec.core.errors import Unsupported
from tfidf_spec.core.result import TransformResult
from tfidf_spec.core.rules import UNKNOWN_CAUSE_RULE
from tfidf_spec.diagnosis.context import DiagnosisContext
from tfidf_spec.diagnosis.mutations.matching import Observation
from tfidf_spec.diagnosis.mutations.mutation import Mutation, RowMethod
from tfidf_spec.reference import Model, Tfidf
from tfidf_spec.reference.norms import Row
from tfidf_spec.reference.vocabulary import Counts

# Maps each misplaced term to the term whose column gets its weight, or to None if it is dropped.
type ColumnMapping = Mapping[str, str | None]

MAX_TERM_WIDTH = 40
MAX_DROPPED_NGRAMS = 3  # if more are dropped, and no unigram is, the analyzer is the likelier cause
# Classes of terms that one bug may affect as a whole, by the phrase that describes them.
TERM_CLASSES: dict[str, Callable[[str], bool]] = {
    "outside ASCII": lambda term: not term.isascii(),
    "of digits": str.isdecimal,
    "with a space": lambda term: " " in term,
}


class SparseColumn(NamedTuple):
    row_indices: list[int]
    weights: list[float]


@lru_cache(maxsize=1)
def infer_artefact_column_mutations(
    context: DiagnosisContext, *confirmed_mutations: Mutation
) -> list[Mutation]:
    """Send each vocabulary term as a document, and return mutations for the misplaced terms.

    The mutations are unverified alternatives. Return [] if no term is misplaced, or if text
    analysis is what drops the terms. `confirmed_mutations` are those that `context` applies, and
    are passed only to be part of the cache key.
    """
    vocabulary = context.constraints.term_source.vocabulary
    observation = context.observe_case(
        context.constraints.validate_case(Case.from_documents(*sorted(vocabulary, key=len)))
    )
    mismatch = observation.find_mismatch() if observation else None
    if not (observation and mismatch):
        return []
    mapping = _infer_column_mapping(observation, mismatch)
    dropped_terms = [term for term, destination in mapping.items() if destination is None]
    if dropped_terms and _are_dropped_by_analyzer(context, dropped_terms):
        return []
    rule = "vocabulary.terms" if len(dropped_terms) == len(mapping) else "vocabulary.columns"
    return _create_column_mutations(rule, mapping, list(vocabulary))


def infer_table_column_mutations(observation: Observation, mismatch: Mismatch) -> list[Mutation]:
    """Return two unverified alternative mutations that move or drop the terms of `mismatch`.

    Return [] if no term is found to be misplaced. If terms are only dropped the rule is unknown,
    since a table does not show at which stage.
    """
    mapping = _infer_column_mapping(observation, mismatch)
    rule = "vocabulary.columns" if any(mapping.values()) else UNKNOWN_CAUSE_RULE
    return _create_column_mutations(rule, mapping, observation.compute_expected().terms)


def _create_column_mutations(
    rule: str, mapping: ColumnMapping, vocabulary: list[str]
) -> list[Mutation]:
    """Return one mutation that applies `mapping` to the counts and one that applies it to the row.

    Both cite `rule`; `vocabulary` is only for their description. Return [] if `mapping` is empty.
    """
    if not mapping:
        return []

    def remap_counts(tfidf: Tfidf, original: RowMethod, model: Model, counts: Counts) -> Row:
        """Return the row of `original` with `mapping` applied to `counts` before the weighting."""
        return original(model, _apply_mapping(counts, mapping))

    def remap_weights(tfidf: Tfidf, original: RowMethod, model: Model, counts: Counts) -> Row:
        """Return the row of `original` with `mapping` applied to its final weights."""
        return _apply_mapping(original(model, counts), mapping)

    description = _describe_mapping(mapping, vocabulary)
    return [
        Mutation("moved-columns", rule, description, Tfidf.compute_row, override, is_general=False)
        for override in (remap_counts, remap_weights)
    ]


def is_altered_by_tokenizer(context: DiagnosisContext, word: str) -> bool:
    """Return whether the target drops or splits `word` before it looks it up in the vocabulary.

    Return False if the probes show neither, or if the target cannot run them.
    """
    bigrams = (
        term for term in iter_vocabulary_bigrams(context.constraints) if word not in term.split()
    )
    bigram = next(bigrams, "")
    ascii_term = get_substitute_terms(context.constraints)[0]
    # Each probe document contains its term only if `word`, or one of its characters, is removed.
    term_by_document = {bigram.replace(" ", f" {word} "): bigram}
    for character in re.sub("[a-z]", "", word):
        term_by_document[f"{ascii_term}{character}"] = ascii_term
    try:
        expected_rows, actual_rows = context.get_expected_and_actual_rows(
            Case.from_documents(*term_by_document)
        )
    except Unsupported:
        return False
    probes = zip(term_by_document.values(), expected_rows, actual_rows, strict=False)
    return any(term in actual and term not in expected for term, expected, actual in probes)


def _infer_column_mapping(observation: Observation, mismatch: Mismatch) -> ColumnMapping:
    """Map each misplaced term of `mismatch` to the term whose column has its weights, or to None.

    None means that the term is dropped. The shortest terms come first, and ambiguous ones are
    omitted. An expected column is paired with an actual column that is nonzero in the same rows;
    several such columns are paired in order of their weights.
    """
    expected = observation.compute_expected()
    terms = set(mismatch.terms).intersection(expected.terms)
    expected_columns = _extract_columns(expected, terms)
    actual_columns = _extract_columns(observation.result, terms)

    unpaired_by_rows = defaultdict[tuple[int, ...], list[str]](list)
    for name in sorted(actual_columns, key=lambda name: (actual_columns[name], name), reverse=True):
        unpaired_by_rows[tuple(actual_columns[name].row_indices)].append(name)
    mapping: dict[str, str | None] = {}
    for term in sorted(
        expected_columns,
        key=lambda term: (term not in actual_columns, expected_columns[term], term),
    ):
        if candidates := unpaired_by_rows[tuple(expected_columns[term].row_indices)]:
            mapping[term] = candidates.pop()

    # An actual column that is still unpaired may hold the weights of several terms.
    unpaired_rows = {
        name: set(actual_columns[name].row_indices)
        for names in unpaired_by_rows.values()
        for name in names
    }
    for term in expected_columns.keys() - mapping.keys():
        row_indices = expected_columns[term].row_indices
        candidates = [
            name
            for name in observation.result.rows[row_indices[0]]
            if name in unpaired_rows and unpaired_rows[name].issuperset(row_indices)
        ]
        if len(candidates) <= 1 and unpaired_rows.get(term, set()).isdisjoint(row_indices):
            mapping[term] = candidates[0] if candidates else None

    shortest_first = sorted(mapping, key=lambda term: (len(term), term))
    return {term: mapping[term] for term in shortest_first if mapping[term] != term}


def _extract_columns(result: TransformResult, terms: set[str]) -> dict[str, SparseColumn]:
    """Return the column of each of `terms` that has a weight in `result`."""
    columns = defaultdict[str, SparseColumn](lambda: SparseColumn([], []))
    for row_index, row in enumerate(result.rows):
        for term in terms.intersection(row):
            columns[term].row_indices.append(row_index)
            columns[term].weights.append(row[term])
    return dict(columns)


def _are_dropped_by_analyzer(context: DiagnosisContext, dropped_terms: list[str]) -> bool:
    """Return whether text analysis, and not the vocabulary, probably loses `dropped_terms`.

    With a character analyzer, it does if they exceed a tenth of the vocabulary. Otherwise the first
    unigram is probed; without one, it does if they number more than MAX_DROPPED_NGRAMS.
    """
    if context.constraints.get_effective_options({})["analyzer"] != "word":
        return 10 * len(dropped_terms) > len(context.constraints.term_source.vocabulary)
    unigrams = [term for term in dropped_terms if " " not in term]
    if unigrams:
        return is_altered_by_tokenizer(context, unigrams[0])
    return len(dropped_terms) > MAX_DROPPED_NGRAMS


def _apply_mapping(values: Mapping[str, Any], mapping: ColumnMapping) -> dict[str, Any]:
    """Return a copy of `values` with its terms renamed by `mapping`, summing those that coincide.

    A term that maps to None is dropped, and one that is not in `mapping` is kept.
    """
    remapped: Counter[str] = Counter()
    for term, value in values.items():
        destination = mapping.get(term, term)
        if destination is not None:
            remapped[destination] += value
    return remapped


def _describe_mapping(mapping: ColumnMapping, vocabulary: list[str]) -> str:
    """Describe the first entry of a non-empty `mapping`, and how many terms it affects.

    For a single entry, give the term's column index in `vocabulary` in place of the count. If the
    terms are exactly its non-ASCII, numeric or multi-word terms, name that class.
    """
    term, destination = next(iter(mapping.items()))
    quoted_term = truncate_text(quote_text(term), MAX_TERM_WIDTH)
    if destination is None:
        example = f"{quoted_term} never gets a weight"
    else:
        quoted_destination = truncate_text(quote_text(destination), MAX_TERM_WIDTH)
        example = f"{quoted_term} lands in the column of {quoted_destination}"
    if len(mapping) == 1:
        return f"{example}; it is column {vocabulary.index(term):,}"
    for phrase, is_in_class in TERM_CLASSES.items():
        if set(filter(is_in_class, vocabulary)) == mapping.keys():
            return f"{example}, and it is so for all {len(mapping):,} terms {phrase}"
    return f"{example}, and at least {len(mapping):,} terms go astray"
