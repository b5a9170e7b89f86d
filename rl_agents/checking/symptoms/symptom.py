"""What a test can find, and how sure one sighting of it is."""

import enum
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from rl_agents.checking.probes import BOOTSTRAPPING, REWARDS, Probe
from rl_agents.checking.trials import Trial

LONG_RUN = 60_000  # steps. No agent is blamed for what it has failed to learn in fewer
TOLERANCE = 0.2  # of a value. Rewards are about 1, and a small network's noise is about 0.05
CHANGED_REWARDS = {"rewards rescaled", "rewards shifted", "rewards distorted"}
Causes = tuple[str, ...]  # names in causes.toml, the likeliest first


class Confounder(enum.Enum):
    """What else could explain a symptom."""

    NONE = enum.auto()
    LUCK = enum.auto()  # it counts if a second seed shows it too
    SLOW_LEARNING = enum.auto()  # it counts if a long run shows as much of it as a shorter one
    UNCLEAR = enum.auto()  # it never counts as a bug, but the probe has not been passed


@dataclass(frozen=True)
class Symptom:
    probe: Probe
    evidence: str
    causes: Causes
    confounder: Confounder = Confounder.SLOW_LEARNING
    size: float = 1.0  # of the error, which shrinks if the agent is only slow
    also_needs: Probe | None = None  # another probe to train on, to settle it
    test: Any = None  # the test that found it


@dataclass
class Trials:
    """The latest trial of each probe, and the twins: two trials with one seed, which should come out alike."""

    latest: dict[str, Trial]
    twins: tuple[Trial, Trial]
    allowed: set[str]  # causes that are meant

    def __getitem__(self, probe: Probe) -> Trial:
        return self.latest[probe.name]

    def __iter__(self) -> Iterator[Trial]:
        return iter(self.latest.values())


Test = Callable[[Trials], Symptom | None]


def first_of(trials: Trials, *tests: Test) -> list[Symptom]:
    for test in tests:
        if (symptom := test(trials)) is not None and symptom.causes[0] not in trials.allowed:
            return [replace(symptom, test=test)]
    return []


def shows_values(trials: Trials) -> bool:
    """Whether it has estimates of the discounted return, to hold against the exact ones."""
    trial = trials[REWARDS]
    if not trial.discounts or trial.scales_rewards or trials.allowed & CHANGED_REWARDS:
        return False
    return trial.critic is not None or (trial.q is not None and not shows_logits(trial))


def shows_logits(trial: Trial) -> bool:
    """`Greedy` may be given a policy's outputs. Those rank the actions, but ignore a reward that all actions get."""
    if trial.q is None or trial.critic is not None or not np.isfinite(trial.q).all():
        return False
    gap = np.mean([np.ptp(trial.q[state]) for state, _ in trial.probe.questions["plain"]])
    level = trial.q[trial.probe.numbers["pays 1"]].mean() - trial.q[trial.probe.numbers["pays -1"]].mean()
    return trial.fraction_wrong("plain") < 0.2 and abs(level) < gap / 4


def is_long(trial: Trial) -> bool:
    return trial.steps >= LONG_RUN


def is_monte_carlo(trials: Trials) -> bool:
    """A method that learns from whole returns alone has no value to put in the place of what the limit cuts off."""
    trial = trials.latest.get(BOOTSTRAPPING.name)
    return trial is not None and is_long(trial) and not bootstraps(trials)


def bootstraps(trials: Trials) -> bool:
    trial = trials.latest.get(BOOTSTRAPPING.name)
    return trial is not None and trial.fraction_wrong() < 0.2


def listed(numbers: Iterable[float]) -> str:
    return ", ".join(f"{each:.2g}" if abs(each) >= 0.005 or np.isnan(each) else "0" for each in numbers)
