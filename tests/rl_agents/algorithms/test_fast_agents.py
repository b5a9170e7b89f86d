"""The agents with a network, as users meet them."""

import subprocess
import sys
from functools import partial

import gymnasium as gym
import numba
import numpy as np
import pytest
import torch
from hypothesis import given, strategies as st
from stable_baselines3 import A2C, DQN, PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecNormalize

from rl_agents import Diverged, FastDQN, FastPPO, Linear, RobbinsMonro, check_agent, evaluate
from rl_agents.nn.matrices import product, transposed
from rl_agents.nn.networks import Network
from rl_agents.training.storage.agent_file import contents

LAKE = "FrozenLake-v1"
SMALL = {
    FastDQN: {"exploration_fraction": 0, "exploration_final_eps": 0.5, "buffer_size": 700, "n_steps": 2},
    FastPPO: {"n_steps": 50},
}
WORLDS = {
    "lake": partial(gym.make, LAKE),
    "coordinates": partial(gym.make, "LectureBoard-v0", observation="coordinates"),
    "tuples": partial(gym.make, "ExactBlackjack-v0"),
    "taxis": partial(make_vec_env, "Taxi-v4", 2),
    "native": partial(gym.make_vec, "ExactFrozenLake-v0", 2, autoreset_mode="SameStep"),
    "pole": partial(gym.make, "CartPole-v1"),
}


def weights(agent):
    return {name: each.tolist() for name, each in contents(agent)[1].items() if name.endswith(("parameters", "mean"))}


@pytest.mark.slow
@pytest.mark.parametrize("kind", SMALL)
@pytest.mark.parametrize("world", WORLDS)
def test_one_seed_fixes_a_run_on_either_driver_and_across_a_file(kind, world, tmp_path):
    whole = kind(WORLDS[world](), seed=0, **SMALL[kind]).learn(1_200)
    stepped = kind(WORLDS[world](), seed=0, **SMALL[kind]).learn(1_200, lambda *_: True)
    first = kind(WORLDS[world](), seed=0, **SMALL[kind])
    first.learn(400, pause_at=range(0, 400, 33), on_pause=lambda each: each.predict(each.observation_space.sample()))
    first.save(tmp_path / "agent")
    resumed = kind.load(tmp_path / "agent", WORLDS[world]()).learn(800, reset_num_timesteps=False)
    assert (whole.driver, stepped.driver) == ("compiled", "python")
    assert weights(whole) == weights(stepped) == weights(resumed) != weights(first)


@pytest.mark.parametrize("kind", SMALL)
def test_all_in_python_gives_the_same_but_for_rounding(kind):
    fast, slow = (weights(kind(LAKE, seed=0, compiled=flag, **SMALL[kind]).learn(200)) for flag in (True, False))
    for name in fast:
        np.testing.assert_allclose(fast[name], slow[name], atol=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize(("kind", "options"), [(FastDQN, {"target_update_interval": 100}), (FastPPO, {"n_steps": 128})])
def test_they_pass_the_probes(kind, options):
    assert check_agent(partial(kind, learning_rate=1e-3, **options))


@pytest.mark.slow
@pytest.mark.parametrize(("kind", "sb3"), [(FastDQN, DQN), (FastPPO, PPO)])
def test_weights_go_to_sb3_and_back(kind, sb3, tmp_path):
    agent = kind("MlpPolicy", LAKE, learning_rate=Linear(1e-3, 0), seed=0).learn(5_000)
    state = torch.get_rng_state(), np.random.get_state()[1].copy()  # noqa: NPY002
    model = agent.to_sb3()
    assert torch.equal(state[0], torch.get_rng_state())
    assert (state[1] == np.random.get_state()[1]).all()  # noqa: NPY002
    for is_greedy in (True, False):
        ours, theirs = (evaluate(each, LAKE, deterministic=is_greedy).value for each in (agent, model))
        assert ours == pytest.approx(theirs, abs=1e-6)
    model.save(tmp_path / "model")
    back = kind.from_sb3(sb3.load(tmp_path / "model", env=gym.make(LAKE)))
    assert (weights(back), back.num_timesteps, back.learning_rate) == (
        weights(agent),
        agent.num_timesteps,
        Linear(1e-3, 0),
    )
    assert weights(back.learn(3_000)) != weights(agent)
    assert weights(kind.from_sb3(model.learn(200))) != weights(agent)
    with pytest.raises(ValueError, match="takes a plain"):
        kind.from_sb3(A2C("MlpPolicy", LAKE))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (partial(FastPPO, LAKE, use_sde=True), "use_sde: only False is implemented"),
        (partial(FastPPO, LAKE, buffer_size=10), "unknown FastPPO setting 'buffer_size'"),
        (partial(FastDQN, LAKE, optimize_memory_usage=True), "optimize_memory_usage: only False"),
        (partial(FastDQN, LAKE, device="cuda"), "device must be 'auto' or 'cpu'"),
        (partial(FastDQN, LAKE, learning_rate=RobbinsMonro()), "counts no visits"),
        (
            partial(FastDQN, LAKE, policy_kwargs={"activation_fn": torch.nn.ELU}),
            "activation_fn must be 'ReLU' or 'Tanh'",
        ),
        (partial(FastDQN, LAKE, policy_kwargs={"optimizer_class": torch.optim.SGD}), "optimizer_class must be 'Adam'"),
        (partial(FastDQN, LAKE, policy_kwargs={"optimizer_kwargs": {"weight_decay": 1}}), "'weight_decay'"),
        (partial(FastDQN, "CnnPolicy", LAKE), "policy must be 'MlpPolicy'"),
        (lambda: FastDQN(gym.make("LectureMaze-v0", observation="image")), "For images, use SB3"),
        (lambda: FastDQN(VecNormalize(make_vec_env("CartPole-v1"))).learn(1), "VecNormalize"),
        (lambda: FastDQN(gym.make(LAKE), n_envs=4), "n_envs=4 needs an env's id"),
        (lambda: FastDQN(LAKE).predict(16), r"observation \[16\] is not in"),
    ],
)
def test_what_is_not_implemented_is_an_error(make, message):
    with pytest.raises(ValueError, match=message):
        make()


