"""Policy iteration: evaluate the policy exactly, make it greedy, and repeat."""

from collections import deque
from collections.abc import Iterator
from typing import NamedTuple, TypeVar

import numpy as np

from rl_agents.jit.compiling import compiled
from rl_agents.planning.problem import PlanningError, Problem, TooSlow
from rl_agents.planning.proving.graphs import ends_from, paths_to
from rl_agents.planning.proving.linear_system import PolicySystem
from rl_agents.planning.proving.residuals import Backup, Precise, backup

Each = TypeVar("Each")
MAX_IMPROVEMENTS = 100_000
NOT_CONVERGED = f"policy iteration has not converged after {MAX_IMPROVEMENTS:,} improvements"


class Round(NamedTuple):
    """A policy (one row per state), its values, and one backup of them."""

    rows: np.ndarray
    values: Precise
    backup: Backup

    @property
    def residual(self) -> float:
        return max(float(self.backup.advantage.max()), 0.0)


class NeverEnds(PlanningError):
    """At gamma 1, an improvement led into a loop. From a policy that ends, only a loop that gains can do that."""

    def __init__(self, states: np.ndarray) -> None:
        super().__init__(f"from state {states.argmax()}, a loop loses too little to tell whether its sum is finite")
        self.states = states


def policy_iteration(
    problem: Problem, rows: np.ndarray, leaps: bool = False, good_enough: float = 0.0
) -> Iterator[Round]:
    """Each policy in turn, until no action is better. At gamma 1 the first must end from every state."""
    for _ in range(MAX_IMPROVEMENTS):
        values = _values(problem, rows, good_enough)
        yield (current := Round(rows, values, backup(problem, values)))
        # Switch only for a gain that rounding cannot explain. Each switch is then real, so ties never cycle.
        sure_gain = current.backup.advantage - current.backup.noise - 2 * values.bound
        greedy = best_rows(problem, sure_gain)
        if not (improves := sure_gain[greedy] > 0).any():
            return
        rows = np.where(improves, greedy, rows)
        if leaps:
            rows = _leap(problem, rows, improves, values.high < current.backup.q[rows[improves]].max())
    raise PlanningError(NOT_CONVERGED)


def last_of(rounds: Iterator[Each]) -> Each:
    return deque(rounds, maxlen=1).pop()


def check_ends(problem: Problem, rows: np.ndarray) -> None:
    if problem.gamma == 1 and not (ends := ends_from(problem, rows)).all():
        raise NeverEnds(~ends)


@compiled
def best_rows(problem: Problem, scores: np.ndarray) -> np.ndarray:
    """Each state's first row with the highest score."""
    rows = problem.first_row[:-1].copy()
    for state in range(len(rows)):
        for row in range(problem.first_row[state] + 1, problem.first_row[state + 1]):
            if scores[row] > scores[rows[state]]:
                rows[state] = row
    return rows


def _values(problem: Problem, rows: np.ndarray, good_enough: float = 0.0) -> Precise:
    """Elimination itself shows if the policy never ends, by a pivot of exactly 0."""
    system = PolicySystem(problem, problem.weights_of(rows))
    if system.iterates:
        check_ends(problem, rows)
    try:
        return system.values(good_enough=good_enough)
    except TooSlow:
        check_ends(problem, rows)
        raise


def _leap(problem: Problem, rows: np.ndarray, improved: np.ndarray, is_worse: np.ndarray) -> np.ndarray:
    """On a long chain, good news travels one state a round. So let all worse states try to head for it at once.

    A policy that follows in each state whichever of two is worth more there is as good as both.
    """
    heading = paths_to(problem, is_worse[problem.owners()], improved)[1]
    daring = np.where(heading >= 0, heading, rows)
    return np.where(_values(problem, daring).high > _values(problem, rows).high, daring, rows)
