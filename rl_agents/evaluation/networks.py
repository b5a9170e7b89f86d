"""Read policies and Q-values out of Stable-Baselines3 models without disturbing their training."""

import contextlib
import inspect
import random
import sys
from collections.abc import Iterator
from typing import Any

import numpy as np


def is_sb3_model(agent: Any) -> bool:
    return hasattr(getattr(agent, "policy", None), "obs_to_tensor")


def is_recurrent(agent: Any) -> bool:
    return is_sb3_model(agent) and hasattr(agent.policy, "lstm_actor")


def takes_masks(agent: Any) -> bool:
    return "action_masks" in inspect.signature(agent.predict).parameters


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


@contextlib.contextmanager
def global_generators(seed: int | None = None) -> Iterator[None]:
    """Lend out the global generators, on which SB3 draws, and put them back as they were."""
    torch = sys.modules.get("torch")
    saved = random.getstate(), np.random.get_state()  # noqa: NPY002
    with torch.random.fork_rng() if torch else contextlib.nullcontext():
        try:
            if seed is not None:
                random.seed(seed)
                np.random.seed(seed % 2**32)  # noqa: NPY002
                if torch:
                    torch.manual_seed(seed)
            yield
        finally:
            random.setstate(saved[0])
            np.random.set_state(saved[1])  # noqa: NPY002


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
