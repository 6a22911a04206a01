"""Write the JSON report of a command."""

import json
import platform
import unicodedata
from pathlib import Path
from typing import Any

from tfidf_spec.core.errors import SpecError
from tfidf_spec.core.files import write_atomically

FORMAT_VERSION = 1
REPORTED_PACKAGES = ("tfidf-spec", "scikit-learn", "numpy", "hypothesis", "pytest")


class ReportFile:
    """The --report output file. If its path is None, nothing is written."""

    def __init__(self, path: str | None, target: str, profile: str | None) -> None:
        """Write an `error` report to `path`, so that a killed run cannot leave a stale verdict.

        Write nothing yet to a pipe or a device, and nothing at all if `path` is None. `target` and
        `profile` are the names to report. Raise SpecError if `path` is a directory, or a non-empty
        file that is not a report.
        """
        self.path = Path(path) if path else None
        self.target = target
        self.profile = profile
        if not self.path:
            return
        if not _can_overwrite(self.path):
            raise SpecError(f"{path} exists and is not an earlier report; name another file")
        # A pipe or a device cannot be overwritten later, so it receives only the final report.
        if self.path.is_file() or not self.path.exists():
            self.write_error("the run did not finish")

    def write_error(self, message: str) -> None:
        """Overwrite the file, if there is a path, with an `error` report that has `message`."""
        profile = self.profile or "sklearn"
        self.write_report(
            {"verdict": "error", "profile": profile, "findings": [], "error": message}
        )

    def write_report(self, content: dict[str, Any]) -> None:
        """Atomically write `content` as JSON, adding the keys format, target and versions.

        Do nothing if the path is None. Otherwise raise ValueError if `content` has NaN or infinity.
        """
        if not self.path:
            return
        report = {
            "format": FORMAT_VERSION,
            "target": self.target,
            **content,
            "versions": _get_versions(),
        }
        write_atomically(self.path, (json.dumps(report, indent=2, allow_nan=False) + "\n").encode())


def _get_versions() -> dict[str, str]:
    """Return the versions of REPORTED_PACKAGES, Python and the Unicode database, by name."""
    from importlib.metadata import version

    versions = {name: version(name) for name in REPORTED_PACKAGES}
    return versions | {"python": platform.python_version(), "unicode": unicodedata.unidata_version}


def _can_overwrite(path: Path) -> bool:
    """Return whether `path` is nonexistent, a special file, empty, or a previous report."""
    if not path.is_file():
        return not path.is_dir()
    try:
        content = json.loads(path.read_bytes()) if path.stat().st_size else None
        return content is None or ("format" in content and "tfidf-spec" in content["versions"])
    except (OSError, ValueError, KeyError, TypeError):
        return False
