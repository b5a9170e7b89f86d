"""Why an environment has no exact model."""

import os
import sys
from typing import Any, NoReturn

DRAWING_MODULES = ("rl_envs.extraction", "numpy", "random", "secrets", "scipy", "gymnasium.spaces", "gymnasium.utils")


class NoExactModel(ValueError):
    """The environment has no finite model that is known to be its real dynamics. The message says why."""


class Refusal(BaseException):
    """Carries the reason for a `NoExactModel` out through users' code, past any `except Exception` in it."""


def refuse(reason: str) -> NoReturn:
    """Give up on the draw that is being made, and name the line that makes it."""
    frame: Any = sys._getframe()
    while frame.f_back and str(frame.f_globals.get("__name__")).startswith(DRAWING_MODULES):
        frame = frame.f_back
    place = f"{frame.f_code.co_qualname} ({os.path.basename(frame.f_code.co_filename)}, line {frame.f_lineno})"
    raise Refusal(f"{place} {reason}")


def ignore_hint(name: str) -> str:
    return f"If that has no effect on observations, rewards or endings, use tabulate(env, ignore=[{name!r}])"
