"""Hold a model against random play of the env itself, with its real generators and time limits.

Before each `reset` and `step`, the model gives the probability of each event that the player could see (`forecasts`).
An event that it lacks refutes it at once. The others are counted, and the counts are tested at the end (`evidence`).
An error may be too small to see in any one state, so events are also pooled over all states: by their probability,
their ending and the quartile of their observation. The mean reward is tested too; with noise that is all one can do.

A true model is refused less than once in a million checks. The test of the counts takes 1e-7 of that. Models lack
outcomes below 1e-15 a draw, which a check of even 1e8 draws meets with a probability of 1e-7.
"""

import contextlib
import random
from collections import Counter, defaultdict
from collections.abc import Collection, Hashable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from rl_envs.env.layers import MaskReader, changes_nothing
from rl_envs.extraction.audits.evidence import Evidence
from rl_envs.extraction.audits.forecasts import (
    GOES_ON,
    TERMINATED,
    TRUNCATED,
    Belief,
    Event,
    Forecast,
    Forecaster,
    Signal,
    reward_moments,
)
from rl_envs.extraction.errors import Mismatch
from rl_envs.extraction.models import EnvModel
from rl_envs.internals.gymnasium import ELAPSED_ATTRIBUTES
from rl_envs.model.actions import Actions, with_numpy_ints
from rl_envs.state.borrowing import borrowed, swap_sealed
from rl_envs.state.errors import place_of
from rl_envs.state.holders import ARRAY, ATOMS, GENERATOR
from rl_envs.state.snapshot import Snapshot
from rl_envs.utils.spaces import shown

STEPS = 2_000  # and one more for every `OUTCOMES_PER_STEP` of the model
OUTCOMES_PER_STEP = 200
READS_PER_STEP = 10  # play stops early once it has read this many outcomes for each step that it may take
SHORT_EPISODE = 10
COMMON = 0.1  # a rarer event is counted only together with others


def check_play(
    env: Any, model: EnvModel, *, numpy_actions: bool = False, steps: int | None = None, constants: tuple[Any, ...] = ()
) -> None:
    """Raise `Mismatch` if random play does not fit the model, or raises an error. The env is left as it was.

    Args:
        env: A Gymnasium env.
        model: What it should follow.
        numpy_actions: Give `Discrete` actions as NumPy's ints, as SB3 and `sample` do, and not as Python's.
        steps: How many calls of `reset` and `step` to make. By default more for a larger model.
        constants: Parts of the env that are known not to change, and so need not be saved.
    """
    steps = steps or STEPS + len(model.mdp.rewards) // OUTCOMES_PER_STEP
    # Our streams must be independent of the env's, so none has a seed that a user would choose.
    rng = random.Random(f"real play {numpy_actions}")
    with borrowed(env, rng.getrandbits(31), constants, counts=True) as (loan, snapshot):
        for holder, kind, contents, _ in snapshot.saved:
            if kind is GENERATOR:  # the loan has reseeded it, which would hide that two give the same numbers
                kind.write(holder, contents)
        with contextlib.suppress(ValueError):  # what cannot be copied has been ignored
            swap_sealed(snapshot, snapshot.sealed, loan.layers)
        before_play = loan.snapshot() if model.variant else None
        play = _Play(env, model, numpy_actions, rng)
        play.run(steps)
        if before_play and (name := _unexplored_change(before_play, loan.layers, model.moving, play.seed)):
            raise Mismatch(
                f"real play changes {name}, which exploring never did. Does reset draw it only if given a seed?"
            )
        play.check_counts()


@dataclass(slots=True)
class _Record:
    """What has followed one action in one belief or, without an action, `reset`."""

    forecast: Forecast
    belief: Belief
    action: int | None
    events: list[Event] = field(default_factory=list)
    rewards: list[float] = field(default_factory=list)


