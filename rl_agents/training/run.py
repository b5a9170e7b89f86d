"""A run calls the loop again and again, each time up to the next stop.

A call ends where an observer is due. It is also kept to about a tenth of a second, going by the speed of the calls
before, so that Ctrl-C and diverging values are noticed.

The user's code may change anything, and what the run has derived must not outlive that. So:

- After `on_pause`, a stock callback or a rollout's end, `_rebuild` reads the agent and the env again.
- After a callback at each step, the agent's `refresh_caches` does what is cheap, such as checking its weights.
- An assignment to the agent within the loop pauses it, and `_rebuild_if_assigned` reads the agent again.
"""

import contextlib
import time
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from rl_agents.jit.decorators import InterruptsHeld
from rl_agents.offline.steps import Steps
from rl_agents.training.callbacks import EveryStepCallback
from rl_agents.training.episodes import EPISODES, FINISHED, ROUNDS, STEPS
from rl_agents.training.limits import NEVER
from rl_agents.training.loop_compiler import LoopCompiler
from rl_agents.training.observers import Observer, Stop, earliest
from rl_agents.training.steps import Diverged
from rl_agents.training.worlds.simulated import SimulatedWorld
from rl_agents.training.worlds.sources import DataSource, EnvSource, Source
from rl_agents.training.worlds.stepped import SteppedWorld

CALL_SECONDS = 0.1
MAX_FRESH_EPISODES = 20_000  # that end in one call
MAX_SAMPLED_STEPS = 50_000  # for which a schedule that is a function is sampled ahead
MAX_EPISODE_STEPS = 1_000_000  # where only the episodes limit a run
AT_ONCE = Stop(0, 0, 0)  # the loop then only learns from what is pending


