"""Metadata of each tf and idf function: its expression, its variables and its rules."""

import re
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

from tfidf_spec.core.expression import OPTIONAL_VARIABLES, Expression
from tfidf_spec.reference import formulas

BM25_TF = "c / (c + k1 * (1 - b + b * L / avg_L))"
LUCENE_TF = BM25_TF.replace(" L ", " one_byte(L) ")
# For each function, its expression and then its rule ids. The first rule defines the function.
BUILT_IN_FUNCTIONS: dict[object, tuple[str, ...]] = {
    formulas.compute_raw_tf: ("c", "tf.count"),
    formulas.compute_binary_tf: ("1", "tf.binary"),
    formulas.compute_sublinear_tf: ("1 + ln(c)", "tf.sublinear"),
    formulas.compute_log10_tf: ("1 + log10(c)", "tf.log10"),
    formulas.compute_relative_tf: ("c / L", "tf.relative"),
    formulas.compute_bm25_tf: (BM25_TF, "tf.bm25", "tf.saturation", "tf.length"),
    formulas.compute_atire_tf: (
        f"(k1 + 1) * {BM25_TF}",
        "tf.bm25-atire",
        "tf.saturation",
        "tf.length",
    ),
    formulas.compute_lucene_tf: (LUCENE_TF, "tf.lucene", "tf.saturation"),
    formulas.compute_elasticsearch_tf: (
        f"(k1 + 1) * {LUCENE_TF}",
        "tf.elasticsearch",
        "tf.saturation",
    ),
    formulas.compute_smooth_idf: ("ln((1 + n) / (1 + df)) + 1", "idf.smooth"),
    formulas.compute_unsmoothed_idf: ("ln(n / df) + 1", "idf.unsmoothed"),
    formulas.compute_textbook_idf: ("log(n / df)", "idf.textbook", "idf.undefined"),
    formulas.compute_adjusted_idf: ("log(n / (1 + df))", "idf.textbook-adjusted"),
    formulas.compute_slp_idf: ("log10(n / df)", "idf.slp"),
    formulas.compute_gensim_idf: ("log2(n / df)", "idf.gensim"),
    formulas.compute_spark_idf: ("ln((n + 1) / (df + 1))", "idf.spark"),
    formulas.compute_lucene_idf: ("ln(1 + (n - df + 0.5) / (df + 0.5))", "idf.formula"),
    formulas.compute_robertson_idf: ("max(0, ln((n - df + 0.5) / (df + 0.5)))", "idf.formula"),
    formulas.compute_atire_idf: ("ln(n / df)", "idf.formula"),
}
# The function that replaces the formula's tf or idf when the option is not at its default.
FUNCTION_BY_OPTION = {
    "binary": formulas.compute_binary_tf,
    "sublinear_tf": formulas.compute_sublinear_tf,
    "smooth_idf": formulas.compute_unsmoothed_idf,
}
# The variables of a tf that a fit determines. Model and Request have attributes of these names.
CORPUS_VARIABLES = ("n", "avg_L", "avg_unique_L")
# The variables of a tf that also count a document's terms outside the vocabulary.
UNKNOWN_TERM_VARIABLES = ("L", "unique_L", "max_c")


class FormulaMetadata(NamedTuple):
    """The description of one tf or idf function."""

    expression: str  # its expression, as a user would write it
    rule_ids: tuple[str, ...]  # the ids of its rules, the defining one first
    variables: tuple[str, ...]  # the variables in `expression`, other than c and df


@cache
def get_formula_metadata(function: Callable[..., float]) -> FormulaMetadata:
    """Return the expression text, rule ids and variables of a tf or idf `function`.

    Raise KeyError unless it is a built-in function of the reference or an Expression.
    """
    if isinstance(function, Expression):
        text = function.text
        rules = [f"{function.kind}.formula"]
    else:
        text, *rules = BUILT_IN_FUNCTIONS[function]
    names = re.findall(r"\w+", text)
    variables = tuple(name for name in OPTIONAL_VARIABLES["tf"] if name in names)
    return FormulaMetadata(text, tuple(rules), variables)
