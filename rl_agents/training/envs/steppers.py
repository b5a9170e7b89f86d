"""One way to step a plain env, Gymnasium's vector envs and SB3's, whatever their conventions at an episode's end."""

import operator
from collections.abc import Callable
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode

from rl_agents.training.spaces import spaces_of
from rl_envs import TabularEnv
from rl_envs.env.layers import MaskReader, has_mask_method, mask_is_advice
from rl_envs.model.actions import Actions
from rl_envs.utils.spaces import batch_of, copy_of, unbatch

_from_info = operator.methodcaller("get", "action_mask")
InfoReader = Callable[[dict[str, Any]], Any]
MAX_REPLAYED = 100_000  # steps of one episode that are kept so that it can be resumed
# These are plain tuples, since naming their fields would cost a tenth of a step.
MaskedObservation = tuple[Any, Any]  # an observation, and the available actions or None for all
# (the true next observation, reward, terminated, truncated, info, the next episode's first observation)
# The first is None for a step that only reset the env, and the last is None unless a new episode has begun.
StepResult = tuple[MaskedObservation | None, float, bool, bool, dict[str, Any], MaskedObservation | None]


class Stepper:
    """It takes the actions' numbers, and gives masks over those."""

    def __init__(self, env: Any) -> None:
        self.env, self._numbering = env, Actions(spaces_of(env).action_space)
        self.count: int = 1 if isinstance(env, gym.Env) else env.num_envs
        self._info_mask = self._composite_mask if self._numbering.is_composite else _from_info
        self._masks = _mask_readers(env, self.count, self._info_mask)

    def reset(self, seed: int | None) -> list[MaskedObservation]:
        raise NotImplementedError

    def step(self, actions: list[int]) -> list[StepResult]:
        raise NotImplementedError

    def _with_mask(self, at: int, observation: Any, info: dict[str, Any]) -> MaskedObservation:
        return observation, self._masks[at](info)

    def _composite_mask(self, info: dict[str, Any]) -> np.ndarray | None:
        return None if (mask := _from_info(info)) is None else self._numbering.read_mask(mask)


def stepper_for(env: Any) -> Stepper:
    if isinstance(env, gym.Env):
        return SingleEnv(env)
    return GymnasiumVector(env) if isinstance(env, gym.vector.VectorEnv) else SB3Vector(env)


class SingleEnv(Stepper):
    """It records how to replay its episode: the generator's state at the last reset, and the actions since."""

    def __init__(self, env: Any) -> None:
        super().__init__(env)
        self._base, self._mask = env.unwrapped, self._masks[0]
        self.last_reset: dict[str, Any] | None = None
        self.actions: list[int] = []

    def reset(self, seed: int | None) -> list[MaskedObservation]:
        self.last_reset, self.actions = {"generator": self._base.np_random.bit_generator.state, "seed": seed}, []
        observation, info = self.env.reset(seed=seed)
        return [(observation, self._mask(info))]

    def step(self, actions: list[int]) -> list[StepResult]:
        action = actions[0] if self._numbering.are_numbers else self._numbering[actions[0]]
        observation, reward, terminated, truncated, info = self.env.step(action)
        if not (terminated or truncated):
            self.actions += actions
            if len(self.actions) > MAX_REPLAYED:
                self.last_reset, self.actions = None, []
            return [((observation, self._mask(info)), float(reward), False, False, info, None)]
        # An env may reuse one array for all its observations, and one dict for its infos.
        last = observation if type(observation) is int else copy_of(observation)
        following, info = (last, None if terminated else copy_of(self._mask(info))), dict(info)
        return [(following, float(reward), bool(terminated), bool(truncated), info, self.reset(None)[0])]


