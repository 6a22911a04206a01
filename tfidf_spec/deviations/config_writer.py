"""Update the known deviations in a TOML config, preserving its other content and its comments."""

import re
import tomllib
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import tomlkit
from tomlkit.exceptions import TOMLKitError
from tomlkit.items import AoT

from tfidf_spec.core.config import TOOL_NAME, Deviation, uses_tool_table
from tfidf_spec.core.errors import SpecError
from tfidf_spec.core.files import write_atomically

BYTE_ORDER_MARK = "\ufeff"
UNCOMMENTED_LINE_START = re.compile(r"(?m)^(?=[ \t]*[^#\s])")


class DeviationChange(NamedTuple):
    """An edit of one entry: an addition if `old` is None, and a removal if `new` is None."""

    old: Deviation | None
    new: Deviation | None
    example_lines: Sequence[str] = ()  # written as comments in an added entry


def apply_changes(
    path: Path, stored_entries: Sequence[Deviation], changes: Sequence[DeviationChange]
) -> None:
    """Apply `changes` to the deviations of the config at `path`, creating the file if necessary.

    `stored_entries` are the file's current entries, in order; a change's `old` refers to them by
    identity. A removed [[deviations]] table is commented out. Line endings and a byte order mark
    are preserved. Raise SpecError, without writing, if other values or comments would change.
    """
    original_text = path.read_bytes().decode() if path.exists() else ""
    text = original_text.removeprefix(BYTE_ORDER_MARK).replace("\r\n", "\n")
    table_keys = ["tool", TOOL_NAME] if uses_tool_table(tomllib.loads(text), path) else []
    replacements = {id(change.old): change.new for change in changes if change.old}
    updated_entries = [replacements.get(id(entry), entry) for entry in stored_entries]
    additions = [change for change in changes if change.old is None]
    expected_entries = _list_final_entries(updated_entries, additions)
    comments = re.findall(r"#.*", text)

    # An inline table cannot be extended by a [[table]], which only parsing the result reveals.
    for edit in (_edit_as_array_of_tables, _edit_as_inline_array):
        try:
            new_text = edit(text, table_keys, updated_entries, additions)
            new_settings, new_entries = _parse_config(new_text, table_keys)
            old_settings, _ = _parse_config(text, table_keys)
        except (ValueError, TOMLKitError):
            continue
        has_expected_values = new_settings == old_settings and new_entries == expected_entries
        if has_expected_values and all(comment in new_text for comment in comments):
            if "\r\n" in original_text:
                new_text = new_text.replace("\n", "\r\n")
            if original_text.startswith(BYTE_ORDER_MARK):
                new_text = BYTE_ORDER_MARK + new_text
            write_atomically(path, new_text.encode())
            return
    raise SpecError(
        f"{path} was not modified: its deviations can be edited only as"
        f" {_format_table_header(table_keys)} tables"
    )


def _list_final_entries(
    updated_entries: list[Deviation | None], additions: list[DeviationChange]
) -> list[Deviation]:
    """Return `updated_entries` without None, followed by the entries that `additions` add."""
    entries = [*updated_entries, *(change.new for change in additions)]
    return [entry for entry in entries if entry]


def _format_table_header(table_keys: list[str]) -> str:
    """Return the header of a deviation's table, such as [[tool.tfidf-spec.deviations]]."""
    return f"[[{'.'.join([*table_keys, 'deviations'])}]]"


def _get_or_create_table(document: Any, table_keys: list[str]) -> Any:
    """Return the nested table of `document` at `table_keys`, creating missing levels."""
    table = document
    for key in table_keys:
        table = table.setdefault(key, {})
    return table


def _parse_config(text: str, table_keys: list[str]) -> tuple[dict[str, Any], list[Deviation]]:
    """Parse TOML `text` into (everything but the deviations under `table_keys`, the deviations)."""
    document = tomllib.loads(text)
    entries = _get_or_create_table(document, table_keys).pop("deviations", [])
    return document, msgspec.convert(entries, list[Deviation])


def _serialize_entry(entry: Deviation) -> dict[str, Any]:
    """Return a dict of the truthy fields of `entry`, and `reason` even if it is empty."""
    fields = msgspec.to_builtins(entry)
    return {name: value for name, value in fields.items() if value or name == "reason"}


def _edit_as_array_of_tables(
    text: str,
    table_keys: list[str],
    updated_entries: list[Deviation | None],
    additions: list[DeviationChange],
) -> str:
    """Return `text` with each [[deviations]] table edited in place, and `additions` appended.

    `updated_entries` has one item per existing table; for None, the table is moved to the end and
    commented out. Raise ValueError if the existing deviations are an inline array.
    """
    document = tomlkit.parse(text)
    header = _format_table_header(table_keys)
    appended_blocks: list[str] = []
    if updated_entries:
        parent_table = _get_or_create_table(document, table_keys)
        tables = parent_table["deviations"]
        if not isinstance(tables, AoT):
            raise ValueError("deviations is an inline array")
        for index, entry in reversed(list(enumerate(updated_entries))):
            table = tables[index]
            if entry:
                fields = _serialize_entry(entry).items()
                table.update({name: value for name, value in fields if table.get(name) != value})
            else:
                block = f"{header}\n{table.as_string()}"
                appended_blocks.insert(0, UNCOMMENTED_LINE_START.sub("# ", block))
                del tables[index]
        if not any(updated_entries):
            del parent_table["deviations"]
    for change in additions:
        if change.new:
            comments = [f"# {line.strip()}" for line in change.example_lines]
            body = tomlkit.dumps(_serialize_entry(change.new))
            appended_blocks.append("\n".join([header, *comments, body]))
    blocks = [block.rstrip("\n") for block in [tomlkit.dumps(document), *appended_blocks]]
    return "\n\n".join(block for block in blocks if block) + "\n"


def _edit_as_inline_array(
    text: str,
    table_keys: list[str],
    updated_entries: list[Deviation | None],
    additions: list[DeviationChange],
) -> str:
    """Return `text` with its deviations replaced by an inline array of the final entries."""
    document = tomlkit.parse(text)
    array = tomlkit.array()
    for entry in _list_final_entries(updated_entries, additions):
        inline_table = tomlkit.inline_table()
        array.append(inline_table)
        inline_table.update(_serialize_entry(entry))
    _get_or_create_table(document, table_keys)["deviations"] = array.multiline(True)
    return tomlkit.dumps(document)
