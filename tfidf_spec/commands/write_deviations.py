"""The --write-deviations option of `check` and `compare`."""

from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from tfidf_spec.commands.session import Session
from tfidf_spec.core.config import Deviation
from tfidf_spec.core.display import escape_unprintable
from tfidf_spec.deviations.config_writer import DeviationChange, apply_changes
from tfidf_spec.deviations.new_entries import NewEntry
from tfidf_spec.reporting.verdict import Verdict


def write_deviations(
    config_path: str | None,
    session: Session,
    verdict: Verdict,
    new_entries: Sequence[NewEntry],
    superseded_entries: Sequence[Deviation],
) -> None:
    """Write `new_entries` to `config_path` (default: pyproject.toml) and print a summary.

    Each of `superseded_entries` that no new entry replaces is commented out. The other entries of
    the file are unchanged.
    """
    path = Path(config_path or "pyproject.toml")
    changes = [_build_change(session, new_entry) for new_entry in new_entries]
    obsolete = [
        entry for entry in superseded_entries if all(entry is not change.old for change in changes)
    ]
    removals = [DeviationChange(entry, None) for entry in obsolete]
    apply_changes(path, session.config.deviations, changes + removals)

    written = [change.new for change in changes if change.new]
    written_rules = ", ".join(entry.rule for entry in written)
    print(f"Wrote the known deviations to {path}: {written_rules or 'none'}.")
    for entry in obsolete:
        reason = escape_unprintable(entry.reason)
        print(f"No finding matches {entry.rule}, so its entry was commented out: {reason}")
    added_rules = [change.new.rule for change in changes if change.new and not change.old]
    if added_rules and any(entry.is_version_1 for entry in superseded_entries):
        print(f"The older list had no entry for, and may have hidden: {', '.join(added_rules)}.")
    unlistable_rules = [
        finding.rule for finding in verdict.findings if not finding.can_be_known_deviation
    ]
    if unlistable_rules:
        print(f"These cannot be known deviations: {', '.join(unlistable_rules)}.")
    rules_without_reason = [entry.rule for entry in written if not entry.reason.strip()]
    if rules_without_reason:
        print(f"Now give a reason for {', '.join(rules_without_reason)}.")


def _build_change(session: Session, new_entry: NewEntry) -> DeviationChange:
    """Return the config edit that stores `new_entry`.

    A replacement keeps the reason and target of the existing entry. An addition includes the
    finding's example, and is limited to this run's target if any existing entry has a target.
    """
    finding, entry, existing = new_entry
    if existing:
        return DeviationChange(
            existing, replace(entry, reason=existing.reason, target=existing.target)
        )
    uses_targets = any(deviation.target for deviation in session.config.deviations)
    entry = replace(entry, target=session.name if uses_targets else None)
    example_lines = (
        session.create_reporter()
        .report_finding(finding)
        .formatter.format_example(finding.case, finding.mismatch)
    )
    return DeviationChange(None, entry, example_lines)
