"""One way to step a plain env, Gymnasium's vector envs and SB3's, whatever their conventions at an episode's end."""

from functools import cached_property
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode

from rl_envs import get_mdp
from rl_envs.env.layers import class_name, wrappers
from rl_envs.extraction.known import follows_its_table
from rl_envs.model.spaces import unbatch

MAX_REPLAYED = 100_000  # steps of one episode that are kept so that it can be resumed


class Arrival(NamedTuple):
    observation: Any
    mask: Any  # the available actions, or None for all


class Move(NamedTuple):
    arrival: Arrival | None  # the true next observation; None for a step that only reset the env
    reward: float
    terminated: bool
    truncated: bool
    info: dict[str, Any]
    restart: Arrival | None  # the first observation of the next episode


class Lanes:
    """`count` episodes side by side."""

    def __init__(self, env: Any) -> None:
        self.env = env
        self.count: int = getattr(env, "num_envs", 1) if not isinstance(env, gym.Env) else 1
        self._has_masks = not _is_taxi(env)

    def reset(self, seed: int | None) -> list[Arrival]:
        raise NotImplementedError

    def step(self, actions: list[int]) -> list[Move]:
        raise NotImplementedError

    def bookmark(self) -> dict[str, Any] | None:
        """Plain data from which `resume` can return to this point, if that is possible."""
        return None

    def resume(self, bookmark: dict[str, Any]) -> Arrival | None:
        """Go back to a bookmark. Returns None if the episode cannot be found again."""
        return None

    def _arrival(self, observation: Any, info: dict[str, Any]) -> Arrival:
        return Arrival(observation, info.get("action_mask") if self._has_masks else None)


def lanes_for(env: Any) -> Lanes:
    if isinstance(env, gym.Env):
        return SingleEnv(env)
    return GymnasiumVector(env) if isinstance(env, gym.vector.VectorEnv) else SB3Vector(env)


class SingleEnv(Lanes):
    """An episode is found again by restoring the env's generator and repeating the actions."""

    def __init__(self, env: Any) -> None:
        super().__init__(env)
        self._base = env.unwrapped
        self._clocks: list[Any] = [each for each in wrappers(env) if isinstance(each, gym.wrappers.TimeLimit)]
        self._anchor: dict[str, Any] | None = None  # the point from which `_actions` lead here
        self._actions: list[int] = []
        self._last = Arrival(None, None)

    @property
    def generator(self) -> np.random.Generator:
        return self._base.np_random

    def reset(self, seed: int | None) -> list[Arrival]:
        self._anchor, self._actions = {"generator": self.generator.bit_generator.state, "seed": seed}, []
        self._last = self._arrival(*self.env.reset(seed=seed))
        return [self._last]

    def step(self, actions: list[int]) -> list[Move]:
        observation, reward, terminated, truncated, info = self.env.step(actions[0])
        self._last = arrival = self._arrival(observation, info)
        self._actions.append(actions[0])
        restart = None
        if terminated or truncated:
            # An env may reuse one array for all its observations.
            arrival = (
                arrival._replace(observation=observation.copy()) if isinstance(observation, np.ndarray) else arrival
            )
            restart = self.reset(None)[0]
        elif len(self._actions) > MAX_REPLAYED:
            self._anchor, self._actions = None, []
            if self._last.observation is getattr(self._base, "s", None) and follows_its_table(self._base):
                self.jump_to(self._base.s, self._clocks[0]._elapsed_steps or 0 if self._clocks else 0)
        return [Move(arrival, float(reward), bool(terminated), bool(truncated), info, restart)]

    def jump_to(self, state: int, length: int) -> None:
        """Put a finite env in `state`, `length` steps into its episode."""
        self._base.s = state
        for clock in self._clocks:
            clock._elapsed_steps = length
        self._anchor = {"generator": self.generator.bit_generator.state, "state": state, "length": length}
        self._actions, self._last = [], Arrival(state, None)

    def bookmark(self) -> dict[str, Any] | None:
        model = self._digest if "state" in (self._anchor or {}) else None
        return {"anchor": self._anchor, "actions": list(self._actions), "place": self._place(), "model": model}

    def resume(self, bookmark: dict[str, Any]) -> Arrival | None:
        anchor = bookmark["anchor"]
        if self._place() == bookmark["place"]:
            return self._last
        if anchor is None or anchor["generator"]["bit_generator"] != type(self.generator.bit_generator).__name__:
            return None
        if "state" in anchor:
            if not follows_its_table(self._base) or bookmark["model"] != self._digest:
                return None  # in another problem, that state may be out of reach
            self.env.reset()
            self.generator.bit_generator.state = anchor["generator"]
            self.jump_to(anchor["state"], anchor["length"])
        else:
            self.generator.bit_generator.state = anchor["generator"]
            self.reset(anchor["seed"])
        if any(self.step([action])[0].restart for action in bookmark["actions"]):
            return None
        return self._last if self._place() == bookmark["place"] else None

    @cached_property
    def _digest(self) -> str:
        return get_mdp(self._base).digest

    def _place(self) -> str:
        """Differs if anything else has stepped or reset the env."""
        clocks = [clock._elapsed_steps for clock in self._clocks]
        return (
            f"{self.generator.bit_generator.state} {clocks} {getattr(self._base, 's', None)} {self._last.observation}"
        )


