"""The result of a diagnosis: one cause of failures, with an example and measurements."""

from dataclasses import dataclass
from typing import Literal

from tfidf_spec.comparison.mismatch import Mismatch
from tfidf_spec.core.case import Case
from tfidf_spec.core.rules import RULES

MODEL_FAILURE_NOTE = "this is a fault of the model itself"
CAUSE_UNKNOWN_NOTE = "cause unknown"


@dataclass(eq=False)
class Finding:
    """A violated rule, with an example case and its mismatch. Findings compare by identity."""

    rule: str
    case: Case
    mismatch: Mismatch
    # Further measurements, as text.
    note: str | None = None
    # The description of a mutation that reproduces the target's output exactly.
    hint: str | None = None
    # The id of that mutation, unless it has values that were measured from one model.
    mutation_id: str | None = None
    # An earlier finding with the same trigger, under which this one is reported.
    parent: "Finding | None" = None
    # Whether a known deviation may accept it. Always False for a crash.
    can_be_known_deviation: bool = True
    # Defaults to the stage of `rule`. It differs if the stage is known and the rule is not.
    stage: str = ""
    vectorizer_index: int = 0
    # What a replay of the example calls. None if no single case can repeat the finding.
    replay_subject: Literal["target", "model"] | None = "target"

    def __post_init__(self) -> None:
        """Clear `can_be_known_deviation` for a crash, and default `stage` to that of the rule."""
        if self.is_crash:
            self.can_be_known_deviation = False
        if not self.stage:
            self.stage = RULES[self.rule].stage

    def has_mutation(self, stored_name: str | None) -> bool:
        """Return whether this finding's mutation is the one that a known deviation names.

        `stored_name` must equal `mutation_id` or `hint`. Always False if `mutation_id` is None.
        """
        return self.mutation_id is not None and stored_name in (self.mutation_id, self.hint)

    @property
    def group_root(self) -> "Finding":
        """The finding under which this one is reported: its parent, or itself if it has none."""
        return self.parent or self

    @property
    def is_declined(self) -> bool:
        """Whether the target declined the case, so that evidence is missing and no value wrong."""
        return self.mismatch.kind == "declined"

    @property
    def is_crash(self) -> bool:
        """Whether the target crashed on the case, as opposed to rejecting or answering it."""
        return self.mismatch.kind == "crash"
