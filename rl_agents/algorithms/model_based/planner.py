"""The ceiling of a comparison: planning on the env's own model."""

from collections.abc import Callable, Iterable
from typing import Any, Self

import numpy as np
from pydantic import Field, field_validator, model_validator

from rl_agents.core.action_selection import greedy_probabilities
from rl_agents.core.config import Count
from rl_agents.core.numbering import by_digits
from rl_agents.planning import METHODS, Objective, optimum, solve
from rl_agents.planning.objectives import objective_of
from rl_agents.training.agent import Agent
from rl_agents.training.config import AgentConfig
from rl_envs import Lattice, get_mdp
from rl_envs.extraction import single_env
from rl_envs.model.checks import MAX_STATES
from rl_envs.model.observations import StateNumbers
from rl_envs.problems.cartpole import cartpole_task
from rl_envs.utils.arguments import check_name
from rl_envs.utils.spaces import batch_size

PLANNED_WITH = ("points", "gamma", "method", "tol", "horizon", "criterion")


class Planner(Agent):
    """`solve` as an agent. It plans when it is made or changed, and takes no steps.

    On a continuous cart-pole it solves the finite table, and acts on the interpolated Q.
    """

    class Config(AgentConfig):
        method: str = Field(
            "auto", description='A method of `solve`, such as "value_iteration". "auto" picks the fastest.'
        )
        tol: float | None = Field(None, description="The most that the values may be off. By default about 1e-8.")
        horizon: Count | None = Field(
            None, description="Plan for just this many steps. The plan then depends on the time."
        )
        criterion: str | None = Field(
            None, description='What to maximise: "discounted", "total", "finite-horizon" or "average".'
        )
        points: Any = Field(
            None, description="On a cart-pole, how many lattice points its table has in each of the four dimensions."
        )

        @model_validator(mode="before")
        @classmethod
        def _has_the_gamma_of_its_objective(cls, data: Any) -> Any:
            if data.get("horizon") is None and data.get("criterion") is None:
                return data
            return data | {"gamma": objective_of(*map(data.get, ("gamma", "horizon", "criterion"))).gamma}

        @field_validator("method")
        @classmethod
        def _is_known(cls, method: str) -> str:
            check_name("method", method, METHODS)
            return method

    def init(self) -> None:
        self.axes: list[Any] | None = None
        self.planned_for: list[Any] = []
        if self.env is not None:  # otherwise `load` is about to restore the plan
            self._plan()

    def learn(
        self,
        total_timesteps: int | None = 0,
        callback: Any = None,
        log_interval: int | None = 1,
        tb_log_name: str | None = None,
        reset_num_timesteps: bool = True,
        progress_bar: bool = False,
        *,
        episodes: int | None = None,
        pause_at: Iterable[int] = (),
        on_pause: Callable[[Any], Any] = lambda agent: None,
    ) -> Self:
        """Plan again if the env or a setting has changed. It takes other agents' arguments, to stand in for them.

        Args:
            total_timesteps: Ignored, since planning takes no steps.
            callback: Ignored, since planning takes no steps.
            log_interval: Ignored, since planning takes no steps.
            tb_log_name: Ignored, since planning takes no steps.
            reset_num_timesteps: Ignored, since planning takes no steps.
            progress_bar: Ignored, since planning takes no steps.
            episodes: Ignored, since planning takes no steps.
            pause_at: `on_pause` is called once for each of these, after planning.
            on_pause: A function that is called with the agent at each of `pause_at`, to score or to draw it.
        """
        self._plan()
        for _ in pause_at:
            on_pause(self)
        return self

    @property
    def objective(self) -> Objective:
        return objective_of(self.gamma, self.horizon, self.criterion)

    @property
    def timed_policy(self) -> np.ndarray | None:
        """With a horizon, the (steps, S) actions. After those steps, the last row holds."""
        return self.policy if self.policy.ndim == 2 else None

    def action_values(self, observations: Any) -> np.ndarray:
        """(n, A) Q-values for a batch of observations.

        Args:
            observations: A batch of n observations, stacked as a vector env would.
        """
        return Lattice(self.axes).interpolate(self.q, observations) if self.axes else self.q[self.rows(observations)]

    def action_probabilities(self, observations: Any, deterministic: bool = False) -> np.ndarray:
        if self.axes:
            return greedy_probabilities(self.action_values(observations))
        first = self.policy if self.timed_policy is None else self.policy[0]
        return (first[self.rows(observations), None] == np.arange(self.n_actions)).astype(float)

    def rows(self, observations: Any) -> np.ndarray:
        """The row of `q` for each of a batch of observations."""
        return by_digits(self.observation_space, MAX_STATES).rows(observations)  # type: ignore[union-attr]

    def _predicted_probabilities(
        self, batch: Any, state: Any, episode_start: Any, deterministic: bool, masks: np.ndarray | None
    ) -> tuple[np.ndarray, Any]:
        if (plan := self.timed_policy) is None:
            return super()._predicted_probabilities(batch, state, episode_start, deterministic, masks)
        times = np.zeros(batch_size(batch), int) + (0 if state is None else state)
        times *= True if episode_start is None else np.logical_not(episode_start)
        return np.eye(self.n_actions)[plan[times.clip(max=len(plan) - 1), self.rows(batch)]], times + 1

    def after_change(self, name: str) -> None:
        if name == "env" or name in PLANNED_WITH:
            self._plan()

    def _plan(self) -> None:
        if self.env is None:
            raise ValueError("this agent was loaded without an env; pass env= to load, or call set_env")
        task = cartpole_task(single_env(self.env))
        mdp = None if task else get_mdp(self.env)
        points = None if self.points is None else np.ravel(self.points).tolist()
        problem = [mdp.digest if mdp else repr(task), points, self.gamma, self.method, self.tol]
        if (problem := [*problem, self.horizon, self.criterion]) == self.planned_for:
            return
        axes = None
        if task:
            if self.horizon is not None:
                raise ValueError("on a continuous cart-pole, Planner takes no horizon")
            lattice = task.lattice(self.points)
            mdp, axes = task.table(lattice), [axis.tolist() for axis in lattice.axes]
        elif mdp is None or not isinstance(mdp.observations, StateNumbers) or points is not None:
            raise ValueError(
                "on a finite env, Planner needs Discrete observations that tell the states apart, and no points"
            )
        is_default = self.method == "auto" and self.tol is None
        best = optimum(mdp, self.objective) if is_default else solve(mdp, self.objective, self.tol, method=self.method)
        self.q, self.policy, self.axes, self.planned_for = best.q, best.policy, axes, problem
