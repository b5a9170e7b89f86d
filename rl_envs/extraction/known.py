"""Models that need no exploring, since the env is known to sample a table and its wrappers are known too.

That is so only while all the code that `step` and `reset` can reach is the library's own, which is checked each time.
A `TabularEnv` then samples the very model that it hands out, so there is nothing to test. The other models rest on our
reading of Gymnasium's source, which a release may change, so each is held against a short real play when first used.
"""

import functools
from collections.abc import Callable, Hashable
from types import BuiltinFunctionType, FunctionType, GetSetDescriptorType, WrapperDescriptorType
from typing import Any

import gymnasium as gym
import numpy as np

from rl_envs.env.layers import STOCK_PACKAGES, changes_nothing, class_name, is_one_of, layers_of, time_limit, wrappers
from rl_envs.env.tabular import TabularEnv
from rl_envs.extraction.audits.real_play import check_play
from rl_envs.extraction.errors import Mismatch
from rl_envs.extraction.models import EnvModel
from rl_envs.model import MDP, Grid
from rl_envs.model.grid import DIRECTIONS
from rl_envs.model.observations import FlatObservations, Observations
from rl_envs.state.variables import module_of, names_in
from rl_envs.utils.cache import RecentCache

TOY_TEXT = {"gymnasium.FrozenLakeEnv", "gymnasium.TaxiEnv", "gymnasium.CliffWalkingEnv"}
# For envs with too much hidden state to explore, such as Blackjack's hands: by class name, what builds the model.
WRITTEN_MODELS: dict[str, Callable[[Any], MDP | None]] = {}
ENTRY_POINTS = "step", "reset", "action_masks", "mdp", "__getattribute__", "__getattr__", "__setattr__"
# Callables and descriptors that are not functions, and yet no patch.
BUILT_IN = type, BuiltinFunctionType, GetSetDescriptorType, WrapperDescriptorType, Observations
PLAYED_STEPS = 64
_played: RecentCache[Hashable, bool] = RecentCache(256)
_names_in = functools.lru_cache(maxsize=256)(names_in)


def known_model(env: Any) -> EnvModel | None:
    base, changes = env.unwrapped, [each for each in wrappers(env) if not changes_nothing(each)]
    shortcuts = {"gymnasium.ClipReward", "gymnasium.FlattenObservation"}
    if not all(is_one_of(each, shortcuts) and _runs_stock_code(each) for each in changes):
        return None
    moving = {"s", "lastaction"}
    if follows_its_table(base):
        mdp = base.mdp.seen_as(base.view) if isinstance(base, TabularEnv) else _toy_text_model(base)
    elif (write := WRITTEN_MODELS.get(class_name(type(base)))) and _runs_stock_code(base) and (written := write(base)):
        mdp, moving = written, {"player", "dealer"}
    else:
        return None
    table = mdp
    for wrapper in reversed(changes):
        if isinstance(wrapper, gym.RewardWrapper):
            rewards, places = np.unique(mdp.rewards, return_inverse=True)
            new_rewards = np.array([wrapper.reward(each) for each in rewards.tolist()], float)[places]
            is_after_end = np.repeat(np.repeat(mdp.absorbing & ~mdp.reachable, mdp.n_actions), np.diff(mdp.offsets))
            mdp = mdp.replace(rewards=np.where(is_after_end, 0.0, new_rewards))
        else:
            mdp = mdp.seen_as(FlatObservations(mdp.observations))
    model = EnvModel(mdp, time_limit(env), frozenset(moving))
    return model if (isinstance(base, TabularEnv) and not changes) or _fits_play(env, model, table) else None


def follows_its_table(base: Any) -> bool:
    """Whether an unwrapped env is known to do nothing but sample its `P`, with its state in `s`."""
    is_toy_text = any(class_name(kind) in TOY_TEXT for kind in type(base).__mro__)
    is_table = is_toy_text or isinstance(base, TabularEnv)
    return is_table and not getattr(base, "fickle_passenger", False) and _runs_stock_code(base)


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


def _runs_stock_code(layer: Any) -> bool:
    """Whether each method, property and global function that an env or a wrapper calls in play is a library's own."""
    scopes = [vars(each) for each in (layer, *type(layer).__mro__)]
    names, met = set(ENTRY_POINTS), {"render"}  # it changes nothing that an agent sees, and is often overridden
    functions: set[FunctionType] = set()
    while names := names - met:
        met |= names
        values, names = [scope[name] for scope in scopes for name in names.intersection(scope)], set()
        for value in values:  # which grows
            if isinstance(value, property):
                values += [value.fget, value.fset]
            elif not isinstance(value, FunctionType):
                if (callable(value) or hasattr(value, "__get__")) and not isinstance(value, BUILT_IN):
                    return False
            elif module_of(value).partition(".")[0] not in STOCK_PACKAGES:
                return False
            elif value not in functions:
                functions.add(value)
                names |= (used := _names_in(value.__code__))
                values += [value.__globals__[name] for name in value.__globals__.keys() & used]
    return True


def _fits_play(env: Any, model: EnvModel, table: MDP) -> bool:
    """`table` is the model before the wrappers, which keeps its digest from one call to the next."""
    key = tuple(map(type, layers_of(env))), table.digest, model.time_limit
    if not _played.get(key):
        try:
            check_play(env, model, steps=PLAYED_STEPS, constants=(getattr(env.unwrapped, "P", None),))
        except Mismatch:
            return False
        _played.keep(key, True)
    return True


def _toy_text_model(base: Any) -> MDP:
    mdp, layout = MDP.from_table(base.P, start=base.initial_state_distrib), layout_of(base)
    return mdp.replace(**layout) if layout and mdp.n_actions == len(layout["action_labels"]) else mdp
