"""PPO (Schulman and others, 2017), as Stable-Baselines3 has it, with no torch."""

import math
import warnings
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import BeforeValidator, Field
from scipy import special

from rl_agents.algorithms.configs import FixedCount
from rl_agents.algorithms.deep.base import NetworkAgent
from rl_agents.algorithms.deep.config import (
    LAYERS,
    AdamSettings,
    ByName,
    FixedSettings,
    Layers,
    LearningRate,
    NetworkConfig,
    PolicySettings,
    Positive,
    TimeSchedule,
    unimplemented,
)
from rl_agents.core.action_selection import best_value, greedy_probabilities, sample
from rl_agents.core.config import Count, Number, Share
from rl_agents.core.schedules import Constant
from rl_agents.core.search import Between, OneOf
from rl_agents.nn.networks import clipping_scale
from rl_agents.training.encoding.features import Features
from rl_agents.training.limits import check_table_size
from rl_agents.training.steps import Transition, td_target

ROLLOUT_STEP = np.dtype(
    [
        *((name, "i4") for name in ("action", "env", "goes_on", "row")),
        *((name, "f8") for name in ("probability", "value", "advantage")),
    ]
)


class TwoNetworks(FixedSettings):
    pi: Layers = []
    vf: Layers = []


def _for_both(given: Any) -> Any:
    return (
        dict.fromkeys(("pi", "vf"), [64, 64] if given is None else given)
        if isinstance(given, list | tuple | None)
        else given
    )


class PPOPolicy(PolicySettings):
    net_arch: Annotated[TwoNetworks, BeforeValidator(_for_both)] = Field(None, validate_default=True)
    activation_fn: Annotated[Literal["ReLU", "Tanh"], ByName] = "Tanh"
    ortho_init: bool = True
    share_features_extractor: bool = True  # it has no weights
    optimizer_kwargs: Annotated[
        AdamSettings, BeforeValidator(lambda given: {"eps": 1e-5} if given is None else given)
    ] = Field(None, validate_default=True)


