"""Golden values on the SMS Spam Collection. Those that need only df are in golden.json."""

from tfidf_spec.cases import sms
from tfidf_spec.cases.golden import load_golden_cases
from tfidf_spec.pytest_plugin.marks import rule
from tfidf_spec.pytest_plugin.sms_data import SMS_GOLDEN_VALUES, load_sms_split, require_sms_data
from tfidf_spec.reference import Tfidf, norms

FROM_DF = next(example for example in load_golden_cases("golden") if example.id == "sms-from-df")


def load_training_texts():
    return [message.text for message in load_sms_split()[0]]


@rule("idf.smooth")
def test_the_weights_of_real_messages(implementation):
    query = SMS_GOLDEN_VALUES["search"]["query"]
    result = implementation.fit_with_defaults(
        load_training_texts(), [*load_training_texts(), query]
    )
    *rows, query_row = result.rows
    approx_printed = implementation.approx_printed
    assert len(result.terms) == SMS_GOLDEN_VALUES["vocabulary"]

    row = next(row for row in rows if "08712402779" in row)
    [expected_weights] = FROM_DF.expect.rows
    assert {term: row[term] for term in expected_weights} == {
        t: approx_printed(f) for t, f in expected_weights.items()
    }
    assert sorted(row, key=row.get, reverse=True)[:6] == list(expected_weights)[:6]

    best = [
        (str(load_sms_split()[0][i].line_number), cosine)
        for i, cosine in norms.rank_rows(query_row, rows)[:5]
    ]
    assert best == [
        (line, approx_printed(c))
        for line, c in SMS_GOLDEN_VALUES["search"]["cosine_by_line"].items()
    ]

    idf = result.idf
    largest = max(idf.values())
    assert largest == approx_printed("8.63")
    assert (
        sum(value > largest - 0.01 for value in idf.values())
        == SMS_GOLDEN_VALUES["terms_of_largest_idf"]
    )
    smallest = [(term, idf[term]) for term in sorted(idf, key=idf.get)[:6]]
    assert smallest == [(t, approx_printed(f)) for t, f in list(FROM_DF.expect.idf.items())[1:]]


@rule("idf.df")
def test_the_split_and_its_df_values():
    require_sms_data()
    training, test = load_sms_split()
    assert len(sms.load_messages()) == SMS_GOLDEN_VALUES["lines"]
    assert len(training) + len(test) == SMS_GOLDEN_VALUES["distinct"]
    assert len(training) == SMS_GOLDEN_VALUES["training"] == FROM_DF.fit.n
    assert sum(message.is_spam for message in test) == SMS_GOLDEN_VALUES["test_spam"]
    df = Tfidf().fit(load_training_texts()).df
    assert {term: df[term] for term in FROM_DF.fit.df} == FROM_DF.fit.df
