"""The tf, idf and norm variants that libraries and ports use, and the mutations that apply them."""

import re
from math import e
from typing import Any, NamedTuple

from tfidf_spec.core.expression import parse_expression
from tfidf_spec.core.formula import get_formula_expressions
from tfidf_spec.core.formula_metadata import FUNCTION_BY_OPTION, get_formula_metadata
from tfidf_spec.core.options import OptionValues
from tfidf_spec.diagnosis.mutations.mutation import Mutation, create_init_mutation
from tfidf_spec.reference import PROFILES, Tfidf
from tfidf_spec.reference.norms import Row

type Bm25Parameters = tuple[tuple[str, float], ...]  # (name, value) for k1 and b

LOG_BASES = {"ln(": "e", "log2(": "2", "log10(": "10"}
LOG_CALLS = tuple(LOG_BASES)
BM25_TF_EXPRESSIONS = tuple(
    dict.fromkeys(
        get_formula_metadata(formula.tf).expression
        for formula in PROFILES.values()
        if "k1" in formula.options
    )
)
PROVIDED_IDF = "as given"  # in place of an expression, for a target that does not compute its idf
NORMS = ("none", "l2", "l1", "max", "l2-before-idf", "l1-before-idf")
STAGE_OPTIONS = {
    "tf": ("binary", "sublinear_tf"),
    "idf": ("use_idf", "smooth_idf", "log_base"),
    "norm": ("norm",),
}


def _expand_log_bases(*expressions: str) -> list[str]:
    """Return `expressions` with logarithms in base e, then 2, then 10, without duplicates.

    Only calls of `log` and `ln` are rewritten. An expression with neither appears once, unchanged.
    """
    in_base_e = [expression.replace("log(", "ln(") for expression in expressions]
    in_all_bases = (
        expression.replace("ln(", log_call) for log_call in LOG_CALLS for expression in in_base_e
    )
    return list(dict.fromkeys(in_all_bases))


TF_EXPRESSIONS = _expand_log_bases(
    *(
        get_formula_metadata(formula.tf).expression
        for formula in PROFILES.values()
        if get_formula_metadata(formula.tf).expression not in BM25_TF_EXPRESSIONS
    ),
    get_formula_metadata(FUNCTION_BY_OPTION["binary"]).expression,
    get_formula_metadata(FUNCTION_BY_OPTION["sublinear_tf"]).expression,
    "ln(1 + c)",
    "1 + ln(1 + c)",
    "ln(c)",
    "sqrt(c)",
    "c / max_c",
    "0.5 + 0.5 * c / max_c",
    "0.4 + 0.6 * c / max_c",
    "c / sqrt(L)",
    "sqrt(c / L)",
    "(1 + ln(c)) / L",
    "ln(1 + c / L)",
)
IDF_EXPRESSIONS = _expand_log_bases(
    *(get_formula_metadata(formula.idf).expression for formula in PROFILES.values()),
    get_formula_metadata(FUNCTION_BY_OPTION["smooth_idf"]).expression,
    "1 + ln(n / (1 + df))",
    "ln((1 + n) / df) + 1",
    "ln((n + 1) / df)",
    "ln(1 + n / df)",
    "ln(1 + n / (1 + df))",
    "ln(1 + (1 + n) / (1 + df))",
    "ln((n - df + 0.5) / (df + 0.5))",
    "ln(max(1, (n - df) / df))",
    "n / df",
    "1 / df",
    "1",
)


def format_expression_id(stage: str, expression: str) -> str:
    """Return the id of a mutation that uses `expression` for `stage`, such as "tf:ln(1+c)"."""
    return f"{stage}:{expression.replace(' ', '')}"


def describe_expression_change(stage: str, actual: str, expected: str) -> str:
    """Describe a `stage` that uses the expression `actual` in place of `expected`.

    If the two differ only in the base of a logarithm, the description names the actual base.
    """
    description = f"{stage} is {actual}; the rule is {expected}"
    for log_call, base in LOG_BASES.items():
        if log_call in actual:
            if any(actual.replace(log_call, other) == expected for other in LOG_CALLS):
                return f"{description} (its logarithm has base {base})"
    return description


