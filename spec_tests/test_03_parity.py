"""Options in combination: the reference against scikit-learn, and a target against it."""

import inspect
from itertools import combinations, product
from math import prod

import pytest

from tfidf_spec.cases.constraints import CaseConstraints
from tfidf_spec.cases.generators.combinations import (
    build_flag_cases,
    build_pair_cases,
    build_triple_cases,
    format_case_name,
)
from tfidf_spec.pytest_plugin.marks import parametrize_groups, rule
from tfidf_spec.reference import PROFILES, Tfidf

FLAGS = {
    "analyzer": ["word", "char", "char_wb"],
    "strip_accents": [None, "ascii", "unicode"],
    "lowercase": [True, False],
    "norm": ["l2", "l1", None],
    "use_idf": [True, False],
    "smooth_idf": [True, False],
    "sublinear_tf": [False, True],
    "binary": [False, True],
}
FLAG_COMBINATIONS = [dict(zip(FLAGS, values, strict=True)) for values in product(*FLAGS.values())]
# Every flag changes the rows of these: they have repeats, capitals, accents and an empty document.
CORPUS = [
    "the oak the oak the Oak café",
    "the oak,  Café øre\tøre",
    "elm the oak,  Café",
    "",
    "Oak caf cafe elm",
]
BATCH = [*CORPUS[:2], "oak oak oak CAFÉ yew øre the oak"]
TRANSFORMER_FLAGS = ["norm", "use_idf", "smooth_idf", "sublinear_tf"]
TRANSFORMER_COMBINATIONS = [
    dict(zip(TRANSFORMER_FLAGS, values, strict=True))
    for values in product(*map(FLAGS.get, TRANSFORMER_FLAGS))
]
# The counts of scikit-learn's user guide, and a row of zeros.
COUNTS = [[3, 0, 1], [2, 0, 0], [3, 0, 0], [4, 0, 0], [3, 2, 0], [3, 0, 2], [0, 0, 0]]
OUT_OF_SCOPE = {
    "input": "reading files comes before TF-IDF; a document here is a string",
    "encoding": "decoding bytes comes before TF-IDF",
    "decode_error": "decoding bytes comes before TF-IDF",
    "preprocessor": "the user's own function has no specification",
    "tokenizer": "the user's own function has no specification",
}
UNRESTRICTED = CaseConstraints.create_unrestricted(PROFILES["sklearn"], {})


def compute_rounded_rows(case):
    try:
        rows = Tfidf(**case.options).fit(case.fit).transform(case.transform)
    except ValueError:
        return None
    return [{term: round(weight, 4) for term, weight in row.items()} for row in rows]


@rule("transform.combinations")
@pytest.mark.parametrize("flags", FLAG_COMBINATIONS, ids=format_case_name)
def test_reference_equals_scikit_learn(flags):
    from sklearn.feature_extraction.text import TfidfVectorizer

    vectorizer = TfidfVectorizer(**flags).fit(CORPUS)
    terms = vectorizer.get_feature_names_out().tolist()
    expected_rows = vectorizer.transform(BATCH).toarray().tolist()

    reference = Tfidf(**flags).fit(CORPUS)
    actual_rows = [[row.get(term, 0) for term in terms] for row in reference.transform(BATCH)]

    assert reference.terms == terms
    assert actual_rows == [pytest.approx(row, rel=1e-12, abs=0) for row in expected_rows]


@rule("transform.combinations")
@pytest.mark.parametrize("flags", TRANSFORMER_COMBINATIONS, ids=format_case_name)
def test_reference_equals_scikit_learns_transformer(flags):
    from sklearn.feature_extraction.text import TfidfTransformer

    expected_rows = TfidfTransformer(**flags).fit_transform(COUNTS).toarray().tolist()

    terms = ["a", "b", "c"]
    counts = [{term: c for term, c in zip(terms, row, strict=True) if c} for row in COUNTS]
    reference = Tfidf(**flags)
    model = reference.fit_counts(counts)
    rows = [reference.compute_row(model, document) for document in counts]

    actual_rows = [[row.get(term, 0) for term in terms] for row in rows]
    assert actual_rows == [pytest.approx(row, rel=1e-12, abs=0) for row in expected_rows]


@parametrize_groups("flags", "flags-at-once")
def test_every_combination_of_the_flags(implementation, group):
    """The calls of the first test, with the target in place of scikit-learn."""
    implementation.assert_matches_reference(implementation.list_cases(group))


@parametrize_groups("pairs", "pairs-at-once", "triples")
def test_the_other_options_in_pairs_and_triples(implementation, group):
    """Such as min_df=2 with ngram_range=(1, 2), where the bound applies to the bigrams too."""
    implementation.assert_matches_reference(implementation.list_cases(group))


@parametrize_groups("seemingly-idle")
def test_an_option_that_only_seems_to_have_no_effect(implementation, group):
    """Such as lowercase with a vocabulary that has no capital: "Oak" still counts as "oak"."""
    implementation.assert_matches_reference(implementation.list_cases(group))


@rule("transform.combinations")
def test_a_target_gets_the_same_864_combinations():
    cases = build_flag_cases(UNRESTRICTED).values()
    assert [case.options for case in cases] == FLAG_COMBINATIONS
    assert {(case.fit, case.transform) for case in cases} == {(tuple(CORPUS), tuple(BATCH))}
    assert len(cases) == prod(map(len, FLAGS.values())) == 864


@rule("transform.combinations")
def test_each_flag_changes_the_rows_unless_another_disables_it():
    cases = build_flag_cases(UNRESTRICTED).values()
    rows = {tuple(case.options.values()): compute_rounded_rows(case) for case in cases}
    for case, name in product(cases, FLAGS):
        options = case.options
        is_ineffective = {"smooth_idf": not options["use_idf"], "sublinear_tf": options["binary"]}
        for a, b in combinations(FLAGS[name], 2):
            one, other = (rows[tuple({**options, name: value}.values())] for value in (a, b))
            assert (one == other) == is_ineffective.get(name, False), (name, a, b, options)


@rule("transform.combinations")
def test_over_90_percent_of_the_options_in_triples_change_the_rows():
    has_effect = [
        compute_rounded_rows(case) != compute_rounded_rows(case.without_options(name))
        for case in build_triple_cases(UNRESTRICTED).values()
        for name in case.options
    ]
    assert sum(has_effect) / len(has_effect) > 0.9


@rule("transform.combinations")
def test_each_parameter_of_scikit_learn_is_covered_or_out_of_scope():
    from sklearn.feature_extraction.text import TfidfVectorizer

    covered = {name for case in build_pair_cases(UNRESTRICTED).values() for name in case.options}
    assert set(inspect.signature(TfidfVectorizer).parameters) == covered | OUT_OF_SCOPE.keys()
