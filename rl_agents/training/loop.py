"""The one loop. Every algorithm runs in it, on every world, compiled or not."""

from typing import Any

import numpy as np

from rl_agents.training.episodes import EPISODES, ROUNDS, STEPS, EpisodeLog
from rl_agents.training.steps import Transition
from rl_agents.training.worlds.world import NONE, World


def loop(agent: Any, world: World, log: EpisodeLog, stop: np.ndarray) -> None:
    """Learn until one of the log's counts reaches that in `stop`. A round is one step of each env.

    Each turn first learns from the last round and then plays the next, so it always returns with nothing left to learn.
    An `episode` is an `ENV` record, and its states are the numbers of `slots`, which hold the encoded observations.
    """
    counts, slots = log.counts, world.slots
    steps, rounds, episodes = stop[STEPS], stop[ROUNDS], stop[EPISODES]
    is_new_round = world.take_pending_round()
    while True:
        # Learn from what the last round did, and begin the episodes that it has started.
        for index in range(len(world.envs)):
            episode = world.envs[index]
            if episode["next_state"] != NONE:
                time, state, next_state = (
                    int(counts[STEPS]),
                    slots.at(episode["state"]),
                    slots.encode(episode["next_state"]),
                )
                next_action = agent.act(next_state, time + 1) if agent.acts_ahead else 0
                transition = Transition(
                    state, int(episode["action"]), float(episode["reward"]), next_state, next_action,
                    bool(episode["terminated"]), bool(episode["truncated"]), time, index,
                )  # fmt: skip
                agent.update(agent.make_step(transition))
                episode["state"], episode["action"], episode["next_state"] = episode["next_state"], next_action, NONE
                episode["length"] += 1
                episode["episode_return"] += episode["raw_reward"]
                counts[STEPS] = time + 1
                if transition.terminated or transition.truncated:
                    log.add(episode["episode_return"], episode["length"], index)
            if episode["restart"] != NONE:
                state = slots.encode(episode["restart"])
                episode["action"] = agent.act(state, int(counts[STEPS])) if agent.acts_ahead else 0
                episode["state"], episode["restart"], episode["length"], episode["episode_return"] = (
                    episode["restart"],
                    NONE,
                    0,
                    0.0,
                )
        if is_new_round:
            agent.after_round(int(counts[STEPS]))
        if counts[STEPS] >= steps or counts[ROUNDS] >= rounds or counts[EPISODES] >= episodes or world.must_pause():
            return
        # Play the next round.
        for index in range(len(world.envs)):
            episode = world.envs[index]
            if not agent.acts_ahead:
                episode["action"] = agent.act(slots.at(episode["state"]), int(counts[STEPS]))
            if not 0 <= episode["action"] < agent.n_actions:
                if not (episode["terminated"] and episode["length"]):
                    raise ValueError("act gave no action's number, or the policy has no action for this observation")
                episode["action"] = 0  # this step will only reset the env
        world.step()
        counts[ROUNDS] += 1
        is_new_round = world.after_step()
