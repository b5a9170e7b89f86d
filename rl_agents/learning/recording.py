"""What a learner notes about its own training: episode returns, `history`, and SB3's logs."""

import time
from typing import Any

import numpy as np

from rl_agents.learning.agent import Agent
from rl_agents.learning.reporting import sb3_logger
from rl_agents.learning.tally import Tally
from rl_envs.model.checks import check_count


class RecordingAgent(Agent):
    """With `record_every`, an entry is added to `history` after each so many steps."""

    def __init__(self, *args: Any, record_every: int | None = None, **options: Any) -> None:
        super().__init__(*args, **options)
        self.record_every = None if record_every is None else check_count("record_every", record_every)
        self._logger: Any = None
        self._has_own_logger = False
        self._began = time.perf_counter(), 0
        self._clear_records()

    @property
    def history(self) -> Any:
        """A DataFrame with a row for each `record_every` steps."""
        import pandas

        if self.record_every is None:
            raise ValueError("no history is kept; make the agent with record_every=, a number of steps")
        return pandas.DataFrame(self._records)

    @property
    def num_episodes(self) -> int:
        return int(self._tally.totals[0])

    @property
    def ep_info_buffer(self) -> list[dict[str, float]]:
        """The return "r" and length "l" of the last 100 episodes, as in SB3."""
        return [{"r": gained, "l": int(length)} for gained, length in self._tally.latest().tolist()]

    @property
    def logger(self) -> Any:
        if self._logger is None:
            self._logger = sb3_logger(self.verbose, self.tensorboard_log, type(self).__name__, True)
        return self._logger

    def set_logger(self, logger: Any) -> None:
        self._logger, self._has_own_logger = logger, True

    def dump_logs(self) -> None:
        seconds, steps = time.perf_counter() - self._began[0], self.num_timesteps - self._began[1]
        figures = {
            "time/total_timesteps": self.num_timesteps,
            "time/episodes": self.num_episodes,
            "time/fps": int(steps / seconds),
        }
        if self.num_episodes:
            figures["rollout/ep_rew_mean"], figures["rollout/ep_len_mean"] = self._tally.latest().mean(axis=0).tolist()
        if self._logger is not None:
            for name, figure in figures.items():
                self._logger.record(name, figure)
            self._logger.dump(self.num_timesteps)
        elif self.verbose:
            print("  ".join(f"{name.partition('/')[2]} {round(figure, 4)}" for name, figure in figures.items()))

    def _clear_records(self) -> None:
        self._records: list[dict[str, float]] = []
        self._recorded_totals: list[float] = [0.0, 0.0]
        self._tally: Tally = Tally.empty()

    def _measures(self) -> dict[str, float]:
        """More columns for `history`."""
        return {}

    def _record(self) -> None:
        if self._records and self._records[-1]["timesteps"] == self.num_timesteps:
            return  # one step of a vector env can pass several marks
        episodes, gained = self._tally.totals - self._recorded_totals
        self._recorded_totals = self._tally.totals.tolist()
        entry = {"timesteps": self.num_timesteps, "episodes": self.num_episodes}
        self._records.append(
            {**entry, "training_return": gained / episodes if episodes else np.nan, **self._measures()}
        )

    def _settings(self) -> dict[str, Any]:
        return {**super()._settings(), "record_every": self.record_every}

    def _arrays(self) -> dict[str, np.ndarray]:
        return {f"episodes.{name}": array for name, array in self._tally._asdict().items()}

    def _progress(self) -> dict[str, Any]:
        return {**super()._progress(), "history": self._records, "recorded_totals": self._recorded_totals}

    def _restore(self, progress: dict[str, Any], arrays: dict[str, np.ndarray]) -> None:
        super()._restore(progress, arrays)
        self._records, self._recorded_totals = progress["history"], progress["recorded_totals"]
