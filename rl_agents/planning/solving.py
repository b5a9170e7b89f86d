"""`solve`: pick a method, run it, and prove the result."""

import dataclasses
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from rl_agents.planning.operators import greedy_policy, q_from_v
from rl_agents.planning.problem import Problem
from rl_agents.planning.proving.greedy import (
    Greedy,
    discounted_error,
    discounted_greedy,
    masked,
    optimal_actions,
    with_infinite,
)
from rl_agents.planning.proving.linear import DIRECT_STATES
from rl_agents.planning.proving.policy_iteration import Round, best_rows, policy_iteration
from rl_agents.planning.proving.precise import Precise, backup
from rl_agents.planning.solution import Solution
from rl_agents.planning.textbook import value_iteration as textbook
from rl_agents.planning.textbook.horizon import backward_induction
from rl_agents.planning.textbook.sweeping import DEFAULT_TOL, MAX_SWEEPS, Run, error_against, first_values, sweep
from rl_agents.planning.tuned import modified_policy_iteration as tuned
from rl_agents.planning.undiscounted import undiscounted_optimum
from rl_envs import get_mdp
from rl_envs.model import MDP
from rl_envs.model.checks import check_count, check_name, check_number
from rl_envs.model.recent import Recent

METHODS = ("auto", "value_iteration", "gauss_seidel", "asynchronous", "policy_iteration", "modified_policy_iteration")
Sweeper = Callable[[MDP, np.ndarray, float], Iterator[np.ndarray]]
KEPT_OPTIMA = 8
_optima: Recent[tuple[str, float], Solution] = Recent(KEPT_OPTIMA)


def solve(
    env: Any,
    gamma: float | None = None,
    tol: float | None = None,
    *,
    method: str = "auto",
    horizon: int | None = None,
    sweeps: int | None = None,
    initial: Any = None,
    max_sweeps: int = MAX_SWEEPS,
    keep_iterates: bool = False,
    evaluations: int = 20,
    seed: int = 0,
    progress: Callable[[int, float], None] | None = None,
) -> Solution:
    """The optimal values and an optimal policy of an env or an `MDP`, or a `PlanningError` that says why not.

    Args:
        gamma: The discount, from 0 to 1. By default 0.99, or 1 with a `horizon`.
        tol: The most that `error_bound` may be. By default 1e-8, or 1e-11 of the largest value if that is more.
        method: One of `METHODS`.
        horizon: Maximise the return of this many steps, by backward induction.
        sweeps: Stop after exactly this many sweeps, whatever `error_bound` is then.
        initial: The V to start from; with a `horizon`, the final one.
        max_sweeps: Needing more sweeps than this is an error.
        keep_iterates: Keep V after each sweep, from the initial one on, in `iterates`.
        evaluations: Applications of the policy's operator per sweep of modified policy iteration.
        seed: Fixes the order of the asynchronous method.
        progress: Called with the number and the residual of each sweep.
    """
    mdp = get_mdp(env)
    gamma = check_number("gamma", (0.99 if horizon is None else 1.0) if gamma is None else gamma, 0, 1)
    check_name("method", method, METHODS)
    run = Run(tol, sweeps, max_sweeps, keep_iterates, progress)
    if horizon is not None:
        if method != "auto" or sweeps is not None:
            raise ValueError("a horizon is solved by backward induction; leave out method and sweeps")
        return backward_induction(mdp, gamma, horizon, first_values(mdp, initial), run)
    if method == "auto" and (sweeps is not None or initial is not None or keep_iterates):
        method = "value_iteration"
    sweepers: dict[str, Sweeper] = {
        "value_iteration": textbook.value_iteration,
        "gauss_seidel": textbook.gauss_seidel,
        "asynchronous": partial(textbook.asynchronous, seed=seed),
        "modified_policy_iteration": partial(
            textbook.modified_policy_iteration, evaluations=check_count("evaluations", evaluations, high=MAX_SWEEPS)
        ),
    }
    if gamma == 1:
        v, greedy = _undiscounted(mdp, method, sweepers.get(method), initial, run)
    elif method in sweepers:
        v = first_values(mdp, initial)
        v = sweep(sweepers[method](mdp, v, gamma), v, gamma, run, partial(discounted_error, Problem.of(mdp, gamma)))
        greedy = discounted_greedy(mdp, gamma, Precise.of(v), run.tolerance(v))
    elif method == "policy_iteration":
        v, greedy = _improved(mdp, gamma, first_values(mdp, initial), run, stop_early=False)
    else:
        v, greedy = _automatic(mdp, gamma, run)
    run.check(v, greedy.error_bound)
    return Solution(mdp, gamma, method, v, **greedy._asdict(), **run.trace())


