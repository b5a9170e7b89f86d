"""The sum of all rewards: gamma 1."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from rl_agents.jit.decorators import compiled
from rl_agents.planning.objectives.objective import RegretSplit
from rl_agents.planning.objectives.stationary import Stationary
from rl_agents.planning.operators import greedy_policy, q_from_v
from rl_agents.planning.problem import PlanningError, Problem
from rl_agents.planning.proving.graphs import paths_to, proper_policy
from rl_agents.planning.proving.greedy import GreedyResult, masked, optimal_actions, proved_greedy, with_infinite
from rl_agents.planning.proving.linear_system import SMALL_STATES, PolicySystem
from rl_agents.planning.proving.loops import check_start, merge_zero_reward_loops
from rl_agents.planning.proving.residuals import DoubleDouble, backup
from rl_agents.planning.proving.total import SolverOptions, proper_values, total_optimum, total_values
from rl_agents.planning.request import DEFAULT_TOL, Request
from rl_agents.planning.solution import Solution, Values
from rl_agents.planning.textbook.soft import soft_policy_iteration
from rl_agents.planning.textbook.sweeps import error_against, sweep
from rl_agents.planning.textbook.value_iteration import iterative_evaluation, sweeps_of
from rl_agents.planning.tuned.layout import LONG_EPISODE
from rl_agents.planning.tuned.modified_policy_iteration import discounted_guess, propose_values, topology_of
from rl_envs.model import MDP

STEP_MARGIN = 0.999  # the bound on an episode's length holds while a residual is below the rest of a step's cost


@dataclass(frozen=True)
class Total(Stationary):
    """r_0 + r_1 + r_2 + ..., which may be infinite."""

    criterion = "total"
    meaning = "sum of all rewards from the start, with no time limit"
    gamma = 1.0

    def __str__(self) -> str:
        return "gamma 1"

    @property
    def settings(self) -> dict[str, Any]:
        return {"gamma": 1.0}

    @property
    def sampled_steps(self) -> float:
        return math.inf

    def solve(self, mdp: MDP, request: Request) -> Solution:
        if request.temperature:
            v, greedy = soft_policy_iteration(mdp, 1.0, self.solve(mdp, Request()).v, request)
        elif request.method == "auto":
            v, greedy = _by_step_costs(mdp, request) or _by_end_components(mdp, request)
        elif request.method == "policy_iteration":
            return self._by_policy_iteration(mdp, request)
        else:
            v, greedy = _by_sweeps(mdp, request)
        return self._solution(mdp, v, greedy, request)

    def values(self, mdp: MDP, table: np.ndarray, request: Request) -> Values:
        known = self._unchecked_values(mdp, table, self._target_bound(mdp, request))
        infinite = np.where(np.isfinite(known.v), 0.0, known.v)
        check_start(mdp, infinite, is_optimum=False)
        if request.method == "direct":
            request.check(known.v, known.error_bound)
            return known
        error_of = error_against(known.v, known.error_bound)
        v = request.first_values(mdp) + (infinite if request.sweeps is None else 0.0)
        v = sweep(iterative_evaluation(mdp, table, v, 1.0), v, 1.0, request, error_of)
        return Values(mdp, self, v, q_from_v(mdp, v, 1.0), error_of(v), *request.trace())

    def split_regret(self, best: Solution, table: np.ndarray) -> RegretSplit:
        return self._split_regret(best, table, self.occupancy(best.mdp, table))

    def occupancy(self, mdp: MDP, table: np.ndarray) -> np.ndarray:
        """A policy's expected visits to each state."""
        problem, weights = Problem.of(mdp, 1.0), table.ravel()
        ends = paths_to(problem, weights > 0, mdp.absorbing.copy(), or_end=True)[0]
        may_never_end = paths_to(problem, weights > 0, ~ends)[0]
        if (stuck := may_never_end & (mdp.start > 0)).any():
            raise PlanningError(
                f"from {mdp.name_of(stuck.argmax())} the policy may never end, so at gamma 1 its visits are infinite. "
                "Use gamma < 1"
            )
        return PolicySystem(*problem.stopping_in(may_never_end | mdp.absorbing, weights)).occupancy(mdp.start)

    def _unchecked_values(self, mdp: MDP, table: np.ndarray, target_bound: float = 0.0) -> Values:
        problem = Problem.of(mdp, 1.0)
        known, infinite = total_values(problem, table.ravel(), target_bound)
        q = masked(mdp, with_infinite(mdp, backup(problem, known), infinite).q)
        return Values(mdp, self, known.high + infinite, q, known.rounded_bound(), *Request("direct").trace())


