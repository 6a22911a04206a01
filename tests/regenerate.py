"""Rewrite the files that are generated from the rules and the types: python tests/regenerate.py"""

import json
import re
from hashlib import sha256

from prerequisites import ROOT

from tfidf_spec.cases import golden
from tfidf_spec.cases.catalogue import CASE_GROUPS
from tfidf_spec.cases.constraints import CaseConstraints
from tfidf_spec.core import protocol
from tfidf_spec.core.rules import RULES, STAGES, Rule
from tfidf_spec.reference import PROFILES

GENERATED_MARKER = "<!-- The rest is generated from fixtures/rules.json by tests/regenerate.py. -->"


def format_test_links(rule_id):
    """Return Markdown links to the spec tests that cite the rule, or run a group that cites it."""
    selectors = set()
    for group in CASE_GROUPS.values():
        if group.rule_id == rule_id:
            selectors |= {group.id, group.category}

    links = []
    for path in sorted((ROOT / "spec_tests").glob("test_*.py")):
        source = path.read_text("utf-8")
        group_decorators = "".join(re.findall(r"@\w+_groups?\([^)]*", source))
        used_selectors = set(re.findall(r'"([\w-]+)"', group_decorators))
        if f'rule("{rule_id}"' in source or used_selectors & selectors:
            title = re.sub(r"^test_\d+_", "", path.stem).replace("_", " ")
            links.append(f"[{title}](../spec_tests/{path.name})")
    return ", ".join(links)


def format_profiles(rule: Rule):
    """Return the text that lists the profiles to which `rule` applies."""
    if not rule.of_formula:
        return "all"
    names = [name for name, formula in PROFILES.items() if rule.applies_to_formula(formula)]
    return ", ".join(names) or "your own formula"


def format_rule_row(rule: Rule):
    """Return the Markdown table row for `rule`."""
    statement = rule.statement.replace("*", "×").replace(">=", "≥").replace("<=", "≤")
    cells = [f"`{rule.id}`", statement, format_profiles(rule), format_test_links(rule.id)]
    return f"| {' | '.join(cells)} |"


def render_specification():
    """Return docs/spec.md, with the tables of rules after its marker regenerated."""
    introduction = (ROOT / "docs/spec.md").read_text("utf-8").partition(GENERATED_MARKER)[0]
    lines = [introduction + GENERATED_MARKER]
    for stage in STAGES:
        lines += ["", f"### {stage}", ""]
        lines += ["| Rule | Statement | Profiles | Tests |", "|---|---|---|---|"]
        lines += [format_rule_row(rule) for rule in RULES.values() if rule.stage == stage]
    return "\n".join(lines) + "\n"


def render_case_digests():
    """Return the expected content of tests/stored/cases.txt.

    Each line has the id of a group that is the same in every run, and a digest of its cases for
    an implementation that supports every option.
    """
    constraints = CaseConstraints.create_unrestricted(PROFILES["sklearn"], {})
    lines = []
    for group in CASE_GROUPS.values():
        if not group.revision:
            continue
        contents = [
            (entry.id, entry.case.fit, entry.case.transform, entry.case.options)
            for entry in group.build_cases(constraints)
        ]
        if contents:
            digest = sha256(json.dumps(contents).encode()).hexdigest()[:8]
            lines.append(f"{group.id} {digest}\n")
    return "".join(sorted(lines))


# The function that renders each generated file, by its path in the checkout.
FILES = {
    "docs/spec.md": render_specification,
    "docs/protocol.schema.json": lambda: json.dumps(protocol.build_schema(), indent=2) + "\n",
    "fixtures/schema.json": lambda: json.dumps(golden.build_schema(), indent=2) + "\n",
}

if __name__ == "__main__":
    for relative_path, render in FILES.items():
        (ROOT / relative_path).write_text(render(), "utf-8")
