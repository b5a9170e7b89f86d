"""Let an agent act, and hand it back as it was.

Acting can change an agent: it fills a `defaultdict`, advances a generator, or counts steps. A copy would not help,
since its closures would still reach the original. So all that the agent can reach is saved in a `Snapshot`, the agent
itself acts, and the snapshot is restored in place. To keep that cheap, the snapshot leaves out envs, optimisers, and
large containers, such as replay buffers, that the code for acting never names.
"""

import contextlib
import copy
from collections import deque
from collections.abc import Iterator
from types import FunctionType
from typing import Any

import gymnasium as gym
import numpy as np

from rl_agents.adapters.policy import Policy
from rl_envs import TabularEnv
from rl_envs.env.layers import changes_nothing, wrappers
from rl_envs.env.tabular import Cache
from rl_envs.extraction import follows_its_table
from rl_envs.state import (
    Borrowed,
    Place,
    Snapshot,
    borrowed,
    global_generators,
    is_frame,
    names_in,
    seed_generators,
    swap_sealed,
)

ACTING_NAMES = ("predict", "_predict", "action_probabilities", "action_values", "forward", "q", "<lambda>")
LARGE = 1_000  # entries
TRAINING_ONLY = ("stable_baselines3.common.buffers", "stable_baselines3.common.logger", "torch.optim")


class _RewindableIterator:
    """Replaces an iterator that an agent holds. Its position is an ordinary attribute, which a snapshot can save."""

    def __init__(self, iterator: Any, name: str) -> None:
        self.place, self._name, self._source = 0, name, Cache(original=iterator, items=[])

    def __iter__(self) -> Any:
        return self

    def __next__(self) -> Any:
        source = self._source
        if "copy" not in source:
            try:
                source["copy"] = copy.deepcopy(source["original"])
            except TypeError:
                raise ValueError(
                    f"scoring would use up the generator in {self._name}; use a list and an index"
                ) from None
        if self.place == len(source["items"]):
            source["items"].append(next(source["copy"]))
        self.place += 1
        return source["items"][self.place - 1]


def snapshot_of(policy: Policy) -> Snapshot:
    """Everything in the agent that acting can change. Of an env that it holds, only the action space counts."""
    if policy.is_ours:
        return Snapshot([])
    if policy.is_pure:  # DQN explores by sampling its action space
        return Snapshot([getattr(policy.agent, "action_space", None)])
    snapshot = Snapshot([policy.agent], _is_outside_or_large, saves_frames=True)
    roots = [policy.agent, *(env.action_space for env in envs_in(snapshot))]
    if len(roots) == 1 and not any(map(_is_large, snapshot.stopped)):
        return snapshot
    names = _names_used_in_acting(policy.agent, snapshot.functions)

    def is_unused(value: Any, place: Place) -> bool:  # such as a replay buffer
        return _is_large(value) and names is not None and bool(place.attribute) and place.attribute not in names

    return Snapshot(roots, lambda value, place: _is_outside_agent(value) or is_unused(value, place), saves_frames=True)


def _is_large(value: Any) -> bool:
    if type(value) is np.ndarray or is_frame(value):
        return value.size > 100 * LARGE
    return isinstance(value, list | deque | dict | set) and len(value) > LARGE


def _names_used_in_acting(agent: Any, functions: list[FunctionType]) -> set[str] | None:
    """The names used by the code that acting may call, which is found by name. None if it looks names up freely."""
    names = {*ACTING_NAMES, getattr(agent, "__name__", "")}
    names |= {each.__name__ for each in functions if each.__name__.startswith("__") and each.__name__ != "__init__"}
    # A function that is not a method may be held under any name.
    waiting = [each for each in functions if each.__name__ in names or not _is_method(each)]
    while waiting:
        new = {name for function in waiting for name in names_in(function.__code__)} - names
        names |= new
        waiting = [each for each in functions if each.__name__ in new]
    return None if names & {"getattr", "vars", "__dict__", "globals"} else names


def _is_method(function: FunctionType) -> bool:
    return "." in function.__qualname__.rpartition("<locals>.")[2]


def envs_in(snapshot: Snapshot) -> list[Any]:
    return [each for each in snapshot.stopped if isinstance(each, gym.Env)]


def envs_held_by(policy: Policy) -> list[Any]:
    return envs_in(Snapshot([policy.agent], _is_outside_or_large))


def _is_outside_or_large(value: Any, place: Place) -> bool:
    return _is_outside_agent(value) or _is_large(value)


def _is_outside_agent(value: Any) -> bool:
    """Whether it is an env, or is used only for training."""
    return isinstance(value, gym.Env) or str(type(value).__module__).startswith(TRAINING_ONLY)


@contextlib.contextmanager
def borrowed_agent(policy: Policy, seed: int) -> Iterator[Snapshot]:
    """Seed the agent's generators, and restore the agent afterwards. Yields a snapshot to start each episode from."""
    with snapshot_of(policy).restoring() as snapshot, global_generators(seed):
        for value, place in snapshot.objects.values():
            if type(value).__name__ == "UninitializedParameter":
                raise ValueError(f"scoring would draw the weights of the lazy layer in {place.top}; call it once first")
        snapshot.replace(
            {
                id(each): _RewindableIterator(each, place.name)
                for each, place in snapshot.sealed
                if hasattr(each, "__next__")
            }
        )
        seed_generators(snapshot, seed + 1)
        yield snapshot_of(policy)


@contextlib.contextmanager
def borrowed_env(env: Any, seed: int, counts: bool = True) -> Iterator[tuple[Borrowed, bool]]:
    """Restore the env afterwards. Yields its `Borrowed`, and whether all of its state can be saved."""
    is_known = follows_its_table(env.unwrapped) and all(map(changes_nothing, wrappers(env)))
    table = (env.unwrapped.P,) if is_known and not isinstance(env.unwrapped, TabularEnv) else ()
    with borrowed(env, seed, table, counts) as (loan, snapshot):
        swap_sealed(snapshot, snapshot.sealed, loan.layers)
        yield loan, not snapshot.sealed
