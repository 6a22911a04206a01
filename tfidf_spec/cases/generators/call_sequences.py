"""Cases that expose state which a target keeps between calls or between requests."""

from dataclasses import replace

from tfidf_spec.cases.adaptation import adapt_cases
from tfidf_spec.cases.constraints import CaseConstraints
from tfidf_spec.cases.generators.combinations import BASIC_CORPUS, BASIC_HELD_OUT, format_case_name
from tfidf_spec.core.case import Case
from tfidf_spec.core.options import OptionValues, build_reference
from tfidf_spec.reference import Undefined

# Shares some terms and one document with BASIC_CORPUS, but has another n, other df values and
# additional terms.
PRIOR_CORPUS = ("oak elm elm yew ash", "yew ash oak", "ash bay", BASIC_CORPUS[0])
OPTION_SETS: list[OptionValues] = [
    {},
    {"norm": None, "sublinear_tf": True, "smooth_idf": False},
    {"use_idf": False, "binary": True, "norm": "l1"},
    {"ngram_range": (1, 2), "lowercase": False},
    {"analyzer": "char_wb", "strip_accents": "unicode"},
    {"stop_words": ["the"], "token_pattern": "[^ ]+"},
    {"min_df": 0.3, "max_df": 0.7},
    {"max_features": 2},
    {"vocabulary": ["oak", "elm", "yew"]},
]


def build_call_sequence_cases(call: str, constraints: CaseConstraints) -> dict[str, Case]:
    """Return cases that use the call sequence `call`, one per sample option set, by its name.

    Each has `prior_documents` for the additional calls. Return {} if `call` is unsupported. A case
    is omitted if it is unsupported, or if the formula is undefined on every candidate prior corpus.
    """
    if call not in constraints.supported_calls:
        return {}
    cases = {}
    for name, case in _build_option_set_cases(constraints).items():
        for prior_documents in _list_prior_corpora(call, case, constraints):
            if _is_formula_defined(prior_documents, case, constraints):
                cases[name] = replace(case, call=call, prior_documents=prior_documents)
                break
    return cases


def build_repeated_request_cases(constraints: CaseConstraints) -> dict[str, Case]:
    """Return three cases per sample option set, which expose state kept between requests.

    "<options>/1" is a request, "/2" fits other documents, and "/3" repeats the first. Unsupported
    option sets are omitted. Raise Unsupported if only the second case exceeds a size limit.
    """
    cases = {}
    for name, case in _build_option_set_cases(constraints).items():
        padding = case.fit[len(BASIC_CORPUS) :]
        different_case = replace(case, fit=PRIOR_CORPUS + padding, transform=case.transform[::-1])
        cases[f"{name}/1"] = case
        cases[f"{name}/2"] = constraints.validate_case(different_case)
        cases[f"{name}/3"] = replace(case, repetition=1)
    return cases


def _build_option_set_cases(constraints: CaseConstraints) -> dict[str, Case]:
    """Return a small case for each sample option set in OPTION_SETS, keyed by its options.

    Disallowed options are removed from each set, and sets that become equal give one case. Each is
    adapted to `constraints`, or omitted if it is unsupported.
    """
    cases = {
        format_case_name(options): Case(BASIC_CORPUS, BASIC_CORPUS + BASIC_HELD_OUT, options)
        for options in map(constraints.filter_options, OPTION_SETS)
    }
    return adapt_cases(cases, constraints)


def _list_prior_corpora(
    call: str, case: Case, constraints: CaseConstraints
) -> list[tuple[str, ...]]:
    """Return the candidate corpora for the additional calls of `call`, in order of preference.

    They are PRIOR_CORPUS, unless the vocabulary is fixed, and then PRIOR_CORPUS extended with
    `case.fit`. Return [()] for "after_fit_transform", which needs no other documents.
    """
    if call == "after_fit_transform":
        return [()]
    overlapping_corpus = (*PRIOR_CORPUS, *case.fit, case.fit[0], "")
    if constraints.term_source.is_fixed:
        return [overlapping_corpus]  # only the adapted documents contain vocabulary terms
    return [PRIOR_CORPUS, overlapping_corpus]


def _is_formula_defined(
    documents: tuple[str, ...], case: Case, constraints: CaseConstraints
) -> bool:
    """Return False if the formula is undefined on `documents` under the options of `case`.

    A fit that is rejected for another reason gives True.
    """
    try:
        build_reference(constraints.formula, case.options).fit(documents).transform(documents)
    except ValueError as error:
        return not isinstance(error, Undefined)
    return True
