"""What the agents that explore on purpose share: bounds on the rewards, and planning on a model of counts."""

import contextlib
import math
from typing import Any

import numpy as np
from pydantic import Field

from rl_agents.algorithms.tabular.base import TabularAgent
from rl_agents.core.action_selection import best_value, choose
from rl_agents.core.buffers import CountModel
from rl_agents.core.config import Count
from rl_agents.planning import solve
from rl_agents.planning.ranges import episode_range
from rl_agents.training.algorithm import Step, check_table_size
from rl_agents.training.configs import Size, TableConfig
from rl_envs import MDP, NoExactModel
from rl_envs.env.layers import time_limit
from rl_envs.extraction.access import env_model
from rl_envs.extraction.search import Limits
from rl_envs.extraction.unwrapping import single_env
from rl_envs.utils.cache import RecentCache

MAX_LOOKAHEAD = 1_000  # steps, unless `horizon` asks for more
BRIEF_LOOK = Limits(3_000, is_wary=True)
NEARLY_ONE = 1 - 1e-6
_most_returns: RecentCache[tuple[str, float, int | None], float] = RecentCache(16)


class Explorer(TabularAgent):
    """It is told the time limit and the size of the rewards, and nothing else about the env."""

    class Config(TableConfig):
        horizon: Count | None = Field(
            None, frozen=True, description="How many steps of an episode it plans for. By default the env's time limit."
        )
        reward_range: tuple[float, float] | None = Field(
            None, frozen=True, description="The least and the most of one reward. By default the model's, or 0 to 1."
        )
        max_return: float | None = Field(
            None, frozen=True, description="The most that an episode can earn. By default what the model allows."
        )

    acts_ahead = False

    def init(self) -> None:
        self._read_bounds()

    def set_env(self, env: Any) -> None:
        super().set_env(env)
        self._read_bounds()

    def _read_bounds(self) -> MDP | None:
        """Returns the model that they come from, if any."""
        limit, mdp = self.horizon, None
        with contextlib.suppress(NoExactModel):
            if self.env is not None:
                limit = limit or time_limit(single_env(self.env))
                mdp = env_model(single_env(self.env), limits=BRIEF_LOOK).mdp if self.reward_range is None else None
        low, high = self.reward_range or ((0.0, 1.0) if mdp is None else (mdp.rewards.min(), mdp.rewards.max()))
        if not low <= high:
            raise ValueError(f"reward_range must be the least and then the most, not {self.reward_range}")
        # An ending is followed by rewards of 0.
        self.best_reward, self.reward_span = float(max(high, 0)), float(max(high, 0) - min(low, 0)) or 1.0
        self.is_timed, self.discount = limit is not None, 1.0 if limit else self.gamma
        self.steps = self.horizon or min(limit or math.ceil(1 / max(1 - self.gamma, 1e-9)), MAX_LOOKAHEAD)
        self.time_limit, self.best_return = limit or 0, self.best_reward * self.steps
        if self.max_return is not None:
            self.best_return = float(self.max_return)
        elif mdp is not None:
            self.best_return = min(self.best_return, most_from_anywhere(mdp, 1.0, self.steps))
        return mdp


