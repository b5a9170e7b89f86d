"""A run of `compare` on a user's simulator: on its twin, beside `real_steps=True`."""

from timing import report  # isort: skip

import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from rl_agents import compare


class Shop(gym.Env):
    """The observation is the state's number."""

    observation_space, action_space = spaces.Discrete(21), spaces.Discrete(6)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.stock = 0
        return self.stock, {}

    def step(self, order):
        self.stock = min(self.stock + order, 20)
        sold = min(self.stock, self.np_random.poisson(3))
        self.stock -= sold
        return self.stock, 3 * sold - order - 0.1 * self.stock, False, False, {}


class Queues(gym.Env):
    """One server for three queues, seen as `MultiDiscrete`. The episode is truncated when a queue overflows."""

    observation_space, action_space = spaces.MultiDiscrete([7, 7, 7]), spaces.Discrete(3)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.queues = np.zeros(3, int)
        return self.queues.copy(), {}

    def step(self, action):
        if self.queues[action] > 0 and self.np_random.random() < 0.9:
            self.queues[action] -= 1
        self.queues += self.np_random.random(3) < [0.1, 0.2, 0.3]
        return self.queues.copy(), 10.0 - self.queues @ [3, 2, 1], False, bool(self.queues.max() == 6), {}


class Machine(gym.Env):
    """Its wear is hidden behind a noisy gauge, in a `Box`, so states look alike."""

    observation_space, action_space = spaces.Box(0, 1, (2,), np.float32), spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.wear = self.age = 0
        return np.zeros(2, np.float32), {}

    def step(self, repair):
        if repair:
            self.wear = self.age = 0
        else:
            self.wear, self.age = min(self.wear + self.np_random.binomial(1, 0.3), 4), min(self.age + 1, 10)
        gauge = np.clip(self.wear + self.np_random.choice([-1, 0, 1], p=[0.2, 0.6, 0.2]), 0, 4)
        return np.array([gauge / 4, self.age / 10], np.float32), 4.0 - self.wear - 6 * repair, False, False, {}


class Courier(gym.Env):
    """A `Dict` observation, and a mask for the moves that would leave the map."""

    observation_space = spaces.Dict(position=spaces.Box(0, 5, (2,), int), parcel=spaces.Discrete(2))
    action_space = spaces.Discrete(4)
    moves = np.array([[0, 1], [1, 0], [0, -1], [-1, 0]])

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.position, self.parcel = np.array([0, 0]), 0
        return {"position": self.position.copy(), "parcel": self.parcel}, {}

    def action_masks(self):
        targets = self.position + self.moves
        return ((targets >= 0) & (targets <= 5)).all(axis=1)

    def step(self, action):
        if self.np_random.random() < 0.9:
            self.position = np.clip(self.position + self.moves[action], 0, 5)
        if tuple(self.position) == (2, 4):
            self.parcel = 1
        is_done = self.parcel == 1 and tuple(self.position) == (5, 1)
        return {"position": self.position.copy(), "parcel": self.parcel}, 20.0 * is_done - 1, is_done, False, {}


def seconds(env: type, agent: str, steps: int, seeds: int, real_steps: bool) -> np.ndarray:
    """Per run: the processor time of the whole call, which has 21 scores for each run, and the time of training."""
    with ThreadPoolExecutor(1) as executor:
        run = partial(compare, executor=executor, progress_bar=False, real_steps=real_steps)
        began = time.process_time()
        results = run({"id": env, "options": {"max_episode_steps": 100}}, agent, seeds=seeds, total_timesteps=steps)
        return np.array([(time.process_time() - began) / seeds, results.final["train_seconds"].min()])


def main() -> None:
    for agent, steps in (("q-learning", 20_000), ("q-learning", 200_000), ("fast-dqn", 20_000)):
        for env in (Shop, Queues, Machine, Courier)[: 4 if agent == "q-learning" else 3]:  # networks ignore masks
            for real_steps in (False, True):
                seconds(env, agent, 100, 1, real_steps)  # explores and compiles
            twin, real = seconds(env, agent, steps, 20, False), seconds(env, agent, steps, 2, True)
            names = f"{env.__name__}, {agent}, {steps:,} steps", "    its training alone"
            for name, ours, peer in zip(names, twin, real, strict=True):
                report(name, f"{ours:.3f} s", f"{peer:.2f} s", peer / ours, 30 if agent == "q-learning" else None)


if __name__ == "__main__":
    main()
