"""Cases for a target that takes a count matrix. Any other target gets none of them."""

from dataclasses import replace
from itertools import product

from tfidf_spec.cases.adaptation import adapt_cases
from tfidf_spec.cases.constraints import CaseConstraints
from tfidf_spec.cases.generators.combinations import format_case_name
from tfidf_spec.core.case import Case
from tfidf_spec.core.count_document import MATRIX_FORMAT_CALLS, CountDocument
from tfidf_spec.core.options import ENUMERATED_OPTIONS, OptionValues, get_stage_options

CORPUS = ("oak oak oak elm", "oak fir fir", "elm elm elm elm yew", "oak", "ash yew yew")
TERMS = ("ash", "elm", "fir", "oak", "yew")
UNUSED_TERMS = ("bay", "box")  # in no fitted document
NEW_DOCUMENTS = ("oak oak bay", "box box box", "elm fir")
WEIGHTING_FLAGS = [
    name for name in get_stage_options("tf", "idf", "norm") if name in ENUMERATED_OPTIONS
]
# Past the range of exact float32 integers, of int32, of uint32 and of a square in int64.
HUGE_COUNTS = (2**24 + 1, 10**9, 2**31 + 1, 2**32 + 1, 10**12)


def build_zero_row_cases(constraints: CaseConstraints) -> dict[str, Case]:
    """Return cases whose first, middle, last or every transformed row has only zeros.

    Each is repeated for every allowed combination of the enumerated tf, idf and norm options.
    Return {} unless the target takes counts.
    """
    cases = {
        "first": Case.from_documents("", *CORPUS),
        "middle": Case.from_documents(*CORPUS[:2], "", "", *CORPUS[2:]),
        "last": Case.from_documents(*CORPUS, ""),
        "all": Case(CORPUS, ("", "")),
    }
    return _cross_with_flags(cases, constraints)


def build_zero_column_cases(constraints: CaseConstraints) -> dict[str, Case]:
    """Return cases whose first, middle or last columns have only zeros in the fitted matrix.

    The transformed matrix has counts in those columns. Each is repeated for every allowed
    combination of the enumerated tf, idf and norm options.
    Return {} unless the target takes counts.
    """
    columns_by_position = {
        "first": [*UNUSED_TERMS, *TERMS],
        "middle": [*TERMS[:2], *UNUSED_TERMS, *TERMS[2:]],
        "last": [*TERMS, *UNUSED_TERMS],
    }
    cases = {
        position: Case(CORPUS, CORPUS + NEW_DOCUMENTS, {"vocabulary": columns})
        for position, columns in columns_by_position.items()
    }
    return _cross_with_flags(cases, constraints)


def build_matrix_format_cases(constraints: CaseConstraints) -> dict[str, Case]:
    """Return cases that pass the counts as sparse floats, dense integers and dense floats.

    Each supported format gets a matrix with a zero row, with and without zero columns, under every
    allowed combination of the enumerated tf, idf and norm options.
    Return {} unless the target takes counts.
    """
    fit = (*CORPUS, "")
    case = Case(fit, fit + NEW_DOCUMENTS)
    cases = {}
    for call in MATRIX_FORMAT_CALLS:
        cases[call] = replace(case, call=call)
        cases[f"{call}/zero-column"] = cases[call].with_options(vocabulary=[*TERMS, *UNUSED_TERMS])
    return _cross_with_flags(cases, constraints)


def build_huge_count_cases(constraints: CaseConstraints) -> dict[str, Case]:
    """Return a case per allowed norm for each of five term counts from 2^24 + 1 to 10^12.

    Return {} unless the target takes counts. Raise Unsupported if `constraints` disallow a case.
    """
    if not constraints.takes_counts:
        return {}
    cases = {}
    norms = constraints.get_test_values("norm", ENUMERATED_OPTIONS["norm"])
    for count, options in product(HUGE_COUNTS, [{"norm": norm} for norm in norms] or [{}]):
        rows = [{"elm": count, "oak": 3}, {"fir": count // 3, "oak": 1}, {"ash": 2}, {"yew": 1}]
        case = Case.from_documents(*map(CountDocument.from_counts, rows), **options)
        cases[f"{count}/{format_case_name(options)}"] = constraints.validate_case(case)
    return cases


def _cross_with_flags(cases: dict[str, Case], constraints: CaseConstraints) -> dict[str, Case]:
    """Return `cases` under each allowed combination of the enumerated tf, idf and norm options.

    The keys are "<name>/<options>". Each case is adapted to `constraints`, or omitted if it is
    unsupported. Return {} unless the target takes counts.
    """
    if not constraints.takes_counts:
        return {}
    values_by_flag = {
        name: values
        for name in WEIGHTING_FLAGS
        if (values := constraints.get_test_values(name, ENUMERATED_OPTIONS[name]))
    }
    option_sets: list[OptionValues] = [
        dict(zip(values_by_flag, values, strict=True))
        for values in product(*values_by_flag.values())
    ]
    crossed = {
        f"{name}/{format_case_name(options)}": case.with_options(**options)
        for options in option_sets
        for name, case in cases.items()
    }
    return adapt_cases(crossed, constraints)
