"""Consistency of the rules, the case catalogue, the fixtures and the generated files."""

import json
import subprocess
import sys
import tomllib

import jsonschema
import pytest
import regenerate
from prerequisites import ROOT

from tfidf_spec.cases.catalogue import CASE_GROUPS, CaseOrigin
from tfidf_spec.cases.constraints import CaseConstraints
from tfidf_spec.cases.golden import FIXTURE_NAMES, load_golden_cases
from tfidf_spec.core.protocol import Declaration
from tfidf_spec.core.rules import RULES, STAGES, UNKNOWN_CAUSE_RULE
from tfidf_spec.reference import PROFILES

# Prints "cites [rule ids, test name]" for each collected spec test.
LIST_CITATIONS_SCRIPT = """
import json, pytest
class CitationPrinter:
    def pytest_itemcollected(self, item):
        from tfidf_spec.pytest_plugin.marks import find_spec_test
        spec_test = find_spec_test(item)
        rule_ids = [spec_test.rule_id] if spec_test else []
        print("cites", json.dumps([rule_ids, item.name]))
arguments = ["spec_tests", "--collect-only", "-qqq", "-s"]
pytest.main(arguments, [CitationPrinter()])
"""


def test_each_test_cites_one_rule_and_each_rule_is_cited():
    process = subprocess.run(
        [sys.executable, "-c", LIST_CITATIONS_SCRIPT], cwd=ROOT, capture_output=True, text=True
    )
    citations = [
        json.loads(line.removeprefix("cites "))
        for line in process.stdout.splitlines()
        if line.startswith("cites ")
    ]
    assert [test_name for rule_ids, test_name in citations if len(rule_ids) != 1] == []
    assert {rule_ids[0] for rule_ids, _ in citations} == set(RULES) - {UNKNOWN_CAUSE_RULE}


def test_rules_are_sorted_by_stage():
    stage_indices = [STAGES.index(rule.stage) for rule in RULES.values()]
    assert stage_indices == sorted(stage_indices)


def test_golden_case_ids_are_unique():
    case_ids = [golden_case.id for name in FIXTURE_NAMES for golden_case in load_golden_cases(name)]
    assert len(set(case_ids)) == len(case_ids)


@pytest.mark.slow
def test_released_cases_are_unchanged():
    """Users' known deviations store these ids. Add new cases in a group with a new revision."""
    assert regenerate.render_case_digests() == (ROOT / "tests/stored/cases.txt").read_text()


@pytest.mark.parametrize(
    ("group_id", "expected_origin"),
    [
        ("sms-from-df", CaseOrigin.VERSIONED),
        ("large-bound-300", CaseOrigin.VERSIONED),
        ("large-bound-66000", CaseOrigin.UNVERSIONED),
    ],
)
def test_group_sets_case_origin(group_id, expected_origin):
    cases = CASE_GROUPS[group_id].build_cases(
        CaseConstraints.create_unrestricted(PROFILES["sklearn"], {})
    )
    assert {case.origin for case in cases} == {expected_origin}


@pytest.mark.parametrize("fixture_name", FIXTURE_NAMES)
def test_fixture_matches_schema(fixture_name):
    content = json.loads((ROOT / f"fixtures/{fixture_name}.json").read_bytes())
    schema = json.loads((ROOT / "fixtures/schema.json").read_bytes())
    jsonschema.validate(content, schema)


@pytest.mark.parametrize("path", regenerate.FILES)
def test_generated_file_is_up_to_date(path):
    assert (ROOT / path).read_text("utf-8") == regenerate.FILES[path](), "run tests/regenerate.py"


def test_pyproject_lists_every_package():
    """An editable install imports an unlisted package, but a wheel omits it."""
    pyproject = tomllib.loads((ROOT / "pyproject.toml").read_text())
    listed_packages = pyproject["tool"]["setuptools"]["packages"]
    directories = {path.parent.relative_to(ROOT) for path in ROOT.glob("tfidf_spec/**/*.py")}
    assert {".".join(directory.parts) for directory in directories} <= set(listed_packages)


@pytest.mark.parametrize("name", ["min_df", "max_df", "max_features"])
def test_declared_count_does_not_allow_equal_float(name):
    constraints = CaseConstraints(Declaration(options={name: [1, 2, 3]}), PROFILES["sklearn"])
    sent_values = [
        case.case.options[name]
        for group in CASE_GROUPS.values()
        if group.golden_case
        for case in group.build_cases(constraints)
        if name in case.case.options
    ]
    assert {repr(value) for value in sent_values} <= {"1", "2", "3"}
    assert constraints.allows_value(name, 2)
    assert not constraints.allows_value(name, 2.0)
