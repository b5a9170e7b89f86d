"""From an environment to its model, or to the reason why it has none that can be trusted."""

import contextlib
import math
import warnings
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import scipy  # which loads its parts on first use

from rl_envs.extraction.errors import NoExactModel
from rl_envs.extraction.exploring import visit_explored
from rl_envs.extraction.finding import DEFAULT_LIMITS, find_model
from rl_envs.extraction.known import follows_its_table
from rl_envs.extraction.models import PLAIN, EnvModel, Limits, Variant
from rl_envs.extraction.unwrapping import single_env
from rl_envs.model import MDP
from rl_envs.model.checks import MAX_STATES
from rl_envs.state.errors import Refusal
from rl_envs.utils.arguments import check_count


def get_mdp(env: Any, *, ignore: Iterable[str] = (), max_states: int | None = None) -> MDP:
    """The exact model of an env, under all its wrappers. Raises `NoExactModel`, with the reason, if it has none.

    Args:
        env: A Gymnasium env, its id, or a vector env of identical ones. It is left as it was.
        ignore: Attributes that have no effect, but cannot be traced or saved. One that turns out to matter is an error.
        max_states: Explore up to this many states, even if they seem to have no end. By default up to a million.
    """
    return env if isinstance(env, MDP) else checked_model(env, ignore, max_states).mdp


def checked_model(env: Any, ignore: Iterable[str], max_states: int | None, horizon: int | None = None) -> EnvModel:
    names = (ignore,) if isinstance(ignore, str) else tuple(ignore)
    if not all(isinstance(name, str) for name in names):
        raise ValueError(f"ignore takes the names of attributes, not {ignore!r}")
    limits = (
        DEFAULT_LIMITS if max_states is None else Limits(check_count("max_states", max_states, high=MAX_STATES), False)
    )
    model = env_model(env, Variant(tuple(sorted(name.rpartition(".")[2] for name in names))), limits, horizon)
    if model.note:
        warnings.warn(model.note, stacklevel=3)
    return model


def env_model(
    env: Any, variant: Variant = PLAIN, limits: Limits = DEFAULT_LIMITS, horizon: int | None = None
) -> EnvModel:
    """If only `horizon` steps count, then an env whose states only its time limit keeps finite has a model too."""
    if isinstance(env, MDP):
        return EnvModel(env, None)
    env = single_env(env)
    try:
        return find_model(env, variant, limits)
    except NoExactModel:
        if horizon is not None:
            with contextlib.suppress(NoExactModel):
                model = find_model(env, variant._replace(keeps_limit=True), limits)
                if _first_truncation(model.mdp) >= horizon:
                    return model
        raise


def check_has_long_run(mdp: MDP) -> None:
    """Refuse the average reward of an env that ends every episode in time. It would be 0 for any policy."""
    moves = _moves(mdp)
    n_components = scipy.sparse.csgraph.connected_components(moves, connection="strong")[0]
    if n_components == mdp.n_states and not moves.diagonal().any():
        raise ValueError(
            "this env has no average reward in the long run, since no episode can go on for ever. Use gamma=1 for the "
            "total reward; or let its count of steps only set `truncated`, which makes that a time limit"
        )


def _moves(mdp: MDP) -> Any:
    """(S, S), sparse: above 0 where an episode can go on from one state to the other."""
    moves = mdp.continuation_matrix.tocoo()
    states = (moves.row // mdp.n_actions).astype(np.int32)
    return scipy.sparse.csr_array((moves.data, (states, moves.col)), shape=(mdp.n_states,) * 2)


def _first_truncation(mdp: MDP) -> float:
    """The number of the earliest step at which an episode can be cut off."""
    if mdp.truncated is None:
        return math.inf
    steps = scipy.sparse.csgraph.dijkstra(
        _moves(mdp), indices=np.flatnonzero(mdp.start), unweighted=True, min_only=True
    )
    return 1 + steps[np.logical_or.reduceat(mdp.truncated, mdp.offsets[: -1 : mdp.n_actions])].min()


def visit_states(env: Any, model: EnvModel, visit: Callable[[int], Any]) -> None:
    """Call `visit(state)` with the env in each state in which one can act. The caller restores it. Raises `Refusal`."""
    if model.variant is not None:
        visit_explored(env, model, visit)
    elif follows_its_table(env.unwrapped):
        for state in np.flatnonzero(model.mdp.reachable).tolist():
            env.unwrapped.s = state
            visit(state)
    else:
        raise Refusal("the env cannot be put in each state")


def warn_of_traps(mdp: MDP, time_limit: int | None) -> None:
    if time_limit is None and (traps := mdp.absorbing & ~mdp.terminated[mdp.offsets[: -1 : mdp.n_actions]]).any():
        for state in np.flatnonzero(traps & mdp.reachable)[:1]:
            warnings.warn(
                f"{mdp.name_of(state)} only leads to itself but does not end the episode, so a learner that enters it "
                "learns nothing more. Mark its outcomes as terminated, or set max_episode_steps",
                stacklevel=4,
            )
