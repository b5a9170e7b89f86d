"""Giving up on a model, from deep inside a user's code."""

import os
import sys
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


def users_line() -> str:
    """The function, file and line of the user's code that is running."""
    frame: Any = sys._getframe()
    while frame.f_back and str(frame.f_globals.get("__name__")).startswith(LIBRARIES):
        frame = frame.f_back
    return f"{frame.f_code.co_qualname} ({os.path.basename(frame.f_code.co_filename)}, line {frame.f_lineno})"


def refuse(reason: str) -> NoReturn:
    """Give up on what the user's code is doing, and name the line that does it."""
    raise Refusal(f"{users_line()} {reason}")


def ignore_hint(*names: str) -> str:
    return f"If that has no effect on observations, rewards or endings, use tabulate(env, ignore={list(names)!r})"
