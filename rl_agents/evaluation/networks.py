"""Read policies and Q-values out of Stable-Baselines3 models without disturbing their training."""

import contextlib
import inspect
from collections.abc import Iterator
from typing import Any

import gymnasium as gym
import numpy as np


def is_sb3_model(agent: Any) -> bool:
    return hasattr(getattr(agent, "policy", None), "obs_to_tensor")


def is_recurrent(agent: Any) -> bool:
    return is_sb3_model(agent) and hasattr(agent.policy, "lstm_actor")


def takes_masks(agent: Any) -> bool:
    return "action_masks" in inspect.signature(agent.predict).parameters


def as_seen(agent: Any, observations: Any) -> Any:
    """A batch as the agent's `VecNormalize` would show it, if it was trained behind one."""
    normaliser = agent.get_vec_normalize_env() if hasattr(agent, "get_vec_normalize_env") else None
    if normaliser is not None:
        return normaliser.normalize_obs(observations)
    if is_sb3_model(agent) and _has_lost_its_normaliser(agent):
        raise ValueError("this model was trained behind VecNormalize; load it with env=VecNormalize.load(...)")
    return observations


def network_policy(model: Any, observations: np.ndarray, masks: np.ndarray, deterministic: bool) -> np.ndarray:
    """(n, A) probabilities, as `predict` would choose."""
    options = {"action_masks": masks} if takes_masks(model) else {}
    with _inference(model):
        if not deterministic and hasattr(model.policy, "get_distribution"):
            tensor, _ = model.policy.obs_to_tensor(observations)
            chances = model.policy.get_distribution(tensor, **options).distribution.probs.double().cpu().numpy()
            return chances / chances.sum(axis=1, keepdims=True)
        actions, _ = model.predict(observations, deterministic=True, **options)
    epsilon = 0.0 if deterministic else getattr(model, "exploration_rate", 0.0)
    return (1 - epsilon) * (actions[:, None] == np.arange(masks.shape[1])) + epsilon / masks.shape[1]


def network_q(model: Any, observations: np.ndarray) -> np.ndarray | None:
    """(n, A) Q-values of DQN or QR-DQN; None for a model that has none."""
    with _inference(model):
        tensor, _ = model.policy.obs_to_tensor(observations)
        if hasattr(model.policy, "q_net"):
            return model.policy.q_net(tensor).double().cpu().numpy()
        if hasattr(model.policy, "quantile_net"):
            return model.policy.quantile_net(tensor).mean(dim=1).double().cpu().numpy()
    return None


def _has_lost_its_normaliser(model: Any) -> bool:
    """SB3 saves no `VecNormalize` with a model, but the last observations that it keeps give one away."""
    if model._last_original_obs is None or not isinstance(model.observation_space, gym.spaces.Box):
        return False
    is_on_policy = hasattr(model, "rollout_buffer")  # these keep an original observation only behind a normaliser
    last, space = model._last_obs, model.observation_space
    was_inside = ((space.low <= model._last_original_obs) & (model._last_original_obs <= space.high)).all()
    return is_on_policy or bool(was_inside and last is not None and ((last < space.low) | (last > space.high)).any())


@contextlib.contextmanager
def _inference(model: Any) -> Iterator[None]:
    import torch

    was_training = model.policy.training
    model.policy.set_training_mode(False)
    try:
        with torch.no_grad():
            yield
    finally:
        model.policy.set_training_mode(was_training)
