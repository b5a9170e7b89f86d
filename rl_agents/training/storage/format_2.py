"""From an agent's file of format 2 to format 3.

Format 2 kept the masks among the state, spread the bounds and the model of some agents over several attributes, and
stored caches. A user's subclass is in a file under its own name, so this goes by the class that loads it.
"""

from typing import Any

import numpy as np

from rl_agents.core.sampler import NARROW
from rl_agents.jit.user_code import is_ours

BOUNDS = {
    "best_reward": "max_reward",
    "reward_span": "reward_span",
    "is_timed": "is_timed",
    "discount": "discount",
    "steps": "horizon",
    "time_limit": "time_limit",
    "best_return": "max_return",
}
# What a class no longer stores: caches, scratch space, and a table that stayed 0.
DROPPED = {
    "LinearPredictor": ["q"],
    "FastDQN": ["drawn", "minibatch"],
    "FastPPO": ["chances", "log_chances", "pulls", "repeats"],
}
DROPPED_FROM_NETWORKS = ("activations", "done", "slopes", "gradients")
NETWORKS = ("q_net", "target_net", "adam", "actor", "critic", "actor_adam", "critic_adam")


def migrate(kind: Any, header: dict[str, Any], arrays: dict[str, np.ndarray]) -> None:
    """Changes the header and the arrays in place."""
    families = {each.__name__ for each in kind.__mro__ if is_ours(each)}
    state, progress = header["state"], header["progress"]
    if (bookmark := progress["bookmark"]) and "actions" in bookmark:  # they were the env's own, and are now numbers
        bookmark["actions"] = [action - header["spaces"][1]["start"] for action in bookmark["actions"]]
    if families & {"TabularAgent", "PolicyGradientAgent", "LinearPredictor"}:
        header["encoder"] = {}
        arrays |= {f"encoder.{name}": arrays[state.pop(name)["array"]] for name in ("available", "mask_is_known")}
        arrays |= {"encoder.digests": arrays["numbering.keys"]} if "rows" in progress else {}
    else:
        header["encoder"] = {"masks": progress["masks"], "digests_of_format_2": bool(progress["masks"])}
    if "OptimisticAgent" in families or "OptimisticQLearning" in families:
        state["bounds"] = {"struct": {new: state.pop(old) for old, new in BOUNDS.items()}}
    if "MCTS" in families:
        state["sampler"] = {"struct": _sampler(state, arrays)}
    if "LinearPredictor" in families:
        del header["settings"]["initial_q"]
    for name in (name for family in families for name in DROPPED.get(family, ())):
        del state[name]
    for name in state.keys() & NETWORKS if "NetworkAgent" in families else ():
        parts = state[name]["struct"].items()
        state[name]["struct"] = {part: value for part, value in parts if part not in DROPPED_FROM_NETWORKS}


def _sampler(state: dict[str, Any], arrays: dict[str, np.ndarray]) -> dict[str, Any]:
    """The old `targets` were the next states, or -1 for an ending. A search needs no first states."""
    offsets, thresholds, targets, rewards = (
        arrays[state.pop(name)["array"]] for name in ("offsets", "thresholds", "targets", "rewards")
    )
    parts = {
        "offsets": offsets.view(np.uint64),
        "thresholds": np.append(thresholds, [np.inf] * NARROW),
        "next_states": targets.clip(min=0),
        "rewards": rewards,
        "endings": (targets < 0).astype(np.int8),
        "starts": np.zeros(1, np.int64),
        "start_thresholds": np.zeros(0),
    }
    arrays |= {f"sampler.{name}": array for name, array in parts.items()}
    sizes = {"n_actions": arrays["masks"].shape[1], "widest": int(np.diff(offsets).max())}
    return sizes | {name: {"array": f"sampler.{name}"} for name in parts}
