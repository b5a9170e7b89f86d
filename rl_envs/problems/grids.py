"""The one builder behind every grid problem."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from rl_envs.model import MDP, Grid, ModelError
from rl_envs.model.checks import check_size
from rl_envs.model.grid import DIRECTIONS, Cell

Move = tuple[float, Cell | None, float | None]  # probability, cell (None: the exit), reward (None: the usual one)


@dataclass
class Rewards:
    """What a move pays. One entry applies: bump if it is set, else the cell's own, else that of the cell's letter."""

    step: float = 0.0
    goal: float = 1.0  # also paid for leaving by an exit
    hole: float = 0.0
    bump: float | None = None  # a move that stays in place
    cells: dict[Cell, float] = field(default_factory=dict)


def grid_mdp(
    grid: Grid,
    rewards: Rewards,
    *,
    success_rate: Any = None,
    moves: Mapping[tuple[int, int, int], Sequence[Move]] | None = None,
    destinations: np.ndarray | None = None,
    mask_blocked: bool = False,
) -> MDP:
    """The model of a grid. Goals, holes, solid cells and the state behind the exits are absorbing.

    `success_rate`, a number or one per cell, is the probability of moving as intended; the rest is split between the
    two sides. `moves` replaces the outcomes of single (row, column, action) triples. `destinations` replaces where
    each direction leads. With `mask_blocked`, a move that would stay in place is unavailable.
    """
    moves = moves or {}
    has_exit = bool(grid.exits) or any(cell is None for listed in moves.values() for _, cell, _ in listed)
    n_states = grid.size + has_exit
    width = max([1 if success_rate is None else 3, *map(len, moves.values())])
    check_size(n_states, n_states * 4 * width)

    letters = np.append(grid.letters, [b"G"] * has_exit).astype("S1")
    absorbing = np.isin(letters, [b"G", b"H", b"#"])
    starts = letters == b"S"
    if not starts.any():
        raise ModelError("the map has no start: mark at least one cell with S")
    states = np.arange(n_states, dtype=np.int32)
    reached = np.repeat(states[:, None], 4, axis=1)
    reached[: grid.size] = grid.destinations() if destinations is None else destinations
    for row, column, direction in grid.exits:
        reached[grid.state((row, column)), direction] = grid.size
    reached[absorbing] = states[absorbing, None]

    # Outcomes are laid out as (state, action, slot), in FrozenLake's order: one side, ahead, the other side.
    turns = np.zeros(width, int)
    slot_probabilities = np.zeros((n_states, 1, width))
    counts = np.ones((n_states, 4), np.int64)
    if success_rate is None:
        slot_probabilities[..., 0] = 1.0
    else:
        turns[:3] = -1, 0, 1
        slot_probabilities[: grid.size, 0, 1] = np.ravel(success_rate)
        slot_probabilities[..., 0] = slot_probabilities[..., 2] = (1.0 - slot_probabilities[..., 1]) / 2.0
        slot_probabilities[absorbing, 0, 0] = 1.0
        counts[~absorbing] = 3
    for (row, column, action), listed in moves.items():
        counts[grid.state((row, column)), action] = len(listed)
    used = np.arange(width) < counts[..., None]
    offsets = np.zeros(counts.size + 1, np.int64)
    np.cumsum(counts, out=offsets[1:])
    del counts
    probabilities = np.broadcast_to(slot_probabilities, used.shape)[used]
    del slot_probabilities
    next_states = reached.take((np.arange(4)[:, None] + turns) % 4, axis=1)[used]

    own_rewards = {}
    for (row, column, action), listed in moves.items():
        first = offsets[grid.state((row, column)) * 4 + action]
        for at, (probability, cell, reward) in enumerate(listed, first):
            probabilities[at], next_states[at] = probability, grid.size if cell is None else grid.state(cell)
            if reward is not None:
                own_rewards[at] = reward

    on_entry = np.select([letters == b"G", letters == b"H"], [rewards.goal, rewards.hole], rewards.step).astype(float)
    for cell, reward in rewards.cells.items():
        on_entry[grid.state(cell)] = reward
    outcome_rewards = on_entry[next_states]
    if rewards.bump is not None:
        outcome_rewards[next_states == np.repeat(states, np.diff(offsets[::4]))] = rewards.bump
    outcome_rewards[offsets[:-1].reshape(-1, 4)[absorbing]] = 0.0
    outcome_rewards[list(own_rewards)] = list(own_rewards.values())

    columns = (offsets, probabilities, next_states, outcome_rewards, absorbing[next_states])
    for array in columns:
        array.flags.writeable = False  # spares the model a copy
    available = (reached != states[:, None]) | absorbing[:, None] | (not mask_blocked)
    return MDP(*columns, starts / starts.sum(), available, grid=grid, action_labels=DIRECTIONS)
