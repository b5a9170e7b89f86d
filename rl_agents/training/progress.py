"""How far an agent's training has got."""

from typing import Any

import numpy as np

from rl_agents.training.episodes import EpisodeLog, History
from rl_agents.training.reporting import Reporter


class Progress:
    """An agent's `training_progress`: its counts, episodes and logs, and where the next run goes on from."""

    def __init__(self) -> None:
        self.log, self.history, self.reporter = EpisodeLog(), History(), Reporter()
        self.run_length, self.in_episodes = 1, False  # the count at which the latest run was to end, for the schedules
        self.has_started = False
        self.bookmark: dict[str, Any] | None = None
        self.observations: list[Any] | None = None  # that the last run left, if it was on the present env
        self.run: Any = None  # the `Run`, while it learns
        self.is_in_callback = False
        self.pending_steps = 0  # those that a callback is being shown, before the agent learns from them
        # These are arrays, so that a compiled loop sees them being set, and returns.
        self.has_assignment = np.zeros(1, bool)  # the agent has had any attribute assigned
        self.must_rebuild = np.zeros(1, bool)  # it was a setting or the env, or a callback assigned it

    def finish_round(self) -> None:
        """Within a callback, learn from the pending steps now, since the agent is to be changed, saved or read."""
        if self.run is not None:
            self.run.finish_round()

    def finished_log(self) -> EpisodeLog:
        self.finish_round()
        return self.log

    def note_change(self, must_rebuild: bool = False) -> None:
        self.has_assignment[0] = True
        self.must_rebuild[0] |= must_rebuild or self.is_in_callback

    def current_bookmark(self) -> dict[str, Any] | None:
        return self.bookmark if self.run is None else self.run.bookmark()[0]

    def __getstate__(self) -> dict[str, Any]:
        """A copy that is made during a run is not in that run."""
        if self.run is None:
            return vars(self)
        self.log.collect()
        return vars(self) | {
            "run": None,
            "is_in_callback": False,
            "bookmark": self.current_bookmark(),
            "observations": None,
        }
