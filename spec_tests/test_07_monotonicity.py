"""Properties: the direction in which a weight changes with the input."""

from itertools import combinations
from math import log

from tfidf_spec.pytest_plugin import preconditions
from tfidf_spec.pytest_plugin.marks import rule
from tfidf_spec.pytest_plugin.strategies import WORD_TERM_OPTIONS, for_all


def count_df(term, corpus):
    return sum(term in document.split() for document in corpus)


@rule("idf.monotonic")
@for_all
def test_idf_falls_strictly_as_df_rises(implementation, generator):
    preconditions.require_precondition(
        preconditions.is_idf_decreasing_in_df, implementation.formula
    )
    corpus = generator.draw_ascii_corpus()
    idf = implementation.fit(
        corpus, **generator.draw_options(**WORD_TERM_OPTIONS, use_idf=[True])
    ).idf
    for a, b in combinations(sorted(idf, key=lambda term: count_df(term, corpus)), 2):
        if count_df(a, corpus) == count_df(b, corpus):
            assert idf[a] == implementation.approx(idf[b])
        else:
            assert idf[a] > idf[b]


@rule("idf.smooth")
@for_all
def test_idf_lies_between_1_and_1_plus_ln_n(implementation, generator):
    corpus = generator.draw_corpus()
    idf = implementation.fit(
        corpus, **generator.draw_options(use_idf=[True], vocabulary=[None])
    ).idf
    tolerance = implementation.get_relative_tolerance()
    assert (
        1 - tolerance
        <= min(idf.values())
        <= max(idf.values())
        <= (1 + log(len(corpus))) * (1 + tolerance)
    )


@rule("idf.monotonic")
@for_all
def test_a_document_without_a_term_raises_its_idf(implementation, generator):
    preconditions.require_precondition(preconditions.is_idf_increasing_in_n, implementation.formula)
    corpus = generator.draw_ascii_corpus()
    options = generator.draw_options(**WORD_TERM_OPTIONS, use_idf=[True])
    before = implementation.fit(corpus, **options).idf
    after = implementation.fit([*corpus, "pine"], **options).idf
    assert all(after[term] > before[term] for term in before)


@rule("tf.monotonic")
@for_all
def test_one_more_occurrence_never_lowers_the_size_of_a_weight(implementation, generator):
    preconditions.require_precondition(
        preconditions.is_tf_nondecreasing_in_count, implementation.formula
    )
    corpus = generator.draw_ascii_corpus()
    term = generator.draw_item(corpus[0].split())
    # A norm also brings in the other terms, whose tf may change with the document's length.
    norms = (
        {}
        if preconditions.is_tf_function_of_count_only(implementation.formula)
        else {"norm": [None]}
    )
    options = generator.draw_options(**WORD_TERM_OPTIONS, **norms)
    rows = implementation.fit([*corpus, f"{corpus[0]} {term}"], **options).rows
    before, after = abs(rows[0].get(term, 0)), abs(rows[-1].get(term, 0))
    assert after >= before * (1 - implementation.get_relative_tolerance())


@rule("tf.sublinear")
@for_all
def test_sublinear_tf_never_exceeds_raw_tf(implementation, generator):
    corpus = generator.draw_corpus()
    options = generator.draw_options(norm=[None], sublinear_tf=[True])
    sublinear = implementation.fit(corpus, **options).rows
    implementation.require_no_tie()
    raw = implementation.fit(corpus, **options | {"sublinear_tf": False}).rows
    max_ratio = 1 + implementation.get_relative_tolerance()
    for low, high in zip(sublinear, raw, strict=True):
        assert all(0 < abs(low[term]) <= abs(high[term]) * max_ratio for term in high)
