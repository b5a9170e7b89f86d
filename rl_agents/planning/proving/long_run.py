"""Reward per step in the long run: a policy's gains and bias, the best policy, and a bound on the best gains.

Nothing here takes a limit of P^n, so a chain may be periodic; and it may have any number of closed classes.
"""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from rl_agents.planning.problem import Problem, read_only
from rl_agents.planning.proving.graphs import end_components
from rl_agents.planning.proving.greedy import MODEL_ROUNDING
from rl_agents.planning.proving.linear_system import PolicySystem
from rl_agents.planning.proving.loops import Merging
from rl_agents.planning.proving.policy_iteration import best_rows, last_of
from rl_agents.planning.proving.residuals import EPS, SAFETY, Precise, backup
from rl_agents.planning.proving.total import Search, ending_values, total_optimum

LEVELS = "gains", "bias", "earliness"
TIED = 1e-14  # of the largest bias


class LongRun:
    """A policy's chain, cut at one state of each closed class, its anchor. An ending is followed by rewards of 0."""

    def __init__(self, problem: Problem, weights: np.ndarray) -> None:
        self.problem, self._state_of = problem, problem.per_outcome(problem.owners())
        self.classes = end_components(problem.under(weights), np.ones(problem.n_states, bool))[0]
        self.is_recurrent = self.classes >= 0
        self._anchor = _anchors(problem, weights, self.classes)
        is_anchor = self._anchor == np.arange(problem.n_states)
        self._enters = is_anchor[problem.next_states] & ~problem.terminated
        self._cut = PolicySystem(
            problem._replace(terminated=read_only(problem.terminated | self._enters, bool)), weights
        )
        self._cycle = ending_values(self._cut, 1.0 * self.is_recurrent[self._state_of])
        self.gains, self.error_bound = self._mean(problem.rewards)

    @cached_property
    def bias(self) -> np.ndarray:
        """What each state collects in all, beyond its gain at each step."""
        return self._excess(self.problem.rewards - self.gains[self._state_of])

    @cached_property
    def earliness(self) -> np.ndarray:
        """The next term of the discounted value's series near gamma 1. It tells apart the rows that tie in bias."""
        return self._excess(-self.bias[self._state_of])

    def occupancy(self, start: np.ndarray) -> np.ndarray:
        """For a recurrent state its share of the steps in the long run, and for another its expected visits."""
        visits = self._cut.visits(start * ~self.is_recurrent)
        flow = visits[self._state_of] * self.problem.per_outcome(self._cut.weights) * self.problem.probabilities
        size, members = self.problem.n_states, np.flatnonzero(self.is_recurrent)
        settling = np.bincount(self.problem.next_states, flow * self._enters, size)
        settling += np.bincount(self._anchor[members], start[members], size)
        shares = self._cut.visits(np.divide(settling, self._cycle.high, out=np.zeros(size), where=settling > 0))
        return np.where(self.is_recurrent, shares, visits)

    def _mean(self, rewards: np.ndarray) -> tuple[np.ndarray, float]:
        """Their mean in the long run, from each state, and its error: in a class, a cycle's sum over its length."""
        if not self.is_recurrent.any():
            return np.zeros(self.problem.n_states), 0.0
        paid, anchors = ending_values(self._cut, rewards * self.is_recurrent[self._state_of]), self._anchor
        lengths = np.where(self.is_recurrent, self._cycle.high[anchors], np.inf)
        means, slack = paid.high[anchors] / lengths, self._cycle.rounded_bound()
        errors = (paid.rounded_bound() + np.abs(means) * slack) / np.maximum(lengths - slack, 1) + EPS * np.abs(means)
        if self.is_recurrent.all():
            return means, float(errors.max()) * SAFETY
        reached = ending_values(self._cut, self._enters * means[self.problem.next_states])
        return np.where(self.is_recurrent, means, reached.high), (
            float(errors.max()) + reached.rounded_bound()
        ) * SAFETY

    def _excess(self, rewards: np.ndarray) -> np.ndarray:
        """The sum of rewards whose mean is 0, shifted so that its own mean is 0 too."""
        until_anchor = ending_values(self._cut, rewards).high
        return until_anchor - self._mean(until_anchor[self._state_of])[0]


