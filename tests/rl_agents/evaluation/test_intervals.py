import itertools

import numpy as np
import pytest
from hypothesis import given
from scipy import stats

from rl_agents import QLearning, evaluate
from rl_agents.evaluation.intervals import estimate, pooled_estimate, probability_of_improvement, share
from rl_agents.planning.ranges import Range, episode_range, policy_range
from rl_envs import get_mdp
from rl_envs.strategies import mdps
from tests.oracles import dense_values

UNIT, LAKE = Range(0, 1), "ExactFrozenLake-v0"


@pytest.fixture(scope="module")
def regrets():
    return np.array([evaluate(QLearning(LAKE, seed=seed).learn(20_000), LAKE).regret for seed in range(500)])


def true_figure(population, statistic):
    return {"mean": np.mean, "median": np.median, "iqm": lambda each: stats.trim_mean(each, 0.25)}[statistic](
        population
    )


@pytest.mark.slow
@pytest.mark.parametrize("seeds", [2, 5, 30])
@pytest.mark.parametrize("statistic", ["mean", "iqm", "median"])
@pytest.mark.parametrize("shape", ["normal", "skewed", "two points", "lake"])
def test_coverage(shape, statistic, seeds, regrets):
    rng = np.random.default_rng(0)
    population = {
        "normal": rng.normal(0.5, 0.1, 10_001).clip(0, 1),
        "skewed": rng.beta(0.2, 3, 10_001),
        "two points": np.arange(10_001) < 3_000,
        "lake": regrets / 0.542025933,
    }[shape] * 1.0
    _, low, high = np.array([estimate(runs, statistic, within=UNIT) for runs in rng.choice(population, (500, seeds))]).T
    assert np.mean((low <= true_figure(population, statistic)) & (true_figure(population, statistic) <= high)) >= 0.95
    assert 0 <= low.min() <= high.max() <= 1


def test_the_exact_coverage_of_any_coin():
    """Every sequence of ten tosses is weighed, so nothing here is simulated."""
    tosses = np.array(list(itertools.product([0.0, 1.0], repeat=10)))
    _, low, high = np.array([estimate(each, within=UNIT) for each in tosses]).T
    for heads in np.linspace(0, 1, 1_001):
        chances = np.where(tosses, heads, 1 - heads).prod(axis=1)
        assert max(chances[low > heads].sum(), chances[high < heads].sum()) <= 0.025


def test_at_100_seeds_it_is_not_much_wider_than_students(regrets):
    for runs in regrets.reshape(-1, 100):
        _, low, high = estimate(runs, within=Range(0, 0.542025932))
        assert high - low <= 2 * np.ptp(stats.ttest_1samp(runs, 0).confidence_interval())


def test_it_agrees_with_scipy():
    runs = np.random.default_rng(0).random(33)
    assert estimate(runs, "iqm").centre == pytest.approx(stats.trim_mean(runs, 0.25))
    assert estimate(runs, "median") == pytest.approx(
        (np.median(runs), *stats.quantile_test(runs).confidence_interval())
    )
    assert share(runs < 0.2)[1:] == pytest.approx(tuple(stats.binomtest(sum(runs < 0.2), 33).proportion_ci()))
    ours, theirs = runs.round(1)[:6], runs.round(1)[3:11]
    assert probability_of_improvement(ours, theirs) == pytest.approx(stats.mannwhitneyu(ours, theirs).statistic / 48)


@pytest.mark.parametrize("statistic", ["mean", "iqm", "median"])
def test_coverage_over_envs_whose_scores_go_together(statistic):
    draws = np.random.default_rng(0).random((300, 40))
    scores, grid = np.stack([draws**3, 2 * draws], axis=-1), np.linspace(0, 1, 10_001)
    truth = true_figure(np.append(grid**3, 2 * grid), statistic)
    _, low, high = np.array([pooled_estimate(each, statistic, 0.95, [UNIT, Range(0, 2)]) for each in scores]).T
    assert np.mean((low <= truth) & (truth <= high)) >= 0.95
    assert np.mean(high - low) < 1


def test_with_no_range_there_is_no_interval():
    for statistic in ("mean", "iqm", "median"):
        assert np.isnan(estimate([1, 2, 3, 6, 7], statistic)[1:]).all()
    balance = lambda seen: int(seen[2] > 0)  # noqa: E731
    score = evaluate(balance, "CartPole-v1", episodes=30)
    assert np.isnan([*score.episode_return_interval, *score.value_interval]).all()
    assert score.episode_return_standard_error == pytest.approx(stats.sem(score.returns))
    assert "standard error" in repr(score)
    low, high = evaluate(balance, "CartPole-v1", episodes=30, return_range=(0, 500)).episode_return_interval
    assert 0 < low < score.episode_return < high < 500
    with pytest.raises(ValueError, match="outside the return_range"):
        evaluate(balance, "CartPole-v1", return_range=(0, 10))


@pytest.mark.slow
def test_rare_success_on_the_lake():
    uniform = np.full((16, 4), 0.25)
    truth = evaluate(uniform, LAKE)
    for name in ("value", "episode_return"):
        scores = (evaluate(uniform, LAKE, episodes=100, seed=seed) for seed in range(60))
        low, high = np.array([getattr(score, f"{name}_interval") for score in scores]).T
        assert np.mean((low <= getattr(truth, name)) & (getattr(truth, name) <= high)) >= 0.95
        assert high.max() < 0.15


@given(mdps(max_states=3))
def test_ranges_against_every_policy_and_every_episode(mdp):
    tables = (
        np.eye(mdp.n_actions)[list(each)] for each in itertools.product(range(mdp.n_actions), repeat=mdp.n_states)
    )
    values = [mdp.start @ dense_values(mdp, table, 0.8) for table in tables]
    assert policy_range(mdp, 0.8, None) == pytest.approx((min(values), max(values)), abs=1e-9)

    def returns(state, steps):
        outcomes = [each for action in range(mdp.n_actions) for each in mdp.outcomes(state, action)]
        return {
            r + rest for _, s, r, ends in outcomes for rest in ([0] if ends or steps == 1 else returns(s, steps - 1))
        }

    possible = set().union(*(returns(state, 3) for state in np.flatnonzero(mdp.start)))
    assert episode_range(mdp, 1.0, 3) == (min(possible), max(possible))


def test_ranges_of_known_problems():
    assert policy_range(get_mdp(LAKE), 1.0, 100) == pytest.approx((0, 0.744190288))
    assert episode_range(get_mdp(LAKE), 0.99, None) == pytest.approx((0, 0.99**5))
    assert episode_range(get_mdp("CliffWalking-v1"), 1.0, None) == (-np.inf, -13)
