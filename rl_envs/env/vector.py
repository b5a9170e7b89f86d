"""Native vector environments: many episodes of one model, stepped by array operations."""

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode
from gymnasium.vector.utils import batch_space

from rl_envs.env.base import BaseEnv
from rl_envs.env.tabular import TabularEnv, running_sums, start_table
from rl_envs.rendering.window import Window
from rl_envs.utils.arguments import check_count
from rl_envs.utils.spaces import unbatch


class BaseVectorEnv(gym.vector.VectorEnv[Any, Any, Any]):
    """Time limits and the three autoreset modes. A subclass starts, advances and observes arrays of states."""

    def __init__(
        self, single: BaseEnv, num_envs: int, max_episode_steps: int | None, autoreset_mode: AutoresetMode | str
    ) -> None:
        self.single = single
        self.num_envs = check_count("num_envs", num_envs, high=10_000_000)
        unlimited = max_episode_steps in (None, -1)
        self.max_episode_steps = None if unlimited else check_count("max_episode_steps", max_episode_steps)
        self.autoreset_mode = AutoresetMode(autoreset_mode)
        self.metadata = {**single.metadata, "autoreset_mode": self.autoreset_mode}
        self.render_mode = single.render_mode
        self.single_action_space, self.single_observation_space = single.action_space, single.observation_space
        self.action_space = batch_space(single.action_space, self.num_envs)
        self.observation_space = batch_space(single.observation_space, self.num_envs)
        self.states: Any = None
        self._steps_left = np.zeros(self.num_envs, np.int64)
        self._limit = self.max_episode_steps or 2**62
        self._ended = np.empty(0, np.intp)  # the indices of the envs that wait for a reset
        self._window = Window(self.metadata["render_fps"])

    def _first_states(self, count: int) -> np.ndarray:
        raise NotImplementedError

    def _advance(self, actions: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """(next states, rewards, terminated), all of them new arrays. To truncate, set `_steps_left` to 0."""
        raise NotImplementedError

    def _observe(self, states: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def _info(self, previous: np.ndarray | None = None, actions: np.ndarray | None = None) -> dict[str, Any]:
        """The info for the current states, reached by `actions` from the `previous` states."""
        return {}

    def reset(self, *, seed: Any = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        if isinstance(seed, list | tuple):  # the envs share one generator, which all the seeds fix together
            given = [each for each in seed if each is not None]
            seed = int(np.random.SeedSequence(given).generate_state(1, np.uint64)[0]) if given else None
        super().reset(seed=seed)
        mask = (options or {}).get("reset_mask")
        if mask is None or self.states is None:
            self.states = self._first_states(self.num_envs)
            self._steps_left[:] = self._limit
            self._ended = self._ended[:0]
        else:
            if np.shape(mask) != (self.num_envs,) or np.asarray(mask).dtype != bool:
                raise ValueError(f"reset_mask must be {self.num_envs} booleans")
            self._restart(np.flatnonzero(mask))
            self._ended = self._ended[~np.asarray(mask)[self._ended]]
        if self.render_mode == "human":
            self.render()
        return self._observe(self.states), self._info()

    def step(self, actions: Any) -> tuple[Any, np.ndarray, np.ndarray, np.ndarray, dict[str, Any]]:
        actions, previous, waiting = self._checked(actions), self.states, self._ended
        if waiting.size and self.autoreset_mode is AutoresetMode.DISABLED:
            raise gym.error.ResetNeeded(f"env {waiting[0]} has ended: call reset(options={{'reset_mask': ...}})")
        self.states, rewards, terminated = self._advance(actions)
        self._steps_left -= 1
        if waiting.size:  # NEXT_STEP: these envs were stepped with the rest, and that step is now thrown away
            self._restart(waiting)
            rewards[waiting], terminated[waiting] = 0.0, False
        truncated = self._steps_left <= 0
        info = self._info(previous, actions)
        done = terminated | truncated
        self._ended = done.nonzero()[0]
        if self.autoreset_mode is AutoresetMode.SAME_STEP and self._ended.size:
            info = self._restart_now(done, info)
        if self.render_mode == "human":
            self.render()
        return self._observe(self.states), rewards, terminated, truncated, info

    def episode_progress(self) -> tuple[np.ndarray, np.ndarray]:
        """For each env: the steps of its episode so far, and whether that has ended and waits for a reset."""
        waiting = np.zeros(self.num_envs, bool)
        waiting[self._ended] = True
        return self._limit - self._steps_left, waiting

    def set_episodes(self, states: np.ndarray, lengths: np.ndarray, waiting: np.ndarray) -> None:
        """Put each env in the middle of an episode. The arrays are copied.

        Args:
            states: The state of each env, as in the attribute `states`.
            lengths: The steps of each episode so far.
            waiting: Whether each episode has ended, and waits for a reset.
        """
        self.states = states.copy(order="F")  # a step works on one coordinate of all envs at a time
        self._steps_left[:] = self._limit - lengths
        self._ended = np.flatnonzero(waiting)

    def render(self) -> Any:
        if self.render_mode == "human":
            self._window.show(self.single.pixels(self.states[0]))
        draw = {"ansi": self.single.text, "rgb_array": self.single.pixels}.get(self.render_mode or "")
        return draw and tuple(map(draw, self.states))

    def close_extras(self, **kwargs: Any) -> None:
        self._window.close()
        self.single.close()

    def _restart(self, envs: np.ndarray) -> None:
        self.states[envs] = self._first_states(len(envs))
        self._steps_left[envs] = self._limit

    def _restart_now(self, done: np.ndarray, info: dict[str, Any]) -> dict[str, Any]:
        """SAME_STEP: restart the ended envs, and return the info with their last observation and info in it."""
        final = np.full(self.num_envs, None, object)
        for env, observation in zip(self._ended, unbatch(self._observe(self.states[self._ended])), strict=True):
            final[env] = observation
        self._restart(self._ended)
        self._ended = self._ended[:0]
        # In a vector env's info, "_name" is the mask of the envs that have a "name".
        final_info = {key: value & done if key.startswith("_") else value for key, value in info.items()}
        continuing = {key: value & ~done if key.startswith("_") else value for key, value in info.items()}
        ending = {"final_obs": final, "_final_obs": done, "final_info": final_info, "_final_info": done.copy()}
        return {**continuing, **self._info(), **ending}

    def _checked(self, actions: Any) -> np.ndarray:
        if self.states is None:
            raise gym.error.ResetNeeded("call reset() before step()")
        numbering = self.single.action_numbering
        if not numbering.are_numbers:
            return numbering.numbers_of(actions, self.num_envs)
        actions = np.asarray(actions)  # the usual case has checks of its own, for speed
        if actions.shape != (self.num_envs,) or actions.dtype.kind not in "iu":
            raise ValueError(f"actions must be {self.num_envs} integers, not {actions.dtype} of shape {actions.shape}")
        actions = actions.astype(np.int64, copy=False)
        unsigned = actions.view(np.uint64)  # so that one comparison finds negative actions too
        env = unsigned.argmax()
        if unsigned[env] >= self.single.n_actions:
            raise ValueError(f"env {env}: action {actions[env]} is out of range 0 to {self.single.n_actions - 1}")
        return actions


class TabularVectorEnv(BaseVectorEnv):
    single: TabularEnv

    def __init__(
        self, single: TabularEnv, num_envs: int, max_episode_steps: int | None, autoreset_mode: AutoresetMode | str
    ) -> None:
        super().__init__(single, num_envs, max_episode_steps, autoreset_mode)
        self.mdp = single.mdp
        self._starts, self._start_thresholds = start_table(self.mdp)
        self._longest_row = int(np.diff(self.mdp.offsets).max())
        self._thresholds = running_sums(self.mdp)
        self._next_states = self.mdp.next_states.astype(np.int64)

    def reset(self, *, seed: Any = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        """Start episodes, in `options["state"]` if that is given."""
        if not options or "state" not in options:
            return super().reset(seed=seed, options=options)
        usual = self._starts
        self._starts = np.array([check_count("the option state", options["state"], 0, self.mdp.n_states - 1)])
        try:
            return super().reset(seed=seed, options=options)
        finally:
            self._starts = usual

    def action_masks(self) -> np.ndarray:
        return self.mdp.actions.joined_mask(self.mdp.action_mask[self.states])

    def _first_states(self, count: int) -> np.ndarray:
        if len(self._starts) == 1:
            return self._starts.repeat(count)
        return self._starts[self._start_thresholds.searchsorted(self.np_random.random(count), side="right")]

    def _advance(self, actions: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        rows = self.states * self.mdp.n_actions
        rows += actions
        chosen = self.mdp.offsets.take(rows)
        draws = self.np_random.random(self.num_envs)
        # Find each row's first threshold above its draw: by a linear search if rows are short, else by bisection.
        if self._longest_row <= 4:
            for _ in range(self._longest_row - 1):
                chosen += self._thresholds.take(chosen) <= draws
        else:
            last = self.mdp.offsets.take(rows + 1) - 1
            for _ in range(self._longest_row.bit_length()):
                middle = (chosen + last) >> 1
                beyond = self._thresholds.take(middle) <= draws
                chosen, last = np.where(beyond, middle + 1, chosen), np.where(beyond, last, middle)
        terminated = self.mdp.terminated.take(chosen)
        if self.mdp.truncated is not None:
            truncated = self.mdp.truncated.take(chosen)
            terminated[truncated], self._steps_left[truncated] = False, 0
        return self._next_states.take(chosen), self.mdp.rewards.take(chosen), terminated

    def _observe(self, states: np.ndarray) -> np.ndarray:
        return self.single.view(states)

    def _info(self, previous: np.ndarray | None = None, actions: np.ndarray | None = None) -> dict[str, Any]:
        if not self.mdp.has_masks:
            return {}
        info = {"action_mask": self.action_masks().astype(np.int8), "_action_mask": np.ones(self.num_envs, bool)}
        if previous is not None:
            stepped = np.ones(self.num_envs, bool)
            stepped[self._ended] = False
            replaced = ~self.mdp.action_mask[previous, actions] & stepped
            info |= {"action_replaced": replaced, "_action_replaced": stepped}
        return info
