"""What exploring a simulator costs: beside the env's own `step`, at ten times the size, and where it is refused."""

import timing  # noqa: F401  # isort: skip

import resource
import subprocess
import sys
import time
import tracemalloc
from collections.abc import Callable
from typing import Any
from unittest import mock

import gymnasium as gym
import minigrid  # noqa: F401
import numpy as np
from gymnasium import spaces

from rl_agents import solve
from rl_agents.evaluation.scorer import SCORING_LIMITS
from rl_envs import NoExactModel, get_mdp
from rl_envs.extraction import memory
from rl_envs.extraction.finding import find_model
from rl_envs.extraction.search import breadth_first as search

MEMORY_CAP = 3 * 2**30


class Inventory(gym.Env):
    def __init__(self, room: int) -> None:
        self.room, self.observation_space, self.action_space = room, spaces.Discrete(room + 1), spaces.Discrete(8)

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        super().reset(seed=seed)
        self.stock = 0
        return self.stock, {}

    def step(self, action: int) -> Any:
        self.stock = min(self.stock + action, self.room)
        sold = min(self.stock, self.np_random.poisson(3))
        self.stock -= sold
        return self.stock, 3.0 * sold - action - 0.1 * self.stock, False, False, {}


class Grid(gym.Env):
    """An array for its state, a map as lists, and a slip."""

    moves = np.array([[0, 1], [1, 0], [0, -1], [-1, 0]])

    def __init__(self, side: int) -> None:
        self.side, self.costs = side, np.random.default_rng(0).integers(3, size=(side, side)).tolist()
        self.observation_space, self.action_space = spaces.Box(0, side - 1, (2,), np.int64), spaces.Discrete(4)

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        super().reset(seed=seed)
        self.at = np.zeros(2, np.int64)
        return self.at.copy(), {}

    def step(self, action: int) -> Any:
        if self.np_random.random() < 0.2:
            action = self.np_random.integers(4)
        self.at = np.clip(self.at + self.moves[action], 0, self.side - 1)
        return self.at.copy(), -self.costs[self.at[0]][self.at[1]], bool(self.at.min() == self.side - 1), False, {}


class Arcade(gym.Env):
    """Frames of Atari's size, from a game with millions of states."""

    observation_space, action_space = spaces.Box(0, 255, (210, 160, 3), np.uint8), spaces.Discrete(3)

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        super().reset(seed=seed)
        self.ball, self.speed, self.bat = [100, 80], [1, 3], 80
        return self.frame(), {}

    def step(self, action: int) -> Any:
        self.bat = (self.bat + action - 1) % 160
        self.ball = [(at + speed) % size for at, speed, size in zip(self.ball, self.speed, (210, 160), strict=True)]
        return self.frame(), float(self.ball[1] == self.bat), False, False, {}

    def frame(self) -> np.ndarray:
        frame = np.zeros((210, 160, 3), np.uint8)
        frame[self.ball[0], self.ball[1]] = frame[200, self.bat] = 255
        return frame


class Counting(Inventory):
    steps = 0

    def step(self, action: int) -> Any:
        self.steps += 1
        return super().step(action)


class Logging(Inventory):
    def reset(self, **options: Any) -> Any:
        self.log: list[int] = []
        return super().reset(**options)

    def step(self, action: int) -> Any:
        self.log.append(action)
        return super().step(action)


EXPLORED: dict[str, Callable[[], Any]] = {
    "inventory, 1,000 states": lambda: Inventory(1_000),
    "grid, 100x100": lambda: Grid(100),
    "8x8 lake under StickyAction": lambda: gym.wrappers.StickyAction(gym.make("FrozenLake8x8-v1"), 0.25),
    "fickle Taxi": lambda: gym.make("Taxi-v4", fickle_passenger=True),
    "MiniGrid-Empty-8x8": lambda: gym.make("MiniGrid-Empty-8x8-v0"),
}
REFUSED: dict[str, Callable[[], Any]] = {
    "CartPole": lambda: gym.make("CartPole-v1"),
    "frames of Atari's size": Arcade,
    "a count of steps": lambda: Counting(20),
    "a log": lambda: Logging(20),
    "MiniGrid-DoorKey-16x16": lambda: gym.make("MiniGrid-DoorKey-16x16-v0"),
    "a grid of four million cells": lambda: Grid(2_000),
}


def explored(env: Any) -> tuple[float, int, int]:
    """The seconds of `get_mdp` with nothing remembered, the branches of the search, and the model's outcomes."""
    memory._entries.clear()
    branches, row = [], search.Search._row
    with mock.patch.object(search.Search, "_row", lambda own, ways: branches.append(len(ways)) or row(own, ways)):
        began = time.perf_counter()
        mdp = get_mdp(env)
        return time.perf_counter() - began, sum(branches), len(mdp.rewards)


def step_seconds(env: Any, steps: int = 20_000) -> float:
    """Of `step` alone, in random play."""
    env.reset(seed=0)
    total = 0.0
    for action in np.random.default_rng(0).integers(env.action_space.n, size=steps):  # NumPy's, as in training
        began = time.perf_counter()
        _, _, terminated, truncated, _ = env.step(action)
        total += time.perf_counter() - began
        if terminated or truncated:
            env.reset()
    return total / steps


def refusal(name: str) -> None:
    resource.setrlimit(resource.RLIMIT_AS, (MEMORY_CAP, MEMORY_CAP))
    env, began = REFUSED[name](), time.perf_counter()
    try:
        find_model(env, limits=SCORING_LIMITS)
    except NoExactModel as error:
        print(f"refusing {name:30} {time.perf_counter() - began:6.2f} s   {str(error).partition(': ')[2][:90]}")


def main() -> None:
    get_mdp(Inventory(1))  # loads SciPy's distributions
    for name, make in EXPLORED.items():
        step = min(step_seconds(make()) for _ in range(3))
        seconds, branches, _ = min(explored(make()) for _ in range(2))
        cost = seconds / branches / step
        print(
            f"{name:30} {seconds:6.2f} s {branches:9,} branches   step {step * 1e6:5.1f} us   ratio {cost:4.1f}",
            end="",
        )
        print(f"   target 5: {'met' if cost <= 5 else 'MISSED'}", flush=True)
    for make, sizes in ((Inventory, (1_000, 10_000)), (Grid, (50, 158))):
        figures = []
        for size in sizes:
            seconds, _, outcomes = explored(make(size))
            tracemalloc.start()
            explored(make(size))
            figures.append((outcomes, seconds, tracemalloc.get_traced_memory()[1]))
            tracemalloc.stop()
        print(
            "{}: {:.1f} times the outcomes take {:.1f} times the time and {:.1f} times the memory".format(
                make.__name__, *np.divide(figures[1], figures[0])
            )
        )
    began, value = time.perf_counter(), solve("MiniGrid-DoorKey-5x5-v0", 1).value
    print(f"MiniGrid-DoorKey-5x5 is solved in {time.perf_counter() - began:.0f} s: {value:.6f}", flush=True)
    for name in REFUSED:
        subprocess.run([sys.executable, __file__, name], check=True, timeout=120, stderr=subprocess.DEVNULL)


if __name__ == "__main__":
    refusal(sys.argv[1]) if sys.argv[1:] else main()
