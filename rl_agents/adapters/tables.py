"""An agent's policy, Q, V and visit counts, as tables over the states of a model.

Arrays and our own agents give their policy table directly. SB3's models report their probabilities in batches, which
a short play confirms. Any other agent is asked state by state (`Asker`), and its table counts only once real play
agrees with it (`disagreement`).
"""

import contextlib
import math
from collections.abc import Callable, Mapping
from typing import Any

import gymnasium as gym
import numpy as np

from rl_agents.adapters.critics import read_critic
from rl_agents.adapters.dispatch import is_dict
from rl_agents.adapters.greedy import Greedy, GreedyFunction, is_module
from rl_agents.adapters.isolation import borrowed_agent
from rl_agents.adapters.policy import NoAction, NotATable, Policy, Setting, WrongAnswer, detached
from rl_agents.adapters.queries import Asker
from rl_agents.adapters.real_play import disagreement
from rl_agents.adapters.table_shapes import indexed_rows
from rl_agents.adapters.timed import TimedFunction
from rl_agents.adapters.written import DictPolicy, TablePolicy
from rl_agents.planning.policies import (
    check_available,
    check_complete,
    check_timed,
    first_without_action,
    probability_table,
)
from rl_envs import MDP
from rl_envs.extraction import EnvModel
from rl_envs.model.coordinates import acting_states
from rl_envs.model.observations import ListedObservations
from rl_envs.state import Refusal

BATCH_VALUES = 5_000_000  # network inputs per batch; a one-hot input has one for every state
MAX_TIMED_CALLS = 5_000_000
# Steps of real play: for SB3's own code, for an agent that acting does not change, and for any other.
SHORT_PLAY, PLAY, LONG_PLAY = 20, 300, 3_000


def read_policy(policy: Policy, env: Any, model: EnvModel) -> np.ndarray:
    """The (S, A) probabilities of the agent's actions, with zeros where it has none. Raises `NotATable`.

    If the policy depends on the time, there is such a table for each step.
    """
    mdp, table = model.mdp, policy.table_for(model.mdp)
    if isinstance(policy, TimedFunction):
        return _timed_tables_by_asking(policy, env, model)
    if table is not None and table.ndim == 3:
        check_timed(mdp, table)
        return table
    if table is None and policy.is_pure:
        table = _claimed_table(policy, env, mdp)
        if not policy.is_ours:
            with borrowed_agent(policy, 0):
                table = None if disagreement(policy, env, model, table, SHORT_PLAY) else table
    if table is None:
        table = _table_by_asking(policy, env, model)
    policy.check_was_consulted()
    if policy.is_written:
        check_available(mdp, table)
    check_complete(mdp, table)
    return table


def read_q(policy: Policy, mdp: MDP) -> np.ndarray | None:
    """The agent's own (S, A) estimate of Q, with -inf for unavailable actions, or None if it has none."""
    with borrowed_agent(policy, 0):
        if (q := policy.q_table_for(mdp)) is None:
            q = _in_batches(policy, mdp, lambda seen, _: policy.q_values(seen))
    return None if q is None else np.where(mdp.action_mask, q, -np.inf)


def read_with_gaps(policy: Policy, mdp: MDP) -> np.ndarray | None:
    """The (S, A) probabilities of a dict or a shaped array, even an incomplete one. None for any other agent."""
    if isinstance(policy, TablePolicy) and policy.is_shaped:
        return _in_batches(policy, mdp, policy.probabilities) if (table := policy.table_for(mdp)) is None else table
    if not isinstance(policy, DictPolicy):
        return None
    policy, table = DictPolicy(dict(policy.agent), policy.setting), np.zeros(mdp.action_mask.shape)  # no default
    for state in acting_states(mdp).tolist():
        with contextlib.suppress(NoAction):
            choice = policy.choice(policy.memoryless_answer(seen := mdp.observations[state], None, True), seen)
            table[state] = np.arange(mdp.n_actions) == choice if isinstance(choice, int) else choice
    policy.check_was_consulted()
    return table


def read_v(policy: Policy, mdp: MDP) -> np.ndarray | None:
    """The agent's own (S,) estimate of V: a critic's, or that of a policy that it evaluates. None if it has none."""
    if isinstance(v := getattr(policy.agent, "v", None), np.ndarray):
        return read_agent_table(policy, v, mdp)
    with borrowed_agent(policy, 0):
        return _by_state(mdp, policy.state_values)


def read_visits(policy: Policy, mdp: MDP) -> np.ndarray | None:
    """The agent's (S, A) counts, or (S,) if it does not count by action. None if it does not count."""
    counts = getattr(policy.agent, "state_visits", getattr(policy.agent, "visits", None))
    return None if counts is None else read_agent_table(policy, counts, mdp)


def read_agent_table(policy: Policy, table: Any, mdp: MDP) -> Any:
    """One of an agent's tables, by state. Ours keep their rows in the order in which they met the observations."""
    if callable(getattr(policy.agent, "rows", None)):
        return _by_state(mdp, lambda observations: table[policy.agent.rows(observations)])
    with contextlib.suppress(ValueError):  # its rows are numbered in a way of its own
        return read_v_or_q(table, mdp, "the table", takes_pairs=True)


