"""Documents on both sides of each decision of a model, and close to it.

A lost intercept or a moved threshold changes their labels, and hardly any others.
"""

from collections.abc import Callable, Iterator, Sequence
from itertools import combinations

import numpy as np

from tfidf_spec.core.case import Case
from tfidf_spec.core.result import FloatArray
from tfidf_spec.models.instrumentation import Inference
from tfidf_spec.models.predictor import Predictor

MAX_SCORED_WORDS = 4000
DOCUMENT_LENGTHS = (3, 12, 40)  # in words
MAX_CLASS_PAIRS = 60
MAX_APPENDED_WORDS = 150
NEAREST_RANKS = (0, 3, 15, 63)  # the very nearest may be ties, which prove nothing


class DecisionCases:
    """Builds the cases from `words`. `create_inference` runs the model on documents."""

    def __init__(
        self,
        predictor: Predictor,
        words: Sequence[str],
        create_inference: Callable[[list[str]], Inference],
    ) -> None:
        """Keep an evenly spaced sample of at most MAX_SCORED_WORDS of `words`."""
        self.predictor = predictor
        self.words = list(words[:: len(words) // MAX_SCORED_WORDS + 1])
        self.create_inference = create_inference

    def build_extreme_cases(self) -> dict[str, Case]:
        """Return {"": case} with documents of the words most for and most against each class.

        They give extreme scores, which an artefact may clip.
        """
        rankings = (words for pair in self._iter_opposite_words() for words in pair)
        lengths = (1, *DOCUMENT_LENGTHS)
        return _to_cases([" ".join(words[:length]) for words in rankings for length in lengths])

    def build_boundary_cases(self) -> dict[str, Case]:
        """Return {"": case} with the empty document and documents near each decision boundary.

        They are found by replacing the words for a class with opposing words, one at a time.
        Evenly spaced steps of each such sequence are included too, even if no label changes.
        """
        documents = [""]
        for first_words, second_words in self._iter_opposite_words():
            for length in DOCUMENT_LENGTHS:
                first, second = (first_words * length)[:length], (second_words * length)[:length]
                path = [" ".join(first[step:] + second[:step]) for step in range(length + 1)]
                labels = self._get_labels(self.create_inference(path))
                changes = [step for step in range(length) if labels[step] != labels[step + 1]]
                documents += path[:: length // 3]
                for step in changes:
                    documents += path[step : step + 2]
                if changes:
                    documents += self._find_nearest_documents(path[changes[0] : changes[0] + 2])
        return _to_cases(documents)

    def _iter_opposite_words(self) -> Iterator[tuple[list[str], list[str]]]:
        """Yield (the highest-scoring words, the lowest-scoring words) for each class.

        With over two classes, then yield the highest-scoring words of both classes of a pair, for
        at most MAX_CLASS_PAIRS pairs. Each list has at most DOCUMENT_LENGTHS[-1] words.
        """
        count = DOCUMENT_LENGTHS[-1]
        rankings = [
            [self.words[index] for index in np.argsort(-scores, kind="stable")]
            for scores in self._get_class_scores(self.create_inference(self.words)).T
        ]
        for ranking in rankings:
            yield ranking[:count], ranking[::-1][:count]
        pairs = list(combinations(rankings, 2)) if len(rankings) > 2 else []
        for first, second in pairs[:: len(pairs) // MAX_CLASS_PAIRS + 1]:
            yield first[:count], second[:count]

    def _find_nearest_documents(self, documents: list[str]) -> list[str]:
        """Return variants of `documents`, with one word appended, near a decision boundary.

        At most MAX_APPENDED_WORDS words are tried. For each predicted label, the variants are
        sorted by ascending margin, and those at the few indices in NEAREST_RANKS are returned.
        """
        appended = self.words[:: len(self.words) // MAX_APPENDED_WORDS + 1]
        candidates = [f"{document} {word}" for document in documents for word in appended]
        inference = self.create_inference(candidates)
        labels = self._get_labels(inference)
        by_label: dict[tuple[int, ...], list[str]] = {}
        for index in np.argsort(self._compute_smallest_margins(inference), kind="stable"):
            by_label.setdefault(labels[index], []).append(candidates[index])
        return [
            ranked[rank]
            for ranked in by_label.values()
            for rank in NEAREST_RANKS
            if rank < len(ranked)
        ]

    def _get_labels(self, inference: Inference) -> list[tuple[int, ...]]:
        """Return the label codes of each input, or () for each if the model predicts no labels."""
        if not self.predictor.has_labels:
            return [()] * len(inference.inputs)
        return list(map(tuple, self.predictor.get_labels(inference).tolist()))

    def _get_class_scores(self, inference: Inference) -> FloatArray:
        """Return the scores, with a row per input and a column per class or regression target.

        For a classifier with only `predict`, return its labels one-hot encoded.
        """
        methods = [method for method in self.predictor.model.methods if method != "predict"]
        if self.predictor.has_labels and not methods:
            class_codes = np.arange(max(self.predictor.label_encoder.class_count, 2))
            return np.asarray(self.predictor.get_labels(inference)[:, :1] == class_codes, float)
        method = methods[0] if self.predictor.has_labels else self.predictor.model.methods[0]
        return np.asarray(self.predictor.get_scores(inference, method))

    def _compute_smallest_margins(self, inference: Inference) -> FloatArray:
        """Return, for each row, the margin of the model's label over the nearest other label.

        It is infinite where no decision rule reproduces the model's label.
        """
        labels = self.predictor.get_labels(inference)
        smallest = np.full(len(labels), np.inf)
        for code in range(self.predictor.label_encoder.class_count):
            margins = self.predictor.compute_margins(inference, np.full(labels.shape, code))
            smallest = np.minimum(smallest, np.where(labels == code, np.inf, margins).min(axis=1))
        return smallest


def _to_cases(documents: list[str]) -> dict[str, Case]:
    """Return {"": case}, where the case transforms the distinct `documents` and fits none."""
    return {"": Case((), tuple(dict.fromkeys(documents)))}
