"""What teachers ask of a run."""

import gymnasium as gym
import numpy as np
import pytest

from rl_agents import Linear, QLearning, RobbinsMonro, make_agent
from tests.helpers import forever


@pytest.mark.parametrize("compiled", [True, False])
def test_learning_for_some_episodes(compiled):
    env = gym.wrappers.RecordEpisodeStatistics(gym.make("CliffWalking-v1"), buffer_length=300)
    agent = QLearning(env, epsilon=0.1, seed=0, compiled=compiled).learn(episodes=200)
    agent.learn(episodes=50, reset_num_timesteps=False)
    assert (agent.num_episodes, agent.episode_lengths.sum()) == (250, agent.num_timesteps)
    assert (agent.episode_returns.tolist(), agent.episode_lengths.tolist()) == (
        list(env.return_queue),
        list(env.length_queue),
    )


def test_a_fraction_of_the_run_is_then_one_of_its_episodes():
    rates = []
    agent = QLearning(forever(), epsilon=Linear(1, 0, fraction=0.5))
    agent.learn(episodes=8, pause_at=range(0, 41, 10), on_pause=lambda each: rates.append(each.exploration_rate))
    assert rates == [1, 0.5, 0, 0, 0]


def test_every_run_by_episodes_ends():
    endless = gym.make("RiverSwim-v0", max_episode_steps=-1)
    assert QLearning(endless).learn(1_000, episodes=5).num_timesteps == 1_000
    with pytest.raises(ValueError, match="may never end"):
        QLearning(endless).learn(episodes=5)
    with pytest.raises(ValueError, match="total_timesteps or episodes"):
        QLearning(endless).learn()


def test_all_episodes_are_kept_and_saved(tmp_path):
    agent = QLearning("RiverSwim-v0", seed=0).learn(1_000_000)
    agent.save(tmp_path / "agent")
    assert len(agent.episode_returns) == agent.num_episodes == 1_000_000 // agent.env.spec.max_episode_steps
    np.testing.assert_array_equal(QLearning.load(tmp_path / "agent").episode_returns, agent.episode_returns)


@pytest.mark.slow
def test_a_rule_sees_the_visits():
    def mean_reward(q, step):
        q[step.state, step.action] += (step.reward - q[step.state, step.action]) / step.visits

    own = make_agent(mean_reward)("Taxi-v4", seed=0).learn(5_000)
    np.testing.assert_allclose(
        own.q, QLearning("Taxi-v4", gamma=0, learning_rate=RobbinsMonro(), seed=0).learn(5_000).q
    )
