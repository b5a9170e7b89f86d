"""A slice through the cart-pole's four dimensions."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.patches import Patch

from rl_agents.adapters import Setting, as_policy
from rl_agents.adapters.isolation import borrowed_agent
from rl_agents.plots.style import PALETTE, VALUES, axes_or_new
from rl_envs.extraction import single_env
from rl_envs.problems.cartpole import cartpole_task
from rl_envs.utils.arguments import check_name

POINTS = 121


def plot_cartpole_slice(
    agent: Any, env: Any, ax: Axes | None = None, *, show: str = "action", position: float = 0.0, velocity: float = 0.0
) -> Axes:
    """What an agent does or expects, over the pole's angle and angular velocity.

    Args:
        agent: Anything that `evaluate` takes.
        env: A continuous cart-pole env, or its id.
        ax: Where to draw; by default in a new figure.
        show: Its greedy "action", or its own estimate of the "value".
        position, velocity: Those of the cart, in m and m/s.
    """
    check_name("show", show, ("action", "value"))
    if (task := cartpole_task(env := single_env(env))) is None:
        raise ValueError("plot_cartpole_slice needs a continuous cart-pole env")
    angles, angular_velocities = np.meshgrid(*(np.linspace(-reach, reach, POINTS) for reach in task.ranges[2:]))
    observations = (
        np.stack(np.broadcast_arrays(position, velocity, angles, angular_velocities), -1)
        .reshape(-1, 4)
        .astype(np.float32)
    )
    ax, place = axes_or_new(ax, (5.0, 4.0)), (np.degrees(angles), angular_velocities)
    policy, nothing = as_policy(agent, Setting(env.observation_space, env.action_space)), [None] * len(observations)
    if show == "action":
        with borrowed_agent(policy, 0):
            chosen = policy.act(list(observations), nothing, list(nothing), np.random.default_rng(0), True)
        actions = np.reshape(chosen, angles.shape)
        colours = PALETTE[0], PALETTE[4]
        ax.pcolormesh(*place, actions, cmap=ListedColormap(colours), vmin=0, vmax=1)
        ax.legend(
            handles=[
                Patch(color=colours[at], label=f"push {direction}") for at, direction in enumerate(("left", "right"))
            ],
            loc="upper right",
        )
    else:
        if (q := policy.q_values(observations)) is None:
            raise ValueError(f"{type(agent).__name__} has no Q-values")
        mesh = ax.pcolormesh(*place, q.max(axis=1).reshape(angles.shape), cmap=VALUES)
        ax.figure.colorbar(mesh, ax=ax, label="the agent's max Q")
    ax.set(
        xlabel="angle (degrees)", ylabel="angular velocity (rad/s)", title=f"cart at {position:g} m, {velocity:g} m/s"
    )
    return ax
