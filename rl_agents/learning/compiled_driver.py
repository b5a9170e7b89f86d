"""The driver that numba compiles. It samples straight from the model, with the env's own generator."""

import contextlib
import functools
import hashlib
import inspect
import random
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numba
import numpy as np

from rl_agents.compiling import cached, interrupts_held, jitable
from rl_agents.learning.lanes import SingleEnv
from rl_agents.learning.schedules import value_at
from rl_agents.learning.stepping import Curves, Step, act, exploration
from rl_agents.learning.tally import Tally, count_episode
from rl_envs.env.tabular import running_sums, start_table
from rl_envs.extraction.env_model import EnvModel

if TYPE_CHECKING:
    from rl_agents.learning.tabular import TabularAgent

Rule = Callable[..., Any]
whole: Any = np.int64  # in compiled code, `int` would keep a narrower type or a literal
CALL_SECONDS = 0.1  # Ctrl-C is noticed between calls
RETURNED_SOMETHING = "a rule changes q in place and returns nothing"
_loops: dict[Any, Any] = {}


def _loop_for(rule: Rule, has_memory: bool, takes_rng: bool = False) -> Callable[..., None]:
    def loop(
        model: tuple[Any, ...],
        q: np.ndarray,
        visits: np.ndarray,
        behaviour: np.ndarray,
        memory: Any,
        curves: Curves,
        tally: Tally,
        cursor: np.ndarray,
        until: int,
        rng: np.random.Generator,
        env_rng: np.random.Generator,
    ) -> None:
        offsets, thresholds, next_states, rewards, endings, starts, start_thresholds, time_limit = model
        now, state, action, length, gained = int(cursor[0]), int(cursor[1]), int(cursor[2]), int(cursor[3]), cursor[4]
        while now < until:
            outcome, draw = offsets[state * q.shape[1] + action], env_rng.random()
            while thresholds[outcome] <= draw:
                outcome += 1
            next_state, reward, terminated = whole(next_states[outcome]), rewards[outcome], endings[outcome]
            length, gained = length + 1, gained + reward
            truncated = length >= time_limit

            epsilon, temperature = exploration(curves, visits, next_state, now + 1)
            next_action = act(q, behaviour, next_state, epsilon, temperature, rng.random(), rng.random())
            visits[state, action] += 1
            alpha = value_at(curves.learning_rate, now, visits[state, action])
            step = Step(
                state, action, reward, next_state, next_action, terminated, truncated,
                alpha, curves.gamma, epsilon, temperature, whole(0),
            )  # fmt: skip
            if has_memory:
                rule(q, step, memory, rng)
            elif takes_rng:
                if rule(q, step, rng) is not None:
                    raise ValueError(RETURNED_SOMETHING)
            elif rule(q, step) is not None:
                raise ValueError(RETURNED_SOMETHING)
            now, state, action = now + 1, next_state, next_action

            if terminated or truncated:
                count_episode(tally, gained, length)
                state, length, gained = starts[np.searchsorted(start_thresholds, env_rng.random(), "right")], 0, 0.0
                epsilon, temperature = exploration(curves, visits, state, now)
                action = act(q, behaviour, state, epsilon, temperature, rng.random(), rng.random())
        cursor[0], cursor[1], cursor[2], cursor[3], cursor[4] = now, state, action, length, gained

    return loop


class CannotCompile(Exception):
    """numba has refused a user's rule."""


class CompiledDriver:
    def __init__(self, agent: "TabularAgent", lanes: SingleEnv, model: EnvModel) -> None:
        mdp = model.mdp
        self.agent, self.lanes = agent, lanes
        self._model = (
            *(mdp.offsets, running_sums(mdp), mdp.next_states, mdp.rewards, mdp.terminated),
            *start_table(mdp),
            model.time_limit or 2**62,
        )
        self._loop = _compiled_loop(type(agent).rule, agent.memory is not None, agent.takes_rng)
        self._stride = 1_000 if self._is_users() else 100_000
        if self._is_users():
            try:
                with warnings.catch_warnings(action="ignore", category=numba.NumbaWarning):
                    self._call(np.zeros(5), 0)
            except Exception as error:  # a run of no steps can only fail in the compiler
                lines = [line.strip() for line in str(error).splitlines() if line.strip() and "Failed in" not in line]
                raise CannotCompile(lines[0] if lines else type(error).__name__) from None

    def run(self, until: int) -> bool:
        agent, episode = self.agent, self.agent._episodes[0]
        cursor = np.array([agent.num_timesteps, episode.state, episode.action, episode.length, episode.gained], float)
        while agent.num_timesteps < until:
            began, stop = time.perf_counter(), min(until, agent.num_timesteps + self._stride)
            with interrupts_held() if getattr(self._loop, "signatures", ()) else contextlib.nullcontext():
                self._call(cursor, stop)
                done = int(cursor[0]) - agent.num_timesteps
                agent.num_timesteps, episode.state, episode.action, episode.length = map(int, cursor[:4])
                episode.gained = float(cursor[4])
                self.lanes.jump_to(episode.state, episode.length)
            self._stride = max(int(done * min(CALL_SECONDS / (time.perf_counter() - began), 8)), 1_000)
            agent._check_finite()
        return True

    def _is_users(self) -> bool:
        return not _is_ours(type(self.agent).rule)

    def _call(self, cursor: np.ndarray, until: int) -> None:
        agent = self.agent
        tables = agent.q, agent.visits, agent.behaviour, agent.memory
        self._loop(self._model, *tables, agent._curves, agent._tally, cursor, until, agent._rng, self.lanes.generator)


def _is_ours(rule: Rule) -> bool:
    return str(getattr(rule, "__module__", "")).startswith("rl_agents.")


def _compiled_loop(rule: Rule, has_memory: bool, takes_rng: bool) -> Any:
    key = rule if _is_ours(rule) else (rule, has_memory, _constants_of(rule))
    if key in _loops:
        return _loops[key]
    if _is_ours(rule):
        loop = _loop_for(jitable(rule), has_memory)
        # numba's cache does not see edits to the files that a loop calls into, so their hash goes in its name.
        loop.__qualname__ = f"{rule.__name__}_{_source_hash()}"
        _loops[key] = cached(loop)
    elif inspect.isfunction(function := getattr(rule, "py_func", rule)):
        _loops[key] = numba.njit(_loop_for(numba.njit(function, boundscheck=True), has_memory, takes_rng))
    else:
        raise CannotCompile("it is not a plain function")
    return _loops[key]


def _constants_of(rule: Rule) -> tuple[Any, ...]:
    """The outside values that a rule reads. numba freezes them, so a change must lead to a new compilation."""
    function = getattr(rule, "py_func", rule)
    if not inspect.isfunction(function):
        return ()
    outside = inspect.getclosurevars(function)
    values = [*outside.globals.values(), *outside.nonlocals.values()]
    for _ in range(2):  # as in `config.BONUS`, or `np.random.random`
        modules = [value for value in values if inspect.ismodule(value)]
        values += [
            getattr(each, name) for each in modules for name in function.__code__.co_names if hasattr(each, name)
        ]
    if any(isinstance(getattr(value, "__self__", None), random.Random | np.random.RandomState) for value in values):
        # numba has a generator of its own in their place, which no seed of the user's reaches.
        raise CannotCompile("it draws from a global generator. For the agent's own, write rule(q, step, rng)")
    return tuple(value.tobytes() if isinstance(value, np.ndarray) else repr(value) for value in values)


@functools.cache
def _source_hash() -> str:
    sources = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
    return hashlib.sha256(sources).hexdigest()[:12]
