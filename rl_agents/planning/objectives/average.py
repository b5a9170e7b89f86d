"""Reward per step in the long run."""

import contextlib
import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from rl_agents.planning.objectives.objective import RegretSplit
from rl_agents.planning.objectives.stationary import Stationary
from rl_agents.planning.problem import PlanningError, Problem, TooSlow
from rl_agents.planning.proving.greedy import GreedyResult, masked, optimal_actions
from rl_agents.planning.proving.long_run import TIED, LongRun, best_gains, gain_changes, multichain_policy_iteration
from rl_agents.planning.proving.residuals import SAFETY, Backup, DoubleDouble, backup
from rl_agents.planning.proving.total import SolverOptions, total_optimum
from rl_agents.planning.request import DEFAULT_TOL, Request, largest
from rl_agents.planning.solution import Solution, Values
from rl_agents.planning.tuned.modified_policy_iteration import discounted_guess
from rl_envs.model import MDP


@dataclass(frozen=True)
class Average(Stationary):
    """The gain: the limit of (r_0 + ... + r_(n-1)) / n. After an ending, every reward is 0."""

    criterion = "average"
    measure = "gain"
    meaning = "reward per step in the long run"
    visits = "of the steps"
    has_plain_q = False
    stepwise_method = "policy_iteration"
    gamma = 1.0

    def __str__(self) -> str:
        return "average reward"

    @property
    def settings(self) -> dict[str, Any]:
        return {"criterion": "average"}

    @property
    def sampled_steps(self) -> float:
        return 1

    def weight(self, step: int) -> float:
        """No number of steps says anything about the limit."""
        return math.nan

    def solve(self, mdp: MDP, request: Request) -> Solution:
        if request.temperature:
            raise ValueError('criterion="average" takes no temperature; use a gamma near 1')
        if request.method == "policy_iteration":
            return self._by_policy_iteration(mdp, request)
        request.refuse('criterion="average" is solved by policy iteration', "sweeps", "initial", "method")
        problem, options = Problem.of(mdp, 1.0), SolverOptions((request.tol or DEFAULT_TOL) / 2, discounted_guess)
        highest, rows = best_gains(problem, options)
        rows, chain = _with_best_bias(problem, rows, highest, options)
        bound = max(chain.error_bound, float((highest - chain.gains).max())) * SAFETY
        step = _relative(chain, backup(problem, DoubleDouble.of(chain.bias)))
        request.record(chain.gains, largest(masked(mdp, step.advantage).max(axis=1)))
        ties = optimal_actions(mdp, step, bound + TIED * largest(chain.bias))
        greedy = GreedyResult(masked(mdp, step.q), mdp.carried_out(rows % mdp.n_actions), ties, bound)
        return self._solution(mdp, chain.gains, greedy, request, bias=chain.bias)

    def values(self, mdp: MDP, table: np.ndarray, request: Request) -> Values:
        if request.method != "direct":
            raise ValueError('criterion="average" needs method="direct"')
        chain = LongRun(Problem.of(mdp, 1.0), table.ravel())
        request.check(chain.gains, chain.error_bound)
        q = masked(mdp, _relative(chain, backup(chain.problem, DoubleDouble.of(chain.bias))).q)
        return Values(mdp, self, chain.gains, q, chain.error_bound, *request.trace(), bias=chain.bias)

    def split_regret(self, best: Solution, table: np.ndarray) -> RegretSplit:
        """Transient states lose gain by heading for a poorer recurrent class, and recurrent ones by worse actions."""
        assert best.bias is not None
        chain = LongRun(Problem.of(best.mdp, 1.0), table.ravel())
        on_the_way = -gain_changes(chain.problem, best.v, best.error_bound).reshape(table.shape)
        gaps = np.where(chain.is_recurrent[:, None], best.bias[:, None] - best.q, on_the_way)
        return self._split_regret(best, table, chain.occupancy(best.mdp.start), gaps)

    def _has_stalled(self, best: Solution, policy: np.ndarray, values: Values) -> bool:
        """The textbook's method may stop at the best gain with a lower bias."""
        return not np.allclose(values.shown, best.shown, rtol=0, atol=1e-9 * max(largest(best.shown), 1))


def _with_best_bias(
    problem: Problem, rows: np.ndarray, highest: np.ndarray, options: SolverOptions
) -> tuple[np.ndarray, LongRun]:
    """Improve the bias of a gain-optimal policy. It stops early if rounding would let that cost some gain."""
    if not highest.any():  # the bias is then the total reward, if that is defined
        with contextlib.suppress(PlanningError):
            if not (total := total_optimum(problem, options)).infinite.any():
                return total.rows, LongRun(problem, problem.weights_of(total.rows))
    kept = next(rounds := multichain_policy_iteration(problem, rows))
    with contextlib.suppress(TooSlow):
        for rows, chain in rounds:
            if (kept[1].gains - chain.gains).max() + chain.error_bound > options.tol:
                break
            kept = rows, chain
    return kept


def _relative(chain: LongRun, step: Backup) -> Backup:
    """Take the gain off a backup of the bias. A row that changes the gain is better or worse without bound."""
    changes = gain_changes(chain.problem, chain.gains, chain.error_bound)
    shift = np.where(changes == 0, -chain.gains[chain.problem.owners()], np.copysign(np.inf, changes))
    return step._replace(q=step.q + shift, advantage=step.advantage + shift)
