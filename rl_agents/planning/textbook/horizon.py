"""Episodes of limited length: backward induction, and a policy's expected return."""

import numpy as np

from rl_agents.core.compiling import compiled
from rl_agents.planning.operators import greedy_policy, q_from_v
from rl_agents.planning.problem import PlanningError, Problem
from rl_agents.planning.proving.precise import EPS
from rl_agents.planning.solution import Solution
from rl_agents.planning.textbook.sweeping import Run, distance, largest
from rl_envs.model import MDP
from rl_envs.model.checks import check_count

MAX_HORIZON = 1_000_000
MAX_POLICY_ENTRIES = 500_000_000
WORK_PER_CALL = 20_000_000


def backward_induction(mdp: MDP, gamma: float, horizon: int, v: np.ndarray, run: Run) -> Solution:
    """V_t = T* V_(t+1), from the final values `v` back to time 0. Iterate k has k steps to go."""
    horizon = check_count("horizon", horizon, 1, min(MAX_HORIZON, MAX_POLICY_ENTRIES // mdp.n_states))
    policy = np.empty((horizon, mdp.n_states), np.int32)
    # Each sum of n terms, and the scaling of its probabilities to 1, rounds by at most about n EPS of its size.
    rounding = 2 * (np.diff(mdp.offsets).max() + 2) * EPS
    reward_size = np.add.reduceat(mdp.probabilities * np.abs(mdp.rewards), mdp.offsets[:-1]).reshape(-1, mdp.n_actions)
    bound = 0.0
    run.record(v, None)
    for time in reversed(range(horizon)):
        q = q_from_v(mdp, v, gamma)
        policy[time] = greedy_policy(mdp, q)
        slack = rounding * (reward_size + largest(v))
        following = q.max(axis=1)
        bound = gamma * bound + float(((q + slack).max(axis=1) - (q - slack)[np.arange(len(v)), policy[time]]).max())
        run.record(following, distance(following, v))
        v = following
    if run.tol is not None:
        run.check(v, bound)
    ties = mdp.action_mask & (q + slack >= v[:, None] - 2 * bound)
    trace = run.trace()
    return Solution(
        mdp, gamma, "backward_induction", v, q, bound, **trace, policy=policy, optimal_actions=ties, horizon=horizon
    )


def expected_return(mdp: MDP, table: np.ndarray, time_limit: int) -> float:
    """The undiscounted sum of rewards that a policy expects within `time_limit` steps."""
    problem, presence, total = Problem.of(mdp, 1.0), mdp.start.copy(), 0.0
    stride = max(WORK_PER_CALL // len(mdp.rewards), 1)
    for done in range(0, min(time_limit, 10 * MAX_HORIZON), stride):
        gained, presence = _advance(problem, table.ravel(), presence, min(stride, time_limit - done))
        total += gained
        if done + stride >= time_limit or not presence.any():
            return total
    raise PlanningError(
        f"an episode can outlast {10 * MAX_HORIZON:,} steps, the most that is summed; shorten the time limit"
    )


@compiled
def _advance(problem: Problem, weights: np.ndarray, presence: np.ndarray, steps: int) -> tuple[float, np.ndarray]:
    """Move the distribution over states forward, and add up the rewards on the way."""
    total, following = 0.0, np.empty_like(presence)
    for _ in range(steps):
        following[:] = 0.0
        gained, is_going = 0.0, False
        for state in range(len(presence)):
            if presence[state] < 1e-300:
                continue
            is_going = True
            for row in range(problem.first_row[state], problem.first_row[state + 1]):
                if weights[row] > 0:
                    for at in range(problem.offsets[row], problem.offsets[row + 1]):
                        flow = presence[state] * weights[row] * problem.probabilities[at]
                        gained += flow * problem.rewards[at]
                        if not problem.terminated[at]:
                            following[problem.next_states[at]] += flow
        total += gained
        presence, following = following, presence
        if not is_going:
            break
    return total, presence
