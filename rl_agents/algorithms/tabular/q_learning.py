"""Q-learning (Watkins, 1989; Sutton and Barto, section 6.5)."""

from rl_agents.algorithms.tabular.base import TabularAgent
from rl_agents.core.action_selection import best_value
from rl_agents.training.steps import Step


class QLearning(TabularAgent):
    """Learns Q*, whatever it does to explore. Like SARSA, it chooses each action before the update for the last."""

    is_off_policy = True

    def update(self, step: Step) -> None:
        """Q(s, a) += alpha [r + gamma max_a' Q(s', a') - Q(s, a)]"""
        self.move_towards(step, best_value(self.q, step.next_state))
