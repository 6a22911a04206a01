"""Which rules a check has evidence for, and what it lacks for a pass."""

from dataclasses import replace
from typing import NamedTuple

from tfidf_spec.core.rules import RULES, STAGES, UNKNOWN_CAUSE_RULE
from tfidf_spec.runner.results import OutcomeStatus
from tfidf_spec.runner.run import Run

WEIGHTING_AND_LATER_STAGES = STAGES[STAGES.index("tf") :]


class RuleCoverage(NamedTuple):
    """Lists of rule ids, in the order of the specification."""

    checked: list[str]  # a case that could have broken it was compared
    missed: list[str]  # it applies, but each such case was declined or has another fault
    inapplicable: list[str]  # it holds under the formula, but no case could have broken it

    @property
    def unchecked(self) -> list[str]:
        """The ids of the rules without evidence, missed or inapplicable, in specification order."""
        return [rule_id for rule_id in RULES if rule_id in (*self.missed, *self.inapplicable)]


def record_missing_evidence(run: Run) -> None:
    """At the end of a complete check, record in `run.results` whatever keeps it from passing.

    Append a declined outcome for each rule whose every discriminating case was declined. Set
    `inconclusive_reason` if no weight was tested, if the formula was undefined in every case that
    uses its idf, or, with priority, if the baseline says that generated cases are insufficient.
    """
    results = run.results
    tested_rules = set(results.passed_rules)
    tested_rules.update(o.conformance_case.rule_id for o in results.outcomes if o.is_discriminating)
    for rule_id, outcome in results.declined_by_rule.items():
        if rule_id not in tested_rules:
            reason = f"it declines every case that could break {rule_id}"
            results.outcomes.append(replace(outcome, unsupported_reason=reason))
    for outcome in results.outcomes:
        if outcome.status is OutcomeStatus.FAILED:
            tested_rules.add(outcome.conformance_case.rule_id)

    if not any(RULES[rule_id].stage in WEIGHTING_AND_LATER_STAGES for rule_id in tested_rules):
        results.inconclusive_reason = (
            "under these settings no case gives a weight that could be wrong"
        )
    has_tested_idf = any(RULES[rule_id].when.get("use_idf") == [True] for rule_id in tested_rules)
    if results.undefined_count and not has_tested_idf:
        if run.get_constraints().allows_value("use_idf", True):
            results.inconclusive_reason = "the formula has no value in any case that uses its idf"
    results.inconclusive_reason = run.baseline.get_check_limitation() or results.inconclusive_reason


def compute_rule_coverage(run: Run) -> RuleCoverage:
    """Return the rule ids that the diagnosed `run` checked, missed, or had no case for.

    A rule is checked if a case that could break it passed, or failed exactly as known bugs predict,
    or if a finding other than a decline names it. It is missed if it has only other such cases.
    The baseline filters both. Any other rule that holds under the formula is inapplicable.
    """
    results = run.results
    applicable, checked = set(results.declined_by_rule), set(results.passed_rules)
    for outcome in results.outcomes:
        case = outcome.conformance_case
        if outcome.is_discriminating:
            applicable.add(case.rule_id)
            if case.rule_id not in checked and outcome.status is OutcomeStatus.FAILED:
                if run.diagnosers[case.vectorizer_index].is_reproduced_exactly(case.case):
                    checked.add(case.rule_id)
    checked = run.baseline.filter_checked_rules(checked)
    checked |= {finding.rule for finding in run.count_findings() if not finding.is_declined}
    checked.discard(UNKNOWN_CAUSE_RULE)
    missed = run.baseline.filter_checked_rules(applicable) - checked
    formula = run.get_constraints().formula
    return RuleCoverage(
        checked=[rule_id for rule_id in RULES if rule_id in checked],
        missed=[rule_id for rule_id in RULES if rule_id in missed],
        inapplicable=[
            rule.id
            for rule in RULES.values()
            if rule.applies_to_formula(formula)
            and rule.id not in {*checked, *missed, UNKNOWN_CAUSE_RULE}
        ],
    )
