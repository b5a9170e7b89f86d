"""At gamma 1: find the states whose sum of rewards is not finite, from the end components ("loops" for short).

A loop whose rewards are all 0 is merged into one state that may stop for a reward of 0. Each other loop is classed by
the sign of the best mean reward per step in it; if its rewards have both signs, an optimal stopping problem tells
which. Reachability then shows which states are worth +inf or -inf, or have no defined sum. `total` deals with the loops
of mean zero. What is left is a stochastic shortest path problem: every policy either ends or loses without bound, so
the Bellman equation has one solution and policy iteration finds it.
"""

from typing import NamedTuple

import numpy as np

from rl_agents.planning.problem import PlanningError, Problem, Unbounded
from rl_agents.planning.proving.graphs import almost_surely_reaching, end_components, paths_to
from rl_agents.planning.proving.linear_system import PolicySystem
from rl_agents.planning.proving.policy_iteration import NeverEnds, Round, best_rows, last_of, policy_iteration
from rl_agents.planning.proving.residuals import EPS, backup
from rl_envs.model import MDP

ZERO_MEAN_TOL = 1e-12  # a loop whose rewards and costs agree to this relative error is taken to have mean 0
TIGHT_TOL = 1e-9  # a row belongs to such a loop if its advantage is 0 to this relative error


class MergedProblem(NamedTuple):
    """A problem in which each of some loops has become one state."""

    problem: Problem
    origin: np.ndarray  # the original number of each of its rows, or -1 for stopping
    merged_into: np.ndarray  # the state that stands for each state
    inner_rows: np.ndarray  # the original rows that stay in such a loop

    @classmethod
    def of(cls, original: Problem, loops: np.ndarray, inner_rows: np.ndarray, stops: np.ndarray) -> "MergedProblem":
        """`loops` and `inner_rows` are as `end_components` gives them."""
        into = np.where(loops >= 0, loops, np.arange(original.n_states))
        if not inner_rows.any():
            return cls(original, np.arange(original.n_rows), into, inner_rows)
        return cls(*original.merged(into, ~inner_rows, stops), into, inner_rows)

    def unmerged(self, original: Problem, rows: np.ndarray) -> np.ndarray:
        """The original problem's policy for `rows` of the merged one.

        In a loop, it walks to the member that owns the chosen way out. An argmax of Q* might never get there.
        """
        chosen = self.origin[rows[rows >= 0]]
        chosen = chosen[chosen >= 0]
        owners = original.owners()[chosen]
        policy = best_rows(original, self.inner_rows.astype(float))  # stopping means staying in the loop
        policy[owners] = chosen
        is_owner = np.zeros(original.n_states, bool)
        is_owner[owners] = True
        walk = paths_to(original, self.inner_rows, is_owner)[1]
        return np.where(walk >= 0, walk, policy)


class LoopSigns(NamedTuple):
    """Masks of the states in loops whose best mean reward is positive, and in those where it is zero."""

    positive: np.ndarray
    zero_mean: np.ndarray
    inner_rows: np.ndarray  # the rows that stay inside a loop of any sign


def merge_zero_reward_loops(problem: Problem) -> MergedProblem:
    """Each loop whose rewards are all 0 becomes one state, with the choice to stop for a reward of 0."""
    loops, zero_reward_rows = end_components(problem, ~problem.rows_with(problem.rewards != 0))
    return MergedProblem.of(problem, loops, zero_reward_rows, stops=loops >= 0)


def classify_loops(problem: Problem) -> LoopSigns:
    """The sign of each loop's best mean reward. The zero-reward loops must have been merged."""
    components, inside = end_components(problem, np.ones(problem.n_rows, bool))
    if not inside.any():
        return LoopSigns(components >= 0, components >= 0, inside)

    def components_with(outcomes: np.ndarray) -> np.ndarray:
        return np.isin(components, components[problem.states_with(inside & problem.rows_with(outcomes))])

    pays, costs = components_with(problem.rewards > 0), components_with(problem.rewards < 0)
    margin = ZERO_MEAN_TOL * np.abs(problem.rewards)
    not_losing = _positive_components(problem.with_rewards(problem.rewards + margin), components, inside, pays & costs)
    positive = _positive_components(problem.with_rewards(problem.rewards - margin), components, inside, not_losing)
    return LoopSigns(positive | (pays & ~costs), not_losing & ~positive, inside)


def infinite_values(problem: Problem, loops: LoopSigns) -> tuple[np.ndarray, np.ndarray]:
    """For each state, 0 if its optimal value is finite, or else +inf, -inf, or NaN for an undefined sum.

    Also the safe rows, with which a policy terminates or reaches a positive loop with probability 1.
    """
    everything = np.ones(problem.n_rows, bool)
    if not loops.inner_rows.any():
        return np.zeros(problem.n_states), everything
    safe, _ = almost_surely_reaching(problem, everything, loops.positive)
    infinite = np.where(problem.states_with(safe), 0.0, -np.inf)
    if loops.zero_mean.any():
        infinite[paths_to(problem, everything, loops.zero_mean)[0] & (infinite != 0)] = np.nan
    if loops.positive.any():
        infinite[paths_to(problem, everything, loops.positive)[0]] = np.nan
        infinite[paths_to(problem, safe, loops.positive)[0]] = np.inf
    return infinite, safe


def potentials(problem: Problem, loops: LoopSigns) -> tuple[np.ndarray, float, np.ndarray, np.ndarray]:
    """A potential phi with E[r + phi(s') - phi(s)] = 0 in the loops of mean zero. Its least value in each is 0.

    Returns phi, which is 0 elsewhere; a bound on its error; and those loops and their rows, as `end_components` does.
    """
    rows = np.flatnonzero(loops.inner_rows & loops.zero_mean[problem.owners()])
    stopping, origin = problem.regrouped(rows, problem.owners()[rows], stops=np.ones(problem.n_states, bool))
    best = _optimal_stopping(stopping.with_rewards(stopping.rewards - ZERO_MEAN_TOL * np.abs(stopping.rewards)))
    values = PolicySystem(stopping, stopping.weights_of(best.rows)).values()
    step, tight = backup(stopping, values), np.zeros(problem.n_rows, bool)
    tight[origin[(origin >= 0) & (step.advantage >= -TIGHT_TOL * step.size)]] = True
    zero_mean_loops, zero_mean_rows = end_components(problem, tight)
    lowest = np.full(problem.n_states + 1, np.inf)
    np.minimum.at(lowest, zero_mean_loops, values.high)
    error = 2 * values.rounded_bound() + EPS * float(np.abs(values.high).max())
    phi = np.where(zero_mean_loops >= 0, values.high - lowest[zero_mean_loops], 0.0)
    return phi, error, zero_mean_loops, zero_mean_rows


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


def _positive_components(
    problem: Problem, components: np.ndarray, inside: np.ndarray, suspects: np.ndarray
) -> np.ndarray:
    """Let every state stop for 0. If policy iteration would rather go on for ever, the mean reward is positive."""
    owners, found = problem.owners(), np.zeros(problem.n_states, bool)
    while (suspects & ~found).any():  # each round finds a component, or is the last
        rows = np.flatnonzero(inside & (suspects & ~found)[owners])
        try:
            _optimal_stopping(problem.regrouped(rows, owners[rows], stops=np.ones(problem.n_states, bool))[0])
            break
        except NeverEnds as loop:
            found |= np.isin(components, components[loop.states])
    return found


def _optimal_stopping(stopping: Problem) -> Round:
    return last_of(policy_iteration(stopping, stopping.first_row[:-1]))
