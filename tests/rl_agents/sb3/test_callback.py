import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
import torch
from stable_baselines3 import A2C, DQN, PPO
from stable_baselines3.common.callbacks import StopTrainingOnRewardThreshold
from stable_baselines3.common.logger import configure
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

from rl_agents import ExactEvalCallback, QLearning, evaluate
from rl_envs import MDP, NoExactModel, TabularEnv

LAKE = "ExactFrozenLake-v0"


@pytest.mark.slow
@pytest.mark.parametrize(("kind", "options"), [(DQN, {}), (PPO, {"n_steps": 128}), (A2C, {})])
def test_scoring_does_not_change_the_training(kind, options, tmp_path):
    def weights(callback):
        model = kind("MlpPolicy", gym.make(LAKE), seed=0, **options)
        model.set_logger(configure(str(tmp_path), ["csv"]))
        return torch.nn.utils.parameters_to_vector(model.learn(640, callback).policy.parameters())

    callback = ExactEvalCallback(eval_freq=200, deterministic=False, best_model_save_path=tmp_path)
    assert torch.equal(weights(None), weights(callback))
    assert [entry["timesteps"] for entry in callback.history] == [200, 400, 600, 640]
    values = [entry["value"] for entry in callback.history]
    assert pd.read_csv(tmp_path / "progress.csv")["exact/value"].dropna().tolist() == pytest.approx(values)
    assert evaluate(kind.load(tmp_path / "best_model.zip"), LAKE, deterministic=False).value == pytest.approx(
        max(values)
    )


@pytest.mark.slow
def test_an_eval_env_under_its_own_vec_normalize_gets_the_models_statistics():
    def sign():
        either = MDP.from_table([[[(1, s, float(a == s), True)] for a in (0, 1)] for s in (0, 1)], start=[0.5, 0.5])
        space = gym.spaces.Box(0, 20, (1,))
        return gym.wrappers.TransformObservation(TabularEnv(either), lambda s: np.float32([10 + s]), space)

    model = PPO("MlpPolicy", VecNormalize(DummyVecEnv([sign])), n_steps=256, seed=0)
    callback = ExactEvalCallback(VecNormalize(DummyVecEnv([sign]), training=False, norm_reward=False))
    model.learn(1_024, callback)
    assert callback.history[-1]["value"] == evaluate(model, sign()).value == 1


def test_it_stops_at_a_threshold():
    callback = ExactEvalCallback(LAKE, callback_on_new_best=StopTrainingOnRewardThreshold(0.7))
    agent = QLearning(LAKE, seed=0).learn(100_000, callback)
    assert agent.num_timesteps < 100_000
    assert evaluate(agent, LAKE).episode_return >= 0.7


def test_it_never_samples():
    with pytest.raises(NoExactModel):
        DQN("MlpPolicy", "CartPole-v1").learn(10, ExactEvalCallback())
