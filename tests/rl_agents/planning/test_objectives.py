"""The objective as an argument, through each interface."""

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest

from rl_agents import Average, Discounted, FiniteHorizon, Total, evaluate, load_results, planning, policy_values, solve
from rl_agents.planning.objectives import objective_of
from tests.helpers import quick_compare


@pytest.mark.parametrize(
    ("arguments", "objective"),
    [
        ({}, Discounted(0.99)),
        ({"gamma": 0}, Discounted(0.0)),
        ({"gamma": 1}, Total()),
        ({"criterion": "total"}, Total()),
        ({"horizon": 5}, FiniteHorizon(5)),
        ({"horizon": 5, "gamma": 0.5}, FiniteHorizon(5, 0.5)),
        ({"criterion": "average"}, Average()),
        ({"gamma": Average()}, Average()),
        ({"criterion": FiniteHorizon(3)}, FiniteHorizon(3)),
    ],
)
def test_arguments_name_an_objective(arguments, objective):
    best = solve("LectureMaze-v0", **arguments)
    assert best.objective == objective == objective_of(**objective.settings)
    assert evaluate(best, "LectureMaze-v0").objective == objective


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"criterion": "avg"}, "Did you mean 'average'"),
        ({"criterion": "average", "gamma": 0.9}, "leave out gamma"),
        ({"criterion": "average", "horizon": 9}, "does not go with a horizon"),
        ({"criterion": "average", "method": "value_iteration"}, "leave out method"),
        ({"criterion": "average", "temperature": 1}, "no temperature"),
        ({"criterion": "finite-horizon"}, "needs a horizon"),
        ({"gamma": Total(), "horizon": 9}, "says it all"),
        ({"temperature": -1}, "temperature must be"),
        ({"initial_policy": [0] * 10, "method": "gauss_seidel"}, "needs method"),
        ({"initial_policy": [0] * 10, "horizon": 3}, "leave out initial_policy"),
    ],
)
def test_arguments_that_contradict_each_other_are_refused(arguments, message):
    with pytest.raises(ValueError, match=message):
        solve("LectureMaze-v0", **arguments)


def test_operators_take_envs_and_policies_may_be_functions():
    env = gym.make("FrozenLake-v1")
    best = solve(env, 0.9)
    np.testing.assert_allclose(planning.optimality_operator(env, best.v, 0.9), best.v, atol=1e-14)
    for policy in (lambda state: 2, dict.fromkeys(range(16), 2)):
        assert policy_values(env, policy, 0.9).value == pytest.approx(0.013077676, abs=5e-10)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("env", "arguments", "optimum", "words"),
    [
        ("AccessControl-v0", {"criterion": "average"}, 2.747642, "average reward, trained at gamma 0.99"),
        ("RiverSwim-v0", {"horizon": 20}, 3.397264, "horizon 20, trained at gamma 0.99"),
        ("RiverSwim-v0", {"criterion": FiniteHorizon(20)}, 3.397264, "horizon 20, trained at gamma 0.99"),
        ("ExactFrozenLake-v0", {"criterion": "total"}, 14 / 17, "gamma 1, 2,000 steps"),
    ],
)
def test_compare_scores_the_objective_and_says_so(env, arguments, optimum, words, tmp_path):
    results = quick_compare([env], ["planner", "q-learning"], seeds=2, total_timesteps=2_000, out=tmp_path, **arguments)
    final = results.final.set_index("agent")
    assert final.loc["planner", "value"].tolist() == pytest.approx([optimum] * 2, abs=5e-7)
    assert not final.loc["planner", "regret"].any()
    policy = results.tables(env, "q-learning", 1)["policy"]
    assert final.loc["q-learning", "value"].iloc[1] == evaluate(policy, env, **arguments).value
    assert words in repr(load_results(tmp_path)) and words in (tmp_path / "report.html").read_text()
    assert ("gain" in pd.read_csv(tmp_path / "results.csv")) == (env == "AccessControl-v0")
