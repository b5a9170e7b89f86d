"""The exact gradient of a softmax policy's value, and ascent with it."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from rl_agents.core.numbering import by_digits
from rl_agents.planning.objectives import Discounted, Total, objective_of
from rl_agents.planning.problem import PlanningError
from rl_agents.planning.request import MAX_SWEEPS, Request
from rl_envs import MDP, get_mdp
from rl_envs.model.checks import MAX_STATES
from rl_envs.model.observations import StateNumbers
from rl_envs.utils.arguments import check_count, check_number

LOWEST_LOGIT, FEWEST_VISITS = -1e300, 1e-280


@dataclass(frozen=True, eq=False)
class PolicyGradient:
    """The gradients of the start's value with respect to the logits. Both are shaped like the logits."""

    value: float
    gradient: np.ndarray  # the sum over the states that show an observation of d(s) pi(a | s) A(s, a)
    natural: np.ndarray  # F^+ gradient, where F is the Fisher matrix weighted by the discounted occupancy d
    policy: np.ndarray  # (S, A)


@dataclass(frozen=True, eq=False, repr=False)
class Ascent:
    values: np.ndarray  # at the start and after each step
    logits: np.ndarray
    policy: np.ndarray  # (S, A)

    def __repr__(self) -> str:
        return f"Ascent(from the value {self.values[0]:.6g} to {self.values[-1]:.6g}; see its .values and .policy)"


def policy_gradient(env: Any, logits: Any = None, gamma: float = 0.99) -> PolicyGradient:
    """The exact gradient and natural gradient, by the policy gradient theorem (Sutton and Barto, section 13.2).

    Args:
        env: A Gymnasium env, its id, or an `MDP`.
        logits: The policy is their softmax over the available actions. Its rows are those of a tabular agent, one for
            each observation. So states that look alike share a row. By default all are 0.
        gamma: The discount, from 0 to 1: a reward t steps ahead counts gamma^t times.
    """
    mdp = get_mdp(env)
    rows, count = observation_rows(mdp)
    return gradient_at(mdp, _checked(logits, (count, mdp.n_actions)), rows, gamma)


def gradient_ascent(
    env: Any,
    gamma: float = 0.99,
    *,
    learning_rate: float = 1.0,
    steps: int = 100,
    natural: bool = False,
    logits: Any = None,
) -> Ascent:
    """Repeat logits += learning_rate x the exact gradient.

    Args:
        env: A Gymnasium env, its id, or an `MDP`.
        gamma: The discount, from 0 to 1: a reward t steps ahead counts gamma^t times.
        learning_rate: What the gradient is multiplied by in each step.
        steps: How many steps of ascent to take.
        natural: Follow the natural gradient instead, which adds the advantages to the logits.
        logits: The first logits, with a row for each observation and a column for each action. The policy is their
            softmax. By default all are 0, which is the uniform policy.
    """
    mdp, rate, values = get_mdp(env), check_number("learning_rate", learning_rate, 0), []
    rows, count = observation_rows(mdp)
    logits = _checked(logits, (count, mdp.n_actions))
    for left in range(check_count("steps", steps, 0, MAX_SWEEPS), -1, -1):
        found = gradient_at(mdp, logits, rows, gamma)
        values.append(found.value)
        if left:
            logits = logits + rate * (found.natural if natural else found.gradient)
    return Ascent(np.array(values), logits, found.policy)


def gradient_at(mdp: MDP, logits: np.ndarray, rows: np.ndarray, gamma: float) -> PolicyGradient:
    """`rows` has each state's row of the logits."""
    objective = objective_of(check_number("gamma", gamma, 0, 1))
    assert isinstance(objective, Discounted | Total)
    policy = softmax(np.where(mdp.action_mask, logits[rows], -np.inf))
    values = objective.values(mdp, policy, Request("direct"))
    if not np.isfinite(values.value):
        raise PlanningError(
            f"the policy's value is {values.value}, so it has no gradient. Use gamma < 1 or smaller steps"
        )
    # A softmax policy visits every reachable state, even where the occupancy underflows.
    is_visited = mdp.reachable if gamma else mdp.start > 0
    visits = np.where(is_visited, objective.occupancy(mdp, policy).clip(min=FEWEST_VISITS), 0.0)
    is_counted = mdp.action_mask & is_visited[:, None] & np.isfinite(values.q) & np.isfinite(values.v)[:, None]
    with np.errstate(invalid="ignore"):
        advantages = np.where(is_counted, values.q - values.v[:, None], 0.0)
    gradient, weighted, weights = np.zeros((3, *logits.shape))
    np.add.at(gradient, rows, visits[:, None] * policy * advantages)
    np.add.at(weighted, rows, visits[:, None] * advantages)
    np.add.at(weights, rows, visits[:, None] * is_counted)
    # The advantage, averaged over the states of a row. A softmax ignores a constant, so each row is centred.
    natural, is_free = np.divide(weighted, weights, out=np.zeros(logits.shape), where=weights > 0), weights > 0
    natural -= is_free * natural.sum(axis=1, keepdims=True) / np.maximum(is_free.sum(axis=1, keepdims=True), 1)
    return PolicyGradient(values.value, gradient, natural, policy)


def softmax(logits: np.ndarray) -> np.ndarray:
    weights = np.exp(logits - logits.max(axis=-1, keepdims=True))
    return weights / weights.sum(axis=-1, keepdims=True)


def observation_rows(mdp: MDP) -> tuple[np.ndarray, int]:
    """Each state's row in a tabular agent's table, and how many rows there are."""
    seen = mdp.observations
    if (numbering := by_digits(seen.space, MAX_STATES)) is None:
        return seen.observation_ids, int(seen.observation_ids.max()) + 1
    rows, states = np.zeros(mdp.n_states, int), np.flatnonzero(mdp.reachable | isinstance(seen, StateNumbers))
    rows[states] = numbering.rows(seen(states))  # an episode's last observation need not be in the space
    return rows, numbering.size


def _checked(logits: Any, shape: tuple[int, int]) -> np.ndarray:
    array = np.zeros(shape) if logits is None else np.array(logits, float)
    if array.shape != shape:
        raise ValueError(f"logits must have shape {shape}, not {array.shape}")
    if not (array < np.inf).all():
        raise ValueError("logits must be finite, or -inf for an action that is never taken")
    return array.clip(min=LOWEST_LOGIT)
