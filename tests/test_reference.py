"""Behaviour of the reference that the conformance suite does not cover: errors and ranking."""

import ast
import json
import subprocess
import sys

import numpy as np
import pytest
from prerequisites import ROOT
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS, TfidfVectorizer

from tfidf_spec.cases.generators.combinations import EXTENDED_CORPUS
from tfidf_spec.core.formula import FormulaConfig, get_formula_expressions
from tfidf_spec.core.optimized_reference import OptimizedTfidf
from tfidf_spec.core.options import load_english_stop_words
from tfidf_spec.reference import PROFILES, Model, Tfidf, Undefined, cosine, norms
from tfidf_spec.reference.formulas import quantize_length

CORPUS = ["aa bb", "aa cc"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"profile": "bm25"}, "unknown profile 'bm25'; choose from sklearn, textbook"),
        ({"colour": 1}, "unknown option 'colour'; choose from analyzer, b, binary"),
        ({"profile": "textbook", "smooth_idf": True}, "smooth_idf has no meaning under .*textbook"),
        ({"log_base": 2}, "log_base has no meaning under the profile 'sklearn'"),
        *[
            ({"profile": "textbook", "log_base": value}, "log_base must")
            for value in (1, 1.0, 0.5, "2", np.inf)
        ],
        *[
            ({"ngram_range": value}, "ngram_range must")
            for value in [(2, 1), (0, 1), (1,), (1, 2, 3), 2, "12"]
        ],
        *[({"min_df": value}, "min_df must") for value in (0, True, 1.5, -0.1, "1")],
        *[({"token_pattern": value}, "token_pattern must") for value in ("(", "(a)(b)", None)],
        *[({"stop_words": value}, "stop_words must") for value in ("the", [1], 1)],
        ({"max_features": 0}, "max_features must be a positive integer or None, not 0"),
        *[({"profile": "bm25-atire", "k1": value}, "k1 must") for value in (-0.1, True, np.inf)],
        *[({"profile": "bm25-atire", "b": value}, "b must") for value in (-0.1, 1.1)],
        ({"k1": 2}, "k1 has no meaning under the profile 'sklearn'"),
        ({"analyzer": "words"}, "analyzer must"),
        ({"vocabulary": "abc"}, "vocabulary must"),
        ({"vocabulary": []}, "^the given vocabulary is empty$"),
        ({"vocabulary": ["aa", "aa"]}, "^the given vocabulary repeats a term$"),
        ({"vocabulary": {"aa": 1}}, r"^the given vocabulary must number .* with no gap$"),
        ({"stop_words": ["aa", "bb", "cc"]}, "^empty vocabulary: the documents hold no terms$"),
        ({"min_df": 0.6, "max_df": 0.9}, "^empty vocabulary: min_df and max_df leave no terms$"),
        ({"min_df": 2, "max_df": 1}, r"max_df allows 1 documents, fewer than min_df needs \(2\)"),
    ],
    ids=str,
)
def test_invalid_option_raises_descriptive_error(options, message):
    with pytest.raises(ValueError, match=message):
        Tfidf(**options).fit(CORPUS)


@pytest.mark.parametrize(
    ("documents", "message"),
    [
        ("aa bb", "a list of documents, not one str"),
        (None, "a list of documents, not one NoneType"),
        ([], "^there are no documents$"),
        (["aa", None], "document 1 is NoneType, not text"),
    ],
)
def test_invalid_documents_raise_descriptive_error(documents, message):
    with pytest.raises(ValueError, match=message):
        Tfidf().fit(documents)


@pytest.mark.parametrize("vectorizer_class", [Tfidf, TfidfVectorizer])
@pytest.mark.parametrize(
    ("options", "batch"),
    [
        ({"lowercase": 1}, CORPUS),
        ({"strip_accents": False}, CORPUS),
        ({"norm": "max"}, CORPUS),
        ({}, [np.nan]),
        ({}, []),
        ({}, "aa bb"),
    ],
)
def test_rejects_same_unspecified_input_as_sklearn(vectorizer_class, options, batch):
    with pytest.raises(ValueError, match=r"\w+"):
        vectorizer_class(**options).fit(CORPUS).transform(batch)


@pytest.mark.parametrize("options", [{"smooth_idf": False}, {"profile": "textbook"}])
def test_undefined_idf_raises(options):
    with pytest.raises(Undefined, match="is undefined at n = 2 and df = 0"):
        Tfidf(vocabulary=["aa", "zz"], **options).fit(CORPUS)


@pytest.mark.parametrize("set_type", [set, frozenset])
def test_set_vocabulary_is_sorted(set_type):
    terms = [f"t{i:03}" for i in range(300)]
    assert Tfidf(vocabulary=set_type(terms)).fit(CORPUS).terms == terms


