"""Spaces, behaviour, settings, and the agents for continuous states."""

from functools import partial

import gymnasium as gym
import numpy as np
import pytest
from scipy import special, stats
from sklearn.tree import DecisionTreeRegressor
from stable_baselines3.common.vec_env import DummyVecEnv

from rl_agents import (
    PSRL,
    ActorCritic,
    Discretiser,
    Diverged,
    DoubleQLearning,
    FittedQIteration,
    Halving,
    Linear,
    LinearQLearning,
    Planner,
    QLearning,
    RandomAgent,
    evaluate,
    preset,
    solve,
)
from rl_envs import MDP


class Shifted(gym.Wrapper):
    def __init__(self, env):
        super().__init__(env)
        self.observation_space, self.action_space = gym.spaces.Discrete(16, start=10), gym.spaces.Discrete(4, start=10)

    def reset(self, **options):
        observation, info = super().reset(**options)
        return observation + 10, info

    def step(self, action):
        observation, *rest = super().step(action - 10)
        return observation + 10, *rest


def test_spaces_that_start_at_ten():
    plain, shifted = (
        QLearning(wrap(gym.make("FrozenLake-v1")), seed=0).learn(5_000) for wrap in (lambda env: env, Shifted)
    )
    assert (plain.q == shifted.q).all()
    assert (shifted.predict(np.arange(10, 26), deterministic=True)[0] == plain.q.argmax(axis=1) + 10).all()
    with pytest.raises(ValueError, match="observation 3 is not in"):
        shifted.predict(3)


def test_multi_discrete_observations():
    space = gym.spaces.MultiDiscrete([4, 4])
    env = gym.wrappers.TransformObservation(gym.make("FrozenLake-v1"), lambda state: np.array(divmod(state, 4)), space)
    assert (QLearning(env, seed=0).learn(5_000).q == QLearning("FrozenLake-v1", seed=0).learn(5_000).q).all()


@pytest.mark.slow
def test_blackjack():
    agent = QLearning("Blackjack-v1", seed=0).learn(30_000)
    assert [agent.predict((total, 10, 0), deterministic=True)[0] for total in (20, 10)] == [0, 1]
    assert evaluate(agent, "Blackjack-v1", episodes=2_000).episode_return > -0.2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"env": "CartPole-v1"}, "Discretiser"),
        ({"env": "Pendulum-v1"}, "Discrete actions"),
        ({"gamma": 1.1}, "gamma"),
        ({"learning_rate": -1}, "learning_rate"),
        ({"epsilon": Linear(2, 0)}, "epsilon"),
        ({"learnig_rate": 0.1}, "Did you mean 'learning_rate'"),
        ({"initial_q": np.zeros(3)}, "initial_q"),
        ({"initial_q": np.nan}, "initial_q"),
    ],
)
def test_bad_settings_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        QLearning(**{"env": "LectureMaze-v0", **options})


@pytest.mark.parametrize(
    ("options", "expected"),
    [({"epsilon": 0.2}, [0.45, 0.05, 0.45, 0.05]), ({"temperature": 0.5}, special.softmax([2, 0, 2, 1]))],
)
def test_behaviour_in_training_and_in_predict(options, expected):
    env = gym.make("Tabular-v0", mdp=MDP.from_table([[[(1.0, 0, 0.0, True)]] * 4]))
    agent = QLearning(env, learning_rate=0, initial_q=[[1, 0, 1, 0.5]], seed=0, **options).learn(50_000)
    for counts in (agent.visits[0], np.bincount(agent.predict(np.zeros(50_000, int))[0])):
        assert stats.chisquare(counts, np.multiply(expected, 50_000)).pvalue > 1e-4
    np.testing.assert_allclose(evaluate(agent, env, deterministic=False).policy[0], expected)


@pytest.mark.parametrize(
    ("schedule", "expected"),
    [(Linear(1, 0.2, fraction=0.5), [1, 0.6, 0.2, 0.2, 0.2]), (Halving(1, 40), [1, 1, 0.5, 0.5, 0.25])],
)
def test_schedules(schedule, expected):
    rates = []
    QLearning("LectureMaze-v0", epsilon=schedule).learn(
        100, pause_at=range(0, 101, 25), on_pause=lambda agent: rates.append(agent.exploration_rate)
    )
    assert rates == pytest.approx(expected)


def test_the_random_agent_scores_as_the_uniform_policy():
    uniform = evaluate(np.full((16, 4), 0.25), "FrozenLake-v1", 0.99)
    assert evaluate(RandomAgent("FrozenLake-v1").learn(10), "FrozenLake-v1").value == uniform.value


@pytest.mark.slow
@pytest.mark.parametrize("features", [None, lambda state: np.eye(16)[state]])
def test_one_hot_features_give_the_table(features):
    linear = LinearQLearning("FrozenLake-v1", features=features, seed=0).learn(5_000)
    np.testing.assert_array_equal(linear.weights, QLearning("FrozenLake-v1", seed=0).learn(5_000).q)


@pytest.mark.slow
def test_diverging_weights_are_an_error():
    # Tsitsiklis and Van Roy's example: one weight, with the value of a state's successor tied to twice its own.
    env = gym.make("Tabular-v0", mdp=MDP.from_table([[[(1.0, 1, 1.0, False)]]] * 2), max_episode_steps=1)
    with pytest.raises(Diverged):
        LinearQLearning(env, features=lambda state: [state + 1.0], learning_rate=1).learn(10_000)


