"""Tell the stock wrappers that count episodes what they would have seen step by step."""

import time
from typing import Any

import numpy as np


def can_be_told(wrapper: Any) -> bool:
    """A `Monitor` that copies entries of `info` needs the real ones."""
    return not (getattr(wrapper, "info_keywords", ()) or getattr(wrapper, "reset_keywords", ()))


def tell(
    wrapper: Any, index: int | None, ended: np.ndarray, ages: np.ndarray, pace: float, envs: np.ndarray, waiting: Any
) -> None:
    """`ended` are the log's new episodes, which ended `ages` seconds ago. A step has taken `pace` seconds.

    The wrapper is around the env of this `index` or, if that is None, around the vector env.
    """
    if index is not None:
        is_own = ended["env"] == index
        ended, ages, envs, waiting = ended[is_own], ages[is_own], envs[index], bool(waiting[index])
    returns, lengths = ended["gained"].tolist(), ended["length"].tolist()
    if hasattr(wrapper, "results_writer"):
        _tell_monitor(wrapper, returns, lengths, time.time() - wrapper.t_start - ages, envs, waiting)
        return
    wrapper.episode_count += len(ended)
    wrapper.return_queue.extend(returns)
    wrapper.length_queue.extend(lengths)
    wrapper.time_queue.extend(np.round(ended["length"] * pace, 6).tolist())
    began = time.perf_counter() - envs["length"] * pace
    if index is None:
        wrapper.episode_returns, wrapper.episode_lengths = envs["gained"].copy(), envs["length"].copy()
        wrapper.episode_start_times, wrapper.prev_dones = began, waiting.copy()
    else:
        wrapper.episode_returns, wrapper.episode_lengths = float(envs["gained"]), int(envs["length"])
        wrapper.episode_start_time = float(began)


def _tell_monitor(
    monitor: Any, returns: list[float], lengths: list[int], times: np.ndarray, env: Any, is_waiting: bool
) -> None:
    running_before, length = 0 if monitor.needs_reset else len(monitor.rewards), int(env["length"])
    monitor.total_steps += sum(lengths) + (0 if is_waiting else length) - running_before
    monitor.episode_returns += returns
    monitor.episode_lengths += lengths
    monitor.episode_times += times.tolist()
    if monitor.results_writer and returns:
        rounded = {each: repr(round(each, 6)) for each in set(returns)}
        rows = map("{},{},{:.6f}\r\n".format, map(rounded.get, returns), lengths, times.tolist())
        monitor.results_writer.file_handler.write("".join(rows))
        monitor.results_writer.file_handler.flush()
    # It only ever counts and sums the rewards of the running episode.
    monitor.rewards, monitor.needs_reset = [0.0] * length, is_waiting
    monitor.rewards[:1] = [float(env["gained"])][:length]
