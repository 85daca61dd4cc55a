import pytest

from mmt_ray.experiment import Experiment, validate, with_settings
from tests.data.tables import ARRIVALS, describe, refusal

EXPERIMENT = Experiment(data=describe(split={}))


def arrivals(*columns):
    return {"data.arrivals": [{"name": f"a{step}", "columns": names} for step, names in enumerate(columns)]}


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"metod": "mwo"}, "experiment: unknown key 'metod'. Did you mean 'method'?"),
        ({"data": {"table": "t", "lable": "x"}}, "data: unknown key 'lable'. Did you mean 'label'?"),
        ({"data.split.sead": 1}, "data.split: unknown key 'sead'. Did you mean 'seed'?"),
        ({"data.arrivals": [{"colums": []}]}, "data.arrivals.0: unknown key 'colums'. Did you mean 'columns'?"),
        ({"search.space.model.width": {"hi": 1}}, "search.space.model.width: unknown key 'hi'. Did you mean 'high'?"),
        ({"resources.memory": 1}, "resources: unknown key 'memory'. Choose from: cpu, gpu, trials_per_worker."),
    ],
)
def test_an_unknown_key_suggests_the_nearest(settings, message):
    assert refusal(with_settings, EXPERIMENT, settings) == message


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        (arrivals(["Admitted"]), "label column 'admitted' is among the features, where it would give the answer away"),
        ({"data.last_step": "crp"}, "the last_step column 'crp' is among the features"),
        ({"data.split": "age"}, "Remove it from arrivals."),
        (arrivals(["age"], ["age"]), "the column 'age' is listed twice. Keep it in the first arrival"),
        (arrivals([]), "data.arrivals.0.columns: List should have at least 1 item"),
        (arrivals(*([f"c{n}"] for n in range(61))), "at most 60 items"),
        (arrivals([f"c{n}" for n in range(20_001)]), "20,001 columns, and the limit is 20,000"),
        ({"data.arrivals": ARRIVALS * 2}, "two arrivals are named 'intake'. Give each its own name."),
        ({"data.categories": ["ages"]}, "'ages', which is in no arrival. Did you mean 'age'?"),
        ({"data.split": {"val": 0.5, "test": 0.5}}, "leave no rows to train on. Make their sum less than 1."),
        ({"data.missing": [None]}, "data.missing.0 has no value. Give one, or remove the key. The word null needs"),
        ({"method": "mow"}, "method: should be 'baseline', 'mwo', 'mmcl' or 'auto', not 'mow'."),
        ({"model": "omninet"}, "model: should hold keys and values, not 'omninet'."),
        ({"model.heads": 5}, "width 64 is not a multiple of heads 5. Change either."),
        ({"train.epochs": 0}, "train.epochs: should be greater than or equal to 1, not 0."),
        ({"train.learning_rate": "inf"}, "train.learning_rate: should be a finite number"),
        ({"reward.decay": "0,7"}, "reward.decay: should be a valid number"),
        ({"search.space.model.width": {"low": 8, "high": 4}}, "low 8 is above high 4. Swap them."),
        ({"search.space.model.bins": {"low": 0, "high": 4, "log": True}}, "a log range needs low above 0."),
        ({"search.space.model.width": None}, "search.space.model.width has no value."),
    ],
)
def test_a_bad_value_gives_one_line_that_names_the_cause(settings, expected):
    message = refusal(with_settings, EXPERIMENT, settings)
    assert expected in message
    assert "\n" not in message


def test_each_required_key_is_named():
    assert refusal(validate, {"data": {"table": "visits.csv"}}).splitlines() == [
        "data.label is required. Add it to the experiment file.",
        "data.arrivals is required. Add it to the experiment file.",
    ]
