"""The SMS Spam Collection v.1 (Almeida and Gómez Hidalgo, doi:10.24432/C5CC84, CC BY 4.0)."""

import os
from hashlib import sha256
from io import BytesIO
from pathlib import Path
from typing import NamedTuple
from zipfile import ZipFile

from platformdirs import user_cache_path

from tfidf_spec.core.errors import SpecError, describe_error
from tfidf_spec.core.files import write_atomically

DOWNLOAD_URL = "https://archive.ics.uci.edu/static/public/228/sms+spam+collection.zip"
FILE_NAME = "SMSSpamCollection"
# The checksum of the extracted file, not of the archive.
SHA256 = "7d039a24a6083ed9ef0f806ebad56bbb976e3aeb8de05669173bfdc4996c239d"
MAX_DOWNLOAD_BYTES = 10_000_000  # the file has fewer than 500,000
DOWNLOAD_TIMEOUT_SECONDS = 60
PATH_ENVIRONMENT_VARIABLE = "TFIDF_SPEC_SMS"
MISSING_DATA_MESSAGE = (
    f"needs the SMS data: run `tfidf-spec fetch-sms`, or set {PATH_ENVIRONMENT_VARIABLE} to a copy"
)


class Message(NamedTuple):
    line_number: int  # starts at 1
    is_spam: bool
    text: str


def get_cache_path() -> Path:
    """Return the path of the data file in the user's cache directory. It may not exist."""
    return user_cache_path("tfidf-spec") / FILE_NAME


def download_dataset(url: str = DOWNLOAD_URL) -> Path:
    """Download the archive at `url`, save its data file in the cache, and return that path.

    Raise SpecError if the download, the extraction or the checksum fails. This is the package's
    only network access.
    """
    from urllib.request import urlopen

    try:
        with urlopen(url, timeout=DOWNLOAD_TIMEOUT_SECONDS) as response:
            archive = ZipFile(BytesIO(response.read(MAX_DOWNLOAD_BYTES)))
        content = archive.open(FILE_NAME).read(MAX_DOWNLOAD_BYTES)
        _verify_checksum(content, url)
    except Exception as error:  # a truncated or corrupt download raises many exception types
        raise SpecError(f"cannot fetch the SMS data: {describe_error(error)}") from None
    cache_path = get_cache_path()
    write_atomically(cache_path, content)
    return cache_path


def load_messages() -> list[Message] | None:
    """Read all messages from the file that TFIDF_SPEC_SMS names, or else from the cache.

    Return None if the variable is unset or empty and nothing is cached. Raise SpecError if the
    file is unreadable or has the wrong checksum.
    """
    configured_path = os.environ.get(PATH_ENVIRONMENT_VARIABLE)
    path = Path(configured_path) if configured_path else get_cache_path()
    if not configured_path and not path.exists():
        return None
    try:
        content = path.read_bytes()
    except OSError as error:
        raise SpecError(f"cannot read the SMS data at {path}: {error.strerror}") from None
    _verify_checksum(content, str(path))
    parsed_messages = []
    for line_number, line in enumerate(content.decode().removesuffix("\n").split("\n"), start=1):
        label, text = line.split("\t", 1)
        parsed_messages.append(Message(line_number, label == "spam", text))
    return parsed_messages


def split_messages(all_messages: list[Message]) -> tuple[list[Message], list[Message]]:
    """Drop duplicates and return a deterministic, stratified 80/20 split as (training, test)."""
    from sklearn.model_selection import train_test_split

    first_occurrences: dict[tuple[bool, str], Message] = {}
    for message in all_messages:
        first_occurrences.setdefault((message.is_spam, message.text), message)
    distinct_messages = list(first_occurrences.values())
    labels = [message.is_spam for message in distinct_messages]
    training, test = train_test_split(
        distinct_messages, test_size=0.2, stratify=labels, random_state=0
    )
    return training, test


def _verify_checksum(content: bytes, source: str) -> None:
    """Raise SpecError, naming the URL or path `source`, unless `content` has the known SHA-256."""
    if sha256(content).hexdigest() != SHA256:
        raise SpecError(f"{source} is not the SMS Spam Collection v.1: its checksum differs")
