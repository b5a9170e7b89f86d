"""The compiled world. It makes the draws that the envs would make, from their own generators and in their order."""

from typing import Any

import numpy as np

from rl_agents.jit.functions import CannotCompile
from rl_agents.jit.structs import Struct, draw, generator_addresses
from rl_agents.training.algorithm import NEVER, Algorithm
from rl_agents.training.encodings import count_up_to
from rl_agents.training.worlds.known import KnownEnvs
from rl_agents.training.worlds.world import NONE, SLOTS, World, following
from rl_envs import MDP
from rl_envs.env.tabular import running_sums, start_table
from rl_envs.problems.cartpole_model import START_NOISE, advance, first_angle

NARROW = 4  # outcomes in a row, up to which all are compared at once, which is faster than a search
GOES_ON, ENDS, IS_CUT = range(3)


class SimulatedWorld(World):
    """Time limits, and the vector envs' ways to start the next episode. `dynamics` does the rest."""

    def __init__(self, algorithm: Algorithm, known: KnownEnvs, envs: np.ndarray) -> None:
        self._generators = known.generators()
        generators = generator_addresses(self._generators)[np.arange(len(envs)) % len(self._generators)]
        states = np.array(known.position()["states"])
        self.dynamics: FiniteDynamics | CartPoleDynamics
        if isinstance(known.model, MDP):
            self.seen = algorithm._perceive_model(known.model)
            self.dynamics, envs["state"] = FiniteDynamics(known.model, states, generators, known.is_native), states
        else:
            self.seen = algorithm._encoding(SLOTS * len(envs))
            if "vectors" not in vars(self.seen):
                raise CannotCompile("the agent reads the observations in Python")
            self.dynamics = CartPoleDynamics(known.model.hangs, states, generators, self.seen.vectors)
            envs["state"] = np.arange(len(envs)) * SLOTS
            for slot, state in zip(envs["state"].tolist(), states, strict=True):
                self.seen.vectors[slot] = state.astype(np.float32)
                self.seen.encoded(slot)
        self.envs, self.time_limit = envs, known.time_limit or NEVER
        self.gaps, self.regrets = known.regret_tables()
        self.n_actions = algorithm.n_actions
        self.waits, self.is_sb3 = known.waits, known.is_sb3

    def step(self) -> None:
        restarts = False
        for index in range(len(self.envs)):
            env = self.envs[index]
            if self.waits and (env["terminated"] or env["truncated"]):
                self.dynamics.idle(index)
                env["terminated"], env["truncated"], env["restart"], restarts = False, False, 0, True
                continue
            if len(self.regrets):
                left = np.uint64(max(min(self.time_limit - env["length"], len(self.gaps)) - 1, 0))
                self.regrets[index] += self.gaps[left, np.uint64(env["state"] * self.n_actions + env["action"])]
            slot, reward, ending = self.dynamics.step(index, env["state"], env["action"])
            terminated, truncated = ending == ENDS, (ending == IS_CUT) | (env["length"] + 1 >= self.time_limit)
            env["next_state"], env["paid"], env["terminated"] = slot, reward, terminated
            env["reward"] = np.float32(reward) if self.is_sb3 else reward
            env["truncated"] = truncated & (not (self.is_sb3 & terminated))
            if (terminated or truncated) and not self.waits:
                env["restart"], restarts = 0, True
        if restarts:
            self.dynamics.restart(self.envs)

    def waiting(self) -> np.ndarray:
        return (self.envs["terminated"] | self.envs["truncated"]) & self.waits


class FiniteDynamics(Struct):
    """A state's slot is its number."""

    def __init__(self, mdp: MDP, states: np.ndarray, generators: np.ndarray, is_native: bool) -> None:
        self.states, self.generators, self.is_native = states, generators, is_native
        # Unsigned indices spare numba a test for negative ones.
        self.offsets, self.next_states = mdp.offsets.view(np.uint64), mdp.next_states
        self.n_actions, self.widest = mdp.n_actions, int(np.diff(mdp.offsets).max())
        self.thresholds, self.rewards = np.append(running_sums(mdp), [np.inf] * NARROW), mdp.rewards
        self.endings = np.where(False if mdp.truncated is None else mdp.truncated, IS_CUT, mdp.terminated).astype("i1")
        self.starts, self.start_thresholds = start_table(mdp)

    def step(self, index: int, slot: int, action: int) -> tuple[int, float, int]:
        row, drawn = np.uint64(slot * self.n_actions + action), _uniform(self.generators, index)
        outcome = self.offsets[row]
        if self.widest <= NARROW:
            first, is_past = outcome, True
            for at in range(NARROW - 1):
                if at < self.widest - 1:
                    is_past &= self.thresholds[first + np.uint64(at)] <= drawn
                    outcome += np.uint64(is_past)
        else:
            outcome += np.uint64(count_up_to(self.thresholds[outcome : self.offsets[row + np.uint64(1)]], drawn))
        self.states[index] = state = self.next_states[outcome]
        return state, self.rewards[outcome], self.endings[outcome]

    def idle(self, index: int) -> None:
        if self.is_native:
            _uniform(self.generators, index)

    def restart(self, envs: np.ndarray) -> None:
        for index in range(len(envs)):
            if envs[index]["restart"] != NONE:
                drawn = 0.0 if self.is_native and len(self.starts) == 1 else _uniform(self.generators, index)
                envs[index]["restart"] = self.states[index] = self.starts[count_up_to(self.start_thresholds, drawn)]


class CartPoleDynamics(Struct):
    def __init__(self, hangs: bool, states: np.ndarray, generators: np.ndarray, observations: np.ndarray) -> None:
        self.hangs, self.states, self.generators, self.observations = hangs, states, generators, observations

    def step(self, index: int, slot: int, action: int) -> tuple[int, float, int]:
        state = self.states[index]
        after, reward, terminated = advance((state[0], state[1], state[2], state[3]), action, self.hangs)
        state[0], state[1], state[2], state[3] = after
        return self.shown(index, following(slot, 1)), reward, ENDS if terminated else GOES_ON

    def idle(self, index: int) -> None:
        """Its steps make no draw."""

    def restart(self, envs: np.ndarray) -> None:
        for axis in range(4):  # a native vector env draws one coordinate for all, and then the next
            for index in range(len(envs)):
                if envs[index]["restart"] != NONE:
                    noise = -START_NOISE + 2 * START_NOISE * _uniform(self.generators, index)
                    self.states[index, axis] = first_angle(noise, self.hangs and axis == 2)
                    envs[index]["restart"] = self.shown(index, following(envs[index]["state"], 2))

    def shown(self, index: int, slot: int) -> int:
        for axis in range(4):
            self.observations[slot, axis] = np.float32(self.states[index, axis])
        return slot


def _uniform(generators: np.ndarray, index: int) -> Any:
    return draw(generators[index, 0], generators[index, 1])
