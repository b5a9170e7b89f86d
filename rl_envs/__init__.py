"""Gymnasium environments that expose their exact model. Importing this package registers their ids."""

from rl_envs.env.access import NoExactModel, get_mdp
from rl_envs.env.tabular import TabularEnv
from rl_envs.model import MDP, Grid, ModelError
from rl_envs.problems.discretise import Lattice, discretise
from rl_envs.registration import register

__all__ = ["MDP", "Grid", "Lattice", "ModelError", "NoExactModel", "TabularEnv", "discretise", "get_mdp"]

register()
