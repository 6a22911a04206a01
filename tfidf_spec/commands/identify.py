"""`tfidf-spec identify`: find the formula that a target, or a table of its output, uses."""

import shlex
from argparse import Namespace
from dataclasses import replace
from functools import partial
from typing import Any

from tfidf_spec.commands.arguments import build_config, get_target_terms_file, open_corpus
from tfidf_spec.commands.compare import open_comparison
from tfidf_spec.commands.report_files import open_report_files
from tfidf_spec.commands.session import Session
from tfidf_spec.core.config import Config, load_config
from tfidf_spec.core.display import escape_unprintable
from tfidf_spec.core.errors import SpecError, Unsupported
from tfidf_spec.core.options import build_reference, is_same_value, load_english_stop_words
from tfidf_spec.core.result import TransformResult
from tfidf_spec.diagnosis.identification import (
    Identification,
    identify_by_probing,
    identify_from_observation,
    rank_formulas,
)
from tfidf_spec.diagnosis.mutations.formulas import PROVIDED_IDF, FormulaVariant
from tfidf_spec.diagnosis.mutations.matching import Observation
from tfidf_spec.diagnosis.mutations.weight_mutations import create_scaling_mutation
from tfidf_spec.diagnosis.quantity_solver import solve_for_quantity
from tfidf_spec.diagnosis.table import (
    describe_suspected_excerpt,
    list_token_length_mutations,
    select_analyzer_mutations,
)
from tfidf_spec.diagnosis.table_hypotheses import generate_pooled_column_formulas
from tfidf_spec.reference import Tfidf
from tfidf_spec.targets.resolution import (
    TABLE_SUFFIXES,
    describe_target,
    format_check_command,
    has_suffix,
    parse_target,
)

STAGE_NAMES = ("tf", "idf", "norm")  # both fields of a formula variant and keys of the report
LABEL_WIDTH = 15


def run(arguments: Namespace) -> int:
    """Identify the formula of a live target or a table, print it, and write any requested report.

    Return the exit status: 0 if a known formula fits, and 1 if none does. Raise SpecError if a
    table has no corpus argument, or another target has one.
    """
    with open_report_files(arguments) as (report_file, _):
        target = parse_target(arguments.target, arguments.cmd)
        user_config = build_config(arguments)
        # The target's own defaults are to be identified, so options come only from --set.
        config = load_config(
            "",
            arguments.set,
            input=user_config.input,
            timeout=user_config.timeout,
            max_reply_mb=user_config.max_reply_mb,
        )
        set_flags = [f"--set={assignment}" for assignment in arguments.set]
        base_command = None
        if has_suffix(target, *TABLE_SUFFIXES):
            identification, analyzer_flags = _identify_table(arguments, config)
            if analyzer_flags is not None:
                base_command = _format_compare_command(arguments, set_flags, analyzer_flags)
        elif arguments.corpus or arguments.counts:
            raise SpecError("a corpus argument is valid only if the target is a table")
        else:
            identification = identify_target(target, config)
            input_flags = ["--input=counts"] if config.input == "counts" else []
            base_command = format_check_command(target, input_flags + set_flags)
        report = build_report(identification, base_command)
        report_file.write_report(report)
        print(format_report(describe_target(target), identification, report))
        return 0 if identification.matching_formulas else 1


def identify_target(target: Any, config: Config) -> Identification:
    """Start `target` and identify its formula. Raise SpecError if it cannot run the probe cases."""
    with Session(target, config) as session:
        executor = session.get_run().executors[0]
        try:
            return identify_by_probing(executor, executor.constraints)
        except Unsupported as error:
            raise SpecError(f"{session.name} cannot run the probe cases: {error}") from None


def _identify_table(
    arguments: Namespace, config: Config
) -> tuple[Identification, list[str] | None]:
    """Identify the formula of the table that `arguments` name, and print a summary of its corpus.

    Also return the flags that reproduce the table's text analysis, or None if no flags can.
    Raise SpecError if the corpus is missing or invalid, or the table is an undeclared excerpt.
    """
    if not arguments.corpus:
        raise SpecError("the target is a table; pass the corpus that it was computed from")
    read_corpus = partial(open_corpus, arguments)
    with open_comparison(
        arguments.target,
        read_corpus,
        config,
        None,
        get_target_terms_file(arguments),
        arguments.partial,
    ) as (session, corpus):
        print(corpus.format_summary())
        [executor] = session.get_run().executors
        case = executor.build_case(tuple(corpus))
        try:
            executor.require_expected(case)
        except Unsupported as error:
            raise SpecError(str(error)) from None
        result = executor.execute_case(case)
    assert isinstance(result, TransformResult)
    observation = Observation.from_result(executor, case, result)
    if note := describe_suspected_excerpt(observation):
        raise SpecError(f"{arguments.target}: {note}")
    identification, analyzer_flags = _identify_observed_table(observation)
    identification.notes += executor.target_info.notes
    return identification, analyzer_flags


