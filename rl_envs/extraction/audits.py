"""What a search takes for granted, put to the test. Each audit refuses where the model would not be the env's."""

import contextlib
import itertools
import math
import random
from typing import Any

import numpy as np

from rl_envs.env.layers import MaskReader
from rl_envs.extraction.borrowing import borrowed, swap_sealed
from rl_envs.extraction.errors import Refusal
from rl_envs.extraction.rewinding import Position
from rl_envs.extraction.search import Row, Search
from rl_envs.extraction.simulator import ENDED
from rl_envs.model import MDP

WALK, PLAY, EPISODE = 3_000, 500, 100
RESETS_TRIED, RESETS_FOLLOWED = 200, 6


def check_ignored(search: Search) -> None:
    """Each state must behave the same when entered another way, late in a long walk, or with far larger numbers."""
    simulator = search.simulator
    rewinder, live = simulator.rewinder, [at for at, state in enumerate(search.states) if state[0] is not ENDED]
    for at in live:
        position = search.latest.get(at, search.positions[at])
        _check_rows(search, at, position)
        with contextlib.suppress(Exception):  # as where the number is an index
            _check_rows(search, at, rewinder.aged(position))
    at = live[0]
    for step, (action, reward, state, position) in enumerate(
        itertools.islice(simulator.walk(search.positions[0]), WALK)
    ):
        number = search.numbers.get(state)
        if action is not None and not any(each[:2] == (number, reward) for each in search.row(at, action)):
            raise _matters(search, at, action)
        if number is None:
            return  # a first state that was not met before is for `later_starts`
        if state[0] is not ENDED:
            at = number
            if step % 100 == 0:
                _check_rows(search, at, position)


def later_starts(search: Search, first: Position) -> dict[str, dict[int, float]]:
    """The start distributions that follow other episodes, where `reset` leaves some attribute as it finds it.

    They are by a description of those attributes. Their states are added to the search.
    """
    simulator, rewinder = search.simulator, search.simulator.rewinder
    usual = simulator.sample_start(first, random.Random(0))
    parts, met, found = rewinder.parts(usual.position), {usual.state}, dict[str, dict[int, float]]()

    def try_from(position: Position) -> None:
        _, _, state, start = simulator.sample_start(position, random.Random(0))
        if state not in met:
            met.add(state)
            names = [name for name, part in rewinder.parts(start).items() if part != parts.get(name)] or sorted(
                rewinder.ignored
            )
            found[f"{', '.join(names)}:{len(met)}"] = search.start_from(position)

    for position in _varied(search):
        if len(found) < RESETS_FOLLOWED:
            try_from(position)
    with contextlib.suppress(Exception):  # as where the number is an index
        if rewinder.ignored:
            try_from(rewinder.aged(search.positions[-1]))
        if found:  # a count of episodes may only matter after many
            rewinder.restore(usual.position)
            snapshot = simulator.loan.snapshot()
            simulator.sample_start(usual.position, random.Random(0))
            snapshot.age()
            try_from(rewinder.capture())
    return found


def reacts_to_limit(search: Search, first: Position) -> bool:
    """Whether the wrappers around the time limit take other than one step beneath it, or pay otherwise at its end."""
    simulator, clock = search.simulator, search.simulator.clock
    clock.steps = 0
    simulator.sample_start(first, random.Random(0))
    if clock.steps or clock.is_uneven:
        return True

    def reacts(state: int, action: int) -> bool:
        ways = simulator.outcomes(search.positions[state], action)
        paid = math.fsum(probability * outcome[1] for outcome, probability in search.row(state, action).items())
        last_paid = math.fsum(probability * outcome[1] for probability, outcome in ways)
        return not (all(outcome[2] for _, outcome in ways) and math.isclose(paid, last_paid, abs_tol=1e-15))

    clock.cuts_off = True
    try:
        live = ((at, state) for at, state in enumerate(search.states) if state[0] is not ENDED)
        return any(reacts(at, action) for at, state in live for action in simulator.actions(state))
    finally:
        clock.cuts_off = False


def check_play(env: Any, mdp: MDP, keeps_limit: bool) -> None:
    """Play with the real generators. Whatever happens must be possible in the model."""
    with borrowed(env) as (loan, snapshot):
        with contextlib.suppress(ValueError):  # what cannot be copied has been ignored
            swap_sealed(snapshot, snapshot.sealed, loan.layers)
        loan.limit_time(keeps_limit)
        rng, looks, steps = random.Random(0), mdp.observations.looks, 0
        masks, starts = MaskReader(env), np.flatnonzero(mdp.start)
        while steps < PLAY:
            observation, info = env.reset(seed=steps)
            possible = starts[looks[starts] == mdp.observations.look_of(observation)].tolist()
            event, steps = f"reset gave {observation!r}", steps + 1
            for _ in range(EPISODE if possible else 0):
                is_open = masks(info) if mdp.has_masks else None
                is_open = np.ones(mdp.n_actions, bool) if is_open is None else is_open
                action = rng.choice(np.flatnonzero(is_open).tolist())
                before, (observation, reward, *ends, info) = observation, env.step(action + mdp.first_action)
                seen, steps = (mdp.observations.look_of(observation), float(reward), any(ends)), steps + 1
                outcomes = (outcome for state in possible for outcome in mdp.outcomes(state, action))
                possible = list({state for _, state, paid, ending in outcomes if (looks[state], paid, ending) == seen})
                if not possible:
                    event = f"action {action + mdp.first_action} at {before!r} gave {observation!r} and reward {reward}"
                if any(ends) or not possible:
                    break
            if not possible:
                raise Refusal(
                    f"in real play, {' '.join(event.split())[:300]}, which exploring never met. It depends on "
                    "something that cannot be followed, such as the time, a file or the seed itself"
                )


def _varied(search: Search) -> list[Position]:
    """Positions in which each attribute takes as many of its values as may be."""
    by_name: dict[str, dict[Any, Position]] = {}
    stride = max(len(search.positions) // 5_000, 1)
    for position in [*search.positions[::stride], *list(search.latest.values())[-10:]]:
        for name, part in search.simulator.rewinder.parts(position).items():
            by_name.setdefault(name, {}).setdefault(hash(part), position)
    chosen = [*search.positions[-1:], *list(search.latest.values())[-10:]]
    for values in by_name.values():
        chosen += list(values.values())[:: -max(len(values) * len(by_name) // RESETS_TRIED, 1)]
    return chosen


def _check_rows(search: Search, state: int, position: Position) -> None:
    for action in search.simulator.actions(search.states[state]):
        found: Row = {}
        for probability, (following, *rest) in search.simulator.outcomes(position, action):
            outcome: Any = search.numbers.get(following), *rest
            found[outcome] = found.get(outcome, 0.0) + probability
        expected = search.row(state, action)
        if found.keys() != expected.keys() or not all(math.isclose(found[key], expected[key]) for key in found):
            raise _matters(search, state, action)


def _matters(search: Search, state: int, action: int) -> Refusal:
    simulator = search.simulator
    return Refusal(
        f"{' or '.join(sorted(simulator.rewinder.ignored))} cannot be ignored: it changes what action "
        f"{action + simulator.first_action} does at {simulator.describe(search.states[state])}"
    )
