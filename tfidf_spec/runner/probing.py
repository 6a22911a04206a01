"""Find out from a few cases what a target supports, before the other cases are built for it."""

from contextlib import suppress
from dataclasses import replace

from tfidf_spec.cases.adaptation import adapt_case
from tfidf_spec.cases.constraints import CaseConstraints
from tfidf_spec.cases.unicode import (
    MAX_UNICODE_VERSION,
    MIN_UNICODE_VERSION,
    get_version_characters,
)
from tfidf_spec.core.case import Case
from tfidf_spec.core.errors import Unsupported
from tfidf_spec.core.result import ErrorResult, TransformResult
from tfidf_spec.runner.executor import CaseExecutor

LETTERS_PER_VERSION = 40


def probe_constraints(executor: CaseExecutor, revision: int) -> CaseConstraints:
    """Return the executor's constraints with `revision` and the results of a few probe cases.

    The probes determine `supports_tf_only` and `unicode_version`.
    """
    constraints = replace(
        executor.constraints, revision=revision, supports_tf_only=_supports_tf_only(executor)
    )
    return replace(constraints, unicode_version=_detect_unicode_version(executor, constraints))


def _supports_tf_only(executor: CaseExecutor) -> bool:
    """Send a probe case with use_idf=False and norm=None, and return False if it is declined.

    Only those of the two that the constraints allow are set. Return True for any other result, even
    a wrong one or a crash, and if no such case can be built.
    """
    with suppress(Unsupported):
        probe = Case.from_documents("aa bb bb", "aa cc", "dd")
        case = adapt_case(probe, executor.constraints, tf_only=True)
        executor.require_expected(case)
        result = executor.execute_case(case)
        return not (isinstance(result, ErrorResult) and result.kind == "unsupported")
    return True


def _detect_unicode_version(executor: CaseExecutor, constraints: CaseConstraints) -> int:
    """Return the newest Unicode version of which the target handles any sampled letter.

    Return MAX_UNICODE_VERSION if it handles only some of that version's letters (a fault, not an
    older runtime), if it handles none of any version, or if its input is not text.
    """
    if constraints.declaration.input != "text":
        return MAX_UNICODE_VERSION
    uses_words = constraints.get_effective_options({})["analyzer"] == "word"
    for version in range(MAX_UNICODE_VERSION, MIN_UNICODE_VERSION - 1, -1):
        characters = get_version_characters(version)
        if uses_words:
            letters = [character for character in characters if character.isalpha()]
        else:
            letters = [character for character in characters if character.lower() != character]
        sample = letters[:: len(letters) // LETTERS_PER_VERSION + 1]
        is_handled = _test_letters(executor, constraints, sample)
        if any(is_handled):
            return version if all(is_handled) else MAX_UNICODE_VERSION
    return MAX_UNICODE_VERSION


def _test_letters(
    executor: CaseExecutor, constraints: CaseConstraints, letters: list[str]
) -> list[bool]:
    """Send one case, and return for each letter whether a word with it gives the expected terms.

    If the result has only predictions, those are compared instead. Return [] if the case cannot be
    built, or if the result is an error or has the wrong row count.
    """
    try:
        probe = Case.from_documents(*(f"aa{letter}bb cc" for letter in letters))
        case = adapt_case(probe, constraints, tf_only=True)
        expected, actual = executor.require_expected(case), executor.execute_case(case)
    except Unsupported:
        return []
    if not isinstance(actual, TransformResult) or len(actual) != len(expected):
        return []
    if not actual.has_features:
        mismatch = executor.compare_case(case)
        return [not (mismatch and row in mismatch.rows) for row in range(len(letters))]
    row_pairs = zip(expected.rows[: len(letters)], actual.rows, strict=False)
    return [expected_row.keys() == actual_row.keys() for expected_row, actual_row in row_pairs]
