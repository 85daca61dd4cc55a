from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mmt_ray.experiment import validate, with_settings
from mmt_ray.training.sampler import BatchSampler, Phase, choose_batch_size
from tests.builders import EXPERIMENT
from tests.training.naive import list_batches
from tests.training.support import data_of, split_of

sizes_and_draws = st.lists(st.tuples(st.integers(1, 20), st.integers(1, 50)), min_size=1, max_size=5)


@settings(max_examples=50, derandomize=True, deadline=None, database=None)
@given(sizes_and_draws, st.integers(1, 12), st.integers(1, 16))
def test_the_epochs_share_the_steps_evenly_and_each_phase_draws_its_rows_evenly(sizes, epochs, batch_size):
    phases = [Phase(np.arange(size), draws) for size, draws in sizes]
    sampler = BatchSampler(phases, epochs, batch_size, seeds=[0])
    by_epoch = [list_batches(sampler, epoch) for epoch in range(epochs)]
    batches = [batch for epoch in by_epoch for batch in epoch]
    assert np.ptp([len(epoch) for epoch in by_epoch]) <= 1
    assert [batch.index for batch in batches] == list(range(len(sampler)))
    assert all(1 <= len(batch.rows) <= batch_size for batch in batches)
    for index, (size, draws) in enumerate(sizes):
        own = [batch for batch in batches if batch.phase_index == index]
        counts = np.bincount(np.concatenate([batch.rows for batch in own]), minlength=size)
        assert counts.sum() == draws
        assert np.ptp(counts) <= 1
        assert [(batch.index_in_phase, batch.ends_phase) for batch in own] == [
            (i, i == len(own) - 1) for i in range(len(own))
        ]


def test_the_order_of_the_rows_follows_from_the_seed_and_the_epoch():
    def order(seed, epoch):
        (batch,) = list_batches(BatchSampler([Phase(np.arange(20), 20)] * 2, 2, 20, [seed]), epoch)
        return tuple(batch.rows)

    assert order(0, 1) == order(0, 1)
    assert len({order(seed, epoch) for seed in range(2) for epoch in range(2)}) == 4


def test_batches_are_padded_to_one_size_with_zero_weights():
    (batches,) = BatchSampler([Phase(np.arange(10), 10)], 1, 4, [0]).sample_epoch(0)
    assert batches.rows_SKB.shape == (3, 1, 4)
    np.testing.assert_allclose(batches.row_weights_SB, [[1 / 4] * 4, [1 / 3] * 3 + [0], [1 / 3] * 3 + [0]])


def test_the_rows_of_a_run_do_not_depend_on_the_other_seeds():
    (group,), (alone,) = (BatchSampler([Phase(np.arange(10), 25)], 1, 4, s).sample_epoch(0) for s in ([3, 7], [7]))
    np.testing.assert_array_equal(group.rows_SKB[:, 1], alone.rows_SKB[:, 0])


@pytest.mark.parametrize(
    ("instances", "settings", "size"),
    [
        (1, {}, 16),
        (1000, {}, 50),
        (6000, {}, 300),
        (10**6, {}, 1024),
        (6000, {"train.batch_size": 50}, 50),
    ],
)
def test_the_default_batch_grows_with_the_table_unless_it_is_given(instances, settings, size):
    data = data_of(split_of(["111"]))
    data = replace(data, train=replace(data.train, labels=np.zeros(instances)))
    assert choose_batch_size(with_settings(validate(EXPERIMENT), settings), data) == size
