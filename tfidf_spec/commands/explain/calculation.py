"""Compute the intermediate values of an explanation, using the reference's own functions."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any, Literal

from tfidf_spec.core.config import Config
from tfidf_spec.core.count_document import CountDocument
from tfidf_spec.core.formula import get_formula_expressions
from tfidf_spec.core.formula_metadata import get_formula_metadata
from tfidf_spec.core.options import (
    build_reference,
    get_default_options,
    is_non_default,
    is_same_value,
)
from tfidf_spec.readers.limits import load_documents
from tfidf_spec.reference import Model, norms
from tfidf_spec.reference.norms import Row
from tfidf_spec.reference.vocabulary import Counts, resolve_df_bound

# The output of `explain --format json`, and an object nested in it. Their keys are public.
Explanation = dict[str, Any]
JsonObject = dict[str, Any]
DocumentSelection = int | Literal["all"] | None

FORMAT_VERSION = 1
TOO_SHORT_REASON = "one character is too short"
MAX_TABLE_DOCUMENTS = 12


class WeightCalculation:
    """The term counts and the model of a corpus, from which explanations are built."""

    def __init__(
        self,
        documents: Iterable[str],
        config: Config,
        model: Model | None = None,
        notes: Sequence[str] = (),
    ) -> None:
        """Count the terms of `documents`, and fit a model on them unless `model` is passed.

        `notes` are sentences about `model` that every explanation includes. Raise ValueError if
        `documents` exceed the size limits or cannot be fitted.
        """
        self._notes = notes
        self._config = config
        self._options = config.get_single_values()
        self._is_pretrained = model is not None
        self._tfidf = build_reference(config.formula, self._options)
        self.documents = load_documents(documents, self._tfidf.options)
        self._counts = list(map(self._count_terms, self.documents))
        self.model = model or self._tfidf.fit_counts(self._counts)

    def build_explanation(
        self, selection: DocumentSelection, query: str | None, limit: int
    ) -> Explanation:
        """Return the formula and options, with the calculation for a document, a query or both.

        `selection` is a document's index, "all" for a table of the first documents, or None,
        which means document 0 unless there is a `query`. `limit` is the maximum number of terms
        in the table, and of documents in the query's ranking.
        """
        tfidf = self._tfidf
        expressions = get_formula_expressions(tfidf)
        explanation: Explanation = {
            "format": FORMAT_VERSION,
            "profile": self._config.formula_config.profile,
            "choice": str(self._config.formula_config),
            "options": self._select_displayed_options(),
            "formula": {
                "tf": expressions["tf"],
                "idf": expressions["idf"] if tfidf.options.use_idf else None,
                "norm": tfidf.options.norm,
            },
            "norm_before_idf": tfidf.formula.norm_before_idf,
            "discounts_overlaps": tfidf.ngrams_per_position > 1,
            "notes": list(self._notes),
            "n": self.model.n or None,
            "vocabulary_size": len(self.model.terms),
        }
        if selection == "all":
            explanation["table"] = self._build_table(limit)
        elif selection is not None or query is None:
            index = selection or 0
            explanation["document"] = {"number": index, **self._trace_text(self.documents[index])}
        if query is not None:
            explanation["query"] = self._trace_text(query)
            explanation["ranking"] = self._rank_documents(self._count_terms(query), limit)
        return explanation

    def compute_row(self, document_index: int) -> Row:
        """Return the final weights of the document at `document_index`, by term."""
        return self._tfidf.compute_row(self.model, self._counts[document_index])

    def _count_terms(self, document: str) -> Counts:
        """Return the counts that a CountDocument has, or else those of the text's terms."""
        if isinstance(document, CountDocument):
            return document.counts
        return self._tfidf.count_terms([document])[0]

    def _select_displayed_options(self) -> dict[str, Any]:
        """Return the options that the user set, or a pretrained model's non-default options."""
        if not self._is_pretrained:
            return dict(self._options)
        default_values = get_default_options(self._config.formula)
        return {
            name: value
            for name, value in self._options.items()
            if not is_same_value(value, default_values[name])
        }

    def _get_term_statistics(self, term: str) -> JsonObject:
        """Return {"df", "idf"} of `term`: df is None if the model has none, idf without use_idf."""
        model = self.model
        return {
            "df": model.df.get(term, 0) if model.df else None,
            "idf": model.idf[term] if self._tfidf.options.use_idf else None,
        }

    def _build_table(self, max_terms: int) -> JsonObject:
        """Return the counts and weights of the first MAX_TABLE_DOCUMENTS documents.

        The keys are documents, documents_left_out, terms_left_out, dropped and terms. The last has
        {term, df, idf, counts, weights}, sorted by term, for only the `max_terms` terms with the
        largest sum of absolute weights.
        """
        documents = self.documents[:MAX_TABLE_DOCUMENTS]
        rows = [self.compute_row(index) for index in range(len(documents))]
        weight_sums: Counter[str] = Counter()
        for row in rows:
            weight_sums.update({term: abs(weight) for term, weight in row.items()})
        dropped_by_text = {
            entry["text"]: entry
            for document in documents
            for entry in self._trace_text(document)["dropped"]
        }
        return {
            "documents": list(documents),
            "documents_left_out": len(self.documents) - len(documents),
            "terms_left_out": max(len(weight_sums) - max_terms, 0),
            "dropped": list(dropped_by_text.values()),
            "terms": [
                {
                    "term": term,
                    **self._get_term_statistics(term),
                    "counts": [counts.get(term, 0) for counts in self._counts[: len(rows)]],
                    "weights": [row.get(term, 0) for row in rows],
                }
                for term in sorted(term for term, _ in weight_sums.most_common(max_terms))
            ],
        }

    def _trace_text(self, text: str) -> JsonObject:
        """Transform `text`, and return the result of every stage from preprocessing to the norm.

        The keys are text, preprocessed (None for a CountDocument), tokens (None for that or a
        character analyzer), total_count, quantities (the tf's variables), dropped ({text, why} per
        word), terms ({term, count, tf, df, idf, product, weight} per term), sum_of_squares and
        length (None without a norm).
        """
        tfidf, model = self._tfidf, self.model
        counts = self._count_terms(text)
        tf = tfidf.compute_tf(model, counts)
        row = tfidf.compute_row(model, counts)
        products = tfidf.multiply_by_idf(model, tf)
        norm_input = tf if tfidf.formula.norm_before_idf else products
        terms = [
            {
                "term": term,
                "count": counts[term],
                "tf": tf[term],
                **self._get_term_statistics(term),
                "product": products[term],
                "weight": row[term],
            }
            for term in sorted(row)
        ]

        preprocessed = None if isinstance(text, CountDocument) else tfidf.preprocess(text)
        tokens = None
        drop_reasons = {}
        if preprocessed is not None and tfidf.options.analyzer == "word":
            tokens = tfidf.tokenize(preprocessed)
            drop_reasons = self._find_dropped_words(preprocessed, tokens)
        for term in counts:
            if term not in row:
                drop_reasons[term] = self._describe_exclusion(term)

        document = tfidf.build_document(model, counts)
        return {
            "text": text,
            "preprocessed": preprocessed,
            "tokens": tokens,
            "total_count": sum(counts.values()),
            "quantities": {
                name: getattr(document, name)
                for name in get_formula_metadata(tfidf.tf_function).variables
            },
            "dropped": [{"text": word, "why": reason} for word, reason in drop_reasons.items()],
            "terms": terms,
            "sum_of_squares": norms.compute_sum_of_squares(norm_input.values()),
            "length": tfidf.compute_norm(norm_input) if tfidf.options.norm else None,
        }

    def _find_dropped_words(self, preprocessed: str, tokens: list[str]) -> dict[str, str]:
        """Return {word: reason} for the words that token_pattern skips, and for stop words."""
        pattern = self._tfidf.options.token_pattern
        is_custom_pattern = is_non_default("token_pattern", pattern)
        reason = "token_pattern does not match it" if is_custom_pattern else TOO_SHORT_REASON
        unmatched_words = re.findall(r"\w+", re.sub(pattern, " ", preprocessed))
        stop_words = [token for token in tokens if token in self._tfidf.stop_words]
        return dict.fromkeys(unmatched_words, reason) | dict.fromkeys(stop_words, "a stop word")

    @cached_property
    def _terms_within_df_bounds(self) -> set[str]:
        """The corpus's terms that satisfy min_df and max_df, before max_features is applied."""
        return set(self._tfidf.select_candidate_terms(self.model.n, self.model.df or {}))

    def _describe_exclusion(self, term: str) -> str:
        """Return the reason why `term` is not in the vocabulary."""
        options = self._tfidf.options
        df = (self.model.df or {}).get(term, 0)
        if self._is_pretrained:
            return "not in the model's vocabulary"
        if options.vocabulary is not None:
            return "not in the given vocabulary"
        if not df:
            return "in no document of the corpus"
        if term in self._terms_within_df_bounds:
            return f"not among the {options.max_features} most frequent (max_features)"
        if df < resolve_df_bound(options.min_df, self.model.n):
            return f"df {df} is below min_df={options.min_df}"
        return f"df {df} is above max_df={options.max_df}"

    def _rank_documents(self, query_counts: Counts, max_documents: int) -> list[JsonObject]:
        """Return up to `max_documents` matches of a query, in descending order of their total.

        Each has document (the index), text, shares ({term: contribution}) and the total: "cosine",
        or under BM25 "score", the sum of the document's weights for the query's tokens. Documents
        whose total is zero are omitted.
        """
        query_row = self._tfidf.compute_row(self.model, query_counts)
        is_bm25 = "k1" in get_formula_metadata(self._tfidf.tf_function).variables
        metric = "score" if is_bm25 else "cosine"
        hits: list[JsonObject] = []
        for index, counts in enumerate(self._counts):
            if not any(term in counts for term in query_row):
                continue
            row = self.compute_row(index)
            if is_bm25:
                contributions = {
                    term: query_counts[term] * row[term] for term in query_row if term in row
                }
            else:
                contributions = norms.compute_cosine_contributions(query_row, row)
            if total := sum(contributions.values()):
                text = self.documents[index]
                hits.append(
                    {"document": index, "text": text, "shares": contributions, metric: total}
                )
        return sorted(hits, key=lambda hit: -hit[metric])[:max_documents]
