"""What the objectives with no time limit share: their best policies do not depend on the time."""

import dataclasses
from itertools import islice
from typing import Any

import numpy as np

from rl_agents.planning.objectives.objective import Objective, RegretSplit
from rl_agents.planning.operators import greedy_policy, q_from_v
from rl_agents.planning.policies import policy_table
from rl_agents.planning.problem import PlanningError
from rl_agents.planning.proving.greedy import GreedyResult
from rl_agents.planning.proving.linear_system import SMALL_STATES
from rl_agents.planning.request import DEFAULT_TOL, Request, check_storage, distance
from rl_agents.planning.solution import Solution, Values
from rl_agents.planning.textbook.policy_iteration import policy_iteration
from rl_agents.planning.textbook.sweeps import error_against
from rl_envs.model import MDP


class Stationary(Objective):
    horizon = None

    def _solution(self, mdp: MDP, v: np.ndarray, greedy: GreedyResult, request: Request, **more: Any) -> Solution:
        q, policy, ties, bound = greedy
        request.check(v, bound)
        return Solution(mdp, self, v, q, bound, *request.trace(), policy, ties, request.temperature, **more)

    def _by_policy_iteration(self, mdp: MDP, request: Request) -> Solution:
        """Textbook policy iteration. Its error is measured against the proved result of the default method."""
        best = self.solve(mdp, Request(tol=request.tol and min(request.tol, DEFAULT_TOL)))
        error_of, v = error_against(best.v, best.error_bound), request.first_values(mdp)
        if request.initial_policy is None:
            request.record(v, None)
            first = greedy_policy(mdp, q_from_v(mdp, v, self.gamma))
        else:
            given = request.initial_policy
            table = policy_table(mdp, given.policy if isinstance(given, Solution) else given)
            first = table.argmax(axis=1) if (table.max(axis=1) == 1).all() else table
        policies, last = list[np.ndarray](), None
        bias = None if best.bias is None else v
        rounds = policy_iteration(mdp, first, lambda table: self._unchecked_values(mdp, table))
        for policy, last in islice(rounds, request.max_sweeps if request.sweeps is None else request.sweeps):
            check_storage(len(policies) * mdp.n_states, "policies")
            policies.append(policy)
            v, bias = last.v, last.bias
            request.record(v, distance(last.q.max(axis=1), last.shown))
        if request.sweeps is not None:
            q = q_from_v(mdp, v, self.gamma) if last is None else last.q
            actions = greedy_policy(mdp, np.nan_to_num(q, nan=-np.inf))
            greedy = GreedyResult(q, actions, best.optimal_actions, error_of(v))
            return self._solution(mdp, v, greedy, request, bias=bias, policies=tuple(policies))
        if next(rounds, None) is not None:
            raise PlanningError(f"not converged after {request.max_sweeps:,} policies; raise max_sweeps")
        assert last is not None
        bound = error_of(v) + last.error_bound
        if bound > request.tolerance(v) or self._has_stalled(best, policies[-1], last):
            request.record(best.v, 0.0)
            policies, bound = [*policies, best.policy], best.error_bound
        else:
            best = dataclasses.replace(best, v=v, q=last.q, bias=bias, policy=policies[-1])
        greedy = GreedyResult(best.q, best.policy, best.optimal_actions, bound)
        return self._solution(mdp, best.v, greedy, request, bias=best.bias, policies=tuple(policies))

    def _unchecked_values(self, mdp: MDP, table: np.ndarray) -> Values:
        """As `values`, for an intermediate policy of policy iteration."""
        return self.values(mdp, table, Request("direct"))

    def _has_stalled(self, best: Solution, policy: np.ndarray, values: Values) -> bool:
        """Whether policy iteration found no improving switch, though the default method has a better policy."""
        return False

    @staticmethod
    def _target_bound(mdp: MDP, request: Request) -> float:
        """The bound to which a policy's values are refined: 0, for all digits, if the model is small."""
        return 0.0 if mdp.n_states <= SMALL_STATES else (request.tol or DEFAULT_TOL) / 100

    @staticmethod
    def _split_regret(
        best: Solution, table: np.ndarray, occupancy: np.ndarray, gaps: np.ndarray | None = None
    ) -> RegretSplit:
        with np.errstate(invalid="ignore"):
            gaps = best.v[:, None] - best.q if gaps is None else gaps
        return RegretSplit(
            occupancy, table * np.where(best.optimal_actions | (table == 0), 0.0, gaps), table, best.policy
        )
