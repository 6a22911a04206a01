"""Adapters for TF-IDF libraries in Python."""

from collections import Counter
from importlib.metadata import version
from typing import Any

from tfidf_spec import Declaration, Reply, Request

MAX_LINEAR_SEARCH_TOKENS = 20  # up to this length, a plain list is faster than IndexedTokens


class GensimSmart:
    """gensim's TfidfModel with a weighting `scheme` in SMART notation, such as ltc."""

    def __init__(self, scheme: str, new_documents: bool = True) -> None:
        self.scheme = scheme
        name = f"gensim {version('gensim')}, {scheme}"
        self.declaration = Declaration(
            name=name, input="tokens", rejects=False, new_documents=new_documents
        )

    def run(self, request: Request) -> Reply:
        from gensim.corpora import Dictionary
        from gensim.models import TfidfModel

        dictionary = Dictionary(request.fit)
        model = TfidfModel(dictionary=dictionary, smartirs=self.scheme)
        terms = [dictionary[term_id] for term_id in range(len(dictionary))]
        rows = (model[dictionary.doc2bow(tokens)] for tokens in request.transform)
        return Reply(
            terms=terms,
            idf=[model.idfs[term_id] for term_id in range(len(terms))],
            rows=[{terms[term_id]: weight for term_id, weight in row} for row in rows],
        )


def create_gensim_ltc() -> GensimSmart:
    return GensimSmart("ltc")


class IndexedTokens(list[str]):
    """A token list with constant-time `in` and `count`, which NLTK calls once per term."""

    def __init__(self, tokens: Any) -> None:
        super().__init__(tokens)
        self.counts = Counter(tokens)

    def __contains__(self, term: object) -> bool:
        return term in self.counts

    def count(self, term: str) -> int:
        return self.counts[term]


class Nltk:
    def __init__(self) -> None:
        self.declaration = Declaration(
            name=f"NLTK {version('nltk')}", input="tokens", rejects=False
        )

    def run(self, request: Request) -> Reply:
        from nltk.text import TextCollection

        documents: list[Any] = [
            IndexedTokens(tokens) if len(tokens) > MAX_LINEAR_SEARCH_TOKENS else tokens
            for tokens in request.fit or []
        ]
        collection = TextCollection(documents)
        terms = list(dict.fromkeys(term for tokens in documents for term in tokens))
        rows = [
            {term: collection.tf_idf(term, tokens) for term in tokens.counts}
            for tokens in map(IndexedTokens, request.transform)
        ]
        return Reply(terms=terms, idf=[collection.idf(term) for term in terms], rows=rows)


class River:
    def __init__(self) -> None:
        self.declaration = Declaration(
            name=f"river {version('river')}",
            input="tokens",
            idf=False,
            rejects=False,
            new_documents=False,
        )

    def run(self, request: Request) -> Reply:
        from river.feature_extraction import TFIDF

        model = TFIDF(strip_accents=False, lowercase=False, tokenizer=iter)
        for tokens in request.transform:
            model.learn_one(tokens)
        return Reply(terms=list(model.dfs), rows=list(map(model.transform_one, request.transform)))
