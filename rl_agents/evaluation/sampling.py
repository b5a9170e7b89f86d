"""Scores from sampled episodes, for envs and policies that allow no exact one."""

import copy
import math
from dataclasses import dataclass
from typing import Any, ClassVar

import gymnasium as gym
import numpy as np
from gymnasium.vector.utils import concatenate, create_empty_array

from rl_agents.evaluation import networks
from rl_agents.evaluation.generators import global_generators
from rl_agents.evaluation.intervals import estimate
from rl_agents.evaluation.policies import check_spaces, predicted
from rl_agents.planning import Solution
from rl_agents.planning.policies import draw_actions, probability_table
from rl_envs import MDP, TabularEnv
from rl_envs.env.access import WATCHING_WRAPPERS, class_name, single_env, time_limit, wrappers

DEFAULT_EPISODES = 100
MAX_EPISODE_STEPS = 10_000
SIDE_BY_SIDE = 50  # episodes that share one call of `predict`
NEGLIGIBLE = 1e-5  # the discount at which a `value` stops being summed


@dataclass(frozen=True, eq=False, repr=False)
class SampledScore:
    """Estimates of the objectives of `Score`, with 95% intervals. The optimum is unknown, so `regret` is NaN."""

    exact: ClassVar[bool] = False
    regret: ClassVar[float] = math.nan
    gamma: float
    returns: np.ndarray  # of each episode
    discounted_returns: np.ndarray  # NaN where an episode was cut off while its future still mattered
    unfinished: int  # episodes that had not ended at `max_steps`; their returns so far are counted
    tail: float  # the most that `value` lacks of the steps after those played, if no reward exceeds those seen

    @property
    def episode_return(self) -> float:
        return estimate(self.returns).centre

    @property
    def episode_return_interval(self) -> tuple[float, float]:
        return estimate(self.returns)[1:]

    @property
    def value(self) -> float:
        return estimate(self.discounted_returns).centre

    @property
    def value_interval(self) -> tuple[float, float]:
        _, low, high = estimate(self.discounted_returns)
        return low - self.tail, high + self.tail

    def figures(self) -> dict[str, float]:
        low, high = self.episode_return_interval
        figures = {"value": self.value, "regret": self.regret, "episode_return": self.episode_return}
        return {**figures, "episode_return_low": low, "episode_return_high": high, "unfinished": self.unfinished}

    def __repr__(self) -> str:
        shown = [
            f"{name}={getattr(self, name):.4g} [{', '.join(f'{end:.4g}' for end in getattr(self, name + '_interval'))}]"
            for name in ("value", "episode_return")
        ]
        cut = f", {self.unfinished} of them unfinished" if self.unfinished else ""
        return f"SampledScore({', '.join(shown)}, gamma={self.gamma}, sampled from {len(self.returns)} episodes{cut})"


def sample_score(
    agent: Any, env: Any, gamma: float, deterministic: bool, episodes: int, seed: int, max_steps: int
) -> SampledScore:
    """Play on copies of the env. An episode goes on past the time limit, since `value` knows none."""
    env = TabularEnv(mdp=env) if isinstance(env, MDP) else single_env(env)
    check_spaces(agent, env.observation_space, env.action_space)
    limit = time_limit(env)
    value_steps = math.log(NEGLIGIBLE) / math.log(gamma) if 0 < gamma < 1 else math.inf if gamma else 1
    last_step = max(limit or max_steps, math.ceil(min(value_steps, max_steps)))
    copies = [_unlimited_copy(env) for _ in range(min(episodes, SIDE_BY_SIDE))]
    rng = np.random.default_rng(seed)
    choose = _Chooser(agent, env, deterministic, rng)
    returns, discounted, unfinished = np.zeros(episodes), np.zeros(episodes), 0
    largest_reward = weight_left = 0.0

    with global_generators(seed):
        for first in range(0, episodes, len(copies)):
            playing = dict(zip(range(first, episodes), copies, strict=False))
            seen = [each.reset(seed=int(rng.integers(2**31)))[0] for each in playing.values()]
            choose.memory = None
            for step in range(last_step):
                actions, going, seen = choose(seen, list(playing.values())), [], []
                for at, (episode, each) in enumerate(list(playing.items())):
                    observation, reward, terminated, truncated, _ = each.step(actions[at])
                    returns[episode] += float(reward) * (limit is None or step < limit)
                    discounted[episode] += float(reward) * gamma**step
                    largest_reward = max(largest_reward, abs(float(reward)))
                    is_cut = not terminated and (truncated or step + 1 == last_step)
                    if is_cut:
                        unfinished += limit is None and not truncated
                        discounted[episode] += np.nan if step + 1 < value_steps else 0.0
                        weight_left += gamma ** (step + 1) / (1 - gamma) if gamma < 1 else 0.0
                    if terminated or is_cut:
                        del playing[episode]
                    else:
                        going.append(at)
                        seen.append(observation)
                if not playing:
                    break
                choose.keep(going)
    return SampledScore(gamma, returns, discounted, unfinished, largest_reward * weight_left / episodes)


