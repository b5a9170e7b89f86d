"""Planners and learners with Stable-Baselines3's interface, and exact scores for any agent."""

import importlib
from typing import TYPE_CHECKING, Any

from rl_agents.adapters import Greedy
from rl_agents.algorithms.double_q_learning import DoubleQLearning
from rl_agents.algorithms.dyna_q import DynaQ
from rl_agents.algorithms.expected_sarsa import ExpectedSarsa
from rl_agents.algorithms.fast_dqn import FastDQN
from rl_agents.algorithms.fast_ppo import FastPPO
from rl_agents.algorithms.fitted_q_iteration import FittedQIteration
from rl_agents.algorithms.linear_q_learning import LinearQLearning
from rl_agents.algorithms.monte_carlo import MonteCarlo
from rl_agents.algorithms.monte_carlo_control import MonteCarloControl
from rl_agents.algorithms.planner import Planner
from rl_agents.algorithms.prioritised_sweeping import PrioritisedSweeping
from rl_agents.algorithms.q_learning import QLearning
from rl_agents.algorithms.random_agent import RandomAgent
from rl_agents.algorithms.replay_q_learning import ReplayQLearning
from rl_agents.algorithms.rules import make_agent
from rl_agents.algorithms.sarsa import Sarsa
from rl_agents.algorithms.sarsa_lambda import SarsaLambda
from rl_agents.algorithms.td0 import TD0
from rl_agents.algorithms.td_lambda import TDLambda
from rl_agents.core.features import Discretiser, TileCoder
from rl_agents.core.schedules import Constant, Halving, Linear, RobbinsMonro
from rl_agents.core.search import Between, OneOf, Parts
from rl_agents.core.structs import Struct
from rl_agents.evaluation import Diagnosis, SampledScore, Score, check_agent, diagnose, evaluate, policy_of, q_values_of
from rl_agents.planning import PlanningError, Solution, policy_values, solve
from rl_agents.training.agent import Agent
from rl_agents.training.algorithm import Diverged, Step, Transition
from rl_agents.training.tabular import TabularAgent

if TYPE_CHECKING:
    from rl_agents.experiments.comparing import RunsFailed, Tuning, compare, compare_file, tune
    from rl_agents.experiments.presets import preset
    from rl_agents.experiments.results import Results, load_results
    from rl_agents.sb3 import ExactEvalCallback as ExactEvalCallback

# ExactEvalCallback is left out, so that `import *` works without SB3.
__all__ = [
    "TD0",
    "Agent",
    "Between",
    "Constant",
    "Diagnosis",
    "Discretiser",
    "Diverged",
    "DoubleQLearning",
    "DynaQ",
    "ExpectedSarsa",
    "FastDQN",
    "FastPPO",
    "FittedQIteration",
    "Greedy",
    "Halving",
    "Linear",
    "LinearQLearning",
    "MonteCarlo",
    "MonteCarloControl",
    "OneOf",
    "Parts",
    "Planner",
    "PlanningError",
    "PrioritisedSweeping",
    "QLearning",
    "RandomAgent",
    "ReplayQLearning",
    "Results",
    "RobbinsMonro",
    "RunsFailed",
    "SampledScore",
    "Sarsa",
    "SarsaLambda",
    "Score",
    "Solution",
    "Step",
    "Struct",
    "TDLambda",
    "TabularAgent",
    "TileCoder",
    "Transition",
    "Tuning",
    "check_agent",
    "compare",
    "compare_file",
    "diagnose",
    "evaluate",
    "load_results",
    "make_agent",
    "policy_of",
    "policy_values",
    "preset",
    "q_values_of",
    "solve",
    "tune",
]


# These load pandas, Matplotlib or torch, so they are imported on first use.
_LATER = {
    **dict.fromkeys(("compare", "compare_file", "RunsFailed", "tune", "Tuning"), "experiments.comparing"),
    **dict.fromkeys(("Results", "load_results"), "experiments.results"),
    "preset": "experiments.presets",
    "ExactEvalCallback": "sb3",
}


def __getattr__(name: str) -> Any:
    if name not in _LATER:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"rl_agents.{_LATER[name]}"), name)
