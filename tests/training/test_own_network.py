from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn

from mmt_ray.analysis.comparison import compare
from mmt_ray.data.dataset import load_dataset
from mmt_ray.errors import InputError
from mmt_ray.experiment import load_experiment, to_yaml, with_settings
from mmt_ray.experiment.models import OwnSettings
from mmt_ray.models.inputs import ArrivalBatch
from mmt_ray.models.own import PlainMedia, PlainStreams, PlainTable
from mmt_ray.training.builders import build_network
from mmt_ray.training.model_files import from_files, to_files
from mmt_ray.training.network_trainer import NetworkTrainer
from tests.builders import write_experiment
from tests.stream_builders import write_cases, write_forecast
from tests.training.support import METHODS, one_thread, predict_validation, train_to_end  # noqa: F401

HERE = "tests.training.test_own_network"
EXAMPLE = Path(__file__).parents[2] / "examples/own_model"
NAN = float("nan")


class Net(nn.Module):
    def __init__(self, inputs, outputs, flaw=None):
        super().__init__()
        self.flaw, self.dropout = flaw, nn.Dropout(0.1)
        self.layers = nn.ModuleList(nn.Linear(size, outputs + (flaw == "shape")) for size in inputs)
        self.layers.requires_grad_(flaw != "frozen")
        self.norm = nn.BatchNorm1d(outputs) if flaw == "norm" else nn.Identity()
        self.register_buffer("calls", torch.zeros(()))

    def forward(self, arrivals):
        self.calls += self.flaw == "buffer"
        return self.norm(sum(self.layers[t](self.dropout(arrival)) for t, arrival in enumerate(arrivals)))


class Recurrent(nn.Module):
    def __init__(self, inputs, outputs):
        super().__init__()
        self.gru, self.head = nn.GRU(inputs[0], 8, batch_first=True), nn.Linear(8, outputs)

    def forward(self, arrivals):
        self.gru.flatten_parameters()  # as torch advises on a card
        return self.head(self.gru(torch.cat(arrivals, 1))[0][:, -1])


@pytest.fixture(scope="module")
def case(tmp_path_factory):
    settings = {"model": {"name": f"{HERE}:Net"}, "train.learning_rate": 0.1}
    experiment = load_experiment(write_experiment(tmp_path_factory.mktemp("own"), settings))
    return experiment, load_dataset(experiment.data)


def trained(case, settings):
    trainer = NetworkTrainer([with_settings(case[0], settings)], case[1].training)
    train_to_end(trainer)
    return trainer


@pytest.mark.parametrize("method", METHODS)
def test_it_learns_resumes_exactly_and_survives_export(case, method):
    whole = trained(case, {"method": method, "model.members": 2})
    assert whole.best_scores[0].metrics["scan"] > 0.8
    first, second = (NetworkTrainer([whole.experiments[0]], whole.data) for _ in range(2))
    first.train_epoch()
    second.load_checkpoint(0, first.save_checkpoint(0))
    train_to_end(second)
    loaded = from_files(to_files(second.get_predictor(0)).__getitem__)
    np.testing.assert_array_equal(loaded.predict(whole.data.val.arrivals), predict_validation(whole))


def test_a_later_arrival_cannot_change_an_earlier_answer(case):
    trainer = trained(case, {})
    *earlier, last = trainer.data.val.arrivals
    shuffled = last.take(np.random.default_rng(0).permutation(len(last.frames)))
    same = trainer.get_predictor(0).predict([*earlier, shuffled]) == predict_validation(trainer)
    assert same.all((0, 2)).tolist() == [True, True, False]


def test_a_real_config_cannot_be_told_from_itself(case):
    trainers, test = [trained(case, {"train.seed": seed}) for seed in range(6)], case[1].training.val
    runs = np.array([predict_validation(trainer) for trainer in trainers])
    assert compare(trainers[0].reward, test, {"a": runs[:3], "b": runs[3:]})[1].verdict == "cannot tell"


@pytest.mark.parametrize("write", [write_cases, write_forecast])
def test_it_learns_from_streams(tmp_path, write):
    settings = {"model": {"name": f"{HERE}:Recurrent"}, "train.learning_rate": 0.05, "train.epochs": 5}
    experiment = load_experiment(write(tmp_path, settings))
    trainer = NetworkTrainer([experiment], load_dataset(experiment.data).training)
    epochs = train_to_end(trainer)
    assert epochs[-1].loss < 0.9 * epochs[0].loss


def test_arrivals_become_plain_tensors():
    def plain(reader, frames, *values):
        found = reader(ArrivalBatch(tuple(map(torch.tensor, values)), torch.tensor(frames)))
        assert (found.dtype, found.shape[1:]) == (torch.float32, reader.shape)
        return found.tolist()

    assert plain(PlainTable(2, [3]), [1], [[[2.0, 0.9, 0], [0, 0.5, 1]]], [[2]]) == [[2, 0, 0, 1, 0, 0, 1, 1]]
    features = [[[[3.0, NAN]], [[5, 2]], [[0, 0]]], [[[0, 0]]] * 3]
    assert plain(PlainMedia([1.0, 0], [2.0, 1]), [2, 0], features) == [[1.5, 2, 1], [0, 0, 0]]
    assert plain(PlainStreams(1, 2), [1], [[[NAN, 4.0]]]) == [[[0, 4, 0, 1]]]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"flaw": "norm"}, "uses BatchNorm.*LayerNorm"),
        ({"flaw": "buffer"}, r"changes buffers as it trains \(calls\)"),
        ({"flaw": "frozen"}, "frozen parameters"),
        ({"flaw": "shape"}, r"returned \(3, 3\) at step 0.*\(3, 2\)"),
        ({"depth": 2}, "failed with TypeError.*depth"),
    ],
)
def test_what_the_loop_cannot_train_is_refused(case, options, message):
    with pytest.raises(InputError, match=message):
        build_network(OwnSettings(name=f"{HERE}:Net", options=options), case[1].training.schema)


def test_a_model_folder_gets_nothing_called_but_a_network(case):
    files = to_files(trained(case, {}).get_predictor(0))
    files["model.json"] = files["model.json"].replace(f"{HERE}:Net".encode(), b"pytest:fail")
    with pytest.raises(InputError, match="not a subclass of torch"):
        from_files(files.__getitem__)


def test_options_are_typed_and_survive_the_experiment_file(case, tmp_path):
    text = {"a": "8", "b": "1e-3", "c": "-.5", "d": "False", "e": "relu", "f": "007", "g": "no", "h": "nan", "i": "2.0"}
    typed = {"a": 8, "b": 0.001, "c": -0.5, "d": False, "e": "relu", "f": "007", "g": "no", "h": "nan", "i": 2.0}
    (tmp_path / "e.yaml").write_text(to_yaml(with_settings(case[0], {"model.options": text})))
    assert repr(load_experiment(tmp_path / "e.yaml").model.options) == repr(typed)


def test_the_example_trains(monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLE)
    experiment = load_experiment(EXAMPLE / "experiment.yaml")
    metrics = train_to_end(NetworkTrainer([experiment], load_dataset(experiment.data).training))[-1].best.metrics
    assert metrics["departure"] > 0.88 > metrics["schedule"] > 0.8
