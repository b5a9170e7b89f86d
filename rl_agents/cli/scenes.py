"""A state as a player is shown it."""

from typing import Any

from rl_envs import MDP, TabularEnv
from rl_envs.env.layers import class_name
from rl_envs.model.grid import STEPS, Grid
from rl_envs.rendering.text import grid_text, printable, state_text

WINDOW = 10, 19  # the rows and columns of cells that fit a terminal of 24 by 80
TAXI_STANDS = "RGYB"


def scene(env: Any, mdp: MDP, state: int) -> str:
    """A state as text, which tells no more than an agent would see. `mdp` is the model of `env`."""
    base = getattr(env, "unwrapped", None)
    if isinstance(base, TabularEnv) and type(base).text is not TabularEnv.text and base.mdp.digest == mdp.digest:
        return "\n".join(map(printable, base.text(state).splitlines()))
    if mdp.look_alikes.any():
        return f"You see {printable(mdp.observations.short_text(state) or mdp.observations[state])}"
    if class_name(type(base)) == "gymnasium.TaxiEnv" and mdp.n_states == len(env.unwrapped.P):
        return _taxi(base, state)
    if mdp.grid is None:
        return f"You are in {printable(mdp.name_of(state))}"
    if state >= mdp.grid.size:
        return "You have left the grid"
    is_small = mdp.grid.shape[0] <= WINDOW[0] and mdp.grid.shape[1] <= WINDOW[1]
    picture = state_text(mdp, state) if is_small else _window(mdp.grid, state)
    return f"{picture}You (@) are in {printable(mdp.name_of(state))}"


def _window(grid: Grid, state: int) -> str:
    """The cells around the player. The frame is open wherever the grid goes on."""
    here = divmod(state, grid.shape[1])
    top, left = (max(min(at - n // 2, side - n), 0) for at, n, side in zip(here, WINDOW, grid.shape, strict=True))
    part = Grid(tuple(row[left : left + WINDOW[1]] for row in grid.rows[top : top + WINDOW[0]]))
    all_walls, walls, openings = grid.wall_sides(), [], []
    for at in range(part.size):
        row, column = divmod(at, part.shape[1])
        for way, (down, right) in enumerate(STEPS):
            side = top + row, left + column, way
            if side in all_walls:
                walls.append((row, column, way))
            elif side in grid.exits or grid.contains((side[0] + down, side[1] + right)):
                openings.append((row, column, way))
    cells = list("".join(part.rows))
    cells[part.state((here[0] - top, here[1] - left))] = "@"
    extent = f"rows {top} to {top + part.shape[0] - 1}, columns {left} to {left + part.shape[1] - 1}"
    picture = grid_text(Grid(part.rows, tuple(walls), tuple(openings)), cells)
    return f"{picture}This is {extent} of {grid.shape[0]} by {grid.shape[1]}\n"


def _taxi(taxi: Any, state: int) -> str:
    """Taxi's own rendering marks the taxi by a colour, which a pipe or a screen reader would lose."""
    row, column, passenger, destination = taxi.decode(state)
    lines = [[letter.decode() for letter in line] for line in taxi.desc]
    lines[row + 1][2 * column + 1] = "@"
    where = f"at {TAXI_STANDS[passenger]}" if passenger < len(TAXI_STANDS) else "on board"
    about = f"You (@) are in state {state}. The passenger is {where}, bound for {TAXI_STANDS[destination]}"
    return "\n".join([*map("".join, lines), about])
