"""Read a table of predictions: a row for each document, with its labels, its scores or both.

Every column of classes or scores is an output. Ids and the model's inputs are not.
"""

from collections.abc import Mapping, Sequence
from itertools import chain, islice
from math import nan
from typing import Any, Literal

import numpy as np

from tfidf_spec.core.output import Output, parse_output
from tfidf_spec.core.result import TransformResult
from tfidf_spec.models.loading import FittedModel
from tfidf_spec.models.output_mapping import IGNORE, format_output_flag
from tfidf_spec.models.output_names import classify_output_name, find_class_in_name
from tfidf_spec.models.predictor import Predictor
from tfidf_spec.readers.delimited import Record
from tfidf_spec.readers.document_index import ID_COLUMN_NAMES, UNNAMED_INDEX_NAMES, DocumentIndex
from tfidf_spec.readers.layouts import TERM_COLUMN_NAMES
from tfidf_spec.readers.numbers import (
    BLANK_VALUES,
    NumberParser,
    ParsedTable,
    is_number,
    normalize_column_name,
)
from tfidf_spec.readers.sheets import Sheet
from tfidf_spec.targets.target import PrintedDigits

# "numbers" may be scores, but has no name that says so.
ColumnRole = Literal["id", "labels", "scores", "numbers", "other"]
SAMPLE_ROW_COUNT = 200  # from which the kind of table is decided


