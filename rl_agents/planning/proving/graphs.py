"""Reachability and end components, which decide whether an undiscounted sum is finite.

An end component is a set of states, with some of their actions, in which a policy can stay for ever and visit every
member. With probability 1, an episode that never ends stays in one from some time on. The maximal ones are found in the
usual way: drop each row that can leave its strongly connected component, and repeat. Almost-sure reachability likewise
drops each row that risks a state with no path to the targets. These sets depend only on which probabilities are
positive, so rounding cannot change them.
"""

from typing import NamedTuple

import numpy as np
import scipy

from rl_agents.jit.decorators import cached, compiled
from rl_agents.planning.problem import Problem


class Incoming(NamedTuple):
    """The reversed graph, as CSR: for each state, the rows of other states that can lead to it without terminating."""

    offsets: np.ndarray
    rows: np.ndarray
    owners: np.ndarray  # the state of each row of the problem
    leaves: np.ndarray  # for each row, whether it is in `rows`, and so can move to another state

    @classmethod
    def of(cls, problem: Problem, allowed: np.ndarray) -> "Incoming":
        return cls(*_incoming(problem, allowed))


def paths_to(
    problem: Problem, allowed: np.ndarray, targets: np.ndarray, or_end: bool = False
) -> tuple[np.ndarray, np.ndarray]:
    """The states that can reach `targets` (or, with `or_end`, an ending) by allowed rows, and a row that does so.

    Of a state's rows, it picks the one most likely to come closer. Targets, and states with no path, get -1.
    """
    return _walk_back(problem, Incoming.of(problem, allowed), allowed, targets, or_end)


def ends_from(problem: Problem, rows: np.ndarray) -> np.ndarray:
    """The states from which the episode can end, given one row per state."""
    return paths_to(problem, problem.weights_of(rows) > 0, np.zeros(problem.n_states, bool), or_end=True)[0]


def proper_policy(problem: Problem, rows: np.ndarray) -> np.ndarray:
    """`rows`, changed where needed so that episodes end with probability 1. Some policy must end from every state."""
    if (ends := ends_from(problem, rows)).all():
        return rows
    return np.where(ends, rows, paths_to(problem, np.ones(problem.n_rows, bool), ends, or_end=True)[1])


