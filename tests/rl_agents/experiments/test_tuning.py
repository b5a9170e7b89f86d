"""Tuning finds the best setting, on its own seeds, with one budget for all."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from rl_agents import Between, FastDQN, OneOf, QLearning, compare, evaluate, load_results, tune
from rl_agents.experiments.tuning import trial_score
from tests.helpers import quick_compare, without_outputs

LAKE, MAZE = "ExactFrozenLake-v0", "LectureMaze-v0"


class Fixed:
    """It takes one action everywhere."""

    def __init__(self, env, gamma, seed, action=0):
        self.action = action

    def learn(self, total_timesteps):
        pass

    def predict(self, observation, deterministic=False):
        return self.action, None


def quick_tune(*args, **options):
    with ThreadPoolExecutor(1) as executor:
        return tune(*args, **{"executor": executor, "progress_bar": False, "seeds": 2} | options)


@pytest.mark.slow
def test_it_finds_the_best_value_of_a_setting():
    values = [evaluate([action] * 16, LAKE).value for action in range(4)]
    found = quick_tune(LAKE, Fixed, 12, ranges={"action": OneOf(0, 1, 2, 3)}, total_timesteps=1, checkpoints=1)
    assert found.settings == {"action": np.argmax(values)}
    assert found.trials["score"].max() == pytest.approx(max(values))
    assert found.results.summary()["value"].tolist() == pytest.approx([max(values), values[0]])


def test_the_bad_runs_count():
    steady, risky = np.full((8, 1), 0.7), np.array([[1.0]] * 6 + [[0.0]] * 2)
    assert risky.mean() > steady.mean()
    assert trial_score(steady) > trial_score(risky)
    assert (
        trial_score(np.array([[1.0, 1.0]])) > trial_score(np.array([[0.0, 1.0]])) > trial_score(np.array([[1.0, 0.5]]))
    )


@pytest.mark.slow
@without_outputs()
def test_a_study_resumes_and_does_not_depend_on_the_workers(tmp_path):
    def runs():
        return {path: path.stat().st_mtime_ns for path in tmp_path.glob("runs/*/*")}

    first, before = quick_tune(LAKE, "q-learning", 8, total_timesteps=2_000, out=tmp_path), runs()
    assert quick_tune(LAKE, "q-learning", 8, total_timesteps=2_000, out=tmp_path).settings == first.settings
    assert runs() == before
    longer = quick_tune(LAKE, "q-learning", 12, total_timesteps=2_000, out=tmp_path)
    assert longer.trials[:8].equals(first.trials)
    assert before.items() < runs().items()
    assert tune(LAKE, "q-learning", 8, total_timesteps=2_000, workers=2, seeds=2).trials.equals(first.trials)
    by_hand = QLearning(LAKE, seed=1, **first.settings).learn(2_000)
    assert evaluate(by_hand, LAKE).value == first.results.final["value"][1]


@pytest.mark.slow
def test_compare_gives_each_agent_the_same_trials_on_other_seeds(tmp_path):
    agents = [{"name": "sarsa", "settings": {"epsilon": 0.3}}, "fast-dqn", {"name": "dqn", "seeds": 1}, "random"]
    reported = [0, 1_000_001]
    quick_compare([LAKE, MAZE], agents, seeds=reported, tune=3, total_timesteps=600, out=tmp_path)
    results = load_results(tmp_path)
    for env, entry in results.manifest["envs"].items():
        assert [len(each["tuning"]["trials"]) for each in entry["agents"].values() if "tuning" in each] == [3] * 3
        assert results.tuned_settings(env, "dqn") == results.tuned_settings(env, "fast-dqn") != {}
        assert entry["agents"]["sarsa"]["settings"]["epsilon"] == "0.3"
    used = {entry["folder"] for env in results.manifest["envs"].values() for entry in env["agents"].values()}
    for folder in {path.name for path in tmp_path.glob("runs/*")} - used:
        assert not results.store.runs(folder, reported)
    chosen = FastDQN.load(results.agent_file(LAKE, "fast-dqn", 0))
    assert chosen.target_update_interval == results.tuned_settings(LAKE, "fast-dqn")["target_update_interval"]
    assert "Left as given: random" in " ".join(repr(results).split())


def test_what_cannot_be_tuned_is_named():
    with pytest.raises(ValueError, match="no setting to tune"):
        quick_tune(LAKE, "random")
    with pytest.raises(ValueError, match="learning_rate must be at most 1"):
        quick_tune(LAKE, "q-learning", ranges={"learning_rate": Between(2.0, 3.0)})
    with pytest.raises(ValueError, match="tune must be"):
        compare(LAKE, "q-learning", tune=-1)


@pytest.mark.slow
def test_settings_that_diverge_lose():
    agent = {"name": "fast-dqn", "settings": {"learning_starts": 0}}
    found = quick_tune(MAZE, agent, 8, ranges={"learning_rate": OneOf(1e30, 1e-3)}, total_timesteps=200)
    assert found.trials["score"].min() == -np.inf
    assert found.settings["learning_rate"] != 1e30
