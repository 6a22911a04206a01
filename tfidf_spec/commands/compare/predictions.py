"""Accumulate the flips and the score error of a comparison, batch by batch."""

from collections.abc import Collection, Sequence

from tfidf_spec.comparison.mismatch import Mismatch
from tfidf_spec.core.bounds import PredictionMetrics
from tfidf_spec.core.case import Case
from tfidf_spec.core.display import format_count
from tfidf_spec.core.result import TransformResult
from tfidf_spec.models.baseline import ModelBaseline
from tfidf_spec.models.flip_report import FlipReport
from tfidf_spec.runner.finding import Finding
from tfidf_spec.runner.run import Run


class PredictionTracker:
    def __init__(self, run: Run, baseline: ModelBaseline) -> None:
        """Start empty totals of changed labels and score error between the target and `baseline`.

        The target's results come from the first executor of `run`. `baseline` needs a predictor.
        """
        assert baseline.predictor is not None
        self.executor = run.executors[0]
        self.baseline = baseline
        self.report = FlipReport(baseline.model, baseline.predictor)
        self.metrics = PredictionMetrics()
        self.clear_flip_count = 0  # flips that rounding does not explain
        self._example: tuple[Case, Mismatch] | None = None

    def add_batch(
        self,
        case: Case,
        document_indices: Sequence[int],
        mismatching_rows: Collection[int],
        counted_indices: Collection[int] = (),
    ) -> list[int]:
        """Add the predictions for `case` to the totals, and return the corpus indices of new flips.

        `document_indices` has the corpus index of each row. Flips of `counted_indices` were counted
        earlier and are excluded. For an error or a wrong row count, mark the labels as missing and
        return [].
        """
        result, expected = self.executor.execute_case(case), self.executor.require_expected(case)
        if not isinstance(result, TransformResult) or len(result) != len(case.transform):
            missing = PredictionMetrics(missing_labels_reason="it did not answer every batch")
            self.metrics = self.metrics.merge_metrics(missing)
            return []
        measurement = self.baseline.measure_predictions(case, expected, result)
        assert measurement is not None
        rows = [r for r in measurement.flipped_rows if document_indices[r] not in counted_indices]
        metrics = measurement.to_metrics()._replace(flip_count=len(rows), document_count=0)
        self.metrics = self.metrics.merge_metrics(metrics)
        self.report.add_flips(
            measurement, {r: (document_indices[r], case.transform[r]) for r in rows}
        )

        unexplained = self.baseline.find_unexplained_flips(
            measurement, self.executor.get_precision(case)
        )
        if clear_rows := [row for row in rows if row in mismatching_rows or row in unexplained]:
            self.clear_flip_count += len(clear_rows)
            row = max(clear_rows, key=measurement.margins.__getitem__)
            labels = self.report.format_labels(measurement, row)
            self._example = self._example or (
                case.select_rows([row]),
                Mismatch("label", *labels, "label"),
            )
        return [document_indices[row] for row in rows]

    def create_finding(self) -> Finding | None:
        """Return a "predict.label" finding for flips that rounding does not explain, or None."""
        if self._example is None:
            return None
        labels = format_count(self.clear_flip_count, "predicted label")
        note = f"{labels} changed; set --max-flips to allow label changes"
        return Finding("predict.label", *self._example, note, replay_subject=None)


def create_prediction_tracker(run: Run) -> PredictionTracker | None:
    """Return a tracker for `run`, or None unless its baseline is a model with predictions."""
    baseline = run.baseline
    if isinstance(baseline, ModelBaseline) and baseline.has_predictions:
        return PredictionTracker(run, baseline)
    return None
