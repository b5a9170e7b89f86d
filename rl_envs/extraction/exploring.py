"""The exact model of a simulator: search it, audit the search, merge what behaves alike, and number the states."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from rl_envs.env.layers import time_limit
from rl_envs.extraction.audits import real_play as audits
from rl_envs.extraction.models import EnvModel, Limits, Variant
from rl_envs.extraction.search import leftovers
from rl_envs.extraction.search.breadth_first import Search, progress_line
from rl_envs.extraction.search.growth import Growing
from rl_envs.extraction.search.merging import merged_states
from rl_envs.extraction.search.simulator import ENDED, Simulator, simulate
from rl_envs.internals.gymnasium import ELAPSED_ATTRIBUTES
from rl_envs.model import MDP, ModelError
from rl_envs.model.checks import MAX_STATES
from rl_envs.model.numbering import numbered_by_observation, renumbered
from rl_envs.model.observations import ListedObservations
from rl_envs.state.errors import Refusal
from rl_envs.state.rewinding import Position


class _Bookkeeping(BaseException):
    """A variable outside the env keeps growing, such as a global count of steps. `ignore` is only for attributes."""


def explore(env: Any, variant: Variant, limits: Limits) -> EnvModel:
    """Raises `Refusal`."""
    with progress_line(type(env.unwrapped).__name__) as show:
        while True:  # each round ignores one more variable, or keeps the limit
            try:
                return _explored(env, variant, limits, show)
            except _Bookkeeping as found:
                variant = variant._replace(ignore=(*variant.ignore, *found.args))
            except Refusal as refusal:
                if variant.keeps_limit or not any(name in str(refusal) for name in ELAPSED_ATTRIBUTES):
                    raise
                variant = variant._replace(keeps_limit=True)  # a wrapper reads the time


def visit_explored(env: Any, model: EnvModel, visit: Callable[[int], Any]) -> None:
    """Put the env in each of its states in turn, and call `visit(state)`. Several may be one state of the model."""

    def work(simulator: Simulator, first: Position) -> None:
        search = Search(simulator, Limits(MAX_STATES, False), lambda *_: None)
        search.start_from(first)
        search.finish()
        for state, position, number in zip(search.states, search.positions, model.merged_into.tolist(), strict=False):
            if state[0] is not ENDED:
                simulator.rewinder.restore(position)
                if len(simulator.follower.branching.branches(lambda number=number: visit(number))) > 1:  # type: ignore[misc]
                    raise Refusal("it also draws random numbers")

    assert model.variant is not None
    simulate(env, model.variant, work)


def _explored(env: Any, variant: Variant, limits: Limits, show: Callable[[int, int], None]) -> EnvModel:
    def work(simulator: Simulator, first: Position) -> tuple[Search, dict[int, float], list[Any], bool]:
        search, rewinder = Search(simulator, limits, show), simulator.rewinder
        try:
            if limits.is_wary:
                search.census.scout(first, limits.max_states)
            start = search.start_from(first)
            search.finish()
        except Growing as growing:
            if any(place.is_outside and place.name == growing.name for place in rewinder.places):
                raise _Bookkeeping(growing.name) from None
            raise
        if variant.ignore:
            leftovers.check_ignored(search, start)
        later = leftovers.later_starts(search, first)
        search.finish()
        if later:
            leftovers.check_uncleared(search, start, {name for names, _ in later for name in names})
        may_react = simulator.loan.may_react_to_limit and not variant.keeps_limit
        return search, start, later, may_react and audits.reacts_to_limit(search, first)

    search, start, later, reacts = simulate(env, variant, work)
    arguments, numbers = _merged(search, start, later)
    try:
        mdp = MDP(**arguments, first_action=search.simulator.first_action)
    except ModelError as error:
        raise Refusal(str(error)) from None
    limit = None if variant.keeps_limit else time_limit(env)
    moving = frozenset(place.top for place in search.simulator.rewinder.places if not place.is_outside)
    model = EnvModel(mdp, limit, moving, "", variant, numbers, reacts)
    if not reacts:
        audits.check_play(env, model, numpy_actions=True)
    return model


def _merged(search: Search, start: dict[int, float], later: list[Any]) -> tuple[dict[str, Any], np.ndarray]:
    """`MDP`'s arguments, and the final number of each state that was found."""
    model, simulator = search.model(), search.simulator
    acts = np.array([state[0] is not ENDED for state in search.states])
    observation_ids = np.array([state[1] for state in search.states])
    blocks = merged_states(model, 2 * observation_ids + acts)
    count = int(blocks.max()) + 1

    def merged(probabilities: dict[int, float]) -> np.ndarray:
        return np.bincount(blocks[list(probabilities)], list(probabilities.values()), count)

    for names, probabilities in later:
        if not np.allclose(merged(probabilities), merged(start), rtol=1e-9, atol=1e-14):
            raise Refusal(f"its episodes depend on earlier ones, since reset does not clear {' or '.join(names)}")
    first = np.unique(blocks, return_index=True)[1]
    shown, observation_ids = np.unique(observation_ids[first], return_inverse=True)
    distinct = [simulator.observations[look] for look in shown]
    # In the order of their observations, the states are most likely to be numbered as their user would.
    order = np.lexsort((_ranks(distinct)[observation_ids], ~acts[first]))
    numbers, acts, observation_ids = np.argsort(order)[blocks], acts[first][order], observation_ids[order]
    model["start"] = np.bincount(list(start), list(start.values()), len(blocks)) / math.fsum(start.values())
    model = renumbered(model, numbers, np.isin(np.arange(len(blocks)), first), count)
    model["observations"] = ListedObservations(simulator.env.observation_space, distinct, observation_ids)
    by_observation = numbered_by_observation(model, acts)
    if by_observation is None:
        return model, numbers
    return by_observation, np.array(distinct, np.int64)[
        observation_ids[numbers]
    ] - simulator.env.observation_space.start


def _ranks(observations: list[Any]) -> np.ndarray:
    """Each observation's place when they are sorted. One-hot ones go by their 1, and large ones by their start."""

    def numbers(observation: Any) -> list[Any]:
        if isinstance(observation, dict | tuple):
            parts = (
                [observation[name] for name in sorted(observation)] if isinstance(observation, dict) else observation
            )
            return [number for part in parts for number in numbers(part)]
        flat = np.ravel(observation)
        return flat[:32].tolist() if flat.dtype.kind in "biuf" else []

    is_one_hot = all(
        isinstance(each, np.ndarray) and each.sum() == 1 == np.count_nonzero(each) for each in observations
    )
    keys = [[int(each.argmax())] if is_one_hot else numbers(each) for each in observations]
    return np.argsort(sorted(range(len(keys)), key=keys.__getitem__))
