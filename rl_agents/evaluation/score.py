"""An exact score."""

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np

from rl_agents.evaluation.episode_returns import EpisodeReturns
from rl_agents.planning import Average, Objective, PlanningError, Values, policy_values
from rl_envs.rendering import markup
from rl_envs.rendering.text import printable

SAME_VALUE = 1e-12  # relative: values this close count as equal, since the optimum is no more precise
REPLACED = "Unavailable actions that it chooses in an episode, on average. The env carries out another."


@dataclass(frozen=True, eq=False, repr=False)
class Score:
    """A policy's exact score, under objectives that are never mixed.

    `value` is its worth from the start distribution under `objective`: by default the discounted return, with no time
    limit. `regret` is the optimal value minus that. `episode_return` is the undiscounted expected return within the
    env's time limit. `gain` is the reward per step in the long run.

    Args:
        values: The policy's V and Q in every state.
        policy: (S, A) probabilities of the actions that are carried out, or such a table for each time; zeros where it
            has none.
        time_limit: The most steps in one of the env's episodes, or None.
        optimal_value: The `value` of the best policy.
        error_bound: The most by which `value`, `regret` and `v` can be off.
        notes: What a reader should know about these figures.
        unavailable: For each state, the probability of choosing an action that the env replaces.
        episodes: What works out `episode_return` and its spread, when they are read.
    """

    exact: ClassVar[bool] = True
    values: Values
    policy: np.ndarray
    time_limit: int | None
    optimal_value: float
    error_bound: float
    notes: tuple[str, ...]
    unavailable: np.ndarray
    episodes: EpisodeReturns

    @property
    def objective(self) -> Objective:
        return self.values.objective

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

    @cached_property
    def gain(self) -> float:
        is_known = self.objective == Average()
        return self.value if is_known else policy_values(self.values.mdp, self.policy, Average()).value

    @property
    def regret(self) -> float:
        return regret_of(self.value, self.optimal_value, self.error_bound)

    @property
    def episode_return(self) -> float:
        """With no time limit this may be infinite; if it is undefined, reading it raises a `PlanningError`."""
        return self.episodes.mean

    @property
    def episode_return_std(self) -> float:
        """The standard deviation of one episode's return."""
        return self.episodes.standard_deviation

    @property
    def best_episode_return(self) -> float:
        """The most that a policy can expect within the time limit, if it sees the state and the time."""
        return self.episodes.best

    @cached_property
    def replaced_actions(self) -> float:
        """How many unavailable actions the agent is expected to choose in an episode."""
        if not self.unavailable.any():
            return 0.0
        mdp = self.values.mdp
        # Count them as the return of a model that pays the probability of choosing one.
        counting = mdp.replace(rewards=np.repeat(self.unavailable, np.diff(mdp.offsets[:: mdp.n_actions])))
        return EpisodeReturns(counting, self.policy, self.time_limit).mean

    def figures(self) -> dict[str, float]:
        """The main figures by name, with NaN for an episode return that does not exist."""
        try:
            episode_return = self.episode_return
        except PlanningError:
            episode_return = np.nan
        figures = dict.fromkeys(("value", self.objective.measure), self.value)
        return figures | {"regret": self.regret, "episode_return": episode_return}

    def __repr__(self) -> str:
        figures = self.figures() | ({"replaced_actions": self.replaced_actions} if self.replaced_actions else {})
        figures = {name: each for name, each in figures.items() if name != "value" or "gain" not in figures}
        shown = ", ".join(f"{name}={figure:.6g}" for name, figure in figures.items())
        notes = "".join(f"; {printable(note)}" for note in self.notes)
        return f"Score({shown}, {self.objective.arguments}, exact{notes})"

    def _repr_html_(self) -> str:
        measure, episode_return = self.objective.measure, self.figures()["episode_return"]
        limit = "with no time limit" if self.time_limit is None else f"of at most {self.time_limit:,} steps"
        rows = [
            (measure, self.value, f"This policy's expected {self.objective.meaning}."),
            ("optimal_value", self.optimal_value, "The same for the best policy."),
            ("regret", self.regret, "What this policy loses: the difference of the two. At 0 it is optimal."),
            (
                "episode_return",
                "undefined" if np.isnan(episode_return) else episode_return,
                f"The expected sum of rewards, undiscounted, in an episode {limit}.",
            ),
        ]
        rows += [("replaced_actions", self.replaced_actions, REPLACED)] * bool(self.replaced_actions)
        return markup.card(f"Exact score at {self.objective}", markup.table(rows), *map(markup.note, self.notes))


def regret_of(value: float, optimal_value: float, error_bound: float) -> float:
    gap = 0.0 if value == optimal_value else optimal_value - value
    return gap if gap > min(SAME_VALUE * abs(value), error_bound) or gap == np.inf else 0.0
