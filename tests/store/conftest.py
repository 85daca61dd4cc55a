import psycopg
import pytest

from mmt_ray.store import lease as leases
from mmt_ray.store.lease import Lease
from mmt_ray.store.store import Store
from tests.store.steps import new_study


@pytest.fixture(autouse=True)
def leases_that_never_lapse_by_themselves(monkeypatch):
    """So no test depends on the machine's speed. `steps.let_time_pass` makes a lease lapse."""
    monkeypatch.setattr(leases, "LEASE_SECONDS", 3600)


@pytest.fixture
def no_renewals(monkeypatch):
    """A held lease is like that of a driver that has died or sleeps."""
    monkeypatch.setattr(Lease, "_renew_until", lambda *_: None)


@pytest.fixture(scope="session")
def one_database(postgres):
    return postgres.new_database()


@pytest.fixture(params=["sqlite", "postgresql"])
def store_url(request, tmp_path):
    """Empties one PostgreSQL database for each test. So many new ones would take longer than the tests do."""
    if request.param == "sqlite":
        return f"sqlite:///{tmp_path}/store/store.db"
    url = request.getfixturevalue("one_database")
    with psycopg.connect(url) as connection:
        connection.execute("DROP SCHEMA public CASCADE; CREATE SCHEMA public")
    return url


@pytest.fixture
def store(store_url, tmp_path, monkeypatch):
    monkeypatch.setenv("MMT_RAY_ARTIFACTS", str(tmp_path / "artifacts"))
    with Store(store_url, create=True) as opened:
        yield opened


@pytest.fixture
def study(store):
    return new_study(store)


@pytest.fixture
def lease(store, study):
    taken = Lease(store, study)
    with taken.held():
        yield taken


@pytest.fixture(params=["folder", "s3"])
def artifacts(request, tmp_path):
    return str(tmp_path / "shared") if request.param == "folder" else request.getfixturevalue("s3").new_prefix()


@pytest.fixture
def stored_files(request, artifacts, tmp_path):
    """Lists the files under `artifacts`, without the code under test."""
    if artifacts.startswith("s3://"):
        return lambda: request.getfixturevalue("s3").names(artifacts)
    root = tmp_path / "shared"
    return lambda: sorted(path.relative_to(root).as_posix() for path in root.rglob("*") if path.is_file())
