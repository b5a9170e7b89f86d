"""The two ways to record steps: drawn from a model by compiled code, or played on the env."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from rl_agents.adapters import Policy
from rl_agents.adapters.isolation import borrowed_agent, borrowed_env
from rl_agents.adapters.policy import NoAction
from rl_agents.core.sampler import GOES_ON, OutcomeSampler
from rl_agents.evaluation.rollouts import agent_resetter
from rl_agents.evaluation.scored_env import PolicyTable
from rl_agents.jit.decorators import InterruptsHeld
from rl_agents.jit.kernels import bound_kernel
from rl_agents.offline.steps import taken
from rl_envs.env.layers import MaskReader, has_mask_method
from rl_envs.utils.spaces import batch_of, copy_of

MAX_EPISODE_STEPS = 1_000_000  # where only the episodes limit the log
CHUNK = 65_536  # steps in one compiled call
STATE, TIME, ENDED = range(3)  # the entries of `position`, which carries over between chunks


class Budget(NamedTuple):
    steps: int | None
    episodes: int | None
    most: int  # the steps that a data set has room for

    def is_spent(self, steps: int, episodes: int, time: int) -> bool:
        """After so many steps and episodes, and `time` steps into the next."""
        if steps == self.steps or episodes == self.episodes:
            return True
        if self.steps is None and time > MAX_EPISODE_STEPS:
            raise ValueError(
                f"an episode has lasted over {MAX_EPISODE_STEPS:,} steps, so collect(episodes=) may never end. "
                "Give steps too, or the env a time limit"
            )
        if steps >= self.most:
            raise ValueError(f"{episodes:,} episodes have filled the limit of {self.most:,} steps; ask for fewer")
        return False


def sampled(policy_table: PolicyTable, budget: Budget, seed: int) -> dict[str, Any]:
    """The arrays of a `Dataset`."""
    mdp, rng = policy_table.model.mdp, np.random.default_rng(seed)
    tables = policy_table.carried_out.reshape(-1, *mdp.action_mask.shape)  # one for each time, or just one
    is_timed, cumulative = policy_table.chosen.ndim == 3, tables.cumsum(axis=2, dtype=float)
    sampler = OutcomeSampler(mdp)
    position, limit, chunks, count = np.zeros(3, np.int64), policy_table.model.time_limit or 0, [], 0
    while not budget.is_spent(count, position[ENDED], position[TIME]):
        chunk = np.empty((4, min(CHUNK, (budget.steps or budget.most) - count)), np.int64)
        episodes = budget.episodes or -1
        draw = bound_kernel(_draw_steps, sampler, cumulative, is_timed, limit, episodes, rng, position, chunk)
        with InterruptsHeld():
            size = draw()
        if size == 0:
            raise ValueError(
                f"the policy is for {len(tables):,} steps, but an episode lasted longer; give the env that time limit"
            )
        chunks.append(chunk[:, :size])
        count += size
    states, actions, outcomes, times = np.concatenate(chunks, axis=1)
    next_states, is_cut = mdp.next_states[outcomes], mdp.truncated is not None and mdp.truncated[outcomes]
    terminated = mdp.terminated[outcomes] & np.logical_not(is_cut)
    is_met = np.zeros(mdp.n_states, bool)
    is_met[states] = is_met[next_states] = True
    seen, places, space = mdp.observations(np.flatnonzero(is_met)), is_met.cumsum() - 1, mdp.observations.space
    fields = {
        "observations": taken(space, seen, places[states]),
        "actions": mdp.actions.stacked(actions),
        "rewards": mdp.rewards[outcomes],
        "next_observations": taken(space, seen, places[next_states]),
        "terminated": terminated,
        "truncated": is_cut | (times + 1 == limit),
        "probabilities": tables[times if is_timed else 0, states, actions],
    }
    if not mdp.action_mask[mdp.reachable].all():
        is_over = terminated | ~mdp.reachable[next_states]
        fields["action_masks"] = mdp.action_mask[states]
        fields["next_action_masks"] = mdp.action_mask[next_states] | is_over[:, None]
    return fields


def _draw_steps(
    sampler: OutcomeSampler,
    cumulative: np.ndarray,
    is_timed: bool,
    limit: int,
    episodes: int,
    rng: np.random.Generator,
    position: np.ndarray,
    chunk: np.ndarray,
) -> int:
    """Fill `chunk` with states, actions, outcomes and times, and return how many. `cumulative` is the policy's CDF."""
    state, time, ended, n_actions, size = position[STATE], position[TIME], position[ENDED], cumulative.shape[2], 0
    while size < chunk.shape[1] and ended != episodes and not (is_timed and time == len(cumulative)):
        if time == 0:
            state = sampler.start(rng.random())
        table = time if is_timed else 0
        action, drawn = 0, rng.random() * cumulative[table, state, n_actions - 1]
        for each in range(n_actions - 1):
            action += cumulative[table, state, each] <= drawn
        outcome = sampler.outcome(state, action, rng.random())
        chunk[0, size], chunk[1, size], chunk[2, size], chunk[3, size] = state, action, outcome, time
        state, time, size = sampler.next_states[outcome], time + 1, size + 1
        if sampler.endings[outcome] != GOES_ON or time == limit:
            time, ended = 0, ended + 1
    position[STATE], position[TIME], position[ENDED] = state, time, ended
    return size


