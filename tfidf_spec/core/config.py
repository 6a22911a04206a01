"""Load and validate the user's settings from a TOML file and from command-line overrides."""

import re
import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from tfidf_spec.core.bounds import Bounds
from tfidf_spec.core.display import format_keyword_arguments, truncate_text
from tfidf_spec.core.errors import SpecError
from tfidf_spec.core.formula import FormulaConfig
from tfidf_spec.core.options import (
    WORD_LIST_OPTIONS,
    OptionValues,
    build_reference,
    convert_json_value,
    parse_assignment,
)
from tfidf_spec.core.output import METHOD_PATTERN, METHOD_SYNTAX, parse_output_assignment
from tfidf_spec.core.rules import RULES
from tfidf_spec.reference import Formula
from tfidf_spec.reference.vocabulary import list_fixed_terms

TOOL_NAME = "tfidf-spec"
# The settings that a command-line flag of the same name overrides.
OVERRIDE_KEYS = ("profile", "tf", "idf", "norm", "input", "timeout", "max_reply_mb")
INPUT_KINDS = ("text", "counts")
ROW_FINGERPRINT_PATTERN = r"[0-9a-f]+:-?\d+(?:\.\d+)?(?:e[-+]\d+)?"
DEFAULT_MAX_REPLY_MB = 256.0
MAX_LIMIT = 100_000  # the largest valid `timeout` and `max_reply_mb`
MAX_DISPLAYED_OPTION_LENGTH = 70
MAX_ERROR_MESSAGE_LENGTH = 400
MIN_TOOL_NAME_SIMILARITY = 0.7  # the difflib ratio from which a name is a misspelled TOOL_NAME

Limit = Annotated[float, Meta(gt=0, le=MAX_LIMIT)]


class Deviation(Struct, frozen=True, forbid_unknown_fields=True):
    """A known deviation: one [[deviations]] entry of the config. Field names are TOML keys."""

    rule: str
    reason: str
    target: str | None = None  # None applies the entry to every target
    cases: list[str] = []  # ids of the failing cases; empty in a version-1 entry
    answers: str = ""  # the catalogue revision, a colon, and digests of the accepted results
    mistake: str | None = None  # the reference mutation that reproduces the deviation
    example: str | None = None  # a case as JSON, in an entry written by `compare` 0.4
    rows: str = ""  # space-separated fingerprints of the rows that `compare` accepts

    def __post_init__(self) -> None:
        """Raise ValueError if `rows` contains a malformed fingerprint."""
        fingerprints = self.rows.split()
        if not all(re.fullmatch(ROW_FINGERPRINT_PATTERN, item) for item in fingerprints):
            raise ValueError("`rows` is damaged; remove the entry and use --write-deviations")

    @property
    def is_for_corpus(self) -> bool:
        """Whether the entry has `example` or `rows`, and so applies only to `compare`."""
        return bool(self.example or self.rows)

    @property
    def is_version_1(self) -> bool:
        """Whether the entry has the first format, with no cases, mutation, example or rows."""
        return not (self.cases or self.mistake or self.is_for_corpus)

    @property
    def revision(self) -> int | None:
        """The case catalogue revision stored in `answers`; None if absent or `cases` is empty."""
        prefix = self.answers.partition(":")[0]
        return int(prefix) if prefix.isdecimal() and self.cases else None


class _FormulaTable(Struct, frozen=True, forbid_unknown_fields=True):
    """The schema of the [formula] table. None keeps the profile's component."""

    tf: str | None = None
    idf: str | None = None
    norm: str | None = None


class _FileSettings(Struct, frozen=True, forbid_unknown_fields=True, rename="kebab"):
    """The schema of the settings in a config file."""

    profile: str = "sklearn"
    formula: _FormulaTable = _FormulaTable()
    input: str = "text"
    timeout: Limit | None = None
    max_reply_mb: Limit = DEFAULT_MAX_REPLY_MB
    options: dict[str, Any] = {}
    deviations: list[Deviation] = []
    bounds: Bounds = Bounds()
    outputs: dict[str, str] = {}


