"""The functions that a user's own tests call."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

from tfidf_spec.cases.catalogue import ConformanceCase
from tfidf_spec.commands.arguments import build_python_config
from tfidf_spec.commands.compare import compare
from tfidf_spec.commands.session import Session
from tfidf_spec.core.case import Case
from tfidf_spec.core.columns import Columns
from tfidf_spec.core.config import Config
from tfidf_spec.core.errors import Declined, SpecError, Unsupported
from tfidf_spec.core.formula import FormulaConfig
from tfidf_spec.core.rules import UNKNOWN_CAUSE_RULE
from tfidf_spec.readers.count_corpus import convert_count_matrix
from tfidf_spec.readers.fields import FieldSelector
from tfidf_spec.reference.vocabulary import list_fixed_terms
from tfidf_spec.runner.finding import Finding
from tfidf_spec.runner.results import CaseOutcome


def assert_matches(
    implementation: Any,
    documents: Iterable[Any],
    /,
    profile: str = "sklearn",
    *,
    model: Any = None,
    outputs: Mapping[str, str] | None = None,
    tf: str | None = None,
    idf: str | None = None,
    input: str = "text",
    **options: Any,
) -> None:
    """Raise AssertionError, with the findings, unless `implementation` is correct on `documents`.

    `implementation` is a class, an adapter, a fitted model, a target's name, or a command as a
    list of words. With `model`, it is compared with that fitted model, and `outputs` maps its
    outputs as --output does. Nothing is refitted or changed. With input="counts", a class takes a
    count matrix, and `documents` may be one, whose columns the option `vocabulary` can name.

    Raise ValueError if there is no verdict.
    """
    __tracebackhide__ = True
    config = build_python_config(Config(), profile, tf, idf, outputs, input, options)
    if input == "counts" and not _are_texts(documents):
        corpus = convert_count_matrix(documents, config.get_single_values().get("vocabulary"))
        verdict = compare(implementation, corpus, config, model)
    else:
        verdict = compare(implementation, partial(_iter_inputs, documents), config, model)
    if verdict.name == "error":
        raise SpecError(str(verdict))
    if verdict.exit_code:
        raise AssertionError(f"\n{verdict}")


def replay(
    implementation: Any,
    fit: Sequence[Any],
    transform: Sequence[Any] | None = None,
    /,
    call: str = "fit",
    other: Sequence[str] = (),
    profile: str = "sklearn",
    formula: Mapping[str, str] | None = None,
    model: Any = None,
    outputs: Mapping[str, str] | None = None,
    input: str = "text",
    **options: Any,
) -> None:
    """Execute the one case of a finding, and raise AssertionError if it fails or is declined.

    It fits on `fit` with `options`, and transforms `transform`, or else `fit`. `call` names the
    sequence of calls, whose other documents are `other`. The baseline is `profile` with the
    overrides in `formula`, or the fitted `model`, for which nothing is fitted. With
    input="counts", the documents are rows of counts, whose columns the option `vocabulary` can
    name. A Python target runs in this process, so that a debugger can follow it.

    Raise ValueError if the target cannot run the case.
    """
    __tracebackhide__ = True
    config = Config(FormulaConfig(profile, **(formula or {})), outputs=outputs or {}, input=input)
    if model is not None:  # an exported vocabulary takes its options from the settings
        config = config.with_options(options)
    corpora: list[Iterable[Any]] = [fit, fit if transform is None else transform, other]
    if input == "counts":
        terms = list_fixed_terms(options.get("vocabulary") or convert_count_matrix(fit).terms)
        corpora = [convert_count_matrix(matrix, terms) for matrix in corpora]
        options["vocabulary"] = terms
    fit_documents, batch, prior_documents = map(tuple, corpora)
    with Session(implementation, config, model, use_subprocess=False) as session:
        outcomes = _execute_once(
            session, Case(fit_documents, batch, options, call, prior_documents)
        )
    for outcome in outcomes:
        finding = Finding(UNKNOWN_CAUSE_RULE, outcome.conformance_case.case, outcome.mismatch)
        finding.vectorizer_index = outcome.conformance_case.vectorizer_index
        formatter = session.create_reporter().report_finding(finding).formatter
        lines = formatter.format_example(finding.case, finding.mismatch)
        raise AssertionError("\n".join(["", *lines]))


def _execute_once(session: Session, case: Case) -> list[CaseOutcome]:
    """Compare `case` at each vectorizer, and return the failures.

    Against a model, only `case.transform` is used. Raise AssertionError if the target declines or
    the model lacks its idf, and SpecError if the target cannot run the case.
    """
    __tracebackhide__ = True
    run = session.get_run()
    if session.model and any(spec.is_idf_missing for spec in session.model.vectorizers):
        raise AssertionError("the model has use_idf=True: expected idf values, got none")
    outcomes = []
    try:
        for index, executor in enumerate(run.executors):
            sent_case = executor.build_case(case.transform) if session.model else case
            conformance_case = ConformanceCase(
                "replay",
                UNKNOWN_CAUSE_RULE,
                sent_case,
                expects_rejection=True,
                vectorizer_index=index,
            )
            outcomes += run.compare_case(conformance_case, run.results)
    except Declined as error:
        raise AssertionError(f"expected an answer, got a refusal: {error}") from None
    except Unsupported as error:
        raise SpecError(f"the target cannot run this case: {error}") from None
    return outcomes


def _are_texts(documents: Any) -> bool:
    """Return whether `documents` is a sequence or a one-dimensional array that starts with text."""
    is_sequence = isinstance(documents, Sequence) or getattr(documents, "ndim", None) == 1
    return is_sequence and isinstance(next(iter(documents), None), str)


def _iter_inputs(documents: Any, columns: Columns) -> Iterator[Any]:
    """Return an iterator of texts; or with `columns`, of a record per DataFrame row or mapping.

    Raise SpecError for an input of another type; for an item, when the iterator reaches it.
    """
    if not columns:
        _reject_non_list(documents)
        return (_require_text(index, document) for index, document in enumerate(documents))
    rows = documents.to_dict("records") if hasattr(documents, "to_dict") else documents
    return (_parse_record(index, row, columns) for index, row in enumerate(rows))


def _parse_record(index: int, row: Any, columns: Columns) -> Any:
    """Return the record of the `columns` in `row`, the document at `index`.

    Raise SpecError if `row` is not a mapping or its fields cannot be parsed.
    """
    if not isinstance(row, Mapping):
        raise SpecError(f"the model takes a table with the columns {', '.join(columns)}")
    try:
        selector = FieldSelector(list(map(str, row)), None, columns)
        return selector.parse_document(index, list(row.values()))
    except ValueError as error:
        raise SpecError(str(error)) from None


def _reject_non_list(documents: Any) -> None:
    """Raise SpecError if `documents` is a string, bytes, a table, a mapping or not iterable."""
    is_table = len(getattr(documents, "shape", ())) > 1 or hasattr(type(documents), "columns")
    is_one_value = isinstance(documents, str | bytes | Mapping) or not isinstance(
        documents, Iterable
    )
    if is_table or is_one_value:
        advice = "; pass its column of text" if is_table else ""
        raise SpecError(f"expected a list of documents, not one {type(documents).__name__}{advice}")


def _require_text(index: int, document: object) -> str:
    """Return `document` as a plain str. Raise SpecError, naming `index`, if it is not a string."""
    if not isinstance(document, str):
        raise SpecError(f"document {index} is {type(document).__name__}, not text")
    return str(document)
