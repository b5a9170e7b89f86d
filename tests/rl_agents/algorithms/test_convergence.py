"""The learners reach the model's own answers, and show the effects that they are known for."""

import gymnasium as gym
import numpy as np
import pytest

from rl_agents import (
    TD0,
    DoubleQLearning,
    DynaQ,
    ExpectedSarsa,
    Halving,
    MonteCarlo,
    MonteCarloControl,
    QLearning,
    RobbinsMonro,
    Sarsa,
    SarsaLambda,
    TDLambda,
    evaluate,
    solve,
)
from rl_envs import MDP, get_mdp
from tests.helpers import CONTROL

LAKE, RIGHT = "ExactFrozenLake-v0", np.full(16, 2)


@pytest.mark.parametrize(
    ("env_id", "steps"),
    [
        ("LectureMaze-v0", 20_000),
        (LAKE, 200_000),
        ("CliffWalking-v1", 200_000),
        ("Taxi-v4", 1_000_000),
        ("ExactFrozenLake8x8-v0", 2_000_000),
    ],
)
def test_default_q_learning_comes_within_one_percent(env_id, steps):
    regrets = [evaluate(QLearning(env_id, seed=seed).learn(steps), env_id).regret for seed in range(10)]
    assert np.median(regrets) < 0.01 * abs(solve(env_id, 0.99).value)


@pytest.mark.slow
@pytest.mark.parametrize("kind", CONTROL)
@pytest.mark.parametrize("env_id", ["LectureMaze-v0", "LectureBoard-v0"])
def test_acting_uniformly_each_learns_the_q_that_theory_says(kind, env_id):
    mdp = get_mdp(env_id)
    uniform = mdp.action_mask / mdp.action_mask.sum(axis=1, keepdims=True)
    truth = (
        evaluate(uniform, mdp, 0.9).q
        if kind in (Sarsa, ExpectedSarsa, SarsaLambda, MonteCarloControl)
        else solve(mdp, 0.9).q
    )
    agent = kind(env_id, gamma=0.9, epsilon=1, seed=0).learn(2_000_000)
    counted = mdp.action_mask & mdp.reachable[:, None]
    assert np.abs(agent.q[counted] - truth[counted]).max() < 0.05 * truth.max()
    assert not agent.visits[~mdp.action_mask].any()


@pytest.mark.parametrize("kind", CONTROL)
def test_with_its_defaults_each_solves_the_maze(kind):
    regrets = [evaluate(kind("LectureMaze-v0", seed=seed).learn(50_000), "LectureMaze-v0").regret for seed in range(5)]
    assert np.median(regrets) == 0


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "options"),
    [
        (TD0, {}),
        (TDLambda, {}),
        (TDLambda, {"behaviour": "uniform"}),
        (MonteCarlo, {}),
        (MonteCarlo, {"behaviour": "uniform"}),
    ],
)
def test_a_given_policy_is_evaluated(kind, options):
    policy = np.tile([0.1, 0.4, 0.4, 0.1], (16, 1))
    agent = kind(LAKE, policy=policy, gamma=0.9, seed=0, record_every=500_000, **options).learn(5_000_000)
    errors = agent.history["q_error"]
    assert (agent.driver, len(errors)) == ("compiled", 10)
    assert errors.iloc[-1] == np.abs(agent.q - evaluate(policy, LAKE, 0.9).q).max() < min(0.04, errors.iloc[0])


def test_sarsa_keeps_further_from_the_cliff():
    def medians(kind):
        agents = [kind("CliffWalking-v1", gamma=1, epsilon=0.1, seed=seed).learn(500_000) for seed in range(5)]
        training = [np.mean([episode["r"] for episode in agent.ep_info_buffer]) for agent in agents]
        return np.median([evaluate(agent, "CliffWalking-v1").value for agent in agents]), np.median(training)

    (q_path, q_training), (sarsa_path, sarsa_training) = medians(QLearning), medians(Sarsa)
    assert q_path == -13 > sarsa_path >= -17
    assert sarsa_training > q_training


def test_double_q_learning_overestimates_less():
    noisy = [(0.5, 2, 1.0, True), (0.5, 2, -1.2, True)]
    env = gym.make(
        "Tabular-v0", mdp=MDP.from_table([[[(1.0, 1, 0.0, False)]] * 8, [noisy] * 8, [[(1.0, 2, 0.0, True)]] * 8])
    )

    def bias(kind):
        runs = [kind(env, gamma=1, learning_rate=0.1, epsilon=1, seed=seed).learn(5_000) for seed in range(30)]
        return np.mean([agent.q[0].mean() for agent in runs]) + 0.1

    assert bias(QLearning) > 0.2 > 0.05 > abs(bias(DoubleQLearning))


@pytest.mark.slow
def test_dyna_needs_fewer_episodes():
    def episodes(kind, seed):
        agent, env = kind("DynaMaze-v0", gamma=0.95, learning_rate=0.1, epsilon=0.1, seed=seed), gym.make("DynaMaze-v0")
        while evaluate(agent, env).value == 0 and agent.num_timesteps < 50_000:
            agent.learn(50, reset_num_timesteps=False)
        return agent.num_episodes

    dyna, plain = (np.median([episodes(kind, seed) for seed in range(7)]) for kind in (DynaQ, QLearning))
    assert dyna < plain / 2


@pytest.mark.slow
@pytest.mark.parametrize(("action", "expected", "episodes"), [(2, 0.031501832, 50_000), (0, 0, 2_000)])
def test_the_lectures_sampled_episodes(action, expected, episodes):
    score = evaluate(np.full(16, action), LAKE, 0.9, episodes=episodes)
    assert abs(score.episode_return - expected) <= 4 * np.sqrt(expected / episodes)


def test_the_lectures_td0_run():
    truth = evaluate(RIGHT, LAKE, 0.9).q
    agents = [TD0(LAKE, policy=RIGHT, gamma=0.9, learning_rate=0.01, seed=seed).learn(1_000_000) for seed in range(9)]
    assert 0.023 < np.median([np.abs(agent.q - truth).max() for agent in agents]) < 0.073


def test_the_lectures_q_learning_run():
    options = {
        "gamma": 0.9,
        "learning_rate": 0.01,
        "epsilon": Halving(1, 1_000_000),
        "initial_q": evaluate(RIGHT, LAKE, 0.9).q,
    }
    agents = [QLearning(LAKE, seed=seed, **options).learn(2_000_000) for seed in range(9)]
    assert 0.022 < np.median([np.abs(agent.q - solve(LAKE, 0.9).q).max() for agent in agents]) < 0.056


def test_one_over_n_steps_give_the_mean_reward():
    env = gym.make("Tabular-v0", mdp=MDP.from_table([[[(0.5, 0, 0.0, True), (0.5, 0, 1.0, True)]]]))
    agent = QLearning(env, learning_rate=RobbinsMonro(), seed=0).learn(100)
    assert agent.q[0, 0] == pytest.approx(np.mean([episode["r"] for episode in agent.ep_info_buffer]))


def test_monte_carlo_forgets_its_guesses_where_every_episode_is_cut_off():
    agent = MonteCarlo("RiverSwim-v0", seed=0).learn(3_000_000)
    assert agent.q[0] == pytest.approx(evaluate(agent, "RiverSwim-v0").q[0], rel=0.1)