def _identify_observed_table(observation: Observation) -> tuple[Identification, list[str] | None]:
    """Return the formulas that fit the table in `observation`, and --set flags for its analyzer.

    Also try columns that merge several terms, another text analysis and negated weights, and add
    a note for each one found. The flags are [] if no option changes, and None for merged columns,
    negated weights, or an analysis that no options reproduce.
    """
    if pooling_by_variant := dict(generate_pooled_column_formulas(observation)):
        identification = rank_formulas(observation, list(pooling_by_variant))
        pooling = pooling_by_variant[identification.matching_formulas[0]]
        identification.notes.append(pooling.description)
        return identification, None

    has_text = not observation.case.has_counts
    if has_text:
        observation = observation.with_mutations(
            *select_analyzer_mutations(observation, observation.find_mismatch())
        )
    identification = identify_from_observation(observation)
    if has_text and not identification.matching_formulas:
        for mutation in list_token_length_mutations(observation):
            alternative = identify_from_observation(observation.with_mutations(mutation))
            if alternative.matching_formulas:
                observation = observation.with_mutations(mutation)
                identification = alternative
                break
    analyzer_notes = [mutation.description for mutation in observation.mutations]

    matrix = observation.result.matrix
    if not identification.matching_formulas and (matrix.weights < 0).any():
        negated = replace(observation.result, matrix=matrix._replace(weights=-matrix.weights))
        alternative = identify_from_observation(observation.with_result(negated))
        if alternative.matching_formulas:
            alternative.notes += [create_scaling_mutation(-1).description, *analyzer_notes]
            return alternative, None
    identification.notes += analyzer_notes
    return identification, _format_mutations_as_flags(observation)


def _format_mutations_as_flags(observation: Observation) -> list[str] | None:
    """Return a --set flag for each option that the mutations of `observation` change.

    Return None if those options do not give the same term counts as the mutations.
    """
    formula = observation.oracle.formula
    case = observation.case
    mutated = observation.build_reference()
    original_options = build_reference(formula, case.options).options._asdict()
    changed_options = {
        name: value
        for name, value in mutated.options._asdict().items()
        if not is_same_value(value, original_options[name])
    }
    reconfigured = build_reference(formula, {**case.options, **changed_options})
    if observation.mutations:
        if reconfigured.count_terms(case.transform) != mutated.count_terms(case.transform):
            return None
    if changed_options.get("stop_words") == load_english_stop_words():
        changed_options["stop_words"] = "english"
    return [f"--set={name}={value}" for name, value in changed_options.items()]


def _format_compare_command(
    arguments: Namespace, set_flags: list[str], analyzer_flags: list[str]
) -> str:
    """Return a shell-quoted `compare` command for the table and the corpus of `arguments`.

    It has `set_flags`, any --column, --delimiter, --terms, --encoding, --counts and --partial of
    `arguments`, and `analyzer_flags`.
    """
    words = ["tfidf-spec", "compare", arguments.target, arguments.corpus, *set_flags]
    for name in ("column", "delimiter", "terms"):
        if value := getattr(arguments, name):
            words.append(f"--{name}={value}")
    if arguments.encoding != "utf-8":
        words.append(f"--encoding={arguments.encoding}")
    words += [f"--{name}" for name in ("counts", "partial") if getattr(arguments, name)]
    return shlex.join(words + analyzer_flags)


def build_report(identification: Identification, base_command: str | None) -> dict[str, Any]:
    """Return the JSON report: formula, profiles, command, idf, notes and evidence.

    If a formula fits, it also has "unobservable" and "differences" (from scikit-learn); otherwise
    "formula" and "command" are None. It has "nearest" if a formula fits only the earlier probes. A
    command is `base_command` plus the formula's flags, or None if either is missing.
    """
    report: dict[str, Any] = {
        "formula": None,
        "profiles": [],
        "command": None,
        "idf": identification.idf_expressions,
    }
    if variants := identification.matching_formulas:
        best = variants[0]
        profile_names = (name for variant in variants for name in variant.find_profiles())
        report |= {
            "formula": _format_stages(best) | dict(best.parameters),
            "profiles": list(dict.fromkeys(profile_names)),
            "command": _append_formula_flags(base_command, best),
            "idf": [best.idf],
            "unobservable": identification.undetermined + _describe_ambiguities(variants),
            "differences": _describe_differences_from_sklearn(best),
        }
    if identification.nearest:
        nearest, observation = identification.nearest
        mutations = nearest.build_mutations(observation.build_reference(), observation.options)
        solution = solve_for_quantity(observation.without_idf().with_mutations(*mutations))
        report["nearest"] = {
            "formula": _format_stages(nearest) | dict(nearest.parameters),
            "command": _append_formula_flags(base_command, nearest),
            "differs": str(solution) if solution else None,
        }
    return report | {"notes": identification.notes, "evidence": identification.evidence_lines}


