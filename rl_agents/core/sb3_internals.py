"""All that we assume of Stable-Baselines3 beyond its documented interface. Nothing here imports it.

A compiled run skips the calls of `Monitor` and of the stock callbacks, and then sets their counters as those calls
would have. That is only done if every counter is where we expect it. Otherwise the object is called at each step, which
is slower and gives the same result.
"""

import warnings
from typing import Any

import numpy as np

from rl_envs.env.layers import class_name

MONITOR_FIELDS = (
    *("rewards", "needs_reset", "total_steps", "t_start", "results_writer", "info_keywords", "reset_keywords"),
    *("episode_returns", "episode_lengths", "episode_times"),
)
PROGRESS_BAR, MAX_EPISODES = "stable_baselines3.ProgressBarCallback", "stable_baselines3.StopTrainingOnMaxEpisodes"
# For each callback that acts once in so many calls, the attribute with that number.
EVERY_N_CALLS = {
    "stable_baselines3.CheckpointCallback": "save_freq",
    "stable_baselines3.EvalCallback": "eval_freq",
    "sb3_contrib.MaskableEvalCallback": "eval_freq",
}
EVERY_N_STEPS = ("stable_baselines3.EveryNTimesteps", "stable_baselines3.LogEveryNTimesteps")
# The callbacks whose calls can be skipped, with what is read or set for that besides `n_calls`.
CALLBACK_FIELDS = {
    "stable_baselines3.CallbackList": ("callbacks",),
    "rl_agents.ExactEvalCallback": (),
    PROGRESS_BAR: ("pbar",),
    MAX_EPISODES: ("max_episodes", "n_episodes"),
    **{name: (field,) for name, field in EVERY_N_CALLS.items()},
    **dict.fromkeys(EVERY_N_STEPS, ("n_steps", "last_time_trigger")),
}
# The private attributes of a model, by what they hold.
MODEL_FIELDS = {
    "calls": "_n_calls",
    "run length": "_total_timesteps",
    "statistics window": "_stats_window_size",
    "last observation": "_last_obs",
    "last raw observation": "_last_original_obs",
}


class UnknownSB3(RuntimeError):
    """This release of SB3 lacks a private attribute that one feature needs."""


def read_field(model: Any, field: str, feature: str) -> Any:
    if not hasattr(model, name := MODEL_FIELDS[field]):
        raise UnknownSB3(f"{feature} needs the model's {name}, which this release of Stable-Baselines3 does not have")
    return getattr(model, name)


def write_field(model: Any, field: str, value: Any, feature: str) -> None:
    read_field(model, field, feature)
    setattr(model, MODEL_FIELDS[field], value)


def last_observations(model: Any) -> tuple[Any, Any]:
    """(as the network saw them, as the env gave them). Both are None for a bare policy, which keeps none."""
    if hasattr(model, "num_timesteps"):
        feature = "noticing a model that has lost its VecNormalize"
        try:
            return read_field(model, "last observation", feature), read_field(model, "last raw observation", feature)
        except UnknownSB3 as error:
            warnings.warn(str(error), stacklevel=2)
    return None, None


def can_skip_calls(callback: Any) -> bool:
    """Whether this is a stock callback with the counters that `next_due` and `count_calls` use."""
    fields = CALLBACK_FIELDS.get(class_name(type(callback)))
    declared = {*dir(callback), *getattr(type(callback), "__annotations__", ())}  # a bar is only made as a run starts
    return fields is not None and declared.issuperset((*fields, "n_calls"))


def next_due(callback: Any, steps: int, rounds: int, episodes: int, n_envs: int) -> dict[str, int]:
    """Given the run's counts, the one at which the callback next acts, by its name. A round is one call."""
    name = class_name(type(callback))
    if name in EVERY_N_CALLS and (every := getattr(callback, EVERY_N_CALLS[name])) > 0:
        return {"rounds": rounds + max(int(every - callback.n_calls % every), 1)}
    if name in EVERY_N_STEPS:
        return {"steps": max(int(callback.last_time_trigger + callback.n_steps), steps + 1)}
    if name == "rl_agents.ExactEvalCallback":
        return {"steps": max(callback.next_evaluation, steps + 1)}
    if name == MAX_EPISODES:
        left = int(callback.max_episodes * n_envs - callback.n_episodes)
        return {"episodes": episodes + left} if left > 0 else {"rounds": rounds + 1}
    return {}


def count_calls(callback: Any, calls: int, steps: int, episodes: int) -> None:
    """Add the calls that were skipped, with the steps and the ends of episodes that they would have seen."""
    callback.n_calls += calls
    if class_name(type(callback)) == PROGRESS_BAR:
        callback.pbar.update(steps)
    elif class_name(type(callback)) == MAX_EPISODES:
        callback.n_episodes += episodes


def can_update_monitor(monitor: Any) -> bool:
    """Whether `update_monitor` can stand in for its steps. One that copies entries of `info` needs the real ones."""
    if not vars(monitor).keys() >= set(MONITOR_FIELDS) or monitor.info_keywords or monitor.reset_keywords:
        return False
    writer = monitor.results_writer
    columns = tuple(getattr(getattr(writer, "logger", None), "fieldnames", ()))
    return writer is None or (hasattr(writer, "file_handler") and columns == ("r", "l", "t"))


def update_monitor(
    monitor: Any, returns: list[float], lengths: list[int], end_times: np.ndarray, running: tuple[float, int] | None
) -> None:
    """Add the episodes that have ended. `running` is the return and the length so far, or None if a reset is due."""
    counted_before = 0 if monitor.needs_reset else len(monitor.rewards)
    running_return, running_length = running or (0.0, 0)
    times = (end_times - monitor.t_start).tolist()
    monitor.total_steps += sum(lengths) + running_length - counted_before
    monitor.episode_returns += returns
    monitor.episode_lengths += lengths
    monitor.episode_times += times
    if monitor.results_writer and returns:  # its own `write_row` flushes each row, which takes longer than the episode
        rounded = {each: repr(round(each, 6)) for each in set(returns)}
        rows = map("{},{},{:.6f}\r\n".format, map(rounded.get, returns), lengths, times)
        monitor.results_writer.file_handler.write("".join(rows))
        monitor.results_writer.file_handler.flush()
    # It only ever counts and sums the rewards of the running episode.
    monitor.rewards = [running_return, *[0.0] * (running_length - 1)] if running_length else []
    monitor.needs_reset = running is None
