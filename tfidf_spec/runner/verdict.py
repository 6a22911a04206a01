"""Decide the verdict from the results, the known deviations and the bounds."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from tfidf_spec.core.bounds import Bounds
from tfidf_spec.runner.finding import Finding
from tfidf_spec.runner.results import CaseOutcome, OutcomeStatus, RunResults

VerdictName = Literal["conforms", "known-deviations", "within-bounds", "deviates", "error"]
EXIT_CODES: dict[VerdictName, int] = {
    "conforms": 0,
    "known-deviations": 0,
    "within-bounds": 0,
    "deviates": 1,
    "error": 2,
}
DECLINED_CASES = "it declined cases that a verdict needs; answer them, or list them with a reason"


@dataclass
class DeviationMatch:
    """What the user's known deviations accept."""

    accepted: set[CaseOutcome] = field(default_factory=set)
    reasons: dict[Finding, str] = field(default_factory=dict)  # of the findings that are known
    notes: list[str] = field(default_factory=list)
    inconclusive_reason: str | None = None  # why the deviations cannot make the run pass


class Decision(NamedTuple):
    name: VerdictName
    reason: str | None = None  # of an error, or the bound that was exceeded


def decide_verdict(results: RunResults, deviations: DeviationMatch, bounds: Bounds) -> Decision:
    """Return the name of the verdict, with the reason for an error or an exceeded bound.

    In order of precedence: "error" for `results.error`; "deviates" for an exceeded bound, or a
    failure that neither `deviations` nor `bounds` accept; "error" for missing evidence; "conforms"
    if there are no outcomes; "within-bounds" if `bounds` apply; "known-deviations".
    `bounds` apply only if any is given and `results` has prediction metrics.
    """
    if results.error:
        return Decision("error", results.error)
    metrics = results.metrics if bounds.are_given else None
    unaccepted = [outcome for outcome in results.outcomes if outcome not in deviations.accepted]
    for outcome in unaccepted:
        is_tolerated = metrics is not None and outcome.mismatch.is_tolerable
        if outcome.status is OutcomeStatus.FAILED and not is_tolerated:
            return Decision("deviates")
    if metrics and (violation := bounds.describe_violation(metrics)):
        return Decision("deviates", violation)

    reason = results.inconclusive_reason
    if metrics:
        reason = reason or bounds.describe_missing_metric(metrics)
    else:
        reason = reason or deviations.inconclusive_reason
    if any(outcome.status is OutcomeStatus.DECLINED for outcome in unaccepted):
        reason = reason or DECLINED_CASES
    if reason:
        return Decision("error", f"no verdict, because {reason}")
    if not results.outcomes:
        return Decision("conforms")
    return Decision("within-bounds" if metrics else "known-deviations")
