"""Policies as people hold them: arrays, dicts, functions and Q-values."""

from collections import defaultdict

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
import torch
from matplotlib import pyplot

from rl_agents import TD0, Greedy, QLearning, diagnose, evaluate, plots, policy_of, policy_values, solve
from rl_envs import MDP
from tests.simulators import OneStep, assert_mean_is

LAKE, HOLES = "FrozenLake-v1", [5, 7, 11, 12, 15]
BEST = solve(LAKE, 0.99)
ACTING = {state: int(BEST.policy[state]) for state in range(16) if state not in HOLES}


def module(first, *rest):
    with torch.no_grad():
        first.weight[:] = torch.tensor(BEST.q if isinstance(first, torch.nn.Embedding) else BEST.q.T)
    return torch.nn.Sequential(first, *rest)


FORMS = {
    "dict": ACTING,
    "function over a dict": lambda state: ACTING[state],
    "get": ACTING.get,
    "series": pd.Series(ACTING)[::-1],
    "dict of chances": {state: {action: 1.0} for state, action in ACTING.items()},
    "-1": [ACTING.get(state, -1) for state in range(16)],
    "None": [ACTING.get(state) for state in range(16)],
    "zero rows": np.eye(4)[BEST.policy] * ~np.isin(np.arange(16), HOLES)[:, None],
    "arrays of one action": lambda state: BEST.policy[[state]],
    "actions on the grid": BEST.policy.reshape(4, 4),
    "probabilities on the grid": np.eye(4)[BEST.policy].reshape(4, 4, 4).tolist(),
    "greedy on the grid": Greedy(BEST.q.reshape(4, 4, 4)),
    "greedy array": Greedy(BEST.q),
    "greedy tensor": Greedy(torch.tensor(BEST.q)),
    "greedy rows": Greedy({state: BEST.q[state] for state in ACTING}),
    "greedy pairs": Greedy({(state, action): BEST.q[state, action] for state in ACTING for action in range(4)}),
    "greedy nested": Greedy({state: dict(enumerate(BEST.q[state])) for state in ACTING}),
    "greedy function": Greedy(lambda state: BEST.q[state]),
    "greedy one-hot module": Greedy(module(torch.nn.Linear(16, 4, bias=False), torch.nn.Dropout(0.9))),
    "greedy embedding": Greedy(module(torch.nn.Embedding(16, 4))),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", FORMS)
def test_every_form_works_everywhere(name):
    score = evaluate(FORMS[name], LAKE)
    assert (score.exact, score.value) == (True, pytest.approx(0.542025932))
    assert diagnose(FORMS[name], LAKE).regret == 0
    assert plots.plot_policy(FORMS[name], LAKE).collections
    assert (evaluate(FORMS[name], LAKE, episodes=40).returns == evaluate(BEST, LAKE, episodes=40).returns).all()
    pyplot.close("all")


def test_a_policy_has_no_value_where_it_could_fall_silent():
    score = evaluate({0: 1, 4: 1, 8: 2, 9: 1, 13: 2, 14: 2, 1: 2}, gym.make(LAKE, is_slippery=False), 0.9)
    assert score.value == pytest.approx(0.9**5)
    assert np.flatnonzero(np.isnan(score.v)).tolist() == [1, 2, 3, 6, 10]


def test_a_defaultdict_is_not_filled():
    q = defaultdict(lambda: np.zeros(4), {state: BEST.q[state] for state in ACTING if BEST.policy[state]})
    for agent in (Greedy(q), lambda state: q[state].argmax()):
        assert evaluate(agent, LAKE).regret == 0
        assert len(q) == 7


def test_tuples_and_labels_as_keys():
    q = np.zeros((32, 11, 2, 2))
    q[:20, :, :, 1] = 1
    policy = {(total, card, ace): int(total < 20) for total, card, ace in np.ndindex(22, 11, 2)}
    assert evaluate(Greedy(q), "Blackjack-v1").value == evaluate(policy, "Blackjack-v1").value
    mdp = MDP.from_function(lambda state, action: [(1, "b", action, state == "b")], "a", 2)
    assert evaluate({"a": 0, "b": 1}, mdp, 0.5).value == 0.5


def test_a_policy_that_is_shaped_like_the_observation_or_a_corridor():
    hits = np.zeros((32, 11, 2), int)
    hits[:20] = 1
    expected = evaluate(lambda seen: int(seen[0] < 20), "Blackjack-v1").value
    assert evaluate(hits, "Blackjack-v1").value == evaluate(np.eye(2)[hits], "Blackjack-v1").value == expected
    assert evaluate([[2, 2, 2]], gym.make("GridWorld-v0", map="S.G"), 0.5).value == 0.5


def test_greedy_heeds_the_masks():
    assert policy_of(Greedy(np.tile([3.0, 2, 1, 0], (6, 1))), "LectureBoard-v0")[3].tolist() == [0, 0, 1, 0]


def test_one_action_in_an_array_is_no_probability():
    assert evaluate(lambda state: np.array([1]), "RiverSwim-v0").episode_return == pytest.approx(3.397, abs=1e-3)
    assert_mean_is(evaluate(lambda state: np.array([1]), "RiverSwim-v0", 0.5, episodes=500).returns, 3.397)


DOWN_FROM_THE_BOTTOM = [2, 2, 0, 1, 2, 3]


@pytest.mark.parametrize(
    "call",
    [
        lambda env: evaluate(DOWN_FROM_THE_BOTTOM, env, 0.9),
        lambda env: evaluate(DOWN_FROM_THE_BOTTOM, env, 0.9, episodes=2),
        lambda env: evaluate(dict(enumerate(DOWN_FROM_THE_BOTTOM)), env),
        lambda env: diagnose(DOWN_FROM_THE_BOTTOM.__getitem__, env),
        lambda env: policy_values(env, DOWN_FROM_THE_BOTTOM),
        lambda env: TD0(env, policy=DOWN_FROM_THE_BOTTOM),
    ],
)
def test_an_unavailable_action_in_a_written_policy_is_an_error(call):
    with pytest.raises(ValueError, match=r"action 1 .*in state 3 \(1, 0\), where it is not available"):
        call("LectureBoard-v0")


def test_an_agent_that_knows_no_masks_has_its_actions_replaced_and_counted():
    class Blind:
        def predict(self, observation, deterministic):
            return DOWN_FROM_THE_BOTTOM[observation], None

    for score in (evaluate(Blind(), "LectureBoard-v0"), evaluate(Blind(), "LectureBoard-v0", episodes=2)):
        assert (score.episode_return, score.replaced_actions) == (100, 1)
        assert "replaced_actions=1" in repr(score)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda env: evaluate(solve("Taxi-v4").q, "Taxi-v4"), r"Greedy\(q\)"),
        (lambda env: evaluate(lambda state: BEST.q[state], env), r"Greedy\(q\)"),
        (lambda env: evaluate(torch.nn.Linear(16, 4), env), r"Greedy\(module\)"),
        (lambda env: evaluate(Greedy(torch.nn.Linear(3, 4)), env), "prepares its input"),
        (lambda env: evaluate(Greedy(BEST.q.T), env), r"shape \(16, 4\)"),
        (lambda env: evaluate(env, BEST.policy), "agent comes first"),
        (lambda env: diagnose(LAKE, BEST.policy), "agent comes first"),
        (lambda env: evaluate(QLearning, env), "QLearning is a class"),
        (lambda env: evaluate(["right"] * 16, env), "by number, not by a name such as 'right'"),
        (lambda env: evaluate(lambda state: "right", env), "go by number"),
        (lambda env: QLearning(env).predict(env.reset()), "only the observation"),
        (lambda env: evaluate({0: 0, 4: 0}, env), "no action in state 8"),
        (lambda env: evaluate([0] * 8 + [-1] * 8, env), "no action in state 8"),
        (lambda env: evaluate([0] * 8 + [-1] * 8, env, episodes=50), "no action in state 8"),
    ],
)
def test_a_slip_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call(gym.make(LAKE))


