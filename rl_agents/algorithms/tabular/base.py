"""The base class of the agents that keep Q in a table."""

import contextlib
import math
import operator
from typing import Any

import numpy as np

from rl_agents.algorithms.configs import ExplorationConfig, StepSizeConfig, TableConfig
from rl_agents.algorithms.tables import checked_table, has_diverged, initial_table, mask_table, table_columns
from rl_agents.core.action_selection import choose
from rl_agents.planning import PlanningError, optimum
from rl_agents.training.agent import Agent
from rl_agents.training.encoding.rows import RowEncoder
from rl_agents.training.envs.known_envs import known_mdp
from rl_agents.training.steps import Diverged, Step, Transition, td_target
from rl_envs import MDP, NoExactModel, get_mdp

# `predict` goes through these methods. If none is overridden, it can read the table directly.
PREDICTING = ("action_probabilities", "_masked_probabilities", "action_values", "rows")
_predicting_methods = operator.attrgetter(*PREDICTING)


class TabularAgent(Agent):
    """`q` and `visits` have shape (S, A). Q of an unavailable action is -inf. A subclass writes `update`."""

    class Config(StepSizeConfig, ExplorationConfig, TableConfig):
        pass

    observation_encoder: RowEncoder

    def act(self, state: int, time: int) -> int:
        epsilon, temperature = self.exploration(state, time)
        return choose(self.q, state, epsilon, temperature, self.rng.random(), self.rng.random())

    def exploration(self, state: int, time: int) -> tuple[float, float]:
        """(epsilon, temperature) in a state.

        Args:
            state: A row of the table.
            time: How many steps the agent has taken in all.
        """
        epsilon, temperature, visits = self.schedules.epsilon, self.schedules.temperature, 1
        if epsilon.counts_visits() or temperature.counts_visits():
            for action in range(self.n_actions):
                visits += self.visits[state, action]
        return epsilon.at(time, visits), temperature.at(time, visits)

    def make_step(self, transition: Transition) -> Step:
        state, action, reward, next_state, next_action, terminated, truncated, time, env_index = transition
        epsilon, temperature = self.exploration(next_state, time + 1)
        self.visits[state, action] = visits = int(self.visits[state, action]) + 1
        alpha = self.schedules.learning_rate.at(time, visits)
        return Step(
            state, action, reward, next_state, next_action, terminated, truncated,
            alpha, self.gamma, epsilon, temperature, env_index, visits, time,
        )  # fmt: skip

    def td_error(self, step: Step, future: float) -> float:
        """r + gamma future - Q(s, a)

        Args:
            step: The `Step` that `update` was given.
            future: The estimate of the next state's value, such as its highest Q. After an ending it is left out.
        """
        return td_target(step.reward, step.terminated, self.gamma, future) - self.q[step.state, step.action]

    def move_towards(self, step: Step, future: float) -> None:
        """Q(s, a) += alpha [r + gamma future - Q(s, a)]

        Args:
            step: The `Step` that `update` was given.
            future: The estimate of the next state's value, such as its highest Q. After an ending it is left out.
        """
        self.q[step.state, step.action] += step.alpha * self.td_error(step, future)

    def action_values(self, observations: Any) -> np.ndarray:
        """(n, A) Q-values for a batch of observations.

        Args:
            observations: A batch of n observations, stacked as a vector env would.
        """
        return self.q[self.rows(observations)]

    def rows(self, observations: Any) -> np.ndarray:
        """The row of `q` for each of a batch of observations.

        Args:
            observations: A batch of n observations, stacked as a vector env would.
        """
        return self.observation_encoder.rows(observations)

    def true_q(self, mdp: MDP) -> np.ndarray | None:
        """The (S, A) table that `history` measures Q against, or None if there is no such table.

        Args:
            mdp: The model of the env that it trains on.
        """
        return optimum(mdp, self.gamma).q

    @property
    def available(self) -> np.ndarray:
        """(S, A), true where an action is available."""
        return self.observation_encoder.available

    def members(self) -> dict[str, Any]:
        return super().members() | {"available": self.available}

    def create_state(self, n_envs: int) -> None:
        self.q, self.visits = initial_table(self.initial_q, self.available), np.zeros(self.available.shape, np.int64)
        vars(self)["initial_q"] = 0.0 if np.ndim(self.initial_q) else float(self.initial_q)  # for rows that come later
        super().create_state(n_envs)

    def apply_masks(self, rows: Any, masks: np.ndarray) -> None:
        """Called by the encoder when it learns which actions are available.

        Args:
            rows: One row of the table, or an array of them.
            masks: For each row, true where an action is available.
        """
        mask_table(self.q, rows, masks, self.available)

    def check_tables(self) -> None:
        vars(self)["q"] = checked_table("q", self.q, self.visits, self.available)

    def check_finite(self) -> None:
        if has_diverged(self.q, self.visits, self.available):
            raise self.divergence_error()

    def divergence_error(self) -> Diverged:
        hint = ", and see that the rule does not use the -inf of an unavailable action"
        return Diverged(f"{super().divergence_error()}{hint * self.observation_encoder.has_masks}")

    def history_columns(self) -> dict[str, float]:
        return table_columns(self.visits, _q_error(self))

    def _make_encoder(self, saved: dict[str, Any] | None) -> RowEncoder:
        if type(self).update is Agent.update:
            raise TypeError(f"{type(self).__name__} needs the method update(self, step)")
        return RowEncoder(self, self.discretiser, saved)

    def _quick_greedy_action(self, observation: Any) -> Any:
        numbering = self.observation_encoder.numbering
        is_number = type(observation) in (int, np.int64) and getattr(numbering, "is_discrete", False)
        is_stock = _predicting_methods(type(self)) == _predicting_methods(TabularAgent)
        if not (is_number and is_stock and vars(self).keys().isdisjoint(PREDICTING)):
            return None
        row = numbering.row(observation)
        best = self.q[row].argmax()
        is_usable = math.isfinite(self.q[row, best]) and self.observation_encoder.available[row, best]
        if not is_usable:
            return None
        return best if self.action_numbering.are_numbers else self.action_numbering.stacked(best[None])[0]

    def _state_visits(self, batch: Any) -> np.ndarray:
        return self.visits[self.observation_encoder.rows(batch)].sum(axis=1)


def _q_error(agent: TabularAgent) -> float:
    """The largest distance from the true Q, over the pairs that can be reached; NaN where that is not known."""
    cache = agent.training_progress.history.cache
    if "true_q" not in cache:
        cache["true_q"] = _true_values(agent)
    places, truth = cache["true_q"]
    return float(np.abs(agent.q[places] - truth).max()) if len(truth) else np.nan


def _true_values(agent: TabularAgent) -> tuple[Any, np.ndarray]:
    with contextlib.suppress(NoExactModel, PlanningError):
        mdp = get_mdp(agent.env) if agent.observation_space.shape == () else known_mdp(agent.env)
        if mdp and not (mdp.look_alikes.any() or agent.discretiser):
            rows = agent.observation_encoder.rows_of_model(mdp)
            if rows is not None and (true_q := agent.true_q(mdp)) is not None:
                states, actions = np.nonzero(mdp.action_mask & mdp.reachable[:, None])
                return (rows[states], actions), true_q[states, actions]
    return (), np.empty(0)
