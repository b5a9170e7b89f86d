"""A probe as an env, which logs how the code under test uses it."""

from collections import deque
from dataclasses import dataclass, field
from typing import Any

import gymnasium as gym

from rl_agents.checking.probes import PROBES, Probe
from rl_envs import TabularEnv
from rl_envs.utils.arguments import check_name

OBSERVATIONS = {"discrete": None, "one_hot": "one_hot"}
MAX_STEPS_AFTER_END = 500


class Runaway(BaseException):
    """Stops code that would never return. No `except Exception` in that code can catch it."""


@dataclass
class EnvUsage:
    """What was done with one env."""

    steps: int = 0
    seeds: list[int | None] = field(default_factory=list)  # one for each reset


@dataclass
class UsageLog:
    """What was done with an env and with all that were made from it. Those in other processes leave no trace."""

    budget: int = 0  # 0 outside of a check
    moves: list[tuple[int, int]] = field(default_factory=list)  # state and action
    uses: list[EnvUsage] = field(default_factory=list)
    after_termination: int = 0  # steps without a reset
    after_truncation: int = 0
    cut_short: int = 0  # resets in the middle of an episode

    @property
    def max_steps(self) -> float:
        """An agent may well fill a long rollout, or take its budget for a count of episodes."""
        return 10 * self.budget + 100_000 if self.budget else float("inf")


class ProbeEnv(gym.Wrapper[Any, Any, Any, Any]):
    """A probe that logs its use. It is also a factory: calling it makes another, with the same log."""

    def __init__(self, probe: Probe, observation: str, record: UsageLog) -> None:
        plain = TabularEnv(mdp=probe.mdp, observation=OBSERVATIONS[observation])
        super().__init__(gym.wrappers.TimeLimit(plain, probe.time_limit))
        self._probe, self._observation, self._record, self._use = probe, observation, record, EnvUsage()
        record.uses.append(self._use)
        self._plain, self._late = plain, {probe.numbers[state] for state in probe.late}
        self._hidden: deque[float] = deque()
        self._next_start: str | None = None
        self._has_moved = self._has_terminated = self._has_truncated = False

    def __call__(self, *args: Any, **kwargs: Any) -> "ProbeEnv":
        """What a script gives its own factory, such as an index, is ignored."""
        return ProbeEnv(self._probe, self._observation, self._record)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        self._use.seeds.append(seed)
        if len(self._use.seeds) > 3 * self._record.max_steps:
            raise Runaway
        self._record.cut_short += self._has_moved and not (self._has_terminated or self._has_truncated)
        self._has_moved = self._has_terminated = self._has_truncated = False
        if self._next_start is not None:
            options, self._next_start = {"state": self._probe.numbers[self._next_start]}, None
        first = self.env.reset(seed=seed, options=options)
        while self._plain.s in self._late and len(self._record.moves) < self._record.budget / 2 and not options:
            first = self.env.reset()
        return first

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        record, state = self._record, self._plain.s
        observation, reward, terminated, truncated, info = self.env.step(action)
        taken: Any = state, self._plain.lastaction
        record.moves.append(taken)
        record.after_termination += self._has_terminated
        record.after_truncation += self._has_truncated and not self._has_terminated
        self._use.steps += 1
        if len(record.moves) > record.max_steps or (record.budget and record.after_termination > MAX_STEPS_AFTER_END):
            raise Runaway
        self._has_moved = True
        self._has_terminated |= terminated
        self._has_truncated |= truncated

        reward = float(reward) + (self._hidden.popleft() if self._hidden else 0.0)
        if (edge := self._probe.certain_edges.get(taken)) is not None:
            self._hidden += edge.hidden
            self._next_start = edge.next_start
        return observation, reward, terminated, truncated, info


def probe_env(name: str, observation: str = "discrete") -> gym.Env[Any, Any]:
    """One of the problems on which `check_agent` trains, to debug with. Its gamma is 0.7.

    Args:
        name: A finding's `probe`: "rewards", "future", "endings", "next episode" or "bootstrapping".
        observation: "discrete" or "one_hot".
    """
    check_name("probe", name, PROBES)
    check_name("observation", observation, OBSERVATIONS)
    return ProbeEnv(PROBES[name], observation, UsageLog())
