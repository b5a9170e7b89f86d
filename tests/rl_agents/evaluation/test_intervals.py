import numpy as np
import pytest
from scipy import stats

from rl_agents.evaluation.intervals import estimate, probability_of_improvement

TRIALS = 4_000


@pytest.mark.parametrize("seeds", [5, 10])
@pytest.mark.parametrize("statistic", ["mean", "iqm"])
@pytest.mark.parametrize(("spread", "least"), [(stats.norm(), 0.93), (stats.beta(5, 2), 0.9), (stats.expon(), 0.85)])
def test_coverage(spread, least, statistic, seeds):
    truth = (
        spread.mean()
        if statistic == "mean"
        else spread.expect(lb=spread.ppf(0.25), ub=spread.ppf(0.75), conditional=True)
    )
    _, low, high = np.array([estimate(runs, statistic) for runs in spread.rvs((TRIALS, seeds), random_state=0)]).T
    assert least <= np.mean((low <= truth) & (truth <= high)) <= 0.97


def test_it_agrees_with_scipy():
    runs = np.random.default_rng(0).random(11)
    assert estimate(runs)[1:] == pytest.approx(stats.ttest_1samp(runs, 0).confidence_interval())
    assert estimate(runs, "iqm").centre == pytest.approx(stats.trim_mean(runs, 0.25))
    ours, theirs = runs.round(1)[:6], runs.round(1)[3:]
    assert probability_of_improvement(ours, theirs) == pytest.approx(stats.mannwhitneyu(ours, theirs).statistic / 48)


def test_too_few_seeds_give_no_interval():
    assert estimate([1, 2, 3, 6]) == pytest.approx((3, np.nan, np.nan), nan_ok=True)
