"""Differential test: `compare --model` agrees with a direct comparison of artefact and model.

TFIDF_SPEC_DRAWS sets the number of seeds. To repeat one of them:

    TFIDF_SPEC_DRAWS=1000 pytest -m "" tests/test_gate_differential.py -k "[517]"
"""

import os
from copy import deepcopy

import pytest
from differential.oracle import ERROR
from differential.scenarios import draw_scenario, get_form
from prerequisites import require_module

from tfidf_spec.commands.compare import compare
from tfidf_spec.core.bounds import Bounds
from tfidf_spec.core.config import Config
from tfidf_spec.core.errors import SpecError

DRAW_COUNT = int(os.environ.get("TFIDF_SPEC_DRAWS", "40"))
SEEDS = [
    pytest.param(seed, marks=[pytest.mark.slow] if get_form(seed) == "onnx" else [])
    for seed in range(DRAW_COUNT)
]


def run_gate(scenario):
    """Return the gate's exit code and its JSON report, which has only `error` after a SpecError."""
    settings = {"bounds": Bounds(scenario.max_flips, scenario.max_score_error)}
    if scenario.artefact.output_mapping:
        settings["outputs"] = scenario.artefact.output_mapping
    model = deepcopy(scenario.model)  # the original is shared with other scenarios
    with scenario.artefact.target_context as target:
        try:
            verdict = compare(target, model.documents, Config(**settings), model.estimator)
        except SpecError as error:
            return ERROR, {"error": str(error)}
    return verdict.exit_code, verdict.to_json()


@pytest.mark.parametrize("seed", SEEDS)
def test_gate_matches_oracle(seed, tmp_path):
    if get_form(seed) == "onnx":
        require_module("skl2onnx")
    scenario = draw_scenario(seed, tmp_path)
    measurement = scenario.measurement

    exit_code, report = run_gate(scenario)

    rules = [finding["rule"] for finding in report.get("findings", [])]
    message = f"{scenario.description}\ngate: rules {rules}, error {report.get('error')}"
    assert exit_code == scenario.exit_code, message
    # An error need not have a report, and invalid scores or features imply no labels.
    has_defined_flips = measurement.is_valid or measurement.flip_count is not None
    if exit_code != ERROR and has_defined_flips:
        assert report.get("flips") == measurement.flip_count, message
