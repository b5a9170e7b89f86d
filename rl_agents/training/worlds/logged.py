"""A data set as a world. Whatever the agent would do, each step is the one that was logged."""

from typing import Any

import numpy as np

from rl_agents.offline.steps import Steps
from rl_agents.training.encoding.encoder import Slots
from rl_agents.training.limits import check_table_size
from rl_agents.training.worlds.world import World
from rl_envs.utils.spaces import unbatch


class LoggedWorld(World):
    """It goes through the steps in their order, and then starts again. Each distinct observation has a slot."""

    def __init__(self, agent: Any, data: Steps, envs: np.ndarray) -> None:
        super().__init__(envs, _encoded(agent, data))
        self.next_step = np.zeros(1, np.int64)
        self.states, self.next_states = data.distinct.before, data.distinct.after
        self.actions, self.rewards = data.action_indices, data.rewards
        self.terminated, self.truncated = data.terminated, data.truncated.copy()
        self.truncated[-1] |= data.is_unfinished  # what comes after it is another episode
        envs["state"] = envs["restart"] = self.states[0]

    def step(self) -> None:
        env, at = self.envs[0], self.next_step[0]
        env["action"], env["next_state"] = self.actions[at], self.next_states[at]
        env["reward"] = env["raw_reward"] = self.rewards[at]
        env["terminated"], env["truncated"] = self.terminated[at], self.truncated[at]
        self.next_step[0] = following = at + 1 if at + 1 < len(self.actions) else 0
        if self.terminated[at] or self.truncated[at]:
            env["restart"] = self.states[following]


def _encoded(agent: Any, data: Steps) -> Slots:
    encoder, distinct, room = agent.observation_encoder, data.distinct, 0
    width = np.size(getattr(encoder.new_slots(1), "values", 1))
    check_table_size("the features of the data's observations", len(distinct.goes_on) * width)
    slots = encoder.new_slots(len(distinct.goes_on))
    for slot, (observation, goes_on) in enumerate(zip(unbatch(distinct.observations), distinct.goes_on, strict=True)):
        room = (room or encoder.make_room(1, agent)) - 1
        mask = distinct.masks[slot] if goes_on and distinct.masks is not None else None
        try:
            encoder.put(slots, slot, observation, mask, agent, is_last=not goes_on)
        except ValueError:
            if goes_on:  # an episode's last observation need not be in the space
                raise
    return slots
