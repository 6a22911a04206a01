"""Regenerate the tables of docs/sms.md: python examples/sms_tables.py [PAGE]"""

import re
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path

import classifiers

from tfidf_spec.cases import sms
from tfidf_spec.reference import Tfidf

DEFAULT_PAGE = Path(__file__).parent.parent / "docs/sms.md"
MARKDOWN_TABLE = re.compile(r"(?m)(^\|.*\n)+")
WORDS = ("to", "you", "call", "free", "prize", "claim", "lunch", "08712402779")


def format_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """Return a Markdown table, with all columns but the first right-aligned."""
    alignments = ["---", *["---:"] * (len(header) - 1)]
    body = [
        [f"{value:.3f}" if isinstance(value, float) else str(value) for value in row]
        for row in rows
    ]
    return "".join(f"| {' | '.join(cells)} |\n" for cells in [header, alignments, *body])


def build_idf_table(training: list[sms.Message]) -> str:
    """Return a Markdown table of the df and idf of WORDS, and their df among spam messages."""
    model = Tfidf().fit([message.text for message in training])
    spam_df = Tfidf().fit([message.text for message in training if message.is_spam]).df
    assert model.df is not None
    assert spam_df is not None
    rows = [(word, model.df[word], model.idf[word], spam_df[word]) for word in WORDS]
    return format_table(["Word", "df", "idf", "df in spam"], rows)


def build_untuned_table(training: list[sms.Message], test: list[sms.Message]) -> str:
    """Return a Markdown table of each feature set's test metrics at C = 1."""
    rows = []
    for name, options in classifiers.UNTUNED_FEATURE_SETS.items():
        [metrics] = classifiers.evaluate_classifiers(training, test, options, [1])
        rows.append((name, *metrics.values()))
    header = ["Features, C = 1", "accuracy", "precision", "recall", "F1", "spam caught"]
    return format_table(header, rows)


def build_tuned_table(training: list[sms.Message], test: list[sms.Message]) -> str:
    """Return a Markdown table of each feature set's test metrics at its cross-validated C."""
    rows = []
    for name, options in classifiers.TUNED_FEATURE_SETS.items():
        metrics = classifiers.evaluate_tuned_classifier(training, test, options)
        rows.append((name, *(metrics[key] for key in ("C", "cv_f1", "recall", "f1", "caught"))))
    header = ["Features", "best C", "CV F1", "test recall", "test F1", "spam caught"]
    return format_table(header, rows)


def main() -> None:
    """Replace the page's three tables, in order. Exit if the data set is not downloaded."""
    page = Path(sys.argv[1]) if len(sys.argv) > 1 else DEFAULT_PAGE
    messages = sms.load_messages()
    if not messages:
        sys.exit(sms.MISSING_DATA_MESSAGE)
    training, test = sms.split_messages(messages)
    tables = [
        build_idf_table(training),
        build_untuned_table(training, test),
        build_tuned_table(training, test),
    ]
    page.write_text(MARKDOWN_TABLE.sub(lambda _: tables.pop(0), page.read_text("utf-8")), "utf-8")


if __name__ == "__main__":
    main()
