import gymnasium as gym
import numpy as np
import pytest

from rl_agents import evaluate, solve
from rl_envs import get_mdp
from tests.simulators import assert_mean_is, real_returns


def stick_from(total):
    return lambda seen: int(seen[0] < total)


@pytest.mark.parametrize("env_id", ["Blackjack-v1", "ExactBlackjack-v0"])
def test_known_answers(env_id):
    mdp, score = get_mdp(env_id), evaluate(stick_from(20), env_id, 1)
    assert solve(env_id, 1).value == pytest.approx(-0.0431131, abs=1e-7)
    (state,) = (each for each in np.flatnonzero(mdp.reachable) if mdp.observations[each] == (13, 2, 1))
    assert score.v[state] == pytest.approx(-0.277204, abs=1e-6)
    assert "20 states look like another" in repr(score)


@pytest.mark.slow
@pytest.mark.parametrize("options", [{}, {"sab": False}, {"sab": False, "natural": True}])
def test_against_gymnasium(options):
    theirs, ours = gym.make("Blackjack-v1", **options), gym.make("ExactBlackjack-v0", **options)
    assert (ours.observation_space, get_mdp(ours).digest) == (theirs.observation_space, get_mdp(theirs).digest)
    mdp, naturals = get_mdp(ours), []
    assert_mean_is(
        real_returns(lambda seen, _: int(seen[0] < 17), theirs, 20_000), evaluate(stick_from(17), ours).episode_return
    )
    for seed in range(3_000):  # a natural against a six, which is where the options differ
        theirs.reset(seed=seed)
        theirs.unwrapped.player, theirs.unwrapped.dealer[0] = [1, 10], 6
        naturals.append(theirs.step(0)[1])
    (state,) = (each for each in np.flatnonzero(mdp.start) if mdp.observations[each] == (21, 6, 1))
    assert_mean_is(naturals, mdp.expected_rewards[state, 0])
