"""The world that steps any env from Python. The loop around it can still be compiled."""

import struct
import time
from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np

from rl_agents.jit.structs import PythonCall
from rl_agents.training.algorithm import Algorithm
from rl_agents.training.worlds.steppers import Arrival, Move, Stepper
from rl_agents.training.worlds.world import ENV, NONE, SLOTS, World, following
from rl_envs.utils.spaces import batch_of, copy_of

_write_result = struct.Struct("qqdd??").pack_into
RESULT = ENV.fields["next_state"][1]  # type: ignore[index]


class SteppedWorld(World):
    """`callback`, if any, is shown every step."""

    def __init__(
        self, algorithm: Algorithm, stepper: Stepper, envs: np.ndarray, arrivals: list[Arrival], callback: Any
    ) -> None:
        self.envs, self.seen = envs, algorithm._encoding(SLOTS * len(envs))
        self.is_edited, self.is_stopped = algorithm._is_edited, np.zeros(1, bool)
        self.stepping, self.reporting = PythonCall(self._step), PythonCall(self._report)
        self.is_watched, self.arrivals = callback is not None, arrivals
        self._algorithm, self._stepper, self._callback = algorithm, stepper, callback
        self._perceive, self._first_action = algorithm._perceive, int(algorithm.action_space.start)
        self._records, self._began = envs.view(np.uint8).data, time.time()
        self._places = list(range(RESULT, envs.nbytes, ENV.itemsize))
        self._slots, self._chosen, self._rewards = envs["state"].data, envs["action"], envs["reward"]
        self._moves: list[Move] = []
        space = algorithm.observation_space
        self._batch: Any = (
            partial(batch_of, space)
            if isinstance(space, gym.spaces.Dict)
            else list
            if space.shape is None
            else np.array
        )
        envs["state"] = np.arange(len(envs)) * SLOTS
        for slot, arrival in zip(envs["state"].tolist(), arrivals, strict=True):
            self._perceive(self.seen, slot, *arrival)
            self.seen.encoded(slot)

    def members(self) -> dict[str, Any]:
        return {name: each for name, each in vars(self).items() if not name.startswith("_")}

    def step(self) -> None:
        self.stepping.call()

    def goes_on(self) -> bool:
        if self.is_watched:
            self.reporting.call()
        return not self.is_stopped[0]

    def must_pause(self) -> bool:
        return self.is_edited[0]

    def _step(self) -> None:
        records, seen, slots = self._records, self.seen, self._slots
        self._taken = self._chosen + self._first_action if self._first_action else self._chosen.copy()
        self._moves = self._stepper.step(self._taken.tolist())
        for index, (arrival, reward, terminated, truncated, info, restart) in enumerate(self._moves):
            next_slot, restart_slot, paid = NONE, NONE, reward
            if arrival is not None:
                if reward - reward != 0:
                    raise ValueError(f"the env gave the reward {reward} at step {self._algorithm._log.counts[0] + 1}")
                next_slot, self.arrivals[index] = following(slots[index], 1), arrival
                try:
                    self._perceive(seen, next_slot, arrival[0], arrival[1])
                except ValueError:
                    if not terminated:  # an episode's last observation need not be in the space
                        raise
                if (terminated or truncated) and isinstance(counted := info.get("episode"), dict) and "r" in counted:
                    # As in SB3, a Monitor's count is taken, since it has seen the rewards before they were scaled.
                    env, paid = self.envs[index], float(np.ravel(counted["r"])[0])
                    env["gained"], env["length"] = 0.0, np.ravel(counted.get("l", env["length"] + 1))[0] - 1
                elif (terminated or truncated) and self.is_watched:
                    env = self.envs[index]
                    whole = {"r": round(float(env["gained"]) + reward, 6), "l": int(env["length"]) + 1}
                    info.setdefault("episode", whole | {"t": round(time.time() - self._began, 6)})
            if restart is not None:
                restart_slot, self.arrivals[index] = following(slots[index], 2), restart
                self._perceive(seen, restart_slot, restart[0], restart[1])
            _write_result(records, self._places[index], next_slot, restart_slot, reward, paid, terminated, truncated)

    def _report(self) -> None:
        """Show the callback what SB3's own algorithms would."""
        observations, dones, infos = [], [], []
        for arrival, _, terminated, truncated, info, restart in self._moves:
            info["TimeLimit.truncated"] = truncated and not terminated
            if arrival is not None and (terminated or truncated):
                info["terminal_observation"] = copy_of(arrival[0])
            observations.append((restart or arrival)[0])  # type: ignore[index]
            dones.append(terminated or truncated)
            infos.append(info)
        self._callback.update_locals(
            {
                "actions": self._taken,
                "new_obs": self._batch(observations),
                "rewards": self._rewards.copy(),
                "dones": np.array(dones),
                "infos": infos,
            }
        )
        if not self._callback.on_step():
            self.is_stopped[0] = True
