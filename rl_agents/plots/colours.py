"""Colour scales, and their bars."""

from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import LogNorm, Normalize

from rl_agents.plots.style import INK, VALUES
from rl_envs.utils.arguments import check_number

NO_VALUE = "#eeeeee"


def colour_scale(
    numbers: np.ndarray,
    vmin: float | None = None,
    vmax: float | None = None,
    norm: Normalize | None = None,
    *,
    palette: str = VALUES,
    log: bool = False,
) -> ScalarMappable:
    """A colour scale. An end that is not given is the lowest or the highest of the finite `numbers`."""
    if norm is not None and not isinstance(norm, Normalize):
        raise ValueError(f"norm must be one of Matplotlib's, such as Normalize(0, 1), not {norm!r}")
    if norm is not None and (vmin is not None or vmax is not None):
        raise ValueError("give either norm, or vmin and vmax")
    finite = numbers[np.isfinite(numbers) & (numbers > 0 if log else True)]
    finite = finite if finite.size else np.array([float(log)])
    if norm is None:
        low = finite.min() if vmin is None else check_number("vmin", vmin)
        high = finite.max() if vmax is None else check_number("vmax", vmax)
        if vmin is not None and vmax is not None and low >= high:
            raise ValueError(f"vmin must be below vmax, and {low:g} is not below {high:g}")
        if log and min(low, high) <= 0:
            raise ValueError("visits have a log scale, so vmin and vmax must be above 0")
        if vmax is None:
            high = max(high, 10 * low) if log else high if high > low else low + max(1, abs(low))
        elif low >= high:
            low = high / 10 if log else high - max(1, abs(high))
        norm = (LogNorm if log else Normalize)(low, high)
    norm.autoscale_None(finite)
    return ScalarMappable(norm, colormaps[palette].with_extremes(bad=NO_VALUE))


def face_colours(colours: ScalarMappable, numbers: np.ndarray) -> np.ndarray:
    return colours.to_rgba(np.ma.masked_invalid(numbers))


def text_colours_on(faces: np.ndarray) -> np.ndarray:
    """For each background colour, dark or white text: whichever can be read on it."""
    return np.where(faces[..., :3] @ (0.3, 0.59, 0.11) > 0.5, INK, "white")


def add_colour_bar(ax: Axes, colours: ScalarMappable, label: str, **options: Any) -> None:
    bar = ax.figure.colorbar(colours, cax=ax.inset_axes((1.04, 0.0, 0.05, 1.0)), label=label, **options)
    bar.ax.tick_params(labelsize=8)
