"""From whatever a user keeps, such as an array, a dict, a function or an agent, to a table over a model's states."""

import contextlib
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from rl_agents.adapters import Greedy, NotATable, Setting, read_q
from rl_agents.adapters.critics import read_critic
from rl_agents.adapters.greedy import GreedyFunction, greedy_rows, is_module
from rl_agents.adapters.isolation import borrowed_agent
from rl_agents.adapters.policy import NoAction, WrongAnswer, detached
from rl_agents.adapters.recognising import check_is_agent
from rl_agents.adapters.written import DictPolicy
from rl_agents.evaluation import Score
from rl_agents.evaluation.scored_env import ScoredEnv
from rl_agents.planning import Solution, Values
from rl_agents.plots.coordinates import acting_states, coordinates_of
from rl_envs import MDP
from rl_envs.model.observations import StateNumbers
from rl_envs.utils.spaces import is_tuple_of_discrete


class StateValues(NamedTuple):
    v: np.ndarray
    label: str
    arrows: np.ndarray | None = None  # (S, A) weights


class Reader:
    """Reads things for the states of one env. What they say nothing about is NaN, or for a policy a row of zeros."""

    def __init__(self, env: Any, source: Any = None) -> None:
        """With no `env`, `source` has to bring one."""
        if source is not None and result_of(source) is None and not is_module(source):
            check_is_agent(source)
        self.env = env_of(source) if env is None else env
        self._subject = ScoredEnv(self.env)
        self.mdp: MDP = self._subject.model.mdp
        self._setting = Setting(self._subject.env.observation_space, self._subject.env.action_space, mdp=self.mdp)
        self._one_action = replace(self._setting, action_space=spaces.Discrete(1))  # V is read like such a Q

    def values(self, source: Any) -> StateValues:
        if (result := self._result(source)) is not None:
            arrows = source.shown_actions if isinstance(source, Solution) else getattr(source, "policy", None)
            return StateValues(result.shown, f"{result.symbol} at {result.objective}", _at_time_0(arrows))
        if hasattr(source, "predict"):
            v = self._own_values(source)
            if v is not None:
                with contextlib.suppress(NotATable):
                    return StateValues(v, "the agent's V", self.policy(source))
                return StateValues(v, "the agent's V")
        elif not isinstance(source, Greedy) and (v := self._written_values(source)) is not None:
            return StateValues(v, "V")
        q = self.q(source, "V")
        return StateValues(np.fmax.reduce(q, axis=1), "max Q", best_actions(q))

    def q(self, source: Any, what: str = "Q") -> np.ndarray:
        """(S, A), with -inf for unavailable actions. `what` is for messages."""
        q: np.ndarray | None
        if (result := self._result(source)) is not None:
            q = result.q
        elif hasattr(source, "predict"):
            if (q := self.own_q(source)) is None:
                raise ValueError(f"{type(source).__name__} has no {what}-values for this env")
        else:
            source = _unwrapped(source)
            if isinstance(source, Mapping) or callable(source):
                q = self._asked(source, self._setting)
            elif (q := self._table(source, self.mdp.n_actions)) is None:
                raise self._wrong_shape(what, source)
        return np.where(self.mdp.action_mask, q, -np.inf)

    def visits(self, source: Any) -> np.ndarray:
        """(S, A) counts, or (S,) if they are not kept by action."""
        counts = self.own_visits(source)
        if counts is None and hasattr(source, "predict"):
            raise ValueError(f"{type(source).__name__} counts no visits; pass an array or a dict of your own counts")
        if counts is None:
            is_by_pair = isinstance(source, Mapping) and not self._has_observations_as_keys(source)
            counts = None if is_by_pair else self._written_values(source)
            counts = self.q(source, "visits") if counts is None else counts
        counts = np.where(np.isneginf(counts), np.nan, counts)
        if (counts < 0).any():
            raise ValueError(f"visits are counts, and cannot be {np.nanmin(counts):g}")
        return counts

    def own_q(self, agent: Any) -> np.ndarray | None:
        """An agent's Q, if it has one."""
        return read_q(self._subject.policy(agent, True, self.mdp), self.mdp)

    def own_visits(self, agent: Any) -> np.ndarray | None:
        """An agent's counts, if it keeps any."""
        counts = getattr(agent, "state_visits", getattr(agent, "visits", None))
        if counts is None:
            return None
        return self.by_rows(agent, counts) if isinstance(counts, np.ndarray) else self.visits(counts)

    def policy(self, source: Any, deterministic: bool = True) -> np.ndarray:
        """(S, A) weights; under a horizon, those of time 0. A solution's are all of its optimal actions."""
        if (written := self.written_policy(source)) is not None:
            return written
        policy = self._subject.policy(source.policy if isinstance(source, Score) else source, deterministic, self.mdp)
        ties = policy.ties_for(self.mdp)
        try:
            return _at_time_0(self._subject.read(policy).carried_out if ties is None else ties)
        except NotATable as cause:
            raise NotATable(f"this agent has no policy table, since {cause}. replay can show an episode") from None

    def written_policy(self, source: Any) -> np.ndarray | None:
        """Of the forms that `evaluate` does not take: one with gaps, or a table that is shaped like the picture."""
        if isinstance(source, Greedy):
            return greedy_rows(self.q(source), self.mdp.action_mask)
        if isinstance(source, Mapping):
            policy, mdp = DictPolicy(dict(source), self._setting), self.mdp
            table = self._choices(policy, lambda state: policy.answer(mdp.observations[state], None, None, True)[0])
            policy.check_was_consulted()
            return table
        if isinstance(source, np.ndarray | list | tuple) and len(source) != self.mdp.n_states:
            for tail in (), (self.mdp.n_actions,):
                if np.ndim(source) > 1 + len(tail) and (answers := self._table(source, *tail)) is not None:
                    return self._choices(DictPolicy({}, self._setting), answers.__getitem__)
        return None

    def _choices(self, policy: DictPolicy, answer_in: Callable[[int], Any]) -> np.ndarray:
        table = np.zeros(self.mdp.action_mask.shape)
        for state in acting_states(self.mdp).tolist():
            try:
                choice = policy.choice(answer_in(state), self.mdp.observations[state])
            except NoAction:
                continue
            except WrongAnswer as error:
                raise ValueError(f"{error}. If these are Q-values, pass Greedy(q)") from None
            table[state] = np.arange(self.mdp.n_actions) == choice if isinstance(choice, int) else choice
        return table

    def _result(self, source: Any) -> Values | None:
        result = result_of(source)
        if result is not None and result.q.shape != (shape := self.mdp.action_mask.shape):
            raise ValueError(f"this result is for {result.q.shape} states and actions, but the env has {shape}")
        return result

    def _own_values(self, agent: Any) -> np.ndarray | None:
        """A critic's, or those of an agent that evaluates a policy, whose V is not the max of its Q."""
        policy = self._subject.policy(agent, True, self.mdp)
        if isinstance(v := getattr(agent, "v", None), np.ndarray):
            return self.by_rows(agent, v)
        with borrowed_agent(policy, 0):
            return self._spread(lambda states: policy.state_values(self.mdp.observations(states)))

    def by_rows(self, agent: Any, table: np.ndarray) -> Any:
        """One of an agent's tables, whose rows may be in the order in which it met the observations."""
        if hasattr(agent, "rows"):
            self._subject.policy(agent, True, self.mdp)  # refuses an agent that is for other spaces
            return self._spread(lambda states: table[agent.rows(self.mdp.observations(states))])
        by_state = self._table(table)
        return self._table(table, self.mdp.n_actions) if by_state is None else by_state

    def _spread(self, read: Callable[[np.ndarray], Any]) -> np.ndarray | None:
        states = acting_states(self.mdp)
        return None if (rows := read(states)) is None else self._placed(states, rows)

    def _placed(self, states: np.ndarray, rows: np.ndarray) -> np.ndarray:
        table = np.full((self.mdp.n_states, *rows.shape[1:]), np.nan)
        table[states] = rows
        return table

    def _written_values(self, source: Any) -> np.ndarray | None:
        """(S,) numbers, or None if there seem to be several for a state."""
        source = _unwrapped(source)
        if isinstance(source, Mapping):
            if any(isinstance(each, Mapping) or np.size(detached(each)) != 1 for each in source.values()):
                return None
            try:
                return self._asked({key: [detached(each)] for key, each in source.items()}, self._one_action)[:, 0]
            except ValueError as error:
                raise ValueError(f"{error}. If they are (observation, action), pass Greedy(q)") from None
        if is_module(getattr(source, "__self__", None)):
            return read_critic(source, self.mdp)
        if not callable(source):
            column = self._table(source, 1)
            return self._table(source) if column is None else column[:, 0]
        try:
            return self._asked(source, self._one_action)[:, 0]
        except WrongAnswer:
            return None

    def _has_observations_as_keys(self, entries: Mapping[Any, Any]) -> bool:
        try:
            self._asked({key: [0] for key in entries}, self._one_action)
        except ValueError:
            return False
        return True

    def _asked(self, q: Any, setting: Setting) -> np.ndarray:
        """A plain copy of a dict has no default, so the states that it lacks stay blank."""
        policy, mdp = GreedyFunction(Greedy(dict(q) if isinstance(q, Mapping) else q), setting), self.mdp
        with borrowed_agent(policy, 0):
            if isinstance(mdp.observations, StateNumbers):  # a table may cover cells that no episode reaches
                states = acting_states(mdp)
                table = self._placed(states, policy.q_values(mdp.observations(states)).reshape(-1, policy.n_actions))
            else:
                table = policy.q_table_for(mdp)
            policy.check_was_consulted()
        return table

    def _table(self, given: Any, *tail: int) -> np.ndarray | None:
        """An array as (S, *tail), or None if it has none of the shapes that fit."""
        try:
            array = np.asarray(detached(given), float)
        except (TypeError, ValueError) as error:
            raise ValueError(f"this {type(given).__name__} is not a table of numbers: {error}") from None
        if array.shape == (self.mdp.n_states, *tail):
            return array
        for shape, states, index in self._indexings():
            if array.shape == (*shape, *tail):
                return self._placed(states, array[index])
        return None

    def _indexings(self) -> list[tuple[tuple[int, ...], np.ndarray, Any]]:
        """The other shapes that a table may have, each with its states and their places in it."""
        mdp, space, found = self.mdp, self.mdp.observations.space, list[Any]()
        if mdp.grid is not None:
            cells = np.arange(mdp.grid.size)
            found += [(mdp.grid.shape, cells, np.divmod(cells, mdp.grid.shape[1])), (cells.shape, cells, cells)]
        elif (points := coordinates_of(mdp)) is not None:
            found.append((points.shape, points.states, points.ranks))
        if isinstance(space, spaces.MultiDiscrete) and len(space.shape) == 1:
            parts: list[Any] = [space[at] for at in range(len(space))]
        else:
            parts = list(space) if is_tuple_of_discrete(space) else [space] * isinstance(space, spaces.Discrete)
        if parts and not isinstance(mdp.observations, StateNumbers):
            states = acting_states(mdp)
            seen = np.array([mdp.observations[state] for state in states], int).reshape(len(states), len(parts))
            index = tuple((seen - [part.start for part in parts]).T)
            found.insert(0, (tuple(int(part.n) for part in parts), states, index))
        return found

    def _wrong_shape(self, what: str, given: Any) -> ValueError:
        tail = () if what == "V" else (self.mdp.n_actions,)
        shapes = dict.fromkeys([(self.mdp.n_states,), *(each[0] for each in self._indexings())])
        choices = " or ".join(str((*shape, *tail)) for shape in shapes)
        return ValueError(f"{what} must have shape {choices}, not {np.shape(detached(given))}")


