"""What every searcher must do, and the Gaussian process against worked values. No Ray is started."""

import math
from types import SimpleNamespace

import numpy as np
import pytest
from ConfigSpace import Categorical, Configuration, ConfigurationSpace, Float, Integer
from scipy.optimize import approx_fprime
from scipy.spatial.distance import pdist

from benchmarks.searchers import LADDER, SEARCHERS, measure
from mmt_ray.search import gp
from mmt_ray.search.brackets import Brackets
from mmt_ray.search.groups import GroupPlanner
from mmt_ray.search.ladder import Ladder
from mmt_ray.search.searcher import BEST, make_searcher
from mmt_ray.search.surrogate import Surrogate

each_searcher = pytest.mark.parametrize("name", ["bohb", "gp"])


def space_of(first, *domains):
    configurations = ConfigurationSpace()
    configurations.add(domains)
    return SimpleNamespace(configurations=configurations, names=[*first], fixed={"constant": 7}, first=[first])


def mixed_space():
    domains = Float("rate", (1e-5, 0.3), log=True), Integer("bins", (2, 32), log=True), Categorical("kind", ["a", "b"])
    return space_of({"rate": 0.3, "bins": 2, "kind": "a"}, *domains)


def line_space():
    return space_of({"x": 0.0}, Float("x", (0, 1)))


def mixed_reward(config):
    return (config["kind"] == "b") - math.log10(config["rate"] / 1e-3) ** 2 - math.log2(config["bins"] / 8) ** 2 / 4


def study(name, space, reward, plan, seed=0, ladder=LADDER, resume=False, group_size=1):
    """The searcher, after one slot has run the plan. With `resume`, it is made anew from the records for each group."""
    planner = GroupPlanner(brackets := Brackets(ladder, plan), group_size)

    def create_searcher(suggestions):
        return make_searcher(name, space, seed, brackets, planner.start_group, suggestions)

    searcher = create_searcher({})
    while not brackets.finished:
        searcher = create_searcher(searcher.suggestions) if resume else searcher
        group = planner.active_groups[searcher.suggest("trial")["trial"]]
        for epoch in (epoch for epoch in ladder.epochs if group.start < epoch <= group.stop):
            for number, config in zip(group.numbers, group.configs, strict=True):
                if not brackets.trials[number].error:
                    brackets.record(number, group.length, epoch, reward(config))
        planner.end_group(group)
    assert searcher.suggest("more") == searcher.FINISHED
    return searcher


def configs(searcher):
    return [config for config, _ in searcher.suggestions.values()]


@each_searcher
def test_picks_are_plain_values_of_the_space_and_begin_with_the_first_guess(name):
    space = mixed_space()
    searcher = study(name, space, mixed_reward, LADDER.plan(90))
    assert searcher.suggestions[0] == (space.first[0] | space.fixed, "first")
    assert {origin for _, origin in searcher.suggestions.values()} == {"first", "random", "model"}
    for config in configs(searcher):
        assert [type(value) for value in config.values()] == [float, int, str, int]
        Configuration(space.configurations, {key: config[key] for key in space.names}).check_valid_configuration()


@each_searcher
def test_a_resumed_study_picks_as_an_unbroken_one_and_another_seed_does_not(name):
    def picks(**options):
        return study(
            name, line_space(), lambda config: math.sin(5 * config["x"]), LADDER.plan(54), **options
        ).suggestions

    assert picks(resume=True) == picks() != picks(seed=1)


def suggest_in_groups(name, **options):
    """Return the suggestions of a study of 22 trials, in groups of 5."""
    domains = Float("train.learning_rate", (1e-5, 0.3), log=True), Float("model.dropout", (0, 0.5))
    space = space_of({"train.learning_rate": 0.3, "model.dropout": 0.0}, *domains)

    def compute_reward(config):
        return -(math.log10(config["train.learning_rate"] / 1e-3) ** 2) - config["model.dropout"]

    return study(name, space, compute_reward, [(0, 3), (1, 2)] * 4 + [(1, 2)], group_size=5, **options).suggestions


@each_searcher
def test_the_suggestions_of_groups_are_distinct_points_of_the_space(name):
    suggestions = suggest_in_groups(name)
    points = {(config["train.learning_rate"], config["model.dropout"]) for config, _ in suggestions.values()}
    assert len(points) == 22
    assert all(1e-5 <= rate <= 0.3 and 0 <= dropout <= 0.5 for rate, dropout in points)
    assert [origin for _, origin in suggestions.values()].count("model") > 3


@each_searcher
def test_the_suggestions_of_groups_follow_from_the_seed_also_after_a_resume(name):
    assert suggest_in_groups(name, resume=True) == suggest_in_groups(name) != suggest_in_groups(name, seed=1)


def test_the_gp_spreads_a_group_further_than_suggestions_that_ignore_each_other():
    rng, names = np.random.default_rng(0), ["a", "b", "c"]
    space = space_of(dict.fromkeys(names, 0.0), *(Float(name, (0, 1)) for name in names))
    brackets = Brackets(LADDER, [(1, 16)])
    stored = {number: (dict(zip(names, rng.random(3).tolist(), strict=True)), "random") for number in range(8)}
    for number, (config, _) in stored.items():
        brackets.record(number, 9, 9, -((config["a"] - 0.6) ** 2) + rng.normal(0, 0.05))

    def suggest_points(numbers):
        suggested = make_searcher("gp", space, 0, brackets, None, stored).suggest_configs(numbers)
        return [[config[name] for name in names] for config in suggested]

    group, independent = suggest_points(range(8, 16)), [suggest_points([number])[0] for number in range(8, 16)]
    assert pdist(group).mean() > 1.5 * pdist(independent).mean()


