"""Apply the known deviations to a comparison, and collect the entries that it would write."""

from collections.abc import Collection

from msgspec.structs import replace

from tfidf_spec.commands.session import Session
from tfidf_spec.core.config import Deviation
from tfidf_spec.core.display import format_count
from tfidf_spec.deviations.corpus_matching import (
    VOCABULARY,
    CorpusDeviationMatcher,
    OutcomeMatch,
    format_fingerprints,
)
from tfidf_spec.deviations.new_entries import NewEntry
from tfidf_spec.runner.finding import Finding
from tfidf_spec.runner.results import CaseOutcome
from tfidf_spec.runner.verdict import DeviationMatch

MAX_FINGERPRINT_COUNT = 20_000  # that --write-deviations stores


class CorpusDeviations:
    def __init__(self, session: Session) -> None:
        """Prepare to match the outcomes of the run of `session` against its known deviations."""
        self._session = session
        self._run = session.get_run()
        self._entries = session.deviations
        self._matcher = CorpusDeviationMatcher(self._entries, self._list_mutation_names)
        self._recovered_mutation_ids: dict[int, list[str]] = {}  # by the id() of an entry
        self._accepted: dict[CaseOutcome, list[Deviation]] = {}
        self._unaccepted_row_count = 0
        self._new_mutations: dict[Finding, Deviation] = {}
        self._new_fingerprints: dict[Finding, dict[str, None]] = {}  # as ordered sets

    def match_outcome(self, outcome: CaseOutcome) -> OutcomeMatch:
        """Return the rows of `outcome` that no deviation accepts, and the deviations that matched.

        Its executor must still hold the case and its result.
        """
        executor = self._run.executors[outcome.conformance_case.vectorizer_index]
        return self._matcher.match_outcome(executor, outcome)

    def record_match(self, outcome: CaseOutcome, match: OutcomeMatch) -> None:
        """Record `outcome` as accepted if `match` has no remaining rows.

        Otherwise, for a feature mismatch, add those rows to the count of unaccepted rows.
        """
        if not match.remaining_rows:
            self._accepted[outcome] = match.deviations
        elif outcome.mismatch.is_feature_mismatch:
            self._unaccepted_row_count += len(match.remaining_rows - {VOCABULARY})

    def collect_new_entries(self, outcome: CaseOutcome, findings: Collection[Finding]) -> None:
        """Store the unlisted mutations of `findings`, and fingerprints of the rows still unmatched.

        Do nothing if `findings` is empty or one cannot be a known deviation. Add no fingerprints
        once there are over MAX_FINGERPRINT_COUNT.
        """
        if not findings or not all(finding.can_be_known_deviation for finding in findings):
            return
        for finding in findings:
            if finding.mutation_id and self._find_deviation(finding) is None:
                deviation = Deviation(finding.rule, "", mistake=finding.mutation_id)
                self._new_mutations.setdefault(finding, deviation)
        deviations = [*self._entries, *self._new_mutations.values()]
        matcher = CorpusDeviationMatcher(deviations, self._list_mutation_names)
        executor = self._run.executors[outcome.conformance_case.vectorizer_index]
        rows = matcher.match_outcome(executor, outcome).remaining_rows
        if rows and not self._has_too_many_fingerprints():
            owner = min(findings, key=lambda finding: finding.mutation_id is not None)
            fingerprints = format_fingerprints(executor, outcome, rows)
            self._new_fingerprints.setdefault(owner, {}).update(dict.fromkeys(fingerprints))

    def list_new_entries(self) -> list[NewEntry]:
        """Return an entry for each new mutation, and for each finding with row fingerprints.

        The latter are omitted if there are over MAX_FINGERPRINT_COUNT fingerprints. Each extends
        the existing entry of its rule that has an `example` and no `rows`, if there is one.
        """
        entries = [NewEntry(finding, new, None) for finding, new in self._new_mutations.items()]
        if self._has_too_many_fingerprints():
            return entries
        replaceable = {
            entry.rule: entry for entry in self._entries if entry.example and not entry.rows
        }
        for finding, fingerprints in self._new_fingerprints.items():
            if fingerprints:
                old = replaceable.pop(finding.rule, None)
                new = replace(old or Deviation(finding.rule, ""), rows=" ".join(fingerprints))
                entries.append(NewEntry(finding, new, old))
        return entries

    def build_match(self) -> DeviationMatch:
        """Return the accepted outcomes, {finding: reason} for the known findings, and notes.

        A finding is known if all its outcomes are accepted. It is also known if a deviation has its
        mutation, and it shares an unaccepted outcome with a finding whose mutation none has.
        """
        diagnose = self._run.diagnose_outcome
        unaccepted = [o for o in self._run.results.outcomes if o not in self._accepted]
        open_findings = {finding for outcome in unaccepted for finding in diagnose(outcome)}
        reasons = {}
        for outcome, deviations in self._accepted.items():
            for finding in diagnose(outcome).keys() - open_findings:
                same_rule = [entry for entry in deviations if entry.rule == finding.rule]
                entry = self._find_deviation(finding) or (same_rule or deviations)[0]
                reasons[finding] = entry.reason
        for outcome in unaccepted:
            entries = {finding: self._find_deviation(finding) for finding in diagnose(outcome)}
            # If each finding were known, none would show why the outcome is not accepted.
            if not all(entries.values()):
                reasons |= {finding: entry.reason for finding, entry in entries.items() if entry}
        return DeviationMatch(set(self._accepted), reasons, self._list_notes())

    def _list_notes(self) -> list[str]:
        """Return up to two notes: on the unaccepted rows, and on exceeding MAX_FINGERPRINT_COUNT.

        The first appears only if there are known deviations, and some rows match none of them.
        """
        notes = []
        if self._entries and self._unaccepted_row_count:
            rows = format_count(self._unaccepted_row_count, "differing row")
            remedy = "set a bound, or add" if self._session.has_model_argument else "add"
            notes.append(
                f"The known deviations do not reproduce {rows}. To accept those too, {remedy}"
                " --write-deviations."
            )
        if self._has_too_many_fingerprints():
            notes.append(
                f"Over {MAX_FINGERPRINT_COUNT:,} differing rows have no known cause, which is too"
                " many to list."
            )
        return notes

    def _has_too_many_fingerprints(self) -> bool:
        """Return whether the new fingerprints of all findings exceed MAX_FINGERPRINT_COUNT."""
        return sum(map(len, self._new_fingerprints.values())) > MAX_FINGERPRINT_COUNT

    def _find_deviation(self, finding: Finding) -> Deviation | None:
        """Return the listed deviation that has the mutation of `finding`, if any."""
        for entry in self._entries:
            if any(map(finding.has_mutation, self._list_mutation_names(entry))):
                return entry
        return None

    def _list_mutation_names(self, entry: Deviation) -> list[str]:
        """Return [`entry.mistake`], or if that is unset, the mutation ids of its stored cases.

        Those are found by running and diagnosing the cases, once per entry, and may be [].
        """
        if entry.mistake:
            return [entry.mistake]
        if id(entry) not in self._recovered_mutation_ids:
            self._recovered_mutation_ids[id(entry)] = self._recover_mutation_ids(entry)
        return self._recovered_mutation_ids[id(entry)]

    def _recover_mutation_ids(self, entry: Deviation) -> list[str]:
        """Return the distinct mutation ids found by diagnosing the stored cases of `entry`.

        Of several findings for a case, only those with the entry's rule count. Return [] if the
        cases do not match the entry's digest.
        """
        mutation_ids = []
        for outcome in self._session.get_known_deviations().verify_stored_cases(entry) or []:
            findings = self._run.diagnose_outcome(outcome)
            for finding in findings:
                is_entry_cause = len(findings) == 1 or finding.rule == entry.rule
                if is_entry_cause and finding.mutation_id:
                    mutation_ids.append(finding.mutation_id)
        return list(dict.fromkeys(mutation_ids))
