"""Average reward: a policy's gains and bias, the best policy, and an upper bound on the best gains.

A policy's chain is cut at one state of each recurrent class, its anchor. By the renewal-reward theorem, the gain of the
class is the expected reward of a cycle from the anchor back to it, over the cycle's expected length. Both are total
reward problems, which `total` solves with a bound. A transient state's gain is the expected gain of the class that it
reaches. Nothing takes a limit of P^n, so a chain may be periodic, and it may have any number of recurrent classes.
"""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from rl_agents.planning.problem import Problem, read_only
from rl_agents.planning.proving.graphs import end_components
from rl_agents.planning.proving.greedy import MODEL_ROUNDING
from rl_agents.planning.proving.linear_system import PolicySystem
from rl_agents.planning.proving.loops import MergedProblem
from rl_agents.planning.proving.policy_iteration import best_rows, last_of
from rl_agents.planning.proving.residuals import EPS, SAFETY, DoubleDouble, backup
from rl_agents.planning.proving.total import SolverOptions, proper_values, total_optimum

LAURENT_TERMS = "gains", "bias", "second_bias"  # of the discounted value near gamma 1; attributes of `LongRun`
TIED = 1e-14  # of the largest bias


class LongRun:
    """The gains, bias and occupancy of one policy. Termination is followed by rewards of 0."""

    def __init__(self, problem: Problem, weights: np.ndarray) -> None:
        self.problem, self._state_of = problem, problem.per_outcome(problem.owners())
        self.classes = end_components(problem.markov_chain(weights), np.ones(problem.n_states, bool))[0]
        self.is_recurrent = self.classes >= 0
        self._anchor = _anchors(problem, weights, self.classes)
        is_anchor = self._anchor == np.arange(problem.n_states)
        self._enters = is_anchor[problem.next_states] & ~problem.terminated
        self._cut = PolicySystem(
            problem._replace(terminated=read_only(problem.terminated | self._enters, bool)), weights
        )
        self._cycle = proper_values(self._cut, 1.0 * self.is_recurrent[self._state_of])
        self.gains, self.error_bound = self._mean(problem.rewards)

    @cached_property
    def bias(self) -> np.ndarray:
        """The expected sum of reward minus gain, from each state on."""
        return self._centred_sum(self.problem.rewards - self.gains[self._state_of])

    @cached_property
    def second_bias(self) -> np.ndarray:
        """The term after the bias in the Laurent series. It tells apart the rows that tie in bias."""
        return self._centred_sum(-self.bias[self._state_of])

    def occupancy(self, start: np.ndarray) -> np.ndarray:
        """The long-run fraction of steps in each recurrent state, and the expected visits to each transient one."""
        visits = self._cut.occupancy(start * ~self.is_recurrent)
        flow = visits[self._state_of] * self.problem.per_outcome(self._cut.weights) * self.problem.probabilities
        size, members = self.problem.n_states, np.flatnonzero(self.is_recurrent)
        settling = np.bincount(self.problem.next_states, flow * self._enters, size)
        settling += np.bincount(self._anchor[members], start[members], size)
        shares = self._cut.occupancy(np.divide(settling, self._cycle.high, out=np.zeros(size), where=settling > 0))
        return np.where(self.is_recurrent, shares, visits)

    def _mean(self, rewards: np.ndarray) -> tuple[np.ndarray, float]:
        """The long-run mean of these rewards from each state, and a bound on its error."""
        if not self.is_recurrent.any():
            return np.zeros(self.problem.n_states), 0.0
        cycle_rewards, anchors = proper_values(self._cut, rewards * self.is_recurrent[self._state_of]), self._anchor
        lengths = np.where(self.is_recurrent, self._cycle.high[anchors], np.inf)
        means, slack = cycle_rewards.high[anchors] / lengths, self._cycle.rounded_bound()
        errors = (cycle_rewards.rounded_bound() + np.abs(means) * slack) / np.maximum(lengths - slack, 1)
        errors += EPS * np.abs(means)
        if self.is_recurrent.all():
            return means, float(errors.max()) * SAFETY
        reached = proper_values(self._cut, self._enters * means[self.problem.next_states])
        bound = (float(errors.max()) + reached.rounded_bound()) * SAFETY
        return np.where(self.is_recurrent, means, reached.high), bound

    def _centred_sum(self, rewards: np.ndarray) -> np.ndarray:
        """The sum of rewards whose mean is 0, shifted so that its own mean is 0 too."""
        until_anchor = proper_values(self._cut, rewards).high
        return until_anchor - self._mean(until_anchor[self._state_of])[0]


