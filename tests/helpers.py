"""Small problems and agents that several test files use."""

import sysconfig
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest import mock

import gymnasium as gym
from matplotlib.image import imread

import rl_agents
from rl_envs import MDP

CONTROL = [
    rl_agents.QLearning,
    rl_agents.Sarsa,
    rl_agents.ExpectedSarsa,
    rl_agents.DoubleQLearning,
    rl_agents.SarsaLambda,
    rl_agents.ReplayQLearning,
    rl_agents.DynaQ,
    rl_agents.MonteCarloControl,
    rl_agents.PrioritisedSweeping,
]
PREDICTION = [rl_agents.TD0, rl_agents.TDLambda, rl_agents.MonteCarlo]
TABULAR = [*CONTROL, *PREDICTION]
FOREVER = {"id": "rl_envs:Tabular-v0", "mdp": MDP.from_table([[[(1.0, 0, 1.0, False)]]]), "max_episode_steps": 5}


def forever():
    """One state that pays 1 a step, cut off after 5 steps. At gamma 0.5 it is worth 2."""
    return gym.make(**FOREVER)


def without_outputs():
    """For a test of the runs in a folder. Drawing the curves and the report would take a second or two."""
    return mock.patch("rl_agents.experiments.results.Results.write_outputs", lambda *_: None)


def quick_compare(envs, agents, **options):
    """`compare` in this process, which spares the start of workers."""
    with ThreadPoolExecutor(1) as executor:
        return rl_agents.compare(
            envs, agents, **{"checkpoints": 2, "executor": executor, "progress_bar": False} | options
        )


def scores(results):
    return results.frame[["env", "agent", "seed", "timesteps", "value", "regret", "episode_return"]].to_csv()


def blank_pictures(folder):
    return [path.name for path in folder.glob("*.png") if imread(path)[..., :3].mean(axis=2).min() >= 0.5]


def command(*arguments):
    """The installed `exact-rl` with these arguments."""
    return [str(Path(sysconfig.get_path("scripts"), "exact-rl")), *map(str, arguments)]


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.02)
