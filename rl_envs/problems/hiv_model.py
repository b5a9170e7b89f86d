"""Adams and others' (2004) model of an HIV infection, as Ernst and others (2006) control it: a pure function.

A state is six counts per millilitre of blood: healthy T-cells T1 and macrophages T2, infected ones I1 and I2, free
virus V, and the immune system's killer cells E. Time is in days. It is a benchmark, not medical advice.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

COUNTS = ("T1", "T2", "I1", "I2", "V", "E")
# The two stable steady states without drugs, as published.
UNHEALTHY = (163_573.0, 5.0, 11_945.0, 46.0, 63_919.0, 24.0)
HEALTHY = (967_839.0, 621.0, 76.0, 6.0, 415.0, 353_108.0)
# For each action, how well the reverse transcriptase inhibitor (RTI) and the protease inhibitor (PI) work.
TREATMENTS = {"no drug": (0.0, 0.0), "RTI": (0.7, 0.0), "PI": (0.0, 0.3), "both drugs": (0.7, 0.3)}
EFFICACIES = np.array(list(TREATMENTS.values()))
DAYS = 5.0
MAX_COUNT = 1e8  # far above any that the model reaches; the work of a step grows with the counts
REACH = 0.8  # a substep's length times the fastest rate. Runge-Kutta is stable up to 2.78.
MIN_BATCH = 48  # fewer states are quicker one by one, as Python floats
State = Sequence[Any]  # six numbers, or an array for each count


def derivatives(state: State, rti: Any, pi: Any) -> State:
    """The change of each count per day."""
    t1, t2, i1, i2, virus, killers = state
    infections1 = (1 - rti) * 8e-7 * virus * t1
    infections2 = (1 - 0.34 * rti) * 1e-4 * virus * t2
    infected, death_rate = i1 + i2, 0.7 + 1e-5 * killers
    return (
        10_000 - 0.01 * t1 - infections1,
        31.98 - 0.01 * t2 - infections2,
        infections1 - death_rate * i1,
        infections2 - death_rate * i2,
        (1 - pi) * 70 * infected - 13 * virus - infections1 - infections2,
        1 + killers * (0.3 * infected / (infected + 100) - 0.25 * infected / (infected + 500) - 0.1),
    )


def fastest_rate(state: State) -> Any:
    """About how fast, per day, the fastest count decays. It runs from 13 to hundreds: the equations are stiff."""
    t1, t2, i1, i2, virus, killers = state
    virus_ahead = virus + 5.4 * (i1 + i2)  # within hours, V is 70 / 13 times the infected cells
    return 13 + 8e-7 * t1 + 1e-4 * t2 + 5e-5 * virus_ahead + 1e-5 * killers


def substep(state: State, days_left: Any, rti: Any, pi: Any) -> tuple[State, Any]:
    """One step of classical Runge-Kutta that is short beside the fastest rate, and the days that are then left."""
    days = days_left / (days_left * fastest_rate(state) // REACH + 1)
    k1 = derivatives(state, rti, pi)
    k2 = derivatives(_moved(state, k1, days / 2), rti, pi)
    k3 = derivatives(_moved(state, k2, days / 2), rti, pi)
    k4 = derivatives(_moved(state, k3, days), rti, pi)
    after = _moved(_moved(_moved(_moved(state, k1, days / 6), k2, days / 3), k3, days / 3), k4, days / 6)
    return after, days_left - days


def integrate(states: np.ndarray, drugs: np.ndarray) -> np.ndarray:
    """The (n, 6) states after `DAYS`. Each has its own substeps, so it gets the same bits alone and in any batch."""
    counts, days_left, unfinished = states.T.copy(), np.full(len(states), DAYS), np.arange(len(states))
    while len(unfinished) >= MIN_BATCH:
        counts[:, unfinished], days_left[unfinished] = substep(
            list(counts[:, unfinished]), days_left[unfinished], *drugs[unfinished].T
        )
        unfinished = np.flatnonzero(days_left)
    for row in unfinished:
        state, days, (rti, pi) = counts[:, row].tolist(), float(days_left[row]), drugs[row].tolist()
        while days:
            state, days = substep(state, days, rti, pi)
        counts[:, row] = state
    return counts.T


def dynamics(states: Any, actions: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """(next states, rewards, terminated), for one state or an (n, 6) batch. Rewards are of the states that are left."""
    states, actions = checked_states(states), np.asarray(actions)
    if actions.dtype.kind not in "iu" or actions.shape not in ((), states.shape[:-1]) or (actions // 4).any():
        raise ValueError(f"actions must be integers from 0 to 3, one for all states or one for each, not {actions!r}")
    batch = states.reshape(-1, 6)
    drugs = EFFICACIES[actions] + np.zeros((len(batch), 2))
    after = integrate(batch, drugs)
    rewards = 1000 * batch[:, 5] - 0.1 * batch[:, 4] - 20_000 * (drugs**2).sum(axis=1)
    return after.reshape(states.shape), rewards.reshape(states.shape[:-1]), np.zeros(states.shape[:-1], bool)


def checked_states(states: Any) -> np.ndarray:
    counts = np.asarray(states)
    is_shaped = counts.dtype.kind in "iuf" and counts.ndim in (1, 2) and counts.shape[-1] == 6
    if not is_shaped or not ((counts >= 0) & (counts <= MAX_COUNT)).all():
        raise ValueError(f"a state must be six counts ({', '.join(COUNTS)}) from 0 to {MAX_COUNT:g}, not {states!r}")
    return counts.astype(float)


def _moved(state: State, derivative: State, days: Any) -> State:
    # Written out, since a loop here makes a whole step half as fast.
    t1, t2, i1, i2, virus, killers = state
    dt1, dt2, di1, di2, dvirus, dkillers = derivative
    return (
        t1 + days * dt1,
        t2 + days * dt2,
        i1 + days * di1,
        i2 + days * di2,
        virus + days * dvirus,
        killers + days * dkillers,
    )
