"""The interface through which a run finds causes. The package diagnosis has the full version."""

from collections import Counter
from collections.abc import Callable, Iterable
from typing import NamedTuple

from tfidf_spec.cases.catalogue import ConformanceCase
from tfidf_spec.cases.constraints import CaseConstraints
from tfidf_spec.comparison.mismatch import Mismatch
from tfidf_spec.core.case import Case
from tfidf_spec.reference import Tfidf
from tfidf_spec.runner.executor import CaseExecutor
from tfidf_spec.runner.finding import Finding


class FormulaSuggestion(NamedTuple):
    """Another formula that the target was found to follow."""

    description: str
    profiles: list[str]
    flags: list[str] | None  # that select it on a command line, if any can


class Diagnoser:
    """The default, which runs no experiments: the cause of a failure is its case's own rule.

    `get_constraints` returns the probed constraints, which costs a few requests the first time.
    """

    def __init__(
        self, executor: CaseExecutor, get_constraints: Callable[[], CaseConstraints]
    ) -> None:
        """Store `executor` and the callback `get_constraints`, without calling either."""
        self.executor = executor
        self.get_constraints = get_constraints
        self._findings_by_rule: dict[str, Finding] = {}

    def diagnose_failure(
        self, conformance_case: ConformanceCase, mismatch: Mismatch
    ) -> Counter[Finding]:
        """Return the causes of `mismatch`, each with its number of cases or corpus documents.

        One cause is the same Finding object in every call. This base class returns one, with count
        1, for the rule of `mismatch` or else that of the case.
        """
        rule_id = mismatch.rule or conformance_case.rule_id
        finding = Finding(rule_id, conformance_case.case, mismatch)
        return Counter([self._findings_by_rule.setdefault(rule_id, finding)])

    def is_reproduced_exactly(self, case: Case) -> bool:
        """Return whether known bugs reproduce the target's result for `case` exactly.

        This base class always returns False.
        """
        return False

    def list_mutated_references(self, rule_id: str, case: Case) -> Iterable[type[Tfidf]]:
        """Return a reference class for each known bug that breaks `rule_id` under `case`.

        This base class always returns [].
        """
        return []

    def suggest_formula(self) -> FormulaSuggestion | None:
        """Return another formula that the target follows, or None; always None in this class."""
        return None

    def list_notes(self) -> list[str]:
        """Return sentences on the limits of the diagnosis so far; [] in this base class."""
        return []


DiagnoserFactory = Callable[[CaseExecutor, Callable[[], CaseConstraints]], Diagnoser]