def test_defaults_match_sklearn():
    defaults = Tfidf().options._asdict()
    sklearn_defaults = TfidfVectorizer().get_params()
    assert [defaults.pop(name) for name in ("log_base", "k1", "b")] == [np.e, 1.2, 0.75]
    assert defaults.pop("discount_overlaps") is True
    assert repr(defaults) == repr({name: sklearn_defaults[name] for name in defaults})


@pytest.mark.parametrize("vectorizer_class", [Tfidf, TfidfVectorizer])
def test_char_analyzer_ignores_token_pattern_groups(vectorizer_class):
    model = vectorizer_class(analyzer="char", token_pattern="(a)(b)").fit(CORPUS)
    assert sorted(getattr(model, "terms", None) or model.vocabulary_) == [" ", "a", "b", "c"]


@pytest.mark.parametrize("profile", PROFILES)
def test_formula_expressions_match_profile_functions(profile):
    corpus = ["aa aa aa bb cc", "aa dd dd", "ee", "aa ee ff gg", "hh"]
    expressions = get_formula_expressions(Tfidf(profile))
    parsed_formula = FormulaConfig(profile, expressions["tf"], expressions["idf"]).build_formula()
    options = {"k1": 1.7, "b": 0.3} if "b" in parsed_formula.options else {}
    actual = Tfidf(parsed_formula, **options).fit(corpus).transform(corpus)
    expected = Tfidf(profile, **options).fit(corpus).transform(corpus)
    assert actual == [pytest.approx(row) for row in expected]


def test_undefined_tf_raises():
    with pytest.raises(Undefined, match=r"the tf is undefined"):
        Tfidf(FormulaConfig(tf="1 / ln(c)").build_formula()).fit(CORPUS).transform(CORPUS)


def test_formula_expressions_do_not_depend_on_docstrings():
    command = [sys.executable, "-OO", "-m", "tfidf_spec", "explain"]
    output = subprocess.check_output(command, stdin=subprocess.DEVNULL, text=True)
    assert "idf = ln((1 + n) / (1 + df)) + 1" in output


@pytest.mark.parametrize("analyzer", ["word", "char", "char_wb"])
@pytest.mark.parametrize("ngram_range", [(1, 1), (1, 3), (2, 2), (9, 9)])
@pytest.mark.parametrize("stop_words", [None, ["the"]])
def test_optimized_reference_matches_reference(analyzer, ngram_range, stop_words):
    options = {"analyzer": analyzer, "ngram_range": ngram_range, "stop_words": stop_words}
    expected = Tfidf(**options).fit(EXTENDED_CORPUS)
    actual = OptimizedTfidf(**options).fit(EXTENDED_CORPUS)
    assert actual.idf == expected.idf
    assert actual.transform(EXTENDED_CORPUS) == expected.transform(EXTENDED_CORPUS)


def test_known_l_excludes_out_of_vocabulary_terms():
    model = Tfidf(FormulaConfig(tf="c / known_L", idf="1", norm="none").build_formula()).fit(CORPUS)
    assert model.transform(["aa bb zz"]) == [{"aa": 0.5, "bb": 0.5}]


@pytest.mark.parametrize(
    "options", [{"binary": True}, {"sublinear_tf": True}, {"vocabulary": {"bb": 1, "cc": 0}}]
)
def test_tf_options_and_vocabulary_mapping_match_sklearn(options):
    corpus = ["aa aa aa bb bb cc", "bb"]
    model = Tfidf(**options).fit(corpus)
    [row, _] = model.transform(corpus)
    expected = TfidfVectorizer(**options).fit_transform(corpus).toarray()[0]
    assert [row[term] for term in model.terms] == pytest.approx(expected)


def test_log_base_may_be_fractional():
    assert Tfidf("textbook", log_base=1.5).fit(["aa", "aa", "bb"]).idf["aa"] == pytest.approx(1)


def test_max_features_breaks_ties_alphabetically():
    assert Tfidf(max_features=2).fit(["zz cc zz bb"]).terms == ["bb", "zz"]


def test_huge_ngram_range_terminates():
    assert Tfidf(ngram_range=(2, 10**12)).fit(["aa bb"]).terms == ["aa bb"]


def test_cosine_and_ranking():
    rows = [{"b": 1.0}, {"a": 3.0, "b": 4.0}, {}, {"a": 2.0}]
    assert norms.rank_rows({"a": 5.0}, rows) == [(3, 1.0), (1, 0.6), (0, 0.0), (2, 0.0)]
    assert cosine({"a": 0.0}, {"a": 1.0}) == 0
    assert norms.compute_cosine_contributions(rows[1], rows[1]) == pytest.approx(
        {"a": 0.36, "b": 0.64}
    )


def test_reference_imports_only_standard_library():
    imported = set()
    for file in (ROOT / "reference").glob("*.py"):
        for node in ast.walk(ast.parse(file.read_text("utf-8"))):
            if isinstance(node, ast.Import):
                imported |= {alias.name for alias in node.names}
            elif isinstance(node, ast.ImportFrom) and node.level != 1:
                imported.add(node.module)
    assert "math" in imported
    assert {name.split(".")[0] for name in imported} <= sys.stdlib_module_names


