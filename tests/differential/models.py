"""Fitted baseline models, the corpus that they are compared on, and their outputs."""

from copy import deepcopy
from dataclasses import dataclass
from functools import cache
from random import Random

import numpy as np
import pandas as pd
import scipy.sparse
from sklearn.compose import ColumnTransformer
from sklearn.decomposition import TruncatedSVD
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_extraction.text import CountVectorizer, TfidfTransformer, TfidfVectorizer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import (
    FixedThresholdClassifier,
    GridSearchCV,
    TunedThresholdClassifierCV,
)
from sklearn.naive_bayes import MultinomialNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import FeatureUnion, Pipeline
from sklearn.preprocessing import Normalizer, OneHotEncoder, StandardScaler
from sklearn.svm import LinearSVC

MODEL_KINDS = ["binary", "multiclass", "threshold", "regressor", "transformer", "tabular"]
VARIANT_COUNT = 40
TRAINING_SIZE = 90
CORPUS_SIZE = 64  # a power of 2, so that any number of flips is an exact decimal percentage

TOPIC_WORDS = [
    ["oak", "elm", "birch", "forest", "branch", "root"],
    ["river", "lake", "harbour", "boat", "wave", "shore"],
    ["engine", "wheel", "brake", "road", "fuel", "garage"],
]
COMMON_WORDS = ["the", "and", "near", "old", "new", "large", "small", "today"]
NUMERIC_COLUMNS = ["width", "height"]

BINARY_CLASSES = [("ham", "spam"), (0, 1), (-1, 1), (False, True), ("да", "нет")]
TERNARY_CLASSES = [("land", "sea", "town"), (0, 1, 2), (-1, 0, 1), (30, 10, 20)]
VECTORIZER_OPTIONS = [
    {},
    {},
    {"norm": "l1"},
    {"norm": None},
    {"smooth_idf": False},
    {"use_idf": False},
    {"stop_words": "english"},
    {"sublinear_tf": True},
    {"binary": True},
    {"ngram_range": (1, 2), "min_df": 3},
    {"ngram_range": (1, 2), "min_df": 3, "stop_words": "english", "sublinear_tf": True},
    {"analyzer": "char_wb", "ngram_range": (2, 3), "max_features": 60},
]


class CautiousClassifier(LogisticRegression):
    """A binary classifier whose threshold exists only in the code of `predict`."""

    def predict(self, features):
        is_positive = self.predict_proba(features)[:, 1] > 0.75
        return self.classes_[is_positive.astype(int)]


@dataclass(frozen=True)
class Model:
    """A fitted estimator with its training data and the corpus to compare on.

    `classes` is None unless the estimator is a classifier, and `targets` is None for a transformer.
    """

    estimator: object
    classes: list | None
    training_documents: list
    targets: list | None
    documents: list

    @property
    def is_tabular(self):
        return isinstance(self.documents[0], dict)

    @property
    def score_methods(self):
        """The methods that return scores, the default one first. A regressor's is `predict`."""
        if self.targets is None:
            return []
        if self.classes is None:
            return ["predict"]
        methods = ["predict_proba", "decision_function"]
        return [method for method in methods if hasattr(self.estimator, method)]

    def predict_labels(self):
        return self.estimator.predict(to_model_input(self.documents)).tolist()


@dataclass
class Outputs:
    """The outputs of a model or an artefact, with a row per document. None is an absent output.

    `features` is the input of the final estimator, or the output of a transformer. `terms` names
    its columns if they come from a single vectorizer. `scores` has a column per class, or one
    column for a binary decision function and for a regressor's predictions.
    """

    features: np.ndarray | None = None
    terms: list[str] | None = None
    labels: list | None = None
    scores: np.ndarray | None = None


def to_model_input(documents):
    """Return a DataFrame for a list of records, and a list for any other sequence."""
    if isinstance(documents, pd.DataFrame):
        return documents
    documents = list(documents)
    return pd.DataFrame(documents) if isinstance(documents[0], dict) else documents


