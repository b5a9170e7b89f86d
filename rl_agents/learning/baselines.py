"""The floor and the ceiling of a comparison: acting at random, and planning on the model."""

from collections.abc import Callable, Iterable
from typing import Any, Self

import numpy as np

from rl_agents.learning.agent import Agent
from rl_agents.learning.behaviour import greedy_probabilities
from rl_agents.learning.lanes import Move
from rl_agents.learning.learner import Learner
from rl_agents.learning.python_driver import Episode
from rl_agents.learning.spaces import Numbering
from rl_agents.planning import METHODS, optimum, solve
from rl_agents.planning.policies import uniform_policy
from rl_envs import Lattice, get_mdp
from rl_envs.extraction.unwrapping import single_env
from rl_envs.model.checks import check_name
from rl_envs.model.observations import StateNumbers
from rl_envs.problems.cartpole import cartpole_task


class RandomAgent(Learner):
    """Picks among the available actions with equal chance, also when asked to be deterministic."""

    def action_probabilities(self, observations: Any, deterministic: bool = False) -> np.ndarray:
        return uniform_policy(self._masks.of(observations))

    def _masked_probabilities(self, observations: Any, deterministic: bool, masks: np.ndarray) -> np.ndarray:
        return uniform_policy(masks & self._masks.of(observations))

    def _perceive(self, observation: Any, mask: Any) -> Any:
        """To this agent, a state is its available actions."""
        self._masks.note(observation, mask)
        return range(self.n_actions) if mask is None else np.flatnonzero(mask).tolist()

    def _choose(self, state: Any) -> int:
        return state[int(self._rng.random() * len(state))]

    def _learn_from(self, env_index: int, episode: Episode, move: Move, next_state: Any) -> int:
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
        self._planned_for: list[Any] = []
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
        """Plan again if the env or a setting has changed. The arguments are those of other agents."""
        self._plan()
        for _ in pause_at:
            on_pause(self)
        return self

    def set_env(self, env: Any) -> None:
        super().set_env(env)
        self._plan()

    def action_values(self, observations: Any) -> np.ndarray:
        if self.lattice is not None:
            return self.lattice.interpolate(self.q, observations)
        return self.q[Numbering(self.observation_space).many(observations)]

    def action_probabilities(self, observations: Any, deterministic: bool = False) -> np.ndarray:
        if self.lattice is not None:
            return greedy_probabilities(self.action_values(observations))
        actions = self.policy[Numbering(self.observation_space).many(observations)]
        return (actions[:, None] == np.arange(self.n_actions)).astype(float)

    def _plan(self) -> None:
        if self.env is None:
            raise ValueError("this agent was loaded without an env; pass env= to load, or call set_env")
        if task := cartpole_task(single_env(self.env)):
            self.lattice = task.lattice(self.points)
            mdp = task.table(self.lattice)
        else:
            mdp = get_mdp(self.env)
            if not isinstance(mdp.observations, StateNumbers) or self.points is not None:
                raise ValueError(
                    "on a finite env, Planner needs Discrete observations that tell the states apart, and no points"
                )
        problem = [mdp.digest, self.gamma, self.method, self.tol]
        if problem == self._planned_for:
            return
        is_default = self.method == "auto" and self.tol is None
        best = optimum(mdp, self.gamma) if is_default else solve(mdp, self.gamma, self.tol, method=self.method)
        self.q, self.policy, self._planned_for = best.q, best.policy, problem

    def _settings(self) -> dict[str, Any]:
        return {**super()._settings(), "method": self.method, "tol": self.tol, "points": self.points}

    def _arrays(self) -> dict[str, np.ndarray]:
        return {"q": self.q, "policy": self.policy}

    def _progress(self) -> dict[str, Any]:
        return {**super()._progress(), "axes": self.lattice and self.lattice.axes, "planned_for": self._planned_for}

    def _restore(self, progress: dict[str, Any], arrays: dict[str, np.ndarray]) -> None:
        self.q, self.policy, self.lattice = (
            arrays["q"],
            arrays["policy"],
            progress["axes"] and Lattice(progress["axes"]),
        )
        self._planned_for = progress["planned_for"]
        super()._restore(progress, arrays)