def create_tf_mutation(
    expression: str, reference: Tfidf, required_options: OptionValues, **parameters: float
) -> Mutation:
    """Return a mutation that replaces the tf of `reference` with `expression`.

    `parameters` override k1 and b. Under binary=True the expression is evaluated at c = 1,
    unless `required_options` includes `binary`.
    """

    def replace_tf(tfidf: Tfidf, passed_options: OptionValues) -> None:
        """Set the options in `parameters`, and replace the tf function with `expression`.

        If `binary` is set and is not in `required_options`, substitute 1 for the count `c`.
        """
        tfidf.options = tfidf.options._replace(**parameters)  # type: ignore[arg-type]
        if tfidf.options.binary and "binary" not in required_options:
            tfidf.tf_function = parse_expression("tf", re.sub(r"\bc\b", "1", expression))
        else:
            tfidf.tf_function = parse_expression("tf", expression)

    expected_tf = get_formula_metadata(reference.tf_function)
    assignments = [f"{name} = {value:g}" for name, value in parameters.items()]
    if parameters and expression == expected_tf.expression:
        configured = f"k1 = {reference.options.k1:g}, b = {reference.options.b:g}"
        description = f"{', '.join(assignments)}; the settings have {configured}"
    else:
        actual = ", ".join([expression, *assignments])
        description = describe_expression_change("tf", actual, expected_tf.expression)
    mutation_id = format_expression_id("tf", ":".join([expression, *assignments]))
    rule = expected_tf.rule_ids[0]
    return create_init_mutation(mutation_id, rule, description, replace_tf, required_options)


def create_idf_mutation(
    expression: str, reference: Tfidf, required_options: OptionValues
) -> Mutation:
    """Return a mutation that uses `expression` as the idf, even under use_idf=False."""

    def replace_idf(tfidf: Tfidf, passed_options: OptionValues) -> None:
        """Replace the idf function with `expression`, and force use_idf=True and log_base=e."""
        tfidf.options = tfidf.options._replace(use_idf=True, log_base=e)
        tfidf.idf_function = parse_expression("idf", expression)

    mutation_id = format_expression_id("idf", expression)
    rule = (
        get_formula_metadata(reference.idf_function).rule_ids[0]
        if reference.options.use_idf
        else "idf.off"
    )
    description = describe_expression_change(
        "idf", expression, get_formula_expressions(reference)["idf"]
    )
    return create_init_mutation(mutation_id, rule, description, replace_idf, required_options)


def create_norm_mutation(norm: str, reference: Tfidf, required_options: OptionValues) -> Mutation:
    """Return a mutation that replaces the norm of `reference` with `norm`.

    `norm` is "none", "l1", "l2", "max", "l1-before-idf" or "l2-before-idf".
    """

    def compute_max_norm(row: Row) -> float:
        """Return the largest absolute weight of `row`, or 0 if it is empty."""
        return max(map(abs, row.values()), default=0)

    def replace_norm(tfidf: Tfidf, passed_options: OptionValues) -> None:
        """Force the normalization `norm`, which precedes idf only if it ends in "-before-idf"."""
        option_value = None if norm == "none" else norm.removesuffix("-before-idf")
        tfidf.options = tfidf.options._replace(norm=option_value)
        tfidf.formula = tfidf.formula._replace(norm_before_idf=norm.endswith("-before-idf"))
        if norm == "max":
            tfidf.compute_norm = compute_max_norm  # type: ignore[method-assign]

    rule = f"norm.{reference.options.norm or 'none'}"
    expected_norm = get_formula_expressions(reference)["norm"]
    description = f"the norm is {norm.replace('-', ' ')}; the rule is {expected_norm}"
    return create_init_mutation(f"norm:{norm}", rule, description, replace_norm, required_options)


def create_empty_documents_mutation(skips_empty: bool) -> Mutation:
    """Return a mutation whose n and avg_L exclude documents with no term if `skips_empty`.

    Otherwise they include such documents, whatever the formula specifies.
    """

    def set_skips_empty(tfidf: Tfidf, passed_options: OptionValues) -> None:
        """Replace the formula of `tfidf` with a copy that has the enclosing `skips_empty`."""
        tfidf.formula = tfidf.formula._replace(skips_empty=skips_empty)

    mutation_id = f"empty-documents:{'excluded' if skips_empty else 'included'}"
    description = f"n and avg_L {'leave out' if skips_empty else 'include'} documents with no term"
    return create_init_mutation(mutation_id, "idf.n", description, set_skips_empty, {})


def select_stage_options(stage: str, options: OptionValues) -> OptionValues:
    """Return the items of `options` that select the formula of `stage`: "tf", "idf" or "norm"."""
    return {name: options[name] for name in STAGE_OPTIONS[stage] if name in options}