def _by_step_costs(mdp: MDP, request: Request) -> tuple[np.ndarray, GreedyResult] | None:
    """If every step costs something, a good policy's value bounds the expected length of its episodes.

    That length then takes the place of 1 / (1 - gamma) in the residual bound. Returns None where this does not work.
    """
    problem = Problem.of(mdp, 1.0)
    if request.tol is None and mdp.n_states <= SMALL_STATES:  # all digits are cheap
        return None
    cost, final_reward = _least_cost_and_best_final_reward(problem)
    if not 0 < cost < np.inf:
        return None
    target = (request.tol or DEFAULT_TOL) / LONG_EPISODE
    v = propose_values(problem, topology_of(problem), target, request.record_rounds)
    steps, tol = (cost + final_reward - v.min()) / (STEP_MARGIN * cost), request.tolerance(v)
    if not 0 < steps < np.inf:
        return None
    greedy = proved_greedy(mdp, problem, DoubleDouble.of(v), steps, tol, allow_plain_floats=True)
    return (v, greedy) if greedy.error_bound <= min(tol, (1 - STEP_MARGIN) * cost * steps) else None


def _by_end_components(mdp: MDP, request: Request) -> tuple[np.ndarray, GreedyResult]:
    problem = Problem.of(mdp, 1.0)
    values, infinite, rows = total_optimum(
        problem, SolverOptions(request.tol or DEFAULT_TOL, discounted_guess, (request.tol or 0) * 1e-8)
    )
    check_start(mdp, infinite, is_optimum=True)
    step = with_infinite(mdp, backup(problem, values, plain_floats=(request.tol or 0) > 1e-10), infinite)
    policy, ties = mdp.carried_out(rows % mdp.n_actions), optimal_actions(mdp, step, values.bound)
    return values.high + infinite, GreedyResult(masked(mdp, step.q), policy, ties, values.rounded_bound())


def _by_sweeps(mdp: MDP, request: Request) -> tuple[np.ndarray, GreedyResult]:
    """Textbook sweeps. At gamma 1 a residual bounds nothing, so the error is measured against the default method."""
    known, best = _by_end_components(mdp, Request())
    v, error_of = request.first_values(mdp), error_against(known, best.error_bound)
    if request.sweeps is None:
        # A zero-reward loop keeps any value that it is given. From 0, that is safe only if all rewards have one sign.
        has_costs, has_rewards = mdp.rewards.min() < 0, mdp.rewards.max() > 0
        if request.initial is None and has_costs and (has_rewards or request.method == "modified_policy_iteration"):
            v = _from_below(mdp, known)
        v = np.where(np.isfinite(known), v, known)
    v = sweep(sweeps_of(request, mdp, v, 1.0), v, 1.0, request, error_of)
    q = q_from_v(mdp, v, 1.0)
    return v, GreedyResult(
        q, best.policy if request.sweeps is None else greedy_policy(mdp, q), best.optimal_actions, error_of(v)
    )


def _from_below(mdp: MDP, known: np.ndarray) -> np.ndarray:
    """Values from which sweeps rise to the optimum: those of a policy that ends, or stops where that is possible."""
    is_finite = np.isfinite(known)
    loops = merge_zero_reward_loops(Problem.of(mdp, 1.0))
    problem = loops.problem
    rows = np.flatnonzero(~problem.rows_with(~is_finite[problem.next_states] & ~problem.terminated))
    rows = rows[is_finite[problem.owners()[rows]]]
    problem, _ = problem.regrouped(rows, problem.owners()[rows], stops=~is_finite)
    first = proper_policy(problem, problem.first_row[:-1])
    return proper_values(PolicySystem(problem, problem.weights_of(first))).high[loops.merged_into]


@compiled
def _least_cost_and_best_final_reward(problem: Problem) -> tuple[float, float]:
    cost, final_reward = np.inf, 0.0
    for at in range(len(problem.rewards)):
        if problem.terminated[at]:
            final_reward = max(final_reward, problem.rewards[at])
        elif problem.probabilities[at] > 0:
            cost = min(cost, -problem.rewards[at])
            if cost <= 0:
                break
    return cost, final_reward
