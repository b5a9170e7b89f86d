"""The settings `policy` and `behaviour` of an agent that evaluates a policy. Both are kept as (rows, A) tables."""

from typing import Any

import numpy as np
from pydantic import Field

from rl_agents.adapters import Setting, as_policy
from rl_agents.adapters.isolation import borrowed_agent
from rl_agents.adapters.written import with_action_numbers
from rl_agents.algorithms.configs import RowsConfig
from rl_agents.core.action_selection import sample
from rl_agents.core.numbering import ByDigits, ByFirstVisit
from rl_agents.evaluation import policy_of
from rl_agents.planning.policies import probability_table, redirect_masked, uniform_policy
from rl_agents.training.encoding.rows import RowEncoder
from rl_envs import NoExactModel, get_mdp
from rl_envs.model.observations import StateNumbers

POLICIES = ("policy", "behaviour")
MAX_ASKED = 1_000_000  # observations


class PoliciesConfig(RowsConfig):
    policy: Any = Field(
        "uniform",
        description='The policy whose values are learnt: "uniform", one action, or anything `evaluate` takes.',
    )
    behaviour: Any = Field(
        None, description="The policy that chooses the actions, in the same forms. By default `policy` itself."
    )


def draw_action(policy: np.ndarray, state: int, rng: np.random.Generator) -> int:
    rng.random()  # the draw on whether to explore, which every tabular agent makes
    return sample(policy, state, rng.random())


def add_rows_to_ask_about(agent: Any, encoder: RowEncoder) -> None:
    """A policy that is not yet a table can only be asked about observations that are known."""
    if isinstance(encoder.numbering, ByFirstVisit) and not all(_is_by_row(getattr(agent, name)) for name in POLICIES):
        encoder.rows_of_model(get_mdp(agent.env))
        encoder.grow(encoder.numbering.used, None)


def as_table(policy: Any, agent: Any) -> np.ndarray:
    """From any form that the settings take, to the probabilities of the actions that are carried out."""
    encoder = agent.observation_encoder
    policy = with_action_numbers(policy, Setting(agent.observation_space, agent.action_space))
    if isinstance(policy, str):
        if policy != "uniform":
            raise ValueError(f'the only policy with a name is "uniform", not {policy!r}')
        policy = uniform_policy(encoder.available)
    elif isinstance(policy, int | np.integer):
        policy = np.full(encoder.size, agent.action_numbering.number_of(policy))
    elif _is_by_row(policy) and isinstance(encoder.numbering, ByFirstVisit) and np.ndim(policy) == 2:
        policy = np.pad(policy, ((0, max(encoder.size - len(policy), 0)), (0, 0)), "edge")  # the table has grown
    elif not _is_by_row(policy) or (agent.env is not None and encoder.has_masks):
        policy = _asked(policy, agent)
    table = probability_table(policy, *encoder.available.shape)
    _fill_empty_rows(table, agent)
    return redirect_masked(table, encoder.available)


def mask_policies(agent: Any, rows: Any, masks: np.ndarray) -> None:
    """A uniform policy stays uniform. In any other, an unavailable action is replaced as the env would replace it."""
    if (masks & ~agent.observation_encoder.available[rows]).any():
        raise ValueError(
            f"{type(agent).__name__}'s policies were written out without an action of this env; make a new agent"
        )
    for table in (each for name in POLICIES if (each := getattr(agent, name)) is not None):
        own = table[rows]
        is_uniform = (np.ptp(own, axis=-1, keepdims=True) == 0) & own.any(axis=-1, keepdims=True)
        table[rows] = np.where(is_uniform, uniform_policy(masks), redirect_masked(own, masks))


def _fill_empty_rows(table: np.ndarray, agent: Any) -> None:
    """It is an error to reach a row with no action: at once if there is a model, and else when that happens."""
    has_no_action = ~table.any(axis=1)
    if has_no_action.any() and agent.env is not None and agent.observation_space.shape == ():
        try:
            policy_of(table, agent.env)
        except NoExactModel:
            return
        table[has_no_action] = uniform_policy(agent.observation_encoder.available)[has_no_action]


def _asked(policy: Any, agent: Any) -> Any:
    """The table of a policy, found by asking it about each observation."""
    encoder, env = agent.observation_encoder, agent.env
    if env is None and not isinstance(encoder.numbering, ByDigits):
        raise ValueError(f"with these observations, {type(agent).__name__} needs the env to write out this policy")
    if agent.discretiser is not None:
        raise ValueError("with a discretiser, give the policy as an array with a row for each cell")
    try:
        mdp = get_mdp(env)
    except NoExactModel:
        if _is_by_row(policy):
            return policy
        if not isinstance(encoder.numbering, ByDigits) or encoder.size > MAX_ASKED:
            raise
        return _asked_over_the_space(policy, agent)
    if isinstance(mdp.observations, StateNumbers):
        return policy_of(policy, env)
    if _is_by_row(policy):
        return policy
    states = np.flatnonzero(mdp.reachable)
    rows, by_state = encoder.numbering.rows(mdp.observations(states)), policy_of(policy, env)[states]
    table = uniform_policy(encoder.available)  # for the last observations of episodes
    table[rows] = np.where(by_state.any(axis=1, keepdims=True), by_state, table[rows])
    if (table[rows] != by_state)[by_state.any(axis=1)].any():
        raise ValueError("the policy acts differently in states that look alike, so it has no table of observations")
    return table


def _asked_over_the_space(given: Any, agent: Any) -> np.ndarray:
    table = np.zeros(agent.observation_encoder.available.shape)
    policy = as_policy(given, Setting(agent.observation_space, agent.action_space))
    with borrowed_agent(policy, 0):
        for row, observation in zip(table, agent.observation_encoder.numbering.observations(), strict=True):
            try:
                choice = policy.choice(policy.memoryless_answer(observation, None, False), observation)
            except (LookupError, ValueError, ArithmeticError):
                continue  # the space holds observations that never occur
            row[:] = np.arange(len(row)) == choice if isinstance(choice, int) else choice
    return table


def _is_by_row(policy: Any) -> bool:
    """Whether it is written for the table's rows."""
    return policy is None or isinstance(policy, str | int | np.integer | np.ndarray | list | tuple)
