import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from mmt_ray import api
from tests.data.recipes import downloads as d
from tests.data.recipes.downloads import packed, prepared, unpacked

ARRIVALS = ["image_1", "text_1", "text_2", "image_2", "video"]
ANIMALS = {"cat", "deer", "dog", "frog", "horse"}
# The HMDB51 page's third and fifth types, and then the other three.
BODY_OR_PERSON = """cartwheel clap climb climb_stairs dive fall_floor fencing flic_flac handstand hug jump kick kiss
    pullup punch pushup run shake_hands sit situp somersault stand sword turn walk wave""".split()  # noqa: SIM905
FACE_OR_OBJECT = """brush_hair catch chew draw_sword dribble drink eat golf hit kick_ball laugh pick pour push ride_bike
    ride_horse shoot_ball shoot_bow shoot_gun smile smoke swing_baseball sword_exercise talk throw""".split()  # noqa: SIM905


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    folder = tmp_path_factory.mktemp("downloads")
    packed(folder / "cifar10_subset" / "pictures.tar.xz", d.cifar_folders())
    packed(folder / "aclImdb_v1.tar.gz", d.imdb())
    packed(folder / "hmdb51.zip", d.hmdb() | d.hmdb(["run"]))
    return folder


@pytest.fixture(scope="module")
def made(source, tmp_path_factory):
    return prepared("itv", source, tmp_path_factory.mktemp("out"), instances=100)


def used(made, kind):
    """A row for each arrival of a kind: the instance's split and label, and the cell's text or file content."""
    summary, table, _ = made
    cells = table.melt(["split", "label"], [name for name in ARRIVALS if kind in name], value_name="cell").dropna()
    folder = Path(summary.table).parent
    return cells.assign(content=[cell if kind == "text" else (folder / cell).read_text() for cell in cells["cell"]])


def test_the_experiment_has_the_papers_order_and_reward(made):
    _, table, experiment = made
    assert [arrival.kind for arrival in experiment.data.arrivals] == ["image", "text", "text", "image", "video"]
    assert (experiment.reward.by, experiment.reward.exponent, experiment.reward.metric) == ("type", 8, "accuracy")
    assert experiment.data.features == ARRIVALS
    assert set(experiment.data.columns) == set(table.columns)
    image, text, *_, video = experiment.data.arrivals
    assert (image.size, text.tokens, video.size, video.frames) == (98, 256, 98, 4)


def test_the_splits_are_60_20_20_and_balanced(made):
    summary, table, _ = made
    assert summary.splits == {"train": 60, "val": 20, "test": 20}
    assert table.groupby("split")["label"].agg(lambda labels: (labels == "1").mean()).tolist() == [0.5] * 3


def test_each_item_has_its_instances_class(made):
    ones = {"image": ANIMALS, "text": {"pos"}, "video": {"walk", "run"}}
    for kind, words in ones.items():
        items = used(made, kind)
        assert items["content"].str.split("[/ ]").str[1].isin(words).tolist() == (items["label"] == "1").tolist()


@pytest.mark.parametrize("kind", ["image", "text", "video"])
def test_no_item_is_used_twice(made, kind):
    assert used(made, kind)["content"].is_unique


@pytest.mark.parametrize("kind", ["image", "text"])
def test_the_sources_test_items_make_the_test_split(made, kind):
    items = used(made, kind)
    assert items["content"].str.contains("test").tolist() == (items["split"] == "test").tolist()


def test_clips_of_one_film_share_a_split_across_actions(made):
    items = used(made, "video")
    assert set(items.groupby(items["content"].str.extract(r"(Film_\d+)")[0])["split"].nunique()) == {1}


def test_gaps_are_30_percent_or_more_and_tell_no_label(made):
    summary, table, _ = made
    present = table[ARRIVALS].notna()
    assert present.any(axis=1).all()
    # 20 golf clips can serve 20 of the 50 instances of class 0, though class 1 has twice as many.
    for _, rows in present.groupby([table["split"], table["label"]]):
        assert rows.mean().tolist() == pytest.approx([0.7, 0.7, 0.7, 0.7, 0.4])
    assert list(summary.missing.values()) == pytest.approx([0.3, 0.3, 0.3, 0.3, 0.6])


def test_ids_and_file_names_tell_no_label(made):
    _, table, _ = made
    assert table["image_1"].dropna().str.fullmatch(r"jpg/\d{6}\.jpg").all()
    for ordered in (table, table.dropna(subset="image_1").sort_values("image_1")):
        assert (ordered["label"] != ordered["label"].shift()).mean() > 0.3


def test_a_review_is_kept_exactly_but_for_its_markup(made):
    assert used(made, "text")["content"].str.fullmatch(r"-(train|test) (pos|neg) \d+ café").all()


def test_the_seed_decides_the_draw(source, made, tmp_path):
    pd.testing.assert_frame_equal(prepared("itv", source, tmp_path / "same", instances=100)[1], made[1])
    assert not prepared("itv", source, tmp_path / "other", instances=100, seed=1)[1].equals(made[1])


def test_by_default_the_richest_source_is_all_but_used_up(source, tmp_path):
    # 45 training images of a class fill both places of 22 instances, which is 70% of 31. So a class gets 30 + 10 + 10.
    assert api.prepare("itv", source, out=tmp_path).splits == {"train": 60, "val": 20, "test": 20}


def test_scarce_sources_still_give_each_instance_an_arrival(source, tmp_path):
    _, table, _ = prepared("itv", source, tmp_path, instances=301)
    assert len(table) == 301
    assert table[ARRIVALS].notna().any(axis=1).all()


