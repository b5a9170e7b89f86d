"""From the outcomes that a search has found to an `MDP`: merge the states that behave alike, and number them."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from gymnasium import spaces

from rl_envs.extraction.search.later_episodes import LaterEpisodes
from rl_envs.extraction.search.merging import merged_states
from rl_envs.extraction.search.simulator import Simulator
from rl_envs.extraction.search.table import Table, with_final_states
from rl_envs.model import MDP, ModelError
from rl_envs.model.numbering import numbered_by_observation, renumbered
from rl_envs.model.observations import ListedObservations
from rl_envs.state.errors import Refusal
from rl_envs.utils.spaces import shown

SORTED_BY = 32  # numbers at the start of each array in an observation


def assemble(
    simulator: Simulator, table: Table, start: dict[int, float], later: LaterEpisodes
) -> tuple[MDP, np.ndarray]:
    """The model, and its number for each of the table's states."""
    space, n_acting = simulator.env.observation_space, len(table.states)
    model, observation_ids = with_final_states(table, simulator)
    acts = np.arange(len(observation_ids)) < n_acting
    # With the time in them, there are many states and few that behave alike.
    is_merged = table.times is None or bool(later.starts)
    blocks = merged_states(model, 2 * observation_ids + acts) if is_merged else np.arange(len(acts))
    count, at_first = int(blocks.max()) + 1, table.states if table.times is None else table.states[table.times == 0]

    def merged(distribution: dict[int, float]) -> np.ndarray:
        states = np.searchsorted(at_first, list(distribution))
        return np.bincount(blocks[states], list(distribution.values()), count) / math.fsum(distribution.values())

    if not all(np.allclose(merged(each), merged(start), rtol=1e-9, atol=1e-14) for each in later.starts):
        raise later.refusal()
    first = np.unique(blocks, return_index=True)[1]
    used, observation_ids = np.unique(observation_ids[first], return_inverse=True)
    distinct = [simulator.observations[each] for each in used.tolist()]
    ranks = _ranks(space, distinct, is_acted_on=np.bincount(observation_ids, acts[first]) > 0)
    # In the order of their observations, the states are most likely to be numbered as their user would.
    order = np.lexsort((ranks[observation_ids], ~acts[first]))
    numbers, is_first = np.argsort(order)[blocks], np.zeros(len(blocks), bool)
    is_first[first] = True
    model = renumbered(model | {"start": np.zeros(len(blocks))}, numbers, is_first, count)
    model["start"] = merged(start)[order]
    model["observations"] = ListedObservations(space, distinct, observation_ids[order])
    if by_observation := numbered_by_observation(model, acts[first][order]):
        model, numbers = by_observation, np.array(distinct, np.int64)[observation_ids[blocks]] - space.start
    try:
        return MDP(**model, action_space=simulator.env.action_space), numbers[:n_acting]
    except ModelError as error:
        raise Refusal(str(error)) from None


def _ranks(space: Any, observations: list[Any], is_acted_on: np.ndarray) -> np.ndarray:
    """Each observation's place when they are sorted. One-hot ones go by their 1, and large ones by their start.

    Refuses if an agent would have to act on one that is outside the space.
    """
    columns = []
    try:
        for numbers, is_in_space in _arrays(space, observations):
            for wrong in np.flatnonzero(is_acted_on & ~is_in_space)[:1]:
                raise Refusal(f"it gives the {shown(observations[wrong])}, which is outside its space, {space}")
            is_one_hot = (numbers.sum(axis=1) == 1).all() and (np.count_nonzero(numbers, axis=1) == 1).all()
            columns += [numbers.argmax(axis=1)] if is_one_hot and space.shape else list(numbers.T[:SORTED_BY])
    except (ValueError, TypeError, LookupError):
        raise Refusal(
            f"its observations, such as the {shown(observations[0])}, do not fit its space, {space}"
        ) from None
    return np.argsort(np.lexsort(columns[::-1])) if columns else np.arange(len(observations))


def _arrays(space: Any, observations: list[Any]) -> Iterator[tuple[np.ndarray, Any]]:
    """For each part of a space that holds numbers: a row for each observation, and whether it is within the bounds."""
    if isinstance(space, spaces.Dict | spaces.Tuple):
        parts: Any = sorted(space.items()) if isinstance(space, spaces.Dict) else enumerate(space)
        for key, part in parts:
            yield from _arrays(part, [each[key] for each in observations])
    elif bounds := _bounds(space):
        numbers = np.array(observations).reshape(len(observations), math.prod(space.shape))
        rounded = numbers.astype(space.dtype) if np.issubdtype(space.dtype, np.floating) else numbers
        yield numbers, ((np.ravel(bounds[0]) <= rounded) & (rounded <= np.ravel(bounds[1]))).all(axis=1)


def _bounds(space: Any) -> tuple[Any, Any] | None:
    if isinstance(space, spaces.Discrete):
        return space.start, space.start + space.n - 1
    if isinstance(space, spaces.MultiDiscrete):
        return space.start, space.start + space.nvec - 1
    if isinstance(space, spaces.MultiBinary):
        return 0, 1
    return (space.low, space.high) if isinstance(space, spaces.Box) else None
