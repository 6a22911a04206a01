"""Build the entries that list the findings of a check as known deviations."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from tfidf_spec.cases.catalogue import CaseOrigin, ConformanceCase
from tfidf_spec.cases.constraints import CATALOGUE_REVISION
from tfidf_spec.core.config import Deviation
from tfidf_spec.deviations.check_matching import KnownDeviations
from tfidf_spec.deviations.fingerprints import StoredDigests, compute_run_digest
from tfidf_spec.runner.finding import Finding

CASES_PER_ENTRY = 3


class FailingCase(NamedTuple):
    conformance_case: ConformanceCase
    cause_count: int


class NewEntry(NamedTuple):
    finding: Finding
    deviation: Deviation  # without a reason
    replaced: Deviation | None


def list_check_entries(known_deviations: KnownDeviations) -> list[NewEntry]:
    """Return a new entry, with no reason, per finding of the run that may be a known deviation.

    Grouped findings usually share their root's entry. `replaced` is the matching old entry, if any.
    This executes cases to compute the digests, and writes no file.
    """
    run, has_model = known_deviations.run, known_deviations.has_model
    cases_by_finding: dict[Finding, list[FailingCase]] = defaultdict(list)
    for outcome in run.results.outcomes:
        causes = run.diagnose_outcome(outcome)
        findings = dict.fromkeys(_get_listed_finding(finding, has_model) for finding in causes)
        for finding in findings:
            if finding.can_be_known_deviation:
                failing_case = FailingCase(outcome.conformance_case, len(findings))
                cases_by_finding[finding].append(failing_case)
    case_ids = {f: _select_case_ids(cases) for f, cases in cases_by_finding.items()}
    run_digest = compute_run_digest(known_deviations.get_fingerprints(), case_ids.values())
    old_entries = [entry for entry in known_deviations.entries if not entry.is_for_corpus]
    replaced = _match_old_entries(old_entries, cases_by_finding)
    entries = []
    for finding, ids in case_ids.items():
        entry_digest = known_deviations.compute_entry_digest(ids)
        answers = str(StoredDigests(CATALOGUE_REVISION, entry_digest, *run_digest))
        mutation_id = finding.mutation_id if has_model else None
        deviation = Deviation(finding.rule, "", cases=ids, answers=answers, mistake=mutation_id)
        entries.append(NewEntry(finding, deviation, replaced.get(finding)))
    return entries


def _get_listed_finding(finding: Finding, has_model: bool) -> Finding:
    """Return the finding whose entry covers `finding`: the root of its group, or else itself.

    It is `finding` itself if it has a mutation and `has_model` is set, since such an entry outlasts
    retraining, or if only one of it and the root can be a known deviation.
    """
    root = finding.group_root
    if has_model and finding.mutation_id:
        return finding
    return root if root.can_be_known_deviation == finding.can_be_known_deviation else finding


def _select_case_ids(cases: list[FailingCase]) -> list[str]:
    """Return at most CASES_PER_ENTRY distinct ids of the non-empty `cases`, for an entry to store.

    Keep only versioned cases, then only those with the fewest causes, then only ids that do not end
    in "fit_transform". A filter that would leave none is skipped.
    """
    cases = [c for c in cases if c.conformance_case.origin is CaseOrigin.VERSIONED] or cases
    min_cause_count = min(case.cause_count for case in cases)
    ids = [case.conformance_case.id for case in cases if case.cause_count == min_cause_count]
    ids = list(dict.fromkeys(ids))
    default_call_ids = [case_id for case_id in ids if not case_id.endswith("fit_transform")]
    return (default_call_ids or ids)[:CASES_PER_ENTRY]


def _match_old_entries(
    entries: Sequence[Deviation], cases_by_finding: Mapping[Finding, list[FailingCase]]
) -> dict[Finding, Deviation]:
    """Return, by finding, one of `entries` that shares a case with it, preferably of its rule.

    An entry without cases is matched by its rule alone. Each entry is used at most once, and
    findings without a match are omitted.
    """
    matched: dict[Finding, Deviation] = {}
    unmatched = list(entries)
    for requires_same_rule in (True, False):
        for finding, cases in cases_by_finding.items():
            if finding in matched:
                continue
            ids = {case.conformance_case.id for case in cases}
            for index, entry in enumerate(unmatched):
                shares_case = not ids.isdisjoint(entry.cases) if entry.cases else requires_same_rule
                if shares_case and (entry.rule == finding.rule or not requires_same_rule):
                    matched[finding] = unmatched.pop(index)
                    break
    return matched
