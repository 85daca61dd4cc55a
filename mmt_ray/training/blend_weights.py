"""How much each candidate counts in a blend, by its predictions on the validation rows."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from mmt_ray.arrays import Floats
from mmt_ray.data.splits import Split
from mmt_ray.training.balance import balanced_weights
from mmt_ray.training.blend import blended
from mmt_ray.training.reward import Reward

BAGS = 16
PICKS = 4
"""In each bag."""
LEAST_WEIGHT = 0.05
"""Less is not worth the size and time of another member."""
RESAMPLES = 50
LEAST_CHANCE = 1e-6


def choose_weights(predictions: Sequence[Floats], reward: Reward, val: Split) -> Floats:
    """(member, step), from each candidate's (instance, step, output). Each step's weights have a sum of 1.

    They are chosen by a smooth loss, since a metric such as accuracy jumps with every row, and weights that chase it
    fit the luck of the validation rows. The reward has a veto: a candidate that clearly beats the blend replaces it.
    """
    known_N = val.labels < len(reward.target.classes) if reward.target.classes else np.full(len(val), True)
    weights_MT = np.full((len(predictions), len(val.arrivals)), 1 / len(predictions))
    for step, rows in enumerate(val.counted.T & known_N):
        if not rows.any():
            weights_MT[:, step] = weights_MT[:, step - 1]
            continue
        labels, mass_N = val.labels[rows], balanced_weights(val, reward.metric.name, rows)
        if reward.target.classes:
            chances_MN = np.array([given[rows, step, labels.astype(int)] for given in predictions], float)
            weights_MT[:, step] = _bagged_picks(chances_MN, mass_N, lambda chances: -np.log(chances + LEAST_CHANCE))
        else:
            errors_MN = np.array([given[rows, step, 0] - labels for given in predictions])
            weights_MT[:, step] = _bagged_picks(errors_MN, mass_N, np.abs if reward.metric.name == "mae" else np.square)
    best = int(np.argmax([reward(given, val).reward for given in predictions]))
    if _clearly_beats(predictions[best], blended(predictions, weights_MT), reward, val):
        weights_MT[:] = (np.arange(len(predictions)) == best)[:, None]
    return weights_MT


def _bagged_picks(values_MN: Floats, mass_N: Floats, loss: Callable[[Floats], Floats]) -> Floats:
    """Caruana's ensemble selection: in each resample, keep adding the member that gives the mean the least loss."""
    picks_M = np.zeros(len(values_MN))
    for resampled_N in _resamples(mass_N, BAGS):
        total_N = np.zeros(len(mass_N))
        for count in range(1, PICKS + 1):
            pick = (loss((total_N + values_MN) / count) @ resampled_N).argmin()
            total_N += values_MN[pick]
            picks_M[pick] += 1
    picks_M[picks_M < min(LEAST_WEIGHT * BAGS * PICKS, picks_M.max())] = 0
    return picks_M / float(picks_M.sum())


def _clearly_beats(one: Floats, other: Floats, reward: Reward, val: Split) -> bool:
    """In every resample."""
    samples = reward.samples(val)
    splits = (replace(val, weights=weights) for weights in _resamples(val.weights, RESAMPLES))
    return all(
        reward.total(reward.measure(one, split, samples)) > reward.total(reward.measure(other, split, samples))
        for split in splits
    )


def _resamples(weights: Floats, count: int) -> Iterator[Floats]:
    """The Bayesian bootstrap, which reweighs instances and so never loses a rare class."""
    random = np.random.default_rng(0)
    return (weights * random.exponential(size=len(weights)) for _ in range(count))


def contributions(predictions: Sequence[Floats], weights: Floats, reward: Reward, val: Split) -> list[float]:
    """What the validation reward loses without each candidate, whose weight goes to the others in proportion.

    At a step that it had to itself, the others count alike. A lone candidate contributes the whole reward.
    """
    whole = reward(blended(predictions, weights), val).reward
    if len(predictions) == 1:
        return [whole]
    losses = []
    for member in range(len(predictions)):
        others_M1 = (np.arange(len(predictions)) != member)[:, None]
        rest_MT = weights * others_M1
        rest_MT = np.where(rest_MT.any(0), rest_MT, others_M1)
        losses.append(whole - reward(blended(predictions, rest_MT), val).reward if weights[member].any() else 0.0)
    return losses
