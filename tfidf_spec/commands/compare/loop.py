"""The loop of `compare`: execute, compare and diagnose each case that the corpus gives."""

from collections import defaultdict, deque
from collections.abc import Iterable
from dataclasses import replace
from itertools import islice
from typing import Any, NamedTuple

from tfidf_spec.commands.compare.deviations import CorpusDeviations
from tfidf_spec.commands.compare.predictions import create_prediction_tracker
from tfidf_spec.commands.compare.splits import CorpusSplits, split_corpus
from tfidf_spec.commands.compare.statistics import ComparisonStatistics, summarize_splits
from tfidf_spec.commands.model_check import QUICK_GROUP_IDS, record_model_faults
from tfidf_spec.commands.progress import Progress
from tfidf_spec.commands.session import Session
from tfidf_spec.core.bounds import PredictionMetrics
from tfidf_spec.core.case import Case
from tfidf_spec.core.count_document import COUNTING_OPTIONS
from tfidf_spec.core.display import format_count, format_keyword_arguments, truncate_text
from tfidf_spec.core.errors import Declined, SpecError, Unsupported
from tfidf_spec.core.result import TransformResult
from tfidf_spec.diagnosis.corpus import create_corpus_case
from tfidf_spec.reporting.verdict import Summary, Verdict
from tfidf_spec.runner.finding import Finding
from tfidf_spec.runner.results import CaseOutcome
from tfidf_spec.runner.verdict import DeviationMatch

PREFETCH_COUNT = 8  # cases that the target may work on before they are compared
RESENT_DOCUMENT_COUNT = 8
DEPENDS_ON_BATCH = "the document got another result when it was sent again in another batch"


class ResentDocument(NamedTuple):
    """A document of the first batch, with what its first result was."""

    corpus_index: int
    model_input: Any
    has_mismatch: bool  # that no known deviation accepts
    is_flipped: bool


