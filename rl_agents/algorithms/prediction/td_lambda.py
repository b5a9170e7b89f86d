"""TD(lambda) on Q (Sutton and Barto, section 12.2), with the traces of Retrace (Munos and others, 2016)."""

from rl_agents.algorithms.configs import StepSizeConfig, TraceDecay
from rl_agents.algorithms.prediction.base import PredictionAgent
from rl_agents.core.action_selection import policy_value
from rl_agents.core.buffers import Traces
from rl_agents.core.schedules import RobbinsMonro, ShareSchedule
from rl_agents.training.steps import Step


class TDLambda(PredictionAgent):
    """Learns Q of a given policy, from targets between those of TD(0) and of Monte Carlo."""

    class Config(PredictionAgent.Config, StepSizeConfig):
        trace_decay: TraceDecay = 0.8
        learning_rate: ShareSchedule = RobbinsMonro(offset=100, start=0.2)

    def begin_episodes(self, n_envs: int) -> None:
        self.traces = Traces(n_envs, self.trace_decay, self.q.size)

    def update(self, step: Step) -> None:
        """Q += alpha [r + gamma sum_a' pi(a' | s') Q(s', a') - Q(s, a)] e

        The traces e fade by gamma lambda min(1, pi(a | s) / behaviour(a | s)).
        """
        ratio = self.policy[step.state, step.action] / self.acting[step.state, step.action]
        error = self.td_error(step, policy_value(self.q, self.policy, step.next_state))
        self.traces.spread(self.q, step, error, self.trace_decay * min(ratio, 1.0))
