"""Properties of the norm."""

from math import fsum, hypot

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tfidf_spec.pytest_plugin import preconditions
from tfidf_spec.pytest_plugin.marks import parametrize_rules, rule
from tfidf_spec.pytest_plugin.strategies import WORD_TOKEN_OPTIONS, for_all
from tfidf_spec.reference import cosine

NORM_FUNCTIONS = {
    "l1": lambda row: fsum(map(abs, row.values())),
    "l2": lambda row: hypot(*row.values()),
}


@parametrize_rules("norm", {"l1": "norm.l1", "l2": "norm.l2"})
@for_all
def test_a_row_has_unit_length_or_is_zero(implementation, generator, norm):
    for row in implementation.fit(
        generator.draw_corpus(), **generator.draw_options(norm=[norm])
    ).rows:
        assert not row or NORM_FUNCTIONS[norm](row) == implementation.approx(1)


@rule("norm.none")
@for_all
def test_normalising_keeps_proportions(implementation, generator):
    corpus, options = generator.draw_corpus(), generator.draw_options(norm=["l1", "l2"])
    raw = implementation.fit(corpus, **options | {"norm": None}).rows
    implementation.require_no_tie()
    norm = implementation.constraints.get_effective_options(options)["norm"]
    for before, after in zip(raw, implementation.fit(corpus, **options).rows, strict=True):
        scaled = {term: weight * NORM_FUNCTIONS[norm](before) for term, weight in after.items()}
        assert scaled == implementation.approx(before)


@rule("norm.l2")
@for_all
def test_repeating_a_document_leaves_its_unit_row_alone_when_tf_is_linear(
    implementation, generator
):
    preconditions.require_precondition(
        preconditions.is_tf_proportional_to_count, implementation.formula
    )
    options = generator.draw_options(
        norm=["l2"], sublinear_tf=[False], ngram_range=[(1, 1)], **WORD_TOKEN_OPTIONS
    )
    corpus = generator.draw_ascii_corpus()
    repeated = " ".join([corpus[0]] * generator.draw_item([2, 3, 5]))
    original_row, *_, repeated_row = implementation.fit([*corpus, repeated], **options).rows
    assert repeated_row == implementation.approx(original_row)


ROWS = st.dictionaries(st.sampled_from("abcd"), st.integers(1, 9).map(float))
quick_settings = settings(derandomize=True, database=None, max_examples=50)


@rule("norm.cosine")
@quick_settings
@given(ROWS, ROWS)
def test_the_references_cosine_is_symmetric_and_within_bounds(a, b):
    assert cosine(a, b) == pytest.approx(cosine(b, a))
    assert 0 <= cosine(a, b) <= 1 + 1e-12
    assert cosine(a, a) == pytest.approx(1 if a else 0)


@rule("norm.cosine")
@quick_settings
@given(ROWS.filter(bool), ROWS.filter(bool))
def test_the_references_cosine_is_the_dot_product_over_the_lengths(a, b):
    dot = fsum(a[term] * b.get(term, 0) for term in a)
    assert cosine(a, b) == pytest.approx(dot / (hypot(*a.values()) * hypot(*b.values())))
