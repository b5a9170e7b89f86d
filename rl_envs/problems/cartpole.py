"""The cart-pole environments: continuous, vectorised and finite."""

import math
from collections.abc import Sequence
from typing import Any

import gymnasium as gym
import numpy as np

from rl_envs.env.base import BaseEnv
from rl_envs.env.layers import changes_nothing, class_name, wrappers
from rl_envs.env.tabular import TabularEnv
from rl_envs.env.vector import BaseVectorEnv
from rl_envs.env.views import CoordinateView
from rl_envs.extraction import NoExactModel
from rl_envs.model import MDP
from rl_envs.problems.cartpole_model import MAX_TILT, START_NOISE, TASKS, TRACK, Task
from rl_envs.rendering.pixels import cart_pixels
from rl_envs.rendering.text import cart_text
from rl_envs.utils.arguments import check_name, check_number


class CartPole(BaseEnv):
    """Gymnasium's CartPole-v1, seed for seed. `dynamics` is the exact model that `step` uses.

    Args:
        render_mode: What `render` gives: "ansi" for text, "rgb_array" for pixels, or "human" for a window.
    """

    metadata = {**BaseEnv.metadata, "render_fps": 50}
    task = TASKS["balance"]
    _action_names = ("push left", "push right")

    def __init__(self, render_mode: str | None = None) -> None:
        super().__init__(2, render_mode)
        high = np.array([2 * TRACK, np.inf, math.pi if self.task.hangs else 2 * MAX_TILT, np.inf], np.float32)
        self.observation_space = gym.spaces.Box(-high, high)
        self.state: Any = None

    def dynamics(self, states: Any, actions: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """(next states, rewards, terminated) for one state or a batch. It changes nothing.

        Args:
            states: (4,) or (n, 4): the position (m), the velocity, the angle (radians) and the angular velocity.
            actions: One for each state: 0 pushes left and 1 right.
        """
        return self.task.dynamics(states, actions)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        """Start an episode, and return (observation, info).

        Args:
            seed: Fixes the random draws from here on. Without it they go on where they were.
            options: "low" and "high" bound the noise in each number of the first state. By default -0.05 and 0.05.
        """
        super().reset(seed=seed)
        self.state = self.task.first_states(self.np_random.uniform(*_start_range(options), size=4))
        if self.render_mode == "human":
            self.render()
        return self.state.astype(np.float32), {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        """Act, and return (observation, reward, terminated, truncated, info).

        Args:
            action: 0 pushes the cart left, and 1 right.
        """
        self.state, reward, terminated = self.dynamics(self.state, self._checked(action))
        if self.render_mode == "human":
            self.render()
        return self.state.astype(np.float32), float(reward), bool(terminated), False, {}

    def current_state(self) -> Any:
        return self.state

    def usual_start(self) -> Any:
        return self.task.first_states(np.zeros(4))

    def text(self, state: Any) -> str:
        return cart_text(state[0], math.degrees(state[2]), TRACK)

    def pixels(self, state: Any) -> np.ndarray:
        return cart_pixels(state[0], state[2], TRACK)


class CartPoleSwingUp(CartPole):
    """The same physics, starting with the pole hanging down. The angle is kept within [-pi, pi].

    Args:
        render_mode: What `render` gives: "ansi" for text, "rgb_array" for pixels, or "human" for a window.
    """

    task = TASKS["swing_up"]


class CartPoleVectorEnv(BaseVectorEnv):
    single: CartPole

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        if self.states is None or "reset_mask" not in (options or {}):
            self._range = _start_range(options)
        return super().reset(seed=seed, options=options)

    def _first_states(self, count: int) -> np.ndarray:
        # Column-major, so that each coordinate is contiguous.
        return self.single.task.first_states(self.np_random.uniform(*self._range, size=(4, count)).T)

    def _advance(self, actions: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        return self.single.dynamics(self.states, actions)

    def _observe(self, states: np.ndarray) -> np.ndarray:
        return states.astype(np.float32)


class FiniteCartPole(TabularEnv):
    """Samples from the cart-pole's finite table, so that the table is its exact model. A state is a lattice point."""

    metadata = CartPole.metadata

    def __init__(self, task: str = "balance", points: Sequence[int] | None = None, **options: Any) -> None:
        super().__init__(task, points, **options)
        self.lattice = TASKS[task].lattice(points)
        if isinstance(self.view, CoordinateView):
            self.view = CoordinateView(self.mdp, self.lattice.points())
            self.observation_space = self.view.space

    @staticmethod
    def build(task: str = "balance", points: Sequence[int] | None = None) -> MDP:
        """The model for these options.

        Args:
            task: "balance" starts with the pole up, and "swing_up" with it hanging down.
            points: How many lattice points there are along the position, the velocity, the angle and the angular
                velocity. By default (9, 9, 13, 13), or (9, 9, 41, 31) to swing up.
        """
        check_name("task", task, TASKS)
        return TASKS[task].table(TASKS[task].lattice(points))

    def text(self, state: int) -> str:
        position, angle = self._pose(state)
        return cart_text(position, math.degrees(angle), TRACK)

    def pixels(self, state: int) -> np.ndarray:
        return cart_pixels(*self._pose(state), TRACK)

    def _pose(self, state: int) -> tuple[float, float]:
        if state == self.lattice.size:
            return 0.0, math.pi / 2  # the episode is over: the pole lies flat
        position, _, angle, _ = self.lattice.points(state)
        return position, angle


def is_cartpole(base: Any) -> bool:
    return type(base) in (CartPole, CartPoleSwingUp) or class_name(type(base)) == "gymnasium.CartPoleEnv"


def cartpole_task(env: gym.Env[Any, Any]) -> Task | None:
    """The task of a continuous cart-pole env, ours or Gymnasium's, or None for any other env."""
    base = env.unwrapped
    if not is_cartpole(base):
        return None
    for wrapper in wrappers(env):
        if not changes_nothing(wrapper):
            raise NoExactModel(f"the wrapper {type(wrapper).__name__} may change the cart-pole that our table assumes")
    if isinstance(base, CartPole):
        return base.task
    standard = vars(type(base)())
    changed = [
        name for name, value in standard.items() if isinstance(value, int | float | str) and vars(base)[name] != value
    ]
    if changed := [name for name in changed if name != "isopen"]:
        raise NoExactModel(f"this CartPole's {changed[0].lstrip('_')} is not the standard one that our table assumes")
    return TASKS["balance"]


def _start_range(options: dict[str, Any] | None) -> tuple[float, float]:
    low = check_number("low", (options or {}).get("low", -START_NOISE))
    return low, check_number("high", (options or {}).get("high", START_NOISE), low)
