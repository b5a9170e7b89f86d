"""What a run shows while it goes on: SB3's logger, and a progress bar. SB3 is loaded only if used."""

import contextlib
import importlib.util
import time
from collections.abc import Iterator
from typing import Any

from rich.console import Console
from rich.progress import Progress

from rl_agents.training.observers import Marks, Observer

REPORTS = 100  # log entries, moves of the progress bar and a callback's rollouts, in a run


class Reporter:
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
            means = (float(each.mean()) for each in agent._log.latest(100))
            figures["rollout/ep_rew_mean"], figures["rollout/ep_len_mean"] = means
        if self._logger is not None:
            for name, figure in figures.items():
                self._logger.record(name, figure)
            self._logger.dump(agent.num_timesteps)
        elif agent.verbose:
            print("  ".join(f"{name.partition('/')[2]} {round(figure, 4)}" for name, figure in figures.items()))

    @contextlib.contextmanager
    def reporting(
        self, agent: Any, unit: int, first: int, last: int, log_interval: int | None, has_bar: bool, callback: Any
    ) -> Iterator[list[Observer]]:
        """Yields the observers for a run in which the count `unit` goes from `first` to `last`."""
        counts, logged, self._began = agent._log.counts, agent.num_episodes, (time.perf_counter(), agent.num_timesteps)
        if not (has_bar or agent.verbose or self._logger is not None or callback is not None):
            yield []
            return

        def report() -> None:
            nonlocal logged
            progress.update(task, completed=counts[unit] - first)
            if callback is not None and counts[unit] < last:
                callback.on_rollout_end()
                callback.on_rollout_start()
            if log_interval is not None and (agent.num_episodes - logged >= log_interval or counts[unit] >= last):
                agent.dump_logs()
                logged = agent.num_episodes

        marks = sorted({first + (last - first) * at // REPORTS for at in range(1, REPORTS + 1)})
        with Progress(console=progress_console()) if has_bar else contextlib.nullcontext(Progress()) as progress:
            task = progress.add_task(type(agent).__name__, total=last - first)
            yield [Marks(counts, unit, marks, report)]


def _sb3_logger(verbose: int, tensorboard_log: str | None, name: str, reset_num_timesteps: bool) -> Any:
    from stable_baselines3.common.logger import Logger
    from stable_baselines3.common.utils import configure_logger

    if not verbose and tensorboard_log is None:
        return Logger(folder=None, output_formats=[])  # `configure_logger` would leave an empty folder behind
    return configure_logger(verbose, tensorboard_log, name, reset_num_timesteps)


def progress_console() -> Console:
    """In a notebook, rich can only animate with ipywidgets, and would warn without it."""
    return Console(stderr=True, force_jupyter=None if importlib.util.find_spec("ipywidgets") else False)
