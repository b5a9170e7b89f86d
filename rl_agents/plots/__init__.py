"""Pictures and animations. A `plot_` function draws on the axes given, or on new ones, and returns them."""

from rl_agents.plots.cartpole import plot_cartpole_slice
from rl_agents.plots.curves import plot_errors, plot_learning_curves, plot_residuals
from rl_agents.plots.episode import replay
from rl_agents.plots.learning import animate_learning
from rl_agents.plots.movie import Movie
from rl_agents.plots.spread import plot_spread
from rl_agents.plots.states import plot_policy, plot_q, plot_regret_map, plot_side_by_side, plot_values, plot_visits
from rl_agents.plots.sweeps import animate_sweeps

__all__ = [
    "Movie",
    "animate_learning",
    "animate_sweeps",
    "plot_cartpole_slice",
    "plot_errors",
    "plot_learning_curves",
    "plot_policy",
    "plot_q",
    "plot_regret_map",
    "plot_residuals",
    "plot_side_by_side",
    "plot_spread",
    "plot_values",
    "plot_visits",
    "replay",
]
