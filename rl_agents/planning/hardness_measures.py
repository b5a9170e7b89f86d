"""`hardness`: what makes a problem hard to learn, measured on its model."""

import math
import textwrap
from dataclasses import dataclass, fields
from itertools import islice
from typing import Any

import numpy as np

from rl_agents.planning.objectives import Discounted, Objective, Total, objective_of
from rl_agents.planning.operators import average
from rl_agents.planning.policies import reachable_by_time, uniform_policy
from rl_agents.planning.problem import Problem, read_only
from rl_agents.planning.proving.graphs import components
from rl_agents.planning.proving.policy_iteration import best_rows
from rl_agents.planning.proving.residuals import DoubleDouble, backup
from rl_agents.planning.proving.total import SolverOptions, total_optimum
from rl_agents.planning.ranges import episode_range
from rl_agents.planning.request import check_storage
from rl_agents.planning.solution import Solution
from rl_agents.planning.solving import optimum, policy_values
from rl_agents.planning.textbook.horizon import backward_induction, policy_returns
from rl_agents.planning.tuned.modified_policy_iteration import Topology, propose_values
from rl_envs import MDP
from rl_envs.extraction import checked_model
from rl_envs.rendering import markup

EXACT_DIAMETER_STATES, SOME_TARGETS = 500, 4
MAX_LOOKAHEAD, MAX_WORK = 1_000, 500_000_000  # steps, and outcomes looked at
TIED = 1e-12  # Q-values within this relative difference tie


class Measure(float):
    """A number that says whether it is "exact", "at least" or "at most" the true one, and what it predicts."""

    bound: str
    meaning: str

    @classmethod
    def of(cls, number: float, meaning: str, bound: str = "exact") -> "Measure":
        measure = cls(number)
        measure.bound, measure.meaning = bound, meaning
        return measure

    @property
    def text(self) -> str:
        return f"{self:.6g}" if self.bound == "exact" else f"{self.bound} {self:.6g}"


@dataclass(frozen=True, repr=False)
class Hardness:
    """Each field is a `Measure`. They count the states that can be reached from the start.

    Args:
        diameter: The most steps that the best route from one state to another takes, on average.
        smallest_gap: The least that an action which is not optimal loses against the best one.
        value_span: The highest optimal value minus the lowest; under the average criterion, of the bias.
        random_reward_chance: The probability that uniformly random play earns a positive reward in an episode.
        random_best_reward_chance: The probability that it earns the largest reward in an episode.
        effective_horizon: The steps of lookahead on the values of random play that give the optimum, plus the log of
            the samples needed to see it.
    """

    diameter: Measure
    smallest_gap: Measure
    value_span: Measure
    random_reward_chance: Measure
    random_best_reward_chance: Measure
    effective_horizon: Measure

    def __repr__(self) -> str:
        lines = []
        for name, measure in ((each.name, getattr(self, each.name)) for each in fields(self)):
            lines.append(f"{name}: {measure.text}")
            lines += textwrap.wrap(measure.meaning, 100, initial_indent="    ", subsequent_indent="    ")
        return "\n".join(lines)

    def _repr_html_(self) -> str:
        rows = [(name, each.text, each.meaning) for name, each in vars(self).items()]
        return markup.card("Hardness", markup.table(rows))


def hardness(
    env: Any,
    gamma: float | Objective | None = None,
    *,
    horizon: int | None = None,
    criterion: str | Objective | None = None,
) -> Hardness:
    """Measure how hard an env is to learn. Print the result to read what each number predicts.

    Args:
        env: A Gymnasium env, its id, or an `MDP`.
        gamma: The discount, from 0 to 1: a reward t steps ahead counts gamma^t times. By default 0.99, or 1 with a
            `horizon`. The objective matters for the gap, the span and the effective horizon.
        horizon: Count only the rewards of this many steps. By default there is no such limit.
        criterion: What is summed: "discounted", "total", "finite-horizon" or "average" (reward per step); or an
            `Objective`, such as `Average()`. By default it follows from `gamma` and `horizon`.
    """
    model = checked_model(env, (), None)
    return hardness_of(model.mdp, objective_of(gamma, horizon, criterion), model.time_limit)


