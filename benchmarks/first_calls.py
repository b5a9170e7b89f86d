"""What a newcomer waits for: whole processes on a small lake, against a script in plain NumPy."""

import os
import subprocess
import sys
import tempfile

import gymnasium as gym
from timing import best_time, report

from rl_agents import QLearning

LAKE = "import gymnasium as gym; env = gym.make('FrozenLake-v1', desc=['SFFFF', 'FHFFH', 'FFFHF', 'HFFFF', 'FFHFG'])\n"
VALUE_ITERATION = """
import numpy as np
table, v = env.unwrapped.P, np.zeros(25)
for _ in range(400):
    for s, actions in table.items():
        v[s] = max(sum(p * (r + 0.95 * v[n] * (not e)) for p, n, r, e in each) for each in actions.values())
"""
Q_LEARNING = """
import numpy as np
q, rng, (state, _) = np.zeros((25, 4)), np.random.default_rng(0), env.reset(seed=0)
for _ in range(5_000):
    action = rng.integers(4) if rng.random() < 0.3 else q[state].argmax()
    after, reward, ended, cut, _ = env.step(action)
    q[state, action] += 0.1 * (reward + 0.95 * (not ended) * q[after].max() - q[state, action])
    state = env.reset()[0] if ended or cut else after
"""
CASES = {
    "solve": ("from rl_agents import solve; solve(env, 0.95)", VALUE_ITERATION),
    "diagnose": ("from rl_agents import diagnose; diagnose([2] * 25, env, 0.95)", VALUE_ITERATION),
    "5,000 steps of Q-learning": ("from rl_agents import QLearning; QLearning(env).learn(5_000)", Q_LEARNING),
}


def run(code, cache):
    subprocess.run([sys.executable, "-c", LAKE + code], env=os.environ | {"NUMBA_CACHE_DIR": cache}, check=True)


for name, (code, plain) in CASES.items():
    with tempfile.TemporaryDirectory() as cache:
        peer = best_time(lambda: run(plain, cache))  # noqa: B023
        for when, repeats in (("after installing", 1), ("later", 5)):
            ours = best_time(lambda: run(code, cache), repeats)  # noqa: B023
            report(f"{name}, {when}", f"{ours:.2f} s", f"{peer:.2f} s", peer / ours, None)

env = gym.make("FrozenLake-v1")
agent = QLearning(env, seed=0).learn(20_000)
q = agent.q.copy()


def play(choose, steps=50_000):
    state, _ = env.reset(seed=0)
    for _ in range(steps):
        state, _, terminated, truncated, _ = env.step(choose(state))
        state = env.reset()[0] if terminated or truncated else state


ours = best_time(lambda: play(lambda state: agent.predict(state, deterministic=True)[0]))
peer = best_time(lambda: play(lambda state: q[state].argmax()))
report("playing with predict", f"{ours:.2f} s", f"{peer:.2f} s", peer / ours, None)
