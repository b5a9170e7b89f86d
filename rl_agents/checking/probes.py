"""The probes: tiny MDPs with known answers. Each holds several questions, so that one training run answers them all.

A question is a state in which one of two actions is right. It is asked again with the actions swapped, so a bias
towards one action gets it neither all right nor all wrong. Its two paths are equally long and deterministic, so
caution, optimism and an entropy bonus do not change the answer. Where possible, the right path is worth more than 0 and
the wrong one less, so that a learner which starts from 0 does not settle on the one that it happened to try first.
"""

import functools
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from rl_envs import MDP

GAMMA = 0.7  # far from every usual value, so that a discount which is written into the code shows
FLAT_REWARDS = (-1.0, -0.4, 0.4, 1.0, 2.0)  # each is paid in one state, whatever the action
COINS = ("coin 0", "coin 1", "coin 2")


class Edge(NamedTuple):
    reward: float
    to: str = "end"
    ends: bool = False  # even though `to` is a state in which episodes also go on
    hidden: tuple[float, ...] = ()  # added to the next rewards, in whichever episode those come
    next_start: str | None = None


Action = Edge | tuple[Edge, ...]  # of several edges, each is equally likely


@dataclass(eq=False)
class Probe:
    name: str
    time_limit: int = 10
    states: dict[str, list[Action]] = field(default_factory=dict)
    starts: dict[str, float] = field(default_factory=dict)
    late: list[str] = field(default_factory=list)  # first states that come only in the second half of the budget
    questions: dict[str, list[tuple[int, int]]] = field(default_factory=lambda: defaultdict(list))  # state, action

    def add(self, state: str, *actions: Action, start: float = 0) -> None:
        """A single action stands for both. `start` is the state's weight as a first state."""
        self.states[state] = [actions[0], actions[-1]]
        self.starts[state] = start

    def ask(self, question: str, right: Edge, wrong: Edge, start: float = 1) -> list[str]:
        """Add a state in which action 0 is right and one in which action 1 is, and return their names."""
        names = []
        for place, actions in enumerate([(right, wrong), (wrong, right)]):
            names.append(f"{question} {len(self.questions[question])}")
            self.questions[question].append((len(self.states), place))
            self.add(names[-1], *actions, start=start)
        return names

    @functools.cached_property
    def numbers(self) -> dict[str, int]:
        return {state: number for number, state in enumerate([*self.states, "end"])}

    @functools.cached_property
    def mdp(self) -> MDP:
        end: list[Action] = [Edge(0), Edge(0)]
        table = [list(map(self._outcomes, actions)) for actions in [*self.states.values(), end]]
        weights = np.array([*self.starts.values(), 0])
        return MDP.from_table(table, weights / weights.sum()).replace(state_labels=tuple(self.numbers))

    @functools.cached_property
    def certain_edges(self) -> dict[tuple[int, int], Edge]:
        return {
            (state, action): edge
            for state, actions in enumerate(self.states.values())
            for action, edge in enumerate(actions)
            if isinstance(edge, Edge)
        }

    def _outcomes(self, action: Action) -> list[Any]:
        edges = [action] if isinstance(action, Edge) else action
        return [(1 / len(edges), self.numbers[each.to], each.reward, each.ends or each.to == "end") for each in edges]


def _rewards() -> Probe:
    """Episodes of one step."""
    probe = Probe("rewards")
    for _ in range(4):
        probe.ask("plain", Edge(1), Edge(-1))
    for _ in range(5):  # whichever action is tried first looks best, until the other is tried
        probe.ask("positive", Edge(1), Edge(0.3))
    for _ in range(2):
        probe.ask("negative", Edge(-0.2), Edge(-0.9))
    for reward in FLAT_REWARDS:
        probe.add(f"pays {reward:g}", Edge(reward), start=1)
    for coin in COINS:
        probe.add(coin, (Edge(1), Edge(-1)), start=0.5)
    return probe


