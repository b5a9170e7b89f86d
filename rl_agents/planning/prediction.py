"""Policy evaluation: the values of a given policy."""

from typing import Any

import numpy as np

from rl_agents.planning.operators import q_from_v
from rl_agents.planning.policies import policy_table
from rl_agents.planning.problem import Problem, read_only
from rl_agents.planning.proving.greedy import masked, with_infinite
from rl_agents.planning.proving.infinite import check_start, reduce
from rl_agents.planning.proving.linear import DIRECT_STATES, solve_policy
from rl_agents.planning.proving.precise import Precise, backup
from rl_agents.planning.solution import Values
from rl_agents.planning.textbook.sweeping import DEFAULT_TOL, MAX_SWEEPS, Run, error_against, first_values, sweep
from rl_agents.planning.textbook.value_iteration import iterative_evaluation
from rl_envs import get_mdp
from rl_envs.model import MDP
from rl_envs.model.arrays import take_rows
from rl_envs.model.checks import check_name, check_number


def policy_values(
    env: Any,
    policy: Any,
    gamma: float = 0.99,
    *,
    method: str = "direct",
    tol: float | None = None,
    sweeps: int | None = None,
    initial: Any = None,
    max_sweeps: int = MAX_SWEEPS,
    keep_iterates: bool = False,
) -> Values:
    """V and Q of a policy, given as (S,) actions or (S, A) probabilities, on an env or an `MDP`.

    `method="direct"` solves the linear system; `"iteration"` repeats V <- T_pi V, and takes `sweeps` and `initial`
    as `solve` does. At gamma 1 a state from which the policy never ends is worth 0, -inf or +inf.
    """
    mdp, gamma = get_mdp(env), check_number("gamma", gamma, 0, 1)
    check_name("method", method, ("direct", "iteration"))
    if method == "direct" and (sweeps is not None or initial is not None):
        raise ValueError('sweeps and initial need method="iteration"')
    run, table = Run(tol, sweeps, max_sweeps, keep_iterates), policy_table(mdp, policy)
    good_enough = 0.0 if mdp.n_states <= DIRECT_STATES else (tol or DEFAULT_TOL) / 100  # all digits, if they are cheap
    known, infinite = _solved(mdp, table, gamma, good_enough)
    if method == "direct":
        v, bound = known.high + infinite, known.rounded_bound()
        run.check(v, bound)
        q = masked(mdp, with_infinite(mdp, backup(Problem.of(mdp, gamma), known), infinite).q)
        return Values(mdp, gamma, method, v, q, bound, **run.trace())
    v = first_values(mdp, initial) + (infinite if sweeps is None else 0.0)
    error_of = error_against(known, infinite)
    v = sweep(iterative_evaluation(mdp, table, v, gamma), v, gamma, run, error_of)
    return Values(mdp, gamma, method, v, q_from_v(mdp, v, gamma), error_of(v), **run.trace())


def _solved(mdp: MDP, table: np.ndarray, gamma: float, good_enough: float) -> tuple[Precise, np.ndarray]:
    """The finite values, and for each state 0 or its value that is not finite."""
    problem, weights = Problem.of(mdp, gamma), table.ravel()
    if gamma < 1:
        return solve_policy(problem, weights, good_enough), np.zeros(mdp.n_states)
    reduction = reduce(_chain(problem, weights))
    check_start(mdp, reduction.infinite, is_optimum=False)
    settled = reduction.free_rows | (reduction.infinite != 0)
    owners = problem.owners()
    rows = np.flatnonzero((weights > 0) & ~settled[owners])
    transient, origin = problem.regrouped(rows, owners[rows], stops=settled)
    return solve_policy(transient, np.where(origin < 0, 1.0, weights[origin]), good_enough), reduction.infinite


def _chain(problem: Problem, weights: np.ndarray) -> Problem:
    """The policy's Markov chain, as a problem with one row per state."""
    rows = np.flatnonzero(weights)
    offsets, taken = take_rows(problem.offsets, rows)
    chances = problem.probabilities[taken] * np.repeat(weights[rows], np.diff(offsets))
    return Problem(
        read_only(np.arange(problem.n_states + 1), np.int64),
        read_only(offsets[np.searchsorted(rows, problem.first_row)], np.int64),
        read_only(chances, float),
        read_only(problem.next_states[taken], np.int32),
        read_only(problem.rewards[taken], float),
        read_only(problem.terminated[taken], bool),
        problem.gamma,
    )
