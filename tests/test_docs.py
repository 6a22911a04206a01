"""Run every example in the README and the manual, compare its output, and check the links.

A `console` block runs in bash. A block whose first line is a comment with a file name is saved as
that file. The `sh` blocks install packages, and test_packaging.py runs the README's.
"""

import doctest
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from prerequisites import ROOT, require_module, require_program
from sybil import Sybil
from sybil.evaluators.python import PythonEvaluator
from sybil.parsers.markdown import CodeBlockParser, PythonCodeBlockParser

from tfidf_spec.cases import sms
from tfidf_spec.pytest_plugin.sms_data import require_sms_data

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
QUICK_PAGE_NAMES = {"tutorial.md", "formulas.md", "spec.md"}
# A page that contains one of these command fragments requires the optional module.
REQUIRED_MODULES = {
    "identify gensim": "gensim",
    "--plot m": "matplotlib",
    "model.onnx --model": "skl2onnx",
}
DOCTEST_FLAGS = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
# A "$ " prompt with its command, which backslashes may continue, and the output that follows.
COMMAND_AND_OUTPUT = re.compile(r"(?ms)^\$ (.*?(?<!\\))\n(.*?)(?=^\$ |\Z)")
PROGRESS_LINE = re.compile(r".* \(\d+ s\)\n")
CODE_BLOCK = re.compile(r"(?ms)^```.*?^```")
# The path and the anchor of a Markdown link. Either may be empty.
RELATIVE_LINK = re.compile(r"\]\((?!http)([^)#]*)#?([^)]*)\)")


def evaluate_console_block(example):
    """Run the commands of a block. Return a transcript of the first that differs, or None."""
    for command, expected in COMMAND_AND_OUTPUT.findall(example.parsed):
        process = subprocess.run(["bash", "-c", command], capture_output=True, encoding="utf-8")
        actual = process.stdout + PROGRESS_LINE.sub("", process.stderr)
        if not doctest.OutputChecker().check_output(expected, actual, DOCTEST_FLAGS):
            return f"$ {command}\n{process.stdout}{process.stderr}"
    return None


def save_block_as_file(example):
    """Write a block to the file that the comment on its first line names."""
    file_name = re.match(r"# (\S+\.\w+)\n", example.parsed)[1]
    Path(file_name).write_text(example.parsed, "utf-8")


class PythonBlockParser(PythonCodeBlockParser):
    """Evaluates the doctests of `python` blocks, and saves any other `python` block as a file."""

    def __call__(self, document):
        for region in super().__call__(document):
            if isinstance(region.evaluator, PythonEvaluator) or str(region.parsed).startswith("# "):
                region.evaluator = save_block_as_file
            yield region


SYBIL = Sybil(
    [
        PythonBlockParser(doctest_optionflags=DOCTEST_FLAGS),
        CodeBlockParser("console", evaluate_console_block),
        CodeBlockParser("toml", save_block_as_file),
    ]
)


def build_page_parameter(page):
    marks = [] if page.name in QUICK_PAGE_NAMES else [pytest.mark.slow]
    return pytest.param(page, id=page.name, marks=marks)


def list_heading_anchors(page):
    """Return the anchor that GitHub generates for each heading of the Markdown file `page`."""
    prose = CODE_BLOCK.sub("", page.read_text("utf-8"))
    headings = re.findall(r"(?m)^#+ (.+)$", prose)
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


@pytest.mark.parametrize(
    "page", [*PAGES, ROOT / "CHANGELOG.md", ROOT / "CONTRIBUTING.md"], ids=lambda page: page.name
)
def test_relative_links_resolve(page):
    for relative_path, anchor in RELATIVE_LINK.findall(page.read_text("utf-8")):
        linked_path = page.parent / relative_path if relative_path else page
        assert linked_path.exists()
        if anchor:
            assert anchor in list_heading_anchors(linked_path)


@pytest.mark.parametrize("page", [build_page_parameter(page) for page in PAGES])
def test_page_examples(page, tmp_path, monkeypatch):
    text = page.read_text("utf-8")
    if re.search(r"(?m)^\$ .*node ", text.replace("\\\n", "")):
        require_program("node")
    for command_fragment, module in REQUIRED_MODULES.items():
        if command_fragment in text:
            require_module(module)

    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    monkeypatch.setenv("COLUMNS", "80")
    monkeypatch.setenv(sms.PATH_ENVIRONMENT_VARIABLE, "")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setenv("PYTHONWARNINGS", "ignore:Since version 1.10")  # on importing skl2onnx
    examples = list(SYBIL.parse(page))
    assert len(examples) >= len(re.findall(r"```(console|python|toml)", text))
    for example in examples:
        example.evaluate()


def read_table_numbers(path):
    """Return the value of every numeric table cell in the Markdown file at `path`."""
    cells = re.findall(r"\| ([\d.]+)(?= \|)", Path(path).read_text("utf-8"))
    return [float(cell) for cell in cells]


@pytest.mark.slow
def test_sms_tables_are_current(tmp_path):
    require_sms_data()
    page_copy = shutil.copy(ROOT / "docs/sms.md", tmp_path)
    subprocess.run([sys.executable, ROOT / "examples/sms_tables.py", page_copy], check=True)
    published = read_table_numbers(ROOT / "docs/sms.md")
    assert len(published) > 50
    assert read_table_numbers(page_copy) == pytest.approx(published, abs=0.002)
