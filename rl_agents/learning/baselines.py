"""The floor and the ceiling of a comparison: acting at random, and planning on the model."""

from collections.abc import Callable, Iterable
from typing import Any, Self

import numpy as np

from rl_agents.learning.agent import Agent
from rl_agents.learning.behaviour import greedy_probabilities
from rl_agents.learning.lanes import Move
from rl_agents.learning.learner import Learner
from rl_agents.learning.python_driver import Episode
from rl_agents.learning.spaces import Numbering, batch_size
from rl_agents.planning import METHODS, optimum, solve
from rl_envs import Lattice, get_mdp
from rl_envs.env.access import single_env
from rl_envs.model.checks import check_name
from rl_envs.problems.cartpole import cartpole_task


class RandomAgent(Learner):
    """Picks among all actions with equal chance, also when asked to be deterministic."""

    def action_probabilities(self, observations: Any, deterministic: bool = False) -> np.ndarray:
        return np.full((batch_size(observations), self.n_actions), 1 / self.n_actions)

    def _perceive(self, observation: Any, mask: Any) -> None:
        return None

    def _choose(self, state: None) -> int:
        return int(self._rng.random() * self.n_actions)

    def _learn_from(self, env_index: int, episode: Episode, move: Move, next_state: None) -> int:
        return self._choose(next_state)


class Planner(Agent):
    """`solve` as an agent. It plans when it is made, and takes no steps.

    On a continuous cart-pole it solves the finite table, with `points` per dimension, and acts on the interpolated Q.
    """

    def __init__(
        self, *args: Any, method: str = "auto", tol: float | None = None, points: Any = None, **options: Any
    ) -> None:
        super().__init__(*args, **options)
        check_name("method", method, METHODS)
        self.method, self.tol, self.points = method, tol, points
        self.lattice: Lattice | None = None
        if self.env is not None:  # otherwise `load` is about to restore the plan
            self._plan()

    def learn(
        self,
        total_timesteps: int = 0,
        *args: Any,
        pause_at: Iterable[int] = (),
        on_pause: Callable[[Any], Any] = lambda agent: None,
        **options: Any,
    ) -> Self:
        """There is nothing left to learn. The arguments are those of other agents."""
        for _ in pause_at:
            on_pause(self)
        return self

    def action_values(self, observations: Any) -> np.ndarray:
        if self.lattice is not None:
            return self.lattice.interpolate(self.q, observations)
        return self.q[Numbering(self.observation_space).many(observations)]

    def action_probabilities(self, observations: Any, deterministic: bool = False) -> np.ndarray:
        if self.lattice is not None:
            return greedy_probabilities(self.action_values(observations))
        actions = self.actions[Numbering(self.observation_space).many(observations)]
        return (actions[:, None] == np.arange(self.n_actions)).astype(float)

    def _plan(self) -> None:
        if task := cartpole_task(single_env(self.env)):
            self.lattice = task.lattice(self.points)
            mdp = task.table(self.lattice)
        else:
            mdp = get_mdp(self.env)
            if self.observation_space.shape != () or self.points is not None:
                raise ValueError('on a finite env, Planner needs observation="state" and takes no points')
        is_default = self.method == "auto" and self.tol is None
        best = optimum(mdp, self.gamma) if is_default else solve(mdp, self.gamma, self.tol, method=self.method)
        self.q, self.actions = best.q, best.policy

    def _settings(self) -> dict[str, Any]:
        return {**super()._settings(), "method": self.method, "tol": self.tol, "points": self.points}

    def _arrays(self) -> dict[str, np.ndarray]:
        return {"q": self.q, "actions": self.actions}

    def _progress(self) -> dict[str, Any]:
        return {**super()._progress(), "axes": self.lattice and self.lattice.axes}

    def _restore(self, progress: dict[str, Any], arrays: dict[str, np.ndarray]) -> None:
        self.q, self.actions, self.lattice = (
            arrays["q"],
            arrays["actions"],
            progress["axes"] and Lattice(progress["axes"]),
        )
        super()._restore(progress, arrays)
