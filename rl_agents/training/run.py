"""One call of `learn`: pick the world, and call the loop from one observer's stop to the next."""

import contextlib
import time
import warnings
from collections.abc import Callable
from typing import Any

import numba
import numpy as np

from rl_agents.jit.compiling import InterruptsHeld
from rl_agents.jit.functions import CannotCompile, is_ours, methods_of, users_code
from rl_agents.jit.kernels import bound_kernel
from rl_agents.jit.structs import Struct
from rl_agents.training import bookmarks
from rl_agents.training.algorithm import NEVER, Algorithm, Diverged
from rl_agents.training.episodes import EPISODES, FINISHED, ROUNDS
from rl_agents.training.loop import loop
from rl_agents.training.observers import Observer, Stop, earliest
from rl_agents.training.worlds.known import KnownEnvs
from rl_agents.training.worlds.monitors import tell
from rl_agents.training.worlds.simulated import SimulatedWorld
from rl_agents.training.worlds.stepped import SteppedWorld
from rl_agents.training.worlds.steppers import Arrival, stepper_for
from rl_agents.training.worlds.world import ENV, NONE
from rl_envs import MDP
from rl_envs.extraction.access import warn_of_traps

CALL_SECONDS = 0.1  # Ctrl-C and diverging values are noticed between calls of the loop
FRESH_EPISODES = 20_000  # in one call
MAX_COMPILATIONS = 3  # in one run
MAX_EPISODE_STEPS = 1_000_000  # where only the episodes limit a run


