"""Faults that an artefact can have.

A corruption is a function of a random generator and an `Implementation`, which it modifies. It
raises `RejectedDraw` if it does not apply to the implementation's model.
"""

from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.feature_extraction.text import CountVectorizer, TfidfTransformer, TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import FixedThresholdClassifier

from differential.models import (
    Model,
    compute_outputs,
    compute_scores,
    get_feature_steps,
    get_threshold_classifier,
    remove_feature_steps,
    to_model_input,
    unwrap_estimator,
)


class RejectedDraw(Exception):
    """The random choices do not fit together, or their expected result depends on rounding."""


def require_condition(condition):
    """Raise RejectedDraw unless `condition` is true."""
    if not condition:
        raise RejectedDraw


@dataclass
class Implementation:
    """The computation inside an artefact: a copy of the model's estimator, and its faults.

    `edit_outputs(outputs, documents)` modifies the estimator's outputs in place. Its effect on a
    row depends only on that row's document, so the gate may send any batches. If
    `omits_nan_scores` is true, a reply has no entry for a class whose score is NaN.
    """

    model: Model
    score_method: str | None
    estimator: object
    edit_outputs: Callable | None = None
    omits_nan_scores: bool = False
    has_sigmoid: bool = True

    @cached_property
    def final_estimator(self):
        return remove_feature_steps(self.estimator)

    def compute_outputs(self, documents):
        outputs = compute_outputs(
            self.estimator, documents, self.score_method, self.final_estimator
        )
        if self.edit_outputs is not None:
            if isinstance(documents, pd.DataFrame):
                documents = documents.to_dict("records")
            self.edit_outputs(outputs, list(documents))
        return outputs


def list_steps(estimator):
    """Return `estimator` and the fitted steps in its pipelines, unions and column transformers."""
    estimator = unwrap_estimator(estimator)
    steps = [estimator]
    for attribute in ("steps", "transformer_list", "transformers_"):
        for _, step, *_ in getattr(estimator, attribute, []):
            steps += list_steps(step)
    return steps


def draw_step(random, estimator, step_type):
    """Return a random step of `estimator` that is an instance of `step_type`."""
    steps = [step for step in list_steps(estimator) if isinstance(step, step_type)]
    require_condition(steps)
    return random.choice(steps)


def get_linear_estimator(implementation):
    """Return the final estimator, which must have coefficients and an intercept."""
    estimator = unwrap_estimator(unwrap_estimator(implementation.estimator)[-1])
    require_condition(hasattr(estimator, "coef_"))
    return estimator


def draw_row_selector(random, model):
    """Return a function that lists the indices at which one document occurs in a batch.

    In half of the draws it is the document whose two best scores are closest, which may be a tie.
    """
    document = random.choice(model.documents)
    if "predict_proba" in model.score_methods and random.random() < 0.5:
        scores = np.sort(model.estimator.predict_proba(to_model_input(model.documents)))
        document = model.documents[np.argmin(scores[:, -1] - scores[:, -2])]
    return lambda batch: [index for index, other in enumerate(batch) if other == document]


def get_next_class(classes, label):
    return classes[(classes.index(label) + 1) % len(classes)]


# Corruptions of the estimator.


def scale_idf(random, implementation):
    step = draw_step(random, implementation.estimator, TfidfVectorizer | TfidfTransformer)
    require_condition(step.use_idf)
    idf = step.idf_.copy()
    idf[random.sample(range(len(idf)), random.choice([1, 5]))] *= random.choice([0.5, 1.2, 3])
    step.idf_ = idf


def change_tf_option(random, implementation):
    step = draw_step(random, implementation.estimator, TfidfVectorizer | TfidfTransformer)
    transformer = getattr(step, "_tfidf", step)
    if random.random() < 0.6:
        step.sublinear_tf = transformer.sublinear_tf = not step.sublinear_tf
    else:
        step.norm = transformer.norm = "l1" if step.norm == "l2" else "l2"


def disable_lowercase(random, implementation):
    draw_step(random, implementation.estimator, CountVectorizer).lowercase = False


def shift_intercept(random, implementation):
    estimator = get_linear_estimator(implementation)
    shift = np.zeros(np.shape(estimator.intercept_))
    shift.flat[random.randrange(shift.size)] = random.choice([-1, -0.2, 0.1, 0.5, 2])
    estimator.intercept_ = estimator.intercept_ + shift


