"""The one entry point of the diagnosis, for conformance cases, corpora and stored tables."""

from collections import Counter
from collections.abc import Callable, Collection
from dataclasses import replace
from functools import partial

from tfidf_spec.cases.catalogue import CaseOrigin, ConformanceCase
from tfidf_spec.cases.constraints import CaseConstraints
from tfidf_spec.comparison.mismatch import Mismatch
from tfidf_spec.core.case import Case
from tfidf_spec.core.errors import SpecError, describe_error
from tfidf_spec.core.result import TransformResult
from tfidf_spec.core.rules import UNKNOWN_CAUSE_RULE
from tfidf_spec.diagnosis import outputs
from tfidf_spec.diagnosis.case_diagnoser import CaseDiagnoser
from tfidf_spec.diagnosis.corpus import CorpusDiagnoser
from tfidf_spec.diagnosis.mutations.catalogue import list_mutations
from tfidf_spec.diagnosis.mutations.matching import Observation
from tfidf_spec.diagnosis.mutations.mutation import apply_mutations
from tfidf_spec.diagnosis.mutations.weight_mutations import NEGATION_ID
from tfidf_spec.diagnosis.table import create_table_finding, diagnose_table
from tfidf_spec.reference import Tfidf
from tfidf_spec.runner.diagnoser import Diagnoser, FormulaSuggestion
from tfidf_spec.runner.executor import CaseExecutor
from tfidf_spec.runner.finding import CAUSE_UNKNOWN_NOTE, Finding

FOREIGN_VOCABULARY = "it has another vocabulary, so no weight was compared"


