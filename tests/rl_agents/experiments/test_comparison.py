"""What `compare` measures, and what it keeps."""

import os
import zipfile
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
from stable_baselines3 import PPO

from rl_agents import QLearning, RunsFailed, compare, evaluate, load_results, make_agent, preset
from rl_envs import get_mdp
from tests.helpers import quick_compare, scores, without_outputs

MAZE, LAKE = "LectureMaze-v0", "ExactFrozenLake-v0"
SMALL_PPO = {"name": "ppo", "preset": False, "settings": {"n_envs": 2, "n_steps": 50, "batch_size": 50, "n_epochs": 2}}


def stored(folder):
    return {path: path.stat().st_mtime_ns for path in folder.glob("runs/*/*")}


def test_a_run_is_the_one_that_a_user_would_do_by_hand():
    results = quick_compare(LAKE, "q-learning", seeds=[4], total_timesteps=5_000, gamma=0.9)
    by_hand = QLearning(LAKE, gamma=0.9, seed=4, **preset("q-learning", LAKE)).learn(5_000)
    assert results.frame["timesteps"].tolist() == [0, 2_500, 5_000]
    assert results.final[["value", "regret", "episode_return"]].iloc[0].to_dict() == evaluate(by_hand, LAKE).figures()
    assert (QLearning.load(results.agent_file(LAKE, "q-learning", 4)).q == by_hand.q).all()


def test_sb3_gets_the_budget_and_no_more():
    results = quick_compare(LAKE, SMALL_PPO, seeds=1, total_timesteps=250, deterministic=False, checkpoints=5)
    model = PPO.load(results.agent_file(LAKE, "ppo", 0))
    assert model.num_timesteps == 250
    assert results.frame["timesteps"].tolist() == [0, 50, 100, 150, 200, 250]
    assert (results.frame["value"].diff()[1:] != 0).tolist() == [False, True, False, True, False]
    assert evaluate(model, LAKE, deterministic=False).value == results.final["value"].item()


@pytest.mark.slow
def test_scores_do_not_depend_on_the_workers():
    options = {"envs": LAKE, "agents": ["sarsa", SMALL_PPO], "seeds": 3, "total_timesteps": 300, "deterministic": False}
    expected = scores(compare(**options, checkpoints=2, workers=2))
    for executor in (ThreadPoolExecutor(3), ProcessPoolExecutor(1)):
        with executor:
            assert scores(compare(**options, checkpoints=2, executor=executor)) == expected


@pytest.mark.parametrize("name", ["dqn", "a2c", "qrdqn", "trpo", "maskable-ppo", "recurrent-ppo", "ars"])
def test_every_sb3_algorithm_runs(name):
    final = quick_compare("LectureBoard-v0", name, seeds=1, total_timesteps=60, episodes=2, gamma=0.5).final
    assert final[["timesteps", "scoring"]].values.tolist() == [[60, "sampled" if name == "recurrent-ppo" else "exact"]]


def test_a_table_and_a_network_share_an_env_with_a_view():
    env = {"id": MAZE, "options": {"observation": "coordinates"}}
    results = quick_compare(env, ["planner", SMALL_PPO], seeds=1, total_timesteps=100)
    assert PPO.load(results.agent_file(MAZE, "ppo", 0)).observation_space.shape == (2,)
    assert results.final[["regret", "timesteps"]].values[0].tolist() == [0, 0]


@pytest.mark.slow
def test_an_env_with_no_model_is_sampled_and_labelled_so():
    assert "SE" in repr(quick_compare("CartPole-v1", "random", seeds=2, total_timesteps=10))
    results = quick_compare({"id": "CartPole-v1", "return_range": [0, 500]}, "random", seeds=1, total_timesteps=10)
    row = results.final.iloc[0]
    assert row["episode_return_low"] < 22.2 < row["episode_return_high"]
    assert (row["scoring"], np.isnan(row["regret"]), "sampled" in repr(results)) == ("sampled", True, True)


def test_models_and_made_envs():
    made = gym.make(LAKE, is_slippery=False, max_episode_steps=5)
    final = quick_compare([get_mdp(MAZE), made], "planner", seeds=1, gamma=1).final
    assert final[["value", "episode_return"]].values.tolist() == [[1, 1], [1, 0]]


