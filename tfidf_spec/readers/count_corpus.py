"""A count matrix as a corpus, and its conversion from the matrix types of Python."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from tfidf_spec.core.count_document import CountDocument
from tfidf_spec.core.display import escape_unprintable, format_count, truncate_text
from tfidf_spec.core.errors import MalformedResult, SpecError
from tfidf_spec.core.result import SparseRows, TransformResult
from tfidf_spec.readers.document_index import KeyColumn
from tfidf_spec.readers.limits import MAX_DOCUMENT_COUNT, check_limit

MAX_COUNT = 2**53  # float64 represents every integer up to it
MAX_POSITIVE_CELL_COUNT = 10_000_000
MAX_LABEL_WIDTH = 40
PREVIEW_WIDTH = 60


@dataclass(frozen=True)
class CountCorpus:
    """The documents of a count matrix. It has the interface of a Corpus that is in memory."""

    documents: tuple[CountDocument, ...]
    terms: list[str]  # in column order, including those whose counts are all 0
    key_columns: Sequence[KeyColumn] = ()
    notes: Sequence[str] = ()  # on how it was read

    def __iter__(self) -> Iterator[CountDocument]:
        """Return a new iterator over the documents, in row order."""
        return iter(self.documents)

    def get_counts(self) -> dict[str, int]:
        """Return the numbers of "documents", of "empty" ones among them, and of "terms"."""
        return {
            "documents": len(self.documents),
            "empty": sum(not document.counts for document in self.documents),
            "terms": len(self.terms),
        }

    def count_query(self, query: str) -> CountDocument:
        """Return the counts of the whitespace-separated words of `query`.

        The longest run of words that spells a term counts as that term, in any letter case if no
        term has the same case. Any other word counts as itself.
        """
        term_by_words = {tuple(term.casefold().split()): term for term in self.terms}
        exact_term_by_words = {tuple(term.split()): term for term in self.terms}
        max_word_count = max(map(len, term_by_words))
        words = query.split()
        counts = Counter[str]()
        start = 0
        while start < len(words):
            for end in range(min(start + max(max_word_count, 1), len(words)), start, -1):
                run = tuple(words[start:end])
                term = exact_term_by_words.get(run) or term_by_words.get(
                    tuple(map(str.casefold, run))
                )
                if term:
                    break
            counts[term or words[start]] += 1
            start = end
        return CountDocument.from_counts(counts)

    def format_summary(self) -> str:
        """Return one line with the size of the matrix, the notes and the first document."""
        terms = format_count(len(self.terms), "term")
        used_terms = {term for document in self.documents for term in document.counts}
        if unused_count := len(self.terms) - len(used_terms):
            terms += f" ({unused_count:,} in no document)"
        documents = format_count(len(self.documents), "document")
        if empty_count := self.get_counts()["empty"]:
            documents += f" ({empty_count:,} empty)"
        preview = truncate_text(self.documents[0], PREVIEW_WIDTH)
        sentences = [f"Read the counts of {terms} in {documents}.", *self.notes]
        return escape_unprintable(" ".join([*sentences, f"The first is {preview}"]))


def describe_invalid_count(value: object, document_id: object, term: object) -> str:
    """Return the error message for the cell of `document_id` and `term`, which has `value`."""
    value, document_id, term = (
        truncate_text(str(item), MAX_LABEL_WIDTH) for item in (value, document_id, term)
    )
    return (
        f"the term {term!r} of document {document_id} has {value!r}; a count is an integer from 0"
        " to 2**53"
    )


def build_documents(matrix: SparseRows, terms: Sequence[str]) -> tuple[CountDocument, ...]:
    """Return a document for each row of `matrix`, whose columns are `terms`.

    Raise ValueError, which names the cell, for a value that is not a count, and SpecError past
    MAX_DOCUMENT_COUNT rows or MAX_POSITIVE_CELL_COUNT positive counts.
    """
    row_count = len(matrix.starts) - 1
    check_limit(row_count, MAX_DOCUMENT_COUNT, "documents")
    rows, columns, values = matrix.extract_cells()
    is_count = (values >= 0) & (values <= MAX_COUNT) & (values == np.floor(values))
    if not is_count.all():
        index = np.argmin(is_count)
        value = str(values[index]).removesuffix(".0")
        raise ValueError(describe_invalid_count(value, rows[index], terms[columns[index]]))

    is_positive = values > 0
    check_limit(int(is_positive.sum()), MAX_POSITIVE_CELL_COUNT, "positive counts")
    starts = np.searchsorted(rows[is_positive], np.arange(row_count + 1)).tolist()
    cell_terms = [terms[column] for column in columns[is_positive].tolist()]
    counts = values[is_positive].astype(np.int64).tolist()
    return tuple(
        CountDocument.from_counts(dict(zip(cell_terms[start:end], counts[start:end], strict=True)))
        for start, end in pairwise(starts)
    )


def convert_count_matrix(matrix: Any, terms: Sequence[str] | None = None) -> CountCorpus:
    """Return the corpus of a dense or sparse `matrix`, a DataFrame, or {term: count} mappings.

    `terms` name the columns; the default is a DataFrame's labels, the mappings' keys, or else the
    column numbers. Raise SpecError if it is not a matrix of counts.
    """
    try:
        if hasattr(matrix, "tocsr"):
            matrix = matrix.tocsr(copy=True)
            matrix.sum_duplicates()
        elif hasattr(matrix, "columns"):
            terms, matrix = terms or list(matrix.columns), matrix.to_numpy()
        elif not isinstance(matrix, np.ndarray):
            matrix = [row if isinstance(row, Mapping) else list(row) for row in matrix]
        table = TransformResult.from_rows(terms, None, matrix)
        if terms is None and table.width:
            table = table.with_terms(list(map(str, range(table.width))))
        all_terms = [*table.terms, *map(str, table.unmapped_terms)]
        return CountCorpus(build_documents(table.matrix, all_terms), all_terms)
    except SpecError:
        raise
    except (ValueError, TypeError, MalformedResult) as error:
        raise SpecError(escape_unprintable(f"not a matrix of counts: {error}")) from None
