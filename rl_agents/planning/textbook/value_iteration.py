"""The sweeping methods as textbooks state them. Each yields its iterates for ever; `sweeps` decides when to stop."""

from collections.abc import Iterator

import numpy as np

from rl_agents.jit.decorators import compiled
from rl_agents.planning.operators import average, greedy_policy, optimality_operator, q_from_v
from rl_agents.planning.problem import Problem
from rl_agents.planning.request import Request
from rl_envs.model import MDP


def iterative_evaluation(mdp: MDP, table: np.ndarray, v: np.ndarray, gamma: float) -> Iterator[np.ndarray]:
    """V <- T_pi V"""
    while True:
        v = average(table, q_from_v(mdp, v, gamma))
        yield v


def value_iteration(mdp: MDP, v: np.ndarray, gamma: float) -> Iterator[np.ndarray]:
    """V <- T* V"""
    while True:
        v = optimality_operator(mdp, v, gamma)
        yield v


def gauss_seidel(mdp: MDP, v: np.ndarray, gamma: float) -> Iterator[np.ndarray]:
    """V(s) <- (T* V)(s) for s = 0, 1, 2, ..., each update using those before it."""
    problem, states = Problem.of(mdp, gamma), np.arange(mdp.n_states)
    while True:
        v = _update_in_turn(problem, v.copy(), states)
        yield v


def asynchronous(mdp: MDP, v: np.ndarray, gamma: float, seed: int) -> Iterator[np.ndarray]:
    """V(s) <- (T* V)(s), one state at a time, in a new random order for each sweep."""
    problem, rng = Problem.of(mdp, gamma), np.random.default_rng(seed)
    while True:
        v = _update_in_turn(problem, v.copy(), rng.permutation(mdp.n_states))
        yield v


def modified_policy_iteration(mdp: MDP, v: np.ndarray, gamma: float, evaluations: int) -> Iterator[np.ndarray]:
    """pi <- greedy(V), then V <- T_pi^m V with m = `evaluations`."""
    while True:
        policy = greedy_policy(mdp, q_from_v(mdp, v, gamma))
        rows = np.arange(mdp.n_states) * mdp.n_actions + policy
        transitions, rewards = mdp.continuation_matrix[rows], mdp.expected_rewards.ravel()[rows]
        for _ in range(evaluations):
            v = rewards + gamma * (transitions @ v)
        yield v


def sweeps_of(request: Request, mdp: MDP, v: np.ndarray, gamma: float) -> Iterator[np.ndarray]:
    """The method that was asked for."""
    if request.method == "asynchronous":
        return asynchronous(mdp, v, gamma, request.seed)
    if request.method == "modified_policy_iteration":
        return modified_policy_iteration(mdp, v, gamma, request.evaluations)
    return (gauss_seidel if request.method == "gauss_seidel" else value_iteration)(mdp, v, gamma)


@compiled
def _update_in_turn(problem: Problem, v: np.ndarray, states: np.ndarray) -> np.ndarray:
    for state in states:
        best = -np.inf
        for row in range(problem.first_row[state], problem.first_row[state + 1]):
            q = 0.0
            for at in range(problem.offsets[row], problem.offsets[row + 1]):
                if problem.probabilities[at] > 0:
                    next_value = 0.0 if problem.terminated[at] else v[problem.next_states[at]]
                    q += problem.probabilities[at] * (problem.rewards[at] + problem.gamma * next_value)
            best = q if q > best or np.isnan(q) else best
        v[state] = best
    return v
