"""Tabular agents that learn Q of a given policy."""

from typing import Any

import numpy as np
from pydantic import Field

from rl_agents.adapters import Setting, as_policy
from rl_agents.adapters.isolation import borrowed_agent
from rl_agents.algorithms.tabular.base import TabularAgent
from rl_agents.core.action_selection import sample
from rl_agents.core.numbering import ByArrival, ByDigits
from rl_agents.evaluation import policy_of
from rl_agents.planning import policy_values
from rl_agents.planning.policies import probability_table, redirected, uniform_policy
from rl_agents.training.configs import TableConfig
from rl_envs import MDP, NoExactModel, get_mdp
from rl_envs.model.observations import StateNumbers

POLICIES = ("policy", "behaviour")
MAX_ASKED = 1_000_000  # observations


class Predictor(TabularAgent):
    """Learns Q of `policy` while acting by `behaviour`. `predict` follows `policy`. Both are kept as (S, A) tables."""

    class Config(TableConfig):
        policy: Any = Field(
            "uniform",
            description='The policy whose values are learnt: "uniform", one action, or anything `evaluate` takes.',
        )
        behaviour: Any = Field(
            None, description="The policy that chooses the actions, in the same forms. By default `policy` itself."
        )

    policy: Any
    behaviour: np.ndarray | None
    not_saved, evaluates_policy = ("acting",), True

    def init(self) -> None:
        self.policy = "uniform" if self.policy is None else self.policy  # assigning turns it into a table
        self.behaviour = self.behaviour
        self.before_learning()

    def before_learning(self) -> None:
        self.acting = self.policy if self.behaviour is None else self.behaviour

    def act(self, state: int, time: int) -> int:
        self.rng.random()  # the draw on whether to explore, which every tabular agent makes
        return sample(self.acting, state, self.rng.random())

    def action_probabilities(self, observations: Any, deterministic: bool = False) -> np.ndarray:
        return self.policy[self.rows(observations)]

    @property
    def v(self) -> np.ndarray:
        """The policy's value in each state, from `q`."""
        return (self.policy * np.where(self.policy > 0, self.q, 0.0)).sum(axis=1)

    def true_q(self, mdp: MDP) -> np.ndarray:
        return policy_values(mdp, self.policy[self._rows_of(mdp)], self.gamma).q

    def __setattr__(self, name: str, value: Any) -> None:
        super().__setattr__(name, self._table(value) if name in POLICIES and value is not None else value)

    def _look_at(self, spaces: Any) -> None:
        super()._look_at(spaces)
        if isinstance(self.numbering, ByArrival) and not all(_is_fixed(vars(self)[name]) for name in POLICIES):
            self._rows_of(get_mdp(self.env))  # a policy can only be asked about observations that are known
            self.numbering.size = max(self.numbering.size, len(self.numbering.rows))

    def _build(self) -> None:
        vars(self).pop("acting", None)  # until `init` has made the tables for these rows
        super()._build()

    def _table(self, policy: Any) -> np.ndarray:
        if isinstance(policy, str):
            if policy != "uniform":
                raise ValueError(f'the only policy with a name is "uniform", not {policy!r}')
            policy = uniform_policy(self.available)
        elif isinstance(policy, int | np.integer):
            policy = np.full(len(self.q), policy - self.action_space.start)
        elif _is_fixed(policy) and isinstance(self.numbering, ByArrival) and np.ndim(policy) == 2 and self.env:
            policy = np.pad(policy, ((0, max(len(self.q) - len(policy), 0)), (0, 0)), "edge")  # the table has grown
        elif not _is_fixed(policy) or (self.env is not None and not self.available.all()):
            policy = self._asked(policy)
        return redirected(self._checked(probability_table(policy, *self.q.shape)), self.available)

    def _checked(self, table: np.ndarray) -> np.ndarray:
        """A row may be empty. It is an error to reach it: at once if there is a model, and else when that happens."""
        if (is_silent := ~table.any(axis=1)).any() and self.env is not None and self.observation_space.shape == ():
            try:
                policy_of(table, self.env)
            except NoExactModel:
                return table
            table[is_silent] = uniform_policy(self.available)[is_silent]
        return table

    def _asked(self, agent: Any) -> np.ndarray:
        if self.env is None and not isinstance(self.numbering, ByDigits):
            raise ValueError(f"with these observations, {type(self).__name__} needs the env to write out this policy")
        if self.discretiser is not None:
            raise ValueError("with a discretiser, give the policy as an array with a row for each cell")
        table = np.zeros(self.q.shape)
        try:
            mdp = get_mdp(self.env)
        except NoExactModel:
            if _is_fixed(agent):
                return agent
            if not isinstance(self.numbering, ByDigits) or len(table) > MAX_ASKED:
                raise
            policy = as_policy(agent, Setting(self.observation_space, self.action_space))
            with borrowed_agent(policy, 0):
                for row, observation in enumerate(self.numbering.observations()):
                    _fill(table[row], policy, observation)
            return table
        if isinstance(mdp.observations, StateNumbers):
            return policy_of(agent, self.env)
        if _is_fixed(agent):
            return agent
        states = np.flatnonzero(mdp.reachable)
        rows, by_state = self.numbering.many(mdp.observations(states)), policy_of(agent, self.env)[states]
        table[:] = uniform_policy(self.available)  # for the last observations of episodes
        table[rows] = np.where(by_state.any(axis=1, keepdims=True), by_state, table[rows])
        if (table[rows] != by_state)[by_state.any(axis=1)].any():
            raise ValueError(
                "the policy acts differently in states that look alike, so it has no table of observations"
            )
        return table

    def _set_masks(self, states: Any, masks: np.ndarray) -> None:
        super()._set_masks(states, masks)
        for table in (self.policy, self.acting) if "acting" in vars(self) else ():
            is_uniform = (np.ptp(table[states], axis=-1, keepdims=True) == 0) & table[states].any(
                axis=-1, keepdims=True
            )
            table[states] = np.where(is_uniform, uniform_policy(masks), redirected(table[states], masks))


def _is_fixed(policy: Any) -> bool:
    """Whether it is written for the table's rows."""
    return policy is None or isinstance(policy, str | int | np.integer | np.ndarray | list | tuple)


def _fill(row: np.ndarray, policy: Any, observation: Any) -> None:
    try:
        choice = policy.choice(policy.memoryless_answer(observation, None, False), observation)
    except (LookupError, ValueError, ArithmeticError):
        return  # the space holds observations that never occur
    row[:] = np.arange(len(row)) == choice if isinstance(choice, int) else choice