def test_a_dict_that_only_ever_gives_its_default():
    q = defaultdict(lambda: np.zeros(4), {str(state): row for state, row in enumerate(BEST.q)})
    with pytest.raises(ValueError, match="such as '0', are not the observations"):
        evaluate(Greedy(q), LAKE)


def test_q_values_keyed_by_the_parts_of_an_observation():
    space = gym.spaces.Box(0, 1, (2,), np.float64)
    env = gym.wrappers.TransformObservation(gym.make(LAKE), lambda state: np.divide(divmod(state, 4), 3), space)
    q = {tuple(np.divide(divmod(state, 4), 3)): row for state, row in enumerate(BEST.q)}
    assert diagnose(Greedy(q), env).q_error == pytest.approx(0, abs=1e-9)


def test_actions_that_do_not_start_at_zero():
    env = OneStep(lambda env: 0)
    env.action_space, env.step = gym.spaces.Discrete(3, start=-1), lambda action: (0, float(action), True, False, {})
    for policy in ({0: 1}, lambda state: 1, [[0, 0, 1]], solve(env)):
        assert evaluate(policy, env).value == 1
    with pytest.raises(ValueError, match="start at -1"):
        evaluate([1], env)
    assert diagnose({0: -1}, env).mistakes()[0][2:4] == ("-1", "1")
    assert solve(env).table().split()[-1] == "1"
    ax = plots.plot_policy({0: -1}, env)
    assert ax.yaxis.get_major_formatter()(0, 0) == "-1"
    pyplot.close(ax.figure)
