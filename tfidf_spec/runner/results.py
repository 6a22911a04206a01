"""The outcomes of the compared cases of a run. The verdict depends on nothing else."""

from collections import Counter
from dataclasses import dataclass, field
from enum import Enum, auto

from tfidf_spec.cases.catalogue import ConformanceCase
from tfidf_spec.comparison.mismatch import Mismatch
from tfidf_spec.core.bounds import PredictionMetrics


class OutcomeStatus(Enum):
    FAILED = auto()
    DECLINED = auto()


@dataclass(frozen=True, eq=False)
class CaseOutcome:
    """A case that failed, or that the target declined. Outcomes compare by identity."""

    conformance_case: ConformanceCase
    mismatch: Mismatch
    is_discriminating: bool = False  # whether the case could have broken its rule
    unsupported_reason: str | None = None  # why the verdict needs a declined case

    @property
    def status(self) -> OutcomeStatus:
        """DECLINED if the kind of the mismatch is "declined", and otherwise FAILED."""
        is_declined = self.mismatch.kind == "declined"
        return OutcomeStatus.DECLINED if is_declined else OutcomeStatus.FAILED


@dataclass
class RunResults:
    """Each test fills one of its own, which pytest-xdist sends to the main process."""

    case_count: int = 0
    # The failed cases, and the declined ones that the verdict needs.
    outcomes: list[CaseOutcome] = field(default_factory=list)
    passed_rules: set[str] = field(default_factory=set)  # of a discriminating case that passed
    # For each rule, the first declined case that could have broken it.
    declined_by_rule: dict[str, CaseOutcome] = field(default_factory=dict)
    decline_counts: Counter[str] = field(default_factory=Counter)  # by the target's message
    undefined_count: int = 0  # cases that were skipped because the formula has no value
    has_other_column_order: bool = False
    metrics: PredictionMetrics | None = None
    inconclusive_reason: str | None = None  # why the run cannot pass, though it can still fail
    error: str | None = None  # why there is no verdict at all

    def add_metrics(self, metrics: PredictionMetrics | None) -> None:
        """Merge `metrics` into the accumulated prediction metrics. Do nothing for None."""
        if metrics is not None:
            self.metrics = metrics if self.metrics is None else self.metrics.merge_metrics(metrics)

    def merge_results(self, other: "RunResults") -> None:
        """Add the counts, outcomes, rules and metrics of the later results `other` to these.

        Where both have an error, an inconclusive reason or a declined case of a rule, keep ours.
        """
        self.case_count += other.case_count
        self.outcomes += other.outcomes
        self.passed_rules |= other.passed_rules
        self.declined_by_rule = other.declined_by_rule | self.declined_by_rule
        self.decline_counts += other.decline_counts
        self.undefined_count += other.undefined_count
        self.has_other_column_order |= other.has_other_column_order
        self.add_metrics(other.metrics)
        self.inconclusive_reason = self.inconclusive_reason or other.inconclusive_reason
        self.error = self.error or other.error
