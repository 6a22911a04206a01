"""Which outcomes of a check the known deviations accept.

Fingerprints decide that for the versioned cases. A random case or a newer one has none, so it is
accepted only if each of its causes is also a cause of a fingerprinted case. An entry with a
mutation accepts the cause that this mutation reproduces.
"""

from collections.abc import Iterator, Sequence

from tfidf_spec.cases.catalogue import CASE_GROUPS, CaseGroup, ConformanceCase
from tfidf_spec.core.config import Deviation
from tfidf_spec.deviations.fingerprints import (
    FailureFingerprint,
    VersionedFingerprints,
    compute_entry_digest,
    compute_fingerprint,
    matches_run_digest,
    parse_stored_example,
)
from tfidf_spec.runner.finding import Finding
from tfidf_spec.runner.results import CaseOutcome, OutcomeStatus
from tfidf_spec.runner.run import Run
from tfidf_spec.runner.verdict import DeviationMatch

REWRITE_ADVICE = "run check with --write-deviations"


class KnownDeviations:
    """The `entries` of the config that apply to the target of `run`."""

    def __init__(self, entries: Sequence[Deviation], run: Run, has_model: bool) -> None:
        """Store the `entries` to match against `run`, without executing any case.

        `has_model` is whether the baseline is a fitted model.
        """
        self.entries = entries
        self.run = run
        self.has_model = has_model
        self._check_entries = [entry for entry in entries if entry.cases]
        self._fingerprints: VersionedFingerprints | None = None
        self._is_run_unchanged: bool | None = None
        self._verified_outcomes: dict[int, list[CaseOutcome]] = {}  # by the id() of an entry

    def match_outcomes(self, is_complete: bool) -> DeviationMatch:
        """Return which failed or declined outcomes so far the entries accept, and their reasons.

        The match is empty without entries. It has an `inconclusive_reason` if an entry is of
        version 1, or if the run `is_complete` and the entries are out of date.
        """
        if not self.entries or not (self.run.results.outcomes or is_complete):
            return DeviationMatch()
        if any(entry.is_version_1 for entry in self.entries):
            return self._match_by_rule()
        match = self._create_match(self._collect_reasons())
        if self._matches_run_digest() or not is_complete:
            return match
        # The cases of a model change with each fit, but a mutation applies to any of them.
        have_mutations = all(entry.mistake for entry in self._check_entries)
        if have_mutations and (self.has_model or not self._check_entries):
            return match
        return self._describe_outdated_entries(match)

    def get_fingerprints(self) -> VersionedFingerprints:
        """Return {case id: (revision, fingerprint)} for the failing or declined versioned cases.

        The first call executes the versioned cases; the result is cached.
        """
        if self._fingerprints is None:
            self._fingerprints = {
                case.id: (group.revision, fingerprint)
                for group in CASE_GROUPS.values()
                if group.revision
                for case in self.run.get_cases(group)
                if (fingerprint := self._compute_fingerprint(case))
            }
        return self._fingerprints

    def compute_entry_digest(self, case_ids: Sequence[str]) -> str:
        """Execute the cases `case_ids`, and return the digest that an entry with them stores.

        Unknown ids are skipped.
        """
        return compute_entry_digest(map(self._compute_fingerprint, self._find_cases(case_ids)))

    def verify_stored_cases(self, entry: Deviation) -> list[CaseOutcome] | None:
        """Execute the `example` of `entry`, or else its `cases`, and return the failed outcomes.

        Return None if the results differ from the entry's digest; only a match is cached. Declined
        cases are omitted. Raise SpecError if the example is damaged.
        """
        if id(entry) not in self._verified_outcomes:
            cases = (
                [parse_stored_example(entry.example)]
                if entry.example
                else self._find_cases(entry.cases)
            )
            fingerprints = [self._compute_fingerprint(case) for case in cases]
            if entry.answers.split(":")[1:2] != [compute_entry_digest(fingerprints)]:
                return None
            self._verified_outcomes[id(entry)] = [
                f.outcome for f in fingerprints if f and f.outcome
            ]
        return self._verified_outcomes[id(entry)]

    def _collect_reasons(self) -> dict[Finding, str]:
        """Return {finding: the user's reason} for each finding that an entry accepts.

        Those are the causes of an entry's verified cases, the findings of the fingerprinted cases
        if the run digest matches, and those with an entry's mutation. A finding that cannot be a
        known deviation is omitted. This may execute and diagnose cases.
        """
        reasons: dict[Finding, str] = {}
        verified = list(self._iter_verified_outcomes())
        is_run_unchanged = self._matches_run_digest()
        for outcome, entry in verified:
            findings = self.run.diagnose_outcome(outcome)
            for finding in findings:
                # Of several causes of the entry's case, only that with the entry's rule is known.
                is_entry_cause = len(findings) == 1 or finding.rule == entry.rule
                if is_entry_cause and finding.can_be_known_deviation:
                    reasons.setdefault(finding, entry.reason)
        for outcome in self._list_fingerprinted_outcomes() if is_run_unchanged else ():
            for finding in self.run.diagnose_outcome(outcome):
                same_rule = [entry for entry in self.entries if entry.rule == finding.rule]
                if finding.can_be_known_deviation:
                    reasons.setdefault(finding, (same_rule or self.entries)[0].reason)
        for finding in self._iter_findings():
            for entry in self.entries:
                if finding.can_be_known_deviation and finding.has_mutation(entry.mistake):
                    reasons.setdefault(finding, entry.reason)
        return reasons

    def _iter_verified_outcomes(self) -> Iterator[tuple[CaseOutcome, Deviation]]:
        """Yield each failed or declined case of an entry whose digest matches, with that entry."""
        for entry in self._check_entries:
            failures = self.verify_stored_cases(entry)
            if failures is None:
                continue
            declined = [
                outcome
                for outcome in self.run.results.outcomes
                if outcome.status is OutcomeStatus.DECLINED
                and outcome.conformance_case.id in entry.cases
            ]
            for outcome in failures + declined:
                yield outcome, entry

    def _list_fingerprinted_outcomes(self) -> list[CaseOutcome]:
        """Return the outcomes of versioned cases up to the earliest revision among the entries."""
        revision = min(entry.revision or 0 for entry in self._check_entries)
        return [
            outcome
            for outcome in self.run.results.outcomes
            if 0 < (outcome.conformance_case.revision or 0) <= revision
        ]

    def _matches_run_digest(self) -> bool:
        """Return whether the versioned failures match the run digest of every entry with cases.

        False if no entry has cases. The result is cached.
        """
        if self._is_run_unchanged is None:
            fingerprints = self.get_fingerprints()
            self._is_run_unchanged = matches_run_digest(
                self._check_entries, fingerprints, self.run.dtype
            )
        return self._is_run_unchanged

    def _match_by_rule(self) -> DeviationMatch:
        """Return a match by rule id alone, for version-1 entries. It is always inconclusive."""
        reason_by_rule = {entry.rule: entry.reason for entry in self.entries}
        match = self._create_match(
            {
                finding: reason_by_rule[finding.rule]
                for finding in self._iter_findings()
                if finding.rule in reason_by_rule and finding.can_be_known_deviation
            }
        )
        match.notes = [f"To migrate the list and keep its reasons, {REWRITE_ADVICE}."]
        match.inconclusive_reason = (
            f"the list of known deviations is in an older form: {REWRITE_ADVICE} to migrate it"
        )
        return match

    def _describe_outdated_entries(self, match: DeviationMatch) -> DeviationMatch:
        """Return an inconclusive match for a complete run that differs from the run digest.

        If an entry no longer fails or an outcome is unaccepted, it is `match`, with its notes
        replaced in place. Otherwise it is a new match that accepts nothing.
        """
        # An entry whose cases only some runs have, such as those on the SMS data, may go unseen.
        fixed_entries = [
            entry
            for entry in self.entries
            if any(group.revision for group in _get_groups(entry.cases))
            and self.get_fingerprints().keys().isdisjoint(entry.cases)
        ]
        if fixed_entries or len(match.accepted) < len(self.run.results.outcomes):
            match.notes = [
                f"The known deviation {entry.rule} no longer fails: {REWRITE_ADVICE}."
                for entry in fixed_entries
            ]
            match.inconclusive_reason = "the list of known deviations is out of date"
            return match
        note = (
            "The wrong answers are not those that the list records. If you accept them,"
            f" {REWRITE_ADVICE}."
        )
        reason = "the list of known deviations does not match the answers"
        return DeviationMatch(notes=[note], inconclusive_reason=reason)

    def _create_match(self, reasons: dict[Finding, str]) -> DeviationMatch:
        """Return a match that accepts each outcome that has findings, all of them in `reasons`."""
        accepted = set()
        for outcome in self.run.results.outcomes:
            findings = self.run.diagnose_outcome(outcome)
            if findings and all(finding in reasons for finding in findings):
                accepted.add(outcome)
        return DeviationMatch(accepted, reasons)

    def _iter_findings(self) -> Iterator[Finding]:
        """Diagnose each outcome of the run and yield its findings, which may repeat."""
        for outcome in self.run.results.outcomes:
            yield from self.run.diagnose_outcome(outcome)

    def _find_cases(self, case_ids: Sequence[str]) -> list[ConformanceCase]:
        """Return the cases with these ids, skipping unknown ids.

        A random case is known only once it has failed.
        """
        cases = [outcome.conformance_case for outcome in self.run.results.outcomes]
        for group in _get_groups(case_ids):
            cases += self.run.get_cases(group)
        cases_by_id = {case.id: case for case in cases}
        return [cases_by_id[case_id] for case_id in case_ids if case_id in cases_by_id]

    def _compute_fingerprint(self, case: ConformanceCase) -> FailureFingerprint | None:
        """Send the planned requests, then execute `case` and return its failure's fingerprint.

        Return None if it passes or is unsupported, its vectorizer is absent, or the target is
        not live.
        """
        self.run.queue.send_planned_requests()
        if not self.run.target_info.is_live or case.vectorizer_index >= len(self.run.executors):
            return None
        return compute_fingerprint(self.run.executors[case.vectorizer_index], case)


def _get_groups(case_ids: Sequence[str]) -> list[CaseGroup]:
    """Return the catalogue groups that these case ids belong to."""
    group_ids = dict.fromkeys(case_id.partition(":")[0] for case_id in case_ids)
    return [CASE_GROUPS[group_id] for group_id in group_ids if group_id in CASE_GROUPS]
