"""Render blocks on a terminal or as Markdown. Document text is never interpreted as markup."""

import re
from collections.abc import Iterable

from tfidf_spec.commands.explain.blocks import Block, Heading, Table

# Markdown's punctuation, the colon of an emoji code or a URL, and an underscore at a word boundary.
MARKUP_CHARACTER = re.compile(r"[\\`*\[\]<>|&~#$@]|:(?=\S)|(?<![a-z])_|_(?![a-z])")
# At the start of a line, these would begin a list item or underline a heading.
LIST_MARKER = re.compile(r"^(\d*)([-+.)=])")


def print_blocks(blocks: Iterable[Block]) -> None:
    """Print `blocks` to stdout, wrapped to the width of the terminal."""
    from rich import box
    from rich.console import Console
    from rich.table import Table as RichTable
    from rich.text import Text

    console = Console(markup=False, emoji=False, highlight=False)
    for block in blocks:
        if isinstance(block, Heading):
            console.print(Text(f"\n{block.text}", "bold"))
        elif isinstance(block, Table):
            table = RichTable(box=box.SIMPLE_HEAD, show_edge=False)
            for column in block.columns:
                table.add_column(
                    column.name,
                    justify="right" if column.is_numeric else "left",
                    overflow="fold",
                    no_wrap=column.is_numeric,
                )
            for row in block.rows:
                table.add_row(*map(Text, row))
            console.print(table)
        else:
            console.print(Text(block))


def render_markdown(blocks: Iterable[Block]) -> str:
    """Return `blocks` as GitHub Flavored Markdown, with paragraphs and cells escaped."""
    sections = []
    for block in blocks:
        if isinstance(block, Heading):
            sections.append(f"### {block.text}")
        elif isinstance(block, Table):
            header = [column.name for column in block.columns]
            alignments = ["---:" if column.is_numeric else "---" for column in block.columns]
            rows = [header, alignments, *(map(_escape_markdown, row) for row in block.rows)]
            sections.append("\n".join(f"| {' | '.join(row)} |" for row in rows))
        else:
            sections.append(LIST_MARKER.sub(r"\1\\\2", _escape_markdown(block.lstrip())))
    return "\n\n".join(sections)


def _escape_markdown(text: str) -> str:
    """Escape inline markup and automatic links in `text` with backslashes."""
    return MARKUP_CHARACTER.sub(r"\\\g<0>", text).replace("www.", r"www\.")
