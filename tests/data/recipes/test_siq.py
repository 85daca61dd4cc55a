import json

import h5py
import numpy as np
import pytest

from mmt_ray import api
from tests.data.recipes.downloads import packed, prepared, unpacked

VIDEOS = [f"-v_{n}" for n in range(11)]
FOLDS = {"siq1_folds.json": json.dumps({"standard_train_fold": VIDEOS[2:], "standard_valid_fold": VIDEOS[:2]})}
CAPTIONS = (
    "WEBVTT\r\nKind: captions\r\n\r\nNOTE not spoken\r\n\r\n"
    "1\r\n00:00:00.000 --> 00:00:02.000 align:start\r\n \r\nsalt<00:00:01.000><c> &amp; pepper</c>\r\n\r\n"
    "00:00:02.000 --> 00:00:04.000\r\nsalt &amp; pepper\r\nin {}\r\n"
)


def raw_release():
    contents = {}
    for video in [*VIDEOS, "f5NJQiY9AuY"]:
        contents[f"qa/{video}_trimmed.txt"] = (
            f"q1: Who is at 0:10 in {video}?\na: Ann\ni: Bo: no\n\nq2: Why?\r\na: So\n"
        )
        contents[f"vision/raw/{video}_trimmed-out.mp4"] = video
        contents[f"transcript/{video}-trimmed.en.vtt"] = CAPTIONS.format(video)
    del contents["transcript/-v_1-trimmed.en.vtt"]
    return contents


def write_csd(path, features_of):
    with h5py.File(path, "w") as file:
        for number, video in enumerate(VIDEOS):
            file[f"any root/data/{video}/features"] = features_of(number)
            file[f"any root/data/{video}/intervals"] = [[0.0, 60.0]]


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    folder = tmp_path_factory.mktemp("raw")
    return prepared("siq", unpacked(folder / "in", raw_release() | FOLDS), folder / "out")


def test_the_experiment_has_the_papers_order_and_reward(made):
    experiment = made[2]
    arrivals = [(arrival.name, arrival.kind) for arrival in experiment.data.arrivals]
    assert arrivals == [("question", "text"), ("audio", "audio"), ("transcript", "text"), ("frames", "video")]
    assert (experiment.reward.by, experiment.reward.decay, experiment.reward.exponent) == ("step", 0.7, 8)


def test_an_instance_is_a_question_with_one_answer(made):
    rows = made[1].query("group == '-v_4'")
    assert dict(zip(rows["question"], rows["label"], strict=True)) == {
        "Who is at 0:10 in -v_4? Ann": "correct",
        "Who is at 0:10 in -v_4? Bo: no": "incorrect",
        "Why? So": "correct",
    }
    assert set(rows["transcript"]) == {"salt & pepper in -v_4"}
    assert rows[["audio", "frames"]].stack().str.endswith("/vision/raw/-v_4_trimmed-out.mp4").all()


def test_a_video_stays_in_one_split_and_the_validation_fold_is_test(made):
    summary, table, _ = made
    assert set(table.groupby("group")["split"].nunique()) == {1}
    assert set(table.query("split == 'test'")["group"]) == set(VIDEOS[:2])
    assert summary.splits == {"train": 24, "val": 3, "test": 6}
    assert summary.left_out == {"videos that the authors' baseline drops": 1}


def test_an_absent_file_is_a_missing_arrival(made):
    assert made[1]["transcript"].isna().tolist() == (made[1]["group"] == "-v_1").tolist()


