"""Fitted Q-iteration (Ernst and others, 2005): Q <- fit(r + gamma max Q(s')), on all transitions."""

from typing import Any

import numpy as np
from pydantic import Field

from rl_agents.core.config import Count
from rl_agents.core.extras import import_extra
from rl_agents.core.schedules import BY_VISITS, Constant, ShareSchedule
from rl_agents.training.acting import choose
from rl_agents.training.agent import Agent
from rl_agents.training.algorithm import Diverged, Transition
from rl_agents.training.configs import ExplorationConfig
from rl_agents.training.encodings import Features
from rl_envs.model.checks import MAX_REWARD

COLUMNS = ("inputs", "actions", "rewards", "next_inputs", "next_masks", "terminated")


class FittedQIteration(Agent):
    """Q is a function of the transitions alone: `iterations` rounds from 0, at the end of `learn`.

    The agent gathers them at random, unless `epsilon` is lowered.
    """

    class Config(ExplorationConfig):
        regressor: Any = Field(None, description="From scikit-learn, cloned for each action. By default extra trees.")
        iterations: Count = Field(50, le=100_000, description="Rounds of one fit.")
        refit_every: Count = Field(5_000, description="Steps between the fits that it acts on.")
        epsilon: ShareSchedule = Constant(1.0)

    can_compile, not_saved = False, ("_fits",)

    def init(self) -> None:
        import_extra("sklearn.ensemble", "FittedQIteration")
        if BY_VISITS in (self.curves.epsilon.kind, self.curves.temperature.kind):
            raise ValueError("FittedQIteration counts no visits, so it cannot explore by RobbinsMonro")
        self.fit_seed, self.size = int(self.rng.integers(2**31)), 0
        vars(self).update(dict.fromkeys(COLUMNS, np.empty(0)))  # the first `size` rows of each are in use
        self._fits: dict[str, tuple[Any, list[Any]]] = {}

    def act(self, state: Features, time: int) -> int:
        epsilon, explore, values = self.curves.epsilon.at(time), self.rng.random(), np.zeros((1, self.n_actions))
        if explore >= epsilon:
            values = self._predict(self._fitted("acting", self.size - self.size % self.refit_every), state.values[None])
        values = np.where(state.available, values, -np.inf)
        return choose(values, 0, epsilon, self.curves.temperature.at(time), explore, self.rng.random())

    def update(self, step: Transition) -> None:
        before, after = step.state.values.astype(np.float32), step.next_state.values.astype(np.float32)
        row = before, step.action, step.reward, after, step.next_state.available, step.terminated
        for name, value in zip(COLUMNS, row, strict=True):
            if self.size == len(column := vars(self)[name]):
                room = np.zeros((self.size + 1, *np.shape(value)), np.asarray(value).dtype)
                column = vars(self)[name] = np.concatenate([column, room]) if self.size else room
            column[self.size] = value
        self.size += 1

    def after_learning(self) -> None:
        self._fitted("latest", self.size)

    def action_values(self, observations: Any) -> np.ndarray:
        """(n, A) Q-values for a batch of observations."""
        seen = self._encoded(observations)
        return self._predict(self._fitted("latest", self.size), seen.values)

    def _fitted(self, purpose: str, count: int) -> list[Any]:
        key = count, self.gamma, self.iterations, id(self.regressor)
        known = next((fit for fit in self._fits.values() if fit[0] == key), None)
        self._fits[purpose] = known or (key, self._iterate(count))
        return self._fits[purpose][1]

    def _iterate(self, count: int) -> list[Any]:
        models: list[Any] = [None] * self.n_actions
        inputs, actions, rewards, next_inputs, next_masks, terminated = (vars(self)[name][:count] for name in COLUMNS)
        taken = [actions == action for action in range(self.n_actions)]
        for _ in range(self.iterations if count else 0):
            ahead = np.where(next_masks, self._predict(models, next_inputs), -np.inf).max(axis=1)
            targets = rewards + self.gamma * np.where(terminated, 0.0, ahead)
            if not (np.abs(targets) < MAX_REWARD).all():
                raise Diverged(f"FittedQIteration's values diverged on {count:,} transitions; try another regressor")
            models = [self._new_regressor().fit(inputs[rows], targets[rows]) if rows.any() else None for rows in taken]
        return models

    def _new_regressor(self) -> Any:
        from sklearn.base import clone
        from sklearn.ensemble import ExtraTreesRegressor

        regressor = ExtraTreesRegressor(10, min_samples_leaf=3) if self.regressor is None else clone(self.regressor)
        unseeded = [
            name for name, value in regressor.get_params().items() if name.endswith("random_state") and value is None
        ]
        return regressor.set_params(**dict.fromkeys(unseeded, self.fit_seed))

    def _predict(self, models: list[Any], inputs: np.ndarray) -> np.ndarray:
        inputs = inputs.astype(np.float32, copy=False)
        return np.column_stack([np.zeros(len(inputs)) if model is None else model.predict(inputs) for model in models])
