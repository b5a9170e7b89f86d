"""What all our single environments share: checking actions, and the three render modes."""

from typing import Any

import gymnasium as gym
import numpy as np

from rl_envs.env.display import env_html
from rl_envs.model.actions import Actions, unseeded_copy
from rl_envs.rendering.window import Window
from rl_envs.utils.arguments import check_name


class BaseEnv(gym.Env[Any, Any]):
    metadata = {"render_modes": ["ansi", "rgb_array", "human"], "render_fps": 4}
    _action_names: tuple[str, ...]

    def __init__(self, actions: Actions | int, render_mode: str | None) -> None:
        if render_mode is not None:
            check_name("render_mode", render_mode, self.metadata["render_modes"])
        self.render_mode = render_mode
        actions = Actions(gym.spaces.Discrete(actions)) if isinstance(actions, int) else actions
        self.action_numbering, self.n_actions = actions, len(actions)
        self.action_space = unseeded_copy(actions.space)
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
        return f"{self.action_numbering.text(action)} ({self._action_names[action]})"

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
        """The action's number. NumPy integers and the 0-d arrays that `predict` returns are fine."""
        number = self.action_numbering.number_of(action)
        if self.current_state() is None:
            raise gym.error.ResetNeeded("call reset() before step()")
        return number
