"""The optimum at gamma 1, where no residual bounds the error by itself."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from rl_agents.planning.problem import PlanningError, Problem
from rl_agents.planning.proving.graphs import ends_from, paths_to
from rl_agents.planning.proving.infinite import Reduction, check_start, reduce
from rl_agents.planning.proving.linear import DIRECT_STATES, TOO_SLOW
from rl_agents.planning.proving.policy_iteration import Round, best_rows, policy_iteration
from rl_agents.planning.proving.precise import SAFETY, Precise, backup
from rl_agents.planning.tuned import modified_policy_iteration as tuned
from rl_envs.model import MDP

WARM_START_GAMMA = 1 - 1e-6
AT_THE_CEILING = 1e-12


class Optimum(NamedTuple):
    values: Precise  # 0 where `infinite` is not
    infinite: np.ndarray
    rows: np.ndarray  # a policy that attains the values
    floor: np.ndarray  # the values of the first policy tried, from which sweeps rise to the optimum


def undiscounted_optimum(
    mdp: MDP, warm_start: bool, on_round: Callable[[np.ndarray, float], None] = lambda values, residual: None
) -> Optimum:
    original = Problem.of(mdp, 1.0)
    reduction = reduce(original)
    check_start(mdp, reduction.infinite, is_optimum=True)
    problem, merged_into = reduction.problem, reduction.merged_into
    first: list[np.ndarray] = []

    def watch(current: Round) -> bool:
        values = current.values.high[merged_into] + reduction.infinite
        if not first:
            first.append(values)
        on_round(values, max(float(current.backup.advantage.max()), 0.0))
        return False

    last = policy_iteration(problem, _first_policy(problem, warm_start), watch)
    bound = max(last.values.bound, _room_above(problem, last))
    values = Precise(last.values.high[merged_into], last.values.low[merged_into], bound)
    return Optimum(values, reduction.infinite, _unmerged_policy(original, reduction, last.rows), first[0])


def _first_policy(problem: Problem, warm_start: bool) -> np.ndarray:
    """A policy that ends from every state. On large problems it is nearly optimal, to save factorisations."""
    everything, nowhere = np.ones(problem.n_rows, bool), np.zeros(problem.n_states, bool)
    if not warm_start or problem.n_states <= DIRECT_STATES:
        return paths_to(problem, everything, nowhere, or_end=True)[1]
    discounted = problem._replace(gamma=WARM_START_GAMMA)
    guess = tuned.estimate(discounted, tol=1e-9 * float(np.abs(problem.rewards).max()), budget=5_000)
    greedy = best_rows(problem, backup(discounted, Precise.of(guess)).advantage)
    ends = ends_from(problem, greedy)
    return np.where(ends, greedy, paths_to(problem, everything, ends, or_end=True)[1])


def _room_above(problem: Problem, last: Round) -> float:
    """How far V* can lie above the last policy's values v.

    Any u with T u <= u lies above V*. To build one, pay each row its advantage plus a small bonus, and solve that
    problem. The bonus makes the inequality hold with room for this solve's own rounding.
    """
    gains = last.backup.advantage + last.backup.noise
    bonus = 4 * max(float(gains.max()), float(last.backup.noise[last.rows].max()), 1e-250)
    try:
        extra = policy_iteration(problem.paying(problem.per_outcome(gains + bonus)), last.rows)
    except PlanningError:
        extra = policy_iteration(*_below_the_ceiling(problem, last, gains + bonus))
    if (extra.backup.advantage + extra.backup.noise).max() > bonus / 2:
        return np.inf
    return float(extra.values.high.max() * SAFETY)


def _below_the_ceiling(problem: Problem, last: Round, payments: np.ndarray) -> tuple[Problem, np.ndarray]:
    """The bonus problem and a first policy for it, where a safe region lets policies dawdle beyond counting.

    If only endings pay, no value is above the best ending. So a state that is all but there just stops, and is paid
    what it lacks.
    """
    if (problem.rewards[~problem.terminated] > 0).any():
        raise PlanningError(TOO_SLOW)
    ceiling = max(float(problem.rewards.max()), 0.0)
    lacking = np.maximum((ceiling - last.values.high) - last.values.low, 0.0) * SAFETY
    is_there, owners = lacking <= AT_THE_CEILING * ceiling, problem.owners()
    rows = np.flatnonzero(~is_there[owners])
    capped, origin = problem.regrouped(rows, owners[rows], stops=is_there)
    paid = np.where(origin < 0, lacking[capped.owners()], payments[origin])
    return capped.paying(capped.per_outcome(paid)), best_rows(capped, np.isin(origin, last.rows).astype(float))


def _unmerged_policy(original: Problem, reduction: Reduction, rows: np.ndarray) -> np.ndarray:
    """In a free loop, walk to the member that owns the chosen way out. An argmax of Q* might never get there."""
    chosen = reduction.origin[rows]
    chosen = chosen[chosen >= 0]
    owners = original.owners()[chosen]
    policy = best_rows(original, reduction.free_rows.astype(float))  # stopping means staying in the loop
    policy[owners] = chosen
    is_owner = np.zeros(original.n_states, bool)
    is_owner[owners] = True
    walk = paths_to(original, reduction.free_rows, is_owner)[1]
    return np.where(walk >= 0, walk, policy)