def _format_stages(variant: FormulaVariant) -> dict[str, str]:
    """Return the display text of the tf, the idf and the norm of `variant`, by stage name."""
    return {"tf": variant.tf, "idf": variant.idf, "norm": variant.norm.replace("-", " ")}


def _append_formula_flags(base_command: str | None, variant: FormulaVariant) -> str | None:
    """Return `base_command` with the flags that select `variant`, or None if either is missing."""
    flags = variant.format_flags()
    if flags is None or base_command is None:
        return None
    return f"{base_command} {shlex.join(flags)}".strip()


def _describe_differences_from_sklearn(variant: FormulaVariant) -> list[str]:
    """Return a sentence for each part of `variant` that is not scikit-learn's default."""
    default_stages = _format_stages(FormulaVariant.from_tfidf(Tfidf()))
    differences = [
        f"{stage} is {text}, not {default_stages[stage]}"
        for stage, text in _format_stages(variant).items()
        if text not in (default_stages[stage], PROVIDED_IDF)
    ]
    if variant.skips_empty:
        differences.append("n and avg_L leave out documents with no term")
    return differences


def _describe_ambiguities(variants: list[FormulaVariant]) -> list[str]:
    """Return a note for each stage that the weights leave undetermined, or [] if there is none.

    All `variants` reproduce the weights, and the first is the preferred one. Of those that differ
    from it in both tf and norm, only the first is noted. A provided idf gets a note too.
    """
    best, *alternatives = variants
    notes = []
    for stage in STAGE_NAMES:
        best_text = getattr(best, stage)
        # The alternatives that differ from the best formula in this stage only.
        other_texts = dict.fromkeys(
            getattr(variant, stage)
            for variant in alternatives
            if variant._replace(**{stage: best_text}) == best
        )
        if other_texts:
            notes.append(f"whether {stage} is {' or '.join([best_text, *other_texts])}")
    for variant in alternatives:
        if variant.norm != best.norm and variant.tf != best.tf:
            notes.append(f"tf {variant.tf} with the norm {variant.norm} gives the same numbers")
            break
    if best.idf == PROVIDED_IDF:
        notes.append("the idf, which is given to it")
    return notes


def format_report(target_name: str, identification: Identification, report: dict[str, Any]) -> str:
    """Return the terminal output for `identification` and its JSON `report`."""
    target_name = escape_unprintable(target_name)
    if nearest := report.get("nearest"):
        lines = _format_nearest_formula(target_name, identification, nearest)
    elif report["formula"]:
        lines = _format_identified_formula(target_name, identification, report)
    else:
        lines = _format_unknown_formula(target_name, identification)
    return "\n".join(lines)


def _format_field(label: str, value: object) -> str:
    """Return an indented output line: `label`, padded to LABEL_WIDTH, and then `value`."""
    return f"  {label:<{LABEL_WIDTH}} {value}"


def _format_nearest_formula(
    target_name: str, identification: Identification, nearest: dict[str, Any]
) -> list[str]:
    """Return the output lines for a formula that fits the first probe but not a later one."""
    lines = [f"{target_name}: no known formula fits exactly. The nearest is:"]
    lines += [_format_field(label, value) for label, value in nearest["formula"].items()]
    if nearest["differs"]:
        lines.append(_format_field("differs", nearest["differs"]))
    lines += identification.evidence_lines
    if command := nearest["command"]:
        lines += ["To see where it departs from that, run:", f"  {escape_unprintable(command)}"]
    return lines


def _format_unknown_formula(target_name: str, identification: Identification) -> list[str]:
    """Return the lines for "no known formula", with any idf expressions that fit, and evidence."""
    lines = [f"{target_name}: no known formula"]
    if identification.idf_expressions:
        idf_text = " or ".join(identification.idf_expressions)
        lines.append(f"  Its idf fits {idf_text}; its tf or norm is unknown.")
    return lines + identification.evidence_lines


def _format_identified_formula(
    target_name: str, identification: Identification, report: dict[str, Any]
) -> list[str]:
    """Return the output lines for the formula of `report`.

    They give its stages, profiles, differences from scikit-learn and unobservable parts, and any
    notes, validation count and suggested command.
    """
    values_by_label = {label: [value] for label, value in report["formula"].items()}
    values_by_label |= {
        "profiles": [", ".join(report["profiles"]) or "none"],
        "vs sklearn": report["differences"] or ["the same formula"],
        "not observable": report["unobservable"],
        "note": identification.notes,
    }
    lines = [target_name]
    for label, values in values_by_label.items():
        for index, value in enumerate(values):
            lines.append(_format_field(label if index == 0 else "", value))
    if identification.validation_count:
        lines.append(f"Confirmed on {identification.validation_count} fresh corpora.")
    if report["command"]:
        lines += ["To hold it to this formula, run:", f"  {escape_unprintable(report['command'])}"]
    return lines
