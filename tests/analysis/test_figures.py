import html
from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from mmt_ray.analysis import drawing, figures, importance, runs
from mmt_ray.experiment import with_settings
from mmt_ray.store.records import Result
from tests import histories

MWO, MMCL = histories.history(), histories.history("triage-mmcl", "mmcl", 12)


def trace(figure, name):
    return next(each for each in figure.data if each.name == name)


def shape(figure, name):
    return next(each for each in figure.layout.shapes if each.name == name)


def with_mmcl(**settings):
    return replace(MMCL, experiment=with_settings(MMCL.experiment, {f"mmcl.{k}": v for k, v in settings.items()}))


def test_trials_stand_where_they_ended_in_the_budget():
    figure, complete = figures.trials(MWO), MWO.trials[::3]
    assert list(trace(figure, "full run").x) == [9 + 15 * n for n in range(8)]  # a round costs 9 + 3 + 3 epochs
    assert list(trace(figure, "full run").y) == [trial.val_reward for trial in complete]
    assert trace(figure, "short run").x[:3] == (12, 15, 27)
    assert trace(figure, "winner").y == (MWO.status.val_reward,)
    assert trace(figure, "best so far").y[-1] == max(trial.val_reward for trial in complete)
    assert shape(figure, "default").y0 == MWO.trials[0].val_reward
    assert shape(figure, "end of random").x0 == 3 * 9 + 5 * 3 + 0.5


def test_a_baseline_study_sets_the_level_and_mmcl_pays_for_both_of_its_runs():
    baseline = histories.history("plain", "baseline", 6)
    figure = figures.trials(MMCL, baseline)
    assert shape(figure, "baseline").y0 == baseline.status.val_reward
    assert (trace(figure, "short run").x[:2], trace(figure, "full run").x[0]) == ((3, 15), 12)


def test_weights_have_a_mean_of_one_in_the_order_of_the_steps():
    given = {"scan": 0.1, "intake": 0.4, "labs": 0.2, "notes": 0.1}
    figure = figures.weights(replace(MWO, experiment=with_settings(MWO.experiment, {"mwo.weights": given})))
    assert figure.layout.yaxis.ticktext == histories.STEPS
    assert figure.data[0].x == pytest.approx([2, 1, 0.5, 0.5])


def test_the_heat_maps_hold_the_papers_lambdas_where_they_apply():
    def maps(**settings):
        return 10 ** np.array([each.z for each in figures.lambdas(with_mmcl(**settings)).data], float)

    paper = maps(lambda0=10, alpha=0.7, beta=0.7, gamma=0.5)
    assert (paper[0, 1, 0], np.nanmax(paper)) == pytest.approx((14.2857, 116.618), rel=1e-5)
    assert (np.isfinite(paper[0]) == np.tri(4, k=-1)).all()  # in the first pass, later groups have no anchor yet
    assert (np.isfinite(paper[1]) == 1 - np.eye(4)).all()
    assert (np.isfinite(maps(window=1)[1]) == np.roll(np.eye(4), -1, 1)).all()
    titles = [title.text for title in figures.lambdas(with_mmcl(passes=1000)).layout.annotations]
    assert titles == ["pass 1", "pass 334", "pass 667", "pass 1000"]


@pytest.mark.parametrize(("steps", "passes", "epochs"), [(4, 3, 9), (2, 3, 9), (3, 1, 9), (5, 3, 3), (3, 3, 9)])
def test_validations_are_matched_to_the_groups_that_the_training_loop_ends(steps, passes, epochs):
    from mmt_ray.training.sampler import BatchSampler, Phase

    sampler = BatchSampler([Phase(np.arange(50), 50)] * steps * passes, epochs, 1, [0])
    truth = [[b.phase_index % steps for b in sampler.sample_epoch(e) if b.ends_phase] or [None] for e in range(epochs)]
    made = histories.history("m", "mmcl", 1, steps=list("abcde"[:steps]), settings={"mmcl.passes": passes})
    assert [point.step for point in course(made, map(len, truth))] == [step for ended in truth for step in ended]


def course(made, counts):
    counts, trial = list(counts), made.status.winner.trial
    results = [Result(trial, len(counts), e, 0, [{"reward": 0, "metrics": {}}] * n) for e, n in enumerate(counts, 1)]
    return runs.course(replace(made, results=results))


def test_groups_of_unequal_size_are_named_only_if_that_is_certain():
    assert [point.step for point in course(MMCL, [1, 7, 4])] == [0, 1, 2, 3] * 3
    assert {point.step for point in course(MMCL, [1, 8, 4])} == {None}


def test_curves_follow_the_winners_full_run():
    winner = MMCL.status.winner.trial
    validations = [v for r in MMCL.results if (r.trial, r.length) == (winner, 9) for v in r.validations]
    total = figures.reward_curves(MMCL)
    assert list(total.data[0].y) == [each["reward"] for each in validations]
    assert trace(total, "labs").x == (1.5, 4.5, 7.5)
    line, marks = (each for each in figures.group_curves(MMCL).data if each.name == "notes")
    assert list(line.y) == [each["metrics"]["notes"] for each in validations]
    assert marks.y == line.y[2::4]
    assert [each.name for each in figures.reward_curves([MWO, MMCL]).data] == ["triage-mwo", "triage-mmcl"]


