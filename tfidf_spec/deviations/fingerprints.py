"""The fingerprints of failures that a known deviation stores. They depend on no diagnosis.

Users store these hashes, so what goes into them may not change.
"""

import json
from collections.abc import Iterable, Mapping, Sequence
from hashlib import sha256
from math import asinh
from typing import NamedTuple

from tfidf_spec.cases.catalogue import ConformanceCase
from tfidf_spec.cases.constraints import CATALOGUE_REVISION
from tfidf_spec.core.case import Case
from tfidf_spec.core.config import Deviation
from tfidf_spec.core.errors import Declined, SpecError, Unsupported
from tfidf_spec.core.options import convert_json_value
from tfidf_spec.core.rules import UNKNOWN_CAUSE_RULE
from tfidf_spec.runner.executor import CaseExecutor
from tfidf_spec.runner.results import CaseOutcome

# How far the sum of all errors may move, since the last bits differ between machines.
ERROR_SUM_TOLERANCE = {"float64": 1e-7, "float32": 1e-2}
ENTRY_DIGEST_LENGTH = 8


class FailureFingerprint(NamedTuple):
    """Of one failed or declined case."""

    location_hash: str  # of the mismatch's kind, rows and terms; empty if those may vary
    error: float = 0
    outcome: CaseOutcome | None = None  # None for a declined case


# By case id, the catalogue revision that added a failing case, and its fingerprint.
VersionedFingerprints = Mapping[str, tuple[int, FailureFingerprint]]


class StoredDigests(NamedTuple):
    """The `answers` value of a deviation that `check` wrote."""

    revision: int
    entry_digest: str  # of the failures of the entry's own cases
    run_digest: str  # of where all versioned cases fail, and of the cases of all entries
    error_sum: float

    def __str__(self) -> str:
        """Return "REVISION:ENTRY_DIGEST:RUN_DIGEST:ERROR_SUM", as stored in `answers`."""
        return f"{self.revision}:{self.entry_digest}:{self.run_digest}:{self.error_sum:.9f}"


def parse_stored_digests(deviation: Deviation) -> StoredDigests | None:
    """Return the digests in `deviation.answers`, or None if `check` did not write them."""
    if deviation.revision is None:
        return None
    try:
        _, entry_digest, run_digest, error_sum = deviation.answers.split(":")
        return StoredDigests(deviation.revision, entry_digest, run_digest, float(error_sum))
    except ValueError:
        return None


def compute_fingerprint(
    executor: CaseExecutor, conformance_case: ConformanceCase
) -> FailureFingerprint | None:
    """Execute the case and return its fingerprint, or None if it passes or is unsupported.

    `location_hash` is "declined" for a declined case, and "" for a feature mismatch with ties.
    """
    case = conformance_case.case
    if case.key in executor.passed_keys:
        return None
    try:
        mismatch = executor.compare_case(case, conformance_case.expects_rejection)
    except Declined:
        return FailureFingerprint("declined")
    except Unsupported:
        return None
    if mismatch is None:
        return None
    outcome = CaseOutcome(conformance_case, mismatch)
    if mismatch.is_feature_mismatch and executor.require_expected(case).has_tied_terms:
        return FailureFingerprint("", 0, outcome)  # machines may choose differently among ties
    location_hash = compute_hash([mismatch.kind, mismatch.rows, mismatch.terms])
    return FailureFingerprint(location_hash, asinh(mismatch.total_error), outcome)


def compute_entry_digest(fingerprints: Iterable[FailureFingerprint | None]) -> str:
    """Return 8 hexadecimal digits that hash the `fingerprints` of one deviation's cases, in order.

    None stands for a case that passes. Each error is rounded to 3 significant digits.
    """
    content = [None if f is None else (f.location_hash, f"{f.error:.3g}") for f in fingerprints]
    return compute_hash(content)[:ENTRY_DIGEST_LENGTH]


def compute_run_digest(
    fingerprints: VersionedFingerprints,
    case_ids_by_entry: Iterable[Sequence[str]],
    revision: int = CATALOGUE_REVISION,
) -> tuple[str, float]:
    """Return (a hash of the failure locations and `case_ids_by_entry`, the sum of the errors).

    Cases added after `revision`, and fingerprints with no `location_hash`, are omitted.
    """
    included = {
        case_id: fingerprint
        for case_id, (case_revision, fingerprint) in sorted(fingerprints.items())
        if case_revision <= revision and fingerprint.location_hash
    }
    locations = [(case_id, fingerprint.location_hash) for case_id, fingerprint in included.items()]
    digest = compute_hash([locations, sorted(map(list, case_ids_by_entry))])
    return digest, sum(fingerprint.error for fingerprint in included.values())


def matches_run_digest(
    deviations: Sequence[Deviation], fingerprints: VersionedFingerprints, dtype: str
) -> bool:
    """Return whether every deviation stores the run digest of `fingerprints` and `deviations`.

    The error sums must agree within the tolerance of `dtype`. False if `deviations` is empty.
    """
    case_ids_by_entry = [deviation.cases for deviation in deviations]
    for deviation in deviations:
        stored = parse_stored_digests(deviation)
        if stored is None:
            return False
        digest, error_sum = compute_run_digest(fingerprints, case_ids_by_entry, stored.revision)
        is_same_error = abs(error_sum - stored.error_sum) <= ERROR_SUM_TOLERANCE[dtype]
        if digest != stored.run_digest or not is_same_error:
            return False
    return bool(deviations)


def parse_stored_example(text: str) -> ConformanceCase:
    """Return the case in the `example` of a deviation. Raise SpecError if it is damaged."""
    try:
        fit, transform, options, call, prior_documents, vectorizer_index = json.loads(text)
        options = {name: convert_json_value(name, value) for name, value in options.items()}
        case = Case(tuple(fit), tuple(transform), options, call, tuple(prior_documents))
        return ConformanceCase(
            "example", UNKNOWN_CAUSE_RULE, case, vectorizer_index=int(vectorizer_index)
        )
    except (ValueError, TypeError, AttributeError):
        raise SpecError(
            "the example of a known deviation is damaged; write the list again"
        ) from None


def compute_hash(content: object) -> str:
    """Return 12 hexadecimal digits that depend on the `ascii` form of `content`."""
    return sha256(ascii(content).encode()).hexdigest()[:12]
