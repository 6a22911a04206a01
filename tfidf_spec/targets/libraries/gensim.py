"""The adapter for gensim's Dictionary and TfidfModel, which take tokens."""

from typing import Any

import gensim
from gensim.corpora import Dictionary
from gensim.matutils import unitvec
from gensim.models import TfidfModel

from tfidf_spec.core.protocol import Declaration, Reply, Request
from tfidf_spec.targets.libraries import declare_options


class Gensim:
    declaration = Declaration(
        name=f"gensim {gensim.__version__}",
        input="tokens",
        rejects=False,
        options=declare_options(binary="any", use_idf="any", norm="any"),
    )

    def run(self, request: Request) -> Reply:
        """Fit a TfidfModel on `request.fit`, and transform `request.transform`; both are tokens.

        Return the terms, the idf (None without use_idf) and a {term: weight} row per document.
        """
        options = request.options
        use_idf = options.get("use_idf", True)
        norm = options.get("norm", "l2")
        model_arguments: dict[str, Any] = {}
        if options.get("binary"):
            model_arguments["wlocal"] = lambda counts: counts > 0
        if not use_idf:
            model_arguments["wglobal"] = lambda df, n: 1.0
        if norm is None:
            model_arguments["normalize"] = False
        elif norm != "l2":
            model_arguments["normalize"] = lambda row: unitvec(row, norm)
        dictionary = Dictionary(request.fit)
        model = TfidfModel(dictionary=dictionary, **model_arguments)
        terms = [dictionary[term_id] for term_id in range(len(dictionary))]
        rows = (model[dictionary.doc2bow(tokens)] for tokens in request.transform)
        return Reply(
            terms=terms,
            idf=[model.idfs[term_id] for term_id in range(len(terms))] if use_idf else None,
            rows=[{terms[term_id]: weight for term_id, weight in row} for row in rows],
        )
