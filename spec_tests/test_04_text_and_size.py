"""Cases that are too many or too large for a fixture file, each against the reference.

They target the bugs of optimized code. tfidf_spec/cases/generators/ builds them.
"""

from tfidf_spec.cases.generators import volume
from tfidf_spec.pytest_plugin.marks import parametrize_groups, rule


@parametrize_groups("settings")
def test_the_users_own_vocabulary_stop_words_and_bounds(implementation, group):
    implementation.assert_matches_reference(implementation.list_cases(group))


@parametrize_groups("text")
def test_every_character_in_every_kind_of_document_and_near_duplicates(implementation, group):
    implementation.assert_matches_reference(implementation.list_cases(group))


@parametrize_groups("numbers")
def test_every_count_df_n_and_width(implementation, group):
    implementation.assert_matches_reference(implementation.list_cases(group))


@parametrize_groups("sizes")
def test_sizes_beyond_the_limits_of_8_and_16_bits_and_of_the_usual_buffers(implementation, group):
    implementation.assert_matches_reference(implementation.list_cases(group))


@parametrize_groups("volume")
def test_irregular_text_and_enough_words_for_a_32_bit_hash_to_collide(implementation, group):
    implementation.assert_matches_reference(implementation.list_cases(group))


@parametrize_groups("thorough")
def test_larger_sizes_and_more_combinations(implementation, group):
    implementation.assert_matches_reference(implementation.list_cases(group))


@rule("transform.combinations", thorough=True)
def test_other_irregular_text_from_the_seed_of_this_run(implementation):
    cases = volume.build_zipf_cases(
        implementation.constraints, seed=str(implementation.settings.seed)
    )
    implementation.assert_matches_reference(implementation.identify_cases(cases.values()))


@rule("vocabulary.large", thorough=True)
def test_other_colliding_words_from_the_seed_of_this_run(implementation):
    cases = volume.build_word_collision_cases(
        implementation.constraints, seed=str(implementation.settings.seed)
    )
    implementation.assert_matches_reference(implementation.identify_cases(cases.values()))
