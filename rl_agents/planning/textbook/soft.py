"""Regularised MDPs: each step also pays `temperature` times the entropy of the choice (Geist and others, 2019)."""

import numpy as np

from rl_agents.planning.operators import average, soft_maximum, softmax_policy
from rl_agents.planning.problem import PlanningError, Problem, TooSlow
from rl_agents.planning.proving.greedy import GreedyResult, masked, optimal_actions
from rl_agents.planning.proving.linear_system import PolicySystem
from rl_agents.planning.proving.residuals import EPS, SAFETY, DoubleDouble, backup
from rl_agents.planning.request import Request, largest
from rl_envs.model import MDP

MAX_ROUNDS = 500


def soft_policy_iteration(mdp: MDP, gamma: float, v: np.ndarray, request: Request) -> tuple[np.ndarray, GreedyResult]:
    """Take the softmax of Q, evaluate that policy with its entropy, and repeat. This is Newton's method on V = T V."""
    problem, values, temperature = Problem.of(mdp, gamma), DoubleDouble.of(v), request.temperature
    request.record(v, None)
    try:
        if not np.isfinite(v).all():
            raise TooSlow
        for _ in range(MAX_ROUNDS):
            residual, roundoff, policy = _residual(mdp, problem, values, temperature)
            system = PolicySystem(problem, policy.ravel())
            if (np.abs(residual) <= roundoff.max()).all():
                break
            values = values.plus(system.solve(residual))
            request.record(values.high, largest(residual))
        step_error = largest(residual) + float(roundoff.max())
        bound = step_error * system.horizon
        if gamma == 1:  # any u with T u <= u lies above V*, since every policy with a finite value ends
            above = values.plus(4 * step_error * system.solve(np.ones(mdp.n_states)))
            excess, roundoff, _ = _residual(mdp, problem, above, temperature)
            if not (excess + roundoff < 0).all():
                raise TooSlow
            bound *= 5
    except TooSlow:
        raise PlanningError(
            "at gamma 1 the soft values are not finite: some episodes never end, or the entropy is worth more than "
            "ending. Use gamma < 1, a horizon, or a lower temperature"
        ) from None
    step, bound = backup(problem, values), (bound + largest(values.low)) * SAFETY
    return values.high, GreedyResult(masked(mdp, step.q), policy, optimal_actions(mdp, step, bound), bound)


def softmax_roundoff(mdp: MDP, temperature: float) -> float:
    """The most by which the exponentials, their sum and its logarithm move a soft maximum."""
    return 8 * EPS * temperature * (mdp.n_actions + 2)


def _residual(
    mdp: MDP, problem: Problem, values: DoubleDouble, temperature: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """T v - v, the most that rounding can have changed it, and the softmax policy."""
    step = backup(problem, values)
    advantage = masked(mdp, step.advantage)
    residual, policy = soft_maximum(mdp, advantage, temperature), softmax_policy(mdp, advantage, temperature)
    if not np.isfinite(residual).all():
        raise TooSlow
    roundoff = 2 * average(policy, step.roundoff.reshape(policy.shape)) + softmax_roundoff(mdp, temperature)
    return residual, roundoff + 4 * EPS * np.abs(residual), policy
