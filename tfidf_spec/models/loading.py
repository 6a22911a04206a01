"""Load a fitted model from a pickle, a JSON file, module:name or the object itself."""

import json
import os
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from scipy.sparse import csr_matrix

from tfidf_spec.core.columns import Columns, build_inputs, get_text_columns
from tfidf_spec.core.config import Config
from tfidf_spec.core.display import format_keyword_arguments
from tfidf_spec.core.errors import SpecError, describe_error
from tfidf_spec.core.formula import FormulaConfig
from tfidf_spec.core.options import expand_stop_words, is_same_value
from tfidf_spec.core.result import TransformResult
from tfidf_spec.models.exported_vocabulary import describe_assumptions, parse_exported_vocabulary
from tfidf_spec.models.input_columns import activate_with_inferred_columns
from tfidf_spec.models.instrumentation import Inference, InstrumentedModel
from tfidf_spec.models.model_file import parse_model_file
from tfidf_spec.models.sample import ModelSample, VectorizerSample, build_sample_documents
from tfidf_spec.models.vectorizer_spec import (
    VectorizerSpec,
    create_unreachable_spec,
    describe_vectorizer,
)
from tfidf_spec.targets.estimator import PROBE_DOCUMENTS
from tfidf_spec.targets.inspection import is_factory
from tfidf_spec.targets.resolution import (
    PICKLE_SUFFIXES,
    describe_target,
    has_suffix,
    record_version_warnings,
    resolve_target,
)

MODEL_SOURCES = f"a file ({', '.join(PICKLE_SUFFIXES)}, .json) or module:name"


@dataclass(frozen=True)
class FittedModel:
    name: str
    vectorizers: list[VectorizerSpec]  # one with no terms if none can be reached
    instrumented: InstrumentedModel | None = None  # None for a JSON file
    notes: list[str] = field(default_factory=list)  # for the verdict
    has_own_settings: bool = True  # False if its formula and options are the user's settings

    @property
    def columns(self) -> Columns:
        """The input columns by name; {} for a model over plain text or a JSON file."""
        return self.instrumented.columns if self.instrumented else {}

    @cached_property
    def sample(self) -> ModelSample:
        """A ModelSample: inputs made of known words, and each vectorizer's features for them.

        It also has the model's input columns, and whether it predicts or has later steps.
        """
        inputs = self._build_sample_inputs()
        if self.instrumented is None:
            model = self.vectorizers[0].reference_model
            features = [
                TransformResult.from_rows(model.terms, None, model.transform(inputs)).to_sparse()
            ]
            predicts, has_later_steps = False, False
        else:
            inference = Inference(self.instrumented, inputs)
            features = [inference.get_features(i) for i in range(len(self.instrumented.hooks))]
            predicts = self.instrumented.predicts
            has_later_steps = predicts or not self.instrumented.returns_features("transform")
        vectorizers = [
            VectorizerSample(csr_matrix(matrix), bool(spec.options.get("norm", True)), spec.column)
            for matrix, spec in zip(features, self.vectorizers, strict=False)
        ]
        return ModelSample(inputs, self.columns, vectorizers, predicts, has_later_steps)

    def _build_sample_inputs(self) -> list[Any]:
        """Return inputs in which each text has words of every vectorizer that reads it."""
        documents_by_column: dict[str | None, list[list[str]]] = {}
        for spec in self.vectorizers:
            documents = build_sample_documents(spec.words or spec.terms)
            documents_by_column.setdefault(spec.column, []).append(documents)
        texts = {
            column: [" ".join(parts) for parts in zip(*documents, strict=True)]
            for column, documents in documents_by_column.items()
        }
        if not self.columns:
            return texts[None]
        [defaults] = build_inputs([""], self.columns)
        rows = zip(*texts.values(), strict=True)
        return [defaults | dict(zip(texts, row, strict=True)) for row in rows]


