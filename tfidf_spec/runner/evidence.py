"""Whether a case could have broken its rule, and whether the verdict needs a declined case."""

from contextlib import suppress

from tfidf_spec.cases.adaptation import adapt_case
from tfidf_spec.cases.catalogue import ConformanceCase
from tfidf_spec.cases.constraints import CaseConstraints
from tfidf_spec.comparison.mismatch import compare_results
from tfidf_spec.core.case import Case
from tfidf_spec.core.errors import Declined, Unsupported
from tfidf_spec.core.options import is_same_value
from tfidf_spec.runner.diagnoser import Diagnoser
from tfidf_spec.runner.executor import CaseExecutor

MAX_MUTATED_CASE_SIZE = 2000  # characters
ORDINARY_DOCUMENTS = (
    "the oak aa bb cc aa",
    "aa bb dd elm",
    "bb cc dd ee",
    "aa bb cc oak",
    "ff gg hh",
)


def is_discriminating(diagnoser: Diagnoser, conformance_case: ConformanceCase) -> bool:
    """Return whether a target that breaks the case's rule could fail the case.

    For a case that expects rejection, the reference must reject it. For any other, the rule must be
    required, and the expected result must have a non-zero weight or no rows. If the options prune
    the vocabulary, the case is under MAX_MUTATED_CASE_SIZE characters and the rule has known bugs,
    one of those must change the result instead. Raise NoExpectedResult if its input is invalid.
    """
    executor, constraints = diagnoser.executor, diagnoser.get_constraints()
    case, rule_id = conformance_case.case, conformance_case.rule_id
    if conformance_case.expects_rejection:
        return isinstance(executor.get_expected(case), ValueError)
    if not constraints.is_rule_required(rule_id, case):
        return False
    expected = executor.require_expected(case)
    has_mutations = False
    if case.size < MAX_MUTATED_CASE_SIZE and constraints.prunes_vocabulary:
        for reference_class in diagnoser.list_mutated_references(rule_id, case):
            has_mutations = True
            mutated = executor.get_expected(case, reference_class)
            if isinstance(mutated, ValueError):
                return True
            if compare_results(expected, mutated, executor.get_precision(case)):
                return True
    return not has_mutations and (bool(expected.matrix.weights.any()) or not case.transform)


def explain_decline(executor: CaseExecutor, constraints: CaseConstraints, case: Case) -> str | None:
    """Return why the target should have answered the declined `case`, or None if it need not.

    Send five fixed ASCII documents with the same options and call. There is a reason if the target
    does not decline those, or else if `case` has the call "fit" and only default option values.
    """
    default_options = constraints.get_effective_options({})
    has_default_options = case.call == "fit" and all(
        is_same_value(value, default_options[name]) for name, value in case.options.items()
    )
    # Declined is an Unsupported too: the target then declines these options on any documents.
    with suppress(Declined, Unsupported):
        ordinary_case = Case(
            ORDINARY_DOCUMENTS,
            ORDINARY_DOCUMENTS,
            case.options,
            call=case.call,
            prior_documents=case.prior_documents[:1],
        )
        executor.compare_case(adapt_case(ordinary_case, constraints))
        return "it declines because of the documents: it answers others with these options"
    return "it declines its default options" if has_default_options else None
