"""Steps per second of FastDQN and FastPPO, beside SB3's own agents and whole JAX programs with the same settings."""

from timing import best_time, report  # isort: skip

import os
import subprocess
import sys
import tempfile
from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np
from stable_baselines3 import DQN, PPO

from rl_agents import FastDQN, FastPPO, compare, evaluate, preset
from rl_agents.experiments.setups import Setup

LAKE, LARGE_LAKE = "FrozenLake-v1", "FrozenLake8x8-v1"
STEPS, SB3_STEPS, JAX_SEEDS = 102_400, 8_192, (1, 8)
KINDS = {"dqn": (FastDQN, DQN), "ppo": (FastPPO, PPO)}
# The env, the agent, whether with its preset, and the target.
CASES = [
    *(
        (env, name, is_preset, target)
        for env, target in ((LAKE, 300), (LARGE_LAKE, 100), ("Taxi-v4", 30))
        for name in KINDS
        for is_preset in (True, False)
    ),
    ("CartPole-v1", "ppo", True, 20),
]
COLD = """
import time; from rl_agents import FastDQN, FastPPO
began = time.perf_counter(); FastDQN("FrozenLake-v1").learn(200), FastPPO("FrozenLake-v1").learn(1)
print(f"compiling both takes {time.perf_counter() - began:.0f} s (target: under 20)")
"""


def speed(kind: Any, env_id: str, settings: dict[str, Any], steps: int, repeats: int) -> float:
    """Of `learn` alone, with the agent made as `compare` makes it."""
    setup = Setup(None, None, kind, settings, 0.99, [steps], 0, True, {}, 1)
    agents = [setup.make_agent(seed, partial(gym.make, env_id)) for seed in range(repeats)]
    return steps / min(best_time(partial(agent.learn, steps), 1) for agent in agents)


def jax_speed(name: str, env_id: str, settings: dict[str, Any]) -> tuple[float, float]:
    """The better of one seed and several at once; and the mean value that it reaches, to show that it learns."""
    import jax
    import jax_agents

    agent, speeds = KINDS[name][0](env_id, **settings), []
    train = jax.jit(jax.vmap(getattr(jax_agents, name)(agent, env_id, gym.spec(env_id).max_episode_steps, STEPS)))
    for count in JAX_SEEDS:
        keys = jax.random.split(jax.random.key(0), count)
        compiled, policies = train.lower(keys).compile(), []
        speeds.append(count * STEPS / best_time(lambda: policies.append(np.asarray(compiled(keys))), 1))  # noqa: B023
    return max(speeds), float(np.mean([evaluate(policy, env_id, 0.99).value for policy in policies[-1]]))


def main() -> None:
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})  # JAX has no switch for one thread
    for env_id, name, is_preset, target in CASES:
        settings, label = (
            preset(name, env_id) if is_preset else {},
            f"{name}, {env_id}, {'preset' if is_preset else 'defaults'}",
        )
        ours, theirs = (
            speed(KINDS[name][0], env_id, settings, STEPS, 4),
            speed(KINDS[name][1], env_id, settings, SB3_STEPS, 1),
        )
        report(label, f"{ours:,.0f}/s", f"SB3 {theirs:,.0f}/s", ours / theirs, target)
        if env_id in (LAKE, LARGE_LAKE):
            peer, value = jax_speed(name, env_id, settings)
            report(f"  (JAX reaches the value {value:.2f})", f"{ours:,.0f}/s", f"JAX {peer:,.0f}/s", ours / peer, 2)
    final = compare(LAKE, ["fast-dqn", "fast-ppo"], seeds=100, workers=1, progress_bar=False).final
    print(
        f"a checkpoint on the lake takes {1e3 * final['scoring_seconds'].mean() / 21:.2f} ms (target: 0.2)", flush=True
    )
    with tempfile.TemporaryDirectory() as cache:
        subprocess.run([sys.executable, "-c", COLD], env=os.environ | {"NUMBA_CACHE_DIR": cache}, check=True)


if __name__ == "__main__":
    main()
