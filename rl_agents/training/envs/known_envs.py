"""Envs that do nothing but follow a model of ours, and whose whole position can be read and set."""

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode

from rl_agents.training.envs.monitors import can_be_updated
from rl_agents.training.envs.steppers import MaskedObservation, autoreset_mode
from rl_envs import MDP, NoExactModel
from rl_envs.env.layers import (
    COUNTING_WRAPPERS,
    INERT_WRAPPERS,
    class_name,
    clocks,
    has_stock_methods,
    is_one_of,
    time_limit,
    wrappers,
)
from rl_envs.env.vector import BaseVectorEnv
from rl_envs.extraction import LOCAL_VECTOR_ENVS, follows_its_table, known_model
from rl_envs.internals.gymnasium import (
    Unavailable,
    elapsed_steps,
    pending_autoresets,
    set_elapsed_steps,
    set_pending_autoresets,
)
from rl_envs.problems.cartpole import cartpole_task
from rl_envs.problems.cartpole_model import Task

RECORDERS = {"rl_agents.RecordRegret"}


class CannotSimulate(Exception):
    """The env has to be stepped from Python. The message says why."""


class KnownEnvs:
    """One env, or those of a vector env. `model` is an `MDP` or a cart-pole's task. Raises `CannotSimulate`."""

    def __init__(self, env: Any) -> None:
        self.is_sb3 = not isinstance(env, gym.Env | gym.vector.VectorEnv)
        self.resets_next_step = isinstance(env, gym.vector.VectorEnv) and autoreset_mode(env) is AutoresetMode.NEXT_STEP
        # Each wrapper that counts episodes, with the index of its env, or None if it is around the vector env.
        self.monitors: list[tuple[Any, int | None]] = []
        while self.resets_next_step and is_one_of(env, COUNTING_WRAPPERS) and can_be_updated(env):
            self.monitors.append((env, None))
            env = env.env
        self._vector = None if isinstance(env, gym.Env) else env
        self.is_native = isinstance(env, BaseVectorEnv)
        if self._vector is not None and not (
            (self.is_native or class_name(type(env)) in LOCAL_VECTOR_ENVS)
            and has_stock_methods(env, "step", "step_wait", "reset", "_advance", "_first_states", "_observe")
        ):
            raise CannotSimulate(f"{type(env).__name__} must see every step")
        parts = [env] if self._vector is None else [env.single] if self.is_native else env.envs
        models, limits = [_model_of(each) for each in parts], [time_limit(each) for each in parts]
        if len(set(limits)) > 1 or any(_name(model) != _name(models[0]) for model in models[1:]):
            raise CannotSimulate("its envs differ")
        self.model, self.time_limit = models[0], env.max_episode_steps if self.is_native else limits[0]
        self._bases, self._clocks = [each.unwrapped for each in parts], [clocks(each) for each in parts]
        self._attribute = "s" if isinstance(self.model, MDP) else "state"
        self.recorders = [[each for each in wrappers(part) if is_one_of(each, RECORDERS)] for part in parts]
        if any(self.recorders) and (self.is_native or not _record_alike(self.recorders)):
            raise CannotSimulate("its envs record their regret in different ways")
        for index, part in enumerate(parts):
            self.monitors += [(each, index) for each in wrappers(part) if is_one_of(each, COUNTING_WRAPPERS)]
        try:
            self._lengths_and_waiting()
        except Unavailable as obstacle:
            raise CannotSimulate(str(obstacle)) from None

    @property
    def name(self) -> str:
        """Equal for the same problem."""
        return _name(self.model)

    def generators(self) -> list[np.random.Generator]:
        return [each.np_random for each in ([self._vector] if self.is_native else self._bases)]  # type: ignore[union-attr]

    def position(self) -> dict[str, Any]:
        """Plain data. An env is `waiting` if its next step will only reset it."""
        vector: Any = self._vector
        states = vector.states if self.is_native else [getattr(each, self._attribute, None) for each in self._bases]
        lengths, waiting = self._lengths_and_waiting()
        generators = [each.bit_generator.state for each in self.generators()]
        states = [None if each is None else np.asarray(each).tolist() for each in ([] if states is None else states)]
        return {"states": states, "lengths": lengths, "waiting": waiting, "generators": generators}

    def move_to(self, states: np.ndarray, lengths: np.ndarray, waiting: np.ndarray) -> None:
        vector: Any = self._vector
        if self.is_native:
            vector.set_episodes(states, lengths, waiting)
            return
        for base, own_clocks, state, length in zip(self._bases, self._clocks, states, lengths.tolist(), strict=True):
            setattr(base, self._attribute, state.copy() if state.ndim else int(state))
            for clock in own_clocks:
                set_elapsed_steps(clock, length)
        for own, length in zip(self.recorders, lengths.tolist(), strict=True):
            for recorder in own:
                recorder.elapsed_steps = length
        if self.resets_next_step:
            set_pending_autoresets(vector, waiting)

    def regret_tables(self) -> tuple[np.ndarray, np.ndarray]:
        """The gaps, by the steps that are left, and each env's total, which its `RecordRegret` reads from now on."""
        if not any(self.recorders):
            return np.zeros((0, 0)), np.zeros(0)
        totals = np.array([own[0].cumulative_regret for own in self.recorders])
        for index, own in enumerate(self.recorders):
            own[0].total = totals[index : index + 1]
        return self.recorders[0][0].gaps, totals

    def observations(self, states: Any) -> list[MaskedObservation]:
        """What the agent sees in these states."""
        if not isinstance(mdp := self.model, MDP):
            return [(np.array(state, np.float32), None) for state in states]
        has_mask = mdp.reachable & mdp.has_masks  # an episode's last state may look like one that goes on
        return [(mdp.observations[state], mdp.action_mask[state] if has_mask[state] else None) for state in states]

    def _lengths_and_waiting(self) -> tuple[list[Any], list[bool]]:
        vector: Any = self._vector
        if self.is_native:
            lengths, waiting = vector.episode_progress()
            return lengths.tolist(), waiting.tolist()
        lengths = [elapsed_steps(each[0]) if each else None for each in self._clocks]
        return lengths, pending_autoresets(vector).tolist() if self.resets_next_step else [False] * len(lengths)


