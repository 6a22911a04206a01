"""Measure the length at which a target truncates documents."""

from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import replace

from tfidf_spec.cases.adaptation import adapt_case
from tfidf_spec.core.case import Case
from tfidf_spec.diagnosis.context import DiagnosisContext
from tfidf_spec.diagnosis.mutations import truncation
from tfidf_spec.diagnosis.mutations.mutation import Mutation
from tfidf_spec.diagnosis.mutations.truncation import LengthUnit, create_truncation_mutation

MIN_DOCUMENT_BYTES = 30  # truncation is not suspected if every document is shorter
# Each padding string, and the units in which its length is 1.
UNITS_BY_PADDING = {
    " ": [truncation.CHARACTERS, truncation.UTF8_BYTES, truncation.UTF16_UNITS],
    "zq ": [truncation.WORDS, truncation.TOKENS],
}
# Padding strings whose length depends on the unit.
DISCRIMINATING_PADDINGS = ("·", "😀", ". ", "zq,")


def detect_truncation(context: DiagnosisContext, case: Case) -> Mutation | None:
    """Return a truncation mutation that reproduces the target's results on padded documents.

    The probes use the options of `case`, and its longest document bounds the search. Return None if
    no truncation fits, every document is under MIN_DOCUMENT_BYTES, the target's input is not text,
    or the unpadded probe fails too. Raise Unsupported if the target cannot run the probes.
    """
    max_bytes = max(len(document.encode(errors="replace")) for document in case.documents)
    if max_bytes < MIN_DOCUMENT_BYTES or context.constraints.declaration.input != "text":
        return None
    unpadded = adapt_case(Case(("aa bb",), ("aa bb",), case.options), context.constraints)
    if context.find_unexplained_mismatch(unpadded):
        return None

    def build_probe(padding: str, repeat_count: int) -> Case:
        """Return the unpadded case with `padding` repeated before its transformed document."""
        document = padding * repeat_count + unpadded.transform[0]
        return context.constraints.validate_case(replace(unpadded, transform=(document,)))

    for padding, units in UNITS_BY_PADDING.items():
        if not context.find_unexplained_mismatch(build_probe(padding, max_bytes)):
            continue
        first_failing_count = bisect_left(
            range(max_bytes),
            True,
            key=lambda count: bool(context.find_unexplained_mismatch(build_probe(padding, count))),
        )
        counts = (first_failing_count - 1, first_failing_count, first_failing_count + 1, max_bytes)
        probes = [build_probe(padding, count) for count in counts if count >= 0]
        for count in (first_failing_count + 1, first_failing_count * 2 // 3):
            probes += [build_probe(other, count) for other in DISCRIMINATING_PADDINGS]
        shortest_failing = build_probe(padding, first_failing_count).transform[0]
        for mutation in _generate_candidates(units, shortest_failing):
            mismatches = (
                context.compare_case(probe, *context.get_applicable_mutations(probe), mutation)
                for probe in probes
            )
            if not any(mismatches):
                return mutation
    return None


def _generate_candidates(units: list[LengthUnit], document: str) -> Iterator[Mutation]:
    """For each unit, yield the truncation with the largest limit that shortens `document`.

    Skip a unit if no limit of 1 or more shortens it.
    """
    limits = range(1, len(document) + 1)
    for unit in units:
        # The index of the first limit that keeps the whole document equals the limit before it.
        limit = bisect_left(limits, True, key=lambda n: unit.truncate(document, n) == document)
        if limit:
            yield create_truncation_mutation(unit, limit)
