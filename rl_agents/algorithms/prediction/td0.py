"""Off-policy TD(0) on Q (Sutton, 1988; Sutton and Barto, section 6.1)."""

from typing import Any

from pydantic import Field

from rl_agents.algorithms.configs import StepSizeConfig
from rl_agents.algorithms.prediction.base import PredictionAgent
from rl_agents.core.action_selection import policy_value
from rl_agents.training.steps import Step


class TD0(PredictionAgent):
    """Learns Q of a given policy. By default it acts uniformly, so that it learns about every action."""

    class Config(PredictionAgent.Config, StepSizeConfig):
        behaviour: Any = Field(
            "uniform", description="The policy that chooses the actions, in the same forms as `policy`."
        )

    is_off_policy = True

    def update(self, step: Step) -> None:
        """Q(s, a) += alpha [r + gamma sum_a' pi(a' | s') Q(s', a') - Q(s, a)], whatever policy chose a."""
        self.move_towards(step, policy_value(self.q, self.policy, step.next_state))
