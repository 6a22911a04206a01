"""`tfidf-spec check`: run the whole suite on one target."""

from argparse import Namespace

from tfidf_spec.commands.arguments import build_config
from tfidf_spec.commands.report_files import open_report_files
from tfidf_spec.commands.session import Session
from tfidf_spec.core.config import OVERRIDE_KEYS
from tfidf_spec.core.errors import SpecError
from tfidf_spec.deviations.new_entries import list_check_entries
from tfidf_spec.targets.resolution import parse_target

FORWARDED_ARGUMENTS = (*OVERRIDE_KEYS, "cmd", "config", "model", "max_score_error")


def run(arguments: Namespace) -> int:
    """Run the spec tests on the target, print the verdict, and return its exit status.

    Write any --report, and with --write-deviations the known deviations, unless the run had an
    error or a total failure. Raise SpecError for invalid arguments, or an error before any case.
    """
    with open_report_files(arguments) as (report_file, _):
        config = build_config(arguments, is_writing_deviations=arguments.write_deviations)
        if arguments.write_deviations and arguments.pytest:
            raise SpecError("--write-deviations takes no pytest arguments")
        source = parse_target(arguments.target, arguments.cmd)
        with Session(source, config, arguments.model) as session:
            session.start_target()
            # Imported only now, while the target loads in its own process.
            from tfidf_spec.commands.pytest_session import CommandLineSuite

            suite = CommandLineSuite(
                session, arguments.thorough, arguments.seed, report_file, arguments.pytest
            )
            verdict = suite.run_tests(_format_plugin_options(arguments))
            if session.results.error and not session.results.case_count:
                raise SpecError(session.results.error)
            print(verdict.format_text(suite.printed_keys))
            is_complete = not (session.results.error or session.get_run().has_total_failure)
            if arguments.write_deviations and is_complete:
                from tfidf_spec.commands.write_deviations import write_deviations

                new_entries = list_check_entries(session.get_known_deviations())
                superseded = [entry for entry in session.deviations if not entry.is_for_corpus]
                write_deviations(arguments.config, session, verdict, new_entries, superseded)
        return verdict.exit_code


def _format_plugin_options(arguments: Namespace) -> list[str]:
    """Return the --tfidf-* options from which each worker of pytest-xdist repeats `arguments`."""
    values = [("impl", arguments.target)]
    values += [(name, getattr(arguments, name)) for name in FORWARDED_ARGUMENTS]
    values += [("set", assignment) for assignment in arguments.set]
    values += [("output", assignment) for assignment in arguments.output]
    options = [
        f"--tfidf-{name.replace('_', '-')}={value}" for name, value in values if value is not None
    ]
    return [*options, "--tfidf-thorough"] if arguments.thorough else options
