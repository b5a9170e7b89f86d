"""In users' pipelines the compiled world leaves all as stepping would: tables, episodes, files, logs and envs."""

import copy
from functools import partial

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
from gymnasium.vector import AutoresetMode
from stable_baselines3 import DQN
from stable_baselines3.common import callbacks
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.logger import configure
from stable_baselines3.common.monitor import Monitor, load_results
from stable_baselines3.common.vec_env import VecNormalize

from rl_agents import Discretiser, ExactEvalCallback, Linear, LinearQLearning, QLearning, SarsaLambda, TileCoder
from rl_agents.training.storage.agent_file import contents
from rl_envs import tabulate

LAKE, SPAN = "FrozenLake-v1", ([-2.4, -3, -0.21, -3.5], [2.4, 3, 0.21, 3.5])
EPSILON = {"epsilon": Linear(1, 0.1, steps=1_500)}
FINITE = {
    "statistics": lambda: gym.wrappers.RecordEpisodeStatistics(gym.make("Taxi-v4")),
    "sb3": partial(make_vec_env, "RiverSwim-v0", 3),
    "sb3 masked": partial(make_vec_env, "Gambler-v0", 2),
    "tuples": partial(gym.make, "ExactBlackjack-v0"),
    "flattened": lambda: gym.wrappers.FlattenObservation(gym.make(LAKE)),
    "clipped": lambda: gym.wrappers.ClipReward(gym.make("CliffWalking-v1"), -2, 0),
    "twin": lambda: tabulate(gym.wrappers.StickyAction(gym.make(LAKE), 0.25)),
    **{view: partial(gym.make, "LectureBoard-v0", observation=view) for view in ("one_hot", "coordinates", "image")},
    **{
        f"native {mode.name}": partial(gym.make_vec, "ExactBlackjack-v0", 3, autoreset_mode=mode)
        for mode in AutoresetMode
    },
    "native lake": partial(gym.make_vec, "ExactFrozenLake-v0", 5),
    **{
        f"sync {mode.name}": partial(gym.vector.SyncVectorEnv, [partial(gym.make, LAKE)] * 3, autoreset_mode=mode)
        for mode in AutoresetMode
    },
}
POLES = {
    "gymnasium": partial(gym.make, "CartPole-v1"),
    "swing-up": partial(gym.make, "ExactCartPoleSwingUp-v0"),
    "sb3": partial(make_vec_env, "CartPole-v1", 2),
    "native": partial(gym.make_vec, "ExactCartPole-v0", 4),
}
CASES = [
    *(pytest.param(SarsaLambda, make, {}, id=name) for name, make in FINITE.items()),
    *(
        pytest.param(LinearQLearning, make, {"features": TileCoder(*SPAN)}, id=f"tiles {name}")
        for name, make in POLES.items()
    ),
    pytest.param(QLearning, POLES["gymnasium"], {"discretiser": Discretiser.uniform(*SPAN, 4)}, id="cells"),
]


def learnt(agent):
    return {name: array.tolist() for name, array in contents(agent)[1].items() if name != "episodes.returns"}


def both(make_env, steps, kind=QLearning, learn=dict, **settings):
    agents = [kind(make_env(), seed=0, compiled=flag, **settings).learn(steps, **learn()) for flag in (True, False)]
    assert [each.driver for each in agents] == ["compiled", "python"]
    assert learnt(agents[0]) == learnt(agents[1])
    np.testing.assert_allclose(agents[0].episode_returns, agents[1].episode_returns, atol=1e-6)
    return agents


@pytest.mark.slow
@pytest.mark.parametrize(("kind", "make_env", "settings"), CASES)
def test_compiled_equals_stepping(kind, make_env, settings):
    fast, slow = both(make_env, 2_000, kind, **settings)
    assert fast.num_episodes > 0
    assert (
        contents(fast)[0]["progress"]["bookmark"]["position"] == contents(slow)[0]["progress"]["bookmark"]["position"]
    )


