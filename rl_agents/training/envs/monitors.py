"""Set the counts of the stock wrappers that record episodes, as if they had seen each step of a compiled run."""

import time
from typing import Any

import gymnasium as gym
import numpy as np

from rl_agents.core.sb3_internals import can_update_monitor, update_monitor

STATISTICS = {"episode_count", "return_queue", "length_queue", "time_queue", "episode_returns", "episode_lengths"}


def can_be_updated(wrapper: Any) -> bool:
    if isinstance(wrapper, gym.wrappers.RecordEpisodeStatistics):
        return vars(wrapper).keys() >= {*STATISTICS, "episode_start_time"}
    if isinstance(wrapper, gym.wrappers.vector.RecordEpisodeStatistics):
        return vars(wrapper).keys() >= {*STATISTICS, "episode_start_times", "prev_dones"}
    return can_update_monitor(wrapper)


def update_wrapper(
    wrapper: Any, index: int | None, ended: np.ndarray, ages: np.ndarray, pace: float, envs: np.ndarray, waiting: Any
) -> None:
    """`ended` are the log's new episodes, which ended `ages` seconds ago. A step has taken `pace` seconds.

    The wrapper is around the env of this `index` or, if that is None, around the vector env.
    """
    if index is not None:
        is_own = ended["env"] == index
        ended, ages, envs, waiting = ended[is_own], ages[is_own], envs[index], bool(waiting[index])
    returns, lengths = ended["episode_return"].tolist(), ended["length"].tolist()
    if index is not None and not isinstance(wrapper, gym.wrappers.RecordEpisodeStatistics):
        running = None if waiting else (float(envs["episode_return"]), int(envs["length"]))
        update_monitor(wrapper, returns, lengths, time.time() - ages, running)
        return
    wrapper.episode_count += len(ended)
    wrapper.return_queue.extend(returns)
    wrapper.length_queue.extend(lengths)
    wrapper.time_queue.extend(np.round(ended["length"] * pace, 6).tolist())
    began = time.perf_counter() - envs["length"] * pace
    if index is None:
        wrapper.episode_returns, wrapper.episode_lengths = envs["episode_return"].copy(), envs["length"].copy()
        wrapper.episode_start_times, wrapper.prev_dones = began, waiting.copy()
    else:
        wrapper.episode_returns, wrapper.episode_lengths = float(envs["episode_return"]), int(envs["length"])
        wrapper.episode_start_time = float(began)