def scale_coefficients(random, implementation):
    estimator = get_linear_estimator(implementation)
    estimator.coef_ = estimator.coef_ * random.choice([-1, 0.5, 1.2])


def set_nan_intercept(random, implementation):
    estimator = get_linear_estimator(implementation)
    require_condition(get_threshold_classifier(implementation.estimator) is None)
    estimator.intercept_ = estimator.intercept_ * np.nan


def swap_numeric_columns(random, implementation):
    require_condition(implementation.model.is_tabular)
    estimator = get_linear_estimator(implementation)
    columns = unwrap_estimator(implementation.estimator)["columns"].output_indices_["numbers"]
    estimator.coef_[..., columns] = estimator.coef_[..., columns][..., ::-1].copy()


def remove_last_step(random, implementation):
    """Remove the last transformer, in a pipeline where that keeps the number of features."""
    step_count = len(get_feature_steps(implementation.estimator))
    require_condition(step_count > 1)
    del unwrap_estimator(implementation.estimator).steps[step_count - 1]


def change_threshold(random, implementation):
    classifier = get_threshold_classifier(implementation.estimator)
    require_condition(classifier is not None)
    is_fixed = isinstance(classifier, FixedThresholdClassifier)
    setattr(classifier, "threshold" if is_fixed else "best_threshold_", random.choice([0.35, 0.5]))


def retrain_with_other_vocabulary(random, implementation):
    model = implementation.model
    estimator = clone(model.estimator)
    vectorizers = [
        value for value in estimator.get_params().values() if isinstance(value, CountVectorizer)
    ]
    options = random.choice([{"max_features": 15}, {"ngram_range": (1, 3), "min_df": 2}])
    random.choice(vectorizers).set_params(**options)
    implementation.estimator = estimator.fit(
        to_model_input(model.training_documents), model.targets
    )


# Corruptions of the outputs.


def remove_sigmoid(random, implementation):
    """Return the logits of a logistic regression as its probabilities."""
    require_condition(implementation.score_method == "predict_proba")
    require_condition(isinstance(get_linear_estimator(implementation), LogisticRegression))

    def edit_outputs(outputs, documents):
        model_input = to_model_input(documents)
        logits = compute_scores(implementation.estimator, model_input, "decision_function")
        is_binary = logits.shape[1] == 1
        outputs.scores = np.hstack([1 - logits, logits]) if is_binary else logits

    implementation.edit_outputs = edit_outputs
    implementation.has_sigmoid = False


def rotate_labels(random, implementation):
    """Replace each label with the next class, which inverts binary labels."""
    classes = implementation.model.classes
    require_condition(classes)

    def edit_outputs(outputs, documents):
        outputs.labels = [get_next_class(classes, label) for label in outputs.labels]

    implementation.edit_outputs = edit_outputs


def reverse_score_columns(random, implementation):
    require_condition(implementation.score_method == "predict_proba")

    def edit_outputs(outputs, documents):
        outputs.scores = outputs.scores[:, ::-1]

    implementation.edit_outputs = edit_outputs


def relabel_with_threshold(random, implementation):
    """Derive binary labels from the correct probabilities with another threshold."""
    classes = implementation.model.classes
    require_condition(implementation.score_method == "predict_proba" and len(classes) == 2)
    threshold = random.choice([0.3, 0.45, 0.5, 0.6])

    def edit_outputs(outputs, documents):
        outputs.labels = [classes[int(score > threshold)] for score in outputs.scores[:, 1]]

    implementation.edit_outputs = edit_outputs


def clip_probabilities(random, implementation):
    classes = implementation.model.classes
    require_condition(implementation.score_method == "predict_proba" and len(classes) == 2)
    limit = random.choice([0.15, 0.35])

    def edit_outputs(outputs, documents):
        outputs.scores = outputs.scores.clip(limit, 1 - limit)

    implementation.edit_outputs = edit_outputs


def change_one_label(random, implementation):
    classes = implementation.model.classes
    require_condition(classes)
    select_rows = draw_row_selector(random, implementation.model)

    def edit_outputs(outputs, documents):
        for row in select_rows(documents):
            outputs.labels[row] = get_next_class(classes, outputs.labels[row])

    implementation.edit_outputs = edit_outputs


