"""Computes the expected result of a case with the reference implementation."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import log
from typing import Any

import numpy as np

from tfidf_spec.core.case import Case
from tfidf_spec.core.counting import get_term_counts
from tfidf_spec.core.options import build_reference
from tfidf_spec.core.result import FloatArray, SparseRows, TransformResult, index_terms
from tfidf_spec.reference import Formula, Model, Tfidf
from tfidf_spec.reference.norms import Row
from tfidf_spec.reference.vocabulary import Counts


@dataclass(frozen=True, kw_only=True, eq=False)
class ExpectedResult(TransformResult):
    """An expected result, with the data that determines its tolerance."""

    # For each row, the number of rounding errors that it may accumulate.
    rounding_counts: FloatArray
    # For each column, the factor by which its idf amplifies a rounding error.
    condition_numbers: FloatArray | None = None
    # Whether terms tie at the max_features cutoff, so that other vocabularies are valid too.
    has_tied_terms: bool = False
    # Whether the column order must match too.
    is_ordered: bool = False
    n: int = 0
    avg_L: float = 0
    avg_unique_L: float = 0


@dataclass(frozen=True)
class FitResult:
    """A fitted reference model, with cached values that each of its transforms needs."""

    model: Model
    has_tied_terms: bool = False  # whether terms tie at the max_features cutoff

    @cached_property
    def column_by_term(self) -> dict[str, int]:
        """The column index of each term."""
        return index_terms(self.model.terms)

    @cached_property
    def idf(self) -> FloatArray:
        """The idf of each column."""
        return np.fromiter(self.model.idf.values(), np.float64)

    @cached_property
    def condition_numbers(self) -> FloatArray | None:
        """For each column, the factor by which its idf amplifies rounding errors.

        An idf near 0 is the difference of two logarithms, so it loses relative precision. The
        factor is 0 unless 0 < |idf| < 1. None if there is no such idf, or if n is unknown.
        """
        is_small = (self.idf != 0) & (abs(self.idf) < 1)
        if not (self.model.n and is_small.any()):
            return None
        magnitudes = np.where(is_small, abs(self.idf), 1)
        return np.where(is_small, 2 * (1 + log(self.model.n)) / magnitudes, 0)


class Oracle:
    """Computes expected results under one formula."""

    def __init__(
        self, formula: Formula, model: Model | None = None, target_fits: bool = True
    ) -> None:
        """Create an oracle for `formula`. With a fitted `model`, it never fits but uses that.

        `target_fits` is False for a target that is sent its vocabulary and idf. A mutated reference
        then takes them from the unmodified one.
        """
        self.formula = formula
        self.target_fits = target_fits
        self.fitted_model = FitResult(model) if model else None

    def compute_expected(
        self, case: Case, reference_class: type[Tfidf] = Tfidf, preferred_terms: Sequence[str] = ()
    ) -> ExpectedResult:
        """Return the result of `case` under `reference_class`, which is Tfidf or a mutation of it.

        `preferred_terms` win any tie at the max_features cutoff. Raise ValueError if the case is
        one that an implementation must reject.
        """
        steps = build_reference(self.formula, case.options, reference_class)
        if case.call == "string":
            steps.count_terms(case.fit[0])  # raises, since a string is not a list of documents
        counts_by_document = get_term_counts(steps, case)
        if self.target_fits or reference_class is Tfidf:
            fit_steps = steps
            fit_counts_by_document = counts_by_document
        else:
            fit_steps = build_reference(self.formula, case.options)
            fit_counts_by_document = get_term_counts(fit_steps, case)
        fit_result = self.fitted_model
        if fit_result is None:
            fit_counts = _CountsSequence(fit_counts_by_document, case.fit)
            fit_result = _fit_model(fit_steps, fit_counts, preferred_terms)

        # Transform each distinct document once, then repeat the rows of duplicates.
        row_by_document = {
            document: row for row, document in enumerate(dict.fromkeys(case.transform))
        }
        distinct_counts = map(counts_by_document.__getitem__, row_by_document)
        expected = self._transform_counts(steps, fit_result, distinct_counts, case.has_counts)
        if len(row_by_document) == len(case.transform):
            return expected
        rows = [row_by_document[document] for document in case.transform]
        return replace(
            expected,
            matrix=expected.matrix.select_rows(rows),
            rounding_counts=expected.rounding_counts[rows],
        )

    def _transform_counts(
        self, steps: Tfidf, fit_result: FitResult, counts: Iterable[Counts], are_counts_given: bool
    ) -> ExpectedResult:
        """Return the result that `steps` gives under `fit_result`, one row per item of `counts`.

        A row's rounding count, which widens its tolerance, is its number of occurrences or, if
        `are_counts_given`, of terms. With a norm, its largest idf condition number is added.
        """
        model = fit_result.model
        document_lengths = []

        def compute_row_and_record_length(document_counts: Counts) -> Row:
            """Return the document's weights, and append its length to `document_lengths`.

            The length is the sum of its counts, or its number of terms if `are_counts_given`.
            """
            length = len(document_counts) if are_counts_given else sum(document_counts.values())
            document_lengths.append(length)
            return steps.compute_row(model, document_counts)

        matrix = SparseRows.from_mappings(
            map(compute_row_and_record_length, counts), fit_result.column_by_term
        )
        rounding_counts = np.array(document_lengths, np.float64)
        if fit_result.condition_numbers is not None and steps.options.norm:
            # The norm spreads the error of a row's worst-conditioned idf to all of its weights.
            row_maxima = np.zeros(len(rounding_counts))
            cell_rows, cell_columns, _ = matrix.extract_cells()
            np.maximum.at(row_maxima, cell_rows, fit_result.condition_numbers[cell_columns])
            rounding_counts += row_maxima
        return ExpectedResult(
            model.terms,
            fit_result.idf if steps.options.use_idf else None,
            matrix,
            rounding_counts=rounding_counts,
            condition_numbers=fit_result.condition_numbers,
            has_tied_terms=fit_result.has_tied_terms,
            is_ordered=fit_result is self.fitted_model or steps.options.vocabulary is not None,
            n=model.n,
            avg_L=model.avg_L,
            avg_unique_L=model.avg_unique_L,
        )


def _fit_model(steps: Tfidf, counts: Sequence[Counts], preferred_terms: Iterable[str]) -> FitResult:
    """Return the fit of `steps` on the term `counts` of each document.

    Terms that tie at the max_features cutoff are selected from `preferred_terms` first, then
    alphabetically. Raise ValueError if the corpus is empty or the reference rejects it.
    """
    if not counts:
        steps.count_terms([])  # raises the reference's error for an empty corpus
    model = steps.fit_counts(counts)
    options = steps.options
    if options.vocabulary is not None or len(model.terms) != options.max_features:
        return FitResult(model)

    df = model.df or {}
    frequency = steps.compute_ranking_frequency(counts, df)
    cutoff = min(frequency[term] for term in model.terms)
    terms_above_cutoff = [term for term in model.terms if frequency[term] > cutoff]
    tied_terms = [
        term for term in steps.select_candidate_terms(model.n, df) if frequency[term] == cutoff
    ]
    free_column_count = len(model.terms) - len(terms_above_cutoff)
    if len(tied_terms) == free_column_count:
        return FitResult(model)

    preferred = set(preferred_terms)
    tied_terms.sort(key=lambda term: (term not in preferred, term))
    terms = sorted(terms_above_cutoff + tied_terms[:free_column_count])
    idf = {term: steps.compute_idf(model.n, df[term]) for term in terms}
    return FitResult(replace(model, terms=terms, idf=idf), has_tied_terms=True)


class _CountsSequence(Sequence[Counts]):
    """The term counts of `documents` in order, looked up lazily in `counts_by_document`."""

    def __init__(self, counts_by_document: dict[str, Counts], documents: Sequence[str]) -> None:
        """Store both arguments without copying; each document must be a key of the mapping."""
        self.counts_by_document = counts_by_document
        self.documents = documents

    def __len__(self) -> int:
        """Return the number of documents, duplicates included."""
        return len(self.documents)

    def __getitem__(self, index: Any) -> Any:
        """Return the term counts of the document at the integer `index`. Slices are unsupported."""
        return self.counts_by_document[self.documents[index]]

    def __iter__(self) -> Iterator[Counts]:
        """Return an iterator over the term counts of each document, in order."""
        return map(self.counts_by_document.__getitem__, self.documents)
