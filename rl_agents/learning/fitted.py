"""Fitted Q-iteration: Q <- fit(r + gamma max Q(s')) on all the transitions gathered, with any regressor."""

from typing import Any

import numpy as np
from gymnasium import spaces

from rl_agents.extras import import_extra
from rl_agents.learning.agent import NEEDS_CODE
from rl_agents.learning.behaviour import choose
from rl_agents.learning.lanes import Move
from rl_agents.learning.python_driver import Episode
from rl_agents.learning.q_agent import QAgent
from rl_agents.learning.schedules import BY_VISITS, value_at
from rl_envs.model.checks import MAX_REWARD, check_count
from rl_envs.model.spaces import unbatch

COLUMNS = ("inputs", "actions", "rewards", "next_inputs", "next_masks", "terminated")


class FittedQIteration(QAgent):
    """`regressor` is any scikit-learn regressor, by default extremely randomised trees; each action gets a clone.

    Q is a function of the transitions alone: `iterations` rounds from 0, at the end of `learn`. The agent gathers
    them at random, unless `epsilon` is lowered; then it acts on a Q that is refitted every `refit_every` steps.
    """

    default_epsilon = 1.0

    def __init__(
        self, *args: Any, regressor: Any = None, iterations: int = 50, refit_every: int = 5_000, **options: Any
    ) -> None:
        if options.get("learning_rate") is not None:
            raise ValueError("FittedQIteration refits from scratch, and takes no learning_rate")
        super().__init__(*args, **options)
        if BY_VISITS in (self._curves.epsilon.kind, self._curves.temperature.kind):
            raise ValueError("FittedQIteration counts no visits, so it cannot explore by RobbinsMonro")
        ensemble = import_extra("sklearn.ensemble", "FittedQIteration")
        self.regressor = regressor
        self._template = ensemble.ExtraTreesRegressor(10, min_samples_leaf=3) if regressor is None else regressor
        self.iterations = check_count("iterations", iterations, 1, 100_000)
        self.refit_every = check_count("refit_every", refit_every)
        self._fit_seed = int(self._rng.integers(2**31))
        self._transitions: list[tuple[Any, ...]] = []
        self._fits: dict[str, tuple[int, list[Any]]] = {}

    def action_values(self, observations: Any) -> np.ndarray:
        inputs = np.array([self._perceive(each, None)[0] for each in unbatch(observations)])
        return self._predict(self._fitted("latest", len(self._transitions)), inputs)

    def _perceive(self, observation: Any, mask: Any) -> tuple[np.ndarray, np.ndarray]:
        self._masks.note(observation, mask)
        inputs = np.array(spaces.flatten(self.observation_space, observation), dtype=np.float32)
        return inputs, np.ones(self.n_actions, bool) if mask is None else np.array(mask, bool)

    def _choose(self, state: tuple[np.ndarray, np.ndarray]) -> int:
        epsilon, temperature = (value_at(curve, self.num_timesteps, 1) for curve in self._curves[2:])
        explore, values = self._rng.random(), np.zeros((1, self.n_actions))
        if explore >= epsilon:
            count = len(self._transitions)
            values = self._predict(self._fitted("acting", count - count % self.refit_every), state[0][None])
        return choose(np.where(state[1], values, -np.inf), 0, epsilon, temperature, explore, self._rng.random())

    def _learn_from(self, env_index: int, episode: Episode, move: Move, next_state: Any) -> int:
        self._transitions.append((episode.state[0], episode.action, move.reward, *next_state, move.terminated))
        return self._choose(next_state)

    def _catch_up(self) -> None:
        self._fitted("latest", len(self._transitions))

    def _fitted(self, purpose: str, count: int) -> list[Any]:
        known = next((fit for fit in self._fits.values() if fit[0] == count), None)
        self._fits[purpose] = known or (count, self._iterate(count))
        return self._fits[purpose][1]

    def _iterate(self, count: int) -> list[Any]:
        models: list[Any] = [None] * self.n_actions
        if count:
            inputs, actions, rewards, next_inputs, next_masks, terminated = self._columns(count)
            taken = [actions == action for action in range(self.n_actions)]
            for _ in range(self.iterations):
                ahead = np.where(next_masks, self._predict(models, next_inputs), -np.inf).max(axis=1)
                targets = rewards + self.gamma * np.where(terminated, 0.0, ahead)
                if not (np.abs(targets) < MAX_REWARD).all():
                    raise self._diverged()
                models = [
                    self._new_regressor().fit(inputs[rows], targets[rows]) if rows.any() else None for rows in taken
                ]
        return models

    def _new_regressor(self) -> Any:
        from sklearn.base import clone

        regressor = clone(self._template)
        unseeded = [
            name for name, value in regressor.get_params().items() if name.endswith("random_state") and value is None
        ]
        return regressor.set_params(**dict.fromkeys(unseeded, self._fit_seed))

    def _predict(self, models: list[Any], inputs: np.ndarray) -> np.ndarray:
        return np.column_stack([np.zeros(len(inputs)) if model is None else model.predict(inputs) for model in models])

    def _columns(self, count: int) -> list[np.ndarray]:
        return [np.array([transition[at] for transition in self._transitions[:count]]) for at in range(len(COLUMNS))]

    def _settings(self) -> dict[str, Any]:
        own = {"regressor": None if self.regressor is None else NEEDS_CODE, "iterations": self.iterations}
        return {**super()._settings(), **own, "refit_every": self.refit_every, "learning_rate": None}

    def _arrays(self) -> dict[str, np.ndarray]:
        return super()._arrays() | dict(zip(COLUMNS, self._columns(len(self._transitions)), strict=True))

    def _progress(self) -> dict[str, Any]:
        return {**super()._progress(), "fit_seed": self._fit_seed}

    def _restore(self, progress: dict[str, Any], arrays: dict[str, np.ndarray]) -> None:
        self._transitions = list(zip(*(arrays[name] for name in COLUMNS), strict=True))
        self._fit_seed = progress["fit_seed"]
        super()._restore(progress, arrays)
