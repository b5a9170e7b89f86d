"""What exploring a simulator costs: beside the env's own `step`, at ten times the size, and where it is refused."""

import timing  # noqa: F401  # isort: skip

import math
import resource
import subprocess
import sys
import time
import tracemalloc
from collections import deque
from collections.abc import Callable
from typing import Any
from unittest import mock

import gymnasium as gym
import minigrid  # noqa: F401
import numpy as np
from gymnasium import spaces

from rl_agents.evaluation.scorer import SCORING_LIMITS
from rl_envs import NoExactModel, get_mdp
from rl_envs.extraction import memory
from rl_envs.extraction.finding import find_model
from rl_envs.extraction.search.simulator import Simulator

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


class Pipeline(gym.Env):
    """An inventory whose orders take three weeks to arrive."""

    observation_space, action_space = spaces.MultiDiscrete([156, 4, 4, 4]), spaces.Discrete(4)

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        super().reset(seed=seed)
        self.stock, self.orders = 0, deque([0, 0, 0])
        return np.array([self.stock, *self.orders]), {}

    def step(self, action: int) -> Any:
        self.stock = min(self.stock + self.orders.popleft(), 155)
        self.orders.append(int(action))
        sold = min(self.np_random.poisson(1.5), self.stock)
        self.stock -= sold
        return np.array([self.stock, *self.orders]), 3.0 * sold - action - 0.1 * self.stock, False, False, {}


class PipelineWithBooks(Pipeline):
    def reset(self, **options: Any) -> Any:
        self.week, self.profit, self.last_reward = 0, 0.0, 0.0
        return super().reset(**options)

    def step(self, action: int) -> Any:
        observation, self.last_reward, _, _, _ = super().step(action)
        self.week += 1
        self.profit += self.last_reward
        return observation, self.last_reward, False, self.week >= 52, {"profit": self.profit}


class Queues(gym.Env):
    """Two queues in a list, and one server."""

    def __init__(self, room: float = 316) -> None:
        self.room, self.observation_space, self.action_space = room, spaces.Box(0, room, (2,)), spaces.Discrete(2)

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        super().reset(seed=seed)
        self.waiting = [0, 0]
        return np.array(self.waiting, np.float32), {}

    def step(self, action: int) -> Any:
        if self.waiting[action] and self.np_random.random() < 0.8:
            self.waiting[action] -= 1
        for queue, probability in enumerate((0.3, 0.4)):
            if self.np_random.random() < probability:
                self.waiting[queue] = min(self.waiting[queue] + 1, self.room - 1)
        return np.array(self.waiting, np.float32), -float(sum(self.waiting)), False, False, {}


class Heated(Inventory):
    """A large hidden array, which each step changes and the reward depends on."""

    def reset(self, **options: Any) -> Any:
        self.heat = np.zeros((500, 500))
        return super().reset(**options)

    def step(self, action: int) -> Any:
        self.heat[self.stock, action] += 1
        observation, reward, *rest = super().step(action)
        return observation, reward - self.heat[0, 0], *rest


# Each with its target, as a multiple of a bare step.
EXPLORED: dict[str, tuple[Callable[[], Any], float | None]] = {
    "inventory, in a number": (lambda: Inventory(1_000), 3),
    "inventory, with a deque": (Pipeline, 3),
    "the same, with bookkeeping": (PipelineWithBooks, 5),
    "two queues, in a list": (Queues, 3),
    "grid, in an array": (lambda: Grid(100), 3),
    "fickle Taxi": (lambda: gym.make("Taxi-v4", fickle_passenger=True), None),
}
REFUSED: dict[str, Callable[[], Any]] = {
    "CartPole": lambda: gym.make("CartPole-v1"),
    "frames of Atari's size": Arcade,
    "queues with no cap": lambda: Queues(math.inf),
    "a large hidden array": lambda: Heated(20),
    "MiniGrid-DoorKey-16x16": lambda: gym.make("MiniGrid-DoorKey-16x16-v0"),
    "a grid of four million cells": lambda: Grid(2_000),
}


def explored(env: Any) -> tuple[float, int, int]:
    """The seconds of `get_mdp` with nothing remembered, the branches that the model needs, and its outcomes."""
    memory._entries.clear()
    branches, own_row = dict[tuple[int, int], int](), Simulator.row

    def row(simulator: Simulator, state: int, action: int, time: int = 0) -> Any:
        before, result = simulator.branching.calls, own_row(simulator, state, action, time)
        branches[state, action] = simulator.branching.calls - before
        return result

    with mock.patch.object(Simulator, "row", row):
        get_mdp(env)
    memory._entries.clear()
    began, mdp = time.perf_counter(), get_mdp(env)
    return time.perf_counter() - began, sum(branches.values()), len(mdp.rewards)


def step_seconds(env: Any, kind: type) -> float:
    """Of a bare `step` in random play, with actions of this type. The resets are timed apart and taken off."""
    env.reset(seed=0)
    actions, resetting = list(map(kind, np.random.default_rng(0).integers(env.action_space.n, size=20_000))), 0.0
    began = time.perf_counter()
    for action in actions:
        result = env.step(action)
        if result[2] or result[3]:
            resetting -= time.perf_counter()
            env.reset()
            resetting += time.perf_counter()
    return (time.perf_counter() - began - resetting) / len(actions)


def refusal(name: str) -> None:
    resource.setrlimit(resource.RLIMIT_AS, (MEMORY_CAP, MEMORY_CAP))
    env, began = REFUSED[name](), time.perf_counter()
    try:
        find_model(env, limits=SCORING_LIMITS)
    except NoExactModel as error:
        print(f"refusing {name:30} {time.perf_counter() - began:6.2f} s   {str(error).partition(': ')[2][:90]}")


def main() -> None:
    get_mdp(Inventory(1))  # loads SciPy's distributions
    for name, (make, target) in EXPLORED.items():
        seconds, branches, _ = explored(make())
        print(f"{name:28} {seconds:6.2f} s {branches:10,} branches", end="")
        for kind in (np.int64, int):  # training gives NumPy's ints, with which a step is often slower
            cost = seconds / branches / min(step_seconds(make(), kind) for _ in range(3))
            verdict = "" if target is None else f" ({'within' if cost <= target else 'MISSES'} {target})"
            print(f"   {cost:4.1f} steps with {kind.__name__}{verdict}", end="", flush=True)
        print()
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
    for name in ("MiniGrid-Empty-8x8-v0", "MiniGrid-DoorKey-5x5-v0"):
        began, mdp = time.perf_counter(), get_mdp(name)
        print(f"{name}: {mdp.n_states:,} states in {time.perf_counter() - began:.1f} s", flush=True)
    for name in REFUSED:
        subprocess.run([sys.executable, __file__, name], check=True, timeout=300, stderr=subprocess.DEVNULL)


if __name__ == "__main__":
    refusal(sys.argv[1]) if sys.argv[1:] else main()
