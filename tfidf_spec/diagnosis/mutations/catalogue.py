"""The catalogue of mutations, and those of them that concern options and the vocabulary."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from math import ceil, floor
from typing import Any

from tfidf_spec.core.display import format_keyword_arguments
from tfidf_spec.core.formula_metadata import get_formula_metadata
from tfidf_spec.core.options import (
    DEFAULTS,
    ENUMERATED_OPTIONS,
    OptionValues,
    build_reference,
    is_non_default,
    is_same_value,
)
from tfidf_spec.diagnosis.mutations import text_mutations, weight_mutations
from tfidf_spec.diagnosis.mutations.mutation import (
    Mutation,
    RowMethod,
    create_init_mutation,
    create_option_mutation,
)
from tfidf_spec.reference import Formula, Model, Tfidf, vocabulary
from tfidf_spec.reference.formulas import BM25_OPTIONS
from tfidf_spec.reference.norms import Row
from tfidf_spec.reference.vocabulary import Counts

UNIGRAM_RANGE = (1, 1)
OTHER_NGRAM_RANGES = ((1, 2), (1, 3), (2, 2))


def list_mutations(formula: Formula, options: OptionValues) -> list[Mutation]:
    """Return the catalogued mutations that apply under `formula` and `options`.

    `options` must include the defaults. Simpler and likelier mutations come first.
    """
    reference = build_reference(formula, options)
    mutations = list(_generate_option_mutations(reference, options))
    mutations += weight_mutations.generate_tf_mutations(reference, options)
    if options["use_idf"]:
        mutations += weight_mutations.generate_idf_mutations(reference, options)
    if reference.options.norm:
        mutations += weight_mutations.generate_norm_mutations(reference, options)
    mutations += text_mutations.generate_preprocess_mutations()
    mutations += text_mutations.generate_tokenize_mutations()
    mutations += text_mutations.generate_ngram_mutations()
    mutations += _generate_df_bound_mutations()
    mutations += _generate_column_mutations()
    mutations += _generate_max_features_mutations()
    mutations += weight_mutations.generate_precision_mutations()
    mutations.append(weight_mutations.create_scaling_mutation(-1))
    return [mutation for mutation in mutations if mutation.is_applicable(options)]


def get_option_rule(option_name: str, reference: Tfidf) -> str:
    """Return the id of the rule that specifies `option_name` at its value in `reference`.

    An option with no entry of its own, such as min_df, gives "vocabulary.<name-with-hyphens>".
    """
    options = reference.options
    ngram_rule = f"ngrams.{options.analyzer}".replace("_", "-")
    accents = f"accents-{options.strip_accents}" if options.strip_accents else "verbatim"
    tf_rule = get_formula_metadata(reference.tf_function).rule_ids[0]
    idf_rule = get_formula_metadata(reference.idf_function).rule_ids[0]
    rules = {
        "lowercase": "preprocess.lowercase",
        "strip_accents": f"preprocess.{accents}",
        "token_pattern": "tokenize.pattern",
        "stop_words": "tokenize.stop-words",
        "analyzer": ngram_rule,
        "ngram_range": ngram_rule,
        "vocabulary": "vocabulary.given",
        "use_idf": "idf.product" if options.use_idf else "idf.off",
        "norm": f"norm.{options.norm or 'none'}",
        "dtype": "transform.precision",
        **dict.fromkeys(["binary", "sublinear_tf", "k1", "b", "discount_overlaps"], tf_rule),
        **dict.fromkeys(["smooth_idf", "log_base"], idf_rule),
    }
    return rules.get(option_name, f"vocabulary.{option_name}".replace("_", "-"))


def _generate_option_mutations(reference: Tfidf, options: OptionValues) -> Iterator[Mutation]:
    """Yield mutations in which an option acts as another value, is ignored, or has another default.

    Those that change a default come last.
    """
    default_mutations = []
    for name, value in options.items():
        rule = get_option_rule(name, reference)
        for alternative in _list_alternative_values(name, value):
            yield create_option_mutation(
                f"acts-as:{name}:{_format_id_value(value)}:{_format_id_value(alternative)}",
                rule,
                f"{format_keyword_arguments({name: value})} acts as"
                f" {format_keyword_arguments({name: alternative})}",
                forced_options={name: alternative},
                required_options={name: value},
            )
            default_mutations.append(_create_default_mutation(rule, name, alternative))
        if name not in ENUMERATED_OPTIONS and name != "dtype" and is_non_default(name, value):
            mutation = create_option_mutation(
                f"ignored:{name}",
                rule,
                f"{name} is ignored",
                forced_options={name: DEFAULTS[name]},
                required_options={},
            )
            if name == "stop_words":
                mutation = replace(mutation, fixed_vocabulary_rule="ngrams.stop-words")
            yield mutation
    yield from default_mutations


def _list_alternative_values(option_name: str, value: Any) -> list[Any]:
    """Return the values that a target may plausibly use in place of `value`.

    They are an enumerated or boolean option's other values; (1, 2), (1, 3) and (2, 2) for (1, 1);
    the default for a k1 or b of 0, which a truth test mistakes for a missing value; otherwise [].
    """
    if option_name in ENUMERATED_OPTIONS:
        return [
            other for other in ENUMERATED_OPTIONS[option_name] if not is_same_value(other, value)
        ]
    if option_name in BM25_OPTIONS and value == 0:
        return [DEFAULTS[option_name]]
    if option_name == "discount_overlaps":
        return [not value]
    return list(OTHER_NGRAM_RANGES) if value == UNIGRAM_RANGE else []


def _format_id_value(value: object) -> str:
    """Format an option's value for a mutation id, such as "true", "none" or "1-2"."""
    if isinstance(value, tuple):
        return "-".join(map(str, value))
    return str(value).lower()


