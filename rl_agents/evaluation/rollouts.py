"""Play episodes of the env that the user has, and leave it and the agent as they were.

A network answers a batch of 50 observations almost as fast as one. So where the env's state can be saved, a group of
episodes is played side by side on the one env: each step restores an episode's state, steps, and saves it again.
"""

import contextlib
import functools
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import gymnasium as gym
import numpy as np

from rl_agents.adapters import Policy
from rl_agents.adapters.isolation import borrowed_agent, borrowed_env
from rl_agents.planning import Objective
from rl_envs.env.layers import MaskReader, may_react_to_limit, may_read_counts, time_limit
from rl_envs.extraction import EnvModel
from rl_envs.model.actions import actions_of
from rl_envs.state import Borrowed, Position, Refusal, Rewinder, Saved, Snapshot, is_write_error
from rl_envs.utils.spaces import copy_of

SIDE_BY_SIDE = 50  # episodes that share one call of a network
SMALL_AGENT = 500  # lists, dicts and arrays. A larger agent is checked for changes only after 1, 2, 4, ... episodes


@dataclass
class Episode:
    observation: Any
    mask: Any
    position: Position | None = None  # the env's saved state, while it plays the other episodes
    total: float = 0.0  # within the time limit
    discounted: float = 0.0
    replaced_actions: int = 0
    steps: int = 0  # once it has ended
    has_ended: bool = False
    met_limit: bool = False
    is_truncated: bool = False


def play(
    policy: Policy, env: Any, model: EnvModel | None, objective: Objective, count: int, seed: int, max_steps: int
) -> list[Episode]:
    """Play `count` episodes, so that `discounted` estimates what the exact `value` would be.

    That ignores a `TimeLimit`, so episodes go on past it, unless something reacts to it. Nor does it stop where an env
    truncates by its own count, but an env cannot be played past that. `discounted` is NaN if an episode had to stop too
    early for it.
    """
    limit, player = time_limit(env), functools.partial(_Player, policy, env, objective, seed)
    steps = max(limit or max_steps, int(min(objective.sampled_steps, max_steps)))
    ends_at_limit = model is not None and model.ends_at_limit
    if not (ends_at_limit or may_react_to_limit(env)):
        episodes = valued = player(steps, limit, is_limited=False).episodes(count)
    else:
        episodes = valued = player(max(steps, max_steps), None, is_limited=True).episodes(count)
        first = next((at for at, episode in enumerate(episodes) if episode.met_limit), None)
        if first is not None and not ends_at_limit:
            unlimited = player(steps, episodes[first].steps, is_limited=False).episodes(count)
            # Up to there, both have drawn the same numbers. So a difference shows that a wrapper reacts to the limit.
            ends_at_limit = model is None and unlimited[first].total != episodes[first].total
            valued = episodes if ends_at_limit else unlimited
    can_truncate = model is not None and model.mdp.truncated is not None  # for another cause than a time limit
    for episode, other in zip(episodes, valued, strict=True):
        is_ending = ends_at_limit or (can_truncate and other.steps < ((model and model.time_limit) or math.inf))
        is_too_short = other.is_truncated and not is_ending and other.steps < objective.sampled_steps
        episode.discounted = math.nan if is_too_short else other.discounted
    return episodes


def some_observations(env: Any, count: int = 1_000) -> list[Any]:
    """Observations that a random policy meets."""
    with borrowed_env(env, 0):
        seen, masks, has_ended = list[Any](), MaskReader(env), True
        actions = actions_of(env.action_space)
        while len(seen) < count:
            if has_ended:
                (observation, info), has_ended = env.reset(seed=len(seen)), False
            else:
                if actions is None or (mask := masks(info)) is None:
                    action = env.action_space.sample()
                else:
                    action = env.action_space.sample(actions.nested_mask(actions.joined_mask(mask)))
                observation, _, terminated, truncated, info = env.step(action)
                has_ended = terminated or truncated
            seen.append(copy_of(observation))
        return seen


