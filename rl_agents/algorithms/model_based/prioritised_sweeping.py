"""Prioritised sweeping (Moore and Atkeson, 1993; Sutton and Barto, section 8.4), with expected updates."""

from pydantic import Field

from rl_agents.algorithms.configs import ExplorationConfig, FixedCount, TableConfig, Updates
from rl_agents.algorithms.tabular.base import TabularAgent
from rl_agents.core.action_selection import best_value
from rl_agents.core.buffers import CountModel, PriorityQueue
from rl_agents.core.schedules import NotNegative
from rl_agents.training.limits import check_table_size
from rl_agents.training.steps import Step


class PrioritisedSweeping(TabularAgent):
    """Learns a model by counting, and plans backwards from where the values have changed most."""

    class Config(ExplorationConfig, TableConfig):
        planning_steps: Updates = Field(10, description="Updates from the queue after each step.")
        threshold: NotNegative = Field(
            1e-6, description="Planning rests while no Q-value can be this far from its target."
        )
        model_size: FixedCount = Field(
            32, description="How many next states its model can hold, on average over states and actions."
        )

    is_off_policy = True

    def init(self) -> None:
        check_table_size("the model", room := self.q.size * min(self.model_size, len(self.q)))
        self.model, self.queue = CountModel(len(self.q), self.n_actions, room), PriorityQueue(self.q.size)
        self.values = self.q.max(axis=1)  # V, as the pairs that lead to each state have been told of it

    def update(self, step: Step) -> None:
        pair = step.state * self.n_actions + step.action
        self.model.add(pair, step)
        self.update_value(step.next_state)  # its masks may be new, or the user may have changed Q
        self.back_up(pair)
        for _ in range(self.planning_steps):
            if self.queue.length[0] == 0 or self.queue.priorities[self.queue.heap[1]] <= self.threshold:
                break
            self.back_up(self.queue.pop())

    def back_up(self, pair: int) -> None:
        """Q(s, a) = the model's mean of r + gamma V(s')"""
        state, action = divmod(pair, self.n_actions)
        if self.available[state, action]:  # it may have been tried in another env
            self.q[state, action] = self.model.backup(pair, self.values, self.gamma)
        self.update_value(state)

    def update_value(self, state: int) -> None:
        """V(s) = max_a Q(s, a). Each pair that leads here gains the priority P(s | pair) |the change in V(s)|."""
        best = best_value(self.q, state)
        change, self.values[state], at = abs(best - self.values[state]), best, self.model.first_in[state]
        while at and change > 0:
            edge = self.model.edges[at]
            self.queue.raise_by(edge["pair"], change * edge["count"] / self.model.tries[edge["pair"]])
            at = edge["next_in"]
