"""The `mistake` values that users' configs store must keep resolving to the same mutations.

stored/mutations.json maps the descriptions that older releases stored to their permanent ids.
Add entries for new mutations, and never edit an existing one.
"""

import json
import re
from pathlib import Path

import pytest

from tfidf_spec.core.formula import FormulaConfig
from tfidf_spec.core.options import build_reference, convert_json_value, get_default_options
from tfidf_spec.diagnosis.mutations.catalogue import list_mutations
from tfidf_spec.diagnosis.mutations.lookup import find_mutations, get_mutation_id
from tfidf_spec.diagnosis.mutations.mutation import apply_mutations
from tfidf_spec.reference import PROFILES

STORED_CONFIGS = json.loads((Path(__file__).parent / "stored/mutations.json").read_text("utf-8"))
CORPUS = ["aa bb", "aa cc", "dd bb"]
SKLEARN = PROFILES["sklearn"]


def load_config(stored_config):
    """Return the formula and the effective options of one entry of STORED_CONFIGS."""
    formula = FormulaConfig(**stored_config["formula"]).build_formula()
    options = {
        name: convert_json_value(name, value) for name, value in stored_config["options"].items()
    }
    return formula, get_default_options(formula) | options


@pytest.mark.parametrize("stored_config", STORED_CONFIGS)
def test_stored_descriptions_and_ids_resolve(stored_config):
    formula, options = load_config(stored_config)
    model = build_reference(formula, options).fit(CORPUS)
    for description, expected_id in stored_config["ids"].items():
        assert get_mutation_id(description, formula, options, model) == expected_id
        assert get_mutation_id(expected_id, formula, options, model) == expected_id


@pytest.mark.parametrize("stored_config", STORED_CONFIGS)
def test_catalogue_ids_are_stored_and_unambiguous(stored_config):
    stored_ids = {value for config in STORED_CONFIGS for value in config["ids"].values()}
    descriptions = {}
    for mutation in list_mutations(*load_config(stored_config)):
        assert re.fullmatch(r"[a-z]+(-[a-z]+)*(:\S+)?", mutation.id)
        assert mutation.id in stored_ids
        assert descriptions.setdefault(mutation.id, mutation.description) == mutation.description


@pytest.mark.parametrize(
    ("stored", "document", "expected"),
    [
        ("cut-after:5:characters", "aa bb cc", {"aa": 1, "bb": 1}),
        ("cut-after:4:utf8-bytes", "ééé", {"éé": 1}),
        ("cut-after:2:tokens", "aa,bb,cc", {"aa": 1, "bb": 1}),
        ("a document is cut after 1,000 words", "aa " * 1200, {"aa": 1000}),
        ("min-token-length:1", "a bb", {"a": 1, "bb": 1}),
    ],
    ids=["characters", "bytes", "tokens", "words", "catalogued"],
)
def test_resolved_mutation_changes_counts(stored, document, expected):
    [mutation] = find_mutations(stored, SKLEARN, get_default_options(SKLEARN), None)
    assert apply_mutations(mutation)().count_terms([document]) == [expected]


def test_resolved_bm25_mutation_uses_stored_parameters():
    formula = PROFILES["bm25-lucene"]
    stored = "k1 = 2, b = 0.4; the settings have k1 = 1.2, b = 0.75"
    [mutation] = find_mutations(stored, formula, get_default_options(formula), None)
    actual = apply_mutations(mutation)(formula).fit(CORPUS).transform(["aa aa bb"])
    expected = build_reference(formula, {"k1": 2.0, "b": 0.4}).fit(CORPUS).transform(["aa aa bb"])
    assert actual == expected


def test_alternative_mutations_share_an_id():
    mutations = find_mutations("split-at:whitespace", SKLEARN, get_default_options(SKLEARN), None)
    counts = [apply_mutations(mutation)().count_terms(["a b,c"]) for mutation in mutations]
    assert counts == [[{"a": 1, "b,c": 1}], [{"b,c": 1}]]


@pytest.mark.parametrize(
    ("stored", "options"),
    [
        ("", {}),
        ("no-such-mutation", {}),
        ("cut-after:0:characters", {}),
        ("cut-after:5:lines", {}),
        ("measured-idf", {}),
        ("model-idf:log10", {}),  # needs a model
        ("lowercase:ascii", {"lowercase": False}),
        ("tf is ln(1 + c); the rule is 1 + ln(c)", {"sublinear_tf": False}),
    ],
)
def test_inapplicable_value_resolves_to_nothing(stored, options):
    effective_options = get_default_options(SKLEARN) | options
    assert find_mutations(stored, SKLEARN, effective_options, None) == []
    assert get_mutation_id(stored, SKLEARN, effective_options, None) is None
