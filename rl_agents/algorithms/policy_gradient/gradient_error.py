"""How far an agent's estimate of the policy gradient is from the exact one."""

import copy
import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from rl_agents.planning.gradients import gradient_at
from rl_envs import get_mdp
from rl_envs.extraction import env_model
from rl_envs.utils.arguments import check_count


@dataclass(frozen=True, eq=False)
class GradientError:
    """One episode's estimate of the gradient, against the true one. The arrays are shaped like the logits."""

    true: np.ndarray
    mean: np.ndarray
    variances: np.ndarray
    episodes: int

    @property
    def bias(self) -> float:
        """The length of mean - true. Chance alone makes it about `noise`."""
        return float(np.linalg.norm(self.mean - self.true))

    @property
    def variance(self) -> float:
        """The expected squared length of one estimate's distance from their mean."""
        return float(self.variances.sum())

    @property
    def noise(self) -> float:
        return math.sqrt(self.variance / self.episodes)

    def __repr__(self) -> str:
        return (
            f"GradientError(bias={self.bias:.3g}, noise={self.noise:.3g}, variance={self.variance:.4g}; "
            f"the true gradient has length {np.linalg.norm(self.true):.4g})"
        )


def measure_gradient_error(agent: Any, episodes: int) -> GradientError:
    """A copy of the agent plays with `is_measuring` set, so that it sums its estimates and does not follow them."""
    if agent.env is None or agent.n_envs > 1 or agent.discretiser is not None:
        raise ValueError("gradient_error needs one env with a finite model, and no discretiser")
    mdp, episodes = get_mdp(agent.env), check_count("episodes", episodes, 2)
    if env_model(agent.env).time_limit is None and not mdp.terminated.any():
        raise ValueError("gradient_error needs episodes that end; give the env a time limit")
    encoder = agent.observation_encoder
    rows, player = encoder.rows_of_model(mdp), copy.deepcopy(agent)
    true = gradient_at(mdp, np.where(encoder.available, agent.logits, 0.0), rows, agent.gamma).gradient
    player.is_measuring, player.moments = True, np.zeros((2, *agent.logits.shape))
    mean, square = player.learn(episodes=episodes).moments / episodes
    return GradientError(true, mean, (square - mean**2) * episodes / (episodes - 1), episodes)