def known_mdp(env: Any) -> MDP | None:
    """The finite model that the env is known to follow, without any exploring."""
    try:
        model = None if env is None else KnownEnvs(env).model
    except CannotSimulate:
        return None
    return model if isinstance(model, MDP) else None


def _record_alike(recorders: list[list[Any]]) -> bool:
    return (
        all(len(own) == 1 and np.array_equal(own[0].gaps, recorders[0][0].gaps) for own in recorders[1:])
        and len(recorders[0]) == 1
    )


def _name(model: MDP | Task) -> str:
    return model.digest if isinstance(model, MDP) else repr(model)


def _model_of(env: Any) -> MDP | Task:
    layers = list(wrappers(env))
    monitors = [each for each in layers if is_one_of(each, COUNTING_WRAPPERS)]
    # A monitor beneath ClipReward sees other rewards than the model has.
    in_the_model = {"gymnasium.FlattenObservation", *["gymnasium.ClipReward"] * (not monitors)}
    for wrapper in layers:
        if not (
            is_one_of(wrapper, INERT_WRAPPERS | RECORDERS | in_the_model)
            or (wrapper in monitors and can_be_updated(wrapper))
        ):
            raise CannotSimulate(f"the wrapper {type(wrapper).__name__} must see every step")
    for monitor in monitors + [each for each in layers if is_one_of(each, RECORDERS)]:
        if time_limit(monitor) != time_limit(env):
            raise CannotSimulate(f"{type(monitor).__name__} is beneath the time limit, and does not see it")
    if len(monitors) > 1 and any(isinstance(each, gym.wrappers.RecordEpisodeStatistics) for each in monitors[:-1]):
        raise CannotSimulate("RecordEpisodeStatistics reads what another wrapper has counted")
    if env.render_mode == "human":
        raise CannotSimulate("every step is rendered")
    if follows_its_table(env.unwrapped) and (known := known_model(env)):
        return known.mdp
    try:
        if has_stock_methods(env.unwrapped, "step", "reset", "dynamics") and (task := cartpole_task(env)):
            return task
    except NoExactModel as error:
        raise CannotSimulate(str(error)) from None
    raise CannotSimulate("the env is not known to do nothing but follow a model")
