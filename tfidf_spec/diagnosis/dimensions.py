"""Measure a case along the dimensions in which its size can trigger a failure."""

from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

from tfidf_spec.core.case import Case
from tfidf_spec.diagnosis.case_edits import extract_words
from tfidf_spec.diagnosis.context import DiagnosisContext

# If a shrunk case needs more documents, words or repetitions than this, size is the trigger.
MAX_SMALL_COUNT = 8
# The same limit for the characters in one word and in one document.
MAX_SMALL_WORD_LENGTH = 14
MAX_SMALL_DOCUMENT_LENGTH = 15
# Replaces both length limits under a fixed vocabulary, whose terms cannot be shortened.
MAX_SMALL_LENGTH_WITH_FIXED_VOCABULARY = 40

BATCH_SIZE = "batch_size"
FIT_SIZE = "fit_size"
TERM_FREQUENCY = "term_frequency"
VOCABULARY_SIZE = "vocabulary_size"
WORD_LENGTH = "word_length"
DOCUMENT_LENGTH = "document_length"
LENGTH_DIMENSIONS = (WORD_LENGTH, DOCUMENT_LENGTH)


class Dimension(NamedTuple):
    unit: str  # the text that follows the measured value in a note
    max_small_value: int
    measure_case: Callable[[Case], int]


def _measure_term_frequency(case: Case) -> int:
    """Return the highest count of one whitespace-delimited word in one document."""
    counts = (count for text in case.documents for count in Counter(text.split()).values())
    return max(counts, default=0)


# If a case is large in several dimensions, the first one is reported by default.
DIMENSIONS = {
    BATCH_SIZE: Dimension(
        "documents in the batch", MAX_SMALL_COUNT, lambda case: len(case.transform)
    ),
    FIT_SIZE: Dimension("fitted documents", MAX_SMALL_COUNT, lambda case: len(case.fit)),
    TERM_FREQUENCY: Dimension("occurrences of one word", MAX_SMALL_COUNT, _measure_term_frequency),
    VOCABULARY_SIZE: Dimension(
        "distinct words", MAX_SMALL_COUNT, lambda case: len(extract_words(case))
    ),
    WORD_LENGTH: Dimension(
        "characters in one word",
        MAX_SMALL_WORD_LENGTH,
        lambda case: max(map(len, extract_words(case)), default=0),
    ),
    DOCUMENT_LENGTH: Dimension(
        "characters in one document",
        MAX_SMALL_DOCUMENT_LENGTH,
        lambda case: max(map(len, case.documents), default=0),
    ),
}


def find_large_dimensions(context: DiagnosisContext, case: Case) -> dict[str, int]:
    """Map the name of each dimension in which `case` exceeds its limit to the measured value.

    The dimensions are batch size, fit size, term frequency, vocabulary size, word length and
    document length. Each limit is in DIMENSIONS; a fixed vocabulary raises both length limits.
    """
    large_dimensions = {}
    for name, dimension in DIMENSIONS.items():
        limit = dimension.max_small_value
        if name in LENGTH_DIMENSIONS and context.constraints.term_source.is_fixed:
            limit = MAX_SMALL_LENGTH_WITH_FIXED_VOCABULARY
        value = dimension.measure_case(case)
        if value > limit:
            large_dimensions[name] = value
    return large_dimensions