class PredictionTableReader:
    """`declared` has the method that the user gave for a column, by its name."""

    def __init__(
        self, model: FittedModel, declared: Mapping[str, str], documents: DocumentIndex
    ) -> None:
        """Create a Predictor for `model`, whose `instrumented` must not be None."""
        assert model.instrumented is not None
        self.model = model
        self.predictor = Predictor(model.instrumented, model.sample.inputs)
        self.declared = declared
        self.documents = documents

    def read_table(self, sheet: Sheet) -> ParsedTable | Sheet:
        """Return the predictions, or a Sheet with all records if it has none or holds weights.

        Raise ValueError if its rows or columns cannot be matched.
        """
        header = [name.strip() for name in sheet.header]
        sample = list(islice(sheet.records, SAMPLE_ROW_COUNT))
        records = chain(sample, sheet.records)
        if not sample or self._is_weight_table(header, self._classify_columns(header, sample)):
            return Sheet(sheet.header, records)
        return self._read_predictions(header, list(records))

    def _read_predictions(self, header: list[str], records: list[Record]) -> ParsedTable:
        """Return a table with an output per label or score column, sorted by its id column if any.

        Raise ValueError unless there is one record per document and at least one output, or if a
        column is ambiguous, repeated or invalid.
        """
        if len(records) != len(self.documents):
            problem = f"it has {len(records):,} rows for {len(self.documents):,} documents"
            if len(records) > len(self.documents):
                problem += "; remove any row of units or totals, and any second header"
            raise ValueError(problem)
        roles = self._classify_columns(header, records)
        self._reject_ambiguous_columns(header, roles)
        matching = "taken in order"
        if "id" in roles:
            records, matching = self._sort_by_id(records, roles.index("id"), header)
        outputs, skipped_names, is_float32 = [], [], False
        for index, (name, role) in enumerate(zip(header, roles, strict=True)):
            if role == "labels":
                labels = [str(record.fields[index]).strip() for record in records]
                outputs.append(parse_output(name, "labels", labels))
            elif role in ("scores", "numbers"):
                output, has_float32_values = _read_scores(name, index, records)
                outputs.append(output)
                is_float32 |= has_float32_values
            elif role == "other" and name:
                skipped_names.append(name)
        if not outputs:
            raise ValueError("none of its columns is left to compare")
        names = [output.name for output in outputs]
        if len(set(names)) < len(names):
            raise ValueError(f"two columns are named {max(names, key=names.count)!r}")
        notes = [f"The table was read as predictions, and its documents were {matching}."]
        if skipped_names:
            notes.append(f"Columns not compared: {', '.join(skipped_names)}.")
        for output in outputs:
            if (decimals := output.printed_digits[0]) is not None:
                notes.append(f"The column {output.name} was compared at its {decimals} decimals.")
        return ParsedTable(
            TransformResult.from_outputs(tuple(outputs)), is_float32, PrintedDigits(), notes
        )

    def _classify_columns(self, header: list[str], records: Sequence[Record]) -> list[ColumnRole]:
        """Return the role of each column. At most one is "id"; further id columns are "other"."""
        roles = [
            self._classify_column(name, [record.fields[index] for record in records])
            for index, name in enumerate(header)
        ]
        id_indices = [index for index, role in enumerate(roles) if role == "id"]
        id_indices.sort(
            key=lambda index: normalize_column_name(header[index]) not in ID_COLUMN_NAMES
        )
        for index in id_indices[1:]:
            roles[index] = "other"
        return roles

    def _classify_column(self, name: str, values: list[Any]) -> ColumnRole:
        """Return a column's role, from its --output method, or else its `name` and `values`.

        "other" is not compared, and "numbers" is numeric with no name that indicates scores.
        """
        has_labels, encoder = self.predictor.has_labels, self.predictor.label_encoder
        if method := self.declared.get(name):
            if method == IGNORE:
                return "other"
            return "labels" if method == "predict" and has_labels else "scores"
        if name.lower() in map(str.lower, self.model.columns):
            return "other"
        if not name and all(value in BLANK_VALUES for value in values):  # a trailing separator
            return "other"
        distinct_values = set(map(str, values))
        is_numeric = all(map(is_number, distinct_values - {"None"}))
        meaning = classify_output_name(name)
        if is_numeric and find_class_in_name(name, encoder) is not None and not name.isdecimal():
            return "scores"
        if _is_id_name(name):
            return "id"
        is_class = [encoder.find_class(value.strip()) is not None for value in distinct_values]
        if is_numeric and (meaning not in (None, "predict") or (meaning and not has_labels)):
            return "scores"
        if has_labels and (meaning == "predict" or all(is_class)):
            return "labels"
        if not is_numeric:
            is_text = distinct_values <= set(map(str, self.documents.inputs))
            if meaning not in (None, "predict") and not is_text and not any(is_class):
                return "scores"  # so that its first field that is no number is an error
            return "labels" if any(is_class) and not is_text else "other"
        if find_class_in_name(name, encoder) is not None:
            return "scores"
        is_whole = all(value.strip().lstrip("-").isdecimal() for value in distinct_values)
        return "other" if is_whole and (has_labels or name.lower().endswith("id")) else "numbers"

    def _is_weight_table(self, header: list[str], roles: list[ColumnRole]) -> bool:
        """Return whether the columns suggest a table of term weights and not of predictions.

        False if --output maps a column to a method; otherwise True if the model does not predict.
        """
        if any(self.declared.get(name, IGNORE) != IGNORE for name in header):
            return False
        if not self.predictor.model.predicts:
            return True
        if any(
            normalize_column_name(name) in TERM_COLUMN_NAMES and name not in self.model.columns
            for name in header
        ):
            return True
        terms = self.model.vectorizers[0].reference_model.idf
        if len(terms) > 1 and terms.keys() <= set(header):
            return True
        if self.declared.keys() & set(header) and terms.keys().isdisjoint(header):
            return False  # a table of predictions, even if --output ignores all of them
        named_count = sum(
            role in ("labels", "scores") and (name not in terms or bool(classify_output_name(name)))
            for name, role in zip(header, roles, strict=True)
        )
        term_count = sum(
            name in terms
            and role not in ("id", "other")
            and not classify_output_name(name)
            and find_class_in_name(name, self.predictor.label_encoder) is None
            for name, role in zip(header, roles, strict=True)
        )
        output_count = sum(role in ("labels", "scores") for role in roles)
        if term_count > max(named_count, output_count - term_count):
            return True
        return output_count == 0 and roles.count("numbers") != 1

    def _reject_ambiguous_columns(self, header: list[str], roles: list[ColumnRole]) -> None:
        """Raise ValueError for a column of numbers with an unknown name, beside other outputs."""
        output_count = sum(role in ("labels", "scores", "numbers") for role in roles)
        if "numbers" in roles and output_count > 1:
            name = header[roles.index("numbers")]
            method = next(
                m
                for m in ("predict_proba", "decision_function", "predict")
                if m in self.predictor.model.methods
            )
            flags = f"{format_output_flag(name, method)} or {format_output_flag(name, IGNORE)}"
            raise ValueError(f"its column {name!r} may or may not hold scores. Add {flags}")

    def _sort_by_id(
        self, records: list[Record], index: int, header: list[str]
    ) -> tuple[list[Record], str]:
        """Return (`records` in corpus order, a phrase on how the ids in column `index` matched).

        Raise ValueError if an id is repeated, or the ids do not match the documents unambiguously.
        """
        ids = [str(record.fields[index]) for record in records]
        if len(set(ids)) < len(ids):
            raise ValueError(f"its column {header[index]!r} repeats a document")
        document_indices, matching = self.documents.match_ids(ids, id_column=header[index])
        return [records[row] for row in np.argsort(document_indices)], matching


def _is_id_name(name: str) -> bool:
    """Return whether the column `name` is empty, or an ASCII name for a document id or index.

    A non-ASCII name is excluded because it may normalize to "", as an unnamed index does.
    """
    return not name or (
        name.isascii()
        and normalize_column_name(name) in (*ID_COLUMN_NAMES, *UNNAMED_INDEX_NAMES[1:])
    )


def _read_scores(name: str, index: int, records: Sequence[Record]) -> tuple[Output, bool]:
    """Return (field `index` of `records` as the score Output `name`, whether it is float32).

    A blank is NaN, and the Output has its printed digits. Raise ValueError for a non-number.
    """
    parser = NumberParser()
    fields = ((record.fields[index], record.line_number) for record in records)
    values = np.array(
        [
            nan if field in BLANK_VALUES else parser.parse_number(field, line)
            for field, line in fields
        ]
    )
    is_float32, digits = parser.infer_precision(values)
    output = parse_output(name, "scores", values)
    return output._replace(printed_digits=(digits.decimals, digits.significant)), is_float32
