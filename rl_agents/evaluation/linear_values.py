"""V(s) = features(s) . weights for a given policy: the best weights, and those at which TD comes to rest."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from rl_agents.evaluation.scored_env import policy_of
from rl_agents.planning.gradients import observation_rows
from rl_agents.planning.operators import average
from rl_agents.planning.policies import policy_table, uniform_policy
from rl_agents.planning.problem import PlanningError, Problem
from rl_agents.planning.proving.long_run import LongRun
from rl_agents.planning.solving import policy_values
from rl_agents.planning.textbook.horizon import MAX_HORIZON, TOO_LONG
from rl_envs import MDP
from rl_envs.extraction import checked_model

MAX_FEATURES = 5_000
ROUNDING = 1e-13  # singular values below this share of the largest count as 0


@dataclass(frozen=True, eq=False, repr=False)
class LinearValues:
    """A linear approximation of V. Where several weight vectors give the same values, `weights` is one of them."""

    weights: np.ndarray
    v: np.ndarray  # by state
    true_v: np.ndarray
    distribution: np.ndarray  # the share of the behaviour's steps that start in each state
    is_stable: bool  # whether plain SGD with small steps gets here. For TD off the policy, it may diverge instead.

    @property
    def error(self) -> float:
        """The root of the mean squared error, weighted by `distribution`."""
        seen = self.distribution > 0
        return float(np.sqrt(self.distribution[seen] @ (self.v - self.true_v)[seen] ** 2))

    def __repr__(self) -> str:
        weights = np.array2string(self.weights, precision=4, threshold=12)
        return f"LinearValues(weights={weights}, error={self.error:.6g}, is_stable={self.is_stable})"


def best_fit(
    env: Any, features: Any, policy: Any = "uniform", gamma: float = 0.99, *, behaviour: Any = None
) -> LinearValues:
    """The weights with the least squared error to the true values.

    Args:
        env: A Gymnasium env, its id, or an `MDP`. Its time limit counts, since it changes where a learner spends steps.
        features: An array with an agent's row for each observation, or a function from an observation to a vector.
        policy: Whose values are fitted: "uniform", one action, or anything that `evaluate` takes.
        gamma: The discount, from 0 to 1: a reward t steps ahead counts gamma^t times.
        behaviour: The policy whose visits weight the states, in the same forms. By default `policy` itself.
    """
    _, x, _, true_v, shares = _prediction_problem(env, features, policy, gamma, behaviour)
    roots, scales = np.sqrt(shares), _feature_scales(x)
    weights = (
        np.linalg.lstsq(roots[:, None] * x / scales, roots * np.where(shares > 0, true_v, 0.0), ROUNDING)[0] / scales
    )
    return LinearValues(weights, x @ weights, true_v, shares, True)


def td_fixed_point(
    env: Any, features: Any, policy: Any = "uniform", gamma: float = 0.99, *, behaviour: Any = None
) -> LinearValues:
    """The weights at which TD's expected update is 0: X^T D (X - gamma P X) w = X^T D r (Sutton and Barto, 9.4).

    Args:
        env: A Gymnasium env, its id, or an `MDP`. Its time limit counts, since it changes where a learner spends steps.
        features: An array with an agent's row for each observation, or a function from an observation to a vector.
        policy: Whose values are fitted: "uniform", one action, or anything that `evaluate` takes.
        gamma: The discount, from 0 to 1: a reward t steps ahead counts gamma^t times.
        behaviour: The policy whose visits weight the states, in the same forms. By default `policy` itself.
    """
    mdp, x, table, true_v, shares = _prediction_problem(env, features, policy, gamma, behaviour)
    next_features = np.einsum("sa,sak->sk", table, (mdp.continuation_matrix @ x).reshape(*table.shape, -1))
    weighted = x.T * shares
    matrix, target = weighted @ (x - gamma * next_features), weighted @ average(table, mdp.expected_rewards)
    weights, rates = td_solution(matrix, target, x), np.linalg.eigvals(matrix).real
    if (
        np.abs((matrix @ weights - target) / _feature_scales(x)).max()
        > 1e-6 * np.abs(target / _feature_scales(x)).max()
    ):
        raise PlanningError("TD has no fixed point with these features: its equations contradict each other")
    return LinearValues(weights, x @ weights, true_v, shares, bool(rates.min() >= -ROUNDING * np.abs(matrix).max()))


def td_solution(matrix: np.ndarray, target: np.ndarray, x: np.ndarray) -> np.ndarray:
    """A w with A w = b. Each feature is scaled to size 1 first, or a small one would be taken for rounding."""
    scales = _feature_scales(x)
    return np.linalg.lstsq(matrix / np.outer(scales, scales), target / scales, ROUNDING)[0] / scales


def _feature_scales(x: np.ndarray) -> np.ndarray:
    return np.where(x.any(axis=0), np.abs(x).max(axis=0), 1.0)


def feature_table(features: Any, observations: Any, count: int) -> np.ndarray:
    """A row for each of `count` observations, from an array or from a function of `observations`."""
    try:
        table = np.array([features(each) for each in observations] if callable(features) else features, float)
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"features must give a vector of numbers, of one length, for each observation: {error}"
        ) from error
    table = table[:, None] if table.ndim == 1 else table
    if table.ndim != 2 or len(table) != count or not 0 < table.shape[1] <= MAX_FEATURES or not np.isfinite(table).all():
        raise ValueError(
            f"features must be {count:,} rows of 1 to {MAX_FEATURES:,} finite numbers, not of shape {table.shape}"
        )
    return table


def step_shares(mdp: MDP, table: np.ndarray, time_limit: int | None) -> np.ndarray:
    """The share of a long run's steps that start in each state, where each episode is followed by a new one."""
    if time_limit is None:
        chain = LongRun(Problem.of(mdp, 1.0), table.ravel())
        visits = chain.occupancy(mdp.start)
        if (lasting := visits * chain.is_recurrent).any():  # sooner or later an episode never ends
            visits = lasting
        return visits / visits.sum()
    present, visits = mdp.start, np.zeros(mdp.n_states)
    for time in range(time_limit):
        if time == MAX_HORIZON:
            raise PlanningError(TOO_LONG.format(MAX_HORIZON))
        before, present = present, (present[:, None] * table).ravel() @ mdp.continuation_matrix
        visits += before
        if np.abs(present - before).sum() * (time_limit - time) <= 1e-12 * visits.sum():  # no more change can matter
            visits += present * (time_limit - time - 1)
            break
    return visits / visits.sum()


