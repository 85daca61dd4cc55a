import pytest

from mmt_ray import api
from mmt_ray.search.jobs import Cluster


def doctor(monkeypatch, tmp_path, error):
    """With a Jobs API that answers at first, and whose job then ends in this error."""

    def ask(*_):
        raise error

    monkeypatch.setattr(Cluster, "__init__", lambda *_: None)
    monkeypatch.setattr(Cluster, "ask", ask)
    return api.doctor(address="http://127.0.0.1:8265", store=tmp_path)


def test_a_job_that_fails_is_a_failed_check(monkeypatch, tmp_path):
    *_, finding = doctor(monkeypatch, tmp_path, api.MmtRayError("The job failed."))
    assert (finding.node, finding.check, finding.ok) == ("head", "job", False)


def test_a_jobs_api_that_refuses_the_job_is_bad_input(monkeypatch, tmp_path):
    with pytest.raises(api.InputError, match="token"):
        doctor(monkeypatch, tmp_path, api.InputError("Check the token."))
