"""The notes on the output mapping. A closer match is only a hint, and never changes a verdict."""

from collections.abc import Sequence
from contextlib import suppress

from scipy.sparse import issparse

from tfidf_spec.comparison.tolerance import Precision
from tfidf_spec.core.errors import MalformedResult
from tfidf_spec.core.output import Output
from tfidf_spec.core.result import TransformResult
from tfidf_spec.models.instrumentation import Inference
from tfidf_spec.models.output_comparison import OutputComparator
from tfidf_spec.models.output_mapping import (
    FEATURES,
    IGNORE,
    MappingError,
    OutputMapper,
    format_output_flag,
)


class MappingHints:
    def __init__(self, mapper: OutputMapper) -> None:
        """Start with no hints on the outputs that `mapper` maps."""
        self.mapper = mapper
        self._hints: dict[str, str | None] = {}  # by the name of an output that mismatches

    def list_notes(self) -> list[str]:
        """Return sentences on the mapped outputs, the ignored outputs and the hints, if any."""
        methods = self.mapper.methods
        mapped = [f"{name}={m}" for name, m in methods.items() if m not in (FEATURES, IGNORE)]
        ignored = [name for name, method in methods.items() if method == IGNORE]
        notes = [f"Outputs: {', '.join(mapped)}."] if mapped else []
        if ignored:
            notes.append(f"Outputs not compared: {', '.join(ignored)}.")
        return notes + [hint for hint in self._hints.values() if hint]

    def examine_outputs(
        self, inference: Inference, outputs: Sequence[Output], precision: Precision
    ) -> None:
        """Look for a hint for each output without --output, when it first mismatches `inference`.

        The recorded hint names a method of the model that the output equals, or suggests ignoring
        one of several label outputs. Otherwise there is none.
        """
        assert self.mapper.predictor is not None
        comparator = OutputComparator(self.mapper.predictor)
        for output in outputs:
            if output.name in self._hints or output.name in self.mapper.declared:
                continue
            if not comparator.compare_output(inference, output, precision):
                continue
            self._hints[output.name] = None
            if output.kind == "labels":
                if sum(other.kind == "labels" for other in outputs) > 1:
                    flag = format_output_flag(output.name, IGNORE)
                    self._hints[output.name] = f"If {output.name} is not a prediction, add {flag}."
            elif method := self._find_matching_method(inference, output, precision):
                self._record_match(output.name, method)

    def examine_rows(
        self, inference: Inference, result: TransformResult, precision: Precision
    ) -> None:
        """Record a hint if the rows of `result` equal the output of a transform of the model.

        Do nothing if they have no name or width, were examined before, or are mapped by --output.
        """
        name = result.rows_name
        if name and result.width and name not in self._hints and name not in self.mapper.declared:
            self._hints[name] = None
            output = Output(name, "features", result.to_sparse())
            if method := self._find_matching_method(inference, output, precision):
                self._record_match(name, method)

    def _find_matching_method(
        self, inference: Inference, output: Output, precision: Precision
    ) -> str | None:
        """Return the first --output method for which `output` matches `inference`, or None.

        "predict" is never tried. For sparse values, only the transform methods are.
        """
        assert self.mapper.predictor is not None
        predictor = self.mapper.predictor
        methods = [method for method in self.mapper.list_methods() if method != "predict"]
        if output.values.shape[1] == 1:
            methods += [f"predict_proba:{name}" for name in predictor.classes]
        if issparse(output.values):
            methods = [method for method in methods if method.startswith("transform")]
        unmapped = output._replace(classes=(), columns=None)
        for method in methods:
            with suppress(MappingError, MalformedResult):
                candidate = self.mapper.apply_method(unmapped, method)
                if not OutputComparator(predictor).compare_output(inference, candidate, precision):
                    return method
        return None

    def _record_match(self, name: str, method: str) -> None:
        """Store the hint that output `name` equals the model's `method`, with the --output flag."""
        flag = format_output_flag(name, method)
        self._hints[name] = (
            f"The output {name} equals the model's {method}. If that is intended, add {flag}."
        )