class _Play:
    def __init__(self, env: Any, model: EnvModel, numpy_actions: bool, rng: random.Random) -> None:
        self._env, self._model, self._mdp, self._rng = env, model, model.mdp, rng
        self._actions, self._numpy_actions = Actions(env.action_space), numpy_actions
        self._masks = MaskReader(env) if model.variant is None or model.variant.heeds_masks else lambda info: None
        self._forecaster = Forecaster(model.mdp, model.has_reward_noise)
        self._resets = _Record(self._forecaster.reset(), (), None)
        self._records: dict[tuple[Belief, int, bool], _Record] = {}
        self._steps = self._reads = 0
        self.seed = 0  # the last one that `reset` was given

    def run(self, steps: int) -> None:
        """Whole episodes come first, to get far and to meet the time limit. Short ones then test the start.

        As in training, the first `reset` is seeded. So are the last few, in case an episode depends on the seed itself.
        """
        while self._steps < steps and self._reads < READS_PER_STEP * steps:
            event, elapsed = self._reset(is_seeded=not 0 < self._steps < 0.95 * steps), 0
            stop = min(max(steps * 3 // 4, self._steps + SHORT_EPISODE), steps)
            while event.signal.ending == GOES_ON and self._steps < stop and self._reads < READS_PER_STEP * steps:
                elapsed += 1
                event = self._step(event, elapsed)

    def check_counts(self) -> None:
        evidence = Evidence()
        for record in (self._resets, *self._records.values()):
            if len(record.forecast.events) > 1:
                self._count_events(record, evidence)
            if record.action is not None:
                self._count_rewards(record, record.action, evidence)
        if found := evidence.strongest():
            (place, what, *details), tally = found
            source = self._source(*place)
            if what == "mean":
                seen, expected = tally.total / tally.tries, tally.expected / tally.tries
                raise Mismatch(
                    f"in real play, {source} paid {seen:.4g} on average in {tally.tries:,} tries, where the model "
                    f"expects {expected:.4g}"
                )
            event = self._event_text(*details) if what == "event" else what.format(*details)
            raise Mismatch(
                f"in real play, {source} gave {event} in {tally.total:,.0f} of {tally.tries:,} tries, where the model "
                f"expects {tally.expected:,.1f}"
            )

    def _reset(self, is_seeded: bool) -> Event:
        seed = self._rng.getrandbits(31) if is_seeded else None
        self.seed = self.seed if seed is None else seed
        try:
            observation, info = self._env.reset(seed=seed)
            signal = self._signal(observation, GOES_ON, info)
        except Exception as error:
            raise _failure("reset", error) from error
        return self._note(self._resets, observation, signal, 0.0, 0)

    def _step(self, last: Event, elapsed: int) -> Event:
        mask, is_last = last.signal.mask, elapsed == self._model.time_limit
        number = self._rng.choice([at for at, is_open in enumerate(mask) if is_open] or range(self._mdp.n_actions))
        record = self._records.get(key := (last.belief, number, is_last))
        if record is None:
            forecast = self._forecaster.step(last.belief, number, is_last)
            record = self._records[key] = _Record(forecast, last.belief, number)
            self._reads += forecast.size
        action = with_numpy_ints(self._actions[number]) if self._numpy_actions else self._actions[number]
        try:
            observation, reward, terminated, truncated, info = self._env.step(action)
            ending = TERMINATED if terminated else TRUNCATED if truncated else GOES_ON
            signal, reward = self._signal(observation, ending, info), float(reward)
        except Exception as error:
            raise _failure(self._source(*self._place(record)), error) from error
        return self._note(record, observation, signal, reward, elapsed)

    def _signal(self, observation: Any, ending: str, info: Any) -> Signal:
        return self._forecaster.signal(observation, ending, self._masks(info) if ending == GOES_ON else None)

    def _note(self, record: _Record, observation: Any, signal: Signal, reward: float, elapsed: int) -> Event:
        event = record.forecast.match(signal, reward)
        if event is None:
            when = f" in step {elapsed:,} of an episode" if elapsed else ""
            seen = _seen_text(observation, signal, reward if elapsed else None)
            raise Mismatch(
                f"in real play, {self._source(*self._place(record))} gave {seen}{when}, which the model rules out. It "
                "may depend on something that cannot be followed, such as the time, a file or the seed itself"
            )
        self._steps += 1
        record.events.append(event)
        record.rewards.append(reward)
        return event

    def _count_events(self, record: _Record, evidence: Evidence) -> None:
        """A tally is named (place, what, *details), where `what` and the details make a phrase for the message."""
        events, counts, here = record.forecast.events, Counter(record.events), self._place(record)
        anywhere = here if record.action is None else ("step",)
        probabilities: defaultdict[Hashable, float] = defaultdict(float)
        hits: Counter[Hashable] = Counter()
        has_rewards = record.action is not None and not self._model.has_reward_noise
        below = 0.0
        for event in events:
            probability, count = event.probability, counts.get(event, 0)
            quartile, below = int(4 * below + 2 * probability) + 1, below + probability
            names: list[Hashable] = [
                (anywhere, "an outcome of probability {}", round(probability * 100) / 100),
                (anywhere, "an episode that had {}", event.signal.ending),
                (here[:2], "an outcome in quartile {}, in the order of observations,", quartile),
            ]
            if probability >= COMMON:
                names.append((here, "event", event.signal, event.low if has_rewards else None))
            for name in names:
                probabilities[name] += probability
            if count:
                hits.update(dict.fromkeys(names, count))
        for name, probability in probabilities.items():
            if probability < 1 - 1e-9:  # otherwise it tells no events apart
                evidence[name].add_hits(hits.get(name, 0), len(record.events), probability)

    def _count_rewards(self, record: _Record, action: int, evidence: Evidence) -> None:
        """Noisy rewards hint at the state, but the belief ignores them. So allow for the mean of any of its states."""
        rounding, events = record.forecast.rounding, record.forecast.events
        if max(event.high for event in events) - min(event.low for event in events) > 2 * rounding:
            low, high, sd = reward_moments(self._mdp, (state for state, _ in record.belief), action)
            for place in (("step",), self._place(record)):
                evidence[place, "mean"].add_values(record.rewards, low - rounding, high + rounding, sd)

    def _place(self, record: _Record) -> tuple[Any, ...]:
        if record.action is None:
            return ("reset",)
        return "step", record.action, int(self._mdp.observations.observation_ids[record.belief[0][0]])

    def _source(self, method: str, action: int | None = None, observation_id: int | None = None) -> str:
        if action is None:
            return method
        at = "" if observation_id is None else f" at {shown(self._forecaster.observations[observation_id])}"
        return f"action {self._actions[action]}{at}"

    def _event_text(self, signal: Signal, reward: float | None) -> str:
        return _seen_text(self._forecaster.observations[signal.observation_id], signal, reward)


def _seen_text(observation: Any, signal: Signal, reward: float | None) -> str:
    parts = [] if reward is None else [f"reward {reward:.10g}"]
    parts += [f"mask {list(signal.mask)}"] if signal.mask else []
    parts += [] if signal.ending == GOES_ON else [signal.ending]
    return shown(observation) + (f" ({', '.join(parts)})" if parts else "")


def _failure(source: str, error: Exception) -> Mismatch:
    return Mismatch(f"in real play, {source} raised {type(error).__name__} in {place_of(error)}: {error}")


def _unexplored_change(snapshot: Snapshot, layers: list[Any], moving: Collection[str], seed: int) -> str | None:
    """An attribute that real play has changed, although exploring never did. To keep the seed is no change."""
    scopes = {
        id(vars(each)) for each in layers if not (changes_nothing(each) or vars(each).keys() >= ELAPSED_ATTRIBUTES)
    }
    for holder, kind, contents, place in snapshot.changes(generators=False):
        if kind is ARRAY and not place.is_outside and place.top not in moving:
            return place.name
        for name, value in holder.items() if id(holder) in scopes else ():
            is_data = type(value) in ATOMS or type(value) in (list, tuple, np.ndarray)
            if is_data and name not in moving and value is not seed and value is not contents.get(name):
                return name
    return None
