import subprocess
import sys
from dataclasses import replace

import lightgbm
import numpy as np
import pandas as pd
import pytest
import safetensors.numpy

from mmt_ray.data.dataset import load_dataset
from mmt_ray.errors import InputError
from mmt_ray.experiment import load_experiment, validate
from mmt_ray.model_folder import WEIGHTS
from mmt_ray.training.model_files import from_files, to_files
from mmt_ray.training.runs import build_trainer
from mmt_ray.training.trees import boosting
from tests.builders import staged_table, write_experiment
from tests.stream_builders import write_cases, write_forecast
from tests.training.support import predict_validation, train_to_end


def trees_on(path, model=None, change=lambda data: data):
    given = load_experiment(path).model_dump()
    model = {"name": "trees", "rate": 0.3, "rounds": 40} | (model or {})
    experiment = validate(given | {"method": "baseline", "model": model, "train": given["train"] | {"epochs": 2}})
    return build_trainer([experiment], change(load_dataset(experiment.data).training))


def predictions_of(trainer):
    train_to_end(trainer)
    return predict_validation(trainer)


@pytest.mark.parametrize(
    ("settings", "least"),
    [
        ({"data.label": "outcome"}, 0.8),
        ({"data.label": "severity"}, 0.65),
        ({"data.label": "cost", "reward.metric": "r"}, 0.85),
    ],
)
def test_trees_learn_and_the_stored_model_earns_the_reported_score(tmp_path, settings, least):
    trainer = trees_on(write_experiment(tmp_path, settings))
    best = train_to_end(trainer)[-1].best
    assert best.metrics["scan"] > max(least, best.metrics["intake"])
    arrivals = trainer.data.val.arrivals
    stored = from_files(to_files(trainer.get_predictor(0)).__getitem__)
    predictions = stored.predict(arrivals)
    assert trainer.reward(predictions, trainer.data.val).metrics == pytest.approx(best.metrics)
    np.testing.assert_array_equal(predictions, predict_validation(trainer))
    one_row_two_steps = [arrival.take(slice(7, 8)) for arrival in arrivals[:2]]
    np.testing.assert_allclose(stored.predict(one_row_two_steps), predictions[7:8, :2])


def test_a_loaded_checkpoint_goes_on_exactly_and_only_the_seed_changes_a_run(tmp_path):
    path = write_experiment(tmp_path, {"data.label": "severity"})
    straight, resumed = trees_on(path), trees_on(path)
    straight.train_epoch()
    resumed.load_checkpoint(0, straight.save_checkpoint(0))
    assert resumed.train_epoch() == straight.train_epoch()
    assert to_files(resumed.get_predictor(0)) == to_files(straight.get_predictor(0))
    np.testing.assert_array_equal(predictions_of(trees_on(path)), predict_validation(straight))
    other = trees_on(write_experiment(tmp_path, {"data.label": "severity", "train.seed": 2**32 - 1}))
    assert not np.allclose(predictions_of(other), predict_validation(straight))


def test_the_joined_model_is_the_sum_of_what_lightgbm_itself_predicts_for_each_member(tmp_path, monkeypatch):
    members, grow = [], boosting.Boosting.member
    monkeypatch.setattr(boosting.Boosting, "member", lambda *given: members.append(grow(*given)) or members[-1])
    trainer = trees_on(write_experiment(tmp_path, {"data.label": "severity"}), {"ratios": 0})
    train_to_end(trainer)
    values = trainer.val_values[-1]
    apart = [lightgbm.Booster(model_str=m.model_to_string()).predict(values, raw_score=True) for m in members[2::3]]
    assert not np.allclose(*apart)
    np.testing.assert_allclose(trainer.models[-1].sums(values, 1), sum(apart), atol=1e-12)


def test_samples_without_weight_or_past_their_last_step_teach_nothing(tmp_path):
    path = write_experiment(tmp_path)

    def with_labels_flipped(flip):
        def change(data):
            row = np.arange(len(data.train))
            labels = np.where(flip & (row % 4 < 2), 1 - data.train.labels, data.train.labels)
            train = replace(data.train, labels=labels, weights=1.0 * (row % 4 != 0), last_step=2 * (row % 4 != 1))
            return replace(data, train=train)

        return predictions_of(trees_on(path, change=change))

    plain, flipped = with_labels_flipped(False), with_labels_flipped(True)
    np.testing.assert_array_equal(plain[:, 1:], flipped[:, 1:])
    assert not np.allclose(plain[:, 0], flipped[:, 0])


def one_arrival(tmp_path, columns, outcome, settings=None):
    table = pd.DataFrame(columns | {"outcome": outcome})
    table["id"], table["split"] = table.index, np.resize(["train", "train", "train", "val", "test"], len(table))
    arrivals = [{"name": "all", "columns": [name for name in columns if name != "weight"]}]
    return write_experiment(tmp_path, {"data.arrivals": arrivals} | (settings or {}), table)


