"""Match an artefact's spelling of a label, such as 1.0 or TRUE, to a class of the model."""

from collections.abc import Sequence
from math import isfinite
from typing import Any

import numpy as np

from tfidf_spec.core.result import IntArray

BOOLEANS = {"true": 1.0, "t": 1.0, "false": 0.0, "f": 0.0}
MISSING_LABELS = ("", "none", "nan")


class LabelEncoder:
    """Gives each label a code: the index of its class, or a higher number if it has none.

    With no `classes`, they are unknown, and any label is valid unless it is missing.
    """

    def __init__(self, classes: Sequence[Any]) -> None:
        """Use the index of each class as its code, looked up by string form or numeric value."""
        self.class_count = len(classes)
        self.names = [str(value) for value in classes]  # by code
        self._codes = {name: code for code, name in enumerate(self.names)}
        self._codes_by_number: dict[float, list[int]] = {}
        for code, name in enumerate(self.names):
            self._index_number(name, code)

    def find_class(self, label: Any) -> int | None:
        """Return the index of the class equal to `label` as a string or as a number, or None."""
        code = self._find_code(str(label))
        return code if code is not None and code < self.class_count else None

    def encode_labels(self, labels: Any) -> IntArray:
        """Return the code of each element of the array `labels`. An unseen label gets a new one."""
        codes = [self._get_code(str(label)) for label in labels.ravel().tolist()]
        return np.array(codes, np.int64).reshape(labels.shape)

    def is_valid(self, codes: IntArray) -> Any:
        """Return a mask of the `codes` that belong to a class.

        With no classes, every label is valid except "", "none" and "nan", in any letter case.
        """
        if self.class_count:
            return codes < self.class_count
        return np.array([name.lower() not in MISSING_LABELS for name in self.names])[codes]

    def format_row(self, codes: IntArray) -> str:
        """Return the name for one document's label code, or "[a, b]" for several `codes`."""
        names = [self.names[code] for code in codes]
        return names[0] if len(names) == 1 else f"[{', '.join(names)}]"

    def _get_code(self, text: str) -> int:
        """Return the code of the label `text`, assigning the next unused code if it is new."""
        if text not in self._codes:
            code = self._find_code(text)
            if code is None:
                code = len(self.names)
                self.names.append(text)
                self._index_number(text, code)
            self._codes[text] = code
        return self._codes[text]

    def _find_code(self, text: str) -> int | None:
        """Return the code of `text`, else of the only label of equal numeric value, else None."""
        if text in self._codes:
            return self._codes[text]
        number = _parse_number(text)
        codes = [] if number is None else self._codes_by_number.get(number, [])
        return codes[0] if len(codes) == 1 else None

    def _index_number(self, text: str, code: int) -> None:
        """Register `code` under the numeric value of `text`. Do nothing if it has none."""
        if (number := _parse_number(text)) is not None:
            self._codes_by_number.setdefault(number, []).append(code)


def _parse_number(text: str) -> float | None:
    """Return `text` as a float, accepting a decimal comma and true/false/t/f as 1 and 0.

    Return None if it is not a finite number with a magnitude below 2**53.
    """
    word = text.strip().lower()
    if word in BOOLEANS:
        return BOOLEANS[word]
    try:
        number = float(word.replace(",", "."))
    except ValueError:
        return None
    # Larger integers, such as ids, may differ and yet be the same float.
    return number if isfinite(number) and abs(number) < 2**53 else None
