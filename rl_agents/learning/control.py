"""The tabular agents that look for the best policy. Their rules are in `rules` and `memory_rules`."""

import math
from typing import Any

import numpy as np

from rl_agents.learning import memory_rules, rules
from rl_agents.learning.agent import check_table_size
from rl_agents.learning.memory_rules import FADED, TRANSITION
from rl_agents.learning.schedules import RobbinsMonro
from rl_agents.learning.tabular import TabularAgent
from rl_envs.model.checks import check_count, check_number

MAX_UPDATES = 10_000


class QLearning(TabularAgent):
    """Learns Q*, whatever it does to explore."""

    rule = staticmethod(rules.q_learning)


class Sarsa(TabularAgent):
    """Learns the value of its own behaviour, exploration included."""

    rule = staticmethod(rules.sarsa)


class ExpectedSarsa(TabularAgent):
    """SARSA that averages over the next action instead of sampling it."""

    rule = staticmethod(rules.expected_sarsa)


class DoubleQLearning(TabularAgent):
    """Picks the best next action with one table and values it with another, which removes the upward bias."""

    rule = staticmethod(rules.double_q_learning)

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        self.memory = memory_rules.Pair(np.stack([self.q, self.q]))

    def _plan_run(self) -> None:
        super()._plan_run()
        if getattr(self, "memory", None) is not None and self.q.shape == self.memory.tables.shape[1:]:
            edited = self.q != self.memory.tables.sum(axis=0) / 2  # by the user, since the last run
            self.memory.tables[:, edited] = self.q[edited]


class SarsaLambda(TabularAgent):
    """SARSA with replacing eligibility traces. `trace_decay` is lambda."""

    rule = staticmethod(memory_rules.sarsa_lambda)
    default_learning_rate = RobbinsMonro(offset=100, start=0.2)

    def __init__(self, *args: Any, trace_decay: float = 0.8, **options: Any) -> None:
        super().__init__(*args, **options)
        self.trace_decay = check_number("trace_decay", trace_decay, 0, 1)
        self._forget_episodes(1)

    def _forget_episodes(self, count: int) -> None:
        fading = self.trace_decay  # leaving out gamma keeps the room enough if gamma is changed
        lasting = math.log(FADED) / math.log(fading) if 0 < fading < 1 else fading * self.q.size
        shape = (count, min(int(lasting), self.q.size) + 2)
        pairs = np.zeros(shape, np.int64), np.zeros(shape, np.int64)
        self.memory = memory_rules.Traces(
            self.trace_decay, np.zeros(count, np.int64), *pairs, np.zeros(shape), np.zeros(shape)
        )

    def _settings(self) -> dict[str, Any]:
        return {**super()._settings(), "trace_decay": self.trace_decay}


class ReplayQLearning(TabularAgent):
    """After each step, Q-learning also replays `replay_steps` of the last `buffer_size` transitions."""

    rule = staticmethod(memory_rules.replay_q_learning)

    def __init__(self, *args: Any, replay_steps: int = 10, buffer_size: int = 100_000, **options: Any) -> None:
        super().__init__(*args, **options)
        buffer = np.zeros(check_count("buffer_size", buffer_size, 1, 50_000_000), TRANSITION)
        updates = check_count("replay_steps", replay_steps, 0, MAX_UPDATES)
        self.memory = memory_rules.Replay(updates, np.zeros(1, np.int64), buffer, np.zeros(self.q.shape))

    def _settings(self) -> dict[str, Any]:
        return {**super()._settings(), "replay_steps": self.memory.updates, "buffer_size": len(self.memory.buffer)}


class DynaQ(TabularAgent):
    """After each step, `planning_steps` updates from a model that holds each pair's last `model_size` outcomes."""

    rule = staticmethod(memory_rules.dyna_q)

    def __init__(self, *args: Any, planning_steps: int = 10, model_size: int = 32, **options: Any) -> None:
        super().__init__(*args, **options)
        model_size = check_count("model_size", model_size)
        check_table_size("Dyna's model", self.q.size * model_size)
        self.memory = memory_rules.Model(
            updates=check_count("planning_steps", planning_steps, 0, MAX_UPDATES),
            filled=np.zeros(1, np.int64),
            tried=np.zeros(self.q.size, np.int64),
            seen=np.zeros(self.q.shape, np.int64),
            outcomes=np.zeros((*self.q.shape, model_size), TRANSITION),
            alphas=np.zeros(self.q.shape),
        )

    def _settings(self) -> dict[str, Any]:
        return {
            **super()._settings(),
            "planning_steps": self.memory.updates,
            "model_size": self.memory.outcomes.shape[2],
        }
