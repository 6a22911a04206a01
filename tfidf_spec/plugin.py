"""The options of the pytest plugin. Every pytest run loads it, so it imports nothing else."""

import pytest

OPTIONS = {
    "impl": "the implementation to check: a built-in name, module:name or file.py:name",
    "cmd": "a program to check, which speaks the wire protocol",
    "profile": "the formula to check against (default: sklearn)",
    "tf": "an expression in place of the profile's tf",
    "idf": "an expression in place of the profile's idf",
    "norm": "l2, l1 or none, in place of the profile's norm",
    "input": "counts, if the class takes a count matrix (default: text)",
    "model": "a fitted model to compare the implementation with",
    "config": "a TOML file with options and known deviations",
    "report": "write the JSON report to this file",
}


def pytest_addoption(parser: pytest.Parser) -> None:
    """Register the --tfidf-* command-line options."""
    group = parser.getgroup("tfidf-spec", "TF-IDF conformance (--pyargs tfidf_spec.spec_tests)")
    for name, text in OPTIONS.items():
        group.addoption(f"--tfidf-{name}", help=text)
    group.addoption("--tfidf-set", action="append", default=[], help="OPTION=VALUE to check at")
    group.addoption(
        "--tfidf-output", action="append", default=[], help="NAME=METHOD, to map an output"
    )
    group.addoption("--tfidf-max-score-error", type=float, help="the largest error in any score")
    group.addoption("--tfidf-thorough", action="store_true", help="search wider, with a new seed")
    group.addoption("--tfidf-seed", type=int, help="the seed of the property tests")
    group.addoption("--tfidf-timeout", type=float, help="seconds that a program may take to reply")
    group.addoption("--tfidf-max-reply-mb", type=float, help="the largest reply from a program")


def pytest_configure(config: pytest.Config) -> None:
    """Start the target and register a GatePlugin, only if --tfidf-impl or --tfidf-cmd is given.

    Do nothing if one is already registered. On SpecError, exit pytest with status 2.
    """
    if config.option.tfidf_impl or config.option.tfidf_cmd:
        from tfidf_spec.commands.pytest_hooks import register_gate

        register_gate(config)