def test_the_ablation_names_what_was_set_and_not_what_was_searched():
    changes = {
        "no EWC": {"mmcl.lambda0": 0},
        "β = 1": {"mmcl.beta": 1},
        "constant λ": {"mmcl.schedule": "constant"},
        "rate not restored": {"mmcl.restore_rate": False},
    }
    studies = [MMCL, *(histories.history("x", "mmcl", 4, settings=settings) for settings in changes.values())]
    figure = figures.ablation([MWO, *studies])
    assert [text.split("</b>")[0][3:] for text in figure.layout.yaxis.ticktext] == ["MMCL", *changes]
    assert [each.x[0] for each in figure.data] == [study.status.confirmation.expected for study in studies]
    with pytest.raises(figures.NothingToDraw):
        figures.ablation([MMCL, histories.history("again", "mmcl", 6, seed=1)])


def test_metrics_are_the_winners_or_so_far_the_leaders():
    assert list(trace(figures.metrics(MWO), "test").y) == list(MWO.status.test_metrics.values())
    [so_far] = figures.metrics(histories.history(state="running")).data
    assert list(so_far.y) == list(MWO.status.val_metrics.values())


def test_the_comparison_draws_each_interval():
    found = replace(histories.comparison("b", "a", 0.03), low=0.01, high=0.08)
    [dot] = figures.comparison([replace(found, study="a", verdict="reference"), found]).data
    assert (*dot.x, *dot.error_x.arrayminus, *dot.error_x.array) == pytest.approx((0.03, 0.02, 0.05))


def test_finalists_calibration_blend_and_cost_show_the_stored_figures():
    finalists, auto = MWO.status.confirmation.finalists, histories.auto()
    assert trace(figures.finalists(MWO), "their mean").x == pytest.approx([np.mean(f.rewards) for f in finalists])
    assert list(trace(figures.calibration(MWO), "labs").y) == MWO.calibration["labs"].observed
    assert figures.blend(auto).data[0].z[0] == pytest.approx([0.2, 0.4, 0.6, 0.8])
    assert trace(figures.cost([MWO, auto]), "search").x == pytest.approx([4, 1, 1])  # minutes, at 2 s an epoch
    assert runs.seconds_to_best(MWO) == 2 * (9 + 5 * MWO.status.winner.trial)


@pytest.mark.parametrize("name", sorted(set(figures.__all__) - {"NothingToDraw", "comparison"}))
def test_a_study_without_results_has_no_figure(name):
    with pytest.raises(figures.NothingToDraw):
        getattr(figures, name)(histories.history(trials=0, state="running"))


def test_text_leaves_plotly_nothing_to_read():
    words = '<a href="x">&lt;%{x} $y$'
    assert html.unescape(drawing.text(words)) == words
    assert not set(drawing.text(words)) & set("<>%$")
    assert drawing.label("a" * 50 + "-2") == "a" * 12 + "…" + "a" * 9 + "-2"


def effects(points, rewards):
    return importance.effects([dict(zip("abcdefgh", row, strict=False)) for row in points.tolist()], list(rewards))


def test_importance_finds_the_true_cause_and_declines_with_few_trials():
    figure = figures.importance(MWO)
    assert (figure.layout.yaxis.ticktext[0], trace(figure, "clear effect").y) == ("train.learning_rate", (0,))
    assert "24 trials at epoch 3" in figure.layout.xaxis.title.text
    with pytest.raises(figures.NothingToDraw, match=r"Too few trials.* has 11"):
        figures.importance(histories.history(trials=11))


def test_at_20_trials_noise_is_seldom_called_clear_and_a_strong_peak_mostly_is():
    random, false, found = np.random.default_rng(0), 0, 0
    for _ in range(200):
        points, noise = random.random((20, 6)), random.normal(size=20)
        false += any(effect.clear for effect in effects(points, noise))
        first = effects(points, noise - 40 * (points[:, 0] - 0.5) ** 2)[0]
        found += first.name == "a" and first.clear
    assert false <= 16
    assert found >= 190


def test_a_crowding_searcher_does_not_make_idle_hyperparameters_matter():
    random = np.random.default_rng(0)
    points = 0.3 + (random.random((400, 4)) - 0.3) * np.linspace(1, 0.05, 400)[:, None]
    found = effects(points, -np.abs(points[:, 0] - 0.3) + random.normal(0, 0.03, 400))
    assert [effect.name for effect in found if effect.clear] == ["a"]


def test_a_choice_explains_what_an_analysis_of_variance_says():
    rewards = np.random.default_rng(0).normal(size=30) + np.repeat([0, 2, 1], 10)
    [effect] = importance.effects([{"cell": name, "fixed": 1} for name in np.repeat(list("xyz"), 10)], list(rewards))
    f = stats.f_oneway(*stats.rankdata(rewards).reshape(3, 10)).statistic
    assert (effect.share, effect.clear) == (pytest.approx(2 * (f - 1) / (2 * f + 27)), True)  # ε²
    assert effects(np.eye(3), [0.5] * 3)[0].share == 0
