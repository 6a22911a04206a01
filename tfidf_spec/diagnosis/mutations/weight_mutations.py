"""Mutations of the weights: tf, idf, the norm and the precision of the arithmetic."""

import re
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, SupportsFloat

import numpy as np

from tfidf_spec.core.errors import SpecError
from tfidf_spec.core.expression import parse_expression
from tfidf_spec.core.formula import get_formula_expressions
from tfidf_spec.core.formula_metadata import get_formula_metadata
from tfidf_spec.core.options import OptionValues
from tfidf_spec.diagnosis.mutations import formulas
from tfidf_spec.diagnosis.mutations.mutation import Mutation, RowMethod, create_init_mutation
from tfidf_spec.reference import Model, Tfidf, norms, vocabulary
from tfidf_spec.reference.formulas import Document
from tfidf_spec.reference.norms import Row
from tfidf_spec.reference.vocabulary import Counts

type Corpus = Sequence[Counts]
type Statistics = tuple[int, Counts]  # n and df
type StatisticsMethod = Callable[[Corpus], Statistics]

# Transcription errors that apply to any tf or idf expression, as (pattern, replacement).
EXPRESSION_EDITS = [
    *((r"\b(ln|log2|log10)\(", log_call) for log_call in formulas.LOG_CALLS),
    (r" / ", " // "),
    (r" \+ 1$|^1 \+ ", ""),
    (r"^max\(0, (.*)\)$", r"\1"),
    *((r"^(.+)$", rf"max({minimum}, \1)") for minimum in ("0", "1e-6")),
    (r"^\(k1 \+ 1\) \* ", ""),
    (r"\bL\b", "known_L"),
]
NEGATION_ID = "negated-weights"
FLOAT32_TEXT_FORMATS = {"float32 with 9 digits": "{:.9g}", "float32 with the fewest digits": "{!s}"}
COUNT_MODULI = (2**8, 2**16)
COUNT_MAXIMA = (127, 255, 32767, 65535)
# The id, the description, and the function of a row's weights that replaces its norm.
ROW_DIVISORS: list[tuple[str, str, Callable[[Collection[float]], float]]] = [
    ("sum-of-squares", "the sum of squares, with no root", norms.compute_sum_of_squares),
    ("max", "their largest weight", lambda weights: max(weights, default=0)),
    ("term-count", "their number of terms", len),
    ("signed-sum", "their sum, signs and all", sum),
]


def _generate_expression_edits(
    stage: str, reference: Tfidf, required_options: OptionValues
) -> Iterator[Mutation]:
    """Yield one mutation per transcription error that changes the `stage` of `reference`.

    `stage` is "tf" or "idf". The errors are the regex substitutions in EXPRESSION_EDITS, such as
    another log base, integer division or a missing + 1.
    """
    expression = get_formula_expressions(reference)[stage]
    rule = get_formula_metadata(
        reference.tf_function if stage == "tf" else reference.idf_function
    ).rule_ids[0]
    for pattern, replacement in EXPRESSION_EDITS:
        edited_expression = re.sub(pattern, replacement, expression)
        if edited_expression != expression:
            yield create_init_mutation(
                formulas.format_expression_id(stage, edited_expression),
                rule,
                formulas.describe_expression_change(stage, edited_expression, expression),
                partial(_edit_expression, stage, pattern, replacement),
                required_options,
            )


def _edit_expression(
    stage: str, pattern: str, replacement: str, tfidf: Tfidf, passed_options: OptionValues
) -> None:
    """Replace the tf or idf function of `tfidf` in place, by a regex edit of its expression.

    Editing the idf also resets log_base to e. Raise ValueError if the result cannot be parsed, as
    with a logarithm in an unsupported base.
    """
    try:
        function = parse_expression(
            stage, re.sub(pattern, replacement, get_formula_expressions(tfidf)[stage])
        )
    except SpecError as error:
        raise ValueError(error) from None
    if stage == "tf":
        tfidf.tf_function = function
    else:
        tfidf.idf_function = function
        # The edited expression names its own base, so log_base must not rescale it.
        tfidf.options = tfidf.options._replace(log_base=np.e)


