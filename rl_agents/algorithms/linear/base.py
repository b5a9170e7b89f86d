"""Agents that learn a policy's state values as V(s) = features(s) . weights."""

from typing import Annotated, Any

import numpy as np
from pydantic import Field, model_validator

from rl_agents.algorithms.prediction.base import Predictor
from rl_agents.core.numbering import ByDigits
from rl_agents.core.schedules import RobbinsMonro, Schedule
from rl_agents.core.search import Between
from rl_agents.evaluation.linear_values import MAX_FEATURES, feature_table
from rl_agents.training.algorithm import Diverged, Step, check_table_size, td_target
from rl_envs.model.checks import MAX_REWARD


class LinearPredictor(Predictor):
    """`x` has the features of each row. A step off the policy counts `ratio` = pi(a | s) / behaviour(a | s) times."""

    class Config(Predictor.Config):
        features: Any = Field(
            None,
            frozen=True,
            description="An array with a row for each observation, or a function from an observation to a vector. By "
            "default one-hot, which gives a table.",
        )

    weights: Any

    def init(self) -> None:
        if not isinstance(self.numbering, ByDigits) and (self.discretiser is None or callable(self.features)):
            raise ValueError(
                f"{type(self).__name__} needs Discrete observations, or tuples of those; or else a discretiser, with "
                "features as an array by cell"
            )
        if self.features is None and len(self.q) > MAX_FEATURES:
            raise ValueError(
                f"one-hot features of {len(self.q):,} observations are too many; pass features=, or use TD0"
            )
        features = np.eye(len(self.q)) if self.features is None else self.features
        self.x = feature_table(features, self.numbering.observations() if callable(features) else (), len(self.q))
        check_table_size("the features", self.x.size)
        super().init()

    def before_learning(self) -> None:
        super().before_learning()
        for row in np.flatnonzero(((self.policy > 0) & (self.acting == 0)).any(axis=1))[:1]:
            raise ValueError(f"in state {row} the behaviour never takes an action that the policy does")

    @property
    def v(self) -> np.ndarray:
        """The estimate for each row."""
        return self.x @ self.weights

    def ratio(self, step: Step) -> float:
        return self.policy[step.state, step.action] / self.acting[step.state, step.action]

    def action_values(self, observations: Any) -> Any:
        """None: it learns no Q.

        Args:
            observations: A batch of n observations, stacked as a vector env would.
        """

    def _true_values(self) -> tuple[Any, np.ndarray]:
        return (), np.empty(0)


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
        ratios = np.divide(self.policy, self.acting, out=np.ones(self.q.shape), where=self.acting > 0)
        self.largest_step = float(((self.x**2).sum(axis=1) * ratios.max(axis=1)).max()) or 1.0

    def step_size(self, step: Step) -> float:
        return self.curves.learning_rate.at(step.time, step.time + 1) / (self.largest_step if self.normalise else 1.0)

    def dot(self, weights: np.ndarray, state: int) -> float:
        total = 0.0
        for at in range(len(weights)):
            total += weights[at] * self.x[state, at]
        return total

    def add(self, weights: np.ndarray, state: int, amount: float) -> None:
        """weights += amount x(state)"""
        for at in range(len(weights)):
            weights[at] += amount * self.x[state, at]

    def error(self, step: Step) -> float:
        """delta = r + gamma V(s') - V(s)"""
        target = td_target(step.reward, step.terminated, self.gamma, self.dot(self.weights, step.next_state))
        if not abs(target) < MAX_REWARD:
            raise Diverged
        return target - self.dot(self.weights, step.state)
