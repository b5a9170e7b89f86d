"""What a run shows while it goes on: SB3's logger, and a progress bar. SB3 is loaded only if used."""

import contextlib
import importlib.util
from collections.abc import Callable, Iterator
from typing import Any

from rich.console import Console
from rich.progress import Progress


def sb3_logger(verbose: int, tensorboard_log: str | None, name: str, reset_num_timesteps: bool) -> Any:
    from stable_baselines3.common.logger import Logger
    from stable_baselines3.common.utils import configure_logger

    if not verbose and tensorboard_log is None:
        return Logger(folder=None, output_formats=[])  # `configure_logger` would leave an empty folder behind
    return configure_logger(verbose, tensorboard_log, name, reset_num_timesteps)


def progress_console() -> Console:
    """In a notebook, rich can only animate with ipywidgets, and would warn without it."""
    return Console(stderr=True, force_jupyter=None if importlib.util.find_spec("ipywidgets") else False)


@contextlib.contextmanager
def progress_display(label: str, first: int, last: int, is_shown: bool) -> Iterator[Callable[[int], None]]:
    """Yields a function to call with the current step."""
    if not is_shown:
        yield lambda step: None
        return
    with Progress(console=progress_console()) as progress:
        task = progress.add_task(label, total=last - first)
        yield lambda step: progress.update(task, completed=step - first)
