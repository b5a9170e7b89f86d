"""The compiled world. It makes the draws that the envs would make, from their own generators and in their order."""

from typing import Any

import numpy as np

from rl_agents.core.sampler import GOES_ON, TERMINATED, TRUNCATED, OutcomeSampler
from rl_agents.jit.structs import Struct, draw, generator_addresses
from rl_agents.training.encoding.encoder import Encoder
from rl_agents.training.envs.known_envs import CannotSimulate, KnownEnvs
from rl_agents.training.limits import NEVER
from rl_agents.training.worlds.world import NONE, SLOTS, World, free_slot
from rl_envs import MDP
from rl_envs.problems.cartpole_model import START_NOISE, advance, first_angle

TO_BE_DRAWN = 0  # in `restart`, any number but NONE, until the dynamics put the new episode's slot there


class SimulatedWorld(World):
    """Time limits, regret, and the vector envs' ways to start the next episode. `dynamics` does the rest."""

    def __init__(self, encoder: Encoder, known: KnownEnvs, envs: np.ndarray) -> None:
        self._generators = known.generators()  # compiled code holds only their addresses
        generators = generator_addresses(self._generators)[np.arange(len(envs)) % len(self._generators)]
        states = np.array(known.position()["states"])
        self.dynamics: FiniteDynamics | CartPoleDynamics
        if isinstance(known.model, MDP):
            slots = encoder.slots_for_model(known.model)
            self.dynamics, envs["state"] = FiniteDynamics(known.model, states, generators, known.is_native), states
        else:
            slots = encoder.new_slots(SLOTS * len(envs))
            if not slots.has_vectors():
                raise CannotSimulate("the agent reads the observations in Python")
            self.dynamics = CartPoleDynamics(known.model.hangs, states, generators, slots.vectors)
            envs["state"] = np.arange(len(envs)) * SLOTS
            for slot, state in zip(envs["state"].tolist(), states, strict=True):
                slots.vectors[slot] = state.astype(np.float32)
                slots.encode(slot)
        super().__init__(envs, slots)
        self.time_limit, self.n_actions = known.time_limit or NEVER, encoder.n_actions
        self.gaps, self.regrets = known.regret_tables()
        self.resets_next_step, self.is_sb3 = known.resets_next_step, known.is_sb3

    def step(self) -> None:
        restarts = False
        for index in range(len(self.envs)):
            env = self.envs[index]
            if self.resets_next_step and (env["terminated"] or env["truncated"]):
                self.dynamics.skip_step(index)
                env["terminated"], env["truncated"], env["restart"], restarts = False, False, TO_BE_DRAWN, True
                continue
            if len(self.regrets):
                left = np.uint64(max(min(self.time_limit - env["length"], len(self.gaps)) - 1, 0))
                self.regrets[index] += self.gaps[left, np.uint64(env["state"] * self.n_actions + env["action"])]
            slot, reward, ending = self.dynamics.step(index, env["state"], env["action"])
            terminated, truncated = ending == TERMINATED, (ending == TRUNCATED) | (env["length"] + 1 >= self.time_limit)
            env["next_state"], env["raw_reward"], env["terminated"] = slot, reward, terminated
            # SB3's vector envs give float32 rewards, and never both flags.
            env["reward"] = np.float32(reward) if self.is_sb3 else reward
            env["truncated"] = truncated & (not (self.is_sb3 & terminated))
            if (terminated or truncated) and not self.resets_next_step:
                env["restart"], restarts = TO_BE_DRAWN, True
        if restarts:  # all together, since a native vector env draws its new starts after all its steps
            self.dynamics.restart(self.envs)


class FiniteDynamics(Struct):
    """A state's slot is its number."""

    def __init__(self, mdp: MDP, states: np.ndarray, generators: np.ndarray, is_native: bool) -> None:
        self.sampler, self.states, self.generators, self.is_native = OutcomeSampler(mdp), states, generators, is_native

    def step(self, index: int, slot: int, action: int) -> tuple[int, float, int]:
        outcome = self.sampler.outcome(slot, action, _uniform(self.generators, index))
        self.states[index] = state = self.sampler.next_states[outcome]
        return state, self.sampler.rewards[outcome], self.sampler.endings[outcome]

    def skip_step(self, index: int) -> None:
        """A native vector env draws for each env, also for one that it only resets."""
        if self.is_native:
            _uniform(self.generators, index)

    def restart(self, envs: np.ndarray) -> None:
        for index in range(len(envs)):
            if envs[index]["restart"] != NONE:
                needs_no_draw = self.is_native and len(self.sampler.starts) == 1
                start = self.sampler.start(0.0 if needs_no_draw else _uniform(self.generators, index))
                envs[index]["restart"] = self.states[index] = start


class CartPoleDynamics(Struct):
    def __init__(self, hangs: bool, states: np.ndarray, generators: np.ndarray, observations: np.ndarray) -> None:
        self.hangs, self.states, self.generators, self.observations = hangs, states, generators, observations

    def step(self, index: int, slot: int, action: int) -> tuple[int, float, int]:
        state = self.states[index]
        after, reward, terminated = advance((state[0], state[1], state[2], state[3]), action, self.hangs)
        state[0], state[1], state[2], state[3] = after
        return self.observe(index, free_slot(slot, 1)), reward, TERMINATED if terminated else GOES_ON

    def skip_step(self, index: int) -> None:
        """Its steps make no draw."""

    def restart(self, envs: np.ndarray) -> None:
        for axis in range(4):  # a native vector env draws one coordinate for all, and then the next
            for index in range(len(envs)):
                if envs[index]["restart"] != NONE:
                    noise = -START_NOISE + 2 * START_NOISE * _uniform(self.generators, index)
                    self.states[index, axis] = first_angle(noise, self.hangs and axis == 2)
                    envs[index]["restart"] = self.observe(index, free_slot(envs[index]["state"], 2))

    def observe(self, index: int, slot: int) -> int:
        for axis in range(4):
            self.observations[slot, axis] = np.float32(self.states[index, axis])
        return slot


def _uniform(generators: np.ndarray, index: int) -> Any:
    return draw(generators[index, 0], generators[index, 1])