class FastPPO(NetworkAgent):
    """SB3's `PPO`, with its arguments and defaults, for small networks and `Discrete` actions."""

    class Config(NetworkConfig):
        learning_rate: LearningRate = Field(
            Constant(3e-4), description="The step size of the optimiser, Adam: a number or a schedule."
        )
        n_steps: Annotated[FixedCount, OneOf(32, 64, 128, 256)] = Field(
            2_048, description="Each env's steps in a rollout, the data gathered between two trainings."
        )
        batch_size: Annotated[FixedCount, OneOf(64, 128, 256)] = Field(
            64, le=1_000_000, description="How many steps make a minibatch, from which one gradient is worked out."
        )
        n_epochs: Annotated[Count, OneOf(5, 10)] = Field(
            10, le=10_000, description="How many times a training goes through its rollout."
        )
        gae_lambda: Annotated[Share, Between(0.0, 1.0)] = Field(
            0.95, description="Lambda of the advantages: 0 trusts the critic after one step, 1 uses whole returns."
        )
        clip_range: Annotated[TimeSchedule, Between(0.05, 0.4)] = Field(
            Constant(0.2),
            description="How far from 1 the ratio of an action's new probability to its old one still pays.",
        )
        clip_range_vf: TimeSchedule | None = Field(
            None, description="How far the critic's value may move from its old one in the loss. None is no limit."
        )
        normalize_advantage: Annotated[bool, OneOf(True, False)] = Field(
            True, description="Scale each minibatch's advantages to mean 0 and standard deviation 1."
        )
        ent_coef: Annotated[Number, Between(1e-3, 0.5, log=True)] = Field(
            0.0, description="The weight of the policy's entropy in the loss. More keeps it exploring."
        )
        vf_coef: Number = Field(0.5, description="The weight of the critic's squared error in the loss.")
        max_grad_norm: Positive = Field(0.5, description="A longer gradient is cut to this length.")
        target_kl: Positive | None = Field(
            None, description="A training stops once the KL divergence from the old policy is 1.5 times this."
        )
        policy_kwargs: Annotated[PPOPolicy, BeforeValidator(lambda given: given or {}), LAYERS] = Field(
            None,
            frozen=True,
            validate_default=True,
            description="A dict for the networks, as in SB3: `net_arch` (the sizes of the hidden layers), "
            "`activation_fn`, `ortho_init` and `optimizer_kwargs`.",
        )
        use_sde: unimplemented(False)  # type: ignore[valid-type]
        sde_sample_freq: unimplemented(-1)  # type: ignore[valid-type]
        rollout_buffer_class: unimplemented(None)  # type: ignore[valid-type]
        rollout_buffer_kwargs: unimplemented(None)  # type: ignore[valid-type]

    sb3_name = "PPO"
    not_saved = ("probabilities", "log_probabilities", "grad_log_probabilities", "row_shares")
    rollout: np.ndarray
    filled: np.ndarray

    def init(self) -> None:
        self.inputs, layers = self.new_inputs(self.batch_size, 512), self.policy_kwargs.net_arch
        self.actor = self.new_network(layers.pi, self.n_actions, self.inputs)
        self.critic = self.new_network(layers.vf, 1, self.inputs)
        for network, last_gain in ((self.actor, 0.01), (self.critic, 1.0)):
            if self.policy_kwargs.ortho_init:
                network.init_orthogonal(self.rng, last_gain)
            else:
                network.init_uniform(self.rng)
        self.next_advantages = np.zeros(0)  # for each env, while the advantages are summed backwards
        self.actor_adam, self.critic_adam = self.new_adam(self.actor), self.new_adam(self.critic)
        self.probabilities, self.log_probabilities, self.grad_log_probabilities = (
            np.zeros((len(self.inputs.codes), self.n_actions)) for _ in range(3)
        )
        self.row_shares = np.zeros(len(self.inputs.codes))  # of the minibatch, for each distinct input

    def begin_episodes(self, n_envs: int) -> None:
        if len(self.next_advantages) == n_envs:  # an unfinished rollout is kept, with its episodes cut off
            kept = self.rollout[: self.filled[0]][::-1]
            kept["goes_on"][np.unique(kept["env"], return_index=True)[1]] = False
            return
        size, width = self.n_steps * n_envs, self.inputs.codes.shape[1]
        check_table_size("a rollout", (size + n_envs) * (width + 10))
        self.rollout, self.codes = np.zeros(size + n_envs, ROLLOUT_STEP), np.zeros((size + n_envs, width), np.float32)
        self.order, self.filled = np.zeros(size + n_envs, np.int64), np.zeros(1, np.int64)
        self.next_advantages = np.zeros(n_envs)

    def before_learning(self) -> None:
        self.clips_values, self.kl_limit = self.clip_range_vf is not None, 1.5 * (self.target_kl or np.inf)

    def after_learning(self) -> None:
        if self.filled[0] and not self.actor_adam.steps[0] and self.training_progress.in_episodes:
            warnings.warn(
                "FastPPO has learnt nothing yet, since these episodes have not filled a rollout; lower n_steps",
                stacklevel=4,
            )

    def act(self, state: Features, time: int) -> int:
        return max(sample(self.probabilities, self.row_and_value(state.values)[0], self.rng.random()), 0)

    def update(self, step: Transition) -> None:
        """Note the step, with delta = r + gamma V(s') - V(s) in the place of its advantage."""
        new, (row, value) = self.rollout[self.filled[0]], self.row_and_value(step.state.values)
        new["action"], new["probability"], new["value"] = step.action, self.probabilities[row, step.action], value
        new["env"], new["goes_on"] = step.env_index, not (step.terminated or step.truncated)
        future = 0.0 if step.terminated else self.row_and_value(step.next_state.values)[1]
        new["advantage"] = td_target(step.reward, step.terminated, self.gamma, future) - value
        for column in range(self.codes.shape[1]):
            self.codes[self.filled[0], column] = step.state.values[column]
        self.filled[0] += 1

    def after_round(self, time: int) -> None:
        count = self.filled[0]
        if count < self.n_steps * len(self.next_advantages):
            return
        self.filled[0], self.next_advantages[:] = 0, 0.0
        for at in range(count - 1, -1, -1):  # A_t = delta_t + gamma lambda A_(t+1), within an episode
            step = self.rollout[at]
            step["advantage"] += self.gamma * self.gae_lambda * step["goes_on"] * self.next_advantages[step["env"]]
            self.next_advantages[step["env"]], self.order[at] = step["advantage"], at
        for _ in range(self.n_epochs):
            self.shuffle(count)
            for first in range(0, count, self.batch_size):
                if not self.train(self.order[first : min(first + self.batch_size, count)], time):
                    return

    def shuffle(self, count: int) -> None:
        for at in range(count - 1, 0, -1):
            other = int(self.rng.random() * (at + 1))
            self.order[at], self.order[other] = self.order[other], self.order[at]

    def train(self, batch: np.ndarray, time: int) -> bool:
        """Descend -min(ratio A, clip(ratio) A) - ent_coef entropy + vf_coef (V - return)^2, averaged over the batch.

        Returns False, and takes no step, if the policy has already moved too far.
        """
        # A few distinct inputs are kept, since they will come again.
        if 2 * self.inputs.count[0] > self.batch_size or not self.inputs.has_room(len(batch)):
            self.clear_inputs()
        total = squares = divergence = 0.0
        for at in batch:
            self.rollout[at]["row"], total = self.inputs.row(self.codes[at]), total + self.rollout[at]["advantage"]
        mean, scale, share = 0.0, 1.0, 1 / len(batch)
        if self.normalize_advantage and len(batch) > 1:
            mean = total * share
            for at in batch:
                squares += (self.rollout[at]["advantage"] - mean) ** 2
            scale = 1 / (math.sqrt(squares / (len(batch) - 1)) + 1e-8)
        values, rows = self.forward(), self.inputs.count[0]
        grad_values = self.critic_adam.output_gradients(self.critic, self.inputs)
        grad_logits = self.actor_adam.output_gradients(self.actor, self.inputs)
        self.grad_log_probabilities[:rows], self.row_shares[:rows] = 0.0, 0.0
        clip = self.schedules.clip_range.at(time)
        value_clip = self.schedules.clip_range_vf.at(time) if self.clips_values else np.inf
        for at in batch:
            step = self.rollout[at]
            row: Any = step["row"]
            advantage = (step["advantage"] - mean) * scale
            ratio = self.probabilities[row, step["action"]] / step["probability"]
            is_clipped = ((ratio > 1 + clip) & (advantage > 0)) | ((ratio < 1 - clip) & (advantage < 0))
            self.grad_log_probabilities[row, step["action"]] -= advantage * ratio * share * (not is_clipped)
            self.row_shares[row] += share
            moved = values[row, 0] - step["value"]  # the return is the old value plus the advantage
            grad_values[row, 0] += 2 * self.vf_coef * share * (moved - step["advantage"]) * (abs(moved) <= value_clip)
            if self.kl_limit < np.inf:
                divergence += (ratio - 1 - np.log(ratio)) * share
        if divergence > self.kl_limit:
            return False
        for row in range(rows):
            grad_sum = entropy = 0.0
            for action in range(self.n_actions):
                grad_sum += self.grad_log_probabilities[row, action]
                entropy -= self.probabilities[row, action] * self.log_probabilities[row, action]
            for action in range(self.n_actions):
                bonus = self.ent_coef * self.row_shares[row] * (self.log_probabilities[row, action] + entropy)
                through_softmax = self.probabilities[row, action] * (bonus - grad_sum)
                grad_logits[row, action] = self.grad_log_probabilities[row, action] + through_softmax
        squared_length = self.actor_adam.backward(self.actor, self.inputs)
        squared_length += self.critic_adam.backward(self.critic, self.inputs)
        learning_rate = self.schedules.learning_rate.at(time)
        clip_scale = clipping_scale(squared_length, self.max_grad_norm)
        self.actor_adam.step(self.actor, learning_rate, clip_scale)
        self.critic_adam.step(self.critic, learning_rate, clip_scale)
        return True

    def row_and_value(self, code: np.ndarray) -> tuple[int, float]:
        """An observation's row of `probabilities`, and its value."""
        if not self.inputs.has_room(1):
            self.clear_inputs()
        row = self.inputs.row(code)
        return row, np.float64(self.forward()[row, 0])

    def forward(self) -> np.ndarray:
        """Bring `probabilities`, the softmax of the actor's outputs, up to date. Returns the critic's outputs."""
        if self.actor.cached_rows[0] < self.inputs.count[0]:
            first, logits = self.actor.cached_rows[0], self.actor.forward(self.inputs)
            for row in range(first, self.inputs.count[0]):
                best, total = np.float64(best_value(logits, row)), 0.0
                for action in range(self.n_actions):
                    self.probabilities[row, action] = math.exp(logits[row, action] - best)
                    total += self.probabilities[row, action]
                shift = best + math.log(total)
                for action in range(self.n_actions):
                    self.probabilities[row, action] /= total
                    self.log_probabilities[row, action] = logits[row, action] - shift
        return self.critic.forward(self.inputs)

    def clear_inputs(self) -> None:
        self.inputs.clear()
        self.actor.clear_cache()
        self.critic.clear_cache()

    def steps_to_train(self, at_least: int) -> int:
        kept = int(self.filled[0]) if len(self.next_advantages) == self.n_envs else 0
        return at_least + -(kept + at_least) % (self.n_steps * self.n_envs)

    def action_probabilities(self, observations: Any, deterministic: bool = False) -> np.ndarray:
        logits = self.outputs(self.actor, observations)
        return greedy_probabilities(logits) if deterministic else special.softmax(logits, axis=1)

    def state_values(self, observations: Any) -> np.ndarray:
        """The critic's estimates for a batch of observations.

        Args:
            observations: A batch of n observations, stacked as a vector env would.
        """
        return self.outputs(self.critic, observations)[:, 0]

    def forget_env(self) -> None:
        self.filled[0] = 0  # PPO is on-policy, so steps from another env would bias its next update

    def _schedules(self) -> dict[str, Any]:
        return {"clip_range_vf": Constant(0.0)} | super()._schedules()
