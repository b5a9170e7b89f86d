"""The window of `render_mode="human"`. It uses Matplotlib, which is loaded only when a frame is shown."""

from typing import Any

import numpy as np


class Window:
    def __init__(self, frames_per_second: float) -> None:
        self.frames_per_second = frames_per_second
        self._image: Any = None

    def show(self, frame: np.ndarray) -> None:
        from matplotlib import pyplot

        if self._image is None:
            figure = pyplot.figure(figsize=(frame.shape[1] / 100, frame.shape[0] / 100))
            axes = figure.add_axes((0, 0, 1, 1))
            axes.set_axis_off()
            self._image = axes.imshow(frame)
            if figure.canvas.required_interactive_framework:
                figure.show()
        self._image.set_data(frame)
        canvas = self._image.figure.canvas
        if canvas.required_interactive_framework:
            canvas.draw_idle()
            canvas.start_event_loop(1 / self.frames_per_second)

    def close(self) -> None:
        if self._image is not None:
            from matplotlib import pyplot

            pyplot.close(self._image.figure)
            self._image = None

    def __reduce__(self) -> tuple[Any, ...]:
        return Window, (self.frames_per_second,)