def test_fitted_q_iteration_is_exact_on_a_certain_problem():
    env = gym.make("LectureMaze-v0", is_slippery=False)
    agent = FittedQIteration(env, regressor=DecisionTreeRegressor(), iterations=10, gamma=0.9, seed=0).learn(3_000)
    np.testing.assert_allclose(agent.action_values(np.arange(9)), solve(env, 0.9).q[:9])


def test_a_discretiser_has_a_cell_for_every_observation():
    agent = QLearning("CartPole-v1", discretiser=Discretiser.uniform([-1] * 4, [1] * 4, 3), seed=0).learn(500)
    assert agent.rows(np.array([[-1e30] * 4, [0] * 4, [1e30] * 4])).tolist() == [0, 40, 80]
    with pytest.raises(ValueError, match="dimension 1"):
        Discretiser.uniform(agent.observation_space.low, agent.observation_space.high, 3)


@pytest.mark.slow
def test_the_linear_agents_preset_balances_the_pole():
    agent = LinearQLearning("CartPole-v1", seed=0, **preset("linear-q-learning", "CartPole-v1")).learn(500_000)
    assert evaluate(agent, "CartPole-v1").episode_return >= 475


@pytest.mark.parametrize("kind", [QLearning, LinearQLearning, partial(FittedQIteration, iterations=2), RandomAgent])
@pytest.mark.parametrize("wrap", [lambda env: env, lambda env: DummyVecEnv([lambda: env])])
def test_an_unavailable_action_is_never_predicted(kind, wrap, tmp_path):
    table = {0: {0: [(1, 1, -10, True)], 1: [(1, 1, -1, True)]}, 1: {action: [(1, 1, 0, True)] for action in range(3)}}
    agent = kind(wrap(gym.make("Tabular-v0", mdp=MDP.from_table(table))), seed=0).learn(300)
    agent.save(tmp_path / "agent")
    for each in (agent, type(agent).load(tmp_path / "agent")):
        assert each.action_probabilities(np.zeros(1, int), True).tolist() == [
            [0.5, 0.5, 0] if kind is RandomAgent else [0, 1, 0]
        ]
    assert agent.predict(0, action_masks=[1, 0, 0])[0] == 0


def test_the_random_agent_takes_any_observation(tmp_path):
    space = gym.spaces.Dict(cell=gym.spaces.Discrete(10), noise=gym.spaces.Box(0, 1))
    env = gym.wrappers.TransformObservation(
        gym.make("LectureMaze-v0"), lambda s: {"cell": s, "noise": np.zeros(1)}, space
    )
    RandomAgent(env, seed=0).learn(10).save(tmp_path / "agent")
    assert 0.2 < evaluate(RandomAgent.load(tmp_path / "agent", env), env, episodes=100).episode_return < 0.6


def test_another_env_starts_afresh():
    agent = QLearning(
        gym.make("GridWorld-v0", map="S..\n...\n..G"), seed=0, epsilon=0, initial_q=np.eye(4)[[1] * 9], learning_rate=0
    )
    agent.learn(2).set_env(gym.make("GridWorld-v0", map="SG.\n###\n..."))
    agent.epsilon = 1
    assert agent.learn(100, reset_num_timesteps=False).num_episodes > 0


def test_a_planner_follows_its_env_and_its_gamma(tmp_path):
    planner = Planner(gym.make("FrozenLake-v1", is_slippery=False), gamma=0.5)
    planner.set_env("FrozenLake-v1")
    planner.save(tmp_path / "planner")
    for each in (planner, Planner.load(tmp_path / "planner", "FrozenLake-v1", custom_objects={"gamma": 0.99})):
        assert evaluate(each, "FrozenLake-v1").regret == 0
    assert each.gamma == 0.99


def test_an_edited_table_is_kept():
    agent = DoubleQLearning("LectureMaze-v0", learning_rate=0)
    agent.q[:] = 7
    assert (agent.learn(100).q == 7).all()


def test_a_state_that_traps_the_learner_is_named():
    with pytest.warns(UserWarning, match="state 1 only leads to itself"):
        QLearning(gym.make("Tabular-v0", mdp=MDP.from_table([[[(1, 1, 0, False)]]] * 2))).learn(5)


@pytest.mark.parametrize("kind", [LinearQLearning, RandomAgent])
def test_masks_follow_the_env(kind):
    agent = kind("LectureBoard-v0", seed=0)
    agent.set_env(gym.make("GridWorld-v0", map="..G\nS.."))
    assert agent.action_probabilities(np.array([3])).tolist() == [[0.25] * 4]
    agent.set_env("LectureBoard-v0")
    assert agent.action_probabilities(np.array([3])).tolist() == [[0, 0, 0.5, 0.5]]


def test_predict_gives_one_observation_what_it_gives_a_batch():
    class Contrary(QLearning):
        def action_values(self, observations):
            return -super().action_values(observations)

    for kind in (QLearning, DoubleQLearning, Contrary, ActorCritic, PSRL):
        agent = kind("FrozenLake-v1", seed=0)
        (agent.logits if kind is ActorCritic else agent.q)[:] = np.random.default_rng(0).normal(size=(16, 4))
        alone = [agent.predict(state, deterministic=True)[0] for state in range(16)]
        assert alone == agent.predict(np.arange(16), deterministic=True)[0].tolist()
    with pytest.raises(ValueError, match="not in"):
        QLearning("FrozenLake-v1").predict(-1, deterministic=True)
