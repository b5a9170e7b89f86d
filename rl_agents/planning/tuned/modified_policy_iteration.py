"""The fast path of `method="auto"`: modified policy iteration, arranged to suit the model's structure.

It only proposes values. The caller proves their accuracy, so nothing here can make an answer wrong.
"""

from collections.abc import Callable
from enum import IntEnum

import numpy as np

from rl_agents.planning.problem import Problem
from rl_agents.planning.proving.linear_system import SMALL_STATES
from rl_agents.planning.proving.policy_iteration import best_rows, last_of, policy_iteration
from rl_agents.planning.proving.residuals import Precise, backup
from rl_agents.planning.tuned import kernels, layout

OnRounds = Callable[[np.ndarray], None]  # gets their residuals
TINY_STATES, FEW_STATES = 32, 100
PROBE_DEPTH, PROBE_STATES, LINE_STATES = 6, 1_000, 15
LINE_SWEEPS, SOME_SWEEPS, GUESS_SWEEPS, MOST_SWEEPS = 100, 1_000, 5_000, 20_000
DARING = 0.75
OUTCOMES_PER_CALL = 200_000_000  # Ctrl-C and the progress display wait for a call


class Shape(IntEnum):
    FEW = 0  # states, so that elimination is quicker than sweeps
    LINE = 1  # or tree
    PLANE = 2
    WELL_MIXED = 3


def shape_of(problem: Problem) -> Shape:
    if (n_states := problem.n_states) <= TINY_STATES:
        return Shape.FEW
    enough = min(PROBE_STATES, int(0.8 * n_states))
    if (near := layout.neighbourhood(problem, PROBE_DEPTH, enough)) >= enough:
        return Shape.WELL_MIXED
    return Shape.FEW if n_states <= FEW_STATES else Shape.LINE if near <= LINE_STATES else Shape.PLANE


def estimate(
    problem: Problem, shape: Shape, target: float, on_rounds: OnRounds = lambda residuals: None, is_guess: bool = False
) -> np.ndarray:
    """Values whose Bellman residual should be within `target`, unless policy iteration had better take over.

    At gamma 1 every step must cost something. A guess gets fewer sweeps, and no boosts: near gamma 1, a region that
    has overshot stays too high for very long, and its greedy policy never leaves.
    """
    if shape == Shape.FEW and problem.gamma < 1:
        values, residuals = kernels.by_elimination(problem)
        on_rounds(residuals)
        return values
    sweeps = min(max(problem.n_states, SOME_SWEEPS), GUESS_SWEEPS if is_guess else MOST_SWEEPS)
    budget = LINE_SWEEPS if shape == Shape.LINE else sweeps, max(OUTCOMES_PER_CALL // len(problem.rewards), 1)
    if shape == Shape.WELL_MIXED:
        return _all_at_once(problem, target, budget, on_rounds)
    return _outward_from_goals(problem, target, budget, on_rounds, 0.0 if is_guess else DARING)


def patient_guess(problem: Problem) -> np.ndarray | None:
    """The rows that are best at a gamma near 1. On a large or long model, starting there saves many rounds."""
    shape = shape_of(problem)
    if problem.n_states <= SMALL_STATES and not (shape == Shape.LINE and not problem.terminated.any()):
        return None
    discounted = problem._replace(gamma=1 - min(1e-6, 0.01 / problem.n_states))
    target = 1e-12 * float(np.abs(problem.rewards).max())
    v = estimate(discounted, shape, target, is_guess=True)
    rows = best_rows(discounted, backup(discounted, Precise.of(v)).advantage)
    return last_of(policy_iteration(discounted, rows, leaps=True)).rows if shape == Shape.LINE else rows


def _all_at_once(problem: Problem, target: float, budget: tuple[int, int], on_rounds: OnRounds) -> np.ndarray:
    (sweeps, per_call), (model, policy) = budget, layout.as_it_is(problem)
    model, policy, values = layout.Packed(*model), layout.Policy(*policy), np.zeros(problem.n_states)
    shift = 0.0 if problem.terminated.any() or problem.gamma == 1 else problem.gamma / (1 - problem.gamma)
    while sweeps > 0:
        residuals, spent, is_done = kernels.jacobi_rounds(model, policy, values, shift, target, min(sweeps, per_call))
        on_rounds(residuals)
        sweeps = 0 if is_done else sweeps - spent
    return values


def _outward_from_goals(
    problem: Problem, target: float, budget: tuple[int, int], on_rounds: OnRounds, daring: float
) -> np.ndarray:
    (sweeps, per_call), (order, first, model, policy, blocks) = budget, layout.from_the_goals(problem)
    model, policy, blocks = layout.Packed(*model), layout.Policy(*policy), layout.Blocks(*blocks)
    values, boosts, pace = np.full(problem.n_states, first), np.ones(problem.n_states), np.array([daring, np.inf, 0.0])
    while sweeps > 0:
        residuals, spent = kernels.gauss_seidel_rounds(
            model, policy, blocks, values, boosts, pace, first, target, min(sweeps, per_call)
        )
        on_rounds(residuals)
        sweeps = sweeps - spent if spent else 0
    values[order] = values.copy()
    return values
