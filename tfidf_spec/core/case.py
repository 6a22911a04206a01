"""A test case: the documents and options that an implementation is run on."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from typing import Any

from tfidf_spec.core.count_document import CountDocument
from tfidf_spec.core.options import WORD_LIST_OPTIONS, OptionValues

SIZE_PER_DOCUMENT = 8  # the overhead of one document, in characters


@dataclass(frozen=True, eq=False)
class Case:
    """The documents to fit on, the documents to transform, and the options.

    `fit` is empty if the target is a fitted model. `call` names the sequence of method calls, and
    `prior_documents` are those of the additional calls in that sequence.
    """

    fit: tuple[str, ...]
    transform: tuple[str, ...]
    options: OptionValues = field(default_factory=dict)
    call: str = "fit"
    prior_documents: tuple[str, ...] = ()
    repetition: int = 0  # distinguishes a repetition from the identical earlier case
    records: tuple[dict[str, Any], ...] = ()  # table rows, if `transform` holds their text

    @staticmethod
    def from_documents(*documents: str, **options: Any) -> "Case":
        """Return a case that fits on `documents` and transforms the same documents."""
        return Case(documents, documents, options)

    @cached_property
    def key(self) -> Hashable:
        """A cache key that is equal for cases whose fields are all equal."""
        options = frozenset((name, _freeze_value(value)) for name, value in self.options.items())
        records = tuple(tuple(record.values()) for record in self.records)
        return (
            self.fit,
            self.transform,
            options,
            self.call,
            self.prior_documents,
            self.repetition,
            records,
        )

    @cached_property
    def size(self) -> int:
        """The characters in `fit` and `transform`, plus SIZE_PER_DOCUMENT for each document."""
        return sum(
            sum(map(len, documents)) + SIZE_PER_DOCUMENT * len(documents)
            for documents in (self.fit, self.transform)
        )

    @cached_property
    def documents(self) -> tuple[str, ...]:
        """The distinct documents of `transform`, `fit` and `prior_documents`, in that order."""
        return tuple(dict.fromkeys(self.transform + self.fit + self.prior_documents))

    @property
    def has_counts(self) -> bool:
        """Whether its documents are CountDocuments. Either all are, or none."""
        return any(
            isinstance(document, CountDocument) for document in self.fit[:1] + self.transform[:1]
        )

    def with_options(self, **options: Any) -> "Case":
        """Return a copy with `options` added to its options, replacing those of the same name."""
        return replace(self, options={**self.options, **options})

    def without_options(self, *names: str) -> "Case":
        """Return a copy without the options in `names`."""
        options = {name: value for name, value in self.options.items() if name not in names}
        return replace(self, options=options)

    def with_documents(self, *documents: str) -> "Case":
        """Return a copy that fits on `documents` and transforms the same documents."""
        return replace(self, fit=documents, transform=documents)

    def select_rows(self, rows: Sequence[int]) -> "Case":
        """Return a copy that transforms only the documents at the indices `rows`."""
        records = tuple(self.records[row] for row in rows) if self.records else ()
        return replace(self, transform=tuple(self.transform[row] for row in rows), records=records)

    def as_fit_transform(self) -> "Case":
        """Return a copy that transforms its `fit` documents in a single fit_transform call."""
        return replace(self, transform=self.fit, call="fit_transform")

    def map_documents(
        self, edit: Callable[[str], str], word_list_options: tuple[str, ...] = ()
    ) -> "Case":
        """Return a copy with `edit` applied to each fit, transform and prior document.

        It is also applied to the words of stop_words and vocabulary, if `word_list_options` names
        them and they are lists; duplicate words are then removed. `records` is unchanged.
        """
        replacements = {document: edit(document) for document in self.documents}
        fit = tuple(map(replacements.__getitem__, self.fit))
        transform = tuple(map(replacements.__getitem__, self.transform))
        prior_documents = tuple(map(replacements.__getitem__, self.prior_documents))
        options = dict(self.options)
        for name in word_list_options:
            if name in WORD_LIST_OPTIONS and isinstance(options.get(name), list):
                options[name] = list(dict.fromkeys(map(edit, options[name])))
        return replace(
            self, fit=fit, transform=transform, prior_documents=prior_documents, options=options
        )


def _freeze_value(value: Any) -> Hashable:
    """Return a hashable form of an option `value`: a tuple for a list, otherwise its repr."""
    if isinstance(value, list):
        return _intern_words(tuple(value))
    return repr(value)  # distinguishes the count 1 from the proportion 1.0


@lru_cache(maxsize=8)
def _intern_words(words: tuple[str, ...]) -> tuple[str, ...]:
    """Return a cached tuple equal to `words`, so that cases share one copy of a vocabulary."""
    return words
