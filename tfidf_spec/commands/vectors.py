"""`tfidf-spec vectors`: export the fixed cases as JSON test vectors, for a CI without Python."""

from argparse import Namespace
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, Final, Literal

import msgspec
from msgspec import Struct

from tfidf_spec.cases.catalogue import CASE_GROUPS, MODEL_CATEGORIES, CaseGroup, ConformanceCase
from tfidf_spec.cases.constraints import CaseConstraints
from tfidf_spec.commands.arguments import build_formula_config
from tfidf_spec.commands.model_check import get_verified_vectorizer
from tfidf_spec.comparison.oracle import Oracle
from tfidf_spec.comparison.tolerance import BASE_TOLERANCE, MAX_RELATIVE_TOLERANCE, UNIT_ROUNDOFF
from tfidf_spec.core.config import Config
from tfidf_spec.core.errors import SpecError
from tfidf_spec.core.files import write_files_atomically
from tfidf_spec.core.options import expand_stop_words
from tfidf_spec.core.protocol import WireOptions, encode_options
from tfidf_spec.core.rules import RULES
from tfidf_spec.models.loading import FittedModel, apply_model_settings, load_model
from tfidf_spec.models.model_file import ModelFile, to_model_file
from tfidf_spec.targets.child_process import install_termination_handlers

FORMAT_NAME: Final = "tfidf-spec-vectors"
FORMAT_VERSION: Final = 1
MODEL_FILE_NAME = "model.json"
# An exported file starts with one of these, apart from whitespace.
FILE_SIGNATURES = (b'{"format":"tfidf-spec-vectors"', b'{"format":"tfidf-spec-model"')
SIGNATURE_READ_BYTES = 100
# The limits without --large, which keep an export small enough to commit.
MAX_EXPORT_BYTES = 4_900_000
MAX_CASE_SIZE = MAX_EXPORT_BYTES // 20
# Cases that are count matrices or call sequences, need a predictor, or run only with --thorough.
EXCLUDED_CATEGORIES = ("counts", "state", "predict", "thorough")
COMPARISON_INSTRUCTIONS = [
    "Fit on `fit` with `options`, then transform `transform`. An absent option has its default.",
    "If the index names a `model`, load that in place of fitting. Its terms are then the columns.",
    "If `expected` is null, the input must be rejected.",
    "The terms must be the same set, and in the same order if `options` has a `vocabulary`.",
    "Match weights by term. An absent term is 0. NaN, infinity and a repeated term are failures.",
    "There must be one row for each document.",
    "In row i, a weight may differ from an expected w by (base + per_size * sizes[i]) * |w|.",
    "That factor of |w| is at most `cap`.",
    "Where 0 is expected, the size of a weight may be at most base.",
    "An idf may differ from an expected v by base * max(|v|, 1).",
]

# The names, fields and docstrings of the following structs are exported in schema.json.


class Values(Struct):
    terms: list[str]  # empty in the export of a model
    idf: list[float] | None
    rows: list[dict[str, float]]
    sizes: list[float]  # for each row, the multiplier of `Tolerance.per_size`


class Vector(Struct):
    id: str
    rule: str
    options: WireOptions
    fit: list[str]
    transform: list[str]
    expected: Values | None  # None if the input must be rejected


class File(Struct):
    format: Literal["tfidf-spec-vectors"]
    version: Literal[1]


class Vectors(File):
    vectors: list[Vector]


class Tolerance(Struct):
    base: float
    per_size: float
    cap: float = MAX_RELATIVE_TOLERANCE


class Index(File):
    profile: str
    files: list[str]
    defaults: WireOptions
    comparison: list[str]
    tolerance: dict[str, Tolerance]  # by precision
    rules: dict[str, str]  # statements by rule id
    formula: dict[str, str] = {}  # overrides of the profile's tf, idf and norm
    model: str | None = None  # the name of the model file, in the export of a model


def run(arguments: Namespace) -> int:
    """Export the vectors that `arguments` select, print their count, and return exit status 0."""
    install_termination_handlers()
    config = build_formula_config(arguments)
    model = load_model(arguments.model, config) if arguments.model else None
    for note in model.notes if model else ():
        print(note)
    vector_count = export_vectors(Path(arguments.output_directory), config, model, arguments.large)
    model_note = "the model and " if model else ""
    print(f"Wrote {model_note}{vector_count:,} vectors to {arguments.output_directory}.")
    return 0