@dataclass(frozen=True)
class Config:
    """The effective settings of a run."""

    formula_config: FormulaConfig = field(default_factory=FormulaConfig)
    # The values to check, by option name. An absent option is unrestricted.
    options: dict[str, list[Any]] = field(default_factory=dict)
    deviations: list[Deviation] = field(default_factory=list)
    # In seconds. None means 15 for an external program, and no timeout for a Python target.
    timeout: float | None = None
    max_reply_mb: float = DEFAULT_MAX_REPLY_MB
    # The path of the config file, if it contained any settings.
    source: str | None = None
    # The --config, --input and --set flags that reproduce `options` in another command.
    flags: tuple[str, ...] = ()
    # Whether this run rewrites the deviations in the config file.
    is_writing_deviations: bool = False
    bounds: Bounds = field(default_factory=Bounds)
    # The model method that each output is compared with, by output name.
    outputs: Mapping[str, str] = field(default_factory=dict)
    # What a class takes. An adapter or a program declares that itself.
    input: str = "text"

    def __post_init__(self) -> None:
        """Raise SpecError unless `input` is "text" or "counts" and `outputs` has valid methods."""
        if self.input not in INPUT_KINDS:
            raise SpecError(f"input must be {' or '.join(INPUT_KINDS)}, not {self.input!r}")
        for name, method in self.outputs.items():
            if not re.fullmatch(METHOD_PATTERN, str(method)):
                raise SpecError(f"the output {name!r} has {method!r}; METHOD is {METHOD_SYNTAX}")

    @cached_property
    def formula(self) -> Formula:
        """The formula built from `formula_config`. Raises SpecError if that is invalid."""
        return self.formula_config.build_formula()

    def with_options(self, options: OptionValues) -> "Config":
        """Return a copy in which each of `options` is restricted to its single value.

        Raise SpecError if the formula or any option, new or existing, is invalid.
        """
        values_by_option = self.options | {name: [value] for name, value in options.items()}
        formula = self.formula
        validated_options = {
            name: _validate_option_values(formula, name, values_by_option)
            for name in values_by_option
        }
        return replace(self, options=validated_options)

    def get_single_values(self) -> dict[str, Any]:
        """Return {name: value} for `options`. Raise SpecError if an option has several values."""
        for name, values in self.options.items():
            if len(values) > 1:
                raise SpecError(
                    f"{self.source} lists {len(values)} values for {name}; "
                    f"choose one with --set {name}=VALUE"
                )
        return {name: values[0] for name, values in self.options.items()}

    def get_deviations(self, target: str) -> list[Deviation]:
        """Return the deviations that apply to `target`, by name or because they name none."""
        return [entry for entry in self.deviations if entry.target in (None, target)]

    def __str__(self) -> str:
        """Return a one-line summary of the formula, the options and the source file."""
        descriptions = [str(self.formula_config)]
        for name, values in self.options.items():
            assignment = format_keyword_arguments({name: values[0] if len(values) == 1 else values})
            descriptions.append(truncate_text(assignment, MAX_DISPLAYED_OPTION_LENGTH))
        source_note = f" (with {self.source})" if self.source else ""
        return f"Settings: {', '.join(descriptions)}{source_note}."


