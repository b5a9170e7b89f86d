"""HIV treatment, against the published steady states and SciPy's solver."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.vector import AutoresetMode
from numpy.testing import assert_allclose, assert_array_equal
from scipy import integrate, optimize

from rl_envs.problems.hiv_model import HEALTHY, MIN_BATCH, UNHEALTHY

HIV = "HIVTreatment-v0"
DRUGS = [(0, 0), (0.7, 0), (0, 0.3), (0.7, 0.3)]


@pytest.fixture(scope="module")
def patient():
    return gym.make(HIV).unwrapped


@pytest.fixture(scope="module")
def visited(patient):
    """States from both steady states, under treatments that change anywhere from every step to hardly ever."""
    rng, changing = np.random.default_rng(0), np.linspace(0.02, 1, 64)
    states, actions = [np.array([UNHEALTHY, HEALTHY] * 32)], np.zeros(64, int)
    for _ in range(80):
        actions = np.where(rng.random(64) < changing, rng.integers(4, size=64), actions)
        states.append(patient.dynamics(states[-1], actions)[0])
    return np.concatenate(states)


def equations(_, counts, e1, e2):
    t1, t2, i1, i2, v, e = counts
    a, b, i = (1 - e1) * 8e-7 * v * t1, (1 - 0.34 * e1) * 1e-4 * v * t2, i1 + i2
    return [
        10000 - 0.01 * t1 - a,
        31.98 - 0.01 * t2 - b,
        a - 0.7 * i1 - 1e-5 * e * i1,
        b - 0.7 * i2 - 1e-5 * e * i2,
        (1 - e2) * 100 * 0.7 * i - 13 * v - a - b,
        1 + 0.3 * e * i / (i + 100) - 0.25 * e * i / (i + 500) - 0.1 * e,
    ]


@pytest.mark.parametrize("published", [(163573, 5, 11945, 46, 63919, 24), (967839, 621, 76, 6, 415, 353108)])
def test_the_steady_states_are_the_published_ones(patient, published):
    steady = optimize.fsolve(lambda counts: patient.dynamics(counts, 0)[0] / counts - 1, published)
    assert_allclose(patient.dynamics(steady, 0)[0], steady)
    assert steady.round().tolist() == list(published)


@pytest.mark.slow
def test_a_step_agrees_with_scipy(patient, visited):
    states = visited[np.r_[visited.argmin(axis=0), visited.argmax(axis=0), : len(visited) : 211]]
    for action, drugs in enumerate(DRUGS):
        for state, found in zip(states, patient.dynamics(states, action)[0], strict=True):
            solved = integrate.solve_ivp(equations, (0, 5), state, "LSODA", args=drugs, rtol=1e-9, atol=1e-30)
            assert_allclose(found, solved.y[:, -1], rtol=1e-4)


def test_a_state_steps_the_same_alone_and_in_a_batch(patient, visited):
    states, actions = visited[-2 * MIN_BATCH :], np.arange(2 * MIN_BATCH) % 4
    alone = zip(*map(patient.dynamics, states, actions), strict=True)
    for together, each in zip(patient.dynamics(states, actions), alone, strict=True):
        assert_array_equal(together, each)


@pytest.mark.parametrize(("action", "cost"), [(0, 0), (1, 9_800), (2, 1_800), (3, 11_600)])
def test_a_constant_treatment_pays_as_defined_and_does_not_cure(action, cost):
    env = gym.make(HIV)
    assert_allclose(10 ** env.reset()[0], UNHEALTHY, rtol=1e-5)
    observations, rewards, terminated, truncated, _ = zip(*(env.step(action) for _ in range(200)), strict=True)
    assert rewards[0] == pytest.approx(24_000 - 6_391.9 - cost)
    assert (any(terminated), truncated.index(True)) == (False, 199)
    assert all(map(env.observation_space.contains, observations))
    assert env.unwrapped.state[5] < HEALTHY[5] / 100


@pytest.mark.parametrize("mode", [AutoresetMode.NEXT_STEP, AutoresetMode.SAME_STEP])
def test_the_native_vector_env_matches_gymnasiums_sync_one(mode):
    options = {"num_envs": 3, "max_episode_steps": 4}
    ours = gym.make_vec(HIV, autoreset_mode=mode, **options)
    theirs = gym.make_vec(HIV, vectorization_mode="sync", vector_kwargs={"autoreset_mode": mode}, **options)
    assert_array_equal(*(envs.reset(seed=0, options={"state": HEALTHY})[0] for envs in (ours, theirs)))
    for actions in np.random.default_rng(0).integers(4, size=(12, 3)):
        np.testing.assert_equal(ours.step(actions)[:4], theirs.step(actions)[:4])


@pytest.mark.parametrize("state", [[1] * 5, [-1] * 6, [np.nan] * 6, [1e30] * 6, "healthy", [HEALTHY] * 2])
def test_a_bad_state_is_refused(patient, state):
    with pytest.raises(ValueError, match=r"must be (six counts|one state)"):
        patient.reset(options={"state": state})


@pytest.mark.parametrize("action", [4, -1, 0.5, [0, 1]])
def test_a_bad_action_is_refused(patient, action):
    with pytest.raises(ValueError, match="actions must be integers from 0 to 3"):
        patient.dynamics(HEALTHY, action)