def generate_tf_mutations(reference: Tfidf, options: OptionValues) -> Iterator[Mutation]:
    """Yield the mutations of the tf of `reference`: other expressions, and overflowing counts.

    BM25 adds mutations of the lengths, a tf that uses L adds presence in place of counts, and one
    that uses max_c adds a mutation of max_c. `options` must include the defaults.
    """
    tf_metadata = get_formula_metadata(reference.tf_function)
    rule = tf_metadata.rule_ids[0]
    required_options = formulas.select_stage_options("tf", options)
    if options.get("sublinear_tf") and not options["binary"]:
        # These also apply with binary=True, where the same expression gets a count of 1.
        required_options = {"sublinear_tf": True}
    for expression in formulas.TF_EXPRESSIONS:
        yield formulas.create_tf_mutation(expression, reference, required_options)
    yield from _generate_expression_edits("tf", reference, required_options)
    if "k1" in tf_metadata.variables:
        for expression in formulas.BM25_TF_EXPRESSIONS:
            yield formulas.create_tf_mutation(expression, reference, required_options)
        yield formulas.create_empty_documents_mutation(not reference.formula.skips_empty)
        yield from _generate_mean_length_mutations(rule)
        description = "L and avg_L count distinct terms"
        yield create_init_mutation(
            "length-of-distinct-terms", rule, description, _count_distinct_terms_as_length, {}
        )
    if "L" in tf_metadata.variables:
        yield from _generate_presence_mutations(rule)
    if "max_c" in tf_metadata.variables:
        description = "max_c leaves out terms that are not in the vocabulary"
        yield Mutation(
            "max-c-in-vocabulary", rule, description, Tfidf.compute_tf, _drop_unknown_terms
        )
    for modulus in COUNT_MODULI:
        yield _create_count_mutation("wrap", modulus, lambda c, limit: c % limit)
    for maximum in COUNT_MAXIMA:
        yield _create_count_mutation("stop", maximum, min)


def _generate_mean_length_mutations(rule: str) -> Iterator[Mutation]:
    """Yield two mutations under `rule`: avg_L omits empty documents, and avg_L is rounded down."""

    def skip_empty(tfidf: Tfidf, original: Callable[[Corpus], float], corpus: Corpus) -> float:
        """Return the mean length of the documents of `corpus` that have at least one term."""
        return original([counts for counts in corpus if counts])

    def round_down(tfidf: Tfidf, original: Callable[[Corpus], float], corpus: Corpus) -> float:
        """Return the mean document length of `corpus`, truncated to an integer."""
        return int(original(corpus))

    for mutation_id, description, override in [
        ("avg-length-skips-empty", "avg_L leaves out empty documents", skip_empty),
        ("avg-length-floor", "avg_L is rounded down", round_down),
    ]:
        yield Mutation(mutation_id, rule, description, Tfidf.compute_mean_length, override)


def _generate_presence_mutations(rule: str) -> Iterator[Mutation]:
    """Yield two mutations under `rule` that make each count 1. Only the second also changes L."""

    def use_unit_count(tfidf: Tfidf, passed_options: OptionValues) -> None:
        """Make the tf function of `tfidf` receive c = 1, whatever the count is."""
        expression = get_formula_metadata(tfidf.tf_function).expression
        tfidf.tf_function = parse_expression("tf", re.sub(r"\bc\b", "1", expression))

    def remove_repeats(tfidf: Tfidf, original: Callable[[str], list[str]], text: str) -> list[str]:
        """Return the distinct terms of `text`."""
        return list(dict.fromkeys(original(text)))

    description = "a term counts once in a document, however often it occurs"
    yield create_init_mutation("presence", rule, description, use_unit_count, {})
    yield Mutation("presence", rule, description, Tfidf.extract_terms, remove_repeats)


