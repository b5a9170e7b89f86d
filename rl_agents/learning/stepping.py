"""What a learning rule is given, and the bookkeeping around it that both drivers share."""

from typing import NamedTuple

import numpy as np

from rl_agents.compiling import jitable
from rl_agents.learning.behaviour import choose, sample
from rl_agents.learning.schedules import BY_VISITS, Curve, value_at


class Step(NamedTuple):
    """One transition, with the settings in force."""

    state: int
    action: int
    reward: float
    next_state: int
    next_action: int  # what the agent will do next; drawn before this update, also at a time limit
    terminated: bool  # if so, nothing follows `next_state`
    truncated: bool  # cut off by a time limit: `next_state` still has a future
    alpha: float  # the step size
    gamma: float
    epsilon: float  # in `next_state`
    temperature: float
    env_index: int  # which of a vector env's episodes this is


class Curves(NamedTuple):
    gamma: float
    learning_rate: Curve
    epsilon: Curve
    temperature: Curve


@jitable
def exploration(curves: Curves, visits: np.ndarray, state: int, time: int) -> tuple[float, float]:
    """(epsilon, temperature) in a state."""
    count = 1
    if curves.epsilon.kind == BY_VISITS or curves.temperature.kind == BY_VISITS:
        for action in range(visits.shape[1]):
            count += visits[state, action]
    return value_at(curves.epsilon, time, count), value_at(curves.temperature, time, count)


@jitable
def act(
    q: np.ndarray, behaviour: np.ndarray, state: int, epsilon: float, temperature: float, explore: float, draw: float
) -> int:
    """Follow the fixed `behaviour` policy or, if that is empty, Q."""
    if behaviour.shape[0]:
        return sample(behaviour, state, draw)
    return choose(q, state, epsilon, temperature, explore, draw)
