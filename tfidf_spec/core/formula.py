"""The formula that a user configures: a profile, with optional overrides."""

from math import e
from typing import NamedTuple

from tfidf_spec.core.errors import SpecError
from tfidf_spec.core.expression import parse_expression
from tfidf_spec.core.formula_metadata import get_formula_metadata
from tfidf_spec.core.options import OPTIONS
from tfidf_spec.reference import PROFILES, Formula, Tfidf

NORMS = ("l2", "l1", "none", "l2-before-idf", "l1-before-idf")


class FormulaConfig(NamedTuple):
    """A profile name, and text that overrides its tf, idf or norm where that is not None.

    Unlike a Formula it is plain data. Pickles of ReferenceVectorizer store its field names.
    """

    profile: str = "sklearn"
    tf: str | None = None
    idf: str | None = None
    norm: str | None = None

    def build_formula(self) -> Formula:
        """Return the profile with the overrides applied. Raise SpecError if any is invalid."""
        if self.profile not in PROFILES:
            raise SpecError(f"unknown profile {self.profile!r}; choose from {', '.join(PROFILES)}")
        formula = PROFILES[self.profile]
        if self.tf is not None:
            tf = parse_expression("tf", self.tf)
            options = _get_options_outside_stage("tf", formula)
            options += tuple(name for name in ("k1", "b") if name in tf.variables)
            if "L" in tf.variables and "discount_overlaps" in formula.options:
                options += ("discount_overlaps",)
            formula = formula._replace(tf=tf, options=options)
        if self.idf is not None:
            idf = parse_expression("idf", self.idf)
            formula = formula._replace(idf=idf, options=_get_options_outside_stage("idf", formula))
        if self.norm is not None:
            if self.norm not in NORMS:
                raise SpecError(f"the norm must be one of {', '.join(NORMS)}, not {self.norm!r}")
            norm = None if self.norm == "none" else self.norm.removesuffix("-before-idf")
            formula = formula._replace(norm=norm, norm_before_idf="before" in self.norm)
        return formula

    def get_overrides(self) -> dict[str, str]:
        """Return {name: override text} for each of "tf", "idf" and "norm" that is not None."""
        overrides = {"tf": self.tf, "idf": self.idf, "norm": self.norm}
        return {name: text for name, text in overrides.items() if text is not None}

    def __str__(self) -> str:
        """Return text such as "profile sklearn, tf c".

        The profile is omitted if tf, idf and norm are all overridden.
        """
        descriptions = [f"{name} {text}" for name, text in self.get_overrides().items()]
        if None in (self.tf, self.idf, self.norm):
            descriptions.insert(0, f"profile {self.profile}")
        return ", ".join(descriptions)


def _get_options_outside_stage(stage: str, formula: Formula) -> tuple[str, ...]:
    """Return the formula-specific options of `formula` that do not belong to `stage`."""
    return tuple(name for name in formula.options if OPTIONS[name].stage != stage)


def get_formula_expressions(steps: Tfidf) -> dict[str, str]:
    """Return {"tf": ..., "idf": ..., "norm": ...} for `steps`, as the user would write them.

    They reflect the options of `steps`: for example, the idf is "1" if use_idf is False.
    """
    options = steps.options
    base = f"{options.log_base:g}"
    logarithm = "ln" if base == f"{e:g}" else f"log{base}"
    idf = "1"
    if options.use_idf:
        idf = get_formula_metadata(steps.idf_function).expression.replace("log(", f"{logarithm}(")
    norm = options.norm or "none"
    return {
        "tf": get_formula_metadata(steps.tf_function).expression,
        "idf": idf,
        "norm": f"{norm}-before-idf" if steps.formula.norm_before_idf else norm,
    }
