"""Give a model's states other numbers. A model here is the dict of `MDP`'s arguments, with `start` as a vector."""

from typing import Any

import numpy as np
from gymnasium import spaces

from rl_envs.model.arrays import take_rows
from rl_envs.model.checks import MAX_STATES
from rl_envs.model.columns import ALL_COLUMNS, final_outcome
from rl_envs.model.observations import ListedObservations, StateNumbers


def numbered_by_observation(model: dict[str, Any], acts: np.ndarray) -> dict[str, Any] | None:
    """The model with each state's `Discrete` observation as its number, or None if two acting states look alike.

    `acts` marks the states in which an agent acts. In the others, episodes only end.
    """
    seen: ListedObservations = model["observations"]
    if not isinstance(seen.space, spaces.Discrete) or seen.space.n * model["action_mask"].shape[1] > MAX_STATES:
        return None
    if not all(map(seen.space.contains, seen.distinct)):
        return None
    numbers = (np.array(seen.distinct, np.int64) - seen.space.start)[seen.observation_ids]
    if len(np.unique(numbers[acts])) < acts.sum():
        return None
    size = int(seen.space.n)
    return renumbered(model, numbers, acts, size) | {
        "observations": StateNumbers(size, seen.space.start, is_given=True)
    }


def renumbered(model: dict[str, Any], numbers: np.ndarray, acts: np.ndarray, n_states: int) -> dict[str, Any]:
    """State s becomes `numbers[s]`. Where several states share a number, one that `acts` marks gives the outcomes.

    A number that no marked state gets is absorbing. The observations are left to the caller.
    """
    old_states, n_actions = model["action_mask"].shape
    source = np.full(n_states, -1)
    source[numbers[acts]] = np.flatnonzero(acts)
    is_idle = np.repeat(source < 0, n_actions)
    rows = np.where(is_idle, old_states * n_actions, (source[:, None] * n_actions + np.arange(n_actions)).ravel())
    offsets, taken = take_rows(np.append(model["offsets"], model["offsets"][-1] + 1), rows)
    staying = zip(ALL_COLUMNS, (*final_outcome(0), False), strict=True)
    new = {name: np.append(model[name], value)[taken] for name, value in staying if name in model}
    new["next_states"] = numbers[new["next_states"]]
    new["next_states"][offsets[:-1][is_idle]] = np.flatnonzero(is_idle) // n_actions
    if "state_labels" in model:
        labels = dict(zip(numbers.tolist(), model["state_labels"], strict=True))
        labels |= {int(numbers[state]): model["state_labels"][state] for state in np.flatnonzero(acts)}
        new["state_labels"] = [labels.get(state) for state in range(n_states)]
    new["action_mask"] = model["action_mask"][source] | (source < 0)[:, None]
    return model | new | {"offsets": offsets, "start": np.bincount(numbers, model["start"], n_states)}
