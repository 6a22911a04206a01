"""Checks for external programs and packages. A missing one skips its test, or fails it in CI."""

import os
import shutil
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent


def require_available(is_available, description):
    """Unless `is_available`, skip the test, or fail it in CI, with `description` as the reason."""
    if is_available:
        return
    if os.environ.get("CI"):
        pytest.fail(f"requires {description}")
    pytest.skip(f"requires {description}")


def require_program(name):
    """Skip the test, or fail it in CI, unless the executable `name` is on the PATH."""
    require_available(shutil.which(name), f"{name} on the PATH")


def require_module(name):
    """Skip the test, or fail it in CI, unless the module `name` is installed."""
    if name == "gensim" and sys.version_info >= (3, 14) and not find_spec(name):
        pytest.skip("gensim has no build for this Python; .ci/run checks it on 3.13")
    require_available(find_spec(name), f"the package {name}: pip install -e '.[ci]'")
