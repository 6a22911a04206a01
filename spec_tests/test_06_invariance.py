"""Properties: changes to the input that leave the result unchanged."""

from tfidf_spec.pytest_plugin import preconditions
from tfidf_spec.pytest_plugin.marks import parametrize_rules, rule
from tfidf_spec.pytest_plugin.strategies import (
    WORD_TERM_OPTIONS,
    WORD_TOKEN_OPTIONS,
    WORDS,
    for_all,
)


def assert_same_rows(implementation, rows, expected_rows):
    assert rows == [implementation.approx(row) for row in expected_rows]


@rule("idf.document-order")
@for_all
def test_the_order_of_the_fitted_documents(implementation, generator):
    corpus, options = generator.draw_corpus(), generator.draw_options()
    rows = implementation.fit(corpus, **options).rows
    implementation.require_no_tie()
    shuffled = implementation.fit(generator.draw_permutation(corpus), corpus, **options).rows
    assert_same_rows(implementation, shuffled, rows)


@rule("tf.word-order")
@for_all
def test_the_order_of_words_when_terms_are_single_words(implementation, generator):
    corpus = generator.draw_ascii_corpus()
    options = generator.draw_options(**WORD_TOKEN_OPTIONS, ngram_range=[(1, 1)])
    shuffled = " ".join(generator.draw_permutation(corpus[0].split()))
    rows = implementation.fit([*corpus, shuffled], **options).rows
    assert rows[-1] == implementation.approx(rows[0])


@rule("vocabulary.terms")
@for_all
def test_the_spelling_of_words(implementation, generator):
    corpus = generator.draw_ascii_corpus()
    options = generator.draw_options(**WORD_TOKEN_OPTIONS, stop_words=[None])
    names = dict(
        zip(WORDS, generator.draw_permutation(["zz", "yyy", "bb", "aaaa", "mn", "nm"]), strict=True)
    )

    def rename_words(text):
        return " ".join(names[word] for word in text.split())

    rows = implementation.fit(corpus, **options).rows
    implementation.require_no_tie()
    renamed_rows = implementation.fit(
        [rename_words(document) for document in corpus], **options
    ).rows
    assert_same_rows(
        implementation, renamed_rows, [{rename_words(t): w for t, w in r.items()} for r in rows]
    )


@rule("transform.rows")
@for_all
def test_a_batch_against_one_by_one(implementation, generator):
    corpus = generator.draw_corpus()
    batch = [generator.draw_text(), generator.draw_text()]
    options = generator.draw_options()
    together = implementation.fit(corpus, batch, **options).rows
    implementation.require_no_tie()
    for document, row in zip(batch, together, strict=True):
        assert_same_rows(
            implementation, implementation.fit(corpus, [document], **options).rows, [row]
        )


@parametrize_rules("call", {"fit_transform": "transform.fit-transform", "refit": "transform.refit"})
@for_all
def test_another_way_to_fit_against_a_fresh_fit_then_transform(implementation, generator, call):
    corpus, options = generator.draw_corpus(), generator.draw_options()
    earlier = generator.draw_corpus() if call == "refit" else ()
    rows = implementation.fit(corpus, call=call, other=earlier, **options).rows
    implementation.require_no_tie()
    assert_same_rows(implementation, implementation.fit(corpus, **options).rows, rows)


@rule("transform.unseen")
@for_all
def test_unseen_words_at_the_end_of_a_document(implementation, generator):
    # They lengthen the document. Where tf depends on that, only a norm can undo it.
    norms = {}
    if not preconditions.is_tf_independent_of_unknown_terms(implementation.formula):
        preconditions.require_precondition(
            preconditions.is_tf_proportional_to_count, implementation.formula
        )
        norms = {"norm": ["l1", "l2"]}
    corpus = generator.draw_ascii_corpus()
    options = generator.draw_options(**WORD_TOKEN_OPTIONS, **norms)
    row, longer = implementation.fit(corpus, [corpus[0], f"{corpus[0]} pine box"], **options).rows
    assert longer == implementation.approx(row)


@rule("idf.smooth")
@for_all
def test_smoothing_equals_one_more_document_that_holds_every_term(implementation, generator):
    preconditions.require_precondition(
        preconditions.is_tf_independent_of_corpus, implementation.formula
    )
    corpus = generator.draw_ascii_corpus()
    options = generator.draw_options(**WORD_TERM_OPTIONS, use_idf=[True], smooth_idf=[True])
    extended = [*corpus, " ".join(corpus)]
    unsmoothed = implementation.fit(extended, corpus, **options | {"smooth_idf": False}).rows
    assert_same_rows(implementation, implementation.fit(corpus, **options).rows, unsmoothed)
