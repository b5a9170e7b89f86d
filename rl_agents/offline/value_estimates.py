"""`estimate_value`: a policy's value from the steps of another."""

import math
import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np

from rl_agents.adapters import NotATable, Policy, Setting, as_policy, objective_for
from rl_agents.adapters.policy import NoAction
from rl_agents.adapters.tables import MAX_TIMED_CALLS
from rl_agents.adapters.timed import TimedPolicy
from rl_agents.offline import coverage, estimators
from rl_agents.offline.dataset import Dataset, check_is_data
from rl_agents.offline.estimators import ImportanceWeights
from rl_agents.offline.model_fitter import ModelFitter
from rl_agents.offline.probabilities import probabilities_at
from rl_agents.offline.steps import parts_of, taken
from rl_agents.planning import Objective
from rl_agents.planning.policies import redirect_masked
from rl_envs.utils.arguments import check_name

METHODS = ("importance-sampling", "weighted", "doubly-robust", "model")
MAX_PAIRS = 100_000_000  # of the data's distinct observations and the actions


class PoorEstimate(UserWarning):
    """The data cannot tell this policy's value well."""


@dataclass(frozen=True, repr=False)
class ValueEstimate:
    """An estimate of `value`. It has no interval, since a standard error does not make one that is sure to cover.

    Args:
        value: The estimated return from the start.
        standard_error: How much that would typically vary from one such data set to another.
        effective_sample_size: How many of the policy's own episodes the data is worth; for the method "model", steps.
        tail: The most that the steps after the logged episodes were cut off can change the value.
        problems: The reasons not to trust it, if any.
        is_covered: True if there is no sign that the policy goes where the data does not.
        method: The name of the estimator, such as "doubly-robust".
        objective: What is summed, such as `Discounted(0.99)`.
    """

    value: float
    standard_error: float
    effective_sample_size: float
    tail: float
    problems: tuple[str, ...]
    is_covered: bool
    method: str
    objective: Objective

    def __repr__(self) -> str:
        spread = f"standard error {self.standard_error:.2g}, effective sample size {self.effective_sample_size:,.0f}"
        figures = f"value={self.value:.4g} ({spread}), {self.objective.arguments}, method={self.method!r}"
        return "\n  but ".join([f"ValueEstimate({figures})", *self.problems])


def estimate_value(
    policy: Any,
    data: Dataset,
    gamma: float | Objective | None = None,
    *,
    method: str = "doubly-robust",
    horizon: int | None = None,
    deterministic: bool = True,
) -> ValueEstimate:
    """Estimate from logged steps the `value` that `evaluate` would give. It warns if the data is not enough for that.

    Args:
        policy: Anything that `evaluate` takes, if it acts on the observation, the mask and the time alone.
        data: From `collect`, or a `Dataset` of your own.
        gamma: The discount, from 0 to 1: a reward t steps ahead counts gamma^t times. By default the agent's own, or
            else 0.99; with a `horizon`, 1.
        method: "importance-sampling", "weighted", "doubly-robust" or "model". All but the last need the behaviour's
            probabilities.
        horizon: Count only the rewards of this many steps. By default the agent's own, if it has one.
        deterministic: Value the greedy policy or, if False, the one that `predict` samples from.
    """
    if isinstance(policy, Dataset):
        raise ValueError("the policy comes first, and the data second")
    check_is_data(data)
    check_name("method", method, METHODS)
    objective = objective_for(policy, gamma, horizon)
    if objective.measure != "value":
        raise ValueError(f"estimate_value has no estimate of the {objective.measure}; pass gamma= or horizon=")
    _check_method(method, data)
    setting = Setting(data.observation_space, data.action_space, deterministic, horizon=objective.horizon)
    tables, is_unavailable = _tables(as_policy(policy, setting), data, objective)
    fitter = None if _is_continuous(data) else ModelFitter(data, tables, objective)
    gaps, tail, size = [], 0.0, math.nan
    if fitter is not None:
        (visits, no_action), pair_counts = fitter.visits(fitter.model()), fitter.pair_counts()
        _check_actions(data, np.flatnonzero((no_action > 0) & pair_counts.any(axis=1)), is_unavailable)
        missing = np.where(pair_counts == 0, visits, 0.0) + no_action[:, None] / tables.shape[2]
        gaps.append(coverage.missing_pairs(data, missing))
        shares = visits[pair_counts > 0] / (visits.sum() or 1)
        size = float(shares.sum() ** 2 / ((shares**2 / pair_counts[pair_counts > 0]).sum() or 1))
    with np.errstate(over="ignore", invalid="ignore"):  # weights that overflow give NaN, which counts as too few
        if method == "model" and fitter is not None:
            value, error = estimators.model_based(fitter)
        else:
            weights = ImportanceWeights(data, tables, objective)
            has_no_action = (tables.sum(axis=2) == 0)[weights.places] & (weights.before > 0)
            _check_actions(data, weights.places[1][has_no_action], is_unavailable)
            if method == "doubly-robust":
                value, error = estimators.doubly_robust(weights, fitter)
            else:
                estimator = estimators.weighted if method == "weighted" else estimators.importance_sampling
                value, error = estimator(weights)
            size, tail = weights.effective_sample_size, coverage.tail_bound(data, weights, objective)
            gaps.insert(0, coverage.never_taken(data, tables, weights))
    problems = list(filter(None, [*gaps, coverage.too_few(size)]))
    is_covered = not problems
    if tail > 0 and not tail <= max(error, coverage.NEGLIGIBLE * abs(value)):
        problems.append(
            f"episodes were cut off after as few as {weights.times[weights.cuts].min() + 1:,} steps, and what would "
            f"have followed can change the value by up to {tail:.2g}; pass that number of steps as horizon="
        )
    if problems:
        warnings.warn(f"this estimate may be wrong: {'. Also, '.join(problems)}", PoorEstimate, stacklevel=2)
    return ValueEstimate(value, error, size, tail, tuple(problems), is_covered, method, objective)


