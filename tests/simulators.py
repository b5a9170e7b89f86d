"""Envs as users write them: no table, and ordinary draws."""

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from scipy import stats

from rl_envs import MDP


class Shop(gym.Env):
    """Order 0 to 2 at 1 each, hold up to `room`, and sell at 3 to Poisson demand."""

    def __init__(self, room=4, price=3.0):
        self.room, self.price = room, price
        self.observation_space, self.action_space = spaces.Discrete(room + 1), spaces.Discrete(3)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.stock = 0
        return self.stock, {}

    def step(self, action):
        self.stock = min(self.stock + int(action), self.room)
        sold = min(self.stock, self.demand())
        self.stock -= sold
        return self.stock, self.price * sold - action, False, False, {}

    def demand(self):
        return self.np_random.poisson(1.5)


def shop_by_hand(room=4, price=3.0):
    def outcomes(stock, order):
        held = min(stock + order, room)
        chances = [*stats.poisson.pmf(range(held), 1.5), stats.poisson.sf(held - 1, 1.5)]
        return [(chance, held - sold, price * sold - order, False) for sold, chance in enumerate(chances)]

    return MDP.from_function(outcomes, start=0, actions=3)


class StrictShop(Shop):
    """Ordering more than there is room for is masked, and costs `fine`; or is an error if that is None."""

    def __init__(self, fine=None):
        super().__init__(room=2)
        self.fine = fine

    def action_masks(self):
        return self.stock + np.arange(3) <= self.room

    def step(self, action):
        if self.action_masks()[action]:
            return super().step(action)
        if self.fine is None:
            raise ValueError("no room")
        return self.stock, -self.fine, False, False, {}


class OneStep(gym.Env):
    """Ends at once, and pays what `draw(env)` gives."""

    observation_space, action_space = spaces.Discrete(1), spaces.Discrete(1)

    def __init__(self, draw, **attributes):
        self.draw = draw
        vars(self).update(attributes)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return 0, {}

    def step(self, action):
        return 0, self.draw(self), True, False, {}


def reward_law(mdp):
    """{reward: probability} of the first step."""
    law = {}
    for probability, _, reward, _ in mdp.outcomes(int(mdp.start.argmax()), 0):
        law[reward] = law.get(reward, 0) + probability
    return law


def real_returns(choose, env, episodes):
    """A plain loop, as a user would write it. `choose(observation, step)` gives an action."""
    returns = np.zeros(episodes)
    for episode in range(episodes):
        (observation, _), step, is_over = env.reset(seed=episode), 0, False
        while not is_over:
            observation, reward, terminated, truncated, _ = env.step(choose(observation, step))
            returns[episode] += reward
            step, is_over = step + 1, terminated or truncated
    return returns


def assert_mean_is(samples, expected):
    """Within five standard errors, and what a result too rare to have been seen could add."""
    slack = 5 * stats.sem(samples) + 10 * (np.ptp(samples) + 1) / len(samples)
    assert abs(np.mean(samples) - expected) <= slack, (np.mean(samples), expected)
