"""Giving up on a model, from deep inside a user's code."""

import os
import sys
import traceback
from types import FrameType
from typing import Any, NoReturn

# Frames of these modules are skipped when a message names the user's line.
LIBRARIES = (
    "rl_envs.extraction",
    "rl_envs.state",
    "numpy",
    "random",
    "secrets",
    "scipy",
    "gymnasium.spaces",
    "gymnasium.utils",
)


class Refusal(BaseException):
    """Carries the reason for a `NoExactModel` out through users' code, past any `except Exception` in it."""


class Obstacle(Refusal):
    """A refusal that is due to one attribute. `ignore=` would lift it, if the attribute has no effect."""

    def __init__(self, name: str, reason: str) -> None:
        super().__init__(reason)
        self.name = name


class Unsavable(Obstacle):
    def __init__(self, name: str, what: str) -> None:
        super().__init__(name, f"{name} holds {what}")


class Restart(BaseException):
    """What was assumed about the state has proved wrong, so the work of a `Rewinder` starts again."""


def users_line() -> str:
    """The function, file and line of the user's code that is running."""
    frame: Any = sys._getframe()
    while frame.f_back and str(frame.f_globals.get("__name__")).startswith(LIBRARIES):
        frame = frame.f_back
    return line_of(frame)


def line_of(frame: FrameType, line: int | None = None) -> str:
    return f"{frame.f_code.co_qualname} ({os.path.basename(frame.f_code.co_filename)}, line {line or frame.f_lineno})"


def place_of(error: BaseException) -> str:
    """The function, file and line at which an error was raised, or at which the user's code called a library."""
    frames = list(traceback.walk_tb(error.__traceback__))
    own = [each for each in frames if not str(each[0].f_globals.get("__name__")).startswith(LIBRARIES)]
    return line_of(*(own or frames)[-1])


def refuse(reason: str) -> NoReturn:
    """Give up on what the user's code is doing, and name the line that does it."""
    raise Refusal(f"{users_line()} {reason}")


def ignore_hint(*names: str) -> str:
    return f"If that has no effect on observations, rewards or endings, use tabulate(env, ignore={list(names)!r})"