def multichain_policy_iteration(
    problem: Problem, rows: np.ndarray, levels: tuple[str, ...] = LEVELS
) -> Iterator[tuple[np.ndarray, LongRun]]:
    """Improve the gain; among rows that tie in that, the bias; and then the term after it (Veinott, 1969)."""
    tried, owners, unpaid = set(), problem.owners(), problem.paying(np.zeros(len(problem.rewards)))
    while (key := hash(rows.tobytes())) not in tried:  # only rounding could bring a policy back
        tried.add(key)
        yield rows, (chain := LongRun(problem, problem.weights_of(rows)))
        tied = np.ones(problem.n_rows, bool)
        for level in levels:
            term = getattr(chain, level)
            step = backup(problem if level == "bias" else unpaid, Precise.of(term))
            noise = MODEL_ROUNDING * step.size + (2 * chain.error_bound if level == "gains" else TIED * abs(term).max())
            change = np.where(tied, step.advantage - step.advantage[rows][owners], -np.inf)
            greedy = best_rows(problem, change - noise)
            if (improves := (change > noise)[greedy]).any():
                rows = np.where(improves, greedy, rows)
                break
            tied &= change >= -noise
            if np.count_nonzero(tied) == problem.n_states:
                return


def gain_changes(problem: Problem, gains: np.ndarray, bound: float) -> np.ndarray:
    """For each row, how much it moves the gain that one can expect; 0 if no more than the `bound` can explain."""
    step = backup(problem.paying(np.zeros(len(problem.rewards))), Precise.of(gains))
    return np.where(np.abs(step.advantage) > 2 * bound + MODEL_ROUNDING * step.size, step.advantage, 0.0)


def best_gains(problem: Problem, search: Search) -> tuple[np.ndarray, np.ndarray]:
    """An upper bound on the optimal gains, and a policy that should attain it.

    In an end component, no policy averages more than the largest r + h' - h, whatever h is. What is left is to choose
    the component in which to stay, and that is a total reward problem.
    """
    loops, inner_rows = end_components(problem, np.ones(problem.n_rows, bool))
    owners, most, staying = problem.owners(), np.zeros(problem.n_states), np.full(problem.n_states, -1)
    if len(rows := np.flatnonzero(inner_rows)):
        inside, origin = problem.regrouped(rows, owners[rows], stops=loops < 0)
        chosen, h = inside.first_row[:-1], np.zeros(problem.n_states)
        if inside.rewards.any():
            guess = search.guess(inside)
            chosen, chain = last_of(multichain_policy_iteration(inside, chosen if guess is None else guess, LEVELS[:2]))
            h = chain.bias
        step, staying, most[loops >= 0] = backup(inside, Precise.of(h)), origin[chosen], -np.inf
        highest = step.advantage + np.where(step.size > 0, step.noise, 0.0)
        np.maximum.at(most, loops[owners[rows]], highest[origin >= 0])
    merging = Merging.of(problem, loops, inner_rows, stops=loops >= 0)
    choosing, into = merging.problem, merging.merged_into
    paid = np.where(merging.origin < 0, most[into[choosing.owners()]], 0.0)
    best = total_optimum(choosing.paying(choosing.per_outcome(paid)), search)
    stays = merging.origin[best.rows[into]] < 0
    rounding = best.values.rounded_bound() if paid.any() else 0.0
    return best.values.high[into] + rounding, np.where(stays, staying, merging.unmerged(problem, best.rows))


def _anchors(problem: Problem, weights: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """For each recurrent state, the most visited of its class, since cycles through that one are short; else -1."""
    if not (members := np.flatnonzero(classes >= 0)).size:
        return classes
    system = PolicySystem(problem._replace(gamma=0.99), weights)
    if not system.iterates:  # then the chain may be long
        system = PolicySystem(problem._replace(gamma=1 - 1e-9), weights)
    visits = system.visits(1.0 * (classes >= 0))
    busiest, members = np.full(problem.n_states + 1, -1), members[np.argsort(-visits[members], kind="stable")]
    labels, first = np.unique(classes[members], return_index=True)
    busiest[labels] = members[first]
    return busiest[classes]
