"""What a model expects a player to see next, given all that the player has seen in the episode.

States may look alike, so the player's knowledge is a belief: a probability for each state. Bayes' rule updates it,
as in the forward algorithm of a hidden Markov model. Only the rows of the states in a belief are read.
"""

import bisect
import functools
import math
from collections import defaultdict
from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from rl_envs.model import MDP
from rl_envs.utils.spaces import observation_key

GOES_ON, TERMINATED, TRUNCATED = "not ended", "terminated", "truncated"
UNKNOWN = -1  # the id of an observation that has not been forecast
Belief = tuple[tuple[int, float], ...]  # (state, probability)


class Signal(NamedTuple):
    """What `reset` or `step` shows, but for the reward."""

    observation_id: int
    ending: str
    mask: bytes  # empty if all actions are available, or the episode has ended


Outcome = tuple[Signal, float, int, float]  # with the reward, the next state and the probability


@dataclass(eq=False)
class Event:
    """Outcomes that a player cannot tell apart. Their rewards are from `low` to `high`."""

    signal: Signal
    low: float
    high: float
    probability: float
    outcomes: list[Outcome]

    @functools.cached_property
    def belief(self) -> Belief:
        """After this event."""
        weights: defaultdict[int, float] = defaultdict(float)
        for _, _, state, probability in self.outcomes:
            weights[state] += probability
        return tuple(sorted((state, weight / self.probability) for state, weight in weights.items()))


class Forecast:
    """The events that can come next, sorted by their signals. No two overlap.

    Rewards that differ only by rounding are one event. With noise, a reward tells no events apart, since a model holds
    only the noise's mean and variance.
    """

    def __init__(self, outcomes: list[Outcome], has_noise: bool) -> None:
        self.size, self._has_noise = len(outcomes), has_noise
        self.rounding = rounding_of([reward for _, reward, _, _ in outcomes])
        gap = math.inf if has_noise else 2 * self.rounding
        self.events: list[Event] = []
        for outcome in sorted(outcomes):
            signal, reward, _, probability = outcome
            if self.events and (last := self.events[-1]).signal == signal and reward - last.high <= gap:
                last.high, last.probability = reward, last.probability + probability
                last.outcomes.append(outcome)
            else:
                self.events.append(Event(signal, reward, reward, probability, [outcome]))
        self._upper_ends = [(event.signal, event.high + gap / 2) for event in self.events]

    def match(self, signal: Signal, reward: float) -> Event | None:
        at = bisect.bisect_left(self._upper_ends, (signal, reward))
        if at == len(self.events) or (event := self.events[at]).signal != signal:
            return None
        is_noisy = self._has_noise and event.low < event.high and math.isfinite(reward)
        return event if is_noisy or event.low - self.rounding <= reward <= event.high + self.rounding else None


class Forecaster:
    def __init__(self, mdp: MDP, has_noise: bool) -> None:
        self._mdp, self._has_noise = mdp, has_noise
        self._signals: dict[tuple[int, str], Signal] = {}
        self._ids: dict[Hashable, int] = {}  # by the observation's key
        self.observations: dict[int, Any] = {}  # those that have been forecast, by id

    def reset(self) -> Forecast:
        states = np.flatnonzero(self._mdp.start)
        starts = zip(states.tolist(), self._mdp.start[states].tolist(), strict=True)
        return Forecast([(self._signal_of(state, GOES_ON), 0.0, state, p) for state, p in starts], False)

    def step(self, belief: Belief, action: int, is_last: bool) -> Forecast:
        """If this step `is_last` under a time limit, all that does not terminate is truncated."""
        mdp, outcomes, otherwise = self._mdp, [], TRUNCATED if is_last else GOES_ON
        for state, weight in belief:
            first = int(mdp.offsets[state * mdp.n_actions + action])
            for at, (probability, following, reward, ends) in enumerate(mdp.outcomes(state, action), first):
                is_truncated = mdp.truncated is not None and mdp.truncated[at]
                ending = TRUNCATED if is_truncated else TERMINATED if ends else otherwise
                if weight * probability > 0:
                    outcomes.append((self._signal_of(following, ending), reward, following, weight * probability))
        return Forecast(outcomes, self._has_noise)

    def signal(self, observation: Any, ending: str, mask: np.ndarray | None) -> Signal:
        """That of what an env has shown. `Observations.id_of` would list far more observations than play meets."""
        return Signal(self._ids.get(observation_key(observation), UNKNOWN), ending, _mask_bytes(mask))

    def _signal_of(self, state: int, ending: str) -> Signal:
        if (signal := self._signals.get((state, ending))) is None:
            mdp, observation_id = self._mdp, int(self._mdp.observations.observation_ids[state])
            if observation_id not in self.observations:
                self.observations[observation_id] = observation = mdp.observations[state]
                self._ids[observation_key(observation)] = observation_id
            mask = mdp.action_mask[state] if mdp.has_masks and ending == GOES_ON else None
            signal = self._signals[state, ending] = Signal(observation_id, ending, _mask_bytes(mask))
        return signal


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


def _mask_bytes(mask: np.ndarray | None) -> bytes:
    return b"" if mask is None or mask.all() else mask.tobytes()
