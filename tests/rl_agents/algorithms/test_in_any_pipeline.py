"""The agents for exploration, policy gradients and approximation keep the promises of all agents."""

import gymnasium as gym
import numpy as np
import pytest
from stable_baselines3.common.env_util import make_vec_env

import rl_agents
from rl_agents import evaluate
from rl_agents.experiments.registry import AGENTS
from rl_agents.training.storage.agent_file import contents
from tests.helpers import quick_compare

NAMES = "PSRL UCBVI UCRL2 RMax OptimisticQLearning UCB ThompsonSampling MCTS Reinforce ActorCritic"
NAMES += " LinearTD GradientTD LSTD DifferentialQLearning"
SETTINGS = {
    "MCTS": {"simulations": 5, "depth": 4},
    "Reinforce": {"learning_rate": 0.1, "normalise": True},
    "ActorCritic": {"learning_rate": 0.1, "normalise": True},
    "DifferentialQLearning": {"epsilon": 0.3},
}
each_agent = pytest.mark.parametrize("name", NAMES.split())


def make(name, env, **settings):
    return getattr(rl_agents, name)(env, seed=0, **SETTINGS.get(name, {}), **settings)


def board():
    """It has masks, and rewards from 0 to 1."""
    mdp = gym.make("LectureBoard-v0").unwrapped.mdp
    return gym.make("Tabular-v0", mdp=mdp.replace(rewards=mdp.rewards / 100), max_episode_steps=6)


def assert_same(one, other):
    (_, first), (_, second) = contents(one), contents(other)
    for name, array in first.items():
        for column in array.dtype.names or [...]:
            np.testing.assert_allclose(array[column] * 1.0, second[name][column] * 1.0, rtol=1e-9, err_msg=name)


@pytest.mark.slow
@each_agent
def test_one_seed_fixes_a_run_compiled_or_not_and_with_scores_or_a_file_in_between(name, tmp_path):
    whole = make(name, board()).learn(300)
    assert whole.driver == "compiled" and not whole.visits[~whole.observation_encoder.available].any()
    assert_same(whole, make(name, board(), compiled=False).learn(300))
    half = make(name, board()).learn(130, pause_at=[50], on_pause=lambda agent: evaluate(agent, agent.env))
    half.save(tmp_path / "half.zip")
    resumed = type(half).load(tmp_path / "half.zip", env=board()).learn(170, reset_num_timesteps=False)
    np.testing.assert_array_equal(resumed.visits, whole.visits)
    np.testing.assert_array_equal(resumed.episode_lengths, whole.episode_lengths)
    alone = type(half).load(tmp_path / "half.zip")
    assert evaluate(alone, board(), 0.9).value == evaluate(half, board(), 0.9).value


@pytest.mark.slow
@each_agent
def test_vector_envs(name):
    agent = make(name, make_vec_env(board, 3)).learn(300)
    assert agent.visits.sum() == 300 and not agent.visits[~agent.observation_encoder.available].any()


@pytest.mark.slow
def test_all_run_in_compare():
    names = {target.removeprefix("rl_agents:"): name for name, target in AGENTS.items()}
    agents = [{"name": names[each], "settings": SETTINGS.get(each, {})} for each in NAMES.split()]
    results = quick_compare([board], agents, seeds=1, total_timesteps=100)
    assert (results.final["scoring"] == "exact").all() and results.final["cumulative_regret"].notna().all()


@pytest.mark.slow
@pytest.mark.parametrize("name", ["PSRL", "UCBVI", "UCRL2", "RMax"])
def test_those_that_count_a_model_learn_from_a_log(name):
    data = rl_agents.collect(rl_agents.RandomAgent(board()), board(), steps=2_000)
    assert evaluate(make(name, data, gamma=0.9).learn_from(data), board()).regret == 0


def test_a_uniform_policy_stays_uniform_under_masks_that_only_the_data_shows():
    data = rl_agents.collect(rl_agents.RandomAgent(board()), board(), steps=200_000)
    mdp, agent = board().unwrapped.mdp, rl_agents.TD0(data, gamma=0.9).learn_from(data)
    truth = rl_agents.policy_values(mdp, mdp.action_mask / mdp.action_mask.sum(axis=1, keepdims=True), 0.9)
    np.testing.assert_allclose(agent.v, truth.v, atol=0.02)
