import clusters
import pytest


@pytest.fixture(scope="session")
def table(tmp_path_factory):
    return clusters.Table(tmp_path_factory.mktemp("input"))
