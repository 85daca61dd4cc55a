"""A cluster of three nodes with PostgreSQL and S3, used through the commands of docs/cluster.md."""

import json
import re

import pytest

from mmt_ray.store.store import Store
from tests.builders import write_experiment
from tests.commands import Terminal
from tests.faults import SETTINGS
from tests.manual.pages import BLOCKS
from tests.services import wait_until


class Site:
    """Anna submits, with the password in her URL. Ben has the store's URL and his own keys, and none of her files."""

    def __init__(self, folder, postgres, s3, cluster):
        self.url, self.artifacts = postgres.new_database(), s3.new_prefix()
        hers = self.url.replace("mmt@", f"mmt:{postgres.password}@")
        own = {"MMT_RAY_STORE": hers, "MMT_RAY_ARTIFACTS": self.artifacts, "PGPASSWORD": None}
        self.anna = Terminal(folder / "anna", **cluster.environment, **own)
        self.ben = Terminal(folder / "ben", **cluster.environment, MMT_RAY_STORE=self.url)
        submit, pull, self.auto_and_compare = (
            block.code.replace("http://127.0.0.1:8265", cluster.url) for block in BLOCKS if block.needs_cluster
        )
        self.write_triage(SETTINGS | {"search.budget": 4, "search.trainable": "tests.stand_ins:GatedTrainable"})
        (gate := cluster.folder / "gate").touch()
        self.submitted = self.anna.paste(submit)
        (self.anna.folder / "table.csv").unlink()
        with Store(self.url) as store:
            wait_until(lambda: store.status("triage").epochs >= 4, what="results from both workers")
        self.actors = cluster.trial_actors()
        self.metrics = wait_until(lambda: re.findall(r"ray_mmt_\w+(?={.*study=.triage)", cluster.metrics()))
        self.stopped = self.ben.json("stop", "triage")
        gate.unlink()
        self.resumed = self.ben.json("resume", "triage", "--detach")
        self.pulled = self.ben.paste(pull)
        self.finished = self.ben.json("status", "triage")

    def write_triage(self, settings):
        write_experiment(self.anna.folder, settings).rename(self.anna.folder / "triage.yaml")


@pytest.fixture(scope="module")
def site(tmp_path_factory, postgres, s3, cluster):
    return Site(tmp_path_factory.mktemp("site"), postgres, s3, cluster)


def test_submit_returns_while_the_job_runs_and_says_what_it_copied_and_where_to_watch(site, cluster):
    assert re.match(r"triage: .* \(running\)", site.submitted.out)
    copied, dashboard = site.submitted.err.splitlines()
    assert copied.startswith("warning: Copying the table to s3://")
    assert f"{cluster.url}/#/jobs/{site.stopped['job']}" in dashboard


def test_another_user_stops_the_study_and_resumes_it_as_a_new_job_on_the_same_cluster(site, cluster):
    assert site.stopped["state"] == "interrupted"
    assert site.stopped["epochs"] == 4
    assert site.resumed["job"] != site.stopped["job"]
    assert (site.finished["state"], site.finished["epochs"], site.finished["address"]) == ("finished", 36, cluster.url)


def test_trials_ran_on_every_worker(site, cluster):
    with Store(site.url) as store:
        used = {result.node for result in store.results(store.study("triage").id)}
    assert len(used) == 2


def test_the_url_alone_gives_the_config_the_model_and_the_same_reward(site):
    assert site.ben.json("train", "best.yaml")["val_reward"] == site.finished["val_reward"]
    assert {path.name for path in site.ben.folder.glob("triage-model/*")} == {"model.json", "weights.safetensors"}


