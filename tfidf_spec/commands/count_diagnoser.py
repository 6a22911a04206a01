"""Adapt the diagnosis, whose experiments edit text, to a target that takes a count matrix."""

import re
from collections import Counter
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import replace
from typing import cast

from tfidf_spec.cases.catalogue import CaseOrigin, ConformanceCase
from tfidf_spec.cases.constraints import CaseConstraints
from tfidf_spec.comparison.mismatch import Mismatch
from tfidf_spec.core.case import Case
from tfidf_spec.core.count_document import CountDocument
from tfidf_spec.core.errors import Unsupported
from tfidf_spec.core.rules import RULES, UNKNOWN_CAUSE_RULE
from tfidf_spec.diagnosis.driver import ExperimentDiagnoser
from tfidf_spec.reference.vocabulary import Counts
from tfidf_spec.runner.executor import CaseExecutor
from tfidf_spec.runner.finding import CAUSE_UNKNOWN_NOTE, Finding

MAX_WRITTEN_COUNT = 10  # times that a term is repeated when a row of counts becomes text
LARGE_COUNT_NOTE = f"the result is correct if each count is capped at {MAX_WRITTEN_COUNT}"
ZERO_COLUMN_NOTE = "the result is correct if a fitted row has a count in each column of zeros"
# Matches a note on the text that a case was built from, which the target never received.
TEXT_NOTE_PATTERN = re.compile(r'" gives |\b(character|token|word|text|space)s?\b')