class ExperimentDiagnoser(Diagnoser):
    """Finds the causes of failures by experiments on the target and mutations of the reference.

    Every cause is sought in a case from `exhaustive_origins`. In others, the search stops once a
    group of cases keeps leading to the same finding. The public methods return a fallback value if
    the diagnosis raises an Exception other than SpecError.
    """

    def __init__(
        self,
        executor: CaseExecutor,
        get_constraints: Callable[[], CaseConstraints],
        exhaustive_origins: Collection[CaseOrigin] = (),
    ) -> None:
        """Store the arguments. The case and corpus diagnosers are created on first use.

        In a case whose origin is in `exhaustive_origins`, no cause is assumed from earlier cases.
        """
        super().__init__(executor, get_constraints)
        self._exhaustive_origins = exhaustive_origins
        self._case_diagnoser: CaseDiagnoser | None = None
        self._corpus_diagnoser: CorpusDiagnoser | None = None
        self._fails_without_text_analysis: bool | None = None
        self._output_findings: dict[str | None, Finding] = {}  # by rule id
        # For failures whose diagnosis raised, by mismatch kind and catalogue revision.
        self._undiagnosed_findings: dict[tuple[str, int | None], Finding] = {}

    def diagnose_failure(
        self, conformance_case: ConformanceCase, mismatch: Mismatch
    ) -> Counter[Finding]:
        """Return the findings for `mismatch`, each with its number of cases or corpus documents.

        If the diagnosis raises anything but SpecError, return one "cause unknown" finding.
        """
        return _call_with_fallback(
            partial(self._find_causes, conformance_case, mismatch),
            partial(self._report_unknown_cause, conformance_case, mismatch),
        )

    def is_reproduced_exactly(self, case: Case) -> bool:
        """Return whether `case` passes or confirmed mutations reproduce its result exactly.

        Return False if the target is stateful, `case` is unsupported, or the check raises anything
        but SpecError.
        """
        return _call_with_fallback(
            lambda: self._get_case_diagnoser().is_reproduced_exactly(case), lambda _: False
        )

    def list_mutated_references(self, rule_id: str, case: Case) -> list[type[Tfidf]]:
        """Return a reference class for each mutation of `rule_id`, except negation, under `case`.

        Return [] if the baseline is not the reference, or on any exception but SpecError.
        """
        return _call_with_fallback(
            partial(self._build_mutated_references, rule_id, case), lambda _: []
        )

    def suggest_formula(self) -> FormulaSuggestion | None:
        """Return the other formula that earlier diagnoses found the target to follow.

        Return None if there is none, or if an internal error prevents the suggestion.
        """
        return _call_with_fallback(self._build_formula_suggestion, lambda _: None)

    def list_notes(self) -> list[str]:
        """Return the notes on sampling in the corpus diagnosis, or [] if nothing was sampled."""
        return self._corpus_diagnoser.list_notes() if self._corpus_diagnoser else []

    def _find_causes(
        self, conformance_case: ConformanceCase, mismatch: Mismatch
    ) -> Counter[Finding]:
        """Execute the case, and return the findings for `mismatch` with their counts.

        Wrong predictions that cannot be traced to features, and a foreign column count, get one
        finding. Otherwise a generated case without records goes to the case diagnoser, a stored
        table to `diagnose_table`, and any other case to the corpus diagnoser.
        """
        case, origin = conformance_case.case, conformance_case.origin
        result = self.executor.execute_case(case)
        if isinstance(result, TransformResult):
            if mismatch.is_prediction_mismatch:
                if not self._may_reveal_features(origin, result, mismatch):
                    return self._diagnose_outputs(conformance_case, mismatch)
            elif result.foreign_width is not None:
                return self._diagnose_foreign_width(conformance_case, mismatch)
        if origin is not CaseOrigin.CORPUS and not case.records:
            is_exhaustive = origin in self._exhaustive_origins
            return self._get_case_diagnoser().diagnose_case(
                conformance_case, mismatch, is_exhaustive
            )
        if not self.executor.target_info.is_live:
            return diagnose_table(self.executor, case, result, mismatch)
        has_independent_rows = self.executor.oracle.fitted_model and mismatch.is_row_level
        if has_independent_rows and isinstance(result, TransformResult):
            observation = Observation.from_result(self.executor, case, result)
            return self._get_corpus_diagnoser().diagnose_rows(observation, mismatch)
        return self._get_corpus_diagnoser().diagnose_whole_case(conformance_case, mismatch)

    def _report_unknown_cause(
        self, conformance_case: ConformanceCase, mismatch: Mismatch, error: Exception
    ) -> Counter[Finding]:
        """Return {"cause unknown" finding: count} for `mismatch`, whose diagnosis raised `error`.

        The count is that of a corpus's mismatching rows, and at least 1. Cases share a finding by
        mismatch kind and catalogue revision, so that a known deviation for fingerprinted cases
        cannot accept the undiagnosed failure of a random or newer case.
        """
        key = (mismatch.kind, conformance_case.revision)
        if key not in self._undiagnosed_findings:
            rule = mismatch.rule or UNKNOWN_CAUSE_RULE
            note = f"{CAUSE_UNKNOWN_NOTE}; the diagnosis failed with {describe_error(error)}"
            if self.executor.target_info.is_live:
                finding = Finding(rule, conformance_case.case, mismatch, note)
            else:
                finding = create_table_finding(rule, conformance_case.case, mismatch, note)
            for earlier in self._undiagnosed_findings.values():
                if earlier.mismatch.kind == mismatch.kind:
                    finding.parent = earlier.group_root
            self._undiagnosed_findings[key] = finding
        count = _count_failures(conformance_case, mismatch) or 1
        return Counter({self._undiagnosed_findings[key]: count})

    def _build_mutated_references(self, rule_id: str, case: Case) -> list[type[Tfidf]]:
        """Return a reference class for each mutation of `rule_id` that applies to `case`.

        The negation of all weights is excluded. Return [] if the baseline is not the reference.
        """
        if not self.executor.baseline.uses_reference:
            return []
        constraints = self.get_constraints()
        options = constraints.get_effective_options(case.options)
        mutations = list_mutations(constraints.formula, options)
        # Negation changes every weight, so it does not show that a case tests the rule.
        return [
            apply_mutations(mutation)
            for mutation in mutations
            if mutation.rule == rule_id and mutation.id != NEGATION_ID
        ]

    def _build_formula_suggestion(self) -> FormulaSuggestion | None:
        """Return the other formula that the target was found to follow, or None."""
        formula = self._case_diagnoser.alternative_formula if self._case_diagnoser else None
        if formula is None:
            return None
        description = f"tf = {formula.tf}, idf = {formula.idf}, norm = {formula.norm}"
        return FormulaSuggestion(description, list(formula.find_profiles()), formula.format_flags())

    def _get_case_diagnoser(self) -> CaseDiagnoser:
        """Return the case diagnoser. The first call creates it, which may probe the target."""
        if self._case_diagnoser is None:
            self._case_diagnoser = CaseDiagnoser(self.executor, self.get_constraints())
        return self._case_diagnoser

    def _get_corpus_diagnoser(self) -> CorpusDiagnoser:
        """Return the corpus diagnoser. The first call creates it, which may probe the target."""
        if self._corpus_diagnoser is None:
            self._corpus_diagnoser = CorpusDiagnoser(self._get_case_diagnoser())
        return self._corpus_diagnoser

    def _may_reveal_features(
        self, origin: CaseOrigin, result: TransformResult, mismatch: Mismatch
    ) -> bool:
        """Return whether experiments on hidden features may find the cause of wrong predictions.

        Return False if `result` has features or a foreign width, or `mismatch` is invalid. For a
        live target, also for a corpus label, or if it fails without text analysis (probed once).
        """
        if result.has_features or result.foreign_width is not None or mismatch.is_invalid:
            return False
        if not self.executor.target_info.is_live:
            return True
        if origin is CaseOrigin.CORPUS and mismatch.kind == "label":
            return False  # many mutations give the same label
        if self._fails_without_text_analysis is None:
            self._fails_without_text_analysis = outputs.fails_without_text_analysis(self.executor)
        return not self._fails_without_text_analysis

    def _diagnose_outputs(
        self, conformance_case: ConformanceCase, mismatch: Mismatch
    ) -> Counter[Finding]:
        """Return the finding for a wrong label or score, with its count of documents or cases.

        One finding per rule is created and then reused.
        """
        case = conformance_case.case
        count = _count_failures(conformance_case, mismatch)
        # On a corpus, the documents with other labels are counted apart from those with scores.
        if conformance_case.origin is not CaseOrigin.CORPUS:
            mismatch = outputs.find_root_mismatch(self.executor, case, mismatch)
        if mismatch.rule not in self._output_findings:
            finding = outputs.create_output_finding(self.executor, case, mismatch)
            self._output_findings[mismatch.rule] = finding
        return Counter({self._output_findings[mismatch.rule]: count})

    def _diagnose_foreign_width(
        self, conformance_case: ConformanceCase, mismatch: Mismatch
    ) -> Counter[Finding]:
        """Return {finding: count} for features with another number of columns than the model's.

        The finding is created once, and cannot be a known deviation. The count is that of a
        corpus's mismatching rows, and 1 for any other case.
        """
        if mismatch.rule not in self._output_findings:
            self._output_findings[mismatch.rule] = Finding(
                str(mismatch.rule),
                conformance_case.case.select_rows([0]),
                replace(mismatch, rows=()),
                FOREIGN_VOCABULARY,
                can_be_known_deviation=False,
            )
        count = _count_failures(conformance_case, mismatch)
        return Counter({self._output_findings[mismatch.rule]: count})


def _call_with_fallback[Result](
    function: Callable[[], Result], fallback: Callable[[Exception], Result]
) -> Result:
    """Return `function()`, or `fallback(error)` if it raises, so that the verdict is unaffected.

    SpecError, which reports a target that cannot be reached, and KeyboardInterrupt propagate.
    """
    try:
        return function()
    except SpecError:
        raise
    except Exception as error:
        return fallback(error)


def _count_failures(conformance_case: ConformanceCase, mismatch: Mismatch) -> int:
    """Return the number of mismatching documents of a corpus, and 1 for any other case."""
    return len(mismatch.rows) if conformance_case.origin is CaseOrigin.CORPUS else 1
