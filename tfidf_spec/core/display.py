"""Escaping, quoting and truncation of users' text for the terminal."""

import re
from collections.abc import Callable, Mapping, Sequence
from itertools import groupby
from typing import Any
from unicodedata import category

MAX_ADDITION_OPERANDS = 100  # Python cannot compile a chain of thousands of additions
MIN_DOCUMENT_REPEATS = 4  # from this many, equal documents are written as a multiplication
REPEATED_SUBSTRING = re.compile(r"(?s)(.{1,8}?)\1{11,}")  # up to 8 characters, 12 times or more
ELLIPSIS = " ... "
TRUNCATED_TAIL_LENGTH = 19
MIN_DIGITS = 6
MAX_DIGITS = 17  # distinguishes any two float64 values


def escape_unprintable(text: str) -> str:
    """Return `text` with control and invisible characters, newlines too, as Python escapes."""
    if text.isprintable():
        return text
    return "".join(
        character if character.isprintable() else _escape_character(character) for character in text
    )


def quote_text(text: str) -> str:
    """Return `text` as a double-quoted Python literal, with unprintable characters escaped.

    Combining marks are escaped too, since "é" may be one code point or two.
    """
    escaped = escape_unprintable(text.replace("\\", "\\\\").replace('"', '\\"'))
    if not escaped.isascii():
        escaped = "".join(
            _escape_character(character) if category(character).startswith("M") else character
            for character in escaped
        )
    return f'"{escaped}"'


def _escape_character(character: str) -> str:
    """Return `character` as ascii() writes it, without the quotes."""
    return ascii(character)[1:-1]


def format_documents_literal(documents: Sequence[str]) -> str:
    """Return a Python expression for the list `documents`, with long repeats as multiplications."""
    return format_list_literal(documents, _format_string_expression)


def format_list_literal[Item](items: Sequence[Item], format_item: Callable[[Item], str]) -> str:
    """Return a Python expression for the list `items`, such as "[1, 2] + [0] * 5".

    Only a run of four or more equal items is multiplied. `format_item` returns one item's source.
    """
    operands: list[str] = []
    pending_items: list[str] = []
    for value, repeats in groupby(items):
        repeat_count = len(list(repeats))
        item = format_item(value)
        if repeat_count < MIN_DOCUMENT_REPEATS:
            pending_items += [item] * repeat_count
            continue
        if pending_items:
            operands.append(f"[{', '.join(pending_items)}]")
            pending_items = []
        operands.append(f"[{item}] * {repeat_count}")
    if pending_items or not operands:
        operands.append(f"[{', '.join(pending_items)}]")
    if len(operands) < MAX_ADDITION_OPERANDS:
        return " + ".join(operands)
    return f"sum([{', '.join(operands)}], [])"


def _format_string_expression(text: str) -> str:
    """Return a Python expression for `text`, with long repeats as multiplications."""
    operands = []
    position = 0
    for match in REPEATED_SUBSTRING.finditer(text):
        if match.start() > position:
            operands.append(quote_text(text[position : match.start()]))
        substring = match[1]
        operands.append(f"{quote_text(substring)} * {len(match[0]) // len(substring)}")
        position = match.end()
    if position < len(text) or not operands:
        operands.append(quote_text(text[position:]))
    if len(operands) < MAX_ADDITION_OPERANDS:
        return " + ".join(operands)
    return f"''.join([{', '.join(operands)}])"


def format_keyword_arguments(options: Mapping[str, Any]) -> str:
    """Return `options` as Python keyword arguments, such as "norm=None, binary=True"."""
    return ", ".join(f"{name}={escape_unprintable(repr(value))}" for name, value in options.items())


def truncate_text(text: str, width: int = 200) -> str:
    """Return `text`, with its middle replaced by an ellipsis if it is longer than `width`."""
    if len(text) <= width:
        return text
    head_length = width - len(ELLIPSIS) - TRUNCATED_TAIL_LENGTH
    return text[:head_length] + ELLIPSIS + text[-TRUNCATED_TAIL_LENGTH:]


def format_value_pair(expected: Any, actual: Any) -> tuple[str, str]:
    """Return `expected` and `actual` as printable strings.

    Two floats get six significant digits, or as many more as it takes to distinguish them.
    Any other pair is converted with str, escaped and truncated to 200 characters each.
    """
    if not (isinstance(expected, float) and isinstance(actual, float)):
        return truncate_text(escape_unprintable(str(expected))), truncate_text(
            escape_unprintable(str(actual))
        )
    digits = MIN_DIGITS
    while digits < MAX_DIGITS and f"{expected:.{digits}g}" == f"{actual:.{digits}g}":
        digits += 1
    return repr(float(f"{expected:.{digits}g}")), repr(float(f"{actual:.{digits}g}"))


def format_count(number: int, noun: str) -> str:
    """Return `number` followed by `noun` in the singular or plural, such as "1,200 rows"."""
    suffix = "" if number == 1 else "s"
    return f"{number:,} {noun}{suffix}"