def unwrap_estimator(estimator):
    """Return the fitted estimator inside a grid search or a threshold classifier, if it is one."""
    if isinstance(estimator, GridSearchCV):
        return estimator.best_estimator_
    if isinstance(estimator, FixedThresholdClassifier | TunedThresholdClassifierCV):
        return estimator.estimator_
    return estimator


def get_feature_steps(estimator):
    """Return the pipeline of `estimator` without its final classifier or regressor."""
    pipeline = unwrap_estimator(estimator)
    return pipeline[:-1] if hasattr(pipeline, "predict") else pipeline


def get_threshold_classifier(estimator):
    """Return the threshold classifier around or at the end of the pipeline, or None."""
    for candidate in (estimator, unwrap_estimator(estimator)[-1]):
        if isinstance(candidate, FixedThresholdClassifier | TunedThresholdClassifierCV):
            return candidate
    return None


def compute_scores(estimator, model_input, method):
    """Return the result of `method` on `model_input` as a matrix with a row per document."""
    scores = np.array(getattr(estimator, method)(model_input), dtype=float)
    return scores.reshape(len(scores), -1)


def remove_feature_steps(estimator):
    """Return a copy of `estimator` whose input is the features of its final step."""
    estimator = deepcopy(estimator)
    del unwrap_estimator(estimator).steps[:-1]
    return estimator


def compute_outputs(estimator, documents, score_method, final_estimator=None):
    """Return every output of `estimator`, with the scores of `score_method` unless it is None.

    If `final_estimator` is given, it computes the labels and scores from the features, so that
    `documents` are vectorized only once.
    """
    model_input = to_model_input(documents)
    feature_steps = get_feature_steps(estimator)
    features = feature_steps.transform(model_input)
    if final_estimator is not None:
        estimator, model_input = final_estimator, features
    if scipy.sparse.issparse(features):
        features = features.toarray()
    outputs = Outputs(features=features.astype(float))
    if isinstance(feature_steps[-1], CountVectorizer | TfidfTransformer):
        outputs.terms = feature_steps[0].get_feature_names_out().tolist()
    if hasattr(unwrap_estimator(estimator), "classes_"):
        outputs.labels = estimator.predict(model_input).tolist()
    if score_method is not None:
        outputs.scores = compute_scores(estimator, model_input, score_method)
    return outputs


def generate_text(random, topic):
    """Return a short text in which the words of `TOPIC_WORDS[topic]` are the most frequent."""
    words = COMMON_WORDS + TOPIC_WORDS[topic] * 2 + [word for row in TOPIC_WORDS for word in row]
    return " ".join(random.choices(words, k=random.randint(5, 11))).capitalize()


def generate_record(random, topic):
    """Return a table row with text, numeric and categorical columns that depend on `topic`."""
    return {
        "title": generate_text(random, topic),
        "body": generate_text(random, topic),
        "width": float(random.randint(0, 4) + topic),
        "height": float(random.randint(2, 6) - topic),
        "channel": random.choice(["app", "mail", "web"]),
    }


def draw_vectorizer(random):
    return TfidfVectorizer(**random.choice(VECTORIZER_OPTIONS))


def draw_text_steps(random):
    """Return the unfitted pipeline steps that turn a text into features."""
    structure = random.choices(["single", "counts", "union", "lsa"], weights=[6, 1, 1, 2])[0]
    if structure == "counts":
        return [("counts", CountVectorizer()), ("tfidf", TfidfTransformer())]
    if structure == "union":
        branches = [("first", TfidfVectorizer()), ("second", draw_vectorizer(random))]
        weights = random.choice([None, {"second": 0.5}])
        return [("union", FeatureUnion(branches, transformer_weights=weights))]
    steps = [("tfidf", draw_vectorizer(random))]
    if structure == "lsa":
        steps.append(("svd", TruncatedSVD(5, random_state=0)))
        steps.append(("scale", random.choice([Normalizer(), StandardScaler()])))
    return steps