def hardness_of(mdp: MDP, objective: Objective, time_limit: int | None) -> Hardness:
    best, steps = optimum(mdp, objective), objective.horizon or time_limit
    possible = (mdp.probabilities > 0) & np.repeat(mdp.reachable, np.diff(mdp.offsets[:: mdp.n_actions]))
    top = mdp.rewards[possible].max()
    episode = "an episode" if steps is None else f"an episode of up to {steps:,} steps"
    if top > 0:
        any_reward = f"The chance that random play earns a positive reward in {episode}. If the chance is p, "
        any_reward += "epsilon-greedy needs about 1 / p episodes to find its first reward."
    else:
        any_reward = "No reward is positive here. A learner that starts from Q = 0 is optimistic, and so explores."
    best_reward = f"The chance that random play earns the largest reward, {top:g}. If that is much harder to find than "
    best_reward += "a small reward, a learner may settle for the small one."
    return Hardness(
        _diameter(mdp),
        _smallest_gap(best),
        _value_span(best),
        Measure.of(_random_play_probability(mdp, mdp.rewards > 0, steps), any_reward),
        Measure.of(_random_play_probability(mdp, mdp.rewards >= top, steps), best_reward),
        _effective_horizon(mdp, objective if objective.horizon or objective.gamma < 1 else Discounted()),
    )


def _diameter(mdp: MDP) -> Measure:
    """One stochastic shortest path problem for each target. A large model gets a few far targets, for a lower bound."""
    meaning = "The most steps that the best route from one state to another takes on average, where an ending leads to "
    meaning += "the start. The regret bound of UCRL2 grows with it. If infinite, some mistake can never be undone."
    travel = _travel_problem(mdp)
    if components(travel, np.ones(len(travel.rewards), bool), "strong")[: np.count_nonzero(mdp.reachable)].any():
        return Measure.of(math.inf, meaning)
    count = np.count_nonzero(mdp.reachable)
    is_exact, longest, target = count <= EXACT_DIAMETER_STATES, 0.0, 0
    for turn in range(count if is_exact else SOME_TARGETS):
        arriving = travel._replace(terminated=read_only(travel.next_states == target, bool))
        steps = -total_optimum(arriving, SolverOptions(1e-8, _shortest_path_guess, 1e-12)).values.high[:count]
        steps[target] = 0.0
        longest = max(longest, float(steps.max()))
        target = turn + 1 if is_exact else int(steps.argmax())
    return Measure.of(longest, meaning, "exact" if is_exact else "at least")


def _shortest_path_guess(problem: Problem) -> np.ndarray:
    v = propose_values(problem, Topology.PLANE, 1e-6, is_guess=True)
    return best_rows(problem, backup(problem, DoubleDouble.of(v), plain_floats=True).advantage)


def _travel_problem(mdp: MDP) -> Problem:
    """On the reachable states, where each step costs 1. An ending leads to a last state, and that to the start."""
    problem = Problem.of(mdp, 1.0).restricted_to(np.flatnonzero(mdp.reachable), outside=0.0)[0]
    starts = np.flatnonzero(start := mdp.start[mdp.reachable])
    next_states = np.where(problem.terminated, problem.n_states, problem.next_states)
    return Problem(
        read_only(np.append(problem.first_row, problem.n_rows + 1), np.int64),
        read_only(np.append(problem.offsets, len(next_states) + len(starts)), np.int64),
        read_only(np.append(problem.probabilities, start[starts]), float),
        read_only(np.append(next_states, starts), np.int32),
        read_only(np.append(np.full(len(next_states), -1.0), np.zeros(len(starts))), float),
        read_only(np.zeros(len(next_states) + len(starts)), bool),
        1.0,
    )


def _smallest_gap(best: Solution) -> Measure:
    mdp = best.mdp
    is_worse = mdp.action_mask & ~best.optimal_actions & (mdp.reachable & np.isfinite(best.v))[:, None]
    with np.errstate(invalid="ignore"):
        gaps = (best.shown[:, None] - best.q)[is_worse]
    meaning = f"The least that a wrong action loses, at {best.objective}. Telling it from the best one takes about "
    return Measure.of(np.nanmin(gaps, initial=math.inf), meaning + "(noise / gap)^2 tries.")


def _value_span(best: Solution) -> Measure:
    values = best.shown[best.mdp.reachable]
    span = float(np.nanmax(values)) - float(np.nanmin(values)) if np.nanmax(values) > -np.inf else 0.0
    meaning = f"The highest {best.symbol} minus the lowest, at {best.objective}. The more the values differ, the "
    return Measure.of(span, meaning + "noisier each update is, and the more samples a learner needs.")


