"""An env's spaces, and whether they are an agent's."""

from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np


class Spaces(NamedTuple):
    """It also stands in for the env of an agent that is being loaded, and then carries what its file holds."""

    observation_space: Any
    action_space: Any
    saved_settings: dict[str, Any] = {}
    saved_encoder: dict[str, Any] | None = None


def spaces_of(env: Any) -> Spaces:
    if isinstance(env, Spaces):
        return env
    if isinstance(env, gym.vector.VectorEnv):
        return Spaces(env.single_observation_space, env.single_action_space)
    if not hasattr(env, "observation_space"):
        raise ValueError(f'expected an environment, not {env!r}; for an MDP, use gym.make("Tabular-v0", mdp=mdp)')
    return Spaces(env.observation_space, env.action_space)


def check_fits(agent: Any, env: Any, what: str = "this env") -> None:
    for own, other in zip(spaces_of(agent)[:2], spaces_of(env)[:2], strict=True):
        if _unbounded(own) != _unbounded(other):
            raise ValueError(f"the agent was made for the space {own}, but {what} has {other}")


def _unbounded(space: Any) -> Any:
    """A bound at the largest float is no bound. Agents of format 1 have such from the cart-poles."""
    if not isinstance(space, gym.spaces.Box) or space.dtype is None or space.dtype.kind != "f":
        return space
    low, high = (
        np.where(abs(end) == np.finfo(space.dtype).max, np.copysign(np.inf, end), end)
        for end in (space.low, space.high)
    )
    return gym.spaces.Box(low.astype(space.dtype), high.astype(space.dtype), dtype=space.dtype.type)
