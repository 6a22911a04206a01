"""The end of a check: its verdict, with what it covered and what it left out."""

from math import isfinite

from tfidf_spec.cases.unicode import MAX_UNICODE_VERSION
from tfidf_spec.commands.session import Session
from tfidf_spec.core.count_document import COUNTING_OPTIONS
from tfidf_spec.core.display import format_count, truncate_text
from tfidf_spec.core.options import ENUMERATED_OPTIONS
from tfidf_spec.reporting.verdict import Summary, Verdict
from tfidf_spec.runner.coverage import compute_rule_coverage, record_missing_evidence
from tfidf_spec.runner.run import Run
from tfidf_spec.runner.verdict import DeviationMatch

MAX_DECLINE_MESSAGES = 5


def conclude_check(session: Session, incomplete_reason: str | None, notes: list[str]) -> Verdict:
    """Diagnose the session's outcomes, match its known deviations, and return the verdict.

    `incomplete_reason` says why not every test ran, and prevents a pass. `notes` are appended,
    unless an error came before any case. An exception in the diagnosis gives the verdict "error".
    """
    results = session.results
    summary = Summary(details={"cases": results.case_count})
    deviations = DeviationMatch()
    results.inconclusive_reason = incomplete_reason or results.inconclusive_reason
    try:
        if not results.error:
            run = session.get_run()
            _diagnose_outcomes(run)
            if run.has_total_failure:
                incomplete_reason = "the check stops once the worked example fails"
            if not incomplete_reason:
                record_missing_evidence(run)
                _diagnose_outcomes(run)
            deviations = session.get_known_deviations().match_outcomes(not incomplete_reason)
            _describe_settings(session, summary)
            _describe_run(run, summary)
            _describe_coverage(run, summary, is_complete=not incomplete_reason)
    except Exception as error:
        session.record_error(error)
    if results.error and not results.case_count:
        formula_config = session.config.formula_config
        return Verdict("error", results.error, session.name, formula_config, summary=summary)

    verdict = session.create_reporter().build_verdict(deviations, summary, session.check_bounds)
    if incomplete_reason and verdict.name == "deviates":
        summary.notes.append(f"There may be more, because {incomplete_reason}.")
    failure_counts = [
        f"{finding.rule} {finding.failure_count:,}"
        for finding in verdict.new_findings
        if finding.failure_count and not finding.is_declined
    ]
    if failure_counts:
        summary.notes.insert(0, f"Failing cases: {', '.join(failure_counts)}.")
    summary.notes += notes
    return verdict


def _diagnose_outcomes(run: Run) -> None:
    """Diagnose each recorded outcome of `run` that has not been diagnosed yet."""
    for outcome in run.results.outcomes:
        run.diagnose_outcome(outcome)


def _describe_settings(session: Session, summary: Summary) -> None:
    """Add notes on the configured and the unsupported options to `summary`; none for a model."""
    if session.model:
        return
    config, constraints = session.config, session.get_run().get_constraints()
    if config.options or config.source:
        summary.notes.append(str(config))
    limited_options = [
        name
        for name, values in constraints.allowed_values.items()
        if values is not None
        and len(values) != len(ENUMERATED_OPTIONS.get(name, ()))
        and name not in config.options
        and not (constraints.takes_counts and name in COUNTING_OPTIONS)
    ]
    if limited_options:
        names = ", ".join(limited_options)
        summary.notes.append(f"Options not supported, or only at some values: {names}.")


def _describe_run(run: Run, summary: Summary) -> None:
    """Add notes to `summary` on score error, precision, Unicode, slowness and omitted cases.

    Only the MAX_DECLINE_MESSAGES most common decline messages get a note. Also add the JSON fields
    name, precision, unicode, column_order, other_profiles and, if measured, largest_score_error.
    """
    constraints, results, notes = run.get_constraints(), run.results, summary.notes
    if results.metrics and (error := results.metrics.max_score_error) is not None:
        notes.append(f"The largest score error is {error:.3g}.")
        summary.details["largest_score_error"] = error if isfinite(error) else "inf"
    if run.dtype == "float32":
        notes.append("Compared at float32 precision.")
    if constraints.unicode_version < MAX_UNICODE_VERSION:
        version = constraints.unicode_version
        notes.append(f"Its runtime knows Unicode {version}; newer characters were left out.")
    if constraints.declaration.slow:
        notes.append("Declared slow, so the properties drew fewer examples.")
    if results.undefined_count and run.baseline.config.formula_config.get_overrides():
        reason = "the formula has no value, as at a df of 0 or a logarithm of 0"
        notes.append(f"{format_count(results.undefined_count, 'case')} left out: {reason}.")
    for message, count in results.decline_counts.most_common(MAX_DECLINE_MESSAGES):
        notes.append(f"{format_count(count, 'case')} declined: {truncate_text(message)}")
    suggestion = run.diagnosers[0].suggest_formula()
    summary.details |= {
        "name": constraints.declaration.name,
        "precision": run.dtype,
        "unicode": constraints.unicode_version,
        "column_order": "own" if results.has_other_column_order else "sklearn",
        "other_profiles": suggestion.profiles if suggestion else [],
    }


def _describe_coverage(run: Run, summary: Summary, is_complete: bool) -> None:
    """Set the case count and the checked, unchecked and inapplicable rule ids in `summary`.

    Only if `is_complete`, also add the rule count and a note on any missed rules.
    """
    coverage = compute_rule_coverage(run)
    summary.details |= {
        "checked": coverage.checked,
        "unchecked": coverage.unchecked,
        "inapplicable": coverage.inapplicable,
    }
    summary.coverage = format_count(run.results.case_count, "case")
    if not is_complete:
        return
    rule_count = f"all {len(coverage.checked)}"
    if coverage.missed:
        applicable_count = len(coverage.checked) + len(coverage.missed)
        rule_count = f"{len(coverage.checked)} of the {applicable_count}"
        reason = "every case of theirs is declined or has another fault"
        summary.notes.append(f"Rules not checked, since {reason}: {', '.join(coverage.missed)}.")
    summary.coverage = f"{rule_count} rules that apply checked, {summary.coverage}"
