"""`learn`, for every agent that learns by stepping an env."""

import time
from collections.abc import Callable, Iterable
from typing import Any, Protocol, Self

import numpy as np

from rl_agents.learning.lanes import Arrival, Lanes, Move, lanes_for
from rl_agents.learning.masks import KnownMasks
from rl_agents.learning.python_driver import Episode, PythonDriver
from rl_agents.learning.recording import RecordingAgent
from rl_agents.learning.reporting import progress_display, sb3_callback, sb3_logger
from rl_envs.model.checks import check_count

REPORTS = 100  # log entries, and moves of the progress bar, in a run
MAX_RECORDS = 1_000_000


class Driver(Protocol):
    def run(self, until: int) -> bool: ...


class Learner(RecordingAgent):
    """A subclass says how to perceive, choose and learn; a driver does the stepping.

    After `learn`, `driver` is "compiled" or "python", and `driver_reason` says why.
    """

    remembers_masks = True

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        self.driver: str | None = None
        self.driver_reason = "learn has not run yet"
        self._total_timesteps = 1
        self._lanes: Lanes | None = None
        self._episodes: list[Episode] = []
        self._bookmark: dict[str, Any] | None = None
        self._has_started = self._is_learning = False
        self._masks = KnownMasks(self.n_actions)
        if self.remembers_masks:
            self._masks.read_model(self.env)

    def learn(
        self,
        total_timesteps: int,
        callback: Any = None,
        log_interval: int | None = 1,
        tb_log_name: str | None = None,
        reset_num_timesteps: bool = True,
        progress_bar: bool = False,
        *,
        pause_at: Iterable[int] = (),
        on_pause: Callable[[Any], Any] = lambda agent: None,
    ) -> Self:
        """Train for `total_timesteps` more steps, with the arguments of SB3's `learn`.

        A callback sees every step, so it needs the Python driver. `on_pause(agent)` does not: it is called when
        `num_timesteps` reaches each of `pause_at`. Logs are written at most 100 times, `log_interval` episodes apart.
        """
        if self.env is None:
            raise ValueError("this agent was loaded without an env; pass env= to load, or call set_env")
        first = 0 if reset_num_timesteps else self.num_timesteps
        last = first + check_count("total_timesteps", total_timesteps, 0)
        pauses = {check_count("each of pause_at", step, 0) for step in pause_at}
        records = (
            range(first - first % self.record_every + self.record_every, last + 1, self.record_every)
            if self.record_every
            else ()
        )
        if len(records) > MAX_RECORDS:
            raise ValueError(f"record_every={self.record_every} would give over {MAX_RECORDS:,} entries; raise it")
        callback = sb3_callback(callback)
        if not self._has_own_logger and (self.tensorboard_log is not None or self._logger is not None):
            name = tb_log_name or type(self).__name__
            self._logger = sb3_logger(self.verbose, self.tensorboard_log, name, reset_num_timesteps)
        is_watched = progress_bar or self.verbose or self._logger is not None or callback is not None
        reports = set(np.linspace(first, last, REPORTS + 1)[1:].astype(int).tolist()) if is_watched else set()

        driver = self._prepare(first, last, reset_num_timesteps, callback)
        if callback is not None:
            callback.init_callback(self)
            callback.on_training_start({"self": self, "total_timesteps": last}, {})
        logged, self._is_learning = self._tally.totals[0], True
        try:
            with progress_display(type(self).__name__, first, last, progress_bar) as show:
                for stop in sorted(step for step in {*pauses, *records, *reports, last} if first <= step <= last):
                    if not driver.run(stop):
                        break
                    show(self.num_timesteps)
                    if stop in records:
                        self._record()
                    if stop == last:
                        self._catch_up()
                    if stop in pauses:
                        on_pause(self)
                    is_due = log_interval is not None and (
                        self._tally.totals[0] - logged >= log_interval or stop == last
                    )
                    if stop in reports and is_due:
                        self.dump_logs()
                        logged = self._tally.totals[0]
        finally:
            self._bookmark, self._is_learning = self._current_bookmark(), False
        if callback is not None:
            callback.on_training_end()
        return self

    def set_env(self, env: Any) -> None:
        super().set_env(env)
        self._lanes, self._episodes = None, []
        if self.remembers_masks:
            self._masks.read_model(self.env)

    def _perceive(self, observation: Any, mask: Any) -> Any:
        """The agent's own description of a state."""
        raise NotImplementedError

    def _choose(self, state: Any) -> int:
        raise NotImplementedError

    def _learn_from(self, env_index: int, episode: Episode, move: Move, next_state: Any) -> int:
        """Learn from the step that `episode.action` made out of `episode.state`. Returns the next action."""
        raise NotImplementedError

    def _forget_episodes(self, count: int) -> None:
        """Clear what is remembered of unfinished episodes, and make room for `count` of them."""

    def _catch_up(self) -> None:
        """Do any learning that has been put off until the end of the run."""

    def _plan_run(self) -> None:
        """Called when `_total_timesteps` has been set."""

    def _pick_driver(self, lanes: Lanes, callback: Any) -> Driver:
        self.driver, self.driver_reason = "python", f"{type(self).__name__} has no compiled form"
        return PythonDriver(self, lanes, callback)

    def _begin_episode(self, arrival: Arrival) -> Episode:
        state = self._perceive(*arrival)
        return Episode(state, self._choose(state))

    def _prepare(self, first: int, last: int, is_new_run: bool, callback: Any) -> Driver:
        self.num_timesteps, self._total_timesteps = first, last
        self._plan_run()
        lanes = self._lanes = self._lanes or lanes_for(self.env)
        if is_new_run:
            self._clear_records()
        arrival = None if is_new_run or self._bookmark is None else lanes.resume(self._bookmark)
        if arrival is not None and self._bookmark is not None:
            action, length, gained = self._bookmark["episode"]
            self._episodes = [
                Episode(self._perceive(*arrival), check_count("action", action, 0, self.n_actions - 1), length, gained)
            ]
        else:
            # Later runs take their env seed from the agent, so that it does not matter who has used the env since.
            seed = int(self._rng.integers(2**31)) if self._has_started and self.seed is not None else self.seed
            self._forget_episodes(lanes.count)
            self._episodes = [self._begin_episode(each) for each in lanes.reset(seed)]
        self._has_started, self._began = True, (time.perf_counter(), first)
        driver = self._pick_driver(lanes, callback)
        if self.verbose:
            print(f"{type(self).__name__} runs on the {self.driver} driver: {self.driver_reason}")
        return driver

    def _current_bookmark(self) -> dict[str, Any] | None:
        bookmark = self._lanes.bookmark() if self._lanes and self._episodes else None
        return bookmark and {
            **bookmark,
            "episode": [getattr(self._episodes[0], name) for name in ("action", "length", "gained")],
        }

    def _progress(self) -> dict[str, Any]:
        return {
            **super()._progress(),
            "total_timesteps": self._total_timesteps,
            "has_started": self._has_started,
            "bookmark": self._current_bookmark() if self._is_learning else self._bookmark,
            "masks": self._masks.blocked,
        }

    def _restore(self, progress: dict[str, Any], arrays: dict[str, np.ndarray]) -> None:
        super()._restore(progress, arrays)
        self._total_timesteps, self._has_started = progress["total_timesteps"], progress["has_started"]
        self._bookmark, self._masks.blocked = progress["bookmark"], progress["masks"]
        self._plan_run()
