"""The characters that the specification covers, by the Unicode version that introduced them."""

from functools import cache

from tfidf_spec.core.files import load_fixture

MIN_UNICODE_VERSION = 6
MAX_UNICODE_VERSION = 14
FIRST_CJK_CODE_POINT = 0x4E00  # starts a block of over 20,000 consecutive letters


@cache
def get_version_characters(version: int) -> str:
    """Return the characters that Unicode `version` introduced, as one string.

    Version 6 also includes all earlier versions. Raise KeyError unless `version` is 6 to 14.
    """
    characters: list[str] = []
    for hex_range in load_fixture("unicode")["versions"][str(version)].split():
        first, _, last = hex_range.partition("-")
        characters += map(chr, range(int(first, 16), int(last or first, 16) + 1))
    return "".join(characters)


@cache
def get_characters_newer_than(version: int) -> frozenset[str]:
    """Return the covered characters that were introduced after Unicode `version`."""
    return frozenset(
        "".join(map(get_version_characters, range(version + 1, MAX_UNICODE_VERSION + 1)))
    )
