"""The world that steps any env from Python. The loop around it can still be compiled."""

import struct
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from rl_agents.jit.structs import PythonCall
from rl_agents.training.envs.steppers import MaskedObservation, Stepper
from rl_agents.training.worlds.world import ENV, NONE, SLOTS, World, free_slot

# One call writes the world's part of an `ENV` record. NumPy would take longer for that than most envs for their step.
_write_result = struct.Struct("qqdd??").pack_into
RESULT_OFFSET = ENV.fields["next_state"][1]  # type: ignore[index]
StepListener = Callable[["SteppedWorld"], None]


class SteppedWorld(World):
    """`observations`, `actions` (by number), `results` and `rewards` are the latest of each env.

    `listener`, if any, is called after each step, and may change the `rewards`.
    """

    def __init__(
        self,
        agent: Any,
        stepper: Stepper,
        envs: np.ndarray,
        observations: list[MaskedObservation],
        listener: StepListener | None,
    ) -> None:
        super().__init__(envs, agent.observation_encoder.new_slots(SLOTS * len(envs)))
        self.observations, self.pause_flag = observations, np.zeros(1, bool)
        self.python_step, self.python_listener = PythonCall(self._step), PythonCall(partial(listener or id, self))
        self.has_listener, self.is_pending = listener is not None, np.zeros(1, bool)
        self._agent, self._stepper = agent, stepper
        self._put = agent.observation_encoder.put
        self._bytes, self._offsets = envs.view(np.uint8).data, list(range(RESULT_OFFSET, envs.nbytes, ENV.itemsize))
        self._states, self._chosen, self.rewards = envs["state"].data, envs["action"], envs["reward"]
        self._next_slots = [free_slot(slot, 1) for slot in range(SLOTS * len(envs))]  # a call would take longer
        envs["state"] = np.arange(len(envs)) * SLOTS
        for slot, (observation, mask) in zip(envs["state"].tolist(), observations, strict=True):
            self._put(self.slots, slot, observation, mask, agent)
            self.slots.encode(slot)

    def members(self) -> dict[str, Any]:
        """Without `rewards`, whose layout depends on the number of envs, one kernel serves any number."""
        return {name: each for name, each in vars(self).items() if not name.startswith("_") and name != "rewards"}

    def step(self) -> None:
        self.python_step.call()

    def after_step(self) -> bool:
        self.is_pending[0] = True
        if self.has_listener:
            self.python_listener.call()
        return self.take_pending_round()

    def take_pending_round(self) -> bool:
        was_pending, self.is_pending[0] = self.is_pending[0], False
        return was_pending

    def must_pause(self) -> bool:
        return self.pause_flag[0]

    def _step(self) -> None:
        agent, slots, states = self._agent, self.slots, self._states
        self.actions = self._chosen.tolist()
        self.results = self._stepper.step(self.actions)
        for index, (following, reward, terminated, truncated, info, restart) in enumerate(self.results):
            next_slot, restart_slot, raw_reward = NONE, NONE, reward
            if following is not None:
                if reward - reward != 0:  # it is infinite or NaN
                    raise ValueError(f"the env gave the reward {reward} at step {agent.num_timesteps + 1}")
                next_slot, self.observations[index] = self._next_slots[states[index]], following
                try:
                    self._put(slots, next_slot, following[0], following[1], agent, terminated or truncated)
                except ValueError:
                    if not terminated:  # an episode's last observation need not be in the space
                        raise
                if (terminated or truncated) and isinstance(counted := info.get("episode"), dict) and "r" in counted:
                    # As in SB3, a Monitor's count is taken, since it has seen the rewards before they were scaled.
                    env, raw_reward = self.envs[index], float(np.ravel(counted["r"])[0])
                    env["episode_return"], env["length"] = 0.0, np.ravel(counted.get("l", env["length"] + 1))[0] - 1
            if restart is not None:
                restart_slot, self.observations[index] = free_slot(states[index], 2), restart
                self._put(slots, restart_slot, restart[0], restart[1], agent)
            _write_result(
                self._bytes, self._offsets[index], next_slot, restart_slot, reward, raw_reward, terminated, truncated
            )
