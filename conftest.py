"""Make a bare `pytest` check scikit-learn, and the reference under every profile."""

import gc
import os

import pytest

from tfidf_spec import ReferenceVectorizer
from tfidf_spec.commands.pytest_hooks import GatePlugin
from tfidf_spec.commands.session import Session
from tfidf_spec.core.config import Config
from tfidf_spec.core.formula import FormulaConfig
from tfidf_spec.reference import PROFILES

CI_EXAMPLE_COUNT = 100
# These formulas have golden values too, but no profile.
CUSTOM_FORMULAS = [
    FormulaConfig(tf="1 + log2(c)", idf="log2((n + 1) / df)", norm="l2"),
    FormulaConfig(tf="0.5 + 0.5 * c / max_c", idf="log2(n / df)", norm="none"),
    FormulaConfig(tf="c", idf="ln(1 + n / df)", norm="l1-before-idf"),
]


@pytest.hookimpl(tryfirst=True)
def pytest_configure(config):
    options = config.option
    if options.tfidf_impl or options.tfidf_cmd:
        return

    # For subprocesses: the tests keep every core busy, and idle BLAS threads would spin.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # As in the command line: most objects are long-lived, so frequent collections only cost time.
    gc.freeze()
    gc.set_threshold(200_000, 20, 100)
    # Outside CI, each property draws as many examples as in a default check.
    example_count = CI_EXAMPLE_COUNT if os.environ.get("CI") else None

    sessions = [Session("sklearn", Config())]
    for formula_config in [*map(FormulaConfig, PROFILES), *CUSTOM_FORMULAS]:
        sessions.append(Session(ReferenceVectorizer, Config(formula_config)))
    plugin = GatePlugin(
        sessions,
        options.tfidf_thorough,
        options.tfidf_seed,
        is_self_test=True,
        example_count=example_count,
    )
    config.pluginmanager.register(plugin)