def _future() -> Probe:
    """Episodes of two or three steps."""
    probe = Probe("future")
    for name, reward in (("good", 1), ("bad", -1)):
        probe.add(name, Edge(reward))
        probe.add(f"{name} later", Edge(0, name))
    probe.add("nothing", Edge(0))
    probe.ask("now", Edge(0.5, "nothing"), Edge(-0.5, "nothing"))
    probe.ask("large", Edge(0, "bad"), Edge(-3, "good"))
    probe.ask("one ahead", Edge(-0.2, "good"), Edge(0.2, "bad"))
    probe.ask("two ahead", Edge(-0.1, "good later"), Edge(0.1, "bad later"))
    probe.ask("patient", Edge(-0.34, "good later"), Edge(0.34, "bad later"))
    probe.ask("impatient", Edge(0.65, "bad later"), Edge(-0.65, "good later"))
    for copy in range(2):
        forks = probe.ask("second step", Edge(1), Edge(-1), start=0)
        probe.add(f"door {copy}", (Edge(0, forks[0]), Edge(0, forks[1])), start=1)
        for place in range(2):  # the action that leads to a fork is the wrong one there
            probe.questions["best next"].append((len(probe.states), place))
            edges = [Edge(-0.25, forks[1 - place]), Edge(0, "nothing")]
            probe.add(f"before {forks[1 - place]}", *edges[:: 1 - 2 * place], start=1)
    probe.add("gift", Edge(1, "after the gift"), start=1)
    probe.add("after the gift", Edge(0))
    probe.add("toss", (Edge(0, "heads"), Edge(0, "tails")), start=2)
    probe.add("heads", Edge(1, "nothing"))
    probe.add("tails", Edge(-1, "nothing"))
    probe.late += probe.ask("late", Edge(1), Edge(-1))
    return probe


def _endings() -> Probe:
    """The time limit comes at the second step, and an episode's last observation is also that of a live state."""
    probe = Probe("endings", time_limit=2)
    probe.add("good", Edge(1), start=3)
    probe.add("bad", Edge(-1), start=1)
    goes_on = Edge(-0.2, "good"), Edge(0.2, "bad")
    ends = Edge(0.2, "bad", ends=True), Edge(-0.2, "good", ends=True)
    probe.ask("goes on", *goes_on)
    probe.ask("ends", *ends)
    for state in probe.ask("cut off", *goes_on, start=0) + probe.ask("ends at the limit", *ends, start=0):
        probe.add(f"before {state}", Edge(0.5, state), start=1)
    return probe


def _next_episode() -> Probe:
    """An episode's last action decides what the next episode pays, which must not count."""
    probe = Probe("next episode")
    probe.add("good", Edge(1), start=0.1)
    probe.add("bad", Edge(-1), start=0.1)
    last = probe.ask("next reward", Edge(0.2, hidden=(-1,)), Edge(-0.2, hidden=(1,)), start=0)
    last += probe.ask("next start", Edge(0.2, next_start="bad"), Edge(-0.2, next_start="good"), start=0)
    for state in last:
        probe.add(f"before {state}", Edge(0, state), start=1)
    return probe


def _bootstrapping() -> Probe:
    """Two states pay nothing after a choice, and much otherwise. Only an agent that bootstraps is misled by that."""
    probe = Probe("bootstrapping")
    probe.add("good", Edge(1), start=8)
    probe.add("bad", Edge(-1), start=8)
    for _ in range(4):
        probe.ask("trusts values", Edge(-0.002, "good", hidden=(-1,)), Edge(0.002, "bad", hidden=(1,)))
    return probe


REWARDS, FUTURE, ENDINGS, NEXT_EPISODE, BOOTSTRAPPING = (
    _rewards(),
    _future(),
    _endings(),
    _next_episode(),
    _bootstrapping(),
)
PROBES = {probe.name: probe for probe in (REWARDS, FUTURE, ENDINGS, NEXT_EPISODE, BOOTSTRAPPING)}
