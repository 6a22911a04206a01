"""Access to the SMS Spam Collection from tests, which are skipped if it is not downloaded."""

import os
from functools import cache

import pytest

from tfidf_spec.cases import sms
from tfidf_spec.core.files import load_fixture

SMS_GOLDEN_VALUES = load_fixture("sms")


@cache
def load_sms_split() -> tuple[list[sms.Message], list[sms.Message]]:
    """Return the (training, test) messages, or skip the test if the data set is missing."""
    messages = sms.load_messages()
    if not messages:
        pytest.skip(sms.MISSING_DATA_MESSAGE)
    return sms.split_messages(messages)


def require_sms_data() -> None:
    """If the data set is missing, skip the test, or fail it if the variable CI is set."""
    if sms.load_messages() is not None:
        return
    if os.environ.get("CI"):
        pytest.fail(sms.MISSING_DATA_MESSAGE)
    pytest.skip(sms.MISSING_DATA_MESSAGE)
