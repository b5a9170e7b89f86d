"""`diagnose`: where an agent's regret comes from."""

import html
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from rl_agents.adapters import gamma_of, read_q
from rl_agents.evaluation.subjects import read_agent
from rl_agents.planning import PlanningError, Solution, optimum, policy_values
from rl_agents.planning.operators import average
from rl_agents.planning.policies import carried_out
from rl_agents.planning.problem import Problem
from rl_agents.planning.proving.graphs import paths_to
from rl_agents.planning.proving.linear import linear_solver
from rl_envs.model import MDP
from rl_envs.model.checks import check_number
from rl_envs.rendering.text import printable


class Mistake(NamedTuple):
    """A state in which the agent loses value. `regret` is `occupancy` times `gap`."""

    state: int
    place: str
    action: str  # the one that loses most
    best_action: str
    occupancy: float
    gap: float
    regret: float


@dataclass(frozen=True, eq=False, repr=False)
class Diagnosis:
    """regret = sum over s of occupancy(s) gap(s), by the performance difference lemma."""

    optimum: Solution
    policy: np.ndarray  # (S, A)
    regret: float
    occupancy: np.ndarray  # expected discounted visits to each state
    gaps: np.ndarray  # V*(s) - Q*(s, the agent's action)
    q_errors: np.ndarray | None  # the agent's Q minus Q*, 0 where unavailable or final; None if it has no Q

    @property
    def state_regret(self) -> np.ndarray:
        """Each state's part of the regret."""
        return self.occupancy * np.where(self.occupancy > 0, self.gaps, 0.0)

    @property
    def q_error(self) -> float | None:
        """The largest |Q - Q*| in the states that the agent's policy visits."""
        return None if self.q_errors is None else float(np.abs(self.q_errors[self.occupancy > 0]).max())

    @property
    def overestimation(self) -> float | None:
        """The mean of Q - Q* over the agent's own decisions, weighted by occupancy."""
        if self.q_errors is None:
            return None
        return float(np.average(average(self.policy, self.q_errors), weights=self.occupancy))

    def mistakes(self, count: int = 10) -> list[Mistake]:
        """The costliest wrong decisions, worst first."""
        mdp, best, parts = self.optimum.mdp, self.optimum, self.state_regret
        names = [printable(label) for label in mdp.action_names]
        found = []
        for state in np.argsort(-parts, kind="stable")[: min(count, np.count_nonzero(parts))].tolist():
            taken = np.flatnonzero(self.policy[state])
            worst = taken[(self.policy[state, taken] * (best.v[state] - best.q[state, taken])).argmax()]
            figures = (float(each[state]) for each in (self.occupancy, self.gaps, parts))
            found.append(
                Mistake(state, printable(mdp.name_of(state)), names[worst], names[best.policy[state]], *figures)
            )
        return found

    def __repr__(self) -> str:
        lines = [
            f"Regret {self.regret:.4g} of an optimal value of {self.optimum.value:.4g}, at gamma {self.optimum.gamma}"
        ]
        lines += [
            f"  {each.regret:.4g} lost in {each.place}: takes {each.action}, not {each.best_action} "
            f"(gap {each.gap:.3g} x {each.occupancy:.3g} discounted visits)"
            for each in self.mistakes(5)
        ]
        if self.q_errors is not None:
            lines.append(f"Q against Q*: largest error {self.q_error:.3g}, overestimation {self.overestimation:+.3g}")
        return "\n".join(lines)

    def _repr_html_(self) -> str:
        return f"<pre style='font-family: monospace'>{html.escape(repr(self))}</pre>"


def diagnose(agent: Any, env: Any, gamma: float | None = None, *, deterministic: bool = True) -> Diagnosis:
    """Split an agent's regret over the states. It takes the same agents as `evaluate`, on envs with a finite model."""
    policy, reading = read_agent(agent, env, deterministic)
    mdp = reading.model.mdp
    return diagnose_tables(mdp, gamma_of(agent, gamma), reading.carried_out, read_q(policy, mdp))


def diagnose_tables(mdp: MDP, gamma: float, policy: np.ndarray, q: np.ndarray | None) -> Diagnosis:
    best = optimum(mdp, check_number("gamma", gamma, 0, 1))
    # Rounding would leave a trace of occupancy, and so false mistakes, in states that the policy never reaches.
    occupancy = _occupancy(mdp, best.gamma, carried_out(mdp, policy)) * mdp.reached_by(policy)
    with np.errstate(invalid="ignore"):
        gaps = average(policy, np.where(best.optimal_actions, 0.0, best.v[:, None] - best.q))
        counted = np.isfinite(best.q) & ~mdp.absorbing[:, None] & policy.any(axis=1, keepdims=True)
        q_errors = None if q is None else np.where(counted & np.isfinite(q), q - best.q, 0.0)
    regret = max(best.value - policy_values(mdp, policy, gamma).value, 0.0) if gaps[occupancy > 0].any() else 0.0
    return Diagnosis(best, policy, regret, occupancy, gaps, q_errors)


def _occupancy(mdp: MDP, gamma: float, policy: np.ndarray) -> np.ndarray:
    """d = start + gamma P^T d"""
    problem, weights = Problem.of(mdp, gamma), policy.ravel()
    if gamma == 1:
        ends = paths_to(problem, weights > 0, mdp.absorbing.copy(), or_end=True)[0]
        endless = paths_to(problem, weights > 0, ~ends)[0]
        if (stuck := endless & (mdp.start > 0)).any():
            raise PlanningError(
                f"from {mdp.name_of(stuck.argmax())} the policy may never end, so at gamma 1 its visits are infinite. "
                "Diagnose it with gamma < 1"
            )
        rows = np.flatnonzero((weights > 0) & ~(endless | mdp.absorbing)[problem.owners()])
        problem, origin = problem.regrouped(rows, problem.owners()[rows], stops=endless | mdp.absorbing)
        weights = np.where(origin < 0, 1.0, weights[origin])
    return linear_solver(problem, weights, transposed=True)(mdp.start.copy()).clip(min=0)
