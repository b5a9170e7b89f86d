"""A seed gives the table in `recorded_tables.npz`. A change to one needs a line in the changelog."""

from functools import partial
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from stable_baselines3.common.env_util import make_vec_env

import rl_agents
from rl_agents import Discretiser, Halving, Linear, RobbinsMonro, TileCoder

RECORDED = Path(__file__).with_name("recorded_tables.npz")
SPAN = [-2.4, -3, -0.21, -3.5], [2.4, 3, 0.21, 3.5]
ENVS = {
    "lake": partial(gym.make, "FrozenLake-v1"),
    "masked": partial(gym.make, "LectureBoard-v0"),
    "wrapped": lambda: gym.wrappers.TransformReward(gym.make("LectureMaze-v0"), lambda reward: reward - 0.1),
    "sb3": partial(make_vec_env, "RiverSwim-v0", 3),
    "native": partial(gym.make_vec, "ExactFrozenLake-v0", 3),
    "pole": partial(gym.make, "CartPole-v1"),
}
CONTROL = ["QLearning", "Sarsa", "ExpectedSarsa", "DoubleQLearning", "SarsaLambda"]
SOFT = {"learning_rate": Halving(0.5, 400), "temperature": Linear(2, 0.1), "epsilon": RobbinsMonro(3, 0.6)}
FINITE = [env for env in ENVS if env != "pole"]
CASES = {
    **{f"{name}-{env}": {} for name in [*CONTROL, "TD0", "MonteCarlo", "LinearQLearning"] for env in FINITE},
    **{f"DynaQ-{env}": {"learning_rate": RobbinsMonro(offset=100)} for env in FINITE},
    **{f"ReplayQLearning-{env}": {"learning_rate": 0.1, "buffer_size": 500} for env in FINITE},
    **{f"{name}-masked-soft": SOFT for name in [*CONTROL, "DynaQ", "LinearQLearning"]},
    "MonteCarlo-lake-weighted": {"policy": np.tile([0.1, 0.4, 0.4, 0.1], (16, 1)), "behaviour": "uniform"},
    "QLearning-pole": {"discretiser": Discretiser.uniform(*SPAN, 3)},
    "LinearQLearning-pole": {"features": TileCoder(*SPAN, tiles=2, tilings=4), "learning_rate": 0.3},
    "FittedQIteration-masked": {"iterations": 3, "epsilon": 0.9, "refit_every": 1_000},
    "RandomAgent-masked": {},
}


def table(case):
    name, env = case.split("-")[:2]
    agent = getattr(rl_agents, name)(ENVS[env](), gamma=0.9, seed=1, **CASES[case]).learn(1_700)
    agent.learn(1_300)
    if name == "RandomAgent":
        return np.array([each["l"] for each in agent.ep_info_buffer])
    if name == "FittedQIteration":
        return agent.action_values(np.arange(6))
    return agent.weights if name == "LinearQLearning" else agent.q


@pytest.mark.parametrize("case", CASES)
def test_the_table_is_the_recorded_one(case):
    with np.load(RECORDED) as recorded:
        np.testing.assert_allclose(table(case), recorded[case], rtol=1e-12)
