"""Turn the results of a run into a verdict, with the findings that explain it."""

from collections.abc import Mapping
from dataclasses import replace

from tfidf_spec.core.bounds import Bounds
from tfidf_spec.core.config import Config
from tfidf_spec.core.display import format_keyword_arguments
from tfidf_spec.reporting.case_formatter import CaseFormatter, ReplayContext
from tfidf_spec.reporting.finding_report import FindingReport
from tfidf_spec.reporting.remedies import get_remedy
from tfidf_spec.reporting.verdict import Summary, Verdict
from tfidf_spec.runner.finding import Finding
from tfidf_spec.runner.run import Run
from tfidf_spec.runner.verdict import DeviationMatch, decide_verdict
from tfidf_spec.targets.resolution import format_check_command

OTHER_COLUMN_ORDER_NOTE = (
    "Columns are not in scikit-learn's order. That conforms, but coefficients trained on"
    " scikit-learn's columns would not fit them."
)


class Reporter:
    def __init__(
        self, run: Run, target_name: str, config: Config, replay_context: ReplayContext
    ) -> None:
        """Store the `run` to report on, and the names and settings that its output refers to.

        `config` supplies the flags of a suggested command, and `replay_context` the arguments of
        each `replay` call.
        """
        self.run = run
        self.target_name = target_name
        self.config = config
        self.replay_context = replay_context

    def build_verdict(
        self, deviations: DeviationMatch, summary: Summary, bounds: Bounds
    ) -> Verdict:
        """Return the run's verdict, with its grouped findings and any formula suggestion.

        Modify `summary`: add the notes, details and coverage of the target and the baselines, and
        the notes of `deviations`.
        """
        run, baseline = self.run, self.run.baseline
        name, reason = decide_verdict(run.results, deviations, bounds)
        notes = [*summary.notes, *run.target_info.notes]
        for executor in run.executors:
            notes += executor.baseline.list_notes()
        if run.results.has_other_column_order:
            notes.append(OTHER_COLUMN_ORDER_NOTE)
        summary.notes = list(dict.fromkeys(notes + deviations.notes))
        limits = run.target_info.declaration.limits
        summary.details |= {**baseline.get_report_fields(), "limits": limits}
        if compared_kinds := baseline.describe_compared_kinds():
            summary.coverage += f"; {compared_kinds}"
        if limits:
            summary.coverage += f"; within {format_keyword_arguments(limits)}"
        findings = self.group_findings(deviations.reasons)
        return Verdict(
            name,
            reason,
            self.target_name,
            baseline.config.formula_config,
            baseline.describe_comparison(self.target_name),
            summary,
            sorted(findings, key=lambda finding: finding.is_declined),
            self.suggest_formula(),
        )

    def report_finding(self, finding: Finding) -> FindingReport:
        """Return a FindingReport for `finding`, with any remedy. Nothing is printed or recorded.

        Its replay calls the target or the model, or is omitted, according to `replay_subject`.
        """
        context = self.replay_context
        if finding.replay_subject == "model":
            context = ReplayContext(context.model_source or context.source, None, [])
        elif finding.replay_subject is None:
            context = context._replace(source=None)
        baseline = self.run.executors[finding.vectorizer_index].baseline
        remedy = get_remedy(finding, context.source)
        if self.run.has_total_failure:
            remedy = self.run.target_info.remedy or remedy
        return FindingReport.from_finding(finding, CaseFormatter(baseline, context), remedy)

    def group_findings(self, reasons: Mapping[Finding, str]) -> list[FindingReport]:
        """Return a report for each group of the findings so far, with the group's failure count.

        Findings are grouped by `group_root`, or by rule in the "predict" stage. Declined ones are
        grouped separately, as are known deviations, whose reasons are in `reasons`.
        """
        reports: dict[object, FindingReport] = {}
        for finding, count in self.run.count_findings().items():
            # All vectorizers of a model lead to the same labels and scores.
            is_about_outputs = finding.stage == "predict"
            group = finding.rule if is_about_outputs else finding.group_root
            key = (group, finding in reasons, finding.is_declined)
            if key not in reports:
                report = self.report_finding(finding)
                reports[key] = replace(report, failure_count=count, reason=reasons.get(finding))
            elif finding.parent or not is_about_outputs:
                reports[key].failure_count += count
                reports[key].grouped_findings.append(finding)
        return list(reports.values())

    def suggest_formula(self) -> str | None:
        """Return advice that names the other formula that the target follows, with a check command.

        Return None if the diagnosis found none, or no command-line flags can select it.
        """
        suggestion = self.run.diagnosers[0].suggest_formula()
        if suggestion is None or suggestion.flags is None:
            return None
        flags = [*self.config.flags, *suggestion.flags]
        command = format_check_command(self.replay_context.source, flags)
        return (
            f"It follows another formula: {suggestion.description}.\n"
            f"If that is meant, run:\n  {command}"
        )
