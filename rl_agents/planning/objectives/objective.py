"""What every objective can do."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar, NamedTuple

import numpy as np

from rl_agents.planning.request import Request
from rl_agents.planning.solution import Solution, Values
from rl_envs.model import MDP

NEGLIGIBLE = 1e-5  # the discount at which a sampled value stops being summed


class RegretSplit(NamedTuple):
    """Where a policy's regret comes from: it is the sum of occupancy(s) gaps(s, a)."""

    occupancy: np.ndarray
    gaps: np.ndarray  # (S, A): what each action loses in a visit, weighted by its probability
    policy: np.ndarray  # (S, A), over all visits
    best_actions: np.ndarray
    times: np.ndarray | None = None  # where time matters: when each state loses most


class Objective(ABC):
    """A criterion by which policies are ranked. `solve`, `evaluate`, `diagnose` and `compare` take any."""

    criterion: ClassVar[str]
    measure: ClassVar[str] = "value"  # what a score under it is called
    meaning: ClassVar[str]
    visits: ClassVar[str] = "visits"  # what its occupancy is called
    has_plain_q: ClassVar[bool] = True  # whether its Q* is the table that a learner aims for
    stepwise_method: ClassVar[str] = "value_iteration"  # the default where `sweeps` or `iterates` are wanted
    gamma: float
    horizon: int | None

    @abstractmethod
    def solve(self, mdp: MDP, request: Request) -> Solution:
        """The optimum."""

    @abstractmethod
    def values(self, mdp: MDP, table: np.ndarray, request: Request) -> Values:
        """The values of a policy: (S, A) probabilities or, under a horizon, such a table for each time."""

    @abstractmethod
    def split_regret(self, best: Solution, table: np.ndarray) -> RegretSplit:
        """Split that policy's regret over the states."""

    @property
    @abstractmethod
    def settings(self) -> dict[str, Any]:
        """The arguments that name it in `solve`."""

    @property
    @abstractmethod
    def sampled_steps(self) -> float:
        """How many steps of an episode a sampled value needs."""

    def checked_policy(self, table: np.ndarray) -> np.ndarray:
        """The policy as this objective scores it. Raises if it cannot be scored."""
        if table.ndim == 3:
            raise ValueError(
                f"this policy depends on the time, so it has no {self.measure} at {self}, only with horizon="
            )
        return table

    def weight(self, step: int) -> float:
        """The weight of a sampled episode's reward at this step."""
        return self.gamma**step

    @property
    def tail_weight(self) -> float:
        """The share of the largest value that lies beyond the sampled steps."""
        return 0.0

    @property
    def arguments(self) -> str:
        return ", ".join(f"{name}={value!r}" for name, value in self.settings.items())
