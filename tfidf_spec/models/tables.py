"""A stored table of weights or predictions, as an artefact of a fitted model."""

from collections.abc import Mapping

from tfidf_spec.core.errors import SpecError
from tfidf_spec.models.loading import FittedModel
from tfidf_spec.models.prediction_table import PredictionTableReader
from tfidf_spec.readers.numbers import ParsedTable
from tfidf_spec.readers.sheets import Sheet
from tfidf_spec.readers.tables import RecordedTarget, TableSource, load_table


def open_model_table(
    source: TableSource, model: FittedModel, declared_outputs: Mapping[str, str]
) -> RecordedTarget:
    """Read the table of weights or predictions in `source`, and return a target that replays it.

    `declared_outputs` has the user's method by column name. Raise SpecError if the weights are
    keyed by term and `model` has several vectorizers.
    """

    def parse_sheet(sheet: Sheet) -> ParsedTable:
        """Parse `sheet` as predictions if the model can run and it has those, else as weights."""
        if model.instrumented is None:
            return source.read_weights(sheet)
        content = PredictionTableReader(model, declared_outputs, source.documents).read_table(sheet)
        return content if isinstance(content, ParsedTable) else source.read_weights(content)

    table = load_table(source, parse_sheet)
    if table.result.has_features and table.result.width is None:
        if len(model.vectorizers) > 1:
            raise SpecError("the model has several vectorizers, so store its features as .npz")
        terms = table.term_columns or model.vectorizers[0].terms
        table = table._replace(result=table.result.with_terms(terms))
    return RecordedTarget(source.path, table, is_built_in=True)
