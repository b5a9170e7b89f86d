"""Policy iteration that stays correct under rounding: evaluate the policy with a bound, improve it, and repeat.

By the policy improvement theorem, switching to an action with a positive advantage raises that state's value and lowers
none. Here a switch needs an advantage above all that rounding and the evaluation's error could explain. So every switch
is a true improvement, and the iteration cannot cycle among tied actions.
"""

from collections import deque
from collections.abc import Iterator
from typing import NamedTuple, TypeVar

import numpy as np

from rl_agents.jit.decorators import compiled
from rl_agents.planning.problem import PlanningError, Problem, TooSlow
from rl_agents.planning.proving.graphs import ends_from, paths_to
from rl_agents.planning.proving.linear_system import PolicySystem
from rl_agents.planning.proving.residuals import Backup, DoubleDouble, backup

Each = TypeVar("Each")
MAX_IMPROVEMENTS = 100_000
NOT_CONVERGED = f"policy iteration has not converged after {MAX_IMPROVEMENTS:,} improvements"


class Round(NamedTuple):
    """A policy (one row per state), its values, and one backup of them."""

    rows: np.ndarray
    values: DoubleDouble
    backup: Backup

    @property
    def residual(self) -> float:
        return max(float(self.backup.advantage.max()), 0.0)


class NeverEnds(PlanningError):
    """At gamma 1, an improvement made a proper policy improper. Only a loop of positive mean reward can do that."""

    def __init__(self, states: np.ndarray) -> None:
        super().__init__(f"from state {states.argmax()}, a loop loses too little to tell whether its sum is finite")
        self.states = states


def policy_iteration(
    problem: Problem, rows: np.ndarray, propagate: bool = False, target_bound: float = 0.0
) -> Iterator[Round]:
    """Each policy in turn, until no action is better. At gamma 1 the first must end from every state."""
    for _ in range(MAX_IMPROVEMENTS):
        values = _values(problem, rows, target_bound)
        yield (current := Round(rows, values, backup(problem, values)))
        sure_advantage = current.backup.advantage - current.backup.roundoff - 2 * values.bound
        greedy = best_rows(problem, sure_advantage)
        if not (improves := sure_advantage[greedy] > 0).any():
            return
        rows = np.where(improves, greedy, rows)
        if propagate:
            rows = _propagated(problem, rows, improves, values.high < current.backup.q[rows[improves]].max())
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


def _values(problem: Problem, rows: np.ndarray, target_bound: float = 0.0) -> DoubleDouble:
    """Elimination itself shows if the policy never ends, by a pivot of exactly 0."""
    system = PolicySystem(problem, problem.weights_of(rows))
    if system.is_iterative:
        check_ends(problem, rows)
    try:
        return system.values(target_bound=target_bound)
    except TooSlow:
        check_ends(problem, rows)
        raise


def _propagated(problem: Problem, rows: np.ndarray, improved: np.ndarray, is_worse: np.ndarray) -> np.ndarray:
    """On a long chain an improvement travels one state a round, so let all worse states try to head for it at once.

    Each state then follows whichever of the two policies is worth more there, which is at least as good as both.
    """
    heading = paths_to(problem, is_worse[problem.owners()], improved)[1]
    candidate = np.where(heading >= 0, heading, rows)
    return np.where(_values(problem, candidate).high > _values(problem, rows).high, candidate, rows)
