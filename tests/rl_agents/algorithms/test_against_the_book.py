"""Each table equals that of the book's pseudocode, written out plainly and fed the steps that the agent took."""

import heapq

import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given, strategies as st

from rl_agents import (
    TD0,
    MonteCarloControl,
    PrioritisedSweeping,
    QLearning,
    ReplayQLearning,
    RobbinsMonro,
    Sarsa,
    TDLambda,
    evaluate,
    solve,
)
from rl_agents.core.buffers import PriorityQueue
from rl_envs import MDP

GAMMA, ALPHA = 0.9, 0.1


class Noted(gym.Wrapper):
    """A lake with no time limit, on which each step costs a little."""

    def __init__(self):
        super().__init__(gym.make("FrozenLake-v1", max_episode_steps=-1, reward_schedule=(1, -1, -0.1)))
        self.episodes = []

    def reset(self, **options):
        self.episodes.append([])
        return super().reset(**options)

    def step(self, action):
        state, result = self.unwrapped.s, super().step(action)
        self.episodes[-1].append((state, action, result[1], result[0], result[2]))
        return result


def played(kind, **settings):
    agent = kind(env := Noted(), gamma=GAMMA, seed=0, **settings).learn(episodes=300)
    return agent, env.episodes[:-1], np.zeros((16, 4))


@pytest.mark.parametrize("n", [1, 3, 50])
def test_n_step_sarsa(n):
    agent, episodes, q = played(Sarsa, n_steps=n, learning_rate=ALPHA)
    for steps in episodes:
        for at, (state, action, *_) in enumerate(steps):
            target = sum(GAMMA**k * step[2] for k, step in enumerate(steps[at : at + n]))
            target += GAMMA**n * q[steps[at + n][:2]] if at + n < len(steps) else 0
            q[state, action] += ALPHA * (target - q[state, action])
    np.testing.assert_allclose(agent.q, q)


@pytest.mark.slow
def test_monte_carlo_control_averages_the_returns():
    agent, episodes, totals = played(MonteCarloControl, learning_rate=RobbinsMonro())
    for steps in episodes:
        for at, step in enumerate(steps):
            totals[step[:2]] += sum(GAMMA**k * later[2] for k, later in enumerate(steps[at:]))
    np.testing.assert_allclose(agent.q, totals / np.maximum(agent.visits, 1))


@pytest.mark.slow
def test_td_lambda():
    policy = np.tile([0.1, 0.4, 0.4, 0.1], (16, 1))
    agent, episodes, q = played(TDLambda, policy=policy, trace_decay=0.7, learning_rate=ALPHA)
    for steps in episodes:
        traces = np.zeros((16, 4))
        for state, action, reward, following, ends in steps:
            traces *= GAMMA * 0.7
            traces[state, action] = 1
            q += ALPHA * (reward + GAMMA * (not ends) * policy[following] @ q[following] - q[state, action]) * traces
    np.testing.assert_allclose(agent.q, q, atol=1e-5)
    settings = {"policy": policy, "behaviour": "uniform", "learning_rate": ALPHA}
    np.testing.assert_array_equal(played(TDLambda, trace_decay=0, **settings)[0].q, played(TD0, **settings)[0].q)


@pytest.mark.slow
def test_prioritised_sweeping_solves_the_model_of_what_it_has_seen():
    agent, episodes, _ = played(PrioritisedSweeping, planning_steps=10_000, threshold=1e-12, epsilon=1)
    table = [[[] for _ in range(4)] for _ in range(16)]
    for state, action, reward, following, ends in (step for steps in episodes for step in steps):
        table[state][action].append((1 / agent.visits[state, action], following, reward, ends))
    model = MDP.from_table([[outcomes or [(1, 0, 0, True)] for outcomes in row] for row in table])
    np.testing.assert_allclose(agent.q, solve(model, GAMMA).q, atol=1e-8)


def test_replay_is_no_worse_than_q_learning_on_the_lake():
    def mean_value(kind):
        return np.mean(
            [evaluate(kind("FrozenLake-v1", seed=seed).learn(50_000), "FrozenLake-v1").value for seed in range(20)]
        )

    assert mean_value(ReplayQLearning) >= mean_value(QLearning) > 0.49


@given(st.lists(st.none() | st.tuples(st.integers(0, 9), st.integers(1, 50))))
def test_the_priority_queue(operations):
    queue, plain = PriorityQueue(10), {}
    for operation in operations:
        if operation:
            queue.raise_by(*operation)
            plain[operation[0]] = plain.get(operation[0], 0) + operation[1]
        elif plain:
            highest = heapq.nlargest(1, plain.values())[0]
            assert plain.pop(queue.pop()) == highest
        assert queue.length[0] == len(plain)
