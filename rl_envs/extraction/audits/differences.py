"""Hold a written model against an env: outcome by outcome where it can be explored, and else by sampling each pair."""

import math
import random
from collections import Counter, deque
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np

from rl_envs.env.layers import may_read_counts
from rl_envs.extraction.audits.evidence import Evidence
from rl_envs.extraction.audits.forecasts import rounding_of
from rl_envs.extraction.draws.branching import summed
from rl_envs.model import MDP
from rl_envs.model.actions import Actions, with_numpy_ints
from rl_envs.model.observations import StateNumbers
from rl_envs.state.borrowing import borrowed
from rl_envs.state.errors import Refusal
from rl_envs.state.rewinding import Position, Rewinder
from rl_envs.utils.spaces import observation_key

END, MEAN = "the end of the episode", "the mean reward"
TOLERANCE = 1e-9
SAMPLES, MOST_SAMPLES = 200, 5_000  # for each state and action
TOTAL_SAMPLES, PLAY = 200_000, 20_000
Finder = Callable[[Any], int | None]  # from an observation to the written model's state


def state_finder(mdp: MDP) -> Finder:
    """Find the model's state for an env's observation: by the model's observations or, if it has none, its labels."""
    if isinstance(mdp.observations, StateNumbers):
        labels = {_plain(label): state for state, label in enumerate(mdp.state_labels or ())}

        def find(observation: Any) -> int | None:
            is_number = np.ndim(observation) == 0 and not isinstance(observation, dict)
            found = labels.get(_plain(observation))
            return mdp.observations.id_of(observation) if found is None and is_number else found

        return find
    if mdp.look_alikes.any():
        raise ValueError(
            f"{mdp.name_of(int(mdp.look_alikes.argmax()))} looks like another, so an env cannot be held against it"
        )
    observation_ids = mdp.observations.observation_ids
    states = {observation_ids[state]: int(state) for state in np.argsort(mdp.reachable, kind="stable")}
    return lambda observation: states.get(mdp.observations.id_of(observation))


def first_difference(written: MDP, true: MDP, *, by_outcome: bool) -> str | None:
    """Where `written` first departs from an explored model. Rewards are compared `by_outcome`, or by their mean."""
    if written.n_actions != true.n_actions:
        return f"the model has {written.n_actions} actions, but the env has {true.n_actions}"
    find = state_finder(written)
    matches: dict[int, Hashable] = {}

    def match(state: int) -> Hashable:
        if state not in matches:
            found = find(true.observations[state])
            matches[state] = (
                f"the observation {true.observations[state]!r}, which the model lacks" if found is None else found
            )
        return matches[state]

    starts = np.flatnonzero(true.start).tolist()
    seen = summed((true.start[state], match(state)) for state in starts)
    if cause := _unequal(written, seen, dict(enumerate(written.start.tolist()))):
        return f"reset gives {cause}"
    waiting, met = deque(starts), set(starts)
    while waiting:
        state = waiting.popleft()
        own: Any = match(state)
        name = written.name_of(own)
        for action in range(true.n_actions):
            place = f"in {name}, action {true.actions.text(action)}"
            is_listed, is_open = written.action_mask[own, action], true.action_mask[state, action]
            if true.has_masks and is_listed != is_open:
                one, other = ("model", "env") if is_listed else ("env", "model")
                return f"{place} is available in the {one}, but not in the {other}"
            if not is_listed:  # an env without masks forbids nothing, but its model may leave an action out
                continue
            outcomes = true.outcomes(state, action)
            seen = summed((p, _event(END if ends else match(s), r, by_outcome)) for p, s, r, ends in outcomes)
            if cause := _unequal(written, seen, _expected(written, own, action, by_outcome)):
                return f"{place} leads to {cause}"
            paid, promised = true.expected_rewards[state, action], written.expected_rewards[own, action]
            if not math.isclose(paid, promised, rel_tol=TOLERANCE, abs_tol=1e-12):
                return f"{place} pays {paid:.10g} on average in the env, but {promised:.10g} in the model"
            following = {s for _, s, _, ends in outcomes if not ends} - met
            met |= following
            waiting += sorted(following)
    return None


def sampled_difference(written: MDP, env: Any, *, by_outcome: bool) -> tuple[str | None, str]:
    """(the first difference that samples show, how they were taken). Raises `Refusal` if the env cannot be rewound."""
    try:
        actions = Actions(env.action_space)
    except ValueError as error:
        raise Refusal(str(error)) from None
    if written.n_actions != len(actions):
        return f"the model has {written.n_actions} actions, but the env has {len(actions)}", ""
    with borrowed(env, counts=may_read_counts(env)) as (loan, snapshot):
        if snapshot.sealed:
            raise Refusal(f"{snapshot.sealed[0][1].name} cannot be saved and restored")
        loan.limit_time(False)
        rewinder = Rewinder(loan.snapshot, has_keys=False)
        sampler = _Sampler(written, env, actions, rewinder, by_outcome)
        return rewinder.run(sampler.difference), sampler.method()


