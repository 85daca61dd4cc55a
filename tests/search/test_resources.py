"""Packing, with injected card figures."""

import pytest

from mmt_ray.errors import InputError
from mmt_ray.experiment import validate, with_settings
from mmt_ray.search.resources import GpuMemoryUsage, TrialResources, pack_gpus, resolve_trial_resources
from tests.builders import EXPERIMENT

GIB = 2**30
HEAD, BOX = {"CPU": 4}, {"CPU": 32, "GPU": 4}


def request(nodes, **values):
    settings = {"train.device": "auto"} | {key.replace("_", "."): value for key, value in values.items()}
    return resolve_trial_resources(with_settings(validate(EXPERIMENT), settings), nodes)


def pack(peak_gib, run_count=1, nodes=(HEAD, BOX, BOX), concurrency=None):
    usage = GpuMemoryUsage(run_count, int(peak_gib * GIB), 11 * GIB)
    return pack_gpus(TrialResources(1, 1), usage, nodes, concurrency)


def slots(peak_gib, nodes=(HEAD, BOX, BOX), concurrency=None):
    return pack(peak_gib, 1, nodes, concurrency).slots(nodes)


def test_by_default_a_trial_takes_a_card_where_there_are_cards():
    assert request([HEAD, BOX]) == TrialResources(cpu=1, gpu=1)
    assert request([HEAD]) == TrialResources(cpu=1, gpu=0)
    assert request([HEAD, BOX], train_device="cpu", train_threads=2) == TrialResources(cpu=2, gpu=0)


def test_resources_in_the_file_override():
    assert request([BOX], resources_cpu=2, resources_gpu=0.3).slots([BOX]) == 4 * 3


@pytest.mark.parametrize("asked", [{"resources_cpu": 8}, {"train_device": "cuda"}, {"resources_gpu": 0.5}])
def test_a_request_that_no_node_meets_is_refused_with_what_the_nodes_have(asked):
    with pytest.raises(InputError, match="they have 4 CPU and 0 GPU"):
        request([HEAD, HEAD], **asked)


@pytest.mark.parametrize(("peak", "each"), [(0.1, 8), (2, 3), (3.5, 2), (6, 1), (20, 1)])
def test_an_11_gib_card_takes_as_many_trials_as_their_memory_allows(peak, each):
    """A trial counts as 1.25 times its peak, and 0.59 GiB for its CUDA context."""
    assert slots(peak) == 8 * each


@pytest.mark.parametrize(
    ("peak_gib", "group_size", "fraction"), [(0.1, 64, 0.25), (3.5, 64, 0.5), (8, 64, 1), (16, 33, 1), (640, 1, 1)]
)
def test_a_group_shrinks_until_it_fits_an_11_gib_gpu(peak_gib, group_size, fraction):
    """At a peak of 16 GiB a run counts as 1.25 × 16 / 64 GiB, and 33 of those fit beside the CUDA context."""
    assert pack(peak_gib, 64) == TrialResources(1, fraction, group_size)


def test_trials_spread_over_all_cards_before_they_share_one():
    assert slots(0.1, concurrency=8) == 8
    assert slots(0.1, nodes=[{"CPU": 8, "GPU": 4}]) == 8
    assert pack(0, nodes=[{"CPU": 8, "GPU": 4}]).gpu == 0.5