@pytest.mark.slow
@pytest.mark.parametrize("compiled", [True, False])
@pytest.mark.parametrize(("kind", "make_env", "settings"), CASES)
def test_resuming_equals_one_run(kind, make_env, settings, compiled, tmp_path):
    whole = kind(make_env(), seed=3, **EPSILON, **settings).learn(1_500)
    first = kind(make_env(), seed=3, **EPSILON, **settings).learn(733)
    first.save(tmp_path / "agent")
    first.compiled = compiled
    for agent in (first, kind.load(tmp_path / "agent", make_env(), compiled=compiled)):
        assert learnt(agent.learn(1_500 - agent.num_timesteps, reset_num_timesteps=False)) == learnt(whole)


def test_monitors_and_their_files(tmp_path):
    folders = iter([tmp_path / "fast", tmp_path / "slow"])
    agents = both(
        lambda: make_vec_env("RiverSwim-v0", 3, monitor_dir=next(folders)),
        5_000,
        learn=lambda: {"pause_at": [77, 1_000]},
    )
    for fast, slow in zip(*(agent.env.envs for agent in agents), strict=True):
        assert fast.get_episode_rewards() == pytest.approx(slow.get_episode_rewards())
        assert (fast.get_episode_lengths(), fast.get_total_steps()) == (
            slow.get_episode_lengths(),
            slow.get_total_steps(),
        )
        assert 0 < fast.get_episode_times()[0] < fast.get_episode_times()[-1]
    for name in ("0.monitor.csv", "2.monitor.csv"):
        fast, slow = (pd.read_csv(tmp_path / folder / name, skiprows=1) for folder in ("fast", "slow"))
        assert fast[["r", "l"]].equals(slow[["r", "l"]])
    assert len(load_results(str(tmp_path / "fast"))) == agents[0].num_episodes
    # The episode that was running goes on under anyone's steps.
    ends = [
        [info["episode"] for _ in range(100) for info in agent.env.step([1] * 3)[3] if "episode" in info]
        for agent in agents
    ]
    assert [(each["r"], each["l"]) for each in ends[0]] == [(each["r"], each["l"]) for each in ends[1]] != []


@pytest.mark.parametrize(
    "make_env",
    [
        lambda: gym.wrappers.RecordEpisodeStatistics(gym.make(LAKE)),
        lambda: gym.wrappers.vector.RecordEpisodeStatistics(gym.make_vec("ExactFrozenLake-v0", 4)),
    ],
)
def test_gymnasiums_statistics(make_env):
    fast, slow = (agent.env for agent in both(make_env, 3_000))
    for name in ("episode_count", "return_queue", "length_queue", "episode_returns", "episode_lengths"):
        np.testing.assert_array_equal(getattr(fast, name), getattr(slow, name))


class EveryStep(callbacks.BaseCallback):
    def _on_step(self):
        return True


@pytest.mark.parametrize("make_env", [partial(gym.make, LAKE), partial(make_vec_env, LAKE, 3), FINITE["native lake"]])
def test_stock_callbacks_act_as_if_called_at_every_step(make_env, tmp_path):
    def run(folder, *others):
        after = callbacks.StopTrainingOnNoModelImprovement(100)
        stock = [
            callbacks.CheckpointCallback(211, str(folder)),
            callbacks.EvalCallback(
                make_vec_env(LAKE, seed=0), None, after, eval_freq=300, log_path=str(folder), verbose=0
            ),
            callbacks.EveryNTimesteps(500, callbacks.CheckpointCallback(2, str(folder), "event")),
            callbacks.LogEveryNTimesteps(400),
            ExactEvalCallback(eval_freq=700),
            callbacks.StopTrainingOnMaxEpisodes(120),
            callbacks.ProgressBarCallback(),
        ]
        agent = QLearning(make_env(), seed=0)
        agent.set_logger(configure(str(folder), ["csv"]))
        agent.learn(10_000, [*stock, *others])
        tables = {path.name: learnt(QLearning.load(path)) for path in folder.glob("*.zip")}
        log = pd.read_csv(folder / "progress.csv").drop(columns="time/fps").to_csv()
        counts = [each.n_calls for each in (*stock, after)], stock[-2].n_episodes, stock[-1].pbar.n
        return agent, (learnt(agent), tables, log, counts, stock[1].evaluations_results, stock[4].history)

    (fast, seen_fast), (slow, seen_slow) = run(tmp_path / "fast"), run(tmp_path / "slow", EveryStep())
    assert (fast.driver, slow.driver) == ("compiled", "python")
    assert seen_fast == seen_slow
    assert fast.num_timesteps < 10_000
    assert len(seen_fast[1]) > 3


