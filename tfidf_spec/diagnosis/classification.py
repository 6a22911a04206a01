"""Classify a numeric mismatch by stage, from one result and with no further request.

A norm scales all weights of a row equally. So within a row, terms with equal counts can be out of
proportion only through their idf, terms with equal idf only through their tf, and the length of
the row can be wrong only through the norm.
"""

from collections import defaultdict
from collections.abc import Hashable, Mapping
from dataclasses import replace
from math import isfinite
from statistics import median

import numpy as np

from tfidf_spec.comparison.mismatch import Mismatch
from tfidf_spec.comparison.tolerance import Precision
from tfidf_spec.core.counting import get_term_counts
from tfidf_spec.core.result import IntArray
from tfidf_spec.diagnosis.mutations.matching import Observation
from tfidf_spec.reference import Model
from tfidf_spec.reference.norms import Row
from tfidf_spec.reference.vocabulary import Counts

# Failure kinds. TF, IDF and NORM are also the names of their stages.
NO_ROWS = "no rows"  # an error, or a wrong number of rows
VOCABULARY = "terms"  # wrong terms or column order
NONZERO_CELLS = "cells"  # a row has a missing, extra or non-finite weight
ROUNDING = "rounding"  # an error that a narrower floating-point type could cause
TF = "tf"
IDF = "idf"
NORM = "norm"
TF_OR_IDF = "tf or idf"

# By dtype, the largest relative error that is classified as ROUNDING.
MAX_ROUNDING_ERROR = {"float64": 1e-5, "float32": 1e-3}
# If the mismatching rows have more weights than this, a sample of about this size is classified.
MAX_CLASSIFIED_WEIGHTS = 10_000

# Pairs of a failure kind and the terms that show it.
type RowClassification = list[tuple[str, list[str]]]


def classify_mismatch(observation: Observation, mismatch: Mismatch) -> dict[str, Mismatch]:
    """Split the numeric `mismatch` of `observation` into one mismatch per failure kind.

    The result is never empty. It has ROUNDING only if it has no other kind, and TF_OR_IDF only if
    it has neither TF nor IDF.
    """
    mismatches = {}
    if mismatch.kind in ("terms", "order"):
        mismatches[VOCABULARY] = mismatch
    expected_model, reported_model = _build_models(observation)
    if idf_mismatch := _compare_idf(expected_model, reported_model, observation.precision):
        mismatches[IDF] = idf_mismatch
    _add_row_mismatches(mismatches, observation, reported_model, mismatch)

    if mismatches.keys() & {TF, IDF}:
        mismatches.pop(TF_OR_IDF, None)
    if mismatches.keys() - {ROUNDING}:
        mismatches.pop(ROUNDING, None)
    return mismatches or {ROUNDING: mismatch}


def _build_models(observation: Observation) -> tuple[Model, Model]:
    """Return (the expected model, a copy whose idf has the terms and values the target reports).

    The copy's idf omits unexpected terms, and keeps the expected values if none are reported. If
    the oracle has a fitted model, both are that model with the observation's mutations, and what
    the target reports is ignored.
    """
    if observation.oracle.fitted_model:
        return observation.build_model(), observation.build_model()
    expected = observation.compute_expected()
    actual = observation.result
    if expected.idf is None:
        expected_idf = dict.fromkeys(expected.terms, 1.0)
    else:
        expected_idf = dict(zip(expected.terms, expected.idf.tolist(), strict=True))
    expected_model = Model(
        observation.build_reference(),
        expected.terms,
        expected_idf,
        expected.n,
        None,
        expected.avg_L,
        expected.avg_unique_L,
    )
    actual_idf = expected_idf
    if actual.idf is not None:
        actual_idf = dict(zip(actual.terms, actual.idf.tolist(), strict=True))
    terms = actual.terms if actual.is_named else expected.terms
    reported_idf = {term: actual_idf[term] for term in terms if term in expected_idf}
    return expected_model, replace(expected_model, idf=reported_idf)


def _compare_idf(expected: Model, reported: Model, precision: Precision) -> Mismatch | None:
    """Return a mismatch that lists each term whose reported idf is out of tolerance, or None."""
    terms = [
        term
        for term, idf in reported.idf.items()
        if idf != expected.idf[term] and precision.find_idf_mismatches(expected.idf[term], idf)
    ]
    if not terms:
        return None
    first_term = terms[0]
    return Mismatch(
        "idf", expected.idf[first_term], reported.idf[first_term], first_term, terms=tuple(terms)
    )


def _add_row_mismatches(
    mismatches: dict[str, Mismatch], observation: Observation, model: Model, mismatch: Mismatch
) -> None:
    """Classify the rows of `mismatch` against `model`, and update `mismatches` in place, by kind.

    A kind that is already present keeps its example and gains the row indices. A row with a weight
    for a term outside `model` is skipped. Above MAX_CLASSIFIED_WEIGHTS, rows are sampled.
    """
    row_indices = _sample_row_indices(observation, mismatch)
    sample = observation.select_rows(row_indices)
    counts_by_document = get_term_counts(sample.build_reference(), replace(sample.case, fit=()))
    extra_terms = set(observation.result.terms) - model.idf.keys()
    row_indices_by_kind = defaultdict[str, list[int]](list)
    terms_by_kind = defaultdict[str, set[str]](set)
    cache: dict[Hashable, RowClassification] = {}
    rows = zip(row_indices, sample.case.transform, sample.result.rows, strict=True)
    for row_index, document, actual_row in rows:
        if not extra_terms.isdisjoint(actual_row):
            continue  # the VOCABULARY failure accounts for this row
        counts = counts_by_document[document]
        key = (document, *actual_row.items())
        if key not in cache:
            cache[key] = _classify_row(model, counts, actual_row, observation.precision)
        for kind, terms in cache[key]:
            row_indices_by_kind[kind].append(row_index)
            terms_by_kind[kind].update(terms)
            if kind not in mismatches:
                mismatches[kind] = replace(
                    mismatch,
                    kind="weight",
                    expected=_compute_nonzero_weights(model, counts).get(terms[0], 0.0),
                    actual=actual_row.get(terms[0], 0.0),
                    term=terms[0],
                    row=row_index,
                )
    for kind, kind_rows in row_indices_by_kind.items():
        mismatches[kind] = replace(mismatches[kind], rows=tuple(kind_rows))
        if mismatches[kind].kind == "weight":
            mismatches[kind] = replace(mismatches[kind], terms=tuple(sorted(terms_by_kind[kind])))


