"""SB3's callbacks. Most stock ones only count their calls until some are due, so the calls between can be left out."""

import contextlib
from collections.abc import Iterator
from typing import Any

import numpy as np

from rl_agents.training.algorithm import NEVER
from rl_agents.training.episodes import EPISODES, ROUNDS
from rl_agents.training.observers import Stop, earliest
from rl_envs.env.layers import class_name, has_stock_methods

LIST, PROGRESS, MAX_EPISODES = (
    f"stable_baselines3.{name}" for name in ("CallbackList", "ProgressBarCallback", "StopTrainingOnMaxEpisodes")
)
# The attribute that says how many calls apart each acts.
BY_CALLS = {
    "stable_baselines3.CheckpointCallback": "save_freq",
    "stable_baselines3.EvalCallback": "eval_freq",
    "sb3_contrib.MaskableEvalCallback": "eval_freq",
}
BY_STEPS = {"stable_baselines3.EveryNTimesteps", "stable_baselines3.LogEveryNTimesteps"}
EXACT = "rl_agents.ExactEvalCallback"
AFTER_EVALUATION = {f"stable_baselines3.StopTrainingOn{name}" for name in ("RewardThreshold", "NoModelImprovement")}
KNOWN = {LIST, PROGRESS, MAX_EPISODES, EXACT, *BY_CALLS, *BY_STEPS}


def one_callback(callback: Any) -> Any:
    """From what SB3's `learn` accepts: None, a callback, a list of them, or a function."""
    if callback is None or callback == []:
        return None
    if hasattr(callback, "on_step"):
        return callback
    from stable_baselines3.common.callbacks import CallbackList, ConvertCallback

    return CallbackList(callback) if isinstance(callback, list) else ConvertCallback(callback)


@contextlib.contextmanager
def training(callback: Any, agent: Any, last_step: int) -> Iterator[None]:
    """Tell a callback, if there is one, of the start and the end of a run."""
    if callback is not None:
        callback.init_callback(agent)
        callback.on_training_start({"self": agent, "total_timesteps": np.inf if last_step == NEVER else last_step}, {})
        callback.on_rollout_start()
    yield
    if callback is not None:
        callback.on_rollout_end()
        callback.on_training_end()


def is_known(callback: Any, is_event: bool = False) -> bool:
    """Whether it, and all that it calls, is stock. `is_event` says that it is only called when its parent acts."""
    name = class_name(type(callback))
    if name == "stable_baselines3.ConvertCallback":  # `LogEveryNTimesteps` wraps a method of its own in one
        owner = class_name(type(getattr(callback.callback, "__self__", None)))
        return callback.callback is None or (is_event and owner in BY_STEPS)
    if name not in (KNOWN | AFTER_EVALUATION if is_event else KNOWN):
        return False
    events = (getattr(callback, each, None) for each in ("callback", "callback_on_new_best"))
    return (
        has_stock_methods(callback, "on_step", "_on_step", "_on_event", "update_locals", "update_child_locals")
        and all(is_known(each, is_event) for each in getattr(callback, "callbacks", ()))
        and all(is_known(each, True) for each in events if each is not None)
    )


class KnownCallbacks:
    """An observer. At each stop it credits the callbacks with the rounds since the last, and really calls them once."""

    may_interfere = True

    def __init__(self, callback: Any, counts: np.ndarray, envs: np.ndarray) -> None:
        self._callback, self._counts, self._envs, self._seen = callback, counts, envs, counts.copy()

    def next_stop(self) -> Stop:
        return earliest(map(self._stop_for, _each_step(self._callback)))

    def notify(self) -> bool:
        passed, self._seen = (self._counts - self._seen).tolist(), self._counts.copy()
        if not passed[ROUNDS]:
            return True
        dones = self._envs["terminated"] | self._envs["truncated"]
        for each in _each_step(self._callback):
            each.n_calls += passed[ROUNDS] - 1
            if class_name(type(each)) == PROGRESS:
                each.pbar.update((passed[ROUNDS] - 1) * len(dones))
            elif class_name(type(each)) == MAX_EPISODES:
                each.n_episodes += passed[EPISODES] - int(dones.sum())
        self._callback.update_locals({"dones": dones})
        return bool(self._callback.on_step())

    def _stop_for(self, callback: Any) -> Stop:
        name, (steps, rounds, episodes, _) = class_name(type(callback)), self._seen.tolist()
        if name in BY_CALLS and (every := getattr(callback, BY_CALLS[name])) > 0:
            return Stop(rounds=rounds + max(int(every - callback.n_calls % every), 1))
        if name in BY_STEPS:
            return Stop(steps=max(int(callback.last_time_trigger + callback.n_steps), steps + 1))
        if name == EXACT:
            return Stop(steps=max(callback.next_evaluation, steps + 1))
        if name == MAX_EPISODES:
            left = int(callback._total_max_episodes - callback.n_episodes)
            return Stop(episodes=episodes + left) if left > 0 else Stop(rounds=rounds + 1)
        return Stop()


def _each_step(callback: Any) -> Iterator[Any]:
    """Those that are called at every step."""
    yield callback
    for each in getattr(callback, "callbacks", ()):
        yield from _each_step(each)
