"""TF-IDF on three messages, with scikit-learn's defaults and every intermediate value."""

from math import log, sqrt

from tfidf_spec.pytest_plugin.marks import rule
from tfidf_spec.reference import Tfidf, norms

MESSAGES = [
    "Call now to win a free prize",
    "Call me when you are free",
    "Free prize! Call now, call now",
]


@rule("idf.smooth")
def test_a_term_in_two_of_three_messages_has_idf_1_2877(implementation):
    idf = implementation.fit_with_defaults(MESSAGES).idf
    # ln((1 + n) / (1 + df)) + 1, with n = 3 and df = 2
    assert idf["now"] == implementation.approx(log(4 / 3) + 1)
    assert idf["now"] == implementation.approx_printed("1.2877")


@rule("idf.smooth")
def test_a_term_in_every_message_has_idf_1_not_0(implementation):
    assert implementation.fit_with_defaults(MESSAGES).idf["call"] == implementation.approx(
        log(4 / 4) + 1
    )


@rule("norm.l2")
def test_the_last_message_is_count_times_idf_over_the_length_of_the_row(implementation):
    row = implementation.fit_with_defaults(MESSAGES).rows[2]
    idf = log(4 / 3) + 1
    products = {"call": 2 * 1, "free": 1 * 1, "now": 2 * idf, "prize": 1 * idf}
    length = sqrt(2**2 + 1**2 + (2 * idf) ** 2 + idf**2)
    assert row == implementation.approx({term: w / length for term, w in products.items()})
    assert row == {
        "call": implementation.approx_printed("0.549"),
        "free": implementation.approx_printed("0.274"),
        "now": implementation.approx_printed("0.706"),
        "prize": implementation.approx_printed("0.353"),
    }


@rule("idf.product")
def test_rare_words_weigh_most_and_common_words_least(implementation):
    first, _, last = implementation.fit_with_defaults(MESSAGES).rows
    by_weight = sorted(first, key=first.get)
    assert set(by_weight[:2]) == {"call", "free"}
    assert set(by_weight[-2:]) == {"to", "win"}
    assert last["now"] > last["call"]


@rule("idf.df")
def test_the_df_of_the_ten_terms():
    assert Tfidf().fit(MESSAGES).df == {
        **dict.fromkeys(["call", "free"], 3),
        **dict.fromkeys(["now", "prize"], 2),
        **dict.fromkeys(["are", "me", "to", "when", "win", "you"], 1),
    }


@rule("norm.l2")
def test_the_last_row_has_length_3_6456_and_the_published_13_2909_comes_from_rounding():
    products = Tfidf(norm=None).fit(MESSAGES).transform(MESSAGES)[2].values()
    assert round(norms.compute_l2_norm(products), 4) == 3.6456
    assert round(norms.compute_sum_of_squares(products), 4) == 13.2906
    assert round(norms.compute_sum_of_squares([2, 1, 2.5754, 1.2877]), 4) == 13.2909


@rule("idf.smooth")
def test_a_term_in_one_of_a_million_documents_has_idf_14_12():
    counts = [{"rare": 1}] + [{"common": 1}] * 999_999
    assert round(Tfidf().fit_counts(counts).idf["rare"], 2) == 14.12
