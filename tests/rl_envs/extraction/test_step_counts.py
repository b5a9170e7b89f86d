"""A count that only sets `truncated` is a time limit. Any other that matters is state."""

import math

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.wrappers import TimeLimit

from rl_agents import evaluate, solve
from rl_envs import MDP, NoExactModel, get_mdp, tabulate
from rl_envs.env.layers import time_limit
from tests.rl_envs.extraction.test_bookkeeping import Totals, shop_with
from tests.simulators import Shop, shop_by_hand

POLICY = [2, 1, 1, 0, 0]


def by_hand(steps, reward_at=lambda reward, time: reward):
    """The shop for so many steps. `time` is the number of the step, from 1."""
    shop = shop_by_hand()

    def outcomes(state, action):
        label, time = state
        rows = shop.outcomes(shop.state_labels.index(label), action)
        return [(p, (shop.state_labels[s], time + 1), reward_at(r, time), time == steps) for p, s, r, _ in rows]

    return MDP.from_function(outcomes, (0, 1), 3)


@pytest.mark.parametrize(
    ("lines", "first"),
    [
        ("self.t += 1; truncated = self.t >= 365", 0),
        ("truncated = self.t == 364; self.t = self.t + 1", 0),
        ("self.t -= 1\nif self.t <= 0:\n    truncated = True", 365),
        ("self.t += 0.5; truncated = bool(self.t > 182.25)", 0.0),
        ("self.t += 1; truncated = np.int64(366) - self.t < 1; info['t'] = int(self.t) % 7, f'{self.t}'", 1),
        ("self.t.sold += 1; truncated = self.t.sold >= 365; self.t.orders.append(self.t.sold)", Totals()),
        ("assert self.t < 365; self.t += 1; self.is_over = truncated = self.t >= 365; info['x'] = self.t > 9", 0),
    ],
)
def test_a_count_that_only_truncates_is_a_time_limit(lines, first):
    env, wrapped = shop_with(lines, t=first), TimeLimit(Shop(), 365)
    assert get_mdp(env).n_states == 5
    assert time_limit(tabulate(env)) == 365
    assert evaluate(POLICY, env).figures() == pytest.approx(evaluate(POLICY, wrapped).figures())
    assert evaluate(solve(env), env).regret == pytest.approx(0, abs=1e-8)
    assert solve(env, criterion="average").value == pytest.approx(solve(shop_by_hand(), criterion="average").value)


@pytest.mark.parametrize(
    ("lines", "first"),
    [
        ("self.t += 0.1; truncated = self.t > 1.95", 0.0),
        ("self.t += 1; truncated = self.t >= 20; info['x'] = math.sqrt(self.t)", 0),
        ("self.t.append(0); truncated = len(self.t) == 20", []),
    ],
)
def test_a_time_limit_that_cannot_be_traced_is_found_from_the_outcomes(lines, first):
    env = shop_with(lines, t=first)
    assert evaluate(POLICY, env).figures() == pytest.approx(evaluate(POLICY, TimeLimit(Shop(), 20)).figures())


def test_the_shorter_of_two_limits_counts():
    for own, outer in ((5, 9), (9, 5)):
        env = TimeLimit(shop_with(f"self.t += 1; truncated = self.t >= {own}", t=0), outer)
        assert time_limit(tabulate(env)) == time_limit(tabulate(gym.wrappers.RepeatAction(env, 1))) == 5


@pytest.mark.parametrize(
    ("lines", "reward_at"),
    [
        ("terminated = self.t >= 6", lambda reward, time: reward),
        ("truncated = self.t == 6; reward += 7 * truncated", lambda reward, time: reward + 7 * (time == 6)),
        ("truncated = self.t == 6; reward = float(reward * 0.9**self.t)", lambda reward, time: reward * 0.9**time),
        ("terminated = self.t == 6; reward += max(0, np.log(self.t) - 1)", lambda r, t: r + max(0, math.log(t) - 1)),
        ("terminated = self.t == 6; reward *= 2 if 2 < self.t < 5 else 1", lambda r, time: r * (1 + (2 < time < 5))),
        ("truncated = self.t == 6; reward *= [1, 2][self.t % 2]", lambda reward, time: reward * (1 + time % 2)),
    ],
)
def test_a_count_that_pays_or_terminates_is_state(lines, reward_at):
    env = shop_with(f"self.t += 1; {lines}", t=0)
    assert solve(env, 0.9).value == pytest.approx(solve(by_hand(6, reward_at), 0.9).value, rel=1e-12)
    with pytest.raises(ValueError, match="no episode can go on for ever"):
        solve(env, criterion="average")
    with pytest.raises(ValueError, match="no episode can go on for ever"):
        evaluate(lambda stock: 1, env, criterion="average")


