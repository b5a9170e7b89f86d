"""Let an agent act, and hand it back as it was."""

import contextlib
import copy
from collections.abc import Iterator
from typing import Any

import gymnasium as gym

from rl_agents.adapters.policy import Policy
from rl_envs import TabularEnv
from rl_envs.env.layers import changes_nothing, wrappers
from rl_envs.env.tabular import Cache
from rl_envs.extraction.borrowing import Borrowed, borrowed, seed_generators, swap_sealed
from rl_envs.extraction.generators import global_generators
from rl_envs.extraction.known import follows_its_table
from rl_envs.extraction.snapshot import Snapshot

TRAINING_ONLY = ("stable_baselines3.common.buffers", "stable_baselines3.common.logger", "torch.optim")


class _Rewindable:
    """Stands in for an iterator that an agent holds. Its place is an ordinary attribute, which a snapshot can save."""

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
    """All of the agent that acting can change. Of the envs that it holds, that is their action spaces."""
    if policy.is_ours:
        return Snapshot([])
    if policy.is_pure:  # DQN explores by sampling its action space
        return Snapshot([getattr(policy.agent, "action_space", None)])
    snapshot = Snapshot([policy.agent], _stops)
    spaces = [env.action_space for env in envs_in(snapshot)]
    return Snapshot([policy.agent, *spaces], _stops) if spaces else snapshot


def envs_in(snapshot: Snapshot) -> list[Any]:
    return [each for each in snapshot.stopped if isinstance(each, gym.Env)]


def envs_held_by(policy: Policy) -> list[Any]:
    return envs_in(Snapshot([policy.agent], _stops))


def _stops(value: Any) -> bool:
    return isinstance(value, gym.Env) or str(type(value).__module__).startswith(TRAINING_ONLY)


@contextlib.contextmanager
def borrowed_agent(policy: Policy, seed: int) -> Iterator[Snapshot]:
    """Yields a snapshot from which to start each episode. The agent's generators are fixed by `seed`."""
    with snapshot_of(policy).restoring() as snapshot, global_generators(seed):
        snapshot.replace(
            {id(each): _Rewindable(each, place.name) for each, place in snapshot.sealed if hasattr(each, "__next__")}
        )
        seed_generators(snapshot, seed + 1)
        yield snapshot_of(policy)


@contextlib.contextmanager
def borrowed_env(env: Any, seed: int) -> Iterator[tuple[Borrowed, bool]]:
    """Yields the loan, and whether all of the env's state can be saved."""
    is_known = follows_its_table(env.unwrapped) and all(map(changes_nothing, wrappers(env)))
    table = (env.unwrapped.P,) if is_known and not isinstance(env.unwrapped, TabularEnv) else ()
    with borrowed(env, seed, table) as (loan, snapshot):
        swap_sealed(snapshot, snapshot.sealed, loan.layers)
        yield loan, not snapshot.sealed
