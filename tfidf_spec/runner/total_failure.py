"""Detect a target that returns an error for any input, on which no experiment can show a cause."""

from contextlib import suppress

from tfidf_spec.cases.adaptation import adapt_case
from tfidf_spec.core.case import Case
from tfidf_spec.core.errors import Unsupported
from tfidf_spec.core.files import load_fixture
from tfidf_spec.core.rules import UNKNOWN_CAUSE_RULE
from tfidf_spec.runner.evidence import ORDINARY_DOCUMENTS
from tfidf_spec.runner.executor import CaseExecutor
from tfidf_spec.runner.finding import Finding

ERROR_KINDS = ("crash", "rejected")
TOTAL_FAILURE_NOTE = "it fails on the worked example, and on simpler input too"


def find_total_failure(executor: CaseExecutor) -> Finding | None:
    """Return a finding of unknown cause if the target seems to fail on any input; else None.

    It must reject or crash on the first golden case's documents, the finding's example, and on
    ASCII words with no idf and no norm. Send at most those two cases. Return None also if either
    is unsupported.
    """
    constraints = executor.constraints
    worked_example = Case.from_documents(*load_fixture("golden")[0]["fit"])
    plain_words = Case.from_documents(*ORDINARY_DOCUMENTS)
    with suppress(Unsupported):
        cases = [
            adapt_case(worked_example, constraints),
            adapt_case(plain_words, constraints, tf_only=True),
        ]
        mismatches = []
        for case in cases:
            mismatch = executor.compare_case(case)
            if mismatch is None or mismatch.kind not in ERROR_KINDS:
                return None
            mismatches.append(mismatch)
        return Finding(
            UNKNOWN_CAUSE_RULE,
            cases[0],
            mismatches[0],
            TOTAL_FAILURE_NOTE,
            can_be_known_deviation=False,
        )
    return None