def test_the_feature_files_alone_serve_every_arrival(tmp_path):
    folds = {"socialiq_std_folds.py": f"standard_train_fold={VIDEOS[1:]}\nstandard_valid_fold={VIDEOS[:1]}\n"}
    source = unpacked(tmp_path / "in", folds)
    # One question (1), with each pairing of two correct answers (2, 3) and two incorrect ones (4, 5).
    pairings = np.array([[1, right, wrong] for right in (2, 3) for wrong in (4, 5)], float)
    tokens = pairings[None, None, :, :, None, None] * np.array([[0.5] * 768, [1.5] * 768, [0] * 768])
    write_csd(source / "SOCIAL-IQ_QA_BERT_LASTLAYER_BINARY_CHOICE.csd", lambda _: tokens)
    write_csd(source / "SOCIAL_IQ_COVAREP.csd", lambda n: [[n] * 74, [-np.inf] * 74, [np.nan] * 74])
    write_csd(source / "SOCIAL_IQ_TRANSCRIPT_RAW_CHUNKS_BERT.csd", lambda _: np.arange(9216.0).reshape(1, 1, -1))
    write_csd(source / "SOCIAL_IQ_DENSENET161_1FPS.csd", lambda n: np.full((2, 2208), n))
    _, table, experiment = prepared("siq", source, tmp_path / "out")
    assert [arrival.kind for arrival in experiment.data.arrivals] == ["array", "series", "array", "array"]
    assert set(table.query("split == 'test'")["group"]) == {"-v_0"}
    rows = table.query("group == '-v_3'")
    question, audio, transcript, frames = (
        [np.load(tmp_path / "out" / cell) for cell in rows[name]] for name in experiment.data.features
    )
    assert sorted((*pair[:, 0], label) for pair, label in zip(question, rows["label"], strict=True)) == [
        (1, 2, "correct"),
        (1, 3, "correct"),
        (1, 4, "incorrect"),
        (1, 5, "incorrect"),
    ]
    np.testing.assert_array_equal(audio[0], [[3] * 74, [np.nan] * 74, [np.nan] * 74])
    assert transcript[0].tolist() == [list(range(8448, 9216))]
    assert frames[0].tolist() == [[3] * 2208] * 2


def test_version_2_questions_alone_give_one_arrival_and_a_warning(tmp_path, caplog):
    def lines(videos):
        answers = {f"a{n}": f"answer {n}" for n in range(4)}
        return "".join(json.dumps({"q": "Why?", "vid_name": v, "answer_idx": 2} | answers) + "\n" for v in videos)

    contents = {"qa/qa_train.json": lines(VIDEOS[2:]), "qa/qa_val.json": lines(VIDEOS[:2]), "qa/qa_test.json": "{}"}
    packed(tmp_path / "in" / "siq2_qa.tar.xz", contents)
    summary, table, experiment = prepared("siq", tmp_path / "in", tmp_path / "out")
    assert experiment.data.steps == ["question"]
    assert "lacks them: audio, transcript, frames" in caplog.text
    assert summary.splits == {"train": 32, "val": 4, "test": 8}
    assert (table["question"] == "Why? answer 2").tolist() == (table["label"] == "correct").tolist()


def test_without_the_folds_test_videos_are_drawn_and_a_warning_says_so(tmp_path, caplog):
    summary = api.prepare("siq", unpacked(tmp_path / "in", raw_release()), out=tmp_path / "out")
    assert summary.splits == {"train": 27, "val": 3, "test": 3}
    assert "drawn at random" in caplog.text


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        ({}, "no Social-IQ questions"),
        ({"qa/a_trimmed.txt": "q1: Why?\nx: So"}, r"a_trimmed\.txt, line 2, is not a question"),
        ({"qa/a_trimmed.txt": b"q1: caf\xe9?"}, r"Cannot read .*a_trimmed\.txt"),
        ({"qa/qa_val.json": "{}"}, r"Cannot read .*qa_val\.json"),
        (raw_release() | {"siq1_folds.json": "{}"}, "no list standard_valid_fold"),
        (raw_release() | {"SOCIAL_IQ_COVAREP.csd": "<html>"}, r"Cannot read .*COVAREP\.csd"),
    ],
)
def test_an_absent_or_damaged_source_is_named(tmp_path, contents, message):
    with pytest.raises(api.InputError, match=message):
        api.prepare("siq", unpacked(tmp_path, contents), out=tmp_path / "out")
