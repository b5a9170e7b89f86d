"""States as RGB arrays. No display is needed."""

import math

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from rl_envs.model import MDP, Grid
from rl_envs.model.grid import STEPS

# Okabe and Ito's palette, which colour-blind readers can tell apart.
FREE, LINE, INK, AGENT = (244, 247, 250), (200, 208, 216), (34, 34, 34), (213, 94, 0)
YELLOW, GREEN, BLUE, SKY, GREY = (240, 228, 66), (0, 158, 115), (0, 114, 178), (86, 180, 233), (70, 70, 70)
COLOURS = {b"S": YELLOW, b"G": GREEN, b"H": BLUE, b"#": GREY}


def layout_of(mdp: MDP) -> Grid:
    """The model's grid or, if it has none, its states in numbered rows."""
    if mdp.grid is not None:
        return mdp.grid
    width = mdp.n_states if mdp.n_states <= 12 else math.ceil(math.sqrt(mdp.n_states))
    letters = "".join(np.where(mdp.start > 0, "S", "."))
    rows = tuple(letters[at : at + width].ljust(width, "#") for at in range(0, mdp.n_states, width))
    notes = {divmod(state, width): str(state) for state in range(mdp.n_states)} if mdp.n_states <= 256 else {}
    return Grid(rows, notes=notes)


def cell_colours(grid: Grid, scale: int) -> np.ndarray:
    """Each cell as a square of `scale` pixels in its letter's colour."""
    palette = np.full((256, 3), FREE, np.uint8)
    for letter, colour in COLOURS.items():
        palette[ord(letter)] = colour
    return palette[grid.letters.view(np.uint8)].repeat(scale, axis=0).repeat(scale, axis=1)


class GridPainter:
    """Draws the layout once, and the agent on a copy of it for each frame."""

    def __init__(self, mdp: MDP) -> None:
        self.grid = layout_of(mdp)
        self.scale = min(max(640 // max(self.grid.shape), 1), 64)
        self.background = Image.fromarray(cell_colours(self.grid, self.scale))
        if self.scale >= 8:
            self._draw_details(ImageDraw.Draw(self.background))

    def __call__(self, state: int) -> np.ndarray:
        image = self.background.copy()
        if state < self.grid.size:
            row, column = divmod(state, self.grid.shape[1])
            centre = ((column + 0.5) * self.scale, (row + 0.5) * self.scale)
            ImageDraw.Draw(image).circle(centre, max(0.24 * self.scale, 3), fill=AGENT, outline=INK)
        return np.array(image)

    def _draw_details(self, draw: ImageDraw.ImageDraw) -> None:
        scale, font = self.scale, ImageFont.load_default(max(self.scale // 4, 8))
        for row, column in np.ndindex(self.grid.shape):
            left, top = column * scale, row * scale
            draw.rectangle((left, top, left + scale, top + scale), outline=LINE)
            letter = self.grid.rows[row][column]
            note = self.grid.notes.get((row, column), letter if letter in "SGH" else "")
            if scale >= 32:
                draw.text((left + 5, top + 3), note, fill=FREE if letter in "GH" else INK, font=font)
        for sides, colour, width in ((self.grid.walls, INK, scale // 10), (self.grid.exits, COLOURS[b"G"], scale // 4)):
            for row, column, direction in sides:
                dy, dx = STEPS[direction]
                x, y = (column + 0.5 + dx / 2) * scale, (row + 0.5 + dy / 2) * scale
                ends = (x - dy * scale / 2, y - dx * scale / 2, x + dy * scale / 2, y + dx * scale / 2)
                draw.line(ends, fill=colour, width=width + 1)


def cart_pixels(position: float, angle: float, track: float) -> np.ndarray:
    """The cart and its pole, to scale."""
    width, height, floor = 600, 280, 140
    metre = width / (2 * track + 0.8)
    image = Image.new("RGB", (width, height), FREE)
    draw = ImageDraw.Draw(image)
    x = width / 2 + position * metre
    draw.line((width / 2 - track * metre, floor, width / 2 + track * metre, floor), fill=INK, width=2)
    draw.rectangle((x - 25, floor - 14, x + 25, floor + 14), fill=COLOURS[b"H"])
    draw.line((x, floor, x + metre * math.sin(angle), floor - metre * math.cos(angle)), fill=AGENT, width=9)
    draw.circle((x, floor), 5, fill=INK)
    return np.array(image)


def card_pixels(hands: dict[str, str]) -> np.ndarray:
    """A card for each player, with a name above it."""
    image = Image.new("RGB", (40 + 160 * len(hands), 240), COLOURS[b"G"])
    draw = ImageDraw.Draw(image)
    for at, (name, text) in enumerate(hands.items()):
        left = 40 + 160 * at
        draw.text((left + 60, 30), name, fill=FREE, font=ImageFont.load_default(24), anchor="mm")
        draw.rounded_rectangle((left, 55, left + 120, 215), 10, fill=FREE, outline=INK)
        draw.text((left + 60, 135), text, fill=INK, font=ImageFont.load_default(32), anchor="mm")
    return np.array(image)
