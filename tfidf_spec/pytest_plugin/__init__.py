"""What the tests of spec_tests use: the fixture, marks, strategies and preconditions."""

SUITE_PLUGIN_NAME = "tfidf-spec-suite"  # under which the hooks of a check are registered
