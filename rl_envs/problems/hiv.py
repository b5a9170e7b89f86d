"""The HIV treatment environments: single and vectorised."""

from typing import Any

import gymnasium as gym
import numpy as np

from rl_envs.env.base import BaseEnv
from rl_envs.env.vector import BaseVectorEnv
from rl_envs.problems import hiv_model
from rl_envs.problems.hiv_model import COUNTS, HEALTHY, MAX_COUNT, TREATMENTS, UNHEALTHY
from rl_envs.rendering.applications import blood_pixels

MIN_COUNT = 1e-10  # anything less, 0 included, looks like this


class HIVTreatment(BaseEnv):
    """Choose the drugs for the next five days: none (0), RTI (1), PI (2) or both (3).

    `state` holds the six counts, and `dynamics` is the exact model that `step` uses. The counts span many orders of
    magnitude, so the agent sees their logarithms.

    Args:
        render_mode: What `render` gives: "ansi" for text, "rgb_array" for pixels, or "human" for a window.
    """

    _action_names = tuple(TREATMENTS)

    def __init__(self, render_mode: str | None = None) -> None:
        super().__init__(len(TREATMENTS), render_mode)
        self.observation_space = gym.spaces.Box(self.observe(np.zeros(6)), self.observe(np.full(6, MAX_COUNT)))
        self.state: Any = None

    def dynamics(self, states: Any, actions: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """(next states, rewards, terminated) for one state or a batch. It changes nothing.

        Args:
            states: (6,) or (n, 6) counts: healthy cells T1 and T2, infected cells I1 and I2, viruses V, immune cells E.
            actions: One for each state: 0 no drug, 1 RTI, 2 PI or 3 both.
        """
        return hiv_model.dynamics(states, actions)

    def observe(self, states: Any) -> np.ndarray:
        """What the agent sees in one state or a batch: log10 of each count.

        Args:
            states: (6,) or (n, 6) counts: healthy cells T1 and T2, infected cells I1 and I2, viruses V, immune cells E.
        """
        return np.log10(np.clip(states, MIN_COUNT, MAX_COUNT)).astype(np.float32)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        """Start an episode, and return (observation, info).

        Args:
            seed: Seeds `np_random`, though nothing in this env is random.
            options: `{"state": counts}` starts at these six counts instead of in the unhealthy steady state.
        """
        super().reset(seed=seed)
        self.state = _first_state(options)
        if self.render_mode == "human":
            self.render()
        return self.observe(self.state), {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        """Act, and return (observation, reward, terminated, truncated, info).

        Args:
            action: The drugs for five days: 0 no drug, 1 RTI, 2 PI or 3 both.
        """
        self.state, reward, terminated = self.dynamics(self.state, self._checked(action))
        if self.render_mode == "human":
            self.render()
        return self.observe(self.state), float(reward), bool(terminated), False, {}

    def current_state(self) -> Any:
        return self.state

    def usual_start(self) -> Any:
        return _first_state(None)

    def text(self, state: Any) -> str:
        return "  ".join(f"{name} {count:,.0f}" for name, count in zip(COUNTS, state, strict=True)) + "\n"

    def pixels(self, state: Any) -> np.ndarray:
        return blood_pixels(state, HEALTHY)


class HIVTreatmentVectorEnv(BaseVectorEnv):
    single: HIVTreatment

    def reset(self, *, seed: Any = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        """Start episodes, at the counts `options["state"]` if those are given. Later episodes start as usual."""
        self._start = _first_state(options)
        try:
            return super().reset(seed=seed, options=options)
        finally:
            self._start = _first_state(None)

    def _first_states(self, count: int) -> np.ndarray:
        return np.tile(self._start, (count, 1))

    def _advance(self, actions: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        return self.single.dynamics(self.states, actions)

    def _observe(self, states: np.ndarray) -> np.ndarray:
        return self.single.observe(states)


def _first_state(options: dict[str, Any] | None) -> np.ndarray:
    state = hiv_model.checked_states((options or {}).get("state", UNHEALTHY))
    if state.ndim != 1:
        raise ValueError(f"the option state must be one state, not an array of shape {state.shape}")
    return state
