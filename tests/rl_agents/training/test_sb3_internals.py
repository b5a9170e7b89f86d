"""A release of SB3 that renames what we lean on costs speed or one feature, with a message, and changes no result."""

import pytest

from tests.rl_envs.internals.releases import renamed, run

TRAINING = """
import pathlib, tempfile
import gymnasium as gym
from stable_baselines3.common import callbacks
from stable_baselines3.common.monitor import Monitor, load_results
from rl_agents import QLearning

with tempfile.TemporaryDirectory() as folder:
    monitored = QLearning(Monitor(gym.make("FrozenLake-v1"), folder), seed=0).learn(500)
    print(monitored.q.sum(), load_results(folder)["l"].tolist(), monitored.env.get_total_steps())
    stock = [callbacks.CheckpointCallback(100, folder), callbacks.StopTrainingOnMaxEpisodes(50)]
    watched = QLearning("FrozenLake-v1", seed=0).learn(5_000, stock)
    print(watched.q.sum(), watched.num_timesteps, sorted(path.name for path in pathlib.Path(folder).glob("*.zip")))
print(monitored.driver_reason, "|", watched.driver_reason)
"""
MODELS = """
from stable_baselines3 import DQN
from rl_agents import FastDQN, FastPPO, evaluate

model = DQN("MlpPolicy", "FrozenLake-v1", seed=0)
print(evaluate(model, "FrozenLake-v1").value, FastPPO("FrozenLake-v1", seed=0).to_sb3().predict(0, deterministic=True))
for convert in (FastDQN("FrozenLake-v1").to_sb3, lambda: FastDQN.from_sb3(model)):
    try:
        convert()
    except RuntimeError as error:
        print(error)
"""


@pytest.mark.slow
def test_without_the_counters_of_monitors_and_callbacks():
    *usual, reasons = run(TRAINING)[0].splitlines()
    *results, new_reasons = run(TRAINING, "stable_baselines3", renamed("needs_reset", "n_calls"))[0].splitlines()
    assert results == usual
    assert "every step" not in reasons
    assert new_reasons == "the wrapper Monitor must see every step | a callback must see every step"


@pytest.mark.slow
def test_without_a_models_private_attributes():
    names = "_n_calls", "_setup_model", "_init_setup_model", "_last_obs", "_total_timesteps"
    usual, (changed, warnings) = run(MODELS)[0], run(MODELS, "stable_baselines3", renamed(*names))
    scores, to_sb3, from_sb3 = changed.splitlines()
    assert [scores] == usual.splitlines()
    assert to_sb3.startswith("to_sb3 needs the model's _n_calls")
    assert from_sb3.startswith("from_sb3 needs the model's _total_timesteps")
    assert "lost its VecNormalize needs the model's _last_obs" in warnings
