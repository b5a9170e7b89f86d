"""Exploring finds the true model: held against Gymnasium's tables, closed forms and real play."""

import bisect
import itertools
import pickle
import random
import re
import threading
from unittest import mock

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
from gymnasium import spaces, wrappers
from gymnasium.envs.toy_text import FrozenLakeEnv
from hypothesis import given, strategies as st
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.monitor import Monitor

from rl_agents import QLearning, diagnose, evaluate, solve
from rl_envs import MDP, NoExactModel, check_model, get_mdp, tabulate
from rl_envs.env.layers import time_limit
from rl_envs.extraction import finding
from rl_envs.extraction.search.progress import time_left
from rl_envs.strategies import mdps
from tests.simulators import OneStep, Shop, StrictShop, assert_mean_is, real_returns, reward_law, shop_by_hand

LAKE_OPTIMUM = 0.542025932


def lake(**options):
    return gym.make("FrozenLake-v1", **options)


class Hidden(gym.Env):
    """Plays another env, and shows nothing of it."""

    def __init__(self, inner):
        self._inner, self.observation_space, self.action_space = inner, inner.observation_space, inner.action_space

    def reset(self, *, seed=None, options=None):
        return self._inner.reset(seed=seed)[0], {}

    def step(self, action):
        return *self._inner.step(action)[:4], {}


def summed(outcomes):
    totals = {}
    for probability, *outcome in outcomes:
        totals[tuple(outcome)] = totals.get(tuple(outcome), 0) + probability
    return {outcome: total for outcome, total in totals.items() if total}


@pytest.mark.slow
@pytest.mark.parametrize(
    "env_id", ["FrozenLake-v1", "FrozenLake8x8-v1", "Taxi-v4", "CliffWalking-v1", "CliffWalkingSlippery-v1"]
)
def test_gymnasiums_tables_are_found_again(env_id):
    inner = gym.make(env_id).unwrapped
    mdp = get_mdp(Hidden(inner))
    np.testing.assert_allclose(mdp.start, inner.initial_state_distrib, atol=1e-13)
    assert (mdp.reachable == get_mdp(env_id).reachable).all()
    for state, action in itertools.product(np.flatnonzero(mdp.reachable), range(mdp.n_actions)):
        assert summed(mdp.outcomes(state, action)) == pytest.approx(summed(inner.P[state][action]), abs=1e-15)


STYLES = {
    "choice": lambda rng, p: rng.choice(len(p), p=p),
    "argmax": lambda rng, p: np.argmax(np.cumsum(p) > rng.random()),
    "bisect": lambda rng, p: bisect.bisect(list(itertools.accumulate(p)), rng.uniform()),
    "multinomial": lambda rng, p: rng.multinomial(1, p).argmax(),
    "global": lambda rng, p: np.random.choice(len(p), p=p),  # noqa: NPY002
    "python": lambda rng, p: random.choices(range(len(p)), p)[0],
    "rejection": lambda rng, p: next(
        at for at in iter(lambda: rng.integers(len(p)), None) if rng.random() < p[at] / max(p)
    ),
}
MEMORIES = {
    "number": (lambda env, state: setattr(env, "held", state), lambda env: env.held),
    "list": (lambda env, state: env.box.__setitem__(0, state), lambda env: env.box[0]),
    "array": (lambda env, state: env.cells.__setitem__(..., np.arange(6) == state), lambda env: env.cells.argmax()),
    "new dict": (lambda env, state: setattr(env, "held", {"at": [state]}), lambda env: env.held["at"][0]),
}


class Disguised(gym.Env):
    def __init__(self, mdp, style, memory):
        self.model, self.pick, (self.put, self.get) = mdp, STYLES[style], MEMORIES[memory]
        self.observation_space, self.action_space = spaces.Discrete(mdp.n_states), spaces.Discrete(mdp.n_actions)
        self.box, self.cells = [0], np.zeros(6)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.last_action = None
        self.put(self, int(self.pick(self.np_random, self.model.start)))
        return self.get(self), {}

    def step(self, action):
        outcomes = self.model.outcomes(self.get(self), action)
        _, state, reward, ends = outcomes[self.pick(self.np_random, [each[0] for each in outcomes])]
        self.put(self, state)
        self.last_action = action
        return state, reward, ends, False, {}

    def action_masks(self):
        return self.model.action_mask[self.get(self)]


