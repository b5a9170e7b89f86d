"""`Greedy`: the policy of some Q-values."""

import contextlib
import sys
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import gymnasium as gym
import numpy as np

from rl_agents.adapters.policy import Policy, Setting, WrongAnswer, detached
from rl_agents.adapters.table_shapes import indexed_rows
from rl_agents.adapters.written import KeyLookup, action_keys, by_action
from rl_envs import MDP
from rl_envs.utils.spaces import shown, unbatch


@dataclass(frozen=True)
class Greedy:
    """In each state, the first of the available actions with the highest Q. Pass it wherever an agent is taken.

    Args:
        q: An (S, A) array, or one shaped like the grid or the observation with A last; a dict of rows by observation,
            or of numbers by (observation, action); a function from an observation to a row; or a torch module from a
            batch of observations to rows. `Discrete` observations go into a module as whole numbers, one-hot or as a
            column, whichever it takes first.
    """

    q: Any


class GreedyTable(Policy):
    """`Greedy` of an array."""

    is_pure = is_ours = True

    def __init__(self, agent: Greedy, setting: Setting) -> None:
        super().__init__(agent, setting)
        self._q, self._index = indexed_rows(agent.q, (self.n_actions,), setting, "the Q-values of Greedy")

    def q_table_for(self, mdp: MDP) -> np.ndarray | None:
        return self._q if self._index.are_states_of(mdp) else None

    def table_for(self, mdp: MDP) -> np.ndarray | None:
        q = self.q_table_for(mdp)
        return None if q is None else greedy_rows(q, mdp.action_mask)

    def q_values(self, observations: Any) -> np.ndarray:
        return self._index.look_up(self._q, observations, np.nan)

    def probabilities(self, observations: Any, masks: np.ndarray | None) -> np.ndarray:
        return greedy_rows(self.q_values(observations), masks)


class GreedyFunction(Policy):
    """`Greedy` of a dict, a function or a torch module."""

    def __init__(self, agent: Greedy, setting: Setting) -> None:
        super().__init__(agent, setting)
        q = agent.q
        self._row_of: Callable[[Any], Any] = q
        if isinstance(q, Mapping):
            self.lookups = [KeyLookup(q, setting)]
            self._row_of = _dict_reader(q, self.lookups[0], setting)
        elif is_module(q):
            self._row_of = _module_reader(q, setting)

    def answer(self, observation: Any, mask: Any, memory: Any, is_first: bool) -> tuple[Any, Any]:
        row = greedy_rows(self._row(observation)[None], None if mask is None else np.asarray(mask, bool))[0]
        return self.setting.actions[row.argmax()] if row.any() else None, None

    def q_values(self, observations: Any) -> np.ndarray:
        return np.array(
            [self._row(each.item() if isinstance(each, np.generic) else each) for each in unbatch(observations)]
        )

    def q_table_for(self, mdp: MDP, states: np.ndarray | None = None) -> np.ndarray:
        """By default for the reachable states. One by one, since a batch would change the types that dicts go by."""
        table = np.full((mdp.n_states, self.n_actions), np.nan)
        for state in (np.flatnonzero(mdp.reachable) if states is None else states).tolist():
            table[state] = self._row(mdp.observations[state])
        return table

    def _row(self, observation: Any) -> np.ndarray:
        try:
            row = self._row_of(observation)
        except KeyError:
            row = None
        if row is None:
            return np.full(self.n_actions, np.nan)
        if isinstance(row, Mapping):
            return by_action(row, self.setting, -np.inf)
        row = np.asarray(detached(row), float)
        if row.size != self.n_actions:
            raise WrongAnswer(f"Greedy got {row.size} Q-values at {shown(observation)}, not {self.n_actions}")
        return row.ravel()


def greedy_rows(q: np.ndarray, masks: np.ndarray | None) -> np.ndarray:
    """1 at the first best available action. A row with NaN among those, or with nothing but -inf, gets no action."""
    q = q if masks is None else np.where(masks, q, -np.inf)
    is_best = q.argmax(axis=1)[:, None] == np.arange(q.shape[1])
    return (is_best & (q.max(axis=1, keepdims=True) > -np.inf)).astype(float)


def is_module(value: Any) -> bool:
    return "torch" in sys.modules and isinstance(value, sys.modules["torch"].nn.Module)


@contextlib.contextmanager
def inference(module: Any) -> Iterator[None]:
    """Turn off dropout and gradients inside the block."""
    modes = [(each, each.training) for each in module.modules()]
    module.train(False)
    try:
        with sys.modules["torch"].no_grad():
            yield
    finally:
        for each, mode in modes:
            each.training = mode


def _dict_reader(q: Mapping[Any, Any], entries: KeyLookup, setting: Setting) -> Callable[[Any], Any]:
    sample = next(iter(q.values())) if q else getattr(q, "default_factory", list)()
    by_pair = np.ndim(sample) == 0 and not isinstance(sample, Mapping)
    if by_pair and not all(isinstance(key, tuple) and len(key) == 2 for key in q):
        raise ValueError("Greedy takes a dict of rows by observation, or of numbers by (observation, action)")
    states = KeyLookup(dict.fromkeys(key[0] for key in q), setting) if by_pair else entries
    actions = action_keys(setting)

    def row_of(observation: Any) -> Any:
        keys = states.keys(observation)
        if not by_pair:
            return entries.get(keys)
        found = {action: entries.get([(key, action) for key in keys]) for action in actions}
        return {action: value for action, value in found.items() if value is not None}

    return row_of


def _module_reader(module: Any, setting: Setting) -> Callable[[Any], Any]:
    """Tries each encoding of an observation, and keeps the first for which the module gives A numbers."""
    torch, space = sys.modules["torch"], setting.observation_space
    weight = next(module.parameters(), torch.zeros(0))
    encodings: list[Callable[[Any], Any]] = [
        lambda observation: torch.as_tensor(np.array(observation)).to(weight),
        lambda observation: torch.as_tensor(gym.spaces.flatten(space, observation)).to(weight),
    ]
    if isinstance(space, gym.spaces.Discrete):
        encodings = [
            lambda observation: torch.tensor(int(observation), device=weight.device),
            encodings[1],
            lambda observation: torch.tensor([observation]).to(weight),
        ]

    def row_of(observation: Any) -> Any:
        failures = []
        for encoding in list(encodings):
            try:
                with inference(module):
                    rows = module(encoding(observation)[None])
                if rows.numel() == len(setting.actions):
                    encodings[:] = [encoding]
                    return rows
                failures.append(f"it gave shape {tuple(rows.shape)}")
            except (RuntimeError, TypeError, IndexError, ValueError, AttributeError) as error:
                failures.append(str(error).partition("\n")[0])
        raise WrongAnswer(
            f"{type(module).__name__} gave no {len(setting.actions)} Q-values for a batch from {space} "
            f"({'; '.join(failures)}). Pass Greedy a function that prepares its input"
        )

    return row_of
