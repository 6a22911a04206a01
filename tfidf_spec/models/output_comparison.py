"""Compare an artefact's labels and scores with the model's, within the tolerance of rounding."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_matrix, issparse

from tfidf_spec.comparison.mismatch import Mismatch
from tfidf_spec.comparison.tolerance import Precision, ScorePrecision
from tfidf_spec.core.output import Output, get_output_rule
from tfidf_spec.core.result import FloatArray, IntArray
from tfidf_spec.models.instrumentation import Inference
from tfidf_spec.models.predictor import Predictor

PERTURBATION_COUNT = 8
PERTURBED_ROW_COUNT = 100  # per call of the model


class Cells(NamedTuple):
    """Positions in a matrix, with the value of each side. Labels are codes."""

    rows: IntArray
    columns: IntArray
    expected: Any
    actual: Any

    def select_cells(self, mask: Any) -> "Cells":
        """Return the cells where the boolean array `mask` is true."""
        return Cells(*(array[mask] for array in self))

    def compute_errors(self) -> FloatArray:
        """Return the absolute difference of each pair of scores, or infinity where it is NaN."""
        with np.errstate(invalid="ignore"):
            errors = abs(self.actual - self.expected)
        return np.asarray(np.where(np.isnan(errors), np.inf, errors))


def find_unequal_cells(expected: Any, actual: Any) -> Cells:
    """Return the cells in which two dense or sparse matrices differ. NaN equals NaN."""
    if issparse(expected) or issparse(actual):
        expected, actual = csr_matrix(expected), csr_matrix(actual)
    rows, columns = (expected != actual).nonzero()
    cells = Cells(
        rows, columns, _get_elements(expected, rows, columns), _get_elements(actual, rows, columns)
    )
    return cells.select_cells(~(np.isnan(cells.expected) & np.isnan(cells.actual)))


def estimate_rounding_counts(row_starts: IntArray, inputs: Sequence[Any]) -> FloatArray:
    """Return for each of `inputs` an upper estimate of its number of term occurrences.

    That is its number of characters plus its number of weights, from the CSR offsets `row_starts`.
    It scales the rounding tolerance of the row.
    """
    return np.diff(row_starts) + np.array([len(str(item)) for item in inputs], np.float64)


def merge_mismatches(mismatches: Sequence[Mismatch]) -> Mismatch:
    """Return the worst of `mismatches`, with the union of all rows and the sum of total errors.

    They are ranked by `is_invalid`, then by being of kind "score", then by `max_error`.
    """
    worst = max(mismatches, key=lambda m: (m.is_invalid, m.kind == "score", m.max_error))
    rows = tuple(sorted({row for mismatch in mismatches for row in mismatch.rows}))
    return replace(worst, rows=rows, total_error=sum(m.total_error for m in mismatches))


class OutputComparator:
    """`tries_perturbations` adds a call of the model to each mismatch, to rule out rounding."""

    def __init__(self, predictor: Predictor, tries_perturbations: bool = True) -> None:
        """Compare with the model of `predictor`, which is not run yet.

        With `tries_perturbations`, a difference that perturbed features reproduce is ignored.
        """
        self.predictor = predictor
        self.tries_perturbations = tries_perturbations

    def compare_outputs(
        self, inference: Inference, outputs: Sequence[Output], precision: Precision
    ) -> list[Mismatch]:
        """Return at most one mismatch for the labels among `outputs`, and one for the scores."""
        by_kind: dict[str, list[Mismatch]] = {}
        for output in outputs:
            if mismatch := self.compare_output(inference, output, precision):
                by_kind.setdefault(mismatch.kind, []).append(mismatch)
        return [merge_mismatches(by_kind[kind]) for kind in sorted(by_kind)]

    def compare_output(
        self, inference: Inference, output: Output, precision: Precision
    ) -> Mismatch | None:
        """Return how the mapped `output` differs from the model's `inference`, or None.

        Differences that rounding explains, such as another label at a near tie, are ignored.
        """
        expected = self._get_expected(inference, output)
        is_label = output.kind == "labels"
        actual = (
            self.predictor.label_encoder.encode_labels(output.values) if is_label else output.values
        )
        cells = find_unequal_cells(expected, actual)
        if not len(cells.rows):
            return None
        if is_label:
            score_precision = self._get_score_precision(precision.dtype, [])
            margins = self.predictor.compute_margins(inference, actual)[cells.rows, cells.columns]
            is_mismatch = margins > self._get_tie_tolerance(score_precision)
            tolerances = np.zeros(len(margins))
        else:
            score_precision = self._get_score_precision(precision.dtype, [expected, actual])
            tolerances = self._get_score_tolerances(output, cells, score_precision)
            tolerances += Precision(precision.dtype, *output.printed_digits).get_printing_tolerance(
                cells.expected
            )
            errors = cells.compute_errors()
            is_mismatch = np.isinf(errors) | (errors > tolerances)
        cells, tolerances = cells.select_cells(is_mismatch), tolerances[is_mismatch]
        is_rounding = self._is_caused_by_rounding(
            inference, output, cells, tolerances, Precision(score_precision.dtype)
        )
        cells = cells.select_cells(~is_rounding)
        if not len(cells.rows):
            return None
        if is_label:
            return self._describe_labels(inference, output, actual, cells)
        return self._describe_scores(output, cells)

    def _get_expected(self, inference: Inference, output: Output) -> Any:
        """Return the model's label codes or scores that correspond to the mapped `output`."""
        if output.kind == "labels":
            return self.predictor.get_labels(inference)
        return self.predictor.get_scores(inference, output.method, output.columns)

    def _get_score_precision(self, dtype: str, matrices: Sequence[Any]) -> ScorePrecision:
        """Return the precision of `dtype`, or of float32 if any of `matrices` is exact in float32.

        For a Naive Bayes model, its term count is the number of features; otherwise it is 0.
        """
        if any(map(_has_float32_values, matrices)):
            dtype = "float32"
        # Naive Bayes adds a logarithm for every column, even in a short document.
        term_count = 0
        if any(hasattr(step, "predict_joint_log_proba") for step in self.predictor.estimators):
            hook_indices = range(len(self.predictor.model.hooks))
            term_count = sum(self.predictor.sample.get_features(i).shape[1] for i in hook_indices)
        return ScorePrecision(dtype, term_count)

    def _get_score_tolerances(self, output: Output, cells: Cells, precision: ScorePrecision) -> Any:
        """Return the absolute tolerance of each of `cells`, given the range of its score.

        The range is 1 for a probability, and otherwise the largest distance from the expected
        value to the scores of the sample in that column.
        """
        if output.method in ("predict_proba", "max_proba"):
            return precision.compute_tolerance(cells.expected, score_range=1)
        sample = csr_matrix(self._get_expected(self.predictor.sample, output))
        lowest = sample.min(axis=0).toarray().ravel()[cells.columns]
        highest = sample.max(axis=0).toarray().ravel()[cells.columns]
        score_range = np.maximum(abs(cells.expected - lowest), abs(cells.expected - highest))
        is_distance = output.method == "transform" and output.kind == "scores"
        tolerances = precision.compute_tolerance(cells.expected, score_range, is_distance)
        return np.where(np.isfinite(tolerances), tolerances, 0)

    def _get_tie_tolerance(self, precision: ScorePrecision) -> float:
        """Return the largest margin between two classes that rounding can reverse."""
        method = next(iter(self.predictor.decision_rules), None)
        score_range = 1.0
        if method not in (None, "predict_proba"):
            score_range = abs(self.predictor.get_scores(self.predictor.sample, str(method))).max()
        return float(2 * precision.compute_tolerance(0, score_range))

    def _is_caused_by_rounding(
        self,
        inference: Inference,
        output: Output,
        cells: Cells,
        tolerances: Any,
        precision: Precision,
    ) -> Any:
        """Return a mask of the `cells` whose actual value the model gives for perturbed features.

        It is all False without inner hooks or `tries_perturbations`. The search stops at the first
        batch of PERTURBED_ROW_COUNT rows with no such cell. A tree's thresholds and a sum that
        cancels are what magnify rounding errors in the features.
        """
        is_rounding = np.zeros(len(cells.rows), bool)
        if not self.predictor.model.has_inner_hooks or not self.tries_perturbations:
            return is_rounding
        all_rows = np.unique(cells.rows)
        for start in range(0, len(all_rows), PERTURBED_ROW_COUNT):
            rows = all_rows[start : start + PERTURBED_ROW_COUNT]
            indices = np.flatnonzero(np.isin(cells.rows, rows))
            perturbed = self._get_expected(
                self._create_perturbed_inference(inference, rows, precision), output
            )
            offsets = np.searchsorted(rows, cells.rows[indices])
            values = np.array(
                [
                    _get_elements(perturbed, offsets + copy * len(rows), cells.columns[indices])
                    for copy in range(PERTURBATION_COUNT)
                ]
            )
            actual = cells.actual[indices]
            if output.kind == "labels":
                is_rounding[indices] = (values == actual).any(axis=0)
            else:
                is_rounding[indices] = (values.min(axis=0) - tolerances[indices] <= actual) & (
                    actual <= values.max(axis=0) + tolerances[indices]
                )
            if not is_rounding[indices].any():  # so the other rows have another cause too
                break
        return is_rounding

    def _create_perturbed_inference(
        self, inference: Inference, rows: IntArray, precision: Precision
    ) -> Inference:
        """Return an inference on PERTURBATION_COUNT copies of `rows`, with perturbed features.

        Each weight changes by the relative tolerance: down in the first copy, up in the second,
        and in a seeded random direction in the others.
        """
        inputs = [inference.inputs[row] for row in rows] * PERTURBATION_COUNT
        features = {}
        for index in range(len(self.predictor.model.hooks)):
            matrix = csr_matrix(inference.get_features(index))[np.tile(rows, PERTURBATION_COUNT)]
            matrix = matrix.astype(np.float64)
            steps = precision.get_relative_tolerance(
                estimate_rounding_counts(matrix.indptr, inputs)
            )
            entry_rows = np.arange(len(inputs)).repeat(np.diff(matrix.indptr))
            signs = np.random.default_rng(0).choice([-1, 1], len(entry_rows))
            signs[entry_rows < 2 * len(rows)] = 1
            signs[entry_rows < len(rows)] = -1
            matrix.data *= 1 + signs * steps[entry_rows]
            features[index] = matrix
        return self.predictor.create_inference(inputs, features)

    def _describe_labels(
        self, inference: Inference, output: Output, labels: IntArray, cells: Cells
    ) -> Mismatch:
        """Return the mismatch for the wrong labels in `cells`. `labels` has all actual codes.

        A cell's error is the model's margin, 1 if that is unknown, or infinity if it is no class.
        """
        encoder = self.predictor.label_encoder
        margins = self.predictor.compute_margins(inference, labels)[cells.rows, cells.columns]
        errors = np.where(encoder.is_valid(cells.actual), np.nan_to_num(margins, posinf=1), np.inf)
        worst = int(errors.argmax())
        expected, actual = encoder.names[cells.expected[worst]], encoder.names[cells.actual[worst]]
        return _create_mismatch(output, cells, errors, expected, actual, str(cells.columns[worst]))

    def _describe_scores(self, output: Output, cells: Cells) -> Mismatch:
        """Return the mismatch for the scores in `cells`. Its total error is sum(arctan(error))."""
        errors = cells.compute_errors()
        worst = int(errors.argmax())
        column, classes = cells.columns[worst], self.predictor.classes
        is_by_class = output.kind == "scores" and len(classes) == output.values.shape[1]
        column_name = str(classes[column] if is_by_class else column)
        expected, actual = float(cells.expected[worst]), float(cells.actual[worst])
        mismatch = _create_mismatch(output, cells, errors, expected, actual, column_name)
        return replace(mismatch, total_error=float(np.arctan(errors).sum()))


