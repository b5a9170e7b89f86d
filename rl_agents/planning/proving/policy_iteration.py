"""Policy iteration: evaluate the policy exactly, make it greedy, and repeat."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from rl_agents.planning.problem import PlanningError, Problem
from rl_agents.planning.proving.graphs import ends_from
from rl_agents.planning.proving.linear import solve_policy
from rl_agents.planning.proving.precise import Backup, Precise, backup

MAX_IMPROVEMENTS = 100_000


class Round(NamedTuple):
    """A policy (one row per state), its values, and one backup of them."""

    rows: np.ndarray
    values: Precise
    backup: Backup


class NeverEnds(PlanningError):
    """At gamma 1, an improvement led into a loop. From a policy that ends, only a loop that gains can do that."""

    def __init__(self, states: np.ndarray) -> None:
        super().__init__(f"from state {states.argmax()}, a loop loses too little to tell whether its sum is finite")
        self.states = states


def policy_iteration(
    problem: Problem,
    rows: np.ndarray,
    is_done: Callable[[Round], bool] = lambda _: False,
) -> Round:
    """Improve until no action is better, or `is_done`. At gamma 1 the first policy must end from every state."""
    for _ in range(MAX_IMPROVEMENTS):
        if problem.gamma == 1 and not (ends := ends_from(problem, rows)).all():
            raise NeverEnds(~ends)
        values = solve_policy(problem, problem.weights_of(rows))
        current = Round(rows, values, backup(problem, values))
        # Switch only for a gain that rounding cannot explain. Each switch is then real, so ties never cycle.
        sure_gain = current.backup.advantage - current.backup.noise - 2 * values.bound
        greedy = best_rows(problem, sure_gain)
        improves = sure_gain[greedy] > 0
        if is_done(current) or not improves.any():
            return current
        rows = np.where(improves, greedy, rows)
    raise PlanningError(f"policy iteration has not converged after {MAX_IMPROVEMENTS:,} improvements")


def best_rows(problem: Problem, scores: np.ndarray) -> np.ndarray:
    """Each state's first row with the highest score."""
    starts = problem.first_row[:-1]
    is_best = scores >= np.repeat(np.maximum.reduceat(scores, starts), np.diff(problem.first_row))
    return np.minimum.reduceat(np.where(is_best, np.arange(problem.n_rows), problem.n_rows), starts)
