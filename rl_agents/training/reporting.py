"""What a run shows while it goes on: SB3's logger, and a progress bar. SB3 is loaded only if used."""

import contextlib
import importlib.util
import time
from collections.abc import Iterator
from typing import Any, NamedTuple

from rich.console import Console
from rich.progress import Progress

from rl_agents.training.callbacks import is_stock
from rl_agents.training.observers import Marks, Stop

REPORTS = 100  # log entries, moves of the progress bar and a callback's rollouts, in a run


class Span(NamedTuple):
    """A run goes from `first` to `last` in one of the log's counts, `STEPS` or `EPISODES`."""

    unit: int
    first: int
    last: int


class Reporter:
    """Holds an agent's SB3 logger, and writes the figures to it."""

    def __init__(self) -> None:
        self._logger: Any = None
        self._is_users, self._began = False, (time.perf_counter(), 0)

    def logger(self, agent: Any) -> Any:
        if self._logger is None:
            self._logger = _sb3_logger(agent.verbose, agent.tensorboard_log, type(agent).__name__, True)
        return self._logger

    def set_logger(self, logger: Any) -> None:
        self._logger, self._is_users = logger, True

    def open_logger(self, agent: Any, name: str | None, is_new_run: bool) -> None:
        if not self._is_users and (agent.tensorboard_log is not None or self._logger is not None):
            self._logger = _sb3_logger(agent.verbose, agent.tensorboard_log, name or type(agent).__name__, is_new_run)

    def dump(self, agent: Any) -> None:
        seconds, steps = time.perf_counter() - self._began[0], agent.num_timesteps - self._began[1]
        figures = {"time/total_timesteps": agent.num_timesteps, "time/episodes": agent.num_episodes}
        figures["time/fps"] = int(steps / seconds)
        if agent.num_episodes:
            means = (float(each.mean()) for each in agent.training_progress.log.latest(100))
            figures["rollout/ep_rew_mean"], figures["rollout/ep_len_mean"] = means
        if self._logger is not None:
            for name, figure in figures.items():
                self._logger.record(name, figure)
            self._logger.dump(agent.num_timesteps)
        elif agent.verbose:
            print("  ".join(f"{name.partition('/')[2]} {round(figure, 4)}" for name, figure in figures.items()))

    def has_output(self, agent: Any) -> bool:
        return bool(agent.verbose) or self._logger is not None

    @contextlib.contextmanager
    def reporting(
        self, agent: Any, span: Span, log_interval: int | None, has_bar: bool, callback: Any
    ) -> Iterator["Reports"]:
        self._began = time.perf_counter(), agent.num_timesteps
        with Progress(console=progress_console()) if has_bar else contextlib.nullcontext() as bar:
            yield Reports(agent, span, log_interval, bar, callback)


class Reports:
    """An observer that moves the bar, writes the logs and ends a callback's rollout, `REPORTS` times in a run."""

    def __init__(self, agent: Any, span: Span, log_interval: int | None, bar: Progress | None, callback: Any) -> None:
        self._agent, self._span, self._log_interval, self._bar, self._callback = (
            agent,
            span,
            log_interval,
            bar,
            callback,
        )
        self._task = bar and bar.add_task(type(agent).__name__, total=span.last - span.first)
        self._logged_episodes = agent.num_episodes
        self.runs_users_code = not (callback is None or is_stock(callback))  # stock ones ignore rollouts
        self._marks: Marks | None = None

    def next_stop(self) -> Stop:
        """It asks for no stops until there is someone to report to, since they would slow a short run."""
        progress, (unit, first, last) = self._agent.training_progress, self._span
        if self._marks is None and (self._bar or self._callback or progress.reporter.has_output(self._agent)):
            marks = sorted({first + (last - first) * at // REPORTS for at in range(1, REPORTS + 1)})
            self._marks = Marks(progress.log.counts, marks, self._report, self.runs_users_code, unit)
        return self._marks.next_stop() if self._marks else Stop()

    def notify(self) -> bool:
        return self._marks is None or self._marks.notify()

    def _report(self) -> None:
        agent, (unit, first, last) = self._agent, self._span
        count = agent.training_progress.log.counts[unit]
        if self._bar is not None:
            self._bar.update(self._task, completed=count - first)  # type: ignore[arg-type]
        if self._callback is not None and count < last:
            self._callback.on_rollout_end()
            self._callback.on_rollout_start()
        if self._log_interval is None:
            return
        if agent.num_episodes - self._logged_episodes >= self._log_interval or count >= last:
            agent.dump_logs()
            self._logged_episodes = agent.num_episodes


def _sb3_logger(verbose: int, tensorboard_log: str | None, name: str, reset_num_timesteps: bool) -> Any:
    from stable_baselines3.common.logger import Logger
    from stable_baselines3.common.utils import configure_logger

    if not verbose and tensorboard_log is None:
        return Logger(folder=None, output_formats=[])  # `configure_logger` would leave an empty folder behind
    return configure_logger(verbose, tensorboard_log, name, reset_num_timesteps)


def progress_console() -> Console:
    """In a notebook, rich can only animate with ipywidgets, and would warn without it."""
    return Console(stderr=True, force_jupyter=None if importlib.util.find_spec("ipywidgets") else False)
