import signal
import subprocess
import sys
import threading
import types
from functools import partial

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.vector import AutoresetMode
from hypothesis import given, settings, strategies as st
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import DummyVecEnv, SubprocVecEnv

from rl_agents import Halving, Linear, QLearning, RobbinsMonro, make_agent, solve
from rl_envs.strategies import mdps
from tests.helpers import FOREVER, TABULAR, forever

SETTINGS = [
    {},
    {"learning_rate": Halving(0.5, 40), "epsilon": RobbinsMonro(3, 0.6), "initial_q": 2.0},
    {"learning_rate": RobbinsMonro(power=0.7), "temperature": Linear(2, 0.1)},
]


def assert_same_run(kind, make_env, steps, **options):
    fast, slow = (kind(make_env(), compiled=flag, **options).learn(steps) for flag in (True, False))
    assert (fast.driver, slow.driver) == ("compiled", "python")
    assert fast.q.tobytes() == slow.q.tobytes()
    assert (fast.visits == slow.visits).all()
    assert fast.ep_info_buffer == slow.ep_info_buffer
    assert fast.visits.sum() == fast.num_timesteps == steps


@pytest.mark.slow
@pytest.mark.parametrize("kind", TABULAR)
@settings(max_examples=20)
@given(mdps(), st.integers(0, 1000), st.sampled_from(SETTINGS))
def test_the_drivers_agree_bit_for_bit(kind, mdp, seed, options):
    options = {name: value for name, value in options.items() if name in kind.Config.model_fields}
    assert_same_run(kind, partial(gym.make, "Tabular-v0", mdp=mdp, max_episode_steps=7), 300, seed=seed, **options)


@pytest.mark.parametrize("env_id", ["FrozenLake-v1", "Taxi-v4", "CliffWalking-v1", "CliffWalkingSlippery-v1"])
def test_the_drivers_agree_on_gymnasiums_own_envs(env_id):
    assert_same_run(QLearning, partial(gym.make, env_id), 5_000, seed=0)


def test_q_learning_equals_a_loop_written_from_the_textbook():
    moves = []

    class Noted(gym.Wrapper):
        def step(self, action):
            state, result = self.unwrapped.s, super().step(action)
            moves.append((state, action, *result[:3]))
            return result

    agent, q = (
        QLearning(Noted(gym.make("Taxi-v4")), gamma=0.9, learning_rate=0.3, seed=0).learn(20_000),
        np.zeros((500, 6)),
    )
    for state, action, following, reward, terminated in moves:
        q[state, action] += 0.3 * (reward + 0.9 * (not terminated) * q[following].max() - q[state, action])
    assert any(move[4] for move in moves)
    np.testing.assert_allclose(agent.q, q)


ENVS = {
    "single": forever,
    "monitored": lambda: Monitor(forever()),
    "dummy": lambda: DummyVecEnv([forever] * 3),
    "subproc": lambda: SubprocVecEnv([partial(gym.make, **FOREVER)] * 2, "fork"),
    **{
        f"sync {mode.name}": partial(gym.vector.SyncVectorEnv, [forever] * 3, autoreset_mode=mode)
        for mode in AutoresetMode
    },
    **{
        f"native {mode.name}": partial(gym.make_vec, num_envs=3, autoreset_mode=mode, **FOREVER)
        for mode in AutoresetMode
    },
}


@pytest.mark.slow
@pytest.mark.parametrize("name", ENVS)
def test_truncation_is_not_termination(name):
    env = ENVS[name]()
    for kind in TABULAR:
        agent = kind(env, gamma=0.5, seed=0).learn(900)
        assert agent.q[0, 0] == pytest.approx(2, abs=0.01), kind
        assert agent.visits.sum() == agent.num_timesteps
    env.close()


@pytest.mark.parametrize("mode", [*AutoresetMode, "sb3"])
@pytest.mark.parametrize("env_id", ["LectureBoard-v0", "CliffWalking-v1"])
def test_vector_envs_give_only_true_transitions(env_id, mode):
    makers = [partial(gym.make, env_id, max_episode_steps=3)] * 4
    envs = DummyVecEnv(makers) if mode == "sb3" else gym.vector.SyncVectorEnv(makers, autoreset_mode=mode)
    truth = solve(env_id, 0.9).q
    agent = QLearning(
        envs, gamma=0.9, epsilon=1, learning_rate=1, initial_q=np.nan_to_num(truth, neginf=0), seed=0
    ).learn(2_000)
    np.testing.assert_allclose(agent.q[agent.visits > 0], truth[agent.visits > 0])


