"""What all agents that act on learnt Q-values share: schedules, and turning values into a policy."""

from typing import Any

import numpy as np

from rl_agents.learning.behaviour import behaviour_probabilities, greedy_probabilities
from rl_agents.learning.learner import Learner
from rl_agents.learning.schedules import BY_VISITS, Linear, RobbinsMonro, as_schedule, value_at
from rl_agents.learning.stepping import Curves


class Diverged(ArithmeticError):
    """The learnt values have left the range of float64."""


class QAgent(Learner):
    """Acts at random with probability `epsilon`; otherwise greedily or, given a `temperature`, by softmax.

    These and `learning_rate` are numbers or schedules. DQN's three `exploration_*` settings also set epsilon.
    """

    default_learning_rate: Any = RobbinsMonro(offset=100)
    default_epsilon: Any = Linear(1.0, 0.1, fraction=0.5)

    def __init__(
        self,
        *args: Any,
        learning_rate: Any = None,
        epsilon: Any = None,
        temperature: Any = None,
        exploration_initial_eps: float | None = None,
        exploration_final_eps: float | None = None,
        exploration_fraction: float | None = None,
        **options: Any,
    ) -> None:
        super().__init__(*args, **options)
        as_in_dqn = {"start": exploration_initial_eps, "end": exploration_final_eps, "fraction": exploration_fraction}
        if as_in_dqn := {name: value for name, value in as_in_dqn.items() if value is not None}:
            if epsilon is not None:
                raise ValueError("give either epsilon or the exploration_* settings")
            epsilon = {"kind": "Linear", "start": 1.0, "end": 0.05, "fraction": 0.1, **as_in_dqn}
        if epsilon is None:
            epsilon = self.default_epsilon if temperature is None else 0.0
        self.learning_rate = self.default_learning_rate if learning_rate is None else learning_rate
        self.epsilon, self.temperature = epsilon, temperature or 0.0
        self._plan_run()

    def action_values(self, observations: Any) -> np.ndarray:
        """(n, A) Q-values for a batch of observations."""
        raise NotImplementedError

    def action_probabilities(self, observations: Any, deterministic: bool = False) -> np.ndarray:
        return self._masked_probabilities(observations, deterministic, self._masks.of(observations))

    def _masked_probabilities(self, observations: Any, deterministic: bool, masks: np.ndarray) -> np.ndarray:
        values = np.where(masks, self.action_values(observations), -np.inf)
        if not (values.max(axis=1) < np.inf).all():
            raise self._diverged()
        if deterministic:
            return greedy_probabilities(values)
        curves = self._curves.epsilon, self._curves.temperature
        by_visits = any(curve.kind == BY_VISITS for curve in curves)
        counts = 1 + (self._state_visits(observations) if by_visits else np.zeros(len(values)))
        settings = (np.reshape(value_at(curve, self.num_timesteps, counts), (-1, 1)) for curve in curves)  # type: ignore[arg-type]
        return behaviour_probabilities(values, *settings)

    @property
    def exploration_rate(self) -> float:
        """Epsilon now, in a state that has not been visited."""
        return value_at(self._curves.epsilon, self.num_timesteps, 1)

    def _state_visits(self, observations: Any) -> np.ndarray:
        raise NotImplementedError

    def _plan_run(self) -> None:
        self.learning_rate = as_schedule("learning_rate", self.learning_rate)
        self.epsilon = as_schedule("epsilon", self.epsilon)
        self.temperature = as_schedule("temperature", self.temperature, high=np.inf)
        schedules = self.learning_rate, self.epsilon, self.temperature
        self._curves = Curves(float(self.gamma), *(each.curve(self._total_timesteps) for each in schedules))

    def _diverged(self) -> Diverged:
        return Diverged(f"{type(self).__name__}'s values diverged by step {self.num_timesteps:,}; lower learning_rate")

    def _settings(self) -> dict[str, Any]:
        return {
            **super()._settings(),
            **{name: getattr(self, name) for name in ("learning_rate", "epsilon", "temperature")},
        }
