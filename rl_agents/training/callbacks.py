"""SB3's callbacks.

Most stock ones only count their calls until they are due. So the calls between can be left out, and the run stays
compiled: see `StockCallbacks`. Any other callback is called at every step: see `EveryStepCallback`.
"""

import contextlib
import time
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import Any

import gymnasium as gym
import numpy as np

from rl_agents.core.sb3_internals import EVERY_N_STEPS, can_skip_calls, count_calls, next_due
from rl_agents.training.episodes import EPISODES, ROUNDS
from rl_agents.training.limits import NEVER
from rl_agents.training.observers import Stop, earliest
from rl_agents.training.worlds.stepped import SteppedWorld
from rl_envs.env.layers import class_name, has_stock_methods
from rl_envs.model.actions import Actions
from rl_envs.utils.spaces import batch_of, copy_of

AFTER_EVALUATION = {f"stable_baselines3.StopTrainingOn{name}" for name in ("RewardThreshold", "NoModelImprovement")}
TOO_LATE = (
    "a callback has changed locals['rewards'] after the agent had learnt from them. The agent learns from a step as "
    "soon as a callback saves it, assigns to it, calls its predict or reads its episodes. So change the rewards first, "
    "in the first callback of the list, or use a reward wrapper"
)


def one_callback(callback: Any) -> Any:
    """From what SB3's `learn` accepts: None, a callback, a list of them, or a function."""
    if callback is None or callback == []:
        return None
    if hasattr(callback, "on_step"):
        return callback
    from stable_baselines3.common.callbacks import CallbackList, ConvertCallback

    return CallbackList(callback) if isinstance(callback, list) else ConvertCallback(callback)


@contextlib.contextmanager
def training(callback: Any, agent: Any, last_step: int, rebuilding_after: Callable[[], Any]) -> Iterator[None]:
    """Tell a callback, if there is one, of the start and the end of a run."""
    if callback is not None:
        total = np.inf if last_step == NEVER else last_step
        with rebuilding_after():
            callback.init_callback(agent)
            callback.on_training_start({"self": agent, "total_timesteps": total}, {})
            callback.on_rollout_start()
    yield
    if callback is not None:
        callback.on_rollout_end()
        callback.on_training_end()


def is_stock(callback: Any, is_event: bool = False) -> bool:
    """Whether it, and all that it calls, is stock. `is_event` says that it is only called when its parent acts."""
    name = class_name(type(callback))
    if name == "stable_baselines3.ConvertCallback":  # `LogEveryNTimesteps` wraps a method of its own in one
        owner = class_name(type(getattr(callback.callback, "__self__", None)))
        return callback.callback is None or (is_event and owner in EVERY_N_STEPS)
    if not (can_skip_calls(callback) or (is_event and name in AFTER_EVALUATION)):
        return False
    events = (getattr(callback, each, None) for each in ("callback", "callback_on_new_best"))
    return (
        has_stock_methods(callback, "on_step", "_on_step", "_on_event", "update_locals", "update_child_locals")
        and all(is_stock(each, is_event) for each in getattr(callback, "callbacks", ()))
        and all(is_stock(each, True) for each in events if each is not None)
    )


class StockCallbacks:
    """An observer. At each stop it adds the skipped calls to the callbacks' counters, and really calls them once."""

    runs_users_code = True  # an evaluation steps the user's env

    def __init__(self, callback: Any, progress: Any) -> None:
        self._callback, self._progress, self._counts_before = callback, progress, progress.log.counts.copy()

    def next_stop(self) -> Stop:
        (steps, rounds, episodes, _), n_envs = self._counts_before.tolist(), len(self._progress.run.source.envs)
        callbacks = _called_at_each_step(self._callback)
        return earliest(Stop(**next_due(each, steps, rounds, episodes, n_envs)) for each in callbacks)

    def notify(self) -> bool:
        counts, envs = self._progress.log.counts, self._progress.run.source.envs
        passed, self._counts_before = (counts - self._counts_before).tolist(), counts.copy()
        if not passed[ROUNDS]:
            return True
        dones, skipped = envs["terminated"] | envs["truncated"], passed[ROUNDS] - 1
        for each in _called_at_each_step(self._callback):
            count_calls(each, skipped, skipped * len(dones), passed[EPISODES] - int(dones.sum()))
        self._callback.update_locals({"dones": dones})
        return bool(self._callback.on_step())