def _create_mismatch(
    output: Output, cells: Cells, errors: FloatArray, expected: Any, actual: Any, column_name: str
) -> Mismatch:
    """Return a "label" or "score" mismatch of `output` over the rows of `cells`.

    Its example row is that of the largest of `errors`. `expected`, `actual` and `column_name`
    describe that cell; `column_name` is used only if `output` has several columns.
    """
    return Mismatch(
        "label" if output.kind == "labels" else "score",
        expected,
        actual,
        f"{output.name}[{column_name}]" if output.values.shape[1] > 1 else output.name,
        int(cells.rows[errors.argmax()]),
        get_output_rule(output.kind),
        tuple(np.unique(cells.rows).tolist()),
        max_error=float(errors.max()),
        max_relative_error=1.0,
    )


def _get_elements(matrix: Any, rows: IntArray, columns: IntArray) -> Any:
    """Return the elements of a dense or sparse `matrix` at these coordinates."""
    return np.asarray(matrix[rows, columns]).ravel() if len(rows) else np.zeros(0, matrix.dtype)


@np.errstate(over="ignore")
def _has_float32_values(matrix: Any) -> bool:
    """Return whether every value of `matrix` is NaN or exactly representable in float32."""
    values = matrix.data if issparse(matrix) else np.asarray(matrix, np.float64)
    return np.array_equal(values.astype(np.float32), values, equal_nan=True)
