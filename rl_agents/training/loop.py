"""The one loop. Every algorithm runs in it, on every world, compiled or not."""

from typing import Any

import numpy as np

from rl_agents.training.algorithm import Transition
from rl_agents.training.episodes import EPISODES, ROUNDS, STEPS, EpisodeLog
from rl_agents.training.worlds.world import NONE, World


def loop(algorithm: Any, world: World, log: EpisodeLog, stop: np.ndarray) -> bool:
    """Learn until one of the log's counts reaches that in `stop`. Returns False if a callback asks to stop.

    A round is one step of each env.
    """
    counts, seen, first_round = log.counts, world.seen, log.counts[ROUNDS]
    steps, rounds, episodes = stop[STEPS], stop[ROUNDS], stop[EPISODES]
    while True:
        for index in range(len(world.envs)):
            env = world.envs[index]
            if env["next_state"] != NONE:
                time, state, next_state = int(counts[STEPS]), seen.at(env["state"]), seen.encoded(env["next_state"])
                next_action = algorithm.act(next_state, time + 1) if algorithm.acts_ahead else 0
                transition = Transition(
                    state, int(env["action"]), float(env["reward"]), next_state, next_action,
                    bool(env["terminated"]), bool(env["truncated"]), time, index,
                )  # fmt: skip
                algorithm.update(algorithm.described(transition))
                env["state"], env["action"], env["next_state"] = env["next_state"], next_action, NONE
                env["length"] += 1
                env["gained"] += env["paid"]
                counts[STEPS] = time + 1
                if transition.terminated or transition.truncated:
                    log.add(env["gained"], env["length"], index)
            if env["restart"] != NONE:
                state = seen.encoded(env["restart"])
                env["action"] = algorithm.act(state, int(counts[STEPS])) if algorithm.acts_ahead else 0
                env["state"], env["restart"], env["length"], env["gained"] = env["restart"], NONE, 0, 0.0
        if counts[ROUNDS] > first_round:
            algorithm.after_round(int(counts[STEPS]))
            if not world.goes_on():
                return False
        if counts[STEPS] >= steps or counts[ROUNDS] >= rounds or counts[EPISODES] >= episodes or world.must_pause():
            return True
        for index in range(len(world.envs)):
            env = world.envs[index]
            if not algorithm.acts_ahead:
                env["action"] = algorithm.act(seen.at(env["state"]), int(counts[STEPS]))
            if not 0 <= env["action"] < algorithm.n_actions:
                if not (env["terminated"] and env["length"]):
                    raise ValueError("act gave no action's number, or the policy has no action for this observation")
                env["action"] = 0  # this step will only reset the env
        world.step()
        counts[ROUNDS] += 1
