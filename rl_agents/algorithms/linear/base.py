"""The base classes of the agents that learn a policy's state values as V(s) = features(s) . weights."""

from typing import Annotated, Any

import numpy as np
from pydantic import Field, model_validator

from rl_agents.algorithms.prediction.given_policies import (
    POLICIES,
    PoliciesConfig,
    as_table,
    draw_action,
    mask_policies,
)
from rl_agents.algorithms.tables import table_columns
from rl_agents.core.numbering import ByDigits
from rl_agents.core.schedules import RobbinsMonro, Schedule
from rl_agents.core.search import Between
from rl_agents.evaluation.linear_values import MAX_FEATURES, feature_table
from rl_agents.planning import policy_values
from rl_agents.training.agent import Agent
from rl_agents.training.encoding.rows import RowEncoder
from rl_agents.training.limits import check_table_size
from rl_agents.training.steps import Diverged, Transition, td_target
from rl_envs import MDP
from rl_envs.model.checks import MAX_REWARD


class LinearPredictor(Agent):
    """`x` has the features of each row. A step off the policy counts `ratio` = pi(a | s) / behaviour(a | s) times."""

    class Config(PoliciesConfig):
        features: Any = Field(
            None,
            frozen=True,
            description="An array with a row for each observation, or a function from an observation to a vector. By "
            "default one-hot, which gives a table.",
        )

    weights: Any
    policy: Any
    behaviour: Any
    evaluates_policy = True

    def init(self) -> None:
        numbering = self.observation_encoder.numbering
        if not isinstance(numbering, ByDigits) and (self.discretiser is None or callable(self.features)):
            raise ValueError(
                f"{type(self).__name__} needs Discrete observations, or tuples of those; or else a discretiser, with "
                "features as an array by cell"
            )
        if self.features is None and numbering.size > MAX_FEATURES:
            raise ValueError(
                f"one-hot features of {numbering.size:,} observations are too many; pass features=, or use TD0"
            )
        features = np.eye(numbering.size) if self.features is None else self.features
        self.x = feature_table(features, numbering.observations() if callable(features) else (), numbering.size)
        check_table_size("the features", self.x.size)
        self.visits = np.zeros((numbering.size, self.n_actions), np.int64)
        self.policy = "uniform" if self.policy is None else self.policy  # assigning turns it into a table
        self.behaviour = self.behaviour
        self.before_learning()

    def before_learning(self) -> None:
        for row in np.flatnonzero(((self.policy > 0) & (self.acting == 0)).any(axis=1))[:1]:
            raise ValueError(f"in state {row} the behaviour never takes an action that the policy does")

    @property
    def acting(self) -> np.ndarray:
        """The policy that chooses the actions in training."""
        return self.policy if self.behaviour is None else self.behaviour

    def members(self) -> dict[str, Any]:
        return super().members() | {"acting": self.acting}

    def act(self, state: int, time: int) -> int:
        return draw_action(self.acting, state, self.rng)

    def make_step(self, transition: Transition) -> Transition:
        self.visits[transition.state, transition.action] += 1
        return transition

    @property
    def v(self) -> np.ndarray:
        """The estimate for each row."""
        return self.x @ self.weights

    def ratio(self, step: Transition) -> float:
        return self.policy[step.state, step.action] / self.acting[step.state, step.action]

    def rows(self, observations: Any) -> np.ndarray:
        """The row of `x`, `v` and `policy` for each of a batch of observations."""
        return self.observation_encoder.rows(observations)

    def action_probabilities(self, observations: Any, deterministic: bool = False) -> np.ndarray:
        return self.policy[self.rows(observations)]

    def true_q(self, mdp: MDP) -> np.ndarray:
        """The policy's exact (S, A) Q-values."""
        return policy_values(mdp, self.policy[self.observation_encoder.rows_of_model(mdp)], self.gamma).q

    def apply_masks(self, rows: Any, masks: np.ndarray) -> None:
        mask_policies(self, rows, masks)

    def history_columns(self) -> dict[str, float]:
        return table_columns(self.visits)

    def __setattr__(self, name: str, value: Any) -> None:
        super().__setattr__(name, as_table(value, self) if name in POLICIES and value is not None else value)

    def _make_encoder(self, saved: dict[str, Any] | None) -> RowEncoder:
        return RowEncoder(self, self.discretiser, saved)


class SGDPredictor(LinearPredictor):
    """One that moves its `weights` a little after each step. A schedule counts all steps, not those of one state."""

    class Config(LinearPredictor.Config):
        learning_rate: Annotated[Schedule, Between(1e-4, 1.0, log=True)] = Field(
            RobbinsMonro(offset=2_000, power=0.75, start=0.1),
            description="The step size: how far each update moves towards its target. A number or a schedule.",
        )
        normalise: bool = Field(
            True,
            description="Divide the step size by the largest of the features' squared length times the ratio. If you "
            "give a learning_rate this is off by default, which is the book's rule.",
        )
        initial_weights: Any = Field(
            0.0, frozen=True, description="The weights before any learning: a number, or one for each feature."
        )

        @model_validator(mode="before")
        @classmethod
        def _as_in_the_book(cls, data: Any) -> Any:
            return {"normalise": data.get("learning_rate") is None} | data

    def init(self) -> None:
        super().init()
        first = np.asarray(self.initial_weights, float)
        if first.shape not in ((), self.x.shape[1:]) or not np.isfinite(first).all():
            raise ValueError(f"initial_weights must be a finite number or {self.x.shape[1]} of them")
        self.weights = np.full(self.x.shape[1], first)

    def before_learning(self) -> None:
        super().before_learning()
        ratios = np.divide(self.policy, self.acting, out=np.ones(self.policy.shape), where=self.acting > 0)
        self.largest_step = float(((self.x**2).sum(axis=1) * ratios.max(axis=1)).max()) or 1.0

    def step_size(self, step: Transition) -> float:
        return self.schedules.learning_rate.at(step.time, step.time + 1) / (
            self.largest_step if self.normalise else 1.0
        )

    def dot(self, weights: np.ndarray, state: int) -> float:
        total = 0.0
        for at in range(len(weights)):
            total += weights[at] * self.x[state, at]
        return total

    def add(self, weights: np.ndarray, state: int, amount: float) -> None:
        """weights += amount x(state)"""
        for at in range(len(weights)):
            weights[at] += amount * self.x[state, at]

    def error(self, step: Transition) -> float:
        """delta = r + gamma V(s') - V(s)"""
        target = td_target(step.reward, step.terminated, self.gamma, self.dot(self.weights, step.next_state))
        if not abs(target) < MAX_REWARD:
            raise Diverged
        return target - self.dot(self.weights, step.state)
