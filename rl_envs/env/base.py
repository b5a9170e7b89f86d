"""What all our single environments share: checking actions, and the three render modes."""

import operator
from typing import Any

import gymnasium as gym
import numpy as np

from rl_envs.env.display import env_html
from rl_envs.rendering.window import Window
from rl_envs.utils.arguments import check_name


class BaseEnv(gym.Env[Any, Any]):
    metadata = {"render_modes": ["ansi", "rgb_array", "human"], "render_fps": 4}
    _action_names: tuple[str, ...]

    def __init__(self, n_actions: int, render_mode: str | None, first_action: int = 0) -> None:
        if render_mode is not None:
            check_name("render_mode", render_mode, self.metadata["render_modes"])
        self.render_mode = render_mode
        self.n_actions, self.first_action = n_actions, first_action
        self.action_space = gym.spaces.Discrete(n_actions, start=first_action)
        self._window = Window(self.metadata["render_fps"])

    def text(self, state: Any) -> str:
        """A state as `ansi` shows it.

        Args:
            state: A state, in the form that `current_state` gives.
        """
        raise NotImplementedError

    def pixels(self, state: Any) -> np.ndarray:
        """A state as `rgb_array` shows it.

        Args:
            state: A state, in the form that `current_state` gives.
        """
        raise NotImplementedError

    def current_state(self) -> Any:
        """The state that the episode is in, or None before the first reset."""
        raise NotImplementedError

    def usual_start(self) -> Any:
        """A typical first state, found without drawing a random number."""
        raise NotImplementedError

    def name_of_action(self, action: int) -> str:
        """An action's number in the env, and its name if it has one.

        Args:
            action: An action's number, from 0 to A - 1.
        """
        return f"{action + self.first_action} ({self._action_names[action]})"

    def render(self) -> Any:
        if self.render_mode is None:
            gym.logger.warn("render() does nothing without a render_mode; pass one to gym.make")
            return None
        state = self.current_state()
        if state is None:
            raise gym.error.ResetNeeded("call reset() before render()")
        if self.render_mode == "human":
            self._window.show(self.pixels(state))
            return None
        return self.text(state) if self.render_mode == "ansi" else self.pixels(state)

    def close(self) -> None:
        self._window.close()

    def _repr_html_(self) -> str:
        return env_html(self)

    def _checked(self, action: Any) -> int:
        """`action`, counted from 0. NumPy integers and the 0-d arrays that `predict` returns are fine."""
        try:
            index = operator.index(action) - self.first_action
        except TypeError:
            index = -1
        if not 0 <= index < self.n_actions:
            first, last = self.first_action, self.first_action + self.n_actions - 1
            raise ValueError(f"action {action!r} is out of range: the actions are the integers {first} to {last}")
        if self.current_state() is None:
            raise gym.error.ResetNeeded("call reset() before step()")
        return index