def draw_table_steps(random):
    """Return the unfitted pipeline steps that turn a record into features."""
    branches = [
        ("title", TfidfVectorizer(), "title"),
        ("body", draw_vectorizer(random), "body"),
        ("numbers", random.choice(["passthrough", StandardScaler()]), NUMERIC_COLUMNS),
        ("channel", OneHotEncoder(handle_unknown="ignore"), ["channel"]),
    ]
    return [("columns", ColumnTransformer(branches))]


def draw_classifier(random, class_count, has_term_features):
    """Return an unfitted classifier. `has_term_features` allows those that need term weights."""
    classifiers = [LogisticRegression(alpha=0.003, max_iter=500)] * 3
    classifiers += [LinearSVC(random_state=0, max_iter=10_000)] * 2
    classifiers.append(RandomForestClassifier(5, max_depth=4, random_state=0))
    if has_term_features:
        classifiers += [MultinomialNB(), KNeighborsClassifier(4)]  # 4 neighbours give ties
    if class_count == 2:
        classifiers.append(CautiousClassifier(alpha=0.003, max_iter=500))
    return random.choice(classifiers)


def draw_threshold_model(random, steps, classes):
    """Return an unfitted model with a threshold classifier around or at the end of `steps`."""
    if random.random() < 0.7:
        classifier, thresholds = LogisticRegression(alpha=0.003, max_iter=500), [0.2, 0.7, 0.9]
    else:
        classifier, thresholds = LinearSVC(random_state=0, max_iter=10_000), [-0.4, 0.5]

    def add_threshold(estimator):
        if random.random() < 0.3:
            return TunedThresholdClassifierCV(estimator, cv=2, thresholds=thresholds)
        threshold, positive_class = random.choice(thresholds), random.choice(classes)
        return FixedThresholdClassifier(estimator, threshold=threshold, pos_label=positive_class)

    if random.random() < 0.5:
        return add_threshold(Pipeline([*steps, ("final", classifier)]))
    return Pipeline([*steps, ("final", add_threshold(classifier))])


@cache
def fit_model(kind, variant):
    """Return the model number `variant` of `kind`. It is cached, so do not modify it."""
    random = Random(f"{kind} {variant}")
    if kind == "tabular":
        generate_document, steps = generate_record, draw_table_steps(random)
        kind = random.choice(["binary", "binary", "multiclass", "threshold", "regressor"])
    else:
        generate_document, steps = generate_text, draw_text_steps(random)
    classes = random.choice(TERNARY_CLASSES if kind == "multiclass" else BINARY_CLASSES)
    topics = [index % len(classes) for index in range(TRAINING_SIZE)]
    training_documents = [generate_document(random, topic) for topic in topics]
    documents = [generate_document(random, topic) for topic in random.sample(topics, CORPUS_SIZE)]
    targets = [classes[topic] for topic in topics]

    if kind == "transformer":
        estimator, targets = Pipeline(steps), None
    elif kind == "regressor":
        estimator = Pipeline([*steps, ("final", Ridge(alpha=random.choice([0.1, 1.0])))])
        targets = [5 * topic + random.gauss() for topic in topics]
    elif kind == "threshold":
        estimator = draw_threshold_model(random, steps, classes)
    else:
        classifier = draw_classifier(random, len(classes), steps[-1][0] == "tfidf")
        estimator = Pipeline([*steps, ("final", classifier)])
        if random.random() < 0.15:
            estimator = GridSearchCV(estimator, {"verbose": [False]}, cv=2)
    estimator.fit(to_model_input(training_documents), targets)
    sorted_classes = None if kind in ("transformer", "regressor") else sorted(classes)
    return Model(estimator, sorted_classes, training_documents, targets, documents)
