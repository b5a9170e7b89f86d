"""`solve` beside quantecon's faster method, run to the same actual error. Usage: planning.py [NAME_PART]"""

from timing import best_time, report  # isort: skip

import resource
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial

import gymnasium as gym
import numpy as np
from quantecon.markov import DiscreteDP

from rl_agents.planning import solve
from rl_envs import MDP, get_mdp

GAMMA, TOL = 0.999, 1e-6


def lake(size: int, hole: float = -1 / (1 - GAMMA)) -> MDP:
    """-1 a step. By default a hole is as bad as never arriving; otherwise the nearest hole would be the goal."""
    return get_mdp(gym.make("ExactFrozenLakeRandom-v0", size=size, hole_rate=0.02, reward_schedule=(-1, hole, -1)))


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


CASES: dict[str, tuple[Callable[[], MDP], float | None]] = {
    "lake 100x100": (partial(lake, 100), 3),
    "lake 316x316": (partial(lake, 316), 5),
    "lake 1000x1000": (partial(lake, 1000), 8),
    "lake 316x316, holes cost only 1": (partial(lake, 316, hole=-1), None),
    "maze 316x316": (partial(maze, 316), 30),
    "Garnet 100,000": (lambda: get_mdp(gym.make("Garnet-v0", n_states=100_000)), 1),
}


def peer_time(mdp: MDP, truth: np.ndarray) -> tuple[float, str]:
    """quantecon at the loosest epsilon whose actual error is within TOL. Building its arrays is not timed."""
    transitions, rewards, _ = mdp.to_arrays()
    states, actions = np.indices(rewards.shape).reshape(2, -1)
    peer = DiscreteDP(rewards.ravel(), transitions, GAMMA, states, actions)
    best = (np.inf, "")
    for method in ("mpi", "vi"):
        peer.solve(method, max_iter=2)  # compiles
        cap = 10**6
        if best[1]:  # no need to wait for a method that has lost already
            cap = int(1.5 * best[0] / (best_time(partial(peer.solve, method, max_iter=20), 2) / 20)) + 2
        for epsilon in TOL * np.array([1000, 100, 10, 2, 0.2]):
            run = partial(peer.solve, method, epsilon=epsilon, max_iter=cap)
            began = time.perf_counter()
            result = run()
            seconds = time.perf_counter() - began
            if np.abs(result.v - truth).max() <= TOL:
                best = min(best, (min(seconds, best_time(run)) if seconds < 10 else seconds, method))
                break
            if result.num_iter >= cap:
                break
    return best


def main(wanted: str) -> None:
    if wanted == "--memory":
        solve(lake(1000), GAMMA, TOL)
        print(f"peak memory, 1000x1000: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6:.2f} GB (target 1.5)")
        return
    if not wanted:
        subprocess.run([sys.executable, __file__, "--memory"], check=True)
    for name, (build, target) in CASES.items():
        if wanted in name:
            mdp = build()
            truth = solve(mdp, GAMMA, 1e-8).v
            assert np.abs(solve(mdp, GAMMA, TOL).v - truth).max() <= TOL
            ours = best_time(partial(solve, mdp, GAMMA, TOL))
            theirs, method = peer_time(mdp, truth)
            report(name, f"{ours:.3f} s", f"{theirs:.3f} s ({method})", theirs / ours, target)


if __name__ == "__main__":
    main(sys.argv[1] if len(sys.argv) > 1 else "")
