"""How `predict` chooses for an agent that gives no probabilities of its own: from its Q-values, or by its `act`."""

from collections.abc import Callable
from typing import Any

import numpy as np

from rl_agents.core.action_selection import behaviour_probabilities, greedy_probabilities


def probabilities_from_q(
    agent: Any, batch: Any, deterministic: bool, masks: np.ndarray, state_visits: Callable[[Any], Any]
) -> np.ndarray:
    """Greedy, or exploring as the agent would at this point of its training."""
    values = np.where(masks, agent.action_values(batch), -np.inf)
    if not (values.max(axis=1) < np.inf).all():
        raise agent.divergence_error()
    if deterministic:
        return greedy_probabilities(values)
    schedules = agent.schedules.epsilon, agent.schedules.temperature
    visits = 1 + (state_visits(batch) if any(each.counts_visits() for each in schedules) else 0)
    epsilon, temperature = (np.reshape(each.at(agent.num_timesteps, visits), (-1, 1)) for each in schedules)
    return behaviour_probabilities(values, epsilon, temperature)


def act_outside_training(agent: Any, batch: Any, masks: np.ndarray | None) -> list[int]:
    """`act` draws from `rng`, so the generator of `predict` stands in for that, and the training does not change."""
    training_rng, vars(agent)["rng"] = agent.rng, agent.predict_rng
    try:
        with np.errstate(all="ignore"):
            return [agent.act(state, agent.num_timesteps) for state in agent.observation_encoder.states(batch, masks)]
    finally:
        vars(agent)["rng"] = training_rng
