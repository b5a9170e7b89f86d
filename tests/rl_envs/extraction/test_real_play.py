"""Real play refuses a wrong model, and lets a true one pass. Known and remembered models do not outlive a change."""

import os
import random
import threading
from operator import itemgetter
from unittest import mock

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.envs.toy_text import FrozenLakeEnv, blackjack, frozen_lake
from gymnasium.wrappers import TimeLimit

from rl_agents import evaluate, solve
from rl_envs import MDP, NoExactModel, TabularEnv, get_mdp
from rl_envs.extraction import EnvModel, finding, known, known_model
from rl_envs.extraction.audits import evidence
from rl_envs.extraction.audits.real_play import check_play
from rl_envs.extraction.errors import Mismatch
from rl_envs.state import Refusal


class Bandit(gym.Env):
    """One state, in which each step pays `pay(self)`."""

    observation_space, action_space = spaces.Discrete(1), spaces.Discrete(1)

    def __init__(self, pay):
        self.pay = pay

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return 0, {}

    def step(self, action):
        return 0, self.pay(self), False, False, {}


def paying(*outcomes, **fields):
    return EnvModel(MDP.from_table([[[(p, 0, reward, False) for p, reward in outcomes]]]), None, **fields)


def mean_reward(env):
    return get_mdp(env).expected_rewards[0, 0]


def ring(slip, size=500):
    table = [[[(1 - slip, (s + 1) % size, 0, False), (slip, s, 0, False)]] for s in range(size)]
    return MDP.from_table(table, start=np.full(size, 1 / size))


def hidden_coin(heads):
    """A coin that is fair or else shows heads with this probability, and is tossed until it is put away."""

    def outcomes(coin, action):
        return [(0.9 * coin, coin, 1, False), (0.9 * (1 - coin), coin, 0, False), (0.1, coin, 0, True)]

    start = {0.5: 0.5, heads: 0.5}
    return MDP.from_function(outcomes, start, 1, observe=lambda coin: 0, observation_space=spaces.Discrete(1))


def test_an_error_that_is_spread_over_many_states_is_seen():
    check_play(TabularEnv(ring(0.3)), EnvModel(ring(0.3), None))
    with pytest.raises(Mismatch, match="tries, where the model expects"):
        check_play(TabularEnv(ring(0.3)), EnvModel(ring(0.2), None))


def test_states_that_look_alike_are_told_apart_by_what_they_do():
    check_play(TabularEnv(hidden_coin(0.99)), EnvModel(hidden_coin(0.99), None))
    with pytest.raises(Mismatch, match="where the model expects"):
        check_play(TabularEnv(hidden_coin(0.99)), EnvModel(hidden_coin(0.6), None))


def test_a_wrong_start_is_seen():
    mdp = MDP.from_table([[[(1.0, s, 0, False)]] for s in range(2)], start=[0.5, 0.5])
    with pytest.raises(Mismatch, match="reset gave"):
        check_play(TabularEnv(mdp.replace(start=[0.999, 0.001])), EnvModel(mdp.replace(start=[0.3, 0.7]), None))


def test_generators_are_played_as_they_are():
    env = Bandit(lambda env: min(env.a.integers(4), env.b.integers(4)))
    independent = paying((7 / 16, 0), (5 / 16, 1), (3 / 16, 2), (1 / 16, 3))
    env.a, env.b = np.random.default_rng(0), np.random.default_rng(0)
    with pytest.raises(Mismatch):
        check_play(env, independent)
    with pytest.raises(NoExactModel):
        get_mdp(env)
    env.b = np.random.default_rng(1)
    assert mean_reward(env) == pytest.approx(0.875)
    assert env.a.random() == np.random.default_rng(0).random()


@pytest.mark.parametrize("limit", [None, 6, 8])
def test_the_time_limit_must_truncate_at_its_step(limit):
    env = TimeLimit(TabularEnv(ring(0.2, 3)), 7)
    check_play(env, EnvModel(ring(0.2, 3), 7))
    with pytest.raises(Mismatch, match=f"in step {min(limit or 7, 7)} of an episode"):
        check_play(env, EnvModel(ring(0.2, 3), limit))


def test_a_truncation_is_no_termination_and_a_mask_must_agree():
    ends = MDP.from_table([[[(1.0, 0, 0, True)]] * 2])
    with pytest.raises(Mismatch, match="truncated"):
        check_play(TabularEnv(ends.replace(truncated=[True, True])), EnvModel(ends, None))
    with pytest.raises(Mismatch, match=r"mask \[1, 0\]"):
        check_play(TabularEnv(ends.replace(action_mask=[[True, False]])), EnvModel(ends, None))


def test_rewards_may_differ_in_their_last_bits_only():
    check_play(Bandit(lambda env: 0.1 + 0.2), paying((0.5, 0.3), (0.5, 0.1 + 0.2)))
    with pytest.raises(Mismatch, match="reward 0.3000001"):
        check_play(Bandit(lambda env: 0.3000001), paying((1, 0.3)))


@pytest.mark.parametrize(
    "noise", [lambda rng: rng.normal(), lambda rng: (1001 * (rng.random() < 1 / 1001) - 1) / 1e3**0.5]
)
def test_noise_of_any_shape_is_tested_by_its_mean(noise):
    model = paying((0.5, 2), (0.5, 4), has_reward_noise=True)
    check_play(Bandit(lambda env: 3 + noise(env.np_random)), model)
    with pytest.raises(Mismatch, match="on average in .* tries, where the model expects 3$"):
        check_play(Bandit(lambda env: 3.3 + noise(env.np_random)), model)


