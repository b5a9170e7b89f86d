"""Find the model of one Gymnasium env in the best way that is open: known, remembered, explored, or its own table."""

import contextlib
import dataclasses
from collections.abc import Mapping
from typing import Any

import gymnasium as gym

from rl_envs.env.layers import changes_nothing, layers_of, time_limit, wrappers
from rl_envs.extraction.audits.differences import first_difference, sampled_difference
from rl_envs.extraction.exploring import explore
from rl_envs.extraction.known import known_model, layout_of
from rl_envs.extraction.memory import recall_or_explore
from rl_envs.extraction.models import PLAIN, EnvModel, Limits, Variant
from rl_envs.model import MDP, ModelError
from rl_envs.model.observations import StateNumbers
from rl_envs.state.borrowing import borrowed
from rl_envs.state.errors import Refusal

DEFAULT_LIMITS = Limits(1_000_000, is_wary=True)


def find_model(env: gym.Env[Any, Any], variant: Variant = PLAIN, limits: Limits = DEFAULT_LIMITS) -> EnvModel:
    return known_model(env) or recall_or_explore(env, variant, limits, lambda: _found_model(env, variant, limits))


def _found_model(env: Any, variant: Variant, limits: Limits) -> EnvModel:
    """What exploring finds. A `P` that agrees with it is preferred, since it also has the states out of reach."""
    table = _own_table(env)
    try:
        model = explore(env, variant, limits)
    except Refusal as refusal:
        if table is None or variant != PLAIN:
            raise
        return _sampled_table(env, table, refusal)
    mdp = model.mdp
    if not isinstance(mdp.observations, StateNumbers):
        return model
    if table is not None and mdp.truncated is None and not (table.has_masks or mdp.has_masks):
        table = table.replace(start=mdp.start)
        mdp = mdp if first_difference(table, mdp, by_outcome=True) else table
    if all(map(_keeps_layout, wrappers(env))):
        layout = layout_of(env.unwrapped)
        mdp = mdp.replace(**layout) if layout and mdp.n_states == env.unwrapped.observation_space.n else mdp
    return dataclasses.replace(model, mdp=mdp)


def _keeps_layout(wrapper: Any) -> bool:
    return changes_nothing(wrapper) or isinstance(wrapper, gym.RewardWrapper)


def _own_table(env: Any) -> MDP | None:
    """The outermost `P`, if it is a table as Gymnasium has them, over the env's own spaces."""
    table = next((layer.P for layer in layers_of(env) if hasattr(layer, "P")), None)
    spaces = env.observation_space, env.action_space
    if isinstance(table, Mapping | list) and all(
        isinstance(each, gym.spaces.Discrete) and not each.start for each in spaces
    ):
        with contextlib.suppress(ModelError):
            mdp = MDP.from_table(table)
            return mdp if mdp.action_mask.shape == (spaces[0].n, spaces[1].n) else None
    return None


def _sampled_table(env: Any, table: MDP, refusal: Refusal) -> EnvModel:
    """The env's own table, if samples from each state and action bear it out."""
    names = [name for name in ("initial_state_distrib", "isd") if env.has_wrapper_attr(name)]
    is_its_own = all(map(changes_nothing, wrappers(env))) or "P" in vars(env)
    if not is_its_own:
        raise refusal
    try:
        table = table.replace(start=env.get_wrapper_attr(names[0]) if names else _first_state(env))
        difference, method = sampled_difference(table, env, by_outcome=True)
    except (Refusal, ModelError):
        raise refusal from None
    if difference:
        raise Refusal(f"{refusal}. Nor is its P its real dynamics: {difference}")
    note = (
        f"{type(env.unwrapped).__name__}'s P was checked {method}, which is no proof. It cannot be explored: {refusal}"
    )
    return EnvModel(table, time_limit(env), frozenset(), note)


def _first_state(env: Any) -> int:
    with borrowed(env):
        return int(env.reset(seed=0)[0])
