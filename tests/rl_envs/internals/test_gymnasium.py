"""A release of Gymnasium that renames or drops a private attribute changes no model and no score."""

import functools

import gymnasium as gym
import numpy as np
import pytest

from rl_envs.internals import gymnasium as internals
from tests.rl_envs.internals.releases import renamed, run

SCRIPT = """
import gymnasium as gym
from gymnasium.wrappers import TimeLimit
from rl_agents import collect, evaluate
from rl_envs import get_mdp
from rl_envs.env.display import env_html
from rl_envs.env.layers import time_limit

class Walk(gym.Env):
    def __init__(self):
        self.observation_space, self.action_space = gym.spaces.Discrete(4), gym.spaces.Discrete(2)
    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.place = 0
        return 0, {}
    def step(self, action):
        self.place += int(self.np_random.random() < 0.3 and self.action_space.sample() == action)
        return self.place, 1.0, self.place == 3, False, {}

class Deadline(gym.Wrapper):
    def step(self, action):
        observation, reward, terminated, truncated, info = self.env.step(action)
        return observation, reward - 10 * truncated, terminated, truncated, info

lake = gym.make("ExactFrozenLake-v0", max_episode_steps=9)
print("9 steps" in env_html(lake))
for env in (TimeLimit(lake, 50), TimeLimit(TimeLimit(Walk(), 5), 8), Deadline(TimeLimit(Walk(), 5))):
    exact, sampled = (evaluate(lambda _: 1, env, 0.9, **how) for how in ({}, {"episodes": 30}))
    # With the time in them, states are numbered by how the count was found. So there the optimum stands for the model.
    model = round(exact.value + exact.regret, 12) if isinstance(env, Deadline) else get_mdp(env).digest
    print(time_limit(env), model, exact.value, exact.episode_return)
    print(sampled.value, sampled.episode_return)
print(collect(lambda _: 1, TimeLimit(Walk(), 5), episodes=9, seed=0).rewards.size)
"""
ACCESS = """
from rl_envs.internals import gymnasium as internals
envs = gym.make_vec("FrozenLake-v1", 2)
envs.reset(seed=0)
for call in (
    lambda: internals.elapsed_steps(envs.envs[0]),
    lambda: internals.set_elapsed_steps(envs.envs[0], 1),
    lambda: internals.pending_autoresets(envs),
    lambda: internals.set_pending_autoresets(envs, envs.action_space.sample() > 0),
):
    try:
        call()
        print("available")
    except internals.Unavailable:
        print("unavailable")
"""
RENAMED = renamed("_elapsed_steps", "_max_episode_steps", "_autoreset_envs", "_np_random", "_stats_key", "_cached_spec")
# No attribute holds the limit, the count or a generator any more: each is inside a list.
HIDDEN = [
    (r"self\._max_episode_steps = max_episode_steps", "self._time = [None, max_episode_steps]"),
    (r"self\._elapsed_steps", "self._time[0]"),
    (r"self\._max_episode_steps", "self._time[1]"),
    (r"self\._np_random\b", "vars(self).setdefault('_random', [None])[0]"),
]


@functools.cache
def usual():
    return run(SCRIPT)[0].splitlines()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("edits", "access"),
    [(RENAMED, ["available"] * 2 + ["unavailable"] * 2), (HIDDEN, ["unavailable"] * 2 + ["available"] * 2)],
    ids=["renamed", "hidden"],
)
def test_models_and_scores_stay_the_same(edits, access):
    assert run(SCRIPT + ACCESS, "gymnasium", edits)[0].splitlines() == usual() + access


def test_setting_the_count_moves_the_truncation():
    env = gym.make("CliffWalking-v1", max_episode_steps=10)
    assert internals.elapsed_steps(env) is None
    env.reset(seed=0)
    internals.set_elapsed_steps(env, 8)
    assert [env.step(0)[3] for _ in range(2)] == [False, True]
    assert internals.elapsed_steps(env) == internals.max_episode_steps(env) == 10


def test_a_pending_autoreset_replaces_the_next_step():
    envs = gym.make_vec("CliffWalking-v1", 2)
    envs.reset(seed=0)
    internals.set_pending_autoresets(envs, np.array([True, False]))
    assert internals.pending_autoresets(envs).tolist() == [True, False]
    assert envs.step(np.array([0, 0]))[1].tolist() == [0, -1]


LEARNING = """
import io
import gymnasium as gym
from rl_agents import Linear, QLearning

for make in (
    lambda: gym.make("FrozenLake-v1", max_episode_steps=6),
    lambda: gym.make_vec("FrozenLake-v1", 2, max_episode_steps=6),
    lambda: gym.wrappers.TransformReward(gym.make("FrozenLake-v1", max_episode_steps=6), lambda reward: reward - 1),
):
    agent = QLearning(make(), epsilon=Linear(1, 0.1, steps=500), seed=0).learn(501)
    if agent.n_envs == 1:  # a vector env that is stepped from Python starts its episodes afresh
        agent.save(file := io.BytesIO())
        agent = QLearning.load(file, make()).learn(499, reset_num_timesteps=False)
    print(agent.visits.tolist(), agent.q.sum(), "|", agent.driver_reason)
"""


@pytest.mark.slow
@pytest.mark.parametrize(("edits", "lost"), [(RENAMED, "pending autoresets"), (HIDDEN, "step count of a TimeLimit")])
def test_learning_gives_the_same_tables_and_says_why_it_is_slower(edits, lost):
    before, after = run(LEARNING)[0], run(LEARNING, "gymnasium", edits)[0]
    assert [line.split("|")[0] for line in after.splitlines()] == [line.split("|")[0] for line in before.splitlines()]
    assert lost in after and lost not in before