@pytest.mark.slow
def test_more_seeds_add_only_those_and_a_new_label_none(tmp_path):
    quick_compare(MAZE, "q-learning", seeds=2, out=tmp_path)
    before = stored(tmp_path)
    quick_compare(MAZE, {"name": "q-learning", "label": "renamed"}, seeds=3, out=tmp_path)
    assert {path.name for path, _ in stored(tmp_path).items() - before.items()} == {"seed-2.zip", "seed-2-agent.zip"}
    assert not (tmp_path / "earlier").exists()


@pytest.mark.slow
@pytest.mark.parametrize("change", ["map", "gamma", "steps", "setting", "time limit", "rule"])
@without_outputs()
def test_a_change_neither_reuses_nor_overwrites(change, tmp_path):
    def run(change):
        def rule(q, step):
            q[step.state, step.action] += size

        size = 2.0 if change == "rule" else 1.0
        (tmp_path / "map.txt").write_text("S..G" if change == "map" else "S.G")
        options = {"map_file": tmp_path / "map.txt", "max_episode_steps": 6 if change == "time limit" else 5}
        agent = {
            "name": make_agent(rule),
            "settings": {"compiled": False, "epsilon": 0.2 if change == "setting" else 0.1},
        }
        budget = {"gamma": 0.8 if change == "gamma" else 0.9, "total_timesteps": 20 if change == "steps" else 10}
        return quick_compare({"id": "GridWorld-v0", "options": options}, agent, seeds=1, out=tmp_path, **budget)

    first, before = run(None), stored(tmp_path)
    run(change)
    assert before.items() < stored(tmp_path).items()
    assert scores(load_results(tmp_path / "earlier" / "1")) == scores(first)
    after = stored(tmp_path)
    run(None)
    assert stored(tmp_path) == after


def test_a_file_of_the_users_is_set_aside(tmp_path):
    (tmp_path / "results.csv").write_text("mine")
    quick_compare(MAZE, "random", seeds=1, total_timesteps=10, out=tmp_path)
    assert (tmp_path / "earlier" / "1" / "results.csv").read_text() == "mine"


@pytest.mark.slow
def test_failed_runs_are_reported_and_the_others_finish(tmp_path):
    class Fragile(QLearning):
        def learn(self, *args, **options):
            if self.seed == 1:
                raise KeyError("planted")
            if self.seed == 2:
                os._exit(1)
            return super().learn(*args, **options)

    with pytest.raises(RunsFailed, match=r"(?s)seed 1: KeyError: 'planted'.*seed 2: its worker process died") as caught:
        compare(
            MAZE,
            {"name": Fragile, "settings": {"compiled": False}},
            seeds=5,
            total_timesteps=100,
            out=tmp_path,
            workers=2,
        )
    assert set(pd.read_csv(tmp_path / "results.csv")["seed"]) == {0, 3, 4}
    assert caught.value.results.missing == [(MAZE, "Fragile", 1), (MAZE, "Fragile", 2)]
    assert "Traceback" in next(tmp_path.glob("runs/*/seed-1-failure.txt")).read_text()


def test_an_agent_that_plays_whole_episodes_and_then_fits():
    class Late:
        def __init__(self, env, gamma, seed, files=2):
            self.env, self.action, self.files = env, 0, files

        def learn(self, total_timesteps):
            while total_timesteps > 0:
                self.env.reset(seed=0)
                total_timesteps -= 1
                while not any(self.env.step(3)[2:4]):
                    total_timesteps -= 1
            self.action = 2

        def predict(self, observation, deterministic):
            return self.action, None

        def save(self, path):
            for number in range(self.files):
                Path(f"{path}.{number}").write_text("part")

    with pytest.raises(RunsFailed, match="files=broken.*could not be saved") as caught:
        quick_compare(LAKE, {"name": Late, "sweep": {"files": [2, "broken"]}}, seeds=1, total_timesteps=150)
    results = caught.value.results
    assert results.final["episode_return"].tolist() == pytest.approx([0.031501832])
    assert sorted(zipfile.ZipFile(results.agent_file(LAKE, "Late files=2", 0)).namelist()) == ["agent.0", "agent.1"]


