"""An animation that shows in a notebook, and saves as a GIF or as one page."""

import contextlib
import html
import io
import math
import re
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from matplotlib import rc_context
from matplotlib.animation import AbstractMovieWriter, FuncAnimation, HTMLWriter
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import RendererAgg
from matplotlib.figure import Figure
from PIL import Image

from rl_envs.utils.arguments import check_count, check_number
from rl_envs.utils.files import PathLike, atomic_write

MAX_FRAMES = 500
DPI, MAX_WIDTH = 90, 14.0  # inches
LAST_FRAME_PAUSE = 1_500  # milliseconds, before a GIF starts again
BUTTONS = {
    "minus": "slower",
    "fast-backward": "first",
    "step-backward": "back",
    "play fa-flip-horizontal": "reverse",
    "pause": "pause",
    "play": "play",
    "step-forward": "next",
    "fast-forward": "last",
    "plus": "faster",
}
STYLE = "<style>.animation img {max-width: 100%} .animation .anim-buttons button {width: auto}</style>"
PAGE = """<!DOCTYPE html>
<html lang="en">
<head><meta charset="utf-8"><meta name="viewport" content="width=device-width"><title>{title}</title></head>
<body style="font-family: sans-serif; text-align: center">{player}</body>
</html>
"""


class MovieFigure(Figure):
    """A figure with a caption, whose ticks, labels and colour bars are drawn once for all frames.

    Pyplot does not know of it, so a notebook shows no still copy, and nothing has to be closed.
    """

    _is_layout_frozen = False

    def __init__(self, width: float, height: float) -> None:
        shrink = min(1.0, MAX_WIDTH / width)
        super().__init__((width * shrink, height * shrink + 0.5), DPI, facecolor="white", layout="compressed")
        self.caption = self.suptitle(" ", parse_math=False)
        self.static_axes: list[Axes] = []  # those that are the same in every frame
        self._background: Any = None
        self._is_recording = False

    def freeze_layout(self) -> None:
        """Fix the layout, so that nothing jumps between frames."""
        for _ in range(2):  # a colour bar is as wide as a share of its axes, so one pass can leave labels cut off
            super().get_layout_engine().execute(self)  # type: ignore[union-attr]
        self._is_layout_frozen = True

    def get_layout_engine(self) -> Any:
        """With any engine, even the one called "none", `savefig` would draw each frame twice."""
        return None if self._is_layout_frozen else super().get_layout_engine()

    @contextlib.contextmanager
    def recording(self, dpi: float) -> Iterator[None]:
        """While frames are saved: reuse the background, and ignore settings that would crop or reformat them."""
        self._is_recording = True
        try:
            with rc_context({"savefig.dpi": dpi, "savefig.bbox": None, "animation.frame_format": "png"}):
                yield
        finally:
            self._is_recording, self._background = False, None

    def draw(self, renderer: Any) -> None:
        if not (self._is_recording and isinstance(renderer, RendererAgg)):
            return super().draw(renderer)
        moving = self._moving()
        if self._background is None:
            for artist in moving:
                artist.set_visible(False)
            try:
                super().draw(renderer)
            finally:
                for artist in moving:
                    artist.set_visible(True)
            self._background = renderer.copy_from_bbox(self.bbox)
        renderer.restore_region(self._background)
        for artist in moving:
            artist.draw(renderer)

    def _moving(self) -> list[Artist]:
        found: list[Artist] = [self.caption]
        for ax in (each for each in self.axes if each not in self.static_axes):
            found += [*ax.images, *ax.collections, *ax.lines, *ax.texts, *(ax.spines.values() if ax.axison else ())]
        return sorted(filter(Artist.get_visible, found), key=Artist.get_zorder)