class Run:
    """`callback` has to see every step. `reason` says why the env is stepped from Python, or is empty if it is not."""

    why_compiled = "following the env's model is the same as stepping it"

    def __init__(self, algorithm: Algorithm, env: Any, callback: Any) -> None:
        self.algorithm, self.env, self.log, self._callback = algorithm, env, algorithm._log, callback
        self.envs = np.zeros(self._connect(), ENV)
        self.envs["next_state"] = self.envs["restart"] = NONE
        self.world: Any = None
        self.known: KnownEnvs | None = None
        self.reason = ""
        self._versions: list[str] = []  # of the user's code; the last one is in force
        self._is_compiled, self._is_whole = True, False
        self._stride, self._stop = max(10_000 // len(self.envs), 1), np.zeros(3, np.int64)  # the stride is in rounds
        self._loop: Callable[[], bool] | None = None  # it holds the arrays that were there when it was made

    def start(self, bookmark: dict[str, Any] | None, arrivals: list[Arrival] | None, seed: Callable[[], Any]) -> None:
        """Go on with the episodes of the bookmark, if they can be found again, or else start new ones."""
        self._inspect()
        if self.known is not None and isinstance(self.known.model, MDP):
            warn_of_traps(self.known.model, self.known.time_limit)
        found = bookmark and bookmarks.resume(bookmark, arrivals, self.stepper, self.known, self.envs)
        if not found:
            self.algorithm.begin_episodes(len(self.envs))
        self._open(found or self.stepper.reset(seed()))
        if not found:
            self.envs["restart"] = self.envs["state"]
        self._begin()

    def until(self, end: Stop, observers: list[Observer]) -> None:
        counts = self.log.counts
        while True:
            is_over = end.is_reached(counts)
            if is_over:
                self.algorithm.after_learning()
            for observer in observers:
                may_interfere = observer.may_interfere and observer.next_stop().is_reached(counts)
                position = self.known.position() if may_interfere and self.known and not self.reason else None
                if not observer.notify():
                    return
                if may_interfere and not is_over:
                    self._reconsider(position)
            if is_over:
                return
            if end.steps == NEVER and self.envs["length"].max() > MAX_EPISODE_STEPS:
                raise ValueError(
                    f"an episode has lasted over {MAX_EPISODE_STEPS:,} steps, so learn(episodes=) may never end. "
                    "Give total_timesteps too, or the env a time limit"
                )
            if not self._call(earliest([end, *(each.next_stop() for each in observers)])):
                return

    def arrivals(self) -> list[Arrival]:
        """What the agent has last seen of each env."""
        if isinstance(self.world, SteppedWorld):
            return self.world.arrivals
        return self.known.arrivals(self.world.dynamics.states.tolist())  # type: ignore[union-attr]

    def bookmark(self) -> dict[str, Any] | None:
        """None after an error within a step, when the envs and the agent may disagree."""
        return bookmarks.make(self.stepper, self.known, self.envs, self.arrivals) if self._is_whole else None

    def _connect(self) -> int:
        """Returns how many episodes run side by side."""
        self.stepper = stepper_for(self.env)
        return self.stepper.count

    def _begin(self) -> None:
        self.log.fresh = np.empty(FRESH_EPISODES + len(self.envs), FINISHED)
        self._call(Stop(0, 0, 0))

    def _inspect_env(self) -> str:
        """Returns why it cannot be compiled, or nothing."""
        try:
            self.known = KnownEnvs(self.env)
        except CannotCompile as obstacle:
            self.known = None
            return str(obstacle)
        if isinstance(self.known.model, MDP):
            self.algorithm._meet_model(self.known.model)
        return ""

    def _inspect(self) -> None:
        """Find what stands in the way of compiling the world, or the algorithm too."""
        algorithm, self._loop = self.algorithm, None
        algorithm._check_tables()
        reason = self._inspect_env()
        algorithm.before_learning()
        self.reason = self.reason or reason or ("a callback must see every step" if self._callback else "")
        if not (algorithm.config.compiled and algorithm.can_compile) or numba.config.DISABLE_JIT:
            self._interpret("compiled=False" if algorithm.can_compile else "the agent has no compiled form")
        elif self._is_compiled:
            try:
                self._check_code()
            except CannotCompile as obstacle:
                self._interpret(f"numba cannot compile the agent: {obstacle}", warns=True)

    def _check_code(self) -> None:
        state = self.algorithm.state_dict()
        kinds = [type(each) for each in (self.algorithm, *state.values()) if isinstance(each, Struct)]
        if replaced := state.keys() & methods_of(kinds[0]).keys():
            raise CannotCompile(f"its method {min(replaced)} has been replaced on the instance")
        version, reads_data = users_code(kinds, ("act", "update", "described", "after_round"))
        if not all(map(is_ours, kinds)):  # a user's class must stay out of the cache, even if it has no code
            version += "+"
        if self._versions[-1:] != [version]:
            self._versions.append(version)
        if len(self._versions) > MAX_COMPILATIONS:
            self._interpret("the agent reads an outside value that keeps changing")
        elif reads_data and self.reason:  # which the env or the callback could change at any step
            self._interpret(self.reason)

    def _interpret(self, reason: str, warns: bool = False) -> None:
        if warns:
            warnings.warn(f"{type(self.algorithm).__name__} runs on the slower Python driver; {reason}", stacklevel=5)
        self._is_compiled, self.reason = False, reason

    def _open(self, arrivals: list[Arrival]) -> None:
        if self.known is not None and not self.reason:
            try:
                self.world = SimulatedWorld(self.algorithm, self.known, self.envs)
                return
            except CannotCompile as obstacle:
                self.reason = str(obstacle)
                self._inspect()
        self._make_room()
        if self.world is not None and hasattr(self.stepper, "waiting"):
            self.stepper.waiting = self.world.waiting()
        self.world = SteppedWorld(self.algorithm, self.stepper, self.envs, arrivals, self._callback)

    def _reconsider(self, position: dict[str, Any] | None) -> None:
        """Others' code has run. It may have changed the agent or the env, or have played the env."""
        arrivals = self.arrivals()
        if position is not None and self.known is not None and position != self.known.position():
            self.reason = "a callback has used the env"
        self._inspect()
        if position is not None:
            self._open(arrivals)

    def _call(self, stop: Stop) -> bool:
        algorithm, counts = self.algorithm, self.log.counts
        room = self._make_room()
        first_round = int(counts[ROUNDS])
        rounds = min(stop.rounds, first_round + min(self._stride, room))
        self._stop[:] = stop.steps, rounds, min(stop.episodes, int(counts[EPISODES]) + FRESH_EPISODES)
        if self._loop is None or self._callback is not None or algorithm._is_edited[0]:
            self._loop = self._prepared()
        call = self._loop
        is_simulated = isinstance(self.world, SimulatedWorld)
        calls_python = isinstance(self.world, SteppedWorld) or not self._is_compiled
        with contextlib.nullcontext() if calls_python else InterruptsHeld():
            began, algorithm._is_edited[0] = time.perf_counter(), False
            self._is_whole = self._callback is not None  # which may save the agent, between two steps
            try:
                goes_on = call()
            except BaseException as error:
                self._is_whole = False
                if isinstance(error, Diverged) and not error.args:  # compiled code cannot word it
                    raise algorithm._diverged() from None
                if self._is_compiled and self._versions[-1] and isinstance(error, IndexError):
                    error.add_note("To see the line, make the agent with compiled=False.")
                raise
            finally:
                pace = (time.perf_counter() - began) / max(counts[ROUNDS] - first_round, 1)
                ended = self.log.collect()
                if is_simulated:
                    self._update_envs(ended, pace)
            self._is_whole = True
        if counts[ROUNDS] - first_round >= self._stride:
            self._stride = max(int(min(CALL_SECONDS / pace, 100 * self._stride)), 1)
        if algorithm._is_edited[0] and self._is_compiled:
            self._inspect()
        self._make_room()  # so that a table's final size does not depend on where the calls ended
        algorithm._check_finite()
        return goes_on

    def _make_room(self) -> int:
        return self.algorithm._make_room(len(self.envs), self.known is not None)

    def _prepared(self) -> Callable[[], bool]:
        if self._is_compiled:
            try:
                return bound_kernel(
                    loop,
                    self.algorithm,
                    self.world,
                    self.log,
                    self._stop,
                    version=self._versions[-1],
                    notice=self.algorithm._compiling_notice(),
                )
            except CannotCompile as obstacle:
                self._interpret(f"numba cannot compile the agent: {obstacle}", warns=True)
                if isinstance(self.world, SimulatedWorld):
                    is_starting = self.envs["restart"] != NONE
                    self._open(self.arrivals())
                    self.envs["restart"][is_starting] = self.envs["state"][is_starting]
        self.world.is_edited = np.zeros(1, bool)  # Python reads each attribute anew
        return lambda: loop(self.algorithm, self.world, self.log, self._stop)

    def _update_envs(self, ended: np.ndarray, pace: float) -> None:
        assert self.known is not None
        waiting = self.world.waiting()
        self.known.move_to(self.world.dynamics.states, self.envs["length"], waiting)
        for wrapper, index in self.known.counters:
            tell(wrapper, index, ended, (self.log.counts[ROUNDS] - ended["round"]) * pace, pace, self.envs, waiting)
