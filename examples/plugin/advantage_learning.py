"""An agent for exact-rl. Once this folder is installed, `--agent advantage-learning` finds it."""

from rl_agents import make_agent


def advantage_learning(q, step):
    """Q-learning that also lowers each action by half of what it lags behind the best one."""
    future = 0.0 if step.terminated else q[step.next_state].max()
    lag = q[step.state].max() - q[step.state, step.action]
    target = step.reward + step.gamma * future - 0.5 * lag
    q[step.state, step.action] += step.alpha * (target - q[step.state, step.action])


AdvantageLearning = make_agent(advantage_learning)
