"""Spam classifiers on the reference's features, used by the SMS tests and by docs/sms.md."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn import metrics
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedKFold

from tfidf_spec import ReferenceVectorizer
from tfidf_spec.cases.sms import Message

COUNT_OPTIONS = {"use_idf": False, "norm": None}
CHARACTER_OPTIONS = {"analyzer": "char_wb", "ngram_range": (2, 5)}
# The vectorizer options of each feature set, for classifiers with C = 1 and with a tuned C.
UNTUNED_FEATURE_SETS: dict[str, dict[str, Any]] = {"counts": COUNT_OPTIONS, "TF-IDF": {}}
TUNED_FEATURE_SETS: dict[str, dict[str, Any]] = {
    "counts, words": COUNT_OPTIONS,
    "TF-IDF, words": {},
    "counts, char_wb": COUNT_OPTIONS | CHARACTER_OPTIONS,
    "TF-IDF, char_wb": CHARACTER_OPTIONS,
}
CANDIDATE_C_VALUES = (1, 10, 100)  # C is the inverse of the regularization strength
FOLD_COUNT = 5


def evaluate_classifiers(
    training: Sequence[Message], test: Sequence[Message], options: Any, c_values: Sequence[int]
) -> list[dict[str, float]]:
    """Train a logistic regression for each of `c_values`, and return each one's metrics on `test`.

    `options` configure the vectorizer. The metric "caught" is the number of true positives.
    """
    vectorizer = ReferenceVectorizer(**options)
    training_features = vectorizer.fit_transform([message.text for message in training])
    test_features = vectorizer.transform([message.text for message in test])
    training_labels = np.array([message.is_spam for message in training])
    test_labels = np.array([message.is_spam for message in test])
    results = []
    for c in c_values:
        classifier = LogisticRegression(alpha=1 / c, max_iter=1000)
        predictions = classifier.fit(training_features, training_labels).predict(test_features)
        results.append(
            {
                "accuracy": metrics.accuracy_score(test_labels, predictions),
                "precision": metrics.precision_score(test_labels, predictions),
                "recall": metrics.recall_score(test_labels, predictions),
                "f1": metrics.f1_score(test_labels, predictions),
                "caught": int((test_labels & predictions).sum()),
            }
        )
    return results


def evaluate_tuned_classifier(
    training: Sequence[Message], test: Sequence[Message], options: Any
) -> dict[str, float]:
    """Select C by cross-validated F1 on `training`. Return C, that F1 and the metrics on `test`."""
    labels = [message.is_spam for message in training]
    folds = StratifiedKFold(FOLD_COUNT, shuffle=True, random_state=0).split(labels, labels)
    f1_by_fold = []
    for training_indices, validation_indices in folds:
        fold_training = [training[index] for index in training_indices]
        fold_validation = [training[index] for index in validation_indices]
        results = evaluate_classifiers(fold_training, fold_validation, options, CANDIDATE_C_VALUES)
        f1_by_fold.append([result["f1"] for result in results])
    mean_f1 = np.mean(f1_by_fold, axis=0)
    best_c = CANDIDATE_C_VALUES[mean_f1.argmax()]
    [test_metrics] = evaluate_classifiers(training, test, options, [best_c])
    return {"C": best_c, "cv_f1": mean_f1.max(), **test_metrics}
