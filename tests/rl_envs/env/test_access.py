import gymnasium as gym
import numpy as np
import pytest
from gymnasium.envs.toy_text import FrozenLakeEnv
from stable_baselines3.common.monitor import Monitor

from rl_envs import NoExactModel, get_mdp
from rl_envs.env.access import time_limit


@pytest.mark.parametrize("env_id", ["FrozenLake-v1", "Taxi-v4", "CliffWalking-v1", "CliffWalkingSlippery-v1"])
def test_gymnasiums_tables_give_its_trajectories(env_id):
    theirs = gym.make(env_id).unwrapped
    ours = gym.make("Tabular-v0", mdp=get_mdp(Monitor(gym.make(env_id))))
    assert ours.reset(seed=1)[0] == theirs.reset(seed=1)[0]
    for action in np.random.default_rng(0).integers(theirs.action_space.n, size=3_000).tolist():
        result = theirs.step(action)
        assert ours.step(action)[:3] == result[:3]
        if result[2]:
            assert ours.reset()[0] == theirs.reset()[0]


class Generous(FrozenLakeEnv):
    def step(self, action):
        return super().step(action)[0], 1.0, False, False, {}


class Coin(gym.Env):
    observation_space, action_space = gym.spaces.Discrete(2), gym.spaces.Discrete(1)

    def __init__(self, heads):
        self.heads = heads
        self.P = {state: {0: [(0.5, 0, 0.0, False), (0.5, 1, 1.0, False)]} for state in (0, 1)}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return 0, {}

    def step(self, action):
        side = int(self.np_random.random() < self.heads)
        return side, float(side), False, False, {}


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: gym.make("Taxi-v4", fickle_passenger=True), "fickle_passenger"),
        (lambda: gym.wrappers.TransformReward(gym.make("LectureMaze-v0"), abs), "TransformReward"),
        (lambda: gym.wrappers.StickyAction(gym.make("FrozenLake-v1"), 0.2), "StickyAction"),
        (lambda: gym.make("ExactCartPole-v0"), "no finite model"),
        (lambda: gym.make_vec("LectureMaze-v0", 2), "pass one env"),
        (Generous, "replaces step"),
        (lambda: Coin(0.6), "not its real dynamics"),
    ],
)
def test_a_table_that_may_not_apply_is_refused(make, cause):
    with pytest.raises(NoExactModel, match=cause):
        get_mdp(make())


def test_a_true_table_from_elsewhere_is_accepted():
    assert get_mdp(Coin(0.5)).expected_rewards.tolist() == [[0.5], [0.5]]


def test_the_smallest_time_limit_counts():
    assert time_limit(gym.wrappers.TimeLimit(gym.make("FrozenLake-v1"), 500)) == 100
