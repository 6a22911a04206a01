"""Draw a model, a corruption, an artefact and bounds from a seed.

A draw whose expected result depends on rounding, or is not specified, is rejected and repeated.
The gate has no part in that decision.
"""

from dataclasses import dataclass
from random import Random

import numpy as np

from differential import oracle
from differential.artefacts import ARTEFACT_BUILDERS, Artefact
from differential.corruptions import (
    ALL_FORMS,
    CORRUPTION_FORMS,
    RejectedDraw,
    create_implementation,
    require_condition,
)
from differential.models import (
    MODEL_KINDS,
    VARIANT_COUNT,
    Model,
    compute_outputs,
    fit_model,
    get_threshold_classifier,
)

CORRECT_PROPORTION = 0.25
MAX_ATTEMPTS = 2000

# A relative error is either at most the rounding of its precision, or at least MIN_FAULT_ERROR.
MAX_FLOAT64_ROUNDING = 1e-13
MAX_FLOAT32_ROUNDING = 2e-6
MIN_FAULT_ERROR = 5e-3
MIN_MARGIN = 1e-3  # two scores that are closer are a tie


@dataclass
class Scenario:
    """The arguments for the gate, and the oracle's measurement and exit code."""

    description: str
    model: Model
    artefact: Artefact
    max_flips: int | str | None
    max_score_error: float | None
    measurement: oracle.Measurement
    exit_code: int


def draw_corruption_and_form(random):
    """Return a corruption or None, and the name of an artefact form that can have it."""
    if random.random() < CORRECT_PROPORTION:
        return None, random.choice(ALL_FORMS)
    corruption = random.choice(list(CORRUPTION_FORMS))
    return corruption, random.choice(CORRUPTION_FORMS[corruption])


def draw_score_method(random, model):
    """Return the method whose scores the artefact gives, or None for a transformer."""
    if not model.score_methods:
        return None
    # A threshold applies to the scores of the default method only.
    if get_threshold_classifier(model.estimator) is None and random.random() < 0.2:
        return model.score_methods[-1]
    return model.score_methods[0]


def has_effect(expected, actual):
    """Return whether an output that `actual` has differs from `expected` by more than rounding."""
    for part in ("features", "scores"):
        if getattr(actual, part) is not None:
            error = oracle.compute_relative_error(getattr(expected, part), getattr(actual, part))
            if np.isnan(error) or error >= MIN_FAULT_ERROR:
                return True
    return actual.labels is not None and actual.labels != expected.labels


def reject_unspecified_flips(model, expected, artefact):
    """Raise RejectedDraw if the gate's contract does not say where the labels come from."""
    actual = artefact.outputs
    if model.classes is None or actual.labels is not None or actual.features is None:
        return
    if actual.scores is None:
        # Features of another vocabulary are no input for the model's classifier.
        require_condition(actual.features.shape == expected.features.shape)
        require_condition(actual.terms in (None, expected.terms))
    else:
        # If the scores imply no labels, the features might still do so.
        require_condition(not artefact.gives_max_proba)
        require_condition(oracle.apply_decision_rule(model, expected.scores) == expected.labels)


def reject_rounding_dependence(model, score_method, expected, artefact, measurement):
    """Raise RejectedDraw if an error is near a tolerance, or a label depends on a tie."""
    if not measurement.is_valid:
        return
    max_rounding = MAX_FLOAT32_ROUNDING if artefact.is_float32 else MAX_FLOAT64_ROUNDING
    for error in measurement.relative_errors:
        require_condition(error <= max_rounding or error >= MIN_FAULT_ERROR)
    require_condition(all(abs(margin) >= MIN_MARGIN for margin in measurement.flip_margins))

    actual = artefact.outputs
    if actual.labels is None and measurement.flip_count is not None:
        scores = actual.scores
        if scores is None:
            scores = oracle.apply_final_estimator(model, actual.features, score_method)
            scores = scores.reshape(len(scores), -1)
        sorted_scores = np.sort(oracle.to_class_scores(model, scores))
        is_tie = sorted_scores[:, -1] - sorted_scores[:, -2] < MIN_MARGIN
        require_condition(np.array_equal(scores[is_tie], expected.scores[is_tie]))


def draw_max_flips(random, measurement, document_count):
    """Return a count or a percentage that is just below, at or above the number of flips."""
    if not measurement.is_valid:
        return random.choice([0, document_count, "100%"])
    flip_count = measurement.flip_count or 0
    offset = random.choice([-1, -1, 0, 0, 1]) if flip_count else random.choice([0, 0, 1])
    if random.random() < 0.6:
        return flip_count + offset
    return f"{100 * flip_count / document_count + offset / 100:.4f}%"


