"""The HTML that notebooks show. Each function escapes the text that it is given.

Text keeps the page's colour and fills are translucent, so that all reads in a light theme and in a dark one.
"""

import base64
import html
import io
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from PIL import Image

from rl_envs.model import Grid
from rl_envs.model.grid import DOWN, LEFT, RIGHT, UP
from rl_envs.rendering.pixels import AGENT, BLUE, GREEN, SKY
from rl_envs.rendering.text import printable

MAX_CHARACTERS, MAX_UNBROKEN, MAX_PICTURE_SIDE = 600, 30, 360
RULE = "1px solid #8886"
SIDES = {LEFT: "left", DOWN: "bottom", RIGHT: "right", UP: "top"}
LETTER_FILLS = {"G": (*GREEN, 0.55), "H": (*AGENT, 0.5), "#": (128, 128, 128, 0.7)}


def card(title: str, *parts: str) -> str:
    """A title above parts, which are what the other functions here return."""
    heading = f'<div style="font-weight:bold;margin:4px 0">{_escaped(title)}</div>'
    return f'<div class="tex2jax_ignore mathjax_ignore" style="overflow-x:auto">{heading}{"".join(parts)}</div>'


def note(text: str) -> str:
    """A paragraph, or nothing if there is no text."""
    return f'<p style="margin:6px 0;max-width:50em">{_escaped(text)}</p>' if text else ""


def table(rows: Iterable[Sequence[Any]], header: Sequence[str] = ()) -> str:
    """Rows of text and numbers."""
    lines = [[_cell("th", name) for name in header]] if header else []
    return _table(lines + [[_cell("td", each) for each in row] for row in rows])


def grid_table(grid: Grid, values: np.ndarray, marks: Sequence[str]) -> str:
    """A grid with its walls. Each free cell shows its value above its mark, and is the bluer the higher that is."""
    letters, cells = "".join(grid.rows), []
    is_scaled = np.isfinite(values) & [letter not in LETTER_FILLS for letter in letters]
    low, high = (values[is_scaled].min(), values[is_scaled].max()) if is_scaled.any() else (0.0, 0.0)
    differ = f"{low:.4g}" != f"{high:.4g}"  # or else rounding errors would be coloured
    shares = (values.clip(low, high) - low) / (high - low) if differ else np.full(len(values), 0.5)
    blue = tuple((np.add(BLUE, SKY) // 2).tolist())
    closed = grid.closed_sides()
    for state, letter in enumerate(letters):
        place = divmod(state, grid.shape[1])
        fill = LETTER_FILLS.get(letter, (*blue, round(0.05 + 0.6 * float(shares[state]), 2)))
        lines = [letter] if letter in LETTER_FILLS else ["S: " * (letter == "S") + f"{values[state]:.4g}", marks[state]]
        style = f"text-align:center;padding:2px 5px;min-width:3em;height:3em;border:{RULE};background:rgba{fill}"
        style += "".join(
            f";border-{side}:3px solid" for direction, side in SIDES.items() if (*place, direction) in closed
        )
        text = "" if letter == "#" else "<br>".join(map(_escaped, lines))
        cells.append(f'<td title="state {state}" style="{style};white-space:nowrap">{text}</td>')
    return _table(cells[at : at + grid.shape[1]] for at in range(0, grid.size, grid.shape[1]))


def picture(pixels: np.ndarray, description: str) -> str:
    """An RGB array as an image inside the page, shrunk if it is large."""
    image, file = Image.fromarray(pixels), io.BytesIO()
    image.thumbnail((2 * MAX_PICTURE_SIDE, MAX_PICTURE_SIDE))
    image.save(file, "PNG")
    source = f"data:image/png;base64,{base64.b64encode(file.getvalue()).decode()}"
    return f'<img src="{source}" alt="{_escaped(description)}" style="max-width:100%">' + note(description)


def _cell(tag: str, value: Any) -> str:
    text = _escaped(value)
    style = f"text-align:left;vertical-align:top;padding:3px 14px 3px 4px;border-bottom:{RULE};max-width:40em"
    return f'<{tag} style="{style}{";white-space:nowrap" * (len(text) <= MAX_UNBROKEN)}">{text}</{tag}>'


def _table(rows: Iterable[list[str]]) -> str:
    body = "".join(f'<tr style="background:none">{"".join(cells)}</tr>' for cells in rows)
    return f'<table style="border-collapse:collapse;margin:6px 0;color:inherit;table-layout:auto">{body}</table>'


def _escaped(value: Any) -> str:
    text = f"{value:.6g}" if isinstance(value, float) else str(value)
    return html.escape(printable(text[:MAX_CHARACTERS]) + "…" * (len(text) > MAX_CHARACTERS))