def test_the_gp_finds_a_log_rate_an_integer_and_a_category():
    best = max(configs(study("gp", mixed_space(), mixed_reward, LADDER.plan(135))), key=mixed_reward)
    assert best["kind"] == "b"
    assert 5e-4 < best["rate"] < 2e-3
    assert 6 <= best["bins"] <= 11


@pytest.mark.parametrize("disaster", [math.nan, -1e9])
@pytest.mark.parametrize("epochs", [(9,), (1, 3, 9)])
def test_the_gp_keeps_away_from_where_runs_fail_or_collapse(disaster, epochs):
    def reward(config):
        return disaster if config["x"] > 0.75 else 0.9 - (config["x"] - 0.3) ** 2 / 100

    ladder = Ladder(epochs, 3, restarts=False)
    searcher = study("gp", line_space(), reward, ladder.plan(135), ladder=ladder)
    chosen = [config["x"] for config, origin in searcher.suggestions.values() if origin == "model"]
    assert np.mean(np.array(chosen) > 0.75) <= 0.1
    assert np.median(chosen) == pytest.approx(0.3, abs=0.12)


@pytest.mark.parametrize("reward", [0.5, math.nan])
def test_the_gp_tries_all_of_a_small_space_before_it_repeats_a_point_even_if_results_say_nothing(reward):
    space = space_of({"kind": None, "layers": 1}, Categorical("kind", [None, 2, "a"]), Integer("layers", (1, 3)))
    tried = [(config["kind"], config["layers"]) for config in configs(study("gp", space, lambda _: reward, [(1, 11)]))]
    assert set(tried[:9]) == {(kind, layers) for kind in (None, 2, "a") for layers in (1, 2, 3)} == set(tried)


def test_with_no_results_the_gp_draws_one_latin_hypercube_after_another():
    searcher = make_searcher("gp", line_space(), 0, Brackets(LADDER, [(0, 9)]), None, {})
    quarters = [int(config["x"] * 4) for config in searcher.suggest_configs(range(9))]
    assert sorted(quarters[1:5]) == sorted(quarters[5:]) == [0, 1, 2, 3]


def test_a_fit_to_thousands_of_trials_sees_a_bounded_number_and_still_finds_the_peak(monkeypatch):
    xs, brackets, sizes = np.random.default_rng(0).random(3000).tolist(), Brackets(LADDER, [(0, 3001)]), []
    for trial, x in zip(brackets.trials[:2500], xs, strict=False):
        trial.rewards[0] = -((x - 0.8) ** 2)
    monkeypatch.setattr(gp, "Surrogate", lambda *given: sizes.extend(map(len, given[3:5])) or Surrogate(*given))
    picks = {n: ({"x": x}, "random") for n, x in enumerate(xs)}
    [config] = make_searcher("gp", line_space(), 0, brackets, None, picks).suggest_configs([3000])
    assert config["x"] == pytest.approx(0.8, abs=0.03)
    assert sizes == [gp.MOST_RESULTS, gp.MOST_PENDING]


def test_rewards_are_standardised_by_rung_with_a_floor():
    rewards, rungs = np.array([-1000, 6, 7, 101, 103, -math.inf]), np.array([0, 0, 0, 1, 1, 1])
    centred = np.array([0 - 13 / 3, 6 - 13 / 3, 7 - 13 / 3, -1, 1])  # the floor is 6 − 6 · (7 − 6)
    sound = centred / centred.std()
    assert gp.standardised(rewards, rungs) == pytest.approx([*sound, sound[0] - 1])


@pytest.mark.parametrize("choices", [[0, 3, 0], [2, 2], [0]])
def test_the_gradient_of_the_misfit_matches_finite_differences(choices):
    rng, axes = np.random.default_rng(1), len(choices)
    results = rng.random((12, axes)), rng.integers(3, size=12), rng.normal(size=12)
    misfit, logs = Surrogate(choices, *results, rng.random((2, axes))).misfit, rng.normal(-1, 1, axes + 3)
    assert misfit(logs)[1] == pytest.approx(approx_fprime(logs, lambda at: misfit(at)[0], 1e-6), abs=1e-3)


def test_short_runs_give_the_shape_and_full_ones_the_level():
    xs, below = np.r_[np.linspace(0, 1, 9), 0.4, 0.5][:, None], np.array([1] * 9 + [0] * 2)
    surrogate = Surrogate([0], xs, below, 2 * xs[:, 0] - 3 * below, xs[:0])
    assert surrogate.predict(np.array([[0.1], [0.9]]))[0] == pytest.approx([0.2, 1.8], abs=0.2)


def test_a_pending_trial_lessens_the_doubt_about_its_point_and_leaves_the_mean():
    results, point = (np.array([[0.1], [0.2], [0.3]]), np.zeros(3, int), np.array([-1.0, 0, 1])), np.array([[0.9]])
    before, after = (Surrogate([0], *results, pending).predict(point) for pending in (point[:0], point))
    assert after[0] == pytest.approx(before[0])
    assert after[1] < before[1] / 2


@pytest.mark.filterwarnings("ignore")
def test_the_best_searcher_beats_stock_bohb_on_the_benchmark():
    regrets = measure({name: SEARCHERS[name] for name in ("stock", BEST)}, seeds=[500, 501])[0].mean()
    assert regrets[BEST] < 0.85 * regrets["stock"]
