"""Notice early that a search will not end within its limits, and name the field that is the cause."""

import random
from collections import defaultdict
from collections.abc import Callable
from typing import Any

import numpy as np
from gymnasium import spaces

from rl_envs.extraction.errors import Growing
from rl_envs.extraction.models import Limits
from rl_envs.extraction.search.progress import Progress
from rl_envs.extraction.search.simulator import Row, Simulator
from rl_envs.model.checks import MAX_OUTCOMES
from rl_envs.state.errors import Obstacle, Refusal
from rl_envs.state.rewinding import Position
from rl_envs.utils.spaces import is_inside

MAX_BYTES = 1_000_000_000  # of saved attributes and observations
MAX_VALUES = 5_000  # of one field, unless it is part of what a bounded observation shows
MAX_GROWTH = 500  # entries that a container may gain in one walk
CALLS_PER_STATE = 50  # the budget of calls to `step`, for each state that is allowed
STALE = 50  # steps without a new state, after which a walk has seen enough
TRIES = 20  # to take a step that does not end the episode, in a walk
RAISE_LIMIT = "To try all the same, use tabulate(env, max_states=...)"


class Growth:
    """Keeps a census of the values that each field has taken, and enforces the limits."""

    def __init__(self, simulator: Simulator, limits: Limits, progress: Progress) -> None:
        self._simulator, self._limits, self._progress = simulator, limits, progress
        self._values: defaultdict[str, set[int]] = defaultdict(set)  # their hashes
        self._by_observation: defaultdict[str, dict[int, int]] = defaultdict(dict)
        self._hidden: set[str] = set()  # the fields that the observation does not give away
        self._counted = 0
        self._first_call = self._first_outcomes = self._first_found = 0
        self._last_look = 0, 0  # the states that were done, and found

    def walk(self, first: Position, row: Callable[[int, int, int], Row], is_timed: bool) -> None:
        """Walk in straight lines: repeat an action, with the same draws, for as long as that finds new states.

        So a total or a log shows long before a search by breadth would show it. The first steps also try all outcomes,
        by `row(state, action, time)`. That finds most of what moves and matters, while starting again is still cheap.
        """
        simulator, rng = self._simulator, random.Random(0)
        state, time, failures, stale = simulator.sample_start(first, rng), 0, 0, 0
        path, sizes, heading = {state}, dict[str, int](), rng.random()
        for step in range(5 * MAX_VALUES if self._limits.is_wary else STALE):
            action = (draws := random.Random(heading)).choice(simulator.actions(state))
            if step < STALE:
                row(state, action, time)
                self._progress.show(1 + step // simulator.n_actions, len(simulator.positions))
            next_state = simulator.sample_step(state, action, time, draws)
            if stale := stale + 1 if next_state < 0 or next_state in path else 0:
                heading = rng.random()
            if next_state >= 0:
                state, time, failures = next_state, time + is_timed, 0
                path.add(state)
            elif (failures := failures + 1) == TRIES:
                state, time, failures = simulator.sample_start(first, rng), 0, 0
            self._check_size()
            if stale > STALE:
                return
            if len(path) > 1.1 * MAX_VALUES:
                break
            for name, part in self._parts(state).items() if step % STALE == 0 else ():
                if (size := _entries(part)) > sizes.setdefault(name, size) + MAX_GROWTH + sizes[name]:
                    raise self._growing(name, f"has gained more than {MAX_GROWTH} entries in {step:,} steps")
        if self._limits.is_wary:
            simulator.check()
            self._check_values(revisits_states=True)

    def watch(self, done: int, outcomes: int) -> None:
        """Call it whenever the search is done with one more state."""
        self._check_size()
        is_power_of_two = done & (done - 1) == 0
        if done % 64 and not is_power_of_two:
            return
        simulator, (max_states, is_wary) = self._simulator, self._limits
        found = len(simulator.positions)
        self._progress.show(done, found)
        if not is_power_of_two:
            return
        simulator.check()
        if done == 1:  # count from here, without the walk
            self._first_call, self._first_outcomes, self._first_found = simulator.branching.calls, outcomes, found
        calls = simulator.branching.calls - self._first_call + self._first_outcomes
        budget = min(CALLS_PER_STATE * max_states, MAX_OUTCOMES)
        if (is_wary and calls * found / max(done, 2) > budget) or outcomes * found / done > MAX_OUTCOMES:
            raise Refusal(
                f"it has at least {found:,} states with {calls // done:,} branches each, which would take more than "
                f"{budget:,} calls of step. {RAISE_LIMIT}"
            )
        if is_wary and found > MAX_VALUES:
            self._check_values(revisits_states=outcomes > 1.5 * (found - self._first_found))
            # The states that are waiting will bring new ones too. Suppose that they bring half as many as the last.
            births = (found - self._last_look[1]) / max(done - self._last_look[0], 1)
            if done >= MAX_VALUES / 5 and found + (found - done) * births / 2 > max_states:
                raise self._too_many(f"seems to have more than {max_states:,} states")
        self._last_look = done, found

    def check_unrolled(self, states: float, outcomes_per_state: float, counts: str) -> None:
        """`states` is what a model with the time in its states will at least have."""
        if states > self._limits.max_states or states * outcomes_per_state > MAX_OUTCOMES:
            raise Refusal(
                f"with {counts}, which changes more than `truncated`, it has more than "
                f"{min(states - 1, self._limits.max_states):,.0f} states. Shorter episodes would help. {RAISE_LIMIT}"
            )

    def _check_size(self) -> None:
        simulator = self._simulator
        if len(simulator.positions) > self._limits.max_states:
            raise self._too_many(f"has more than {self._limits.max_states:,} states")
        if simulator.rewinder.saved_bytes + simulator.observation_bytes > MAX_BYTES:
            reason = f"its first {len(simulator.positions):,} states take more than {MAX_BYTES // 10**6:,} MB"
            if simulator.observation_bytes > simulator.rewinder.saved_bytes:
                raise Refusal(f"{reason}, mostly in their observations")
            parts = self._parts(len(simulator.positions) - 1)
            name = max(parts, key=lambda name: _entries(parts[name]))
            raise Obstacle(name, f"{reason}, mostly in {name}{self._why(name)}")

    def _take_census(self) -> None:
        simulator = self._simulator
        for state in range(self._counted, min(len(simulator.positions), self._counted + 20 * MAX_VALUES)):
            for name, part in self._parts(state).items():
                self._values[name].add(value := hash(part))
                if self._by_observation[name].setdefault(simulator.observation_ids[state], value) != value:
                    self._hidden.add(name)
        self._counted = len(simulator.positions)

    def _check_values(self, revisits_states: bool) -> None:
        """Where states are never met again, even what a bounded observation shows is taken to be continuous."""
        simulator = self._simulator
        observation = simulator.observations[simulator.observation_ids[-1]]
        is_bounded = revisits_states and _is_bounded(simulator.env.observation_space, observation)
        if is_bounded and len(simulator.positions) < len(simulator.observations) + MAX_VALUES / 2:
            return  # next to nothing is hidden
        self._take_census()
        for name in sorted(self._values, key=lambda name: name not in self._hidden):
            if len(self._values[name]) > MAX_VALUES and (name in self._hidden or not is_bounded):
                raise self._growing(name, f"has taken more than {MAX_VALUES:,} values")

    def _growing(self, name: str, evidence: str) -> Growing:
        reason = f"its state keeps growing: {name} {evidence}{self._why(name)}. If it is bounded, pass max_states="
        return Growing(name, reason, self._counts_steps(name))

    def _counts_steps(self, name: str) -> bool:
        """Whether each step from the first states adds the same to a field, or to its length, whatever happens."""
        simulator, strides = self._simulator, set()

        def amount(state: int) -> float:
            part = self._parts(state).get(name, (0,))[0]
            return float(part) if isinstance(part, int | float | np.number) else _entries(part)

        for state in range(min(len(simulator.positions), STALE)):
            outcomes = [each for action in simulator.actions(state) for each in simulator.row(state, action)[0]]
            strides |= {round(amount(each[0]) - amount(state), 9) for each in outcomes if each[0] >= 0}
        return len(strides) == 1 and 0 not in strides

    def _too_many(self, claim: str) -> Refusal:
        self._take_census()
        name = max(self._values, key=lambda name: (name in self._hidden, len(self._values[name])), default="")
        reason = f"it {claim}, in which {name or 'the observation'} takes {len(self._values[name]):,} values or more"
        reason += f"{self._why(name) * (name in self._hidden)}. {RAISE_LIMIT}"
        return Obstacle(name, reason) if name in self._hidden else Refusal(reason)

    def _why(self, name: str) -> str:
        use = self._simulator.tracer.uses.get(name)
        return f", and is state since {use.reason}" if use else ""

    def _parts(self, state: int) -> dict[str, Any]:
        return self._simulator.rewinder.parts(self._simulator.positions[state])


def _entries(part: Any) -> int:
    if isinstance(part, tuple | frozenset):
        return 1 + sum(map(_entries, part))
    return len(part) // 8 if isinstance(part, bytes) else len(part) if isinstance(part, str) else 1


def _is_bounded(space: Any, observation: Any) -> bool:
    if isinstance(space, spaces.Dict):
        return all(_is_bounded(each, observation[name]) for name, each in space.items())
    if isinstance(space, spaces.Tuple):
        return all(map(_is_bounded, space, observation))
    if isinstance(space, spaces.Box):
        return space.is_bounded() and is_inside(observation, space)
    return bool(space.contains(observation))
