import contextlib
import os

import pytest

from tests import services

SLOWEST = [
    "service/",
    "manual/test_examples.py",
    "api/test_searching.py",
    "api/test_answers.py",
    "api/test_groups.py",
    "search/test_bohb.py",
]


def pytest_collection_modifyitems(items):
    """A worker takes a whole file at a time, and one takes all that need the cluster, so each fixture is made once.

    The slowest start first, so that the workers end together.
    """

    def group(item):
        path = item.nodeid.removeprefix("tests/").partition("::")[0]
        return next((start for start in SLOWEST if path.startswith(start)), path)

    for item in items:
        item.add_marker(pytest.mark.xdist_group(group(item)))
    items.sort(key=lambda item: SLOWEST.index(name) if (name := group(item)) in SLOWEST else len(SLOWEST))


@contextlib.contextmanager
def serving(service):
    """Start a server and put its passwords into the environment. Under CI, a missing server fails the tests."""
    try:
        with service as running, pytest.MonkeyPatch.context() as patch:
            for name, value in running.environment.items():
                patch.setenv(name, value)
            yield running
    except services.NotInstalled as missing:
        if os.environ.get("CI"):
            raise
        pytest.skip(str(missing))


@pytest.fixture(scope="session")
def postgres():
    with serving(services.Postgres()) as server:
        yield server


@pytest.fixture(scope="session")
def s3():
    with serving(services.S3()) as server:
        yield server


@pytest.fixture(scope="session")
def backbones(tmp_path_factory):
    from tests.media import write_backbones

    return write_backbones(tmp_path_factory.mktemp("backbones"))


@pytest.fixture(scope="session", autouse=True)
def own_environment(tmp_path_factory):
    """Keep away from the user's store, cache and cluster, and let Ray's workers import the tests' trainables."""
    with pytest.MonkeyPatch.context() as patch:
        for name in ("MMT_RAY_STORE", "MMT_RAY_ARTIFACTS", "RAY_ADDRESS"):
            patch.delenv(name, raising=False)
        patch.setenv("PYTHONPATH", str(services.ROOT))
        patch.setenv("MMT_RAY_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield
