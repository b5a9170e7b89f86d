"""What a search takes for granted about the time limit and the real generators, put to the test."""

import contextlib
import math
import random
from collections.abc import Collection
from typing import Any

import numpy as np

from rl_envs.env.layers import MaskReader, changes_nothing
from rl_envs.extraction.search.breadth_first import Search
from rl_envs.extraction.search.simulator import ENDED
from rl_envs.internals.gymnasium import ELAPSED_ATTRIBUTES
from rl_envs.model import MDP
from rl_envs.state.borrowing import borrowed, swap_sealed
from rl_envs.state.errors import Refusal
from rl_envs.state.holders import ARRAY, ATOMS
from rl_envs.state.rewinding import Position
from rl_envs.state.snapshot import Snapshot

PLAY, EPISODE = 500, 100


def reacts_to_limit(search: Search, first: Position) -> bool:
    """Whether the wrappers around the time limit take other than one step beneath it, or pay otherwise at its end."""
    simulator, clock = search.simulator, search.simulator.clock
    clock.steps = 0
    simulator.sample_start(first, random.Random(0))
    if clock.steps or clock.is_uneven:
        return True

    def reacts(state: int, action: int) -> bool:
        branches = simulator.outcomes(search.positions[state], action)
        paid = math.fsum(probability * outcome[1] for outcome, probability in search.row(state, action).items())
        last_paid = math.fsum(probability * outcome[1] for probability, outcome in branches)
        return not (all(outcome[2] for _, outcome in branches) and math.isclose(paid, last_paid, abs_tol=1e-15))

    clock.cuts_off = True
    try:
        live = ((at, state) for at, state in enumerate(search.states) if state[0] is not ENDED)
        return any(reacts(at, action) for at, state in live for action in simulator.actions(state))
    finally:
        clock.cuts_off = False


def check_play(env: Any, mdp: MDP, keeps_limit: bool, moving: Collection[str]) -> None:
    """Play with the real generators. Whatever happens must be possible in the model."""
    with borrowed(env, counts=True) as (loan, snapshot):
        with contextlib.suppress(ValueError):  # what cannot be copied has been ignored
            swap_sealed(snapshot, snapshot.sealed, loan.layers)
        loan.limit_time(keeps_limit)
        before_play = loan.snapshot()
        rng, observation_ids, steps = random.Random(0), mdp.observations.observation_ids, 0
        masks, starts = MaskReader(env), np.flatnonzero(mdp.start)
        while steps < PLAY:
            observation, info = env.reset(seed=(seed := 1_000 + steps))
            possible = starts[observation_ids[starts] == mdp.observations.id_of(observation)].tolist()
            event, steps = f"reset gave {observation!r}", steps + 1
            for _ in range(EPISODE if possible else 0):
                is_open = masks(info) if mdp.has_masks else None
                is_open = np.ones(mdp.n_actions, bool) if is_open is None else is_open
                action = rng.choice(np.flatnonzero(is_open).tolist())
                before, (observation, reward, *ends, info) = observation, env.step(np.int64(action + mdp.first_action))
                seen, steps = (mdp.observations.id_of(observation), float(reward), any(ends)), steps + 1
                outcomes = (outcome for state in possible for outcome in mdp.outcomes(state, action))
                possible = list(
                    {state for _, state, paid, ending in outcomes if (observation_ids[state], paid, ending) == seen}
                )
                if not possible:
                    event = f"action {action + mdp.first_action} at {before!r} gave {observation!r} and reward {reward}"
                if any(ends) or not possible:
                    break
            if not possible:
                raise Refusal(
                    f"in real play, {' '.join(event.split())[:300]}, which exploring never met. It depends on "
                    "something that cannot be followed, such as the time, a file or the seed itself"
                )
        if name := _unexplored_change(before_play, loan.layers, moving, seed):
            raise Refusal(
                f"real play changes {name}, which exploring never did. Does reset draw it only if given a seed?"
            )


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
