"""From any kind of agent to its policy and its Q-values, as tables over the model's states."""

import dataclasses
import math
from collections.abc import Callable
from typing import Any

import gymnasium as gym
import numpy as np

from rl_agents.evaluation import networks
from rl_agents.evaluation.generators import global_generators
from rl_agents.planning import Solution
from rl_agents.planning.policies import policy_table
from rl_envs.env.access import EnvModel, env_model

BATCH_VALUES = 5_000_000  # network inputs per batch; a one-hot input has one for every state


def policy_of(agent: Any, env: Any, *, deterministic: bool = True) -> np.ndarray:
    """The (S, A) probabilities of the actions that `env` would carry out for this agent."""
    return read_policy(agent, env_model(env), deterministic)


def q_values_of(agent: Any, env: Any) -> np.ndarray | None:
    """The agent's own (S, A) estimate of Q, with -inf for unavailable actions, or None if it has none."""
    return read_q(agent, env_model(env))


def read_policy(agent: Any, model: EnvModel, deterministic: bool) -> np.ndarray:
    mdp, model = model.mdp, _seen_by(agent, model)
    check_spaces(agent, model.observation_space, gym.spaces.Discrete(mdp.n_actions))
    if isinstance(agent, Solution):
        if agent.horizon is not None:
            raise ValueError("this policy depends on the time; the solution's own `value` is its expected return")
        policy = agent.policy
    elif networks.is_recurrent(agent):
        raise ValueError(
            "a recurrent policy depends on its history, so it has no exact score; pass episodes= to sample"
        )
    elif networks.is_sb3_model(agent):
        policy = _in_batches(model, lambda seen, masks: networks.network_policy(agent, seen, masks, deterministic))
    elif hasattr(agent, "action_probabilities"):
        policy = _in_batches(
            model, lambda seen, _: agent.action_probabilities(seen, deterministic=deterministic), False
        )
    elif hasattr(agent, "predict"):
        check_stochastic(agent, deterministic)
        policy = _state_by_state(model, lambda seen: predicted(agent, seen, True))
    else:
        policy = _state_by_state(model, agent) if callable(agent) else agent
    return policy_table(mdp, policy)


def read_q(agent: Any, model: EnvModel) -> np.ndarray | None:
    model = _seen_by(agent, model)
    if networks.is_sb3_model(agent):
        has_q = networks.network_q(agent, model.observe(np.zeros(1, np.int64))) is not None
        q = _in_batches(model, lambda seen, _: networks.network_q(agent, seen)) if has_q else None
    elif hasattr(agent, "action_values"):
        q = _in_batches(model, lambda seen, _: agent.action_values(seen), False)
    else:
        q = getattr(agent, "q", None)
    if not isinstance(q, np.ndarray) or q.shape != model.mdp.action_mask.shape:
        return None
    return np.where(model.mdp.action_mask, q, -np.inf)


def predicted(agent: Any, observation: Any, deterministic: bool) -> Any:
    answer = agent.predict(observation, deterministic=deterministic)
    if not isinstance(answer, tuple | list):
        raise ValueError(f"predict must return (action, None), as in SB3, not {answer!r}")
    return answer[0]


def check_stochastic(agent: Any, deterministic: bool) -> None:
    if not (deterministic or networks.is_sb3_model(agent) or hasattr(agent, "action_probabilities")):
        raise ValueError("deterministic=False needs the agent's action_probabilities(observations, deterministic)")


def check_spaces(agent: Any, observation_space: gym.Space[Any], action_space: gym.Space[Any]) -> None:
    """Refuse an agent that was made for another env. Boxes need only agree in size, since SB3 reorders images."""
    for kind, space in (("observation", observation_space), ("action", action_space)):
        own: Any = getattr(agent, f"{kind}_space", space)
        are_boxes = isinstance(own, gym.spaces.Box) and isinstance(space, gym.spaces.Box)
        if sorted(own.shape or ()) != sorted(space.shape or ()) if are_boxes else own != space:
            raise ValueError(f"the agent's {kind} space is {own}, but the env's is {space}")


def _seen_by(agent: Any, model: EnvModel) -> EnvModel:
    return dataclasses.replace(model, observe=lambda states: networks.as_seen(agent, model.observe(states)))


def _in_batches(model: EnvModel, read: Callable[[np.ndarray, np.ndarray], Any], one_hot: bool = True) -> np.ndarray:
    n_states, shape = model.mdp.n_states, model.observation_space.shape
    size = max(BATCH_VALUES // (math.prod(shape) if shape else n_states if one_hot else 1), 1)
    batches = (np.arange(first, min(first + size, n_states)) for first in range(0, n_states, size))
    return np.concatenate([read(model.observe(states), model.mdp.action_mask[states]) for states in batches])


def _state_by_state(model: EnvModel, choose: Callable[[Any], Any]) -> np.ndarray:
    """Each state is asked about several times, since a table made of single random draws would be no exact score."""
    mdp, table = model.mdp, np.zeros(model.mdp.action_mask.shape)
    repeats = max(2, min(2_000 // mdp.n_states, 50))
    with global_generators():
        for state in range(mdp.n_states):
            seen = model.observe(np.array([state]))[0]
            answers = [np.array(choose(seen if seen.ndim else int(seen))) for _ in range(repeats)]
            answer = answers[0]
            if answer.shape == (mdp.n_actions,) and mdp.n_actions > 1:
                table[state] = answer
            elif answer.size == 1 and answer.item() in range(mdp.n_actions):
                table[state, int(answer.item())] = 1.0
            else:
                raise ValueError(
                    f"the policy in state {state} gave {answer}, "
                    f"not an action from 0 to {mdp.n_actions - 1} or {mdp.n_actions} probabilities"
                )
            if any(other.tobytes() != answer.tobytes() for other in answers):
                raise ValueError(
                    f"the policy gave different answers in state {state}. For an exact score, a function must "
                    "return probabilities, and an agent heed deterministic=True or have action_probabilities"
                )
    return table
