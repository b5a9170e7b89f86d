import gymnasium as gym
import numpy as np
import pytest

import rl_envs  # noqa: F401


@pytest.mark.parametrize("limit", [4, -1])
def test_another_vector_env_goes_on_from_the_same_episodes(limit):
    first, second = (gym.make_vec("ExactFrozenLake-v0", 30, max_episode_steps=limit) for _ in range(2))
    first.reset(seed=0)
    actions = np.ones(30, int)
    for _ in range(3):
        terminated = first.step(actions)[2]
    lengths, waiting = first.episode_progress()
    assert lengths.max() == 3 and waiting.any() and (waiting == terminated).all()
    second.set_episodes(first.states, lengths, waiting)
    second.np_random.bit_generator.state = first.np_random.bit_generator.state
    for _ in range(5):
        np.testing.assert_equal(second.step(actions), first.step(actions))