def export_vectors(
    output_directory: Path, config: Config, model: FittedModel | None = None, large: bool = False
) -> int:
    """Write the vector files, index.json and schema.json, and return the number of vectors.

    With `model`, also write model.json, and compute the expected values from its vocabulary and
    idf. Unless `large`, only the smallest vectors within MAX_EXPORT_BYTES are written. Raise
    SpecError, and write nothing, if `model` cannot be exported or fails verification, or if a file
    that is not from an earlier export would be overwritten.
    """
    vectorizer = None
    if model:
        vectorizer = get_verified_vectorizer(model, "written as JSON", ["every-term"])
        config = apply_model_settings(config, vectorizer, model.name)
    constraints = CaseConstraints.create_unrestricted(config.formula, config.options)
    if vectorizer:
        constraints = replace(constraints, model_vocabulary=vectorizer.terms)
    oracle = Oracle(config.formula, vectorizer.reference_model if vectorizer else None)

    groups_by_file: dict[str, list[CaseGroup]] = {}
    for group in CASE_GROUPS.values():
        file_name = _get_file_name(group, constraints)
        if file_name and (not model or group.category in MODEL_CATEGORIES):
            groups_by_file.setdefault(file_name, []).append(group)

    index = _build_index(config, constraints, list(groups_by_file), has_model=bool(model))
    content_by_file: dict[str, object] = {"schema.json": build_schema(), "index.json": index}
    if vectorizer:
        content_by_file[MODEL_FILE_NAME] = to_model_file(vectorizer)
    _reject_unrelated_files(output_directory, [*content_by_file, *groups_by_file])

    vectors_by_file = {
        file_name: _build_vectors(groups, constraints, oracle, large)
        for file_name, groups in groups_by_file.items()
    }
    if not large:
        vectors_by_file = _select_smallest_vectors(vectors_by_file)
    for file_name, vectors in vectors_by_file.items():
        content_by_file[file_name] = Vectors(FORMAT_NAME, FORMAT_VERSION, vectors)
    write_files_atomically(
        {
            output_directory / file_name: _encode_json(content)
            for file_name, content in content_by_file.items()
        }
    )
    return sum(map(len, vectors_by_file.values()))


def build_schema() -> dict[str, Any]:
    """Return the JSON Schema that the index, the vector files and the model file satisfy."""
    file_schemas, definitions = msgspec.json.schema_components([Index, Vectors, ModelFile])
    return {
        "format": FORMAT_NAME,
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "anyOf": file_schemas,
        "$defs": definitions,
    }


def _build_index(
    config: Config, constraints: CaseConstraints, file_names: list[str], has_model: bool
) -> Index:
    """Return the content of index.json for an export with the vector files `file_names`."""
    return Index(
        FORMAT_NAME,
        FORMAT_VERSION,
        profile=config.formula_config.profile,
        files=file_names,
        defaults=encode_options(constraints.default_options),
        comparison=COMPARISON_INSTRUCTIONS,
        tolerance={
            precision: Tolerance(base_tolerance, UNIT_ROUNDOFF[precision])
            for precision, base_tolerance in BASE_TOLERANCE.items()
        },
        rules={
            rule.id: rule.statement
            for rule in RULES.values()
            if rule.applies_to_formula(config.formula) and rule.stage != "predict"
        },
        formula=config.formula_config.get_overrides(),
        model=MODEL_FILE_NAME if has_model else None,
    )


def _get_file_name(group: CaseGroup, constraints: CaseConstraints) -> str | None:
    """Return the file name for the vectors of `group`, usually "<category>.json", or None.

    It is "tables.json" for text, and "<group id>.json" for combinations. None means not exported:
    EXCLUDED_CATEGORIES, the "at-once" combinations, and settings if no option is configured.
    """
    if group.category in EXCLUDED_CATEGORIES:
        return None
    if group.category == "settings" and not constraints.configured_values:
        return None
    if group.category == "combinations":
        return None if group.id.endswith("at-once") else f"{group.id}.json"
    if group.category == "text":
        return "tables.json"
    return f"{group.category}.json"