class CountDiagnoser(ExperimentDiagnoser):
    """Tests the causes that only a count matrix has, and leaves the others to the base class."""

    def __init__(
        self,
        executor: CaseExecutor,
        get_constraints: Callable[[], CaseConstraints],
        exhaustive_origins: Collection[CaseOrigin] = (),
    ) -> None:
        """Set up the diagnosis of the target of `executor`, with no findings yet.

        `get_constraints` returns the constraints on the cases that it may run. Every cause is
        sought in a case from `exhaustive_origins`; in others, the search may stop early.
        """
        super().__init__(executor, get_constraints, exhaustive_origins)
        self._count_findings: dict[str, Finding] = {}  # by rule id

    def diagnose_failure(
        self, conformance_case: ConformanceCase, mismatch: Mismatch
    ) -> Counter[Finding]:
        """Return the findings for `mismatch`, each with its number of cases, by running more cases.

        A case of counts gives "tf.large" if it passes with counts capped at MAX_WRITTEN_COUNT.
        Otherwise it is diagnosed as text, or has an unknown cause if the text does not fail. A
        case of text gives "idf.zero-column" if an all-zero column causes the failure, and
        otherwise the base class's findings without their rules and notes about text.
        """
        case = conformance_case.case
        if case.has_counts:
            capped_case = case.map_documents(_cap_counts)
            if capped_case.key != case.key and self._is_passing(capped_case):
                return self._report_once(Finding("tf.large", case, mismatch, LARGE_COUNT_NOTE))
            with suppress(Unsupported):
                text_case = self._convert_to_text(capped_case)
                if text_mismatch := self.executor.compare_case(text_case):
                    text_conformance_case = conformance_case._replace(case=text_case)
                    return self.diagnose_failure(text_conformance_case, text_mismatch)
            rule_id = mismatch.rule or UNKNOWN_CAUSE_RULE
            return self._report_once(Finding(rule_id, case, mismatch, CAUSE_UNKNOWN_NOTE))

        if self._needs_zero_column(case):
            return self._report_zero_column(conformance_case, mismatch)
        findings = super().diagnose_failure(conformance_case, mismatch)
        for finding in findings:
            self._restate_for_counts(finding)
        return findings

    def _report_once(self, finding: Finding) -> Counter[Finding]:
        """Return Counter({first: 1}), where `first` is the stored finding of `finding.rule`.

        If none is stored yet, store `finding`, so that all failures of a rule share one finding.
        """
        return Counter([self._count_findings.setdefault(finding.rule, finding)])

    def _is_passing(self, case: Case) -> bool:
        """Return whether the target supports `case` and gives its expected result."""
        with suppress(Unsupported):
            return not self.executor.compare_case(self.executor.constraints.validate_case(case))
        return False

    def _convert_to_text(self, case: Case) -> Case:
        """Return a copy of `case` in which each row of counts is a text of repeated words.

        Column 7 becomes the word "c7", repeated by its count, and those words are the vocabulary.
        Raise Unsupported if the target cannot run the new case.
        """
        case = self.executor.baseline.convert_case(case)
        word_by_term = {term: f"c{index}" for index, term in enumerate(case.options["vocabulary"])}

        def write_document(document: str) -> str:
            """Return the word of each term of `document`, repeated by the term's count."""
            counts = _get_counts(document)
            return " ".join(word_by_term[term] for term in counts for _ in range(counts[term]))

        text_case = case.map_documents(write_document)
        return self.executor.constraints.validate_case(
            text_case.with_options(vocabulary=list(word_by_term.values()))
        )

    def _list_zero_columns(self, case: Case) -> list[str]:
        """Return the columns of the count matrix of `case` that no fitted row has a count in."""
        case = self.executor.baseline.convert_case(case)
        fitted_terms = set[str]().union(*map(_get_counts, case.fit))
        return [term for term in case.options["vocabulary"] if term not in fitted_terms]

    def _needs_zero_column(self, case: Case) -> bool:
        """Return whether the failure of `case` is caused by columns that are 0 in every fitted row.

        True if it passes with an added row that fills those columns, but not with its first row
        repeated. False if it has no such column, or the target does not fit.
        """
        zero_columns = self._list_zero_columns(case)
        if not (zero_columns and self.executor.constraints.declaration.fits):
            return False
        case = self.executor.baseline.convert_case(case)
        filling_row = CountDocument.from_counts(dict.fromkeys(zero_columns, 1))
        return self._is_passing(replace(case, fit=(*case.fit, filling_row))) and not (
            # A fault that depends on n would disappear with any further row.
            self._is_passing(replace(case, fit=(*case.fit, case.fit[0])))
        )

    def _report_zero_column(
        self, conformance_case: ConformanceCase, mismatch: Mismatch
    ) -> Counter[Finding]:
        """Return a count of 1 for the "idf.zero-column" finding, which all such failures share.

        The first call creates it, with a shrunk case as its example if that has the same cause.
        """
        finding = Finding("idf.zero-column", conformance_case.case, mismatch, ZERO_COLUMN_NOTE)
        if finding.rule not in self._count_findings:
            shrunk = next(iter(super().diagnose_failure(conformance_case, mismatch)))
            if self._needs_zero_column(shrunk.case):
                finding = Finding(finding.rule, shrunk.case, shrunk.mismatch, finding.note)
        return self._report_once(finding)

    def _restate_for_counts(self, finding: Finding) -> None:
        """Remove the notes of `finding` that are about text, and correct its rule, in place.

        The rule becomes "transform.inputs" if the target modified its input, or else
        UNKNOWN_CAUSE_RULE if the rule needs a capability that the target lacks.
        """
        if finding.mismatch.rule == "transform.inputs":
            finding.rule, finding.stage = "transform.inputs", "transform"
        elif not self.executor.constraints.has_capabilities(RULES[finding.rule]):
            finding.rule, finding.stage = UNKNOWN_CAUSE_RULE, "transform"
        notes = (finding.note or "").split("; ")
        finding.note = "; ".join(n for n in notes if not TEXT_NOTE_PATTERN.search(n)) or None


def _get_counts(document: str) -> Counts:
    """Return the counts of `document`, which must be a CountDocument."""
    return cast(CountDocument, document).counts


def _cap_counts(document: str) -> CountDocument:
    """Return the CountDocument `document` with no count above MAX_WRITTEN_COUNT."""
    counts = _get_counts(document)
    return CountDocument.from_counts(
        {term: min(counts[term], MAX_WRITTEN_COUNT) for term in counts}
    )
