"""Learning rules that remember earlier steps, each with the arrays that it remembers them in."""

from typing import NamedTuple

import numpy as np

from rl_agents.compiling import jitable
from rl_agents.learning.behaviour import best_value, policy_value
from rl_agents.learning.rules import move_towards
from rl_agents.learning.stepping import Step

FADED = 1e-6  # a trace below this is dropped
TRANSITION = np.dtype(
    [("state", "i4"), ("action", "i4"), ("reward", "f8"), ("next_state", "i4"), ("terminated", "?")], align=True
)


class Target(NamedTuple):
    policy: np.ndarray


class Pair(NamedTuple):
    tables: np.ndarray  # (2, S, A)


class Traces(NamedTuple):
    """For each env, a list of the pairs whose trace has not faded."""

    decay: float  # lambda
    filled: np.ndarray
    states: np.ndarray
    actions: np.ndarray
    traces: np.ndarray
    alphas: np.ndarray


class Replay(NamedTuple):
    updates: int
    filled: np.ndarray  # one number: transitions seen
    buffer: np.ndarray
    alphas: np.ndarray  # (S, A): each pair's latest step size


class Model(NamedTuple):
    updates: int
    filled: np.ndarray  # one number: pairs tried
    tried: np.ndarray  # those pairs, as state * A + action
    seen: np.ndarray  # (S, A): outcomes seen
    outcomes: np.ndarray  # (S, A, k): the last k of them
    alphas: np.ndarray


class Episodes(NamedTuple):
    policy: np.ndarray
    behaviour: np.ndarray
    weights: np.ndarray  # (S, A): the summed importance weights
    filled: np.ndarray  # per env
    steps: np.ndarray  # per env, the episode so far


def sarsa_lambda(q: np.ndarray, step: Step, memory: Traces, rng: np.random.Generator) -> None:
    """Q += alpha delta e for all pairs, with replacing traces: e(s, a) = 1, then e *= gamma lambda."""
    future = 0.0 if step.terminated else q[step.next_state, step.next_action]
    delta = step.reward + step.gamma * future - q[step.state, step.action]
    env, kept = step.env_index, 0
    for at in range(memory.filled[env]):
        state, action = memory.states[env, at], memory.actions[env, at]
        trace = memory.traces[env, at] * step.gamma * memory.decay
        if trace > FADED and (state != step.state or action != step.action):
            q[state, action] += memory.alphas[env, at] * delta * trace
            memory.states[env, kept], memory.actions[env, kept] = state, action
            memory.traces[env, kept], memory.alphas[env, kept] = trace, memory.alphas[env, at]
            kept += 1
    q[step.state, step.action] += step.alpha * delta
    memory.states[env, kept], memory.actions[env, kept] = step.state, step.action
    memory.traces[env, kept], memory.alphas[env, kept] = 1.0, step.alpha
    memory.filled[env] = 0 if step.terminated or step.truncated else kept + 1


def replay_q_learning(q: np.ndarray, step: Step, memory: Replay, rng: np.random.Generator) -> None:
    """Q-learning on this step, and on steps drawn from the most recent ones."""
    move_towards(q, step, best_value(q, step.next_state))
    _store(memory.buffer[memory.filled[0] % len(memory.buffer)], step)
    memory.alphas[step.state, step.action] = step.alpha
    memory.filled[0] += 1
    for _ in range(memory.updates):
        _relearn(
            q, memory.buffer[int(rng.random() * min(memory.filled[0], len(memory.buffer)))], memory.alphas, step.gamma
        )


def dyna_q(q: np.ndarray, step: Step, memory: Model, rng: np.random.Generator) -> None:
    """Q-learning on this step, and on steps that a learnt model gives for pairs drawn from all those tried.

    The model draws from a pair's last few outcomes. The textbook keeps just one, which suits only certain moves.
    """
    move_towards(q, step, best_value(q, step.next_state))
    state, action, room = step.state, step.action, memory.outcomes.shape[2]
    if memory.seen[state, action] == 0:
        memory.tried[memory.filled[0]] = state * q.shape[1] + action
        memory.filled[0] += 1
    _store(memory.outcomes[state, action, memory.seen[state, action] % room], step)
    memory.seen[state, action] += 1
    memory.alphas[state, action] = step.alpha
    for _ in range(memory.updates):
        state, action = divmod(memory.tried[int(rng.random() * memory.filled[0])], q.shape[1])
        outcome = memory.outcomes[state, action, int(rng.random() * min(memory.seen[state, action], room))]
        _relearn(q, outcome, memory.alphas, step.gamma)


def monte_carlo(q: np.ndarray, step: Step, memory: Episodes, rng: np.random.Generator) -> None:
    """Q(s, a) = the mean return after every visit, weighted by importance if another policy acted.

    An episode that is cut off, or outgrows its buffer, is completed by the current estimate. Only the rest of such a
    return counts as evidence; otherwise the mean would hold on to the first, poor estimates.
    """
    env = step.env_index
    _store(memory.steps[env, memory.filled[env]], step)
    memory.filled[env] += 1
    if not (step.terminated or step.truncated or memory.filled[env] == memory.steps.shape[1]):
        return
    gained, weight = 0.0 if step.terminated else policy_value(q, memory.policy, step.next_state), 1.0
    guessed = 0.0 if step.terminated else 1.0
    for at in range(memory.filled[env] - 1, -1, -1):
        state, action = memory.steps[env, at]["state"], memory.steps[env, at]["action"]
        gained = memory.steps[env, at]["reward"] + step.gamma * gained
        guessed *= step.gamma
        memory.weights[state, action] += weight * (1 - guessed)
        q[state, action] += weight / max(memory.weights[state, action], weight) * (gained - q[state, action])
        weight *= memory.policy[state, action] / memory.behaviour[state, action]
        if weight == 0:
            break
    memory.filled[env] = 0


@jitable
def _store(record: np.void, step: Step) -> None:
    record["state"], record["action"], record["reward"] = step.state, step.action, step.reward
    record["next_state"], record["terminated"] = step.next_state, step.terminated


@jitable
def _relearn(q: np.ndarray, old: np.void, alphas: np.ndarray, gamma: float) -> None:
    target = old["reward"] + (0.0 if old["terminated"] else gamma * best_value(q, old["next_state"]))
    q[old["state"], old["action"]] += alphas[old["state"], old["action"]] * (target - q[old["state"], old["action"]])
