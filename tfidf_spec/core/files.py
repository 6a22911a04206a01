"""Loading of fixtures, and atomic writing of files."""

import json
import os
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from tfidf_spec import reference
from tfidf_spec.core.errors import SpecError

# A sibling of reference/, both in a checkout and in an installed package.
FIXTURES_DIRECTORY = Path(reference.__file__).parent.parent / "fixtures"


def load_fixture(name: str) -> Any:
    """Return the parsed content of fixtures/`name`.json."""
    return json.loads((FIXTURES_DIRECTORY / f"{name}.json").read_bytes())


def write_atomically(path: Path, content: bytes) -> None:
    """Write `content` to `path` as `write_files_atomically` does. Raise SpecError if that fails."""
    write_files_atomically({path: content})


def write_files_atomically(contents: Mapping[Path, bytes]) -> None:
    """Write each of `contents` to a temporary file, then rename them all to their paths.

    Missing directories are created, and symbolic links and permissions are preserved. A path that
    is not a regular file, such as /dev/stdout, is written directly. On an OSError, raise SpecError
    with the path that failed. No file is replaced after a failed write, but those renamed before a
    failed rename stay replaced. A KeyboardInterrupt during the renames is raised after the last.
    """
    temporary_files: dict[Path, Path] = {}
    try:
        for path, content in contents.items():
            with _wrap_write_errors(path):
                if path.exists() and not path.is_file():
                    path.write_bytes(content)
                    continue
                destination = path.resolve()
                destination.parent.mkdir(parents=True, exist_ok=True)
                temporary_file = destination.with_name(f".{destination.name}.{os.getpid()}.tmp")
                temporary_files[path] = temporary_file
                temporary_file.write_bytes(content)
                if destination.exists():
                    shutil.copymode(destination, temporary_file)
        try:
            _rename_temporary_files(temporary_files)
        except KeyboardInterrupt:
            # Finish first, so that the result is not a mixture of old and new files.
            _rename_temporary_files(temporary_files)
            raise
    finally:
        for temporary_file in temporary_files.values():
            with suppress(OSError):  # it has been renamed, or could not be created
                temporary_file.unlink()


def _rename_temporary_files(temporary_files: Mapping[Path, Path]) -> None:
    """Rename each temporary file that still exists to its key, with symbolic links resolved.

    Stop at the first OSError, and raise SpecError with that key.
    """
    for path, temporary_file in temporary_files.items():
        with _wrap_write_errors(path):
            if temporary_file.exists():
                temporary_file.replace(path.resolve())


@contextmanager
def _wrap_write_errors(path: Path) -> Iterator[None]:
    """Re-raise an OSError of the block as the SpecError "cannot write `path`: reason"."""
    try:
        yield
    except OSError as error:
        raise SpecError(f"cannot write {path}: {error.strerror}") from None
