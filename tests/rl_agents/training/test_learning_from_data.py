"""`learn_from`: the one loop, with a data set as its world."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete

import rl_agents
from rl_agents import TD0, Dataset, FastDQN, QLearning, RandomAgent, collect, evaluate, make_agent, policy_values, solve
from tests.helpers import forever

LAKE = "FrozenLake-v1"
OFF_POLICY = ["QLearning", "ExpectedSarsa", "DoubleQLearning", "DifferentialQLearning", "ReplayQLearning", "DynaQ"]
OFF_POLICY += ["PrioritisedSweeping", "TD0", "LinearQLearning"]


class Logging(gym.Wrapper):
    def __init__(self, env):
        super().__init__(env)
        self.steps = []

    def reset(self, **options):
        self.seen, info = self.env.reset(**options)
        return self.seen, info

    def step(self, action):
        result = self.env.step(action)
        self.steps.append((self.seen, action, result[1], result[0], result[2], result[3]))
        self.seen = result[0]
        return result

    def data(self):
        return Dataset(self.observation_space, self.action_space, *zip(*self.steps, strict=True))


@pytest.mark.slow
@pytest.mark.parametrize("name", OFF_POLICY)
def test_the_log_of_its_own_run_gives_the_same_table(name):
    kind, env = getattr(rl_agents, name), Logging(gym.make("CliffWalkingSlippery-v1", max_episode_steps=30))
    live, data = kind(env, seed=3, compiled=False).learn(1_000), env.data()
    logged = kind(data, seed=3).learn_from(data)
    assert logged.driver == "compiled" and logged.num_timesteps == 1_000
    np.testing.assert_array_equal(logged.action_values(np.arange(48)), live.action_values(np.arange(48)))
    np.testing.assert_array_equal(logged.episode_returns, data.episode_returns)


@pytest.mark.slow
def test_and_the_same_network():
    env, settings = Logging(gym.make("CartPole-v1")), {"seed": 0, "target_update_interval": 50, "n_steps": 1}
    live, data = FastDQN(env, **settings).learn(600), env.data()
    logged = FastDQN(data, **settings).learn_from(data)
    assert logged.driver == "compiled"
    np.testing.assert_array_equal(logged.q_net.parameters, live.q_net.parameters)
    assert (logged.q_net.parameters != FastDQN(data, **settings).q_net.parameters).any()


@pytest.mark.parametrize("compiled", [True, False])
def test_by_hand_with_the_logged_actions(compiled):
    # The last episode is unfinished, so it bootstraps, and the second epoch starts a new one.
    data = Dataset(Discrete(2), Discrete(2, start=4), [0, 1, 0], [5, 4, 4], [1, 2, 0], [1, 0, 1], [0, 1, 0], [0, 0, 0])
    agent = QLearning(data, gamma=0.5, learning_rate=0.5, epsilon=0, compiled=compiled).learn_from(data, epochs=2)
    assert agent.q.tolist() == [[0.5, 1.0], [1.5, 0.0]] and agent.visits.tolist() == [[2, 2], [2, 0]]
    assert agent.episode_lengths.tolist() == [2, 1, 2, 1]


def test_truncation_is_not_termination():
    agent = QLearning(forever(), gamma=0.5, learning_rate=0.5).learn_from(collect([0], forever(), 500))
    assert agent.q[0, 0] == pytest.approx(2)


def test_random_play_teaches_the_optimum_and_the_values_of_another_policy():
    data, best = collect(RandomAgent(LAKE), LAKE, 1_000_000), solve(LAKE, gamma=0.9)
    assert evaluate(QLearning(data, gamma=0.9).learn_from(data), LAKE).regret < 0.2 * best.value
    predicted = TD0(data, policy=best, gamma=0.9).learn_from(data)
    np.testing.assert_allclose(predicted.v[0], policy_values(LAKE, best.policy, 0.9).value, rtol=0.2)


def test_fitted_q_iteration():
    from sklearn.tree import DecisionTreeRegressor

    env = gym.make(LAKE, is_slippery=False)
    data = collect(RandomAgent(env), env, 5_000)
    agent = rl_agents.FittedQIteration(data, gamma=0.9, iterations=8, regressor=DecisionTreeRegressor())
    assert agent.learn_from(data).action_values(0).max() == pytest.approx(0.9**5)


def test_masks_come_from_the_data():
    data = collect(RandomAgent("Gambler-v0"), "Gambler-v0", 5_000)
    agent = QLearning(data).learn_from(data)
    np.testing.assert_array_equal(np.isfinite(agent.q[data.observations]), data.action_masks)


def test_a_table_grows_for_the_observations_of_the_data():
    seen, flags = np.arange(3_001.0)[:, None], np.zeros(3_000, bool)
    data = Dataset(Box(0, 1e4, (1,)), Discrete(1), seen[:-1], flags * 0, seen[:-1, 0], seen[1:], flags, flags)
    agent = QLearning(data, gamma=0, learning_rate=1).learn_from(data)
    np.testing.assert_array_equal(agent.action_values(seen[:-1]), seen[:-1])


@pytest.mark.slow
def test_a_rule_of_ones_own_has_to_say_that_it_is_off_policy():
    def rule(q, step):
        future = 0.0 if step.terminated else q[step.next_state].max()
        q[step.state, step.action] += step.alpha * (step.reward + step.gamma * future - q[step.state, step.action])

    data = collect(RandomAgent(LAKE), LAKE, 5_000)
    with pytest.raises(ValueError, match="set is_off_policy = True"):
        make_agent(rule)(data).learn_from(data)
    own = make_agent(rule, is_off_policy=True)(data).learn_from(data)
    assert own.driver == "compiled" and own.q.any()
    np.testing.assert_allclose(own.q, QLearning(data).learn_from(data).q)


@pytest.mark.parametrize("name", ["Sarsa", "SarsaLambda", "MonteCarloControl", "MonteCarlo", "TDLambda", "FastPPO"])
def test_the_others_refuse(name):
    with pytest.raises(ValueError, match=f"{name} is not marked as off-policy: its update takes the actions"):
        getattr(rl_agents, name)(LAKE).learn_from(collect([0] * 16, LAKE, 5))


def test_pauses_history_saving_and_going_on_in_an_env(tmp_path):
    data, pauses = collect(RandomAgent(LAKE), LAKE, 1_000), []
    agent = QLearning(data, seed=0, record_every=500)
    agent.learn_from(data, pause_at=[10, 700], on_pause=lambda agent: pauses.append(agent.visits.sum()))
    assert pauses == [10, 700] and agent.history["timesteps"].tolist() == [500, 1_000]
    with pytest.raises(ValueError, match="without an env"):
        agent.learn(10)
    agent.save(tmp_path / "agent")
    assert QLearning.load(tmp_path / "agent", env=LAKE).learn(50, reset_num_timesteps=False).visits.sum() == 1_050


def test_data_from_another_env_is_refused():
    with pytest.raises(ValueError, match=r"made for the space Discrete\(500\), but the data has Discrete\(16\)"):
        QLearning("Taxi-v4").learn_from(collect([0] * 16, LAKE, 5))