def _prediction_problem(
    env: Any, features: Any, policy: Any, gamma: float, behaviour: Any
) -> tuple[MDP, np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """The model, and by state the features, the policy, its true values, and the behaviour's share of steps."""
    model = checked_model(env, (), None)
    mdp, (rows, count) = model.mdp, observation_rows(model.mdp)
    if callable(features):
        states = np.flatnonzero(mdp.reachable)
        found = feature_table(features, (mdp.observations[state] for state in states.tolist()), len(states))
        x = np.zeros((mdp.n_states, found.shape[1]))
        x[states] = found
    else:
        x = feature_table(features, (), count)[rows]
    table = _policy_by_state(env, mdp, policy, rows, count)
    acting = table if behaviour is None else _policy_by_state(env, mdp, behaviour, rows, count)
    true_v, shares = policy_values(mdp, table, gamma).v, step_shares(mdp, acting, model.time_limit)
    for state in np.flatnonzero((shares > 0) & ((table > 0) & (acting == 0)).any(axis=1))[:1]:
        raise ValueError(f"in {mdp.name_of(state)} the behaviour never takes an action that the policy does")
    if not np.isfinite(true_v[shares > 0]).all():
        raise PlanningError("the policy's values are not finite, so nothing can fit them. Use gamma < 1")
    return mdp, x, table, true_v, shares


def _policy_by_state(env: Any, mdp: MDP, policy: Any, rows: np.ndarray, count: int) -> np.ndarray:
    if isinstance(policy, str) and policy == "uniform":
        return uniform_policy(mdp.action_mask)
    if isinstance(policy, int | np.integer):
        return policy_table(mdp, np.full(mdp.n_states, mdp.actions.number_of(policy)))
    if isinstance(policy, list | tuple | np.ndarray) and len(policy) == count:
        return policy_table(mdp, np.asarray(policy)[rows])
    return policy_table(mdp, policy_of(policy, env))
