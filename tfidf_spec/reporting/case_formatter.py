"""Format a case as the target received it, and as a call of `replay`."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from tfidf_spec.comparison.baseline import Baseline
from tfidf_spec.comparison.mismatch import Mismatch
from tfidf_spec.core.case import Case
from tfidf_spec.core.count_document import CountDocument, build_dense_rows
from tfidf_spec.core.display import (
    escape_unprintable,
    format_count,
    format_documents_literal,
    format_keyword_arguments,
    format_list_literal,
    format_value_pair,
    quote_text,
    truncate_text,
)
from tfidf_spec.core.options import TOKEN_OPTIONS, is_non_default
from tfidf_spec.runner.requests import encode_documents

MAX_FORMATTED_SIZE = 1 << 20  # characters; of more, only the start is formatted
MAX_LINE_LENGTH = 200
MAX_RECORD_COUNT = 5
MAX_PLAIN_ROW_LENGTH = 20  # counts
MAX_DENSE_CELL_COUNT = 10_000


class ReplayContext(NamedTuple):
    """How a call of `replay` names the target and its baseline."""

    source: Any  # of the target; None if it cannot run a case again, as a table cannot
    model_source: Any
    model_arguments: Sequence[str] | None  # keyword arguments; None if the baseline is a formula


class CaseFormatter(NamedTuple):
    baseline: Baseline
    context: ReplayContext

    def format_example(self, case: Case, mismatch: Mismatch) -> list[str]:
        """Return the indented lines that show the options, the input and the first difference."""
        is_fitted = self.context.model_arguments is not None or self.context.source is None
        case = self.baseline.convert_case(case)
        lines = []
        if case.options or not is_fitted:  # otherwise the model's options are unknown
            lines.append(format_field("options", self._format_options(case)))
        if self._takes_counts:
            columns = format_documents_literal(case.options["vocabulary"])
            lines.append(format_field("columns", truncate_text(columns, MAX_LINE_LENGTH)))
        if case.call != "fit":
            call = case.call
            if case.prior_documents:
                prior_documents = self.format_documents(case, case.prior_documents)
                call += f", with the other documents {prior_documents}"
            lines.append(format_field("call", call))
        documents = self.format_documents(case, case.transform)
        if case.records:
            records = repr(to_json_records(case.records[:MAX_RECORD_COUNT]))
            lines.append(format_field("rows", truncate_text(escape_unprintable(records))))
        elif is_fitted or (case.transform and case.fit == case.transform):
            label = "counts" if case.has_counts else "tokens" if self._takes_tokens else "documents"
            lines.append(format_field(label, documents))
        else:
            lines.append(format_field("fit", self.format_documents(case, case.fit)))
            lines.append(format_field("transform", documents))
        return [*lines, _format_mismatch(mismatch, has_several_rows=len(case.transform) > 1)]

    def format_documents(self, case: Case, documents: tuple[str, ...]) -> str:
        """Return a literal of `documents`, as texts, token lists or rows of counts.

        `case` is as the target received it. A literal over MAX_LINE_LENGTH is truncated, and one of
        texts or tokens then ends with the document and word counts.
        """
        if case.has_counts:
            return truncate_text(self._format_literal(case, documents), MAX_LINE_LENGTH)
        is_huge = sum(map(len, documents)) > MAX_FORMATTED_SIZE
        shown = (
            [document[:MAX_LINE_LENGTH] for document in documents[:50]] if is_huge else documents
        )
        if self._takes_tokens:
            token_lists = encode_documents(shown, case, self.baseline.constraints)
            text = f"[{', '.join(map(format_documents_literal, token_lists))}]"
        else:
            text = format_documents_literal(shown)
        if len(text) <= MAX_LINE_LENGTH and not is_huge:
            return text
        document_count = format_count(len(documents), "document")
        word_count = format_count(sum(len(document.split()) for document in documents), "word")
        return f"{truncate_text(text, 120)} (cut short: {document_count}, {word_count})"

    def format_replay(self, case: Case) -> str:
        """Return Python source that imports and calls `replay` on `case`.

        The call raises AssertionError while `case` fails. Return "" if the target cannot run a case
        again, as a table cannot.
        """
        source = self.context.source
        if source is None:
            return ""
        if isinstance(source, list | tuple):
            target = format_documents_literal(source)
        else:
            target = repr(source) if isinstance(source, str) else "implementation"
        if self.context.model_arguments is None:
            arguments = self._list_formula_arguments(self.baseline.convert_case(case))
        else:
            arguments = [self._format_model_inputs(case), *self.context.model_arguments]
        call = escape_unprintable(f"replay({', '.join([target, *arguments])})")
        return f"from tfidf_spec import replay\n{call}"

    @property
    def _takes_tokens(self) -> bool:
        """Whether the target declares that its input is token lists rather than text."""
        return self.baseline.constraints.declaration.input == "tokens"

    @property
    def _takes_counts(self) -> bool:
        """Whether the target receives a count matrix, which a stored table does not."""
        return self.baseline.constraints.takes_counts

    def _format_literal(self, case: Case, documents: Sequence[Any]) -> str:
        """Return a Python expression for the whole list `documents`, which are of `case`.

        Counts are lists in column order if the target received them and they have at most
        MAX_DENSE_CELL_COUNT cells, and are otherwise {term: count} mappings.
        """
        if not case.has_counts:
            return format_documents_literal(documents)
        columns = case.options.get("vocabulary") or ()
        if not self._takes_counts or len(documents) * len(columns) > MAX_DENSE_CELL_COUNT:
            return format_list_literal(documents, escape_unprintable)
        rows = build_dense_rows(documents, columns)
        return format_list_literal(rows, _format_count_row)

    def _format_options(self, case: Case) -> str:
        """Return the options that the target received as truncated keyword arguments.

        Those at their default value are omitted, except norm. Return "the defaults" if none remain.
        """
        if self._takes_tokens:
            case = case.without_options(*TOKEN_OPTIONS)
        elif self._takes_counts:
            case = case.without_options("vocabulary")
        options = {
            name: value
            for name, value in case.options.items()
            if name == "norm" or is_non_default(name, value)
        }
        return truncate_text(format_keyword_arguments(options)) or "the defaults"

    def _format_model_inputs(self, case: Case) -> str:
        """Return a Python literal of the model's inputs for `case`: documents or records."""
        inputs = self.baseline.get_inputs(case)
        if all(isinstance(item, str) for item in inputs):
            return format_documents_literal(inputs)
        return repr(to_json_records(inputs))

    def _list_formula_arguments(self, case: Case) -> list[str]:
        """Return the source of the arguments after the target in a `replay` call with no model.

        They are the fitted documents, then only as needed: the transformed and prior documents, the
        input, the call, the profile, the formula overrides and the options.
        """
        arguments = [self._format_literal(case, case.fit)]
        if case.transform != case.fit:
            arguments.append(self._format_literal(case, case.transform))
        if case.prior_documents:
            arguments.append(f"other={self._format_literal(case, case.prior_documents)}")
        formula_config = self.baseline.config.formula_config
        keywords: dict[str, Any] = {}
        if self._takes_counts:
            keywords["input"] = "counts"
        if case.call != "fit":
            keywords["call"] = case.call
        if formula_config.profile != "sklearn":
            keywords["profile"] = formula_config.profile
        if overrides := formula_config.get_overrides():
            keywords["formula"] = overrides
        if keywords or case.options:
            arguments.append(format_keyword_arguments({**keywords, **case.options}))
        return arguments


