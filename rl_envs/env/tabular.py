"""The environment that samples from an `MDP`."""

import copy
import os
from bisect import bisect_right
from collections.abc import Callable, Mapping
from itertools import accumulate
from typing import Any

import numpy as np

from rl_envs.env.base import BaseEnv
from rl_envs.env.views import VIEWS
from rl_envs.model import MDP
from rl_envs.model.observations import StateNumbers
from rl_envs.rendering.pixels import GridPainter
from rl_envs.rendering.text import state_text
from rl_envs.utils.arguments import check_count, check_name
from rl_envs.utils.signatures import descriptions, named_parameters, show_arguments

MAX_CACHED_OUTCOMES = 300_000


def start_table(mdp: MDP) -> tuple[np.ndarray, np.ndarray]:
    """The possible first states, and the thresholds at which a uniform draw passes from each to the next."""
    states = np.flatnonzero(mdp.start)
    return states, np.cumsum(mdp.start[states])[:-1]


def running_sums(mdp: MDP) -> np.ndarray:
    """Each row's running sum of probabilities. Its last is infinite, so that rounding cannot carry a draw past it."""
    sums = mdp.probabilities.copy()
    # All rows advance together, one outcome at a time. Differences of one long `cumsum` would round differently.
    at, ends = mdp.offsets[:-1] + 1, mdp.offsets[1:]
    while at.size:
        inside = at < ends
        at, ends = at[inside], ends[inside]
        sums[at] += sums[at - 1]
        at += 1
    sums[mdp.offsets[1:] - 1] = np.inf
    return sums


class Cache(dict[Any, Any]):
    """A dict that only saves time. Exploring does not count it as state, and snapshots leave it alone."""


def _given_model(mdp: Any = None) -> MDP:
    """The model for these options.

    Args:
        mdp: The `MDP` to sample from, or the path of one that `MDP.save` wrote.
    """
    if isinstance(mdp, str | os.PathLike):
        return MDP.load(mdp)
    if not isinstance(mdp, MDP):
        raise ValueError(f"Tabular-v0 needs mdp=, an MDP or the path of a saved one, not {mdp!r}")
    return mdp


