"""DQN (Mnih and others, 2015), as Stable-Baselines3 has it, with no torch."""

from typing import Annotated, Any, Literal

import numpy as np
from pydantic import BeforeValidator, Field

from rl_agents.algorithms.configs import FixedCount
from rl_agents.algorithms.deep.base import NetworkAgent
from rl_agents.algorithms.deep.config import (
    LAYERS,
    AdamSettings,
    ByName,
    Layers,
    LearningRate,
    NetworkConfig,
    PolicySettings,
    Positive,
    unimplemented,
)
from rl_agents.algorithms.deep.replay import ReplayBuffer
from rl_agents.core.action_selection import best_value, greedy_probabilities
from rl_agents.core.config import Count, Share, Whole
from rl_agents.core.schedules import Constant, Linear, NotNegative
from rl_agents.core.search import Between, OneOf
from rl_agents.nn.networks import clipping_scale
from rl_agents.training.encoding.features import Features
from rl_agents.training.steps import Transition, td_target

ROUNDS, EPISODES, STEPS = range(3)  # the counts since the last training
RESERVED_STEPS = 65_536  # for which the buffer makes room, where the length of the run is not known
SAMPLE = np.dtype([("row", "i8"), ("action", "i8"), ("next_row", "i8"), ("n_step_return", "f8"), ("discount", "f8")])
Frequency = Annotated[
    tuple[Count, Literal["step", "episode"]],
    BeforeValidator(lambda given: given if isinstance(given, tuple | list) else (given, "step")),
]


class DQNPolicy(PolicySettings):
    net_arch: Annotated[Layers, BeforeValidator(lambda given: [64, 64] if given is None else given)] = [64, 64]
    activation_fn: Annotated[Literal["ReLU", "Tanh"], ByName] = "ReLU"
    optimizer_kwargs: Annotated[AdamSettings, BeforeValidator(lambda given: given or {})] = Field(
        default_factory=AdamSettings
    )


