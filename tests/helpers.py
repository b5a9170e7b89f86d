"""Small problems and agents that several test files use."""

import gymnasium as gym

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
]
TABULAR = [*CONTROL, rl_agents.TD0, rl_agents.MonteCarlo]
FOREVER = {"id": "rl_envs:Tabular-v0", "mdp": MDP.from_table([[[(1.0, 0, 1.0, False)]]]), "max_episode_steps": 5}


def forever():
    """One state that pays 1 a step, cut off after 5 steps. At gamma 0.5 it is worth 2."""
    return gym.make(**FOREVER)
