"""Given one character that is analyzed incorrectly, find all that have the same effect."""

import re
from collections import Counter
from collections.abc import Collection
from contextlib import suppress
from unicodedata import category

from tfidf_spec.cases.generators.characters import partition_characters
from tfidf_spec.cases.unicode import MIN_UNICODE_VERSION
from tfidf_spec.core.case import Case
from tfidf_spec.core.display import format_count, quote_text
from tfidf_spec.core.errors import Unsupported
from tfidf_spec.diagnosis.case_edits import find_special_characters
from tfidf_spec.diagnosis.context import DiagnosisContext, Row

# The longest document that is repeated once for every tested character.
MAX_TEMPLATE_LENGTH = 40
# Of the letters and digits that no preprocessing changes, one in this many is tested.
INVARIANT_LETTER_STRIDE = 50
# A note names a code point range if more than this proportion of its tested characters fail.
MIN_RANGE_PROPORTION = 0.98
# A note lists up to this many characters, and otherwise counts them by category.
MAX_LISTED_CHARACTERS = 12
# The description of each range, and the last code point before it. The narrowest comes first.
CODE_POINT_RANGES = {"past U+FFFF": 0xFFFF, "past U+00FF": 0xFF, "outside ASCII": 0x7F}

# The terms of a row, with NUL in place of the tested character.
type TermPattern = frozenset[str]


def find_affected_characters(context: DiagnosisContext, case: Case) -> tuple[set[str], str | None]:
    """Probe for the characters that fail like the one special character of `case`.

    Return (those characters, a note on them). An untested letter is included if all tested
    characters of its class fail. Return (the special characters of `case`, None) if it does not
    have exactly one, its last document exceeds MAX_TEMPLATE_LENGTH, the target is slow, or no
    other character has the same effect. The space never counts as special.
    """
    special_characters = find_special_characters(case) - {" "}
    is_too_expensive = (
        len(case.transform[-1]) > MAX_TEMPLATE_LENGTH or context.constraints.declaration.slow
    )
    if len(special_characters) != 1 or is_too_expensive:
        return special_characters, None
    [trigger] = special_characters

    candidates = trigger
    invariant_letters = ""
    for version in range(MIN_UNICODE_VERSION, context.constraints.unicode_version + 1):
        changing, invariant, non_alphanumeric = partition_characters(version)
        candidates += changing + non_alphanumeric + invariant[::INVARIANT_LETTER_STRIDE]
        invariant_letters += invariant
    patterns = _collect_term_patterns(context, case, trigger, candidates)
    affected = {
        character
        for character, pattern in patterns.items()
        if pattern is not None and pattern == patterns.get(trigger)
    }
    if len(affected) <= 1:
        return special_characters, None

    # An untested letter counts as affected if all tested characters of its class are.
    unaffected_classes = set(map(_classify_character, patterns.keys() - affected))
    affected_classes = set(map(_classify_character, affected)) - unaffected_classes
    inferred = {
        letter for letter in invariant_letters if _classify_character(letter) in affected_classes
    }
    return affected | inferred, _describe_characters(affected, patterns.keys())


def _collect_term_patterns(
    context: DiagnosisContext, case: Case, trigger: str, candidates: str
) -> dict[str, TermPattern | None]:
    """Execute the last document of `case` with each of `candidates` in place of `trigger`.

    Map each candidate to the pattern of its actual terms, or to None if they are correct. Omit the
    candidates for which the target returns no row.
    """
    template = case.transform[-1]
    character_by_document = {
        template.replace(trigger, character): character for character in candidates
    }
    documents = tuple(character_by_document)
    sweep_case = Case((*case.fit, *documents), documents, case.options)
    patterns: dict[str, TermPattern | None] = {}
    with suppress(Unsupported):
        for chunk in context.constraints.split_to_limits(
            context.constraints.without_limits.validate_case(sweep_case)
        ):
            rows = zip(chunk.transform, *context.get_expected_and_actual_rows(chunk), strict=False)
            for document, expected_row, actual_row in rows:
                if document not in character_by_document:
                    continue
                character = character_by_document[document]
                if expected_row.keys() == actual_row.keys():
                    patterns[character] = None
                else:
                    patterns[character] = _build_term_pattern(actual_row, character)
            context.executor.release_case(chunk)
    return patterns


def _classify_character(character: str) -> tuple[str, int]:
    """Return the Unicode category of `character` and its length in UTF-8 bytes."""
    return category(character), len(character.encode(errors="surrogatepass"))


def _build_term_pattern(row: Row, character: str) -> TermPattern:
    """Return the terms of `row` with NUL in place of `character` and of its lowercase form."""
    character_pattern = re.compile("|".join(map(re.escape, [character.lower(), character])))
    return frozenset(character_pattern.sub("\0", term) for term in row)


def _describe_characters(affected: set[str], tested: Collection[str]) -> str:
    """Return a note that describes `affected` as a range, a list, or counts by Unicode category."""
    for description, last_excluded in CODE_POINT_RANGES.items():
        in_range = {character for character in tested if ord(character) > last_excluded}
        if affected <= in_range and len(affected) > MIN_RANGE_PROPORTION * len(in_range):
            return f"so it is for the characters {description}"
    if len(affected) <= MAX_LISTED_CHARACTERS:
        return f"so it is for {', '.join(map(quote_text, sorted(affected)))}"
    tested_counts = Counter(map(category, tested))
    breakdown = ", ".join(
        f"{name} {count:,} of {tested_counts[name]:,}"
        for name, count in Counter(sorted(map(category, affected))).most_common()
    )
    return f"so it is for {format_count(len(affected), 'character')} of those tried: {breakdown}"
