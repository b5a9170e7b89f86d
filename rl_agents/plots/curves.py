"""Pictures of something over sweeps or steps."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import EngFormatter, MaxNLocator

from rl_agents.evaluation.intervals import STATISTICS, estimate, range_of
from rl_agents.plots.style import INK, OBJECTIVES, axes_or_new, axis_label, line_style, plain
from rl_envs.utils.arguments import check_name

FEW_SEEDS = 5


def plot_residuals(results: Any, ax: Axes | None = None, *, log: bool = True) -> Axes:
    """The residual of each sweep.

    Args:
        results: A result of `solve` or `policy_values`, an array, or a dict of those by label.
        ax: Where to draw; by default in a new figure.
        log: Use a log scale.
    """
    series = {}
    for label, result in _labelled(results).items():
        residuals = np.asarray(getattr(result, "residuals", result))
        series[label] = np.arange(1, len(residuals) + 1), residuals
    ax = _lines(ax, series, log)
    ax.set(xlabel="sweep", ylabel="residual (sup norm)")
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    return ax


def plot_errors(agents: Any, ax: Axes | None = None, *, column: str = "q_error", log: bool = True) -> Axes:
    """A column of `history` over the steps.

    Args:
        agents: An agent that was made with `record_every`, its history, or a dict of those by label.
        ax: Where to draw; by default in a new figure.
        column: Which one; by default the largest error of Q.
        log: Use a log scale.
    """
    series = {}
    for label, agent in _labelled(agents).items():
        history = getattr(agent, "history", agent)
        check_name("column", column, history.columns)
        series[label] = history["timesteps"], history[column]
    ax = _lines(ax, series, log)
    ax.set(
        xlabel="environment steps",
        ylabel={"q_error": "error to the true Q (sup norm)"}.get(column, column.replace("_", " ")),
    )
    ax.xaxis.set_major_formatter(EngFormatter(sep=""))
    return ax


def plot_learning_curves(
    results: Any,
    env: str | None = None,
    ax: Axes | None = None,
    *,
    metric: str | None = None,
    statistic: str = "mean",
    legend: bool = True,
) -> Axes:
    """One env's curves from `compare`'s results or their frame: with a 95% band, and each run if they are few.

    By default it shows the value with the optimum or, where scores are sampled, the episode return. A band
    needs the range of the scores, which a frame that is read from `results.csv` does not have.

    Args:
        results: From `compare`, or its `frame`.
        env: By default the first.
        ax: Where to draw; by default in a new figure.
        metric: A column of the frame, such as "value", "regret", "training_return" or "cumulative_regret".
        statistic: How the runs are summed up in one curve, as for `results.summary`.
        legend: Name the agents.
    """
    frame = getattr(results, "frame", results)
    env = frame["env"].iloc[0] if env is None else env
    check_name("env", env, frame["env"].unique())
    check_name("statistic", statistic, STATISTICS)
    rows, numbers = frame[frame["env"] == env], {agent: at for at, agent in enumerate(frame["agent"].unique())}
    first = rows.iloc[0]
    best, objective = first["optimal_value"], first.get("objective", f"gamma {first['gamma']:g}")
    metric = metric or ("episode_return" if np.isnan(best) else "gain" if "gain" in rows else "value")
    check_name("metric", metric, [name for name in OBJECTIVES if name in rows])
    ax, lines, ranges = axes_or_new(ax), [], frame.attrs.get("ranges", {}).get(env, {})
    for agent, runs in rows.groupby("agent", sort=False):
        scores = runs.pivot(index="checkpoint", columns="seed", values=metric)
        if metric == "training_return":  # a run that has ended no episode since the last checkpoint keeps its figure
            scores = scores.ffill().dropna()
        if scores.empty:
            continue
        style, bounds = line_style(numbers[agent], len(scores)), range_of(runs, metric, ranges)
        centre, low, high = np.array([estimate(each, statistic, 0.95, bounds) for each in scores.to_numpy()]).T
        has_band = bool(np.isfinite(low).all() and np.isfinite(high).all())
        has_band &= metric != "cumulative_regret"  # its range is so wide that a band would show nothing
        # The wide band of an agent with few runs would cover those of agents with many.
        has_band &= scores.shape[1] >= FEW_SEEDS or rows["seed"].nunique() < 4 * FEW_SEEDS
        if scores.shape[1] < FEW_SEEDS or not has_band:
            faint = min(0.5, 5 / scores.shape[1])
            ax.plot(scores.index, scores.to_numpy(), color=style["color"], linewidth=0.6, alpha=max(faint, 0.03))
        if has_band:
            ax.fill_between(scores.index, low, high, color=style["color"], alpha=0.12, linewidth=0)
        is_exception = (runs["scoring"] == "sampled").any() and not np.isnan(best)
        marks = [*["sampled"] * bool(is_exception), *(runs["ending"].dropna().unique() if "ending" in runs else ())]
        lines += ax.plot(scores.index, centre, label=plain(agent) + "".join(f" ({mark})" for mark in marks), **style)
        for infinity, height, marker in ((-np.inf, 0.02, "v"), (np.inf, 0.98, "^")):
            steps = scores.index[centre == infinity]
            place = np.full(len(steps), height - np.sign(infinity) * 0.03 * (numbers[agent] % 8))
            if len(steps):
                ax.plot(
                    steps, place, marker, color=style["color"], fillstyle="none", transform=ax.get_xaxis_transform()
                )
                ax.plot(scores.index, scores.to_numpy(), ".", color=style["color"], markersize=3, alpha=0.5)
    ax.set_xlim(np.array([-0.04, 1.04]) * rows["checkpoint"].max())
    target = {"value": best, "gain": best, "regret": 0.0, "normalised": 1.0}.get(metric, np.nan)
    if np.isfinite(target) and not np.isnan(best):
        lines.append(ax.axhline(target, color=INK, linestyle="--", linewidth=1, label="optimum"))
    _fit_to_runs(ax, np.append(rows[metric], target))
    is_learning = metric in ("training_return", "cumulative_regret")
    kind = "while learning" if is_learning else "sampled" if np.isnan(best) else "exact"
    remarks = f", {objective}" * (
        not is_learning and metric != "episode_return"
    ) + "; hollow marks: an infinite average" * bool(np.isinf(rows[metric]).any())
    ax.set_title(f"{plain(env)}\n{kind}{remarks}", fontsize=10)
    ax.set(xlabel="environment steps", ylabel=axis_label(metric, objective))
    ax.xaxis.set_major_formatter(EngFormatter(sep=""))
    ax.grid(alpha=0.25)
    if legend:
        ax.legend(handles=lines, fontsize=9)
    return ax


def _fit_to_runs(ax: Axes, scores: np.ndarray) -> None:
    """With few seeds a band can reach far past the runs, towards the worst policy."""
    finite = scores[np.isfinite(scores)]
    if finite.size and (span := np.ptp(finite)) > 1e-9 * np.abs(finite).max():
        ax.set_ylim(finite.min() - 0.05 * span, finite.max() + 0.05 * span)


def _labelled(given: Any) -> Mapping[Any, Any]:
    return given if isinstance(given, Mapping) else {None: given}


def _lines(ax: Axes | None, series: dict[Any, tuple[Any, Any]], log: bool) -> Axes:
    ax = axes_or_new(ax)
    lines = [
        ax.plot(*points, label=plain(label), **line_style(len(ax.lines), len(points[0])))[0]
        for label, points in series.items()
    ]
    if log and any((np.asarray(heights) > 0).any() for _, heights in series.values()):
        ax.set_yscale("log", nonpositive="mask")
    if None not in series:
        ax.legend(handles=lines, fontsize=9)
    ax.grid(alpha=0.25)
    return ax