def test_english_stop_words_match_sklearn():
    assert load_english_stop_words() == sorted(ENGLISH_STOP_WORDS)
    assert len(load_english_stop_words()) == 318


def test_quantize_length_rounds_down_to_lucene_values():
    assert [quantize_length(length) for length in (0, 40, 41, 43, 100, 1000)] == [
        0,
        40,
        40,
        42,
        96,
        984,
    ]
    storable = [
        *range(40),
        *(24 + bits * 2**power for power in range(1, 9) for bits in range(8, 16)),
    ]
    for length in range(3000):
        assert quantize_length(length) == max(value for value in storable if value <= length)


def test_avg_l_of_single_and_empty_document():
    assert Tfidf("lucene").fit(["aa bb"]).avg_L == 2
    assert Tfidf("lucene", vocabulary=["aa"]).fit([""]).avg_L == 0


def compute_lengths(document, profile, **options):
    """Return L of `document`, and avg_L after a fit on it and on one empty document."""
    model = Tfidf(profile, token_pattern=r"[^,]+", **options).fit([document, ""])
    [counts] = model.steps.count_terms([document])
    return model.steps.build_document(model, counts).L, model.avg_L


@pytest.mark.parametrize("ngram_range", [(1, 1), (1, 2), (1, 4), (2, 2), (2, 5), (3, 10**12)])
def test_discounted_length_is_the_number_of_start_positions(ngram_range):
    min_n, max_n = ngram_range
    for token_count in range(min_n, 12):
        document = ",".join(["a b"] * token_count)  # a space does not always separate tokens
        spans = [
            (start, end)
            for start in range(token_count)
            for end in range(start + 1, token_count + 1)
            if min_n <= end - start <= max_n
        ]
        expected = (len({start for start, _ in spans}), len(spans))
        assert compute_lengths(document, "lucene", ngram_range=ngram_range) == expected


@pytest.mark.parametrize(
    ("profile", "options", "expected"),
    [
        ("elasticsearch", {}, (3, 5)),
        ("lucene", {"discount_overlaps": False}, (5, 5)),
        ("lucene", {"analyzer": "char"}, (9, 9)),
        ("bm25-lucene", {}, (5, 2.5)),
        (FormulaConfig("lucene", tf="c / L").build_formula(), {}, (3, 5)),
    ],
)
def test_only_word_ngrams_under_lucene_profiles_are_discounted(profile, options, expected):
    assert compute_lengths("a,b,c", profile, ngram_range=(1, 2), **options) == expected


@pytest.mark.parametrize("formula_config", [FormulaConfig(), FormulaConfig("lucene", tf="c")])
def test_discount_overlaps_is_rejected_where_it_has_no_effect(formula_config):
    with pytest.raises(ValueError, match="discount_overlaps has no meaning"):
        Tfidf(formula_config.build_formula(), discount_overlaps=False)


@pytest.mark.parametrize(("profile", "avg_unique_L"), [("sklearn", 1), ("lucene", 1.5)])
def test_unique_l_counts_distinct_terms_including_unknown_ones(profile, avg_unique_L):
    formula = FormulaConfig(profile, "unique_L / avg_unique_L", "1", "none").build_formula()
    model = Tfidf(formula).fit(["aa aa aa bb", "cc cc", ""])
    assert model.transform(["aa aa yy zz zz"]) == [{"aa": 3 / avg_unique_L}]
    assert Tfidf(formula, vocabulary=["aa"]).fit([""]).avg_unique_L == 0


def test_imported_model_has_default_statistics_and_is_frozen():
    model = Model(Tfidf(), ["aa"], {"aa": 2.0})
    assert (model.n, model.df, model.avg_L, model.avg_unique_L) == (0, None, 0, 0)
    with pytest.raises(AttributeError):
        model.n = 1


def test_option_strings_are_compared_by_value():
    assert Tfidf(**json.loads('{"analyzer": "char_wb"}')).count_terms(["a"]) == [{" ": 2, "a": 1}]
    with pytest.raises(ValueError, match="at most one capturing group"):
        Tfidf(**json.loads('{"analyzer": "word", "token_pattern": "(a)(b)"}'))
    with pytest.raises(ValueError, match="norm has no meaning"):
        Tfidf(FormulaConfig(norm="l1-before-idf").build_formula(), **json.loads('{"norm": "l2"}'))


@pytest.mark.parametrize("options", [{"k1": 0}, {"b": 0}, {"b": 1}])
def test_k1_and_b_boundary_values(options):
    model = Tfidf("bm25-atire", use_idf=False, **options).fit(CORPUS)
    assert model.transform(CORPUS[:1]) == [pytest.approx({"aa": 1, "bb": 1})]
