"""Turn failing cases into findings, by experiments on a live target.

Confirmed mutations explain a case if the reference with them reproduces the target's result. The
remaining mismatch is split into failures. A failure belongs to an existing cause if it has all the
triggers of that cause. Otherwise it is shrunk, measured and attributed to a rule.
"""

from collections import Counter, defaultdict
from contextlib import suppress
from functools import cached_property, partial

from tfidf_spec.cases.catalogue import ConformanceCase
from tfidf_spec.cases.constraints import CaseConstraints
from tfidf_spec.comparison.mismatch import Mismatch
from tfidf_spec.core.case import Case
from tfidf_spec.core.errors import Unsupported
from tfidf_spec.core.rules import UNKNOWN_CAUSE_RULE
from tfidf_spec.diagnosis.attribution import build_cause, build_mutation_finding
from tfidf_spec.diagnosis.batch_rules import attribute_batch_failure
from tfidf_spec.diagnosis.causes import Cause
from tfidf_spec.diagnosis.context import SMALL_CASE_SIZE, DiagnosisContext
from tfidf_spec.diagnosis.failures import (
    BATCH_ORDER,
    Failure,
    find_failure,
    find_underlying_failure,
    split_into_failures,
)
from tfidf_spec.diagnosis.fit_hypotheses import find_fit_attribution
from tfidf_spec.diagnosis.grouping import find_mutation_with_same_trigger, have_same_trigger
from tfidf_spec.diagnosis.hypotheses import identify_mutation, run_initial_probes
from tfidf_spec.diagnosis.mutations.formulas import FormulaVariant
from tfidf_spec.diagnosis.mutations.matching import attribute_by_ablation
from tfidf_spec.diagnosis.mutations.mutation import Mutation
from tfidf_spec.diagnosis.shrinking import SHRINK_BUDGET, Shrinker, remove_passing_words
from tfidf_spec.diagnosis.statefulness import depends_on_earlier_requests
from tfidf_spec.runner.executor import CaseExecutor
from tfidf_spec.runner.finding import CAUSE_UNKNOWN_NOTE, Finding
from tfidf_spec.runner.total_failure import ERROR_KINDS, find_total_failure

# The shrinking work allowed in one run. After that, new failures are reported as "cause unknown".
TOTAL_SHRINK_BUDGET = 10 * SHRINK_BUDGET
# The minimum charge for shrinking one failure, which limits a run to 200 of them.
MIN_SHRINK_COST = TOTAL_SHRINK_BUDGET // 200
# Limits the causes of one failure, and the rounds in which one case may confirm new mutations.
MAX_CAUSES_PER_CASE = 12
# Unless the diagnosis is exhaustive, a finding that this many failures of one case group and
# kind were shrunk to is assumed for their remaining failures.
MAX_REPEATED_INVESTIGATIONS = 3
# From this case size on, the batch is not reversed to look for a BATCH_ORDER failure.
MAX_SIZE_TO_REVERSE_BATCH = 100 * SMALL_CASE_SIZE
# From this case size on, a case is not repeated to detect a stateful target.
MAX_SIZE_TO_REPEAT_CASE = 50 * SMALL_CASE_SIZE
# From this case size on, a failing case is attributed to a cause that masks it, if there is one.
MIN_SIZE_TO_ASSUME_CAUSE = 10 * SMALL_CASE_SIZE


