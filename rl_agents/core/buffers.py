"""What algorithms remember. Each buffer is a few arrays of fixed size, so compiled code can use it."""

import math
from typing import Any

import numpy as np

from rl_agents.jit.structs import Struct

FADED = 1e-6  # a trace below this is dropped
EPISODE_ROOM = 10_000  # steps; a longer episode is learnt from in pieces
# What a buffer keeps of a `Step`.
STORED_STEP = np.dtype(
    [("state", "i4"), ("action", "i4"), ("reward", "f8"), ("next_state", "i4"), ("terminated", "?")], align=True
)


def store(record: np.void, step: Any) -> None:
    """Write a step into a `STORED_STEP`."""
    record["state"], record["action"], record["reward"] = step.state, step.action, step.reward
    record["next_state"], record["terminated"] = step.next_state, step.terminated


class EpisodeBuffer(Struct):
    """For each env, the first `filled` of `steps` are its episode so far."""

    def __init__(self, n_envs: int) -> None:
        self.filled, self.steps = np.zeros(n_envs, np.int64), np.zeros((n_envs, EPISODE_ROOM), STORED_STEP)

    def add(self, step: Any) -> int:
        """If this ends the episode or fills the buffer, returns how many steps there are to learn from; else 0."""
        count = self.filled[step.env_index] + 1
        store(self.steps[step.env_index, count - 1], step)
        is_over = step.terminated or step.truncated or count == self.steps.shape[1]
        self.filled[step.env_index] = 0 if is_over else count
        return count if is_over else 0


class Traces(Struct):
    """Replacing eligibility traces: for each env, a list of the pairs whose trace has not faded."""

    def __init__(self, n_envs: int, trace_decay: float, n_pairs: int) -> None:
        lasting = math.log(FADED) / math.log(trace_decay) if 0 < trace_decay < 1 else trace_decay * n_pairs
        shape = (n_envs, min(int(lasting), n_pairs) + 2)  # leaving out gamma keeps the room enough if it is changed
        self.filled, self.traces, self.alphas = np.zeros(n_envs, np.int64), np.zeros(shape), np.zeros(shape)
        self.states, self.actions = np.zeros(shape, np.int64), np.zeros(shape, np.int64)

    def spread(self, q: np.ndarray, step: Any, error: float, decay: float) -> None:
        """e *= gamma decay, then e(s, a) = 1, then Q += alpha error e for all pairs."""
        env, kept = step.env_index, 0
        for at in range(self.filled[env]):
            state, action = self.states[env, at], self.actions[env, at]
            trace = self.traces[env, at] * step.gamma * decay
            if trace > FADED and (state != step.state or action != step.action):
                q[state, action] += self.alphas[env, at] * error * trace
                self.states[env, kept], self.actions[env, kept] = state, action
                self.traces[env, kept], self.alphas[env, kept] = trace, self.alphas[env, at]
                kept += 1
        q[step.state, step.action] += step.alpha * error
        self.states[env, kept], self.actions[env, kept] = step.state, step.action
        self.traces[env, kept], self.alphas[env, kept] = 1.0, step.alpha
        self.filled[env] = 0 if step.terminated or step.truncated else kept + 1


class CountModel(Struct):
    """How often each pair has led to each next state, as linked lists of edges: by pair, and by next state.

    A pair is numbered state * A + action. Edge 0 ends a list. An outcome that ends the episode has no edge.
    """

    def __init__(self, n_states: int, n_actions: int, room: int) -> None:
        self.first_out, self.first_in = np.zeros(n_states * n_actions, np.int32), np.zeros(n_states, np.int32)
        self.tries, self.rewards = np.zeros(n_states * n_actions), np.zeros(n_states * n_actions)  # both are sums
        fields = [(name, "i4") for name in ("pair", "next_state", "next_out", "next_in")]
        self.edges, self.used = np.zeros(room + 1, [*fields, ("count", "f8")]), np.zeros(1, np.int64)

    def add(self, pair: int, step: Any) -> None:
        self.tries[pair] += 1
        self.rewards[pair] += step.reward
        if step.terminated:
            return
        at = self.first_out[pair]
        while at and self.edges[at]["next_state"] != step.next_state:
            at = self.edges[at]["next_out"]
        if not at:
            at = self.used[0] = self.used[0] + 1
            if at == len(self.edges):
                raise ValueError("the learnt model is full; raise model_size")
            edge = self.edges[at]
            edge["pair"], edge["next_out"], self.first_out[pair] = pair, self.first_out[pair], at
            edge["next_state"], edge["next_in"] = step.next_state, self.first_in[step.next_state]
            self.first_in[step.next_state] = at
        self.edges[at]["count"] += 1

    def backup(self, pair: int, values: np.ndarray, gamma: float) -> float:
        """The mean of r + gamma V(s') over the outcomes seen."""
        total, at = 0.0, self.first_out[pair]
        while at:
            total += self.edges[at]["count"] * values[self.edges[at]["next_state"]]
            at = self.edges[at]["next_out"]
        return (self.rewards[pair] + gamma * total) / self.tries[pair]


class PriorityQueue(Struct):
    """A binary heap of the numbers below `size`, each at most once. Places are counted from 1, and 0 means absent."""

    def __init__(self, size: int) -> None:
        self.heap, self.places = np.zeros(size + 1, np.int64), np.zeros(size, np.int64)
        self.priorities, self.length = np.zeros(size), np.zeros(1, np.int64)

    def raise_by(self, item: int, amount: float) -> None:
        """Add to an item's priority, which is 0 while it is not in the queue."""
        if not self.places[item]:
            self.places[item] = self.length[0] = self.length[0] + 1
        self.priorities[item] += amount
        place = self.places[item]
        while place > 1 and self.priorities[self.heap[place // 2]] < self.priorities[item]:
            self.move(self.heap[place // 2], place)
            place //= 2
        self.move(item, place)

    def pop(self) -> int:
        """Take out the item with the highest priority."""
        first, last, place = self.heap[1], self.heap[self.length[0]], 1
        self.length[0] -= 1
        while 2 * place <= self.length[0]:
            child = 2 * place
            if child < self.length[0] and self.priorities[self.heap[child + 1]] > self.priorities[self.heap[child]]:
                child += 1
            if self.priorities[self.heap[child]] <= self.priorities[last]:
                break
            self.move(self.heap[child], place)
            place = child
        self.move(last, place)
        self.places[first], self.priorities[first] = 0, 0.0
        return first

    def move(self, item: int, place: int) -> None:
        self.heap[place], self.places[item] = item, place
