"""Check a policy table against the agent really playing the env.

Asking state by state can miss what shows only in play, such as a count of steps, or an env that does not follow its
model. So the agent plays some episodes. Each action must have a probability above 0 in the table, and in each state
the actions' frequencies must fit the table's probabilities.
"""

import math
from collections import defaultdict
from typing import Any

import numpy as np

from rl_agents.adapters.isolation import borrowed_env
from rl_agents.adapters.policy import OffModel, Policy
from rl_agents.adapters.queries import PROBABILITY_TOLERANCE
from rl_envs.env.layers import MaskReader
from rl_envs.extraction import EnvModel
from rl_envs.model.observations import ListedObservations
from rl_envs.utils.spaces import shown

G_TEST_MARGIN = 25.0  # a correct table fails in a state with a probability below e^-25


def disagreement(policy: Policy, env: Any, model: EnvModel, table: np.ndarray, steps: int) -> str | None:
    """How the agent departs from the table in `steps` steps of play, or None. Call it inside `borrowed_agent`."""
    mdp, rng, played = model.mdp, np.random.default_rng(0), 0
    states_of = _states_by_observation(model)
    counts: defaultdict[int, np.ndarray] = defaultdict(lambda: np.zeros(mdp.n_actions))
    with borrowed_env(env, 0):
        masks = MaskReader(env, policy.reads_info)
        while played < steps:
            observation, info = env.reset(seed=played)
            for step in range(min(steps - played, max(steps // 3, model.time_limit or 0))):
                played += 1
                states = states_of(mdp.observations.id_of(observation))
                if not states:
                    raise OffModel(f"in real play the env gave the {shown(observation)}, which its model cannot reach")
                answer = policy.memoryless_answer(observation, masks(info), step == 0)
                choice = policy.choice(answer, observation)
                is_action = isinstance(choice, int)
                if not (
                    table[states, choice].any()
                    if is_action
                    else (abs(table[states] - choice) <= PROBABILITY_TOLERANCE).all(axis=1).any()
                ):
                    return f"at step {step} it answered {answer!r} to the {shown(observation)}, but not before"
                if is_action and len(states) == 1:
                    counts[states[0]][choice] += 1
                action = policy.sample_action(choice, rng)
                if not model.replaces_actions and not mdp.action_mask[states, mdp.actions.number_of(action)].all():
                    break  # this model does not say what a masked action does
                observation, _, terminated, truncated, info = env.step(action)
                if terminated or truncated:
                    break
    return _frequency_mismatch(table, counts)


def _states_by_observation(model: EnvModel) -> Any:
    """A function from an observation id to the states that show it."""
    mdp = model.mdp
    if not isinstance(getattr(mdp.observations, "inner", mdp.observations), ListedObservations):
        return lambda observation_id: [] if observation_id is None else [observation_id]
    states = defaultdict(list)
    for state in np.flatnonzero(mdp.reachable).tolist():
        states[int(mdp.observations.observation_ids[state])].append(state)
    return states.__getitem__


def _frequency_mismatch(table: np.ndarray, counts: dict[int, np.ndarray]) -> str | None:
    """The G-test in each state, against a bound that holds for any count: (n + 1)^(A - 1) e^(-G / 2)."""
    for state, times in counts.items():
        taken, total = times > 0, times.sum()
        log_ratio = times[taken] @ np.log(times[taken] / total / table[state, taken])
        if log_ratio > G_TEST_MARGIN + (np.count_nonzero(table[state]) - 1) * math.log(total + 1):
            return f"in state {state} it took its actions {times.astype(int).tolist()} times, unlike its probabilities"
    return None
