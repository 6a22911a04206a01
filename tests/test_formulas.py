"""User-defined tf and idf expressions, and BM25."""

import json
import shlex

import pytest

from tfidf_spec import Declaration, ReferenceVectorizer, Reply, assert_matches
from tfidf_spec.commands.cli import main
from tfidf_spec.core.errors import SpecError
from tfidf_spec.core.expression import parse_expression

slow = pytest.mark.slow
TEXTBOOK_PORT_SOURCE = """
import math
from port import Port

class Other(Port):
    def __init__(self): super().__init__(norm=None)
    def compute_idf(self, n, df): return math.log10(n / df)
    def compute_weights(self, counts):
        self.total = counts.total()
        return super().compute_weights(counts)
    def compute_tf(self, c, counts): return c / self.total
"""


@pytest.mark.parametrize(
    ("kind", "text", "message", "column"),
    [
        ("idf", "1 + log(n / df)", "a bare log has no base", 4),
        ("idf", "ln(n / c)", "it may use only n, df", 7),
        ("tf", "c ^ 2", r"write \*\* for a power", 2),
        ("tf", "c * (1 + L", "not arithmetic", 4),
        ("tf", "c.real", "not arithmetic", 0),
        ("tf", "1 + __import__('os')", "the functions are", 4),
        ("tf", "min(c)", "the functions are", 0),
        ("tf", "[c for c in c]", "not arithmetic", 0),
        ("tf", "c × 2", "this character", 2),
    ],
)
def test_invalid_expression_error_marks_position(kind, text, message, column):
    with pytest.raises(SpecError, match=message) as error_info:
        parse_expression(kind, text)
    assert str(error_info.value).splitlines()[1:] == [f"  {text}", f"  {' ' * column}^"]


def test_huge_power_overflows_immediately():
    with pytest.raises(OverflowError):
        parse_expression("tf", "9 ** 9 ** 9 ** 9 ** c").compute_value(9)


def test_undefined_idf_error_names_n_and_df():
    with pytest.raises(ValueError, match="is undefined at n = 2 and df = 2"):
        assert_matches(ReferenceVectorizer, ["aa bb", "aa"], idf="ln((n - df) / df)")


def test_unique_lengths_reproduce_minisearch():
    """The expected weights are from a run of MiniSearch 7.3.1, with its default parameters."""
    tf = "0.5 + (k1 + 1) * c / (c + k1 * (1 - b + b * unique_L / avg_unique_L))"
    vectorizer = ReferenceVectorizer("bm25-lucene", tf=tf, b=0.7)
    matrix = vectorizer.fit_transform(["oak oak oak elm", "oak fir ash yew fir", "", "ash"])
    expected = [1.743685, 1.405548, 0.811489, 1.839715, 0.811489, 1.409529, 1.175337]
    assert matrix.data.tolist() == pytest.approx(expected, abs=5e-7)


def test_adapter_that_does_not_fit_receives_avg_unique_l():
    class Adapter:
        declaration = Declaration(input="tokens", fits=False, idf=False)

        def run(self, request):
            rows = [
                dict.fromkeys(set(tokens) & set(request.vocabulary), request.avg_unique_L)
                for tokens in request.transform
            ]
            return Reply(rows=rows)

    assert_matches(Adapter(), ["aa aa bb", "cc"], tf="avg_unique_L", idf="1", norm=None)


@pytest.mark.parametrize("expected", [True, False])
def test_opposite_discount_overlaps_is_named(expected):
    def create_vectorizer(ngram_range=(1, 1)):
        return ReferenceVectorizer(
            "lucene", ngram_range=ngram_range, discount_overlaps=not expected
        )

    options = {"ngram_range": (1, 2), "discount_overlaps": expected}
    with pytest.raises(AssertionError, match=f"acts as discount_overlaps={not expected}"):
        assert_matches(create_vectorizer, ["aa bb cc", "aa dd"], "lucene", **options)


def test_wrong_unique_length_is_a_finding_of_the_tf():
    def create_vectorizer():
        return ReferenceVectorizer(tf="c * avg_unique_L / L", norm=None)

    corpus = ["aa aa bb cc", "aa dd dd dd", "ee"]
    with pytest.raises(AssertionError, match=r"tf\.formula") as failure:
        assert_matches(create_vectorizer, corpus, tf="c * avg_unique_L / unique_L", norm=None)
    assert "diagnosis failed" not in str(failure.value)


def test_bm25_score_counts_repeated_query_terms(capsys):
    def compute_score(query):
        main(["explain", "--profile=lucene", "--query", query, "--format=json", "--text=oak"])
        return json.loads(capsys.readouterr().out)["ranking"][0]["score"]

    assert compute_score("oak oak") == 2 * compute_score("oak")


def test_assert_matches_accepts_custom_formula():
    def create_ltc_vectorizer():
        return ReferenceVectorizer(tf="1 + log2(c)", idf="log2((n + 1) / df)")

    documents = ["aa aa aa bb", "aa cc", "dd"]
    assert_matches(
        create_ltc_vectorizer, documents, tf="1 + log2(c)", idf="log2((n + 1) / df)", norm="l2"
    )
    with pytest.raises(AssertionError, match=r"tf is 1 \+ log2\(c\)"):
        assert_matches(create_ltc_vectorizer, documents, tf="1 + ln(c)", idf="log2((n + 1) / df)")


@slow
def test_check_names_other_formula_and_suggests_passing_command(cli, tmp_path):
    (tmp_path / "other.py").write_text(TEXTBOOK_PORT_SOURCE)
    result = cli("check", "other:Other")
    assert result.stdout.startswith("It follows another formula: tf = c / L, idf = log10(n / df)")
    assert {"tf.count", "idf.smooth", "norm.l2"} <= set(result.rules)
    command = shlex.split(result.stdout.splitlines()[2])
    assert command[3:] == ["--profile", "textbook", "--set", "log_base=10"]
    assert cli(*command[1:]).exit_code == 0


@slow
def test_check_supports_partially_undefined_formula(cli, tmp_path):
    (tmp_path / "c.toml").write_text("[formula]\ntf = 'sqrt(c / max_c)'\nidf = 'ln((n - df) / df)'")
    result = cli("check", "reference", "--config=c.toml", "--set=analyzer=word")
    assert result.exit_code == 0
    assert {"tf.formula", "idf.formula", "idf.large", "transform.refit"} <= set(
        result.report["checked"]
    )
    assert "the formula has no value" in result.stdout