class ModelBased(Explorer):
    """Counts what happens, and plans an episode by backward induction. A subclass says what it hopes for: `backup`.

    With no time limit it looks twice as far ahead as its longest episode so far, up to 1 / (1 - gamma) steps, and
    discounts. `q` is the optimum of the counted model with no hope added, so it is what the agent would exploit.
    """

    class Config(Explorer.Config):
        model_size: Size = Field(
            32, description="How many next states its model can hold, on average over states and actions."
        )

    is_off_policy, not_saved = True, ("_solved_at",)

    def init(self) -> None:
        super().init()
        check_table_size("the model", room := self.q.size * min(self.model_size, len(self.q)))
        self.model = CountModel(len(self.q), self.n_actions, room)
        self.values = np.zeros(len(self.q))
        self._solved_at: Any = None
        self._clear_plan()

    def set_env(self, env: Any) -> None:
        before = self.steps, self.is_timed, self.best_return
        super().set_env(env)
        if (self.steps, self.is_timed, self.best_return) != before:
            self._clear_plan()

    def _clear_plan(self) -> None:
        check_table_size("the plan, with a table for each step,", self.q.size * self.steps)
        self.plan = np.zeros((self.steps, *self.q.shape))  # Q with 1, 2, 3, ... steps left
        self.lookahead = np.full(1, self.steps if self.is_timed else 1)
        self.is_stale = np.ones(1, bool)  # set it to have the plan made again

    def begin_episodes(self, n_envs: int) -> None:
        self.lengths, self.turn = np.zeros(n_envs, np.int64), np.zeros(1, np.int64)

    def backup(self, pair: int, left: int, time: int) -> float:
        """Q of a pair with so many steps left, from `values`, which is V with one less."""
        raise NotImplementedError

    def observe(self, pair: int, step: Step) -> None:
        """Called after the model has counted a step."""

    def before_episode(self, time: int) -> None:
        """Called at the start of an episode, and whenever the plan has run out."""

    def before_stage(self) -> None:
        """Called whenever `values` has changed."""

    def act(self, state: int, time: int) -> int:
        env = self.turn[0]
        self.turn[0] = 0 if env + 1 == len(self.lengths) else env + 1
        if not self.is_timed and self.lookahead[0] < min(2 * self.lengths[env] + 1, self.steps):
            self.lookahead[0], self.is_stale[0] = min(2 * self.lookahead[0], self.steps), True
        left = self.lookahead[0] - self.lengths[env] % self.lookahead[0]
        if env == 0 and left == self.lookahead[0]:
            self.before_episode(time)
        for action in range(self.n_actions):  # a mask may have been seen only now
            self.is_stale[0] |= self.available[state, action] == (self.plan[0, state, action] == -np.inf)
        if self.is_stale[0]:
            self.make_plan(time)
        if not self.is_timed:  # the end of the plan is not the end of the episode
            left = self.lookahead[0]
        elif self.time_limit > self.steps:
            left = min(max(self.time_limit - self.lengths[env], 1), self.steps)
        return choose(self.plan[left - 1], state, 0.0, 0.0, 1.0, self.rng.random())

    def update(self, step: Step) -> None:
        pair = step.state * self.n_actions + step.action
        self.model.add(pair, step)
        self.observe(pair, step)
        self.lengths[step.env_index] = 0 if step.terminated or step.truncated else self.lengths[step.env_index] + 1

    def make_plan(self, time: int) -> None:
        self.values[:] = 0.0
        for left in range(1, self.lookahead[0] + 1):
            self.before_stage()
            for state in range(len(self.values)):
                for action in range(self.n_actions):
                    self.plan[left - 1, state, action] = (
                        self.backup(state * self.n_actions + action, left, time)
                        if self.available[state, action]
                        else -np.inf
                    )
            for state in range(len(self.values)):
                self.values[state] = best_value(self.plan[left - 1], state)
        self.is_stale[0] = False

    def ceiling(self, left: int) -> float:
        """The most that so many steps can earn."""
        return min(self.best_reward * left, self.best_return)

    def after_learning(self) -> None:
        self._exploit()

    def action_values(self, observations: Any) -> np.ndarray:
        """(n, A) Q-values for a batch of observations.

        Args:
            observations: A batch of n observations, stacked as a vector env would.
        """
        self._exploit()
        return super().action_values(observations)

    def _measures(self) -> dict[str, float]:
        self._exploit()
        return super()._measures()

    def _exploit(self) -> None:
        """Acting never reads `q`, so it does not matter when this is done."""
        if (key := (self.model.tries.sum(), self.gamma)) != self._solved_at and key[0]:
            gamma = min(self.gamma, NEARLY_ONE)
            means, steps = self.model.rewards / np.maximum(self.model.tries, 1), min(1 / (1 - gamma), MAX_LOOKAHEAD)
            worst = min(self.best_reward - self.reward_span, means.min(), 0.0)
            counted = _counted_mdp(self.model, self.available, untried=worst * steps)
            size = max(self.reward_span, np.abs(means).max())
            self.q[:], self._solved_at = solve(counted, gamma, 1e-9 * size * steps).q, key


def _counted_mdp(model: CountModel, available: np.ndarray, untried: float) -> MDP:
    """Each pair has its edges and then an ending. One that was never tried ends at once, and pays `untried`."""
    edges, pairs = model.edges[1 : model.used[0] + 1], np.arange(len(model.tries))
    tries = np.maximum(model.tries, 1)
    owners = np.append(edges["pair"], pairs)
    counts = np.append(edges["count"], tries - np.bincount(edges["pair"], edges["count"], len(pairs)))
    order, rewards = np.argsort(owners, kind="stable"), np.where(model.tries > 0, model.rewards / tries, untried)
    return MDP(
        np.append(0, np.cumsum(np.bincount(owners))),
        (counts / tries[owners])[order],
        np.append(edges["next_state"], 0 * pairs)[order],
        rewards[owners[order]],
        order >= len(edges),
        0,
        available,
    )


def most_from_anywhere(mdp: MDP, gamma: float, steps: int | None) -> float:
    """The highest return that luck allows, from any state, and at least 0."""
    if (most := _most_returns.get(key := (mdp.digest, gamma, steps))) is None:
        most = max(episode_range(mdp.replace(start=mdp.reachable / mdp.reachable.sum()), gamma, steps).high, 0.0)
        _most_returns.keep(key, most)
    return most
