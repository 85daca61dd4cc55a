"""Sizing the workers of a stub cluster, whose tasks run in this process."""

from types import SimpleNamespace

import pytest

from mmt_ray.errors import InputError
from mmt_ray.experiment import validate, with_settings
from mmt_ray.search import cluster, workers
from mmt_ray.search.resources import TrialResources
from tests.builders import EXPERIMENT

GIB = 2**30


@pytest.fixture
def size_on_nodes(monkeypatch):
    """Each node is given as (driver error, GiB of each GPU). A group of 64 runs peaks at 16 GiB."""

    def size_workers(**gpus_by_host):
        nodes = [
            {"NodeManagerHostname": host, "NodeID": host, "Resources": {"CPU": 32, "GPU": len(sizes)}}
            for host, (_, sizes) in gpus_by_host.items()
        ]

        def run_on(node, function, **options):
            error, sizes = gpus_by_host[node["NodeID"]]
            return error if function is workers.find_driver_error else [size * GIB for size in sizes]

        probe = SimpleNamespace(remote=lambda experiment, data, run_count: (run_count, run_count * GIB // 4))
        monkeypatch.setattr(workers, "ray", SimpleNamespace(remote=lambda **_: lambda _: probe, put=lambda _: None))
        monkeypatch.setattr(workers, "_get_results", lambda results, *_: results)
        monkeypatch.setattr(cluster, "living_nodes", lambda: nodes)
        monkeypatch.setattr(cluster, "run_on", run_on)
        experiment = with_settings(validate(EXPERIMENT), {"resources.trials_per_worker": 64})
        workers.require_usable_gpus(TrialResources(1, 1))
        return workers.size_workers(experiment, None, TrialResources(1, 1), 100)

    return size_workers


def test_the_smallest_gpu_of_any_node_decides(size_on_nodes):
    assert size_on_nodes(large=(None, [80])) == TrialResources(1, 0.3333, 64)
    assert size_on_nodes(large=(None, [80]), mixed=(None, [80, 11])) == TrialResources(1, 1, 33)


def test_a_node_whose_driver_check_fails_is_rejected_by_name(size_on_nodes):
    with pytest.raises(InputError, match=r"node outdated .* needs driver 580"):
        size_on_nodes(current=(None, [11]), outdated=("It needs driver 580.", [11]))


def test_the_driver_of_a_node_without_gpus_is_not_checked(size_on_nodes):
    assert size_on_nodes(head=("It needs driver 580.", []), worker=(None, [11])).max_group_size == 33
