"""Models that need no exploring, since the env is known to sample a table and its wrappers are known too."""

from collections.abc import Callable
from typing import Any

import gymnasium as gym
import numpy as np

from rl_envs.env.layers import changes_nothing, class_name, has_stock_methods, is_one_of, time_limit, wrappers
from rl_envs.env.tabular import TabularEnv
from rl_envs.extraction.models import EnvModel
from rl_envs.model import MDP, Grid
from rl_envs.model.grid import DIRECTIONS
from rl_envs.model.observations import FlatObservations

TOY_TEXT = {"gymnasium.FrozenLakeEnv", "gymnasium.TaxiEnv", "gymnasium.CliffWalkingEnv"}
# For envs with too much hidden state to explore, such as Blackjack's hands: by class name, what builds the model.
WRITTEN_MODELS: dict[str, Callable[[Any], MDP]] = {}


def known_model(env: Any) -> EnvModel | None:
    base, changes = env.unwrapped, [each for each in wrappers(env) if not changes_nothing(each)]
    shortcuts = {"gymnasium.ClipReward", "gymnasium.FlattenObservation"}
    if not all(is_one_of(each, shortcuts) and has_stock_methods(each, "reward", "observation") for each in changes):
        return None
    moving = {"s", "lastaction"}
    if follows_its_table(base):
        mdp = base.mdp.seen_as(base.view) if isinstance(base, TabularEnv) else _toy_text_model(base)
    elif is_one_of(base, set(WRITTEN_MODELS)):
        mdp, moving = WRITTEN_MODELS[class_name(type(base))](base), {"player", "dealer"}
    else:
        return None
    for wrapper in reversed(changes):
        if isinstance(wrapper, gym.RewardWrapper):
            rewards, places = np.unique(mdp.rewards, return_inverse=True)
            new_rewards = np.array([wrapper.reward(each) for each in rewards.tolist()], float)[places]
            is_after_end = np.repeat(np.repeat(mdp.absorbing & ~mdp.reachable, mdp.n_actions), np.diff(mdp.offsets))
            mdp = mdp.replace(rewards=np.where(is_after_end, 0.0, new_rewards))
        else:
            mdp = mdp.seen_as(FlatObservations(mdp.observations))
    return EnvModel(mdp, time_limit(env), frozenset(moving))


def follows_its_table(base: Any) -> bool:
    """Whether an unwrapped env is known to do nothing but sample its `P`, with its state in `s`."""
    is_toy_text = any(class_name(kind) in TOY_TEXT for kind in type(base).__mro__)
    is_plain = has_stock_methods(base, "step", "reset", "action_masks") and not getattr(base, "fickle_passenger", False)
    return is_plain and (is_toy_text or isinstance(base, TabularEnv))


def layout_of(base: Any) -> dict[str, Any]:
    """The grid and the actions' names, for pictures."""
    if isinstance(base, TabularEnv):
        return {"grid": base.mdp.grid, "action_labels": base.mdp.action_labels}
    if class_name(type(base)) == "gymnasium.FrozenLakeEnv" and len(base.P) == base.desc.size:
        return {"grid": Grid(tuple(b"".join(row).decode("ascii") for row in base.desc)), "action_labels": DIRECTIONS}
    if class_name(type(base)) == "gymnasium.CliffWalkingEnv":
        return {"grid": Grid(("." * 12,) * 3 + ("S" + "H" * 10 + "G",)), "action_labels": DIRECTIONS[::-1]}
    if class_name(type(base)) == "gymnasium.TaxiEnv":
        return {"action_labels": ("south", "north", "east", "west", "pickup", "dropoff")}
    return {}


def _toy_text_model(base: Any) -> MDP:
    mdp, layout = MDP.from_table(base.P, start=base.initial_state_distrib), layout_of(base)
    return mdp.replace(**layout) if layout and mdp.n_actions == len(layout["action_labels"]) else mdp