def test_wrappers_are_not_looked_through():
    plain = QLearning("ExactFrozenLake-v0", seed=0).learn(5_000)
    doubled = QLearning(gym.wrappers.TransformReward(gym.make("ExactFrozenLake-v0"), lambda r: 2 * r), seed=0).learn(
        5_000
    )
    assert plain.q.any()
    assert (doubled.q == 2 * plain.q).all()
    assert "TransformReward" in doubled.driver_reason
    monitor = Monitor(gym.make("ExactFrozenLake-v0"))
    QLearning(monitor).learn(777)
    assert monitor.get_total_steps() == 777
    assert QLearning(gym.make("Taxi-v4", fickle_passenger=True)).learn(10).driver == "python"


def test_the_seed_alone_fixes_the_table():
    def table(seed, disturbance):
        np.random.seed(disturbance)  # noqa: NPY002
        before = np.random.get_state()[1].copy()  # noqa: NPY002
        agent = QLearning("ExactFrozenLake-v0", seed=seed)
        agent.learn(5_000, pause_at=range(0, 5_000, 100 + disturbance), on_pause=lambda each: each.predict(0))
        assert (np.random.get_state()[1] == before).all()  # noqa: NPY002
        return agent.q.tobytes()

    assert table(0, 1) == table(0, 2) != table(1, 1)


def test_ctrl_c_leaves_the_agent_usable():
    agent = QLearning("ExactFrozenLake-v0", seed=0).learn(1)
    threading.Timer(0.2, signal.raise_signal, [signal.SIGINT]).start()
    with pytest.raises(KeyboardInterrupt):
        agent.learn(10**12)
    done = agent.num_timesteps
    assert agent.learn(100, reset_num_timesteps=False).visits.sum() == 1 + done + 100


@pytest.mark.slow
def test_a_second_process_does_not_compile_and_loads_no_torch():
    QLearning("FrozenLake-v1").learn(1)
    code = """
import sys, numba.core.event, rl_agents
with numba.core.event.install_recorder("numba:compile") as compilations:
    rl_agents.QLearning("Taxi-v4").learn(1), rl_agents.compare
print(len(compilations.buffer), "torch" in sys.modules)
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "0 False"


SOURCE = """
def rule(q, step):
    future = 0.0 if step.terminated else q[step.next_state].max()
    q[step.state, step.action] += step.alpha * (step.reward + step.gamma * future - q[step.state, step.action])
"""


def test_a_rule_with_no_source_file_is_compiled():
    exec(SOURCE, names := {})
    agent = make_agent(names["rule"])("ExactFrozenLake-v0", seed=0).learn(5_000)
    assert agent.driver == "compiled"
    assert (agent.q == QLearning("ExactFrozenLake-v0", seed=0).learn(5_000).q).all()


def test_a_rule_that_numba_refuses_still_runs():
    seen = []

    def noting(q, step):
        seen.append(step)

    with pytest.warns(UserWarning, match="Python driver"):
        agent = make_agent(noting)("LectureMaze-v0").learn(50)
    assert (agent.driver, len(seen)) == ("python", 50)


@pytest.mark.slow
def test_a_rule_sees_changed_constants_and_its_mistakes_are_errors():
    def constant(q, step):
        q[step.state, step.action + shift] = level

    shift = 0
    for level in (1.0, 2.0):
        assert make_agent(constant)(forever()).learn(5).q[0, 0] == level
    shift = 1
    with pytest.raises(IndexError):
        make_agent(constant)(forever()).learn(5)


@pytest.mark.slow
def test_a_rule_sees_a_changed_setting_in_a_module():
    config = types.ModuleType("config")

    def constant(q, step):
        q[step.state, step.action] = config.LEVEL

    for config.LEVEL in (1.0, 2.0):
        assert make_agent(constant)(forever()).learn(5).q[0, 0] == config.LEVEL


@pytest.mark.slow
def test_random_rules():
    def own(q, step, rng):
        q[step.state, step.action] += rng.random()

    def shared(q, step):
        q[step.state, step.action] += np.random.random()  # noqa: NPY002

    assert_same_run(make_agent(own), forever, 20, seed=0)
    with pytest.warns(UserWarning, match="global generator"):
        assert make_agent(shared)(forever()).learn(5).driver == "python"