@pytest.mark.parametrize("factor", ["self.t", "[1, 2][self.t % 2]", "list(range(7))[self.t]"])
def test_a_hidden_count_under_a_time_limit(factor):
    env = TimeLimit(shop_with(f"self.t += 1; reward *= {factor}", t=0), 6)
    expected = by_hand(6, lambda reward, time: reward * eval(factor.replace("self.t", str(time))))
    assert solve(env, horizon=6).value == pytest.approx(solve(expected, 1).value)
    assert "the time limit ends the episode" in repr(evaluate(lambda stock: 1, env))


def test_a_count_whose_effect_settles_needs_no_limit():
    env = shop_with("self.t += 1; reward = 1.0 if self.t <= 3 else 2.0", t=0)
    assert solve(env, 0.5).value == pytest.approx(1.75 + 2 * 0.25)
    assert solve(env, criterion="average").value == pytest.approx(2)
    with pytest.raises(NoExactModel, match="depend on the step count in t without end"):
        get_mdp(shop_with("self.t += 1; reward = 1 / self.t", t=0))


def test_a_wrapper_that_pays_at_the_time_limit():
    class Fined(gym.Wrapper):
        def step(self, action):
            observation, reward, terminated, truncated, info = self.env.step(action)
            return observation, reward - 5 * truncated, terminated, truncated, info

    assert solve(Fined(gym.make("FrozenLake-v1", max_episode_steps=8)), horizon=8).value == pytest.approx(
        -0.645, abs=5e-4
    )


def test_a_state_that_only_the_time_bounds():
    lines = "self.t += 1; self.x += action - 1; reward = float(self.x > 3); {} = self.t >= 10"
    assert solve(shop_with(lines.format("terminated"), t=0, x=0), 1).value == pytest.approx(7)
    env = shop_with(lines.format("truncated"), t=0, x=0)
    assert solve(env, 1, horizon=10).value == pytest.approx(7)
    assert evaluate(lambda stock: 2, env, 1, horizon=10).value == pytest.approx(7)
    for horizon in (None, 11):
        with pytest.raises(NoExactModel, match="keeps growing: x .*horizon="):
            solve(env, horizon=horizon)


def test_a_sampled_value_means_what_the_exact_one_does():
    env = shop_with("self.t += 1; reward = 1.0; truncated = self.t >= 5", t=0)
    assert evaluate(POLICY, env, 0.9).value == pytest.approx(10)
    sampled = evaluate(POLICY, env, 0.9, episodes=2)
    assert sampled.episode_return == 5
    assert math.isnan(sampled.value)
    assert evaluate(POLICY, env, 1, horizon=5, episodes=2).value == 5
    paying = shop_with("self.t += 1; reward = float(self.t); truncated = self.t >= 3", t=0)
    assert evaluate(POLICY, paying, 0.5, episodes=2).value == evaluate(POLICY, paying, 0.5).value == 2.75


def test_an_agent_may_read_a_count_that_is_state():
    env = shop_with("self.t += 1; reward = float(action == self.t); terminated = self.t >= 2", t=0)
    score = evaluate(lambda stock: env.t + 1, env, 1)
    assert (score.exact, score.value) == (True, 2)


def test_actions_of_either_type():
    env = shop_with("left, right = divmod(action + 1, 2); reward = (left == 1) + (right == 1); terminated = True")
    assert evaluate(lambda stock: 2, env).value == evaluate(lambda stock: 2, env, episodes=2).value == 2
    assert evaluate(lambda stock: np.int64(2), env).value == evaluate(lambda _: np.int64(2), env, episodes=2).value == 1
    assert evaluate(lambda stock: np.int64(2), env).exact
    assert get_mdp(shop_with("info['order'] = action.item()")).n_states == 5


@pytest.mark.parametrize(
    ("lines", "cause"),
    [
        ("return stock, reward, terminated, info", "old Gym had four values"),
        ("reward = np.array([reward, 1.0])", "its reward is a vector of 2 numbers"),
        ("stock += 1", r"observation 5, which is outside its space, Discrete\(5\)"),
    ],
)
def test_a_step_that_breaks_gymnasiums_rules(lines, cause):
    with pytest.raises(NoExactModel, match=cause):
        get_mdp(shop_with(lines))
