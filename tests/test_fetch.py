"""Downloading the SMS data from a local HTTP server, and reading it."""

from functools import partial
from hashlib import sha256
from http.server import HTTPServer, SimpleHTTPRequestHandler
from threading import Thread
from zipfile import ZIP_DEFLATED, ZipFile

import pytest

from tfidf_spec.cases import sms
from tfidf_spec.core.errors import SpecError

CONTENT = b'ham\t"an open quote\nspam\twin now \n'
POLL_INTERVAL_SECONDS = 0.01


@pytest.fixture
def archive_url(tmp_path, monkeypatch):
    """Serve an archive of CONTENT from `tmp_path`, redirect the cache there, and yield the URL."""
    with ZipFile(tmp_path / "sms.zip", "w") as archive:
        archive.writestr(sms.FILE_NAME, CONTENT)
    monkeypatch.setattr(sms, "get_cache_path", lambda: tmp_path / "cache" / sms.FILE_NAME)
    monkeypatch.delenv(sms.PATH_ENVIRONMENT_VARIABLE, raising=False)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with HTTPServer(("127.0.0.1", 0), handler) as server:
        Thread(target=server.serve_forever, args=(POLL_INTERVAL_SECONDS,)).start()
        yield f"http://127.0.0.1:{server.server_port}/sms.zip"
        server.shutdown()


def truncate_archive(content):
    return content[:-30]


def corrupt_compressed_data(content):
    return content[:50] + b"\xff" * 9 + content[59:]


def test_downloaded_file_is_read_from_cache(archive_url, monkeypatch):
    monkeypatch.setattr(sms, "SHA256", sha256(CONTENT).hexdigest())
    assert sms.load_messages() is None
    sms.download_dataset(archive_url)
    assert sms.load_messages() == [(1, False, '"an open quote'), (2, True, "win now ")]


@pytest.mark.parametrize(
    ("url_suffix", "expected_message"), [("", "checksum differs"), ("x", "404")]
)
def test_failed_download_is_not_cached(archive_url, url_suffix, expected_message):
    with pytest.raises(SpecError, match=expected_message):
        sms.download_dataset(archive_url + url_suffix)
    assert not sms.get_cache_path().exists()


@pytest.mark.parametrize("corrupt_archive", [truncate_archive, corrupt_compressed_data])
def test_corrupt_archive_raises_spec_error(archive_url, tmp_path, corrupt_archive):
    archive_path = tmp_path / "sms.zip"
    with ZipFile(archive_path, "w", ZIP_DEFLATED) as archive:
        archive.writestr(sms.FILE_NAME, CONTENT * 9)
    archive_path.write_bytes(corrupt_archive(archive_path.read_bytes()))
    with pytest.raises(SpecError, match="cannot fetch the SMS data"):
        sms.download_dataset(archive_url)


def test_missing_configured_file_raises_spec_error(monkeypatch, tmp_path):
    monkeypatch.setenv(sms.PATH_ENVIRONMENT_VARIABLE, str(tmp_path / "absent"))
    with pytest.raises(SpecError, match="cannot read the SMS data"):
        sms.load_messages()
