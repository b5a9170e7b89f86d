"""SARSA(lambda) with replacing traces (Singh and Sutton, 1996; Sutton and Barto, section 12.7)."""

from rl_agents.algorithms.configs import TraceDecay
from rl_agents.algorithms.tabular.base import TabularAgent
from rl_agents.core.buffers import Traces
from rl_agents.core.schedules import RobbinsMonro, ShareSchedule
from rl_agents.training.steps import Step


class SarsaLambda(TabularAgent):
    """SARSA that also passes each error back to the pairs that it has lately visited."""

    class Config(TabularAgent.Config):
        trace_decay: TraceDecay = 0.8
        learning_rate: ShareSchedule = RobbinsMonro(offset=100, start=0.2)

    def begin_episodes(self, n_envs: int) -> None:
        self.traces = Traces(n_envs, self.trace_decay, self.q.size)

    def update(self, step: Step) -> None:
        """Q += alpha [r + gamma Q(s', a') - Q(s, a)] e, where the traces e fade by gamma lambda."""
        error = self.td_error(step, self.q[step.next_state, step.next_action])
        self.traces.spread(self.q, step, error, self.trace_decay)