def test_both_kinds_of_int_are_played_and_an_error_is_a_mismatch():
    class Adding(Bandit):
        action_space = spaces.Tuple([spaces.Discrete(1, start=1), spaces.Dict(right=spaces.Discrete(1, start=1))])

        def step(self, action):
            return 0, int((action[0] == 1) + (action[1]["right"] == 1)), False, False, {}

    check_play(Adding(None), paying((1, 2)))
    check_play(Adding(None), paying((1, 1)), numpy_actions=True)
    with pytest.raises(Mismatch, match="action 0 at observation 0 raised ZeroDivisionError in .*<lambda>"):
        check_play(Bandit(lambda env: 1 / 0), paying((1, 0)))


@pytest.mark.parametrize("probability", [0.5, 0.02])
def test_false_alarms_stay_below_their_bound_even_if_one_stops_at_the_worst_time(probability, monkeypatch):
    monkeypatch.setattr(evidence, "FALSE_ALARM", 0.2)  # of which the first tally gets half
    alarms = 0
    for run in np.random.default_rng(0).binomial(10, probability, (300, 100)).tolist():
        tallies = evidence.Evidence()
        alarms += any(tallies[0].add_hits(hits, 10, probability) or tallies.strongest() for hits in run)
    assert 0 < alarms < 30


# What is known


def test_blackjack_is_played_with_the_deck_that_it_has(monkeypatch):
    env, policy = gym.make("Blackjack-v1"), lambda seen: int(seen[0] < 12)
    assert evaluate(policy, env).episode_return == pytest.approx(-0.102, abs=1e-3)
    monkeypatch.setattr(blackjack, "deck", [2, 3, 4, 5, 6, 10])
    assert evaluate(policy, env).episode_return == pytest.approx(-0.43, abs=0.01)
    check_play(env, known_model(env))


@pytest.mark.parametrize(
    ("env_id", "owner", "name"),
    [
        ("Blackjack-v1", blackjack, "draw_card"),
        ("Blackjack-v1", blackjack, "cmp"),
        ("Blackjack-v1", blackjack.BlackjackEnv, "_get_obs"),
        ("FrozenLake-v1", frozen_lake, "categorical_sample"),
    ],
)
def test_an_env_whose_code_is_patched_is_not_known(env_id, owner, name, monkeypatch):
    assert known_model(env := gym.make(env_id))
    stock = getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *arguments: stock(*arguments))
    assert known_model(env) is None


def test_a_start_that_is_a_random_property_is_explored():
    class Lake(FrozenLakeEnv):
        initial_state_distrib = property(lambda self: np.eye(16)[random.choice([0, 14])], lambda self, value: None)

    assert solve(Lake(is_slippery=False), 0.5).value == pytest.approx((0.5**5 + 1) / 2)


def test_a_known_model_that_play_refutes_is_explored(monkeypatch):
    misread = get_mdp("FrozenLake-v1").replace(start=1)
    monkeypatch.setattr(known, "_toy_text_model", lambda base: misread)
    assert get_mdp("FrozenLake-v1").start[0] == 1


# What is remembered. The change shows so seldom that no play would meet it.


def seldom(pay):
    return Bandit(lambda env: 1e9 * pay() if env.np_random.random() < 1e-9 else 0)


def test_a_file_is_edited(tmp_path):
    folder, level = str(tmp_path), tmp_path / "level1.txt"
    env = seldom(lambda: np.loadtxt(os.path.join(folder, f"level{1}.txt")))
    with pytest.raises(NoExactModel):
        get_mdp(env)
    level.write_text("nan")
    with pytest.raises(NoExactModel, match="not a finite number"):
        get_mdp(env)
    for prize in (1, 2):
        level.write_text(str(prize))
        assert mean_reward(env) == pytest.approx(prize)


def test_a_compiled_callable_is_replaced():
    for at, prize in enumerate(prizes := (1, 2)):
        assert mean_reward(seldom(lambda pick=itemgetter(at): pick(prizes))) == pytest.approx(prize)


def test_an_environment_variable_changes(monkeypatch):
    env, kind = seldom(lambda: float(os.getenv("the prize".upper(), 1))), type(os.environ)
    assert mean_reward(env) == pytest.approx(1)
    monkeypatch.setenv("THE PRIZE", "2")
    assert mean_reward(env) == pytest.approx(2)
    monkeypatch.setenv("SOMETHING_ELSE", "3")
    with mock.patch.object(finding, "explore", side_effect=AssertionError):
        assert mean_reward(env) == pytest.approx(2)
    assert type(os.environ) is kind


def test_a_change_inside_a_library_shows_in_the_replay(monkeypatch):
    env = Bandit(lambda env: float(env.np_random.random() < np.threshold))
    for threshold in (0.2, 0.4):
        monkeypatch.setattr(np, "threshold", threshold, raising=False)
        assert mean_reward(env) == pytest.approx(threshold)


def test_an_env_that_no_seed_fixes_is_not_explored_again():
    env = Bandit(lambda env: float(np.random.default_rng().integers(2)))
    assert mean_reward(env) == 0.5
    with mock.patch.object(finding, "explore", side_effect=AssertionError):
        assert mean_reward(env) == 0.5


def test_a_refusal_does_not_outlive_a_thread():
    env, stop = Bandit(lambda env: 7), threading.Event()
    (thread := threading.Thread(target=stop.wait)).start()
    try:
        with mock.patch.object(finding, "explore", side_effect=Refusal("a thread draws")), pytest.raises(NoExactModel):
            get_mdp(env)
        with pytest.raises(NoExactModel, match="a thread draws"):
            get_mdp(env)
    finally:
        stop.set()
        thread.join()
    assert mean_reward(env) == 7
