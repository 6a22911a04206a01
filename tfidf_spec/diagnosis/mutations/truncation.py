"""Mutations that truncate each document, as a service with a limit on its input does."""

import re
from collections.abc import Callable
from functools import partial
from itertools import islice
from typing import NamedTuple

from tfidf_spec.diagnosis.mutations.mutation import Mutation
from tfidf_spec.diagnosis.mutations.text_mutations import create_input_mutation
from tfidf_spec.reference import Tfidf


class LengthUnit(NamedTuple):
    """A unit in which a target may limit the length of a document."""

    id: str  # part of a mutation id, and therefore permanent
    label: str  # for descriptions
    truncate: Callable[[str, int], str]  # returns the given number of leading units of a text


def _truncate_code_units(encoding: str, bytes_per_unit: int, text: str, limit: int) -> str:
    """Keep the first `limit` code units of `text`, and drop a character that the cut splits."""
    return text.encode(encoding, "replace")[: bytes_per_unit * limit].decode(encoding, "ignore")


def _truncate_after_matches(pattern: str, text: str, limit: int) -> str:
    """Return `text` up to the end of match number `limit` of `pattern`, or all if it has fewer."""
    last_match = next(islice(re.finditer(pattern, text), limit - 1, None), None)
    return text[: last_match.end()] if last_match else text


CHARACTERS = LengthUnit("characters", "characters", lambda text, limit: text[:limit])
UTF8_BYTES = LengthUnit("utf8-bytes", "bytes of UTF-8", partial(_truncate_code_units, "utf-8", 1))
UTF16_UNITS = LengthUnit(
    "utf16-units", "UTF-16 units", partial(_truncate_code_units, "utf-16-le", 2)
)
WORDS = LengthUnit("words", "words", partial(_truncate_after_matches, r"\S+"))
TOKENS = LengthUnit("tokens", "tokens", partial(_truncate_after_matches, r"\w\w+"))
LENGTH_UNITS = (CHARACTERS, UTF8_BYTES, UTF16_UNITS, WORDS, TOKENS)


def create_truncation_mutation(unit: LengthUnit, limit: int) -> Mutation:
    """Return a mutation that keeps only the first `limit` units of each document."""
    mutation_id = f"cut-after:{limit}:{unit.id}"
    rule = "tokenize.long-document"
    description = f"a document is cut after {limit:,} {unit.label}"

    def tokenize(tfidf: Tfidf, original: Callable[[str], list[str]], document: str) -> list[str]:
        """Return only the first `limit` tokens of `document`."""
        return original(document)[:limit]

    if unit is TOKENS:
        # Tokens exist only after the whole text is preprocessed, so the token list is cut.
        return Mutation(mutation_id, rule, description, Tfidf.tokenize, tokenize)
    return create_input_mutation(
        mutation_id, rule, description, lambda document: unit.truncate(document, limit)
    )
