"""`compare` trains our agents on a simulator's twin, unless something needs real steps."""

from functools import partial

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.wrappers import StickyAction, TimeLimit, TransformObservation, TransformReward
from stable_baselines3.common.monitor import Monitor

from rl_agents import DynaQ, QLearning, RandomAgent, evaluate, make_agent
from rl_agents.experiments.plan import prepare
from rl_agents.experiments.spec import Experiment
from rl_envs import tabulate
from tests.helpers import quick_compare, without_outputs
from tests.simulators import Shop, StrictShop, assert_mean_is


class Closing(StrictShop):
    """It has masks, and truncates some episodes by itself."""

    def step(self, action):
        *result, _, info = super().step(action)
        return *result, bool(self.np_random.random() < 0.1), info


class Overflowing(Shop):
    """An episode terminates with an observation that is outside the space."""

    def step(self, action):
        stock, *result = super().step(action)
        return (99, -5.0, True, False, {}) if stock == 3 else (stock, *result)


class Unexplorable(gym.Env):
    """Its model is its own table, which can only be checked by samples."""

    observation_space, action_space = spaces.Discrete(1), spaces.Discrete(1)
    P = {0: {0: [(1.0, 0, 1.0, True)]}}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return 0, {}

    def step(self, action):
        return 0, float(np.isfinite(np.sin(self.np_random.standard_cauchy()))), True, False, {}


class Curious(QLearning):
    def after_learning(self):
        self.last_stock = self.env.unwrapped.stock


def rule(q, step):
    q[step.state, step.action] += 1


def seen_as(env, space, observe):
    return TimeLimit(TransformObservation(env, observe, space), 20)


DICT = spaces.Dict(stock=spaces.MultiDiscrete([5]), level=spaces.Box(0, 1, (1,)))
SIMULATORS = {
    "look-alikes in a Box": lambda: seen_as(Shop(), spaces.Box(0, 1, (1,)), lambda s: np.float32([s > 1])),
    "truncated, with masks, in a Dict": lambda: seen_as(
        Closing(fine=1), DICT, lambda s: {"stock": np.array([s]), "level": np.float32([s / 4])}
    ),
    "ends outside a MultiDiscrete": lambda: seen_as(Overflowing(), spaces.MultiDiscrete([5]), lambda s: np.array([s])),
}


def on_twin(env, agents):
    plan = prepare(Experiment.checked({"envs": [env], "agents": agents}), "")
    (entry,) = plan.manifest["envs"].values()
    return [label for label, agent in entry["agents"].items() if agent["on_twin"]]


@pytest.mark.parametrize("make", SIMULATORS.values(), ids=SIMULATORS)
@pytest.mark.parametrize("kind", [QLearning, DynaQ])
def test_any_twin_trains_compiled_and_as_in_python(kind, make):
    fast, slow = (kind(tabulate(make()), seed=0, compiled=each).learn(500) for each in (True, False))
    assert (fast.driver, slow.driver) == ("compiled", "python")
    np.testing.assert_equal(*([agent.q, agent.episode_returns] for agent in (fast, slow)))


@pytest.mark.parametrize("make", SIMULATORS.values(), ids=SIMULATORS)
def test_a_run_is_on_the_twin_and_its_agent_works_on_the_simulator(make):
    results = quick_compare({"id": make, "label": "shop"}, "q-learning", seeds=2, total_timesteps=500)
    saved = QLearning.load(results.agent_file("shop", "q-learning", 1), env=make())
    np.testing.assert_equal(saved.q, QLearning(tabulate(make()), seed=1).learn(500).q)
    assert evaluate(saved, make()).value == results.final["value"][1]
    assert saved.learn(50, reset_num_timesteps=False).num_timesteps == 550


@without_outputs()
def test_it_says_so_and_real_steps_are_other_runs(tmp_path, capsys):
    def shop():
        return TimeLimit(Shop(), 20)

    for real_steps, env in ((False, tabulate(shop())), (True, shop())):
        options = {"out": tmp_path, "progress_bar": True, "real_steps": real_steps}
        results = quick_compare(shop, "q-learning", seeds=1, total_timesteps=500, **options)
        saved = QLearning.load(results.agent_file("shop", "q-learning", 0))
        np.testing.assert_equal(saved.q, QLearning(env, seed=0).learn(500).q)
        assert ("twin of shop" in repr(results)) == ("twin of shop" in capsys.readouterr().err) != real_steps


def test_it_says_when_the_noise_in_a_reward_is_not_the_simulators():
    def noisy():
        return TransformReward(shop := Shop(), lambda reward: reward + shop.np_random.normal())

    for env in (noisy, Shop):
        results = quick_compare(env, "q-learning", seeds=1, total_timesteps=10)
        assert ("noise has only two values" in " ".join(repr(results).split())) == (env is noisy)


def test_learning_costs_what_it_would_on_the_simulator():
    """A random agent loses, in each episode, the best return less its own."""
    env = TimeLimit(StickyAction(Shop(), 0.25), 5)
    score = evaluate(RandomAgent(env), env)
    results = quick_compare(env, "random", seeds=40, total_timesteps=500, checkpoints=1)
    assert_mean_is(results.final["training_return"], score.episode_return)
    assert_mean_is(results.final["cumulative_regret"] / 100, score.best_episode_return - score.episode_return)


def test_what_needs_real_steps_gets_them(tmp_path):
    ours = ["q-learning", "random", "fast-dqn"]
    assert on_twin(Shop, [*ours, make_agent(rule), Curious, "planner", "a2c"]) == [*ours, "Rule"]
    assert on_twin(partial(StrictShop, fine=1), ours) == ["q-learning", "random"]
    assert on_twin(partial(Closing, fine=1), ours) == ["q-learning"]
    assert on_twin(lambda: Monitor(Shop()), ours) == ours
    assert on_twin(lambda: Monitor(Shop(), str(tmp_path / "log")), ours) == []
    assert on_twin(Unexplorable, ours) == []
