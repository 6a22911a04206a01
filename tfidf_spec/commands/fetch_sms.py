"""`tfidf-spec fetch-sms`: download the SMS Spam Collection."""

from argparse import Namespace

from tfidf_spec.cases import sms


def run(arguments: Namespace) -> int:
    """Download the data set from --url or the default URL, print its path and return 0."""
    path = sms.download_dataset(arguments.url or sms.DOWNLOAD_URL)
    print(f"Saved the SMS Spam Collection (CC BY 4.0) as {path}.")
    return 0