def _random_play_probability(mdp: MDP, wanted: np.ndarray, steps: int | None) -> float:
    """The probability that uniformly random play meets one of the wanted outcomes."""
    stopping_there = mdp.replace(rewards=1.0 * wanted, terminated=mdp.terminated | wanted)
    uniform = uniform_policy(mdp.action_mask)
    if steps is None:
        return policy_values(stopping_there, uniform, Total()).value
    return min(float(mdp.start @ policy_returns(stopping_there, uniform, 1.0, steps).mean), 1.0)


def _effective_horizon(mdp: MDP, objective: Objective) -> Measure:
    """min over k of k + log_A(1 / gap^2) (Laidlaw, Zhu, Russell and Dragan, 2024).

    Q^1 is the uniform policy's Q, and Q^(k+1) = T* Q^k. Only those k count for which every greedy policy is optimal.
    The gap is the least lead of the greedy actions where such a policy goes, as a share of the range of a return.
    """
    meaning = f"Steps of lookahead on the values of random play that give the optimum at {objective}, plus the log of "
    meaning += "the samples needed. With A actions and h here, exploring at random takes about A^h episodes."
    q, is_optimal = _uniform_and_optimal(mdp, objective)
    low, high = episode_range(mdp, objective.gamma, objective.horizon)
    max_lookahead, found = min(max(MAX_WORK // (len(q) * len(mdp.rewards)), 1), MAX_LOOKAHEAD), math.inf
    for lookahead in range(1, max_lookahead + 1):
        v = q.max(axis=2, keepdims=True)
        is_greedy = q >= v - TIED * np.abs(v)
        is_reached = _reached(mdp, is_greedy, objective.horizon)[..., None]
        if (is_optimal | ~(is_greedy & is_reached)).all():
            gap = (v - q)[is_reached & ~is_greedy].min(initial=math.inf)
            samples = 2 * math.log(max(high - low, gap) / gap, mdp.n_actions) if gap < math.inf else 0.0
            found = min(found, lookahead + samples)
        if found <= lookahead + 1:
            return Measure.of(found, meaning)
        next_v = v[..., 0] if objective.horizon is None else np.append(v[1:, :, 0], np.zeros((1, mdp.n_states)), axis=0)
        q = _backed_up(mdp, next_v, objective.gamma)
    if found < math.inf:
        return Measure.of(found, meaning, "at most")
    return Measure.of(max_lookahead + 1, meaning, "at least")


def _uniform_and_optimal(mdp: MDP, objective: Objective) -> tuple[np.ndarray, np.ndarray]:
    """The uniform policy's Q, and the optimal actions, each (times, S, A). With no horizon there is one time."""
    uniform, best = uniform_policy(mdp.action_mask), optimum(mdp, objective)
    if objective.horizon is None:
        return policy_values(mdp, uniform, objective).q[None], best.optimal_actions[None]
    check_storage(objective.horizon * uniform.size, "Q-values at each time")
    stages = islice(backward_induction(mdp, np.zeros(mdp.n_states), objective.gamma), objective.horizon)
    is_optimal = np.array([q >= v[:, None] - 2 * best.error_bound for q, v in stages][::-1])
    q, later = np.empty(is_optimal.shape), np.zeros(mdp.n_states)
    for time in reversed(range(objective.horizon)):
        q[time] = _backed_up(mdp, later[None], objective.gamma)[0]
        later = average(uniform, q[time])
    return q, is_optimal


def _backed_up(mdp: MDP, v: np.ndarray, gamma: float) -> np.ndarray:
    """`q_from_v` for each row of v."""
    next_values = (mdp.continuation_matrix @ v.T).T.reshape(len(v), *mdp.action_mask.shape)
    return np.where(mdp.action_mask, mdp.expected_rewards + gamma * next_values, -np.inf)


def _reached(mdp: MDP, choices: np.ndarray, horizon: int | None) -> np.ndarray:
    """(times, S): the states that a policy can reach with these actions. With no horizon there is one time."""
    if horizon is None:
        return mdp.reached_by(choices[0])[None]
    return np.array(list(reachable_by_time(mdp, choices)))[:-1]