def test_the_dashboard_shows_the_study_its_trials_and_its_metrics(site, cluster):
    job = json.loads(cluster.get(f"/api/jobs/{site.finished['job']}"))
    assert (job["metadata"]["study"], job["metadata"]["method"]) == ("triage", "mwo")
    assert site.actors
    assert all(re.match(r"triage: trial \d+", actor["repr_name"]) for actor in site.actors if actor["repr_name"])
    assert any(actor["repr_name"] for actor in site.actors)
    assert {"ray_mmt_epochs_spent", "ray_mmt_epochs_budget", "ray_mmt_trials"} <= {*site.metrics}


def test_no_password_key_or_token_reaches_a_job_its_log_or_the_store(site, cluster, postgres, s3):
    jobs = [site.stopped["job"], site.finished["job"]]
    seen = [cluster.get(f"/api/jobs/{job}{part}") for job in jobs for part in ("", "/logs")]
    seen += [site.submitted.out, site.submitted.err, site.pulled.out, (site.ben.folder / "best.yaml").read_text()]
    with Store(site.url) as store, store.engine.connect() as connection:
        seen.append(str(connection.exec_driver_sql("SELECT * FROM studies").all()))
    secrets = [postgres.password, s3.environment["AWS_SECRET_ACCESS_KEY"], cluster.environment["RAY_AUTH_TOKEN"]]
    assert "epochs" in seen[3]
    assert not [secret for secret in secrets for text in seen if secret in text]


def test_a_store_that_the_cluster_cannot_reach_is_refused_and_keeps_no_study(tmp_path, cluster, postgres):
    url = postgres.new_database().replace("mmt@", "outsider@")
    with postgres.connect() as connection:  # the nodes do not know this user's password
        connection.execute("CREATE ROLE outsider SUPERUSER LOGIN PASSWORD 'known-here-only'")
    terminal = Terminal(tmp_path, **cluster.environment, MMT_RAY_STORE=url, PGPASSWORD="known-here-only")
    refused = terminal.run("submit", write_experiment(tmp_path), "--address", cluster.url, "--artifacts", "a", code=2)
    assert "The cluster must reach the same store" in refused.err
    assert terminal.json("list") == []
    assert not [path for path in (tmp_path / "a").rglob("*") if path.is_file()]


def test_a_request_that_no_node_can_meet_is_refused(tmp_path, cluster):
    terminal = Terminal(tmp_path, **cluster.environment)
    experiment = write_experiment(tmp_path, {"resources.cpu": 64})
    assert "no node has that" in terminal.run("search", experiment, "--address", cluster.address, code=2).err
    assert terminal.json("list") == []


def test_doctor_reports_from_every_node_and_notices_cards_that_torch_does_not_see(site, cluster):
    torch = pytest.importorskip("torch")
    code = int(not torch.cuda.is_available())
    findings = site.ben.json("doctor", "--address", cluster.url, code=code)
    for check in ("versions", "storage"):
        assert len({found["node"] for found in findings if found["check"] == check and found["ok"]}) == 3
    assert [found["check"] for found in findings if not found["ok"]] == ["cards", "cards"] * code


def test_auto_and_compare_run_as_jobs(site, cluster):
    site.write_triage({})
    printed = site.anna.paste(site.auto_and_compare).out
    jobs = {job["submission_id"]: job for job in json.loads(cluster.get("/api/jobs/"))}
    with Store(site.url) as store:
        blend = store.status("triage-auto")
        assert (blend.state, jobs[blend.job]["metadata"]["method"]) == ("finished", "auto")
        assert blend.members
        assert [run.role for run in store.fresh_runs(store.study("triage"))] == ["compare"] * 3
    assert [job["status"] for job in jobs.values() if job["metadata"].get("command") == "compare"] == ["SUCCEEDED"]
    assert "triage-auto" in printed.splitlines()[-1]
    site.ben.run("delete", "triage-auto")


def test_delete_removes_the_models_and_the_copy_of_the_table(site, s3):
    assert {name.split("/")[0] for name in s3.names(site.artifacts)} == {"data", "studies"}
    site.ben.run("delete", "triage")
    assert s3.names(site.artifacts) == []
    assert site.ben.json("list") == []
