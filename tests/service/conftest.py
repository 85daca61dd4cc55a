import pytest

from tests.services import RayCluster


@pytest.fixture(scope="package")
def cluster(postgres, s3):
    """A head and two workers, each of which has a logical GPU."""
    with RayCluster(postgres.environment | s3.environment) as running:
        yield running
