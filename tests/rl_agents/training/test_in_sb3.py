"""Our agents in the place of DQN, with the real Stable-Baselines3 and rl-zoo3."""

import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from stable_baselines3.common import callbacks
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.logger import configure
from stable_baselines3.common.utils import LinearSchedule
from stable_baselines3.common.vec_env import DummyVecEnv, SubprocVecEnv
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from rl_agents import QLearning, evaluate

MAZE = "rl_envs:LectureMaze-v0"


@pytest.mark.slow
@pytest.mark.parametrize("kind", [DummyVecEnv, SubprocVecEnv])
def test_a_dqn_script(kind, tmp_path):
    envs = make_vec_env(MAZE, n_envs=2, seed=0, vec_env_cls=kind)
    with pytest.warns(UserWarning, match="ignores buffer_size"):
        model = QLearning("MlpPolicy", envs, buffer_size=1_000, exploration_fraction=0.5, seed=0, device="auto")
    checkpoints = callbacks.CheckpointCallback(2_000, str(tmp_path))
    model.learn(total_timesteps=8_000, callback=[checkpoints, callbacks.ProgressBarCallback()], log_interval=4)
    assert evaluate_policy(model, model.get_env(), n_eval_episodes=10) == (1, 0)
    assert QLearning.load(tmp_path / "rl_model_4000_steps.zip").num_timesteps == 4_000
    assert model.learn(100, reset_num_timesteps=False, progress_bar=True).num_timesteps == 8_100
    envs.close()


def test_eval_callback_stops_at_the_threshold_and_keeps_the_best(tmp_path):
    stop = callbacks.StopTrainingOnRewardThreshold(0.99)
    callback = callbacks.EvalCallback(make_vec_env(MAZE), stop, eval_freq=500, best_model_save_path=str(tmp_path))
    assert QLearning(MAZE, seed=0).learn(50_000, callback).num_timesteps < 50_000
    assert evaluate(QLearning.load(tmp_path / "best_model.zip"), MAZE).episode_return == pytest.approx(1)


def test_stopping_after_some_episodes():
    assert QLearning("FrozenLake-v1").learn(10**6, callbacks.StopTrainingOnMaxEpisodes(7)).num_episodes == 7


@pytest.mark.slow
def test_sb3s_estimate_agrees_with_the_exact_episode_return():
    agent = QLearning("FrozenLake-v1", seed=0).learn(100_000)
    mean, deviation = evaluate_policy(agent, make_vec_env("FrozenLake-v1", 20, seed=0), n_eval_episodes=2_000)
    assert abs(mean - evaluate(agent, "FrozenLake-v1").episode_return) < 4 * deviation / 2_000**0.5


@pytest.mark.slow
def test_the_csv_and_tensorboard_loggers(tmp_path):
    agent = QLearning(MAZE, seed=0)
    agent.set_logger(configure(str(tmp_path), ["csv"]))
    agent.learn(10_000, callbacks.LogEveryNTimesteps(5_000))
    last = pd.read_csv(tmp_path / "progress.csv").iloc[-1]
    assert (last["time/total_timesteps"], last["rollout/ep_rew_mean"]) == (10_000, 1)

    agent = QLearning(MAZE, tensorboard_log=str(tmp_path), seed=0).learn(10_000, tb_log_name="run")
    event = EventAccumulator(str(tmp_path / "run_1")).Reload().Scalars("rollout/ep_rew_mean")[-1]
    assert (event.step, event.value, agent.driver) == (10_000, 1, "compiled")


@pytest.mark.slow
def test_the_rl_zoo3_recipe(tmp_path):
    recipe = Path(__file__).parents[3] / "examples" / "zoo"

    def zoo(verb, *flags):
        line = [sys.executable, recipe / "zoo.py", verb, "--algo=q-learning", "--env=LectureMaze-v0", *flags]
        return subprocess.check_output([*line, "--seed=0", "--gym-packages", "rl_envs"], cwd=tmp_path, text=True)

    zoo("train", "--conf-file", recipe / "settings.yml")
    assert "Mean reward: 1.00" in zoo("enjoy", "--folder=logs", "--no-render", "-n", "100")


def test_what_a_custom_callback_relies_on():
    seen = []

    class Noting(callbacks.BaseCallback):
        def _on_step(self):
            return self.locals["new_obs"].shape == (self.model.n_envs,)

        def _on_rollout_end(self):
            seen.append(self.model.exploration_rate)

    QLearning(make_vec_env(MAZE, 2), epsilon=LinearSchedule(1, 0.5, 0.5)).learn(400, Noting())
    assert (len(seen), seen[24], seen[-1]) == (100, 0.75, 0.5)
