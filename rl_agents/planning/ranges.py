"""The least and the most that a score can be. A valid interval over a few samples needs them."""

import math
from typing import NamedTuple

import numpy as np

from rl_agents.planning.objectives import Objective, objective_of
from rl_agents.planning.problem import PlanningError
from rl_agents.planning.solving import optimum
from rl_envs.model import MDP

MAX_WORK = 100_000_000  # outcomes looked at; the steps beyond that are bounded by the largest reward
MAX_STEPS = 20_000


class Range(NamedTuple):
    low: float = -math.inf
    high: float = math.inf

    def joined(self, other: "Range") -> "Range":
        return Range(min(self.low, other.low), max(self.high, other.high))


def policy_range(mdp: MDP, gamma: float, steps: int | None) -> Range:
    """The range of the expected return over all policies, within `steps` if given."""
    if steps is None:
        return value_range(mdp, objective_of(gamma))
    return Range(*(sign * _highest_return(mdp, sign, gamma, steps, best_case=False) for sign in (-1, 1)))


def value_range(mdp: MDP, objective: Objective) -> Range:
    """From the worst policy's value to the best one's."""
    ends = []
    for sign in (-1, 1):
        try:
            ends.append(sign * optimum(mdp if sign > 0 else mdp.replace(rewards=-mdp.rewards), objective).value + 0.0)
        except PlanningError:
            ends.append(sign * math.inf)
    return Range(*ends)


def episode_range(mdp: MDP, gamma: float, steps: int | None) -> Range:
    """The range of the return of a single episode."""
    limit = steps or math.inf
    return Range(*(sign * _highest_return(mdp, sign, gamma, limit, best_case=True) + 0.0 for sign in (-1, 1)))


def _highest_return(mdp: MDP, sign: int, gamma: float, steps: float, best_case: bool) -> float:
    """Backward induction on `sign` times the rewards. `best_case` takes the best outcome as well as the best action."""
    rewards, weights, v = sign * mdp.rewards, gamma * ~mdp.terminated, np.zeros(mdp.n_states)
    is_possible, rows = mdp.probabilities > 0, mdp.offsets[:-1]
    done, rise = 0, max(float(rewards.max()), 0.0)
    while done < min(steps, MAX_STEPS, max(MAX_WORK // len(rewards), 1)):
        returns = rewards + weights * v[mdp.next_states]
        if best_case:
            next_v = np.maximum.reduceat(np.where(is_possible, returns, -np.inf), rows[:: mdp.n_actions])
        else:
            next_v = np.add.reduceat(mdp.probabilities * returns, rows).reshape(mdp.n_states, -1).max(axis=1)
        change, v, done = (next_v - v)[mdp.reachable], next_v, done + 1
        rise = max(float(change.max()), 0.0)  # no later step can add more than the last one did
        if np.abs(change).max() <= 1e-16 * np.abs(v).max():
            rise = 0.0
            break
    rest = 0.0  # a bound on what the steps that were left out can add
    if rise and done < steps:
        rest = rise * (steps - done if gamma == 1 else gamma / (1 - gamma))
    starts = mdp.start > 0
    return float(v[starts].max() if best_case else mdp.start @ v) + rest
