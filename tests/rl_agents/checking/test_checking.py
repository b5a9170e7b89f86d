from functools import partial

import numpy as np
import pytest
from stable_baselines3 import DQN

from rl_agents import ActorCritic, DifferentialQLearning, MonteCarloControl, Planner, QLearning, check_agent

BUGS = [
    "truncation taken as termination",
    "bootstrapping past the end",
    "dropped discount",
    "no exploration",
    "seed does not fix the run",
]


class Student:
    """Q-learning written from scratch, with one bug planted."""

    def __init__(self, env, gamma, seed, bug=None):
        self.env, self.gamma, self.seed, self.bug = env, 1 if bug == BUGS[2] else gamma, seed, bug
        self.rng = np.random.default_rng(None if bug == BUGS[4] else seed)
        self.table = np.zeros((env.observation_space.n, env.action_space.n))

    def predict(self, observation, deterministic=False):
        explores = not deterministic and self.bug != BUGS[3] and self.rng.random() < 0.2
        return self.rng.integers(2) if explores else self.table[observation].argmax(), None

    def learn(self, total_timesteps):
        state, _ = self.env.reset(seed=self.seed)
        for _ in range(total_timesteps):
            action, _ = self.predict(state)
            following, reward, terminated, truncated, _ = self.env.step(action)
            is_last = {BUGS[0]: terminated or truncated, BUGS[1]: False}.get(self.bug, terminated)
            target = reward + self.gamma * (not is_last) * self.table[following].max()
            self.table[state, action] += 0.1 * (target - self.table[state, action])
            state = self.env.reset()[0] if terminated or truncated else following


@pytest.mark.slow
@pytest.mark.parametrize("kind", [QLearning, MonteCarloControl, ActorCritic, DifferentialQLearning, Planner, Student])
def test_sound_agents_pass(kind):
    assert check_agent(kind)


@pytest.mark.slow
def test_dqn_passes_as_the_first_release_advised():
    assert check_agent(partial(DQN, "MlpPolicy", learning_rate=1e-3, target_update_interval=100), 5_000)


@pytest.mark.parametrize("bug", BUGS)
def test_a_planted_bug_is_named(bug):
    check = check_agent(partial(Student, bug=bug))
    assert not check
    assert list(check.problems) == [bug]
