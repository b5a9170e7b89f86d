"""Recognise a time limit from the outcomes alone, for a count that tracing could not follow, as one that adds 0.1.

Such a count has been explored as ordinary state. It is a time limit all the same if it cuts every episode off at one
step, and all states with one observation behave alike apart from that.
"""

from collections.abc import Collection

import numpy as np

from rl_envs.extraction.search.merging import merged_states
from rl_envs.extraction.search.simulator import Simulator
from rl_envs.extraction.search.table import Table, with_final_states
from rl_envs.model.arrays import take_rows


def without_time_limit(table: Table, simulator: Simulator, starts: Collection[int]) -> tuple[Table, int] | None:
    """(the outcomes as they would be with no limit, the limit), or None if there is no such count."""
    if not table.truncated.any() or (limit := _only_cut(table, simulator.n_actions, starts)) is None:
        return None
    state_seen_as = np.full(len(simulator.observations), -1)
    state_seen_as[simulator.observation_ids] = table.states
    next_states = table.next_states.copy()
    next_states[table.truncated] = state_seen_as[-1 - next_states[table.truncated]]
    if (next_states[table.truncated] < 0).any():  # what is seen only at the limit, as the time itself is
        return None
    endless = table._replace(next_states=next_states, truncated=np.zeros_like(table.truncated))
    model, observation_ids = with_final_states(endless, simulator)
    by_observation = 2 * observation_ids + (np.arange(len(observation_ids)) < len(table.states))
    are_alike = merged_states(model, by_observation).max() + 1 == len(np.unique(by_observation))
    return (endless, limit) if are_alike else None


def _only_cut(table: Table, n_actions: int, starts: Collection[int]) -> int | None:
    """The step at which the first episodes are cut off, if all that last so long are."""
    present = np.array(sorted(starts))
    for step in range(1, len(table.states) + 1):
        taken = take_rows(table.offsets[::n_actions], present)[1]
        next_states = table.next_states[taken]
        present = np.unique(next_states[next_states >= 0])
        if table.truncated[taken].any():
            return None if len(present) else step
    return None
