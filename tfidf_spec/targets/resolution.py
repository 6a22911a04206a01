"""Resolves the name of a target to a Python object, and formats targets for messages."""

import os
import shlex
import sys
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib import import_module
from importlib.machinery import ModuleSpec
from importlib.util import module_from_spec, spec_from_file_location
from operator import attrgetter
from pathlib import Path
from types import ModuleType
from typing import Any

from tfidf_spec.core.errors import SpecError, describe_error

BUILT_IN_TARGETS = {
    "reference": "tfidf_spec.vectorizer:ReferenceVectorizer",
    "sklearn": "sklearn.feature_extraction.text:TfidfVectorizer",
    "onnx": f"{__package__}.libraries.onnx:Onnx",
    "gensim": f"{__package__}.libraries.gensim:Gensim",
    "spark": f"{__package__}.libraries.spark:Spark",
}
PICKLE_SUFFIXES = (".joblib", ".pkl", ".pickle", ".sav")
TABLE_SUFFIXES = (".csv", ".tsv", ".csv.gz", ".tsv.gz", ".md", ".parquet", ".npz")
TARGET_FORMS = (
    f"{', '.join(BUILT_IN_TARGETS)}, module:name, file.py:name"
    f" or a model file ({', '.join(PICKLE_SUFFIXES)}, .onnx)"
)
MAIN_MODULE_HINT = (
    "it needs a function or a class of the script that saved it. Move that into a module here,"
    " import it in the script, and save the model again"
)


def has_suffix(target: Any, *suffixes: str) -> bool:
    """Return whether `target` is a string that ends with one of the lowercase `suffixes`.

    Letter case and trailing slashes in `target` are ignored.
    """
    return isinstance(target, str) and target.lower().rstrip("/").endswith(suffixes)


def parse_target(name: str | None, command: str | None) -> str | list[str]:
    """Return the TARGET argument `name`, or else the --cmd argument `command` split into words.

    Raise SpecError unless exactly one of them is given, or if `command` cannot be split.
    """
    if bool(name) == bool(command and command.strip()):
        raise SpecError("name one implementation: either a target or a command")
    if name:
        return name
    try:
        return split_command(command or "", windows=sys.platform == "win32")
    except ValueError as error:
        raise SpecError(f"cannot split the command: {error}") from None


def split_command(command: str, windows: bool) -> list[str]:
    """Split `command` into words by POSIX shell quoting, with no expansion and no comments.

    With `windows`, a backslash is not an escape. Raise ValueError for an unclosed quote or escape.
    """
    lexer = shlex.shlex(command, posix=True)
    lexer.whitespace_split = True
    lexer.commenters = ""
    if windows:
        lexer.escape = ""
    return list(lexer)


def describe_target(target: Any) -> str:
    """Return the display name of `target`, which is itself if it is a string.

    A list or tuple is joined by spaces. Any other object gives its `__name__` or its class's name.
    """
    if isinstance(target, str):
        return target
    if isinstance(target, list | tuple):
        return " ".join(target)
    return str(getattr(target, "__name__", type(target).__name__))


def format_check_command(target: Any, flags: Sequence[str]) -> str:
    """Return the shell command that runs `tfidf-spec check` on `target` with `flags`."""
    words = ["--cmd", shlex.join(target)] if isinstance(target, list) else [describe_target(target)]
    return shlex.join(["tfidf-spec", "check", *words, *flags])


def resolve_target(target: str, accepted_forms: str = TARGET_FORMS) -> Any:
    """Return the object that `target` names: a built-in, module:name, file.py:name or a pickle.

    Unless it is a built-in, the working directory and that of a file.py are added to sys.path.
    Raise SpecError for a missing file, a pickle that does not load, or a `target` of another form
    (the message then lists `accepted_forms`). Import and attribute errors propagate.
    """
    module_name, _, name = BUILT_IN_TARGETS.get(target, target).rpartition(":")
    is_file = module_name.endswith(".py")
    if target not in BUILT_IN_TARGETS:
        directories = [Path.cwd()]
        if is_file:
            directories.append(Path(module_name).resolve().parent)
        for directory in directories:
            if str(directory) not in sys.path:
                sys.path.insert(0, str(directory))
    if _is_pickle(target):
        return _load_pickle(Path(target))
    if not (module_name and name):
        raise SpecError(f"name {accepted_forms}")
    if is_file and not Path(module_name).is_file():
        raise SpecError(f"there is no file {module_name}")
    module = _import_file(Path(module_name)) if is_file else import_module(module_name)
    return attrgetter(name)(module)


def reload_target(target: str) -> Any:
    """Return the object that an already loaded `target` names, from a new copy of its module."""
    module_name, name = target.rsplit(":", 1)
    if module_name.endswith(".py"):
        return attrgetter(name)(_import_file(Path(module_name)))
    spec = sys.modules[module_name].__spec__
    assert spec is not None
    return attrgetter(name)(_execute_module(spec, module_from_spec(spec)))


@contextmanager
def record_version_warnings(name: str) -> Iterator[list[str]]:
    """Suppress all warnings, and yield a list that is filled with notes when the block exits.

    There is one note about `name` for each other scikit-learn version whose pickle was loaded.
    """
    notes: list[str] = []
    with warnings.catch_warnings(record=True, action="always") as caught:
        yield notes
    for warning in caught:
        if original := getattr(warning.message, "original_sklearn_version", None):
            current = vars(warning.message)["current_sklearn_version"]
            note = f"{name} was pickled by scikit-learn {original}, and was run with {current}."
            if note not in notes:
                notes.append(note)


def _is_pickle(target: str) -> bool:
    """Return whether `target` has a pickle suffix, or is an existing file that may be a pickle.

    joblib writes to any file name, so only built-in names and .py, .txt and .jsonl are excluded.
    """
    if has_suffix(target, *PICKLE_SUFFIXES):
        return True
    if target in BUILT_IN_TARGETS or has_suffix(target, ".py", ".txt", ".jsonl"):
        return False
    return os.path.isfile(target)


def _load_pickle(path: Path) -> Any:
    """Return the object in the pickle or joblib file at `path`, or raise SpecError."""
    import joblib

    if not path.is_file():
        raise SpecError(f"there is no file {path}")
    try:
        return joblib.load(path)
    except Exception as error:
        if "__main__" in str(error):
            raise SpecError(f"{MAIN_MODULE_HINT}: {describe_error(error)}") from None
        raise SpecError(f"it does not load as a pickle: {describe_error(error)}") from None


def _execute_module(spec: ModuleSpec, module: ModuleType) -> ModuleType:
    """Run the code of `spec` in the namespace of `module`, and return `module`."""
    assert spec.loader is not None
    spec.loader.exec_module(module)
    return module


def _import_file(path: Path) -> ModuleType:
    """Execute the Python file at `path` as a new module, store it in sys.modules and return it.

    Its name ends in "_py", so that a file such as json.py does not replace the module json.
    """
    spec = spec_from_file_location(f"{path.stem}.py".replace(".", "_"), path)
    assert spec is not None
    sys.modules[spec.name] = module_from_spec(spec)
    return _execute_module(spec, sys.modules[spec.name])
