"""At gamma 1: set aside the states whose sum of rewards is not finite, and the loops that pay nothing.

What is left is a problem in which every policy either ends or loses without bound, so that its Bellman equation
has one solution and policy iteration finds it.
"""

from typing import NamedTuple

import numpy as np

from rl_agents.planning.problem import PlanningError, Problem, Unbounded
from rl_agents.planning.proving.graphs import end_components, paths_to, surely_reaching
from rl_agents.planning.proving.linear_system import PolicySystem
from rl_agents.planning.proving.policy_iteration import NeverEnds, Round, best_rows, last_of, policy_iteration
from rl_agents.planning.proving.residuals import EPS, backup
from rl_envs.model import MDP

BALANCED = 1e-12  # a loop whose gains and losses agree to this share is taken to break even
TIGHT = 1e-9  # a row of such a loop keeps its level to within this share


class Merging(NamedTuple):
    """A problem in which each of some loops has become one state."""

    problem: Problem
    origin: np.ndarray  # the original number of each of its rows, or -1 for stopping
    merged_into: np.ndarray  # the state that stands for each state
    inner_rows: np.ndarray  # the original rows that stay in such a loop

    @classmethod
    def of(cls, original: Problem, loops: np.ndarray, inner_rows: np.ndarray, stops: np.ndarray) -> "Merging":
        """`loops` and `inner_rows` are as `end_components` gives them."""
        into = np.where(loops >= 0, loops, np.arange(original.n_states))
        if not inner_rows.any():
            return cls(original, np.arange(original.n_rows), into, inner_rows)
        return cls(*original.merged(into, ~inner_rows, stops), into, inner_rows)

    def unmerged(self, original: Problem, rows: np.ndarray) -> np.ndarray:
        """In a loop, walk to the member that owns the chosen way out. An argmax of Q* might never get there."""
        chosen = self.origin[rows[rows >= 0]]
        chosen = chosen[chosen >= 0]
        owners = original.owners()[chosen]
        policy = best_rows(original, self.inner_rows.astype(float))  # stopping means staying in the loop
        policy[owners] = chosen
        is_owner = np.zeros(original.n_states, bool)
        is_owner[owners] = True
        walk = paths_to(original, self.inner_rows, is_owner)[1]
        return np.where(walk >= 0, walk, policy)


class Endless(NamedTuple):
    """The states of the end components in which a policy can gain, and of those where it can only break even."""

    gaining: np.ndarray
    balanced: np.ndarray
    inner_rows: np.ndarray  # that stay in any end component


def free_loops(problem: Problem) -> Merging:
    """Each loop that pays nothing becomes a state that may stop."""
    loops, free_rows = end_components(problem, ~problem.rows_with(problem.rewards != 0))
    return Merging.of(problem, loops, free_rows, stops=loops >= 0)


def endless(problem: Problem) -> Endless:
    """Of a problem that has no free loop."""
    components, inside = end_components(problem, np.ones(problem.n_rows, bool))
    if not inside.any():
        return Endless(components >= 0, components >= 0, inside)

    def components_with(outcomes: np.ndarray) -> np.ndarray:
        return np.isin(components, components[problem.states_with(inside & problem.rows_with(outcomes))])

    pays, costs = components_with(problem.rewards > 0), components_with(problem.rewards < 0)
    margin = BALANCED * np.abs(problem.rewards)
    not_losing = _gaining(problem.paying(problem.rewards + margin), components, inside, pays & costs)
    gaining = _gaining(problem.paying(problem.rewards - margin), components, inside, not_losing)
    return Endless(gaining | (pays & ~costs), not_losing & ~gaining, inside)


def infinite_values(problem: Problem, loops: Endless) -> tuple[np.ndarray, np.ndarray]:
    """Per state 0 if it can end, else +inf, -inf, or NaN for an undefined sum; and the rows that keep it so."""
    everything = np.ones(problem.n_rows, bool)
    if not loops.inner_rows.any():
        return np.zeros(problem.n_states), everything
    safe, _ = surely_reaching(problem, everything, loops.gaining)
    infinite = np.where(problem.states_with(safe), 0.0, -np.inf)
    if loops.balanced.any():
        infinite[paths_to(problem, everything, loops.balanced)[0] & (infinite != 0)] = np.nan
    if loops.gaining.any():
        infinite[paths_to(problem, everything, loops.gaining)[0]] = np.nan
        infinite[paths_to(problem, safe, loops.gaining)[0]] = np.inf
    return infinite, safe


def levels(problem: Problem, loops: Endless) -> tuple[np.ndarray, float, np.ndarray, np.ndarray]:
    """In the loops that break even, r = level - next level on average, and the lowest level of a loop is 0.

    Returns the levels, 0 elsewhere; the bound of their error; and those loops and their rows, as `end_components` does.
    """
    rows = np.flatnonzero(loops.inner_rows & loops.balanced[problem.owners()])
    stopping, origin = problem.regrouped(rows, problem.owners()[rows], stops=np.ones(problem.n_states, bool))
    best = _best_stop(stopping.paying(stopping.rewards - BALANCED * np.abs(stopping.rewards)))
    values = PolicySystem(stopping, stopping.weights_of(best.rows)).values()
    step, tight = backup(stopping, values), np.zeros(problem.n_rows, bool)
    tight[origin[(origin >= 0) & (step.advantage >= -TIGHT * step.size)]] = True
    even, even_rows = end_components(problem, tight)
    lowest = np.full(problem.n_states + 1, np.inf)
    np.minimum.at(lowest, even, values.high)
    error = 2 * values.rounded_bound() + EPS * float(np.abs(values.high).max())
    return np.where(even >= 0, values.high - lowest[even], 0.0), error, even, even_rows


def check_start(mdp: MDP, infinite: np.ndarray, *, is_optimum: bool) -> None:
    """Refuse if the start's value is undefined or, for an optimum, unbounded. Other states may be either."""
    if not infinite.any():
        return
    starts = np.flatnonzero(mdp.start)
    values = infinite[starts]
    if is_optimum and np.isposinf(values).any():
        raise Unbounded(
            f"the optimal value is unbounded at gamma 1: from {mdp.name_of(starts[np.isposinf(values).argmax()])}, "
            'a policy can collect reward for ever. Use gamma < 1, a horizon or criterion="average"'
        )
    if np.isnan(values).any() or (np.isposinf(values).any() and np.isneginf(values).any()):
        raise PlanningError(
            f"the sum of rewards is undefined at gamma 1: from {mdp.name_of(starts[np.isfinite(values).argmin()])}, "
            "gains and losses can both go on for ever. Use gamma < 1 or a horizon"
        )


def _gaining(problem: Problem, components: np.ndarray, inside: np.ndarray, suspects: np.ndarray) -> np.ndarray:
    """Let every state stop for nothing. If going on for ever is better than that, the component gains."""
    owners, found = problem.owners(), np.zeros(problem.n_states, bool)
    while (suspects & ~found).any():  # each round finds a component, or is the last
        rows = np.flatnonzero(inside & (suspects & ~found)[owners])
        try:
            _best_stop(problem.regrouped(rows, owners[rows], stops=np.ones(problem.n_states, bool))[0])
            break
        except NeverEnds as loop:
            found |= np.isin(components, components[loop.states])
    return found


def _best_stop(stopping: Problem) -> Round:
    return last_of(policy_iteration(stopping, stopping.first_row[:-1]))