@pytest.mark.slow
@given(mdps(), st.sampled_from(list(STYLES)), st.sampled_from(list(MEMORIES)))
def test_a_hidden_mdp_is_recovered(mdp, style, memory):
    found = get_mdp(Disguised(mdp, style, memory))
    np.testing.assert_allclose(found.start, mdp.start, atol=1e-13)
    assert (found.reachable == mdp.reachable).all()
    for state in np.flatnonzero(mdp.reachable):
        assert (found.action_mask[state] == mdp.action_mask[state]).all()
        for action in range(mdp.n_actions):
            assert summed(found.outcomes(state, action)) == pytest.approx(
                summed(mdp.outcomes(state, action)), abs=1e-13
            )


def coordinates():
    return gym.make("ExactFrozenLake-v0", observation="coordinates")


def image():
    return gym.make("ExactFrozenLake-v0", observation="image")


def as_dict(env):
    space = spaces.Dict(row=spaces.Discrete(4), column=spaces.Discrete(4), unused=spaces.Discrete(2))
    return wrappers.TransformObservation(env, lambda s: {"row": s // 4, "column": s % 4, "unused": 0}, space)


SAME_PROBLEM = {
    "Flatten": lambda: wrappers.FlattenObservation(lake()),
    "Flatten a Dict": lambda: wrappers.FlattenObservation(as_dict(lake())),
    "Filter": lambda: wrappers.FilterObservation(as_dict(lake()), ["row", "column"]),
    "Dtype": lambda: wrappers.DtypeObservation(coordinates(), np.float64),
    "Reshape": lambda: wrappers.ReshapeObservation(coordinates(), (2, 1)),
    "Rescale": lambda: wrappers.RescaleObservation(coordinates(), np.float32(0), np.float32(5)),
    "Discretize": lambda: wrappers.DiscretizeObservation(coordinates(), bins=8),
    "Grayscale": lambda: wrappers.GrayscaleObservation(image()),
    "AddRender": lambda: wrappers.AddRenderObservation(gym.make("ExactFrozenLake-v0", render_mode="rgb_array")),
    "FrameStack": lambda: wrappers.FrameStackObservation(lake(), 3),
    "Delay": lambda: wrappers.DelayObservation(lake(), 1),
    "TransformAction": lambda: wrappers.TransformAction(lake(), lambda a: 2 - a, spaces.Discrete(4, start=-1)),
    "Autoreset": lambda: wrappers.Autoreset(lake()),
    "RecordEpisodeStatistics": lambda: gym.Wrapper(wrappers.RecordEpisodeStatistics(lake())),
}
OTHER_PROBLEM = {
    "Sticky": lambda: wrappers.StickyAction(lake(), 0.25, (1, 2)),
    "Repeat": lambda: wrappers.RepeatAction(lake(max_episode_steps=15), 2),
    "MaxAndSkip": lambda: wrappers.MaxAndSkipObservation(wrappers.FlattenObservation(lake(max_episode_steps=12)), 2),
    "ClipReward": lambda: wrappers.ClipReward(lake(), 0.01, 0.5),
    "TransformReward": lambda: wrappers.TransformReward(lake(), lambda r: 3 * r - 0.1),
    "TimeAware": lambda: wrappers.TimeAwareObservation(lake(max_episode_steps=20)),
}


@pytest.mark.parametrize("name", SAME_PROBLEM)
def test_a_stock_wrapper_that_keeps_the_problem(name):
    assert solve(SAME_PROBLEM[name](), 0.99).value == pytest.approx(LAKE_OPTIMUM)


@pytest.mark.slow
@pytest.mark.parametrize("name", SAME_PROBLEM | OTHER_PROBLEM)
def test_a_stock_wrapper_against_real_play(name):
    env = (SAME_PROBLEM | OTHER_PROBLEM)[name]()

    def policy(observation):
        numbers = spaces.flatten(env.observation_space, observation).astype(float)[:2_000]
        return env.action_space.start + (1, 2, 1)[int(numbers @ np.arange(len(numbers)) * 3) % 3]

    score = evaluate(policy, env)
    assert score.exact
    assert_mean_is(
        real_returns(lambda seen, _: policy(seen), env, 300 if name == "AddRender" else 3_000), score.episode_return
    )


def test_sticky_actions_on_the_clipped_cliff_as_written_by_hand():
    table = gym.make("CliffWalking-v1").unwrapped.P

    def outcomes(state, action):
        cell, last = state
        mix = [(1.0, action)] if last is None else [(0.75, action), (0.25, last)]
        return [(p, (s, taken), max(r, -10), ends) for p, taken in mix for _, s, r, ends in table[cell][taken]]

    env = wrappers.ClipReward(wrappers.StickyAction(gym.make("CliffWalking-v1"), 0.25), -10, 0)
    assert solve(env, 0.99).value == pytest.approx(
        solve(MDP.from_function(outcomes, (36, None), 4), 0.99).value, rel=1e-12
    )
    assert "states look like another" in repr(evaluate(solve("CliffWalking-v1"), env))


@pytest.mark.slow
def test_fickle_taxi_against_real_play():
    env, policy = gym.make("Taxi-v4", fickle_passenger=True), solve("Taxi-v4").policy
    score = evaluate(policy, env)
    assert abs(score.episode_return - evaluate(policy, "Taxi-v4").episode_return) > 0.05
    assert_mean_is(real_returns(lambda seen, _: policy[seen], env, 10_000), score.episode_return)


@pytest.mark.slow
def test_minigrid():
    pytest.importorskip("minigrid")
    env = gym.make("MiniGrid-Empty-5x5-v0")
    assert solve(env, 1).value == pytest.approx(1 - 0.9 * 5 / 100)
    assert (
        get_mdp(env).observations[int(get_mdp(env).start.argmax())]["image"].tolist()
        == env.reset()[0]["image"].tolist()
    )
    with pytest.raises(NoExactModel, match="step_count cannot be ignored"):
        tabulate(env, ignore=["step_count"])


@pytest.mark.slow
def test_minigrids_random_layouts_are_as_frequent_as_in_play():
    pytest.importorskip("minigrid")
    env = gym.make("MiniGrid-DoorKey-5x5-v0", max_steps=2)
    mdp = get_mdp(env)
    observation_ids = [mdp.observations.id_of(env.reset(seed=seed)[0]) for seed in range(4_000)]
    expected = np.bincount(mdp.observations.observation_ids, mdp.start)
    for look in np.flatnonzero(expected):
        assert_mean_is(np.equal(observation_ids, look) * 1.0, expected[look])


def test_the_shop_and_its_twin(tmp_path):
    env = wrappers.TimeLimit(Shop(), 30)
    twin = tabulate(env)
    assert (twin.observation_space, twin.action_space, time_limit(twin)) == (
        env.observation_space,
        env.action_space,
        30,
    )
    assert solve(twin, 0.9).v == pytest.approx(solve(shop_by_hand(), 0.9).v, rel=1e-13)
    agent = QLearning(twin, seed=0).learn(1_000)
    assert agent.driver == "compiled"
    assert evaluate(agent, env).figures() == evaluate(agent, pickle.loads(pickle.dumps(twin))).figures()


class Countdown(gym.Env):
    """Pays its action, -1 or 0, and cuts itself off at step 50. Its P knows nothing of that."""

    observation_space = spaces.Dict(lit=spaces.MultiBinary(2), pair=spaces.Tuple([spaces.Discrete(2)] * 2))
    action_space = spaces.Discrete(2, start=-1)

    def reset(self, *, seed=None, options=None):
        self.time = 0
        return self.observe(), {}

    def step(self, action):
        self.time += 1
        return self.observe(), action + 2, False, self.time == 50, {}

    def observe(self):
        return {"lit": np.int8([self.time % 2, 1]), "pair": (0, int(self.time > 9))}


def test_an_envs_own_truncation_ends_its_model_and_is_kept_by_its_twin(tmp_path):
    assert solve(Countdown(), 1).value == evaluate(lambda seen: 0, Countdown(), 1, episodes=2).value == 100
    get_mdp(Countdown()).save(tmp_path / "model.zip")
    twin, env = gym.make("Tabular-v0", mdp=tmp_path / "model.zip"), Countdown()
    assert (twin.observation_space, twin.action_space) == (env.observation_space, env.action_space)
    np.testing.assert_equal(twin.reset()[0], env.reset()[0])
    twins = gym.make_vec("Tabular-v0", 1, mdp=tmp_path / "model.zip")
    twins.reset()
    for _ in range(50):
        np.testing.assert_equal(twin.step(-1)[:4], expected := env.step(-1)[:4])
        assert [each[0] for each in twins.step(np.array([-1]))[1:4]] == list(expected[1:])


@pytest.mark.parametrize("how", ["truncated", "_elapsed_steps"])
def test_a_wrapper_that_heeds_the_time_limit(how):
    class Deadline(gym.Wrapper):
        def step(self, action):
            observation, reward, terminated, truncated, info = self.env.step(action)
            is_late = truncated if how == "truncated" else self.env._elapsed_steps == 5
            return observation, reward - 10 * is_late, terminated, truncated, info

    env = Deadline(lake(max_episode_steps=5))
    assert evaluate([3] * 16, env).episode_return == pytest.approx(-10)
    assert evaluate([3] * 16, env, episodes=5).episode_return == -10
    assert evaluate([3] * 16, tabulate(env)).episode_return == pytest.approx(-10)


def test_masks_are_kept_and_a_masked_action_does_what_the_simulator_does():
    assert get_mdp(StrictShop()).action_mask.tolist() == [[1, 1, 1], [1, 1, 0], [1, 0, 0]]

    class Eager:
        def predict(self, observation, deterministic):
            return 2, None

    env = wrappers.TimeLimit(StrictShop(fine=7), 10)
    score = evaluate(Eager(), env)
    assert score.exact
    assert_mean_is(real_returns(lambda *_: 2, env, 2_000), score.episode_return)
    with pytest.raises(ValueError, match="no room"):
        evaluate(Eager(), StrictShop())


class Logged(Shop):
    def reset(self, **options):
        self.log, self.stats = [], {"steps": 0}
        return super().reset(**options)

    def step(self, action):
        self.log.append(action)
        self.stats["steps"] += 1
        observation, reward, *ends, _ = super().step(action)
        return observation, reward * self.worth(), *ends, {"length": len(self.log)}

    def worth(self):
        return 1


def test_what_has_no_effect_can_be_ignored():
    assert check_model(shop_by_hand(), tabulate(Logged(), ignore=["log", "stats.steps"]))


@pytest.mark.parametrize(
    "worth",
    [
        lambda env: 1 + (len(env.log) > 200),
        lambda env: 1 + (env.stats["steps"] > 100_000),
        lambda env: 1 + (env.log[-3:] == [2, 1, 0]),
    ],
)
def test_an_ignored_attribute_that_matters_is_an_error(worth):
    with pytest.raises(NoExactModel, match="cannot be ignored"):
        tabulate(type("Sly", (Logged,), {"worth": worth})(), ignore=["log", "steps"])


class Counted(Shop):
    steps = 0

    def step(self, action):
        Counted.steps += 1
        return super().step(action)


@pytest.mark.slow
def test_a_count_outside_the_env_is_no_obstacle():
    assert check_model(shop_by_hand(), Counted())
    assert Counted.steps == 0


@pytest.mark.slow
@pytest.mark.parametrize(
    ("first_stock", "cause"),
    [
        (lambda env: 0, None),
        (lambda env: getattr(env, "stock", 0), "stock"),
        (lambda env: env.episodes % 2, "episodes"),
        (lambda env: int(env.episodes > 1_000), "episodes"),
    ],
)
def test_an_episode_may_not_depend_on_earlier_ones(first_stock, cause):
    class Carrying(Shop):
        episodes = 0

        def reset(self, **options):
            self.episodes += 1
            self.stock = first_stock(self)
            return self.stock, {}

    if cause is None:
        assert check_model(shop_by_hand(), Carrying())
    else:
        with pytest.raises(NoExactModel, match=f"depend on earlier ones.*{cause}"):
            get_mdp(Carrying())


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: gym.make("CartPole-v1"), "cartpole.py.*draw from uniform"),
        (lambda: gym.make("Pendulum-v1"), "not Discrete"),
        (lambda: wrappers.NormalizeReward(lake()), "return_rms"),
        (
            lambda: OneStep(lambda env: next(env.feed), feed=(number for number in itertools.count())),
            "feed holds a generator",
        ),
        (lambda: OneStep(lambda env: next(env.feed), feed=iter(range(10**9))), "feed holds a range_iterator"),
        (
            lambda: gym.make_vec(
                "FrozenLake-v1", 2, "sync", wrappers=[lambda env: wrappers.StickyAction(env, random.random())]
            ),
            "differ",
        ),
    ],
)
def test_a_refusal_names_its_cause(make, cause):
    with pytest.raises(NoExactModel, match=cause):
        get_mdp(make())


