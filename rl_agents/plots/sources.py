"""Which table a picture shows of its source: an exact result, an agent, or numbers that a user has written down."""

import contextlib
from typing import Any, NamedTuple

import numpy as np

from rl_agents.adapters import Greedy, NotATable, Policy, read_q
from rl_agents.adapters.dispatch import check_is_agent
from rl_agents.adapters.greedy import greedy_rows, is_module
from rl_agents.adapters.tables import read_v, read_v_or_q, read_visits, read_with_gaps, read_written
from rl_agents.evaluation import Score
from rl_agents.evaluation.scored_env import ScoredEnv
from rl_agents.planning import Solution, Values


class StateValues(NamedTuple):
    v: np.ndarray
    label: str
    arrows: np.ndarray | None = None  # (S, A) weights


class StateTables:
    """Tables over the states of one env. What a source leaves out is NaN, or for a policy a row of zeros."""

    def __init__(self, env: Any, source: Any) -> None:
        self._env = ScoredEnv(env_for(source, env))
        self.mdp = self._env.model.mdp

    def adapted(self, agent: Any, deterministic: bool = True) -> Policy:
        return self._env.policy(agent, deterministic, self.mdp)

    def values(self, source: Any) -> StateValues:
        """The source's own V or, if it has none, its highest Q."""
        if (result := self._result(source)) is not None:
            arrows = source.shown_actions if isinstance(source, Solution) else getattr(source, "policy", None)
            return StateValues(result.shown, f"{result.symbol} at {result.objective}", _at_time_0(arrows))
        if hasattr(source, "predict") and (v := read_v(self.adapted(source), self.mdp)) is not None:
            with contextlib.suppress(NotATable):
                return StateValues(v, "the agent's V", self.policy(source))
            return StateValues(v, "the agent's V")
        is_q = hasattr(source, "predict") or isinstance(source, Greedy)
        table = self.q(source, "V") if is_q else read_v_or_q(source, self.mdp, "V")
        if table.ndim == 1:
            return StateValues(table, "V")
        q = np.where(self.mdp.action_mask, table, -np.inf)
        return StateValues(np.fmax.reduce(q, axis=1), "max Q", best_actions(q))

    def q(self, source: Any, what: str = "Q") -> np.ndarray:
        """(S, A), with -inf for unavailable actions. `what` is for messages."""
        q: np.ndarray | None
        if (result := self._result(source)) is not None:
            q = result.q
        elif not hasattr(source, "predict"):
            q = read_written(source.q if isinstance(source, Greedy) else source, self.mdp, (self.mdp.n_actions,), "Q")
        elif (q := read_q(self.adapted(source), self.mdp)) is None:
            raise ValueError(f"{type(source).__name__} has no {what}-values for this env")
        return np.where(self.mdp.action_mask, q, -np.inf)

    def visits(self, source: Any) -> np.ndarray:
        """(S, A) counts, or (S,) if they are not kept by action."""
        counts: np.ndarray | None
        if not hasattr(source, "predict"):
            counts = read_v_or_q(source.q if isinstance(source, Greedy) else source, self.mdp, "visits", True)
            counts = counts if counts.ndim == 1 else np.where(self.mdp.action_mask, counts, np.nan)
        elif (counts := read_visits(self.adapted(source), self.mdp)) is None:
            raise ValueError(f"{type(source).__name__} counts no visits; pass an array or a dict of your own counts")
        counts = np.where(np.isneginf(counts), np.nan, counts)
        if (counts < 0).any():
            raise ValueError(f"visits are counts, and cannot be {np.nanmin(counts):g}")
        return counts

    def policy(self, source: Any, deterministic: bool = True) -> np.ndarray:
        """(S, A) weights; under a horizon, those of time 0. A solution's are all of its optimal actions."""
        if isinstance(source, Greedy):
            return greedy_rows(self.q(source), self.mdp.action_mask)
        policy = self.adapted(source.policy if isinstance(source, Score) else source, deterministic)
        if (table := policy.ties_for(self.mdp)) is None and (table := read_with_gaps(policy, self.mdp)) is None:
            try:
                table = self._env.read(policy).carried_out
            except NotATable as cause:
                raise NotATable(f"this agent has no policy table, since {cause}. replay can show an episode") from None
        return _at_time_0(table)

    def _result(self, source: Any) -> Values | None:
        result = result_of(source)
        if result is not None and result.q.shape != (shape := self.mdp.action_mask.shape):
            raise ValueError(f"this result is for {result.q.shape} states and actions, but the env has {shape}")
        return result


def env_for(source: Any, env: Any) -> Any:
    """The env that is given or else the source's own: an exact result holds its model, and an agent its env."""
    if (result := result_of(source)) is None and not is_module(source):
        check_is_agent(source)
    if env is None and (env := getattr(source, "env", None) if result is None else result.mdp) is None:
        raise ValueError(f"this {type(source).__name__} does not say which env it is for; pass the env after it")
    return env


def result_of(source: Any) -> Values | None:
    """The exact values in what `solve`, `policy_values` or `evaluate` returned."""
    if getattr(source, "exact", None) is False:
        raise ValueError("a sampled score has no value for each state; the score says why it is not exact")
    return source.values if isinstance(source, Score) else source if isinstance(source, Values) else None


def best_actions(q: np.ndarray) -> np.ndarray:
    """Marks each state's highest Q-values. It marks none where all are equal, as they are before any learning."""
    is_best = (q > -np.inf) & np.isclose(q, np.fmax.reduce(q, axis=1)[:, None], rtol=1e-12, atol=0)
    return is_best & ~is_best.all(axis=1, keepdims=True)


def _at_time_0(table: Any) -> Any:
    return table[0] if table is not None and table.ndim == 3 else table