def read_written(source: Any, mdp: MDP, entry: tuple[int, ...], what: str) -> np.ndarray:
    """(S, *entry) from an array, a dict, a function or a module, with NaN for gaps. V is read as one action's Q."""
    actions = mdp.actions.space if math.prod(entry) == mdp.n_actions else gym.spaces.Discrete(math.prod(entry))
    setting = Setting(mdp.observations.space, actions, mdp=mdp)
    if not (is_dict(source) or callable(source)):
        rows, index = indexed_rows(source, entry, setting, what)
        table = rows if index.are_states_of(mdp) else _by_state(mdp, lambda seen: index.look_up(rows, seen, np.nan))
        return table.reshape(-1, *entry)
    if not entry and is_module(getattr(source, "__self__", None)):
        return read_critic(source, mdp)
    if is_dict(source):  # a copy has no default, so what it lacks is a gap
        source = {key: each if entry else [detached(each)] for key, each in source.items()}
        if not entry and any(isinstance(each, Mapping) or np.size(each) != 1 for (each,) in source.values()):
            raise WrongAnswer(f"{what} must be one number for each observation")
    with borrowed_agent(policy := GreedyFunction(Greedy(source), setting), 0):
        table = policy.q_table_for(mdp, acting_states(mdp))
    policy.check_was_consulted()
    return table.reshape(-1, *entry)


def read_v_or_q(source: Any, mdp: MDP, what: str, takes_pairs: bool = False) -> np.ndarray:
    """(S,) or (S, A), whichever is written. Keys that are pairs could also be cells, so `takes_pairs` has to say."""
    try:
        return read_written(source, mdp, (), what)
    except WrongAnswer:  # a state has several numbers
        return read_written(source, mdp, (mdp.n_actions,), what)
    except ValueError as error:  # the shape or the keys do not fit
        if is_dict(source) and not takes_pairs:
            raise ValueError(f"{error}. If they are (observation, action), pass Greedy(q)") from None
        with contextlib.suppress(ValueError):
            return read_written(source, mdp, (mdp.n_actions,), what)
        raise


def _by_state(mdp: MDP, read: Callable[[Any], Any]) -> Any:
    """What `read` gives for the observations of the states that are acted in, with NaN for the others; or None."""
    if (entries := read(mdp.observations(states := acting_states(mdp)))) is None:
        return None
    table = np.full((mdp.n_states, *entries.shape[1:]), np.nan)
    table[states] = entries
    return table


def _table_by_asking(policy: Policy, env: Any, model: EnvModel) -> np.ndarray:
    mdp = model.mdp
    with borrowed_agent(policy, 0) as fresh:
        claim = None
        with contextlib.suppress(Exception):  # the claim is only a shortcut: the agent's answers decide
            claim = _claimed_table(policy, env, mdp)
        fresh.restore()
        asker = Asker(policy, env, model, fresh)
        try:
            table = claim if claim is not None and asker.confirms(claim) else asker.table()
            draws_are_known, steps = True, LONG_PLAY if asker.check_histories(table) else PLAY
        except Refusal as refusal:
            if claim is None or fresh.changed_names():
                raise NotATable(f"its random choices cannot be followed: {refusal}") from None
            table, draws_are_known, steps = claim, False, LONG_PLAY
        fresh.restore()
        if cause := disagreement(policy, env, model, table, steps):
            raise NotATable(f"it acts on more than the state: {cause}")
        try:
            if draws_are_known:
                asker.check_after_play(table)
        except Refusal as refusal:
            raise NotATable(f"after some play, its random choices cannot be followed: {refusal}") from None
    if (state := first_without_action(mdp, table)) in asker.errors:
        raise asker.errors[state]
    return table


def _timed_tables_by_asking(policy: TimedFunction, env: Any, model: EnvModel) -> np.ndarray:
    if not (steps := policy.setting.steps):
        raise ValueError("this policy depends on the time, so it needs a horizon or an env with a time limit")
    if steps * model.mdp.n_states > MAX_TIMED_CALLS:
        raise NotATable(f"it would have to be asked over {MAX_TIMED_CALLS:,} times; pass an array")
    tables, errors = [], list[Exception]()
    with borrowed_agent(policy, 0) as fresh:
        for time in range(steps):
            asker = Asker(policy.at(time), env, model, fresh)
            try:
                tables.append(asker.table())
            except Refusal as refusal:
                raise NotATable(f"its random choices cannot be followed: {refusal}") from None
            errors += [each for each in asker.errors.values() if not isinstance(each, NoAction)][: not errors]
        if changed := fresh.changed_names():
            raise NotATable(f"it has a memory, in {changed[0]}")
    try:
        check_timed(model.mdp, found := np.array(tables))
    except ValueError as fault:
        raise fault from next(iter(errors), None)
    return found


def _claimed_table(policy: Policy, env: Any, mdp: MDP) -> Any:
    """The probabilities that the agent reports for itself, or None if it reports none."""
    has_masks = policy.gets_masks(env, mdp)
    found = _in_batches(policy, mdp, lambda seen, masks: policy.probabilities(seen, masks if has_masks else None))
    return found if found is None or policy.is_ours else probability_table(found, *mdp.action_mask.shape)


def _in_batches(policy: Policy, mdp: MDP, read: Callable[[Any, np.ndarray], Any]) -> np.ndarray | None:
    """(S, A) from `read(observations, masks)`, or None if that gives no rows."""
    space, table = mdp.observations.space, np.zeros(mdp.action_mask.shape)
    # An observation at the end of an episode need not be in the space, so it is left out.
    is_listed = isinstance(mdp.observations, ListedObservations)
    states = np.flatnonzero(mdp.reachable) if is_listed else np.arange(mdp.n_states)
    width = (
        gym.spaces.flatdim(space) if space.is_np_flattenable and not policy.is_ours else math.prod(space.shape or ())
    )
    size = max(BATCH_VALUES // width, 1)
    for batch in (states[first : first + size] for first in range(0, len(states), size)):
        rows = read(mdp.observations(batch), mdp.action_mask[batch])
        if rows is None or np.shape(rows) != (len(batch), mdp.n_actions):
            return None
        table[batch] = rows
    return table
