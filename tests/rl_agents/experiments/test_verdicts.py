"""Differences between agents, and the ways in which they are shown."""

import importlib.util
import shutil
import subprocess

import numpy as np
import pytest
from scipy import stats

from rl_agents import FastPPO, compare, evaluate, load_results, preset
from rl_agents.evaluation.differences import difference
from rl_agents.planning.ranges import Range
from tests.helpers import quick_compare

LAKE, MAZE = "ExactFrozenLake-v0", "LectureMaze-v0"


@pytest.mark.parametrize("seeds", [(range(10), range(10)), (range(100), range(5)), (range(30), range(20, 60))])
def test_the_interval_covers_when_runs_of_one_seed_depend_on_each_other(seeds):
    rng, misses = np.random.default_rng(0), 0
    for _ in range(300):
        luck = rng.random(100)
        first, second = (
            {seed: float(luck[seed] < 0.9) for seed in seeds[0]},
            {seed: luck[seed] ** 4 for seed in seeds[1]},
        )
        found = difference(first, second, Range(0, 1), "value", 0.8, 1)
        misses += not found.low <= 0.9 - 0.2 <= found.high
    assert stats.binomtest(misses, 300, 0.2, alternative="greater").pvalue > 0.5


def test_the_seeds_that_are_advised_would_decide():
    def found(rng, count):
        return difference(
            *(dict(enumerate(rng.random(count) < chance)) for chance in (0.7, 0.5)), Range(0, 1), "value", 0.95, 3
        )

    pilot = difference(
        dict(enumerate([1.0] * 7 + [0.0] * 3)), dict(enumerate([0.0, 1.0] * 5)), Range(0, 1), "value", 0.95, 3
    )
    assert not pilot.is_decided
    rng = np.random.default_rng(0)
    assert np.mean([found(rng, pilot.seeds_needed).is_decided for _ in range(40)]) > 0.5
    assert np.mean([found(rng, pilot.seeds_needed // 5).is_decided for _ in range(40)]) < 0.5


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    agents = [
        {"name": "planner", "seeds": 40},
        {"name": "random", "label": "50% & \\more_{x}", "seeds": 40},
        {"name": "q-learning", "per_env": {MAZE: {"learning_rate": 0}}},
    ]
    return quick_compare([LAKE, MAZE], agents, seeds=3, total_timesteps=2_000, out=tmp_path_factory.mktemp("results"))


@pytest.mark.slow
def test_a_difference_is_corrected_for_all_pairs_on_all_envs(results):
    found = results.difference("planner", "50% & \\more_{x}", env=LAKE)
    truth = 0.542025932 - evaluate(np.full((16, 4), 0.25), LAKE).value
    assert (found.mean, found.comparisons, found.is_decided) == (pytest.approx(truth), 6, True)
    plain = difference(
        dict.fromkeys(range(40), truth), dict.fromkeys(range(40), 0), Range(0, 0.542025932), "value", 0.95, 1
    )
    assert 0 < found.low < plain.low < truth
    with pytest.raises(ValueError, match="say on which env"):
        results.difference("planner", "q-learning")


def test_seeds_per_agent_and_settings_per_env(results):
    assert load_results(results.store.path).summary()["seeds"].tolist() == [40, 40, 3] * 2
    assert [results.tables(env, "q-learning", 0)["q"].any() for env in (LAKE, MAZE)] == [True, False]
    with pytest.raises(ValueError, match="Did you mean 'LectureMaze-v0'"):
        quick_compare(MAZE, {"name": "sarsa", "per_env": {"LectureMaze": {}}})


def test_the_table_and_the_report_open_with_the_verdict(results):
    lines = repr(results).splitlines()
    assert lines[0] == f"On {LAKE}, by mean value:"
    assert lines[1].startswith("  planner is ahead of 50% & \\more_{x} by 0.53 [")
    assert lines[2] == "  There are too few seeds of q-learning to tell."
    few = repr(quick_compare(LAKE, ["planner", "random"], seeds=3, total_timesteps=1)).splitlines()[1]
    assert few.startswith("  These seeds cannot tell planner from random: +0.53 [")
    assert few.endswith("About 10 each would.")
    report = (results.store.path / "report.html").read_text()
    assert report.index("planner is ahead of 50% &amp;") < report.index("<table")
    assert (results.store.path / "curves.pdf").read_bytes().startswith(b"%PDF")
    assert "<svg" in (results.store.path / "curves.svg").read_text()


def test_latex(results, tmp_path):
    assert r"{50\% \& \textbackslash{}more\_\{x\}" in results.to_latex()
    results = quick_compare(LAKE, ["random", {"name": "sarsa", "label": "SARSA(\N{GREEK SMALL LETTER LAMDA})"}])
    assert r"SARSA($\lambda$)" in results.to_latex()
    if shutil.which("pdflatex"):
        page = r"\documentclass{article}\usepackage{booktabs}\begin{document}" + results.to_latex() + r"\end{document}"
        (tmp_path / "tables.tex").write_text(page)
        subprocess.run(["pdflatex", "-halt-on-error", "tables.tex"], cwd=tmp_path, check=True, stdin=subprocess.DEVNULL)
        assert "Overfull" not in (tmp_path / "tables.log").read_text("latin-1")


def test_a_fast_agents_run_is_the_one_that_a_user_would_do_and_keeps_to_the_budget():
    settings = preset("fast-ppo", LAKE) | {"n_steps": 32}
    results = quick_compare(LAKE, {"name": "fast-ppo", "settings": settings}, seeds=32, total_timesteps=1_024)
    by_hand = FastPPO(LAKE, seed=21, **settings).learn(1_024)
    np.testing.assert_array_equal(
        FastPPO.load(results.agent_file(LAKE, "fast-ppo", 21)).actor.parameters, by_hand.actor.parameters
    )
    assert quick_compare(LAKE, "fast-ppo", seeds=1, total_timesteps=301).frame["timesteps"].tolist() == [0, 144, 296]


@pytest.mark.slow
@pytest.mark.parametrize("has_sb3", [True, False])
def test_the_default_agents(has_sb3, monkeypatch, capsys):
    find = importlib.util.find_spec
    monkeypatch.setattr(
        importlib.util,
        "find_spec",
        lambda name, *more: find(name, *more) if has_sb3 or "baselines" not in name else None,
    )
    counts = dict(compare(MAZE, total_timesteps=16, checkpoints=1).summary()[["agent", "seeds"]].values)
    assert counts == dict.fromkeys(["q-learning", "fast-dqn", "fast-ppo"], 100) | dict.fromkeys(
        ["dqn", "ppo"] * has_sb3, 3
    )
    assert ("sb3 extra" in capsys.readouterr().err) != has_sb3


def test_a_default_agent_that_does_not_fit_is_left_out(capsys):
    results = quick_compare("ExactBlackjack-v0", None, seeds=1, total_timesteps=16)
    assert results.agents == ["q-learning", "fast-dqn", "fast-ppo"]
    assert "Leaving out agents[3] (dqn)" in capsys.readouterr().err


def test_odd_scores_get_true_sentences():
    lost = quick_compare("CliffWalking-v1", ["q-learning", "sarsa"], seeds=1, gamma=1, total_timesteps=1)
    assert "cannot be compared, since both have runs with an infinite score" in repr(lost)
    twins = quick_compare("CartPole-v1", ["random", {"name": "random", "label": "same"}], seeds=1, total_timesteps=1)
    assert "did equally well in these runs. That proves nothing" in repr(twins)


def test_a_few_lucky_seeds_do_not_lead_the_ranking():
    agents = [{"name": "planner", "seeds": 1}, {"name": "q-learning", "seeds": 30}]
    results = quick_compare([MAZE, LAKE], agents, total_timesteps=10_000)
    shares = results.overall().set_index("agent")["near_optimal"]
    assert shares["planner"] > shares["q-learning"]
    ranking = repr(results).partition("All envs")[2]
    assert ranking.index("\nq-learning") < ranking.index("\nplanner")
