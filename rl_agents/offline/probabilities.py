"""A policy's probability of each action at logged observations, where there is no model to read it on."""

import contextlib
from collections.abc import Hashable, Iterator
from typing import Any

import numpy as np

from rl_agents.adapters import NotATable, Policy
from rl_agents.adapters.isolation import borrowed_agent, envs_in
from rl_agents.adapters.policy import NoAction
from rl_agents.adapters.queries import PROBABILITY_TOLERANCE
from rl_agents.adapters.timed import TimedPolicy
from rl_agents.offline.steps import taken
from rl_envs.env.layers import layers_of
from rl_envs.extraction.draws import following
from rl_envs.internals.gymnasium import GENERATOR_ATTRIBUTES
from rl_envs.state import Refusal, Snapshot
from rl_envs.utils.spaces import batch_size, copy_of, unbatch

BATCH = 4_096  # observations
KEPT_ATTRIBUTES = (
    "env",
    "action_space",
    "observation_space",
    "_action_space",
    "_observation_space",
    *GENERATOR_ATTRIBUTES,
)


def probabilities_at(policy: Policy, observations: Any, masks: np.ndarray | None, times: Any = None) -> np.ndarray:
    """(n, A) for a batch, with zeros where the policy says nothing. Raises `NotATable` if they cannot be known.

    The agent's own random draws are followed. `times` are for a policy that depends on them.
    """
    space, count = policy.setting.observation_space, batch_size(observations)
    with borrowed_agent(policy, 0) as fresh:
        if policy.is_pure:
            batches = [slice(first, first + BATCH) for first in range(0, count, BATCH)]
            asked = [(taken(space, observations, rows), None if masks is None else masks[rows]) for rows in batches]
            return np.concatenate([policy.probabilities(*each) for each in asked]).astype(float)
        # A function gets plain ints, as from an env.
        seen = observations.tolist() if space.shape == () else unbatch(observations)
        queries = [
            (seen[at], None if masks is None else masks[at], 0 if times is None else int(times[at]))
            for at in range(count)
        ]
        try:
            table = _asked(policy, fresh, queries)
            if changed := fresh.changed_names():  # a cache answers as before, and a memory does not
                for _ in range(2):
                    if not np.allclose(
                        _asked(policy, fresh, queries[::-1])[::-1], table, rtol=0, atol=PROBABILITY_TOLERANCE
                    ):
                        raise NotATable(f"it has a memory, in {changed[0]}")
                    fresh.age()
        except Refusal as refusal:
            raise NotATable(f"its random choices cannot be followed: {refusal}") from None
    return table


def _asked(policy: Policy, fresh: Snapshot, queries: list[tuple[Any, Any, int]]) -> np.ndarray:
    table = np.zeros((len(queries), policy.n_actions))
    with following(fresh) as follower, _emptied(envs_in(fresh)):
        try:
            for row, query in zip(table, queries, strict=True):
                with contextlib.suppress(NoAction):
                    for probability, choice in follower.branching.branches(lambda: _choice(policy, *query)):  # noqa: B023
                        answer = np.arange(len(row)) == choice if isinstance(choice, int) else np.array(choice)
                        row += probability * answer
        finally:
            follower.withdraw()
    return table


def _choice(policy: Policy, observation: Any, mask: Any, time: int) -> Hashable:
    if isinstance(policy, TimedPolicy):
        answer = policy.answer_at(copy_of(observation), time)
    else:
        answer = policy.memoryless_answer(copy_of(observation), copy_of(mask), False)
    choice = policy.choice(answer, observation)
    return choice if isinstance(choice, int) else tuple(choice.tolist())


@contextlib.contextmanager
def _emptied(envs: list[Any]) -> Iterator[None]:
    """An env is no longer where it was at a logged step, so an agent that reads it must be found out."""
    scopes = {id(layer): (layer, dict(vars(layer))) for env in envs for layer in layers_of(env)}
    for layer, contents in scopes.values():
        for name in contents.keys() - KEPT_ATTRIBUTES:
            del vars(layer)[name]
    try:
        yield
    except AttributeError as error:
        if id(error.obj) not in scopes:
            raise
        raise NotATable(f"it reads the env's {error.name}, which is not in the log") from None
    finally:
        for layer, contents in scopes.values():
            vars(layer).clear()
            vars(layer).update(contents)
