"""Pictures of something per state: on the model's grid, on a map of its coordinates, or along the state numbers."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize

from rl_agents.evaluation import Diagnosis, diagnose
from rl_agents.planning import Objective
from rl_agents.plots.grid import figure_size
from rl_agents.plots.painters import Painters
from rl_agents.plots.sources import StateTables, env_for, result_of
from rl_agents.plots.style import LOSSES, axes_or_new, new_axes, plain
from rl_envs.model.grid import DIRECTIONS
from rl_envs.utils.arguments import check_name

MAX_AXES = 12
BAR_WIDTH = 0.9  # inches


def plot_values(
    result: Any,
    env: Any = None,
    ax: Axes | None = None,
    *,
    policy: Any = None,
    arrows: bool = True,
    numbers: bool | None = None,
    vmin: float | None = None,
    vmax: float | None = None,
    norm: Normalize | None = None,
    names: Sequence[str] | None = None,
    panel: Any = None,
) -> Axes:
    """V in each state. On a grid, the policy that goes with it is drawn as arrows, with all ties.

    Args:
        result: What `solve`, `evaluate` or `policy_values` returned; an agent; or your own V as an array, a list, a
            dict by observation or a function of the observation. Of Q-values, each state's highest is shown.
        env: An env, its id or an `MDP`. An exact result or an agent brings its own, and then `ax` may come second.
        ax: Where to draw; by default in a new figure.
        policy: Draw the arrows of this, which is anything that `plot_policy` takes.
        arrows: False leaves them out.
        numbers: Whether cells show their numbers. By default they do, up to 12 cells a side.
        vmin, vmax: The ends of the colour scale; by default the lowest and the highest value.
        norm: A Matplotlib norm, in place of `vmin` and `vmax`.
        names: What to call the coordinates of a map.
        panel: Draw only the states whose third coordinate has this value.
    """
    env, ax = _env_and_axes(env, ax)
    tables = StateTables(env, result)
    v, label, weights = tables.values(result)
    weights = None if not arrows else weights if policy is None else tables.policy(policy)
    painters = Painters(tables.mdp, numbers, names, panel)
    colours, ax = painters.scale([v], vmin, vmax, norm), axes_or_new(ax, painters.size())
    painters.values(ax, colours, label, weights is not None).show(v, weights)
    return ax


def plot_policy(
    agent: Any,
    env: Any = None,
    ax: Axes | None = None,
    *,
    deterministic: bool = True,
    numbers: bool | None = None,
    names: Sequence[str] | None = None,
    panel: Any = None,
) -> Axes:
    """The action in each state: an arrow on a grid, and a colour on a map.

    Args:
        agent: Anything that `evaluate` takes, a dict with gaps, or a table that is shaped like the grid. Of a
            `Solution`, all optimal actions are drawn; under a horizon, those of time 0.
        env: An env, its id or an `MDP`. An exact result or an agent brings its own.
        ax: Where to draw; by default in a new figure.
        names: What to call the coordinates of a map.
        panel: Draw only the states whose third coordinate has this value.
        deterministic: False draws the agent's probabilities, with its exploration.
        numbers: Whether the cells of a map name their action. By default they do if the names are short.
    """
    env, ax = _env_and_axes(env, ax)
    tables = StateTables(env, agent)
    weights, painters = tables.policy(agent, deterministic), Painters(tables.mdp, numbers, names, panel)
    painters.policy(ax := axes_or_new(ax, painters.size())).show(weights)
    return ax


def plot_regret_map(
    diagnosis: Any,
    env: Any = None,
    ax: Axes | None = None,
    *,
    gamma: float | Objective | None = None,
    numbers: bool | None = None,
    vmin: float | None = None,
    vmax: float | None = None,
    norm: Normalize | None = None,
    names: Sequence[str] | None = None,
    panel: Any = None,
) -> Axes:
    """Each state's part of the regret, under the agent's arrows.

    Args:
        diagnosis: What `diagnose` returned, or an agent or a policy to diagnose.
        env: An env, its id or an `MDP`. An exact result or an agent brings its own.
        ax: Where to draw; by default in a new figure.
        numbers: Whether cells show their numbers. By default they do, up to 12 cells a side.
        vmin, vmax: The ends of the colour scale; by default they cover all that is drawn.
        norm: A Matplotlib norm, in place of `vmin` and `vmax`.
        names: What to call the coordinates of a map.
        panel: Draw only the states whose third coordinate has this value.
        gamma: The discount or the objective, as for `diagnose`.
    """
    env, ax = _env_and_axes(env, ax)
    if not isinstance(diagnosis, Diagnosis):
        diagnosis = diagnose(diagnosis, env_for(diagnosis, env), gamma)
    elif gamma is not None:
        raise ValueError(f"this diagnosis is already made, at {diagnosis.optimum.objective}; leave out gamma")
    painters, parts = Painters(diagnosis.optimum.mdp, numbers, names, panel), diagnosis.state_regret
    if (layout := painters.layout) is not None:  # the parts of states that share a cell add up
        parts = parts.copy()
        parts[layout.states] *= np.bincount(layout.cells)[layout.cells]
        parts[layout.states[layout.gather(parts)[layout.cells] <= 0]] = np.nan
    colours = painters.scale([parts], 0.0 if vmin is None and norm is None else vmin, vmax, norm, palette=LOSSES)
    ax = axes_or_new(ax, painters.size())
    painters.values(ax, colours, "part of the regret", has_arrows=True).show(parts, diagnosis.policy)
    return ax


def plot_q(
    q: Any,
    env: Any = None,
    axes: Any = None,
    *,
    numbers: bool | None = None,
    vmin: float | None = None,
    vmax: float | None = None,
    norm: Normalize | None = None,
    names: Sequence[str] | None = None,
    panel: Any = None,
) -> Any:
    """Q of each state and action: four triangles in a grid's cell, or a map per action. Returns an array of axes.

    Args:
        q: An agent; an exact result; `Greedy`; or your own Q, in any form that `Greedy` takes.
        env: An env, its id or an `MDP`. An exact result or an agent brings its own.
        numbers: Whether cells show their numbers. By default they do, up to 12 cells a side.
        vmin, vmax: The ends of the colour scale; by default they cover all that is drawn.
        norm: A Matplotlib norm, in place of `vmin` and `vmax`.
        names: What to call the coordinates of a map.
        panel: Draw only the states whose third coordinate has this value.
        axes: Where to draw: one axes for all actions, or one for each action.
    """
    env, axes = _env_and_axes(env, axes)
    tables = StateTables(env, q)
    table, painters = tables.q(q), Painters(tables.mdp, numbers, names, panel)
    return _per_action(axes, painters, table, painters.scale([table], vmin, vmax, norm), "Q")


def plot_visits(
    visits: Any,
    env: Any = None,
    axes: Any = None,
    *,
    numbers: bool | None = None,
    vmin: float | None = None,
    vmax: float | None = None,
    norm: Normalize | None = None,
    names: Sequence[str] | None = None,
    panel: Any = None,
) -> Any:
    """How often each action was tried in each state, on a log scale. Returns an array of axes.

    Args:
        visits: A tabular agent, or your own counts in any form that `plot_q` takes, or one count for each state.
        env: An env, its id or an `MDP`. An exact result or an agent brings its own.
        numbers: Whether cells show their numbers. By default they do, up to 12 cells a side.
        vmin, vmax: The ends of the colour scale; by default they cover all that is drawn.
        norm: A Matplotlib norm, in place of `vmin` and `vmax`.
        names: What to call the coordinates of a map.
        panel: Draw only the states whose third coordinate has this value.
        axes: Where to draw: one axes for all actions, or one for each action.
    """
    env, axes = _env_and_axes(env, axes)
    tables = StateTables(env, visits)
    table, painters = tables.visits(visits), Painters(tables.mdp, numbers, names, panel)
    colours = painters.scale([table], vmin, vmax, norm, log=True)
    if table.ndim == 2:
        return _per_action(axes, painters, table, colours, "visits")
    ax = axes_or_new(None if axes is None else np.ravel(axes)[0], painters.size())
    painters.values(ax, colours, "visits").show(table)
    return np.array([ax])


def plot_side_by_side(
    sources: Mapping[Any, Any],
    env: Any = None,
    axes: Any = None,
    *,
    show: str = "values",
    numbers: bool | None = None,
    vmin: float | None = None,
    vmax: float | None = None,
    norm: Normalize | None = None,
    names: Sequence[str] | None = None,
    panel: Any = None,
) -> Any:
    """Several pictures of one env, on one colour scale. Returns an array of axes.

    Args:
        sources: What to draw, by title, as in `{"mine": v, "exact": solve(env)}`.
        env: An env, its id or an `MDP`. An exact result or an agent brings its own.
        numbers: Whether cells show their numbers. By default they do, up to 12 cells a side.
        vmin, vmax: The ends of the colour scale; by default they cover all that is drawn.
        norm: A Matplotlib norm, in place of `vmin` and `vmax`.
        names: What to call the coordinates of a map.
        panel: Draw only the states whose third coordinate has this value.
        axes: One for each source; by default a new row of them.
        show: "values", "q", "visits" or "policy". Each source is what the function of that name takes.
    """
    check_name("show", show, ("values", "q", "visits", "policy"))
    if not isinstance(sources, Mapping) or not 0 < len(sources) <= MAX_AXES:
        raise ValueError(f'pass a dict of 1 to {MAX_AXES} things by title, as in {{"mine": v, "exact": solve(env)}}')
    env, axes = _env_and_axes(env, axes)
    given = list(sources.values())
    tables = StateTables(env, next((each for each in given if result_of(each) or hasattr(each, "env")), given[0]))
    painters, read = Painters(tables.mdp, numbers, names, panel), [getattr(tables, show)(each) for each in given]
    shown = [each.v for each in read] if show == "values" else read
    colours = painters.scale(shown, vmin, vmax, norm, log=show == "visits")
    axes = _row_of_axes(axes, len(given), "sources", painters.size(per_action=show in ("q", "visits")), 4)
    label = {"values": "V", "q": "Q"}.get(show, show)
    for ax, title, table, each in zip(axes, sources, shown, read, strict=True):
        is_last = ax is axes[-1]
        if show == "policy":
            painters.policy(ax, is_last).show(table)
        else:
            weights = getattr(each, "arrows", None)
            painters.table(ax, colours, label, table, weights, is_last)(table, weights)
        ax.set_title(plain(title))
    return axes


def _per_action(axes: Any, painters: Painters, table: np.ndarray, colours: ScalarMappable, label: str) -> Any:
    mdp = painters.mdp
    is_split = not painters.has_triangles and mdp.n_actions <= MAX_AXES if axes is None else np.size(axes) > 1
    if painters.layout is None or not is_split:
        size = painters.size(per_action=True) if painters.has_triangles else figure_size(None)
        ax = axes_or_new(None if axes is None else np.ravel(axes)[0], size)
        painters.action_values(ax, colours, label).show(table)
        return np.array([ax])
    axes = _row_of_axes(axes, mdp.n_actions, "actions", painters.size(), 2 if mdp.n_actions == 4 else 3)
    titles = mdp.action_names if painters.is_map else [DIRECTIONS[direction] for direction in mdp.directions]
    for ax, title, column in zip(axes, titles, table.T, strict=True):
        painters.values(ax, colours, label, has_bar=ax is axes[-1]).show(np.where(np.isneginf(column), np.nan, column))
        ax.set_title(f"{label}, {'action ' * (painters.is_map and not mdp.action_labels)}{plain(title)}")
    return axes


def _row_of_axes(axes: Any, count: int, what: str, size: tuple[float, float], max_columns: int) -> Any:
    if axes is not None:
        if np.size(axes) != count:
            raise ValueError(f"give one axes for each of the {count} {what}, not {np.size(axes)}")
        return np.ravel(axes)
    columns = min(count, max_columns)
    made = new_axes(math.ceil(count / columns), columns, (size[0] - BAR_WIDTH * (1 - 1 / columns), size[1] + 0.2))
    for spare in made[count:]:
        spare.remove()
    return made[:count]


def _env_and_axes(env: Any, axes: Any) -> tuple[Any, Any]:
    """What brings its own env may be followed directly by the axes."""
    is_axes = isinstance(env, Axes | np.ndarray | list | tuple)
    return (None, env) if is_axes and axes is None else (env, axes)
