"""Parse the command line, and call the `run` function of the module named after the command."""

import gc
import io
import os
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from contextlib import suppress
from importlib import import_module
from typing import NoReturn

from tfidf_spec.core.errors import SpecError, describe_error
from tfidf_spec.reference import PROFILES

ERROR_EXIT_STATUS = 2
# Most objects live until the process exits, so frequent garbage collection only costs time.
GC_THRESHOLDS = (200_000, 20, 100)

COMMAND_DESCRIPTIONS = {
    "check": "check an implementation or a fitted model against every rule",
    "compare": "compare an implementation or a table with the baseline on your corpus",
    "identify": "identify the formula of an implementation or a table",
    "explain": "show the calculation of a document's weights step by step",
    "vectors": "export the fixed cases as JSON",
    "fetch-sms": "download the SMS Spam Collection, for the tests on real text",
}
TARGET_HELP = "reference, sklearn, onnx, gensim, spark, module:name, file.py:name, or a model file"
CORPUS_HELP = (
    "a text file with one document per line; a .csv, .tsv, .jsonl or .parquet file; "
    "or a directory of text files or of Parquet files"
)
MODEL_HELP = (
    "a fitted model: a .joblib or .pkl file (loading it runs its code), .json, or module:name"
)


class RaisingArgumentParser(ArgumentParser):
    """An argument parser that raises SpecError on a usage error, and does not exit."""

    def error(self, message: str) -> NoReturn:
        """Raise SpecError with `message` and a reference to --help, instead of exiting."""
        raise SpecError(f"{message} (see {self.prog} --help)")


def build_parser() -> RaisingArgumentParser:
    """Return the top-level parser, with one subparser for each command."""
    root_parser = RaisingArgumentParser(
        prog="tfidf-spec", description="The TF-IDF specification and conformance suite."
    )
    root_parser.add_argument("--version", action="store_true", help="show the version and exit")
    subparsers = root_parser.add_subparsers(dest="command", metavar="COMMAND")
    check, compare, identify, explain, vectors, fetch_sms = (
        subparsers.add_parser(name, help=description, description=description, allow_abbrev=False)
        for name, description in COMMAND_DESCRIPTIONS.items()
    )

    _add_target_arguments(check, TARGET_HELP)
    for parser in (compare, identify):
        _add_target_arguments(parser, f"{TARGET_HELP}; or a table of stored weights")
    for parser in (explain, vectors):
        parser.add_argument("--config", metavar="FILE", help="read the settings from this file")
    for parser in (check, compare, explain, vectors):
        _add_baseline_arguments(parser)
    for parser in (check, compare, identify, explain, vectors):
        parser.add_argument(
            "--set",
            action="append",
            default=[],
            metavar="OPTION=VALUE",
            help="set a vectorizer option, such as ngram_range=1,2; repeatable",
        )
    for parser in (compare, identify, explain):
        _add_corpus_arguments(parser)
    for parser in (compare, identify):
        parser.add_argument(
            "--partial",
            action="store_true",
            help="the table is an excerpt; compare only the cells that it contains",
        )

    check.epilog = "Arguments after -- are passed to pytest, as in: -- -x --junitxml=out.xml"
    check.add_argument("--thorough", action="store_true", help="run more cases, with a new seed")
    check.add_argument("--seed", type=int, help="the random seed, to reproduce an earlier run")
    for parser in (check, compare):
        _add_verdict_arguments(parser)
    compare.add_argument("--junitxml", metavar="FILE", help="also write the result as JUnit XML")
    compare.add_argument(
        "--max-flips", metavar="N|N%", help="the maximum number or percentage of changed labels"
    )
    _add_explain_arguments(explain)
    vectors.add_argument("output_directory", metavar="DIR", help="the output directory")
    vectors.add_argument(
        "--large", action="store_true", help="include the large cases, for optimized code"
    )
    fetch_sms.add_argument("--url", help="the URL of a mirror of the archive")
    return root_parser


def _add_target_arguments(parser: ArgumentParser, target_help: str) -> None:
    """Add TARGET, --cmd, --input, --report, --config, --timeout and --max-reply-mb."""
    parser.add_argument("target", nargs="?", metavar="TARGET", help=target_help)
    parser.add_argument(
        "--cmd", metavar='"PROGRAM ARGS"', help="an external program to test, instead of TARGET"
    )
    parser.add_argument(
        "--input",
        type=str.lower,
        metavar="text|counts",
        help="counts, if the class takes a count matrix as TfidfTransformer does (default: text)",
    )
    parser.add_argument("--report", metavar="FILE.json", help="also write the result as JSON")
    parser.add_argument(
        "--config", metavar="FILE", help="the config file (default: pyproject.toml)"
    )
    parser.add_argument(
        "--timeout",
        type=float,
        metavar="S",
        help="the timeout for each reply, in seconds (default: 15 with --cmd, otherwise none)",
    )
    parser.add_argument(
        "--max-reply-mb", type=float, metavar="MB", help="the maximum reply size (default: 256)"
    )