def load_config(
    path: str | None,
    assignments: Sequence[str] = (),
    is_writing_deviations: bool = False,
    output_assignments: Sequence[str] = (),
    **overrides: Any,
) -> Config:
    """Return the settings in the TOML file at `path`, with command-line overrides applied.

    If `path` is None, read ./pyproject.toml if it exists. If it is "", read no file.
    `assignments` are OPTION=VALUE strings (--set), and `output_assignments` NAME=METHOD (--output).
    `overrides` replace the settings of the same name, unless they are None. Raise SpecError if the
    file is unreadable, a setting is invalid, or an explicit `path` lacks the [tool.tfidf-spec]
    table that it needs. With `is_writing_deviations`, the file or that table may be missing, and
    the rule ids and reasons of deviations are not validated.
    """
    file = Path(path or "pyproject.toml")
    must_have_settings = bool(path) and not is_writing_deviations
    settings_table = None
    try:
        if must_have_settings or (path != "" and file.exists()):
            document = tomllib.loads(file.read_text("utf-8-sig"))
            settings_table = _extract_settings_table(document, file)
        file_settings = msgspec.convert(settings_table or {}, _FileSettings)
    except OSError as error:
        raise SpecError(f"cannot read {file}: {error.strerror}") from None
    except UnicodeError:
        raise SpecError(f"{file} is not UTF-8") from None
    except RecursionError:
        raise SpecError(f"{file}: its tables or arrays are nested too deeply") from None
    except ValueError as error:
        raise SpecError(f"{file}: {error}") from None
    if must_have_settings and settings_table is None:
        raise SpecError(f"{file} has no [tool.{TOOL_NAME}] table")
    if not is_writing_deviations:
        _validate_deviations(file_settings.deviations, file)

    settings = _merge_settings(file_settings, overrides)
    try:
        assigned_options = dict(map(parse_assignment, assignments))
        outputs = file_settings.outputs | dict(map(parse_output_assignment, output_assignments))
        bounds = Bounds(settings["max_flips"], settings["max_score_error"])
    except ValueError as error:
        raise SpecError(str(error)) from None

    flags = [f"--config={path}"] if path and settings_table else []
    if overrides.get("input"):
        flags.append(f"--input={settings['input']}")
    flags += [f"--set={assignment}" for assignment in assignments]
    config = Config(
        formula_config=FormulaConfig(*(settings[name] for name in FormulaConfig._fields)),
        options={
            name: _parse_option_values(name, value) for name, value in file_settings.options.items()
        },
        deviations=file_settings.deviations,
        timeout=settings["timeout"],
        max_reply_mb=settings["max_reply_mb"],
        source=str(file) if settings_table else None,
        flags=tuple(flags),
        is_writing_deviations=is_writing_deviations,
        bounds=bounds,
        outputs=outputs,
        input=settings["input"],
    )
    return config.with_options(assigned_options)


def _validate_deviations(deviations: Sequence[Deviation], file: Path) -> None:
    """Raise SpecError, naming `file`, if a deviation has an unknown rule id or a blank reason."""
    for entry in deviations:
        if entry.rule not in RULES:
            raise SpecError(f"{file}: the deviation {entry.rule!r} names no rule")
        if not entry.reason.strip():
            raise SpecError(f"{file}: the deviation {entry.rule} needs a reason")


def _merge_settings(file_settings: _FileSettings, overrides: Mapping[str, Any]) -> dict[str, Any]:
    """Flatten `file_settings` with its formula and bounds, and apply the non-None `overrides`.

    Raise SpecError if `timeout` or `max_reply_mb` is out of range.
    """
    settings: dict[str, Any] = {}
    for table in (file_settings, file_settings.formula, file_settings.bounds):
        settings |= msgspec.structs.asdict(table)
    settings |= {name: value for name, value in overrides.items() if value is not None}
    for name in ("timeout", "max_reply_mb"):
        if settings[name] is not None and not 0 < settings[name] <= MAX_LIMIT:
            raise SpecError(f"{name.replace('_', '-')} must be above 0 and at most {MAX_LIMIT}")
    return settings


def uses_tool_table(document: Any, file: Path) -> bool:
    """Return whether the settings belong under [tool.tfidf-spec] and not at the top level.

    `document` is the parsed TOML of `file`. True for pyproject.toml, for a file that has that
    table, and for one with another [tool] table and no top-level settings.
    """
    if file.name == "pyproject.toml":
        return True
    tools = document.get("tool")
    return tools is not None and (TOOL_NAME in tools or not _list_top_level_settings(document))


