"""Gymnasium environments that expose their exact model. Importing this package registers their ids."""

from rl_envs.env.notebooks import register_display
from rl_envs.env.tabular import TabularEnv
from rl_envs.extraction import NoExactModel, check_model, get_mdp, tabulate
from rl_envs.model import MDP, Grid, ModelError
from rl_envs.problems import blackjack  # noqa: F401  (it supplies the model of Gymnasium's Blackjack)
from rl_envs.problems.discretise import Lattice, discretise
from rl_envs.registration import register

__all__ = [
    "MDP",
    "Grid",
    "Lattice",
    "ModelError",
    "NoExactModel",
    "TabularEnv",
    "check_model",
    "discretise",
    "get_mdp",
    "tabulate",
]

register()
register_display()