class _Sampler:
    """Rewinds the env to each state that samples reach, and tries each action there many times."""

    def __init__(self, written: MDP, env: Any, actions: Actions, rewinder: Rewinder, by_outcome: bool) -> None:
        self._written, self._env, self._rewinder, self._by_outcome = written, env, rewinder, by_outcome
        self._actions, self._find, self._evidence = actions, state_finder(written), Evidence()
        pairs = int(written.action_mask[written.reachable].sum())
        self._samples = min(max(TOTAL_SAMPLES // pairs, SAMPLES), MOST_SAMPLES)
        self._positions: dict[Any, Position] = {}

    def method(self) -> str:
        missed = int(self._written.reachable.sum()) - len(self._positions)
        rest = f", but for {missed:,} that were too unlikely to reach" if missed > 0 else ""
        return f"by {self._samples:,} samples of each action in each state{rest}"

    def difference(self, first: Position) -> str | None:
        written, self._positions, self._evidence = self._written, {}, Evidence()
        starts: Counter[Any] = Counter()
        for _ in range(max(MOST_SAMPLES, 50 * int(np.count_nonzero(written.start)))):
            self._rewinder.restore(first)
            starts[self._arrive(self._env.reset()[0])] += 1
        if cause := self._count("reset gave", starts, dict(enumerate(written.start.tolist()))):
            return cause
        waiting, done = list(self._positions), set()
        while waiting:
            done.add(state := waiting.pop(0))
            for action in np.flatnonzero(written.action_mask[state]).tolist():
                samples = [self._step(self._positions[state], action) for _ in range(self._samples)]
                if cause := self._count_steps(state, action, samples, ""):
                    return cause
            waiting = waiting or [each for each in self._positions if each not in done]
        return self._long_play(first) or self._unlikely()

    def _long_play(self, first: Position) -> str | None:
        """What depends on the time, or on how a state was reached, shows only in whole episodes."""
        rng, state, samples = random.Random(0), None, dict[tuple[Any, int], list[Any]]()
        self._rewinder.restore(first)
        for _ in range(PLAY):
            if not isinstance(state, int):
                state = self._arrive(self._env.reset()[0])
                continue
            action = rng.choice(np.flatnonzero(self._written.action_mask[state]).tolist())
            samples.setdefault((state, action), []).append(sample := self._step(None, action))
            state = sample[0]
        causes = (self._count_steps(*pair, each, " of whole episodes") for pair, each in samples.items())
        return next(filter(None, causes), None)

    def _step(self, position: Position | None, action: int) -> tuple[Any, float]:
        if position is not None:
            self._rewinder.restore(position)
        observation, reward, terminated, truncated, _ = self._env.step(with_numpy_ints(self._actions[action]))
        if terminated or truncated:
            self._rewinder.capture()
            return END, float(reward)
        return self._arrive(observation), float(reward)

    def _arrive(self, observation: Any) -> Any:
        state, position = self._find(observation), self._rewinder.capture()
        if state is None:
            return f"the observation {observation!r}, which the model lacks"
        self._positions.setdefault(state, position)
        return state

    def _count_steps(self, state: int, action: int, samples: list[tuple[Any, float]], when: str) -> str | None:
        written = self._written
        place = f"in {written.name_of(state)}{when}, action {self._actions[action]}"
        if len(samples) >= SAMPLES:
            # A written model may give only the mean reward. So the samples' range has to bound the variance, and a
            # rare large reward that no sample shows can get a true model refused.
            rewards, mean = [reward for _, reward in samples], float(written.expected_rewards[state, action])
            known = rewards + [reward for _, _, reward, _ in written.outcomes(state, action)]
            rounding, sd = rounding_of(known), (max(known) - min(known)) / 2
            self._evidence[place, MEAN].add_values(rewards, mean - rounding, mean + rounding, sd)
        counts = Counter(_event(*sample, self._by_outcome) for sample in samples)
        return self._count(f"{place} led to", counts, _expected(written, state, action, self._by_outcome))

    def _count(self, place: str, counts: Counter[Any], expected: dict[Any, float]) -> str | None:
        """Add to the evidence. An event that the model rules out is a difference at once."""
        tries = counts.total()
        for event, probability in expected.items():
            if probability > 0:
                self._evidence[place, event].add_hits(counts[event], tries, probability)
        impossible = next((event for event in counts if not expected.get(event)), None)
        return None if impossible is None else self._frequency_text(place, impossible, counts[impossible], tries, 0)

    def _unlikely(self) -> str | None:
        if (found := self._evidence.strongest()) is None:
            return None
        (place, event), tally = found
        expected = tally.expected / tally.tries
        if event is MEAN:
            mean = tally.total / tally.tries
            return f"{place} paid {mean:.4g} on average in {tally.tries:,} tries, not {expected:.4g}"
        return self._frequency_text(place, event, round(tally.total), tally.tries, expected)

    def _frequency_text(self, place: str, event: Any, hits: int, tries: int, probability: float) -> str:
        seen = f"{_shown(self._written, event)} in {hits:,} of {tries:,} tries"
        return f"{place} {seen}, where the model has probability {probability:.3g}"


def _event(following: Hashable, reward: float, by_outcome: bool) -> Hashable:
    return (following, reward) if by_outcome else following


def _expected(written: MDP, state: int, action: int, by_outcome: bool) -> dict[Hashable, float]:
    return summed((p, _event(END if ends else s, r, by_outcome)) for p, s, r, ends in written.outcomes(state, action))


def _unequal(written: MDP, seen: dict[Any, float], expected: dict[Any, float]) -> str | None:
    for event in [*seen, *expected]:
        real, promised = seen.get(event, 0.0), expected.get(event, 0.0)
        if not math.isclose(real, promised, rel_tol=TOLERANCE, abs_tol=1e-13):
            return f"{_shown(written, event)} with probability {real:.10g} in the env, but {promised:.10g} in the model"
    return None


def _shown(written: MDP, event: Any) -> str:
    if isinstance(event, tuple):
        return f"{_shown(written, event[0])} and reward {event[1]:g}"
    return written.name_of(event) if isinstance(event, int) else event


def _plain(label: Any) -> Hashable:
    return observation_key(label.tolist() if isinstance(label, np.ndarray) else label)