def env_of(source: Any) -> Any:
    """An exact result holds its model, and an agent its env."""
    result = result_of(source)
    if (env := getattr(source, "env", None) if result is None else result.mdp) is None:
        raise ValueError(f"this {type(source).__name__} does not say which env it is for; pass the env after it")
    return env


def result_of(source: Any) -> Values | None:
    """The exact values in what `solve`, `policy_values` or `evaluate` returned."""
    if getattr(source, "exact", None) is False:
        raise ValueError("a sampled score has no value for each state; the score says why it is not exact")
    return source.values if isinstance(source, Score) else source if isinstance(source, Values) else None


def best_actions(q: np.ndarray) -> np.ndarray:
    """Each state's highest Q-values. None is marked where all are equal, as they are before any learning."""
    is_best = (q > -np.inf) & np.isclose(q, np.fmax.reduce(q, axis=1)[:, None], rtol=1e-12, atol=0)
    return is_best & ~is_best.all(axis=1, keepdims=True)


def _unwrapped(source: Any) -> Any:
    """A pandas Series counts as a dict, since its index need not be in order."""
    source = source.q if isinstance(source, Greedy) else source
    return source.to_dict() if hasattr(source, "to_dict") and np.ndim(source) == 1 else source


def _at_time_0(table: Any) -> Any:
    return table[0] if table is not None and table.ndim == 3 else table
