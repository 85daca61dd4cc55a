import numpy as np
import pandas as pd
import pytest
import torch
from mmt_ray.search_spaces.space import build_space

from mmt_ray.data.dataset import load_dataset
from mmt_ray.errors import InputError
from mmt_ray.experiment import load_experiment, with_settings
from mmt_ray.training.builders import build_network
from mmt_ray.training.model_files import from_files, to_files
from mmt_ray.training.runs import build_trainer
from tests.stream_builders import case_tables, forecast_table, write_cases, write_forecast
from tests.training.support import train_to_end

NAMES = ["eflstm", "mfn", "grud", "mfn_grud", "cmfn"]


def loaded(path):
    experiment = load_experiment(path)
    return with_settings(experiment, {"model.width": 16}), load_dataset(experiment.data).training


def trained(experiment, data, settings):
    trainer = build_trainer([with_settings(experiment, settings)], data)
    train_to_end(trainer)
    return trainer.get_predictor(0)


@pytest.fixture(scope="module")
def cases(tmp_path_factory):
    return loaded(write_cases(tmp_path_factory.mktemp("cases"), {"mmcl.fisher_samples": 2, "mmcl.passes": 2}))


@pytest.mark.parametrize("method", ["baseline", "mwo", "mmcl"])
@pytest.mark.parametrize("name", NAMES)
def test_every_method_trains_every_model(cases, name, method):
    experiment, data = cases
    settings = {"model.name": name, "method": method, "train.epochs": 6, "train.learning_rate": 0.03}
    weights = {f"mwo.weights.{data.schema.steps[0]}": 0.2}
    predictions = trained(experiment, data, settings | weights).predict(data.val.arrivals)
    assert (predictions[:, -1].argmax(1) == data.val.labels).mean() > 0.8


@pytest.mark.parametrize("name", NAMES)
def test_a_checkpoint_and_a_model_folder_change_nothing(cases, name):
    experiment, data = cases
    experiment = with_settings(experiment, {"model.name": name, "model.members": 2})
    trainer, resumed = build_trainer([experiment], data), build_trainer([experiment], data)
    trainer.train_epoch()
    resumed.load_checkpoint(0, trainer.save_checkpoint(0))
    assert trainer.train_epoch() == resumed.train_epoch()
    reread = from_files(to_files(resumed.get_predictor(0)).__getitem__)
    np.testing.assert_array_equal(
        reread.predict(data.val.arrivals), trainer.get_predictor(0).predict(data.val.arrivals)
    )


def test_cmfn_fills_gaps_from_the_other_stream(tmp_path):
    """Dust is linear in the wind but for a little noise, so the line through the observed cells is each gap's truth."""
    experiment, data = loaded(write_cases(tmp_path, tables=case_tables(ids=600)))
    values = torch.tensor(np.concatenate([arrival.values[0] for arrival in data.val.arrivals], 1))
    dust, wind, gaps = values[..., 0], values[..., 1], values[..., 0].isnan()
    slope, offset = np.polyfit(wind[~gaps], dust[~gaps], 1)

    def error(name, epochs):
        network = trained(
            experiment, data, {"model.name": name, "train.epochs": epochs, "train.learning_rate": 0.02}
        ).network
        return (network.impute(values)[..., 0] - (slope * wind + offset))[gaps].abs().mean().item()

    assert error("cmfn", 10) < 0.3 * min(error("grud", 10), error("eflstm", 1))  # EFLSTM fills with the last value


def test_the_skip_lets_a_forecast_follow_a_trend_out_of_the_training_range(tmp_path):
    table = forecast_table()
    table["dust"] = table["dust"] / 10 + pd.to_datetime(table["time"]).dt.day_of_year
    experiment, data = loaded(write_forecast(tmp_path, table=table))
    predictions = (trained(experiment, data, {"model.skip": skip}).predict(data.val.arrivals) for skip in (True, False))
    with_skip, without = (np.abs(each.ravel() - data.val.labels).mean() for each in predictions)
    assert with_skip < 0.2 * without


def test_only_cmfn_searches_a_default_decay(cases):
    experiment, data = cases
    for name in NAMES:
        space = build_space(with_settings(experiment, {"model.name": name, "method": "baseline"}), data)
        decay = ["model.default_decay"] if name == "cmfn" else []
        assert space.names == ["train.learning_rate", "model.width", "model.dropout", *decay]


def test_a_recurrent_model_refuses_data_without_streams(cases):
    experiment, data = cases
    with pytest.raises(InputError, match="cmfn, which reads streams"):
        build_network(experiment.model, data.schema.model_copy(update={"streams": None}))
