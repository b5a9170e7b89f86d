"""How the runs of each agent ended."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from rl_agents.plots.style import INK, OBJECTIVES, axes_or_new, axis_label, line_style, plain
from rl_envs.utils.arguments import check_name

MAX_PICTURED_AGENTS = 24  # per env; a large sweep is in the table and the CSV


def plot_spread(results: Any, env: str | None = None, ax: Axes | None = None, *, metric: str | None = None) -> Axes:
    """A dot for each run's final score, and a bar at each agent's mean.

    Args:
        results: What `compare` returned.
        env: By default the first.
        ax: Where to draw; by default in a new figure.
        metric: By default "value" or, if some of the scores are sampled, "episode_return".
    """
    check_name("env", env := env or results.envs[0], results.envs)
    runs, ax = results.final[results.final["env"] == env], axes_or_new(ax)
    check_name("metric", metric := metric or results.main_metric(env), [name for name in OBJECTIVES if name in runs])
    labels = []
    for place, agent in enumerate(results.agents[:MAX_PICTURED_AGENTS]):
        scores = runs[metric][runs["agent"] == agent].to_numpy()
        shown = scores[np.isfinite(scores)]
        heights = place + 0.7 * ((0.5 + 0.618 * np.arange(len(shown))) % 1 - 0.5)  # evenly apart, so that ties show
        ax.plot(shown, heights, "o", color=line_style(place, 0)["color"], markersize=4, alpha=0.6, markeredgewidth=0)
        if len(shown) == len(scores) > 0:
            ax.vlines(shown.mean(), place - 0.42, place + 0.42, color=INK, linewidth=2, zorder=3)
        hidden = f", {len(scores) - len(shown)} not finite" * (len(shown) < len(scores))
        labels.append(f"{plain(agent)} ({len(scores)}{hidden})")
    best = runs["optimal_value"].max() if metric in ("value", "gain") else np.nan
    if np.isfinite(best):
        ax.axvline(best, color=INK, linestyle="--", linewidth=1)
    ax.set_yticks(range(len(labels)), labels)
    ax.set(xlabel=axis_label(metric, str(results.objective)), ylim=(len(labels) - 0.5, -0.5))
    ax.set_title(
        f"{plain(env)}\ndots: runs; bars: means" + "; dashes: the optimum" * bool(np.isfinite(best)), fontsize=10
    )
    ax.grid(axis="x", alpha=0.25)
    return ax
