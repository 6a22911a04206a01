"""Convert the arguments that several commands share to a config, a corpus and output paths."""

import sys
from argparse import Namespace
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from tfidf_spec.core.bounds import Bounds
from tfidf_spec.core.columns import Columns
from tfidf_spec.core.config import OVERRIDE_KEYS, Config, load_config
from tfidf_spec.core.errors import SpecError
from tfidf_spec.core.formula import FormulaConfig
from tfidf_spec.core.options import TEXT_OPTIONS, convert_python_options, parse_assignment
from tfidf_spec.readers.corpus import Corpus, parse_delimiter
from tfidf_spec.readers.count_corpus import CountCorpus
from tfidf_spec.readers.count_tables import read_count_table
from tfidf_spec.targets.resolution import TABLE_SUFFIXES, has_suffix

INPUT_ARGUMENTS = ("corpus", "config", "target", "model", "terms")


def build_config(arguments: Namespace, is_writing_deviations: bool = False) -> Config:
    """Return the config file's settings, overridden by `arguments`; --counts sets input=counts.

    With `is_writing_deviations`, the file may be missing and its deviations are not validated.
    Raise SpecError for an invalid setting, --counts with --model or --input text, or --output or a
    bound without --model.
    """
    values = vars(arguments)
    overrides = {key: values.get(key) for key in (*OVERRIDE_KEYS, *Bounds.__struct_fields__)}
    outputs = values.get("output", [])
    if values.get("counts"):
        if values.get("model") or overrides["input"] == "text":
            other = "--model" if values.get("model") else "--input text"
            raise SpecError(f"{other} needs a corpus of text, so it cannot be used with --counts")
        overrides["input"] = "counts"
    has_bounds = any(overrides[key] is not None for key in Bounds.__struct_fields__)
    if (has_bounds or outputs) and not arguments.model:
        raise SpecError(f"{'--output' if outputs else 'a bound on flips or scores'} needs --model")
    return load_config(arguments.config, arguments.set, is_writing_deviations, outputs, **overrides)


def build_formula_config(arguments: Namespace) -> Config:
    """Return the config of `arguments`, as `build_config` does if --config is given.

    Otherwise it has only the --set options and the formula, which the flags or the default config
    file select. Raise SpecError if a setting is invalid.
    """
    if arguments.config:
        return build_config(arguments)
    formula_config = build_config(arguments, is_writing_deviations=True).formula_config
    return load_config("", arguments.set, False, **formula_config._asdict())


def build_python_config(
    base: Config,
    profile: str | None,
    tf: str | None,
    idf: str | None,
    outputs: Mapping[str, str] | None,
    input_kind: str | None,
    options: Mapping[str, Any],
) -> Config:
    """Return a copy of `base` with the formula, `outputs`, input and `options` of a Python call.

    `outputs` and `options` are merged into those of `base`, and None keeps its value. The option
    "norm" goes into the formula if `tf` or `idf` is given, or if it has a hyphen, as in
    "l2-before-idf".
    """
    options = dict(options)
    overrides = {"profile": profile, "tf": tf, "idf": idf}
    # As on the command line, the norm is part of a formula that is given by expressions.
    has_expressions = tf is not None or idf is not None or "-" in str(options.get("norm"))
    if has_expressions and "norm" in options:
        overrides["norm"] = options.pop("norm") or "none"
    values: dict[str, Any] = base.formula_config._asdict()
    values |= {name: value for name, value in overrides.items() if value is not None}
    config = replace(
        base,
        formula_config=FormulaConfig(**values),
        outputs={**base.outputs, **(outputs or {})},
        input=input_kind or base.input,
    )
    return config.with_options(convert_python_options(options))


def open_corpus(arguments: Namespace, columns: Columns | None = None) -> Corpus | CountCorpus:
    """Return the corpus at the path `arguments.corpus`, or in stdin if that is "-".

    It is a CountCorpus with --counts. `columns` are the input columns of a model that takes a
    table. Only a text corpus in a file is streamed, by `compare` with --model and a target that is
    not a table; any other is read into memory. Raise SpecError if it is unreadable or invalid.
    """
    source = sys.stdin.buffer.read() if arguments.corpus == "-" else Path(arguments.corpus)
    if arguments.counts:
        return _open_count_corpus(arguments, source)
    has_model = arguments.command == "compare" and arguments.model
    is_streamed = has_model and not has_suffix(arguments.target, *TABLE_SUFFIXES)
    return Corpus(
        source, arguments.column, arguments.delimiter, arguments.encoding, not is_streamed, columns
    )


def get_target_terms_file(arguments: Namespace) -> str | None:
    """Return --terms, or None if it names the columns of a .npz corpus of counts instead."""
    is_for_corpus = arguments.counts and has_suffix(arguments.corpus, ".npz")
    return None if is_for_corpus else arguments.terms


def _open_count_corpus(arguments: Namespace, source: Path | bytes) -> CountCorpus:
    """Return the table of counts in `source`. Raise SpecError if it is invalid.

    Also raise it for --column, and for a --set of an option that applies only to text. The option
    analyzer is allowed, since it decides whether the whitespace around a term is padding.
    """
    options = dict(map(parse_assignment, arguments.set))
    unusable = [f"--set {name}" for name in options if name in TEXT_OPTIONS and name != "analyzer"]
    if arguments.column:
        unusable.append("--column")
    if unusable:
        raise SpecError(f"{unusable[0]} applies to text, so it cannot be used with --counts")
    return read_count_table(
        source,
        Path(arguments.terms) if arguments.terms else None,
        parse_delimiter(arguments.delimiter),
        arguments.encoding,
        strip_terms=options.get("analyzer", "word") == "word",
    )


def reject_overwriting_inputs(arguments: Namespace, output_path: str | None) -> None:
    """Raise SpecError if `output_path` is the same file as an input of the command."""
    if not output_path or not Path(output_path).exists():
        return
    for name in INPUT_ARGUMENTS:
        input_path = vars(arguments).get(name)
        if input_path and Path(input_path).exists() and Path(input_path).samefile(output_path):
            raise SpecError(f"{output_path} is an input of this command; write to another file")
