"""Check that the unlikely results which were left out of a model cannot matter."""

import numpy as np

from rl_envs.extraction.draws.branching import TAIL
from rl_envs.state.errors import Refusal

RARE = 100 * TAIL
TOLERANCE = 1e-8


def check_tails(probabilities: np.ndarray, rewards: np.ndarray, offsets: np.ndarray) -> None:
    """Refuse if rewards grow about as fast as their probabilities fall. Only for a model with `has_cut_tail`.

    What was cut is unknown, but it continues the rarest outcomes that were kept. So in each row, those must add next to
    nothing to the mean size of the reward. Row i has the outcomes from `offsets[i]` up to `offsets[i + 1]`.
    """
    rows, sizes = np.repeat(np.arange(len(offsets) - 1), np.diff(offsets)), probabilities * np.abs(rewards)
    is_rare = probabilities < RARE
    largest_mean = np.bincount(rows, sizes).max(initial=1.0)
    if np.bincount(rows[is_rare], sizes[is_rare]).max(initial=0.0) > TOLERANCE * largest_mean:
        at = np.argmax(sizes * is_rare)
        raise Refusal(
            f"its mean reward depends on draws too unlikely to follow: it pays {rewards[at]:.3g} with probability "
            f"{probabilities[at]:.3g}, and draws are followed only down to {TAIL:g}. Cap the draw or the reward"
        )
