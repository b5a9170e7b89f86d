"""The driver that steps any environment from Python."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from rl_agents.learning.lanes import Lanes
from rl_agents.learning.tally import count_episode

if TYPE_CHECKING:
    from rl_agents.learning.learner import Learner


@dataclass
class Episode:
    """Where one env's episode stands."""

    state: Any
    action: int  # chosen, and not yet taken
    length: int = 0
    gained: float = 0.0


class PythonDriver:
    def __init__(self, agent: "Learner", lanes: Lanes, callback: Any) -> None:
        self.agent, self.lanes, self.callback = agent, lanes, callback

    def run(self, until: int) -> bool:
        """Learn until the agent has made `until` steps. Returns False if a callback asks to stop."""
        if self.callback is None:
            return self._steps(until)
        self.callback.on_rollout_start()
        goes_on = self._steps(until)
        self.callback.on_rollout_end()
        return goes_on

    def _steps(self, until: int) -> bool:
        agent = self.agent
        while agent.num_timesteps < until:
            # Should this step be interrupted, the env and the agent disagree, and the next run starts afresh.
            episodes, agent._episodes = agent._episodes, []
            actions = [episode.action + agent._first_action for episode in episodes]
            moves = self.lanes.step(actions)
            for index, (episode, move) in enumerate(zip(episodes, moves, strict=True)):
                if move.arrival is not None:
                    if not abs(move.reward) < np.inf:
                        raise ValueError(f"the env gave the reward {move.reward} at step {agent.num_timesteps + 1}")
                    next_state = agent._perceive(
                        move.arrival.observation, None if move.terminated else move.arrival.mask
                    )
                    episode.action = agent._learn_from(index, episode, move, next_state)
                    episode.state, episode.length, episode.gained = (
                        next_state,
                        episode.length + 1,
                        episode.gained + move.reward,
                    )
                    agent.num_timesteps += 1
                    if move.terminated or move.truncated:
                        count_episode(agent._tally, episode.gained, episode.length)
                if move.restart is not None:
                    episodes[index] = agent._begin_episode(move.restart)
            agent._episodes = episodes
            if self.callback is not None:
                self.callback.update_locals(
                    {
                        "actions": np.array(actions),
                        "new_obs": _stacked([(move.restart or move.arrival) for move in moves]),
                        "rewards": np.array([move.reward for move in moves]),
                        "dones": np.array([move.terminated or move.truncated for move in moves]),
                        "infos": [move.info for move in moves],
                    }
                )
                if not self.callback.on_step():
                    return False
        return True


def _stacked(arrivals: list[Any]) -> Any:
    observations = [arrival.observation for arrival in arrivals]
    return observations if isinstance(observations[0], tuple | dict) else np.array(observations)
