"""The one loop. Every algorithm runs in it, on every world, compiled or not."""

from typing import Any

import numpy as np

from rl_agents.training.episodes import EPISODES, ROUNDS, STEPS, EpisodeLog
from rl_agents.training.steps import Transition
from rl_agents.training.worlds.world import NONE, World


def loop(agent: Any, world: World, log: EpisodeLog, stop: np.ndarray) -> None:
    """Learn until one of the log's counts reaches that in `stop`. A round is one step of each env."""
    counts, slots = log.counts, world.slots
    steps, rounds, episodes = stop[STEPS], stop[ROUNDS], stop[EPISODES]
    while True:
        # Learn from what the last round did, and begin the episodes that it has started.
        for index in range(len(world.envs)):
            env = world.envs[index]
            if env["next_state"] != NONE:
                time, state, next_state = int(counts[STEPS]), slots.at(env["state"]), slots.encode(env["next_state"])
                next_action = agent.act(next_state, time + 1) if agent.acts_ahead else 0
                transition = Transition(
                    state, int(env["action"]), float(env["reward"]), next_state, next_action,
                    bool(env["terminated"]), bool(env["truncated"]), time, index,
                )  # fmt: skip
                agent.update(agent.make_step(transition))
                env["state"], env["action"], env["next_state"] = env["next_state"], next_action, NONE
                env["length"] += 1
                env["episode_return"] += env["raw_reward"]
                counts[STEPS] = time + 1
                if transition.terminated or transition.truncated:
                    log.add(env["episode_return"], env["length"], index)
            if env["restart"] != NONE:
                state = slots.encode(env["restart"])
                env["action"] = agent.act(state, int(counts[STEPS])) if agent.acts_ahead else 0
                env["state"], env["restart"], env["length"], env["episode_return"] = env["restart"], NONE, 0, 0.0
        if world.has_new_round[0]:
            world.has_new_round[0] = False
            agent.after_round(int(counts[STEPS]))
        if counts[STEPS] >= steps or counts[ROUNDS] >= rounds or counts[EPISODES] >= episodes or world.must_pause():
            return
        # Play the next round.
        for index in range(len(world.envs)):
            env = world.envs[index]
            if not agent.acts_ahead:
                env["action"] = agent.act(slots.at(env["state"]), int(counts[STEPS]))
            if not 0 <= env["action"] < agent.n_actions:
                if not (env["terminated"] and env["length"]):
                    raise ValueError("act gave no action's number, or the policy has no action for this observation")
                env["action"] = 0  # this step will only reset the env
        world.step()
        counts[ROUNDS] += 1
        world.has_new_round[0] = True
        world.after_step()