def optimum(mdp: MDP, gamma: float) -> Solution:
    """`solve` with its defaults, remembered for the last few models. The arrays are shared, so they are read-only."""
    key = (mdp.digest, gamma)
    best = _optima.get(key) or solve(mdp, gamma)
    for array in (best.v, best.q, best.policy, best.optimal_actions):
        array.flags.writeable = False
    _optima.keep(key, best)
    return best if best.mdp is mdp else dataclasses.replace(best, mdp=mdp)  # its labels and observations may differ


def _automatic(mdp: MDP, gamma: float, run: Run) -> tuple[np.ndarray, Greedy]:
    """Tuned sweeps. Policy iteration then sharpens a small model, or finishes one that mixes too slowly for them."""
    is_small = mdp.n_states <= DIRECT_STATES
    v = tuned.estimate(Problem.of(mdp, gamma), run.tol or DEFAULT_TOL, 1_000 if is_small else 20_000, run.record)
    if not is_small:
        greedy = discounted_greedy(mdp, gamma, Precise.of(v), run.tolerance(v))
        if greedy.error_bound <= run.tolerance(v):
            return v, greedy
    return _improved(mdp, gamma, v, run, stop_early=not is_small)


def _improved(mdp: MDP, gamma: float, v: np.ndarray, run: Run, stop_early: bool) -> tuple[np.ndarray, Greedy]:
    """Policy iteration from the policy that is greedy in `v`."""
    problem = Problem.of(mdp, gamma)
    run.record(v, None)

    def is_done(current: Round) -> bool:
        residual = max(float(current.backup.advantage.max()), 0.0)
        run.record(current.values.high, residual)
        is_close = residual / (1 - gamma) < run.tolerance(current.values.high) / 4
        return len(run.residuals) == run.sweeps or (stop_early and is_close)

    values = Precise.of(v)
    if run.sweeps != 0:
        values = policy_iteration(problem, best_rows(problem, backup(problem, values).advantage), is_done).values
    return values.high, discounted_greedy(mdp, gamma, values, run.tolerance(values.high))


def _undiscounted(mdp: MDP, method: str, sweeper: Sweeper | None, initial: Any, run: Run) -> tuple[np.ndarray, Greedy]:
    """Policy iteration gives the proof. Sweeps are measured against it, since their residuals prove nothing."""
    if sweeper is None and (run.sweeps is not None or initial is not None):
        raise ValueError(
            "at gamma 1, policy iteration must start from a policy that ends; leave out sweeps and initial"
        )
    best = undiscounted_optimum(mdp, method != "policy_iteration", run.record if sweeper is None else lambda *_: None)
    step = with_infinite(mdp, backup(Problem.of(mdp, 1.0), best.values), best.infinite)
    policy, ties = mdp.carried_out(best.rows % mdp.n_actions), optimal_actions(mdp, step, best.values.bound)
    if sweeper is None:
        return best.values.high + best.infinite, Greedy(masked(mdp, step.q), policy, ties, best.values.rounded_bound())

    v = first_values(mdp, initial)
    if run.sweeps is None:
        # A free loop keeps any value that it is given. From 0, that is harmless only if all rewards have one sign.
        has_costs, has_gains = mdp.rewards.min() < 0, mdp.rewards.max() > 0
        from_below = initial is None and has_costs and (has_gains or method == "modified_policy_iteration")
        v = best.floor if from_below else v + best.infinite
    error_of = error_against(best.values, best.infinite)
    v = sweep(sweeper(mdp, v, 1.0), v, 1.0, run, error_of)
    q = q_from_v(mdp, v, 1.0)
    return v, Greedy(q, policy if run.sweeps is None else greedy_policy(mdp, q), ties, error_of(v))