def _create_default_mutation(rule: str, option_name: str, default: Any) -> Mutation:
    """Return a mutation that sets `option_name` to `default` when the caller omits it."""

    def apply_default(tfidf: Tfidf, passed_options: OptionValues) -> None:
        """Set the option `option_name` to `default`, unless it is in `passed_options`."""
        if option_name not in passed_options:
            tfidf.options = tfidf.options._replace(**{option_name: default})

    mutation_id = f"default:{option_name}:{_format_id_value(default)}"
    description = f"its default is {format_keyword_arguments({option_name: default})}"
    return create_init_mutation(mutation_id, rule, description, apply_default, {})


def _generate_df_bound_mutations() -> Iterator[Mutation]:
    """Yield the mutations that make min_df or max_df exclusive, or round them differently."""
    yield _create_df_bound_mutation(
        "min-df-exclusive", "min_df is exclusive", ["min_df"], lambda bound: floor(bound) + 1
    )
    yield _create_df_bound_mutation(
        "max-df-exclusive", "max_df is exclusive", ["max_df"], lambda bound: ceil(bound) - 1
    )
    yield _create_df_bound_mutation("min-df-floor", "min_df * n is rounded down", ["min_df"], floor)
    yield _create_df_bound_mutation("max-df-ceil", "max_df * n is rounded up", ["max_df"], ceil)
    yield _create_df_bound_mutation(
        "df-bounds-rounded",
        "a proportion of n is rounded to the nearest count",
        ["min_df", "max_df"],
        round,
    )
    yield _create_df_bound_mutation(
        "df-bounds-exact",
        "proportions are exact, where the rule rounds to binary64",
        ["min_df", "max_df"],
        lambda bound: round(bound, 9),
    )


def _create_df_bound_mutation(
    mutation_id: str, description: str, option_names: list[str], adjust: Callable[[float], float]
) -> Mutation:
    """Return a mutation that applies `adjust` to each df bound in `option_names`.

    `adjust` receives the bound as a number of documents. A bound at its default is not adjusted.
    """

    def compute_bound(name: str, value: float, n: int) -> float:
        """Return `value` in documents, adjusted if `name` is in `option_names` and non-default."""
        bound = vocabulary.resolve_df_bound(value, n)
        return adjust(bound) if name in option_names and is_non_default(name, value) else bound

    def filter_terms(tfidf: Tfidf, original: object, n: int, df: Counts) -> list[str]:
        """Return the terms whose df is within the adjusted min_df and max_df."""
        low = compute_bound("min_df", tfidf.options.min_df, n)
        high = compute_bound("max_df", tfidf.options.max_df, n)
        return vocabulary.select_terms_within_bounds(df, low, high)

    rule = "vocabulary.min-df" if "min_df" in option_names else "vocabulary.max-df"
    return Mutation(mutation_id, rule, description, Tfidf.select_candidate_terms, filter_terms)


def _generate_column_mutations() -> Iterator[Mutation]:
    """Yield two mutations: the first column never gets a weight, and the last never does."""
    yield _create_dropped_column_mutation("drop-column:first", "column 0", 0)
    yield _create_dropped_column_mutation("drop-column:last", "the last column", -1)


def _create_dropped_column_mutation(mutation_id: str, column_label: str, index: int) -> Mutation:
    """Return a mutation in which the term of column `index` never gets a weight."""

    def compute_tf(tfidf: Tfidf, original: RowMethod, model: Model, counts: Counts) -> Row:
        """Return the original tf row without the term `model.terms[index]`."""
        row = original(model, counts)
        return {term: tf for term, tf in row.items() if term != model.terms[index]}

    description = f"{column_label} never gets a weight"
    return Mutation(mutation_id, "vocabulary.columns", description, Tfidf.compute_tf, compute_tf)


def _generate_max_features_mutations() -> Iterator[Mutation]:
    """Yield two mutations: max_features ranks terms by df, or by total count even with binary."""

    def rank_by_df(tfidf: Tfidf, original: object, counts: Sequence[Counts], df: Counts) -> Counts:
        """Return `df` unchanged, as the scores by which `max_features` ranks terms."""
        return df

    def rank_by_total_count(
        tfidf: Tfidf, original: object, counts: Sequence[Counts], df: Counts
    ) -> Counts:
        """Return each term's total count, as the score by which `max_features` ranks it."""
        return vocabulary.compute_total_counts(counts)

    for key, label, override in [
        ("df", "df", rank_by_df),
        ("total-count", "total count even with binary", rank_by_total_count),
    ]:
        yield Mutation(
            f"max-features-by:{key}",
            "vocabulary.max-features",
            f"max_features ranks by {label}",
            Tfidf.compute_ranking_frequency,
            override,
        )
