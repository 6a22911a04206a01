"""The golden cases of fixtures/, whose expected values do not come from the reference.

edges.json has the edge cases of each rule, golden.json the published values, and field.json inputs
of the kinds that broke real implementations. A test's parameter is the `id` of its case there.
"""

from tfidf_spec.pytest_plugin.marks import parametrize_groups


@parametrize_groups("edges", "golden", "field")
def test_fixture_case(implementation, group):
    implementation.assert_matches_reference(implementation.list_cases(group))

    # The golden values apply only if the case needed no adaptation to this implementation.
    golden_result = implementation.get_golden_result(group)
    if golden_result is None:
        return
    actual, expected = golden_result
    if expected.terms is not None:
        assert actual.terms in (expected.terms, sorted(expected.terms))
    for term, value in expected.idf.items():
        assert actual.idf.get(term, 0) == implementation.approx_printed(value), f"idf of {term!r}"
    for row, expected_row in zip(actual.rows, expected.rows, strict=bool(expected.rows)):
        if expected_row is None:
            continue
        unlisted_weights = {} if expected.partial else dict.fromkeys(row, 0)
        for term, value in (unlisted_weights | expected_row).items():
            assert row.get(term, 0) == implementation.approx_printed(value), f"weight of {term!r}"
