"""Modified policy iteration, arranged to suit the model's topology.

The topology is guessed from how many states lie within a few steps of a typical one. A well-mixed model gets Jacobi
sweeps, which converge fast there. In a line or a plane values have far to travel, so those get Gauss-Seidel sweeps
outward from the goals. A tiny discounted one is solved by elimination. The caller proves the accuracy of the result, so
nothing here can make an answer wrong.
"""

from collections.abc import Callable
from enum import IntEnum

import numpy as np

from rl_agents.planning.problem import Problem
from rl_agents.planning.proving.linear_system import SMALL_STATES
from rl_agents.planning.proving.policy_iteration import best_rows, last_of, policy_iteration
from rl_agents.planning.proving.residuals import DoubleDouble, backup
from rl_agents.planning.tuned import kernels, layout

OnRounds = Callable[[np.ndarray], None]  # is given the residuals of the latest rounds
TINY_STATES, FEW_STATES = 32, 100
PROBE_DEPTH, PROBE_STATES, LINE_STATES = 6, 1_000, 15
LINE_SWEEPS, SOME_SWEEPS, GUESS_SWEEPS, MOST_SWEEPS = 100, 1_000, 5_000, 20_000
OVER_RELAXATION = 0.75
OUTCOMES_PER_CALL = 200_000_000  # Ctrl-C and the progress display wait for a call


class Topology(IntEnum):
    FEW = 0  # so few states that elimination is quicker than sweeps
    LINE = 1  # or tree
    PLANE = 2
    WELL_MIXED = 3


def topology_of(problem: Problem) -> Topology:
    if (n_states := problem.n_states) <= TINY_STATES:
        return Topology.FEW
    enough = min(PROBE_STATES, int(0.8 * n_states))
    if (near := layout.neighbourhood(problem, PROBE_DEPTH, enough)) >= enough:
        return Topology.WELL_MIXED
    return Topology.FEW if n_states <= FEW_STATES else Topology.LINE if near <= LINE_STATES else Topology.PLANE


def propose_values(
    problem: Problem,
    topology: Topology,
    target: float,
    on_rounds: OnRounds = lambda residuals: None,
    is_guess: bool = False,
) -> np.ndarray:
    """Values whose Bellman residual is within `target`, unless the sweeps run out first.

    At gamma 1 every step must cost something. A guess gets fewer sweeps, and no over-relaxation: near gamma 1, a region
    that has overshot stays too high for very long, and its greedy policy never leaves.
    """
    if topology == Topology.FEW and problem.gamma < 1:
        values, residuals = kernels.by_elimination(problem)
        on_rounds(residuals)
        return values
    sweeps = min(max(problem.n_states, SOME_SWEEPS), GUESS_SWEEPS if is_guess else MOST_SWEEPS)
    per_call = max(OUTCOMES_PER_CALL // len(problem.rewards), 1)
    budget = (LINE_SWEEPS if topology == Topology.LINE else sweeps), per_call
    if topology == Topology.WELL_MIXED:
        return _by_jacobi(problem, target, budget, on_rounds)
    return _by_gauss_seidel(problem, target, budget, on_rounds, 0.0 if is_guess else OVER_RELAXATION)


def discounted_guess(problem: Problem) -> np.ndarray | None:
    """The rows that are best at a gamma near 1. On a large or long model, starting there saves many rounds."""
    topology = topology_of(problem)
    if problem.n_states <= SMALL_STATES and not (topology == Topology.LINE and not problem.terminated.any()):
        return None
    discounted = problem._replace(gamma=1 - min(1e-6, 0.01 / problem.n_states))
    target = 1e-12 * float(np.abs(problem.rewards).max())
    v = propose_values(discounted, topology, target, is_guess=True)
    rows = best_rows(discounted, backup(discounted, DoubleDouble.of(v)).advantage)
    return last_of(policy_iteration(discounted, rows, propagate=True)).rows if topology == Topology.LINE else rows


def _by_jacobi(problem: Problem, target: float, budget: tuple[int, int], on_rounds: OnRounds) -> np.ndarray:
    sweeps, per_call = budget
    model, policy = layout.pack_in_order(problem)
    model, policy, values = layout.PackedModel(*model), layout.PackedPolicy(*policy), np.zeros(problem.n_states)
    shift = 0.0 if problem.terminated.any() or problem.gamma == 1 else problem.gamma / (1 - problem.gamma)
    while sweeps > 0:
        residuals, spent, is_done = kernels.jacobi_rounds(model, policy, values, shift, target, min(sweeps, per_call))
        on_rounds(residuals)
        sweeps = 0 if is_done else sweeps - spent
    return values


def _by_gauss_seidel(
    problem: Problem, target: float, budget: tuple[int, int], on_rounds: OnRounds, over_relaxation: float
) -> np.ndarray:
    sweeps, per_call = budget
    order, initial_value, model, policy, blocks = layout.pack_from_goals(problem)
    model, policy, blocks = layout.PackedModel(*model), layout.PackedPolicy(*policy), layout.Blocks(*blocks)
    values, relaxation = np.full(problem.n_states, initial_value), np.ones(problem.n_states)
    progress = np.array([over_relaxation, np.inf, 0.0])
    while sweeps > 0:
        residuals, spent = kernels.gauss_seidel_rounds(
            model, policy, blocks, values, relaxation, progress, initial_value, target, min(sweeps, per_call)
        )
        on_rounds(residuals)
        sweeps = sweeps - spent if spent else 0
    values[order] = values.copy()
    return values