class FormulaVariant(NamedTuple):
    """A complete formula, with its tf, idf and norm as text."""

    tf: str
    idf: str
    norm: str
    parameters: Bm25Parameters = ()
    skips_empty: bool = False  # whether n and avg_L exclude documents with no term

    @staticmethod
    def from_tfidf(tfidf: Tfidf) -> "FormulaVariant":
        """Return the formula that `tfidf` computes under its options."""
        parts = get_formula_expressions(tfidf)
        used_names = get_formula_metadata(tfidf.tf_function).variables
        values = {"k1": tfidf.options.k1, "b": tfidf.options.b}
        parameters = tuple((name, value) for name, value in values.items() if name in used_names)
        return FormulaVariant(
            parts["tf"], parts["idf"], parts["norm"], parameters, tfidf.formula.skips_empty
        )

    def build_mutations(self, reference: Tfidf, options: OptionValues) -> list[Mutation]:
        """Return the mutations that make `reference` compute this formula, one per differing part.

        The parts are the tf with its parameters, the idf, `skips_empty` and the norm. PROVIDED_IDF
        never differs. `options` are those of `reference`, including the defaults.
        """
        configured = FormulaVariant.from_tfidf(reference)
        mutations = []
        if (self.tf, self.parameters) != (configured.tf, configured.parameters):
            tf_options = select_stage_options("tf", options)
            parameters = dict(self.parameters)
            mutations.append(create_tf_mutation(self.tf, reference, tf_options, **parameters))
        if self.idf not in (configured.idf, PROVIDED_IDF):
            idf_options = select_stage_options("idf", options)
            mutations.append(create_idf_mutation(self.idf, reference, idf_options))
        if self.skips_empty != configured.skips_empty:
            mutations.append(create_empty_documents_mutation(self.skips_empty))
        if self.norm != configured.norm:
            norm_options = select_stage_options("norm", options)
            mutations.append(create_norm_mutation(self.norm, reference, norm_options))
        return mutations

    def find_profiles(self) -> dict[str, list[str]]:
        """Map each profile that can compute this formula to the command-line flags that do so."""
        flags_by_profile: dict[str, list[str]] = {}
        for name, formula in PROFILES.items():
            option_sets: list[dict[str, Any]] = [{}]
            if "log_base" in formula.options:
                option_sets += [{"log_base": 2}, {"log_base": 10}]
            for options in option_sets:
                profile = FormulaVariant.from_tfidf(Tfidf(formula, **options))
                if self._matches_profile(profile):
                    changed_parameters = dict(set(self.parameters) - set(profile.parameters))
                    norm_flags = [] if self.norm == profile.norm else ["--norm", self.norm]
                    set_flags = _format_set_flags(options | changed_parameters)
                    flags_by_profile.setdefault(name, ["--profile", name, *norm_flags, *set_flags])
        return flags_by_profile

    def _matches_profile(self, profile: "FormulaVariant") -> bool:
        """Return whether this formula is `profile`. BM25 may differ in k1, b and a non-max norm.

        An idf of PROVIDED_IDF matches any idf.
        """
        may_override_norm = bool(self.parameters) and self.norm != "max"
        return (
            self.tf == profile.tf
            and self.skips_empty == profile.skips_empty
            and self.idf in (profile.idf, PROVIDED_IDF)
            and (self.norm == profile.norm or may_override_norm)
        )

    def format_flags(self) -> list[str] | None:
        """Return the command-line flags that select this formula, preferring a profile.

        Return [] for the default sklearn formula, and None for the max norm, which has no flag.
        """
        if flags_by_profile := self.find_profiles():
            flags = next(iter(flags_by_profile.values()))
            return [] if flags == ["--profile", "sklearn"] else flags
        if self.norm == "max":
            return None
        idf_flags = [] if self.idf == PROVIDED_IDF else ["--idf", self.idf]
        set_flags = _format_set_flags(dict(self.parameters))
        flags = ["--tf", self.tf, *idf_flags, "--norm", self.norm, *set_flags]
        return ["--profile", "lucene", *flags] if self.skips_empty else flags


def _format_set_flags(options: OptionValues) -> list[str]:
    """Return "--set", "NAME=VALUE" for each of the numeric `options`, sorted by name."""
    flags = []
    for name, value in sorted(options.items()):
        flags += ["--set", f"{name}={value:g}"]
    return flags
