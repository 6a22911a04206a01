"""What the name of an output says about its meaning."""

import re
from typing import Literal

from tfidf_spec.models.labels import LabelEncoder

LABEL_WORDS = frozenset(
    ["label", "labels", "class", "prediction", "predictions", "predicted", "pred", "yhat", "hat"]
)
SCORE_WORDS = frozenset(
    ["score", "scores", "probability", "probabilities", "proba", "prob", "probs", "p"]
)
DECISION_WORDS = frozenset(["decision", "logit", "logits", "margin"])
AFFIX = f"(?:{'|'.join(sorted(SCORE_WORDS | LABEL_WORDS, key=len, reverse=True))})"
# p_spam, probability(spam), .pred_spam, proba_class_1, and spam_score
CLASS_PATTERNS = [
    rf"\W?{AFFIX}(?:[\W_]{AFFIX})?[(\[](.+)[)\]]",
    rf"\W?{AFFIX}(?:[\W_]{AFFIX})?[\W_](.+)",
    rf"{AFFIX}(.+)",
    rf"(.+?)[\W_]?{AFFIX}",
    r"[is](.+)",  # skl2onnx's zipmap="columns" marks the type of the class
]

NameMeaning = Literal["predict", "scores", "decision_function", "max_proba"]


def classify_output_name(name: str) -> NameMeaning | None:
    """Return the model method that the words in an output's `name` suggest, or None.

    For example, "logit" gives "decision_function", "confidence" gives "max_proba" and "label" gives
    "predict". "probability" gives "scores", which stands for any score method.
    """
    words = set(re.findall(r"[a-z]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()))
    if words & DECISION_WORDS:
        return "decision_function"
    if "confidence" in words or ("max" in words and words & SCORE_WORDS):
        return "max_proba"
    if words & SCORE_WORDS:
        return "scores"
    return "predict" if words & LABEL_WORDS else None


def find_class_in_name(name: str, encoder: LabelEncoder) -> int | None:
    """Return the index of the class that the output `name` is a score for, or None."""
    matches = (re.fullmatch(pattern, name.strip(), re.IGNORECASE) for pattern in CLASS_PATTERNS)
    spellings = [name.strip(), *(match[1] for match in matches if match)]
    for spelling in spellings:
        if (index := encoder.find_class(spelling)) is not None:
            return index
    simplified_classes = [_normalize_name(text) for text in encoder.names[: encoder.class_count]]
    for spelling in map(_normalize_name, spellings):
        if spelling and simplified_classes.count(spelling) == 1:
            return simplified_classes.index(spelling)
    return None


def _normalize_name(text: str) -> str:
    """Return `text` case-folded, with only its letters and digits."""
    return re.sub(r"[\W_]", "", text.casefold())
