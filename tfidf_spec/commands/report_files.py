"""The lifecycle of a command's --report and --junitxml files."""

import sys
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from tfidf_spec.commands.arguments import reject_overwriting_inputs
from tfidf_spec.core.errors import SpecError, describe_error
from tfidf_spec.reporting.json_report import ReportFile
from tfidf_spec.reporting.junit import JUnitFile
from tfidf_spec.targets.child_process import install_termination_handlers


@contextmanager
def open_report_files(arguments: Namespace) -> Iterator[tuple[ReportFile, JUnitFile]]:
    """Yield the --report and --junitxml files, and record any exception in both before raising it.

    Each is first overwritten with the error "the run did not finish". Termination signals are
    converted to exceptions, and writing of bytecode is disabled. Raise SpecError if either path is
    an input of the command or an unrelated existing file.
    """
    reject_overwriting_inputs(arguments, arguments.report)
    target_name = arguments.target or arguments.cmd
    report = ReportFile(arguments.report, target_name, getattr(arguments, "profile", None))
    junit_path = getattr(arguments, "junitxml", None)
    reject_overwriting_inputs(arguments, junit_path)
    junit = JUnitFile(junit_path)
    install_termination_handlers()
    sys.dont_write_bytecode = True  # importing the user's module must not create __pycache__
    try:
        yield report, junit
        sys.stdout.flush()
    except BaseException as error:
        message = describe_error(error)
        with suppress(SpecError):
            report.write_error(message)
            junit.write_error(message)
        raise
