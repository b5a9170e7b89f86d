"""Planning: values and policies from a known model, right to a stated bound or refused with the reason."""

from rl_agents.planning.approximate import Aggregation, LinearFit, Regression, approximate_value_iteration
from rl_agents.planning.hardness_measures import Hardness, hardness
from rl_agents.planning.objectives import Average, Discounted, FiniteHorizon, Objective, Total
from rl_agents.planning.operators import (
    evaluation_operator,
    evaluation_operator_q,
    greedy_policy,
    optimality_operator,
    optimality_operator_q,
    q_from_v,
)
from rl_agents.planning.problem import PlanningError
from rl_agents.planning.solution import Solution, Values
from rl_agents.planning.solving import METHODS, optimum, policy_values, solve

__all__ = [
    "METHODS",
    "Aggregation",
    "Average",
    "Discounted",
    "FiniteHorizon",
    "Hardness",
    "LinearFit",
    "Objective",
    "PlanningError",
    "Regression",
    "Solution",
    "Total",
    "Values",
    "approximate_value_iteration",
    "evaluation_operator",
    "evaluation_operator_q",
    "greedy_policy",
    "hardness",
    "optimality_operator",
    "optimality_operator_q",
    "optimum",
    "policy_values",
    "q_from_v",
    "solve",
]
