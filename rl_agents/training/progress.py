"""What an agent tells of its training so far."""

from types import SimpleNamespace
from typing import Any

import numpy as np

from rl_agents.training.algorithm import Algorithm
from rl_agents.training.episodes import EPISODES, STEPS, History
from rl_agents.training.reporting import Reporter
from rl_envs.utils.arguments import check_count


class Progress(Algorithm):
    """The part of `Agent` that holds its counts, episodes and logs, under SB3's names."""

    _history: History
    _reporter: Reporter

    @property
    def num_timesteps(self) -> int:
        return int(self._log.counts[STEPS])

    @num_timesteps.setter
    def num_timesteps(self, steps: int) -> None:
        self._log.counts[STEPS] = check_count("num_timesteps", steps, 0)

    @property
    def training_progress(self) -> Any:
        return SimpleNamespace(log=self._log)

    @property
    def num_episodes(self) -> int:
        return int(self._log.counts[EPISODES])

    @property
    def episode_returns(self) -> np.ndarray:
        """The undiscounted return of each finished episode, oldest first; of the last ten million at most."""
        return self._log.latest()[0].astype(float)

    @property
    def episode_lengths(self) -> np.ndarray:
        """The steps of each of those episodes."""
        return self._log.latest()[1].astype(np.int64)

    @property
    def ep_info_buffer(self) -> list[dict[str, float]]:
        """The return "r" and length "l" of the last 100 episodes, as in SB3."""
        recent = (each.tolist() for each in self._log.latest(100))
        return [{"r": float(gained), "l": int(length)} for gained, length in zip(*recent, strict=True)]

    @property
    def history(self) -> Any:
        """A DataFrame with a row for each `record_every` steps."""
        import pandas

        if self.record_every is None:
            raise ValueError("no history is kept; make the agent with record_every=, a number of steps")
        return pandas.DataFrame(self._history.rows)

    @property
    def exploration_rate(self) -> float:
        """Epsilon now, in a state that has not been visited."""
        return float(self.curves.epsilon.at(self.num_timesteps))

    @property
    def logger(self) -> Any:
        return self._reporter.logger(self)

    def set_logger(self, logger: Any) -> None:
        """Send the logs somewhere else.

        Args:
            logger: An SB3 logger, as from `stable_baselines3.common.logger.configure`.
        """
        self._reporter.set_logger(logger)

    def dump_logs(self) -> None:
        """Write the latest figures to the logger now."""
        self._reporter.dump(self)
