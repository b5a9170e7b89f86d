"""Test a third party's `P` table against what a copy of its environment really does."""

import copy
import math
from collections import Counter, defaultdict
from typing import Any

import numpy as np

from rl_envs.model import MDP

PROBE_STEPS = 20_000
EPISODE_STEPS = 1_000
SURPRISE = 30.0  # in nats: a faithful env is refused less than once in a billion times per outcome


def only_first_state(env: Any) -> int | None:
    """The state in which 1,000 resets all start, if there is one."""
    trial = _quiet_copy(env)
    states = {int(trial.reset(seed=seed)[0]) for seed in range(1_000)}
    return states.pop() if len(states) == 1 else None


def disagreement(env: Any, mdp: MDP) -> str | None:
    """What random play shows that the table does not predict, if anything."""
    trial, rng = _quiet_copy(env), np.random.default_rng(0)
    seen: defaultdict[tuple[int, int], Counter[Any]] = defaultdict(Counter)
    starts: Counter[Any] = Counter()
    steps = 0
    while steps < PROBE_STEPS:
        state = int(trial.reset(seed=steps)[0])
        starts[state] += 1
        for draw in rng.random(EPISODE_STEPS):
            if not 0 <= state < mdp.n_states:
                return f"it reached state {state}, which the table lacks"
            available = np.flatnonzero(mdp.action_mask[state])
            action = int(available[int(draw * len(available))])
            next_state, reward, terminated, truncated, _ = trial.step(action)
            if truncated:
                return "it cuts episodes off by itself; leave that to a TimeLimit wrapper"
            seen[state, action][int(next_state), float(reward), bool(terminated)] += 1
            state, steps = int(next_state), steps + 1
            if terminated:
                break

    if cause := _mismatch(starts, dict(enumerate(mdp.start))):
        return f"reset gave state {cause}"
    for (state, action), counts in seen.items():
        expected: defaultdict[Any, float] = defaultdict(float)
        for probability, *outcome in mdp.outcomes(state, action):
            expected[tuple(outcome)] += probability
        if cause := _mismatch(counts, expected):
            return f"state {state}, action {action} gave (next state, reward, terminated) = {cause}"
    return None


def _mismatch(counts: Counter[Any], expected: dict[Any, float]) -> str | None:
    total = counts.total()
    for outcome, count in counts.items():
        probability = expected.get(outcome, 0.0)
        # Chernoff's bound, for an outcome that is too frequent. If one is too rare, another is too frequent.
        share = count / total
        if share > probability + 1e-9:
            surprise = count * math.log(share / probability) if probability else math.inf
            if count < total:
                surprise += (total - count) * math.log((1 - share) / (1 - probability))
            if surprise > SURPRISE:
                return f"{outcome} in {count} of {total} tries, where the table has probability {probability:.3g}"
    return None


def _quiet_copy(env: Any) -> Any:
    trial = copy.deepcopy(env)
    trial.render_mode = None
    return trial