def _extract_settings_table(document: dict[str, Any], file: Path) -> Any:
    """Return the settings in the parsed TOML `document`: [tool.tfidf-spec], or the top level.

    Return None if `file` must use that table and lacks it. The top level excludes `tool`, and may
    be {}. Raise ValueError if `tool` is not a table, or the settings are misplaced or in a table
    with a misspelled name.
    """
    tools = document.get("tool", {})
    if not isinstance(tools, dict):
        raise ValueError("`tool` must be a table")
    misnamed_tables = [
        *(f"tool.{name}" for name in tools if name != TOOL_NAME and _resembles_tool_name(name)),
        *(name for name in document if _resembles_tool_name(name)),
        *(f"tools.{name}" for name in document.get("tools", ()) if _resembles_tool_name(str(name))),
    ]
    if misnamed_tables:
        raise ValueError(f"write [tool.{TOOL_NAME}], not [{misnamed_tables[0]}]")
    if not uses_tool_table(document, file):
        return {name: value for name, value in document.items() if name != "tool"}
    if misplaced_keys := _list_top_level_settings(document):
        raise ValueError(f"`{misplaced_keys[0]}` belongs under [tool.{TOOL_NAME}]")
    return tools.get(TOOL_NAME)


def _resembles_tool_name(name: str) -> bool:
    """Return whether `name` is "tfidf-spec" or close to it, ignoring case and non-letters."""
    from difflib import get_close_matches

    letters = re.sub("[^a-z]", "", name.lower())
    return bool(get_close_matches(letters, ["tfidfspec"], cutoff=MIN_TOOL_NAME_SIMILARITY))


def _list_top_level_settings(document: Any) -> list[str]:
    """Return the top-level keys of the TOML `document` that are names of settings."""
    return [name for name in _FileSettings.__struct_encode_fields__ if name in document]


def _parse_option_values(name: str, toml_value: Any) -> list[Any]:
    """Return the values of option `name` that `toml_value`, one value or a list of them, gives.

    TOML has no null, so the string "none" becomes None.
    """
    values = toml_value if _is_list_of_values(name, toml_value) else [toml_value]
    return [None if value == "none" else convert_json_value(name, value) for value in values]


def _is_list_of_values(name: str, toml_value: Any) -> bool:
    """Return whether `toml_value` is a list of alternative values of the option `name`.

    For ngram_range, stop_words and vocabulary, whose single value is itself a list, it must contain
    a list, or have two or more items that are all "none" or "english".
    """
    if not isinstance(toml_value, list):
        return False
    if name not in ("ngram_range", *WORD_LIST_OPTIONS):
        return True
    # ["the", "none"] is one word list, but ["english", "none"] is two values.
    if len(toml_value) > 1 and all(item in ("none", "english") for item in toml_value):
        return True
    return any(isinstance(item, list) for item in toml_value)


def _validate_option_values(
    formula: Formula, name: str, values_by_option: OptionValues
) -> list[Any]:
    """Return `values_by_option[name]`, with each set or vocabulary converted to a list.

    Raise SpecError if `name` is not an option, has no value, or has one that `formula` rejects.
    """
    if name in ("tf", "idf"):
        raise SpecError(f"`{name}` is not an option; in a config, write it under [formula]")
    if name in _FileSettings.__struct_encode_fields__:
        raise SpecError(f"`{name}` is not an option; in a config, write it above [options]")
    values = values_by_option[name]
    if not values:
        raise SpecError(f"the option {name} lists no value")
    # Only the word analyzer uses token_pattern, so only it limits the pattern's capture groups.
    uses_word_analyzer = "word" in values_by_option.get("analyzer", ["word"])
    base_options = {} if uses_word_analyzer else {"analyzer": "char"}
    try:
        for value in values:
            build_reference(formula, base_options | {name: value})
        if name == "vocabulary":
            return [None if value is None else list_fixed_terms(value) for value in values]
    except (ValueError, TypeError, RecursionError) as error:
        raise SpecError(truncate_text(str(error), MAX_ERROR_MESSAGE_LENGTH)) from None
    return [sorted(value) if isinstance(value, set | frozenset) else value for value in values]
