"""All that an optimistic agent is told about its env: the time limit, and the size of the rewards."""

import contextlib
import math
from typing import Any

from pydantic import Field

from rl_agents.algorithms.configs import TableConfig
from rl_agents.core.config import Count
from rl_agents.jit.structs import Struct
from rl_agents.planning.ranges import episode_range
from rl_envs import MDP, NoExactModel
from rl_envs.env.layers import time_limit
from rl_envs.extraction import Limits, env_model, single_env
from rl_envs.utils.cache import RecentCache

MAX_LOOKAHEAD = 1_000  # steps, unless `horizon` asks for more
BRIEF_SEARCH = Limits(3_000, is_wary=True)  # for a simulator's model
_highest_returns: RecentCache[tuple[str, float, int | None], float] = RecentCache(16)


class BoundsConfig(TableConfig):
    horizon: Count | None = Field(
        None, frozen=True, description="How many steps of an episode it plans for. By default the env's time limit."
    )
    reward_range: tuple[float, float] | None = Field(
        None, frozen=True, description="The least and the most of one reward. By default the model's, or 0 to 1."
    )
    max_return: float | None = Field(
        None, frozen=True, description="The most that an episode can earn. By default what the model allows."
    )


class Bounds(Struct):
    """From the agent's settings or else its env. Where neither tells, what `before` knew still holds.

    `max_return` is for `horizon` steps, undiscounted.
    """

    not_saved = ("model",)
    max_reward: float
    reward_span: float
    max_return: float
    time_limit: int  # 0 if there is none
    horizon: int

    def __init__(self, agent: Any, before: "Bounds | None" = None) -> None:
        limit, gamma = agent.horizon, agent.gamma
        self.model: MDP | None = None
        if agent.env is not None:
            with contextlib.suppress(NoExactModel):
                limit = limit or time_limit(single_env(agent.env))
                if agent.reward_range is None and (before is None or before.model is not None):
                    found = env_model(single_env(agent.env), limits=BRIEF_SEARCH)
                    limit = agent.horizon or found.time_limit
                    self.model = None if found.has_reward_noise else found.mdp  # which would not bound the rewards
        elif before is not None:
            limit = before.time_limit or None
        if agent.reward_range is None and self.model is None and before is not None:
            self.max_reward, self.reward_span = before.max_reward, before.reward_span
        else:
            self.max_reward, self.reward_span = _reward_bounds(agent.reward_range, self.model)
        self.is_timed, self.discount, self.time_limit = limit is not None, 1.0 if limit else gamma, limit or 0
        self.horizon = agent.horizon or min(limit or math.ceil(1 / max(1 - gamma, 1e-9)), MAX_LOOKAHEAD)
        self.max_return = self.max_reward * self.horizon
        if agent.max_return is not None:
            self.max_return = float(agent.max_return)
        elif self.model is not None:
            self.max_return = min(self.max_return, highest_return(self.model, 1.0, self.horizon))
        elif before is not None and before.horizon == self.horizon:
            self.max_return = before.max_return

    def figures(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "model"}


def _reward_bounds(given: tuple[float, float] | None, model: MDP | None) -> tuple[float, float]:
    """The highest reward, and the distance from the lowest to it. Both count the 0 that follows an ending."""
    low, high = given or ((0.0, 1.0) if model is None else (model.rewards.min(), model.rewards.max()))
    if not low <= high:
        raise ValueError(f"reward_range must be the least and then the most, not {given}")
    return float(max(high, 0)), float(max(high, 0) - min(low, 0)) or 1.0


def highest_return(mdp: MDP, gamma: float, steps: int | None) -> float:
    """The most that luck allows, from any state, and at least 0."""
    if (most := _highest_returns.get(key := (mdp.digest, gamma, steps))) is None:
        most = max(episode_range(mdp.replace(start=mdp.reachable / mdp.reachable.sum()), gamma, steps).high, 0.0)
        _highest_returns.keep(key, most)
    return most
