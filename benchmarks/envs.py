"""Our environments beside Gymnasium's, and envpool's if it is installed."""

from timing import best_time, report  # isort: skip

import importlib.util
import json
import subprocess
import sys
from typing import Any

import gymnasium as gym
import numpy as np

import rl_envs  # noqa: F401

N_ENVS = 1_024
BUILD = """
import json, re, time, gymnasium as gym
from rl_envs.problems.frozen_lake import random_map
def peak(): return int(re.search(r"VmHWM:\\s+(\\d+)", open("/proc/self/status").read())[1]) / 1e6
rows, began = list(random_map(1000, 0.2, 0)), time.perf_counter()
gym.make("{}", desc=rows)
print(json.dumps([time.perf_counter() - began, peak()]))
"""


def single_speed(env_id: str, steps: int = 100_000) -> float:
    env, actions = gym.make(env_id), np.random.default_rng(0).integers(4, size=steps).tolist()

    def play() -> None:
        env.reset(seed=0)
        for action in actions:
            _, _, terminated, truncated, _ = env.step(action)
            if terminated or truncated:
                env.reset()

    return steps / best_time(play)


def vector_speed(envs: Any, n_actions: int, steps: int) -> float:
    actions = np.random.default_rng(0).integers(n_actions, size=(steps, N_ENVS))

    def play() -> None:
        envs.reset()
        for batch in actions:
            envs.step(batch)

    return actions.size / best_time(play)


def build_cost(env_id: str) -> list[float]:
    """Seconds, and the peak memory of the whole process in GB. The best of three, each in a new process."""
    runs = [subprocess.check_output([sys.executable, "-c", BUILD.format(env_id)]) for _ in range(3)]
    return min(map(json.loads, runs))


def compare_speeds(name: str, ours: float, peer: float, target: float | None) -> None:
    report(name, f"{ours:,.0f}/s", f"{peer:,.0f}/s", ours / peer, target)


def main() -> None:
    compare_speeds("one lake", single_speed("ExactFrozenLake-v0"), single_speed("FrozenLake-v1"), 4)
    lakes = vector_speed(gym.make_vec("ExactFrozenLake-v0", N_ENVS), 4, 2_000)
    compare_speeds(
        "1,024 lakes, sync vector env", lakes, vector_speed(gym.make_vec("FrozenLake-v1", N_ENVS), 4, 50), 200
    )
    if importlib.util.find_spec("envpool"):
        import envpool

        pool = envpool.make_gymnasium("FrozenLake-v1", num_envs=N_ENVS, num_threads=1)
        compare_speeds("1,024 lakes, envpool", lakes, vector_speed(pool, 4, 300), None)
    poles = [vector_speed(gym.make_vec(env_id, N_ENVS), 2, 2_000) for env_id in ("ExactCartPole-v0", "CartPole-v1")]
    compare_speeds("1,024 cart-poles, native vector env", poles[0], poles[1], 1)
    ours, peer = build_cost("ExactFrozenLake-v0"), build_cost("FrozenLake-v1")
    report("building a 1000x1000 lake", f"{ours[0]:.2f} s", f"{peer[0]:.2f} s", peer[0] / ours[0], 10)
    report("its peak memory", f"{ours[1]:.2f} GB", f"{peer[1]:.2f} GB", peer[1] / ours[1], 4)


if __name__ == "__main__":
    main()
