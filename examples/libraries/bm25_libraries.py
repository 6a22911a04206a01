"""Adapters for BM25 libraries, which take tokens and score only the documents that they index.

The weight of a term in a document is the document's score for a query of that one term.
"""

import sqlite3
from collections.abc import Iterator
from importlib.metadata import version
from typing import Any

from tfidf_spec import Declaration, Reply, Request

Documents = list[list[int]]  # the term ids of each document's tokens
Scores = Iterator[tuple[int, int, float]]  # (term id, document index, score)


def build_declaration(name: str, precision: Any = "float64", **options: Any) -> Declaration:
    """Declare a library that takes tokens, exposes no idf, and cannot score unseen documents."""
    return Declaration(
        name=name,
        input="tokens",
        idf=False,
        rejects=False,
        new_documents=False,
        precision=precision,
        options=options,
    )


class IndexAdapter:
    """A base class that replaces terms by integer ids, which no library's tokenizer alters."""

    def run(self, request: Request) -> Reply:
        terms = list(dict.fromkeys(term for tokens in request.transform for term in tokens))
        term_ids = {term: term_id for term_id, term in enumerate(terms)}
        documents = [[term_ids[term] for term in tokens] for tokens in request.transform]
        rows: list[dict[str, float]] = [{} for _ in documents]
        scores = self.compute_scores(documents, len(terms), **request.options)
        for term_id, document_index, score in scores:
            rows[document_index][terms[term_id]] = score
        return Reply(terms=terms, rows=rows)

    def compute_scores(self, documents: Documents, term_count: int) -> Scores:
        """Index `documents`, and yield a score for each term in each document that contains it."""
        raise NotImplementedError


class Bm25s(IndexAdapter):
    """bm25s, with the BM25 variant that `method` names."""

    def __init__(self, method: str) -> None:
        self.method = method
        name = f"bm25s {version('bm25s')}, {method}"
        self.declaration = build_declaration(name, "float32", k1="any", b="any")

    def compute_scores(self, documents: Documents, term_count: int, **parameters: float) -> Scores:
        import bm25s

        index = bm25s.BM25(method=self.method, **parameters)
        vocabulary = {str(term_id): term_id for term_id in range(term_count)}
        index.index((documents, vocabulary), show_progress=False)
        # The index is a CSC matrix with one column per term.
        indptr, indices, data = (
            index.scores[key].tolist() for key in ("indptr", "indices", "data")
        )
        for term_id in range(term_count):
            for offset in range(indptr[term_id], indptr[term_id + 1]):
                yield term_id, indices[offset], data[offset]


def create_bm25s_lucene() -> Bm25s:
    return Bm25s("lucene")


def create_bm25s_robertson() -> Bm25s:
    return Bm25s("robertson")


def create_bm25s_atire() -> Bm25s:
    return Bm25s("atire")


class RankBm25(IndexAdapter):
    def __init__(self) -> None:
        self.declaration = build_declaration(f"rank-bm25 {version('rank-bm25')}", k1="any", b="any")

    def compute_scores(self, documents: Documents, term_count: int, **parameters: float) -> Scores:
        from rank_bm25 import BM25Okapi

        index = BM25Okapi(documents, **parameters)
        postings: list[list[int]] = [[] for _ in range(term_count)]
        for document_index, document in enumerate(documents):
            for term_id in set(document):
                postings[term_id].append(document_index)
        for term_id, document_indices in enumerate(postings):
            scores = index.get_batch_scores([term_id], document_indices)
            for document_index, score in zip(document_indices, scores, strict=True):
                yield term_id, document_index, score


class Fts5(IndexAdapter):
    declaration = build_declaration(f"SQLite {sqlite3.sqlite_version}, FTS5")

    def compute_scores(self, documents: Documents, term_count: int) -> Scores:
        database = sqlite3.connect(":memory:")
        database.execute("CREATE VIRTUAL TABLE t USING fts5(text)")
        texts = (" ".join(map(str, document)) for document in documents)
        database.executemany("INSERT INTO t(rowid, text) VALUES (?, ?)", enumerate(texts))
        query = "SELECT rowid, -bm25(t) FROM t WHERE t MATCH ?"  # FTS5 negates the score
        for term_id in range(term_count):
            for document_index, score in database.execute(query, [str(term_id)]):
                yield term_id, document_index, score


class Tantivy(IndexAdapter):
    def __init__(self) -> None:
        self.declaration = build_declaration(f"tantivy {version('tantivy')}", "float32")

    def compute_scores(self, documents: Documents, term_count: int) -> Scores:
        import tantivy

        schema = tantivy.SchemaBuilder().add_text_field("text").build()
        index = tantivy.Index(schema)
        # One thread and a large heap produce one segment, whose ids follow the insertion order.
        writer = index.writer(heap_size=1_000_000_000, num_threads=1)
        for document in documents:
            writer.add_document(tantivy.Document(text=" ".join(map(str, document))))
        writer.commit()
        index.reload()
        searcher = index.searcher()
        for term_id in range(term_count):
            query = tantivy.Query.term_query(schema, "text", str(term_id))
            df = searcher.doc_freq("text", str(term_id))
            for score, address in searcher.search(query, df).hits:
                yield term_id, address.doc, score