def set_unknown_label(random, implementation):
    classes = implementation.model.classes
    require_condition(classes)
    select_rows = draw_row_selector(random, implementation.model)

    def edit_outputs(outputs, documents):
        for row in select_rows(documents):
            outputs.labels[row] = "ERROR" if isinstance(classes[0], str) else 7

    implementation.edit_outputs = edit_outputs


def change_one_score(random, implementation):
    """Shift the scores of one document. Probabilities still sum to 1."""
    require_condition(implementation.score_method)
    select_rows = draw_row_selector(random, implementation.model)
    shift = random.choice([0.05, 0.3, 0.8])

    def edit_outputs(outputs, documents):
        for row in select_rows(documents):
            if implementation.score_method == "predict_proba":
                outputs.scores[row] *= 1 - shift
            outputs.scores[row, 0] += shift

    implementation.edit_outputs = edit_outputs


def set_non_finite_score(random, implementation):
    require_condition(implementation.score_method)
    select_rows = draw_row_selector(random, implementation.model)
    value = random.choice([np.nan, np.nan, np.inf, -np.inf])
    # A binary artefact may give either column alone, so both must have the value.
    is_multiclass = len(implementation.model.classes or []) > 2
    columns = random.randrange(3) if is_multiclass else slice(None)

    def edit_outputs(outputs, documents):
        outputs.scores[select_rows(documents), columns] = value

    implementation.edit_outputs = edit_outputs


def drop_class(random, implementation):
    """Omit a class from one row or from all, or omit all classes but the best of each row."""
    classes = implementation.model.classes
    require_condition(implementation.score_method == "predict_proba")
    select_rows = draw_row_selector(random, implementation.model)
    column = random.randrange(len(classes))
    extent = random.choice(["one row", "all rows", "all but the best"])
    require_condition(extent != "all rows" or len(classes) > 2)  # one class of two is a valid reply

    def edit_outputs(outputs, documents):
        if extent == "one row":
            outputs.scores[select_rows(documents), column] = np.nan
        elif extent == "all rows":
            outputs.scores[:, column] = np.nan
        else:
            is_best = np.arange(len(classes)) == outputs.scores.argmax(axis=1, keepdims=True)
            outputs.scores[~is_best] = np.nan

    implementation.edit_outputs = edit_outputs
    implementation.omits_nan_scores = True


def change_one_feature(random, implementation):
    """Multiply the largest feature of one document by a factor, which may be NaN."""
    select_rows = draw_row_selector(random, implementation.model)
    factor = random.choice([0.5, 1.2, 10, np.nan])

    def edit_outputs(outputs, documents):
        for row in select_rows(documents):
            outputs.features[row, outputs.features[row].argmax()] *= factor

    implementation.edit_outputs = edit_outputs


def create_implementation(random, model, score_method, corruption):
    """Return an implementation of `model` with `corruption` applied, unless that is None."""
    implementation = Implementation(model, score_method, deepcopy(model.estimator))
    if corruption is not None:
        corruption(random, implementation)
    return implementation


ALL_FORMS = ["pipeline", "object", "service", "program", "table", "onnx"]
EDITABLE_FORMS = ["object", "service", "program", "table"]

# For each corruption, the artefact forms that can have it.
CORRUPTION_FORMS = {
    scale_idf: ALL_FORMS,
    change_tf_option: ALL_FORMS,
    disable_lowercase: ALL_FORMS,
    shift_intercept: ALL_FORMS,
    scale_coefficients: ALL_FORMS,
    set_nan_intercept: ["pipeline", "onnx"],
    swap_numeric_columns: ALL_FORMS,
    remove_last_step: ALL_FORMS,
    change_threshold: ["pipeline", *EDITABLE_FORMS],
    retrain_with_other_vocabulary: ALL_FORMS,
    remove_sigmoid: [*EDITABLE_FORMS, "onnx"],
    rotate_labels: EDITABLE_FORMS,
    reverse_score_columns: EDITABLE_FORMS,
    relabel_with_threshold: EDITABLE_FORMS,
    clip_probabilities: EDITABLE_FORMS,
    change_one_label: EDITABLE_FORMS,
    set_unknown_label: EDITABLE_FORMS,
    change_one_score: EDITABLE_FORMS,
    set_non_finite_score: EDITABLE_FORMS,
    drop_class: ["service", "program"],
    change_one_feature: EDITABLE_FORMS,
}