def _add_baseline_arguments(parser: ArgumentParser) -> None:
    """Add --profile, --tf, --idf, --norm and --model, which select the baseline."""
    parser.add_argument("--profile", choices=PROFILES, help="the formula (default: sklearn)")
    parser.add_argument(
        "--tf", metavar="EXPR", help='override the profile\'s tf, such as "1 + ln(c)"'
    )
    parser.add_argument(
        "--idf", metavar="EXPR", help='override the profile\'s idf, such as "log2(n / df)"'
    )
    parser.add_argument(
        "--norm", type=str.lower, metavar="l2|l1|none", help="override the profile's norm"
    )
    parser.add_argument("--model", metavar="MODEL", help=MODEL_HELP)


def _add_corpus_arguments(parser: ArgumentParser) -> None:
    """Add the optional positional CORPUS, and the options for reading it."""
    parser.add_argument("corpus", nargs="?", metavar="CORPUS", help=CORPUS_HELP)
    parser.add_argument(
        "--counts", action="store_true", help="the corpus is a table of term counts, and not text"
    )
    parser.add_argument(
        "--terms", metavar="FILE", help="the column names of a .npz matrix, one per line"
    )
    parser.add_argument("--column", metavar="NAME", help="the text column, by name or number")
    parser.add_argument(
        "--delimiter", metavar="CHAR", help="the column delimiter: a character, tab, or none"
    )
    parser.add_argument(
        "--encoding", default="utf-8", help="the encoding of the corpus (default: utf-8)"
    )


def _add_verdict_arguments(parser: ArgumentParser) -> None:
    """Add --write-deviations, --output and --max-score-error to `parser`."""
    parser.add_argument(
        "--write-deviations",
        action="store_true",
        help="write the findings to the config as known deviations",
    )
    parser.add_argument(
        "--output",
        action="append",
        default=[],
        metavar="NAME=METHOD",
        help="the model's method that an output is compared with, or ignore; repeatable",
    )
    parser.add_argument(
        "--max-score-error", type=float, metavar="E", help="the maximum error allowed in any score"
    )


def _add_explain_arguments(parser: ArgumentParser) -> None:
    """Add the options of `explain`: --text, --doc, --query, --top, --format and --plot."""
    parser.add_argument("--text", action="append", help="a document; repeatable")
    parser.add_argument(
        "--doc", metavar="N|all", help="the zero-based index of the document (default: 0), or all"
    )
    parser.add_argument("--query", metavar="TEXT", help="rank the documents for this text")
    parser.add_argument(
        "--top", type=int, metavar="N", help="the number of rows to show (default: 15)"
    )
    parser.add_argument("--format", choices=["terminal", "markdown", "json"], default="terminal")
    parser.add_argument("--plot", metavar="FILE.png", help="plot the matrix as a heat map")


def _parse_arguments(argv: list[str]) -> Namespace:
    """Parse `argv`. For `check`, store the arguments after `--` in the attribute `pytest`.

    Raise SpecError on a usage error.
    """
    has_pytest_arguments = "--" in argv and argv[0] == "check"
    separator_index = argv.index("--") if has_pytest_arguments else len(argv)
    parser = build_parser()
    arguments, unparsed = parser.parse_known_args(argv[:separator_index])
    # argparse does not assign an optional positional argument that follows an option.
    is_corpus_missing = "corpus" in arguments and arguments.corpus is None
    if is_corpus_missing and unparsed and not unparsed[0].startswith("-"):
        arguments.corpus = unparsed.pop(0)
    if unparsed:
        parser.error(f"unrecognized arguments: {' '.join(unparsed)}")
    if not (arguments.command or arguments.version):
        parser.error("a command is required")
    arguments.pytest = argv[separator_index + 1 :]
    return arguments


def _run_command(arguments: Namespace) -> int:
    """Print the version or run the command that `arguments` selects. Return the exit status.

    A command also makes garbage collection less frequent, and --model disables bytecode files.
    """
    if arguments.version:
        from importlib.metadata import version

        print(version("tfidf-spec"))
        return 0
    gc.set_threshold(*GC_THRESHOLDS)
    if vars(arguments).get("model"):
        sys.dont_write_bytecode = True  # create no __pycache__ next to the model's modules
    module = import_module(f"tfidf_spec.commands.{arguments.command.replace('-', '_')}")
    exit_status: int = module.run(arguments)
    sys.stdout.flush()
    gc.freeze()  # exclude the run's objects from the garbage collection at interpreter exit
    return exit_status


def _report_error(error: BaseException) -> None:
    """Print `error` to stderr, unless it is a BrokenPipeError, and flush stdout.

    Either stream may be a closed pipe. If the flush fails, stdout is redirected to os.devnull.
    """
    # A broken pipe means that the reader has exited, as after `| head`, and needs no message.
    if not isinstance(error, BrokenPipeError):
        with suppress(OSError):
            print(f"error: {describe_error(error)}", file=sys.stderr)
    try:
        sys.stdout.flush()
    except OSError:
        # Python flushes again at exit, and a second failure would change the exit status.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command line `arguments` (default: sys.argv[1:]), and return the exit status.

    Any exception is printed as a message and gives status 2. Only --help raises SystemExit.
    """
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    argv = list(sys.argv[1:] if arguments is None else arguments)
    try:
        return _run_command(_parse_arguments(argv))
    except (Exception, KeyboardInterrupt, SystemExit) as error:
        if isinstance(error, SystemExit) and ("-h" in argv or "--help" in argv):
            raise
        _report_error(error)
    return ERROR_EXIT_STATUS