@pytest.mark.parametrize(
    ("settings", "chance"),
    [
        ({}, 1 / 8),
        ({"data.weight": "weight"}, 3 / 10),
        ({"reward.metric": "balanced_accuracy"}, 1 / 2),
        ({"reward.metric": "f1"}, 1 / (1 + 7**0.5)),
    ],
)
def test_without_evidence_the_answer_is_the_weighted_share_of_the_class(tmp_path, settings, chance):
    yes = np.arange(200) % 8 == 0
    columns = {"constant": np.ones(200), "weight": np.where(yes, 3000, 1000)}
    trainer = trees_on(one_arrival(tmp_path, columns, np.where(yes, "yes", "no"), settings))
    np.testing.assert_allclose(predictions_of(trainer)[..., 1], chance, atol=0.01)


@pytest.mark.parametrize(("metric", "answer"), [("mae", 0), ("mse", 25)])
def test_numbers_are_fitted_for_the_metric(tmp_path, metric, answer):
    """Three labels in four are 0 or 50, by the group, and the fourth is 100 more. MAE wants the median."""
    group, far = np.arange(400) // 200, np.arange(400) % 4 == 0
    settings = {"reward.metric": metric, "data.task": "regression"}
    trainer = trees_on(one_arrival(tmp_path, {"group": group}, 50 * group + 100 * far, settings), {"rounds": 200})
    np.testing.assert_allclose(predictions_of(trainer)[[0, -1], 0, 0], [answer, answer + 50], atol=6)


def test_ratios_are_kept_only_where_the_label_follows_one(tmp_path):
    a, b, c, luck = np.exp(np.random.default_rng(0).normal(size=(4, 1500)) * [[2], [2], [1], [1]])
    columns = {"a": a, "b": b, "c": c}
    path = one_arrival(tmp_path, columns, np.where(abs(np.log(a / b)) < 0.7, "yes", "no"))
    with_ratios, without = (train_to_end(trees_on(path, {"ratios": ratios}))[-1].best for ratios in (6, 0))
    assert with_ratios.metrics["all"] > 0.98 > without.metrics["all"]
    needless = trees_on(one_arrival(tmp_path, columns, np.where(c * luck > 1, "yes", "no")))
    needless.train_epoch()
    assert needless.models[0].ratios.size == 0


def test_classes_that_training_lacks_are_never_predicted_and_many_classes_get_fewer_rounds(tmp_path, monkeypatch):
    monkeypatch.setattr(boosting, "MOST_TREES", 120)
    label = np.arange(600) // 20
    label[3], label[8] = 30, 31  # both are validation rows
    path = one_arrival(tmp_path, {"code": [f"c{n}" for n in label]}, [f"class {n:02}" for n in label])
    trainer = trees_on(path, {"leaf_rows": 2})
    predictions = predictions_of(trainer)[:, 0]
    assert predictions[:, 30:].max() < 1e-6
    assert (predictions.argmax(1) == trainer.data.val.labels)[2:].all()
    assert trainer.models[0].booster.num_trees() <= 2 * 120


@pytest.mark.parametrize("label", ["outcome", "severity", "cost"])
@pytest.mark.parametrize("late", [{"train": 0, "val": 0}, {"train": 1, "val": 0}, {"train": 2, "val": 1}])
def test_a_step_that_hardly_any_case_reaches_still_answers(tmp_path, label, late):
    table = staged_table(60).assign(reached=1)
    for split, count in late.items():
        table.loc[table.index[table["split"] == split][:count], "reached"] = 2
    trainer = trees_on(write_experiment(tmp_path, {"data.label": label, "data.last_step": "reached"}, table))
    trainer.train_epoch()
    assert np.isfinite(predict_validation(trainer)).all()


@pytest.mark.parametrize(("write", "metric", "least"), [(write_cases, "accuracy", 0.85), (write_forecast, "r", 0.4)])
def test_trees_read_streams(tmp_path, write, metric, least):
    trainer = trees_on(write(tmp_path, {"reward.metric": metric}))
    train_to_end(trainer)
    predictions = from_files(to_files(trainer.get_predictor(0)).__getitem__).predict(trainer.data.val.arrivals)
    assert [*trainer.reward(predictions, trainer.data.val).metrics.values()][-1] > least


@pytest.mark.parametrize(
    "damage",
    [
        lambda arrays: {"0.trees": arrays["0.trees"][:-9]},
        lambda arrays: {"0.trees": arrays["0.trees"] ^ (np.arange(len(arrays["0.trees"])) == 300).astype(np.uint8)},
        lambda arrays: {"0.trees": arrays["2.trees"]},
        lambda arrays: {"0.numbers": arrays["0.numbers"] + 99},
        lambda arrays: {"0.slopes": arrays["2.slopes"]},
    ],
)
def test_damaged_trees_are_refused(tmp_path, damage):
    trainer = trees_on(write_experiment(tmp_path), {"ratios": 0})
    trainer.train_epoch()
    files = to_files(trainer.get_predictor(0))
    arrays = safetensors.numpy.load(files[WEIGHTS])
    files[WEIGHTS] = safetensors.numpy.save(arrays | damage(arrays))
    with pytest.raises(InputError, match="damaged"):
        from_files(files.__getitem__)


def test_trees_and_blends_need_no_torch():
    modules = ", ".join(f"mmt_ray.training.{name}" for name in ("trees.trainer", "blend", "blend_weights"))
    code = f"import sys, {modules}; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
