"""With --model, what comes after the vectorizer: labels and scores.

They are compared in every case. These documents are generated near the decision boundaries.
"""

from tfidf_spec.pytest_plugin.marks import parametrize_groups


@parametrize_groups("decisions")
def test_documents_on_both_sides_of_each_decision_get_the_models_label(implementation, group):
    implementation.assert_matches_reference(implementation.list_cases(group))


@parametrize_groups("scores")
def test_documents_with_high_and_low_scores_get_the_models_scores(implementation, group):
    implementation.assert_matches_reference(implementation.list_cases(group))


@parametrize_groups("table-columns")
def test_other_columns_of_a_row_contribute_to_the_prediction(implementation, group):
    implementation.assert_matches_reference(implementation.list_cases(group))