def test_the_progress_line_gives_the_time_left(monkeypatch, capsys):
    assert time_left(seconds=2, done=100, found=50, waiting=500) == "about 20 s left"  # 500 + 250 + ... at 50 a second
    assert time_left(seconds=2, done=100, found=150, waiting=500).startswith("at least 10 s left")
    monkeypatch.setattr("rl_envs.extraction.search.progress.QUIET_SECONDS", 0)
    get_mdp(Shop(room=301))
    assert re.search(r"Exploring Shop: \d+ of the \d+ states found so far, \d+ s; .* s left", capsys.readouterr().err)


def test_a_long_corridor_is_not_taken_for_growth():
    class Corridor(Shop):
        def step(self, action):
            self.stock = max(min(self.stock + action - 1, self.room), 0)
            return self.stock, 0.0, False, False, {}

    assert get_mdp(Corridor(room=12_000)).n_states == 12_001


def test_too_many_states():
    with pytest.raises(NoExactModel, match=r"more than 100 states, in which stock .*max_states"):
        get_mdp(Shop(room=500), max_states=100)


def test_data_that_is_only_read_and_a_large_grid_that_is_written():
    prices = pd.DataFrame({"price": [2.0, 5.0]}, index=["low", "high"])
    env = OneStep(lambda env: env.prices.loc["high", "price"], prices=prices, lock=threading.Lock())
    assert reward_law(get_mdp(env)) == {5: 1}

    class Lights(gym.Env):
        observation_space, action_space = spaces.Discrete(2), spaces.Discrete(2)

        def __init__(self, grid):
            self.grid = grid

        def reset(self, *, seed=None, options=None):
            self.grid[50][50] = 0
            return 0, {}

        def step(self, action):
            self.grid[50][50] ^= action
            return int(self.grid[50][50]), float(self.grid[50][50]), False, False, {}

    for grid in (np.zeros((200, 200), int), [[0] * 100 for _ in range(100)]):
        assert solve(Lights(grid), 0.5).q.tolist() == [[1, 2], [2, 1]]
        assert type(grid[50]) is type(grid)
        grid[50][50] = 1