def multichain_policy_iteration(
    problem: Problem, rows: np.ndarray, term_names: tuple[str, ...] = LAURENT_TERMS
) -> Iterator[tuple[np.ndarray, LongRun]]:
    """Improve the gain; among rows that tie in that, the bias; and then the term after it (Veinott, 1969)."""
    tried, owners, without_rewards = set(), problem.owners(), problem.with_rewards(np.zeros(len(problem.rewards)))
    while (key := hash(rows.tobytes())) not in tried:  # only rounding could bring a policy back
        tried.add(key)
        yield rows, (chain := LongRun(problem, problem.weights_of(rows)))
        tied = np.ones(problem.n_rows, bool)
        for name in term_names:
            term = getattr(chain, name)
            step = backup(problem if name == "bias" else without_rewards, DoubleDouble.of(term))
            term_error = 2 * chain.error_bound if name == "gains" else TIED * abs(term).max()
            roundoff = MODEL_ROUNDING * step.size + term_error
            change = np.where(tied, step.advantage - step.advantage[rows][owners], -np.inf)
            greedy = best_rows(problem, change - roundoff)
            if (improves := (change > roundoff)[greedy]).any():
                rows = np.where(improves, greedy, rows)
                break
            tied &= change >= -roundoff
            if np.count_nonzero(tied) == problem.n_states:
                return


def gain_changes(problem: Problem, gains: np.ndarray, bound: float) -> np.ndarray:
    """For each row, how much it moves the gain that one can expect; 0 if no more than the `bound` can explain."""
    step = backup(problem.with_rewards(np.zeros(len(problem.rewards))), DoubleDouble.of(gains))
    return np.where(np.abs(step.advantage) > 2 * bound + MODEL_ROUNDING * step.size, step.advantage, 0.0)


def best_gains(problem: Problem, options: SolverOptions) -> tuple[np.ndarray, np.ndarray]:
    """An upper bound on the optimal gains, and a policy that should attain it.

    In an end component, no policy averages more than the largest r + h' - h, whatever h is. What is left is to choose
    the component in which to stay, and that is a total reward problem.
    """
    loops, inner_rows = end_components(problem, np.ones(problem.n_rows, bool))
    owners, gain_bounds, staying = problem.owners(), np.zeros(problem.n_states), np.full(problem.n_states, -1)
    if len(rows := np.flatnonzero(inner_rows)):
        inside, origin = problem.regrouped(rows, owners[rows], stops=loops < 0)
        chosen, h = inside.first_row[:-1], np.zeros(problem.n_states)
        if inside.rewards.any():
            guess = options.guess(inside)
            first = chosen if guess is None else guess
            chosen, chain = last_of(multichain_policy_iteration(inside, first, LAURENT_TERMS[:2]))
            h = chain.bias
        step, staying, gain_bounds[loops >= 0] = backup(inside, DoubleDouble.of(h)), origin[chosen], -np.inf
        highest = step.advantage + np.where(step.size > 0, step.roundoff, 0.0)
        np.maximum.at(gain_bounds, loops[owners[rows]], highest[origin >= 0])
    merging = MergedProblem.of(problem, loops, inner_rows, stops=loops >= 0)
    choosing, into = merging.problem, merging.merged_into
    stop_rewards = np.where(merging.origin < 0, gain_bounds[into[choosing.owners()]], 0.0)
    best = total_optimum(choosing.with_rewards(choosing.per_outcome(stop_rewards)), options)
    stays = merging.origin[best.rows[into]] < 0
    rounding = best.values.rounded_bound() if stop_rewards.any() else 0.0
    return best.values.high[into] + rounding, np.where(stays, staying, merging.unmerged(problem, best.rows))


def _anchors(problem: Problem, weights: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """For each recurrent state, the most visited of its class, since cycles through that one are short; else -1."""
    if not (members := np.flatnonzero(classes >= 0)).size:
        return classes
    system = PolicySystem(problem._replace(gamma=0.99), weights)
    if not system.is_iterative:  # the chain may be long, and elimination can afford a longer horizon
        system = PolicySystem(problem._replace(gamma=1 - 1e-9), weights)
    visits = system.occupancy(1.0 * (classes >= 0))
    busiest, members = np.full(problem.n_states + 1, -1), members[np.argsort(-visits[members], kind="stable")]
    labels, first = np.unique(classes[members], return_index=True)
    busiest[labels] = members[first]
    return busiest[classes]
