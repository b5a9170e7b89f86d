"""What must hold for every id."""

import pickle
import subprocess
import sys
import warnings
from functools import partial

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from stable_baselines3 import PPO
from stable_baselines3.common.env_checker import check_env as check_env_sb3
from stable_baselines3.common.vec_env import SubprocVecEnv

from rl_agents import RandomAgent, solve
from rl_envs import TabularEnv, get_mdp
from rl_envs.env.vector import BaseVectorEnv
from rl_envs.registration import ENVIRONMENTS

OPTIONS = {"GridWorld-v0": {"map": "S.#\n.HG"}, "Tabular-v0": {"mdp": get_mdp("RiverSwim-v0")}}
each_id = pytest.mark.parametrize("env_id", ENVIRONMENTS)


def make(env_id, **options):
    return gym.make(env_id, **OPTIONS.get(env_id, {}), **options)


def play(env, steps=30):
    seen = [env.reset(seed=3)[0]]
    for step in range(steps):
        observation, reward, terminated, truncated, _ = env.step(np.array(step % env.action_space.n))
        seen += [observation, reward, env.reset()[0] if terminated or truncated else None]
    return repr(seen)


@each_id
def test_both_checkers_pass_without_a_warning(env_id):
    with warnings.catch_warnings(action="error"):
        # Gymnasium's own cart-pole and blackjack have these spaces too.
        warnings.filterwarnings("ignore", ".*(value is -?infinity|space is a Tuple)")
        check_env(make(env_id).unwrapped)
        check_env_sb3(make(env_id), skip_render_check=False)


@each_id
def test_a_pickled_env_plays_the_same(env_id):
    env = make(env_id, render_mode="rgb_array")
    expected = play(env)
    env.render()
    assert play(pickle.loads(pickle.dumps(env))) == expected


@each_id
def test_make_vec_gives_a_native_vector_env(env_id):
    envs = gym.make_vec(env_id, 3, **OPTIONS.get(env_id, {}))
    assert isinstance(envs, BaseVectorEnv)
    assert envs.observation_space.contains(envs.reset(seed=0)[0])
    for _ in range(3):
        assert envs.observation_space.contains(envs.step(np.zeros(3, int))[0])


@pytest.mark.slow
@each_id
def test_renders(env_id):
    frames = {}
    for mode in ("ansi", "rgb_array", "human"):
        env = make(env_id, render_mode=mode)
        env.reset(seed=0)
        frames[mode] = env.render()
        env.close()
    assert frames["ansi"].strip()
    assert frames["rgb_array"].dtype == np.uint8
    assert len(np.unique(frames["rgb_array"].reshape(-1, 3), axis=0)) > 2


def test_every_id_works_in_a_spawned_worker():
    code = f"""
import gymnasium as gym, pickle, sys
options = pickle.load(sys.stdin.buffer)
for name in {list(ENVIRONMENTS)}:
    env = gym.make("rl_envs:" + name, **options.get(name, {{}}))
    env.reset(seed=0), env.step(0)
print(*(name for name in ("numba", "torch", "pandas", "matplotlib") if name in sys.modules))
"""
    assert subprocess.check_output([sys.executable, "-c", code], input=pickle.dumps(OPTIONS)).strip() == b""


@pytest.mark.slow
@pytest.mark.parametrize("env_id", ["LectureBoard-v0", "ExactCartPoleSwingUp-v0"])
def test_subproc_vec_env(env_id):
    envs = SubprocVecEnv([partial(gym.make, f"rl_envs:{env_id}")], start_method="spawn")
    envs.seed(0)
    local = make(env_id)
    np.testing.assert_array_equal(envs.reset()[0], local.reset(seed=0)[0])
    np.testing.assert_array_equal(envs.step(np.array([1]))[0][0], local.step(1)[0])
    envs.close()


@pytest.mark.slow
@pytest.mark.parametrize("env_id", [name for name, entry in ENVIRONMENTS.items() if entry.reward_threshold])
def test_the_reward_threshold_is_attainable(env_id):
    from rl_agents import Planner, evaluate

    env = make(env_id)
    if isinstance(env.unwrapped, TabularEnv):
        reached = evaluate(solve(env, 0.99), env).episode_return
    else:
        reached = evaluate(Planner(env), env, episodes=20).returns.min()
    assert reached >= env.spec.reward_threshold


@pytest.mark.parametrize("action", [4, -1, 1.5, "left", None])
def test_a_bad_action_is_refused(action):
    env = make("LectureMaze-v0")
    env.reset()
    with pytest.raises(ValueError, match="0 to 3"):
        env.step(action)


@pytest.mark.parametrize("order", ["{theirs}; import rl_envs", "import rl_envs; {theirs}"])
def test_another_packages_id_and_ours_both_stay(order):
    theirs = "gym.register('DynaMaze-v0', 'gymnasium.envs.toy_text:TaxiEnv')"
    names = "[type(gym.make(name).unwrapped).__name__ for name in ('DynaMaze-v0', 'rl_envs/DynaMaze-v0')]"
    code = f"import gymnasium as gym; {order.format(theirs=theirs)}; print(*{names})"
    assert subprocess.check_output([sys.executable, "-c", code]).split() == [b"TaxiEnv", b"DynaMaze"]


def test_reset_into_a_state_and_gymnasiums_vector_arguments():
    assert make("LectureMaze-v0").reset(options={"state": 3})[0] == 3
    envs = gym.make_vec("LectureMaze-v0", 2, max_episode_steps=None)
    assert envs.reset(seed=[1, None], options={"state": 3})[0].tolist() == [3, 3]
    assert (envs.reset(seed=[None, None])[0].tolist(), envs.max_episode_steps) == ([8, 8], 100)


def test_agents_move_between_the_cart_poles(tmp_path):
    PPO("MlpPolicy", "CartPole-v1").save(tmp_path / "model")
    assert PPO.load(tmp_path / "model", env=make("ExactCartPole-v0")).env is not None
    old = make("ExactCartPole-v0")  # as in format 1, with the largest float for a bound
    high = np.nan_to_num(old.observation_space.high)
    old.observation_space = gym.spaces.Box(-high, high)
    RandomAgent(old).save(tmp_path / "agent")
    assert RandomAgent.load(tmp_path / "agent", env="ExactCartPole-v0").learn(5).num_timesteps == 5
