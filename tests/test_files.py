"""The errors of atomic file writing."""

import errno
from pathlib import Path

import pytest

from tfidf_spec.core.errors import SpecError
from tfidf_spec.core.files import write_atomically, write_files_atomically


def test_failed_rename_names_its_own_path(tmp_path, monkeypatch):
    def deny_rename(path, destination):
        raise PermissionError(errno.EACCES, "Permission denied")

    monkeypatch.setattr(Path, "replace", deny_rename)
    with pytest.raises(SpecError, match=r"cannot write .*first\.json: Permission denied"):
        write_files_atomically({tmp_path / "first.json": b"1", tmp_path / "second.json": b"2"})
    assert list(tmp_path.iterdir()) == []


def test_cleanup_does_not_replace_the_write_error(tmp_path):
    """The name is valid, but that of its temporary file exceeds 255 bytes."""
    with pytest.raises(SpecError, match="cannot write"):
        write_atomically(tmp_path / ("a" * 255), b"1")