@pytest.mark.parametrize(("instances", "message"), [(1000, "too small.*they suit 100"), (19, "20 instances or more")])
def test_a_size_that_cannot_be_made_is_refused(source, tmp_path, instances, message):
    with pytest.raises(api.InputError, match=message):
        api.prepare("itv", source, out=tmp_path / "out", instances=instances)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("version", [d.cifar_binary, d.cifar_python])
def test_cifar_batches_become_pictures(tmp_path, version):
    source = unpacked(tmp_path / "in", d.imdb(12, 4) | d.hmdb())
    packed(source / "cifar-10.tar.gz", version())
    _, table, _ = prepared("itv", source, tmp_path / "out", instances=20)
    rows = table.dropna(subset="image_1")
    assert len(rows) == 12
    for row in rows.itertuples():
        pixels = np.asarray(Image.open(tmp_path / "out" / row.image_1))
        assert (d.CIFAR[pixels[0, 0, 0]] in ANIMALS) == (row.label == "1")
        assert (pixels[0, 0, 1] >= 100) == (row.split == "test")
        assert (pixels[:, :, 2] == np.arange(32)[:, None]).all()


@pytest.mark.filterwarnings("ignore")
def test_the_stand_in_for_cifars_pickles_is_one_that_numpy_reads():
    batch = pickle.loads(d.cifar_python()["cifar-10-batches-py/test_batch"], encoding="bytes")
    assert (batch[b"data"] == d.cifar_planes(True, 20)[1]).all()


def test_a_pickle_cannot_run_code(tmp_path):
    unpacked(tmp_path / "in", {"data_batch_1": f"cos\nmkdir\n(V{tmp_path / 'ran'}\ntR."})
    with pytest.raises(api.InputError, match=r"asks to run os\.mkdir"):
        api.prepare("itv", tmp_path / "in", out=tmp_path / "out")
    assert not (tmp_path / "ran").exists()


def test_all_51_actions_fall_into_the_papers_classes(tmp_path):
    assert len({*BODY_OR_PERSON, *FACE_OR_OBJECT}) == 51
    tags = "f_cm_np1_le_med_0"
    clips = {f"{a}/{a}{n}_{a}_{tags}.avi": "" for a in BODY_OR_PERSON + FACE_OR_OBJECT for n in range(5)}
    source = unpacked(tmp_path / "in", clips)
    packed(source / "cifar_imdb.zip", d.cifar_folders(30, 8) | d.imdb(120, 30))
    _, table, _ = prepared("itv", source, tmp_path / "out", instances=500)
    rows = table.dropna(subset="video")
    actions = rows["video"].map(lambda cell: Path(cell).parent.name).groupby(rows["label"]).agg(set)
    assert actions.to_dict() == {"0": set(FACE_OR_OBJECT), "1": set(BODY_OR_PERSON)}


def test_a_film_with_a_clip_in_hmdbs_test_list_goes_to_test_whole(tmp_path):
    listed = "".join(f"Film_{n}_walk_f_cm_np1_le_med_0.avi {2 if n in (3, 7) else 1} \r\n" for n in range(10))
    odd = {"hmdb51/golf/FILM_3golf_f_cm_np1_le_bad_9.avi": "FILM_3"}
    source = unpacked(tmp_path / "in", d.hmdb() | odd | {"testTrainMulti_7030_splits/walk_test_split1.txt": listed})
    packed(source / "cifar_imdb.zip", d.cifar_folders() | d.imdb())
    _, table, _ = prepared("itv", source, tmp_path / "out", instances=100)
    rows = table.dropna(subset="video")
    assert rows["video"].str.contains("film_[37]", case=False).tolist() == (rows["split"] == "test").tolist()
    assert set(rows.loc[rows["split"] == "test", "group"]) == {"film_3", "film_7"}


def test_second_copies_and_repeated_reviews_add_no_item(tmp_path):
    repeated = {f"aclImdb/train/pos/{100 + n}_9.txt": f"-test pos {n} café" for n in range(4)}
    renamed = {f"other/{name.replace('.jpg', '_copy.jpg')}": name for name in d.cifar_folders(2, 1)}
    source = unpacked(tmp_path / "in", d.cifar_folders(3, 1) | renamed | d.imdb(12, 4) | repeated | d.hmdb())
    packed(source / "cifar_imdb_hmdb.zip", d.cifar_folders(3, 1) | d.imdb(12, 4) | d.hmdb())
    made = prepared("itv", source, tmp_path / "out", instances=60)
    assert made[0].left_out == {"reviews that are empty or repeat another": 4}
    assert all(used(made, kind)["content"].is_unique for kind in ("image", "text", "video"))
    assert sorted(path.name for path in (tmp_path / "out").iterdir()) == ["experiment.yaml", "table.parquet"]


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        ({"train/cat/1.jpg": "", "train/dog/1.jpg": ""}, "no CIFAR-10"),
        (d.cifar_folders(1, 1), "no IMDB reviews"),
        (d.cifar_folders(1, 1) | d.imdb(1, 1) | {"hmdb51_org.rar": ""}, r"no HMDB51.*Unpack its \.rar"),
        ({"data_batch_1.bin": "cut short"}, r"Cannot read .*data_batch_1\.bin"),
        ({"data_batch_1": json.dumps({})}, "Cannot read .*data_batch_1"),
    ],
)
def test_an_absent_or_damaged_source_is_named(tmp_path, contents, message):
    with pytest.raises(api.InputError, match=message):
        api.prepare("itv", unpacked(tmp_path / "in", contents), out=tmp_path / "out")