def _unlimited_copy(env: Any) -> Any:
    """A private copy without time limits, or the watchers that would log its episodes."""
    layers = [each for each in wrappers(env) if class_name(type(each)) in WATCHING_WRAPPERS]
    try:
        # Copying through the memo puts the inner env in each watcher's place.
        memo: dict[int, Any] = {}
        for watcher in reversed(layers):
            memo[id(watcher)] = copy.deepcopy(watcher.env, memo)
        duplicate = copy.deepcopy(env, memo)
    except TypeError as error:
        raise ValueError(f"sampling needs a copy of the env, which cannot be made: {error}") from None
    for wrapper in wrappers(duplicate):
        if isinstance(wrapper, gym.wrappers.TimeLimit):
            wrapper._max_episode_steps = 2**62
    duplicate.unwrapped.render_mode = None
    return duplicate


class _Chooser:
    """Picks an action for each of several episodes, for any kind of agent."""

    def __init__(self, agent: Any, env: Any, deterministic: bool, rng: np.random.Generator) -> None:
        self.agent, self.env, self.deterministic, self.rng = agent, env, deterministic, rng
        self.memory: Any = None  # a recurrent policy's
        self._takes_masks = networks.is_sb3_model(agent) and networks.takes_masks(agent)
        if not callable(agent) and not hasattr(agent, "predict"):
            if not isinstance(env.observation_space, gym.spaces.Discrete):
                raise ValueError(f"a policy given as an array needs Discrete observations, not {env.observation_space}")
            policy = agent.policy if isinstance(agent, Solution) else agent
            table = probability_table(policy, int(env.observation_space.n), int(env.action_space.n))
            self.agent = lambda observation: table[observation - env.observation_space.start]

    def __call__(self, observations: list[Any], envs: list[Any]) -> list[Any]:
        agent, space = self.agent, self.env.observation_space
        if hasattr(agent, "action_probabilities") or networks.is_sb3_model(agent):
            room: Any = create_empty_array(space, len(observations))
            batch = networks.as_seen(agent, concatenate(space, observations, room))
            if hasattr(agent, "action_probabilities"):
                return self._drawn(agent.action_probabilities(batch, deterministic=self.deterministic))
            masked = self._takes_masks and envs[0].has_wrapper_attr("action_masks")
            options = (
                {"action_masks": np.array([each.get_wrapper_attr("action_masks")() for each in envs])} if masked else {}
            )
            actions, self.memory = agent.predict(batch, state=self.memory, deterministic=self.deterministic, **options)
            return list(actions)
        if hasattr(agent, "predict"):
            answers = np.array([predicted(agent, each, self.deterministic) for each in observations])
        else:
            answers = np.array([agent(each) for each in observations])
        is_discrete = isinstance(self.env.action_space, gym.spaces.Discrete)
        return (
            self._drawn(probability_table(answers, *answers.shape))
            if is_discrete and answers.ndim == 2
            else list(answers)
        )

    def keep(self, episodes: list[int]) -> None:
        if self.memory is not None:
            self.memory = tuple(part[:, episodes] for part in self.memory)

    def _drawn(self, chances: np.ndarray) -> list[int]:
        return (draw_actions(chances, self.rng) + self.env.action_space.start).tolist()
