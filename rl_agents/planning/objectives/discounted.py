"""The discounted sum of rewards."""

import math
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from rl_agents.planning.objectives.objective import NEGLIGIBLE, RegretSplit
from rl_agents.planning.objectives.stationary import Stationary
from rl_agents.planning.operators import q_from_v
from rl_agents.planning.problem import Problem
from rl_agents.planning.proving.greedy import GreedyResult, discounted_error, masked, proved_greedy
from rl_agents.planning.proving.linear_system import SMALL_STATES, PolicySystem
from rl_agents.planning.proving.policy_iteration import best_rows, policy_iteration
from rl_agents.planning.proving.residuals import SAFETY, DoubleDouble, backup
from rl_agents.planning.request import DEFAULT_TOL, Request
from rl_agents.planning.solution import Solution, Values
from rl_agents.planning.textbook.soft import soft_policy_iteration
from rl_agents.planning.textbook.sweeps import error_against, sweep
from rl_agents.planning.textbook.value_iteration import iterative_evaluation, sweeps_of
from rl_agents.planning.tuned.modified_policy_iteration import FEW_STATES, Topology, propose_values, topology_of
from rl_envs.model import MDP
from rl_envs.utils.arguments import check_number


@dataclass(frozen=True)
class Discounted(Stationary):
    """r_0 + gamma r_1 + gamma^2 r_2 + ..., for a gamma below 1.

    Args:
        gamma: The discount, from 0 to below 1: a reward t steps ahead counts gamma^t times.
    """

    criterion = "discounted"
    meaning = "discounted return from the start, with no time limit"
    visits = "discounted visits"
    gamma: float = 0.99

    def __post_init__(self) -> None:
        if not (type(self.gamma) is float and 0 <= self.gamma < 1):
            object.__setattr__(self, "gamma", check_number("gamma", self.gamma, 0, 1))
            if self.gamma == 1:
                raise ValueError("Discounted needs a gamma below 1; at 1, the objective is Total()")

    def __str__(self) -> str:
        return f"gamma {self.gamma:.12g}"

    @property
    def settings(self) -> dict[str, Any]:
        return {"gamma": self.gamma}

    @property
    def sampled_steps(self) -> float:
        return math.ceil(math.log(NEGLIGIBLE) / math.log(self.gamma)) if self.gamma else 1

    @property
    def tail_weight(self) -> float:
        return NEGLIGIBLE if self.gamma else 0.0

    def solve(self, mdp: MDP, request: Request) -> Solution:
        problem = Problem.of(mdp, self.gamma)
        if request.temperature:
            v, greedy = soft_policy_iteration(mdp, self.gamma, self.solve(mdp, Request()).v, request)
        elif request.method == "auto":
            v, greedy = self._automatic(mdp, problem, request)
        elif request.method == "policy_iteration":
            return self._by_policy_iteration(mdp, request)
        else:
            v = request.first_values(mdp)
            v = sweep(
                sweeps_of(request, mdp, v, self.gamma), v, self.gamma, request, partial(discounted_error, problem)
            )
            greedy = proved_greedy(mdp, problem, DoubleDouble.of(v), self._effective_horizon, request.tolerance(v))
        return self._solution(mdp, v, greedy, request)

    def values(self, mdp: MDP, table: np.ndarray, request: Request) -> Values:
        problem = Problem.of(mdp, self.gamma)
        known = PolicySystem(problem, table.ravel()).values(target_bound=self._target_bound(mdp, request))
        v, bound = known.high, known.rounded_bound()
        if request.method == "direct":
            request.check(v, bound)
            return Values(mdp, self, v, masked(mdp, backup(problem, known).q), bound, *request.trace())
        error_of, v = error_against(v, bound), request.first_values(mdp)
        v = sweep(iterative_evaluation(mdp, table, v, self.gamma), v, self.gamma, request, error_of)
        return Values(mdp, self, v, q_from_v(mdp, v, self.gamma), error_of(v), *request.trace())

    def split_regret(self, best: Solution, table: np.ndarray) -> RegretSplit:
        """Split the regret over the states, by the performance difference lemma."""
        return self._split_regret(best, table, self.occupancy(best.mdp, table))

    def occupancy(self, mdp: MDP, table: np.ndarray) -> np.ndarray:
        """A policy's expected discounted number of visits to each state."""
        return PolicySystem(Problem.of(mdp, self.gamma), table.ravel()).occupancy(mdp.start)

    @property
    def _effective_horizon(self) -> float:
        return SAFETY / (1 - self.gamma)

    def _automatic(self, mdp: MDP, problem: Problem, request: Request) -> tuple[np.ndarray, GreedyResult]:
        """The fast path, and then policy iteration if a small model wants all digits or the bound is still too wide."""
        topology, horizon = topology_of(problem), self._effective_horizon
        wants_all_digits = request.tol is None and mdp.n_states <= SMALL_STATES
        sweeps_give_them = wants_all_digits and topology == Topology.WELL_MIXED and mdp.n_states > FEW_STATES
        target = 0.0 if sweeps_give_them else (request.tol or DEFAULT_TOL) / horizon * 0.8
        v = propose_values(problem, topology, target, request.record_rounds)
        values, tol = DoubleDouble.of(v), request.tolerance(v)
        if sweeps_give_them or not wants_all_digits:
            greedy = proved_greedy(mdp, problem, values, horizon, tol, allow_plain_floats=not wants_all_digits)
            if greedy.error_bound <= tol:
                return v, greedy
        first = best_rows(problem, backup(problem, values).advantage)
        for current in policy_iteration(problem, first, propagate=topology == Topology.LINE):
            request.record(None, current.residual)
            values, tol = current.values, request.tolerance(current.values.high)
            if not wants_all_digits and current.residual * horizon < tol / 4:
                break
        return values.high, proved_greedy(mdp, problem, values, horizon, tol)

    def _has_stalled(self, best: Solution, policy: np.ndarray, values: Values) -> bool:
        """Very far from any reward all actions tie in float64, and the default method still heads for it."""
        mdp = best.mdp
        is_flat = (best.optimal_actions == mdp.action_mask).all(axis=1) & ~mdp.absorbing
        return bool((is_flat & (policy != best.policy)).any())
