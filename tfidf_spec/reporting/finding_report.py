"""A finding as the user reads it, in a terminal or in the JSON report."""

import textwrap
from dataclasses import dataclass, field, fields
from functools import cached_property
from math import isfinite
from typing import Any

from tfidf_spec.core.case import Case
from tfidf_spec.core.display import (
    escape_unprintable,
    format_keyword_arguments,
    quote_text,
    truncate_text,
)
from tfidf_spec.core.rules import RULES
from tfidf_spec.reporting.case_formatter import (
    CaseFormatter,
    format_field,
    to_json_documents,
    to_json_records,
)
from tfidf_spec.runner.finding import Finding

MAX_REPLAY_LENGTH = 600  # characters that are printed
MAX_OTHER_EXAMPLE_COUNT = 3
LINE_WIDTH = 79
FIELD_INDENT = " " * len(format_field("", ""))


@dataclass(eq=False, kw_only=True)
class FindingReport(Finding):
    formatter: CaseFormatter
    failure_count: int = 0  # of cases, or of the documents of a corpus
    grouped_findings: list[Finding] = field(default_factory=list)  # shown as further examples
    reason: str | None = None  # of the known deviation that accepts it
    remedy: str | None = None

    @staticmethod
    def from_finding(
        finding: Finding, formatter: CaseFormatter, remedy: str | None
    ) -> "FindingReport":
        """Return a report with the fields of `finding`, `formatter` and `remedy`."""
        values = {item.name: getattr(finding, item.name) for item in fields(Finding)}
        return FindingReport(**values, formatter=formatter, remedy=remedy)

    @property
    def vectorizer_label(self) -> str:
        """The name of its vectorizer, or "" if the model has only one or it is about outputs."""
        return "" if self.stage == "predict" else self.formatter.baseline.label

    @property
    def title(self) -> str:
        """The rule id, with the vectorizer's label if it has one."""
        if self.vectorizer_label:
            return f"{self.rule} in {escape_unprintable(self.vectorizer_label)}"
        return self.rule

    @cached_property
    def replay(self) -> str:
        """Python code that repeats the example, or "" if the target cannot run it again."""
        return self.formatter.format_replay(self.case)

    def to_json(self) -> dict[str, Any]:
        """Return the finding's entry in the JSON report: rule, example, mismatch and advice.

        The keys `call` and `other` appear only if the call is not "fit", `records` only if the case
        has records, and `vectorizer` and `column` only if there is a vectorizer label.
        """
        case, mismatch = self.formatter.baseline.convert_case(self.case), self.mismatch
        content: dict[str, Any] = {
            "rule": self.rule,
            "stage": self.stage,
            "statement": RULES[self.rule].statement,
            "options": case.options,
            "fit": to_json_documents(case.fit),
            "transform": to_json_documents(case.transform),
        }
        if case.call != "fit":
            content |= {"call": case.call, "other": to_json_documents(case.prior_documents)}
        if case.records:
            content["records"] = to_json_records(case.records)
        if self.vectorizer_label:
            content["vectorizer"] = self.vectorizer_label
            content["column"] = self.formatter.baseline.column
        return content | {
            "kind": mismatch.kind,
            "term": mismatch.term,
            "row": mismatch.row,
            "expected": _to_json_value(mismatch.expected),
            "actual": _to_json_value(mismatch.actual),
            "hint": self.hint,
            "note": self.note,
            "remedy": self.remedy,
            "failures": self.failure_count,
            "more_examples": [
                "\n".join(self.formatter.format_example(finding.case, finding.mismatch))
                for finding in self.grouped_findings
            ],
            "replay": self.replay,
            "known": self.reason,
        }

    def __str__(self) -> str:
        """Return the terminal text: the rule and example, then any hint, notes, replay and remedy.

        Grouped examples are summarized, and a replay over MAX_REPLAY_LENGTH is not printed.
        """
        heading = f"{self.rule}  {RULES[self.rule].statement}"
        if self.is_declined:
            heading = f"declined  A verdict needs the answer to this case of {self.rule}."
        lines = textwrap.wrap(heading, LINE_WIDTH, subsequent_indent="    ", break_on_hyphens=False)
        if self.vectorizer_label:
            vectorizer = escape_unprintable(self.vectorizer_label)
            if column := self.formatter.baseline.column:
                vectorizer += f", on the column {quote_text(column)}"
            lines.append(format_field("vectorizer", vectorizer))
        lines += self.formatter.format_example(self.case, self.mismatch)
        if self.hint:
            lines.append(format_field("looks like", self.hint))
        if self.note:
            lines += [format_field("note", note) for note in self.note.split("; ")]
        if other_examples := self._format_other_examples():
            lines.append(format_field("also fails", other_examples))
        if len(self.replay) > MAX_REPLAY_LENGTH:
            lines.append(format_field("replay", "too long to print; --report has it"))
        elif self.replay:
            lines.append(format_field("replay", self.replay.replace("\n", f"\n{FIELD_INDENT}")))
        if self.remedy:
            lines.append(format_field("remedy", self.remedy))
        return "\n".join(lines)

    def _format_other_examples(self) -> str:
        """Return comma-separated summaries of the grouped cases that differ from the main example.

        Those beyond MAX_OTHER_EXAMPLE_COUNT become "and N more". Return "" if there are none.
        """
        cases = [self.case, *(finding.case for finding in self.grouped_findings)]
        examples = list(dict.fromkeys(map(self._summarize_case, cases)))[1:]
        text = ", ".join(examples[:MAX_OTHER_EXAMPLE_COUNT])
        omitted_count = len(examples) - MAX_OTHER_EXAMPLE_COUNT
        return f"{text} and {omitted_count} more" if omitted_count > 0 else text

    def _summarize_case(self, case: Case) -> str:
        """Return the first two transformed documents of `case` as truncated text.

        Any options of `case` that differ from the main example follow, after "with".
        """
        options = {
            name: value
            for name, value in case.options.items()
            if name not in self.case.options or self.case.options[name] != value
        }
        case = self.formatter.baseline.convert_case(case)
        documents = truncate_text(self.formatter.format_documents(case, case.transform[:2]), 40)
        if not options:
            return documents
        return f"{documents} with {truncate_text(format_keyword_arguments(options), 40)}"


def _to_json_value(value: Any) -> Any:
    """Return `value` unchanged, or "nan", "inf" or "-inf" if it is a non-finite float."""
    return str(value) if isinstance(value, float) and not isfinite(value) else value
