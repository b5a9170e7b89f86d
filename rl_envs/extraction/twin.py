"""`tabulate`: an env that samples from another's exact model."""

from collections.abc import Iterable
from typing import Any

import gymnasium as gym

from rl_envs.extraction.access import checked_model


def tabulate(env: Any, *, ignore: Iterable[str] = (), max_states: int | None = None) -> gym.Env[Any, Any]:
    """A twin of `env`, with its spaces, masks and time limit, that samples from its model at the speed of our envs.

    Args:
        env: The Gymnasium env to imitate, or its id. It is left as it was.
        ignore: Attributes that have no effect, but cannot be traced or saved, such as a connection.
        max_states: Explore up to this many states, even if they seem to have no end. By default up to a million.
    """
    model = checked_model(env, ignore, max_states)
    return gym.make("rl_envs/Tabular-v0", mdp=model.mdp, max_episode_steps=model.time_limit)