class GymnasiumVector(Lanes):
    def __init__(self, env: Any) -> None:
        super().__init__(env)
        # The attribute is the safer source: Gymnasium's sync envs share one metadata dict per class.
        declared = env.metadata.get("autoreset_mode", AutoresetMode.NEXT_STEP)
        self._mode = AutoresetMode(getattr(env.unwrapped, "autoreset_mode", declared))
        self._resetting = np.zeros(self.count, bool)

    def reset(self, seed: int | None) -> list[Arrival]:
        self._resetting[:] = False
        return self._arrivals(*self.env.reset(seed=seed))

    def step(self, actions: list[int]) -> list[Move]:
        observations, rewards, terminated, truncated, info = self.env.step(np.array(actions))
        done = terminated | truncated
        shown = restarts = self._arrivals(observations, info)
        if self._mode is AutoresetMode.DISABLED and done.any():
            restarts = self._arrivals(*self.env.reset(options={"reset_mask": done}))
        moves = []
        for at in range(self.count):
            arrival, restart = (
                shown[at],
                restarts[at] if done[at] and self._mode is not AutoresetMode.NEXT_STEP else None,
            )
            if done[at] and self._mode is AutoresetMode.SAME_STEP:
                arrival = self._arrival(info["final_obs"][at], _entry(info.get("final_info", {}), at))
            if self._resetting[at]:
                moves.append(Move(None, 0.0, False, False, {}, arrival))
            else:
                moves.append(
                    Move(
                        arrival,
                        float(rewards[at]),
                        bool(terminated[at]),
                        bool(truncated[at]),
                        _entry(info, at),
                        restart,
                    )
                )
        self._resetting = done & (self._mode is AutoresetMode.NEXT_STEP)
        return moves

    def _arrivals(self, observations: Any, info: dict[str, Any]) -> list[Arrival]:
        return [self._arrival(each, _entry(info, at)) for at, each in enumerate(unbatch(observations))]


class SB3Vector(Lanes):
    def __init__(self, env: Any) -> None:
        super().__init__(env)
        self._inner = env.unwrapped  # only it keeps `reset_infos` up to date

    def reset(self, seed: int | None) -> list[Arrival]:
        if seed is not None:
            self.env.seed(seed)
        return [self._arrival(each, self._inner.reset_infos[at]) for at, each in enumerate(unbatch(self.env.reset()))]

    def step(self, actions: list[int]) -> list[Move]:
        observations, rewards, dones, infos = self.env.step(np.array(actions))
        moves = []
        for at, (shown, done, info) in enumerate(zip(unbatch(observations), dones, infos, strict=True)):
            truncated = bool(done and info.get("TimeLimit.truncated"))
            arrival = self._arrival(info["terminal_observation"] if done else shown, info)
            restart = self._arrival(shown, self._inner.reset_infos[at]) if done else None
            moves.append(Move(arrival, float(rewards[at]), bool(done) and not truncated, truncated, info, restart))
        return moves


def _entry(info: dict[str, Any], at: int) -> dict[str, Any]:
    """One env's part of a Gymnasium vector env's info."""
    return {
        key: _entry(value, at) if isinstance(value, dict) else value[at]
        for key, value in info.items()
        if f"_{key}" in info and info[f"_{key}"][at]
    }


def _is_taxi(env: Any) -> bool:
    """Taxi's mask is only advice: its model allows every action."""
    if isinstance(env, gym.Env):
        return class_name(type(env.unwrapped)) == "gymnasium.TaxiEnv"
    specs = env.unwrapped.get_attr("spec") if hasattr(env.unwrapped, "get_attr") else [None]
    return "TaxiEnv" in str(getattr(specs[0], "entry_point", ""))
