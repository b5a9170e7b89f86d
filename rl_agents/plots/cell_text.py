"""Text inside cells."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.text import Text
from matplotlib.transforms import Bbox

LARGEST, SMALLEST = 9.0, 2.0  # points
LETTER_WIDTH = 0.64  # of a digit, as a share of the font's size


class CellText(Text):
    """Shrinks to fit its `room`, a (width, height) in cells. So it stays clear of the arrows in axes of any size."""

    def __init__(
        self, ax: Axes, x: float, y: float, room: tuple[float, float], text: str = "", letters: int = 1, **style: Any
    ) -> None:
        super().__init__(x, y, text, ha="center", va="center", parse_math=False, zorder=4)
        self.set(**style)
        self.room, self._largest, self._cells = room, style.get("fontsize", LARGEST), ax.transData
        self._letters = letters  # sized for at least this many, so that neighbouring cells match
        self.set_in_layout(False)
        ax.add_artist(self)

    def draw(self, renderer: Any) -> None:
        if not self.get_text():
            return
        cell = np.abs(self._cells.get_affine().get_matrix().diagonal()[:2]) / renderer.points_to_pixels(1.0)
        width, height = cell * self.room
        size = min(self._largest, height, width / (LETTER_WIDTH * max(len(self.get_text()), self._letters)))
        self.set_fontsize(max(size, 1.0))
        if size >= SMALLEST:
            super().draw(renderer)

    def get_window_extent(self, *args: Any, **options: Any) -> Bbox:
        """Text that is too small to read is not drawn, so it takes no room."""
        is_drawn = float(self.get_fontsize()) >= SMALLEST
        return super().get_window_extent(*args, **options) if is_drawn else Bbox.unit()


def number_text(number: float) -> str:
    if np.isnan(number):
        return ""
    return f"{number:,.0f}" if 999.5 <= abs(number) < 1e6 else f"{number + 0.0:.3g}"
