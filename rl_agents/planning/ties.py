"""Why, without a discount, nearly every action can be optimal."""

import numpy as np

from rl_agents.planning.problem import Problem
from rl_agents.planning.proving.graphs import end_components
from rl_envs.model import MDP

EXPLANATION = (
    "{share} actions tie because at gamma 1 a reward is worth the same however late it comes, so a wasted step costs "
    "nothing. Yet a policy that keeps wasting steps never arrives: the solution's `policy` holds a choice that does. "
    "A gamma below 1, such as 0.99, prefers the short way."
)


def explain_ties(mdp: MDP, v: np.ndarray, optimal_actions: np.ndarray, error_bound: float) -> str:
    """For undiscounted V*: the explanation, if most actions tie and some of them can put off a reward for ever."""
    has_reward_ahead = mdp.reachable & (v > error_bound) & np.isfinite(v)
    available = mdp.action_mask & has_reward_ahead[:, None]
    optimal = optimal_actions & available
    tied = optimal & (optimal.sum(axis=1, keepdims=True) > 1)
    if 2 * tied.sum() <= available.sum():
        return ""
    _, looping = end_components(Problem.of(mdp, 1.0), (optimal & (mdp.expected_rewards == 0)).ravel())
    return EXPLANATION.format(share="All" if (tied == available).all() else "Most") if looping.any() else ""
