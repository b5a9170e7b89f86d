"""The base class of the tabular agents that learn Q of a given policy."""

from typing import Any

import numpy as np

from rl_agents.algorithms.configs import TableConfig
from rl_agents.algorithms.prediction.given_policies import (
    POLICIES,
    PoliciesConfig,
    add_rows_to_ask_about,
    as_table,
    draw_action,
    mask_policies,
)
from rl_agents.algorithms.tabular.base import TabularAgent
from rl_agents.planning import policy_values
from rl_agents.training.encoding.rows import RowEncoder
from rl_envs import MDP


class PredictionAgent(TabularAgent):
    """Learns Q of `policy`, which `predict` follows, while it acts by `behaviour`. Both are kept as (S, A) tables."""

    class Config(PoliciesConfig, TableConfig):
        pass

    policy: Any
    behaviour: Any
    evaluates_policy = True

    def init(self) -> None:
        self.policy = "uniform" if self.policy is None else self.policy  # assigning turns it into a table
        self.behaviour = self.behaviour

    @property
    def acting(self) -> np.ndarray:
        """The policy that chooses the actions in training."""
        return self.policy if self.behaviour is None else self.behaviour

    def members(self) -> dict[str, Any]:
        return super().members() | {"acting": self.acting}

    def act(self, state: int, time: int) -> int:
        return draw_action(self.acting, state, self.rng)

    def action_probabilities(self, observations: Any, deterministic: bool = False) -> np.ndarray:
        return self.policy[self.rows(observations)]

    @property
    def v(self) -> np.ndarray:
        """The policy's value in each state, from `q`."""
        return (self.policy * np.where(self.policy > 0, self.q, 0.0)).sum(axis=1)

    def true_q(self, mdp: MDP) -> np.ndarray:
        return policy_values(mdp, self.policy[self.observation_encoder.rows_of_model(mdp)], self.gamma).q

    def apply_masks(self, rows: Any, masks: np.ndarray) -> None:
        mask_policies(self, rows, masks)
        super().apply_masks(rows, masks)

    def __setattr__(self, name: str, value: Any) -> None:
        super().__setattr__(name, as_table(value, self) if name in POLICIES and value is not None else value)

    def _make_encoder(self, saved: dict[str, Any] | None) -> RowEncoder:
        add_rows_to_ask_about(self, encoder := super()._make_encoder(saved))
        return encoder
