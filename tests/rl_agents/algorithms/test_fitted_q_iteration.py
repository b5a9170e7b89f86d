"""Fitted Q-iteration's stages, and its result on HIV treatment."""

import gymnasium as gym
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.tree import DecisionTreeRegressor

from rl_agents import FittedQIteration, RandomAgent, evaluate, preset, solve
from rl_envs import MDP
from rl_envs.utils.archive import read_archive, write_archive

LAKE, STATES = "ExactFrozenLake-v0", np.arange(16)
HIV = "HIVTreatment-v0"


class CountingTree(DecisionTreeRegressor):
    rows_fitted = 0

    def fit(self, inputs, targets):
        CountingTree.rows_fitted += len(targets)
        return super().fit(inputs, targets)


def on_the_lake(**settings):
    usual = {"regressor": DecisionTreeRegressor(), "iterations": 10, "epsilon": 0.9, "refit_every": 700, "seed": 0}
    return FittedQIteration(LAKE, **usual | settings)


def score(agent):
    return agent.action_values(STATES)


@pytest.mark.slow
def test_scores_go_on_from_the_last_stage():
    def work(checkpoints, **settings):
        CountingTree.rows_fitted = 0
        agent = on_the_lake(regressor=CountingTree(), iterations=50, epsilon=1.0, **settings)
        agent.learn(6_000, pause_at=np.linspace(0, 6_000, checkpoints + 1, dtype=int), on_pause=score)
        return CountingTree.rows_fitted

    from_nothing = work(1, refit_iterations=50)
    assert from_nothing == 50 * 6_000
    assert work(1) < 1.2 * from_nothing
    assert work(20) < 2.5 * from_nothing  # 20 fits from nothing would be 10.5 times as much


@pytest.mark.slow
def test_scores_do_not_change_a_run_and_equal_those_of_a_shorter_one():
    scores = {}
    watched = on_the_lake().learn(
        2_500, pause_at=range(50, 2_500, 175), on_pause=lambda agent: scores.update({agent.size: score(agent)})
    )
    alone = on_the_lake().learn(2_500)
    assert_array_equal(watched.actions, alone.actions)
    assert_array_equal(score(watched), score(alone))
    assert_array_equal(scores[1_625], score(on_the_lake().learn(1_625)))
    assert score(alone).any()


@pytest.mark.slow
def test_a_loaded_agent_answers_and_goes_on_the_same(tmp_path):
    first = on_the_lake(regressor=None, iterations=6).learn(1_300)
    first.save(tmp_path / "agent")
    loaded = FittedQIteration.load(tmp_path / "agent", env=LAKE)
    assert_array_equal(score(loaded), score(first))
    assert_array_equal(*(score(each.learn(200, reset_num_timesteps=False)) for each in (loaded, first)))
    assert score(first).any()


def test_a_file_from_before_stages_keeps_its_answers(tmp_path):
    staged, path = on_the_lake(epsilon=1.0).learn(2_000), tmp_path / "agent.zip"
    staged.save(path)
    header, arrays = read_archive(path, "agent")
    del header["state"]["has_stages"], header["settings"]["refit_iterations"]
    write_archive(path, "agent", header, arrays)
    old = FittedQIteration.load(path, env=LAKE, regressor=DecisionTreeRegressor()).learn(100, reset_num_timesteps=False)
    assert_array_equal(score(old), score(on_the_lake(epsilon=1.0, refit_iterations=10).learn(2_100)))
    assert not np.allclose(score(old), score(staged.learn(100, reset_num_timesteps=False)))


def test_a_changed_setting_fits_all_stages_again():
    agent = on_the_lake(epsilon=1.0).learn(2_000)
    agent.gamma = 0.5
    assert_array_equal(score(agent), score(on_the_lake(epsilon=1.0, gamma=0.5).learn(2_000)))


def test_stages_carry_values_further_than_one_fit():
    env = gym.make("Spiral-v0", size=4, max_episode_steps=-1)  # 16 steps long
    agent = FittedQIteration(env, regressor=DecisionTreeRegressor(), iterations=6, gamma=0.9, seed=0).learn(5_000)
    assert_allclose(agent.action_values(STATES), solve(env, 0.9).q[:16])


@pytest.mark.parametrize(("step", "last", "ends"), [(0, 1, False), (-1, -1, True)])
def test_a_goal_that_is_found_late_is_carried_far_back(step, last, ends):
    chain = [[[(1.0, at + 1, step, False)]] for at in range(1_200)]
    mdp = MDP.from_table([*chain, [[(1.0, 1_201, last, ends)]], [[(1.0, 1_201, 0, ends)]]])
    env, near = (
        gym.make("Tabular-v0", mdp=mdp, observation="coordinates", max_episode_steps=2_000),
        np.arange(1_182, 1_201),
    )
    agent = FittedQIteration(env, regressor=DecisionTreeRegressor(), iterations=20, gamma=0.9, seed=0).learn(1_202)
    assert_allclose(agent.action_values(env.unwrapped.view(near)), solve(env, 0.9).q[near])


def test_the_default_forest_answers_as_scikit_learns_predict():
    forests = None, ExtraTreesRegressor(10, min_samples_leaf=3)
    agents = [FittedQIteration("CartPole-v1", regressor=each, iterations=3, seed=0).learn(300) for each in forests]
    assert_array_equal(*(agent.action_values(agent.inputs[:300]) for agent in agents))


@pytest.fixture(scope="module")
def rivals():
    constant = [evaluate(lambda _, action=action: action, HIV, 0.98, episodes=2) for action in range(4)]
    return [*constant, evaluate(RandomAgent(HIV, seed=0), HIV, 0.98, episodes=5, deterministic=False)]


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))  # the preset was chosen on seeds 100 to 102
def test_it_beats_each_constant_treatment_of_hiv_and_a_random_one(seed, rivals):
    agent = FittedQIteration(HIV, gamma=0.98, seed=seed, **preset("fitted-q-iteration", HIV)).learn(4_000)
    learnt = evaluate(agent, HIV, episodes=2)
    assert learnt.value > max(rival.value for rival in rivals)
    assert learnt.episode_return > max(rival.episode_return for rival in rivals)