class FastDQN(NetworkAgent):
    """SB3's `DQN`, with its arguments and defaults, for small networks."""

    class Config(NetworkConfig):
        learning_rate: LearningRate = Field(
            Constant(1e-4), description="The step size of the optimiser, Adam: a number or a schedule."
        )
        buffer_size: FixedCount = Field(1_000_000, description="How many steps are kept for replay.")
        learning_starts: Whole = Field(100, ge=0, description="Steps of random play before any training.")
        batch_size: Annotated[FixedCount, OneOf(32, 64, 128)] = Field(
            32, le=1_000_000, description="How many steps make a minibatch, from which one gradient is worked out."
        )
        tau: Share = Field(
            1.0, description="The share of the way that the target network moves to the trained one. 1 copies it."
        )
        train_freq: Frequency = Field(
            (4, "step"), description='Each env\'s steps between two trainings, or (n, "episode") for n episodes.'
        )
        gradient_steps: Whole = Field(
            1, ge=-1, le=1_000_000, description="Minibatches in a training; -1 for one per step."
        )
        n_steps: Annotated[Count, OneOf(1, 3)] = Field(
            1, le=10_000, description="How many real rewards a target holds, before an estimate stands in for the rest."
        )
        target_update_interval: Annotated[Count, Between(10, 2_000, log=True)] = Field(
            10_000, description="Environment steps between two moves of the target network."
        )
        exploration_fraction: Annotated[NotNegative, Between(0.05, 0.8)] = Field(
            0.1, description="The share of the run over which epsilon falls."
        )
        exploration_initial_eps: Share = Field(
            1.0, description="Epsilon, the probability of a random action, at the first step."
        )
        exploration_final_eps: Annotated[Share, Between(0.02, 0.8, log=True)] = Field(
            0.05, description="The epsilon that is reached and then kept."
        )
        max_grad_norm: Positive = Field(10.0, description="A longer gradient is cut to this length.")
        policy_kwargs: Annotated[DQNPolicy, BeforeValidator(lambda given: given or {}), LAYERS] = Field(
            None,
            frozen=True,
            validate_default=True,
            description="A dict for the network, as in SB3: `net_arch` (the sizes of the hidden layers), "
            "`activation_fn` and `optimizer_kwargs`.",
        )
        replay_buffer_class: unimplemented(None)  # type: ignore[valid-type]
        replay_buffer_kwargs: unimplemented(None)  # type: ignore[valid-type]
        optimize_memory_usage: unimplemented(False)  # type: ignore[valid-type]

    sb3_name, is_off_policy, not_saved = "DQN", True, ("drawn", "minibatch")

    def init(self) -> None:
        self.inputs, self.next_inputs = (
            self.new_inputs(self.batch_size, 64),
            self.new_inputs(self.batch_size, 1_024),
        )
        self.q_net = self.new_network(self.policy_kwargs.net_arch, self.n_actions, self.inputs)
        self.target_net = self.new_network(self.policy_kwargs.net_arch, self.n_actions, self.next_inputs)
        self.q_net.init_uniform(self.rng)
        self.target_net.parameters[:] = self.q_net.parameters
        self.adam, self.replay = self.new_adam(self.q_net), ReplayBuffer(self.inputs.codes.shape[1], self.buffer_size)
        self.calls, self.explores = np.zeros(1, np.int64), np.ones(1, bool)
        self.drawn, self.minibatch = np.zeros(self.batch_size, np.int64), np.zeros(self.batch_size, SAMPLE)
        self.since_training = np.zeros(3, np.int64)

    def begin_episodes(self, n_envs: int) -> None:
        self.replay.begin_episodes(n_envs)
        self.explores[0] = True

    def before_learning(self) -> None:
        if self.get_vec_normalize_env() is not None:
            raise ValueError("FastDQN does not normalise old steps anew, as SB3's DQN does behind VecNormalize")
        self.every, self.counts_episodes = self.train_freq[0], self.train_freq[1] == "episode"

    def act(self, state: Features, time: int) -> int:
        if self.explores[0]:
            return int(self.rng.random() * self.n_actions)
        if not self.inputs.has_room(1):
            self.clear_inputs()
        row = self.inputs.row(state.values)
        return first_best(self.q_net.forward(self.inputs), row)

    def update(self, step: Transition) -> None:
        self.replay.add(step)
        self.since_training[EPISODES] += step.terminated or step.truncated
        self.since_training[STEPS] += 1

    def after_round(self, time: int) -> None:
        self.calls[0] += 1
        if self.calls[0] % max(self.target_update_interval // len(self.replay.latest), 1) == 0:
            target, tau = self.target_net.parameters, np.float32(self.tau)
            for at in range(len(target)):
                target[at] = (np.float32(1) - tau) * target[at] + tau * self.q_net.parameters[at]
            self.target_net.clear_cache()
        self.since_training[ROUNDS] += 1
        if self.since_training[EPISODES if self.counts_episodes else ROUNDS] >= self.every:
            count = self.since_training[STEPS] if self.gradient_steps < 0 else self.gradient_steps
            for _ in range(count if time > self.learning_starts else 0):
                self.draw_minibatch()
                self.train(self.schedules.learning_rate.at(time))
            self.since_training[:] = 0
        # As in SB3, all envs explore together.
        self.explores[0] = time < self.learning_starts or self.rng.random() < self.schedules.epsilon.at(time)

    def draw_minibatch(self) -> None:
        size = self.replay.size()
        for sample in range(self.batch_size):
            self.drawn[sample] = int(self.rng.random() * size)

    def train(self, learning_rate: float) -> None:
        """Descend the mean Huber loss of Q(s, a) - [r + gamma max_a' Q_target(s', a')]."""
        if not self.inputs.has_room(self.batch_size):
            self.clear_inputs()
        if not self.next_inputs.has_room(self.batch_size):
            self.next_inputs.clear()
            self.target_net.clear_cache()
        for at in range(self.batch_size):
            code, action, n_step_return, next_code, discount = self.replay.sample(
                self.drawn[at], self.n_steps, self.gamma
            )
            sample = self.minibatch[at]
            sample["row"], sample["next_row"] = self.inputs.row(code), self.next_inputs.row(next_code)
            sample["action"], sample["n_step_return"], sample["discount"] = action, n_step_return, discount
        q, next_q = self.q_net.forward(self.inputs), self.target_net.forward(self.next_inputs)
        grad_q, share = self.adam.output_gradients(self.q_net, self.inputs), 1 / self.batch_size
        for sample in self.minibatch:
            target = td_target(
                sample["n_step_return"], False, sample["discount"], best_value(next_q, sample["next_row"])
            )
            error = q[sample["row"], sample["action"]] - target
            grad_q[sample["row"], sample["action"]] += min(max(error, -1.0), 1.0) * share
        squared_length = self.adam.backward(self.q_net, self.inputs)
        self.adam.step(self.q_net, learning_rate, clipping_scale(squared_length, self.max_grad_norm))
        if 2 * self.inputs.count[0] > self.batch_size:  # a few are kept, since they will come again
            self.clear_inputs()

    def clear_inputs(self) -> None:
        self.inputs.clear()
        self.q_net.clear_cache()

    def steps_to_train(self, at_least: int) -> int:
        every, unit = self.train_freq
        past = int(self.since_training[ROUNDS]) * self.n_envs + at_least
        return at_least if unit == "episode" else at_least + -past % (every * self.n_envs)

    def action_values(self, observations: Any) -> np.ndarray:
        """(n, A) Q-values for a batch of observations.

        Args:
            observations: A batch of n observations, stacked as a vector env would.
        """
        return self.outputs(self.q_net, observations)

    def action_probabilities(self, observations: Any, deterministic: bool = False) -> np.ndarray:
        epsilon = 0.0 if deterministic else self.exploration_rate
        return (1 - epsilon) * greedy_probabilities(self.action_values(observations)) + epsilon / self.n_actions

    def make_room(self, n_envs: int) -> int:
        progress = self.training_progress
        left = max(progress.run_length - self.num_timesteps, 0)
        steps = RESERVED_STEPS if progress.in_episodes else self.steps_to_train(left)
        if self.replay.make_room(steps + n_envs):
            progress.note_change()
        return steps // n_envs + 1

    def _schedules(self) -> dict[str, Any]:
        epsilon = Linear(self.exploration_initial_eps, self.exploration_final_eps, fraction=self.exploration_fraction)
        return super()._schedules() | {"epsilon": epsilon}


def first_best(q: np.ndarray, row: int) -> int:
    best = 0
    for action in range(1, q.shape[1]):
        best = action if q[row, action] > q[row, best] else best
    return best
