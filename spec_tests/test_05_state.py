"""No state leaks from one call, fit or instance to the next."""

from tfidf_spec.pytest_plugin.marks import parametrize_groups, rule


@parametrize_groups("after_fit_transform", "refit", "reconfigure", "reuse", "interleave")
def test_earlier_calls_do_not_change_a_result(implementation, group):
    """Such as fit(a), fit(b), transform(c), which equals fit(b), transform(c) on a new object."""
    implementation.assert_matches_reference(implementation.list_cases(group))


@parametrize_groups("repeats")
def test_a_request_gets_the_same_result_after_another(implementation, group):
    implementation.assert_matches_reference(implementation.list_cases(group))


@rule("transform.inputs")
def test_a_class_leaves_the_callers_lists_alone(implementation):
    options = implementation.constraints.filter_options({"stop_words": ["The", "of", "of"]})
    assert not implementation.modifies_inputs(
        ["Oak of Elm", "", "oak"], ["oak", "Elm  oak "], **options
    )
