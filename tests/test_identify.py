"""`identify` must name the formula of a target from its weights alone."""

from collections import Counter
from math import hypot, log, log2, log10

import pytest

from tfidf_spec import Declaration, ReferenceVectorizer, Reply
from tfidf_spec.commands.identify import build_report, format_report, identify_target
from tfidf_spec.core.config import Config


class FormulaTarget:
    """A target whose weights are `compute_weight(c, df, n, L, known_L)`, called by keyword."""

    declaration = Declaration(input="tokens", idf=False)

    def __init__(self, compute_weight, use_l2_norm):
        self.compute_weight = compute_weight
        self.use_l2_norm = use_l2_norm

    def run(self, request):
        df = Counter(term for tokens in request.fit for term in set(tokens))
        rows = []
        for tokens in request.transform:
            counts = Counter(token for token in tokens if token in df)
            quantities = {"L": len(tokens), "known_L": counts.total(), "n": len(request.fit)}
            row = {
                term: self.compute_weight(c=c, df=df[term], **quantities)
                for term, c in counts.items()
            }
            norm = hypot(*row.values()) if self.use_l2_norm else 1
            rows.append({term: weight / (norm or 1) for term, weight in row.items()})
        return Reply(terms=list(df), rows=rows)


def identify_weight_function(compute_weight, use_l2_norm=False):
    """Return the report for a FormulaTarget with these arguments."""
    return run_identify(FormulaTarget(compute_weight, use_l2_norm))


def run_identify(target):
    """Return the JSON report for `target`, with the terminal output under the key "text"."""
    identification = identify_target(target, Config())
    report = build_report(identification, "check")
    return report | {"text": format_report("target", identification, report)}


# For each library: its weight function, whether it applies an L2 norm, and the expected
# "tf; idf; norm; profiles".
LIBRARIES = {
    "gensim": (lambda c, n, df, **_: c * log2(n / df), True, "c; log2(n / df); l2; gensim"),
    "Spark": (
        lambda c, n, df, **_: c * log((n + 1) / (df + 1)),
        False,
        "c; ln((n + 1) / (df + 1)); none; spark",
    ),
    "NLTK": (
        lambda c, L, n, df, **_: c / L * log(n / df),
        False,
        "c / L; ln(n / df); none; textbook",
    ),
    "Keras": (
        lambda c, n, df, **_: c * log(1 + n / (1 + df)),
        False,
        "c; ln(1 + n / (1 + df)); none",
    ),
    "natural": (
        lambda c, n, df, **_: c * (1 + log(n / (1 + df))),
        False,
        "c; 1 + ln(n / (1 + df)); none",
    ),
    "river": (
        lambda c, L, n, df, **_: c / L * (log((1 + n) / (1 + df)) + 1),
        True,
        "c; ln((1 + n) / (1 + df)) + 1; l2; sklearn",
    ),
    "tm": (
        lambda c, L, n, df, **_: c / L * log2(n / df),
        False,
        "c / L; log2(n / df); none; textbook",
    ),
    "quanteda": (lambda c, n, df, **_: c * log10(n / df), False, "c; log10(n / df); none"),
    "text2vec": (
        lambda c, known_L, n, df, **_: c / known_L * log(1 + n / df),
        False,
        "c; ln(1 + n / df); l1 before idf",
    ),
    "slp": (
        lambda c, n, df, **_: (1 + log10(c)) * log10(n / df),
        False,
        "1 + log10(c); log10(n / df); none; slp",
    ),
}


@pytest.mark.parametrize("library", LIBRARIES)
def test_identifies_library_formula(library):
    compute_weight, use_l2_norm, expected = LIBRARIES[library]
    report = identify_weight_function(compute_weight, use_l2_norm)
    assert "; ".join([*report["formula"].values(), *report["profiles"]]) == expected


def test_log_base_and_length_division_are_unobservable_under_norm():
    text = identify_weight_function(
        lambda c, L, n, df, **_: c / L * log10(n / df), use_l2_norm=True
    )["text"]
    assert "whether idf is log2(n / df) or" in text
    assert "whether tf is c or c / L" in text


def test_formula_is_unambiguous_without_norm():
    assert (
        identify_weight_function(lambda c, L, n, df, **_: c / L * log10(n / df))["unobservable"]
        == []
    )


@pytest.mark.parametrize(
    ("library", "flags"),
    [
        ("river", ""),
        ("tm", " --profile textbook --set log_base=2"),
        ("quanteda", " --tf c --idf 'log10(n / df)' --norm none"),
        ("text2vec", " --tf c --idf 'ln(1 + n / df)' --norm l1-before-idf"),
    ],
)
def test_suggested_command_selects_identified_formula(library, flags):
    compute_weight, use_l2_norm, _ = LIBRARIES[library]
    assert identify_weight_function(compute_weight, use_l2_norm)["command"] == f"check{flags}"


@pytest.mark.parametrize("profile", ["bm25-lucene", "bm25-robertson", "bm25-atire", "lucene"])
@pytest.mark.parametrize(("k1", "b"), [(1.5, 0.75), (0.9, 0.4), (2.0, 0.0), (1.234, 1.0)])
def test_identifies_bm25_profile_and_parameters(profile, k1, b):
    report = run_identify(lambda: ReferenceVectorizer(profile, k1=k1, b=b))
    assert report["profiles"] == [profile]
    assert report["formula"]["k1"] == k1
    assert report["formula"]["b"] == b
    assert f"--profile {profile}" in report["command"]
    assert f"--set k1={k1:g}" in report["command"]


def test_identifies_bm25_with_norm():
    report = run_identify(lambda: ReferenceVectorizer("bm25-lucene", k1=1.5, b=0.4, norm="l2"))
    assert report["command"] == "check --profile bm25-lucene --norm l2 --set b=0.4 --set k1=1.5"


def test_unknown_tf_reports_idf_and_sample_weights():
    report = identify_weight_function(lambda c, n, df, **_: c**0.9 * log(1 + n / df))
    assert (report["formula"], report["profiles"]) == (None, [])
    assert "Its idf fits ln(1 + n / df)" in report["text"]
    assert f"{2**0.9 * log(1 + 9 / 2):.9g}" in report["text"]


def test_formula_refuted_by_validation_corpus_is_not_reported():
    report = identify_weight_function(lambda c, n, df, **_: min(c, 30) * log(n / df))
    assert report["formula"] is None
    assert "on a fresh corpus" in report["text"]