def _reject_unrelated_files(output_directory: Path, file_names: Iterable[str]) -> None:
    """Raise SpecError if writing `file_names` in `output_directory` would replace a non-export.

    A symlink, a directory or an unreadable file also raises. An absent file does not.
    """
    try:
        for file_name in file_names:
            path = output_directory / file_name
            if not _is_safe_to_overwrite(path):
                raise SpecError(f"{path} is not an exported file; nothing was written")
    except OSError as error:
        raise SpecError(f"cannot write to {output_directory}: {error.strerror}") from None


def _is_safe_to_overwrite(path: Path) -> bool:
    """Return whether `path` is absent, or is an exported file, even a reformatted one.

    An export is recognized by FILE_SIGNATURES. A symlink or a directory is never safe.
    """
    if path.is_symlink() or path.is_dir():
        return False
    if not path.exists():
        return True
    with path.open("rb") as file:
        prefix = file.read(SIGNATURE_READ_BYTES)
    return b"".join(prefix.split()).startswith(FILE_SIGNATURES)


def _build_vectors(
    groups: Iterable[CaseGroup], constraints: CaseConstraints, oracle: Oracle, large: bool
) -> list[Vector]:
    """Return a vector for each exportable case of `groups`, below MAX_CASE_SIZE unless `large`."""
    vectors = []
    for group in groups:
        for conformance_case in group.build_cases(constraints):
            if not large and conformance_case.case.size >= MAX_CASE_SIZE:
                continue
            if vector := _build_vector(oracle, conformance_case):
                vectors.append(vector)
    return vectors


def _build_vector(oracle: Oracle, conformance_case: ConformanceCase) -> Vector | None:
    """Return the vector of `conformance_case`, with expected values from `oracle`.

    `expected` is None if the case expects a rejection. Return None if the case sets `dtype`, or
    expects values but transforms nothing, has tied terms, or makes `oracle` raise ValueError.
    """
    case = conformance_case.case
    if "dtype" in case.options:
        return None
    values = None
    if not conformance_case.expects_rejection:
        if not case.transform:
            return None
        try:
            expected = oracle.compute_expected(case)
        except ValueError:
            return None
        if expected.has_tied_terms:
            return None
        # The format has one size per row, so it includes the largest condition number of any term.
        condition_numbers = expected.condition_numbers
        max_condition_number = 0 if condition_numbers is None else condition_numbers.max()
        values = Values(
            terms=[] if oracle.fitted_model else expected.terms,
            idf=None if expected.idf is None or oracle.fitted_model else expected.idf.tolist(),
            rows=expected.rows,
            sizes=(expected.rounding_counts + max_condition_number).tolist(),
        )
    return Vector(
        id=conformance_case.id,
        rule=conformance_case.rule_id,
        options=encode_options({} if oracle.fitted_model else expand_stop_words(case.options)),
        fit=list(case.fit),
        transform=list(case.transform),
        expected=values,
    )


def _select_smallest_vectors(
    vectors_by_file: Mapping[str, list[Vector]],
) -> dict[str, list[Vector]]:
    """Keep the smallest vectors whose JSON totals at most MAX_EXPORT_BYTES, in original order."""
    byte_count_by_id = {
        vector.id: len(msgspec.json.encode(vector))
        for vectors in vectors_by_file.values()
        for vector in vectors
    }
    selected_ids = set()
    total_bytes = 0
    for vector_id in sorted(byte_count_by_id, key=byte_count_by_id.__getitem__):
        total_bytes += byte_count_by_id[vector_id]
        if total_bytes > MAX_EXPORT_BYTES:
            break
        selected_ids.add(vector_id)
    return {
        file_name: [vector for vector in vectors if vector.id in selected_ids]
        for file_name, vectors in vectors_by_file.items()
    }


def _encode_json(content: object) -> bytes:
    """Encode `content` with each vector on its own line, so that two exports can be diffed."""
    return msgspec.json.encode(content).replace(b'{"id":"', b'\n{"id":"') + b"\n"
