import pytest

from tests.service.harness import Server


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    """On its defaults, and shared: use keys of your own."""
    with Server(tmp_path_factory.mktemp("service")) as running:
        yield running