def test_a_callback_that_may_read_any_step_gets_them_all():
    class Own(callbacks.CheckpointCallback):
        pass

    for callback in (Own(10**6, None), callbacks.EveryNTimesteps(10, EveryStep()), lambda local, _: True):
        assert QLearning(LAKE).learn(100, callback).driver_reason == "a callback must see every step"
    assert QLearning(Monitor(gym.make(LAKE), info_keywords=("prob",))).learn(100).driver == "python"


def test_a_callback_finds_in_info_what_it_would_under_dqn():
    def ends(kind, *policy):
        found = []

        def note(local, _):
            found.extend([copy.deepcopy(local["infos"][0])] * bool(local["dones"][0]))
            return True

        kind(*policy, gym.make("CliffWalking-v1", max_episode_steps=3), seed=0).learn(9, note)
        return [(set(each), set(each["episode"]), each["episode"]["l"], each["TimeLimit.truncated"]) for each in found][
            :3
        ]

    assert ends(QLearning) == ends(DQN, "MlpPolicy") != []


def test_behind_vec_normalize_the_returns_are_the_monitors():
    envs = make_vec_env("Taxi-v4", 1)
    agent = QLearning(VecNormalize(envs, norm_obs=False), epsilon=1, seed=0).learn(4_000)
    assert [each["r"] for each in agent.ep_info_buffer] == envs.envs[0].get_episode_rewards()
    assert -850 < agent.episode_returns.mean() < -650


def test_a_callback_that_plays_the_training_env_has_the_same_effect():
    tables = []
    for compiled in (True, False):
        envs = make_vec_env(LAKE, 1)
        callback = callbacks.EvalCallback(envs, eval_freq=300, verbose=0)
        tables.append(QLearning(envs, seed=0, compiled=compiled).learn(2_000, callback).q)
    np.testing.assert_array_equal(*tables)


def test_changes_made_during_a_run_take_effect():
    def pay_more(agent):
        agent.env.unwrapped.P = {state: {action: [(1.0, 0, 7.0, True)] for action in range(4)} for state in range(16)}
        agent.learning_rate = 1

    fast, _ = both(partial(gym.make, LAKE), 1_000, learn=lambda: {"pause_at": [500], "on_pause": pay_more})
    assert fast.q[0].max() == 7

    def freeze(local, _):
        if local["self"].num_timesteps == 10:
            local["self"].q, local["self"].learning_rate = np.ones((16, 4), np.float32), 0
        return True

    assert (QLearning(LAKE).learn(1_000, freeze).q == 1).all()


def test_a_copy_made_during_a_run_goes_on_alone():
    copies = []
    agent = QLearning(LAKE, seed=0, **EPSILON)
    agent.learn(2_000, pause_at=[700], on_pause=lambda each: copies.append(copy.deepcopy(each)))
    assert learnt(copies[0].learn(1_300, reset_num_timesteps=False)) == learnt(agent)


def test_an_error_of_the_env_passes_through_the_compiled_loop():
    def reward(_):
        if agent.num_timesteps == 50:
            raise KeyError("mine")
        return 0

    agent = QLearning(gym.wrappers.TransformReward(gym.make(LAKE), reward))
    with pytest.raises(KeyError, match="mine"):
        agent.learn(100)
    assert agent.learn(10).visits.sum() == 60


def test_a_monitor_beneath_the_time_limit_does_not_see_it():
    monitor = Monitor(gym.make("CliffWalking-v1"))
    assert QLearning(gym.wrappers.TimeLimit(monitor, 5), seed=0).learn(100).num_episodes == 20
    assert monitor.get_episode_lengths() == []
