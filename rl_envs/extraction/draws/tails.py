"""Check that the unlikely results which were left out of a model cannot matter."""

import numpy as np
import scipy  # which loads its parts on first use

from rl_envs.extraction.draws.branching import TAIL
from rl_envs.model import MDP
from rl_envs.state.errors import Refusal

RARE = 100 * TAIL
TOLERANCE = 1e-8


def check_tails(mdp: MDP) -> None:
    """Refuse if rewards grow about as fast as their probabilities fall. Only for a model with `has_cut_tail`.

    What was cut is unknown, but it continues the rarest outcomes that were kept. So those must add next to nothing to
    the mean size of the reward: in their own step, and in a later one if the draw is kept in the state.
    """
    if np.abs(mdp.rewards).max() > TOLERANCE / RARE:
        rows = np.repeat(np.arange(mdp.action_mask.size), np.diff(mdp.offsets))
        _check(mdp.probabilities, mdp.rewards, rows)
        _check(mdp.probabilities * _best_path_probabilities(mdp)[rows // mdp.n_actions], mdp.rewards, rows)


def _best_path_probabilities(mdp: MDP) -> np.ndarray:
    """For each state, the probability of the likeliest path to it, from an extra state that leads to the starts."""
    moves, starts = mdp.continuation_matrix.tocoo(), np.flatnonzero(mdp.start)
    probabilities = np.append(moves.data, mdp.start[starts])
    pairs = np.append(moves.row // mdp.n_actions, np.full(len(starts), mdp.n_states)), np.append(moves.col, starts)
    order = np.argsort(-probabilities)  # of the actions that link two states, keep the likeliest
    best = order[np.unique(np.transpose(pairs)[order], axis=0, return_index=True)[1]]
    edges = np.maximum(-np.log(probabilities[best]), 1e-300), tuple(each[best].astype(np.int32) for each in pairs)
    graph = scipy.sparse.csr_array(edges, shape=(mdp.n_states + 1,) * 2)
    return np.exp(-scipy.sparse.csgraph.dijkstra(graph, indices=mdp.n_states)[:-1])


def _check(probabilities: np.ndarray, rewards: np.ndarray, rows: np.ndarray) -> None:
    sizes = probabilities * np.abs(rewards)
    is_rare = probabilities < RARE
    largest_mean = np.bincount(rows, sizes).max(initial=1.0)
    if np.bincount(rows[is_rare], sizes[is_rare]).max(initial=0.0) > TOLERANCE * largest_mean:
        at = np.argmax(sizes * is_rare)
        raise Refusal(
            f"its mean reward depends on draws too unlikely to follow: it pays {rewards[at]:.3g} with probability "
            f"{probabilities[at]:.3g}, and draws are followed only down to {TAIL:g}. Cap the draw or the reward"
        )
