"""Policies that depend on the time: a table with a row for each step, or a function of two arguments."""

from typing import Any

import numpy as np

from rl_agents.adapters.policy import Policy, Setting, detached
from rl_agents.adapters.table_shapes import RowIndex
from rl_agents.adapters.written import (
    FunctionPolicy,
    IndexedPolicy,
    check_actions_start_at_0,
    plain_lengths,
    shaped_policy,
)
from rl_agents.planning import Solution
from rl_agents.planning.policies import check_is_unambiguous, is_timed, timed_tables
from rl_envs import MDP
from rl_envs.utils.spaces import batch_of


class TimedPolicy(Policy):
    """In play, its memory is the number of steps so far."""

    is_written = is_ours = True

    def answer(self, observation: Any, mask: Any, memory: Any, is_first: bool) -> tuple[Any, Any]:
        time = 0 if is_first else memory
        return self.answer_at(observation, time), time + 1

    def answer_at(self, observation: Any, time: int) -> Any:
        raise NotImplementedError


class TimedTable(TimedPolicy, IndexedPolicy):
    def __init__(self, agent: Any, setting: Setting, is_checked: bool = False) -> None:
        super().__init__(agent, setting)
        self._solution = solution = agent if isinstance(agent, Solution) else None
        given = np.asarray(detached(agent)) if solution is None else solution.policy
        self._index = RowIndex(given.shape[1], setting, solution.mdp if solution else None)
        if not is_checked and solution is None and given.ndim == 2:
            check_actions_start_at_0(setting)
        self._tables = timed_tables(given, len(self._index.observations), self.n_actions)

    def table_for(self, mdp: MDP) -> np.ndarray:
        if self._index.are_states_of(mdp):
            return self._tables
        tables, states = np.zeros((len(self._tables), *mdp.action_mask.shape)), np.flatnonzero(mdp.reachable)
        by_row = self._tables.transpose(1, 0, 2).reshape(self._tables.shape[1], -1)
        found = self._index.look_up(by_row, mdp.observations(states), 0.0)
        tables[:, states] = found.reshape(len(states), len(tables), -1).transpose(1, 0, 2)
        return tables

    def answer_at(self, observation: Any, time: int) -> Any:
        if time >= len(self._tables):
            raise ValueError(
                f"the policy is for {time:,} steps, but an episode lasted longer; give the env that time limit"
            )
        return self._index.look_up(self._tables[time], batch_of(self.setting.observation_space, [observation]), 0.0)[0]


class TimedFunction(TimedPolicy):
    def at(self, time: int) -> Policy:
        """The policy that it follows at one time."""
        return FunctionPolicy(lambda observation: self.agent(observation, time), self.setting)

    def answer_at(self, observation: Any, time: int) -> Any:
        return self.agent(observation, time)


def is_timed_table(agent: Any, setting: Setting) -> bool:
    """Whether a solution or an array has a row for each step."""
    if isinstance(agent, Solution):
        return agent.horizon is not None
    given, n_actions = detached(agent), len(setting.actions)
    counts = plain_lengths(setting)
    check_is_unambiguous(given, n_actions, setting.horizon)
    is_plain = len(given) in counts and all(np.shape(each) in ((), (n_actions,)) for each in given[:1])
    if is_plain or not any(is_timed(given, count, n_actions) for count in counts):
        return False
    # On a grid with one row, a policy in the grid's shape looks like one for a single step.
    return setting.horizon is not None or shaped_policy(given, setting) is None
