"""From the arguments of `learn` to a finished `Run`: where it ends, and who watches it."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from rl_agents.offline.steps import Steps
from rl_agents.training import callbacks
from rl_agents.training.episodes import EPISODES, STEPS, EpisodeLog, History
from rl_agents.training.limits import NEVER
from rl_agents.training.observers import Marks, Observer, ReadOnlyPause, Recorder, Stop
from rl_agents.training.reporting import Span
from rl_agents.training.run import Run
from rl_envs.utils.arguments import check_count

MAX_RECORDS = 1_000_000  # rows of `history` in one run


class Watching(NamedTuple):
    """The arguments of `learn` that say how a run is watched."""

    callback: Any
    log_interval: int | None
    tb_log_name: str | None
    progress_bar: bool
    pause_at: Iterable[int]
    on_pause: Callable[[Any], Any]


def train(
    agent: Any, data: Steps | None, steps: int | None, episodes: int | None, is_new: bool, watching: Watching
) -> None:
    """Train on `data` or, if that is None, on the env. `is_new` starts the counts and the episodes afresh."""
    progress = agent.training_progress
    if data is None and agent.env is None:
        raise ValueError("this agent was made or loaded without an env; call set_env, or pass env= to load")
    if steps is None and episodes is None:
        raise ValueError("learn needs total_timesteps or episodes")
    if progress.run is not None:
        raise ValueError("the agent is learning already, so a callback or on_pause cannot start another run of it")

    # Check all arguments before anything is changed.
    first = Stop(0, 0, 0) if is_new else Stop(*progress.log.counts[:3].tolist())
    end = Stop(
        steps=NEVER if steps is None else first.steps + check_count("total_timesteps", steps, 0),
        episodes=NEVER if episodes is None else first.episodes + check_count("episodes", episodes, 0),
    )
    unit = STEPS if episodes is None else EPISODES
    pauses = {check_count("each of pause_at", each, 0) for each in watching.pause_at}
    if unit == STEPS and (end.steps - first.steps) // (agent.record_every or NEVER) > MAX_RECORDS:
        raise ValueError(f"record_every={agent.record_every} would give over {MAX_RECORDS:,} entries; raise it")
    callback = callbacks.one_callback(watching.callback)

    progress.reporter.open_logger(agent, watching.tb_log_name, is_new)
    if is_new:
        progress.log, progress.history, progress.bookmark = EpisodeLog(), History(), None
    progress.run_length, progress.in_episodes = end[unit], unit == EPISODES
    agent.bind_schedules()

    counts, on_pause = progress.log.counts, watching.on_pause
    observers: list[Observer] = [
        Recorder(agent, end.steps),
        Marks(
            counts,
            sorted(step for step in pauses if step <= end.steps),
            lambda: on_pause(agent),
            runs_users_code=not isinstance(on_pause, ReadOnlyPause),
        ),
    ]
    span = Span(unit, first[unit], end[unit])
    _run(agent, data, callback, end, span, observers, watching)


def _run(
    agent: Any, data: Steps | None, callback: Any, end: Stop, span: Span, observers: list[Observer], watching: Watching
) -> None:
    progress, is_stock = agent.training_progress, callback is not None and callbacks.is_stock(callback)
    run = progress.run = Run(agent, data, None if is_stock else callback, end)
    try:
        run.start()
        agent.driver, agent.driver_reason = run.driver_and_reason()
        if agent.verbose:
            print(f"{type(agent).__name__} runs on the {agent.driver} driver: {agent.driver_reason}")
        stock = [callbacks.StockCallbacks(callback, progress)] if is_stock else []
        with (
            progress.reporter.reporting(agent, span, watching.log_interval, watching.progress_bar, callback) as reports,
            callbacks.training(callback, agent, run.end.steps, run.rebuilding_after),
        ):
            run.until_end([*stock, *observers, reports])
    finally:
        (progress.bookmark, progress.observations), progress.run = run.bookmark(), None
        progress.log.fresh = progress.log.fresh[:0].copy()
        agent.driver, agent.driver_reason = run.driver_and_reason()
