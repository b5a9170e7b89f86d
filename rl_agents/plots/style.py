"""Colours that colour-blind readers can tell apart, and users' labels as plain text."""

import textwrap
from typing import Any

from matplotlib.axes import Axes

from rl_envs.rendering.text import printable

# Okabe and Ito's palette. Each line has a marker too, so that colour is never the only cue.
PALETTE = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#555555")
MARKERS = "os^Dv"
VALUES, LOSSES = "viridis", "Oranges"
INK = "#222222"
OBJECTIVES = {
    "value": "value (discounted, no time limit)",
    "gain": "gain (reward per step in the long run)",
    "regret": "regret (the optimum minus the score)",
    "episode_return": "episode return (undiscounted)",
    "training_return": "return of the training episodes",
    "cumulative_regret": "cumulative regret (what learning cost)",
    "normalised": "normalised value (0 uniform, 1 optimal)",
}


def axis_label(metric: str, objective: str) -> str:
    """`objective` is the text in the results' column of that name."""
    if metric != "value" or objective.startswith("gamma"):
        return OBJECTIVES[metric]
    return f"value ({objective})"


def line_style(number: int, points: int) -> dict[str, Any]:
    marker, gap = MARKERS[number % len(MARKERS)], max(points // 10, 1)
    return {
        "color": PALETTE[number % len(PALETTE)],
        "marker": marker,
        "markersize": 4,
        "markevery": (number % gap, gap),
    }


def plain(label: Any, width: int = 48) -> str:
    """A label, wrapped, with its dollar signs escaped, since Matplotlib would read them as a formula."""
    return textwrap.fill(printable(label), width, max_lines=4).replace("$", r"\$")


def axes_or_new(ax: Axes | None, size: tuple[float, float] = (6.0, 4.0)) -> Axes:
    return new_axes(1, 1, size)[0] if ax is None else ax


def new_axes(rows: int, columns: int, size: tuple[float, float]) -> Any:
    from matplotlib import pyplot  # only here, so that drawing on given axes needs no backend

    whole = (size[0] * columns, size[1] * rows)
    return pyplot.subplots(rows, columns, figsize=whole, layout="compressed", squeeze=False)[1].ravel()
