"""An exact score."""

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np

from rl_agents.planning import PlanningError, Values, policy_values
from rl_agents.planning.textbook.horizon import expected_return
from rl_envs import MDP
from rl_envs.rendering.text import printable


@dataclass(frozen=True, eq=False, repr=False)
class Score:
    """A policy's exact score, under three objectives that are never mixed.

    `value` is the discounted return from the start distribution, with no time limit. `regret` is the optimal value
    minus that. `episode_return` is the undiscounted expected return within the env's time limit.
    """

    exact: ClassVar[bool] = True
    values: Values
    policy: np.ndarray  # (S, A) probabilities of the actions that are carried out; zeros where it has none
    time_limit: int | None
    optimal_value: float
    error_bound: float  # of `value`, `regret` and `v`
    notes: tuple[str, ...]  # what a reader should know about these figures
    unavailable: np.ndarray  # for each state, the chance of choosing an action that the env replaces
    limited_return: float | None = None  # where the time limit is not just a count of steps

    @property
    def gamma(self) -> float:
        return self.values.gamma

    @property
    def v(self) -> np.ndarray:
        return self.values.v

    @property
    def q(self) -> np.ndarray:
        return self.values.q

    @cached_property
    def value(self) -> float:
        return self.values.value

    @property
    def regret(self) -> float:
        gap = 0.0 if self.value == self.optimal_value else self.optimal_value - self.value
        return gap if gap > 4 * np.spacing(abs(self.value)) or gap == np.inf else 0.0

    @cached_property
    def episode_return(self) -> float:
        """With no time limit this may be infinite; if it is undefined, reading it raises a `PlanningError`."""
        if self.limited_return is not None:
            return self.limited_return
        try:
            return episode_total(self.values.mdp, self.policy, self.time_limit)
        except PlanningError as error:
            cause = f"no episode_return, since the env has no time limit and {error}"
            raise PlanningError(cause if self.time_limit is None else error) from None

    @cached_property
    def replaced_actions(self) -> float:
        """How many unavailable actions the agent is expected to choose in an episode."""
        if not self.unavailable.any():
            return 0.0
        mdp = self.values.mdp
        counting = mdp.replace(rewards=np.repeat(self.unavailable, np.diff(mdp.offsets[:: mdp.n_actions])))
        return episode_total(counting, self.policy, self.time_limit)

    def figures(self) -> dict[str, float]:
        """The three objectives by name, with NaN for an episode return that does not exist."""
        try:
            episode_return = self.episode_return
        except PlanningError:
            episode_return = np.nan
        return {"value": self.value, "regret": self.regret, "episode_return": episode_return}

    def __repr__(self) -> str:
        figures = self.figures() | ({"replaced_actions": self.replaced_actions} if self.replaced_actions else {})
        shown = ", ".join(f"{name}={figure:.6g}" for name, figure in figures.items())
        return f"Score({shown}, gamma={self.gamma}, exact{''.join(f'; {printable(note)}' for note in self.notes)})"


def episode_total(mdp: MDP, table: np.ndarray, time_limit: int | None) -> float:
    return policy_values(mdp, table, 1.0).value if time_limit is None else expected_return(mdp, table, time_limit)
