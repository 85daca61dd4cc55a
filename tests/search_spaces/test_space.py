import json
import math

import pytest
from ConfigSpace import ConfigurationSpace, Float, OrdinalHyperparameter
from mmt_ray.search_spaces import build_space
from ray.tune.search.bohb import TuneBOHB

from mmt_ray.data.dataset import load_dataset
from mmt_ray.errors import InputError
from mmt_ray.experiment import load_experiment
from mmt_ray.search.bohb import BohbSearcher
from mmt_ray.search.brackets import Brackets
from mmt_ray.search.ladder import Ladder
from tests.builders import write_experiment

pytestmark = pytest.mark.filterwarnings("ignore")
RATE = "train.learning_rate"
WEIGHTS = [f"mwo.weights.{name}" for name in ("intake", "labs", "scan")]


@pytest.fixture(scope="module")
def space_of(tmp_path_factory):
    path = write_experiment(tmp_path_factory.mktemp("space"))
    data = load_dataset(load_experiment(path).data).training
    return lambda method, space=None, more=None: build_space(
        load_experiment(path, {"method": method, "search.space": space or {}} | (more or {})), data
    )


def picks(space, count=12):
    """Suggestions, each of which is reported back."""
    brackets = Brackets(Ladder((1,), 3, False), [(0, count)])
    searcher = BohbSearcher(space, 0, brackets, None, {})
    for n in range(count):
        [config] = searcher.suggest_configs([n])
        brackets.record(n, 1, 1, n / count)
        searcher.update_model()
        yield config


def test_each_method_searches_the_learning_rate_and_its_own_settings(space_of):
    assert set(space_of("baseline").configurations) == {RATE}
    assert set(space_of("mwo").configurations) == {RATE, *WEIGHTS}
    mmcl = space_of("mmcl").configurations
    assert set(mmcl) == {RATE, "mmcl.lambda0", "mmcl.alpha", "mmcl.beta", "mmcl.gamma"}
    assert (mmcl["mmcl.alpha"].lower, mmcl["mmcl.alpha"].upper) == (0.5, 0.8)


def test_mwo_tries_equal_weights_and_then_those_of_the_reward(space_of):
    first = [[point[key] for key in WEIGHTS] for point in space_of("mwo").first]
    assert first == [[1, 1, 1], pytest.approx([1, 0.7, 0.49])]


def test_a_space_can_be_narrowed_fixed_and_extended(space_of):
    given = {RATE: {"low": 0.002, "high": 0.003}, WEIGHTS[0]: 1, "model.width": [8, 16], "mmcl.alpha": [0.5, 0.6]}
    found = list(picks(space_of("mwo", given)))
    assert all(0.002 <= config[RATE] <= 0.003 and config[WEIGHTS[0]] == 1 for config in found)
    assert {config["model.width"] for config in found} == {8, 16}
    assert "mmcl.alpha" not in found[0]


def test_a_factor_that_is_switched_off_stays_off(space_of):
    assert "mmcl.gamma" not in space_of("mmcl", more={"mmcl.gamma": 1}).configurations
    assert set(space_of("mmcl", more={"mmcl.lambda0": 0}).configurations) == {RATE}


def test_a_first_guess_outside_the_space_is_moved_into_it_where_stock_bohb_fails_at_its_result(space_of):
    space = space_of("baseline", {RATE: {"low": 0.1, "high": 0.2}})
    stock = TuneBOHB(space.configurations, metric="r", mode="max", points_to_evaluate=[{RATE: 0.01}])
    stock.suggest("0")
    with pytest.raises(ValueError, match="not allowed"):
        stock.on_trial_result("0", {"r": 1, "hyperband_info": {"budget": 1}})
    assert next(picks(space))[RATE] == 0.1


def test_grids_and_one_point_ranges_work_and_give_plain_values_where_stock_bohb_raises(space_of):
    grid = [0.5, 0.6, 0.7, 0.8]
    with pytest.raises(RuntimeError, match="ordinal"):
        TuneBOHB(ConfigurationSpace({"a": OrdinalHyperparameter("a", grid)}), metric="r", mode="max")
    with pytest.raises(ValueError, match="illegal settings"):
        Float("a", (0.5, 0.5))
    given = {"mmcl.alpha": grid, "mmcl.beta": {"low": 0.5, "high": 0.5}, "mmcl.passes": [2, 3]}
    space = space_of("mmcl", given | {"mmcl.restore_rate": [True, False]})
    assert "mmcl.beta" not in space.configurations
    for config in picks(space, 20):
        assert {type(value) for value in config.values()} == {int, float, bool}
        assert json.loads(json.dumps(config))["mmcl.alpha"] in grid
        assert config["mmcl.beta"] == 0.5


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"train.learning_rat": [0.1, 0.2]}, "learning_rate"),
        ({"train.epochs": [3, 6]}, "cannot be searched"),
        ({"data.label": ["cost"]}, "cannot be searched"),
        ({"model.dropout": {"low": 0, "high": 2}}, "dropout"),
        ({"mwo.weights.lab": [0.1, 1]}, "labs"),
        (dict.fromkeys([RATE, *WEIGHTS], 0.1), "nothing is left to search"),
    ],
)
def test_a_bad_space_is_refused_with_its_cause(space_of, given, message):
    with pytest.raises(InputError, match=message):
        space_of("mwo", given)


@pytest.mark.parametrize(
    ("method", "given", "expected"),
    [
        ("mwo", {}, 1),
        ("mmcl", {"model.dropout": [0, 0.1], "model.width": 16}, 1),
        ("mwo", {"model.width": [8, 16], "model.encoder_layers": {"low": 1, "high": 3}}, 6),
        ("mmcl", {"mmcl.restore_rate": [True, False]}, 2),
    ],
)
def test_static_configs_are_the_combinations_of_the_keys_that_a_group_shares(space_of, method, given, expected):
    assert space_of(method, given).static_config_count == expected


def test_a_continuous_static_key_has_infinitely_many_configs(space_of):
    given = {"model.name": "trees"}
    assert space_of("baseline", more=given | {"search.model": True}).static_config_count == math.inf