def _count_distinct_terms_as_length(tfidf: Tfidf, passed_options: OptionValues) -> None:
    """Make `tfidf` use a document's number of distinct terms for both L and avg_L."""
    original_build_document = tfidf.build_document
    original_compute_mean_length = tfidf.compute_mean_length

    def build_document(model: Model, counts: Counts) -> Document:
        """Return the original Document with its length `L` set to the number of distinct terms."""
        document = original_build_document(model, counts)
        vars(document).update(L=len(counts))
        return document

    def compute_mean_length(corpus: Corpus) -> float:
        """Return the mean document length, counting each distinct term of a document once."""
        return original_compute_mean_length([dict.fromkeys(counts, 1) for counts in corpus])

    vars(tfidf).update(build_document=build_document, compute_mean_length=compute_mean_length)


def _drop_unknown_terms(tfidf: Tfidf, original: RowMethod, model: Model, counts: Counts) -> Row:
    """Compute tf values as if the document had no out-of-vocabulary terms."""
    return original(model, {term: c for term, c in counts.items() if term in model.idf})


def _create_count_mutation(verb: str, limit: int, overflow: Callable[[int, int], int]) -> Mutation:
    """Return a mutation that replaces each count c with `overflow(c, limit)`, and drops zeros.

    `verb` names the kind of overflow in the id and the description.
    """

    def compute_tf(tfidf: Tfidf, original: RowMethod, model: Model, counts: Counts) -> Row:
        """Return the tf row after mapping each count c to `overflow(c, limit)`, omitting zeros."""
        stored_counts = {term: overflow(c, limit) for term, c in counts.items()}
        return original(model, {term: c for term, c in stored_counts.items() if c})

    description = f"counts {verb} at {limit}"
    return Mutation(
        f"counts-{verb}-at:{limit}", "tf.large", description, Tfidf.compute_tf, compute_tf
    )


def generate_idf_mutations(reference: Tfidf, options: OptionValues) -> Iterator[Mutation]:
    """Yield the mutations of the idf of `reference`. `options` must include the defaults.

    They change its expression, its values, the counting of n and df, or how often it is applied.
    """
    with_idf = {"use_idf": True}
    yield from _generate_expression_edits("idf", reference, with_idf)
    idf_options = formulas.select_stage_options("idf", options)
    for expression in formulas.IDF_EXPRESSIONS:
        yield formulas.create_idf_mutation(expression, reference, idf_options)
    rule = get_formula_metadata(reference.idf_function).rule_ids[0]
    description = "idf is rounded to float32"
    yield Mutation(
        "round-idf:float32", rule, description, Tfidf.compute_idf, _round_to_float32, with_idf
    )
    yield Mutation(
        "negative-idf-to-quarter-mean",
        rule,
        "a negative idf becomes a quarter of the mean idf",
        Tfidf.fit_counts,
        _replace_negative_idf,
        with_idf,
    )
    yield from _generate_statistics_mutations()
    for mutation_id, description, override in [
        ("idf-not-applied", "idf is not applied", _skip_idf),
        ("idf-applied-twice", "idf is applied twice", _apply_idf_twice),
        ("drop-negative-weights", "a negative weight becomes 0", _drop_negative_weights),
    ]:
        yield Mutation(
            mutation_id, "idf.product", description, Tfidf.multiply_by_idf, override, with_idf
        )


