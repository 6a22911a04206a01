"""Find why the mismatching documents of a corpus differ, and how many have each cause."""

import unicodedata
from collections import Counter
from contextlib import suppress
from dataclasses import replace

from tfidf_spec.cases.catalogue import CaseOrigin, ConformanceCase
from tfidf_spec.comparison.mismatch import Mismatch
from tfidf_spec.core.case import Case
from tfidf_spec.core.counting import estimate_term_occurrences
from tfidf_spec.core.errors import Unsupported
from tfidf_spec.core.options import build_reference
from tfidf_spec.core.rules import UNKNOWN_CAUSE_RULE
from tfidf_spec.diagnosis.case_diagnoser import CaseDiagnoser
from tfidf_spec.diagnosis.mutations.matching import Observation, attribute_by_ablation
from tfidf_spec.diagnosis.mutations.mutation import Mutation
from tfidf_spec.runner.finding import Finding

SMALL_FIT_DOCUMENT_COUNT = 40  # mismatching documents in the first search of a fitted corpus
MAX_SEARCHED_OCCURRENCES = 3_000_000  # in a larger fit, only that first search runs
MAX_EXACTLY_COUNTED_ROWS = 3000  # beyond that, causes are counted in a sample
COUNT_SAMPLE_STEP = 50
# After this many documents were sent alone, the gap to the next one grows by the factor.
MAX_CONSECUTIVE_EXAMINATIONS = 200
GAP_GROWTH_FACTOR = 1.06
MAX_GAP_EXPONENT = 200
MAX_EXAMINATIONS = 20_000
ESTIMATED_COUNTS_NOTE = "The number of documents with each cause is an estimate."
SAMPLED_CAUSES_NOTE = (
    "Causes were sought in a sample of the differing documents; there may be more."
)
OTHER_COLUMNS_NOTE = (
    "the same text gets the expected result with default values in the other columns"
)


def create_corpus_case(case: Case, vectorizer_index: int = 0) -> ConformanceCase:
    """Return `case` as a conformance case that consists of the user's own documents."""
    return ConformanceCase(
        "corpus",
        UNKNOWN_CAUSE_RULE,
        case,
        vectorizer_index=vectorizer_index,
        origin=CaseOrigin.CORPUS,
    )