class TabularEnv(BaseEnv):
    """Samples from a model. A subclass is one problem: it overrides `build`, which receives the options.

    Like Gymnasium's toy-text envs, it draws one uniform number per reset and per step and takes the first outcome
    whose running sum exceeds it. So the same table and seed give the same trajectory there and here.
    """

    build: Callable[..., MDP] = staticmethod(_given_model)

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        _show_options(cls)

    def __init__(
        self, *args: Any, render_mode: str | None = None, observation: str | None = None, **options: Any
    ) -> None:
        """Build the model. All other arguments go to `build`.

        Args:
            render_mode: What `render` gives: "ansi" for text, "rgb_array" for pixels, or "human" for a window.
            observation: How the agent sees a state: as its number ("state"), a "one_hot" vector, scaled
                "coordinates", or an "image". By default as the model says, which is mostly the number.
        """
        if observation is not None:
            check_name("observation", observation, VIEWS)
        self._mdp = self.build(*args, **options)
        super().__init__(self._mdp.actions, render_mode)
        self.view = self._mdp.observations if observation is None else VIEWS[observation](self._mdp)
        self.observation_space = copy.deepcopy(self.view.space)  # its generator is this env's own
        self.s: int | None = None
        self.lastaction: int | None = None
        self.shows_state = isinstance(self.view, StateNumbers) and self.view.start == 0
        self._starts, self._start_thresholds = (each.tolist() for each in start_table(self._mdp))
        self._rows, self._tools = Cache(), Cache()

    @property
    def mdp(self) -> MDP:
        return self._mdp

    @property
    def P(self) -> Mapping[int, Any]:
        return self._mdp.P

    @property
    def initial_state_distrib(self) -> np.ndarray:
        return self._mdp.start

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        """Start an episode, and return (observation, info).

        Args:
            seed: Fixes the random draws from here on. Without it they go on where they were.
            options: `{"state": n}` starts in the state of that number.
        """
        super().reset(seed=seed)
        state = self._starts[bisect_right(self._start_thresholds, self.np_random.random())]
        if options and "state" in options:
            state = check_count("the option state", options["state"], 0, self._mdp.n_states - 1)
        self.s, self.lastaction = state, None
        info: dict[str, Any] = {"prob": 1.0}
        if self._mdp.has_masks:
            info["action_mask"] = self.action_numbering.nested_mask(self.action_masks())
        if self.render_mode == "human":
            self.render()
        return state if self.shows_state else self.view[state], info

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        """Act, and return (observation, reward, terminated, truncated, info).

        Args:
            action: An element of `action_space`. An unavailable one is carried out as the first available one.
        """
        state: Any = self.s
        if state is None:
            self._checked(action)  # which raises
        if type(action) is not int or not 0 <= action < self.n_actions or not self.action_numbering.are_numbers:
            action = self.action_numbering.number_of(action)  # the usual case skips this call, for speed
        thresholds, outcomes = self._rows.get(state * self.n_actions + action) or self._cache_row(state, action)
        outcome = outcomes[bisect_right(thresholds, self.np_random.random())]
        probability, next_state, reward, terminated, truncated = outcome
        self.s, self.lastaction = next_state, action
        info: dict[str, Any] = {"prob": probability}
        if self._mdp.has_masks:
            info["action_replaced"] = not self._mdp.action_mask.item(state, action)
            info["action_mask"] = self.action_numbering.nested_mask(self.action_masks())
        if self.render_mode == "human":
            self.render()
        return next_state if self.shows_state else self.view[next_state], reward, terminated, truncated, info

    def action_masks(self) -> np.ndarray:
        """Which actions are available now, as sb3-contrib's MaskablePPO asks for it."""
        return self.action_numbering.joined_mask(self._mdp.action_mask[self._starts[0] if self.s is None else self.s])

    def current_state(self) -> int | None:
        return self.s

    def usual_start(self) -> int:
        return int(self._mdp.start.argmax())

    def name_of_action(self, action: int) -> str:
        return self._mdp.name_of_action(action)

    def text(self, state: int) -> str:
        return state_text(self._mdp, state)

    def pixels(self, state: int) -> np.ndarray:
        if "painter" not in self._tools:
            self._tools["painter"] = GridPainter(self._mdp)
        return self._tools["painter"](state)

    def _cache_row(self, state: int, action: int) -> tuple[list[float], list[Any]]:
        """(thresholds, outcomes) of a state and action, as Python lists: for one draw, those are faster than NumPy."""
        mdp, row = self._mdp, state * self.n_actions + action
        outcomes_per_row = len(mdp.rewards) / mdp.action_mask.size
        if len(self._rows) * outcomes_per_row >= MAX_CACHED_OUTCOMES:
            self._rows.clear()
        outcomes = []
        for index, (probability, next_state, reward, ends) in enumerate(mdp.outcomes(state, action), mdp.offsets[row]):
            truncated = mdp.truncated is not None and bool(mdp.truncated[index])
            if probability > 0:
                outcomes.append((probability, next_state, reward, ends and not truncated, truncated))
        self._rows[row] = list(accumulate(outcome[0] for outcome in outcomes[:-1])), outcomes
        return self._rows[row]


def _show_options(kind: Any) -> None:
    """Let `help` show the options of `build` in our own envs. A user's constructor may take others."""
    kind.__signature__ = None
    if kind.__module__.startswith("rl_envs."):
        shared = named_parameters(TabularEnv.__init__)[1:]
        texts = descriptions(kind.build) | descriptions(TabularEnv.__init__)
        show_arguments(kind, named_parameters(kind.build) + shared, texts)


_show_options(TabularEnv)
