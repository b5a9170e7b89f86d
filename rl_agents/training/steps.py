"""What an algorithm's `update` is given, and the target that most updates share."""

from typing import Any, NamedTuple


class Diverged(ArithmeticError):
    """The learnt values have left the range of float64."""


class Transition(NamedTuple):
    """One step, as the `update` of an agent without a Q-table gets it.

    Args:
        state: The table's row for the observation or, in an agent without a table, its `Features`.
        action: What it did, counted from 0.
        reward: What the step paid.
        next_state: What it saw next, in the same form.
        next_action: What it will do next. That is drawn before this update, also at a time limit.
        terminated: Whether the episode really ended, so that nothing follows `next_state`.
        truncated: Whether a time limit cut it off, so that `next_state` still has a future.
        time: How many steps the agent has taken before this one.
        env_index: Which of a vector env's envs this step is in; 0 for a single env.
    """

    state: Any
    action: int
    reward: float
    next_state: Any
    next_action: int
    terminated: bool
    truncated: bool
    time: int
    env_index: int


class Step(NamedTuple):
    """One transition between rows of the table, with the settings in force.

    Args:
        state: The table's row for what the agent saw.
        action: What it did, counted from 0.
        reward: What the step paid.
        next_state: The row for what it saw next.
        next_action: What it will do next. That is drawn before this update, also at a time limit.
        terminated: Whether the episode really ended, so that nothing follows `next_state`.
        truncated: Whether a time limit cut it off, so that `next_state` still has a future.
        alpha: The step size for this update.
        gamma: The agent's discount, from 0 to 1.
        epsilon: The probability of a random action in `next_state`.
        temperature: The temperature of the softmax choice, or 0 if the choice is greedy.
        env_index: Which of a vector env's envs this step is in; 0 for a single env.
        visits: How often this action has been taken in this state, this time included.
        time: How many steps the agent has taken before this one.
    """

    state: int
    action: int
    reward: float
    next_state: int
    next_action: int
    terminated: bool
    truncated: bool
    alpha: float
    gamma: float
    epsilon: float
    temperature: float
    env_index: int
    visits: int = 1
    time: int = 0


def td_target(reward: float, terminated: bool, gamma: float, future: float) -> float:
    """r + gamma future, with no future after the end."""
    return reward + (0.0 if terminated else gamma * future)