@pytest.mark.parametrize(
    ("extra", "learns_as_it_goes", "expected"),
    [
        (1, False, [0.031501832, 101, "over budget"]),
        (10**9, False, [0, 100, "cut short"]),
        (1, True, [0.031501832, 100, "cut short"]),
    ],
)
def test_a_script_that_outruns_the_budget_is_never_shown_as_normal(extra, learns_as_it_goes, expected):
    class Script:
        def __init__(self, env, gamma, seed):
            self.env, self.action = env, 0

        def learn(self, total_timesteps):
            for _ in range(total_timesteps + extra):
                self.env.reset(), self.env.step(0)
                self.action = 2 * learns_as_it_goes
            self.action = 2

        def predict(self, observation, deterministic):
            return self.action, None

    results = quick_compare(LAKE, Script, seeds=1, total_timesteps=100)
    assert results.final[["episode_return", "timesteps", "ending"]].values[0].tolist() == pytest.approx(expected)
    assert f"Script ({expected[2]})" in repr(results)


def test_two_models_with_labels():
    envs = [{"id": get_mdp(name), "label": name} for name in (MAZE, LAKE)]
    assert quick_compare(envs, "planner", seeds=1).final["value"].round(3).tolist() == [0.936, 0.542]


@pytest.mark.slow
@without_outputs()
def test_runs_in_batches_are_those_done_one_by_one(tmp_path):
    def run(seeds, out=tmp_path):
        return quick_compare(LAKE, "q-learning", seeds=seeds, total_timesteps=2_000, out=out)

    results, alone = run(64), run([41], None)
    assert len(list(tmp_path.glob("runs/*/*"))) == 32
    columns = ["timesteps", "value", "episode_return", "training_return"]
    np.testing.assert_array_equal(results.frame.query("seed == 41")[columns], alone.frame[columns])
    agent = QLearning.load(load_results(tmp_path).agent_file(LAKE, "q-learning", 41))
    np.testing.assert_array_equal(agent.q, QLearning(LAKE, seed=41, **preset("q-learning", LAKE)).learn(2_000).q)
    np.testing.assert_array_equal(agent.q, results.tables(LAKE, "q-learning", 41)["q"])

    next(tmp_path.glob("runs/*/seeds-4-7.zip")).write_bytes(b"")
    next(tmp_path.glob("runs/*/seeds-8-11-agents.zip")).unlink()
    assert [seed for *_, seed in load_results(tmp_path).missing] == [4, 5, 6, 7]
    before = stored(tmp_path)
    again = run(65)
    assert scores(again).startswith(scores(results))
    assert {path.name for path in stored(tmp_path).keys() - before.keys() if "agent" not in path.name} == {
        f"seed-{seed}.zip" for seed in [*range(4, 12), 64]
    }
    assert QLearning.load(again.agent_file(LAKE, "q-learning", 9)).seed == 9


def test_on_the_cliff_sarsa_earns_more_while_it_learns_and_q_learning_finds_the_shorter_way():
    agents = [{"name": name, "settings": {"epsilon": 0.1, "learning_rate": 0.1}} for name in ("q-learning", "sarsa")]
    results = quick_compare("CliffWalking-v1", agents, seeds=10, total_timesteps=60_000, gamma=1)
    assert results.probability_of_improvement("sarsa", "q-learning", "training_return") == 1
    assert results.probability_of_improvement("sarsa", "q-learning") == 0
    by_hand = QLearning("CliffWalking-v1", gamma=1, epsilon=0.1, learning_rate=0.1, seed=0).learn(60_000)
    late = by_hand.episode_returns[by_hand.episode_lengths.cumsum() > 30_000]
    assert results.final["training_return"][0] == pytest.approx(late.mean())


def test_the_training_return_of_an_sb3_agent_is_that_of_its_episodes():
    final = quick_compare(
        {
            "id": "CliffWalking-v1",
            "wrappers": [{"name": "ClipReward", "options": {"min_reward": -1}}],
            "options": {"max_episode_steps": 7},
        },
        "a2c",
        seeds=1,
        total_timesteps=50,
    ).final
    assert final["training_return"].item() == -7
