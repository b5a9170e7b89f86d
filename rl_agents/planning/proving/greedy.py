"""From values to a policy, its ties, and a proof of how good both are."""

from typing import NamedTuple

import numpy as np

from rl_agents.core.compiling import compiled
from rl_agents.planning.problem import Problem
from rl_agents.planning.proving.graphs import follow_the_informed
from rl_agents.planning.proving.precise import EPS, SAFETY, Backup, Precise, backup
from rl_envs.model import MDP

MODEL_ROUNDING = 16 * EPS  # 1/3 and (1 - 1/3) / 2 differ in float64; actions that differ by so little are tied


class Greedy(NamedTuple):
    q: np.ndarray
    policy: np.ndarray
    optimal_actions: np.ndarray
    error_bound: float


def discounted_error(problem: Problem, v: np.ndarray) -> float:
    """|V* - v| <= |T* v - v| / (1 - gamma)"""
    step = backup(problem, Precise.of(v))
    rows, _, _ = _ties(problem, np.ones(problem.n_rows, bool), step, 0.0, 0.0)
    return _bound(problem, step, rows)


def discounted_greedy(mdp: MDP, gamma: float, values: Precise, tol: float) -> Greedy:
    problem, available = Problem.of(mdp, gamma), mdp.action_mask.flatten()
    step = backup(problem, values)
    rows, tied, informed = _ties(problem, available, step, 0.0, np.inf)
    rounding = float(np.abs(values.low).max())
    room = max(tol - rounding - _bound(problem, step, rows), 0.0) * (1 - gamma) / 2
    rows, tied, informed = _ties(problem, available, step, 0.0, room)
    if np.count_nonzero(tied) > mdp.n_states:
        # Far from any reward all actions look alike. Head for the best states in which they do not.
        order = np.argsort(-step.q[rows])
        follow_the_informed(problem, tied, np.concatenate((order[informed[order]], order[~informed[order]])), rows)
    bound = _bound(problem, step, rows)
    return Greedy(
        masked(mdp, step.q), rows % mdp.n_actions, optimal_actions(mdp, step, bound), (bound + rounding) * SAFETY
    )


def optimal_actions(mdp: MDP, step: Backup, bound: float) -> np.ndarray:
    """The actions that come within twice the error `bound`, or the model's own rounding, of the best."""
    _, tied, _ = _ties(Problem.of(mdp, 1.0), mdp.action_mask.flatten(), step, 2 * bound, np.inf)
    return tied.reshape(mdp.action_mask.shape)


def masked(mdp: MDP, per_row: np.ndarray) -> np.ndarray:
    return np.where(mdp.action_mask, per_row.reshape(mdp.action_mask.shape), -np.inf)


def with_infinite(mdp: MDP, step: Backup, infinite: np.ndarray) -> Backup:
    """Carry the values that are not finite, which the backup took as 0, into the rows that can reach them."""
    if not infinite.any():
        return step
    reached = mdp.continuation_matrix @ infinite
    advantage = np.where(np.repeat(infinite == 0, mdp.n_actions), step.advantage, 0.0) + reached
    return step._replace(q=step.q + reached, advantage=advantage)


def _bound(problem: Problem, step: Backup, rows: np.ndarray) -> float:
    """v - below / (1 - gamma) <= V_policy <= V* <= v + above / (1 - gamma)"""
    above, below = _extremes(step, rows)
    return max(above, below, 0.0) / (1 - problem.gamma) * SAFETY


@compiled
def _extremes(step: Backup, rows: np.ndarray) -> tuple[float, float]:
    above = below = -np.inf
    for row in range(len(step.q)):
        if not np.isfinite(step.advantage[row]):
            return np.inf, np.inf
        above = max(above, step.advantage[row] + step.noise[row])
    for row in rows:
        below = max(below, step.noise[row] - step.advantage[row])
    return above, below


@compiled
def _ties(
    problem: Problem, available: np.ndarray, step: Backup, margin: float, room: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each state's best row, the rows tied with it, and whether any available row is worse.

    Tied means within `margin` plus the model's rounding, where the rounding counts for at most `room`.
    """
    n_states = len(problem.first_row) - 1
    rows, tied, informed = (
        np.empty(n_states, np.int64),
        np.zeros(len(available), np.bool_),
        np.zeros(n_states, np.bool_),
    )
    for state in range(n_states):
        best = -1
        for row in range(problem.first_row[state], problem.first_row[state + 1]):
            if available[row] and (best < 0 or step.advantage[row] > step.advantage[best]):
                best = row
        rows[state] = best
        for row in range(problem.first_row[state], problem.first_row[state + 1]):
            if available[row]:
                allowance = margin + min(MODEL_ROUNDING * max(step.size[row], step.size[best]), room)
                tied[row] = not step.advantage[row] < step.advantage[best] - allowance
                informed[state] |= not tied[row]
    return rows, tied, informed