def load_model(source: Any, config: Config | None = None) -> FittedModel:
    """Return the fitted model in a pickle or .json path, a module:name, an object or a factory.

    A mapping is taken as the content of a .json file. Only an exported vocabulary uses `config`,
    for its formula and options; None means the defaults. Raise SpecError with the cause on any
    failure, and for an .onnx path.
    """
    source = os.fspath(source) if isinstance(source, os.PathLike) else source
    name = describe_target(source)
    try:
        if has_suffix(source, ".onnx"):
            raise SpecError("an export is the target; the model is what it was exported from")
        if has_suffix(source, ".json"):
            return _parse_json_model(name, _read_json(Path(source)), config)
        if isinstance(source, Mapping):
            return _parse_json_model(name, source, config)
        with record_version_warnings(name) as notes:
            loaded = resolve_target(source, MODEL_SOURCES) if isinstance(source, str) else source
            model = InstrumentedModel(loaded() if is_factory(loaded) else loaded)
            activate_with_inferred_columns(model)
        return FittedModel(name, _describe_vectorizers(model), model, notes)
    except Exception as error:
        cause = getattr(error, "strerror", None) or describe_error(error)
        raise SpecError(f"cannot load the model {name}: {cause}") from None


def apply_model_settings(config: Config, spec: VectorizerSpec, model_name: str) -> Config:
    """Return `config` with its formula and options replaced by those of `spec`.

    Raise SpecError if it has another non-default formula, or excludes an option value of `spec`.
    """
    if config.formula_config not in (FormulaConfig(), spec.formula_config):
        raise SpecError(f"{model_name} follows {spec.formula_config}, not {config.formula_config}")
    for name, value in expand_stop_words(spec.options).items():
        configured = [
            expand_stop_words({name: item})[name] for item in config.options.get(name, [value])
        ]
        if not any(is_same_value(value, item) for item in configured):
            setting = format_keyword_arguments({name: spec.options[name]})
            raise SpecError(f"{model_name} has {setting}, which the settings contradict")
    options = {name: [value] for name, value in spec.options.items()}
    return replace(config, formula_config=spec.formula_config, options=options)


def _read_json(path: Path) -> Any:
    """Return the decoded file at `path`. Raise OSError, or SpecError if it is not JSON."""
    try:
        return json.loads(path.read_bytes())
    except ValueError as error:
        raise SpecError(f"it is not valid JSON: {error}") from None


def _parse_json_model(name: str, content: Any, config: Config | None) -> FittedModel:
    """Return the model in `content`: a decoded model.json, or an exported vocabulary.

    The latter has the settings of `config`, or the defaults. Raise SpecError if it is neither.
    """
    keys = content if isinstance(content, Mapping) else {}
    if "vocabulary" in keys:
        config = config or Config()
        spec = parse_exported_vocabulary(content, config)
        notes = describe_assumptions(name, content, spec, config)
        return FittedModel(name, [spec], notes=notes, has_own_settings=False)
    if "format" in keys or "terms" in keys:
        return FittedModel(name, [parse_model_file(content)])
    raise SpecError(
        'it is neither {"vocabulary": ..., "idf": [...]} nor the model.json that `vectors --model`'
        " writes"
    )


def _describe_vectorizers(model: InstrumentedModel) -> list[VectorizerSpec]:
    """Return a spec for each hook of `model`, or one spec with no terms if it has no hooks.

    Raise SpecError if it takes a table with no text column.
    """
    text_columns = get_text_columns(model.columns)
    if model.columns and not text_columns:
        raise SpecError(f"none of its columns takes text: {', '.join(model.columns)}")
    if not model.hooks:
        return [create_unreachable_spec(text_columns[0] if text_columns else None)]
    inference = Inference(model, build_inputs(PROBE_DOCUMENTS, model.columns))
    return [
        replace(
            describe_vectorizer(hook, inference.get_features(index)),
            label=_get_vectorizer_label(model, index),
            column=hook.column,
        )
        for index, hook in enumerate(model.hooks)
    ]


def _get_vectorizer_label(model: InstrumentedModel, index: int) -> str:
    """Return the "/"-joined branch path of hook `index`, plus `index` + 1 if empty or shared.

    Return "" for the only vectorizer of a model over plain text.
    """
    if len(model.hooks) == 1 and not model.columns:
        return ""
    path = model.hooks[index].path
    if path and [hook.path for hook in model.hooks].count(path) == 1:
        return "/".join(path)
    return f"{'/'.join(path)} {index + 1}".strip()