def _called_at_each_step(callback: Any) -> Iterator[Any]:
    yield callback
    for each in getattr(callback, "callbacks", ()):
        yield from _called_at_each_step(each)


class EveryStepCallback:
    """A `SteppedWorld`'s listener, which shows a callback each round as SB3's own algorithms would.

    As there, the callback runs before the agent learns from the round, so it can change `rewards` in place. The other
    arrays in its `locals` are read-only.
    """

    def __init__(
        self,
        callback: Any,
        agent: Any,
    ) -> None:
        self._callback, self._progress, self._refresh_caches = callback, agent.training_progress, agent.refresh_caches
        self._began, self._is_pending, self.asks_to_stop = time.time(), False, False
        self._batch = _batch_maker(agent.observation_space)
        self._actions = _actions_maker(agent.action_numbering)

    def __call__(self, world: SteppedWorld) -> None:
        progress = self._progress
        self._learnt_rewards, self._rewards = world.rewards, world.rewards.copy()
        self._callback.update_locals(self._locals(world))
        self._is_pending = progress.is_in_callback = True
        try:
            if not self._callback.on_step():
                self.asks_to_stop = True
                progress.note_change()  # which pauses the loop
        except BaseException:
            progress.finish_round()  # the step has been taken
            raise
        finally:
            progress.is_in_callback = False
        if not self.hand_over_round():
            self._refresh_caches()
            if self._rewards.tobytes() != self._learnt_rewards.tobytes():
                raise ValueError(TOO_LATE)

    def hand_over_round(self) -> bool:
        """Prepare the pending round for the agent, as the callback has left it. False if there is none."""
        if not self._is_pending:
            return False
        self._is_pending, self._progress.pending_steps = False, 0
        if self._rewards.tobytes() != self._learnt_rewards.tobytes():
            if not np.isfinite(self._rewards).all():
                raise ValueError(f"a callback has changed the rewards to {self._rewards}")
            self._learnt_rewards[:] = self._rewards
        self._refresh_caches()
        return True

    def _locals(self, world: SteppedWorld) -> dict[str, Any]:
        infos: list[dict[str, Any]] = []
        observations, dones, steps = [], [], 0
        for following, reward, terminated, truncated, info, restart in world.results:
            info["TimeLimit.truncated"] = truncated and not terminated
            if following is not None:
                steps += 1
                if terminated or truncated:
                    info["terminal_observation"] = copy_of(following[0])
                    info.setdefault("episode", self._summary(world.envs[len(infos)], reward))
            observations.append((restart or following)[0])  # type: ignore[index]
            dones.append(terminated or truncated)
            infos.append(info)
        self._progress.pending_steps = steps
        return {
            "actions": self._actions(tuple(world.actions)),
            "new_obs": self._batch(observations),
            "rewards": self._rewards,
            "dones": _shared(tuple(dones), bool),
            "infos": infos,
        }

    def _summary(self, episode: np.void, last_reward: float) -> dict[str, Any]:
        """What a `Monitor` would say of an episode that has just ended."""
        total, seconds = float(episode["episode_return"]) + last_reward, time.time() - self._began
        return {"r": round(total, 6), "l": int(episode["length"]) + 1, "t": round(seconds, 6)}


def _read_only(values: Any, dtype: Any = None) -> np.ndarray:
    array = np.array(values, dtype)
    array.setflags(write=False)
    return array


# The same few actions, flags and states come again and again, and a read-only array can be shared.
_shared = lru_cache(maxsize=1_024)(_read_only)


def _actions_maker(numbering: Actions) -> Callable[[tuple[int, ...]], np.ndarray]:
    """A function from the numbers of the envs' actions to `actions`."""
    return lru_cache(maxsize=1_024)(lambda numbers: _read_only(numbering.stacked(np.array(numbers))))


def _batch_maker(space: Any) -> Callable[[list[Any]], Any]:
    """A function from the envs' observations to `new_obs`."""
    if isinstance(space, gym.spaces.Discrete):
        return lambda observations: _shared(tuple(map(int, observations)), int)
    if isinstance(space, gym.spaces.Dict):
        return lambda observations: {
            name: _read_only(part) if isinstance(part, np.ndarray) else part
            for name, part in batch_of(space, observations).items()
        }
    return list if space.shape is None else _read_only
