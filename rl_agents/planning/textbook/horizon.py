"""Episodes of limited length: backward induction, for the optimum and for a given policy."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from rl_agents.jit.decorators import compiled
from rl_agents.planning.operators import optimality_operator, q_from_v, soft_maximum
from rl_agents.planning.problem import PlanningError, Problem
from rl_agents.planning.proving.residuals import EPS
from rl_envs.model import MDP

MAX_HORIZON = 1_000_000
WORK_PER_CALL = 20_000_000
TOO_LONG = "an episode can outlast {:,} steps, the most that is summed; shorten the time limit"


class Returns(NamedTuple):
    """The mean and the variance of the return from each state."""

    mean: np.ndarray
    variance: np.ndarray


def backward_induction(
    mdp: MDP, v: np.ndarray, gamma: float, temperature: float = 0.0
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """V_t = T* V_(t+1), from the final values `v`. Yields Q and V with 1, 2, 3, ... steps to go."""
    while True:
        q = q_from_v(mdp, v, gamma)
        v = soft_maximum(mdp, q, temperature) if temperature else q.max(axis=1)
        yield q, v


def best_return(mdp: MDP, steps: int) -> float:
    """The most that any policy can expect within so many steps, undiscounted."""
    v = np.zeros(mdp.n_states)
    for done in range(min(steps, MAX_HORIZON)):
        before, v = v, optimality_operator(mdp, v, 1.0)
        if done + 1 == steps or (done % 100 == 99 and (v == before)[mdp.reachable].all()):
            return float(mdp.start @ v)
    raise PlanningError(TOO_LONG.format(MAX_HORIZON))


def policy_returns(mdp: MDP, tables: np.ndarray, gamma: float, steps: int, with_variance: bool = False) -> Returns:
    """A policy's returns within `steps`. It is (S, A) probabilities, or such a table for each time."""
    problem, returns = Problem.of(mdp, gamma), Returns(np.zeros(mdp.n_states), np.zeros(mdp.n_states))
    stride, is_timed = max(WORK_PER_CALL // len(mdp.rewards), 1), tables.ndim == 3
    for left in range(steps, max(steps - 10 * MAX_HORIZON, 0), -stride):
        count = min(stride, left)
        weights = np.array(tables[left - count : left] if is_timed else tables, float).reshape(-1, problem.n_rows)
        if _step_back(problem, weights, count, *returns, with_variance) and not is_timed:
            return returns
    if steps > 10 * MAX_HORIZON:
        raise PlanningError(TOO_LONG.format(10 * MAX_HORIZON))
    return returns


def rounding_per_step(mdp: MDP) -> float:
    """A sum of n terms, and the scaling of its probabilities to 1, rounds by at most about n EPS of its size."""
    return 2 * float(np.diff(mdp.offsets).max() + 2) * EPS


@compiled
def _step_back(
    problem: Problem, weights: np.ndarray, steps: int, mean: np.ndarray, variance: np.ndarray, with_variance: bool
) -> bool:
    """Backward induction for `steps` more steps, in place. Returns whether the last one changed nothing."""
    earlier_mean, earlier_variance = np.empty(len(mean)), np.zeros(len(mean))
    for left in range(steps - 1, -1, -1):
        time = min(left, len(weights) - 1)
        for state in range(len(mean)):
            total = spread = 0.0
            for is_second_pass in range(1 + with_variance):
                for row in range(np.uint64(problem.first_row[state]), np.uint64(problem.first_row[state + 1])):
                    last = problem.offsets[row + 1] if weights[time, row] else 0
                    for at in range(np.uint64(problem.offsets[row]), np.uint64(last)):
                        probability = weights[time, row] * problem.probabilities[at]
                        next_state = problem.next_states[at]
                        discount = 0.0 if problem.terminated[at] else problem.gamma
                        outcome = problem.rewards[at] + discount * mean[next_state]
                        if is_second_pass:
                            spread += probability * ((outcome - total) ** 2 + discount**2 * variance[next_state])
                        else:
                            total += probability * outcome
            earlier_mean[state], earlier_variance[state] = total, spread
        is_settled = True
        for state in range(len(mean)):
            is_settled &= mean[state] == earlier_mean[state] and variance[state] == earlier_variance[state]
            mean[state], variance[state] = earlier_mean[state], earlier_variance[state]
        if is_settled and len(weights) == 1:
            break
    return is_settled