@pytest.mark.slow
def test_diverging_is_an_error():
    with pytest.raises(Diverged):
        FastDQN("CartPole-v1", learning_rate=1e30, seed=0).learn(1_000)


@pytest.mark.slow
def test_an_edited_weight_takes_effect():
    agent = FastDQN(
        gym.make("GridWorld-v0", map="S#G"),
        learning_starts=0,
        exploration_final_eps=0,
        exploration_fraction=0,
        train_freq=1_000,
    )
    agent.gradient_steps = 0
    agent.learn(1_000)
    worst = agent.action_values(0).argmin()
    agent.q_net.layers()[-1][1][worst] = 100
    taken = set()
    agent.learn(1_000, lambda local, _: taken.add(local["actions"][0]) is None, reset_num_timesteps=False)
    assert taken == {worst}


@pytest.mark.slow
def test_they_load_no_torch():
    code = f"import sys, rl_agents; rl_agents.FastDQN('{LAKE}').learn(200).predict(0); print('torch' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"


@numba.njit
def products(a, b, out, room):
    product(a, b, out[0])
    product(transposed(a, room).T, b, out[1])


@pytest.mark.slow
@given(*[st.sampled_from([1, 3, 4, 9, 16, 32, 64, 70, 145])] * 3)
def test_the_matrix_product(rows, depth, columns):
    rng, out = np.random.default_rng(0), np.full((3, rows, columns), 7, np.float32)
    a, b = (rng.standard_normal(shape, np.float32) for shape in ((rows, depth), (depth, columns)))
    products(a, b, out, np.empty(a.size, np.float32))
    np.testing.assert_allclose(out, [a.astype(float) @ b] * 2 + [np.full((rows, columns), 7)], atol=1e-4)


def test_the_quick_tanh():
    network, inputs = (
        Network([1, 1, 1], True, np.zeros((1, 2), int), 1),
        np.linspace(-20, 20, 100_001, dtype=np.float32),
    )
    network.parameters[:] = 1, 0, 1, 0
    np.testing.assert_allclose(
        network.outputs_for(inputs[:, None])[:, 0], np.tanh(inputs.astype(float)), rtol=0, atol=4e-7
    )


def test_what_would_be_ignored_later_is_an_error_too(tmp_path):
    agent = FastDQN(LAKE, buffer_size=50)
    agent.save(path := tmp_path / "agent.zip")
    for changes in ({"buffer_size": 99}, {"batch_size": 8}, {"policy_kwargs": {"activation_fn": "Tanh"}}):
        with pytest.raises(ValueError, match=f"load cannot change {min(changes)}"):
            FastDQN.load(path, **changes)
    assert FastDQN.load(path, buffer_size=50, custom_objects={"seed": 3}).seed == 3
    with pytest.raises(ValueError, match="n_envs=8 needs"):
        FastDQN.load(path, LAKE, n_envs=8)
    for name in ("epsilon", "lr_schedule"):
        with pytest.raises(AttributeError, match=f"would not use {name}"):
            setattr(agent, name, 0.5)
    shifted = gym.wrappers.TransformObservation(gym.make(LAKE), lambda s: s + 1, gym.spaces.Discrete(16, start=1))
    with pytest.raises(ValueError, match="SB3 counts from 0"):
        FastDQN(shifted).to_sb3()


def test_sb3s_replaced_schedule_comes_across_and_our_envs_go_there():
    model = FastPPO(LAKE, n_envs=2, n_steps=32).to_sb3()
    assert model.learn(64).num_timesteps == 64
    model.lr_schedule = lambda left: 1e-6
    assert FastPPO.from_sb3(model).learning_rate(0.5) == 1e-6


@pytest.mark.slow
def test_short_runs_by_episodes_add_up():
    with pytest.warns(UserWarning, match="learnt nothing yet"):
        agent = FastPPO(LAKE, n_steps=500, n_epochs=1, batch_size=500, seed=0).learn(episodes=10)
    steps = agent.num_timesteps + agent.learn(episodes=100).num_timesteps
    assert agent.actor_adam.steps[0] == steps // 500 > 0
    assert (steps + agent.learn(1).num_timesteps) % 500 == 0
    dqn = FastDQN("CartPole-v1", train_freq=10**6, seed=0)
    assert len(dqn.learn(episodes=3).replay.steps) < 200_000 < dqn.learn(episodes=30_000).replay.size()
