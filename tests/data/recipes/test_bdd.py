import json

import numpy as np
import pytest

from mmt_ray import api
from mmt_ray.data.recipes.rides import Rejected, read_ride
from tests.data.recipes.downloads import START, bdd, packed, prepared, ride, unpacked


def read(info):
    return read_ride(json.dumps(info).encode(), 50)


def then(before, after):
    """One value up to second 16, and another from second 17."""
    return lambda second: before if second <= 16 else after


def unknown_at(*seconds, otherwise=10.0):
    return lambda second: -1 if second in seconds else otherwise


def with_times(milliseconds):
    return ride(locations=[{"timestamp": START + time, "speed": 10, "course": 0} for time in milliseconds])


# A third of the way from course 0 to course c, at one speed, the heading is atan(sin c / (2 + cos c)):
# 0.90° for c = 2.7, 1.10° for 3.3, and 26.6° for 90. A third of the way from 3 m/s north to 9 m/s east it is 56.3°.
@pytest.mark.parametrize(
    ("speed", "course", "action"),
    [
        (10, 90, "straight"),
        (2.1, 90, "straight"),
        (1.9, 90, "stop"),
        (1.9, then(0, 30), "stop"),
        (10, then(0, 2.7), "straight"),
        (10, then(0, 3.3), "right"),
        (10, then(0, 356.7), "left"),
        (10, then(359, 1), "straight"),
        (10, then(355, 5), "right"),
        (10, then(185, 175), "left"),
        (10, then(0, 90), "right"),
        (then(10, 9.1), 90, "straight"),
        (then(10, 8.9), 90, "stop"),
        (then(10, 8), then(0, 20), "right"),
        (then(0, 9), 200, "straight"),
    ],
)
def test_actions_match_worked_values(speed, course, action):
    assert read(ride(speed, course)).action(49) == action


def test_a_turn_of_35_degrees_or_more_has_no_label():
    sharp = read(ride(then(3, 9), then(0, 90)))
    assert sharp.turn[49] == pytest.approx(56.31, abs=0.01)
    with pytest.raises(Rejected, match="too sharp"):
        sharp.action(49)


def test_a_lone_unknown_value_takes_the_next_fixs():
    speeds = read(ride(lambda second: -1 if second in (2, 40) else 10 + second)).speed
    assert speeds[[3, 4, 6, 9, 12]] == pytest.approx([11, 11 + 2 / 3, 13, 13, 14])


@pytest.mark.parametrize(
    ("info", "reason"),
    [
        (ride(locations=[]), "no GPS fixes"),
        ({"startTime": START, "endTime": START + 40_000}, "no GPS fixes"),
        (ride(unknown_at(3, 9), unknown_at(30)), "unknown speeds"),
        (ride(unknown_at(30, 31)), "unknown speeds"),
        (ride(course=unknown_at(39, 40)), "unknown speeds"),
        (with_times([0, *range(0, 40_001, 1000)]), "repeat"),
        (with_times([0, *range(1101, 40_001, 1000)]), "a gap"),
        (with_times(range(2001, 40_001, 1000)), "far from the video"),
        (with_times(range(999, 38_000, 1000)), "far from the video"),
        (ride(timelapse=True), "time-lapse"),
        (ride(seconds=16), "too short"),
        (ride(speed=None), "invalid"),
        ([], "invalid"),
    ],
)
def test_a_faulty_ride_is_rejected_with_its_reason(info, reason):
    with pytest.raises(Rejected, match=reason):
        read(info)


def test_a_ride_at_each_limit_is_kept():
    assert read(with_times([2000, 3100, *range(4000, 38_001, 1000)])).action(49) == "straight"


def test_sensors_are_averaged_by_their_times_or_else_spread_over_the_ride():
    timed = [{"timestamp": START + 1000 + 100 * n, "x": n, "y": 0, "z": 1} for n in range(7)]
    untimed = [{"x": 0, "y": n, "z": 0} for n in range(240)]
    imu = read(ride(accelerometer=timed, gyro=untimed)).imu
    np.testing.assert_array_equal(imu[2:6, 0], [np.nan, 1.5, 5, np.nan])
    assert imu[:3, 4].tolist() == [0.5, 2.5, 4.5]


