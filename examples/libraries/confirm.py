"""Reproduce each finding of docs/conformance.md by calling the library without an adapter.

Each confirm_* function returns whether the library still deviates. Exit with 1 unless all do.
"""

import sqlite3
import subprocess
from math import isclose, log

import numpy as np
import tantivy
from onnxruntime import InferenceSession
from rank_bm25 import BM25Okapi
from skl2onnx import to_onnx
from skl2onnx.common.data_types import StringTensorType
from sklearn.feature_extraction.text import TfidfVectorizer


def confirm_rank_bm25_clamps_negative_idf() -> bool:
    return isclose(BM25Okapi([["aa"]]).get_scores(["aa"])[0], 0.25 * log(0.5 / 1.5))


def confirm_fts5_clamps_negative_idf() -> bool:
    database = sqlite3.connect(":memory:")
    database.executescript("CREATE VIRTUAL TABLE t USING fts5(x); INSERT INTO t VALUES ('aa')")
    [(score,)] = database.execute("SELECT -bm25(t) FROM t WHERE t MATCH 'aa'")
    return isclose(score, 1e-6)


def confirm_tantivy_quantizes_length() -> bool:
    index = tantivy.Index(tantivy.SchemaBuilder().add_text_field("text").build())
    writer = index.writer()
    for length in (40, 41):
        writer.add_document(tantivy.Document(text="aa" + " bb" * (length - 1)))
    writer.commit()
    index.reload()
    first, second = index.searcher().search(index.parse_query("aa", ["text"])).hits
    return bool(first[0] == second[0])


def evaluate_javascript(script: str) -> str:
    """Run `script` in Node.js, and return the printed value of its last expression."""
    return subprocess.run(["node", "-p", script], capture_output=True, text=True).stdout.strip()


def confirm_natural_drops_proto_term() -> bool:
    weight = evaluate_javascript("""
        const model = new (require("natural/lib/natural/tfidf").TfIdf)();
        model.addDocument(["__proto__"]);
        model.tfidf(["__proto__"], 0);
    """)
    return weight in ("0", "NaN")


def confirm_wink_rounds_to_12_decimals() -> bool:
    weight = evaluate_javascript("""
        const model = require("wink-nlp/utilities/bm25-vectorizer")({ precision: 12 });
        model.learn(["aa"]);
        model.out(require("wink-nlp/src/its.js").docBOWArray)[0].aa;
    """)
    return weight == f"{log(4 / 3):.12f}"


def confirm_onnx_mismatch(corpus: list[str], batch: list[str], **options: object) -> bool:
    """Return whether a vectorizer fitted on `corpus` and its ONNX export differ on `batch`."""
    vectorizer = TfidfVectorizer(**options).fit(corpus)
    graph = to_onnx(
        vectorizer,
        initial_types=[("x", StringTensorType([None, 1]))],
        options={TfidfVectorizer: {"locale": "C.UTF-8"}},
    )
    session = InferenceSession(graph.SerializeToString())
    [rows] = session.run(None, {"x": np.array(batch, object).reshape(-1, 1)})
    return not np.allclose(rows, vectorizer.transform(batch).toarray())


BIGRAMS = (2, 2)
RESULTS = [
    confirm_rank_bm25_clamps_negative_idf(),
    confirm_fts5_clamps_negative_idf(),
    confirm_tantivy_quantizes_length(),
    confirm_natural_drops_proto_term(),
    confirm_wink_rounds_to_12_decimals(),
    confirm_onnx_mismatch(["aa"], ["aa"], sublinear_tf=True, norm=None),
    confirm_onnx_mismatch(["café"], ["café"]),
    confirm_onnx_mismatch(["İst"], ["İst"]),
    confirm_onnx_mismatch(["aa bb"], ["aa x bb"], ngram_range=BIGRAMS),
    confirm_onnx_mismatch(["aa bb"], ["aa the bb"], ngram_range=BIGRAMS, stop_words=["the"]),
    confirm_onnx_mismatch(["aa bb", "aa cc", "dd ee"], ["aa bb"], ngram_range=(1, 2), max_df=1),
    confirm_onnx_mismatch(["a b"], ["a  b"], analyzer="char"),
    confirm_onnx_mismatch(["##"], ["", "##"], analyzer="char", ngram_range=BIGRAMS),
]
print(RESULTS)
raise SystemExit(not all(RESULTS))
