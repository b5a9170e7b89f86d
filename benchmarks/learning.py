"""Steps per second of the agents in users' pipelines, beside a plain Python Q-learning loop over Gymnasium's lake."""

from timing import best_time, report  # isort: skip

import random
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np
from stable_baselines3.common import callbacks
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.monitor import Monitor

import rl_agents
from rl_agents import ExactEvalCallback, LinearQLearning, QLearning, preset
from rl_envs import tabulate

LAKE = "FrozenLake-v1"
PYTHON_STEPS, COMPILED_STEPS = 200_000, 5_000_000
TILES_IN_PYTHON = 17_000 / 110_000  # release 0.1.0's speed on the cart-pole, as a share of the plain loop's
SECOND_PROCESS = """
import time; from rl_agents import QLearning
agent = QLearning("FrozenLake-v1"); began = time.perf_counter(); agent.learn(1)
print(f"a second process: first learn in {time.perf_counter() - began:.2f} s")
"""
OTHERS = "Sarsa ExpectedSarsa DoubleQLearning SarsaLambda MonteCarloControl ReplayQLearning DynaQ PrioritisedSweeping"
OTHERS += " TD0 TDLambda MonteCarlo DifferentialQLearning Reinforce ActorCritic LinearTD GradientTD LSTD"
OTHERS += " OptimisticQLearning RMax UCRL2"


class UnknownWrapper(gym.Wrapper):
    """It changes nothing, but the agent cannot know that."""


class UnknownCallback(callbacks.BaseCallback):
    def _on_step(self) -> bool:
        return True


def plain_q_learning(steps: int, seed: int = 0) -> np.ndarray:
    """The loop that a course would write."""
    env, rng, q = gym.make(LAKE), random.Random(seed), np.zeros((16, 4))
    state, _ = env.reset(seed=seed)
    for step in range(steps):
        epsilon = max(1 - 1.8 * step / steps, 0.1)
        action = rng.randrange(4) if rng.random() < epsilon else int(np.argmax(q[state]))
        next_state, reward, terminated, truncated, _ = env.step(action)
        target = float(reward) + (0 if terminated else 0.99 * np.max(q[next_state]))
        q[state, action] += 0.1 * (target - q[state, action])
        state = env.reset()[0] if terminated or truncated else next_state
    return q


def speed(
    make_env: Callable[[], Any], steps: int, kind: Any = QLearning, callback: Any = lambda: None, **settings: Any
) -> float:
    kind(make_env(), **settings).learn(1, callback())
    return steps / best_time(lambda: kind(make_env(), seed=0, **settings).learn(steps, callback()))


def stock_callbacks(folder: str) -> list[Any]:
    """Each acts ten times in the run."""
    every = COMPILED_STEPS // 10
    return [
        callbacks.CheckpointCallback(every, folder),
        callbacks.EvalCallback(make_vec_env(LAKE), eval_freq=every, verbose=0),
        callbacks.StopTrainingOnMaxEpisodes(10**9),
        ExactEvalCallback(eval_freq=every),
    ]


def main(folder: str) -> None:
    lake, plain = partial(gym.make, LAKE), PYTHON_STEPS / best_time(partial(plain_q_learning, PYTHON_STEPS))

    def row(name: str, ours: float, target: float | None, peer: float = plain) -> None:
        report(name, f"{ours:,.0f}/s", f"{peer:,.0f}/s", ours / peer, target)

    row("a bare env", speed(lake, COMPILED_STEPS), 300)
    for env_id in ("ExactFrozenLake8x8-v0", "Taxi-v4"):
        row(f"a bare env, {env_id}", speed(partial(gym.make, env_id), COMPILED_STEPS), None)
    pipelines = {
        "RecordRegret": lambda: rl_agents.RecordRegret(lake()),
        "Monitor": lambda: Monitor(lake()),
        "Monitor, with its file": lambda: Monitor(lake(), folder),
        "RecordEpisodeStatistics": lambda: gym.wrappers.RecordEpisodeStatistics(lake()),
        "make_vec_env, 8 envs": partial(make_vec_env, LAKE, 8),
        "our vector env, 64 envs": partial(gym.make_vec, "ExactFrozenLake-v0", 64),
        "one-hot observations": partial(gym.make, "ExactFrozenLake-v0", observation="one_hot"),
        "a twin of the sticky lake": lambda: tabulate(gym.wrappers.StickyAction(lake(), 0.25)),
    }
    for name, make_env in pipelines.items():
        row(name, speed(make_env, COMPILED_STEPS), 50)
    row("four stock callbacks", speed(lake, COMPILED_STEPS, callback=partial(stock_callbacks, folder)), 50)
    row("TensorBoard", speed(lake, COMPILED_STEPS, tensorboard_log=folder), 50)
    row("a straight function as the schedule", speed(lake, COMPILED_STEPS, epsilon=lambda left: left), None)
    row("a curved function as the schedule", speed(lake, COMPILED_STEPS, epsilon=lambda left: 0.01 ** (1 - left)), None)
    row("an env that we do not know", speed(lambda: UnknownWrapper(lake()), PYTHON_STEPS), 0.9)
    row("a callback that we do not know", speed(lake, PYTHON_STEPS, callback=UnknownCallback), 0.9)
    row("compiled=False", speed(lake, PYTHON_STEPS, compiled=False), None)
    pole = partial(gym.make, "CartPole-v1")
    tiles = speed(pole, 1_000_000, LinearQLearning, **preset("linear-q-learning", "CartPole-v1"))
    row("tile coding on the cart-pole", tiles, 100 * TILES_IN_PYTHON)
    row("a discretiser on the cart-pole", speed(pole, 1_000_000, **preset("q-learning", "CartPole-v1")), None)
    row("Sarsa, n_steps=4", speed(lake, 1_000_000, rl_agents.Sarsa, n_steps=4), None)
    for name in OTHERS.split():
        row(name, speed(lake, 1_000_000, getattr(rl_agents, name)), None)
    for name in ("PSRL", "UCBVI"):  # they plan for each episode
        row(name, speed(lake, 100_000, getattr(rl_agents, name)), None)
    for name in ("UCB", "ThompsonSampling"):
        row(f"{name}, on the bandit", speed(partial(gym.make, "Bandit-v0"), 1_000_000, getattr(rl_agents, name)), None)
    agent = rl_agents.MCTS(LAKE, depth=1, simulations=100_000)  # so each simulation is one step
    row("MCTS, steps in its model", 20 * agent.simulations / best_time(partial(agent.learn, 20)), None)
    subprocess.run([sys.executable, "-c", SECOND_PROCESS], check=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(scratch)
