"""Which states can reach which: the questions that decide whether an undiscounted sum is finite."""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from rl_agents.core.compiling import cached, compiled
from rl_agents.planning.problem import Problem


class Incoming(NamedTuple):
    """For each state, the rows that can lead to it from elsewhere without ending the episode."""

    offsets: np.ndarray
    rows: np.ndarray
    owners: np.ndarray  # the state of each row of the problem

    @classmethod
    def of(cls, problem: Problem, allowed: np.ndarray) -> "Incoming":
        return cls(*_incoming(problem, allowed))


def paths_to(
    problem: Problem, allowed: np.ndarray, targets: np.ndarray, or_end: bool = False
) -> tuple[np.ndarray, np.ndarray]:
    """The states that can reach `targets` (or, with `or_end`, an ending) by allowed rows, and a row that does so.

    Of a state's rows, it picks the one most likely to come closer. Targets, and states with no path, get -1.
    """
    rows = np.full(problem.n_states, -1)
    seeds = targets | problem.states_with(allowed & problem.rows_with(problem.terminated)) if or_end else targets
    reached = _walk_back(problem, Incoming.of(problem, allowed), allowed, np.flatnonzero(seeds), targets, or_end, rows)
    return reached, rows


def ends_from(problem: Problem, rows: np.ndarray) -> np.ndarray:
    """The states from which the episode can end, given one row per state."""
    return paths_to(problem, problem.weights_of(rows) > 0, np.zeros(problem.n_states, bool), or_end=True)[0]


def surely_reaching(problem: Problem, targets: np.ndarray) -> np.ndarray:
    """The rows with which some policy reaches `targets` or an ending with probability 1."""
    allowed = np.ones(problem.n_rows, bool)
    incoming, can_end = Incoming.of(problem, allowed), problem.rows_with(problem.terminated)
    while True:  # each round removes a state, or is the last
        reached = paths_to(problem, allowed, targets, or_end=True)[0]
        if reached[incoming.owners[allowed]].all():
            return allowed
        allowed &= reached[incoming.owners]
        _prune(incoming, allowed, can_end | _leaves(problem, incoming), targets)


def end_components(problem: Problem, allowed: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The largest sets in which allowed rows can go on for ever, visiting every member.

    Returns each state's component, named by its first state (-1 for none), and the rows that stay inside.
    """
    allowed = allowed & ~problem.rows_with(problem.terminated)
    incoming = Incoming.of(problem, allowed)
    leaves, sources = _leaves(problem, incoming), problem.per_outcome(incoming.owners)
    while True:  # each round removes a row, or is the last
        _prune(incoming, allowed, leaves, np.zeros(problem.n_states, bool))
        edges = problem.per_outcome(allowed) & (problem.probabilities > 0)
        links = (np.ones(edges.sum(), bool), (sources[edges], problem.next_states[edges]))
        _, labels = csgraph.connected_components(
            sparse.csr_array(links, shape=(problem.n_states,) * 2), connection="strong"
        )
        crossing = allowed & problem.rows_with(labels[sources] != labels[problem.next_states])
        if not crossing.any():
            first_states = np.unique(labels, return_index=True)[1]
            return np.where(problem.states_with(allowed), first_states[labels], -1), allowed
        allowed &= ~crossing


def follow_the_informed(problem: Problem, tied: np.ndarray, order: np.ndarray, rows: np.ndarray) -> None:
    """Where `tied` rows leave a choice, set `rows` to head for the earliest state in `order` that they can reach."""
    _walk_back_in_turn(problem, Incoming.of(problem, tied), tied, order, rows)


def _leaves(problem: Problem, incoming: Incoming) -> np.ndarray:
    return problem.rows_with(problem.next_states != problem.per_outcome(incoming.owners))


@compiled
def _incoming(problem: Problem, allowed: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    n_states = len(problem.first_row) - 1
    offsets, owners = np.zeros(n_states + 2, np.int64), np.empty(len(allowed), np.int32)
    rows = np.empty(0, np.int32)
    for filling in (False, True):
        for state in range(n_states):
            for row in range(problem.first_row[state], problem.first_row[state + 1]):
                owners[row] = state
                if allowed[row]:
                    for at in range(problem.offsets[row], problem.offsets[row + 1]):
                        following = problem.next_states[at]
                        if problem.probabilities[at] > 0 and not problem.terminated[at] and following != state:
                            if filling:
                                rows[offsets[following + 1]] = row
                            offsets[following + 2 - filling] += 1
        if not filling:
            offsets = np.cumsum(offsets)
            rows = np.empty(offsets[-1], np.int32)
    return offsets[:-1], rows, owners


@compiled
def _prune(incoming: Incoming, allowed: np.ndarray, ways_out: np.ndarray, exempt: np.ndarray) -> None:
    """Forbid the rows that risk a state with no allowed way out, and so on, in one linear pass."""
    left = np.zeros(len(exempt), np.int64)
    for row in range(len(allowed)):
        left[incoming.owners[row]] += allowed[row] and ways_out[row]
    stuck = list(np.flatnonzero((left == 0) & ~exempt))
    while stuck:
        state = stuck.pop()
        for row in incoming.rows[incoming.offsets[state] : incoming.offsets[state + 1]]:
            owner = np.int64(incoming.owners[row])
            if allowed[row] and not exempt[owner]:
                allowed[row] = False
                left[owner] -= 1
                if left[owner] == 0:
                    stuck.append(owner)


@compiled
def _walk_back(
    problem: Problem,
    incoming: Incoming,
    allowed: np.ndarray,
    seeds: np.ndarray,
    targets: np.ndarray,
    or_end: bool,
    rows: np.ndarray,
) -> np.ndarray:
    queued, settled, queue = np.zeros(len(rows), np.bool_), targets.copy(), np.empty(len(rows), np.int64)
    queue[: len(seeds)] = seeds
    queued[seeds] = True
    _spread(problem, incoming, allowed, 1.0 if or_end else 0.0, queue, len(seeds), queued, settled, rows)
    return queued


@compiled
def _walk_back_in_turn(
    problem: Problem, incoming: Incoming, allowed: np.ndarray, order: np.ndarray, rows: np.ndarray
) -> None:
    queued, settled, queue = np.zeros(len(rows), np.bool_), np.zeros(len(rows), np.bool_), np.empty(len(rows), np.int64)
    for seed in order:
        if not queued[seed]:
            queue[0], queued[seed] = seed, True
            # An ending may be a hole, so it only wins where no row comes closer.
            _spread(problem, incoming, allowed, 1e-9, queue, 1, queued, settled, rows)


@cached
def _spread(
    problem: Problem,
    incoming: Incoming,
    allowed: np.ndarray,
    worth_of_ending: float,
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
        for row in range(problem.first_row[state], problem.first_row[state + 1]):
            if allowed[row] and not settled[state]:
                closer = 0.0
                for at in range(problem.offsets[row], problem.offsets[row + 1]):
                    worth = worth_of_ending if problem.terminated[at] else 1.0 * settled[problem.next_states[at]]
                    closer += problem.probabilities[at] * worth
                if closer > best:
                    best, rows[state] = closer, row
        settled[state] = True
        for at in range(incoming.offsets[state], incoming.offsets[state + 1]):
            owner = incoming.owners[incoming.rows[at]]
            if not queued[owner]:
                queue[length], queued[owner] = owner, True
                length += 1
