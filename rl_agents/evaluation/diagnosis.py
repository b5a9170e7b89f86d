"""`diagnose`: where an agent's regret comes from."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from rl_agents.adapters import objective_for, read_q
from rl_agents.evaluation.score import regret_of
from rl_agents.evaluation.scored_env import read_agent
from rl_agents.planning import Objective, Solution, optimum
from rl_agents.planning.objectives.objective import RegretSplit
from rl_agents.planning.operators import average
from rl_agents.planning.policies import carried_out
from rl_agents.planning.request import Request
from rl_envs.model import MDP
from rl_envs.model.grid import ARROWS
from rl_envs.rendering import markup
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
    time: int | None = None  # under a horizon, the step at which it loses most


@dataclass(frozen=True, eq=False, repr=False)
class Diagnosis:
    """What `diagnose` returns. regret = sum over s of occupancy(s) gap(s), by the performance difference lemma.

    Args:
        optimum: The `Solution` that the agent is measured against.
        regret: The optimal value from the start minus the agent's.
        split: The arrays behind `occupancy`, `gaps` and `policy`.
        q_errors: (S, A): the agent's Q minus Q*, 0 where unavailable or final; None if it has no such Q.
    """

    optimum: Solution
    regret: float
    split: RegretSplit
    q_errors: np.ndarray | None

    @property
    def policy(self) -> np.ndarray:
        """(S, A) probabilities; of a policy that depends on the time, their mean over its visits."""
        return self.split.policy

    @property
    def occupancy(self) -> np.ndarray:
        """Expected discounted visits to each state. Under the average criterion, a recurrent state's share of steps."""
        return self.split.occupancy

    @property
    def gaps(self) -> np.ndarray:
        """V*(s) - Q*(s, the agent's action)"""
        return self.split.gaps.sum(axis=1)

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
        """The costliest wrong decisions, worst first.

        Args:
            count: The most states to list.
        """
        mdp, parts, (_, losses, _, best_actions, times) = self.optimum.mdp, self.state_regret, self.split
        names, gaps = [printable(label) for label in mdp.action_names], self.gaps
        mistakes = []
        for state in np.argsort(-parts, kind="stable")[: min(count, np.count_nonzero(parts))].tolist():
            actions = names[losses[state].argmax()], names[best_actions[state]]
            figures = float(self.occupancy[state]), float(gaps[state]), float(parts[state])
            time = None if times is None else int(times[state])
            mistakes.append(Mistake(state, printable(mdp.name_of(state)), *actions, *figures, time))
        return mistakes

    def __repr__(self) -> str:
        objective, best = self.optimum.objective, self.optimum.value
        lines = [f"Regret {self.regret:.4g} of an optimal {objective.measure} of {best:.4g}, at {objective}"]
        for each in self.mistakes(5):
            when = "" if each.time is None else f", most of all at time {each.time}"
            lines.append(
                f"  {each.regret:.4g} lost in {each.place}{when}: takes {each.action}, not {each.best_action} "
                f"(gap {each.gap:.3g} x {each.occupancy:.3g} {objective.visits})"
            )
        if self.q_errors is not None:
            lines.append(f"Q against Q*: largest error {self.q_error:.3g}, overestimation {self.overestimation:+.3g}")
        return "\n".join(lines)

    def _repr_html_(self) -> str:
        objective = self.optimum.objective
        rows = [("regret", self.regret, f"What the agent loses of the optimal {self.optimum.value:.6g}.")]
        if self.q_error is not None and self.overestimation is not None:
            rows.append(("q_error", self.q_error, "The largest error of its Q-values, in the states that it visits."))
            rows.append(("overestimation", self.overestimation, "The mean of Q - Q* over its own decisions."))
        return markup.card(f"Diagnosis at {objective}", markup.table(rows), self._mistakes_html(), self._map_html())

    def _mistakes_html(self) -> str:
        rows = []
        for each in self.mistakes(5):
            place = each.place + ("" if each.time is None else f", most of all at time {each.time}")
            rows.append((place, each.action, each.best_action, each.gap, each.occupancy, each.regret))
        if not rows:
            return markup.note("No decision loses anything.")
        legend = "The costliest decisions. Each loses its gap, the cost of one visit, times its occupancy, "
        legend += "which is how often the agent is there (with a discount, later visits count less)."
        return markup.table(rows, ("where", "takes", "best", "gap", "occupancy", "lost")) + markup.note(legend)

    def _map_html(self) -> str:
        grid, directions = self.optimum.small_grid, self.optimum.mdp.directions
        if grid is None:
            return ""
        arrows = ["".join(ARROWS[directions[each]] for each in np.flatnonzero(row)) for row in self.policy[: grid.size]]
        legend = "Each cell shows the regret that arises there, and the agent's actions."
        return markup.grid_table(grid, self.state_regret[: grid.size], arrows) + markup.note(legend)


def diagnose(
    agent: Any,
    env: Any,
    gamma: float | Objective | None = None,
    *,
    horizon: int | None = None,
    criterion: str | Objective | None = None,
    deterministic: bool = True,
) -> Diagnosis:
    """Split an agent's regret over the states, to show which decisions cost the most.

    Args:
        agent: An agent of ours, an SB3 model, a policy as a table, dict or function, or anything else that `evaluate`
            takes.
        env: A Gymnasium env with a finite model, its id, or an `MDP`.
        gamma: The discount, from 0 to 1: a reward t steps ahead counts gamma^t times. By default the agent's own, or
            else 0.99; with a `horizon`, 1.
        horizon: Count only the rewards of this many steps. By default the agent's own, if it has one.
        criterion: What is summed: "discounted", "total", "finite-horizon" or "average" (reward per step); or an
            `Objective`, such as `Average()`. By default it follows from `gamma` and `horizon`.
        deterministic: Use the agent's greedy action or, if False, the probabilities that its `predict` samples from.
    """
    objective = objective_for(agent, gamma, horizon, criterion)
    policy, policy_table = read_agent(agent, env, deterministic, objective.horizon)
    mdp = policy_table.model.mdp
    return diagnose_tables(mdp, objective, policy_table.carried_out, read_q(policy, mdp))


def diagnose_tables(mdp: MDP, objective: Objective, policy: np.ndarray, q: np.ndarray | None) -> Diagnosis:
    policy = objective.checked_policy(policy)
    best, table = optimum(mdp, objective), carried_out(mdp, policy)
    split, acts = objective.split_regret(best, table), policy.reshape(-1, *best.q.shape).sum(axis=(0, 2))[:, None] > 0
    # Rounding would leave a trace of occupancy, and so false mistakes, in states that the policy never reaches.
    occupancy = split.occupancy * mdp.reached_by(split.policy * acts)
    split = split._replace(occupancy=occupancy, gaps=np.where(acts, split.gaps, 0.0), policy=split.policy * acts)
    q_errors, own = None, objective.values(mdp, table, Request("direct"))
    if q is not None and objective.has_plain_q:
        with np.errstate(invalid="ignore"):
            q_errors = np.where(np.isfinite(best.q) & ~mdp.absorbing[:, None] & acts & np.isfinite(q), q - best.q, 0.0)
    # A difference within the error bounds counts as regret only if some action is known to be worse.
    is_real = split.gaps[occupancy > 0].any() or best.value - own.value > 2 * (best.error_bound + own.error_bound)
    regret = regret_of(own.value, best.value, np.inf) if is_real else 0.0
    return Diagnosis(best, regret, split, q_errors)
