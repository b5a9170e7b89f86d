"""Where data cannot tell a policy's value: actions never taken, pairs missing from the log, and truncated episodes."""

import math
from typing import Any

import numpy as np

from rl_agents.offline.estimators import ImportanceWeights
from rl_agents.offline.steps import Steps, taken
from rl_agents.planning import Objective
from rl_envs.model.actions import Actions
from rl_envs.utils.spaces import shown, unbatch

MIN_SAMPLE_SIZE = 30  # an effective sample size below this is too small to trust even the standard error
NEGLIGIBLE = 1e-6  # a probability
ROUNDING = 1e-4  # in the sum of a behaviour's logged probabilities
MAX_Z_SCORE = 5  # how many standard errors the mean importance ratio may lie below 1


def never_taken(data: Steps, tables: np.ndarray, weights: ImportanceWeights) -> str:
    """Evidence that the policy takes an action to which the behaviour gives no probability, or nothing."""
    actions, own, is_reached = data.action_indices, Actions(data.action_space), weights.before > 0
    is_met = np.zeros(tables.shape[:2], bool)
    is_met[weights.places[0][is_reached], weights.places[1][is_reached]] = True
    is_wanted = ((tables > NEGLIGIBLE) & is_met[:, :, None]).any(axis=0)
    is_absent = np.bincount(actions, minlength=tables.shape[2]) == 0
    for action in np.flatnonzero(is_absent & is_wanted.any(axis=0))[:1]:
        return f"the policy takes action {own[action]}, which the behaviour never takes"
    # Where the actions logged at an observation have all of the probability between them, no other has any.
    known = np.zeros(tables.shape[1:])
    known[data.distinct.before, actions] = data.probabilities
    is_ruled_out = (known == 0) & (abs(known.sum(axis=1, keepdims=True) - 1) < ROUNDING)
    for state, action in np.argwhere(is_wanted & is_ruled_out)[:1]:
        if np.allclose(known[data.distinct.before, actions], data.probabilities):  # else the behaviour varies
            return f"the policy takes action {own[action]} {place(data, state)}, and the behaviour never does"
    # Otherwise it shows in the ratios, whose mean is the policy's probability of doing what the behaviour might.
    ratios = weights.ratios[is_reached]
    if len(ratios) >= MIN_SAMPLE_SIZE and 1 - ratios.mean() > ROUNDING + MAX_Z_SCORE * max(ratios.std(), 1) / math.sqrt(
        len(ratios)
    ):
        return (
            f"the ratios of the policy's chances to the behaviour's average {ratios.mean():.2f} instead of 1, so the "
            "policy takes actions that the behaviour hardly ever or never does, or the logged probabilities are wrong"
        )
    return ""


def missing_pairs(data: Steps, missing: np.ndarray) -> str:
    """`missing` has the policy's (S, A) discounted probabilities of leaving the data by each pair."""
    if missing.sum() <= NEGLIGIBLE:
        return ""
    state, action = np.unravel_index(missing.argmax(), missing.shape)
    return (
        f"with a discounted chance of {missing.sum():.2g}, the policy comes to a choice that the data lacks, such as "
        f"action {Actions(data.action_space)[int(action)]} {place(data, state)}"
    )


def too_few(size: float) -> str:
    if size >= MIN_SAMPLE_SIZE:
        return ""
    return f"the effective sample size is only {size:.3g}, so the value and its standard error can both be far off"


def tail_bound(data: Steps, weights: ImportanceWeights, objective: Objective) -> float:
    """The most that the steps after a cut can add or take away, if their rewards are within the range logged."""
    span = max(data.rewards.max(), 0.0) - min(data.rewards.min(), 0.0)
    if not len(weights.cuts) or span == 0:
        return 0.0
    gamma, first, last = objective.gamma, weights.times[weights.cuts].min() + 1, objective.horizon or math.inf
    return float(span * (last - first if gamma == 1 else (gamma**first - gamma**last) / (1 - gamma)))


def place(data: Steps, state: Any) -> str:
    """An observation, in words for a message."""
    observation = unbatch(taken(data.observation_space, data.distinct.observations, [state]))[0]
    plain = tuple(np.asarray(each).tolist() for each in observation) if type(observation) is tuple else observation
    return f"at the {shown(plain)}"