def test_the_env_is_left_as_it_was_in_the_middle_of_an_episode(tmp_path):
    def play(disturb):
        env = Monitor(wrappers.StickyAction(lake(), 0.3), str(tmp_path / str(disturb)))
        seen = [env.reset(seed=1)[0]]
        for step in range(60):
            if disturb and step in (0, 3):
                get_mdp(env), evaluate([1] * 16, env, episodes=3)
            *result, _ = env.step(step % 4)
            seen += [result, env.reset()[0] if result[2] else None]
        return seen, env.get_episode_lengths(), len((tmp_path / f"{disturb}.monitor.csv").read_text().splitlines())

    assert play(True) == play(False)


def test_an_env_is_explored_once_and_again_after_a_change():
    env = Shop(price=3.5)
    with mock.patch.object(finding, "explore", wraps=finding.explore) as explore:
        first = solve(env, 0.9).value
        QLearning(env, seed=0).learn(100)
        assert evaluate(solve(env, 0.9), Shop(price=3.5)).value == pytest.approx(first)
        assert get_mdp(make_vec_env(lambda: Shop(price=3.5), 3)).n_states == 5
        assert explore.call_count == 1
        env.price = 6
        assert solve(env, 0.9).value == pytest.approx(solve(shop_by_hand(price=6), 0.9).value)


def test_a_class_that_is_patched_is_not_known(monkeypatch):
    step = FrozenLakeEnv.step

    def doubled(env, action):
        observation, reward, *rest = step(env, action)
        return observation, 2 * reward, *rest

    monkeypatch.setattr(FrozenLakeEnv, "step", doubled)
    assert solve(lake(), 0.99).value == pytest.approx(2 * LAKE_OPTIMUM)
    assert QLearning(lake()).learn(10).driver == "python"


def test_known_wrappers_over_a_known_model_need_no_exploring():
    env = wrappers.FlattenObservation(wrappers.ClipReward(gym.make("CliffWalkingSlippery-v1"), -5, -2))
    with mock.patch.object(finding, "explore", side_effect=AssertionError):
        mdp = get_mdp(env)
    assert check_model(mdp, gym.Wrapper(env)).exact


def test_the_smallest_time_limit_counts():
    assert time_limit(wrappers.TimeLimit(lake(), 500)) == 100


def test_a_mistake_in_an_explored_state_says_what_the_agent_saw():
    env = wrappers.TransformObservation(Shop(), lambda stock: np.array([stock + 10]), spaces.Box(10, 14, (1,), int))
    assert "state 0 (seen as [10])" in repr(diagnose(lambda seen: 0, env))