def draw_max_score_error(random, artefact, measurement):
    """Return a bound near the score error, or near the smallest bound that allows the flips."""
    if measurement.score_error is None or not measurement.is_valid:
        return random.choice([0.01, 1000.0])
    bounds = []
    if measurement.relative_errors[-1] >= MIN_FAULT_ERROR:
        # The bound "at" the error allows for another order of floating-point operations.
        at_error = 1.001 if artefact.is_float32 else 1 + 1e-9
        bounds += [measurement.score_error * factor for factor in (0.95, 0.95, at_error, 1.05)]
    else:
        bounds.append(0.01)
        if measurement.is_equal and not artefact.is_float32:
            bounds.append(0.0)
    if measurement.flip_count:
        margin = max(map(abs, measurement.flip_margins))
        bounds += [float(margin * factor) for factor in (0.2, 0.47, 0.53, 1.1)]
    return random.choice(bounds)


def draw_bounds(random, artefact, measurement, document_count):
    """Return `max_flips` and `max_score_error`, of which either or both may be None."""
    # Flips that the score error does not explain are rare, and matter under that bound alone.
    if measurement.flip_margins and measurement.score_error is not None:
        if max(measurement.flip_margins) > 4 * measurement.score_error and random.random() < 0.5:
            return None, draw_max_score_error(random, artefact, measurement)

    # A bound that cannot be measured hides most other results, so it is drawn less often.
    max_flips = max_score_error = None
    has_flips = measurement.flip_count is not None or not measurement.is_valid
    if random.random() < (0.45 if has_flips else 0.15):
        max_flips = draw_max_flips(random, measurement, document_count)
    if random.random() < (0.45 if artefact.outputs.scores is not None else 0.08):
        max_score_error = draw_max_score_error(random, artefact, measurement)
    return max_flips, max_score_error


def reject_unspecified_margin(model, expected, measurement, max_score_error):
    """Raise RejectedDraw if the result under `max_score_error` alone depends on a convention."""
    if not measurement.flip_margins or measurement.score_error is None:
        return
    if measurement.score_error > max_score_error:
        return
    require_condition(oracle.apply_decision_rule(model, expected.scores) == expected.labels)
    ratio = max(measurement.flip_margins) / (2 * max_score_error)
    require_condition(not 0.97 < ratio < 1.03)
    # The margin of a single score can be its distance from the threshold, or twice that.
    if expected.scores.shape[1] == 1 or get_threshold_classifier(model.estimator) is not None:
        require_condition(not 1 < ratio < 2.06)


def try_scenario(random, corruption, form, directory):
    """Return a scenario with a random model and random bounds, or raise RejectedDraw."""
    kind, variant = random.choice(MODEL_KINDS), random.randrange(VARIANT_COUNT)
    model = fit_model(kind, variant)
    document_count = len(model.documents)
    score_method = draw_score_method(random, model)
    implementation = create_implementation(random, model, score_method, corruption)
    expected = compute_outputs(model.estimator, model.documents, score_method)
    if corruption is not None:
        require_condition(has_effect(expected, implementation.compute_outputs(model.documents)))
    artefact = ARTEFACT_BUILDERS[form](random, implementation, directory)
    if corruption is not None and not has_effect(expected, artefact.outputs):
        require_condition(
            random.random() < 0.15
        )  # keep few faults in outputs that the artefact omits

    reject_unspecified_flips(model, expected, artefact)
    measurement = oracle.measure_artefact(model, score_method, artefact)
    reject_rounding_dependence(model, score_method, expected, artefact, measurement)

    max_flips, max_score_error = draw_bounds(random, artefact, measurement, document_count)
    if max_flips is None and max_score_error is not None:
        reject_unspecified_margin(model, expected, measurement, max_score_error)

    description = (
        f"model: fit_model({kind!r}, {variant}), classes {model.classes}\n"
        f"{model.estimator}\n"
        f"artefact: {form}; {artefact.description}; scores of {score_method}\n"
        f"corruption: {getattr(corruption, '__name__', None)}\n"
        f"outputs={artefact.output_mapping}, {max_flips=}, {max_score_error=}\n"
        f"oracle: valid {measurement.is_valid}, flips {measurement.flip_count}, "
        f"score error {measurement.score_error}, "
        f"largest margin of a flip {max(measurement.flip_margins, default=None)}"
    )
    exit_code = oracle.compute_exit_code(
        artefact, measurement, max_flips, max_score_error, document_count
    )
    return Scenario(
        description, model, artefact, max_flips, max_score_error, measurement, exit_code
    )


def get_form(seed):
    """Return the name of the artefact form in the scenario of `seed`."""
    return draw_corruption_and_form(Random(seed))[1]


def draw_scenario(seed, directory):
    """Return the scenario of `seed`, and write its artefact's file, if any, to `directory`."""
    random = Random(seed)
    corruption, form = draw_corruption_and_form(random)
    for _ in range(MAX_ATTEMPTS):
        try:
            return try_scenario(random, corruption, form, directory)
        except RejectedDraw:
            continue
    raise RuntimeError(f"no scenario with {corruption=} and {form=} in {MAX_ATTEMPTS} attempts")
