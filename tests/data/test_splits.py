import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mmt_ray.data.dataset import load_dataset
from mmt_ray.data.splits import TEST, TRAIN, VAL, assign_splits
from mmt_ray.experiment import Experiment, with_settings
from tests.data.tables import all_contents, describe, load, quick, refusal, table_of, visits

seeds = st.integers(0, 2**32 - 1)
group_sizes = st.lists(st.integers(1, 4), min_size=40, max_size=60)


def splits_of(split, **columns):
    return assign_splits(table_of(**columns), describe(split=split, group="patient" if "patient" in columns else None))


def shuffled_groups(sizes, seed):
    return np.random.default_rng(seed).permutation(np.repeat(np.arange(len(sizes)), sizes))


def test_a_split_column_is_followed():
    names = ["Test", "train", " validation", "TRAINING", "dev"]
    assert splits_of("part", part=names).tolist() == [TEST, TRAIN, VAL, TRAIN, VAL]


def test_by_time_the_earliest_rows_train_and_the_latest_test():
    days = [f"2024-01-{day:02d}" for day in (9, 1, 7, 3, 5, 10, 2, 8, 4, 6)]
    assert splits_of({"by": "day"}, day=days).tolist() == [2, 0, 1, 0, 0, 2, 0, 1, 0, 0]


@quick
@given(group_sizes, seeds)
def test_by_time_groups_and_equal_times_stay_together_and_training_never_sees_the_future(sizes, seed):
    patient = shuffled_groups(sizes, seed)
    day = np.random.default_rng(seed).integers(0, 40, len(patient))
    splits = splits_of({"by": "day"}, day=day, patient=patient)
    last_seen = np.array([day[patient == own].max() for own in patient])
    assert day[splits == TRAIN].max() < last_seen[splits == VAL].min()
    assert day[splits == VAL].max() < last_seen[splits == TEST].min()


@quick
@given(st.lists(st.integers(5, 60), min_size=2, max_size=5), seeds, st.sampled_from([0.2, 0.25, 0.4]))
def test_a_random_split_cuts_each_class_in_the_given_shares(sizes, seed, val):
    labels = shuffled_groups(sizes, seed)
    splits = splits_of({"seed": seed, "val": val}, admitted=labels)
    for label, size in enumerate(sizes):
        counts = np.bincount(splits[labels == label], minlength=3)
        assert counts == pytest.approx(size * np.array([0.8 - val, val, 0.2]), abs=1)


@quick
@given(group_sizes, seeds)
def test_a_random_split_keeps_groups_whole_and_is_still_stratified(sizes, seed):
    patient = shuffled_groups(sizes, seed)
    ill = patient % 3 == 0
    splits = splits_of({"seed": seed}, admitted=ill, patient=patient)
    assert len(set(zip(patient, splits, strict=True))) == len(sizes)
    for rows in (ill, ~ill):
        counts = np.bincount(splits[rows], minlength=3)
        assert counts == pytest.approx(rows.sum() * np.array([0.6, 0.2, 0.2]), abs=max(sizes))


@quick
@given(group_sizes, seeds)
def test_a_group_with_several_labels_stays_whole(sizes, seed):
    patient = shuffled_groups(sizes, seed)
    splits = splits_of({"seed": seed}, admitted=np.arange(len(patient)) % 3, patient=patient)
    assert len(set(zip(patient, splits, strict=True))) == len(sizes)


def test_rows_without_a_group_are_not_one_group():
    assert np.bincount(splits_of({}, admitted=["a", "b"] * 10, patient=[""] * 20)).tolist() == [12, 4, 4]


def test_a_number_is_stratified_by_tenths():
    splits = splits_of({}, admitted=np.arange(500) ** 2)
    assert [np.bincount(tenth).tolist() for tenth in splits.reshape(10, 50)] == [[30, 10, 10]] * 10


def test_only_the_splits_own_seed_moves_it(tmp_path):
    first = all_contents(load(tmp_path, visits(), split={}))
    experiment = Experiment(data=describe(tmp_path / "visits.csv", split={}))
    assert all_contents(load_dataset(with_settings(experiment, {"train.seed": 5, "search.seed": 5}).data)) == first
    assert all_contents(load_dataset(with_settings(experiment, {"data.split.seed": 5}).data)) != first


@pytest.mark.parametrize(
    ("split", "columns", "expected"),
    [
        ("part", {"part": ["train", "test"]}, "The val split of the DataFrame is empty. Mark some rows so in"),
        ("part", {"part": ["train", "tset"]}, "row 1, column 'part': 'tset' is not train, val or test. Correct it"),
        ("part", {"part": ["train", "val", "test"], "patient": list("aba")}, "'a' is in two splits. Mend the split"),
        ({}, {"admitted": list("abcdef")}, "is empty. The table needs more rows for each value of 'admitted'"),
        ({}, {"admitted": list("ab" * 9), "patient": ["p"] * 18}, "is empty. The table needs more groups"),
        ({"by": "day"}, {"day": [1] * 20}, "is empty. The table needs more rows with distinct times"),
    ],
)
def test_an_unusable_split_names_the_cause_and_the_cure(split, columns, expected):
    assert expected in refusal(splits_of, split, **columns)
