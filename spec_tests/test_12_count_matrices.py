"""With --input counts, what only a transformer of count matrices can get wrong.

It also gets the cases of the other files, each as the count matrix of its documents.
"""

from tfidf_spec.pytest_plugin.marks import parametrize_groups


@parametrize_groups("zero-rows", "zero-columns")
def test_rows_and_columns_of_zeros(implementation, group):
    implementation.assert_matches_reference(implementation.list_cases(group))


@parametrize_groups("matrix-formats")
def test_dense_and_sparse_matrices_of_integers_and_floats(implementation, group):
    """A call that modifies its matrix fails too. Only one of floats can hold the weights."""
    implementation.assert_matches_reference(implementation.list_cases(group))


@parametrize_groups("huge-counts")
def test_counts_beyond_32_bits(implementation, group):
    implementation.assert_matches_reference(implementation.list_cases(group))
