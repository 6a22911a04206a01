"""The golden cases in fixtures/, whose expected values do not come from the reference.

The Struct attributes are keys of the JSON files. The Struct names and docstrings are copied into
fixtures/schema.json.
"""

from functools import cache
from typing import Any

import msgspec
from msgspec import Struct

from tfidf_spec.cases.adaptation import adapt_case
from tfidf_spec.cases.constraints import CaseConstraints
from tfidf_spec.cases.unicode import get_characters_newer_than
from tfidf_spec.core.case import Case
from tfidf_spec.core.errors import Unsupported
from tfidf_spec.core.files import load_fixture
from tfidf_spec.core.options import TF_ONLY_OPTIONS, convert_json_value, is_same_value

FIXTURE_NAMES = ("edges", "golden", "field")
ExpectedNumber = str | float


class CorpusTemplate(Struct, forbid_unknown_fields=True):
    """n documents with these df values, or one document with these counts."""

    n: int = 0
    df: dict[str, int] = {}
    counts: dict[str, int] = {}

    def build_documents(self) -> list[str]:
        """Return one document with the term `counts` if given, else `n` documents with these `df`.

        A term is in the first df documents. A document with no term is the word "other".
        """
        if self.counts:
            return [" ".join(" ".join([term] * count) for term, count in self.counts.items())]
        documents = []
        for index in range(self.n):
            terms = [term for term, df in self.df.items() if index < df]
            documents.append(" ".join(terms) or "other")
        return documents


class ExpectedValues(Struct, forbid_unknown_fields=True):
    """A number is exact, and a string holds to half a unit of its last digit."""

    terms: list[str] | None = None
    idf: dict[str, ExpectedNumber] = {}
    rows: list[dict[str, ExpectedNumber] | None] = []  # None for a row that is not checked
    partial: bool = False  # whether a row may have terms besides those listed
    rejected: bool = False  # whether the target must reject the case


class GoldenCase(Struct, kw_only=True, forbid_unknown_fields=True):
    """A case, with `why`: its derivation, or the mistake that it catches."""

    id: str
    rule: str
    source: str = "Worked out from the rule"
    why: str
    profile: str = "sklearn"  # the profile under which the expected values hold
    formula: dict[str, str] = {}  # overrides of the profile's tf, idf or norm
    python: bool = False  # whether the case applies only to Python classes
    since: int = 1  # the catalogue revision that added the case
    call: str = "fit"
    options: dict[str, Any] = {}
    fit: list[str] | CorpusTemplate
    transform: list[str] | None = None  # None transforms the fit documents
    expect: ExpectedValues

    def build_original_case(self, tf_only: bool) -> Case:
        """Return the unadapted case. `tf_only` makes use_idf=False and norm=None its defaults."""
        fit = tuple(self.fit if isinstance(self.fit, list) else self.fit.build_documents())
        transform = fit if self.transform is None else tuple(self.transform)
        options = {name: convert_json_value(name, value) for name, value in self.options.items()}
        if tf_only:
            options = {**TF_ONLY_OPTIONS, **options}
        return Case(fit, transform, options, self.call)

    def build_adapted_case(self, constraints: CaseConstraints, tf_only: bool) -> Case:
        """Return the case with its options and documents adapted to `constraints`.

        `tf_only` adds use_idf=False and norm=None where allowed and unset. A case that must be
        rejected is only validated, since adapting it could make it valid. Raise Unsupported if the
        case's rule, call, options, characters or size do not apply to the target.
        """
        case = self.build_original_case(tf_only=False)
        if self.python and not constraints.is_python_class:
            raise Unsupported("a case for Python classes")
        if not get_characters_newer_than(constraints.unicode_version).isdisjoint(
            "".join(case.documents)
        ):
            raise Unsupported(f"characters newer than Unicode {constraints.unicode_version}")
        if not constraints.can_adapt_example(self.rule, case):
            raise Unsupported("a rule that does not apply under the model's options")
        if self.expect.rejected:
            if not constraints.is_rule_required(self.rule, case):
                raise Unsupported("rejecting this input")
            return constraints.validate_case(case)
        if not case.transform and not constraints.declaration.new_documents:
            raise Unsupported("a batch other than the fitted documents")
        return adapt_case(case, constraints, tf_only)

    def matches_original_case(
        self, adapted_case: Case, constraints: CaseConstraints, tf_only: bool
    ) -> bool:
        """Return whether `adapted_case` has the original documents and effective options.

        Only then do the expected values hold for it.
        """
        original_case = self.build_original_case(tf_only)
        original_options = {**constraints.default_options, **original_case.options}
        adapted_options = constraints.get_effective_options(adapted_case.options)
        return (
            all(
                is_same_value(adapted_options.get(name), value)
                for name, value in original_options.items()
            )
            and adapted_case.fit == original_case.fit
            and adapted_case.transform == original_case.transform
        )


@cache
def load_golden_cases(fixture_name: str) -> list[GoldenCase]:
    """Return the golden cases in fixtures/`fixture_name`.json.

    Expected values in "edges" assume use_idf=False and norm=None unless the case sets them.
    Those in "golden" and "field" assume the default options.
    """
    return msgspec.convert(load_fixture(fixture_name), list[GoldenCase])


def build_schema() -> dict[str, Any]:
    """Return the JSON Schema of a file of golden cases."""
    return msgspec.json.schema(list[GoldenCase])
