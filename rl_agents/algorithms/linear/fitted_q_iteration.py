"""Fitted Q-iteration (Ernst and others, 2005): Q <- fit(r + gamma max Q(s')), on all transitions."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from pydantic import Field

from rl_agents.algorithms.configs import ExplorationConfig
from rl_agents.core.action_selection import choose
from rl_agents.core.config import Count
from rl_agents.core.extras import import_extra
from rl_agents.core.schedules import Constant, ShareSchedule
from rl_agents.training.agent import Agent
from rl_agents.training.encoding.features import Features
from rl_agents.training.steps import Diverged, Transition
from rl_envs.model.checks import MAX_REWARD
from rl_envs.utils.spaces import as_batch

COLUMNS = ("inputs", "actions", "rewards", "next_inputs", "next_masks", "terminated")
FIRST_STAGE = 1_000  # transitions
MIN_REFIT_ITERATIONS = 5


class Fit(NamedTuple):
    size: int  # it has seen the first so many transitions
    models: list[Any]  # a regressor for each action, or None where the action was never taken


class FittedQIteration(Agent):
    """Q is fitted in stages, each of which goes on from the one before with an eighth more of the transitions.

    The stages are fixed, and a fit to all transitions goes on from the last stage without changing it. So Q is a
    function of the transitions alone: scoring does not change a run, and a loaded agent finds the same Q again.

    The agent gathers them at random, unless `epsilon` is lowered.
    """

    class Config(ExplorationConfig):
        regressor: Any = Field(None, description="From scikit-learn, cloned for each action. By default extra trees.")
        iterations: Count = Field(
            50, le=100_000, description="Rounds of the first fit, and of the first to see a goal."
        )
        refit_iterations: Count | None = Field(
            None,
            le=100_000,
            description="Rounds of each other fit; by default a tenth of `iterations`, and at least 5. "
            "With as many as `iterations`, there are no stages: each fit starts from Q = 0.",
        )
        refit_every: Count = Field(5_000, description="Steps between the fits that it acts on.")
        epsilon: ShareSchedule = Constant(1.0)

    can_compile, not_saved = False, ("_fits", "_fitted_with")
    is_off_policy = True

    def init(self) -> None:
        import_extra("sklearn.ensemble", "FittedQIteration")
        self.after_change("epsilon")
        self.fit_seed, self.size = int(self.rng.integers(2**31)), 0
        vars(self).update(dict.fromkeys(COLUMNS, np.empty(0)))  # the first `size` rows of each are in use
        # The first transition sets this. An agent that was saved before there were stages thus keeps its answers.
        self.has_stages = False
        self._fits: dict[str, Fit] = {}
        self._fitted_with: tuple[Any, ...] = ()

    def act(self, state: Features, time: int) -> int:
        epsilon, explore, values = self.schedules.epsilon.at(time), self.rng.random(), np.zeros((1, self.n_actions))
        if explore >= epsilon:
            values = self._predict(self._fitted("acting", self.size - self.size % self.refit_every), state.values[None])
        values = np.where(state.available, values, -np.inf)
        return choose(values, 0, epsilon, self.schedules.temperature.at(time), explore, self.rng.random())

    def update(self, step: Transition) -> None:
        before, after = step.state.values.astype(np.float32), step.next_state.values.astype(np.float32)
        row = before, step.action, step.reward, after, step.next_state.available, step.terminated
        for name, value in zip(COLUMNS, row, strict=True):
            if self.size == len(column := vars(self)[name]):
                room = np.zeros((self.size + 1, *np.shape(value)), np.asarray(value).dtype)
                column = vars(self)[name] = np.concatenate([column, room]) if self.size else room
            column[self.size] = value
        self.has_stages |= self.size == 0
        self.size += 1

    def after_learning(self) -> None:
        self._fitted("latest", self.size)

    def action_values(self, observations: Any) -> np.ndarray:
        """(n, A) Q-values for a batch of observations.

        Args:
            observations: A batch of n observations, stacked as a vector env would.
        """
        slots = self.observation_encoder.slots_for_batch(as_batch(self.observation_space, observations)[0])
        return self._predict(self._fitted("latest", self.size), slots.values)

    def after_change(self, name: str) -> None:
        if self.schedules.epsilon.counts_visits() or self.schedules.temperature.counts_visits():
            raise ValueError("FittedQIteration counts no visits, so it cannot explore by RobbinsMonro")

    def _fitted(self, purpose: str, count: int) -> list[Any]:
        """The models for the first `count` transitions. The last fit for each purpose is kept."""
        parameters = None if self.regressor is None else self.regressor.get_params()  # they can be set in place
        settings = self.gamma, self.iterations, self.refit_iterations, self.regressor, parameters
        if settings != self._fitted_with:
            self._fits, self._fitted_with = {}, settings
        known = next((fit for fit in self._fits.values() if fit.size == count), None)
        self._fits[purpose] = known or self._fit_in_stages(count)
        return self._fits[purpose].models

    def _fit_in_stages(self, count: int) -> Fit:
        nothing = Fit(0, [None] * self.n_actions)
        rounds = self.refit_iterations or max(self.iterations // 10, MIN_REFIT_ITERATIONS)
        if not self.has_stages or rounds >= self.iterations:
            return self._iterate(nothing, count, self.iterations)

        def go_on(start: Fit, size: int) -> Fit:
            return self._iterate(start, size, self.iterations if self._needs_full_fit(start.size, size) else rounds)

        stage = self._fits.get("stage", nothing)
        stage = stage if stage.size < count else nothing
        for size in _stage_sizes(count):
            if size > stage.size:
                stage = self._fits["stage"] = go_on(stage, size)
        return go_on(stage, count)

    def _needs_full_fit(self, seen: int, count: int) -> bool:
        """Whether these are the first transitions, or the first to find a goal. A few rounds would not carry it far."""
        columns = self.rewards, self.terminated
        return not seen or any((each[:seen] == each[0]).all() and (each[:count] != each[0]).any() for each in columns)

    def _iterate(self, start: Fit, count: int, rounds: int) -> Fit:
        models = start.models
        inputs, actions, rewards, next_inputs, next_masks, terminated = (vars(self)[name][:count] for name in COLUMNS)
        taken = [actions == action for action in range(self.n_actions)]
        for _ in range(rounds if count else 0):
            ahead = np.where(next_masks, self._predict(models, next_inputs), -np.inf).max(axis=1)
            targets = rewards + self.gamma * np.where(terminated, 0.0, ahead)
            if not (np.abs(targets) < MAX_REWARD).all():
                raise Diverged(f"FittedQIteration's values diverged on {count:,} transitions; try another regressor")
            models = [self._new_regressor().fit(inputs[rows], targets[rows]) if rows.any() else None for rows in taken]
        return Fit(count, models)

    def _new_regressor(self) -> Any:
        from sklearn.base import clone
        from sklearn.ensemble import ExtraTreesRegressor

        regressor = ExtraTreesRegressor(10, min_samples_leaf=3) if self.regressor is None else clone(self.regressor)
        unseeded = [
            name for name, value in regressor.get_params().items() if name.endswith("random_state") and value is None
        ]
        return regressor.set_params(**dict.fromkeys(unseeded, self.fit_seed))

    def _predict(self, models: list[Any], inputs: np.ndarray) -> np.ndarray:
        inputs = np.ascontiguousarray(inputs, np.float32)
        values = np.zeros((len(inputs), self.n_actions))
        for action, model in enumerate(models):
            if model is not None and self.regressor is None:
                # The same numbers as the forest's `predict`, whose overhead would be most of the time spent acting.
                values[:, action] = sum(tree.tree_.predict(inputs).ravel() for tree in model) / len(model)
            elif model is not None:
                values[:, action] = model.predict(inputs)
        return values


def _stage_sizes(count: int) -> Iterator[int]:
    """Those below `count`. They grow geometrically, so all stages together cost about nine times the last."""
    size = FIRST_STAGE
    while size < count:
        yield size
        size += size // 8
