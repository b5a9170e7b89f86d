"""Planners and learners with Stable-Baselines3's interface, and exact scores for any agent."""

import importlib
from typing import TYPE_CHECKING, Any

from rl_agents.adapters import Greedy
from rl_agents.evaluation import Diagnosis, SampledScore, Score, check_agent, diagnose, evaluate, policy_of, q_values_of
from rl_agents.learning import (
    TD0,
    Constant,
    Discretiser,
    Diverged,
    DoubleQLearning,
    DynaQ,
    ExpectedSarsa,
    FittedQIteration,
    Halving,
    Linear,
    LinearQLearning,
    MonteCarlo,
    Planner,
    QLearning,
    RandomAgent,
    ReplayQLearning,
    RobbinsMonro,
    Sarsa,
    SarsaLambda,
    Step,
    TileCoder,
    make_agent,
)
from rl_agents.planning import PlanningError, Solution, policy_values, solve

if TYPE_CHECKING:
    from rl_agents.experiments import Results, RunsFailed, compare, compare_file, load_results, preset
    from rl_agents.sb3 import ExactEvalCallback as ExactEvalCallback

# ExactEvalCallback is left out, so that `import *` works without SB3.
__all__ = [
    "TD0",
    "Constant",
    "Diagnosis",
    "Discretiser",
    "Diverged",
    "DoubleQLearning",
    "DynaQ",
    "ExpectedSarsa",
    "FittedQIteration",
    "Greedy",
    "Halving",
    "Linear",
    "LinearQLearning",
    "MonteCarlo",
    "Planner",
    "PlanningError",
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
    "TileCoder",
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
]


def __getattr__(name: str) -> Any:
    """The names that load pandas, Matplotlib or torch are imported on first use."""
    if name == "ExactEvalCallback":
        return importlib.import_module("rl_agents.sb3").ExactEvalCallback
    if name in __all__:
        return getattr(importlib.import_module("rl_agents.experiments"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
