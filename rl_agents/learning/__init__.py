"""Agents with Stable-Baselines3's `learn`/`predict` interface."""

from rl_agents.learning.agent import Agent
from rl_agents.learning.baselines import Planner, RandomAgent
from rl_agents.learning.control import (
    DoubleQLearning,
    DynaQ,
    ExpectedSarsa,
    QLearning,
    ReplayQLearning,
    Sarsa,
    SarsaLambda,
)
from rl_agents.learning.features import Discretiser, TileCoder
from rl_agents.learning.fitted import FittedQIteration
from rl_agents.learning.linear import LinearQLearning
from rl_agents.learning.prediction import TD0, MonteCarlo
from rl_agents.learning.q_agent import Diverged
from rl_agents.learning.schedules import Constant, Halving, Linear, RobbinsMonro
from rl_agents.learning.stepping import Step
from rl_agents.learning.tabular import TabularAgent, make_agent

__all__ = [
    "TD0",
    "Agent",
    "Constant",
    "Discretiser",
    "Diverged",
    "DoubleQLearning",
    "DynaQ",
    "ExpectedSarsa",
    "FittedQIteration",
    "Halving",
    "Linear",
    "LinearQLearning",
    "MonteCarlo",
    "Planner",
    "QLearning",
    "RandomAgent",
    "ReplayQLearning",
    "RobbinsMonro",
    "Sarsa",
    "SarsaLambda",
    "Step",
    "TabularAgent",
    "TileCoder",
    "make_agent",
]
