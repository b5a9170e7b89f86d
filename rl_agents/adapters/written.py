"""Policies that are written out: arrays, solutions, dicts and functions."""

import contextlib
import math
from collections.abc import Hashable, Mapping
from typing import Any

import gymnasium as gym
import numpy as np

from rl_agents.adapters.policy import NoAction, Policy, Setting, detached, is_float_rows, number_in
from rl_agents.adapters.table_shapes import RowIndex, indexed_rows
from rl_agents.planning import Solution
from rl_agents.planning.policies import probability_table
from rl_envs import MDP
from rl_envs.model.observations import StateNumbers


class IndexedPolicy(Policy):
    """A policy that is an array. One that came from `solve` also knows its Q and its ties, on its own model."""

    _solution: Solution | None
    _index: RowIndex

    def q_table_for(self, mdp: MDP) -> np.ndarray | None:
        return self._solution.q if self._solution is not None and self._index.are_states_of(mdp) else None

    def ties_for(self, mdp: MDP) -> np.ndarray | None:
        return self._solution.shown_actions if self._solution is not None and self._index.are_states_of(mdp) else None


class TablePolicy(IndexedPolicy):
    is_written = is_pure = is_ours = True

    def __init__(self, agent: Any, setting: Setting) -> None:
        super().__init__(agent, setting)
        self._solution = solution = agent if isinstance(agent, Solution) else None
        given = detached(agent) if solution is None else solution.policy
        shaped = None if solution or len(given) in plain_lengths(setting) else shaped_policy(given, setting)
        self.is_shaped = shaped is not None
        given, self._index = shaped or (given, RowIndex(len(given), setting, solution.mdp if solution else None))
        self._table = probability_table(given, math.prod(self._index.shape), self.n_actions)
        if solution is None and np.ndim(given) == 1:
            check_actions_start_at_0(setting)

    def table_for(self, mdp: MDP) -> np.ndarray | None:
        return self._table if self._index.are_states_of(mdp) else None

    def probabilities(self, observations: Any, masks: np.ndarray | None) -> np.ndarray:
        return self._index.look_up(self._table, observations, 0.0)


class KeyLookup:
    """Finds an observation among a dict's keys, which may be numbers, tuples, bytes or states' labels."""

    def __init__(self, entries: Mapping[Any, Any], setting: Setting) -> None:
        self._entries, mdp = entries, setting.mdp
        self._has_hit, self._missed = False, list[Any]()
        has_labels = mdp is not None and mdp.state_labels is not None and isinstance(mdp.observations, StateNumbers)
        by_label = has_labels and not all(isinstance(key, int | np.integer) for key in entries)
        self._labels = mdp.state_labels if mdp is not None and by_label else None

    def keys(self, observation: Any) -> list[Hashable]:
        if self._labels is not None:
            return [self._labels[observation], int(observation)]
        return [_as_key(observation), *([observation.tobytes()] if isinstance(observation, np.ndarray) else [])]

    def get(self, keys: list[Any]) -> Any:
        """What the dict gives for the first key that it has, or else its default or None. Nothing is added to it."""
        for key in keys:
            if key in self._entries:
                self._has_hit = True
                return self._entries[key]
        self._missed = keys
        factory = getattr(self._entries, "default_factory", None)
        return factory and factory()

    def check_hits(self) -> None:
        if self._entries and self._missed and not self._has_hit:
            raise ValueError(
                f"the dict's keys, such as {next(iter(self._entries))!r}, are not the observations, such as "
                f"{self._missed[0]!r}; pass a function that makes the key"
            )


class DictPolicy(Policy):
    is_written = True

    def __init__(self, agent: Mapping[Any, Any], setting: Setting) -> None:
        super().__init__(agent, setting)
        self._lookup = KeyLookup(agent, setting)
        self.lookups = [self._lookup]

    def answer(self, observation: Any, mask: Any, memory: Any, is_first: bool) -> tuple[Any, Any]:
        found = self._lookup.get(self._lookup.keys(observation))
        is_by_action = isinstance(found, Mapping) and self.is_discrete and found not in self.setting.actions
        return by_action(found, self.setting, 0.0) if is_by_action else found, None


class FunctionPolicy(Policy):
    is_written = True

    def answer(self, observation: Any, mask: Any, memory: Any, is_first: bool) -> tuple[Any, Any]:
        try:
            return self.agent(observation), None
        except KeyError as error:
            with contextlib.suppress(TypeError):
                if error.args and _as_key(error.args[0]) == _as_key(observation):
                    raise NoAction(self.place(observation)) from error
            raise


def plain_lengths(setting: Setting) -> set[int]:
    """The numbers of `Discrete` observations and of states, or 0 for what the env lacks."""
    space, mdp = setting.observation_space, setting.mdp
    return {int(space.n) if isinstance(space, gym.spaces.Discrete) else 0, mdp.n_states if mdp else 0}


def shaped_policy(given: Any, setting: Setting) -> tuple[np.ndarray, RowIndex] | None:
    """The actions or probabilities by row, if they are written in the shape of the grid or the observation."""
    for entry in (), (len(setting.actions),):
        with contextlib.suppress(ValueError):
            rows, index = indexed_rows(given, entry, setting, "a policy")
            return rows.reshape(-1, *entry), index
    return None


def check_actions_start_at_0(setting: Setting) -> None:
    if not setting.actions.is_composite and (first := setting.actions[0]):
        raise ValueError(
            f"this env's actions start at {first}, so an array of them could be counted from there or from 0. "
            "Pass a dict or a function, rows of probabilities, or the result of solve itself"
        )


def with_action_numbers(table: Any, setting: Setting) -> Any:
    """A table of the env's own composite actions as one of their numbers. Any other stays as it is."""
    actions = setting.actions
    if not actions.is_composite or not isinstance(table, list | tuple | np.ndarray):
        return table
    if isinstance(table, np.ndarray) and table.dtype != object:
        if table.ndim < 2 or is_float_rows(table, len(actions)):
            return table
        if table.shape == (setting.horizon,) * 2 and setting.horizon in plain_lengths(setting) and table[0] in actions:
            raise ValueError("these rows could be actions by state or numbers by time; pass a dict or a Solution")
    if any(number_in(each, actions) is not None for each in table):
        return [-1 if each is None else actions.number_of(detached(each)) for each in table]
    return [with_action_numbers(each, setting) for each in table]


def action_keys(setting: Setting) -> list[Any]:
    """The env's own actions as keys of a dict. An array, or the values of a dict, become a tuple."""
    return [_as_key(setting.actions[number]) for number in range(len(setting.actions))]


def by_action(entries: Mapping[Any, Any], setting: Setting, missing: float) -> np.ndarray:
    """{action: number} as a row."""
    actions = dict.fromkeys(keys := action_keys(setting))
    for action in entries:
        if action not in actions:
            form = "as tuples" if setting.actions.is_composite else "by number"
            raise ValueError(f"{action!r} is not an action; they go {form}, from {keys[0]} to {keys[-1]}")
    factory = getattr(entries, "default_factory", lambda: missing)
    return np.array([entries[action] if action in entries else factory() for action in actions], float)


def _as_key(observation: Any) -> Hashable:
    if isinstance(observation, np.ndarray | np.generic):
        observation = observation.tolist()
    if isinstance(observation, Mapping):
        observation = list(observation.values())
    return tuple(map(_as_key, observation)) if isinstance(observation, list | tuple) else observation
