"""What sets BM25 apart: its tf is c / (c + k1 * (1 - b + b * L / avg_L)), or k1 + 1 times that."""

from itertools import pairwise

from tfidf_spec.pytest_plugin.marks import rule
from tfidf_spec.pytest_plugin.strategies import WORD_TERM_OPTIONS, for_all

# With these, "oak" is in fewer than half of the documents, so that its idf is above 0.
OTHERS = ["elm fir", "ash", "yew yew elm", "fir", "the ash", "elm", "yew"]


@rule("tf.saturation")
@for_all
def test_each_further_occurrence_adds_less_than_the_one_before(implementation, generator):
    options = generator.draw_options(**WORD_TERM_OPTIONS, norm=[None], k1=[1.2, 1.5])
    length = generator.draw_item([5, 6, 20])
    documents = [" ".join(["oak"] * c + ["elm"] * (length - c)) for c in (1, 2, 3, 4, 5)]
    rows = implementation.fit(documents + OTHERS, **options).rows
    gains = [more["oak"] - fewer["oak"] for fewer, more in pairwise(rows[:5])]
    assert all(first > second > 0 for first, second in pairwise(gains))


@rule("tf.length")
@for_all
def test_the_same_count_weighs_less_in_a_longer_document(implementation, generator):
    options = generator.draw_options(
        **WORD_TERM_OPTIONS, norm=[None], k1=[1.2, 1.5], b=[0.4, 0.75, 1.0]
    )
    padding = " elm" * generator.draw_item([1, 2, 30])
    short, long, *_ = implementation.fit(["oak oak", f"oak oak{padding}", *OTHERS], **options).rows
    assert long["oak"] < short["oak"]


@rule("tf.length")
@for_all
def test_with_b_0_length_makes_no_difference(implementation, generator):
    options = generator.draw_options(**WORD_TERM_OPTIONS, norm=[None], b=[0.0])
    padding = " elm" * generator.draw_item([1, 2, 30])
    short, long, *_ = implementation.fit(["oak oak", f"oak oak{padding}", *OTHERS], **options).rows
    assert long["oak"] == implementation.approx(short["oak"])
