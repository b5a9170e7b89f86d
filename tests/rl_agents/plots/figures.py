"""Read back what a picture shows, and a small simulator to draw."""

import gymnasium as gym
import numpy as np
from matplotlib.quiver import Quiver

from rl_envs.model.grid import STEPS


def quivers(ax):
    return [each for each in ax.collections if isinstance(each, Quiver)]


def arrows(ax, width=4):
    """{(state, direction)}"""
    return {
        (y * width + x, STEPS.index((np.sign(v), np.sign(u))))
        for quiver in quivers(ax)
        for x, y, u, v in zip(quiver.X, quiver.Y, quiver.U, quiver.V, strict=True)
    }


def texts(ax):
    return {text.get_text() for text in ax.texts}


def _numbers(ax):
    for text in ax.texts:
        if any(letter.isdigit() for letter in text.get_text()):
            yield *text.get_position(), float(text.get_text().replace(",", ""))


def cell_numbers(ax):
    """{(row, column): number}"""
    return {(round(y), round(x)): number for x, y, number in _numbers(ax)}


def triangle_numbers(ax, width=4):
    """{(state, direction): number}"""
    return {
        (round(y) * width + round(x), STEPS.index((np.sign(y - round(y)), np.sign(x - round(x))))): number
        for x, y, number in _numbers(ax)
    }


def colour_at(ax, x, y):
    """The pixel that is really drawn there."""
    ax.figure.canvas.draw()
    pixels, (column, row) = np.asarray(ax.figure.canvas.buffer_rgba()), ax.transData.transform((x, y))
    return pixels[len(pixels) - int(row) - 1, int(column)] / 255


class Field(gym.Env):
    """Two rows of three cells, which cannot render. Action 0 goes up and 1 right; each step costs 1 until (1, 2)."""

    action_space = gym.spaces.Discrete(2)

    def __init__(self, kind="tuple"):
        parts = gym.spaces.Discrete(2), gym.spaces.Discrete(3)
        self.observation_space, self.seen = {
            "tuple": (gym.spaces.Tuple(parts), tuple),
            "multi": (gym.spaces.MultiDiscrete([2, 3]), np.array),
            "dict": (gym.spaces.Dict(a=parts[0], b=parts[1]), lambda at: {"a": at[0], "b": at[1]}),
            "number": (gym.spaces.Discrete(6), lambda at: 3 * at[0] + at[1]),
        }[kind]

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.at = 0, 0
        return self.seen(self.at), {}

    def step(self, action):
        self.at = min(self.at[0] + int(action == 0), 1), min(self.at[1] + int(action == 1), 2)
        return self.seen(self.at), -1.0, self.at == (1, 2), False, {}
