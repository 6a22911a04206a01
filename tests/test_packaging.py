"""Each documented way to install the package, checked from an empty directory."""

import os
import re
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path
from zipfile import ZipFile

import pytest
from prerequisites import ROOT, require_module, require_program

pytestmark = pytest.mark.slow


def run_command(*command, cwd=None):
    """Run `command` without PYTHONPATH, assert that it exits with 0, and return its stdout."""
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    environment["PYENV_VERSION"] = "3.15"  # pyenv would otherwise follow .python-version
    process = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True)
    assert process.returncode == 0, process.stdout + process.stderr
    return process.stdout


def assert_installation_works(directory, python, *requirements):
    """Install `requirements` into `directory`/venv, and run the CLI and the pytest plugin."""
    run_command(python, "-m", "venv", directory / "venv")
    scripts = directory / "venv/bin"
    run_command(scripts / "pip", "install", "-q", *requirements)
    empty_directory = directory / "empty"
    empty_directory.mkdir()

    output = run_command(scripts / "tfidf-spec", "check", "sklearn", cwd=empty_directory)
    assert output.splitlines()[-1].startswith("conforms: sklearn")
    run_command(scripts / "tfidf-spec", "explain", "--profile=slp", cwd=empty_directory)
    assert not list(empty_directory.iterdir())

    pytest_command = [scripts / "pytest", "--pyargs", "tfidf_spec.spec_tests"]
    target_option = f"--tfidf-impl={ROOT}/tests/small.py:Right"
    assert "conforms: " in run_command(*pytest_command, target_option, cwd=empty_directory)
    with pytest.raises(AssertionError, match="name an implementation with --tfidf-impl"):
        run_command(*pytest_command, cwd=empty_directory)


@pytest.fixture
def source_copy(tmp_path):
    """A copy of the checkout, since building writes into the source tree."""
    ignore = shutil.ignore_patterns(".*", "build", "*.egg-info", "__pycache__")
    return shutil.copytree(ROOT, tmp_path / "source", ignore=ignore)


@pytest.fixture
def wheel(source_copy, tmp_path):
    """The path of a wheel built from the sdist: $TFIDF_SPEC_WHEEL if it is set, or a new one."""
    if prebuilt_wheel := os.environ.get("TFIDF_SPEC_WHEEL"):
        return Path(prebuilt_wheel)
    require_module("build")
    run_command(sys.executable, "-m", "build", "--outdir", tmp_path, source_copy)
    [path] = tmp_path.glob("*.whl")
    return path


def test_wheel_on_newest_python(wheel, source_copy, tmp_path):
    require_program("python3.15")
    with ZipFile(wheel) as archive:
        top_level_names = {name.split("/")[0] for name in archive.namelist()}
    assert {name for name in top_level_names if not name.endswith(".dist-info")} == {"tfidf_spec"}
    assert_installation_works(tmp_path, "python3.15", wheel)

    # The fixed cases must not depend on the interpreter's Unicode tables.
    script = "import regenerate; print(regenerate.render_case_digests(), end='')"
    digests = run_command(tmp_path / "venv/bin/python", "-c", script, cwd=source_copy / "tests")
    assert digests == (ROOT / "tests/stored/cases.txt").read_text()


def test_git_url_with_minimum_dependency_versions(source_copy, tmp_path):
    require_program("git")
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.org"]
    run_command(*git, "init", "-q", cwd=source_copy)
    run_command(*git, "add", ".", cwd=source_copy)
    run_command(*git, "commit", "-qm.", cwd=source_copy)
    dependencies = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    minimum_versions = [dependency.replace(">=", "==") for dependency in dependencies]
    url = f"git+{source_copy.as_uri()}"
    assert_installation_works(tmp_path, sys.executable, url, *minimum_versions)


def test_readme_quick_start_command(source_copy):
    command = re.search(r"```sh\n(.*)\n", (source_copy / "README.md").read_text("utf-8"))[1]
    output = run_command("bash", "-c", command, cwd=source_copy)
    assert output.splitlines()[-1].startswith("conforms: sklearn")
