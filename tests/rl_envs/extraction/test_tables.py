"""A table is trusted only as far as `step` bears it out."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from stable_baselines3.common.monitor import Monitor

from rl_agents import evaluate, solve
from rl_envs import MDP, ModelError, NoExactModel, check_model, get_mdp
from tests.simulators import Shop, StrictShop, shop_by_hand


@pytest.mark.parametrize("env_id", ["FrozenLake-v1", "Taxi-v4", "CliffWalking-v1", "CliffWalkingSlippery-v1"])
def test_gymnasiums_tables_give_its_trajectories(env_id):
    theirs = gym.make(env_id).unwrapped
    ours = gym.make("Tabular-v0", mdp=get_mdp(Monitor(gym.make(env_id))))
    assert ours.reset(seed=1)[0] == theirs.reset(seed=1)[0]
    for action in np.random.default_rng(0).integers(theirs.action_space.n, size=3_000).tolist():
        result = theirs.step(action)
        assert ours.step(action)[:3] == result[:3]
        if result[2]:
            assert ours.reset()[0] == theirs.reset()[0]


class Chain(gym.Env):
    """Action 0 goes back to the start, so random play never gets to the end, where `P` says that it pays 1."""

    observation_space, action_space = spaces.Discrete(31), spaces.Discrete(2)

    def __init__(self, prize, is_noisy=False):
        self.prize, self.is_noisy = prize, is_noisy
        self.P = {
            s: {0: [(1.0, 0, 0.0, False)], 1: [(1.0, min(s + 1, 30), float(s >= 28), s >= 28)]} for s in range(31)
        }

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.at = 0
        return 0, {}

    def step(self, action):
        if self.is_noisy:
            np.exp(self.np_random.normal())
        self.at = self.at + 1 if action else 0
        return self.at, self.prize * (self.at == 29), self.at == 29, False, {}


def test_step_counts_and_not_the_table():
    assert evaluate([1] * 31, Chain(100)).episode_return == 100
    assert get_mdp(Chain(1)).outcomes(30, 1) == [(1.0, 30, 1.0, True)]  # a true table also has the states out of reach
    with pytest.raises(ModelError, match="state 28, action 1 pays 100 on average in the env, but 1 in the model"):
        check_model(MDP.from_table(Chain(100).P), Chain(100))


@pytest.mark.slow
def test_where_step_cannot_be_explored_every_pair_is_sampled():
    with pytest.raises(NoExactModel, match="normal.*state 28, action 1 led to the end of the episode and reward 100"):
        get_mdp(Chain(100, is_noisy=True))
    with pytest.warns(UserWarning, match="samples of each action in each state"):
        assert solve(Chain(1, is_noisy=True), 1).value == 1
    assert "no proof" in repr(evaluate([1] * 31, Chain(1, is_noisy=True)))
    with pytest.raises(ModelError, match="state 28, action 1 paid 100"):
        check_model(MDP.from_table(Chain(1).P), Chain(100, is_noisy=True))


@pytest.mark.slow
def test_a_model_of_a_continuous_draw_is_checked_by_samples():
    class Normal(Shop):
        def demand(self):
            return int(self.np_random.normal() > self.np_random.normal())

    def written(chance):
        def outcomes(stock, order):
            held = min(stock + order, 4)
            return [(p, held - sold, 3 * sold - order, False) for p, sold in ((1 - chance, 0), (chance, min(held, 1)))]

        return MDP.from_function(outcomes, 0, 3)

    assert not check_model(written(0.5), Normal()).exact
    with pytest.raises(ModelError, match="tries, where the model has probability 0.[46]"):
        check_model(written(0.6), Normal())


def test_a_table_as_an_array_or_on_a_wrapper():
    env = Chain(1)
    env.P = np.zeros((31, 2, 31))
    assert solve(env, 1).value == 1
    wrapper = gym.Wrapper(inner := Chain(1))
    wrapper.P = vars(inner).pop("P")
    assert get_mdp(wrapper).digest == MDP.from_table(wrapper.P).digest


@pytest.mark.parametrize(
    ("mdp", "env", "difference"),
    [
        (shop_by_hand(price=3.1), Shop(), "state 0, action 1 pays"),
        (shop_by_hand().replace(start=1), Shop(), "reset gives state 0 with probability 1 in the env, but 0"),
        (shop_by_hand(room=3), Shop(), "state 2, action 2 leads to the observation 4, which the model lacks"),
        (shop_by_hand(room=2), StrictShop(), "state 1, action 2 is available in the model, but not in the env"),
    ],
)
def test_the_first_difference_is_named(mdp, env, difference):
    with pytest.raises(ModelError, match=difference):
        check_model(mdp, env)


def test_a_model_with_labels_is_matched_by_them():
    space, table = spaces.MultiDiscrete([4, 4]), gym.make("FrozenLake-v1").unwrapped.P
    env = gym.wrappers.TransformObservation(gym.make("FrozenLake-v1"), lambda s: np.array(divmod(s, 4)), space)

    def outcomes(cell, action):
        return [(p, divmod(s, 4), r, ends) for p, s, r, ends in table[4 * cell[0] + cell[1]][action]]

    assert check_model(MDP.from_function(outcomes, (0, 0), 4), env)
    assert check_model(MDP.from_function(outcomes, (0, 0), 4, observe=np.array, observation_space=space), env)