class CaseDiagnoser:
    """Diagnoses the failing cases of one target, and reuses what earlier cases have shown."""

    def __init__(self, executor: CaseExecutor, constraints: CaseConstraints) -> None:
        """Start with no findings and the full shrink budget. Experiments run through `executor`.

        They may use every declared option value, not only those that `constraints` configure,
        unless the constraints are for a model.
        """
        self.executor = executor
        self._constraints = constraints.relax_configured_values()
        self.context = DiagnosisContext(executor, self._constraints)
        # The formula that the target follows in place of the configured one, if one was found.
        self.alternative_formula: FormulaVariant | None = None
        # The finding of each confirmed mutation.
        self.finding_by_mutation: dict[Mutation, Finding] = {}
        self._findings: list[Finding] = []
        self._causes: list[Cause] = []
        # Set once the target's results are known to depend on earlier requests.
        self._statefulness_finding: Finding | None = None
        # The findings that have been returned for some case.
        self._reported_findings: set[Finding] = set()
        # By case group and failure kind, how many investigations have led to each finding.
        self._investigation_counts = defaultdict[tuple[str, str], Counter[Finding]](Counter)
        self._reversed_group_ids: set[str] = set()
        self._remaining_budget = TOTAL_SHRINK_BUDGET
        self._has_run_initial_probes = False

    def diagnose_case(
        self, conformance_case: ConformanceCase, mismatch: Mismatch, exhaustive: bool = True
    ) -> Counter[Finding]:
        """Run experiments, and return at least one finding that explains `mismatch`, with counts.

        The first finding of each group root has the count 1, and the others 0. Unless
        `exhaustive`, a finding that recurs in the case's group may be assumed without shrinking.
        """
        counts = Counter[Finding]()
        group_roots = set()
        for finding in dict.fromkeys(
            self._collect_findings(conformance_case, mismatch, exhaustive)
        ):
            counts[finding] = 0 if finding.group_root in group_roots else 1
            group_roots.add(finding.group_root)
        self._reported_findings.update(counts)
        return counts

    def is_reproduced_exactly(self, case: Case) -> bool:
        """Return whether `case` passes or confirmed mutations reproduce its result exactly.

        Return False if the target is stateful or does not support `case`.
        """
        if self._statefulness_finding:
            return False
        with suppress(Unsupported):
            return self.context.find_reproducing_mutations(case) is not None
        return False

    def get_or_create_finding(
        self, rule: str, case: Case, mismatch: Mismatch, note: str | None
    ) -> Finding:
        """Return the finding with this `rule`, mismatch kind and `note`.

        If none exists, record a new one with `case` as its example, without any experiment.
        """
        for finding in self._findings:
            if (finding.rule, finding.mismatch.kind, finding.note) == (rule, mismatch.kind, note):
                return finding
        finding = Finding(rule, case, mismatch, note)
        self._findings.append(finding)
        return finding

    def _get_unknown_cause_finding(self, case: Case, mismatch: Mismatch) -> Finding:
        """Return the "cause unknown" finding for the kind of `mismatch`, creating it if needed."""
        return self.get_or_create_finding(UNKNOWN_CAUSE_RULE, case, mismatch, CAUSE_UNKNOWN_NOTE)

    def _collect_findings(
        self, conformance_case: ConformanceCase, mismatch: Mismatch, exhaustive: bool
    ) -> list[Finding]:
        """Return the findings, at least one and possibly repeated, that explain `mismatch`.

        They are those of its causes and required mutations, or else "cause unknown". Invalid input,
        a failure of only the empty batch, and a stateful or always failing target get one finding.
        Unless `exhaustive`, so does a large case whose counts a recorded cause changes.
        """
        case = conformance_case.case
        # The reference decides this, since the user's options may make an invalid input valid.
        if isinstance(self.executor.get_expected(case), ValueError):
            return [self.get_or_create_finding(conformance_case.rule_id, case, mismatch, None)]
        if mismatch.kind in ERROR_KINDS and self._total_failure:
            return [self._total_failure]
        if not case.transform:
            # Either the fit is wrong, which the fitted documents show, or the empty batch is.
            with suppress(Unsupported):
                refit_case = self._constraints.validate_case(case.with_documents(*case.fit))
                if refit_mismatch := self.executor.compare_case(refit_case):
                    return self._collect_findings(
                        conformance_case._replace(case=refit_case), refit_mismatch, exhaustive
                    )
            return [self.get_or_create_finding(conformance_case.rule_id, case, mismatch, None)]

        if not exhaustive and (cause := self._find_masking_cause(case)):
            return [cause.finding]
        self._run_initial_probes_once()
        findings = self._diagnose_failures(conformance_case, exhaustive)
        if self._statefulness_finding and mismatch.kind != "crash":
            return [self._statefulness_finding]
        if not findings and self.context.find_unexplained_mismatch(case):
            findings = [self._get_unknown_cause_finding(case, mismatch)]
        findings += [
            self.finding_by_mutation[mutation] for mutation in self._find_required_mutations(case)
        ]
        return findings or [self._get_unknown_cause_finding(case, mismatch)]

    def _find_masking_cause(self, case: Case) -> Cause | None:
        """Return the first recorded cause that changes the counts of `case` for any text, or None.

        Return None if the size of `case` is below MIN_SIZE_TO_ASSUME_CAUSE. Experiments on a larger
        one cost several times as much as the case, and isolate nothing, as its control fails too.
        """
        if case.size < MIN_SIZE_TO_ASSUME_CAUSE:
            return None
        return next((cause for cause in self._causes if cause.masks_case(self.context, case)), None)

    @cached_property
    def _total_failure(self) -> Finding | None:
        """The finding of a target that fails on any input, or None. The first access probes it."""
        return find_total_failure(self.executor)

    def _run_initial_probes_once(self) -> None:
        """On the first call, confirm mutations by dedicated probes and set `alternative_formula`.

        Ordinary cases mix several mutations, so that no single one reproduces their results.
        """
        if self._has_run_initial_probes:
            return
        self._has_run_initial_probes = True
        with suppress(Unsupported):
            self.alternative_formula, discoveries = run_initial_probes(self.context)
            for mutation, failure in discoveries:
                self._confirm_mutation(mutation, failure)

    def _diagnose_failures(
        self, conformance_case: ConformanceCase, exhaustive: bool
    ) -> list[Finding]:
        """Return the findings for the failures in the case that no mutation explains; possibly [].

        Start again whenever a new mutation is confirmed, since it changes what is unexplained, for
        at most MAX_CAUSES_PER_CASE rounds. Unsupported is suppressed.
        """
        findings: list[Finding] = []
        for _ in range(MAX_CAUSES_PER_CASE):
            mutation_count = len(self.context.confirmed_mutations)
            with suppress(Unsupported):
                findings = [
                    finding
                    for failure in self._list_failures(conformance_case)
                    for finding in self._diagnose_failure(failure, conformance_case, exhaustive)
                ]
            if len(self.context.confirmed_mutations) == mutation_count:
                break
        return findings

    def _list_failures(self, conformance_case: ConformanceCase) -> list[Failure]:
        """Return the unexplained failures in the case, or [] if the target is known to be stateful.

        A BATCH_ORDER failure can look like another kind, so the batch is also reversed in the first
        failing case of each group that has call="fit" and a size below MAX_SIZE_TO_REVERSE_BATCH.
        """
        if self._statefulness_finding:
            return []
        case = remove_passing_words(self.context, conformance_case.case)
        group_id = _get_group_id(conformance_case)
        failures = split_into_failures(self.context, case)
        can_reverse = case.call == "fit" and case.size < MAX_SIZE_TO_REVERSE_BATCH
        if failures and can_reverse and group_id not in self._reversed_group_ids:
            self._reversed_group_ids.add(group_id)
            with suppress(Unsupported):
                if order_failure := find_failure(self.context, BATCH_ORDER, case):
                    failures.append(order_failure)
        return failures

    def _find_required_mutations(self, case: Case) -> list[Mutation]:
        """Return the confirmed mutations whose removal changes the comparison of `case`.

        From SMALL_CASE_SIZE on, already reported mutations are not ablated. If the mutations
        explain `case` but ablation selects none, return the first. Return [] if `case` passes.
        """
        context = self.context
        reproducing = context.find_reproducing_mutations(case)
        if reproducing is not None and len(reproducing) <= 1:
            return list(reproducing)
        mutations = (
            context.get_applicable_mutations(case) if reproducing is None else list(reproducing)
        )

        # In a large case, only the mutations that have not been reported yet are ablated.
        retained = []
        if case.size >= SMALL_CASE_SIZE:
            retained = [
                mutation
                for mutation in mutations
                if self.finding_by_mutation[mutation] in self._reported_findings
            ]
        ablated = [mutation for mutation in mutations if mutation not in retained]
        residual_mismatch = context.compare_case(case, *mutations)
        required = list(
            attribute_by_ablation(
                partial(context.compare_case, case, *retained), ablated, residual_mismatch
            )
        )
        if not required and (reproducing or not context.find_unexplained_mismatch(case)):
            return mutations[:1]
        return required

    def _diagnose_failure(
        self, initial_failure: Failure, conformance_case: ConformanceCase, exhaustive: bool
    ) -> list[Finding]:
        """Return a finding for each non-mutation cause, up to MAX_CAUSES_PER_CASE, of the failure.

        After each cause, remove its trigger from the case. What still fails has a further cause.
        The search may end with an assumed finding: the group's recurring one unless `exhaustive`,
        or "cause unknown" once the shrink budget is spent. New causes and mutations are recorded.
        """
        causes: list[Cause] = []
        fallback_findings = []
        counts = self._investigation_counts[_get_group_id(conformance_case), initial_failure.kind]
        pending_cases = [initial_failure.case]
        while (
            pending_cases and len(causes) < MAX_CAUSES_PER_CASE and not self._statefulness_finding
        ):
            failure = self._recheck_failure(initial_failure, pending_cases.pop())
            if failure is None:
                continue
            cause = self._find_existing_cause(failure)
            if cause is None:
                is_recurring = max(counts.values(), default=0) >= MAX_REPEATED_INVESTIGATIONS
                if is_recurring and not exhaustive:
                    [(most_common_finding, _)] = counts.most_common(1)
                    fallback_findings.append(most_common_finding)
                    break
                if self._remaining_budget <= 0:
                    finding = self._get_unknown_cause_finding(failure.case, failure.mismatch)
                    fallback_findings.append(finding)
                    break
                cause = self._investigate_failure(failure, conformance_case)
                if cause is None:
                    continue
                counts[cause.finding.group_root] += 1
            if cause not in causes:
                causes.append(cause)
                pending_cases += cause.build_residual_cases(failure)
        return [cause.finding for cause in causes] + fallback_findings

    def _find_existing_cause(self, failure: Failure) -> Cause | None:
        """Return the first recorded cause that can explain `failure`, or None."""
        for cause in self._causes:
            if cause.can_explain_failure(self.context, failure):
                return cause
        return None

    def _recheck_failure(self, failure: Failure, case: Case) -> Failure | None:
        """Return the unexplained failure in `case` of the same kind as `failure`, or None.

        If `case` is `failure.case`, return `failure` itself as long as any mismatch is unexplained.
        Another `case` gives None if it is unsupported.
        """
        if case is failure.case:
            # A mutation that was confirmed in the meantime may explain it.
            return failure if self.context.find_unexplained_mismatch(case) else None
        with suppress(Unsupported):
            return find_failure(self.context, failure.kind, case)
        return None

    def _investigate_failure(
        self, failure: Failure, conformance_case: ConformanceCase
    ) -> Cause | None:
        """Shrink `failure`, charging the shrink budget, and record and return its cause.

        If another failure underlies it, return the cause of that one, which may already exist.
        Return None if a mutation reproduces it or the target is stateful; either is recorded too.
        """
        if failure.case.size < MAX_SIZE_TO_REPEAT_CASE and depends_on_earlier_requests(
            self.executor, self._constraints, failure.case
        ):
            note = "the answer depends on earlier requests, so a replay may pass"
            finding = self.get_or_create_finding(
                "transform.independent", failure.case, failure.mismatch, note
            )
            finding.can_be_known_deviation = False
            self._statefulness_finding = finding
            return None

        shrinker = Shrinker(self.context, failure)
        shrunk_failure = shrinker.shrink_failure()
        self._remaining_budget -= max(SHRINK_BUDGET - shrinker.budget, MIN_SHRINK_COST)
        if underlying_failure := find_underlying_failure(self.context, shrunk_failure):
            existing_cause = self._find_existing_cause(underlying_failure)
            return existing_cause or self._investigate_failure(underlying_failure, conformance_case)

        attribution = attribute_batch_failure(self.context, shrunk_failure)
        if not attribution and (mutation := identify_mutation(self.context, shrunk_failure)):
            self._confirm_mutation(mutation, shrunk_failure)
            return None
        attribution = find_fit_attribution(self.context, shrunk_failure) or attribution
        cause = build_cause(self.context, failure, shrunk_failure, attribution, conformance_case)
        self._register_finding(cause.finding)
        if related_finding := self._find_related_finding(cause):
            cause.finding.parent = related_finding.group_root
        self._causes.append(cause)
        return cause

    def _find_related_finding(self, cause: Cause) -> Finding | None:
        """Return the finding of a mutation or earlier cause with the same trigger, or None."""
        if mutation := find_mutation_with_same_trigger(self.context, cause.failure.case):
            return self.finding_by_mutation[mutation]
        related_causes = (other for other in self._causes if other.shares_characters_with(cause))
        return next((other.finding for other in related_causes), None)

    def _confirm_mutation(self, mutation: Mutation, shrunk_failure: Failure) -> None:
        """Record `mutation` as confirmed, with a new finding whose example is `shrunk_failure`.

        Drop the recorded causes that the confirmed mutations now reproduce, and group the new
        finding under the group root of the first of them.
        """
        finding = build_mutation_finding(self.context, mutation, shrunk_failure)
        self.context.confirmed_mutations.append(mutation)
        # Other bugs may have prevented an earlier cause from being identified as this mutation.
        resolved_causes = [
            cause for cause in self._causes if self.is_reproduced_exactly(cause.failure.case)
        ]
        self._causes = [cause for cause in self._causes if cause not in resolved_causes]
        self._register_finding(finding)
        self.finding_by_mutation[mutation] = finding
        if resolved_causes:
            group_root = resolved_causes[0].finding.group_root
            group_root.hint = group_root.hint or mutation.description
            finding.parent = group_root

    def _register_finding(self, finding: Finding) -> None:
        """Record `finding`, with the first group root of the same trigger, if any, as parent."""
        for earlier in self._findings:
            if earlier.parent is None and have_same_trigger(earlier, finding):
                finding.parent = earlier
                break
        self._findings.append(finding)


def _get_group_id(conformance_case: ConformanceCase) -> str:
    """Return the id of `conformance_case` up to its first colon, or the whole id without one."""
    return conformance_case.id.partition(":")[0]