def _sample_row_indices(observation: Observation, mismatch: Mismatch) -> list[int]:
    """Return the rows of `mismatch`, or a sample if they exceed MAX_CLASSIFIED_WEIGHTS weights.

    Rows with an unexpected number of weights are sampled separately, so that a bug in a few rows
    is not hidden by another in all of them.
    """
    weight_counts = np.diff(observation.result.matrix.starts)

    def sample_evenly(rows: IntArray) -> IntArray:
        """Return evenly spaced `rows` that have about MAX_CLASSIFIED_WEIGHTS weights at most."""
        return rows[:: weight_counts[rows].sum() // MAX_CLASSIFIED_WEIGHTS + 1]

    rows = np.array(mismatch.rows, np.int64)
    sampled_rows = sample_evenly(rows)
    if len(sampled_rows) == len(rows):
        return list(mismatch.rows)
    expected_counts = np.diff(observation.compute_expected().matrix.starts)
    resized_rows = rows[weight_counts[rows] != expected_counts[rows]]
    return sorted({*sampled_rows.tolist(), *sample_evenly(resized_rows).tolist()})


def _compute_nonzero_weights(model: Model, counts: Counts) -> Row:
    """Return the row that `model` computes for one document's `counts`, without zero weights."""
    return {
        term: weight for term, weight in model.steps.compute_row(model, counts).items() if weight
    }


def _classify_row(
    model: Model, counts: Counts, actual_row: Row, precision: Precision
) -> RowClassification:
    """Return (failure kind, terms that show it) pairs for the errors in `actual_row`.

    The expected row is that of `model` for `counts`. Return [] if they agree within `precision`.
    A missing, extra or non-finite weight gives only NONZERO_CELLS.
    """
    reference = model.steps
    # A weight that rounds to zero when it is printed may be absent.
    expected_row = {
        term: weight
        for term, weight in _compute_nonzero_weights(model, counts).items()
        if term in actual_row or abs(weight) > precision.get_printing_tolerance(weight)
    }
    if unshared_terms := expected_row.keys() ^ actual_row.keys():
        return [(NONZERO_CELLS, sorted(unshared_terms))]
    if non_finite_terms := [term for term, weight in actual_row.items() if not isfinite(weight)]:
        return [(NONZERO_CELLS, sorted(non_finite_terms))]
    if not expected_row:
        return []

    # The tolerance of one weight, and of the quotient of two.
    min_weight = min(map(abs, actual_row.values()))
    weight_tolerance = precision.get_relative_tolerance(sum(counts.values()))
    weight_tolerance += precision.get_printing_tolerance(min_weight) / min_weight
    pair_tolerance = 2 * weight_tolerance
    rounding_limit = max(MAX_ROUNDING_ERROR[precision.dtype], pair_tolerance)

    ratios = {term: actual_row[term] / expected_row[term] for term in expected_row}
    single_group = dict.fromkeys(ratios, 0)
    is_disproportionate = bool(_find_disproportionate_pair(ratios, single_group, pair_tolerance))
    classification: RowClassification = []
    if pair := _find_disproportionate_pair(ratios, counts, rounding_limit):
        classification.append((IDF, pair))
    elif pair := _find_disproportionate_pair(ratios, single_group, rounding_limit):
        # With a fitted model (n = 0), the idf may be wrong for only one of two terms with equal df.
        is_tf = not reference.options.use_idf or (
            model.n and _find_disproportionate_pair(ratios, model.idf, rounding_limit)
        )
        classification.append((TF if is_tf else TF_OR_IDF, pair))

    is_normalized = bool(reference.options.norm) and not reference.formula.norm_before_idf
    scale = reference.compute_norm(actual_row) if is_normalized else median(ratios.values())
    scale_error = abs(scale - 1)
    scale_tolerance = rounding_limit if is_disproportionate else weight_tolerance
    if scale_error > scale_tolerance and (is_normalized or not pair):
        if is_normalized or reference.formula.norm_before_idf:
            return [(NORM, list(expected_row)), *classification]
        if scale_error > rounding_limit:
            kind = TF_OR_IDF if reference.options.use_idf else TF
            return [*classification, (kind, list(expected_row))]
    if not pair and (is_disproportionate or scale_error > weight_tolerance):
        classification.append((ROUNDING, list(expected_row)))
    return classification


def _find_disproportionate_pair(
    ratios: Row, group_by_term: Mapping[str, float], relative_tolerance: float
) -> list[str]:
    """Return two terms of one group whose `ratios` differ, or an empty list if there are none.

    The term whose ratio is further from 1 comes first.
    """
    first_term_by_group: dict[float, str] = {}
    for term, ratio in ratios.items():
        first_term = first_term_by_group.setdefault(group_by_term[term], term)
        if abs(ratio / ratios[first_term] - 1) > relative_tolerance:
            return sorted([term, first_term], key=lambda member: -abs(ratios[member] - 1))
    return []