class _Player:
    """Plays up to `steps` steps an episode, of which the first `limit` count toward `total`.

    The env's own time limits are lifted unless `is_limited`.
    """

    def __init__(
        self, policy: Policy, env: Any, objective: Objective, seed: int, steps: int, limit: int | None, is_limited: bool
    ) -> None:
        self._policy, self._env, self._objective, self._seed = policy, env, objective, seed
        self._steps, self._limit, self._is_limited = steps, math.inf if limit is None else limit, is_limited
        self._masks = MaskReader(env, policy.reads_info)
        self._choices: dict[Any, int | np.ndarray] = {}
        # A policy without memory, on numbered observations, is asked only once about each.
        self._is_tabular = (
            policy.is_pure and policy.is_discrete and isinstance(env.observation_space, gym.spaces.Discrete)
        )

    def episodes(self, count: int) -> list[Episode]:
        if self._policy.takes_batches and not self._is_tabular and not may_read_counts(self._env):
            with self._borrowing(counts=False) as (loan, can_rewind, _), contextlib.suppress(Refusal):
                if can_rewind:
                    rewinder = Rewinder(loan.snapshot, has_keys=False)
                    return rewinder.run(lambda first: self._in_groups(count, SIDE_BY_SIDE, rewinder, lambda: None))
        with self._borrowing(counts=True) as (_, _, agent_snapshot):
            return self._in_groups(count, 1, None, agent_resetter(agent_snapshot))

    @contextlib.contextmanager
    def _borrowing(self, counts: bool) -> Iterator[tuple[Borrowed, bool, Snapshot]]:
        with (
            borrowed_agent(self._policy, self._seed) as agent_snapshot,
            borrowed_env(self._env, self._seed, counts) as (loan, can_rewind),
        ):
            loan.limit_time(self._is_limited)
            self._loan = loan
            yield loan, can_rewind, agent_snapshot

    def _in_groups(self, count: int, size: int, rewinder: Rewinder | None, forget: Callable[[], None]) -> list[Episode]:
        (seeds, rng), episodes = np.random.default_rng(self._seed).spawn(2), list[Episode]()
        while len(episodes) < count:
            group = []
            for _ in range(min(size, count - len(episodes))):
                observation, info = self._env.reset(seed=int(seeds.integers(2**31)))
                group.append(Episode(observation, self._masks(info)))
                if rewinder is not None:
                    self._save_position(group[-1], rewinder)
            self._finish(group, rng, rewinder)
            forget()
            for episode in group:
                episode.observation = episode.position = None
            episodes += group
        return episodes

    def _finish(self, playing: list[Episode], rng: np.random.Generator, rewinder: Rewinder | None) -> None:
        memories: list[Any] = [None] * len(playing)
        for step in range(self._steps):
            try:
                for episode, action in zip(playing, self._act(playing, memories, rng, step == 0), strict=True):
                    self._step(episode, action, step, rewinder)
            except Exception as error:
                if step < self._limit or is_write_error(error):
                    raise
                break  # the agent or the env is not made to outlast the time limit
            if any(episode.has_ended for episode in playing):
                memories = [memory for memory, episode in zip(memories, playing, strict=True) if not episode.has_ended]
                if not (playing := [episode for episode in playing if not episode.has_ended]):
                    return
        else:
            step = self._steps
        if step < self._objective.sampled_steps:
            for episode in playing:
                episode.discounted = math.nan

    def _act(self, playing: list[Episode], memories: list[Any], rng: np.random.Generator, is_first: bool) -> list[Any]:
        policy = self._policy
        if not self._is_tabular:
            return policy.act(
                [each.observation for each in playing], [each.mask for each in playing], memories, rng, is_first
            )
        observation, mask = playing[0].observation, playing[0].mask
        key = int(observation), mask is None or mask.tobytes()
        if key not in self._choices:
            # An action or the actions' probabilities. One that is certain needs no draw.
            choice = policy.choice(Policy.answer(policy, observation, mask, None, is_first)[0], observation)
            self._choices[key] = choice if np.ndim(choice) == 0 or np.max(choice) < 1 else int(np.argmax(choice))
        return [policy.sample_action(self._choices[key], rng)]

    def _step(self, episode: Episode, action: Any, step: int, rewinder: Rewinder | None) -> None:
        if episode.mask is not None:
            self._policy.check_available(action, episode.observation, episode.mask)
        if rewinder is not None and episode.position is not None:
            rewinder.restore(episode.position)
        episode.observation, reward, terminated, truncated, info = self._env.step(action)
        if step < self._limit:
            episode.total += float(reward)
            episode.replaced_actions += bool(info and info.get("action_replaced"))
        episode.discounted += float(reward) * self._objective.weight(step)
        if terminated or truncated:
            episode.has_ended, episode.is_truncated, episode.steps = True, not terminated, step + 1
            episode.met_limit = self._loan.may_have_met_limit()
        else:
            episode.mask = self._masks(info)
        if rewinder is not None:
            self._save_position(episode, rewinder)

    def _save_position(self, episode: Episode, rewinder: Rewinder) -> None:
        episode.observation = copy_of(episode.observation)
        episode.position = rewinder.capture()


def agent_resetter(agent_snapshot: Snapshot) -> Callable[[], None]:
    """A function that undoes what acting has changed in the agent, so that its episodes are independent."""
    changes: list[Saved] = []
    episodes = 0

    def forget() -> None:
        nonlocal episodes
        episodes += 1
        is_power_of_two = episodes.bit_count() == 1
        if len(agent_snapshot.saved) <= SMALL_AGENT or is_power_of_two:
            known = {id(each) for each in changes}
            changes.extend(each for each in agent_snapshot.changes(generators=False) if id(each) not in known)
        for holder, kind, contents, _ in changes:
            kind.write(holder, contents)

    return forget
