import html.parser

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy import stats

from rl_agents import evaluate, load_results
from rl_agents.plots import plot_learning_curves
from tests.helpers import quick_compare

ENVS = ["ExactFrozenLake-v0", "CliffWalking-v1"]


@pytest.fixture(scope="module")
def results():
    return quick_compare(ENVS, ["q-learning", "planner", "random"], seeds=6, total_timesteps=9_000, checkpoints=3)


def test_normalised_scores(results):
    table = results.to_rliable()
    assert (table["q-learning"].shape, results.to_rliable(over_time=True)["random"].shape) == ((6, 2), (6, 2, 4))
    np.testing.assert_allclose([table["random"], table["planner"] - 1], 0, atol=1e-12)
    uniform = evaluate(np.full((16, 4), 0.25), ENVS[0]).value
    expected = (results.to_rliable("value")["q-learning"][:, 0] - uniform) / (0.542025932 - uniform)
    np.testing.assert_allclose(table["q-learning"][:, 0], expected)
    assert results.overall()["normalised"][0] == pytest.approx(table["q-learning"].mean())
    assert results.overall("iqm")["normalised"][0] == pytest.approx(
        stats.trim_mean(table["q-learning"], 0.25, axis=None)
    )


def test_summary(results):
    returns, row = results.to_rliable("episode_return")["q-learning"][:, 0], results.summary().iloc[0]
    assert 0 <= row["episode_return_low"] < returns.mean() < row["episode_return_high"] <= 0.744190289
    assert (row["episode_return_median"], row["episode_return_standard_error"]) == pytest.approx(
        (np.median(returns), stats.sem(returns))
    )
    assert results.summary()["near_optimal"][1:3].tolist() == [1, 0]
    assert results.summary()["near_optimal_low"][1] == pytest.approx(0.025 ** (1 / 6))
    assert results.summary("iqm")["episode_return"][0] == pytest.approx(stats.trim_mean(returns, 0.25))
    assert results.summary()["steps_to_optimum"][1:3].tolist() == [0, np.inf]


def test_steps_to_optimum(results):
    regrets = results.to_rliable("regret", over_time=True)["q-learning"][:, 0]
    expected = [
        next((3_000 * at for at, regret in enumerate(run) if regret <= 0.3 * 0.542026), np.inf) for run in regrets
    ]
    assert results.steps_to_optimum(0.3)["steps_to_optimum"][:6].tolist() == expected


def test_probability_of_improvement(results):
    assert results.probability_of_improvement("planner", "random") == 1
    assert results.probability_of_improvement("random", "planner", "regret") == 0
    assert results.probability_of_improvement("q-learning", "q-learning") == 0.5


def test_never_arriving_on_the_cliff_does_not_rank_high():
    untrained = quick_compare(
        ["CliffWalking-v1", "CliffWalkingSlippery-v1"], ["q-learning", "planner"], seeds=2, total_timesteps=1
    )
    assert untrained.overall()["near_optimal"].tolist() == [0, 1]
    ranking = repr(untrained).partition("All envs")[2]
    assert ranking.index("\nplanner") < ranking.index("\nq-learning")


def test_bands_stay_within_what_is_possible():
    results = quick_compare("LectureMaze-v0", "q-learning", seeds=5, total_timesteps=300, checkpoints=10)
    (band,) = plot_learning_curves(results, ax=Figure().add_subplot()).collections
    heights = band.get_paths()[0].vertices[:, 1]
    assert 0 <= heights.min() < heights.max() <= results.frame["optimal_value"][0]


@pytest.mark.slow
def test_labels_stay_text(tmp_path):
    label = "=1+1 <script>x</script> [/b] $\\bad$ ../a\u200cb\x1b[2J"
    results = quick_compare(
        {"id": "LectureMaze-v0", "label": label},
        {"name": "random", "label": "_" + label},
        seeds=1,
        total_timesteps=10,
        out=tmp_path,
    )
    assert pd.read_csv(tmp_path / "results.csv")["env"][0].startswith("'=1+1")
    assert "[/b] $\\bad$ ../a\u200cb" in repr(results)
    assert "\x1b" not in repr(results)
    assert not [path for path in tmp_path.rglob("*") if "script" in path.name]
    for page in ((tmp_path / "report.html").read_text("utf-8"), results._repr_html_()):
        parser, tags = html.parser.HTMLParser(), []
        parser.handle_starttag = lambda tag, attributes, tags=tags: tags.append((tag, dict(attributes)))
        parser.feed(page)
        assert "&lt;script&gt;" in page
        assert not {"script", "link", "a"} & {tag for tag, _ in tags}
        assert all(attributes["src"].startswith("data:") for tag, attributes in tags if tag == "img")


@pytest.mark.slow
def test_a_report_with_infinite_values(tmp_path):
    quick_compare("LectureLabyrinth-v0", "q-learning", seeds=5, gamma=1, total_timesteps=10, out=tmp_path)
    assert load_results(tmp_path).summary()[["value", "regret"]].values.tolist() == [[-np.inf, np.inf]]
    assert "may never end" in (tmp_path / "report.html").read_text("utf-8")