@pytest.fixture(scope="module")
def rides():
    good = {("train", f"{n // 2:08x}-{n:08x}"): ride(lambda second: 5 + second / 2) for n in range(18)}
    held_out = {
        ("val", "aaaaaaaa-00000001"): ride(10, then(0, 20)),
        ("val", "aaaaaaab-00000002"): ride(10, then(0, 340)),
        ("val", "aaaaaaac-00000003"): ride(then(10, 5), 0),
        ("val", "aaaaaaad-00000004"): ride(10, 0),
    }
    faulty = {("train", "b-1"): "", ("train", "b-2"): "{", ("val", "b-3"): ride(timelapse=True)}
    lone = {"bdd100k/info/100k/train/c-1.json": json.dumps(ride()), "bdd100k/videos/100k/test/c-2.mov": ""}
    return bdd(good | held_out | faulty) | lone


@pytest.fixture(scope="module")
def made(rides, tmp_path_factory):
    folder = tmp_path_factory.mktemp("drives")
    return prepared("bdd", unpacked(folder / "in", rides), folder / "out")


def test_the_experiment_has_the_papers_order_and_reward(made):
    experiment = made[2]
    assert "".join({"series": "G", "video": "V"}[a.kind] for a in experiment.data.arrivals) == "GGGVGVVV"
    assert (experiment.reward.by, experiment.reward.decay, experiment.reward.exponent) == ("step", 0.7, 8)


def test_rejected_rides_are_counted(made):
    assert made[0].instances == 22
    assert made[0].left_out == {
        "rides with an info file that is empty or invalid": 2,
        "rides with a time-lapse video": 1,
        "rides with no video": 1,
        "rides with no info file": 1,
    }


def test_each_arrival_is_its_own_two_seconds(made):
    row = made[1].iloc[0]
    assert np.stack(row["gps_4"])[:, 0] == pytest.approx(5 + np.arange(24, 30) / 6, abs=1e-4)
    assert np.stack(row["gps_0"]).shape == (6, 8)
    paths, parts = zip(*(row[f"video_{t}"].split("#") for t in (3, 5, 6, 7)), strict=True)
    assert parts == ("t=6,8", "t=10,12", "t=12,14", "t=14,16")
    assert all(path.startswith("/") and f"/{row['group']}-" in path for path in paths)


def test_the_label_is_not_in_the_inputs(made):
    test = made[1].query("split == 'test'").sort_values("group")
    assert test["label"].tolist() == ["right", "left", "stop", "straight"]
    for name in ("gps_0", "gps_1", "gps_2", "gps_4"):
        assert all(np.stack(cell)[:, :2].tolist() == [[10, 0]] * 6 for cell in test[name])


def test_videos_of_one_drive_share_a_split(made):
    assert made[0].splits == {"train": 16, "val": 2, "test": 4}
    assert set(made[1].groupby("group")["split"].nunique()) == {1}


def test_a_packed_video_is_written_once(rides, tmp_path):
    packed(tmp_path / "in" / "bdd100k_all.zip", rides)
    _, table, _ = prepared("bdd", tmp_path / "in", tmp_path / "out", instances=20)
    assert len(list((tmp_path / "out" / "mov").iterdir())) == 20
    for row in table.itertuples():
        assert (tmp_path / "out" / row.video_7.partition("#")[0]).read_text().startswith(row.group)


def test_when_every_ride_is_rejected_the_error_says_why(tmp_path):
    source = unpacked(tmp_path / "in", bdd({("train", "a-1"): ride(locations=[])}))
    with pytest.raises(api.InputError, match="Left out rides with no GPS fixes: 1"):
        api.prepare("bdd", source, out=tmp_path / "out")
