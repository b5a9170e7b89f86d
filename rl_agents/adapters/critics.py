"""The critic that a user's training function may return beside its policy."""

import sys
from collections.abc import Mapping
from typing import Any

import gymnasium as gym
import numpy as np

from rl_agents.adapters.greedy import Greedy, GreedyFunction, inference, is_module
from rl_agents.adapters.policy import Setting, WrongAnswer, detached
from rl_envs import MDP


def split_critic(trained: Any) -> tuple[Any, Any]:
    """(policy, critic) from such a pair, or from a policy alone."""
    is_pair = isinstance(trained, tuple) and len(trained) == 2 and not np.isscalar(trained[0])
    return trained if is_pair else (trained, None)


def read_critic(critic: Any, mdp: MDP) -> np.ndarray:
    """(S,) values, from an array, a dict, a function or a torch module."""
    if isinstance(critic, Mapping):
        return np.array([critic.get(state, np.nan) for state in range(mdp.n_states)], float)
    advice = "the second of two things that train returns must be a critic, which gives each state one value"
    observations = mdp.observations(np.arange(mdp.n_states))
    if is_module(owner := getattr(critic, "__self__", None)):  # such as CleanRL's agent.get_value
        with inference(owner):
            critic = critic(sys.modules["torch"].as_tensor(observations))
    elif callable(critic):  # it is read like a Q function of one action
        setting = Setting(mdp.observations.space, gym.spaces.Discrete(1))
        try:
            return GreedyFunction(Greedy(critic), setting).q_values(observations)[:, 0]
        except WrongAnswer as error:
            raise ValueError(advice) from error
    if (values := np.asarray(detached(critic))).size != mdp.n_states:
        raise ValueError(f"{advice}; this {type(critic).__name__} has shape {values.shape}, for {mdp.n_states} states")
    return values.astype(float).ravel()