def almost_surely_reaching(problem: Problem, allowed: np.ndarray, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The allowed rows with which a policy reaches `targets` or an ending with probability 1, and such a policy."""
    allowed, incoming = allowed.copy(), Incoming.of(problem, allowed)
    ways_out = incoming.leaves | problem.rows_with(problem.terminated)
    _prune(incoming, allowed, ways_out, targets)
    while True:  # each round removes a row, or is the last
        reached, rows = _walk_back(problem, incoming, allowed, targets, True)
        allowed &= problem.per_row(reached)
        _prune(incoming, allowed, ways_out, targets)
        if allowed[rows[rows >= 0]].all():
            return allowed, rows


def end_components(problem: Problem, allowed: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The maximal end components of the allowed rows.

    Returns each state's component, named by its first state (-1 for none), and the rows that stay inside.
    """
    allowed = allowed & ~problem.rows_with(problem.terminated)
    incoming = Incoming.of(problem, allowed)
    sources = problem.per_outcome(incoming.owners)
    while True:  # each round removes a row, or is the last
        _prune(incoming, allowed, incoming.leaves, np.zeros(problem.n_states, bool))
        if not allowed.any():
            return np.full(problem.n_states, -1), allowed
        labels = components(problem, problem.per_outcome(allowed), "strong")
        crossing = allowed & problem.rows_with(labels[sources] != labels[problem.next_states])
        if not crossing.any():
            return np.where(problem.states_with(allowed), labels, -1), allowed
        allowed &= ~crossing


def components(problem: Problem, links: np.ndarray, connection: str) -> np.ndarray:
    """Each state's "weak" or "strong" component, named by its first state, in the graph of the marked outcomes."""
    links = links & (problem.probabilities > 0)
    offsets = np.append(0, np.cumsum(links))[problem.offsets[problem.first_row]]
    graph = scipy.sparse.csr_array((np.ones(offsets[-1]), problem.next_states[links], offsets), (problem.n_states,) * 2)
    graph.sum_duplicates()
    _, labels = scipy.sparse.csgraph.connected_components(graph, connection=connection)
    return np.unique(labels, return_index=True)[1][labels]


def break_ties_towards(problem: Problem, tied: np.ndarray, order: np.ndarray, rows: np.ndarray) -> None:
    """Where `tied` rows leave a choice, set `rows` to head for the earliest state in `order` that they can reach."""
    _walk_back_in_turn(problem, Incoming.of(problem, tied), tied, order, rows)


@compiled
def _incoming(problem: Problem, allowed: np.ndarray) -> tuple[np.ndarray, ...]:
    """The fields of `Incoming`, by a counting sort: the first pass counts, and the second fills."""
    n_states = len(problem.first_row) - 1
    offsets, owners = np.zeros(n_states + 2, np.uint32), np.empty(len(allowed), np.uint32)
    rows, leaves = np.empty(0, np.uint32), np.zeros(len(allowed), np.bool_)
    for filling in range(2):
        for state in range(n_states):
            for row in range(np.uint64(problem.first_row[state]), np.uint64(problem.first_row[state + 1])):
                owners[row] = state
                if allowed[row]:
                    for at in range(np.uint64(problem.offsets[row]), np.uint64(problem.offsets[row + 1])):
                        next_state = problem.next_states[at]
                        if problem.probabilities[at] > 0 and not problem.terminated[at] and next_state != state:
                            slot = np.uint32(next_state + 2 - filling)
                            if filling:
                                rows[offsets[slot]], leaves[row] = row, True
                            offsets[slot] += 1
        if not filling:
            for state in range(n_states):
                offsets[state + 2] += offsets[state + 1]
            rows = np.empty(offsets[-1], np.uint32)
    return offsets[:-1], rows, owners, leaves


@compiled
def _prune(incoming: Incoming, allowed: np.ndarray, ways_out: np.ndarray, exempt: np.ndarray) -> None:
    """Forbid each row that can lead to a state with no allowed way out, until none is left. It takes linear time."""
    left = np.zeros(len(exempt), np.int64)
    for row in range(len(allowed)):
        left[incoming.owners[row]] += allowed[row] and ways_out[row]
    stuck, count = np.empty(len(exempt), np.int64), 0
    for state in range(len(exempt)):
        if left[state] == 0 and not exempt[state]:
            stuck[count], count = state, count + 1
    while count:
        state, count = stuck[count - 1], count - 1
        for at in range(incoming.offsets[state], incoming.offsets[state + 1]):
            row = incoming.rows[at]
            owner = incoming.owners[row]
            if allowed[row] and not exempt[owner]:
                allowed[row] = False
                left[owner] -= 1
                if left[owner] == 0:
                    stuck[count], count = owner, count + 1


@compiled
def _walk_back(
    problem: Problem, incoming: Incoming, allowed: np.ndarray, targets: np.ndarray, or_end: bool
) -> tuple[np.ndarray, np.ndarray]:
    queued, queue, length = targets.copy(), np.empty(len(targets), np.int64), 0
    for row in range(len(allowed) if or_end else 0):
        for at in range(np.uint64(problem.offsets[row]), np.uint64(problem.offsets[row + 1] * allowed[row])):
            if problem.terminated[at] and problem.probabilities[at] > 0:
                queued[incoming.owners[row]] = True
    for state in range(len(queued)):
        if queued[state]:
            queue[length], length = state, length + 1
    rows = np.full(len(targets), -1)
    _backward_search(problem, incoming, allowed, 1.0 if or_end else 0.0, queue, length, queued, targets.copy(), rows)
    return queued, rows


@compiled
def _walk_back_in_turn(
    problem: Problem, incoming: Incoming, allowed: np.ndarray, order: np.ndarray, rows: np.ndarray
) -> None:
    """A backward search from each state of `order` that no earlier search has reached."""
    queued, settled, queue = np.zeros(len(rows), np.bool_), np.zeros(len(rows), np.bool_), np.empty(len(rows), np.int64)
    for seed in order:
        if not queued[seed]:
            queue[0], queued[seed] = seed, True
            # Terminating may be bad, as in a lake's hole, so it wins only where no row comes closer.
            _backward_search(problem, incoming, allowed, 1e-9, queue, 1, queued, settled, rows)


@cached
def _backward_search(
    problem: Problem,
    incoming: Incoming,
    allowed: np.ndarray,
    ending_score: float,
    queue: np.ndarray,
    length: int,
    queued: np.ndarray,
    settled: np.ndarray,
    rows: np.ndarray,
) -> None:
    """Search backwards, breadth first. Each state takes the row most likely to reach those settled before it."""
    head = 0
    while head < length:
        state = queue[head]
        head += 1
        best = 0.0
        for row in range(np.uint64(problem.first_row[state]), np.uint64(problem.first_row[state + 1])):
            if allowed[row] and not settled[state]:
                closer = 0.0
                for at in range(np.uint64(problem.offsets[row]), np.uint64(problem.offsets[row + 1])):
                    next_state = np.uint32(problem.next_states[at])
                    score = ending_score if problem.terminated[at] else 1.0 * settled[next_state]
                    closer += problem.probabilities[at] * score
                if closer > best:
                    best, rows[state] = closer, row
        settled[state] = True
        for at in range(incoming.offsets[state], incoming.offsets[state + 1]):
            owner = incoming.owners[incoming.rows[at]]
            if not queued[owner] and allowed[incoming.rows[at]]:
                queue[length], queued[owner] = owner, True
                length += 1