def _format_count_row(row: list[int]) -> str:
    """Return a Python expression for the list `row`.

    If it is longer than MAX_PLAIN_ROW_LENGTH, a long run of equal counts is written as `[0] * 50`.
    """
    return repr(row) if len(row) <= MAX_PLAIN_ROW_LENGTH else format_list_literal(row, str)


def to_json_documents(documents: Sequence[str]) -> list[Any]:
    """Return `documents` as a list, with each CountDocument as its {term: count} mapping."""
    return [
        document.counts if isinstance(document, CountDocument) else document
        for document in documents
    ]


def to_json_records(records: Sequence[dict[str, Any]]) -> list[dict[str, Any]]:
    """Return `records` with None for NaN, which neither JSON nor a Python literal has."""
    return [
        {name: None if value != value else value for name, value in record.items()}
        for record in records
    ]


def format_field(label: str, text: str) -> str:
    """Return one indented line of a finding, with `label` in a column of fixed width."""
    return f"  {label:<10} {text}"


def _format_mismatch(mismatch: Mismatch, has_several_rows: bool) -> str:
    """Return the line "expected X, got Y", labeled with the term of `mismatch` or "result".

    It names the row only if `mismatch` has one and `has_several_rows`.
    """
    label = "result" if mismatch.term is None else truncate_text(quote_text(mismatch.term), 60)
    quantity = "idf " if mismatch.kind == "idf" else ""
    location = f" in row {mismatch.row}" if mismatch.row is not None and has_several_rows else ""
    expected, actual = format_value_pair(mismatch.expected, mismatch.actual)
    return format_field(label, f"expected {quantity}{expected}, got {actual}{location}")
