"""Formatting of users' text for the terminal."""

import pytest

from tfidf_spec.core.display import format_documents_literal
from tfidf_spec.core.errors import MalformedResult, SpecError, Unsupported, describe_error


@pytest.mark.parametrize(
    "documents",
    [["aa", "é\u0301\x1b"], [("word" + "." * 16) * 5000], (["aa"] * 4 + ["bb"]) * 5000],
    ids=["short", "many repeats in a document", "many repeated documents"],
)
def test_documents_literal_evaluates_to_documents(documents):
    assert eval(format_documents_literal(documents)) == documents


@pytest.mark.parametrize(
    ("error", "expected"),
    [
        (RuntimeError("\x1b[2Jbad\n  input\x07"), r"RuntimeError: \x1b[2Jbad input\x07"),
        (Unsupported("\x1b]0;title\x07"), r"\x1b]0;title\x07"),
        (MalformedResult("transform.rows", "\x9b31m"), r"\x9b31m"),
        (SpecError("café\r\n  \x1b[31m^"), "café\\r\n  \\x1b[31m^"),
    ],
    ids=["other exception", "Unsupported", "Malformed", "SpecError keeps its lines"],
)
def test_error_description_escapes_control_characters(error, expected):
    assert describe_error(error) == expected
