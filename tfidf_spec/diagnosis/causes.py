"""A shrunk failure and its trigger: the options, characters, words or size that it needs."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple
from unicodedata import normalize

from tfidf_spec.core.case import Case
from tfidf_spec.core.options import OPTIONS, TF_ONLY_OPTIONS, is_same_value
from tfidf_spec.core.rules import STAGES
from tfidf_spec.diagnosis.case_edits import (
    FILLER_WORD,
    extract_lowercase_words,
    extract_words,
    find_special_characters,
    simplify_characters,
)
from tfidf_spec.diagnosis.classification import ROUNDING, TF_OR_IDF
from tfidf_spec.diagnosis.context import SMALL_CASE_SIZE, DiagnosisContext
from tfidf_spec.diagnosis.dimensions import DIMENSIONS, LENGTH_DIMENSIONS, MAX_SMALL_COUNT
from tfidf_spec.diagnosis.failures import ANALYZER, BATCH_ORDER, CALL, Failure
from tfidf_spec.runner.finding import Finding

# The mismatching rows of a large case that are executed individually to find a further cause.
ISOLATED_ROW_COUNT = 8
# The total characters that may be refitted in order to execute more rows individually.
REFIT_BUDGET = 300_000
# The characters charged to REFIT_BUDGET for each request, in addition to its fitted documents.
REFIT_OVERHEAD = 1000
# Below this case size, ISOLATED_ROW_COUNT rows are executed even if that exceeds REFIT_BUDGET.
MAX_SIZE_TO_EXCEED_REFIT_BUDGET = 5 * SMALL_CASE_SIZE
# From this case size on, documents are not split into pieces below a length trigger.
MAX_SIZE_TO_SPLIT_DOCUMENTS = 100 * SMALL_CASE_SIZE
# A case counts as having a size trigger if it reaches this proportion of the trigger's value.
MIN_SIZE_TRIGGER_PROPORTION = 0.5


class RuleAttribution(NamedTuple):
    """The rule to which a failure is attributed, with an optional note on the evidence."""

    rule: str
    note: str | None = None
    stage: str = ""  # set only if the stage is known and the rule is not


class SizeTrigger(NamedTuple):
    """A dimension in which a shrunk case is still large, and its measured value."""

    dimension: str
    value: int


def find_required_options(context: DiagnosisContext, shrunk_case: Case) -> list[str]:
    """Return the names of the non-default options of `shrunk_case`, in stage order.

    use_idf and norm are excluded, since shrinking disables them where it can.
    """
    default_options = context.constraints.get_effective_options({})
    names = [
        name
        for name, value in shrunk_case.options.items()
        if not is_same_value(value, default_options[name]) and name not in TF_ONLY_OPTIONS
    ]
    return sorted(names, key=lambda name: STAGES.index(OPTIONS[name].stage))


def needs_vocabulary_option(context: DiagnosisContext, shrunk_case: Case) -> bool:
    """Return whether `shrunk_case` still sets min_df, max_df, max_features or vocabulary."""
    required_options = find_required_options(context, shrunk_case)
    return any(OPTIONS[name].stage == "vocabulary" for name in required_options)


@dataclass(eq=False)
class Cause:
    """A shrunk failure that no mutation reproduces, with its finding and its trigger."""

    finding: Finding
    failure: Failure
    required_options: list[str]
    size_trigger: SizeTrigger | None
    trigger_characters: set[str]
    # In lowercase. Empty unless the failure depends on the spelling of the words.
    trigger_words: set[str]
    # The kinds of the failure before and after shrinking.
    failure_kinds: set[str] = field(default_factory=set)

    @property
    def requires_batch(self) -> bool:
        """Whether the failure needs more than one document in the transformed batch."""
        return self.failure.kind != CALL and len(self.failure.case.transform) > 1

    def build_residual_cases(self, failure: Failure) -> list[Case]:
        """Return cases derived from `failure` that are likely to lack the trigger of this cause.

        If one of them still fails, `failure` has a further cause. The first applicable edit is
        used: replace the trigger characters, transform sampled mismatching rows alone, split their
        text below the length trigger, or fit on single rows of a large batch. Otherwise return [].
        """
        case = failure.case
        row_indices = failure.mismatch.rows
        if characters := self._find_trigger_characters(case):
            return [simplify_characters(case, characters)]

        if self.requires_batch and (row_limit := _compute_isolated_row_limit(case)):
            return [case.select_rows([index]) for index in _sample_evenly(row_indices, row_limit)]

        trigger = self.size_trigger
        if trigger and trigger.dimension in LENGTH_DIMENSIONS:
            if case.size < MAX_SIZE_TO_SPLIT_DOCUMENTS:
                text = " ".join(case.transform[index] for index in row_indices)
                max_piece_length = (trigger.value - 1) // 2
                pieces = re.findall(f"[^ ]{{1,{max_piece_length}}}", text)
                return [case.with_documents(FILLER_WORD, *dict.fromkeys(pieces))]

        if len(case.transform) > MAX_SMALL_COUNT:
            sampled_indices = _sample_evenly(row_indices, ISOLATED_ROW_COUNT)
            documents = [case.transform[index] for index in sampled_indices]
            return [case.with_documents(text) for text in documents if len(text) < SMALL_CASE_SIZE]
        return []

    def can_explain_failure(self, context: DiagnosisContext, failure: Failure) -> bool:
        """Return whether `failure` is of a compatible kind and has every trigger of this cause.

        For a BATCH_ORDER failure, return only whether this cause `requires_batch`.
        """
        if failure.kind == BATCH_ORDER:
            return self.requires_batch
        return (
            self._matches_kind(failure)
            and self._matches_call(failure.case)
            and self._matches_options(context, failure.case)
            and self._matches_size(failure.case)
            and self._matches_text(failure.case)
        )

    def shares_characters_with(self, other: "Cause") -> bool:
        """Return whether over half of the trigger characters of both causes are common to them."""
        common_characters = self.trigger_characters & other.trigger_characters
        return 2 * len(common_characters) > len(self.trigger_characters | other.trigger_characters)

    def masks_case(self, context: DiagnosisContext, case: Case) -> bool:
        """Return whether this cause changes the counts of `case`, whatever its words and size are.

        That holds for an ANALYZER cause with no character, word, size or batch trigger, whose own
        case has only a-z words of two or more letters, if `case` has its required options.
        """
        has_trigger = self.trigger_characters or self.trigger_words or self.size_trigger
        if self.failure.kind != ANALYZER or has_trigger or self.requires_batch:
            return False
        has_simple_words = not (
            find_special_characters(self.failure.case) or _has_one_character_word(self.failure.case)
        )
        return has_simple_words and self._matches_options(context, case)

    def _matches_kind(self, failure: Failure) -> bool:
        """Return whether `failure` has a kind of this cause, and both or neither are crashes.

        The kinds are `failure_kinds` and, for a cause in the tf or idf, TF_OR_IDF and ROUNDING.
        """
        # An error in tf or idf may be so small that it is classified as rounding.
        is_ambiguous = failure.kind in (TF_OR_IDF, ROUNDING) and self.finding.stage in ("tf", "idf")
        if not (failure.kind in self.failure_kinds or is_ambiguous):
            return False
        return (self.failure.mismatch.kind == "crash") == (failure.mismatch.kind == "crash")

    def _matches_call(self, case: Case) -> bool:
        """Return whether `case` has the call and the batch that this cause needs.

        A CALL cause needs the same `call`. One that `requires_batch` needs several documents.
        """
        if self.failure.kind == CALL and self.failure.case.call != case.call:
            return False
        return not self.requires_batch or len(case.transform) > 1

    def _matches_options(self, context: DiagnosisContext, case: Case) -> bool:
        """Return whether `case` has a matching effective value for each of `required_options`.

        An enumerated option must equal its value in this cause's case. Any other option may have
        any non-default value.
        """
        default_options = context.constraints.get_effective_options({})
        options = context.constraints.get_effective_options(case.options)
        for name in self.required_options:
            if is_same_value(self.failure.case.options[name], options[name]):
                continue
            if OPTIONS[name].is_enumerated or is_same_value(options[name], default_options[name]):
                return False
        return True

    def _matches_size(self, case: Case) -> bool:
        """Return whether `case` reaches MIN_SIZE_TRIGGER_PROPORTION of the size trigger, if any."""
        if self.size_trigger is None:
            return True
        value = DIMENSIONS[self.size_trigger.dimension].measure_case(case)
        return value >= MIN_SIZE_TRIGGER_PROPORTION * self.size_trigger.value

    def _matches_text(self, case: Case) -> bool:
        """Return whether `case` has all trigger words and at least one trigger character, if any.

        An ANALYZER cause with no character or size trigger also requires a one-character word, if
        its own case has one.
        """
        if self.trigger_words and not self.trigger_words <= extract_lowercase_words(case):
            return False
        if self.trigger_characters:
            return bool(self._find_trigger_characters(case))
        # With no other trigger, a one-character word in an analyzer failure is the trigger.
        if self.failure.kind == ANALYZER and self.size_trigger is None:
            if _has_one_character_word(self.failure.case):
                return _has_one_character_word(case)
        return True

    def _find_trigger_characters(self, case: Case) -> set[str]:
        """Return the special characters of `case` that match one of `trigger_characters`.

        A character matches as it is, in lowercase, or by any part of its NFKD decomposition.
        """
        return {
            character
            for character in find_special_characters(case)
            if not self.trigger_characters.isdisjoint(
                character + character.lower() + normalize("NFKD", character)
            )
        }


def _compute_isolated_row_limit(case: Case) -> int:
    """Return how many rows of `case` may be executed alone, each with a refit, in REFIT_BUDGET.

    A case below MAX_SIZE_TO_EXCEED_REFIT_BUDGET gets at least ISOLATED_ROW_COUNT. A limit of 0
    becomes MAX_SMALL_COUNT if the batch has at most that many documents.
    """
    refit_cost = case.select_rows([]).size + REFIT_OVERHEAD
    row_limit = REFIT_BUDGET // refit_cost
    if case.size < MAX_SIZE_TO_EXCEED_REFIT_BUDGET:
        row_limit = max(row_limit, ISOLATED_ROW_COUNT)
    if row_limit == 0 and len(case.transform) <= MAX_SMALL_COUNT:
        return MAX_SMALL_COUNT
    return row_limit


def _sample_evenly(indices: Sequence[int], max_count: int) -> Sequence[int]:
    """Return at most `max_count` evenly spaced items of `indices`, starting with the first."""
    return indices[:: len(indices) // max_count + 1]


def _has_one_character_word(case: Case) -> bool:
    """Return whether `extract_words(case)` includes a word of exactly one code point."""
    return any(len(word) == 1 for word in extract_words(case))
