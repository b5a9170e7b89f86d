"""Single and vector envs sample the model, through every view and autoreset mode."""

from collections import Counter

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from gymnasium.vector import AutoresetMode
from hypothesis import given, settings
from scipy import stats
from stable_baselines3.common.env_checker import check_env as check_env_sb3

from rl_envs import get_mdp
from rl_envs.strategies import mdps

DRAWS = 2_000


def assert_follows(mdp, action, drawn):
    expected = Counter()
    for state in np.flatnonzero(mdp.start):
        for probability, *outcome in mdp.outcomes(state, action):
            expected[state, *outcome] += mdp.start[state] * probability
    counts = Counter(drawn)
    assert set(counts) <= set(expected)
    for outcome, probability in expected.items():
        low, high = stats.binom.interval(1 - 1e-8, DRAWS, min(probability, 1))
        assert low <= counts[outcome] <= high


@settings(max_examples=30)
@given(mdps())
def test_samples_follow_the_model(mdp):
    env, action = gym.make("Tabular-v0", mdp=mdp), mdp.n_actions - 1
    env.reset(seed=0)
    assert_follows(mdp, action, [(env.reset()[0], *env.step(action)[:3]) for _ in range(DRAWS)])
    envs = gym.make_vec("Tabular-v0", DRAWS, mdp=mdp)
    assert_follows(mdp, action, zip(envs.reset(seed=0)[0], *envs.step(np.full(DRAWS, action))[:3], strict=True))


def test_an_unavailable_action_is_carried_out_as_the_first_available():
    env = gym.make("LectureBoard-v0")
    _, info = env.reset()
    assert info["action_mask"].tolist() == env.unwrapped.action_masks().tolist() == [0, 0, 1, 1]
    state, *_, info = env.step(0)
    assert (state, info["action_replaced"]) == (4, True)
    assert not env.step(3)[4]["action_replaced"]


@pytest.mark.parametrize("mode", AutoresetMode)
@pytest.mark.parametrize("observation", ["state", "coordinates"])
def test_the_native_vector_env_matches_gymnasiums_sync_one(mode, observation):
    options = {"num_envs": 6, "max_episode_steps": 4, "observation": observation}
    ours = gym.make_vec("LectureBoard-v0", autoreset_mode=mode, **options)
    theirs = gym.make_vec(
        "LectureBoard-v0", vectorization_mode="sync", vector_kwargs={"autoreset_mode": mode}, **options
    )
    assert ours.metadata["autoreset_mode"] == mode
    np.testing.assert_equal(ours.reset(seed=0)[0], theirs.reset(seed=0)[0])
    endings = np.zeros(2)
    for actions in np.random.default_rng(0).integers(4, size=(200, 6)):
        (*found, info), (*expected, their_info) = ours.step(actions), theirs.step(actions)
        np.testing.assert_equal(found, expected)
        np.testing.assert_equal(info["action_mask"], their_info["action_mask"])
        done = found[2] | found[3]
        endings += found[2].sum(), found[3].sum()
        if mode is AutoresetMode.SAME_STEP and done.any():
            np.testing.assert_equal(list(info["final_obs"][done]), list(their_info["final_obs"][done]))
            masks = (each["final_info"]["action_mask"][done] for each in (info, their_info))
            np.testing.assert_equal(*masks)
        if mode is AutoresetMode.DISABLED and done.any():
            np.testing.assert_equal(*(each.reset(options={"reset_mask": done})[0] for each in (ours, theirs)))
    assert endings.min() > 20


def test_vector_cart_poles_match_gymnasiums():
    ours, theirs = (gym.make_vec(name, 8, max_episode_steps=20) for name in ("ExactCartPole-v0", "CartPole-v1"))
    np.testing.assert_allclose(ours.reset(seed=0)[0], theirs.reset(seed=0)[0])
    for actions in np.random.default_rng(0).integers(2, size=(200, 8)):
        found, expected = ours.step(actions), theirs.step(actions)
        np.testing.assert_allclose(found[0], expected[0], atol=1e-6)
        np.testing.assert_equal(found[1:4], expected[1:4])


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("observation", ["one_hot", "coordinates", "image"])
@pytest.mark.parametrize("env_id", ["LectureMaze-v0", "ExactFrozenLake8x8-v0", "Gambler-v0"])
def test_a_view_tells_all_states_apart(env_id, observation):
    env = gym.make(env_id, observation=observation)
    check_env(env.unwrapped, skip_render_check=True)
    check_env_sb3(env)
    states = np.arange(get_mdp(env).n_states)
    assert len({each.tobytes() for each in env.unwrapped.view(states)}) == len(states)
