"""Convert a case to the request that one target takes."""

from collections.abc import Sequence
from copy import copy
from typing import Any

from tfidf_spec.cases.constraints import CaseConstraints
from tfidf_spec.comparison.oracle import ExpectedResult
from tfidf_spec.core.case import Case
from tfidf_spec.core.count_document import build_dense_rows
from tfidf_spec.core.formula_metadata import get_formula_metadata
from tfidf_spec.core.options import TOKEN_OPTIONS, build_reference, expand_stop_words
from tfidf_spec.core.protocol import Request


def build_request(
    case: Case, inputs: Sequence[Any], constraints: CaseConstraints, fitted: ExpectedResult | None
) -> Request:
    """Return the request to transform `inputs`, with the options of `case` that the target takes.

    With `fitted`, it has that result's terms, idf and the corpus statistics that the tf uses.
    Otherwise, if the target learns a vocabulary, it has the fit and prior documents of `case`. For
    a target that takes counts, `case` must have CountDocuments and the option `vocabulary`.
    """
    declaration = constraints.declaration
    options = case.options if constraints.is_python_class else expand_stop_words(case.options)
    sent_names = declaration.options.keys() - constraints.delegated_options
    request = Request(
        options={name: copy(value) for name, value in options.items() if name in sent_names},
        transform=encode_documents(inputs, case, constraints),
        call=case.call,
    )
    if constraints.takes_counts:
        request.vocabulary = list(case.options["vocabulary"])
    if fitted is not None:
        tf_variables = get_formula_metadata(constraints.formula.tf).variables
        request.vocabulary = list(fitted.terms)
        request.idf = None if fitted.idf is None else fitted.idf.tolist()
        request.n = fitted.n if "n" in tf_variables else None
        request.avg_L = fitted.avg_L if "avg_L" in tf_variables else None
        request.avg_unique_L = fitted.avg_unique_L if "avg_unique_L" in tf_variables else None
    elif declaration.learns_vocabulary:
        request.fit = encode_documents(case.fit, case, constraints)
        if case.prior_documents:
            request.other = encode_documents(case.prior_documents, case, constraints)
    return request


def encode_documents(
    documents: Sequence[Any], case: Case, constraints: CaseConstraints
) -> list[Any]:
    """Return `documents` as the target takes them: texts, token lists, or rows of counts.

    A row has a count for each term of the `vocabulary` of `case`. For a Python class it is a
    {term: count} mapping instead, so that a sparse matrix is never stored densely.
    """
    if constraints.declaration.input == "text":
        return list(documents)
    if constraints.takes_counts and constraints.is_python_class:
        return [document.counts for document in documents]
    if constraints.takes_counts:
        return build_dense_rows(documents, case.options["vocabulary"])
    options = {name: value for name, value in case.options.items() if name in TOKEN_OPTIONS}
    reference = build_reference(constraints.formula, options)
    return [reference.tokenize(reference.preprocess(document)) for document in documents]
