"""Approximate value iteration, Q <- A(T* Q), with the bounds that theory gives for it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from rl_agents.planning.operators import greedy_policy, optimality_operator_q
from rl_agents.planning.problem import PlanningError
from rl_agents.planning.request import MAX_SWEEPS, distance
from rl_agents.planning.solving import optimum, policy_values
from rl_envs import get_mdp
from rl_envs.model.checks import MAX_REWARD
from rl_envs.utils.arguments import check_count, check_number

Approximator = Callable[[np.ndarray], np.ndarray]  # (S, A) targets, -inf where unavailable -> (S, A) fitted values


class _PerAction:
    """Fits each action's column on the states in which that action is available."""

    def __init__(self, features: Any) -> None:
        self.features = np.asarray(features)

    def __call__(self, targets: np.ndarray) -> np.ndarray:
        if len(self.features) != len(targets):
            raise ValueError(
                f"{type(self).__name__} describes {len(self.features)} states; the model has {len(targets)}"
            )
        fitted = np.full(targets.shape, -np.inf)
        for action, known in enumerate(np.isfinite(targets).T):
            if known.any():
                fitted[known, action] = self.fit(self.features[known], targets[known, action])
        return fitted

    def fit(self, features: np.ndarray, targets: np.ndarray) -> np.ndarray:
        raise NotImplementedError


class Aggregation(_PerAction):
    """States with the same label share the mean of their values.

    Args:
        features: (S,) labels, which say what group each state is in.
    """

    def fit(self, features: np.ndarray, targets: np.ndarray) -> np.ndarray:
        groups = np.unique(features, return_inverse=True)[1]
        return (np.bincount(groups, targets) / np.bincount(groups))[groups]


class LinearFit(_PerAction):
    """Least squares, for each action apart.

    Args:
        features: (S, k) array, with k numbers that describe each state.
    """

    def fit(self, features: np.ndarray, targets: np.ndarray) -> np.ndarray:
        return features @ np.linalg.lstsq(features, targets)[0]


class Regression(_PerAction):
    """Any scikit-learn regressor, for each action apart.

    Args:
        features: (S, k) array, with k numbers that describe each state.
        regressor: An unfitted regressor, such as `DecisionTreeRegressor()`. Each fit uses a fresh copy.
    """

    def __init__(self, features: Any, regressor: Any) -> None:
        super().__init__(features)
        self.regressor = regressor

    def fit(self, features: np.ndarray, targets: np.ndarray) -> np.ndarray:
        from sklearn.base import clone

        return clone(self.regressor).fit(features, targets).predict(features)


@dataclass(frozen=True, eq=False)
class Approximation:
    """The outcome of approximate value iteration. All errors are sup norms, and e is `approximation_error`."""

    q: np.ndarray
    policy: np.ndarray
    approximation_errors: np.ndarray  # |A(T* Q) - T* Q| in each sweep
    approximation_error: float  # the largest of those
    q_errors: np.ndarray  # |Q* - Q| at the start and after each sweep
    q_error: float  # the last of those
    limit_bound: float  # e / (1 - gamma), which bounds `q_error` in the limit
    q_error_bound: float  # the same after n sweeps: it adds gamma^n times the first error
    policy_loss: float  # |Q* - Q_policy|
    policy_loss_bound: float  # 2 gamma |Q* - Q| / (1 - gamma)


def approximate_value_iteration(
    env: Any, approximator: Approximator, gamma: float = 0.99, sweeps: int = 200
) -> Approximation:
    """Run Q <- A(T* Q) from Q = 0, and measure it against the exact answer.

    Args:
        env: A Gymnasium env, its id, or an `MDP`.
        approximator: A, a function from (S, A) targets to the (S, A) values that fit them, such as a `LinearFit`, an
            `Aggregation` or a `Regression`. Targets are -inf for unavailable actions.
        gamma: The discount, from 0 to below 1.
        sweeps: How many times to update and fit Q.
    """
    mdp, sweeps = get_mdp(env), check_count("sweeps", sweeps, 1, MAX_SWEEPS)
    if check_number("gamma", gamma, 0, 1) == 1:
        raise ValueError("the bounds of approximate value iteration need gamma < 1")
    best, q = optimum(mdp, gamma), np.where(mdp.action_mask, 0.0, -np.inf)
    fit_errors, q_errors = [], [distance(best.q, q)]
    for sweep in range(1, sweeps + 1):
        targets = optimality_operator_q(mdp, q, gamma)
        fitted = np.asarray(approximator(targets.copy()), dtype=float)
        if fitted.shape != q.shape:
            raise ValueError(f"the approximator must return shape {q.shape}, not {fitted.shape}")
        if not (np.abs(fitted[mdp.action_mask]) < MAX_REWARD).all():
            raise PlanningError(f"approximate value iteration diverged in sweep {sweep}")
        q = np.where(mdp.action_mask, fitted, -np.inf)
        fit_errors.append(distance(q, targets))
        q_errors.append(distance(best.q, q))
    policy, limit = greedy_policy(mdp, q), max(fit_errors) / (1 - gamma)
    return Approximation(
        q=q,
        policy=policy,
        approximation_errors=np.array(fit_errors),
        approximation_error=max(fit_errors),
        q_errors=np.array(q_errors),
        q_error=q_errors[-1],
        limit_bound=limit,
        q_error_bound=limit + gamma**sweeps * q_errors[0],
        policy_loss=distance(best.q, policy_values(mdp, policy, gamma).q),
        policy_loss_bound=2 * gamma * q_errors[-1] / (1 - gamma),
    )
