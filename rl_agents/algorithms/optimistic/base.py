"""The base class of the agents that plan optimistically on a model of counts."""

from typing import Any

import numpy as np
from pydantic import Field

from rl_agents.algorithms.configs import FixedCount
from rl_agents.algorithms.optimistic.bounds import MAX_LOOKAHEAD, Bounds, BoundsConfig
from rl_agents.algorithms.tabular.base import TabularAgent
from rl_agents.core.action_selection import best_value, choose
from rl_agents.core.buffers import CountModel
from rl_agents.planning import solve
from rl_agents.training.config import AgentConfig
from rl_agents.training.limits import check_table_size
from rl_agents.training.steps import Step
from rl_envs import MDP

NEARLY_ONE = 1 - 1e-6


class OptimisticAgent(TabularAgent):
    """Counts what happens, and plans an episode by backward induction. A subclass writes the optimistic `backup`.

    With no time limit it looks twice as far ahead as its longest episode so far, up to 1 / (1 - gamma) steps, and
    discounts. `q` is the optimum of the counted model with no bonus, so it is what the agent would exploit.
    """

    class Config(BoundsConfig):
        model_size: FixedCount = Field(
            32, description="How many next states its model can hold, on average over states and actions."
        )

    plan: np.ndarray
    acts_ahead = False
    is_off_policy, not_saved = True, ("_solved_at",)

    def init(self) -> None:
        self.bounds = Bounds(self)
        check_table_size("the model", room := self.q.size * min(self.model_size, len(self.q)))
        self.model = CountModel(len(self.q), self.n_actions, room)
        self.values = np.zeros(len(self.q))
        self._clear_plan(self.bounds)
        if self.env is None:  # the horizon may be a loaded one, so the plan gets its size as a run starts
            self.plan = self.plan[:0]

    def before_learning(self) -> None:
        self._use_bounds(Bounds(self, self.bounds))

    def after_change(self, name: str) -> None:
        if name == "env":
            self._use_bounds(Bounds(self))
        elif name not in AgentConfig.model_fields:  # the subclass's own settings go into its backup
            self.is_stale[0] = True

    def _use_bounds(self, bounds: Bounds) -> None:
        if bounds.figures() != self.bounds.figures() or self.plan.shape != (bounds.horizon, *self.q.shape):
            self._clear_plan(bounds)
        self.bounds = bounds

    def _clear_plan(self, bounds: Bounds) -> None:
        check_table_size("the plan, with a table for each step,", self.q.size * bounds.horizon)
        self.plan = np.zeros((bounds.horizon, *self.q.shape))  # Q with 1, 2, 3, ... steps left
        self.lookahead = np.full(1, bounds.horizon if bounds.is_timed else 1)
        self.is_stale = np.ones(1, bool)  # set it to have the plan made again
        self._solved_at: Any = None

    def begin_episodes(self, n_envs: int) -> None:
        # `act` is called for each env in `turn`, and `lengths` has the steps of each env's episode so far.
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
        if not self.bounds.is_timed and self.lookahead[0] < min(2 * self.lengths[env] + 1, self.bounds.horizon):
            self.lookahead[0], self.is_stale[0] = min(2 * self.lookahead[0], self.bounds.horizon), True
        left = self.lookahead[0] - self.lengths[env] % self.lookahead[0]
        if env == 0 and left == self.lookahead[0]:
            self.before_episode(time)
        for action in range(self.n_actions):  # a mask may have been seen only now
            self.is_stale[0] |= self.available[state, action] == (self.plan[0, state, action] == -np.inf)
        if self.is_stale[0]:
            self.make_plan(time)
        if not self.bounds.is_timed:  # the end of the plan is not the end of the episode
            left = self.lookahead[0]
        elif self.bounds.time_limit > self.bounds.horizon:
            left = min(max(self.bounds.time_limit - self.lengths[env], 1), self.bounds.horizon)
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

    def max_return_in(self, left: int) -> float:
        """The most that so many steps can earn."""
        return min(self.bounds.max_reward * left, self.bounds.max_return)

    def after_learning(self) -> None:
        self._exploit()

    def action_values(self, observations: Any) -> np.ndarray:
        """(n, A) Q-values for a batch of observations.

        Args:
            observations: A batch of n observations, stacked as a vector env would.
        """
        self._exploit()
        return super().action_values(observations)

    def history_columns(self) -> dict[str, float]:
        self._exploit()
        return super().history_columns()

    def _exploit(self) -> None:
        """Acting never reads `q`, so it does not matter when this is done."""
        if (key := (self.model.tries.sum(), self.gamma)) != self._solved_at and key[0]:
            gamma = min(self.gamma, NEARLY_ONE)
            means, steps = self.model.rewards / np.maximum(self.model.tries, 1), min(1 / (1 - gamma), MAX_LOOKAHEAD)
            worst = min(self.bounds.max_reward - self.bounds.reward_span, means.min(), 0.0)
            counted = _counted_mdp(self.model, self.available, untried=worst * steps)
            size = max(self.bounds.reward_span, np.abs(means).max())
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
