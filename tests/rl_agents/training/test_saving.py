import os
import subprocess
import sys
import zipfile

import gymnasium as gym
import numpy as np
import pytest
from stable_baselines3 import DQN

from rl_agents import Discretiser, FittedQIteration, Linear, LinearQLearning, Planner, QLearning, Sarsa, TileCoder
from rl_agents.training.storage.agent_file import contents
from tests.helpers import CONTROL, TABULAR

EPSILON = {"epsilon": Linear(1, 0.1, steps=1_500)}
SPAN = [-2.4, -3, -0.2, -3], [2.4, 3, 0.2, 3]
CASES = [
    *((kind, "Taxi-v4", EPSILON if kind in CONTROL else {}) for kind in TABULAR),
    (Sarsa, "ExactFrozenLake-v0", {"compiled": False, **EPSILON}),
    (QLearning, "Blackjack-v1", EPSILON),
    (QLearning, "Gambler-v0", EPSILON),
    (QLearning, "CartPole-v1", {"discretiser": Discretiser.uniform(*SPAN, 4), **EPSILON}),
    (LinearQLearning, "CartPole-v1", {"features": TileCoder(*SPAN), **EPSILON}),
    (FittedQIteration, "CartPole-v1", {"iterations": 2}),
]


def learnt(agent):
    return {name: array.tolist() for name, array in contents(agent)[1].items()}


@pytest.mark.slow
@pytest.mark.parametrize(("kind", "env_id", "options"), CASES)
def test_resuming_equals_one_run(kind, env_id, options, tmp_path):
    whole = kind(env_id, seed=3, **options).learn(2_000)
    first = kind(env_id, seed=3, **options).learn(1_234)
    first.save(tmp_path / "agent")
    resumed = kind.load(tmp_path / "agent", env=gym.make(env_id))
    for agent in (resumed, first):
        assert learnt(agent.learn(766, reset_num_timesteps=False)) == learnt(whole)


@pytest.mark.slow
def test_resuming_in_a_new_process(tmp_path):
    QLearning("FrozenLake-v1", seed=0, **EPSILON).learn(3_001).save(path := tmp_path / "agent.zip")
    code = f"""
from rl_agents import QLearning
QLearning.load(r"{path}", "FrozenLake-v1").learn(999, reset_num_timesteps=False).save(r"{path}")
"""
    subprocess.run([sys.executable, "-c", code], check=True)
    assert learnt(QLearning.load(path)) == learnt(QLearning("FrozenLake-v1", seed=0, **EPSILON).learn(4_000))


@pytest.mark.parametrize("env_id", ["LectureBoard-v0", "CartPole-v1"])
def test_a_planner_loads_without_its_env(env_id, tmp_path):
    planner, space = Planner(env_id, gamma=0.9), gym.make(env_id).observation_space
    planner.save(tmp_path / "planner")
    seen = np.arange(6) if space.shape == () else np.random.default_rng(0).normal(0, 0.1, (50, 4))
    assert (Planner.load(tmp_path / "planner").predict(seen)[0] == planner.predict(seen)[0]).all()


def test_a_kill_during_save_leaves_the_old_file(tmp_path):
    old = QLearning("LectureMaze-v0", seed=0).learn(500)
    old.save(path := tmp_path / "agent.zip")
    code = f"""
import os, numpy, rl_agents
numpy.lib.format.write_array = lambda *args, **options: os._exit(9)
rl_agents.QLearning("LectureMaze-v0").save(r"{path}")
"""
    assert subprocess.run([sys.executable, "-c", code]).returncode == 9
    assert learnt(QLearning.load(path)) == learnt(old)


def test_wrong_files_and_envs_get_clear_errors(tmp_path):
    QLearning("LectureMaze-v0").save(path := tmp_path / "agent.zip")
    with pytest.raises(ValueError, match=r"Discrete\(10\), but this env has Discrete\(16\)"):
        QLearning.load(path, env="FrozenLake-v1")
    with pytest.raises(ValueError, match="holds a 'QLearning' agent"):
        Sarsa.load(path)
    path.write_bytes(path.read_bytes()[:500])
    DQN("MlpPolicy", "FrozenLake-v1").save(tmp_path / "dqn.zip")
    for wrong in (path, tmp_path / "dqn.zip"):
        with pytest.raises(ValueError, match="not an exact-rl agent file"):
            QLearning.load(wrong)


def test_loading_runs_no_code(tmp_path):
    class Marker:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    QLearning("LectureMaze-v0").save(path := tmp_path / "agent.zip")
    with zipfile.ZipFile(path, "a") as archive, archive.open("more.npy", "w") as member:
        np.save(member, np.array([Marker()]))
    with pytest.raises(ValueError, match="not an exact-rl agent file"):
        QLearning.load(path)
    assert not (tmp_path / "ran").exists()


@pytest.mark.slow
def test_code_settings_must_be_given_again(tmp_path):
    def features(state):
        return np.eye(10)[state]

    agent = LinearQLearning("LectureMaze-v0", features=features, seed=0).learn(500)
    agent.save(tmp_path / "agent")
    with pytest.raises(ValueError, match="pass features="):
        LinearQLearning.load(tmp_path / "agent")
    assert learnt(LinearQLearning.load(tmp_path / "agent", features=features)) == learnt(agent)
