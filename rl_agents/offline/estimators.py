"""The four estimators. Each gives a value and its standard error."""

import math
from functools import cached_property

import numpy as np

from rl_agents.jit.decorators import compiled
from rl_agents.offline.model_fitter import ModelFitter
from rl_agents.offline.steps import Steps
from rl_agents.planning import Objective

FOLDS = 5  # of episodes, for cross-fitting
GROUPS = 20  # of steps, for the jackknife
MIN_DISCOUNT = 0.05  # the discount down to which a step's weights enter the effective sample size


class ImportanceWeights:
    """The importance weights w_t = prod_{k <= t} pi(a_k | s_k) / behaviour(a_k | s_k) of the steps that count.

    Those are the steps within the horizon. An unfinished last episode is left out, unless it is the only one: the mean
    over the others has no bias, while this one lacks its end.
    """

    def __init__(self, data: Steps, tables: np.ndarray, objective: Objective) -> None:
        self.count = max(data.n_episodes - data.is_unfinished, 1)
        self.steps = steps = np.flatnonzero(
            (data.episodes < self.count) & (data.times < (objective.horizon or len(data)))
        )
        self.episodes, self.times, self.rewards = data.episodes[steps], data.times[steps], data.rewards[steps]
        self.lasts = np.flatnonzero(np.diff(self.episodes, append=self.count))
        self.discounts = objective.gamma ** np.arange(self.times.max() + 1.0)
        self.places = np.minimum(self.times, len(tables) - 1), data.distinct.before[steps]
        self.ratios = tables[*self.places, data.action_indices[steps]] / data.probabilities[steps]
        self.after = _running_products(self.ratios, self.times)  # w_t
        self.before = np.where(self.times == 0, 1.0, np.roll(self.after, 1))  # w_(t-1)
        # `cuts` has the last step of each episode that was truncated before the horizon.
        is_over = data.terminated[steps[self.lasts]] | (self.times[self.lasts] + 1 == objective.horizon)
        self.cuts = self.lasts[~is_over]

    def per_episode(self, terms: np.ndarray) -> np.ndarray:
        """sum_t gamma^t terms_t"""
        return np.bincount(self.episodes, self.discounts[self.times] * terms, self.count)

    def per_time(self, terms: np.ndarray) -> np.ndarray:
        """The sum over the episodes at each time. One that has ended keeps its last term."""
        size = len(self.discounts)
        ended = np.bincount(self.times[self.lasts] + 1, terms[self.lasts], size + 1).cumsum()[:size]
        return np.bincount(self.times, terms, size) + ended

    @cached_property
    def effective_sample_size(self) -> float:
        """The least of (sum w_t)^2 / sum w_t^2 over the times that still count."""
        sizes = _divided(self.per_time(self.after) ** 2, self.per_time(self.after**2))
        return float(sizes[self.discounts >= MIN_DISCOUNT].min())


def importance_sampling(weights: ImportanceWeights) -> tuple[float, float]:
    """The mean over the episodes of sum_t gamma^t w_t r_t (Precup, Sutton and Singh, 2000)."""
    return _mean(weights.per_episode(weights.after * weights.rewards))


def weighted(weights: ImportanceWeights) -> tuple[float, float]:
    """sum_t gamma^t m_t, where m_t is the mean of r_t over the episodes, weighted by w_t (Thomas, 2015).

    The standard error is by the delta method: from each episode's influence on each m_t.
    """
    times, lasts, totals = weights.times, weights.lasts, weights.per_time(weights.after)
    means = _divided(np.bincount(times, weights.after * weights.rewards), totals)
    influences = weights.per_episode(_divided(weights.after * (weights.rewards - means[times]), totals[times]))
    # After its end, an episode still has influence, by rewards of 0.
    later = np.append(_divided(weights.discounts * means, totals)[::-1].cumsum()[::-1], 0.0)
    influences -= weights.after[lasts] * later[times[lasts] + 1]
    return float(weights.discounts @ means), _mean(weights.count * influences)[1]


def doubly_robust(weights: ImportanceWeights, fitter: ModelFitter | None) -> tuple[float, float]:
    """The mean of sum_t gamma^t [w_t (r_t - Q(s_t, a_t)) + w_{t-1} V(s_t)] (Jiang and Li, 2016).

    An episode's Q and V come from a model of the other folds, since its own steps would bias them. An episode that was
    cut off is completed by V. With no model, Q and V are 0.
    """
    if fitter is None:
        return importance_sampling(weights)
    control_variates, folds = np.zeros((3, len(weights.steps))), fitter.data.episodes % FOLDS
    for fold, model in enumerate(fitter.models_without(folds, FOLDS)):
        is_held_out = folds[weights.steps] == fold
        control_variates[:, is_held_out] = fitter.control_variates(model, weights.steps[is_held_out])
    (q, v, next_v), cuts = control_variates, weights.cuts
    terms = weights.after * (weights.rewards - q) + weights.before * v
    terms[cuts] += weights.after[cuts] * fitter.objective.gamma * next_v[cuts]
    return _mean(weights.per_episode(terms))


def model_based(fitter: ModelFitter) -> tuple[float, float]:
    """The policy's value in the fitted model. The standard error is by the jackknife, over random groups of steps."""
    data, value = fitter.data, fitter.value(fitter.model())
    if len(data) < GROUPS or not math.isfinite(value):
        return value, math.nan
    groups = np.random.default_rng(0).integers(GROUPS, size=len(data))
    others = [fitter.value(model) for model in fitter.models_without(groups, GROUPS)]
    return value, math.sqrt((GROUPS - 1) * np.var(others))


def _mean(samples: np.ndarray) -> tuple[float, float]:
    return float(samples.mean()), float(samples.std(ddof=1) / len(samples) ** 0.5) if len(samples) > 1 else math.nan


def _divided(above: np.ndarray, below: np.ndarray) -> np.ndarray:
    """0 where there is no weight at all."""
    return np.divide(above, below, out=np.zeros(len(above)), where=below != 0)


@compiled
def _running_products(ratios: np.ndarray, times: np.ndarray) -> np.ndarray:
    products = ratios.copy()
    for at in range(len(products)):
        if times[at] > 0:
            products[at] *= products[at - 1]
    return products
