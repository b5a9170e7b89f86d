"""At gamma 1: set aside the states whose sum of rewards is not finite, and the loops that pay nothing.

What is left is a problem in which every policy either ends or loses without bound, so that its Bellman equation
has one solution and policy iteration finds it.
"""

from typing import NamedTuple

import numpy as np

from rl_agents.planning.problem import PlanningError, Problem, read_only
from rl_agents.planning.proving.graphs import end_components, paths_to, surely_reaching
from rl_agents.planning.proving.policy_iteration import NeverEnds, policy_iteration
from rl_envs.model import MDP

BALANCED = 1e-12  # a loop whose gains and losses agree to this share is taken to break even


class Reduction(NamedTuple):
    problem: Problem  # each free loop is one state that may stop; states that are not finite just stop
    origin: np.ndarray  # the original number of each of its rows, or -1 for stopping
    merged_into: np.ndarray  # the state that stands for each state
    free_rows: np.ndarray  # the original rows that stay in a loop that pays nothing
    infinite: np.ndarray  # per state: 0 if finite, else +inf, -inf, or NaN for a sum that is undefined


def reduce(original: Problem) -> Reduction:
    states = np.arange(original.n_states)
    loops, free_rows = end_components(original, ~original.rows_with(original.rewards != 0))
    merged_into = np.where(loops >= 0, loops, states)
    kept = np.flatnonzero(~free_rows)
    redirected = original._replace(next_states=read_only(merged_into[original.next_states], np.int32))
    merged, origin = redirected.regrouped(kept, merged_into[original.owners()[kept]], stops=loops >= 0)

    gaining, balanced = _loops_that_do_not_lose(merged)
    everything, safe = np.ones(merged.n_rows, bool), surely_reaching(merged, gaining)
    infinite = np.where(merged.states_with(safe), 0.0, -np.inf)
    if gaining.any() or balanced.any():
        infinite[paths_to(merged, everything, gaining | balanced)[0]] = np.nan
        infinite[paths_to(merged, safe, gaining)[0]] = np.inf
    if infinite.any():
        kept = np.flatnonzero(safe & (infinite == 0)[merged.owners()])
        merged, renumbered = merged.regrouped(kept, merged.owners()[kept], stops=infinite != 0)
        origin = np.where(renumbered < 0, -1, origin[renumbered])
    return Reduction(merged, origin, merged_into, free_rows, infinite[merged_into])


def check_start(mdp: MDP, infinite: np.ndarray, *, is_optimum: bool) -> None:
    """Refuse if the start's value is undefined or, for an optimum, unbounded. Other states may be either."""
    starts = np.flatnonzero(mdp.start)
    values = infinite[starts]
    if is_optimum and np.isposinf(values).any():
        raise PlanningError(
            f"the optimal value is unbounded at gamma 1: from {mdp.name_of(starts[np.isposinf(values).argmax()])}, "
            "a policy can collect reward for ever. Use gamma < 1 or a horizon"
        )
    if np.isnan(values).any() or (np.isposinf(values).any() and np.isneginf(values).any()):
        raise PlanningError(
            f"the sum of rewards is undefined at gamma 1: from {mdp.name_of(starts[np.isfinite(values).argmin()])}, "
            "gains and losses can both go on for ever. Use gamma < 1 or a horizon"
        )


def _loops_that_do_not_lose(problem: Problem) -> tuple[np.ndarray, np.ndarray]:
    """The states of the end components in which a policy can gain, and of those in which it can only break even."""
    components, inside = end_components(problem, np.ones(problem.n_rows, bool))

    def components_with(outcomes: np.ndarray) -> np.ndarray:
        return np.isin(components, components[problem.states_with(inside & problem.rows_with(outcomes))])

    pays, costs = components_with(problem.rewards > 0), components_with(problem.rewards < 0)
    margin = BALANCED * np.abs(problem.rewards)
    not_losing = _gaining(problem.paying(problem.rewards + margin), components, inside, pays & costs)
    gaining = _gaining(problem.paying(problem.rewards - margin), components, inside, not_losing)
    return gaining | (pays & ~costs), not_losing & ~gaining


def _gaining(problem: Problem, components: np.ndarray, inside: np.ndarray, suspects: np.ndarray) -> np.ndarray:
    """Let every state stop for nothing. If going on for ever is better than that, the component gains."""
    owners, found = problem.owners(), np.zeros(problem.n_states, bool)
    while (suspects & ~found).any():  # each round finds a component, or is the last
        rows = np.flatnonzero(inside & (suspects & ~found)[owners])
        stopping, _ = problem.regrouped(rows, owners[rows], stops=np.ones(problem.n_states, bool))
        try:
            policy_iteration(stopping, stopping.first_row[:-1])
            break
        except NeverEnds as loop:
            found |= np.isin(components, components[loop.states])
    return found