class Run:
    """On `data` or, if that is None, on the agent's env. `callback`, if any, is shown every step."""

    def __init__(self, agent: Any, data: Steps | None, callback: Any, end: Stop) -> None:
        self._asked_end = self.end = end
        self._agent, self._progress, self._compiler = agent, agent.training_progress, LoopCompiler(agent)
        self._callback = None if callback is None else EveryStepCallback(callback, agent)
        self.source: Source = EnvSource(agent, self._callback) if data is None else DataSource(agent, data)
        self._loop: Callable[[], None] | None = None
        self._stop = np.zeros(3, np.int64)
        self._is_consistent = False  # after an error within a step, the envs and the agent may disagree

    def start(self) -> None:
        now, asked = self._agent.num_timesteps, self._asked_end.steps
        if isinstance(self.source, EnvSource) and now < asked < NEVER:  # a network goes on to the end of its rollout
            self.end = self.end._replace(steps=now + self._agent.steps_to_train(asked - now))
        self._read_agent()
        self.source.start(self._next_seed, self._compiler.is_compiled)
        self._progress.has_started = True
        self._progress.log.fresh = np.empty(MAX_FRESH_EPISODES + len(self.source.envs), FINISHED)
        self._rounds_per_call = max(10_000 // len(self.source.envs), 1)
        self._call(AT_ONCE)  # compile the loop and begin the episodes, before any observer is told

    def until_end(self, observers: list[Observer]) -> None:
        """Train until `end`, or until a callback asks to stop."""
        while not (self._callback and self._callback.asks_to_stop):
            is_over = self.end.is_reached(self._progress.log.counts)
            if is_over:
                self._agent.after_learning()
            goes_on = self._notify(observers, is_over)
            if is_over:
                return
            if not goes_on:
                break
            if self.end.steps == NEVER and self.source.envs["length"].max() > MAX_EPISODE_STEPS:
                raise ValueError(
                    f"an episode has lasted over {MAX_EPISODE_STEPS:,} steps, so learn(episodes=) may never end. "
                    "Give total_timesteps too, or the env a time limit"
                )
            self._call(earliest([self.end, *(each.next_stop() for each in observers)]))
        self._agent.after_learning()

    def driver_and_reason(self) -> tuple[str, str]:
        """The driver is "compiled" only if no Python runs at each step: neither the loop, nor an env or a callback."""
        reason = self._compiler.reason or self.source.reason
        return ("python", reason) if reason else ("compiled", self.source.why_compiled)

    def bookmark(self) -> tuple[Any, Any]:
        """As `Source.bookmark`."""
        bookmark, observations = self.source.bookmark() if self._is_consistent else (None, None)
        return bookmark, observations if self._agent.env is self.source.env else None

    def finish_round(self) -> None:
        """If a callback is being shown a round, learn from it now. The waiting loop then finds it done."""
        if self._callback is not None and self._callback.hand_over_round() and self._loop is not None:
            self._stop[:] = AT_ONCE
            self._loop()

    @contextlib.contextmanager
    def rebuilding_after(self) -> Iterator[None]:
        """For a block that runs the user's code."""
        position = self.source.position()
        yield
        self._rebuild(position)

    def _notify(self, observers: list[Observer], is_over: bool) -> bool:
        for observer in observers:
            is_due = observer.runs_users_code and observer.next_stop().is_reached(self._progress.log.counts)
            with self.rebuilding_after() if is_due and not is_over else contextlib.nullcontext():
                if not observer.notify():
                    return False
        return True

    def _rebuild(self, position: Any) -> None:
        """`position` is where the envs were before the user's code ran."""
        if not self._restart_if_env_is_new():
            self._read_agent(reads_env=self._callback is None)  # under a callback, the env is stepped for real
            self.source.reopen(position, self._compiler.is_compiled)

    def _rebuild_if_assigned(self) -> None:
        """Only code that runs at each step assigns within the loop. The env is then stepped, and need not be read."""
        if self._pause_flag()[0] and not self._restart_if_env_is_new():
            self._read_agent(reads_env=False)

    def _restart_if_env_is_new(self) -> bool:
        if not isinstance(self.source, EnvSource) or self._agent.env is self.source.env:
            return False
        self._progress.bookmark, self._progress.observations = self.bookmark()
        self._is_consistent, self.source = False, EnvSource(self._agent, self._callback)
        self.start()
        return True

    def _read_agent(self, reads_env: bool = True) -> None:
        self._agent.check_tables()
        if reads_env:
            self.source.inspect()
        self._agent.before_learning()
        self._agent.refresh_caches()
        self._progress.history.cache.clear()
        self._compiler.inspect()
        self._loop = None

    def _call(self, stop: Stop) -> None:
        """Call the loop once, up to `stop` at most."""
        agent, progress, counts = self._agent, self._progress, self._progress.log.counts
        first_round = int(counts[ROUNDS])
        rounds = min(stop.rounds - first_round, self._rounds_per_call, self._make_room())
        rounds = self._sample_schedules(stop, rounds)
        self._stop[:] = stop.steps, first_round + rounds, min(stop.episodes, counts[EPISODES] + MAX_FRESH_EPISODES)
        if self._loop is None or self._callback is not None or progress.has_assignment[0]:
            self._loop = self._bind()
        progress.has_assignment[0] = progress.must_rebuild[0] = False
        schedules = agent.schedules  # the compiled loop may call into these, even if the agent gets others meanwhile
        pace = self._timed_loop(self._loop)
        schedules.check_samples()
        if counts[ROUNDS] - first_round >= self._rounds_per_call:
            self._rounds_per_call = max(int(min(CALL_SECONDS / pace, 100 * self._rounds_per_call)), 1)
        if self._callback is not None:  # it may have edited the env
            progress.history.cache.clear()
        self._rebuild_if_assigned()
        self._make_room()  # so that a table's final size does not depend on where the calls ended
        agent.check_finite()

    def _timed_loop(self, loop: Callable[[], None]) -> float:
        """Returns the seconds per round."""
        log = self._progress.log
        first_round, began = log.counts[ROUNDS], time.perf_counter()
        calls_python = isinstance(self.source.world, SteppedWorld) or not self._compiler.is_compiled
        with contextlib.nullcontext() if calls_python else InterruptsHeld():
            # While the loop runs, only a callback finds the agent between two rounds, where a bookmark can be made.
            self._is_consistent = self._callback is not None
            try:
                loop()
            except BaseException as error:
                self._is_consistent = False
                if isinstance(error, Diverged) and not error.args:  # compiled code cannot word it
                    raise self._agent.divergence_error() from None
                if isinstance(error, IndexError) and self._compiler.runs_users_code:
                    error.add_note("To see the line, make the agent with compiled=False.")
                raise
            finally:
                pace = (time.perf_counter() - began) / max(log.counts[ROUNDS] - first_round, 1)
                self.source.update_envs(log.collect(), log.counts[ROUNDS], pace)
            self._is_consistent = True
        return pace

    def _bind(self) -> Callable[[], None]:
        source, compiler = self.source, self._compiler
        if isinstance(source.world, SteppedWorld):
            source.world.pause_flag = self._pause_flag()
        was_compiled, loop = compiler.is_compiled, compiler.bind(source.world, self._stop, source.reason)
        if was_compiled and not compiler.is_compiled:  # a simulated world runs only compiled
            if isinstance(source.world, SimulatedWorld):
                source.reopen(source.position(), may_simulate=False)
            return self._bind()
        return loop

    def _pause_flag(self) -> np.ndarray:
        """A compiled loop has to be bound again after any assignment. In Python, `update` may assign freely."""
        return self._progress.has_assignment if self._compiler.is_compiled else self._progress.must_rebuild

    def _make_room(self) -> int:
        """Returns for how many rounds the agent's arrays are large enough."""
        return min(self.source.make_room(), self._agent.make_room(len(self.source.envs)))

    def _sample_schedules(self, stop: Stop, rounds: int) -> int:
        """Returns for how many of the next `rounds` the schedules are known."""
        schedules, n_envs, now = self._agent.schedules, len(self.source.envs), int(self._progress.log.counts[STEPS])
        if not schedules.has_functions():
            return rounds
        self._loop = None
        if self.driver_and_reason()[0] == "python":
            schedules.call_live()
            return rounds
        rounds = min(rounds, max(MAX_SAMPLED_STEPS // n_envs, 1), max(stop.steps - now, 0) // n_envs + 1)
        schedules.sample_ahead(now, max(rounds, 0) * n_envs + 1)
        return rounds

    def _next_seed(self) -> int | None:
        """The seed for resetting the env.

        The first run uses the agent's seed. A later one draws a seed, since the first would repeat the same episodes,
        and no seed would make the run depend on whoever has used the env in between.
        """
        agent = self._agent
        is_drawn = agent.seed is not None and (self._progress.has_started or agent.draws_env_seed)
        return int(agent.rng.integers(2**31)) if is_drawn else agent.seed
