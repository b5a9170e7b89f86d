"""Steps per second of the tabular agents, beside a plain Python Q-learning loop over Gymnasium's lake."""

from timing import best_time, report  # isort: skip

import random
import subprocess
import sys
from functools import partial

import gymnasium as gym
import numpy as np

from rl_agents import learning

PLAIN_STEPS, COMPILED_STEPS = 200_000, 10_000_000
SECOND_PROCESS = """
import time; from rl_agents import QLearning; from rl_agents.learning.compiled_driver import _loops
agent = QLearning("FrozenLake-v1"); began = time.perf_counter(); agent.learn(1); (loop,) = _loops.values()
seconds = time.perf_counter() - began
print(f"a second process: first learn in {seconds:.2f} s, {len(loop.stats.cache_misses)} compilations")
"""


def plain_q_learning(steps: int, seed: int = 0) -> np.ndarray:
    """The loop that a course would write."""
    env, rng, q = gym.make("FrozenLake-v1"), random.Random(seed), np.zeros((16, 4))
    state, _ = env.reset(seed=seed)
    for step in range(steps):
        epsilon = max(1 - 1.8 * step / steps, 0.1)
        action = rng.randrange(4) if rng.random() < epsilon else int(np.argmax(q[state]))
        next_state, reward, terminated, truncated, _ = env.step(action)
        target = float(reward) + (0 if terminated else 0.99 * np.max(q[next_state]))
        q[state, action] += 0.1 * (target - q[state, action])
        state = env.reset()[0] if terminated or truncated else next_state
    return q


def speed(kind: type[learning.TabularAgent], env_id: str) -> float:
    kind(env_id).learn(1)
    return COMPILED_STEPS / best_time(lambda: kind(env_id, seed=0).learn(COMPILED_STEPS))


def main() -> None:
    plain = PLAIN_STEPS / best_time(partial(plain_q_learning, PLAIN_STEPS))
    for env_id in ("ExactFrozenLake8x8-v0", "FrozenLake-v1", "ExactFrozenLake-v0"):
        ours = speed(learning.QLearning, env_id)
        report(f"QLearning, {env_id}", f"{ours:,.0f}/s", f"{plain:,.0f}/s", ours / plain, 150)
    for kind in (learning.Sarsa, learning.ExpectedSarsa, learning.DoubleQLearning, learning.TD0):
        other = speed(kind, env_id)
        report(f"{kind.__name__} beside QLearning", f"{other:,.0f}/s", f"{ours:,.0f}/s", other / ours, 0.5)
    subprocess.run([sys.executable, "-c", SECOND_PROCESS], check=True)


if __name__ == "__main__":
    main()
