import pytest

from tfidf_spec.pytest_plugin import SUITE_PLUGIN_NAME


@pytest.fixture
def implementation(request):
    """The target that --tfidf-impl or --tfidf-cmd names."""
    gate = request.config.pluginmanager.get_plugin(SUITE_PLUGIN_NAME)
    if gate is None:
        pytest.exit("name an implementation with --tfidf-impl TARGET or --tfidf-cmd COMMAND", 2)
    return gate.create_implementation(request.node)
