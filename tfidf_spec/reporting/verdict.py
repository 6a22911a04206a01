"""The verdict of `check` or `compare`, which the exit code, the text and the reports share."""

import textwrap
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any

from tfidf_spec.core.display import escape_unprintable, format_count
from tfidf_spec.core.formula import FormulaConfig
from tfidf_spec.reporting.finding_report import LINE_WIDTH, FindingReport
from tfidf_spec.runner.verdict import EXIT_CODES, VerdictName


@dataclass
class Summary:
    """What a command reports beside the findings."""

    coverage: str = ""  # what the verdict rests on, for the last line
    lines: list[str] = field(default_factory=list)  # measurements, printed as they are
    notes: list[str] = field(default_factory=list)
    details: dict[str, Any] = field(default_factory=dict)  # for the JSON report alone


@dataclass(frozen=True)
class Verdict:
    name: VerdictName
    reason: str | None  # of an error, or the bound that was exceeded
    target_name: str
    formula_config: FormulaConfig
    baseline_description: str = ""
    summary: Summary = field(default_factory=Summary)
    findings: list[FindingReport] = field(default_factory=list)
    advice: str | None = None  # printed before the findings

    @property
    def new_findings(self) -> list[FindingReport]:
        """The findings that no known deviation accepts."""
        return [finding for finding in self.findings if finding.reason is None]

    @property
    def exit_code(self) -> int:
        """1 for "deviates", 2 for "error", and 0 for any other verdict."""
        return EXIT_CODES[self.name]

    def to_json(self) -> dict[str, Any]:
        """Return the fields of the JSON report, with new findings before known deviations.

        The keys are verdict, profile, formula, findings, declined, error, notes, those of
        `summary.details`, and bound_passed if a bound was exceeded.
        """
        findings = sorted(self.findings, key=lambda finding: finding.reason is not None)
        content: dict[str, Any] = {
            "verdict": self.name,
            "profile": self.formula_config.profile,
            "formula": self.formula_config.get_overrides(),
            "findings": [finding.to_json() for finding in findings if not finding.is_declined],
            "declined": [finding.to_json() for finding in findings if finding.is_declined],
            "error": self.reason if self.name == "error" else None,
        }
        if self.name == "deviates" and self.reason:
            content["bound_passed"] = self.reason
        return content | {"notes": self.summary.notes, **self.summary.details}

    def format_text(self, printed_keys: Collection[object] = ()) -> str:
        """Return the terminal text: advice, new findings, summary, notes and the verdict line.

        Omit the advice if it is in `printed_keys`, and each finding whose (rule, case) is.
        """
        blocks = [self.advice] if self.advice and self.advice not in printed_keys else []
        blocks += [str(f) for f in self.new_findings if (f.rule, f.case) not in printed_keys]
        notes = [
            f"Known deviation {finding.rule}: {finding.reason}"
            for finding in self.findings
            if finding.reason is not None
        ]
        wrapper = textwrap.TextWrapper(LINE_WIDTH, subsequent_indent="  ", break_on_hyphens=False)
        notes = [wrapper.fill(escape_unprintable(note)) for note in notes + self.summary.notes]
        blocks.append("\n".join([*self.summary.lines, *notes, self._format_last_line()]))
        return "\n\n".join(blocks)

    def __str__(self) -> str:
        """Return the full terminal text: advice, new findings, summary, notes and verdict line."""
        return self.format_text()

    def _format_last_line(self) -> str:
        """Return "error: REASON", or "NAME: TARGET, BASELINE (reason; finding count; coverage)"."""
        if self.name == "error":
            return f"error: {self.reason}"
        finding_count = sum(not finding.is_declined for finding in self.new_findings)
        findings = format_count(finding_count, "finding") if finding_count else None
        details = "; ".join(filter(None, [self.reason, findings, self.summary.coverage]))
        target_name = escape_unprintable(self.target_name)
        return f"{self.name}: {target_name}, {self.baseline_description} ({details})"