def _generate_statistics_mutations() -> Iterator[Mutation]:
    """Yield the mutations that change how n or df is counted."""

    def count_occurrences(tfidf: Tfidf, original: StatisticsMethod, corpus: Corpus) -> Statistics:
        """Return (n, df), where df is each term's total count instead of its document count."""
        return len(corpus), vocabulary.compute_total_counts(corpus)

    def skip_empty(tfidf: Tfidf, original: StatisticsMethod, corpus: Corpus) -> Statistics:
        """Return (n, df) of the documents that have a term."""
        return original([counts for counts in corpus if counts])

    def deduplicate_documents(
        tfidf: Tfidf, original: StatisticsMethod, corpus: Corpus
    ) -> Statistics:
        """Return (n, df), counting documents with the same counts in the same order once."""
        return original(list({tuple(counts.items()): counts for counts in corpus}.values()))

    def increment_n(tfidf: Tfidf, original: StatisticsMethod, corpus: Corpus) -> Statistics:
        """Return (len(corpus) + 1, the original document frequencies)."""
        _, df = original(corpus)
        return len(corpus) + 1, df

    def decrement_n(tfidf: Tfidf, original: StatisticsMethod, corpus: Corpus) -> Statistics:
        """Return (len(corpus) - 1, the original document frequencies)."""
        _, df = original(corpus)
        return len(corpus) - 1, df

    def count_terms_as_n(tfidf: Tfidf, original: StatisticsMethod, corpus: Corpus) -> Statistics:
        """Return (n, df), where n is the number of distinct terms."""
        _, df = original(corpus)
        return len(df), df

    for mutation_id, rule, description, override in [
        ("df-counts-occurrences", "idf.df", "df counts occurrences", count_occurrences),
        ("n-skips-empty", "idf.n", "n leaves out empty documents", skip_empty),
        ("deduplicate-documents", "idf.n", "duplicate documents count once", deduplicate_documents),
        ("n-plus-one", "idf.n", "n is one too high", increment_n),
        ("n-minus-one", "idf.n", "n is one too low", decrement_n),
        ("n-counts-terms", "idf.n", "n is the number of terms", count_terms_as_n),
    ]:
        yield Mutation(mutation_id, rule, description, Tfidf.compute_statistics, override)


def _round_to_float32(tfidf: Tfidf, original: Callable[..., float], *arguments: Any) -> float:
    """Return the result of `original(*arguments)`, rounded to the nearest float32."""
    return float(np.float32(original(*arguments)))


def _replace_negative_idf(
    tfidf: Tfidf, original: Callable[[Corpus], Model], corpus: Corpus
) -> Model:
    """Fit a model, then replace each negative idf with a quarter of the mean idf."""
    model = original(corpus)
    substitute = 0.25 * sum(model.idf.values()) / len(model.idf)
    idf = {term: substitute if value < 0 else value for term, value in model.idf.items()}
    return replace(model, idf=idf)


def _skip_idf(tfidf: Tfidf, original: Callable[[Model, Row], Row], model: Model, row: Row) -> Row:
    """Return `row` unchanged, in place of multiplying it by the idf."""
    return row


def _apply_idf_twice(
    tfidf: Tfidf, original: Callable[[Model, Row], Row], model: Model, row: Row
) -> Row:
    """Return `row` multiplied by the idf twice, by two calls of `original`."""
    return original(model, original(model, row))


def _drop_negative_weights(
    tfidf: Tfidf, original: Callable[[Model, Row], Row], model: Model, row: Row
) -> Row:
    """Return `row` times the idf, without the weights that are negative."""
    return {term: weight for term, weight in original(model, row).items() if weight >= 0}


def generate_norm_mutations(reference: Tfidf, options: OptionValues) -> Iterator[Mutation]:
    """Yield the mutations of the norm: its position, its terms, its divisor, or an epsilon.

    The norm of `reference` must not be None.
    """
    rule = f"norm.{reference.options.norm}"
    yield create_init_mutation(
        "norm-before-idf", rule, "the norm comes before idf", _move_norm_before_idf, {}
    )
    yield Mutation(
        "norm-includes-unknown-terms",
        "norm.vocabulary-only",
        "terms outside the vocabulary count toward the norm, with idf 1",
        Tfidf.compute_row,
        _normalize_with_unknown_terms,
    )
    for key, label, compute_divisor in ROW_DIVISORS:
        yield Mutation(
            f"divide-by:{key}",
            rule,
            f"rows are divided by {label}",
            Tfidf.compute_norm,
            partial(_compute_row_divisor, compute_divisor),
            formulas.select_stage_options("norm", options),
        )
    description = "the row's length is rounded to float32"
    yield Mutation("round-norm:float32", rule, description, Tfidf.compute_norm, _round_to_float32)
    for exponent in range(3, 12):
        yield Mutation(
            f"norm-epsilon:1e-{exponent}",
            rule,
            f"1e-{exponent} is added to the row's length",
            Tfidf.compute_norm,
            partial(_add_epsilon_to_norm, 10.0**-exponent),
        )