@dataclass
class PlayedLog:
    fields: dict[str, Any]  # the arrays of a `Dataset`, with the actions as they were chosen
    probabilities: np.ndarray | None  # (steps, A), if the policy is known to act by them
    shows_masks: bool  # to the agent
    replaces_actions: bool  # the env carries out a masked action as the first available one


def played(policy: Policy, env: Any, budget: Budget, seed: int) -> PlayedLog:
    """Log steps on the env itself. As in scoring, each episode starts with the agent as it was given."""
    env_seeds, rng = np.random.default_rng(seed).spawn(2)
    steps, episodes, time, replaces_actions = list[tuple[Any, ...]](), 0, 0, False
    shows_masks = policy.reads_info or has_mask_method(env)
    with borrowed_agent(policy, seed) as fresh, borrowed_env(env, seed):
        read_mask, forget, actor = MaskReader(env), agent_resetter(fresh), _Actor(policy, rng)
        while not budget.is_spent(len(steps), episodes, time):
            if time == 0:
                observation, info = env.reset(seed=int(env_seeds.integers(2**31)))
                seen, mask = copy_of(observation), read_mask(info)
            action, probabilities = actor.act(observation, copy_of(mask) if shows_masks else None, time == 0)
            policy.check_available(action, seen, mask)
            observation, reward, terminated, truncated, info = env.step(action)
            next_seen, next_mask = copy_of(observation), None if terminated else read_mask(info)
            steps.append(
                (seen, action, float(reward), next_seen, terminated, truncated, mask, next_mask, probabilities)
            )
            seen, mask, time = next_seen, next_mask, time + 1
            replaces_actions |= bool(info) and "action_replaced" in info
            if terminated or truncated:
                episodes, time = episodes + 1, 0
                forget()
    before, actions, rewards, after, ends, cuts, masks, next_masks, rows = zip(*steps, strict=True)
    fields = {"actions": np.array(actions), "rewards": rewards, "terminated": ends, "truncated": cuts}
    fields |= {"observations": batch_of(env.observation_space, before)}
    fields |= {"next_observations": batch_of(env.observation_space, after)}
    everything = np.ones(policy.n_actions, bool)
    filled = np.array([[everything if each is None else each for each in column] for column in (masks, next_masks)])
    if not filled.all():
        fields |= {"action_masks": filled[0], "next_action_masks": filled[1]}
    return PlayedLog(fields, np.array(rows) if policy.is_pure else None, shows_masks, replaces_actions)


class _Actor:
    """A policy in play. If it tells its probabilities, the action is drawn from them here, so they are true."""

    def __init__(self, policy: Policy, rng: np.random.Generator) -> None:
        self._policy, self._rng, self._memories = policy, rng, [None]
        self._known: dict[Any, Any] = {}
        self._is_tabular = isinstance(policy.setting.observation_space, spaces.Discrete)

    def act(self, observation: Any, mask: Any, is_first: bool) -> tuple[Any, Any]:
        """(the action, the probabilities of all or None)"""
        policy = self._policy
        if not policy.is_pure:
            self._memories = [None] if is_first else self._memories
            return policy.act([observation], [mask], self._memories, self._rng, is_first)[0], None
        key = (int(observation), mask is None or mask.tobytes()) if self._is_tabular else None
        if key is None or key not in self._known:
            row = self._known[key] = Policy.answer(policy, observation, mask, None, is_first)[0]
            if not row.any():
                raise NoAction(policy.place(observation))
        return policy.sample_action(self._known[key], self._rng), self._known[key]
