"""Expected SARSA (van Seijen and others, 2009; Sutton and Barto, section 6.6)."""

from rl_agents.algorithms.tabular.base import TabularAgent
from rl_agents.core.action_selection import expected_value
from rl_agents.training.steps import Step


class ExpectedSarsa(TabularAgent):
    """SARSA that averages over the next action instead of sampling it."""

    is_off_policy = True

    def update(self, step: Step) -> None:
        """Q(s, a) += alpha [r + gamma sum_a' behaviour(a' | s') Q(s', a') - Q(s, a)]"""
        self.move_towards(step, expected_value(self.q, step.next_state, step.epsilon, step.temperature))
