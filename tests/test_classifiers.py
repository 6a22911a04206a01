"""The published scores of spam classifiers, reproduced on the reference's features."""

import classifiers
import pytest

from tfidf_spec.pytest_plugin.sms_data import SMS_GOLDEN_VALUES, load_sms_split, require_sms_data

# The scores depend on an iterative solver. "caught" is a number of messages.
DEFAULT_TOLERANCE = 0.002
TOLERANCES = {"C": 0, "caught": 1}


def assert_scores_close(actual, expected):
    """Assert that each score named in `expected` is within its absolute tolerance."""
    approximate = {
        name: pytest.approx(value, abs=TOLERANCES.get(name, DEFAULT_TOLERANCE))
        for name, value in expected.items()
    }
    assert {name: actual[name] for name in expected} == approximate


@pytest.mark.parametrize("features", SMS_GOLDEN_VALUES["untuned"])
def test_scores_with_c_1(features):
    require_sms_data()
    [scores] = classifiers.evaluate_classifiers(
        *load_sms_split(), classifiers.UNTUNED_FEATURE_SETS[features], [1]
    )
    assert_scores_close(scores, SMS_GOLDEN_VALUES["untuned"][features])


@pytest.mark.parametrize("features", SMS_GOLDEN_VALUES["tuned"])
def test_scores_with_tuned_c(features):
    require_sms_data()
    scores = classifiers.evaluate_tuned_classifier(
        *load_sms_split(), classifiers.TUNED_FEATURE_SETS[features]
    )
    assert_scores_close(scores, SMS_GOLDEN_VALUES["tuned"][features])
