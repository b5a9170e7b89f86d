"""Any function of the share of the run that is left is a schedule."""

import io
import math
import pickle

import gymnasium as gym
import numpy as np
import pytest
from stable_baselines3.common.env_util import make_vec_env

from rl_agents import FastPPO, Linear, QLearning, Sarsa, make_agent
from rl_envs import MDP

FUNCTIONS = {
    "exponential": lambda left: 0.01 ** (1 - left),
    "cosine": lambda left: 0.5 - 0.5 * math.cos(math.pi * left),
    "step": lambda left: 0.5 if left > 0.4321 else 0.05,
    "warm-up": lambda left: min((1 - left) / 0.0005, left),
    "one cycle": lambda left: 0.1 + left * (1 - left),
    "fast cycle": lambda left: 1.0 if round((1 - left) * 120_000) % 10 < 5 else 0.1,
    "burst": lambda left: 1.0 if 0.5002 < left < 0.5008 else 0.1,
    "gentle": lambda left: 1 - 0.04 * left,
    "line": lambda left: 0.3 * left,
}


def one_state(limit=None):
    return gym.make("Tabular-v0", mdp=MDP.from_table([[[(1.0, 0, 1.0, False)]]]), max_episode_steps=limit)


def add_alpha(q, step):
    q[0, 0] += step.alpha


SumOfAlphas = make_agent(add_alpha)
PIPELINES = {
    "simulated": (one_state, {}, {}),
    "python": (one_state, {"compiled": False}, {}),
    "callback": (one_state, {}, {"callback": lambda *_: True}),
    "vector": (lambda: make_vec_env(one_state, 3), {}, {"pause_at": [7, 1_000]}),
}


@pytest.mark.slow
@pytest.mark.parametrize("pipeline", PIPELINES)
@pytest.mark.parametrize("name", FUNCTIONS)
def test_each_step_gets_the_functions_own_value(name, pipeline):
    (make_env, settings, options), function = PIPELINES[pipeline], FUNCTIONS[name]
    steps = 120_000 if pipeline == "simulated" else 1_500
    agent = SumOfAlphas(make_env(), learning_rate=function, **settings).learn(steps, **options)
    assert agent.q.item() == pytest.approx(math.fsum(function(1 - time / steps) for time in range(steps)), rel=1e-11)
    assert agent.driver == ("compiled" if pipeline in ("simulated", "vector") else "python")


@pytest.mark.parametrize("compiled", [True, False])
def test_in_a_run_of_episodes_the_share_is_of_those(compiled):
    agent = SumOfAlphas(one_state(4), learning_rate=FUNCTIONS["cosine"], compiled=compiled).learn(episodes=50)
    assert agent.q.item() == pytest.approx(4 * sum(FUNCTIONS["cosine"](1 - episode / 50) for episode in range(50)))


@pytest.mark.slow
@pytest.mark.parametrize("options", [{}, {"callback": lambda *_: True}])
@pytest.mark.parametrize("compiled", [True, False])
def test_a_straight_function_gives_the_table_of_linear_to_the_bit(compiled, options):
    def table(epsilon):
        agent = Sarsa("FrozenLake-v1", learning_rate=epsilon, epsilon=epsilon, seed=0, compiled=compiled)
        return agent.learn(3_000, **options).q.tobytes()

    assert table(lambda left: 0.7 * left) == table(Linear(0.7, 0))


@pytest.mark.parametrize("compiled", [True, False])
def test_a_function_is_read_again_after_the_users_code(compiled):
    box = {"rate": 0.5}

    def lower(local, _):
        box["rate"] = 0.5 if local["self"].num_timesteps <= 10 else 0.25
        return True

    agent = SumOfAlphas(one_state(), learning_rate=lambda _: box["rate"], compiled=compiled)
    assert agent.learn(30, lower).q.item() == 10 * 0.5 + 20 * 0.25
    agent.q[:] = 0
    assert agent.learn(30, pause_at=[10], on_pause=lambda _: box.update(rate=1)).q.item() == 10 * 0.25 + 20


@pytest.mark.slow
def test_a_network_follows_a_function_as_it_follows_assignments():
    def assign(agent):
        agent.learning_rate = 1e-2 * FUNCTIONS["cosine"](1 - (agent.num_timesteps + 64) / 640)

    followed = FastPPO("FrozenLake-v1", n_steps=64, learning_rate=lambda left: 1e-2 * FUNCTIONS["cosine"](left), seed=0)
    assigned = FastPPO("FrozenLake-v1", n_steps=64, seed=0).learn(640, pause_at=range(0, 640, 64), on_pause=assign)
    np.testing.assert_array_equal(followed.learn(640).actor.parameters, assigned.actor.parameters)
    assert followed.to_sb3().lr_schedule(0.25) == 1e-2 * FUNCTIONS["cosine"](0.25)


@pytest.mark.parametrize("name", ["exponential", "cosine", "line"])
def test_a_file_or_a_pickle_holds_the_samples(name):
    agent = QLearning(one_state(), epsilon=FUNCTIONS[name])
    agent.learn(3_001, lambda local, _: local["self"].num_timesteps < 1_000).save(file := io.BytesIO())
    for each in (agent, QLearning.load(file), pickle.loads(pickle.dumps(agent))):
        assert each.exploration_rate == pytest.approx(FUNCTIONS[name](1 - 1_000 / 3_001), rel=1e-5)
    assert QLearning.load(file, one_state()).learn(10, reset_num_timesteps=False).num_timesteps == 1_010


@pytest.mark.parametrize("value", [-0.1, 1.5, math.nan])
def test_a_value_out_of_range_is_refused_also_if_it_comes_later(value):
    with pytest.raises(ValueError, match=rf"epsilon: .*gave {value} with 49.9% of the run left"):
        QLearning(one_state(), epsilon=lambda left: value if 0.2 < left < 0.5 else 1)
    box = [0.5]
    with pytest.raises(ValueError, match="from 0 to 1"):
        QLearning(one_state(), epsilon=lambda _: box[0]).learn(9, pause_at=[5], on_pause=lambda _: box.insert(0, value))


def test_a_function_that_reads_the_run_is_followed_or_refused():
    def total(env, **settings):
        agent = SumOfAlphas(env, **settings)
        agent.learning_rate = lambda _: 0.5**agent.num_episodes
        return agent.learn(12).q.item()

    stepped = gym.wrappers.TransformReward(one_state(4), float)
    assert total(one_state(4), compiled=False) == total(stepped) == 4 * (1 + 0.5 + 0.25)
    with pytest.raises(ValueError, match="learning_rate depends on more than the share"):
        total(one_state(4))
