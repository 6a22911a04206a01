"""Convert an explanation to headings, paragraphs and tables, independent of the output format."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tfidf_spec.commands.explain.calculation import TOO_SHORT_REASON, Explanation, JsonObject
from tfidf_spec.core.display import (
    escape_unprintable,
    format_count,
    format_keyword_arguments,
    truncate_text,
)

QUANTITY_DESCRIPTIONS = {
    "L": "the count of all the document's terms",
    "known_L": "the count of its terms that are in the vocabulary",
    "unique_L": "the number of its distinct terms",
    "max_c": "its largest count",
    "avg_L": "the mean L of the fitted documents",
    "avg_unique_L": "the mean number of distinct terms in the fitted documents",
    "n": "the number of fitted documents",
    "k1": "the saturation parameter of the count",
    "b": "the strength of length normalization",
}
# The descriptions that differ when word n-grams that start at the same position count once in L.
DISCOUNTED_DESCRIPTIONS = {
    "L": "the count of the positions at which its terms start (discount_overlaps)",
    "avg_L": "the mean count of all terms in the fitted documents, overlapping ones included",
}

# Maximum widths, in characters.
MAX_TERM_WIDTH = 40
MAX_TABLE_TEXT_WIDTH = 70
MAX_RANKING_TEXT_WIDTH = 100
MAX_PARAGRAPH_WIDTH = 400

TOKENS_PER_DISPLAYED_TERM = 4  # the limit on listed tokens, as a multiple of --top
MAX_NORM_SUMMANDS = 6
MAX_CONTRIBUTIONS = 5


class Heading(NamedTuple):
    text: str


class Column(NamedTuple):
    name: str
    is_numeric: bool = False


class Table(NamedTuple):
    columns: list[Column]
    rows: list[list[str]]


Block = Heading | Table | str  # a str is a paragraph
TERM_COLUMN = Column("term")


def build_blocks(explanation: Explanation, max_terms: int) -> Iterator[Block]:
    """Yield the blocks that present `explanation`, with at most `max_terms` terms per table."""
    if "corpus" in explanation:
        yield explanation["corpus"]["summary"]
    yield _format_summary(explanation)
    yield from explanation["notes"]
    if table := explanation.get("table"):
        yield from _build_matrix_blocks(table, explanation, max_terms)
    if document := explanation.get("document"):
        yield Heading(f"Document {document['number']}")
        yield from _build_trace_blocks(document, explanation, max_terms)
    if query := explanation.get("query"):
        yield Heading("Query")
        yield from _build_trace_blocks(query, explanation, max_terms)
        yield from _build_ranking_blocks(explanation["ranking"])


def format_term(term: str) -> str:
    """Escape and truncate `term`, and quote it if it is empty or has outer whitespace."""
    text = truncate_text(escape_unprintable(term), MAX_TERM_WIDTH)
    return text if term and term == term.strip() else f'"{text}"'


def _format_summary(explanation: Explanation) -> str:
    """Return one sentence with the formula, the options, n if known, and the vocabulary size."""
    settings = explanation["choice"].replace("profile", "Profile", 1)
    if explanation["options"]:
        settings += f", {truncate_text(format_keyword_arguments(explanation['options']))}"
    n = explanation["n"]
    source = f"n = {format_count(n, 'document')}" if n else "a fitted model"
    return f"{settings}: {source}, {format_count(explanation['vocabulary_size'], 'term')}."


def _join_truncated(items: Sequence[str], max_items: int, separator: str) -> str:
    """Join the first `max_items` of `items`, followed by the number of omitted items, if any."""
    displayed = list(items[:max_items])
    if len(items) > max_items:
        displayed.append(f"... ({len(items) - max_items:,} more)")
    return separator.join(displayed)


def _format_number(value: float) -> str:
    """Format an integral `value` without decimals, and any other with four.

    A non-zero magnitude below 1e-4 is in scientific notation.
    """
    return f"{value:.0f}" if value == round(value) else _format_decimal(value, 4)


def _format_decimal(value: float, decimals: int) -> str:
    """Format `value` with `decimals` decimals, or as "1.23e-07" if 0 < |value| < 10**-decimals."""
    return f"{value:.2e}" if 0 < abs(value) < 10**-decimals else f"{value:.{decimals}f}"


def _format_quantity(value: float) -> str:
    """Format `value` with at most four decimals and no trailing zeros."""
    return f"{round(value, 4):.10g}"


def _format_evaluation(expression: str, result: float, **variables: float) -> str:
    """Return "<`expression` with `variables` substituted> = <`result`>".

    If both sides are the same text, return it only once.
    """
    pattern = rf"\b({'|'.join(variables)})\b"
    left_side = re.sub(pattern, lambda match: _format_quantity(variables[match[0]]), expression)
    right_side = _format_number(result)
    return left_side if left_side == right_side else f"{left_side} = {right_side}"


def _build_dropped_blocks(dropped: list[JsonObject], max_rows: int) -> Iterator[Block]:
    """Yield a table of the first `max_rows` dropped words and their reasons; nothing if none.

    Then yield the number of omitted rows, if any, and a token_pattern hint if a word was too short.
    """
    if dropped:
        rows = [[format_term(entry["text"]), entry["why"]] for entry in dropped[:max_rows]]
        yield Table([Column("dropped"), Column("why")], rows)
    if len(dropped) > max_rows:
        yield f"{len(dropped) - max_rows:,} more were dropped."
    if any(entry["why"] == TOO_SHORT_REASON for entry in dropped):
        yield "To keep one-letter words, add --set 'token_pattern=\\w+'."


def _build_matrix_blocks(
    table: JsonObject, explanation: Explanation, max_dropped: int
) -> Iterator[Block]:
    """Yield the output of --doc all: tables of the documents, dropped words, counts and weights.

    `table` is the explanation's "table". At most `max_dropped` dropped words are listed. The counts
    include any df and idf, and a sentence gives the number of omitted documents or terms.
    """
    tf, idf, norm = explanation["formula"].values()
    documents = table["documents"]
    yield Heading("Documents")
    yield Table(
        [Column("doc", is_numeric=True), Column("text")],
        [
            [str(index), truncate_text(escape_unprintable(text), MAX_TABLE_TEXT_WIDTH)]
            for index, text in enumerate(documents)
        ],
    )
    if table["documents_left_out"]:
        yield f"{format_count(table['documents_left_out'], 'more document')} count toward df and n."
    yield from _build_dropped_blocks(table["dropped"], max_dropped)

    entries = table["terms"]
    columns = [TERM_COLUMN]
    columns += [Column(f"doc {index}", is_numeric=True) for index in range(len(documents))]
    statistics = [name for name in ("df", "idf") if entries and entries[0][name] is not None]
    count_rows = []
    weight_rows = []
    for entry in entries:
        term = format_term(entry["term"])
        count_row = [term, *map(str, entry["counts"])]
        if "df" in statistics:
            count_row.append(str(entry["df"]))
        if "idf" in statistics:
            count_row.append(_format_decimal(entry["idf"], 4))
        count_rows.append(count_row)
        weights = [_format_decimal(weight, 3) if weight else "0" for weight in entry["weights"]]
        weight_rows.append([term, *weights])

    yield Heading(f"Counts, with idf = {idf}" if idf and "df" in statistics else "Counts")
    yield Table(columns + [Column(name, is_numeric=True) for name in statistics], count_rows)
    norm_clause = f", with each document scaled by its {norm.upper()} length" if norm else ""
    yield Heading(f"Weights: {'tf × idf' if idf else 'tf'}, where tf = {tf}{norm_clause}")
    yield Table(columns, weight_rows)
    if table["terms_left_out"]:
        omitted_terms = format_count(table["terms_left_out"], "term")
        yield f"{omitted_terms} with smaller weights omitted; --top shows more."


def _build_trace_blocks(
    trace: JsonObject, explanation: Explanation, max_terms: int
) -> Iterator[Block]:
    """Yield the text of one document or query, and the numbered steps from its terms to its row.

    `trace` is the explanation's "document" or "query". The steps show only the `max_terms` terms
    with the largest absolute weights, and stop after the first if no term is in the vocabulary.
    """
    yield truncate_text(escape_unprintable(trace["text"]), MAX_PARAGRAPH_WIDTH) or "(empty)"
    yield Heading("1. Terms")
    if trace["preprocessed"] is None:
        yield f"The counts are given, and their sum is {trace['total_count']}."
    elif trace["tokens"] is None:
        preprocessed = escape_unprintable(trace["preprocessed"])
        yield f"Character n-grams of: {truncate_text(preprocessed, MAX_PARAGRAPH_WIDTH)}"
    else:
        tokens = [format_term(token) for token in trace["tokens"]]
        max_tokens = TOKENS_PER_DISPLAYED_TERM * max_terms
        yield f"Tokens: {_join_truncated(tokens, max_tokens, ', ') or 'none'}"
    yield from _build_dropped_blocks(trace["dropped"], max_terms)

    entries = trace["terms"]
    if not entries:
        yield "No term is in the vocabulary, so every weight is 0."
        return
    if len(entries) > max_terms:
        yield (
            f"Shown: the {max_terms} largest weights of {len(entries):,} terms."
            " All count toward the length."
        )
        entries = sorted(entries, key=lambda entry: -abs(entry["weight"]))[:max_terms]
    yield from _build_tf_blocks(entries, trace["quantities"], explanation)
    yield from _build_idf_blocks(entries, explanation["formula"]["idf"], explanation["n"])
    yield from _build_norm_blocks(entries, trace, explanation)


def _build_tf_blocks(
    entries: list[JsonObject], quantities: dict[str, float], explanation: Explanation
) -> Iterator[Block]:
    """Yield the tf step: a heading, a line per variable in `quantities`, and a table.

    The table has a row for each of `entries`: the term, its count, and the evaluated tf expression.
    """
    tf_expression = explanation["formula"]["tf"]
    descriptions = QUANTITY_DESCRIPTIONS
    if explanation["discounts_overlaps"]:
        descriptions = descriptions | DISCOUNTED_DESCRIPTIONS
    yield Heading(f"2. tf = {tf_expression}, where c is the term's count")
    for name, value in quantities.items():
        yield f"{name} = {_format_quantity(value)}: {descriptions[name]}."
    rows = []
    for entry in entries:
        evaluation = _format_evaluation(tf_expression, entry["tf"], c=entry["count"], **quantities)
        rows.append([format_term(entry["term"]), str(entry["count"]), evaluation])
    yield Table([TERM_COLUMN, Column("c", is_numeric=True), Column("tf", is_numeric=True)], rows)


def _build_idf_blocks(
    entries: list[JsonObject], idf_expression: str | None, n: int
) -> Iterator[Block]:
    """Yield steps 3 and 4: each term's idf, and tf × idf. `entries` must not be empty.

    The idf is evaluated with `n` and df, or only listed if the model has no df. If `idf_expression`
    is None, yield only a step 3 that says that there is no idf.
    """
    if not idf_expression:
        yield Heading("3. No idf")
        yield "With use_idf=False, the tf is not multiplied by an idf."
        return

    if entries[0]["df"] is None:
        yield Heading("3. idf, as stored in the model")
        rows = [[format_term(entry["term"]), _format_decimal(entry["idf"], 4)] for entry in entries]
        yield Table([TERM_COLUMN, Column("idf", is_numeric=True)], rows)
    else:
        yield Heading(f"3. idf = {idf_expression}, where df documents contain the term")
        rows = []
        for entry in entries:
            evaluation = _format_evaluation(idf_expression, entry["idf"], n=n, df=entry["df"])
            rows.append([format_term(entry["term"]), str(entry["df"]), evaluation])
        yield Table([TERM_COLUMN, Column("df", is_numeric=True), Column("idf")], rows)

    yield Heading("4. tf × idf")
    rows = []
    for entry in entries:
        tf, idf, product = (_format_number(entry[key]) for key in ("tf", "idf", "product"))
        rows.append([format_term(entry["term"]), f"{tf} × {idf} = {product}"])
    yield Table([TERM_COLUMN, Column("tf × idf")], rows)


def _build_norm_blocks(
    entries: list[JsonObject], trace: JsonObject, explanation: Explanation
) -> Iterator[Block]:
    """Yield the last step: the row's length, if it is normalized, and each term's final weight."""
    norm = explanation["formula"]["norm"]
    step_number = 5 if explanation["formula"]["idf"] else 4
    weight_column = Column("weight", is_numeric=True)
    if not (norm and trace["length"]):
        yield Heading(f"{step_number}. Final weights")
        yield "A row of zeros is not normalized." if norm else "There is no norm."
        rows = [
            [format_term(entry["term"]), _format_decimal(entry["weight"], 6)] for entry in entries
        ]
        yield Table([TERM_COLUMN, weight_column], rows)
        return

    if explanation["norm_before_idf"]:
        yield Heading(f"{step_number}. Divide by the tf values' {norm.upper()} length")
        key = "tf"
    else:
        yield Heading(f"{step_number}. Divide by the row's {norm.upper()} length")
        key = "product"
    exponent = "²" if norm == "l2" else ""
    summands = [_format_number(abs(entry[key])) + exponent for entry in entries[:MAX_NORM_SUMMANDS]]
    if len(trace["terms"]) > len(summands):
        summands.append("...")
    expression = " + ".join(summands)
    if norm == "l2":
        expression = f"sqrt({expression}) = sqrt({_format_number(trace['sum_of_squares'])})"
    length = _format_number(trace["length"])
    yield f"length = {expression} = {length}"

    rows = []
    for entry in entries:
        division = f"{_format_number(entry['product'])} / {length}"
        rows.append([format_term(entry["term"]), division, _format_decimal(entry["weight"], 3)])
    yield Table([TERM_COLUMN, Column("division", is_numeric=True), weight_column], rows)


def _build_ranking_blocks(ranking: list[JsonObject]) -> Iterator[Block]:
    """Yield a heading, a description of the metric, and a table of the documents in `ranking`.

    A row has the index, the cosine or BM25 score, up to MAX_CONTRIBUTIONS largest contributions and
    the text. For an empty `ranking`, yield only a heading and a note that nothing matches.
    """
    if not ranking:
        yield Heading("Ranking")
        yield "No document shares a weighted term with the query."
        return
    metric = "score" if "score" in ranking[0] else "cosine"
    yield Heading(f"Ranking by {metric}")
    if metric == "score":
        yield (
            "A term's share is its weight in the document, once for each time that the query has"
            " it, as in Lucene and bm25s. The shares add up to the BM25 score."
        )
    else:
        yield (
            "A term's share is its weight in the query times its weight in the document, with both"
            " rows at unit length. The shares add up to the cosine."
        )
    rows = []
    for hit in ranking:
        contributions = sorted(hit["shares"].items(), key=lambda item: -item[1])
        summands = [f"{format_term(term)} {value:.4f}" for term, value in contributions]
        rows.append(
            [
                str(hit["document"]),
                f"{hit[metric]:.4f}",
                _join_truncated(summands, MAX_CONTRIBUTIONS, " + "),
                truncate_text(escape_unprintable(hit["text"]), MAX_RANKING_TEXT_WIDTH),
            ]
        )
    numeric_columns = [Column("doc", is_numeric=True), Column(metric, is_numeric=True)]
    yield Table([*numeric_columns, Column("shares"), Column("text")], rows)
