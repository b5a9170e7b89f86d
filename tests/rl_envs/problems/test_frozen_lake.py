import gymnasium as gym
import numpy as np
import pytest

from rl_agents import solve
from rl_envs import get_mdp


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("FrozenLake", {}),
        ("FrozenLake8x8", {}),
        ("FrozenLake", {"map_name": "8x8", "is_slippery": False}),
        ("FrozenLake", {"success_rate": 1.0}),
        ("FrozenLake", {"desc": ["SFHFG", "FSFFH"], "success_rate": 0.8, "reward_schedule": (5, -2, -0.1)}),
    ],
)
def test_it_is_a_drop_in(name, options):
    ours, theirs = gym.make(f"Exact{name}-v0", **options), gym.make(f"{name}-v1", **options)
    assert {state: dict(actions) for state, actions in ours.unwrapped.P.items()} == theirs.unwrapped.P
    assert (ours.unwrapped.desc == theirs.unwrapped.desc).all()
    assert ours.spec.max_episode_steps == theirs.spec.max_episode_steps
    assert ours.reset(seed=7) == theirs.reset(seed=7)
    for action in np.random.default_rng(0).integers(4, size=5_000).tolist():
        result = theirs.step(action)
        assert ours.step(action) == result
        if result[2] or result[3]:
            assert ours.reset() == theirs.reset()


@pytest.mark.parametrize("hole_rate", [0.3, 1.0])
def test_random_lakes_are_seeded_and_solvable(hole_rate):
    def lake(seed):
        return gym.make("ExactFrozenLakeRandom-v0", size=(7, 12), hole_rate=hole_rate, map_seed=seed, is_slippery=False)

    assert all(solve(lake(seed), 1).value == 1 for seed in range(20))
    assert get_mdp(lake(0)).digest == get_mdp(lake(0)).digest != get_mdp(lake(1)).digest


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"desc": ["SX", "FG"]}, "line 1, column 2"),
        ({"desc": ["FF", "FG"]}, "no start"),
        ({"success_rate": 1.5}, "success_rate"),
        ({"map_name": "5x5"}, "map_name"),
        ({"is_slippery": "false"}, "is_slippery"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        gym.make("ExactFrozenLake-v0", **options)
