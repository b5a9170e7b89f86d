"""`collect`: log what a behaviour does, from the env's model if it has one, and else from the env itself."""

import contextlib
import dataclasses
import warnings
from typing import Any

import numpy as np

from rl_agents.adapters import NotATable, Policy
from rl_agents.adapters.dispatch import check_is_agent
from rl_agents.adapters.timed import TimedPolicy
from rl_agents.evaluation.scored_env import ScoredEnv
from rl_agents.evaluation.scorer import RANGE_LIMITS
from rl_agents.offline.dataset import Dataset
from rl_agents.offline.probabilities import probabilities_at
from rl_agents.offline.rollouts import Budget, played, sampled
from rl_agents.offline.steps import MAX_STEPS, check_spaces, parts_of, taken
from rl_agents.planning.policies import redirect_masked
from rl_envs import NoExactModel
from rl_envs.utils.arguments import check_count

MAX_NUMBERS = 500_000_000  # in all observations together


def collect(
    behaviour: Any,
    env: Any,
    steps: int | None = None,
    *,
    episodes: int | None = None,
    seed: int = 0,
    deterministic: bool = False,
) -> Dataset:
    """Log a behaviour's steps, with its probability of each action taken. It changes no agent, env or random generator.

    Args:
        behaviour: Who acts: an agent of ours, an SB3 model, a policy as a table, dict or function, or anything else
            that `evaluate` takes.
        env: A Gymnasium env with `Discrete` actions, its id, a vector env of identical ones, or an `MDP`.
        steps: How many steps to log. The last episode may then be unfinished.
        episodes: How many whole episodes to log. `steps`, if given too, is an upper limit.
        seed: Fixes the random draws of the env and of the behaviour, and so the data.
        deterministic: Act greedily, instead of as `predict` samples.
    """
    check_is_agent(behaviour)
    seed, scored_env = check_count("seed", seed, 0), ScoredEnv(env, RANGE_LIMITS)
    space = scored_env.env.observation_space
    check_spaces(space, scored_env.env.action_space)
    most = min(MAX_STEPS, MAX_NUMBERS // sum(int(np.prod(leaf.shape)) for leaf in parts_of(space, space)))
    if steps is None and episodes is None:
        raise ValueError("collect needs steps or episodes")
    budget = Budget(
        None if steps is None else check_count("steps", steps, 1, most),
        None if episodes is None else check_count("episodes", episodes, 1, most),
        most,
    )
    model = None
    with contextlib.suppress(NoExactModel):
        model = scored_env.model
    policy, policy_table = scored_env.policy(behaviour, deterministic, model.mdp if model else None), None
    # A model has only the mean and the variance of noise, and a function of the time is read only up to a time limit.
    if model and not model.has_reward_noise and not (isinstance(policy, TimedPolicy) and model.time_limit is None):
        with contextlib.suppress(NotATable):
            policy_table = scored_env.read(policy)
    if policy_table is None:
        return _from_play(policy, scored_env.env, budget, seed)
    if policy_table.model is not model:
        _warn_of_masks(stacklevel=3)
    return Dataset(space, scored_env.env.action_space, **sampled(policy_table, budget, seed))


def _from_play(policy: Policy, env: Any, budget: Budget, seed: int) -> Dataset:
    log = played(policy, env, budget, seed)
    policy.check_was_consulted()
    fields, probabilities, actions = log.fields, log.probabilities, policy.setting.actions
    masks, rows = fields.get("action_masks"), np.arange(len(fields["actions"]))
    chosen = actions.numbers_of(fields["actions"], len(rows))
    if masks is not None and log.replaces_actions:
        fields["actions"] = actions.stacked(np.where(masks[rows, chosen], chosen, masks.argmax(axis=1)))
    elif masks is not None and not masks[rows, chosen].all():
        _warn_of_masks(stacklevel=4)
        fields["action_masks"] = fields["next_action_masks"] = None
    data = Dataset(env.observation_space, env.action_space, **fields)
    try:
        if probabilities is None:
            probabilities = _probabilities_afterwards(policy, data, masks if log.shows_masks else None)
        if not probabilities[rows, chosen].all():
            raise NotATable("it acts on more than the observation")
    except NotATable as cause:
        return dataclasses.replace(data, why_unknown=f"the behaviour does not tell them, and {cause}")
    probabilities = (
        redirect_masked(probabilities, masks) if masks is not None and log.replaces_actions else probabilities
    )
    return dataclasses.replace(data, probabilities=probabilities[rows, data.action_indices])


def _probabilities_afterwards(policy: Policy, data: Dataset, masks: np.ndarray | None) -> np.ndarray:
    """(steps, A) probabilities, from one query for each distinct observation, mask and, if it matters, time."""
    is_repeatable = masks is None or data.action_masks is not None
    keys = data.distinct.before if is_repeatable else np.arange(len(data))
    if isinstance(policy, TimedPolicy):
        keys = keys * len(data) + data.times
    _, rows, places = np.unique(keys, return_index=True, return_inverse=True)
    observations = taken(data.observation_space, data.observations, rows)
    return probabilities_at(policy, observations, None if masks is None else masks[rows], data.times[rows])[places]


def _warn_of_masks(stacklevel: int) -> None:
    warnings.warn("the behaviour takes actions that the env masks, so the data keeps no masks", stacklevel=stacklevel)
