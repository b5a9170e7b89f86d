"""Let IPython look through Gymnasium's wrappers, which do not pass on an env's `_repr_html_`."""

import sys
from typing import Any

import gymnasium as gym

from rl_envs.env.base import BaseEnv
from rl_envs.env.display import env_html


def register_display() -> None:
    """Does nothing unless IPython is running, or if someone else has already said how to show a wrapper."""
    shell = getattr(sys.modules.get("IPython"), "get_ipython", lambda: None)()
    if shell is not None:
        formatter = shell.display_formatter.formatters["text/html"]
        if gym.Wrapper not in formatter:
            formatter.for_type(gym.Wrapper, _wrapper_html)


def _wrapper_html(wrapper: Any) -> str | None:
    if hasattr(type(wrapper), "_repr_html_"):  # IPython would otherwise prefer this function to the wrapper's own
        return wrapper._repr_html_()
    return env_html(wrapper) if isinstance(wrapper.unwrapped, BaseEnv) else None
