"""Checking a machine or a cluster before a search needs it."""

from dataclasses import replace

from mmt_ray.api.arguments import DEMO, Place
from mmt_ray.errors import InputError, MmtRayError
from mmt_ray.search import runtime
from mmt_ray.search.findings import Finding
from mmt_ray.search.jobs import Cluster
from mmt_ray.store.store import Store

JOB_SECONDS = 1800


def doctor(
    *, address: str | None = None, store: Place = None, artifacts: Place = None, smoke: bool = False
) -> list[Finding]:
    """Check cards, versions, the store and its storage from every node. With `smoke`, train briefly on every card."""
    runtime.check_address(address)
    findings, location, folder = [], None, None
    try:
        with Store(store, create=True) as opened:
            location = opened.location
            folder = opened.folder(opened.artifacts(artifacts))
        findings.append(Finding("here", "store", True, location))
    except InputError as error:
        findings.append(Finding("here", "storage" if location else "store", False, str(error)))
    if address and runtime.is_jobs_address(address):
        options = [*(["--store", location] if location else []), *(["--artifacts", folder.location] if folder else [])]
        return findings + _as_job(Cluster(address), [*options, *(["--smoke"] if smoke else [])])
    with runtime.session(address):
        from mmt_ray.search.diagnosis import diagnose

        return findings + diagnose(location, folder, DEMO if smoke else None)


def _as_job(cluster: Cluster, options: list[str]) -> list[Finding]:
    try:
        found = [Finding(**values) for values in cluster.ask(["doctor", *options], JOB_SECONDS)]
    except InputError:  # a wrong address or token, which says nothing of the cluster
        raise
    except MmtRayError as error:
        return [Finding("head", "job", False, str(error))]
    return [replace(finding, node="head") if finding.node == "here" else finding for finding in found]