class Comparison:
    """Compares the target of `session` with its baseline on one corpus."""

    def __init__(self, session: Session, progress: Progress) -> None:
        """Set up empty statistics for the run of `session`; `progress` displays the status."""
        self.session = session
        self.run = session.get_run()
        self.progress = progress
        self.deviations = CorpusDeviations(session)
        self.predictions = create_prediction_tracker(self.run)
        self.statistics = defaultdict[str, ComparisonStatistics](ComparisonStatistics)  # by split
        self.notes: list[str] = []
        self.resent_documents: list[ResentDocument] = []
        self._batch_finding: Finding | None = None  # the first finding on the resent documents

    def compare_corpus(self, corpus: Iterable[Any]) -> Verdict:
        """Compare the target with the baseline on each split of `corpus`, and return the verdict.

        A model is first verified against the reference, and a few documents are finally resent to
        a live target of it. Raise SpecError if there are no documents, or if the first split or a
        later batch of any split cannot be compared. Any other such split is skipped with a note.
        """
        record_model_faults(self.session, QUICK_GROUP_IDS)
        for name, case in self._prefetch_cases(split_corpus(self.run.executors[0], corpus)):
            document_count = format_count(self.statistics[name].document_count, "document")
            self.progress.set_status(f"{name}: {document_count} compared")
            try:
                self._compare_batch(case, self.statistics[name])
            except Unsupported as error:
                self._skip_split(name, error)
        if not self.statistics:
            raise SpecError("there are no documents")
        documents = self.resent_documents[::-1]
        for batch in (documents[:-1], documents[-1:]):
            if batch:
                self._resend_documents(batch)
        return self._build_verdict()

    def _prefetch_cases(self, splits: CorpusSplits) -> CorpusSplits:
        """Yield `splits` unchanged, submitting up to PREFETCH_COUNT cases in advance.

        Submit none unless the target has a built-in model, or fits and can reject invalid input.
        """
        declaration = self.run.target_info.declaration
        takes_any_case = declaration.built_in or declaration.can_reject
        sent_count = self.run.queue.target.max_pending_requests if takes_any_case else 0
        pending = deque(islice(splits, PREFETCH_COUNT))
        while pending:
            for _, case in islice(pending, sent_count):
                self.run.executors[0].submit_case(case)
            yield pending.popleft()
            pending.extend(islice(splits, 1))

    def _skip_split(self, name: str, error: Unsupported) -> None:
        """Drop the statistics of the split `name`, and add a note that it was not compared.

        Raise SpecError if it is the first split or was partly compared. If `error` is a Declined,
        the run becomes inconclusive.
        """
        is_declined = isinstance(error, Declined)
        if self.statistics.pop(name).document_count or not self.statistics:
            prefix = "the implementation declines this corpus: " if is_declined else ""
            raise SpecError(f"{prefix}{error}") from None
        if is_declined:
            message = truncate_text(ascii(str(error)))
            self.run.results.inconclusive_reason = f"it declines the part called {name}: {message}"
        self.notes.append(f"Not compared, {name}: {error}")

    def _compare_batch(self, case: Case, statistics: ComparisonStatistics) -> None:
        """Compare `case`, record its diagnosed failures, and then release its cached results.

        Update `statistics`, the deviation matches and the predictions. From the first batch of a
        live target against a model, also select `resent_documents`.
        """
        run, start = self.run, statistics.document_count
        outcomes = self._compare_vectorizers(case, statistics)
        unaccepted_rows: set[int] = set()
        for outcome in outcomes:
            match = self.deviations.match_outcome(outcome)
            unaccepted_rows |= match.remaining_rows
            findings = run.diagnose_outcome(outcome)
            run.forget_diagnosis(outcome)
            if self.session.config.is_writing_deviations and match.remaining_rows:
                self.deviations.collect_new_entries(outcome, findings)
            stored_outcome = _remove_documents(outcome)
            run.record_outcome(stored_outcome, findings)
            self.deviations.record_match(stored_outcome, match)
        mismatching_rows = _get_mismatching_rows(outcomes)
        flipped_indices = []
        if self.predictions:
            indices = range(start, statistics.document_count)
            flipped_indices = self.predictions.add_batch(case, indices, mismatching_rows)
        if self.session.model and run.target_info.is_live and start == 0:
            inputs = run.baseline.get_inputs(case)
            self.resent_documents = [
                ResentDocument(row, inputs[row], row in unaccepted_rows, row in flipped_indices)
                for row in _select_resent_rows(len(inputs), mismatching_rows)
            ]
        for index, executor in enumerate(run.executors):
            executor.release_case(self._get_vectorizer_case(case, index))

    def _resend_documents(self, documents: list[ResentDocument]) -> None:
        """Send `documents` again as one batch, and record mismatches and flips that are new.

        A new mismatch is a "transform.rows" finding, and a decline makes the run inconclusive.
        Do nothing if the run already has a mismatch that no bound can tolerate.
        """
        run = self.run
        if not all(outcome.mismatch.is_tolerable for outcome in run.results.outcomes):
            return  # the verdict is already "deviates"
        inputs = [document.model_input for document in documents]
        case = replace(run.executors[0].build_case(inputs), repetition=1)
        try:
            outcomes = self._compare_vectorizers(case, ComparisonStatistics())
        except Unsupported as error:
            reason = f"it declines documents that it answered before: {truncate_text(str(error))}"
            run.results.inconclusive_reason = reason
            return
        for outcome in outcomes:
            mismatch, conformance_case = outcome.mismatch, outcome.conformance_case
            rows = self.deviations.match_outcome(outcome).remaining_rows & set(mismatch.rows)
            new_rows = [row for row in rows if not documents[row].has_mismatch]
            if new_rows or not mismatch.is_tolerable:
                finding = Finding(
                    "transform.rows", conformance_case.case, mismatch, DEPENDS_ON_BATCH
                )
                finding.vectorizer_index = conformance_case.vectorizer_index
                finding.parent = self._batch_finding
                self._batch_finding = run.record_finding(finding, len(new_rows) or 1).group_root
        if self.predictions:
            indices = [document.corpus_index for document in documents]
            counted_indices = {d.corpus_index for d in documents if d.is_flipped}
            mismatching_rows = _get_mismatching_rows(outcomes)
            self.predictions.add_batch(case, indices, mismatching_rows, counted_indices)

    def _compare_vectorizers(
        self, case: Case, statistics: ComparisonStatistics
    ) -> list[CaseOutcome]:
        """Execute `case` once, compare the result at each vectorizer, and return the failures.

        Add the batch to `statistics`. The failures are not recorded in the run.
        """
        run = self.run
        outcomes: list[CaseOutcome] = []
        for index, executor in enumerate(run.executors):
            view = self._get_vectorizer_case(case, index)
            if index:
                executor.store_result(view, run.executors[0].execute_case(case))
            expected = executor.prepare_corpus_expected(view)
            outcomes += run.compare_case(create_corpus_case(view, index), run.results)
            result = executor.execute_case(view)
            weights = expected.matrix.weights
            if isinstance(result, TransformResult) and result.is_partial and not outcomes:
                weights = result.matrix.weights  # an excerpt is evidence only for its own cells
            statistics.add_weights(weights, len(expected.terms), executor.get_precision(view))
        statistics.add_batch(len(case.transform), [outcome.mismatch for outcome in outcomes])
        return outcomes

    def _get_vectorizer_case(self, case: Case, index: int) -> Case:
        """Return `case` with the documents that the vectorizer at `index` reads; itself for 0."""
        if index == 0:
            return case
        view = self.run.executors[index].build_case(self.run.baseline.get_inputs(case))
        return replace(view, repetition=case.repetition)

    def _build_verdict(self) -> Verdict:
        """Return the verdict on the compared splits, with their statistics, notes and predictions.

        The run becomes inconclusive if the weights of the first split are no evidence.
        """
        run, reporter = self.run, self.session.create_reporter()
        summary = summarize_splits(self.statistics)
        deviation_match = self.deviations.build_match()
        first_split = next(iter(self.statistics.values()))
        run.results.inconclusive_reason = (
            run.results.inconclusive_reason or first_split.get_inconclusive_reason()
        )
        summary.notes += self._describe_settings() + self.notes
        for diagnoser in run.diagnosers:
            summary.notes += diagnoser.list_notes()
        if self.session.model:
            findings = reporter.group_findings(deviation_match.reasons)
            findings.sort(key=lambda finding: -finding.failure_count)
            summary.lines += [
                f"  {f.failure_count:>7,}  {f.title}" for f in findings if f.failure_count
            ]
        self._report_predictions(summary, deviation_match, first_split.document_count)
        return reporter.build_verdict(deviation_match, summary, self.session.config.bounds)

    def _report_predictions(
        self, summary: Summary, deviation_match: DeviationMatch, document_count: int
    ) -> None:
        """Set the run's prediction metrics, and add the changed labels to `summary`.

        Record a finding for changes that rounding does not explain, unless a new finding other than
        "predict.score" exists. Without predictions, only mark the labels of a --model as missing.
        """
        run, predictions = self.run, self.predictions
        if predictions is None:
            if self.session.has_model_argument:
                reason = "the model has only features"
                run.results.metrics = PredictionMetrics(missing_labels_reason=reason)
            return
        metrics = run.results.metrics = predictions.metrics._replace(document_count=document_count)
        summary.lines += predictions.report.format_lines(metrics, not predictions.clear_flip_count)
        summary.details |= predictions.report.to_json(metrics)
        # Changed labels get a finding of their own only if no other accounts for them.
        new_findings = run.count_findings().keys() - deviation_match.reasons.keys()
        finding = predictions.create_finding()
        if finding and all(other.rule == "predict.score" for other in new_findings):
            run.record_finding(finding, predictions.clear_flip_count)

    def _describe_settings(self) -> list[str]:
        """Return notes on the config and on its options that the target lacks; [] for a model."""
        if self.session.model:
            return []
        config, constraints = self.session.config, self.run.baseline.constraints
        built_in = {
            name: value
            for name, value in config.get_single_values().items()
            if not constraints.accepts_option(name)
            and not (constraints.takes_counts and name in COUNTING_OPTIONS)
        }
        notes = [str(config)]
        if built_in:
            options = truncate_text(format_keyword_arguments(built_in))
            notes.append(f"Not an option of it, so taken as built in: {options}")
        return notes


def _remove_documents(outcome: CaseOutcome) -> CaseOutcome:
    """Return a copy of `outcome` without its documents, rows and terms, to save memory."""
    conformance_case = outcome.conformance_case._replace(case=Case((), ()))
    return CaseOutcome(conformance_case, replace(outcome.mismatch, rows=(), terms=()))


def _get_mismatching_rows(outcomes: list[CaseOutcome]) -> set[int]:
    """Return the union of the row indices of the mismatches in `outcomes`."""
    return {row for outcome in outcomes for row in outcome.mismatch.rows}


def _select_resent_rows(row_count: int, mismatching_rows: set[int]) -> list[int]:
    """Return at most RESENT_DOCUMENT_COUNT evenly spaced indices below `row_count`.

    Exclude `mismatching_rows`, unless that leaves none.
    """
    all_rows = list(range(row_count))
    rows = [row for row in all_rows if row not in mismatching_rows] or all_rows
    return rows[:: len(rows) // RESENT_DOCUMENT_COUNT + 1]