class CorpusDiagnoser:
    """Reduces a large case to small ones for `case_diagnoser`, and counts documents by cause."""

    def __init__(self, case_diagnoser: CaseDiagnoser) -> None:
        """Use `case_diagnoser` and its executor, starting with no examined documents or notes."""
        self._case_diagnoser = case_diagnoser
        self._executor = case_diagnoser.executor
        self._notes: set[str] = set()
        self._total_counts: Counter[Finding] = Counter()
        self._mismatching_row_count = 0
        self._examination_count = 0
        self._remaining_skip_count = 0
        self._last_findings: Counter[Finding] = Counter()  # which the skipped documents also get
        self._batch_findings: Counter[Finding] | None = None
        self._seen_characters: set[str] = set()
        self._seen_document_kinds: set[object] = set()

    def list_notes(self) -> list[str]:
        """Return up to two notes: that counts are estimates, and that causes come from a sample.

        Each is included only if it is true of a diagnosis so far.
        """
        return [
            note for note in (ESTIMATED_COUNTS_NOTE, SAMPLED_CAUSES_NOTE) if note in self._notes
        ]

    def diagnose_whole_case(
        self, conformance_case: ConformanceCase, mismatch: Mismatch
    ) -> Counter[Finding]:
        """Return the findings, with counts, for a case whose rows are interdependent, as in a fit.

        In a large fit, a sample of the mismatching documents is diagnosed first. The whole case is
        then skipped if that gave a finding and the case exceeds MAX_SEARCHED_OCCURRENCES. Each of
        the two diagnoses adds at most 1 to a count.
        """
        case, constraints = conformance_case.case, self._executor.constraints
        findings: Counter[Finding] = Counter()
        if len(case.fit) > 2 * SMALL_FIT_DOCUMENT_COUNT and case.call == "fit":
            rows = mismatch.rows[:: len(mismatch.rows) // SMALL_FIT_DOCUMENT_COUNT + 1]
            suspects = [case.transform[row] for row in rows]
            documents = [*suspects, *suspects, *case.fit[:SMALL_FIT_DOCUMENT_COUNT]]
            with suppress(Unsupported):
                small_case = constraints.validate_case(case.with_documents(*documents))
                if small_mismatch := self._executor.compare_case(small_case):
                    reduced = conformance_case._replace(case=small_case)
                    findings.update(self._case_diagnoser.diagnose_case(reduced, small_mismatch))
        options = build_reference(constraints.formula, case.options).options
        if findings and estimate_term_occurrences(case.size, options) > MAX_SEARCHED_OCCURRENCES:
            self._notes.add(SAMPLED_CAUSES_NOTE)
        else:
            findings.update(self._case_diagnoser.diagnose_case(conformance_case, mismatch))
        return findings

    def diagnose_rows(self, observation: Observation, mismatch: Mismatch) -> Counter[Finding]:
        """Return the number of rows with each cause, in a batch against a fitted model.

        Confirmed mutations are tried on every mismatching row, by the reference alone. The other
        rows are sent to the target one by one, or a sample of them if there are many. Counts may
        therefore be estimates, as also after MAX_EXACTLY_COUNTED_ROWS rows; `list_notes` says so.
        """
        context = self._case_diagnoser.context
        findings: Counter[Finding] = Counter()
        rows = list(mismatch.rows)
        self._batch_findings = None
        if self._mismatching_row_count > MAX_EXACTLY_COUNTED_ROWS:
            common_mutations = [
                mutation
                for mutation in context.get_applicable_mutations(observation.case)
                if self._total_counts[self._case_diagnoser.finding_by_mutation[mutation]]
            ]
            remaining_rows = _find_unreproduced_rows(observation, rows, common_mutations)
            reproduced_rows = sorted(set(rows) - set(remaining_rows))
            findings.update(
                self._count_rows(observation, reproduced_rows, common_mutations, COUNT_SAMPLE_STEP)
            )
            rows = remaining_rows

        examined_rows: set[int] = set()
        has_new_mutation = True
        while has_new_mutation:  # which may reproduce many of the remaining rows
            mutations = context.get_applicable_mutations(observation.case)
            mutation_count = len(context.confirmed_mutations)
            has_new_mutation = False
            for row in _find_unreproduced_rows(observation, rows, mutations):
                if row not in examined_rows and not has_new_mutation:
                    examined_rows.add(row)
                    findings.update(self._examine_or_skip(observation.case, row))
                    has_new_mutation = len(context.confirmed_mutations) > mutation_count
        findings.update(
            self._count_rows(observation, sorted(set(rows) - examined_rows), mutations, 1)
        )
        self._mismatching_row_count += len(mismatch.rows)
        self._total_counts += findings
        return findings

    def _count_rows(
        self, observation: Observation, rows: list[int], mutations: list[Mutation], step: int
    ) -> Counter[Finding]:
        """Return, by the finding of each of `mutations`, how many of `rows` need that mutation.

        The mutations together must reproduce all `rows`. If ablation selects none, all rows count
        for the first. With a `step` above 1, the counts are estimated from every step-th row.
        """
        counts = dict.fromkeys(mutations[:1], len(rows))
        if rows and len(mutations) > 1:
            sample = rows[::step]
            ablations = attribute_by_ablation(
                observation.select_rows(sample).find_mismatch, mutations
            )
            if ablations:
                counts = {
                    mutation: round(len(mismatch.rows) / len(sample) * len(rows))
                    for mutation, mismatch in ablations.items()
                }
            if step > 1:
                self._notes.add(ESTIMATED_COUNTS_NOTE)
        findings = self._case_diagnoser.finding_by_mutation
        return Counter({findings[mutation]: count for mutation, count in counts.items() if count})

    def _examine_or_skip(self, batch: Case, row: int) -> Counter[Finding]:
        """Return the findings for the document at index `row`, which is diagnosed or skipped.

        A document with a new length or character class is always diagnosed. Others are diagnosed at
        growing intervals after MAX_CONSECUTIVE_EXAMINATIONS, and never after MAX_EXAMINATIONS. A
        skip returns the findings of the last of those diagnosed, and records the sampling notes.
        """
        if self._record_document_kinds(batch.transform[row]):
            return self._examine_row(batch, row)
        if self._remaining_skip_count or self._examination_count >= MAX_EXAMINATIONS:
            self._remaining_skip_count = max(self._remaining_skip_count - 1, 0)
            self._notes |= {ESTIMATED_COUNTS_NOTE, SAMPLED_CAUSES_NOTE}
            return self._last_findings
        self._last_findings = self._examine_row(batch, row)
        self._examination_count += 1
        exponent = min(self._examination_count - MAX_CONSECUTIVE_EXAMINATIONS, MAX_GAP_EXPONENT)
        self._remaining_skip_count = int(GAP_GROWTH_FACTOR**exponent)
        return self._last_findings

    def _record_document_kinds(self, document: str) -> bool:
        """Record the length class and character classes of `document`; return whether any is new.

        A length class is a power of two. A character class is a Unicode category and a UTF-8 width.
        """
        new_characters = set(document) - self._seen_characters
        self._seen_characters |= new_characters
        kinds: set[object] = {len(document).bit_length()}
        for character in new_characters:
            kinds.add((unicodedata.category(character), len(character.encode(errors="replace"))))
        has_new_kind = not kinds <= self._seen_document_kinds
        self._seen_document_kinds |= kinds
        return has_new_kind

    def _examine_row(self, batch: Case, row: int) -> Counter[Finding]:
        """Return the findings for the mismatching document at index `row` of `batch`.

        They are those of the first case that fails: its text alone, its record (with the other
        input columns) alone, or the whole batch, which is diagnosed only once.
        """
        text_case = Case((), (batch.transform[row],), batch.options)
        with suppress(Unsupported):
            if mismatch := self._executor.compare_case(text_case):
                return self._case_diagnoser.diagnose_case(
                    create_corpus_case(text_case), mismatch, exhaustive=False
                )
            record_case = batch.select_rows([row])
            if batch.records and (mismatch := self._executor.compare_case(record_case)):
                finding = self._case_diagnoser.get_or_create_finding(
                    mismatch.rule or UNKNOWN_CAUSE_RULE, record_case, mismatch, OTHER_COLUMNS_NOTE
                )
                return Counter([finding])
        if self._batch_findings is None:
            mismatch = self._executor.compare_case(batch)
            assert mismatch is not None
            batch_case = create_corpus_case(replace(batch, records=()))
            self._batch_findings = self._case_diagnoser.diagnose_case(batch_case, mismatch)
        return self._batch_findings


def _find_unreproduced_rows(
    observation: Observation, rows: list[int], mutations: list[Mutation]
) -> list[int]:
    """Return those of the mismatching `rows` that the reference with `mutations` does not give.

    Return `rows` unchanged if `mutations` is empty or the remaining mismatch names no row.
    """
    if not rows or not mutations:
        return rows
    mismatch = observation.select_rows(rows).find_mismatch(*mutations)
    if mismatch is None:
        return []
    return [rows[index] for index in mismatch.rows] or rows