def _move_norm_before_idf(tfidf: Tfidf, passed_options: OptionValues) -> None:
    """Modify `tfidf` in place so that it normalizes each row before multiplying by the idf."""
    tfidf.formula = tfidf.formula._replace(norm_before_idf=True)


def _normalize_with_unknown_terms(
    tfidf: Tfidf, original: RowMethod, model: Model, counts: Counts
) -> Row:
    """Return the row that results if terms outside `model` have idf 1 until after the norm."""
    idf = {term: model.idf.get(term, 1.0) for term in counts}
    row = original(replace(model, idf=idf), counts)
    return {term: weight for term, weight in row.items() if term in model.idf}


def _compute_row_divisor(
    compute_divisor: Callable[[Collection[float]], float], tfidf: Tfidf, original: object, row: Row
) -> float:
    """Return `compute_divisor` of the weights of `row`, in place of the `original` norm."""
    return compute_divisor(row.values())


def _add_epsilon_to_norm(
    epsilon: float, tfidf: Tfidf, original: Callable[[Row], float], row: Row
) -> float:
    """Return the `original` norm of `row` plus `epsilon`."""
    return original(row) + epsilon


def create_scaling_mutation(factor: float) -> Mutation:
    """Return a mutation that multiplies every final weight by `factor`.

    The factor -1 gives the id "negated-weights". Any other gives "scaled-weights" and
    is_general=False, since it is measured against one model.
    """

    def compute_row(tfidf: Tfidf, original: RowMethod, model: Model, counts: Counts) -> Row:
        """Return the original row with every final weight multiplied by `factor`."""
        return {term: factor * weight for term, weight in original(model, counts).items()}

    is_negation = factor == -1
    operation = "negated" if is_negation else f"multiplied by {factor:.6g}"
    return Mutation(
        NEGATION_ID if is_negation else "scaled-weights",
        "idf.product",
        f"every weight is {operation}",
        Tfidf.compute_row,
        compute_row,
        is_general=is_negation,
    )


def generate_precision_mutations() -> Iterator[Mutation]:
    """Yield the mutations that round the final weights to a dtype, its text, or decimals."""
    yield _create_rounding_mutation("float32", np.float32)
    yield _create_rounding_mutation("float16", np.float16)
    for label, template in FLOAT32_TEXT_FORMATS.items():
        yield _create_rounding_mutation(label, partial(_print_as_float32, template))
    for decimals in range(2, 14):
        yield _create_rounding_mutation(f"{decimals} decimals", partial(round, ndigits=decimals))


def _print_as_float32(template: str, weight: float) -> float:
    """Return the number that is read back if `weight` is formatted as a float32 by `template`."""
    return float(template.format(np.float32(weight)))


def _create_rounding_mutation(
    precision_label: str, round_weight: Callable[[float], SupportsFloat]
) -> Mutation:
    """Return a mutation that applies `round_weight` to every final weight.

    `precision_label`, such as "float32" or "4 decimals", appears in its id and description.
    """

    def compute_row(tfidf: Tfidf, original: RowMethod, model: Model, counts: Counts) -> Row:
        """Return the original row with `round_weight` applied, ignoring NumPy float errors."""
        with np.errstate(all="ignore"):
            row = original(model, counts)
            return {term: float(round_weight(weight)) for term, weight in row.items()}

    return Mutation(
        f"round-weights:{precision_label.replace(' ', '-')}",
        "transform.precision",
        f"weights are rounded to {precision_label}",
        Tfidf.compute_row,
        compute_row,
    )
