"""The one test that a hypothesis about observed weights must pass before it is printed."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tfidf_spec.diagnosis.mutations.matching import Observation
from tfidf_spec.diagnosis.mutations.mutation import Mutation


class Hypothesis(NamedTuple):
    """A claim about a target, written as mutations of the reference."""

    mutations: Sequence[Mutation]
    # The number of values in `mutations` that were fitted to the observed weights.
    parameter_count: int = 0
    # The number of independent observations that depend on those values. None stands for the
    # number of distinct weights.
    evidence_count: int | None = None


def verify_hypothesis(observation: Observation, hypothesis: Hypothesis) -> bool:
    """Return whether the reference, changed by `hypothesis`, reproduces `observation`.

    k fitted values can reproduce any k observations, so a hypothesis with fitted values is
    rejected unless its evidence count exceeds its `parameter_count`.
    """
    if hypothesis.parameter_count:
        evidence_count = hypothesis.evidence_count
        if evidence_count is None:
            evidence_count = count_distinct_weights(observation)
        if evidence_count <= hypothesis.parameter_count:
            return False
    return observation.find_mismatch(*hypothesis.mutations) is None


def count_distinct_weights(observation: Observation) -> int:
    """Return the number of distinct nonzero weights. Those equal in float32 count once."""
    weights = observation.result.matrix.weights
    with np.errstate(over="ignore"):
        return len(np.unique(weights[weights != 0].astype(np.float32)))


def allow_fitting_error(observation: Observation) -> Observation:
    """Return a copy of `observation` with twice the tolerance in the last printed digit.

    A value that was fitted to one printed weight adds the rounding error of that weight to the
    error of each weight that it predicts.
    """
    precision = observation.precision
    return observation._replace(
        precision=precision._replace(last_digit_units=2 * precision.last_digit_units)
    )