def _check_method(method: str, data: Dataset) -> None:
    if method == "model" and _is_continuous(data):
        raise ValueError('method="model" fits a table, and these observations are continuous; use method="weighted"')
    if method != "model" and (unknown := np.isnan(data.probabilities)).any():
        raise ValueError(
            f'method="{method}" needs the behaviour\'s probabilities. {unknown.sum():,} are unknown, the first at step '
            f'{unknown.argmax():,}, since {data.why_unknown}. method="model" needs none'
        )


def _is_continuous(data: Dataset) -> bool:
    """Whether the observations are fractions that hardly ever come twice."""
    parts = parts_of(data.observation_space, data.distinct.observations)
    has_fractions = any(part.dtype.kind == "f" and (part % 1 != 0).any() for part in parts)
    return has_fractions and len(data.distinct.goes_on) > 0.9 * len(data) > coverage.MIN_SAMPLE_SIZE


def _tables(policy: Policy, data: Dataset, objective: Objective) -> tuple[np.ndarray, np.ndarray]:
    """(times, S, A) probabilities at the data's distinct observations. A stationary policy has one time.

    A row is zero where the policy has no action, or one that is not available. The second result marks those S.
    """
    distinct, states, count = data.distinct, np.flatnonzero(data.distinct.goes_on), 1
    if isinstance(policy, TimedPolicy):
        if (count := objective.horizon or 0) == 0:
            raise ValueError("this policy depends on the time; pass horizon=")
        if count * len(states) > MAX_TIMED_CALLS:
            raise ValueError(f"this policy would be asked over {MAX_TIMED_CALLS:,} times; lower the horizon")
    shape = count, len(distinct.goes_on), policy.n_actions
    if math.prod(shape) > MAX_PAIRS:
        raise ValueError(f"{shape[1]:,} observations and {shape[2]:,} actions are above {MAX_PAIRS:,} pairs")
    times, states = np.repeat(np.arange(count), len(states)), np.tile(states, count)
    observations = taken(data.observation_space, distinct.observations, states)
    masks = None if distinct.masks is None else distinct.masks[states]
    try:
        probabilities = probabilities_at(policy, observations, masks, times)
    except NotATable as cause:
        raise ValueError(f"the policy's chances cannot be known at the logged steps, since {cause}") from None
    policy.check_was_consulted()
    tables, is_unavailable = np.zeros(shape), np.zeros(shape[1], bool)
    if masks is not None and policy.is_written:
        is_wrong = (probabilities * ~masks).any(axis=1)
        probabilities[is_wrong], is_unavailable[states[is_wrong]] = 0.0, True
    tables[times, states] = probabilities if masks is None else redirect_masked(probabilities, masks)
    return tables, is_unavailable


def _check_actions(data: Dataset, no_action: np.ndarray, is_unavailable: np.ndarray) -> None:
    """`no_action` are the states that the policy reaches, and in which it has no action that can be taken."""
    for state in no_action[:1]:
        if is_unavailable[state]:
            raise ValueError(f"the policy takes an action that is not available {coverage.place(data, state)}")
        raise NoAction(coverage.place(data, state))
