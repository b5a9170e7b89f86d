"""The finite model: a list of outcomes (p, s', r, terminated) for each state and action."""

from rl_envs.model.checks import ModelError
from rl_envs.model.grid import Grid
from rl_envs.model.mdp import MDP

__all__ = ["MDP", "Grid", "ModelError"]
