"""`solve` beside quantecon and Storm, at the same error. Usage: planning.py [NAME_PART]"""

from timing import best_time, report  # isort: skip

import resource
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
from planning_peers import MAX_DENSE_STATES, quantecon_time, repeats, storm_time

from rl_agents.jit.interpreter import INTERPRETER
from rl_agents.planning import solve
from rl_envs import MDP, get_mdp

TOL = 1e-6


def model(env_id: str, **options: Any) -> MDP:
    return get_mdp(gym.make(env_id, **options))


def lake(size: int, hole: float = -1_000, step: float = -1, goal: float = -1) -> MDP:
    """By default a hole is as bad as never arriving; otherwise the nearest hole would be the goal."""
    return model("ExactFrozenLakeRandom-v0", size=size, hole_rate=0.02, reward_schedule=(goal, hole, step))


def maze(size: int) -> MDP:
    """A maze with one path between any two cells, carved by depth-first search."""
    rng, cells, path = np.random.default_rng(0), np.full((size, size), "#"), [(0, 0)]
    cells[0, 0] = "S"
    while path:
        row, column = path[-1]
        around = [(row + 2, column), (row - 2, column), (row, column + 2), (row, column - 2)]
        fresh = [cell for cell in around if min(cell) >= 0 and max(cell) < size and cells[cell] == "#"]
        if not fresh:
            path.pop()
            continue
        path.append(fresh[rng.integers(len(fresh))])
        cells[path[-1]] = cells[(row + path[-1][0]) // 2, (column + path[-1][1]) // 2] = "."
    cells[(size - 1) // 2 * 2, (size - 1) // 2 * 2] = "G"
    return get_mdp(gym.make("GridWorld-v0", map=[*map("".join, cells), "reward step -1", "reward goal -1"]))


INTERPRETER.seconds_left = 0  # compile at once, even with nothing on disk yet

# name: (model, gamma, target)
CASES: dict[str, tuple[Callable[[], MDP], float, float | None]] = {
    "small: lecture maze, 10": (partial(model, "LectureMaze-v0"), 0.99, 2),
    "small: lake 4x4": (partial(model, "ExactFrozenLake-v0"), 0.99, 2),
    "small: lake 8x8": (partial(model, "ExactFrozenLake8x8-v0"), 0.99, 2),
    "small: gambler, 101": (partial(model, "Gambler-v0"), 0.99, 2),
    "small: Garnet, 200": (partial(model, "Garnet-v0", n_states=200), 0.99, 2),
    "small: Taxi, 500": (partial(model, "Taxi-v4"), 0.99, 2),
    "small: lake 31x31": (partial(model, "ExactFrozenLakeRandom-v0", size=31, hole_rate=0.1), 0.99, 2),
    "small: Garnet, 1,000": (partial(model, "Garnet-v0", n_states=1_000), 0.99, 2),
    "large: lake 100x100": (partial(lake, 100), 0.999, 6),
    "large: lake 316x316": (partial(lake, 316), 0.999, 7),
    "large: lake 1000x1000": (partial(lake, 1000), 0.999, 12),
    "large: lake 316x316, a hole costs 1": (partial(lake, 316, hole=-1), 0.999, 3),
    "large: maze 316x316": (partial(maze, 316), 0.999, 600),
    "large: Garnet, 100,000": (partial(model, "Garnet-v0", n_states=100_000), 0.999, 2),
    "gamma 1: costs, 100x100": (partial(lake, 100), 1, 2),
    "gamma 1: costs, 316x316": (partial(lake, 316), 1, 2),
    "gamma 1: costs, a hole 1, 100x100": (partial(lake, 100, hole=-1), 1, 2),
    "gamma 1: costs, a hole 1, 316x316": (partial(lake, 316, hole=-1), 1, 2),
    "gamma 1: arriving, 100x100": (partial(lake, 100, hole=0, step=0, goal=1), 1, 1),
    "gamma 1: arriving, 316x316": (partial(lake, 316, hole=0, step=0, goal=1), 1, 1),
}


def solve_time(mdp: MDP, gamma: float) -> float:
    """Each run gets a new copy of the model, which has nothing cached."""
    times = [np.inf]
    while len(times) <= repeats(min(times)):
        fresh = mdp.replace()
        began = time.perf_counter()
        solve(fresh, gamma, TOL)
        times.append(time.perf_counter() - began)
    return min(times)


def compare(name: str, mdp: MDP, gamma: float, target: float | None) -> None:
    truth = solve(mdp, gamma).v
    assert np.abs(solve(mdp, gamma, TOL).v - truth).max() <= TOL
    ours = solve_time(mdp, gamma)
    peers = [storm_time(mdp, TOL, truth) if gamma == 1 else quantecon_time(mdp, gamma, TOL, truth)]
    if mdp.n_states <= MAX_DENSE_STATES:
        seconds, method = quantecon_time(mdp, gamma, TOL, truth, dense=True)
        peers.append((seconds, f"dense {method}"))
    theirs, method = min(peers)
    report(name, f"{1e3 * ours:.3f} ms", f"{1e3 * theirs:.3f} ms ({method})", theirs / ours, target)


def chain() -> None:
    for size in (1_000, 10_000, 100_000):
        seconds = solve_time(model("RiverSwim-v0", size=size), 0.9999)
        print(f"RiverSwim of {size:,} states: {seconds:.3f} s, or {1e6 * seconds / size:.1f} microseconds a state")


def command() -> None:
    lines = [Path(sys.executable).with_name("exact-rl"), "solve", "LectureMaze-v0"]
    imports = [sys.executable, "-c", "import gymnasium, numba"]
    ours, floor = (
        best_time(partial(subprocess.run, each, check=True, capture_output=True)) for each in (lines, imports)
    )
    print(
        f"exact-rl solve: {ours:.2f} s, {ours / floor:.1f} times the import of gymnasium and numba (target: at most 3)"
    )


def main(wanted: str) -> None:
    if wanted == "--memory":
        solve(lake(1000), 0.999, TOL)
        print(f"peak memory, 1000x1000: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6:.2f} GB (target 1.5)")
        return
    if not wanted:
        subprocess.run([sys.executable, __file__, "--memory"], check=True)
    for name, (build, gamma, target) in CASES.items():
        if wanted in name:
            compare(name, build(), gamma, target)
    for measure in (chain, command):
        if wanted in measure.__name__:
            measure()


if __name__ == "__main__":
    main(sys.argv[1] if len(sys.argv) > 1 else "")
