"""What a model expects a player to see next, given all that the player has seen in the episode.

States may look alike, so the player's knowledge is a belief: a probability for each state. Bayes' rule updates it,
as in the forward algorithm of a hidden Markov model. Only the rows of the states in a belief are read.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from rl_envs.model import MDP

GOES_ON, TERMINATED, TRUNCATED = "not ended", "terminated", "truncated"
Belief = tuple[tuple[int, float], ...]  # (state, probability)


class Signal(NamedTuple):
    """What `reset` or `step` shows, but for the reward."""

    observation_id: int | None
    ending: str
    mask: bytes  # empty if all actions are available, or the episode has ended


class _Outcome(NamedTuple):
    signal: Signal
    reward: float
    state: int
    probability: float


@dataclass(slots=True, eq=False)
class Event:
    """Outcomes that a player cannot tell apart. Their rewards are from `low` to `high`."""

    signal: Signal
    low: float
    high: float
    probability: float
    belief: Belief  # after it


class Forecast:
    """The events that can come next, sorted by their signals. No two overlap.

    Rewards that differ only by rounding are one event. With noise, a reward tells no events apart, since a model holds
    only the noise's mean and variance.
    """

    def __init__(self, outcomes: Iterable[_Outcome], has_noise: bool) -> None:
        possible = sorted(each for each in outcomes if each.probability > 0)
        self.size, self._has_noise = len(possible), has_noise
        self.rounding = rounding_of(each.reward for each in possible)
        gap = math.inf if has_noise else 2 * self.rounding
        groups: list[list[_Outcome]] = []
        for each in possible:
            if groups and each.signal == groups[-1][-1].signal and each.reward - groups[-1][-1].reward <= gap:
                groups[-1].append(each)
            else:
                groups.append([each])
        self.events = [_event(group) for group in groups]
        self._by_signal: dict[Signal, list[Event]] = {}
        for event in self.events:
            self._by_signal.setdefault(event.signal, []).append(event)

    def match(self, signal: Signal, reward: float) -> Event | None:
        for event in self._by_signal.get(signal, ()):
            is_noisy = self._has_noise and event.low < event.high and math.isfinite(reward)
            if is_noisy or event.low - self.rounding <= reward <= event.high + self.rounding:
                return event
        return None


def forecast_reset(mdp: MDP) -> Forecast:
    states = np.flatnonzero(mdp.start)
    starts = zip(states.tolist(), mdp.start[states].tolist(), strict=True)
    return Forecast((_Outcome(_signal(mdp, state, GOES_ON), 0.0, state, p) for state, p in starts), False)


def forecast_step(mdp: MDP, belief: Belief, action: int, *, is_last: bool, has_noise: bool) -> Forecast:
    """If this step `is_last` under a time limit, all that does not terminate is truncated."""
    outcomes, otherwise = [], TRUNCATED if is_last else GOES_ON
    for state, weight in belief:
        first = int(mdp.offsets[state * mdp.n_actions + action])
        for at, (probability, following, reward, ends) in enumerate(mdp.outcomes(state, action), first):
            is_truncated = mdp.truncated is not None and mdp.truncated[at]
            ending = TRUNCATED if is_truncated else TERMINATED if ends else otherwise
            outcomes.append(_Outcome(_signal(mdp, following, ending), reward, following, weight * probability))
    return Forecast(outcomes, has_noise)


def reward_moments(mdp: MDP, states: Iterable[int], action: int) -> tuple[float, float, float]:
    """(the least mean, the largest mean, the largest standard deviation) of an action's reward in these states."""
    means, variances = [], []
    for state in states:
        outcomes = mdp.outcomes(state, action)
        means.append(mean := sum(p * reward for p, _, reward, _ in outcomes))
        variances.append(sum(p * (reward - mean) * (reward - mean) for p, _, reward, _ in outcomes))
    return min(means), max(means), math.sqrt(max(variances))


def rounding_of(rewards: Iterable[float]) -> float:
    """How far a real reward may be from one of these, and still count as equal."""
    return 1e-9 * max(map(abs, rewards), default=0.0) + 1e-12


def mask_bytes(mask: np.ndarray | None) -> bytes:
    return b"" if mask is None or mask.all() else mask.tobytes()


def _signal(mdp: MDP, state: int, ending: str) -> Signal:
    mask = mdp.action_mask[state] if mdp.has_masks and ending == GOES_ON else None
    return Signal(int(mdp.observations.observation_ids[state]), ending, mask_bytes(mask))


def _event(outcomes: list[_Outcome]) -> Event:
    weights: dict[int, float] = {}
    for each in outcomes:
        weights[each.state] = weights.get(each.state, 0.0) + each.probability
    total = sum(weights.values())
    belief = tuple([(state, weight / total) for state, weight in sorted(weights.items())])
    return Event(outcomes[0].signal, outcomes[0].reward, outcomes[-1].reward, total, belief)
