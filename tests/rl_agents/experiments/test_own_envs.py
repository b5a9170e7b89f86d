"""`compare` on users' simulators and wrappers."""

import inspect
import random
import subprocess
from functools import partial
from unittest import mock

import gymnasium as gym
import pandas as pd
import pytest
from gymnasium.wrappers import StickyAction, TimeLimit, TransformReward
from stable_baselines3.common.monitor import Monitor

from rl_agents import QLearning, RunsFailed, compare, compare_file, evaluate, solve
from rl_envs import tabulate
from rl_envs.extraction import finding
from tests import simulators
from tests.helpers import command, quick_compare, scores
from tests.simulators import Shop, StrictShop, shop_by_hand

FILE = """
agents = ["q-learning"]
seeds = 2
total_timesteps = 500
checkpoints = 2

[[envs]]
id = "tests.simulators:Shop"
label = "shop"
options = { price = 4, max_episode_steps = 20 }
wrappers = [{ name = "StickyAction", options = { repeat_action_probability = 0.25 } }]
"""


def sticky_shop():
    return StickyAction(TimeLimit(Shop(price=4), 20), 0.25)


@pytest.mark.slow
def test_a_class_a_factory_an_instance_and_a_file_give_the_same_runs(tmp_path):
    (tmp_path / "shop.toml").write_text(FILE)
    expected = compare_file(tmp_path / "shop.toml", workers=1)
    by_hand = evaluate(QLearning(tabulate(sticky_shop()), seed=1).learn(500), sticky_shop())
    assert expected.final["regret"][1] == by_hand.regret
    assert "states look like another" in repr(expected)
    wrappers = [partial(TimeLimit, max_episode_steps=20), lambda env: StickyAction(env, 0.25)]
    for env, given in ((partial(Shop, price=4), wrappers), (sticky_shop, []), (Monitor(sticky_shop()), [])):
        found = quick_compare({"id": env, "label": "shop"}, "q-learning", wrappers=given, seeds=2, total_timesteps=500)
        assert scores(found) == scores(expected)


@pytest.mark.slow
def test_an_instance_keeps_its_map_and_its_closures_in_the_workers():
    base = gym.make("FrozenLake-v1", map_name=None)
    env = TransformReward(base, lambda reward: reward + (base.unwrapped.s == 1))
    final = compare([env], ["planner"], seeds=1, checkpoints=1, workers=1).final
    assert final[["value", "regret"]].values.tolist() == [[solve(env).value, 0]]


def test_an_env_that_is_another_each_time_is_refused():
    with pytest.raises(ValueError, match="another problem each time"):
        quick_compare({"id": "FrozenLake-v1", "options": {"map_name": None}}, "planner")
    with pytest.raises(RunsFailed, match="another problem than the experiment's"):
        quick_compare(lambda: Shop(price=3 + (random.random() > 0.9)), "planner", seeds=5)  # the trials draw less


@pytest.mark.slow
def test_a_simulator_is_explored_once_and_its_twin_trains_too():
    with mock.patch.object(finding, "explore", wraps=finding.explore) as explore:
        results = quick_compare(partial(Shop, price=7), ["q-learning", "a2c"], seeds=3, total_timesteps=20)
    assert explore.call_count == 1
    assert results.final["optimal_value"][0] == pytest.approx(solve(shop_by_hand(price=7)).value)
    twin = tabulate(TimeLimit(Shop(), 20))
    by_hand = evaluate(QLearning(twin, seed=0).learn(20_000), Shop())
    assert quick_compare(twin, "q-learning", seeds=1).final["regret"][0] == by_hand.regret


@pytest.mark.slow
def test_a_network_that_ignores_the_masks_pays_the_simulators_fine(tmp_path):
    env = {"id": StrictShop, "options": {"fine": 50, "max_episode_steps": 10}}
    results = quick_compare(
        env, ["a2c", "maskable-ppo"], seeds=2, total_timesteps=20, deterministic=False, out=tmp_path
    )
    blind, masked = results.summary().to_dict("records")
    assert blind["value_low"] <= blind["value"] < 0 < masked["value"]
    assert blind["scoring"] == masked["scoring"] == "exact"


def test_an_agent_with_a_memory_is_sampled_and_the_table_says_why():
    class Alternating:
        def __init__(self, env, gamma, seed): ...

        def learn(self, total_timesteps): ...

        def predict(self, observation, state=None, deterministic=False):
            return int(not state), not state

    results = quick_compare("RiverSwim-v0", Alternating, seeds=2, episodes=5, gamma=0.5)
    assert "Alternating is sampled on RiverSwim-v0, since the agent has no policy table" in " ".join(
        repr(results).split()
    )


@pytest.mark.slow
def test_a_module_and_a_data_file_beside_the_experiment(tmp_path):
    (lab := tmp_path / "lab").mkdir()
    (lab / "price.txt").write_text("7")
    (tmp_path / "price.txt").write_text("1")
    (lab / "priced.py").write_text(
        inspect.getsource(simulators) + "\ndef make(prices):\n    return Shop(price=float(open(prices).read()))\n"
    )
    (lab / "shop.toml").write_text(
        'agents = ["planner"]\nseeds = 1\n[[envs]]\nid = "priced:make"\noptions = {prices = "price.txt"}\n'
    )
    subprocess.run(command("compare", "lab/shop.toml", "--out", "out", "--workers", 1), cwd=tmp_path, check=True)
    best = pd.read_csv(tmp_path / "out" / "results.csv")["optimal_value"][0]
    assert best == pytest.approx(solve(shop_by_hand(price=7)).value)


@pytest.mark.slow
def test_the_report_says_what_the_agent_saw_in_an_explored_state(tmp_path):
    quick_compare(lambda: StickyAction(Shop(), 0.25), "random", seeds=1, total_timesteps=10, out=tmp_path)
    assert "seen as 0" in (tmp_path / "report.html").read_text(encoding="utf-8")