class Movie(FuncAnimation):
    """What `animate_sweeps`, `animate_learning` and `replay` return. In a notebook it shows with a slider.

    `len(movie)` counts the frames, and `captions` has the line of text above each.

    Args:
        figure: What is drawn on.
        show: Changes the figure's artists to those of the frame with this number.
        captions: One for each frame.
        fps: Frames per second.
    """

    def __init__(self, figure: MovieFigure, show: Callable[[int], Any], captions: list[str], fps: float) -> None:
        self.figure, self.captions, self.fps, self._show = figure, captions, fps, show
        self.frame(0)
        figure.freeze_layout()
        super().__init__(figure, self._update, len(captions), lambda: (), interval=1_000 / fps, cache_frame_data=False)

    def __len__(self) -> int:
        return len(self.captions)

    def __repr__(self) -> str:
        return f'<Movie of {len(self)} frames; write it with .save("name.gif") or .save("name.html")>'

    def __del__(self) -> None:
        """Does nothing, where Matplotlib would warn that the animation was never played."""

    def frame(self, number: int) -> Figure:
        """The figure, set to one frame, as in `movie.frame(-1).savefig("end.png")`.

        Args:
            number: From 0; or from -1, for the last.
        """
        self._update(check_count("the frame's number", number, -len(self), len(self) - 1) % len(self))
        return self.figure

    def save(self, filename: PathLike, *, fps: float | None = None, dpi: float = DPI) -> None:  # type: ignore[override]
        """Write a GIF, or one page with a slider that needs no network. The file is replaced only once it is whole.

        Args:
            filename: It ends in ".gif" or ".html".
            fps: Frames per second; by default the movie's own.
            dpi: Pixels per inch.
        """
        suffix = check_suffix(filename)
        fps, dpi = self.fps if fps is None else check_fps(fps), check_number("dpi", dpi, 20, 300)
        with atomic_write(filename) as file:
            if suffix == ".html":
                title = html.escape(Path(filename).stem.encode(errors="replace").decode())
                file.write(PAGE.format(title=title, player=self._player(fps, dpi)).encode())
                return
            with self.figure.recording(dpi):
                super().save(Path(filename), writer := _GifWriter())
            writer.write_to(file, fps)

    def _repr_html_(self) -> str:
        return self._player(self.fps, DPI)

    def _update(self, number: int) -> tuple[()]:
        self._show(number)
        self.figure.caption.set_text(self.captions[number])
        return ()

    def _player(self, fps: float, dpi: float) -> str:
        """Matplotlib's HTML player, with words on its buttons in place of the icons of a font from the web."""
        with self.figure.recording(dpi), tempfile.TemporaryDirectory() as folder:
            writer = HTMLWriter(fps, embed_frames=True, default_mode="once", embed_limit=math.inf)  # type: ignore[arg-type]
            super().save(path := Path(folder, "player.html"), writer)
            player = re.sub(r"<link[^>]*>", "", path.read_text("utf-8"))
        return re.sub(r'<i class="fa fa-([^"]*)"></i>', lambda icon: BUTTONS.get(icon[1], icon[1]), player) + STYLE


class _GifWriter(AbstractMovieWriter):
    """Matplotlib's GIF writer keeps each frame in full colour, is slow, and cannot write to an open file."""

    def setup(self, fig: Figure, outfile: Any, dpi: float | None = None) -> None:
        super().setup(fig, outfile, dpi)
        self._images: list[Image.Image] = []

    def grab_frame(self, **options: Any) -> None:
        self.fig.savefig(pixels := io.BytesIO(), **options, format="rgba", dpi=self.dpi)
        image = Image.frombuffer("RGBA", self.frame_size, pixels.getbuffer()).convert("RGB")  # type: ignore[arg-type]
        self._images.append(image.quantize(method=Image.Quantize.FASTOCTREE))

    def finish(self) -> None:
        """The file is written by `write_to`."""

    def write_to(self, file: Any, fps: float) -> None:
        first, *rest = self._images
        durations = [1_000 / fps] * len(rest) + [1_000 / fps + LAST_FRAME_PAUSE]
        first.save(file, "GIF", save_all=True, append_images=rest, duration=durations, loop=0, optimize=False)


def check_suffix(filename: PathLike) -> str:
    """The suffix of a file that a movie can be saved in.

    Args:
        filename: The file's name or path.
    """
    if (suffix := Path(filename).suffix.lower()) not in (".gif", ".html"):
        raise ValueError(f"an animation is saved as .gif or .html, and {str(filename)!r} is neither")
    return suffix


def check_fps(fps: Any) -> float:
    """A GIF cannot play faster than 50 frames a second."""
    return check_number("fps", fps, 0.1, 50)


def check_frames(frames: Any) -> int:
    return check_count("frames", frames, 2, MAX_FRAMES)