class GymnasiumVector(Stepper):
    def __init__(self, env: Any) -> None:
        super().__init__(env)
        self._mode, self.waiting = autoreset_mode(env), np.zeros(self.count, bool)

    def reset(self, seed: int | None) -> list[MaskedObservation]:
        self.waiting[:] = False
        observations, info = self.env.reset(seed=seed)
        return [self._with_mask(at, each, _entry(info, at)) for at, each in enumerate(unbatch(observations))]

    def step(self, actions: list[int]) -> list[StepResult]:
        batch = self._numbering.stacked(np.array(actions))
        if batch.dtype == object:  # Gymnasium takes a tuple or a dict of arrays
            batch = batch_of(self._numbering.space, list(batch))
        observations, rewards, terminated, truncated, infos = self.env.step(batch)
        done, shown, results = terminated | truncated, unbatch(observations), list[StepResult]()
        firsts, first_infos = shown, infos
        if self._mode is AutoresetMode.DISABLED and done.any():
            observations, first_infos = self.env.reset(options={"reset_mask": done})
            firsts = unbatch(observations)
        for at in range(self.count):
            observation, info, restart = shown[at], _entry(infos, at), None
            if self.waiting[at]:
                results.append((None, 0.0, False, False, info, self._with_mask(at, observation, info)))
                continue
            if done[at] and self._mode is not AutoresetMode.NEXT_STEP:
                restart = self._with_mask(at, firsts[at], _entry(first_infos, at))
            if done[at] and self._mode is AutoresetMode.SAME_STEP:
                observation, info = info["final_obs"], info | info.get("final_info", {})
            mask = None if terminated[at] else self._info_mask(info) if restart else self._masks[at](info)
            following = observation, mask if restart is None or restart[1] is not None else None
            results.append((following, float(rewards[at]), bool(terminated[at]), bool(truncated[at]), info, restart))
        self.waiting = done & (self._mode is AutoresetMode.NEXT_STEP)
        return results


class SB3Vector(Stepper):
    def __init__(self, env: Any) -> None:
        super().__init__(env)
        self._inner = env.unwrapped  # only it keeps `reset_infos` up to date

    def reset(self, seed: int | None) -> list[MaskedObservation]:
        if seed is not None:
            self.env.seed(seed)
        shown = unbatch(self.env.reset())
        return [self._with_mask(at, each, self._inner.reset_infos[at]) for at, each in enumerate(shown)]

    def step(self, actions: list[int]) -> list[StepResult]:
        observations, rewards, dones, infos = self.env.step(self._numbering.stacked(np.array(actions)))
        results: list[StepResult] = []
        for at, (shown, reward, info) in enumerate(zip(unbatch(observations), rewards.tolist(), infos, strict=True)):
            if not dones[at]:
                results.append((self._with_mask(at, shown, info), reward, False, False, info, None))
                continue
            truncated, restart = (
                bool(info.get("TimeLimit.truncated")),
                self._with_mask(at, shown, self._inner.reset_infos[at]),
            )
            mask = self._info_mask(info) if truncated and restart[1] is not None else None
            results.append(((info["terminal_observation"], mask), reward, not truncated, truncated, info, restart))
        return results


def autoreset_mode(env: Any) -> AutoresetMode:
    """The attribute is the safer source: Gymnasium's sync envs share one metadata dict per class."""
    declared = env.metadata.get("autoreset_mode", AutoresetMode.NEXT_STEP)
    return AutoresetMode(getattr(env.unwrapped, "autoreset_mode", declared))


def _entry(info: dict[str, Any], at: int, is_nested: bool = False) -> dict[str, Any]:
    """One env's part of a Gymnasium vector env's info."""
    return {
        key: _entry(value, at, True) if isinstance(value, dict) else value[at]
        for key, value in info.items()
        if (info[f"_{key}"][at] if f"_{key}" in info else is_nested and not key.startswith("_"))
    }


def _mask_readers(env: Any, count: int, from_info: InfoReader) -> list[InfoReader]:
    """For each env, a function from a step's info to the available actions."""
    parts = [env] if isinstance(env, gym.Env) else getattr(env.unwrapped, "envs", None)
    if parts is None:
        specs = env.unwrapped.get_attr("spec") if hasattr(env.unwrapped, "get_attr") else [None]
        is_taxi = "TaxiEnv" in str(getattr(specs[0], "entry_point", ""))  # its mask is only advice
        return [(lambda info: None) if is_taxi else from_info] * count
    return [_reader_for(each, from_info) for each in parts]


def _reader_for(env: Any, from_info: InfoReader) -> InfoReader:
    """Our own envs' masks are in `info` too, if there are any, which is the quicker way."""
    owner = getattr(env.get_wrapper_attr("action_masks"), "__self__", env) if has_mask_method(env) else None
    is_ours = isinstance(owner, TabularEnv) and type(owner).action_masks is TabularEnv.action_masks
    return from_info if is_ours or (owner is None and not mask_is_advice(env)) else MaskReader(env)
